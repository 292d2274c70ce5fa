"""The stored proposals (changes that await review). Each has a branch, and a record file in the git directory.

The record file has two lines of JSON: a `ProposalRecord`, and a list of `FileTexts`. A listing reads only the first.
When a proposal is closed, its branch is deleted, and a ref under `refs/agent-directory/` keeps its commit reachable.
"""

import os
import re
import time
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, Literal

from pydantic import TypeAdapter, ValidationError

from directory.audit.pending import FileChange
from directory.backends.cached_file import compute_revision, format_timestamp
from directory.errors import ConflictError, InvalidFileError, NotFoundError, UnavailableError
from directory.filesystem.atomic_write import (
    make_directory,
    retry_on_sharing_violation,
    stage_file,
    sync_directory,
    translate_storage_errors,
    write_atomic,
)
from directory.filesystem.locks import lock_file
from directory.git.plumbing import Plumbing
from directory.git.repository import find_repository
from directory.models.base import WireModel
from directory.models.proposals import Proposal, ProposalState
from directory.services.workspace import Workspace
from directory.text.formatting import quote_for_message

BRANCH_PREFIX = "proposals/"
MAX_CLOSED_PROPOSALS = 500

_CLOSED_REF_PREFIX = "refs/agent-directory/closed/"
_ID_PATTERN = re.compile(r"[a-z0-9][a-z0-9-]{0,63}")
_MAX_SLUG_LENGTH = 32
_LOCK_TIMEOUT_SECONDS = 30.0
_UNSAVED_OUTCOME = "The proposal was not saved"


class ProposalRecord(Proposal):
    """A proposal, with the internal fields that API responses omit."""

    version: Literal[1] = 1
    project: str
    """The project's path within the repository."""
    sequence: int
    """The sort key of proposals: the creation time, in nanoseconds since the epoch."""
    base: str
    """The parent of `commit`. It contains the project's files as they were when the changes were proposed."""
    head: str | None
    """The HEAD commit at that time. It equals `base`, unless some of the project's files had uncommitted changes."""
    remote_commit: str | None = None
    """The commit that this server last pushed to the branch, or None if the git remote does not have the branch."""

    def get_public_fields(self) -> dict[str, Any]:
        """Return the values of the fields of `Proposal`."""
        return {name: getattr(self, name) for name in Proposal.model_fields}

    def to_proposal(self) -> Proposal:
        return Proposal(**self.get_public_fields())


class FileTexts(WireModel):
    """The text that a proposal replaces and its new text, before any conversion of line endings by git."""

    base: str | None
    """The text before the change, or None if the file did not exist."""
    content: str | None
    """The proposed text, or None if the proposal deletes the file."""


_TEXTS_ADAPTER = TypeAdapter(list[FileTexts])


def make_proposal_id(title: str, suffix: str) -> str:
    """Return an id that is valid in a ref, a URL and a file name: the ASCII words of `title`, then `suffix`."""
    unaccented_title = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", title))
    slug = "-".join(re.findall("[a-z0-9]+", unaccented_title.lower()))[:_MAX_SLUG_LENGTH].rstrip("-")
    return f"{slug}-{suffix}" if slug else suffix


def list_file_changes(record: ProposalRecord, texts: Sequence[FileTexts], layer_name: str) -> list[FileChange]:
    """Return an audit log change for each file of `record`. `texts` are the texts of those files, in order."""
    changes = []
    for file, file_texts in zip(record.files, texts, strict=True):
        if file.kind and file.id:
            revision = None if file_texts.content is None else compute_revision(file_texts.content.encode())
            changes.append(FileChange(file.kind, file.id, layer_name, file.revision or None, revision))
    return changes


def _serialize_record_file(record: ProposalRecord, texts_line: bytes) -> bytes:
    return record.model_dump_json().encode() + b"\n" + texts_line


