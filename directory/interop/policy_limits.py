"""The restrictions in a profile's `policy` and `functions_policy` that no agent CLI's file format can express.

`directory.policy` is imported lazily, because most profiles have no policy.
"""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from directory.models.profiles import Profile
from directory.tools.translation import get_capabilities

if TYPE_CHECKING:
    from directory.policy.schema import Policy


def _load_policies(profile: Profile) -> list["Policy"]:
    """Return the valid policies of `profile` and its ancestors."""
    if not profile.policies:
        return []
    from directory.policy.inheritance import load_policy

    policies = [load_policy(inherited_policy.profile, inherited_policy.policy) for inherited_policy in profile.policies]
    return [policy for policy in policies if policy]


def list_forbidden_tools(profile: Profile) -> list[str]:
    """Return the tools that a policy forbids, or limits to zero calls."""
    if not profile.policies:
        return []
    from directory.policy.inheritance import list_denials

    return [name for policy in _load_policies(profile) for name in list_denials(policy)]


def read_policy_limits(profile: Profile) -> tuple[list[str], list[str]]:
    """Return the tools whose arguments a policy constrains, and the names of the rules that apply to a whole run.

    An export must disable the constrained tools. `apply_policy_restrictions` has already handled the tools that a
    policy forbids or omits.
    """
    constrained_tools = []
    run_rule_names = []
    for policy in _load_policies(profile):
        for tool_name, tool_rule in policy.allowed_tools.items():
            if tool_rule.required_arguments or tool_rule.optional_arguments:
                constrained_tools.append(tool_name)
            if tool_rule.max_calls or tool_rule.min_calls or tool_rule.side_effect:
                run_rule_names.append("call counts")
        if policy.sequence.required_tools or policy.sequence.call_order:
            run_rule_names.append("call sequence")
        if policy.unsafe_patterns:
            run_rule_names.append("unsafe_patterns")
        for policy_key in ("budgets", "grounding", "error_handling", "completion"):
            if policy_key in policy.model_fields_set and getattr(policy, policy_key).model_dump(exclude_defaults=True):
                run_rule_names.append(policy_key)
    return list(dict.fromkeys(constrained_tools)), list(dict.fromkeys(run_rule_names))


def may_violate_functions_policy(profile: Profile, tools: Iterable[str] | None) -> bool:
    """Return whether an agent with `tools` (None for all) could call a function that `functions_policy` denies.

    These functions are served by an external system, the iii engine (`iii` is the product's name). A shell, a
    sub-agent, an HTTP client and any tool that is not built in may each be able to call that engine.
    """
    policy = profile.functions_policy
    if not policy or (not policy.get("deny") and "*" in policy.get("allow", ())):
        return False
    if tools is None:
        return True
    return any(
        capability in ("shell", "delegate", "fetch") or capability.startswith("tool:")
        for capability in get_capabilities(tools)
    )
