"""Converting a profile's tool restrictions to OpenCode's `permission` map.

The last rule that matches a call takes precedence, so order matters. A rule's effect is `allow`, `ask` or `deny`.
OpenCode 1 has the map `permission`. OpenCode 2 has the list `permissions`, in which a tool is called an action.

A denial is a denied tool specifier, such as `bash(rm *)`. An exception to a denial is a later pattern that permits some
of the denied calls.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

from directory.models.profiles import Profile
from directory.profile.field_parsers import ListEdit, get_effects_by_pattern
from directory.profile.opencode import CODE_MODE, VERSION_2_ACTIONS, parse_rules
from directory.profile.parser import Document
from directory.profile.vendor_limits import is_claude_settings_permissions, is_permission_key
from directory.tools.mcp_names import may_match_same_tool
from directory.tools.opencode_actions import NON_TOOL_ACTIONS
from directory.tools.registry import parse_tool
from directory.tools.translation import (
    ToolSelection,
    ToolTable,
    get_capabilities,
    get_default_opencode_permission,
    select_tools,
)
from directory.vendors.opencode import TOOLS_WITHOUT_PATTERNS

PermissionRules = dict[str, Any]
"""For each tool name or glob, an effect or an ordered map from pattern to effect."""

_EFFECTS = ("allow", "ask", "deny")
_RULE_NAME_BY_CAPABILITY = {
    "edit": "edit",
    "write": "edit",
    "shell": "bash",
    "fetch": "webfetch",
    "web-search": "websearch",
    "delegate": "task",
    "mcp": "*_*",  # OpenCode names an MCP tool `server_tool`.
}


class InvalidRuleError(Exception):
    """The profile's own `permission` has a value that OpenCode would reject."""


def read_permission_rules(profile: Profile) -> PermissionRules:
    """Return the rules in the profile's `permission` or `permissions` key, in the format of OpenCode 1."""
    keys = list(filter(is_permission_key, profile.extra))
    if keys == ["permission"] and isinstance(profile.extra["permission"], dict | str):
        return get_effects_by_pattern(profile.extra["permission"])
    rules: PermissionRules = {}
    for key in keys:
        if not is_claude_settings_permissions(profile.extra[key]):
            for rule in parse_rules(profile.extra[key]).rules:
                _append_rule(rules, translate_action_name(rule.action), rule.resource, rule.effect)
    return {name: _simplify_rule(name, effects_by_pattern) for name, effects_by_pattern in rules.items()}


def translate_action_name(action: str) -> str:
    """Return OpenCode 1's tool name for `action`. An action that only OpenCode 2 has gets OpenCode 2's name."""
    if action == CODE_MODE:
        return "execute"
    return VERSION_2_ACTIONS.get(action, action)


def _append_rule(rules: PermissionRules, tool_name: str, pattern: str, effect: str) -> None:
    """Add `tool_name: {pattern: effect}` as the last rule of `rules`. `tool_name` can be a key of `rules` only once."""
    if tool_name in rules and tool_name != next(reversed(rules)):
        if "*" in tool_name and pattern != "*":  # Adding a `*` gives a distinct key that matches the same tools.
            _append_rule(rules, tool_name.replace("*", "**", 1), pattern, effect)
            return
        effects_by_pattern = _resolve_rule(dict(list(rules.items())[list(rules).index(tool_name) :]), tool_name)
        del rules[tool_name]
        rules[tool_name] = effects_by_pattern
    effects_by_pattern = rules.setdefault(tool_name, {})
    if pattern == "*":
        effects_by_pattern.clear()
    effects_by_pattern.pop(pattern, None)
    effects_by_pattern[pattern] = effect


def _simplify_rule(tool_name: str, effects_by_pattern: dict[str, str]) -> str | dict[str, str]:
    """Reduce `effects_by_pattern` to one effect if its only pattern is `*`.

    If the tool `tool_name` accepts no patterns, return the strictest effect.
    """
    if list(effects_by_pattern) == ["*"]:
        return effects_by_pattern["*"]
    if tool_name in TOOLS_WITHOUT_PATTERNS:
        return max((effects_by_pattern.get("*", "ask"), *effects_by_pattern.values()), key=_EFFECTS.index)
    return effects_by_pattern


