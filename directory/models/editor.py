"""The request and response models of the web editor's operations.

A draft is a file with unsaved edits. A layer is a root that files are read from, such as the project or an installed
package. A revision is a hash of a file's bytes. The field names are JSON keys of the public HTTP API, and cannot be
renamed.
"""

from typing import Any, Literal

from pydantic import Field, JsonValue

from directory.models.base import LayerKind, OmitIfEmpty, OmitIfNone, SourceInfo, WireModel
from directory.models.diagnostics import DraftDiagnostic, FileDiagnostic, FileWarning

EditableKind = Literal["agents", "system-prompts", "skills"]
RowField = Literal["variables", "extra"]
"""The form fields that are edited as rows of name-value pairs. `extra` contains the keys without a form field."""
KeyValueRows = dict[RowField, list[tuple[str, str]]]
SectionAction = Literal["replace", "append", "remove"]
MergeSide = Literal["mine", "theirs", "both"]
"""The resolution of a merge conflict: `mine` is the draft, and `theirs` is the saved file."""


class ResourceSummary(WireModel):
    """The fields of a profile, a system prompt or a skill that the editor's list shows.

    `description` may be truncated. `trouble` is the diagnostic status: "invalid" if the file does not parse, "broken"
    if its inheritance chain does not resolve, or "warning". If several files map to this id, `claimants` has the
    path-derived id under which each one is served.
    """

    id: str
    name: str
    layer: LayerKind
    description: OmitIfEmpty[str] = ""
    logo: OmitIfEmpty[str | None] = None
    icon: OmitIfEmpty[str | None] = None
    color: OmitIfEmpty[str | None] = None
    extends: OmitIfEmpty[str | None] = None
    hidden: OmitIfEmpty[bool] = False
    shadows: OmitIfEmpty[LayerKind | None] = None
    """The kind of the lower layer whose file with this id is overridden."""
    bundle: OmitIfEmpty[str | None] = None
    """The distribution name and version of the Python package that provides the file."""
    trouble: OmitIfEmpty[Literal["invalid", "broken", "warning"] | None] = None
    """The diagnostic status, or None if the file has no diagnostics."""
    claimants: OmitIfEmpty[tuple[str, ...]] = ()
    """The path-derived ids of the files that conflict over `id`."""


class ProjectOutline(WireModel):
    """Summaries of all profiles, system prompts and skills.

    If the request's `since` is a known event cursor, the response is incremental: `agents` has only the profiles that
    changed after that cursor, and `gone` has the ids of the deleted ones. Otherwise `gone` is null.
    """

    project: str
    """The path of the project."""
    agents: list[ResourceSummary]
    gone: list[str] | None
    """The ids of the deleted profiles, in an incremental response."""
    prompts: list[ResourceSummary]
    skills: list[ResourceSummary]
    problems: list[FileDiagnostic]
    cursor: str
    """The event cursor to pass as `since` in the next request."""


class FieldChoice(WireModel):
    """A suggested value for a field, and its description."""

    value: str
    description: str = ""


ChoicesByField = dict[str, list[FieldChoice]]


class ParentListing(WireModel):
    """The ids that a profile can extend."""

    ids: list[str]


class FormState(WireModel):
    """The contents of the editor's form for one file, without inherited values.

    `values` has the parsed value of each frontmatter key that has its own form field. `yaml` has the YAML source of
    every other key, and of `policy`. `locked` lists the keys whose form fields are read-only, because their YAML can be
    edited only in the source view.
    """

    values: dict[str, Any]
    yaml: dict[str, str]
    body: str
    locked: list[str]
    """The keys whose form fields are read-only."""


class DraftEdits(WireModel):
    """The unsaved edits of a draft. Each field is the parameter of `Directory.draft` with the same name.

    `text` replaces the whole file, and `body` only its body. `set` assigns frontmatter keys from JSON values, and
    `yaml` from YAML source. `rows` replaces the `variables` mapping, or all unknown keys, with name-value pairs.
    """

    text: OmitIfNone[str | None] = None
    set: OmitIfEmpty[dict[str, JsonValue]] = Field(default_factory=dict)
    yaml: OmitIfEmpty[dict[str, str]] = Field(default_factory=dict)
    rows: OmitIfEmpty[KeyValueRows] = Field(default_factory=dict)
    body: OmitIfNone[str | None] = None


class MergeConflict(WireModel):
    """A value, or a range of its lines, that both the draft (`mine`) and the saved file (`theirs`) changed.

    A text is null if that side has no value. `field` is a key, `variables.<name>`, `body`, or `text` for the whole
    file. `line` is a line number in `base`, and `context` is the preceding line. If `allows_both` is true, `theirs`
    followed by `mine` is a valid resolution.
    """

    id: str
    field: str
    base: str | None
    mine: str | None
    theirs: str | None
    line: int | None = None
    context: str = ""
    allows_both: bool = False


class MergeResult(WireModel):
    """The result of a three-way merge: the saved file's `content`, and the draft's `edits` rebased on it.

    `mine_diff` is the diff from the draft's base text to the draft, and `theirs_diff` from that base to the saved file.
    """

    content: str
    edits: DraftEdits
    conflicts: list[MergeConflict]
    mine_diff: str
    theirs_diff: str


class _AgentSettings(WireModel):
    model: str | None
    reasoning_effort: str | None
    harness: str | None
    skills: list[str]
    tools: list[str] | None
    disallowed_tools: list[str]
    functions: list[str]


