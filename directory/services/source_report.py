"""The report of a command that changes the sources (git repositories whose profiles are copied into the project)."""

from typing import Literal

from pydantic import Field

from directory.models.base import WireModel
from directory.models.sources import SourceChange
from directory.profile_diff.report import DiffReport


class SourcesReport(WireModel):
    """What `add_source`, `update_sources` or `remove_source` did or, in a dry run, would do."""

    schema_version: Literal["1"] = "1"
    changes: list[SourceChange]
    written: bool
    """Whether any file was changed."""
    diff: DiffReport | None = None
    """What the project's agents get afterwards. `add_source` does not compute it."""
    broken: list[str] = Field(default_factory=list)
    """The profiles that resolved before, and do not resolve afterwards."""
    warnings: list[str] = Field(default_factory=list)
