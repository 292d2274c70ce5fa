"""The stored form of a release snapshot (an immutable copy of a resolved profile).

Each text is stored as a list of lines, so that the JSON file is readable in a diff.
"""

from typing import Annotated, Any, Literal, Self, get_args

from pydantic import ConfigDict, Field, create_model, model_validator

from directory.models.base import Mode, WireModel
from directory.models.releases import Sha256
from directory.profile.inheritance import Settings
from directory.profile.segments import PromptSegment

TextLines = list[str]


class _StoredModel(WireModel):
    # Reject unknown keys, because one may be a restriction that a later version of this package added.
    model_config = ConfigDict(extra="forbid")


class StoredSegment(_StoredModel):
    """One segment of the prompt, before its variables are substituted."""

    kind: Literal["profile", "fragment"]
    id: str
    text: TextLines
    separator: str = "\n\n"
    """The text between the previous segment and this one."""
    action: str | None = None
    """The edit of an inherited Markdown section that put the text here: `replace` or `append`, if any."""
    section: str | None = None
    """The section to which `action` applies."""


class StoredSkillFile(_StoredModel):
    path: str
    size: Annotated[int, Field(ge=0)]
    executable: bool
    sha256: Sha256
    normalized_sha256: Sha256 | None = None
    """The hash of the content with its line endings converted to LF. It is None if that equals `sha256`."""


class SkillDocument(_StoredModel):
    """The content of a file under `skills/`. The content of each of `files` is under `files/`."""

    version: Literal[1]
    id: str
    files: list[StoredSkillFile]


# The field names of `Settings` are part of the stored format.
# tests/releases/test_formats.py fails if one of them changes.
_SETTINGS_FIELDS: dict[str, Any] = {
    name: (annotation, Settings._field_defaults.get(name, ...)) for name, annotation in Settings.__annotations__.items()
}
StoredSettings = create_model("StoredSettings", __base__=_StoredModel, **_SETTINGS_FIELDS)


class SnapshotDocument(_StoredModel):
    """The content of a file under `snapshots/`."""

    version: Literal[1]
    id: str
    chain: list[str]
    prompt: list[StoredSegment]
    settings: StoredSettings  # type: ignore[valid-type]
    modes: dict[str, TextLines]
    """The preamble of each mode (`ask` and `agent`), which is put before the profile's prompt."""
    skills: dict[str, Sha256]
    """The hash of a `SkillDocument`, by the skill's name."""
    unknown_skills: list[str]
    display: dict[str, str | bool]
    """The keys that are not inherited, such as `name` and `description`."""
    source: TextLines
    """The text of the profile's own file. It is only returned verbatim, and is never resolved."""

    @model_validator(mode="after")
    def _require_modes(self) -> Self:
        if not self.modes.keys() >= set(get_args(Mode)):
            raise ValueError("a mode is missing")
        return self

    def get_settings(self) -> Settings:
        """Return `settings` converted to `Settings`."""
        return Settings(**dict(self.settings))


def dump_fields(record: Settings | PromptSegment) -> dict[str, Any]:
    """Return the fields of `record`, except those that have their default value.

    Adding an optional field therefore does not change the hash of an existing snapshot.
    """
    values = record._asdict()
    for name, default in record._field_defaults.items():
        if values[name] == default:
            del values[name]
    return values


def split_lines(text: str) -> TextLines:
    """Return `text` in its stored form."""
    return text.split("\n")


def join_lines(lines: TextLines) -> str:
    """Return the text of `lines`. This is the inverse of `split_lines`."""
    return "\n".join(lines)
