"""OpenCode's permission rules: version 1's `permission` and `tools` maps, and version 2's `permissions` list.

A rule gives an effect (`allow`, `ask` or `deny`) to the calls that match its action (usually a tool name) and its
resource (a pattern for the command or path). This module converts rules to a profile's allow list and deny list.

OpenCode applies the last rule that matches a call, but a profile's lists cannot express an exception to a `deny` rule.
A `deny` rule is therefore kept unless a later rule has the same action and resource. An `allow` rule is kept only if no
later rule denies everything.
"""

from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from directory.text.formatting import quote_for_message
from directory.tools.opencode_actions import NON_TOOL_ACTIONS
from directory.tools.registry import TOOLS, parse_tool

_WILDCARD = "*"
CODE_MODE = "code_mode"
VERSION_2_ACTIONS = {"shell": "bash", "subagent": "task"}
"""The actions that version 2 renamed, each mapped to its name in version 1."""
_EFFECTS = {
    **dict.fromkeys(("allow", "true", "yes", "on"), "allow"),
    "ask": "ask",
    **dict.fromkeys(("deny", "denied", "false", "no", "off"), "deny"),
}


class PermissionRule(NamedTuple):
    action: str
    """Usually a tool name."""
    resource: str
    """A pattern for the command or path."""
    effect: str
    """`allow`, `ask` or `deny`."""

    @property
    def is_catch_all(self) -> bool:
        """Whether the rule matches every call."""
        return self.action == _WILDCARD and self.resource == _WILDCARD


class ParsedRules(NamedTuple):
    rules: list[PermissionRule]
    errors: list[str]
    """A message for each invalid rule. A rule with an unknown effect is in `rules` too, as a denial."""


def parse_rules(value: Any) -> ParsedRules:
    """Parse the value of `permission` or `permissions`, in the form of either version, into rules in file order."""
    parsed_rules = ParsedRules([], [])
    if isinstance(value, list):
        for rule_number, raw_rule in enumerate(value, 1):
            _parse_list_item(rule_number, raw_rule, parsed_rules)
    elif isinstance(value, dict):
        for action, rule in value.items():
            effects_by_resource = rule if isinstance(rule, dict) else {_WILDCARD: rule}
            for resource, effect in effects_by_resource.items():
                _add_rule(action, resource, effect, parsed_rules)
    elif value is not None:
        _add_rule(_WILDCARD, _WILDCARD, value, parsed_rules)
    return parsed_rules


def _parse_list_item(rule_number: int, raw_rule: Any, parsed_rules: ParsedRules) -> None:
    is_rule = isinstance(raw_rule, dict) and raw_rule.keys() == {"action", "resource", "effect"}
    if not is_rule or not all(isinstance(field, str) for field in raw_rule.values()):
        parsed_rules.errors.append(f"rule {rule_number} must have exactly the text fields action, resource and effect")
        return
    # In version 2, the action `execute` controls OpenCode's Code Mode feature. Rename it, because `parse_tool` would
    # interpret `execute` as Copilot's shell tool.
    action = CODE_MODE if raw_rule["action"] == "execute" else raw_rule["action"]
    _add_rule(action, raw_rule["resource"], raw_rule["effect"], parsed_rules)


def _add_rule(action: str, resource: str, effect: Any, parsed_rules: ParsedRules) -> None:
    known_effect = _EFFECTS.get(str(effect).lower())
    if known_effect is None:
        written_effect = "no value" if effect is None else quote_for_message(str(effect))
        parsed_rules.errors.append(
            f"the effect for {quote_for_message(action)} must be allow, ask or deny, got {written_effect}"
        )
    parsed_rules.rules.append(
        PermissionRule(_collapse_wildcards(action), _collapse_wildcards(resource), known_effect or "deny")
    )


def _collapse_wildcards(pattern: str) -> str:
    return str(pattern) if pattern.strip("*") else _WILDCARD