def build_permission(
    profile: Profile,
    disabled_tools: Sequence[str],
    policy_denials: Collection[str],
    tool_table: str | ToolTable,
    document: Document | None,
) -> tuple[PermissionRules, list[str]]:
    """Return the `permission` map for `profile`, and notes on what the map cannot express.

    The map has the profile's own rules, restricted to `profile.tools` and without `disabled_tools`. `policy_denials`
    are the denials that come from a policy. `document` is the profile's parsed file, without inherited keys.
    """
    profile_rules = read_permission_rules(profile)
    _validate_rules(profile_rules)
    # The profile records `bash: {"*": deny, "git *": allow}` as a denial of all of bash. OpenCode can express the
    # exception for `git *`, so a denial that comes only from such a rule is not applied again.
    rule_denials = _list_rule_denials(profile_rules, profile, policy_denials, document)
    denied_tools = _split_subagent_specifiers(
        [*(denial for denial in profile.disallowed_tools if denial not in rule_denials), *disabled_tools]
    )
    if not denied_tools and _allows_only_listed_tools(profile_rules, profile, rule_denials, document):
        return profile_rules, []
    selection = _translate_tools(profile.tools, denied_tools, tool_table)
    if selection.tools is None:
        rules = dict(profile_rules)
    else:
        rules = _build_allow_list(selection.tools, profile_rules)
        if profile_rules.get("*") == "deny" and not (document and "tools" in document.key_lines):
            _restore_denial_exceptions(rules, profile_rules, rule_denials, denied_tools)
        # Building the allow list may have dropped or reordered one of `rule_denials`, so apply those again.
        restored_denials = [name for name in rule_denials if isinstance(rules.get(translate_action_name(name)), dict)]
        remaining_denials = [
            denial for denial in rule_denials if denial not in restored_denials and parse_tool(denial).pattern is None
        ]
        all_denials = [*denied_tools, *remaining_denials]
        selection = _translate_tools(profile.tools, all_denials, tool_table)._replace(tools=selection.tools)
    notes = list(selection.notes)
    for denial in selection.denied:
        if _has_exceptions(profile_rules, denial):
            notes.append(f"denies all of {denial}, without the exceptions that `permission` makes")
        _append_denial(rules, denial)
    return rules, notes


def require_approval(rules: PermissionRules, capabilities: Iterable[str]) -> tuple[PermissionRules, list[str]]:
    """Return `rules` with `ask` for the calls of `capabilities` that no rule matches, and the changed tool names."""
    prepended_rules: PermissionRules = {}
    updated_rules = dict(rules)
    changed_names = []
    for name in dict.fromkeys(_RULE_NAME_BY_CAPABILITY[capability] for capability in capabilities):
        effects_by_pattern = _resolve_rule(rules, name)
        if "*" in effects_by_pattern:
            continue
        changed_names.append(name)
        if name in rules:
            updated_rules[name] = {"*": "ask"} | effects_by_pattern
        else:
            prepended_rules[name] = "ask"
    return prepended_rules | updated_rules, changed_names


def contains_rules(exported_permission: Any, original_permission: Any) -> bool:
    """Return whether `exported_permission` has every rule of `original_permission`, in the same order."""
    return _is_subsequence(_flatten_rules(original_permission), _flatten_rules(exported_permission))


def contains_version_2_rules(exported_permission: Any, original_permission: list[Any]) -> bool:
    """Like `contains_rules`, for an OpenCode 2 list. Its rules are compared under OpenCode 1's names."""
    original_rules = [
        (translate_action_name(rule.action), rule.resource, rule.effect)
        for rule in parse_rules(original_permission).rules
    ]
    return _is_subsequence(original_rules, _flatten_rules(exported_permission))


def _is_subsequence(items: Iterable[Any], sequence: Iterable[Any]) -> bool:
    remaining_items = iter(sequence)
    return all(item in remaining_items for item in items)


def _flatten_rules(permission: Any) -> list[tuple[str, str, Any]]:
    rules = []
    for tool, effects_by_pattern in get_effects_by_pattern(permission).items():
        rules += [(tool, pattern, effect) for pattern, effect in get_effects_by_pattern(effects_by_pattern).items()]
    return rules


