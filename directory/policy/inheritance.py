"""The policies that apply to a profile.

A policy is a set of rules that an agent's runs must satisfy. The `policy` key of each profile in the inheritance chain
(the profile and its ancestors) applies. So does an implicit policy, which is equivalent to the profile's `tools` and
`disallowed_tools`.
"""

import json
from functools import lru_cache
from typing import NamedTuple

from directory.errors import InheritanceError, InvalidInputError
from directory.models.profiles import Profile
from directory.policy.compiled_policy import CompiledPolicy
from directory.policy.contradictions import find_contradictions
from directory.policy.evaluator import DEFAULT_FAIL_UNDER, PolicyEvaluator
from directory.policy.parser import parse_policy
from directory.policy.rule_registry import IMPOSSIBLE_POLICY, INVALID_POLICY, UNKNOWN_POLICY_KEY
from directory.policy.schema import Policy
from directory.reports.view import Finding
from directory.tools.matching import is_covered_by, remove_denied_tools


class PermittedTools(NamedTuple):
    """A profile's `tools` (None means every tool) and `disallowed_tools`, with its policies applied."""

    tools: list[str] | None
    denied: list[str]


def check_policies(profile: Profile) -> list[Finding]:
    """Return an error for each invalid or contradictory policy of `profile`, and a warning for each unknown key.

    `Finding.profile` names the profile whose policy must be corrected. The findings have no path or line.
    """
    if not profile.policies:
        return []
    _, findings = _compile_chain(profile)
    return findings


def build_evaluator(profile: Profile, fail_under: float = DEFAULT_FAIL_UNDER) -> PolicyEvaluator:
    """Return the evaluator of the policies of `profile`.

    Raise `InheritanceError` if `profile` does not resolve, and `InvalidInputError` if `check_policies` finds an error.
    """
    return PolicyEvaluator(profile.id, _compile_valid_chain(profile), fail_under)


def get_permitted_tools(profile: Profile) -> PermittedTools:
    """Return the tools of `profile` that no policy forbids or leaves unlisted. Raise as `build_evaluator` does."""
    tools = profile.tools
    denied_tools = list(profile.disallowed_tools)
    # The slice omits the implicit policy, which only repeats `tools` and `disallowed_tools`.
    for compiled_policy in _compile_valid_chain(profile)[: len(profile.policies)]:
        denied_tools += list_denials(compiled_policy.policy)
        if not compiled_policy.policy.allow_unlisted_tools:
            tools = _intersect_tools(tools, list(compiled_policy.policy.allowed_tools))
    denied_tools = list(dict.fromkeys(denied_tools))
    if "*" in denied_tools:
        return PermittedTools([], denied_tools)
    if tools is None:
        return PermittedTools(None, denied_tools)
    return PermittedTools(list(remove_denied_tools(tools, denied_tools)), denied_tools)


def load_policy(profile_id: str, document: object) -> Policy | None:
    """Parse `document`, the `policy` of the profile `profile_id`. Return None if it is invalid."""
    compiled_policy, _ = _compile_policy(profile_id, json.dumps(document))
    return compiled_policy.policy if compiled_policy else None


def list_denials(policy: Policy) -> list[str]:
    """Return the tools that `policy` forbids, or limits to `max_calls: 0`."""
    zero_call_tools = [name for name, tool in policy.allowed_tools.items() if tool.max_calls == 0]
    return policy.sequence.forbidden_tools + zero_call_tools


def _intersect_tools(tools: list[str] | None, allowed_tools: list[str]) -> list[str]:
    """Return the entries that both `tools` (None means every tool) and `allowed_tools` cover."""
    if tools is None:
        return allowed_tools
    covered_tools = [tool_specifier for tool_specifier in tools if is_covered_by(tool_specifier, allowed_tools)]
    narrower_tools = [
        tool_specifier
        for tool_specifier in allowed_tools
        if is_covered_by(tool_specifier, tools) and not is_covered_by(tool_specifier, covered_tools)
    ]
    return covered_tools + narrower_tools


def _compile_valid_chain(profile: Profile) -> list[CompiledPolicy]:
    if profile.inheritance_error:
        # A `Profile` that a server of version 0.1.0 returned has no `inheritance_detail`.
        cause = profile.inheritance_detail or profile.inheritance_error
        raise InheritanceError(
            f"The inherited policies of {profile.id!r} are unknown, because its chain does not resolve: {cause}",
            details={"id": profile.id, "broken_link": profile.broken_link},
        )
    policies, findings = _compile_chain(profile)
    errors = [finding.message for finding in findings if finding.severity == "error"]
    if errors:
        raise InvalidInputError(f"{'; '.join(errors)}.", hint="correct the policy, and run `directory check`.")
    return policies


def _compile_chain(profile: Profile) -> tuple[list[CompiledPolicy], list[Finding]]:
    """Return the valid policies of `profile`, with the implicit one last, and the findings for all policies."""
    policies = []
    findings = []
    for policy_entry in profile.policies:
        compiled_policy, policy_findings = _compile_policy(policy_entry.profile, json.dumps(policy_entry.policy))
        if compiled_policy:
            policies.append(compiled_policy)
        findings += policy_findings
    policies.append(_compile_implicit_policy(profile))
    for cause in find_contradictions(policies):
        message = f"no run of {profile.id!r} can pass: {cause}"
        findings.append(IMPOSSIBLE_POLICY.make_finding(message, profile=profile.id, observed=cause))
    return policies, findings


@lru_cache(maxsize=256)
def _compile_policy(profile_id: str, policy_json: str) -> tuple[CompiledPolicy | None, list[Finding]]:
    """Compile the policy of `profile_id`. The result is cached, because each descendant inherits the policy."""
    document = json.loads(policy_json)
    if isinstance(document, dict):
        document = {"allow_unlisted_tools": document.get("allowed_tools") is None, **document, "policy_id": profile_id}
    try:
        policy, warnings = parse_policy(document)
    except InvalidInputError as error:
        message = f"the policy of {profile_id!r} is invalid: {error.detail}"
        return None, [INVALID_POLICY.make_finding(message, profile=profile_id)]
    findings = []
    for warning in warnings:
        findings.append(
            UNKNOWN_POLICY_KEY.make_finding(f"in the policy of {profile_id!r}, {warning}", profile=profile_id)
        )
    return CompiledPolicy(policy, profile_id), findings


def _compile_implicit_policy(profile: Profile) -> CompiledPolicy:
    """Return the policy that is equivalent to the `tools` and `disallowed_tools` of `profile`."""
    policy = Policy.model_validate(
        {
            "policy_id": profile.id,
            "allow_unlisted_tools": profile.tools is None,
            "allowed_tools": {name: {} for name in profile.tools or ()},
            "sequence": {"forbidden_tools": profile.disallowed_tools},
        }
    )
    origins = {name: profile.origins.get(f"disallowed_tools.{name}", profile.id) for name in profile.disallowed_tools}
    return CompiledPolicy(policy, profile.origins.get("tools", profile.id), forbidden_by=origins)
