"""Converting a profile's tool restrictions to the keys of one export target (an agent CLI's file format).

The restrictions become a tool list, OpenCode's `permission` map, or mode keys such as `sandbox_mode`. A tool whose
restriction the target cannot express is withheld, that is, disabled entirely.

A vendor limit is a CLI-specific key that restricts tools, such as `permissionMode: plan`. It is native if the target
reads that key, and foreign otherwise.
"""

from collections import defaultdict
from collections.abc import Container, Mapping, Sequence
from typing import Any, NamedTuple

from directory.interop.approval_limits import find_unapproved_capabilities, list_tools_with_capabilities
from directory.interop.errors import ExportError
from directory.interop.policy_limits import list_forbidden_tools, may_violate_functions_policy, read_policy_limits
from directory.models.profiles import Profile
from directory.profile.parser import Document
from directory.profile.vendor_limits import find_vendor_limits, is_permission_key
from directory.tools.mcp_names import qualify_opencode_name
from directory.tools.opencode_actions import NON_TOOL_ACTIONS, PATH_TOOLS, denies_external_directory
from directory.tools.registry import parse_tool
from directory.tools.translation import MUTATING_CAPABILITIES, get_capabilities, select_tools
from directory.vendors.agent_files.opencode_permissions import (
    InvalidRuleError,
    PermissionRules,
    build_permission,
    read_permission_rules,
    require_approval,
)
from directory.vendors.export_target import ExportTarget, ToolListFormat


class ToolRestrictions(NamedTuple):
    frontmatter: dict[str, Any]
    narrowing_notes: list[str]
    """Notes on the tools or calls that the profile allows and the exported agent does not get."""
    other_notes: list[str]
    unenforced_limits: list[str]
    """A description of each restriction that the target cannot enforce."""
    keeps_unlisted_tools: bool
    """Whether the profile has a `tools` list and the target has none."""


class _RestrictionFrontmatter(NamedTuple):
    frontmatter: dict[str, Any]
    narrowing_notes: Sequence[str]


def build_restrictions(
    profile: Profile,
    target: ExportTarget,
    document: Document | None,
    native_ids: Container[str],
    filtered_tools: Mapping[str, tuple[str, ...]],
) -> ToolRestrictions:
    """Return the keys that limit `profile` in `target`. See `RenderContext` for `document` and `native_ids`.

    `filtered_tools` are the MCP tools to disable because the target cannot express their server's tool filter. They are
    grouped by the frontmatter key that defines the server.
    """
    list_format = target.tools
    vendor_limits = find_vendor_limits(profile.extra)
    foreign_limits = {key: tools for key, tools in vendor_limits.items() if not _is_native_key(key, profile, target)}
    has_native_limit = vendor_limits.keys() != foreign_limits.keys()
    foreign_limits |= filtered_tools
    unapproved_capabilities = find_unapproved_capabilities(profile, target)
    if not target.uses_permission_rules:  # Only permission rules can ask for approval.
        for key, capabilities in unapproved_capabilities.items():
            tools = list_tools_with_capabilities(capabilities)
            if _allows_any_tool(profile.tools, profile.disallowed_tools, tools):
                foreign_limits[key] = tools
    constrained_tools, run_rule_names = read_policy_limits(profile)
    disabled_tools = [*constrained_tools, *(tool for tools in foreign_limits.values() for tool in tools)]
    denied_tools = list(dict.fromkeys((*profile.disallowed_tools, *disabled_tools)))

    other_notes = []
    if list_format is None:
        frontmatter, narrowing_notes = _apply_capability_switches(profile, denied_tools, target)
    elif target.uses_permission_rules:
        rules, narrowing_notes = _build_permission_rules(profile, disabled_tools, list_format, document)
        for key, capabilities in unapproved_capabilities.items():
            rules, changed_rule_names = require_approval(rules, capabilities)
            if changed_rule_names:
                other_notes.append(
                    f"has no equivalent of this `{key}`, so it asks before {', '.join(changed_rule_names)}"
                )
        frontmatter = {list_format.key: rules} if rules else {}
    else:
        frontmatter, narrowing_notes = _build_tool_lists(profile, denied_tools, list_format)
        if has_native_limit or (denied_tools and list_format.key not in frontmatter):
            frontmatter |= list_format.skip_marker_keys

    narrowing_notes = [*(_describe_foreign_key(key, tools) for key, tools in foreign_limits.items()), *narrowing_notes]
    if constrained_tools:
        narrowing_notes.append(
            f"cannot check a policy's rules for the arguments of {', '.join(constrained_tools)}: withheld"
        )
    if run_rule_names:
        other_notes.append(
            f"does not evaluate runs, so check the policy's {', '.join(run_rule_names)} with `directory verify`"
        )

    unenforced_limits = []
    read_only_denials = _list_read_only_denials(profile, foreign_limits, constrained_tools)
    unenforced_denials = [
        denial for denial in denied_tools if not _can_disable(denial, target, denial in read_only_denials)
    ]
    if unenforced_denials:
        unenforced_limits.append(f"cannot withhold {', '.join(unenforced_denials)}")
    for key, tools in vendor_limits.items():
        if (
            key in foreign_limits
            or key not in target.ignores
            or not _allows_any_tool(profile.tools, denied_tools, tools)
        ):
            continue
        # The key came from the target's own file, so the export permits no more than that file did.
        if profile.origins.get(f"extra.{key}") in native_ids:
            other_notes.append(f"gets `{key}` as in the imported file; its CLI enforces it in neither")
        else:
            unenforced_limits.append(f"does not enforce `{key}`")
    if _may_reach_denied_directory(profile.tools, denied_tools, target):
        unenforced_limits.append("cannot enforce the denial of `external_directory`")
    if may_violate_functions_policy(profile, profile.tools if list_format else None):
        unenforced_limits.append("cannot enforce `functions_policy`")
    keeps_unlisted_tools = list_format is None and profile.tools is not None
    return ToolRestrictions(frontmatter, narrowing_notes, other_notes, unenforced_limits, keeps_unlisted_tools)


