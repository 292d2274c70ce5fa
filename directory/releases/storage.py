"""The files under `.agent-releases/`. Each is immutable, and its name contains the hash of its content.

    cases/HASH.json             the eval cases of a promoted profile
    files/HASH                  a file of a skill
    skills/HASH.json            the list of a skill's files
    snapshots/HASH.json         one resolved profile
    snapshots/HASH.NONCE.json   a copy of a snapshot, which survives a merge with another clone's `prune`
    steps/LABEL/N-HASH.json     one promotion, rollback or removal
    written/LABEL/N-HASH        an empty marker file, with which a missing step is detected without git

LABEL is a name, such as `production`, for a set of released profiles. The files of the first four directories are
called objects. Git checks paths out in sorted order, so it normally writes a step after its objects and before its
marker.
"""

import hashlib
import os
import re
import shutil
import stat
import time
from collections.abc import Callable, Hashable, Mapping
from contextlib import suppress
from typing import Literal, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import from_json

from directory.backends.layers import RELEASES_DIRECTORY_NAME, Layer
from directory.errors import ForbiddenError, InvalidFileError, UnavailableError
from directory.filesystem.atomic_write import (
    TEMPORARY_PREFIX,
    create_file,
    make_directory,
    rename_no_replace,
    stage_file,
    sync_directory,
    write_atomic,
    write_new_files,
)
from directory.filesystem.errors import raise_if_transient
from directory.filesystem.stat_signature import get_age_seconds
from directory.models.validation import format_validation_error
from directory.releases.label_names import is_label_name, list_tracked_files

FORMAT_VERSION = 1
MAX_FILE_BYTES = 128 * 1024 * 1024

WAIT_SECONDS = 1.0
"""How long reads wait for a missing file, measured from the first read that failed."""

ObjectKind = Literal["cases", "files", "skills", "snapshots"]
OBJECT_KINDS: tuple[ObjectKind, ...] = ("cases", "files", "skills", "snapshots")

STEP_HASH_LENGTH = 16
STEP_ID_PATTERN = re.compile(rf"([0-9]{{6,12}})-([0-9a-f]{{{STEP_HASH_LENGTH}}})")

_MARKERS_DIRECTORY_NAME = "written"
_RETRY_DELAY_SECONDS = 0.01
_MAX_PARTIAL_WRITE_SECONDS = 5.0
_RESTORE_HINT = f"restore it from git, as with: git checkout HEAD -- {RELEASES_DIRECTORY_NAME}"
_GIT_FILES = {
    ".gitattributes": b"* -text -filter -ident !eol !working-tree-encoding -export-subst -export-ignore\n",
    ".gitignore": f"!*\n{TEMPORARY_PREFIX}*\n.DS_Store\n".encode(),
}

T = TypeVar("T")
ModelT = TypeVar("ModelT", bound=BaseModel)


class IncompleteReleaseError(UnavailableError):
    """A file is absent or partly written, as during `git pull`."""


def compute_hash(data: bytes) -> str:
    """Return the SHA-256 hash that names a file with `data`."""
    return hashlib.sha256(data).hexdigest()


def get_object_path(kind: ObjectKind, object_hash: str) -> str:
    """Return the path of an object relative to the releases directory."""
    return f"{kind}/{object_hash}" if kind == "files" else f"{kind}/{object_hash}.json"


def has_only_unrelated_files(file_names: list[str]) -> bool:
    """Return True if `file_names`, the entries of a label's directory, are all unrelated files such as `.DS_Store`.

    Such files keep git from deleting the directory of a deleted release label. Return False for an empty directory or
    for a temporary copy of a step, because `git pull` or rsync may still be writing the label.
    """
    return bool(file_names) and all(".json" not in name or name.startswith("._") for name in file_names)


