"""Reading and caching the steps (promotions, rollbacks and removals) of one release label, such as `production`.

Each step is one file. Git changes those files one at a time, so a read may see a partial update.
"""

import os
import time
from typing import NamedTuple

from directory.errors import DirectoryError
from directory.filesystem.stat_signature import StatSignature, read_stable_stat_signature, read_stat_signature
from directory.releases.label_names import find_optional_repository
from directory.releases.label_state import LabelState
from directory.releases.steps import Step, get_step_path, read_step
from directory.releases.storage import (
    ReleaseStorage,
    has_only_unrelated_files,
    make_missing_file_error,
    make_missing_step_error,
)

DELETION_DELAY_SECONDS = 10.0
"""How long a step that git does not track must stay missing to count as deleted."""

_FULL_CHECK_INTERVAL_SECONDS = 1.0
_STEPS_CHECKED_PER_READ = 3
_MAX_GIT_CHECK_DELAY_SECONDS = 2.0
_GIT_BUSY_PATHS = ("index.lock", "rebase-merge", "rebase-apply")
"""The paths in the git directory that exist only while a git command or a rebase is in progress."""


class _CachedStep(NamedTuple):
    step: Step
    path: str
    signature: StatSignature


class _CachedState(NamedTuple):
    """A cached `state`, which is valid until one of `signatures` changes or `time.monotonic()` passes `deadline`."""

    state: LabelState
    signatures: tuple[tuple[str, StatSignature], ...]
    """The path and stat signature of the label's directory, and then of its last `_STEPS_CHECKED_PER_READ` steps."""
    deadline: float