def _build_permission_rules(
    profile: Profile, disabled_tools: Sequence[str], list_format: ToolListFormat, document: Document | None
) -> tuple[PermissionRules, Sequence[str]]:
    try:
        return build_permission(profile, disabled_tools, list_forbidden_tools(profile), list_format.names, document)
    except InvalidRuleError as error:
        raise ExportError(str(error), hint="use allow, ask or deny there") from None


def _is_native_key(key: str, profile: Profile, target: ExportTarget) -> bool:
    """Return whether `key` is a key that `target` reads, so that it is copied to the exported file."""
    if target.uses_permission_rules and is_permission_key(key):
        return True
    return key in target.keys and target.is_valid_value(key, profile.extra[key])


def _allows_any_tool(tools: list[str] | None, denied_tools: list[str], candidate_tools: Sequence[str]) -> bool:
    """Return whether any of `candidate_tools` is in `tools` (None for all) and not in `denied_tools`."""
    remaining_capabilities = get_capabilities(candidate_tools) - get_capabilities(denied_tools)
    return bool(remaining_capabilities if tools is None else remaining_capabilities & get_capabilities(tools))


def _may_reach_denied_directory(tools: list[str] | None, denied_tools: list[str], target: ExportTarget) -> bool:
    """Return whether `denied_tools` has OpenCode's `external_directory`, and a tool in `target` could bypass it."""
    if not denies_external_directory(denied_tools):
        return False
    if target.tools is None:
        return True
    if target.uses_permission_rules:
        return False
    unconfined_tools = [
        name for name in PATH_TOOLS if not parse_tool(name).capabilities.issubset(target.tools.confined_capabilities)
    ]
    return _allows_any_tool(tools, denied_tools, unconfined_tools)


def _describe_foreign_key(key: str, tools: Sequence[str]) -> str:
    return f"has no equivalent of this `{key}`, so {', '.join(tools)} is withheld"


def _list_read_only_denials(
    profile: Profile, foreign_limits: Mapping[str, Sequence[str]], constrained_tools: Sequence[str]
) -> set[str]:
    """Return the denied tools that only represent another CLI's read-only mode, such as `permissionMode: plan`."""
    read_only_denials: set[str] = set()
    explicit_denials = {*profile.disallowed_tools, *constrained_tools}
    for key, tools in foreign_limits.items():
        is_read_only_mode = get_capabilities(tools) == MUTATING_CAPABILITIES and not is_permission_key(key)
        (read_only_denials if is_read_only_mode else explicit_denials).update(tools)
    return read_only_denials - explicit_denials


def _can_disable(denial: str, target: ExportTarget, is_read_only_enough: bool) -> bool:
    """Return whether `target` enforces `denial`. With `is_read_only_enough`, a restriction to reading is enough."""
    tool = parse_tool(denial)
    if target.tools:
        return tool.capabilities.isdisjoint(target.tools.always)
    enforced_capabilities: set[str] = set()
    for switch in target.switches:
        if switch.set.keys().isdisjoint(target.ignores):
            enforced_capabilities.update(
                capability for capability in switch.without if is_read_only_enough or capability not in switch.read_only
            )
    return tool.name in NON_TOOL_ACTIONS or tool.capabilities <= enforced_capabilities


