"""Reducing a run's tools to those whose restrictions the harness's command can enforce.

A harness is a named definition of how to run a task (`HarnessDefinition`). A tool specifier is a tool name with an
optional pattern, such as `Bash(git *)`. A denial is a denied specifier. A capability is a vendor-neutral name for what
a tool does, such as `shell`.
"""

from collections.abc import Iterable

from directory.errors import RunRejectedError
from directory.harness.definitions import HarnessDefinition
from directory.tools.registry import parse_tool
from directory.tools.translation import MUTATING_CAPABILITIES, ToolSelection, get_capabilities


def remove_unenforceable_tools(selection: ToolSelection, definition: HarnessDefinition) -> ToolSelection:
    """Remove from `selection` each tool whose pattern, allowed or denied, `definition` cannot enforce."""
    if selection.tools is None or "tools" not in definition.placeholders or definition.has_tool_limits_document:
        return selection
    can_deny_patterns = definition.tool_patterns and definition.accepts_deny_list
    unenforced_denials = [] if can_deny_patterns else [parse_tool(specifier) for specifier in selection.denied]
    enforced_tools = []
    notes = list(selection.notes)
    for specifier in selection.tools:
        tool = parse_tool(specifier)
        overlapping_denials = [denial for denial in unenforced_denials if denial.overlaps_name(tool)]
        if overlapping_denials:
            notes.append(f"cannot deny only a part of {overlapping_denials[0].name}, so {specifier} is omitted")
        elif tool.pattern is None or (definition.tool_patterns and definition.vendor.can_enforce_pattern(specifier)):
            enforced_tools.append(specifier)
        elif tool.name not in selection.tools:
            notes.append(f"cannot offer only {specifier}, so it is omitted")
    return ToolSelection(tuple(enforced_tools), selection.denied, tuple(notes))


def require_enforced_denials(
    harness_name: str, denials: Iterable[str], selection: ToolSelection, definition: HarnessDefinition
) -> None:
    """Raise `RunRejectedError` if the command of `definition` cannot disable one of `denials`."""
    if not _needs_tool_arguments(definition) or definition.accepts_deny_list:
        return
    if definition.accepts_allow_list and selection.tools is not None:
        return
    unenforced_denials = [denial for denial in denials if not _can_disable_tool(denial, definition)]
    if unenforced_denials:
        raise RunRejectedError(
            f"harness {harness_name} cannot withhold {', '.join(unenforced_denials)}, which the profile denies.",
            hint="add {disallowed_tools} to its command, or set `offers_tools: false` if the program offers its model "
            "no tools.",
        )


def disable_unlisted_tools(harness_name: str, selection: ToolSelection, definition: HarnessDefinition) -> ToolSelection:
    """Deny the tools that `definition` declares and `selection` omits, if its command accepts no allow list.

    Raises `RunRejectedError` if the command cannot disable one of those tools.
    """
    if selection.tools is None or not _needs_tool_arguments(definition) or definition.accepts_allow_list:
        return selection
    tool_table = definition.tool_table
    tools_without_patterns = [specifier for specifier in selection.tools if parse_tool(specifier).pattern is None]
    handled_capabilities = {*get_capabilities(tools_without_patterns, tool_table), *definition.args.without}
    if definition.args.read_only:
        handled_capabilities |= MUTATING_CAPABILITIES
    unlisted_tools = [
        name for name, capabilities in tool_table.items() if not handled_capabilities.issuperset(capabilities)
    ]
    if unlisted_tools and not definition.accepts_deny_list:
        raise RunRejectedError(
            f"harness {harness_name} cannot withhold {', '.join(unlisted_tools)}, which the profile's `tools` omit.",
            hint="add {tools} or {disallowed_tools} to its command.",
        )
    return selection._replace(denied=tuple(dict.fromkeys([*selection.denied, *unlisted_tools])))


def require_tool_list_support(harness_name: str, definition: HarnessDefinition) -> None:
    """Raise `RunRejectedError` if the command of `definition` accepts no allow list and declares no tools to deny."""
    if _needs_tool_arguments(definition) and not definition.accepts_allow_list and not definition.tool_table:
        raise RunRejectedError(
            f"harness {harness_name} cannot restrict the agent to the profile's `tools`, because its command has no "
            "{tools} and it declares no tools.",
            hint="add {tools} to its command, or set `offers_tools: false` if the program offers its model no tools.",
        )


def require_system_prompt(harness_name: str, definition: HarnessDefinition) -> None:
    """Raise `RunRejectedError` if `definition` starts an agent CLI that would use its default system prompt.

    A command that declares no model, tools or transcript may be any program, such as `cat`. Such a command is not
    rejected, and `list_limitations` reports the missing prompt instead.
    """
    if not definition.argv or definition.accepts_system_prompt:
        return
    agent_placeholders = {"model", "effort", "tools", "disallowed_tools", "approved_tools", "max_cost_usd"}
    is_agent_cli = bool(definition.tool_table or definition.transcript or definition.placeholders & agent_placeholders)
    if is_agent_cli:
        raise RunRejectedError(
            f"harness {harness_name} would run the agent without the profile's system prompt.",
            hint="add {prompt_file} or {prompt} to its command.",
        )


def _needs_tool_arguments(definition: HarnessDefinition) -> bool:
    """Return True if `definition` is a command whose tools stay enabled unless its arguments restrict them."""
    return bool(definition.argv) and definition.offers_tools and not definition.vendor.can_disable_every_tool


def _can_disable_tool(specifier: str, definition: HarnessDefinition) -> bool:
    """Return True if `args.without` disables each capability of `specifier` that the declared tools have."""
    capabilities = parse_tool(specifier).capabilities
    if definition.tool_names:
        capabilities &= set().union(*definition.tool_names.values())
    return capabilities <= definition.args.without.keys()