def _validate_rules(rules: PermissionRules) -> None:
    for tool_name, rule in rules.items():
        effects = rule.values() if isinstance(rule, dict) and tool_name not in TOOLS_WITHOUT_PATTERNS else [rule]
        if not all(effect in _EFFECTS for effect in effects):
            raise InvalidRuleError(f"OpenCode would reject this `permission` value for {tool_name}")


def _drop_overridden_rules(rules: PermissionRules) -> PermissionRules:
    """Return `rules` without those that precede the catch-all `*`, which overrides every earlier rule."""
    if "*" not in get_effects_by_pattern(rules.get("*")):
        return rules
    return dict(list(rules.items())[list(rules).index("*") :])


def _list_rule_denials(
    rules: PermissionRules, profile: Profile, policy_denials: Collection[str], document: Document | None
) -> list[str]:
    """Return the denials in `profile.disallowed_tools` that come only from `rules`.

    The export may preserve the exceptions to these denials.
    """
    if not any(profile.origins.get(f"extra.{key}") == profile.id for key in filter(is_permission_key, profile.extra)):
        return []
    # The same file may repeat a denial in `disallowed_tools` or in an edit of `tools`. `profile.origins` records only
    # the profile id, so it cannot distinguish those keys from `rules`.
    if document and ("disallowed_tools" in document.key_lines or isinstance(document.values.get("tools"), ListEdit)):
        return []
    effective_rules = _drop_overridden_rules(rules)
    rule_denials = []
    for denial in profile.disallowed_tools:
        tool = parse_tool(denial)
        tool_name = translate_action_name(tool.name)
        if profile.origins.get(f"disallowed_tools.{denial}") != profile.id or denial in policy_denials:
            continue
        if (
            tool_name in effective_rules
            and _resolve_rule(effective_rules, tool_name).get(tool.pattern or "*") == "deny"
        ):
            rule_denials.append(denial)
    return rule_denials


def _allows_only_listed_tools(
    rules: PermissionRules, profile: Profile, rule_denials: Sequence[str], document: Document | None
) -> bool:
    """Return whether `rules` allow only the profile's `tools`, apart from the exceptions to `rule_denials`."""
    if profile.tools is None:
        return True
    if rules.get("*") != "deny" or profile.policies or (document and "tools" in document.key_lines):
        return False
    if profile.origins.get("tools") != profile.id:
        return False
    permitted_pairs = {
        (translate_action_name(tool.name), tool.pattern or "*")
        for tool in map(parse_tool, (*profile.tools, *rule_denials))
    }
    return all(
        effect == "deny"
        or name in NON_TOOL_ACTIONS
        or (name, "*") in permitted_pairs
        or (name, pattern) in permitted_pairs
        for name, rule in _drop_overridden_rules(rules).items()
        for pattern, effect in get_effects_by_pattern(rule).items()
    )


def _has_exceptions(rules: PermissionRules, denial: str) -> bool:
    """Return whether `rules` contain `denial`, followed by a narrower pattern whose effect is not `deny`."""
    tool = parse_tool(denial)
    effects_by_pattern = get_effects_by_pattern(rules.get(tool.name))
    denied_pattern = tool.pattern or "*"
    if effects_by_pattern.get(denied_pattern) != "deny":
        return False
    later_patterns = list(effects_by_pattern)[list(effects_by_pattern).index(denied_pattern) :]
    return any(
        effects_by_pattern[pattern] != "deny" and fnmatchcase(pattern, denied_pattern) for pattern in later_patterns
    )


def _split_subagent_specifiers(specifiers: Iterable[str]) -> list[str]:
    """Replace each specifier such as `Agent(scout, fixer)` with `task(scout)` and `task(fixer)`."""
    split_specifiers: list[str] = []
    for specifier in specifiers:
        tool = parse_tool(specifier)
        if tool.pattern and tool.capabilities == {"delegate"}:
            split_specifiers += (f"task({name.strip()})" for name in tool.pattern.split(","))
        else:
            split_specifiers.append(specifier)
    return split_specifiers


