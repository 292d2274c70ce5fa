"""Checking the releases directory, and deleting the objects (stored files) that no label can serve any more.

A label is a name, such as `production`, for a set of released profiles. A step is one promotion, rollback or removal in
a label. `releases.storage` describes the files.
"""

import os
import re
import shutil
from collections.abc import Iterator
from typing import NamedTuple

from directory.errors import DirectoryError
from directory.filesystem.atomic_write import TEMPORARY_PREFIX
from directory.models.releases import ReleasePruneResponse
from directory.releases.catalog import ReleaseCatalog
from directory.releases.label_names import find_optional_repository, is_branch_name
from directory.releases.label_state import LabelState
from directory.releases.snapshot_format import SkillDocument, SnapshotDocument
from directory.releases.steps import get_step_path
from directory.releases.storage import (
    OBJECT_KINDS,
    ObjectKind,
    ReleaseStorage,
    get_object_path,
    make_missing_file_error,
    parse_document,
)
from directory.text.formatting import format_name_list

_OBJECT_FILE_NAME = re.compile(r"([0-9a-f]{64})((\.[0-9a-f]+)?\.json)?")


class ReleaseProblem(NamedTuple):
    """A problem in the file at `path`, which `directory check` reports."""

    rule: str
    path: str
    message: str


class _ReachableObjectCollector:
    """Collects the hashes of snapshots (stored profiles) and of the objects that they refer to."""

    def __init__(self, storage: ReleaseStorage, *, wait: bool) -> None:
        self.hashes: dict[ObjectKind, set[str]] = {kind: set() for kind in OBJECT_KINDS}
        self._storage = storage
        self._wait = wait

    def add_cases(self, state: LabelState) -> None:
        """Add the eval cases of each version that `state` serves, or would serve after rollbacks."""
        for version in state.list_reachable_versions():
            cases_hash = state.case_hashes.get(version.snapshot)
            if cases_hash:
                self.hashes["cases"].add(cases_hash)

    def add_snapshot(self, snapshot_hash: str) -> None:
        """Add the snapshot `snapshot_hash`. Raise if it or one of its skills cannot be read."""
        if snapshot_hash in self.hashes["snapshots"]:
            return
        self.hashes["snapshots"].add(snapshot_hash)
        data = self._storage.read_object("snapshots", snapshot_hash, wait=self._wait)
        for skill_hash in parse_document(
            SnapshotDocument, get_object_path("snapshots", snapshot_hash), data
        ).skills.values():
            if skill_hash not in self.hashes["skills"]:
                self.hashes["skills"].add(skill_hash)
                data = self._storage.read_object("skills", skill_hash, wait=self._wait)
                skill = parse_document(SkillDocument, get_object_path("skills", skill_hash), data)
                self.hashes["files"].update(file.sha256 for file in skill.files)


def prune_objects(catalog: ReleaseCatalog) -> ReleasePruneResponse:
    """Delete each object that no label or rollback can reach, except the skills and eval cases that git tracks.

    The caller must hold the project's write lock.
    Nothing is deleted if a step or a reachable snapshot cannot be read, because its references are then unknown.
    """
    storage = catalog.storage
    storage.require_no_symlink(*OBJECT_KINDS)
    deleted_step_paths = storage.list_deleted_files("steps")
    if deleted_step_paths:
        raise make_missing_file_error(deleted_step_paths[0])
    collector = _ReachableObjectCollector(storage, wait=True)
    for label in catalog.list_labels():
        view = catalog.load_view(label)
        if view is None:
            continue
        collector.add_cases(view.state)
        for version in view.state.list_reachable_versions():
            collector.add_snapshot(version.snapshot)

    removed_count = 0
    removed_bytes = 0
    for kind in reversed(OBJECT_KINDS):
        # Keep the skills and eval cases that git tracks, because another clone may be promoting them. See
        # `merge_safety`.
        tracked_paths = set() if kind == "snapshots" else set(storage.list_tracked_paths(kind))
        for file_name in storage.list_names(kind) or ():
            if f"{kind}/{file_name}" in tracked_paths:
                continue
            match = _OBJECT_FILE_NAME.fullmatch(file_name)
            is_unreachable = match is not None and match[1] not in collector.hashes[kind]
            if is_unreachable or file_name.startswith(TEMPORARY_PREFIX):
                path = storage.path / kind / file_name
                removed_bytes += path.lstat().st_size
                removed_count += 1
                path.unlink()
    for path in storage.path.glob(f"{TEMPORARY_PREFIX}*"):  # Remove the temporary files that a killed writer left.
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink()
    return ReleasePruneResponse(removed=removed_count, bytes=removed_bytes)


def find_problems(catalog: ReleaseCatalog) -> Iterator[ReleaseProblem]:
    """Yield the labels' problems: damaged or missing files, concurrent steps, and names that hide a branch."""
    storage = catalog.storage
    collector = _ReachableObjectCollector(storage, wait=False)
    try:
        labels = catalog.list_labels()
        repository = find_optional_repository(storage.project.root) if labels else None
    except DirectoryError as error:
        yield _convert_error_to_problem(storage, error)
        return
    for step_path in storage.list_deleted_files("steps"):
        # A label whose whole directory is deleted is not in `labels`. Report its steps here, because its name could now
        # resolve to a git tag instead.
        if step_path.split("/")[1] not in labels:
            yield _convert_error_to_problem(storage, make_missing_file_error(step_path))
    for label in labels:
        if repository and is_branch_name(repository, label):
            message = f'the label "{label}" hides the branch of that name; rename the branch, or read heads/{label}'
            yield ReleaseProblem("label-hides-branch", str(storage.steps_path / label), message)
        try:
            view = catalog.load_view(label)
        except DirectoryError as error:
            yield _convert_error_to_problem(storage, error)
            continue
        if view is None:
            continue
        yield from _iter_concurrent_step_problems(storage, view.state)
        collector.add_cases(view.state)
        for version in view.state.list_reachable_versions():
            try:
                collector.add_snapshot(version.snapshot)
            except DirectoryError as error:
                yield _convert_error_to_problem(storage, error)
    for kind in ("cases", "files"):
        for object_hash in sorted(collector.hashes[kind]):
            try:
                storage.read_object(kind, object_hash, wait=False)
            except DirectoryError as error:
                yield _convert_error_to_problem(storage, error)


def _convert_error_to_problem(storage: ReleaseStorage, error: DirectoryError) -> ReleaseProblem:
    path = os.path.join(storage.project.root, error.details.get("path", storage.path.name))
    return ReleaseProblem("damaged-release", path, error.detail_with_hint)


def _iter_concurrent_step_problems(storage: ReleaseStorage, state: LabelState) -> Iterator[ReleaseProblem]:
    for id, steps in sorted(state.concurrent_steps.items()):
        descriptions = [f"{step.id} ({step.document.op} by {step.document.author})" for step in steps]
        effective_step = state.last_steps[id]
        message = (
            f'the steps {format_name_list(descriptions)} changed "{id}" in {state.name} independently, '
            f"and {effective_step.id} takes precedence; promote the intended version to resolve the conflict"
        )
        yield ReleaseProblem(
            "concurrent-release", str(storage.path / get_step_path(state.name, effective_step.id)), message
        )
