"""Translation of a run request into the settings of one harness. This module has no side effects.

A harness is a named definition of how to run a task, such as `claude`. A notice is a warning that the harness cannot
apply a setting. A tool specifier is a tool name with an optional pattern, such as `Bash(git *)`.
"""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from directory.errors import InvalidInputError, RunRejectedError
from directory.harness.attachments import validate_attachments
from directory.harness.definitions import HarnessDefinition, TokenPrice
from directory.harness.enforcement import (
    disable_unlisted_tools,
    remove_unenforceable_tools,
    require_enforced_denials,
    require_system_prompt,
    require_tool_list_support,
)
from directory.harness.registry import Harness
from directory.harness.run_skills import RunSkills, can_load_natively, can_read_files, select_skills
from directory.models.profiles import Profile
from directory.models.runs import Attachment
from directory.policy.enforcement import apply_policy_restrictions
from directory.profile.vendor_limits import find_vendor_limits
from directory.store.skill_set import SkillSet
from directory.tools.matching import remove_denied_tools
from directory.tools.registry import parse_tool
from directory.tools.translation import MUTATING_CAPABILITIES, ToolSelection, get_capabilities, select_tools
from directory.vendors.model_names import translate_model_name

# A comma, a space or a bracket would let a CLI parse one specifier in a tool list as two.
_SAFE_TOOL_SPECIFIER = re.compile(r"[\w*][\w*.:/@-]*(\([^()\x00-\x1f]*\))?")
_SAFE_SETTING_VALUE = re.compile(r"[^\x00-\x1f-][^\x00-\x1f]*")


class RunRequest(NamedTuple):
    """A requested run. `system_prompt` is the profile's prompt, ready to send.

    The prompt already has its variables substituted, and the preamble of the requested mode (`ask` or `agent`), if any,
    prepended.
    """

    profile: Profile
    system_prompt: str
    task: str
    skills: SkillSet = SkillSet()
    harness: str | None = None
    model: str | None = None
    attachments: Sequence[Attachment] = ()
    timeout: float | None = None
    max_cost_usd: float | None = None
    approve: bool = False
    """Whether tool calls are approved automatically."""
    interactive: bool = False
    project_context: bool = False
    """Whether the agent CLI loads its instruction files, such as AGENTS.md, and its configured MCP servers."""
    project: str | None = None
    """The requesting project, which the run's record stores."""
    principal: str | None = None
    """The id of the person or program that requested the run, if its token identifies one."""
    is_operator_task: bool = False
    """Whether `task` comes from the operator: the user who runs this program.

    This flag is False for a task from an eval file, or from a caller with a named token or an OIDC identity.
    """


class RunConfig(NamedTuple):
    """A run request, translated for one harness.

    Plugins receive it as `task.run.delivery`.
    """

    request: RunRequest
    harness: Harness
    definition: HarnessDefinition
    """The harness's definition. For an interactive run, its `argv` is the `interactive` command."""
    work_dir: Path
    system_prompt: str
    """The request's system prompt, followed by the list of skills from `RunSkills.format_index`."""
    model: str | None
    reasoning_effort: str | None
    offer: ToolSelection
    """The allowed and the denied tools, in the harness's own names."""
    skills: RunSkills
    notices: list[str]
    """Warnings about the requested settings that the harness cannot apply."""

    @property
    def restricts_tools(self) -> bool:
        return self.offer.tools is not None or bool(self.offer.denied)

    @property
    def offered_tools(self) -> tuple[str, ...]:
        """The allowed tools as an explicit list, even if `offer` has only a deny list."""
        if self.offer.tools is None:
            return remove_denied_tools(self.definition.tool_table, self.offer.denied)
        return self.offer.tools

    @property
    def capabilities(self) -> frozenset[str]:
        return get_capabilities(self.offered_tools, self.definition.tool_table)

    @property
    def is_writable(self) -> bool:
        """Whether the sandbox may be writable.

        The sandbox is read-only without `approve`, if the profile allows no tool that changes files, or if
        `unrestricted_writing_tools` is not empty.
        """
        if not self.request.approve:
            return False
        if not self.restricts_tools:
            return True
        return bool(self.capabilities & MUTATING_CAPABILITIES) and not self.unrestricted_writing_tools

    @property
    def unrestricted_writing_tools(self) -> list[str]:
        """The harness's tools that change files beyond what the profile allows, and that no argument disables."""
        definition = self.definition
        if definition.accepts_allow_list or definition.accepts_deny_list:
            return []
        excess_capabilities = MUTATING_CAPABILITIES - self.capabilities - definition.args.without.keys()
        return [name for name, capabilities in definition.tool_table.items() if excess_capabilities & set(capabilities)]

    @property
    def price(self) -> TokenPrice | None:
        """The definition's price for `model`."""
        return self.definition.prices.get(self.model) if self.model else None

    @property
    def is_priced_by_harness(self) -> bool:
        """Whether the harness reports the cost of `model` itself."""
        return any(fnmatchcase(self.model or "default", pattern) for pattern in self.definition.priced_models)