def _translate_tools(tools: list[str] | None, denied_tools: list[str], tool_table: str | ToolTable) -> ToolSelection:
    """Return the tools and the denials in OpenCode's names.

    The denials are written last and take precedence, so the allowed tools may overlap with them.
    """
    denial_selection = select_tools(None, denied_tools, tool_table, has_deny_list=True, enforces_patterns=True)
    if tools is None:
        return denial_selection
    tools = _split_subagent_specifiers(tools)
    if denial_selection.tools is not None:  # A denied name has no equivalent in OpenCode.
        return select_tools(tools, denied_tools, tool_table, has_deny_list=True, enforces_patterns=True)
    built_in_denials = [denial for denial in denied_tools if parse_tool(denial).is_known]
    allowed_selection = select_tools(tools, built_in_denials, tool_table, has_deny_list=True, enforces_patterns=True)
    allowed_names = [parse_tool(specifier).name for specifier in allowed_selection.tools or ()]
    relevant_denials = []
    for denial in denial_selection.denied:
        denied_name = parse_tool(denial).name
        if denied_name in NON_TOOL_ACTIONS or any(may_match_same_tool(denied_name, name) for name in allowed_names):
            relevant_denials.append(denial)
    return ToolSelection(allowed_selection.tools, tuple(relevant_denials), allowed_selection.notes)


def _resolve_rule(rules: PermissionRules, tool_name: str) -> dict[str, str]:
    """Return the effect of each pattern in the rules that match the tool `tool_name`, in order.

    An `allow` from a glob that follows the rule for `tool_name` itself is skipped. Skipping an `allow` never permits
    more calls.
    """
    effects_by_pattern: dict[str, str] = {}
    has_exact_rule = False
    for tool_glob, rule in rules.items():
        if not fnmatchcase(tool_name, tool_glob):
            continue
        for pattern, effect in get_effects_by_pattern(rule).items():
            if has_exact_rule and effect == "allow":
                continue
            if pattern == "*":
                effects_by_pattern.clear()
            effects_by_pattern.pop(pattern, None)
            effects_by_pattern[pattern] = effect
        has_exact_rule = has_exact_rule or tool_glob == tool_name
    return effects_by_pattern


def _build_allow_list(tools: Sequence[str], profile_rules: PermissionRules) -> PermissionRules:
    """Return rules that deny everything, and then allow each of `tools` to the extent that `profile_rules` do."""
    is_deny_all = profile_rules.get("*") == "deny"
    if is_deny_all:  # Remove the catch-all denial, because `rules` below starts with one.
        profile_rules = {
            tool_name: rule for tool_name, rule in _drop_overridden_rules(profile_rules).items() if tool_name != "*"
        }
    listed_patterns: dict[str, list[str]] = {}
    for tool in map(parse_tool, tools):
        listed_patterns.setdefault(tool.name, []).append(tool.pattern or "*")
    rules: PermissionRules = {"*": "deny"}
    for tool_name, tool_patterns in listed_patterns.items():
        effects_by_pattern = _resolve_rule(profile_rules, tool_name)
        if "*" not in tool_patterns:
            if tool_name not in TOOLS_WITHOUT_PATTERNS:
                rules[tool_name] = _restrict_to_patterns(tool_name, tool_patterns, effects_by_pattern)
            continue
        if "*" not in effects_by_pattern:
            effects_by_pattern = get_effects_by_pattern(get_default_opencode_permission(tool_name)) | effects_by_pattern
        rules[tool_name] = _simplify_rule(tool_name, effects_by_pattern)
    _apply_overlapping_rules(rules, profile_rules)
    return rules | {tool_name: profile_rules[tool_name] for tool_name in NON_TOOL_ACTIONS if tool_name in profile_rules}