def make_missing_file_error(relative_path: str) -> IncompleteReleaseError:
    """Return the error for the absent file `relative_path`, which is relative to the releases directory."""
    hint = f"try again if a git pull is in progress; otherwise {_RESTORE_HINT}"
    if not relative_path.startswith("steps/"):
        hint += " (or promote the profile again)"
    return IncompleteReleaseError(
        f"{RELEASES_DIRECTORY_NAME}/{relative_path} is missing.",
        hint=hint,
        details={"path": f"{RELEASES_DIRECTORY_NAME}/{relative_path}"},
    )


def make_missing_step_error(label: str, step_id: str) -> IncompleteReleaseError:
    """Return the error for a release step whose file is absent although its marker file exists."""
    error = make_missing_file_error(f"steps/{label}/{step_id}.json")
    marker_path = f"{RELEASES_DIRECTORY_NAME}/{_MARKERS_DIRECTORY_NAME}/{label}/{step_id}"
    hint = f"{error.hint} (to discard the step, delete {marker_path} too)"
    return IncompleteReleaseError(error.detail, hint=hint, details=error.details)


def make_damaged_file_error(relative_path: str, cause: str, hint: str = _RESTORE_HINT) -> InvalidFileError:
    """Return the error for the invalid file `relative_path`, which is relative to the releases directory."""
    path = f"{RELEASES_DIRECTORY_NAME}/{relative_path}"
    return InvalidFileError(f"{path}: {cause}.", hint=hint, details={"path": path})


def parse_document(model: type[ModelT], relative_path: str, data: bytes) -> ModelT:
    """Parse `data`, the content of the file `relative_path`, as a `model` in the supported format version."""
    try:
        return model.model_validate_json(data)
    except ValidationError as error:
        with suppress(ValueError, LookupError, TypeError):
            version = from_json(data)["version"]
            if version > FORMAT_VERSION:
                cause = f"its format version is {version}, and this program reads version {FORMAT_VERSION}"
                raise make_damaged_file_error(relative_path, cause, "upgrade agent-directory.") from None
        raise make_damaged_file_error(relative_path, f"the file is invalid: {format_validation_error(error)}") from None