class LabelReader:
    """Caches the steps of the label `name`. The caller must not call `refresh` from two threads at once."""

    def __init__(self, storage: ReleaseStorage, name: str) -> None:
        self.name = name
        self.state: LabelState | None = None
        """The last state that was read completely."""
        self._storage = storage
        self._label_path = str(storage.steps_path / name)
        self._real_root = os.path.realpath(storage.project.root)
        self._expected_step_ids: set[str] | None = None
        """The step ids of the last complete read. Before the first such read, the step ids that git tracks."""
        self._cached_steps: dict[str, _CachedStep] = {}
        self._cached_state: _CachedState | None = None
        self._first_miss_time: float | None = None
        """When an expected step was first found missing, by `time.monotonic()`. A complete read resets it."""
        self._next_git_check_time = 0.0

    def get_current_state(self) -> LabelState | None:
        """Return the cached state if `stat` shows that it is current. No file is read."""
        cached_state = self._cached_state
        if cached_state is None or time.monotonic() > cached_state.deadline:
            return None
        for path, signature in cached_state.signatures:
            if read_stat_signature(path) != signature:
                return None
        return cached_state.state

    def has_same_steps(self, state: LabelState) -> bool:
        """Return True if the label's directory still has the steps of `state`. Their content is not checked."""
        cached_state = self._cached_state
        if cached_state is None or cached_state.state is not state:
            return False
        path, signature = cached_state.signatures[0]
        return read_stat_signature(path) == signature

    def refresh(self) -> LabelState | None:
        """Read the changed steps and return the label's state, or None if the label does not exist.

        If no step changed, the result is the same object as before.
        Raise `IncompleteReleaseError` for a missing step, and `InvalidFileError` for a damaged one.
        """
        try:
            return self._read_state()
        except BaseException:
            self._cached_state = None
            raise

    def _read_state(self) -> LabelState | None:
        real_root = os.path.realpath(self._storage.project.root)
        directory_signature = read_stable_stat_signature(self._label_path)
        # List the marker files (see `releases.storage`) before the steps. A writer creates a step before its marker, so
        # in this order a concurrent write cannot look like a missing step.
        marked_ids = self._storage.list_marked_step_ids(self.name)
        file_names = self._storage.list_names(f"steps/{self.name}")
        step_ids = {file_name.removesuffix(".json") for file_name in file_names or () if _is_step_file_name(file_name)}
        if not marked_ids <= step_ids:
            raise make_missing_step_error(self.name, min(marked_ids - step_ids))
        self._check_for_missing_steps(step_ids, real_root)
        if file_names is not None and not step_ids and not has_only_unrelated_files(file_names):
            raise make_missing_file_error(f"steps/{self.name}/*.json")

        steps = {step_id: self._load_step(step_id) for step_id in sorted(step_ids)}
        for cached_step in steps.values():
            for parent_id in cached_step.step.document.parents:
                if parent_id not in steps:
                    raise make_missing_file_error(get_step_path(self.name, parent_id))

        if not steps:
            self.state = None
        elif self.state is None or steps.keys() != self._cached_steps.keys():
            self.state = LabelState(self.name, [cached_step.step for cached_step in steps.values()])
        self._cached_steps = steps
        self._expected_step_ids = set(steps)
        self._real_root = real_root
        self._first_miss_time = None
        self._cached_state = None
        if self.state:
            latest_steps = [steps[step.id] for step in self.state.steps[-_STEPS_CHECKED_PER_READ:]]
            signatures = [
                (self._label_path, directory_signature),
                *((step.path, step.signature) for step in latest_steps),
            ]
            self._cached_state = _CachedState(
                self.state, tuple(signatures), time.monotonic() + _FULL_CHECK_INTERVAL_SECONDS
            )
        return self.state

    def _load_step(self, step_id: str) -> _CachedStep:
        cached_step = self._cached_steps.get(step_id)
        if cached_step and read_stat_signature(cached_step.path) == cached_step.signature:
            return cached_step
        path = f"{self._label_path}{os.sep}{step_id}.json"
        signature = read_stable_stat_signature(path)
        return _CachedStep(read_step(self._storage, self.name, step_id), path, signature)

    def _check_for_missing_steps(self, step_ids: set[str], real_root: str) -> None:
        """Raise `IncompleteReleaseError` if an expected step is absent and is not yet considered deleted.

        Serving the label without that step would undo the step. For example, a missing rollback would restore the
        release that was rolled back.
        """
        if self._expected_step_ids is None:
            deleted_paths = self._storage.list_deleted_files(f"steps/{self.name}")
            file_names = [name.rpartition("/")[2] for name in deleted_paths]
            self._expected_step_ids = {name.removesuffix(".json") for name in file_names if _is_step_file_name(name)}
        missing_ids = sorted(self._expected_step_ids - step_ids)
        # If the root is a symlink that now points to another checkout, the old checkout's steps are not expected.
        has_new_checkout = real_root != self._real_root and os.path.isdir(real_root)
        if not missing_ids or has_new_checkout:
            return
        now = time.monotonic()
        if self._first_miss_time is None:
            self._first_miss_time = now
        if now >= self._next_git_check_time:
            is_deleted = self._are_steps_deleted(missing_ids, now - self._first_miss_time)
            if is_deleted:
                return
            self._next_git_check_time = time.monotonic() + min(
                (now - self._first_miss_time) / 2, _MAX_GIT_CHECK_DELAY_SECONDS
            )
        raise make_missing_file_error(get_step_path(self.name, missing_ids[0]))

    def _are_steps_deleted(self, step_ids: list[str], missing_seconds: float) -> bool:
        """Return True if the missing steps `step_ids` count as deliberately deleted.

        Return False while git tracks one of them, or while a git command is in progress. Otherwise return True if the
        previous HEAD contained them all, as after `git revert`, or if `missing_seconds` exceeds
        `DELETION_DELAY_SECONDS`.
        """
        has_delay_passed = missing_seconds > DELETION_DELAY_SECONDS
        try:
            repository = find_optional_repository(self._storage.project.root)
            label_directory = repository.get_relative_path(self._storage.steps_path / self.name) if repository else None
            if repository is None or label_directory is None:
                return has_delay_passed
            if any(os.path.exists(repository.git_directory / name) for name in _GIT_BUSY_PATHS):
                return False
            step_paths = {f"{label_directory}/{step_id}.json" for step_id in step_ids}
            git_options = ("-c", "core.quotePath=false")
            if not step_paths.isdisjoint(repository.run(*git_options, "ls-files", "--", label_directory)):
                return False
            previous_paths = repository.try_run(
                *git_options, "ls-tree", "-r", "--name-only", "HEAD@{1}", "--", label_directory
            )
        except DirectoryError:
            return False
        return has_delay_passed or step_paths.issubset(previous_paths or ())


def _is_step_file_name(name: str) -> bool:
    return name.endswith(".json") and not name.startswith(".")
