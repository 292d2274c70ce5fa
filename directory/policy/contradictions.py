"""Finds the rules that no run can satisfy together, among the policies that a profile defines and inherits."""

from collections.abc import Iterator, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import NamedTuple

from directory.policy.compiled_policy import CompiledPolicy
from directory.reports.view import format_count
from directory.tools.matching import is_covered_by
from directory.tools.registry import parse_tool


class _RequiredCalls(NamedTuple):
    """A requirement, from the policy of `profile`, that `tool_name` is called at least `min_calls` times."""

    tool_name: str
    min_calls: int
    profile: str | None


def find_contradictions(policies: Sequence[CompiledPolicy]) -> list[str]:
    """Return a description of each distinct reason why no run can pass all of `policies`."""
    requirements = list(_iter_requirements(policies))
    causes = []
    for compiled_policy in policies:
        for requirement in requirements:
            conflict = _find_conflict(requirement, compiled_policy)
            if conflict:
                calls_text = format_count(requirement.min_calls, "call")
                causes.append(
                    f"{requirement.profile!r} requires {calls_text} of {requirement.tool_name!r}, but {conflict}"
                )
        for budget_name, limit in compiled_policy.policy.budgets:
            if isinstance(limit, float) and limit < 0:
                causes.append(f"{compiled_policy.profile!r} sets {budget_name} below 0")
    causes += _iter_step_limit_conflicts(policies, requirements)
    cycle = _find_order_cycle(policies, requirements)
    if cycle:
        causes.append(f"its policies require {' before '.join(map(repr, cycle))}")
    return list(dict.fromkeys(causes))


def _iter_requirements(policies: Sequence[CompiledPolicy]) -> Iterator[_RequiredCalls]:
    for compiled_policy in policies:
        for tool_name in compiled_policy.policy.sequence.required_tools:
            yield _RequiredCalls(tool_name, 1, compiled_policy.profile)
        for limit in compiled_policy.call_limits:
            if limit.min_calls:
                yield _RequiredCalls(limit.tool_name, limit.min_calls, compiled_policy.profile)


def _find_conflict(requirement: _RequiredCalls, compiled_policy: CompiledPolicy) -> str | None:
    """Describe the rule of `compiled_policy` that prevents `requirement`, if there is one."""
    policy = compiled_policy.policy
    for tool_name in policy.sequence.forbidden_tools:
        if is_covered_by(requirement.tool_name, [tool_name]):
            return f"{compiled_policy.forbidden_by.get(tool_name, compiled_policy.profile)!r} forbids {tool_name!r}"
    for limit in compiled_policy.call_limits:
        is_too_low = limit.max_calls is not None and limit.max_calls < requirement.min_calls
        if is_too_low and is_covered_by(requirement.tool_name, [limit.tool_name]):
            return f"{compiled_policy.profile!r} allows at most {limit.max_calls}"
    if not policy.allow_unlisted_tools:
        tool = parse_tool(requirement.tool_name)
        if not any(tool.overlaps_name(parse_tool(tool_name)) for tool_name in policy.allowed_tools):
            return f"{compiled_policy.profile!r} does not list that tool"
    return None


def _iter_step_limit_conflicts(policies: Sequence[CompiledPolicy], requirements: list[_RequiredCalls]) -> Iterator[str]:
    # One call may satisfy `requirements` for several tool names. So count the calls for each capability (what a tool
    # does, such as `edit`), and not for each name.
    calls_by_capability: dict[str, int] = {}
    for requirement in requirements:
        capability = min(parse_tool(requirement.tool_name).capabilities).replace("write", "edit")
        calls_by_capability[capability] = max(calls_by_capability.get(capability, 0), requirement.min_calls)
    min_steps = sum(calls_by_capability.values())
    if any(compiled_policy.policy.completion.require_final_response for compiled_policy in policies):
        min_steps += 1
    for compiled_policy in policies:
        max_steps = compiled_policy.policy.completion.max_steps
        if max_steps is not None and max_steps < min_steps:
            yield f"{compiled_policy.profile!r} allows {format_count(max_steps, 'step')}, but {min_steps} are required"


def _find_order_cycle(policies: Sequence[CompiledPolicy], requirements: list[_RequiredCalls]) -> list[str]:
    """Return the tool names of a cycle in the combined `call_order` lists, or an empty list if there is none.

    Only required tools are considered, because `call_order` does not constrain a tool that is never called.
    """
    required_names = {_get_tool_key(requirement.tool_name): requirement.tool_name for requirement in requirements}
    sorter = TopologicalSorter[str]()
    for compiled_policy in policies:
        tool_keys = [_get_tool_key(tool_name) for tool_name in compiled_policy.policy.sequence.call_order]
        ordered_names = [required_names[tool_key] for tool_key in tool_keys if tool_key in required_names]
        for earlier_name, later_name in pairwise(dict.fromkeys(ordered_names)):
            sorter.add(later_name, earlier_name)
    try:
        sorter.prepare()
    except CycleError as error:
        return list(error.args[1])
    return []


def _get_tool_key(tool_name: str) -> tuple[frozenset[str], str | None]:
    """Return a key that is the same for all vendors' names for the tool `tool_name`."""
    tool = parse_tool(tool_name)
    return tool.capabilities, tool.pattern
