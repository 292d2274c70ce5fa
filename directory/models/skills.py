"""Skills and their files."""

import base64
from typing import Literal

from directory.models.base import OmitIfEmpty, SourceInfo, WireModel
from directory.models.diagnostics import FileDiagnostic, FileWarning


class SkillRow(WireModel):
    """A skill in a listing. `bytes` and `revision` describe its Markdown file, and `digest` hashes all its files."""

    id: str
    title: str
    description: str
    disable_model_invocation: OmitIfEmpty[bool] = False
    bytes: int
    file_count: OmitIfEmpty[int] = 0
    digest: OmitIfEmpty[str | None] = None
    modified_at: str
    source: SourceInfo
    revision: str
    error: OmitIfEmpty[FileDiagnostic | None] = None


class Skill(SkillRow):
    """A skill with its body."""

    body: str


class SkillListing(WireModel):
    """Skills, the files that could not be loaded, and the cursor from which to watch for later changes."""

    skills: list[SkillRow]
    problems: list[FileDiagnostic]
    cursor: str
    next: OmitIfEmpty[str | None] = None
    """The value to pass as `after` to get the next page, or None on the last page."""


class SkillFileRow(WireModel):
    """One file of a skill. `path` is relative to the skill's directory, with forward slashes."""

    path: str
    size: int
    executable: bool
    sha256: str


class SkillFileListing(WireModel):
    """A page of the files of the skill `id`, by path. Pass `next` as `after` to get the next page."""

    id: str
    files: list[SkillFileRow]
    next: OmitIfEmpty[str | None] = None


class SkillFileContent(SkillFileRow):
    """One file of a skill, with its content: as text if it is UTF-8, and otherwise in Base64."""

    revision: str
    encoding: Literal["utf-8", "base64"]
    content: str

    @property
    def data(self) -> bytes:
        """The file's exact bytes."""
        if self.encoding == "base64":
            return base64.b64decode(self.content)
        return self.content.encode()


class SkillWriteResponse(WireModel):
    """The skill whose Markdown file was written. `affected` lists the profiles that use the skill."""

    id: str
    revision: str
    warnings: list[FileWarning]
    affected: list[str]
