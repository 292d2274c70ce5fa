"""The format of `agent-directory.lock`, which pins the project's sources and bundles.

A source is a git repository whose profiles are copied into the project. A bundle is a Python package of profiles.
"""

import json
import re
from typing import Annotated, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StringConstraints, ValidationError, model_validator

from directory.backends.layers import LOCK_FILE_NAME
from directory.errors import InvalidFileError
from directory.models.validation import format_validation_error

LOCK_VERSION = 1
MAX_LOCK_BYTES = 16 * 1024 * 1024
SOURCE_NAME_PATTERN = r"^[a-z0-9]([a-z0-9._-]{0,62}[a-z0-9])?$"

_REPAIR_HINT = "restore it from git (after a merge conflict, take either side), then run `directory sources update`."
# Matches a path with an empty segment, a segment that ends in a dot or a space (Windows strips them), any alias of
# `.git`, or a character that is a separator or is illegal in file names on Windows.
_UNSAFE_PATH_PATTERN = re.compile(
    r'(?:^|/)(?:/|$)|[. ](?:/|$)|(?:^|/)(?:\.git|git~1)(?:/|$)|[\x00-\x1f\x7f\\:*?"<>|\ud800-\udfff]', re.IGNORECASE
)


def is_safe_path(path: str) -> bool:
    """Return True if the relative `path` stays inside its directory, and git can check it out on every platform."""
    return _UNSAFE_PATH_PATTERN.search(path) is None


def _validate_path(path: str) -> str:
    if not is_safe_path(path):
        raise ValueError(f"{path!r} is not a portable path inside the source")
    return path


SourceName = Annotated[str, StringConstraints(pattern=SOURCE_NAME_PATTERN)]
CommitHash = Annotated[str, StringConstraints(pattern=r"^([0-9a-f]{40}|[0-9a-f]{64})$")]
RelativePath = Annotated[str, AfterValidator(_validate_path)]


class _LockModel(BaseModel):
    # With a length constraint, pydantic rejects a lone surrogate, which `serialize` could not encode.
    model_config = ConfigDict(frozen=True, defer_build=True, extra="forbid", str_max_length=MAX_LOCK_BYTES)


class LockedCopy(_LockModel):
    """A transitive source, at the version that a direct source's repository has committed."""

    commit: CommitHash
    files: list[RelativePath] | None = None
    """The paths that were selected from it, or None if they are all the locked files of that source."""


class LockedSource(_LockModel):
    """One source, whose files are in `.agent-sources/NAME/`."""

    url: str
    ref: str | None = None
    path: str | None = None
    """The source's directory within the repository, if it is not the root."""
    only: list[str] = Field(default_factory=list)
    """The ids that `--only` selects, or an empty list to select every file."""
    commit: CommitHash
    transitive: bool = False
    """True if it is only a dependency of another source, and so is not in the manifest."""
    shadows: list[SourceName] = Field(default_factory=list)
    """The sources over which this one has precedence, directly or transitively."""
    copies: dict[SourceName, LockedCopy] = Field(default_factory=dict)
    """The transitive sources that are committed in this source's repository, by name."""
    files: dict[RelativePath, str]
    """The hash of each file."""
    executable: list[RelativePath] = Field(default_factory=list)
    """The keys of `files` that have the executable bit."""


class LockedBundle(_LockModel):
    """A bundle that one of the project's profiles inherits from."""

    distribution: str
    version: str
    hash: str

    @property
    def display_name(self) -> str:
        """The bundle's name in messages."""
        return f"{self.distribution} {self.version}"


class LockFile(_LockModel):
    """The whole lock file. `sources` and `bundles` are keyed by name."""

    version: int = Field(strict=True)
    sources: dict[SourceName, LockedSource] = Field(default_factory=dict)
    bundles: dict[str, LockedBundle] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _validate_precedence(self) -> Self:
        for name, source in self.sources.items():
            for shadowed_name in (*source.shadows, *source.copies):
                if shadowed_name not in self.sources:
                    raise ValueError(f"{name!r} has {shadowed_name!r} in `shadows`, which is not a source")
                if not set(self.sources[shadowed_name].shadows) < set(source.shadows):
                    raise ValueError(f"the `shadows` lists of {name!r} and {shadowed_name!r} are inconsistent")
        return self

    def list_source_names(self) -> list[str]:
        """Return the names of `sources`, highest precedence first."""
        return sorted(self.sources, key=lambda name: (-len(self.sources[name].shadows), name))

    def serialize(self) -> bytes:
        """Return the file's bytes, with one value per line so that git can merge them."""
        return (self.model_dump_json(indent=2, exclude_defaults=True) + "\n").encode()


EMPTY_LOCK = LockFile.model_construct(version=LOCK_VERSION)


def parse_lock_file(data: bytes, display_name: str = LOCK_FILE_NAME) -> LockFile:
    """Parse `data`, or raise `InvalidFileError` with `display_name` as the file's name."""
    if len(data) > MAX_LOCK_BYTES:
        raise InvalidFileError(f"{display_name} is over the limit of {MAX_LOCK_BYTES} bytes.", hint=_REPAIR_HINT)
    try:
        document = json.loads(data)
    except (ValueError, RecursionError) as error:
        reason = "it has merge conflict markers" if b"\n<<<<<<<" in data else f"it is not JSON ({error})"
        raise InvalidFileError(f"{display_name} cannot be read: {reason}.", hint=_REPAIR_HINT) from None
    version = document.get("version") if isinstance(document, dict) else None
    if isinstance(version, int) and version > LOCK_VERSION:
        raise InvalidFileError(
            f"{display_name} has version {version}, and this release reads version {LOCK_VERSION}.",
            hint="upgrade agent-directory.",
        )
    try:
        return LockFile.model_validate(document)
    except ValidationError as error:
        raise InvalidFileError(
            f"{display_name} is invalid: {format_validation_error(error)}.", hint=_REPAIR_HINT
        ) from None