class InheritedSettings(_AgentSettings):
    """The settings that a draft inherits from its parent.

    `origins` maps each setting to the ancestor that set it. `extra` contains the YAML source of each unknown key.
    """

    include: list[str]
    variables: dict[str, str]
    required_variables: list[str]
    extra: dict[str, str]
    origins: dict[str, str]


class ResolvedSettings(_AgentSettings):
    """The resolved settings of a draft, except the system prompt.

    `chain` lists the ids of its ancestors and its own. `policies` pairs each of those that has a policy with that
    policy as YAML. `denied_tools` maps each listed tool that is denied to the profile that denies it.
    """

    chain: list[str]
    unknown_skills: list[str]
    unknown_tools: list[str]
    denied_tools: dict[str, str]
    policies: list[tuple[str, str]]


class TextSpan(WireModel):
    """A part of the text of a `PreviewSegment`.

    If it replaces a `{{variable}}` placeholder, `variable` is the name, `missing` marks an undeclared variable, and
    `required` marks one that a caller must supply. If it starts an inherited heading, `section` is the name by which
    the draft can edit that section, or `locked_by` is the profile that locks it.
    """

    text: str
    variable: OmitIfEmpty[str | None] = None
    missing: OmitIfEmpty[bool] = False
    required: OmitIfEmpty[bool] = False
    section: OmitIfEmpty[str | None] = None
    locked_by: OmitIfEmpty[str | None] = None


class PreviewSegment(WireModel):
    """The text that one file contributes to a system prompt.

    A `fragment` is an included system prompt, and a `mode` is the system prompt `ask` or `agent`, which is prepended.
    `phrases` is the text as a list of spans. `html` is its sanitized rendering, without images. `local` is true for the
    draft's own text. If a section edit inserted the text, `action` is that edit and `section` is its target.
    """

    kind: Literal["profile", "fragment", "mode"]
    id: str
    phrases: list[TextSpan]
    """The spans of the segment's text."""
    html: OmitIfEmpty[str | None] = None
    local: OmitIfEmpty[bool] = False
    action: OmitIfEmpty[Literal["replace", "append"] | None] = None
    section: OmitIfEmpty[str | None] = None


class SectionChoices(WireModel):
    """The names of the inherited sections that a draft can edit, and of the sections that it can lock."""

    editable: list[str]
    lockable: list[str]


class SectionEditResponse(WireModel):
    """The `sections` key and the body of a draft after an edit of one inherited section."""

    sections: dict[str, list[str]]
    body: str


class DraftReview(WireModel):
    """The data that the editor shows before a save. It is computed only on request, because it is slow.

    `content` is the exact text to save. `text` is `content` as shown in a text area, with LF line endings and no BOM.
    `form` is the form's state before `set`, `yaml` and `rows` are applied, or null if the file does not parse.
    `left_out` names a field whose edit could not be applied, and so is in neither `content` nor `text`. `affected`
    lists the profiles that the save would change, and `used_by` those that refer to the file.
    """

    content: str
    text: str
    form: FormState | None
    left_out: str | None
    """The key of the form field whose edit failed."""
    diff: str
    affected: list[str]
    used_by: list[str]


class DraftResponse(WireModel):
    """A draft with its edits applied and its inheritance resolved.

    `revision` and `source` describe the saved file, if there is one. `error` is the reason why a save would be
    rejected. `broken` is the reason why the profile could be saved but not run. `passages` is the system prompt as a
    list of segments. If the body duplicates an ancestor's, `body_without_copy` is the body without the duplicate.
    """

    id: str
    revision: str | None
    source: SourceInfo | None
    changed: bool
    """Whether the edits change the text that they are applied to, or one of them failed."""
    error: DraftDiagnostic | None
    broken: DraftDiagnostic | None = None
    """The error that would prevent the saved profile from running."""
    warnings: list[FileWarning]
    inherited: InheritedSettings | None = None
    resolution: ResolvedSettings | None = None
    prompt: str = ""
    passages: list[PreviewSegment] = Field(default_factory=list)
    """The segments of `prompt`."""
    sections: SectionChoices | None = None
    body_without_copy: str | None = None
    review: DraftReview | None = None
    merge: MergeResult | None = None


class FileVersion(WireModel):
    """Another version of a file, and the diff from the current version to it.

    `revision` is the other version's revision. `replaces` is the current file's revision, or empty if there is no file.
    """

    source: SourceInfo
    content: str
    diff: str
    revision: str
    replaces: str
    """The revision of the current file, or "" if there is none."""


class DeletionPreview(WireModel):
    """The effect of deleting a file.

    `affected` lists the profiles that would change. `beneath` is the shadowed file that would then be served under the
    id. `force_reason` is the reason why the deletion requires `force`, if it does.
    """

    affected: list[str]
    beneath: FileVersion | None
    """The file that would be served under the id after the deletion."""
    force_reason: str | None


class BrokenProfile(WireModel):
    """A profile that could not run after a write, and the error that it would raise."""

    id: str
    message: str


class WriteImpact(WireModel):
    """The profiles that a write would break."""

    broken: list[BrokenProfile]


class SuccessorResponse(WireModel):
    """The id of a file after a rename, or null if no rename is detected."""

    id: str | None


class RefComparison(WireModel):
    """A file and its system prompt at a git ref. Diffs are from the current version to the one at the ref.

    `id` is the file's id at the ref, and `text` is its content as the `text` parameter of `Directory.draft`.
    `prompt_error` is the error from rendering the system prompt at the ref, and `current_error` from rendering the
    current one.
    """

    id: str | None = None
    file: FileVersion | None = None
    text: str | None = None
    prompt: str | None = None
    prompt_diff: str = ""
    prompt_error: str | None = None
    current_error: str | None = None
