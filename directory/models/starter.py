"""The report that `directory init --json` prints."""

from directory.models.base import WireModel
from directory.models.export import ImportReport


class InitReport(WireModel):
    """What `directory init` created, found and imported."""

    created: list[str]
    """The paths of the example files that were created."""
    importable: dict[str, list[str]]
    """The ids that importing the files of agent CLIs creates, by kind: `agent` or `skill`."""
    imported: ImportReport | None = None
