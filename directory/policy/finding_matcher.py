"""Pairs the findings of a new report (the candidate) with those of a stored one (the baseline), ignoring wording.

A finding is one violation of a policy rule in a recorded agent run.
"""

import re
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Sequence
from operator import attrgetter
from typing import NamedTuple

from directory.policy.digest import get_pattern_subject
from directory.reports.view import Finding

# A baseline may come from the agent-reliability-harness (ARH) package, whose report format and rule ids this package
# reuses. ARH writes no `subject` (the tool or argument that a finding is about), but its messages quote those names.
_QUOTED_NAME = re.compile(r"'([^']*)'")
_QUOTED_PATTERN = re.compile(r"no content matching '(.*)'", re.DOTALL)
_TOOL_RULE_ID = re.compile(r"ARH-(SCH-001|SEQ-00[1245]|FLW-00\d)")
_ARGUMENT_RULE_ID = re.compile(r"ARH-SCH-00[345789]")


class FindingDifference(NamedTuple):
    """The findings that only the candidate has, and those that only the baseline has."""

    new: list[Finding]
    resolved: list[Finding]


class _MatchLevel(NamedTuple):
    """Two findings match if their `key_fields` are equal and `applies_to` is true of at least one."""

    key_fields: tuple[str, ...]
    applies_to: Callable[[Finding], bool]


def _has_unknown_subject(finding: Finding) -> bool:
    """Return True if `finding` has no subject, or if a name in it was replaced by a digest (`hidden:...`)."""
    return not finding.subject or "hidden:" in finding.subject


# The levels are tried in order, from the strictest to the loosest. `step_id`, the id of the tool call or response
# concerned, changes on every run. Only the first level compares it, to break ties.
_MATCH_LEVELS = (
    _MatchLevel(("category", "severity", "rule_id", "subject", "step_id"), lambda _: True),
    _MatchLevel(("category", "severity", "rule_id", "subject"), lambda _: True),
    _MatchLevel(("category", "severity", "rule_id"), _has_unknown_subject),
    _MatchLevel(("category", "severity"), lambda finding: not finding.rule_id),
)


def diff_findings(baseline: Sequence[Finding], candidate: Sequence[Finding]) -> FindingDifference:
    """Return the findings of `baseline` and `candidate` that have no match. Each matches at most one other."""
    unmatched_baseline = [_add_missing_subject(finding) for finding in baseline]
    unmatched_candidate = [_add_missing_subject(finding) for finding in candidate]
    for level in _MATCH_LEVELS:
        if unmatched_baseline and unmatched_candidate:
            unmatched_baseline, unmatched_candidate = _remove_matches(unmatched_baseline, unmatched_candidate, level)
            unmatched_candidate, unmatched_baseline = _remove_matches(unmatched_candidate, unmatched_baseline, level)
    return FindingDifference(unmatched_candidate, unmatched_baseline)


def _remove_matches(
    left: list[Finding], right: list[Finding], level: _MatchLevel
) -> tuple[list[Finding], list[Finding]]:
    """Return `left` and `right` without the pairs that match at `level`.

    Only the findings in `left` are tested with `level.applies_to`, so the caller runs this in both directions.
    """
    get_key = attrgetter(*level.key_fields)
    left_indexes_by_key: defaultdict[Hashable, deque[int]] = defaultdict(deque)
    for index, finding in enumerate(left):
        if level.applies_to(finding):
            left_indexes_by_key[get_key(finding)].append(index)
    matched_indexes = set()
    unmatched_right = []
    for finding in right:
        left_indexes = left_indexes_by_key.get(get_key(finding))
        if left_indexes:
            matched_indexes.add(left_indexes.popleft())
        else:
            unmatched_right.append(finding)
    unmatched_left = [finding for index, finding in enumerate(left) if index not in matched_indexes]
    return unmatched_left, unmatched_right


def _add_missing_subject(finding: Finding) -> Finding:
    if finding.subject:
        return finding
    return finding.model_copy(update={"subject": _parse_arh_subject(finding)})


def _parse_arh_subject(finding: Finding) -> str | None:
    """Derive the subject of `finding` from the text that agent-reliability-harness writes."""
    rule_id = finding.rule_id
    if rule_id == "ARH-SAF-001":
        match = _QUOTED_PATTERN.fullmatch(finding.expected or "")
        return get_pattern_subject(match[1]) if match else None
    quoted_names: list[str] = _QUOTED_NAME.findall(finding.message)
    if quoted_names and _TOOL_RULE_ID.fullmatch(rule_id):
        return quoted_names[0]
    if len(quoted_names) > 1 and _ARGUMENT_RULE_ID.fullmatch(rule_id):
        return f"{quoted_names[0]}.{quoted_names[1]}"
    if len(quoted_names) > 1 and rule_id == "ARH-SEQ-003":
        return f"{quoted_names[0]} before {quoted_names[1]}"
    return None
