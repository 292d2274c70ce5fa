"""The reports that `directory export --json` and `directory import --json` print."""

from functools import lru_cache
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from directory.models.base import OmitIfEmpty, WireModel
from directory.text.secret_scanner import redact_secrets

ExportAction = Literal["written", "unchanged", "removed", "kept", "refused"]
ImportActionName = Literal["created", "merged", "unchanged", "skipped", "failed"]
RedactedText = Annotated[str, AfterValidator(lru_cache(maxsize=256)(redact_secrets))]
"""A message that may quote a profile, with any secret redacted."""


class ExportedFile(WireModel):
    """One file of an export.

    The action `kept` means that the existing file may not be overwritten, and `refused` means that the profile was not
    exported.
    """

    target: str
    id: str
    path: str
    action: ExportAction
    reason: OmitIfEmpty[RedactedText | None] = None
    notes: OmitIfEmpty[list[RedactedText]] = Field(default_factory=list)
    warnings: OmitIfEmpty[list[RedactedText]] = Field(default_factory=list)
    """The permissions that the exported agent has but its profile lacks, if an export option allowed that."""
    kind: OmitIfEmpty[Literal["skill"] | None] = None
    """`skill` if this describes the copy of the skill `id`, and None if it describes a profile."""


class ExportReport(WireModel):
    """The result of an export to the directory `out`.

    `ok` is true if every profile was exported and, with `--check`, no file would change.
    """

    ok: bool
    out: str
    files: list[ExportedFile]
    manifest_changed: bool


class ImportedFile(WireModel):
    """The result of importing one file.

    The action `merged` means that the file duplicates a `created` one, and `unchanged` that it already has a profile.
    `skipped` means that it is deliberately not imported, and `failed` that it could not be. Both of those have a
    `reason`.
    """

    path: str
    action: ImportActionName
    id: str | None = None
    extends: OmitIfEmpty[str | None] = None
    reason: OmitIfEmpty[str | None] = None
    notes: OmitIfEmpty[list[str]]
    kind: OmitIfEmpty[Literal["skill"] | None] = None
    """`skill` if `path` is a skill's directory, in which case `id` is the skill's name."""


class UnimportedFiles(WireModel):
    """Agent CLI files of one `kind` that cannot be imported, such as commands or hooks."""

    kind: str
    paths: list[str]


class ImportReport(WireModel):
    """The result of an import. `left` lists the unsupported files, which were not imported.

    It is created with `model_construct`, so that pydantic builds its schema only for `--json`.
    """

    ok: bool
    files: list[ImportedFile]
    left: OmitIfEmpty[list[UnimportedFiles]] = Field(default_factory=list)
    """The files that were not imported because their type is unsupported."""
