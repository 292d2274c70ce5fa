"""Applies a profile's policies: restricts the tools of its agent, and decides whether a run passed.

A policy is a set of rules that an agent's runs must satisfy. `policy.inheritance` is imported lazily, because it loads
the code of every rule and most profiles have no policy.
"""

from typing import TYPE_CHECKING

from directory.models.profiles import Profile
from directory.models.runs import PolicyViolation, Verdict

if TYPE_CHECKING:
    from directory.transcripts.trace import Trace


def apply_policy_restrictions(profile: Profile) -> Profile:
    """Return `profile` without the tools that its policies forbid. Raise if a policy is invalid or unsatisfiable."""
    if not profile.policies:
        return profile
    from directory.policy.inheritance import get_permitted_tools

    permitted = get_permitted_tools(profile)
    return profile.model_copy(update={"tools": permitted.tools, "disallowed_tools": permitted.denied})


def evaluate_run(profile: Profile, trace: "Trace | None") -> tuple[Verdict | None, list[PolicyViolation]]:
    """Return the verdict on a run of `profile`, and the run's violations. `trace` has its tool calls and responses.

    The verdict is None if `profile` has no policy, and "unverified" if `trace` is None.
    """
    if not profile.policies:
        return None, []
    if trace is None:
        return "unverified", []
    from directory.policy.inheritance import build_evaluator

    report = build_evaluator(profile).evaluate(trace)
    violations = [
        PolicyViolation(
            rule=finding.rule_id, severity=finding.severity, message=finding.message, profile=finding.profile
        )
        for finding in report.findings
    ]
    return "passed" if report.passed else "failed", violations
