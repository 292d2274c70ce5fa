"""The eval cases that a change to the project's files removes, skips or edits."""

from typing import Literal

from directory.evals.catalog import CaseSet, ResolvedCase
from directory.models.evals import CaseChange


class CaseChangeCollector:
    """Collects changes to eval cases. A change that affects several profiles is recorded once, with all their ids."""

    def __init__(self) -> None:
        self._changes: dict[tuple[str | None, ...], CaseChange] = {}

    @property
    def changes(self) -> list[CaseChange]:
        return list(self._changes.values())

    def compare_cases(self, profile_id: str, before: CaseSet, after: CaseSet) -> None:
        """Record each active case of `before` that is removed, skipped or edited in `after`."""
        for old_case in before.active_cases:
            new_case = after.cases.get(old_case.case.id)
            if new_case is None:
                self.add_change(profile_id, old_case, "removed")
            elif new_case.skipped is not None:
                self.add_change(profile_id, old_case, "skipped", new_case.skipped)
            elif new_case.case != old_case.case:
                self.add_change(profile_id, old_case, "edited")

    def add_change(
        self,
        profile_id: str,
        old_case: ResolvedCase,
        change: Literal["removed", "skipped", "edited"],
        reason: str | None = None,
    ) -> None:
        change_key = (old_case.path, old_case.case.id, change, reason)
        if change_key not in self._changes:
            self._changes[change_key] = CaseChange(
                case=old_case.case.id,
                change=change,
                required=old_case.case.required,
                defined_by=old_case.profile,
                path=old_case.path,
                profiles=[],
                reason=reason,
            )
        self._changes[change_key].profiles.append(profile_id)
