"""The state of a release label, such as `production`: which release it serves for each profile id.

The state is a pure function of the label's set of steps (promotions, rollbacks and removals), so every git clone
computes the same state. Two steps are concurrent if neither is an ancestor of the other, as after a merge.

Each profile id has a stack of its active steps: the promotions and removals that no rollback has undone. A rollback
removes entries from the stack by naming their steps, and also overrides every concurrent step on that id.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from directory.models.releases import Release, ReleaseChange, ReleasedVersion
from directory.releases.steps import Step, get_sequence_number


class _StackEntry(NamedTuple):
    step: Step
    release: Release | None
    """The release that the step set, or None for a removal."""

    @property
    def is_canary(self) -> bool:
        return self.release is not None and self.release.canary is not None


class LabelState:
    """An immutable view of the label `name`. `steps` must include the parents of each step."""

    def __init__(self, name: str, steps: Iterable[Step]) -> None:
        self.name = name
        self.steps = _sort_steps(steps)
        """The steps, oldest first."""
        parent_ids = {parent_id for step in self.steps for parent_id in step.document.parents}
        self.head_ids = sorted(step.id for step in self.steps if step.id not in parent_ids)
        """The ids of the steps that are no other step's parent."""
        self.last_steps: dict[str, Step] = {}
        """For each profile id, the last step that changed it and that no concurrent rollback overrides."""
        self.concurrent_steps: dict[str, list[Step]] = {}
        """For each profile id whose latest steps are concurrent with one another, those steps."""
        self.case_hashes: dict[str, str | None] = {}
        """Maps a snapshot's hash to the hash of the eval cases that its last promotion recorded."""
        self.promoted_hashes: set[str] = set()
        """The hash of each snapshot that any step promoted, even if the step was undone."""
        self._stacks: dict[str, list[_StackEntry]] = {}
        self._replay_steps()
        self.releases: dict[str, Release] = {}
        for id, stack in sorted(self._stacks.items()):
            release = _compute_release(stack)
            if release:
                self.releases[id] = release
        self.active_step_ids = {stack_entry.step.id for stack in self._stacks.values() for stack_entry in stack}

    def list_rollback_ids(self) -> list[str]:
        """Return the profile ids that a rollback of the label's last active step would change.

        These are the ids that have that step at the top of their stack.
        """
        for step in reversed(self.steps):
            if step.id in self.active_step_ids:
                return sorted(id for id, stack in self._stacks.items() if stack and stack[-1].step is step)
        return []

    def plan_rollback(self, id: str) -> ReleaseChange | None:
        """Return the change that undoes the last active step on `id`, or None if `id` has no active step.

        A rollback never restores a canary (a release for a percentage of the request keys). So it also undoes the
        canary steps directly below the last step: those that set earlier percentages, or that a full promotion
        completed. Two consecutive steps with the same result, which two clones can create, are also undone together.
        """
        stack = self._stacks.get(id)
        if not stack:
            return None
        current_release = _compute_release(stack)
        kept_count = len(stack) - 1
        while kept_count and stack[kept_count - 1].release == stack[-1].release:
            kept_count -= 1
        while kept_count and stack[kept_count - 1].is_canary:
            kept_count -= 1
        while (
            kept_count
            and current_release is None
            and (stack[kept_count - 1].release is None or stack[kept_count - 1].is_canary)
        ):
            kept_count -= 1
        undone_step_ids = [stack_entry.step.id for stack_entry in stack[kept_count:]]
        return ReleaseChange(
            id=id, before=current_release, after=_compute_release(stack[:kept_count]), undoes=undone_step_ids
        )

    def list_reachable_versions(self) -> list[ReleasedVersion]:
        """Return the versions that the label serves, or would serve after any number of rollbacks."""
        versions = [release.canary for release in self.releases.values() if release.canary]
        versions += [release.stable for release in self.releases.values() if release.canary]
        return versions + self.list_stable_versions()

    def list_stable_versions(self) -> list[ReleasedVersion]:
        """Return the versions that an active step released to all request keys, and not as a canary."""
        versions = []
        for stack in self._stacks.values():
            versions += [
                stack_entry.release.stable for stack_entry in stack if stack_entry.release and not stack_entry.is_canary
            ]
        return versions

    def _replay_steps(self) -> None:
        ancestor_masks = _compute_ancestor_masks(self.steps)
        changes_by_id: dict[str, list[tuple[int, ReleaseChange]]] = defaultdict(list)
        for index, step in enumerate(self.steps):
            for change in step.document.changes:
                if step.document.op == "promote" and change.after:
                    snapshot_hash = (change.after.canary or change.after.stable).snapshot
                    self.case_hashes[snapshot_hash] = change.cases
                    self.promoted_hashes.add(snapshot_hash)
                if not change.cases_only:
                    changes_by_id[change.id].append((index, change))
        for id, changes in changes_by_id.items():
            self._replay_changes(id, changes, ancestor_masks)

    def _replay_changes(self, id: str, changes: list[tuple[int, ReleaseChange]], ancestor_masks: list[int]) -> None:
        """Build the stack of `id` from `changes`, which are ordered pairs of a step's index and its change.

        Each mask is a set of steps, in which bit N stands for `self.steps[N]`.
        """
        step_mask = 0
        rollback_mask = 0
        overridden_mask = 0
        superseded_mask = 0
        undone_step_ids = set()
        for index, change in changes:
            # An earlier step that is not an ancestor of this step is concurrent with it.
            concurrent_mask = step_mask & ~ancestor_masks[index]
            if self.steps[index].document.op == "rollback":
                overridden_mask |= concurrent_mask & ~rollback_mask
                rollback_mask |= 1 << index
                undone_step_ids.update(change.undoes)
            elif concurrent_mask & rollback_mask:
                overridden_mask |= 1 << index
            step_mask |= 1 << index
            superseded_mask |= ancestor_masks[index]

        stack = []
        latest_steps = []
        for index, change in changes:
            step = self.steps[index]
            if not superseded_mask >> index & 1:
                latest_steps.append(step)
            if overridden_mask >> index & 1:
                continue
            self.last_steps[id] = step
            if step.document.op != "rollback" and step.id not in undone_step_ids:
                stack.append(_StackEntry(step, change.after))
        self._stacks[id] = stack
        if len(latest_steps) > 1:
            self.concurrent_steps[id] = latest_steps


