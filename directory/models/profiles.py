"""Profiles, and the responses to writing them.

A chain is an inheritance chain: a profile and its ancestors. A `revision` is a hash of a file's bytes, and a `digest`
is a hash of a resolved prompt and its settings. A `harness` is a program that runs the agent. `functions` are the ids
of functions in iii, a third-party engine that can run agents.
"""

from typing import Any, Literal

from pydantic import Field

from directory.models.base import OmitIfEmpty, OmitIfNone, SourceInfo, WireModel
from directory.models.diagnostics import FileDiagnostic, FileWarning


class PromptPart(WireModel):
    """A span of a system prompt, in code points, and the file that it comes from.

    A `fragment` is an included system prompt, and a `mode` is the system prompt `ask` or `agent`, which is prepended.
    If a section edit inserted the text, `action` is that edit and `section` is the section's name, as written.
    """

    kind: Literal["profile", "fragment", "mode"]
    id: str
    start: int
    end: int
    action: OmitIfEmpty[Literal["replace", "append"] | None] = None
    section: OmitIfEmpty[str | None] = None


class DeclaredPolicy(WireModel):
    """The `policy` key of one profile in a chain, as written."""

    profile: str
    policy: Any


class DeclaredSection(WireModel):
    """One name under the `sections` key of one profile in a chain, as written."""

    action: Literal["replace", "append", "remove", "lock"]
    name: str
    profile: str


class _ProfileMetadata(WireModel):
    id: str
    name: str
    description: str = ""
    logo: str | None = None
    icon: str | None = None
    color: str | None = None
    model: str | None = None
    reasoning_effort: str | None = None
    extends: str | None = None
    hidden: OmitIfEmpty[bool] = False
    composer_placeholder: OmitIfEmpty[str | None] = None
    builtin: OmitIfEmpty[bool] = False
    inheritance_error: OmitIfEmpty[str | None] = None
    broken_link: OmitIfEmpty[str | None] = None
    """The id of the profile whose file causes `inheritance_error`."""
    source: SourceInfo
    modified_at: str
    revision: str
    warnings: list[FileWarning] = Field(default_factory=list)


class ProfileRow(_ProfileMetadata):
    """A profile in a listing. An invalid file has `error` and no `digest`.

    If `inheritance_error` is set, `broken_link` is the id of the profile whose file must be fixed.
    """

    skill_count: int | None = None
    function_count: int = 0
    digest: str | None = None
    skills_digest: str | None = None
    error: OmitIfEmpty[FileDiagnostic | None] = None


class Profile(_ProfileMetadata):
    """A resolved profile. If `inheritance_error` is set, it has only the values of its file, with none inherited.

    `inheritance_detail` is that error without its code and label, and `broken_link` is the id of the profile whose file
    must be fixed. `origins` maps each setting to the profile that set it. `raw` is the file's text, if it was
    requested. `stale` is true if a client returned it from its cache because the server was unavailable.
    """

    inheritance_detail: OmitIfEmpty[str | None] = None
    digest: str
    skills_digest: str | None = None
    chain: list[str]
    harness: str | None
    skills: list[str]
    unknown_skills: list[str]
    skill_errors: OmitIfEmpty[list[FileDiagnostic]] = Field(default_factory=list)
    functions: list[str]
    unknown_functions: list[str]
    tools: list[str] | None
    disallowed_tools: list[str]
    include: list[str]
    variables: dict[str, str]
    policies: list[DeclaredPolicy]
    extra: dict[str, Any]
    """The frontmatter keys that are not profile fields."""
    parts: list[PromptPart]
    """The span of each segment of `system_prompt`."""
    origins: dict[str, str]
    functions_policy: OmitIfEmpty[dict[Literal["allow", "deny"], list[str]] | None] = None
    """The glob patterns of the functions that the agent may and may not call."""
    skills_index: OmitIfNone[bool | None] = None
    """Whether a session starts with the index of skills, or None if no profile in the chain sets it."""
    required_variables: OmitIfEmpty[list[str]] = Field(default_factory=list)
    sections: OmitIfEmpty[list[DeclaredSection]] = Field(default_factory=list)
    raw: OmitIfEmpty[str | None] = None
    stale: OmitIfEmpty[bool] = False
    system_prompt: str


class ProfileListing(WireModel):
    """Profiles, the files that could not be loaded, and the cursor from which to watch for later changes."""

    agents: list[ProfileRow]
    problems: list[FileDiagnostic]
    cursor: str
    next: OmitIfEmpty[str | None] = None
    """The value to pass as `after` to get the next page, or None on the last page."""


class BaseWriteResponse(WireModel):
    """The fields that the responses to writing a profile or a system prompt share."""

    name: str
    description: str
    bytes: int
    """The size of the file."""
    modified_at: str
    revision: str
    warnings: list[FileWarning]
    affected: list[str]
    inheritance_errors: OmitIfEmpty[dict[str, str]] = Field(default_factory=dict)
    """The error of each profile that does not resolve after the write, by id."""


class WriteResponse(BaseWriteResponse):
    """The profile that was written. `affected` lists the other profiles whose resolved values changed."""

    id: str
    logo: str | None
    inheritance_error: OmitIfEmpty[str | None] = None


class FunctionsWriteResponse(WriteResponse):
    """The `functions` key of a profile after an edit, without inherited entries."""

    functions: list[str]
    added: OmitIfEmpty[list[str]] = Field(default_factory=list)
    removed: OmitIfEmpty[list[str]] = Field(default_factory=list)
    unchanged: OmitIfEmpty[list[str]] = Field(default_factory=list)


class DeleteResponse(WireModel):
    """The profile that was deleted. Pass `revision` to `restore` to undo the deletion."""

    id: str
    revision: str
    warnings: list[FileWarning] = Field(default_factory=list)
    affected: list[str]
    inheritance_errors: OmitIfEmpty[dict[str, str]] = Field(default_factory=dict)


class PreviewResponse(WireModel):
    """An unsaved draft, resolved. `error` is set if saving it would be rejected."""

    content: str
    revision: str | None
    profile: Profile | None
    prompt: str
    parts: list[PromptPart]
    warnings: list[FileWarning]
    diff: str
    affected: list[str]
    error: OmitIfEmpty[FileDiagnostic | None] = None