class ReleaseStorage:
    """Reads and writes the releases directory of `project`. Writers must hold the project's write lock."""

    def __init__(self, project: Layer) -> None:
        self.project = project
        self.path = project.root / RELEASES_DIRECTORY_NAME
        self.steps_path = self.path / "steps"
        self._first_failure_times: dict[Hashable, float] = {}

    def list_labels(self) -> list[str]:
        """Return the names for which `has_label_files` is True, sorted."""
        names = {*(self.list_names("steps") or ()), *(self.list_names(_MARKERS_DIRECTORY_NAME) or ())}
        return sorted(filter(self.has_label_files, names))

    def has_label_files(self, label: str) -> bool:
        """Return True if `label` has a marker or a steps directory.

        A steps directory does not count if `has_only_unrelated_files` is True for it.
        """
        if not is_label_name(label):
            return False
        path = f"{self.steps_path}{os.sep}{label}"
        try:
            if os.access(path, os.F_OK) and not has_only_unrelated_files(os.listdir(path)):
                return True
        except OSError:
            return True  # Treat an unreadable directory as a label, so that reading the label reports the error.
        return bool(self.list_marked_step_ids(label))

    def list_marked_step_ids(self, label: str) -> set[str]:
        """Return the ids of the steps of `label` that have a marker. Each of those steps must exist."""
        directory_name = f"{_MARKERS_DIRECTORY_NAME}/{label}"
        if not os.path.isdir(f"{self.path}{os.sep}{directory_name}"):
            return set()
        return set(filter(STEP_ID_PATTERN.fullmatch, self.list_names(directory_name) or ()))

    def list_names(self, directory_name: str) -> list[str] | None:
        """Return the names in the subdirectory `directory_name`, or None if it does not exist."""
        path = self.path / directory_name
        try:
            self.project.boundary.require(path)
            return os.listdir(path)
        except FileNotFoundError:
            return None
        except OSError as error:
            raise_if_transient(error)
            raise make_damaged_file_error(directory_name, f"it cannot be listed: {error.strerror}") from None

    def list_deleted_files(self, directory_name: str) -> list[str]:
        """Return the absent files under `directory_name` that git tracks. The list is empty without a usable git."""
        return [
            relative_path
            for relative_path in self.list_tracked_paths(directory_name)
            if not os.path.lexists(self.path / relative_path)
        ]

    def list_tracked_paths(self, directory_name: str) -> list[str]:
        """Return the files under `directory_name` that git tracks, relative to the releases directory."""
        paths = list_tracked_files(self.project.root, f"{RELEASES_DIRECTORY_NAME}/{directory_name}")
        return [path.removeprefix(f"{RELEASES_DIRECTORY_NAME}/") for path in paths]

    def find_object_path(self, kind: ObjectKind, object_hash: str) -> str:
        """Return the relative path of an object. If a snapshot's own file is absent, return that of a copy."""
        relative_path = get_object_path(kind, object_hash)
        if kind != "snapshots" or os.path.lexists(f"{self.path}{os.sep}{relative_path}"):
            return relative_path
        copy_names = [file_name for file_name in self.list_names(kind) or () if file_name.startswith(f"{object_hash}.")]
        return f"{kind}/{min(copy_names)}" if copy_names else relative_path

    def read_object(self, kind: ObjectKind, object_hash: str, *, wait: bool = True) -> bytes:
        """Return the verified content of an object. With `wait`, wait briefly if it is missing."""

        def read_once() -> bytes:
            return self.read_file(self.find_object_path(kind, object_hash), object_hash)

        return self.wait_for_files((kind, object_hash), read_once) if wait else read_once()

    def read_file(self, relative_path: str, hash_prefix: str) -> bytes:
        """Return the content of the file `relative_path`, whose hash must start with `hash_prefix`."""
        path = self.path / relative_path
        try:
            self.project.boundary.require(path)
            stat_result = os.stat(path)
            if not stat.S_ISREG(stat_result.st_mode) or stat_result.st_size > MAX_FILE_BYTES:
                raise make_damaged_file_error(
                    relative_path, f"it is not a regular file of at most {MAX_FILE_BYTES >> 20} MiB"
                )
            data = path.read_bytes()
        except FileNotFoundError:
            raise make_missing_file_error(relative_path) from None
        except OSError as error:
            raise_if_transient(error)
            raise make_damaged_file_error(relative_path, f"it cannot be read: {error.strerror}") from None
        if compute_hash(data).startswith(hash_prefix):
            return data
        if _may_be_partial(relative_path, data) and get_age_seconds(stat_result) < _MAX_PARTIAL_WRITE_SECONDS:
            raise IncompleteReleaseError(
                f"{RELEASES_DIRECTORY_NAME}/{relative_path} is incomplete.",
                hint=f"try again if a git pull is in progress; otherwise {_RESTORE_HINT}",
                details={"path": f"{RELEASES_DIRECTORY_NAME}/{relative_path}"},
            )
        raise make_damaged_file_error(
            relative_path, "the file was altered: its content does not match the hash in its name"
        )

    def wait_for_files(self, wait_key: Hashable, read: Callable[[], T]) -> T:
        """Call `read` until it raises no `IncompleteReleaseError`, or `WAIT_SECONDS` have passed.

        The timeout starts at the first failure for `wait_key`, so a file that stays missing does not delay later reads.
        """
        while True:
            try:
                result = read()
            except IncompleteReleaseError:
                first_failure_time = self._first_failure_times.setdefault(wait_key, time.monotonic())
                if time.monotonic() - first_failure_time > WAIT_SECONDS:
                    raise
                time.sleep(_RETRY_DELAY_SECONDS)
            else:
                self.reset_wait_timeout(wait_key)
                return result

    def reset_wait_timeout(self, wait_key: Hashable) -> None:
        """Record that the files for `wait_key` are complete, so that reads wait again if one is missing later."""
        self._first_failure_times.pop(wait_key, None)

    def require_no_symlink(self, *directory_names: str) -> None:
        """Raise `ForbiddenError` if a write to one of the subdirectories would follow an untrusted symlink."""
        for path in (self.path, *(self.path / name for name in directory_names)):
            if os.path.islink(path) and not self.project.boundary.is_allowed(path):
                relative_path = path.relative_to(self.project.root).as_posix()
                raise ForbiddenError(f"{relative_path} is a symlink. Nothing was changed.", hint="remove the symlink.")

    def write_objects(self, kind: ObjectKind, data_by_hash: Mapping[str, bytes]) -> None:
        """Durably store `data_by_hash`. Skip objects that are already intact, and replace damaged ones."""
        self.require_no_symlink(kind)
        existing_names = set(self.list_names(kind) or ())
        new_files = {}
        for object_hash, data in data_by_hash.items():
            relative_path = get_object_path(kind, object_hash)
            file_name = relative_path.partition("/")[2]
            if file_name not in existing_names:
                new_files[file_name] = data
                continue
            try:
                self.read_file(relative_path, object_hash)
            except (InvalidFileError, IncompleteReleaseError):
                write_atomic(self.path / relative_path, data)
        if new_files:
            write_new_files(self.path / kind, new_files)

    def write_snapshot_copies(self, data_by_hash: Mapping[str, bytes]) -> None:
        """Durably store each snapshot in `data_by_hash` under a name that no other clone has."""
        self.require_no_symlink("snapshots")
        nonce = os.urandom(6).hex()
        if data_by_hash:
            write_new_files(
                self.path / "snapshots",
                {f"{object_hash}.{nonce}.json": data for object_hash, data in data_by_hash.items()},
            )

    def write_git_files(self) -> None:
        """Create the files that keep git from converting or ignoring anything in the directory."""
        self.require_no_symlink()
        for name, data in _GIT_FILES.items():
            if not os.path.lexists(self.path / name):
                write_atomic(self.path / name, data)

    def write_step(self, label: str, step_id: str, data: bytes) -> None:
        """Add a step atomically, and then its marker."""
        marker_directory = f"{_MARKERS_DIRECTORY_NAME}/{label}"
        self.require_no_symlink("steps", f"steps/{label}", _MARKERS_DIRECTORY_NAME, marker_directory)
        self._write_step_file(label, f"{step_id}.json", data)
        # The step is committed, so ignore a failure to write its marker. A step without a marker is valid.
        with suppress(OSError):
            make_directory(self.path / marker_directory)
            create_file(self.path / marker_directory / step_id, b"", sync=False)

    def _write_step_file(self, label: str, file_name: str, data: bytes) -> None:
        """Create the file of a step. For a new label, the directory and this first step appear in one atomic rename."""
        label_path = self.steps_path / label
        if label_path.is_dir():
            with stage_file(self.path, data) as staged_path:
                rename_no_replace(staged_path, label_path / file_name)
            sync_directory(label_path)
            return
        make_directory(self.steps_path)
        staged_directory = self.path / f"{TEMPORARY_PREFIX}{os.urandom(8).hex()}"
        staged_directory.mkdir()
        try:
            create_file(staged_directory / file_name, data)
            sync_directory(staged_directory)
            staged_directory.rename(label_path)
        finally:
            shutil.rmtree(staged_directory, ignore_errors=True)
        sync_directory(self.steps_path)


def _may_be_partial(relative_path: str, data: bytes) -> bool:
    """Return True if `data` could be a partly written file `relative_path`. Git does not write files atomically."""
    if not relative_path.endswith(".json"):
        return True
    # Ignore trailing NULs, because some copy tools and filesystems set a file's size before they write its content.
    written_data = data.rstrip(b"\0")
    return b"{\n".startswith(written_data[:2]) and b"\n}\n" not in written_data