class ProposalStore:
    """The proposals of the project of `workspace`. Hold `lock` from reading a record until it is saved."""

    def __init__(self, workspace: Workspace, git: Plumbing | None = None) -> None:
        project_directory = workspace.commit_cache.directory
        self.git = git or Plumbing(find_repository(project_directory))
        self.project = self.git.repository.get_relative_path(project_directory) or "."
        self._directory = self.git.state_directory / "proposals"

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Exclude other threads and processes from changing proposals. Acquire it after the project's write lock."""
        with ExitStack() as stack:
            with translate_storage_errors():
                make_directory(self._directory)
                try:
                    stack.enter_context(lock_file(self._directory / "lock", _LOCK_TIMEOUT_SECONDS))
                except TimeoutError:
                    raise UnavailableError(
                        "the proposals are locked. Nothing was changed.", hint="try again."
                    ) from None
            yield

    def list_records(self) -> list[ProposalRecord]:
        """Return the records, newest first. A corrupt record is omitted; `get_record` raises an error for it."""
        records = []
        for path in self._directory.glob("*.jsonl"):
            with suppress(InvalidFileError):
                records.append(self.find_record(path.stem))
        return sorted(filter(None, records), key=lambda record: record.sequence, reverse=True)

    def list_open_records(self) -> list[ProposalRecord]:
        return [record for record in self.list_records() if record.state == "open"]

    def find_record(self, id: str) -> ProposalRecord | None:
        if not _ID_PATTERN.fullmatch(id):
            return None
        try:
            with self._get_record_path(id).open("rb") as file:
                record = ProposalRecord.model_validate_json(file.readline())
        except FileNotFoundError:
            return None
        except ValidationError:
            raise self._make_corrupt_record_error(id) from None
        return record if record.project == self.project else None

    def get_record(self, id: str) -> ProposalRecord:
        """Return the record of `id`, or raise `NotFoundError`."""
        record = self.find_record(id)
        if record is None:
            hint = "list the proposals with `directory proposals list`."
            raise NotFoundError(f"the proposal {quote_for_message(id)} does not exist.", hint=hint)
        return record

    def get_open_record(self, id: str) -> ProposalRecord:
        """Return the record of `id`, or raise an error if it does not exist or is closed."""
        record = self.get_record(id)
        if record.state != "open":
            raise ConflictError(f'the proposal "{id}" is already {record.state}. Nothing was changed.')
        return record

    def read_with_texts(self, id: str) -> tuple[ProposalRecord, list[FileTexts]]:
        """Return the record of `id` and the texts of its `files`, from one version of the stored file."""
        self.get_record(id)
        record_line, _, texts_line = self._get_record_path(id).read_bytes().partition(b"\n")
        try:
            return ProposalRecord.model_validate_json(record_line), _TEXTS_ADAPTER.validate_json(texts_line)
        except ValidationError:
            raise self._make_corrupt_record_error(id) from None

    def save_proposal(self, record: ProposalRecord, texts: Sequence[FileTexts]) -> None:
        """Point the branch of `record` to its commit, and store `record` with `texts`."""
        data = _serialize_record_file(record, _TEXTS_ADAPTER.dump_json(list(texts)) + b"\n")
        # Stage the file first. A full disk then fails the save before the branch moves away from the stored record.
        with translate_storage_errors(_UNSAVED_OUTCOME), stage_file(self._directory, data) as staged_path:
            self.git.update_ref(f"refs/heads/{record.branch}", record.commit)
            retry_on_sharing_violation(lambda: os.replace(staged_path, self._get_record_path(record.id)))
            sync_directory(self._directory)

    def update_record(self, record: ProposalRecord, **field_updates: Any) -> ProposalRecord:
        """Store and return `record` with the fields in `field_updates` changed."""
        record = record.model_copy(update=field_updates)
        path = self._get_record_path(record.id)
        with translate_storage_errors(_UNSAVED_OUTCOME):
            write_atomic(path, _serialize_record_file(record, path.read_bytes().partition(b"\n")[2]))
        return record

    def close_proposal(
        self, record: ProposalRecord, final_state: ProposalState, closed_by: str, reason: str = ""
    ) -> ProposalRecord:
        """Set the state of `record` to `final_state`, and delete its branch unless the branch has a newer commit."""
        self.git.update_ref(_CLOSED_REF_PREFIX + record.id, record.commit)
        record = self.update_record(
            record,
            state=final_state,
            closed_by=closed_by,
            reason=reason,
            is_active_rollback=False,
            forge_url=None,
            updated_at=format_timestamp(time.time()),
        )
        branch_ref = f"refs/heads/{record.branch}"
        is_checked_out = self.git.repository.try_run("symbolic-ref", "--quiet", "HEAD") == [branch_ref]
        if self.git.resolve_commit(branch_ref) == record.commit and not is_checked_out:
            self.git.delete_ref(branch_ref)
        self._prune_closed_records()
        return record

    def _prune_closed_records(self) -> None:
        closed_records = [record for record in self.list_records() if record.state != "open"]
        closed_records.sort(key=lambda record: record.updated_at, reverse=True)
        for record in closed_records[MAX_CLOSED_PROPOSALS:]:
            self.git.delete_ref(_CLOSED_REF_PREFIX + record.id)
            os.unlink(self._get_record_path(record.id))

    def _get_record_path(self, id: str) -> Path:
        return self._directory / f"{id}.jsonl"

    def _make_corrupt_record_error(self, id: str) -> InvalidFileError:
        return InvalidFileError(
            f'the record of the proposal "{id}" is corrupt, or has a newer format version.',
            hint=f"its changes are on the branch {BRANCH_PREFIX}{id}.",
        )