def merge_tools_map(enabled_by_tool: Mapping[str, bool], rules: list[PermissionRule]) -> list[PermissionRule]:
    """Merge a `tools: {bash: false}` map with the `rules` of `permission`.

    A rule in `rules` takes the position of the entry of `enabled_by_tool` that has the same action.
    """
    if not enabled_by_tool:
        return rules
    rules_by_action: dict[str, list[PermissionRule]] = {}
    for name, is_enabled in enabled_by_tool.items():
        action = "edit" if name in ("write", "patch") else name
        rules_by_action[action] = [PermissionRule(action, _WILDCARD, "allow" if is_enabled else "deny")]
    overrides_by_action: dict[str, list[PermissionRule]] = {}
    for rule in rules:
        overrides_by_action.setdefault(rule.action, []).append(rule)
    for action, action_rules in overrides_by_action.items():
        denials = [rule for rule in rules_by_action.get(action, ()) if rule.effect == "deny"]
        rules_by_action[action] = denials + action_rules
    merged_rules = [rule for action_rules in rules_by_action.values() for rule in action_rules]
    disabled_tools = [name for name, is_enabled in enabled_by_tool.items() if not is_enabled and name != _WILDCARD]
    return merged_rules + [PermissionRule(name, _WILDCARD, "deny") for name in disabled_tools]


def _drop_overridden_rules(rules: Iterable[PermissionRule]) -> list[PermissionRule]:
    """Return `rules` in order, without each rule for which a later one has the same action and resource."""
    last_rules: dict[tuple[str, str], PermissionRule] = {}
    for rule in rules:
        last_rules.pop((rule.action, rule.resource), None)
        last_rules[rule.action, rule.resource] = rule
    return list(last_rules.values())


def _split_at_catch_all_rule(rules: list[PermissionRule]) -> tuple[str, list[PermissionRule]]:
    """Return the effect of the last rule that matches every call, and the rules after it."""
    for index in reversed(range(len(rules))):
        if rules[index].is_catch_all:
            return rules[index].effect, rules[index + 1 :]
    return "allow", rules


def list_allowed_tools(rules: list[PermissionRule]) -> tuple[str, ...] | None:
    """Return the tool entries that `rules` allow after denying everything, or None if they do not deny everything."""
    default_effect, later_rules = _split_at_catch_all_rule(_drop_overridden_rules(rules))
    if default_effect != "deny":
        return None
    grants = [rule for rule in later_rules if rule.effect != "deny" and _is_grantable(rule.action)]
    actions_with_wildcard_rule = {rule.action for rule in later_rules if rule.resource == _WILDCARD}
    return tuple(
        _format_tool_entry(rule)
        for rule in grants
        if rule.resource == _WILDCARD or rule.action not in actions_with_wildcard_rule
    )


def _is_grantable(action: str) -> bool:
    """Return False if `action` is another CLI's tool name, such as `execute`, which has no effect in OpenCode."""
    if action in TOOLS["opencode"] or action in VERSION_2_ACTIONS:
        return True
    return action != _WILDCARD and not parse_tool(action).is_known


def list_denied_tools(rules: list[PermissionRule]) -> tuple[str, ...]:
    """Return a tool entry for each denial in `rules`, except for a denial of everything."""
    denials = [rule for rule in _drop_overridden_rules(rules) if rule.effect == "deny" and not rule.is_catch_all]
    denied_actions = {rule.action for rule in denials if rule.resource == _WILDCARD}
    # Tool entries have no `?` wildcard. `*` matches a superset, which is safe in a denial.
    return tuple(
        _format_tool_entry(rule).replace("?", "*")
        for rule in denials
        if rule.resource == _WILDCARD or rule.action not in denied_actions
    )


def list_restricted_tools(rules: list[PermissionRule]) -> tuple[str, ...]:
    """Return the tools for which `rules` deny some call or require the user's approval."""
    rules = _drop_overridden_rules(rules)
    restricted_tools = [rule.action for rule in rules if rule.effect != "allow" and not rule.is_catch_all]
    for action in [action for action in restricted_tools if "*" in action or "?" in action]:
        restricted_tools += [name for name in TOOLS["opencode"] if fnmatchcase(name, action)]
    default_effect, later_rules = _split_at_catch_all_rule(rules)
    if default_effect == "ask":
        allowed_actions = {
            VERSION_2_ACTIONS.get(rule.action, rule.action) for rule in later_rules if rule.resource == _WILDCARD
        }
        restricted_tools += [name for name in TOOLS["opencode"] if name not in allowed_actions]
    return tuple(name for name in dict.fromkeys(restricted_tools) if name not in (_WILDCARD, *NON_TOOL_ACTIONS))


def _format_tool_entry(rule: PermissionRule) -> str:
    return rule.action if rule.resource == _WILDCARD else f"{rule.action}({rule.resource})"
