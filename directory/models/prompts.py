"""System prompts: Markdown files of prompt text that profiles share.

A profile includes one with its `include` key. A caller can also prepend the system prompt `ask` or `agent` to a
profile's prompt.
"""

from pydantic import Field

from directory.models.base import OmitIfEmpty, SourceInfo, WireModel
from directory.models.diagnostics import FileDiagnostic, FileWarning
from directory.models.profiles import BaseWriteResponse


class SystemPromptRow(WireModel):
    """A system prompt in a listing."""

    name: str
    description: str
    modified_at: str
    builtin: OmitIfEmpty[bool] = False
    source: SourceInfo
    revision: str
    warnings: list[FileWarning] = Field(default_factory=list)
    error: OmitIfEmpty[FileDiagnostic | None] = None


class SystemPrompt(SystemPromptRow):
    """A system prompt with its body. `raw` is the whole file, if it was requested."""

    body: str
    raw: OmitIfEmpty[str | None] = None


class SystemPromptListing(WireModel):
    """System prompts, the files that could not be loaded, and the cursor from which to watch for later changes."""

    prompts: list[SystemPromptRow]
    problems: list[FileDiagnostic]
    cursor: str


class SystemPromptWriteResponse(BaseWriteResponse):
    """The system prompt that was written. `affected` lists the profiles whose resolved values changed."""


class SystemPromptDeleteResponse(WireModel):
    """The system prompt that was deleted. Pass `revision` to `restore_system_prompt` to undo the deletion."""

    name: str
    revision: str
    affected: list[str]
    inheritance_errors: OmitIfEmpty[dict[str, str]] = Field(default_factory=dict)