def build_run_config(request: RunRequest, harness: Harness, work_dir: Path, skills_directory: Path) -> RunConfig:
    """Translate `request` for `harness`, or raise `RunRejectedError` if the harness cannot run it safely.

    `skills_directory` is the directory to which the run will copy its skills.
    """
    if request.project_context and not request.approve:
        raise RunRejectedError(
            "`project_context` starts the project's MCP servers, which run commands, so it requires `approve`.",
            hint="pass --approve with --project-context.",
        )
    validate_attachments(request.attachments)
    definition = _get_effective_definition(harness, request.interactive)
    require_system_prompt(harness.name, definition)
    notices = [definition.notice] if definition.notice else []
    model = _resolve_model(request, definition, notices)
    reasoning_effort = _resolve_reasoning_effort(request.profile, definition, notices)

    selection = _resolve_tools(request.profile, definition, notices)
    selection = remove_unenforceable_tools(selection, definition)
    require_enforced_denials(harness.name, _list_denials(request.profile), selection, definition)
    if request.profile.tools is not None:
        require_tool_list_support(harness.name, definition)
    selection = disable_unlisted_tools(harness.name, selection, definition)

    skills = _resolve_skills(request, definition, selection, work_dir, skills_directory, notices)
    system_prompt = request.system_prompt + skills.format_index(definition.vendor.unlisted_skill_tool)
    definition.vendor.validate_system_prompt(system_prompt)
    return RunConfig(
        request=request,
        harness=harness,
        definition=definition,
        work_dir=work_dir,
        system_prompt=system_prompt,
        model=model,
        reasoning_effort=reasoning_effort,
        offer=selection,
        skills=skills,
        notices=[*notices, *selection.notes],
    )


def _resolve_skills(
    request: RunRequest,
    definition: HarnessDefinition,
    selection: ToolSelection,
    work_dir: Path,
    skills_directory: Path,
    notices: list[str],
) -> RunSkills:
    """Return the agent's skills, and whether the CLI loads them. Append to `notices` if a listed skill is omitted."""
    profile = request.profile
    if profile.skills_index is False:
        return RunSkills((), skills_directory)
    tools = selection.tools
    if tools is None and definition.tool_table:
        tools = remove_denied_tools(definition.tool_table, selection.denied)
    skills = select_skills(
        request.skills, is_listed_by_profile=bool(profile.skills), auto_approve=request.approve, notices=notices
    )
    has_skill_denial = any("skill" in parse_tool(specifier).capabilities for specifier in selection.denied)
    has_skill_pattern = any("skill" in parse_tool(specifier).capabilities for specifier in selection.patterned_tools)
    # Native loading means that the CLI loads the run's copies of the skills with its own skill tool. An interactive run
    # keeps the user's settings and skills, so the CLI cannot be limited to the run's copies. A profile's rule for
    # specific skills also prevents native loading, because the rule would not match the copies.
    allows_native_loading = not (request.interactive or has_skill_denial or has_skill_pattern)
    if allows_native_loading and can_load_natively(skills, definition, tools or (), work_dir):
        return RunSkills(skills, skills_directory, is_loaded_by_cli=True)
    if can_read_files(definition, tools):
        return RunSkills(skills, skills_directory)
    if skills and profile.skills:
        notices.append(f"has no tool that reads files, so it omits the skills {', '.join(profile.skills)}")
    return RunSkills((), skills_directory)


def _get_effective_definition(harness: Harness, interactive: bool) -> HarnessDefinition:
    definition = harness.definition
    if not interactive:
        return definition
    if not definition.argv or not definition.interactive:
        raise RunRejectedError(f"{harness.name} has no `interactive` command.", hint="omit --interactive.")
    return definition.model_copy(update={"argv": definition.interactive})


