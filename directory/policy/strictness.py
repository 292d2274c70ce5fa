"""Decides whether a list of policies (sets of rules for an agent's runs) enforces all rules of another policy.

The comparison is conservative: it returns False if it cannot prove that a rule is enforced.
"""

from collections.abc import Sequence
from typing import Any

from directory.policy.compiled_policy import make_comparison_key
from directory.policy.schema import AllowedTool, ArgumentConstraints, Policy, PolicySection
from directory.tools.matching import is_covered_by
from directory.tools.registry import parse_tool

_SCALAR_SECTIONS = ("budgets", "grounding", "error_handling", "completion")


def enforces_policy(policies: Sequence[Policy], required_policy: Policy) -> bool:
    """Return True if every run that satisfies all of `policies` also satisfies `required_policy`."""
    forbidden_tools = [name for policy in policies for name in policy.sequence.forbidden_tools]
    required_tools = {name for policy in policies for name in policy.sequence.required_tools}
    unsafe_patterns = {pattern for policy in policies for pattern in policy.unsafe_patterns}
    call_order = required_policy.sequence.call_order
    return (
        all(is_covered_by(name, forbidden_tools) for name in required_policy.sequence.forbidden_tools)
        and required_tools.issuperset(required_policy.sequence.required_tools)
        and unsafe_patterns.issuperset(required_policy.unsafe_patterns)
        and (not call_order or any(_preserves_call_order(policy, call_order) for policy in policies))
        and (
            required_policy.allow_unlisted_tools
            or any(_allows_only_listed_tools(policy, required_policy) for policy in policies)
        )
        and all(_enforces_tool_rules(policies, name, tool) for name, tool in required_policy.allowed_tools.items())
        and all(_enforces_section(policies, required_policy, key) for key in _SCALAR_SECTIONS)
    )


def _preserves_call_order(policy: Policy, call_order: list[str]) -> bool:
    return [name for name in policy.sequence.call_order if name in call_order] == call_order


def _allows_only_listed_tools(policy: Policy, required_policy: Policy) -> bool:
    if policy.allow_unlisted_tools:
        return False
    return all(is_covered_by(name, required_policy.allowed_tools) for name in policy.allowed_tools)


def _enforces_tool_rules(policies: Sequence[Policy], tool_name: str, required_tool: AllowedTool) -> bool:
    """Return True if one of `policies` has the rules of `required_tool` for `tool_name`, or rejects all its calls."""
    # If an entry with no rules is as strict as `required_tool`, there is nothing to enforce.
    if _is_tool_as_strict(AllowedTool(), required_tool):
        return True
    for policy in policies:
        if tool_name in policy.allowed_tools and _is_tool_as_strict(policy.allowed_tools[tool_name], required_tool):
            return True
        if not required_tool.min_calls and _rejects_tool(policy, tool_name):
            return True
    return False


def _rejects_tool(policy: Policy, tool_name: str) -> bool:
    if is_covered_by(tool_name, policy.sequence.forbidden_tools):
        return True
    tool = parse_tool(tool_name)
    is_listed = any(tool.overlaps_name(parse_tool(allowed_name)) for allowed_name in policy.allowed_tools)
    return not policy.allow_unlisted_tools and not is_listed


def _is_tool_as_strict(tool: AllowedTool, required_tool: AllowedTool) -> bool:
    """Return True if the call limits and argument constraints of `tool` are at least as strict as `required_tool`."""
    if not _are_limits_as_strict(tool, required_tool, ("side_effect", "max_calls", "min_calls")):
        return False
    required_constraints = required_tool.required_arguments | required_tool.optional_arguments
    if not required_constraints:
        return True
    constraints = tool.required_arguments | tool.optional_arguments
    # A tool entry that lists no arguments accepts any argument. Otherwise it accepts only the listed arguments.
    if not constraints or not constraints.keys() <= required_constraints.keys():
        return False
    if not required_tool.required_arguments.keys() <= tool.required_arguments.keys():
        return False
    return all(_is_argument_as_strict(constraints[name], required_constraints[name]) for name in constraints)


def _is_argument_as_strict(argument: ArgumentConstraints, required_argument: ArgumentConstraints) -> bool:
    if required_argument.type not in ("any", argument.type) or required_argument.pattern not in (
        None,
        argument.pattern,
    ):
        return False
    if required_argument.enum is not None and not _is_enum_subset(argument.enum, required_argument.enum):
        return False
    return _are_limits_as_strict(argument, required_argument, ("min", "max"))


def _is_enum_subset(values: list[Any] | None, allowed_values: list[Any]) -> bool:
    return values is not None and set(map(make_comparison_key, values)) <= set(map(make_comparison_key, allowed_values))


def _enforces_section(policies: Sequence[Policy], required_policy: Policy, section_key: str) -> bool:
    required_section = getattr(required_policy, section_key)
    default_section = type(required_section)()
    sections = [default_section, *(getattr(policy, section_key) for policy in policies)]
    for key in type(required_section).model_fields:
        if not any(_are_limits_as_strict(section, required_section, [key]) for section in sections):
            return False
    return True


def _are_limits_as_strict(section: PolicySection, required_section: PolicySection, keys: Sequence[str]) -> bool:
    return all(_is_limit_as_strict(key, getattr(section, key), getattr(required_section, key)) for key in keys)


def _is_limit_as_strict(key: str, value: Any, required_value: Any) -> bool:
    """Return True if `value` is at least as strict as `required_value`.

    A `key` that starts with `max` is an upper bound. Any other key is a lower bound or a flag.
    """
    if required_value is None:
        return True
    if value is None:
        return False
    return bool(value <= required_value if key.startswith("max") else value >= required_value)