def _sort_steps(steps: Iterable[Step]) -> list[Step]:
    """Sort `steps` by time, but each step after its ancestors even if the machines' clocks disagree."""
    sort_keys: dict[str, tuple[str, int, str]] = {}
    steps_by_sequence = sorted(steps, key=lambda step: get_sequence_number(step.id))
    for step in steps_by_sequence:
        parent_times = [sort_keys[parent_id][0] for parent_id in step.document.parents]
        sort_keys[step.id] = (max([step.document.created_at, *parent_times]), get_sequence_number(step.id), step.id)
    return sorted(steps_by_sequence, key=lambda step: sort_keys[step.id])


def _compute_ancestor_masks(steps: list[Step]) -> list[int]:
    """Return for each of the sorted `steps` an integer in which bit N is set if step N is an ancestor."""
    indexes_by_id = {step.id: index for index, step in enumerate(steps)}
    masks: list[int] = []
    for step in steps:
        mask = 0
        for parent_id in step.document.parents:
            mask |= masks[indexes_by_id[parent_id]] | 1 << indexes_by_id[parent_id]
        masks.append(mask)
    return masks


def _compute_release(stack: list[_StackEntry]) -> Release | None:
    """Return the release that `stack` serves, or None if it serves none.

    The stable version comes from the last entry that is not a canary. If the top entry is a canary, it is added.
    """
    for stack_entry in reversed(stack):
        if stack_entry.is_canary:
            continue
        top_release = stack[-1].release
        # If `stack_entry` is a removal that was concurrent with the canary above it, the canary keeps the stable
        # version that its own step recorded.
        if stack_entry.release is None or top_release is None or stack_entry is stack[-1]:
            return top_release
        return top_release.model_copy(update={"stable": stack_entry.release.stable})
    return None