def _resolve_model(request: RunRequest, definition: HarnessDefinition, notices: list[str]) -> str | None:
    """Return the model name for the harness. Append to `notices` if the requested model is omitted."""
    model = request.model or request.profile.model
    if definition.argv and "model" not in definition.placeholders:
        if model:
            notices.append(f"has no {{model}} placeholder, so {model} is omitted")
        return definition.model
    _validate_setting("model", model)
    if model in definition.models:
        return definition.models[model]
    if definition.cli and not request.model:
        model, notice = translate_model_name(model, definition.cli)
        if notice:
            notices.append(notice)
    return model or definition.model


def _resolve_reasoning_effort(profile: Profile, definition: HarnessDefinition, notices: list[str]) -> str | None:
    """Return the reasoning effort for the harness. Append to `notices` if the profile's effort is omitted."""
    effort = profile.reasoning_effort
    _validate_setting("reasoning_effort", effort)
    if not effort:
        return definition.reasoning_effort
    if definition.argv and "effort" not in definition.placeholders and not definition.has_model_effort_document:
        notices.append(f"has no {{effort}} placeholder, so {effort} is omitted")
        return definition.reasoning_effort
    if not definition.efforts:
        return effort
    if effort.lower() in definition.efforts:
        return effort.lower()
    notices.append(f"accepts only the reasoning efforts {', '.join(definition.efforts)}, so {effort} is omitted")
    return definition.reasoning_effort


def _validate_setting(setting_name: str, value: str | None) -> None:
    if value is not None and not _SAFE_SETTING_VALUE.fullmatch(value):
        raise RunRejectedError(
            f"the {setting_name} {value!r} could be parsed as a flag.",
            hint="use a value that does not start with `-` and has no control characters.",
        )


def _resolve_tools(profile: Profile, definition: HarnessDefinition, notices: list[str]) -> ToolSelection:
    """Return the tools of `profile` after its policies, in the harness's names.

    A vendor-specific key that restricts tools, such as `permissionMode: plan`, is enforced by denying those tools.
    Append to `notices` for each such key.
    """
    try:
        profile = apply_policy_restrictions(profile)
    except InvalidInputError as error:
        raise RunRejectedError(error.detail, hint=error.hint) from None
    denied_tools = list(profile.disallowed_tools)
    for key, disabled_tools in find_vendor_limits(profile.extra).items():
        notices.append(f"does not support the profile's `{key}`, so {', '.join(disabled_tools)} are withheld instead")
        denied_tools += disabled_tools

    tool_names = definition.tool_names or definition.cli
    if tool_names:
        has_deny_list = definition.accepts_deny_list or bool(definition.args.without)
        selection = select_tools(
            profile.tools,
            denied_tools,
            tool_names,
            has_deny_list=has_deny_list,
            enforces_patterns=definition.tool_patterns,
        )
    else:
        allowed_tools = None if profile.tools is None else remove_denied_tools(profile.tools, denied_tools)
        selection = ToolSelection(allowed_tools, tuple(denied_tools), ())

    accepts_specifiers = (
        definition.accepts_allow_list or definition.accepts_deny_list or "approved_tools" in definition.placeholders
    )
    if definition.argv and accepts_specifiers:
        return _remove_unsafe_specifiers(selection)
    return selection


def _list_denials(profile: Profile) -> list[str]:
    """Return the tools that `profile` denies.

    Tools that only a policy forbids are omitted, because the policy is checked against the transcript after the run.
    """
    denials = list(profile.disallowed_tools)
    for disabled_tools in find_vendor_limits(profile.extra).values():
        denials += disabled_tools
    return denials


def _remove_unsafe_specifiers(selection: ToolSelection) -> ToolSelection:
    """Remove the allowed specifiers that a CLI could misparse. Raise `RunRejectedError` if a denial is unsafe."""
    for specifier in selection.denied:
        if not _SAFE_TOOL_SPECIFIER.fullmatch(specifier):
            raise RunRejectedError(
                f"the disallowed tool {specifier!r} cannot be passed as one name.", hint="correct that entry."
            )
    tools = selection.tools or ()
    unsafe_specifiers = [specifier for specifier in tools if not _SAFE_TOOL_SPECIFIER.fullmatch(specifier)]
    if not unsafe_specifiers:
        return selection
    note = f"omits {', '.join(map(repr, unsafe_specifiers))}, which could be parsed as several tool names"
    return ToolSelection(
        tuple(filter(_SAFE_TOOL_SPECIFIER.fullmatch, tools)), selection.denied, (*selection.notes, note)
    )
