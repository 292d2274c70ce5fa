"""The files of a source (a git repository of profiles) in memory, between a fetch and an installation."""

import hashlib
from dataclasses import dataclass, field
from typing import NamedTuple

from directory.errors import DirectoryError
from directory.sources.manifest import SourceRequest
from directory.text.line_endings import normalize_line_endings

IGNORED_NAMES = frozenset({".DS_Store", "Thumbs.db", "__pycache__"})
"""Files and directories that other programs create. They are neither copied nor reported."""


class SourceFile(NamedTuple):
    """One file of a source.

    If the file cannot be copied, `data` is empty and `error` is set. Installation raises `error`, unless the `--only`
    option of `directory sources add` excludes the file.
    """

    hash: str
    data: bytes = b""
    is_executable: bool = False
    error: DirectoryError | None = None


def compute_file_hash(data: bytes) -> str:
    """Return the hash of `data`. For text, it is the same with LF and CRLF line endings."""
    return f"sha256:{hashlib.sha256(normalize_line_endings(data)).hexdigest()}"


@dataclass
class SourceCopy:
    """One source at one commit. `files` is keyed by the path in `.agent-sources/NAME/`."""

    name: str
    identity: str
    """The normalized URL and path, from `compute_source_identity`. It does not depend on `name`."""
    request: SourceRequest
    commit: str
    files: dict[str, SourceFile]
    shadows: set[str] = field(default_factory=set)
    """The `identity` of each source whose files this source overrides when both have the same id."""


@dataclass
class SourcePackage:
    """A source that `agent-directory.toml` lists (`direct`), and the sources in its repository (`transitive`)."""

    direct: SourceCopy
    transitive: list[SourceCopy]
    warnings: list[str] = field(default_factory=list)

    @property
    def copies(self) -> list[SourceCopy]:
        """All sources of the package, the direct one first."""
        return [self.direct, *self.transitive]