def _restrict_to_patterns(
    tool_name: str, listed_patterns: Sequence[str], profile_effects: Mapping[str, str]
) -> dict[str, str]:
    """Return a rule that denies `tool_name` except for `listed_patterns`, which `profile_effects` may restrict."""
    # Claude Code's `git:*` is OpenCode's `git *`.
    listed_patterns = [pattern.replace(":*", " *") for pattern in listed_patterns]
    default_effect = profile_effects.get("*", get_effects_by_pattern(get_default_opencode_permission(tool_name))["*"])
    # Copying an `ask` rule for an unlisted pattern would override the `*: deny` below. The unlisted pattern may overlap
    # with a listed pattern, so change every `allow` to `ask` instead.
    must_ask = any(
        effect == "ask" and pattern not in ("*", *listed_patterns) for pattern, effect in profile_effects.items()
    )
    rule = {pattern: default_effect for pattern in listed_patterns if pattern not in profile_effects}
    for pattern, effect in profile_effects.items():
        if pattern != "*" and (pattern in listed_patterns or effect == "deny"):
            rule[pattern] = effect
    if must_ask:
        rule = {pattern: "ask" if effect == "allow" else effect for pattern, effect in rule.items()}
    # By default, OpenCode asks before it reads a .env file. A listed pattern must not approve such a read.
    if tool_name == "read" and not profile_effects:
        rule |= {"*.env": "deny", "*.env.*": "deny"}
    return {"*": "deny"} | rule


def _apply_overlapping_rules(rules: PermissionRules, profile_rules: PermissionRules) -> None:
    """Add to `rules` each of `profile_rules` that restricts a tool which a glob in `rules` also matches.

    For example, `github_merge: ask` must follow `github_*: allow`.
    """
    globs = [name for name in rules if "*" in name and name != "*"]
    for name, rule in profile_rules.items():
        effects = set(get_effects_by_pattern(rule).values())
        overlapping_globs = [glob for glob in globs if glob != name and may_match_same_tool(glob, name)]
        if name == "*" or effects == {"allow"} or not overlapping_globs:
            continue
        if name in rules:
            rules[name] = rules.pop(name)
        elif rule == "ask" and any(fnmatchcase(name, glob) for glob in overlapping_globs):
            rules[name] = "ask"
        else:
            rules[name] = "deny"


def _restore_denial_exceptions(
    rules: PermissionRules, profile_rules: PermissionRules, rule_denials: Sequence[str], denied_tools: Sequence[str]
) -> None:
    """Add to `rules` each tool that `profile_rules` deny with exceptions, unless `denied_tools` also denies it."""
    denied_capabilities = get_capabilities(denial for denial in denied_tools if parse_tool(denial).pattern is None)
    for name in map(translate_action_name, rule_denials):
        if isinstance(profile_rules.get(name), dict) and denied_capabilities.isdisjoint(get_capabilities([name])):
            rules[name] = _resolve_rule(profile_rules, name)


def _append_denial(rules: PermissionRules, denial: str) -> None:
    """Add `denial` to `rules` as the last rule that matches its calls."""
    tool = parse_tool(denial)
    rule_names = list(rules)
    later_rule_names = rule_names[rule_names.index(tool.name) + 1 :] if tool.name in rules else []
    effects_by_pattern = get_effects_by_pattern(rules.get(tool.name))
    if any(may_match_same_tool(tool.name, name) for name in later_rule_names):
        effects_by_pattern = _resolve_rule({name: rules[name] for name in (tool.name, *later_rule_names)}, tool.name)
        del rules[tool.name]
    if tool.pattern is None or tool.name in TOOLS_WITHOUT_PATTERNS or effects_by_pattern == {"*": "deny"}:
        rules[tool.name] = "deny"
        return
    pattern = tool.pattern.removesuffix(":*") + "*" if tool.pattern.endswith(":*") else tool.pattern
    denied_patterns = [pattern]
    if "shell" in tool.capabilities:
        denied_patterns += _list_command_variants(pattern)
    for denied_pattern in denied_patterns:
        effects_by_pattern.pop(denied_pattern, None)
        effects_by_pattern[denied_pattern] = "deny"
    rules[tool.name] = effects_by_pattern


def _list_command_variants(pattern: str) -> list[str]:
    """Return patterns that match the denied command `pattern` with a wrapper program, a path or extra options.

    OpenCode matches a command's text from its start, so `git push *` alone misses `git -C app push` and `env git push`.
    """
    program, _, arguments = pattern.rstrip(" *").partition(" ")
    if pattern.startswith("*"):
        return []
    if not arguments:
        return [f"* {pattern}", f"*/{pattern}"]
    return [f"*{program} {arguments}*", f"*{program} -* {arguments}*"]