def _build_tool_lists(
    profile: Profile, denied_tools: list[str], list_format: ToolListFormat
) -> _RestrictionFrontmatter:
    def format_names(names: tuple[str, ...]) -> str | list[str]:
        return ", ".join(names) if names and list_format.style == "commas" else list(names)

    rule_names = read_permission_rules(profile).keys()
    tools = None if profile.tools is None else _qualify_mcp_names(profile.tools, rule_names)
    # A tool list cannot deny only a pattern, such as `Bash(rm *)`, so the whole tool is denied.
    denied_tool_names = [tool.name for tool in map(parse_tool, denied_tools) if tool.name not in NON_TOOL_ACTIONS]
    qualified_denials = _qualify_mcp_names(denied_tool_names, rule_names)
    selection = select_tools(
        tools,
        qualified_denials,
        list_format.names,
        has_deny_list=list_format.deny_key is not None,
        keeps_subagent_lists=list_format.accepts_subagent_lists,
    )
    frontmatter = {}
    if selection.tools is not None:
        frontmatter[list_format.key] = format_names(selection.tools)
    if list_format.deny_key:
        disabled_tools = select_tools(None, qualified_denials, list_format.names, has_deny_list=True).denied
        if disabled_tools:
            frontmatter[list_format.deny_key] = format_names(disabled_tools)
    return _RestrictionFrontmatter(frontmatter, [*_describe_denied_patterns(profile, denied_tools), *selection.notes])


def _qualify_mcp_names(specifiers: Sequence[str], rule_names: Container[str]) -> list[str]:
    """Return `specifiers`, with each `server_tool` name from OpenCode's `rule_names` rewritten as an MCP tool name."""
    return [qualify_opencode_name(specifier) if specifier in rule_names else specifier for specifier in specifiers]


def _describe_denied_patterns(profile: Profile, denied_tools: Sequence[str]) -> list[str]:
    """Return a note for each tool that is withheld because only a pattern of it is denied.

    The denials are grouped by the profile that declares them, so all of that profile's descendants get the same note.
    """
    if not denied_tools:
        return []
    denied_capabilities = get_capabilities(denial for denial in denied_tools if parse_tool(denial).pattern is None)
    allowed_capabilities = None if profile.tools is None else get_capabilities(profile.tools)
    denials_by_tool_and_origin: dict[tuple[str, str | None], list[str]] = defaultdict(list)
    for denial in denied_tools:
        tool = parse_tool(denial)
        if tool.name in NON_TOOL_ACTIONS:
            continue
        if (
            tool.pattern
            and not tool.capabilities <= denied_capabilities
            and (allowed_capabilities is None or tool.capabilities & allowed_capabilities)
        ):
            display_name = "shell" if "shell" in tool.capabilities else tool.name
            denials_by_tool_and_origin[display_name, profile.origins.get(f"disallowed_tools.{denial}")].append(denial)
    return [
        f"cannot deny only {', '.join(denials)}, so the agent gets no {display_name} at all"
        for (display_name, _), denials in denials_by_tool_and_origin.items()
    ]


def _apply_capability_switches(
    profile: Profile, denied_tools: list[str], target: ExportTarget
) -> _RestrictionFrontmatter:
    """Return the keys of each `CapabilityOverride` that applies, for a target that has no tool list."""
    missing_capabilities = set(get_capabilities(denied_tools))
    if profile.tools is not None:
        # A `CapabilityOverride` cannot express a pattern, so a tool that has a pattern does not count as allowed.
        allowed_capabilities = get_capabilities(
            specifier for specifier in profile.tools if parse_tool(specifier).pattern is None
        )
        missing_capabilities |= {
            capability for switch in target.switches for capability in switch.without
        } - allowed_capabilities
    switches = [switch for switch in target.switches if missing_capabilities.intersection(switch.without)]
    frontmatter = {key: value for switch in switches for key, value in switch.set.items()}
    for key, value in frontmatter.items():
        profile_value = profile.extra.get(key)
        if isinstance(value, dict) and isinstance(profile_value, dict) and target.is_valid_value(key, profile_value):
            frontmatter[key] = profile_value | value
    notes = [switch.note for switch in switches if switch.note]
    if any(switch.read_only for switch in switches):
        return _RestrictionFrontmatter(frontmatter, notes)
    return _RestrictionFrontmatter(frontmatter, [*_describe_denied_patterns(profile, denied_tools), *notes])
