"""The directories that store runs. Any process can read, follow or cancel a run through its directory.

A run's record is its `run.json`. The runner is the process that executes the run.
"""

import os
import re
import shutil
import time
from collections.abc import Callable, Container, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from directory.errors import InvalidFileError, NotFoundError
from directory.filesystem.atomic_write import write_atomic
from directory.filesystem.locks import is_locked
from directory.models.runs import ErrorCode, Run, RunError, RunEvent, RunListing, RunProgress
from directory.models.validation import format_validation_error

_RUN_ID_PATTERN = re.compile(r"\d{8}-\d{6}-[0-9a-f]{9}", re.ASCII)
_MAX_EVENT_LENGTH = 1000
_EVENT_PAGE_BYTES = 2**20
_SECONDS_PER_DAY = 86400


class RunDirectory:
    """The files of one run."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.id = path.name
        self.record_file = path / "run.json"
        self.profile_file = path / "profile.json"
        self.harness_file = path / "harness.json"
        self.prompt_file = path / "prompt.md"
        self.task_file = path / "task.md"
        self.attachments_directory = path / "attachments"
        self.files_directory = path / "files"
        """The files that `HarnessDefinition.files` generates, and any files that the run's command adds."""
        self.skills_directory = path / "profile" / "skills"
        self.stdout_file = path / "stdout.log"
        self.stderr_file = path / "stderr.log"
        self.events_file = path / "events.jsonl"
        self.trace_file = path / "trace.json"
        self.result_file = path / "result.md"
        self.cancel_file = path / "cancel"
        self.lock_file = path / "runner.lock"

    @property
    def state_directory(self) -> Path:
        """The directory that contains the `RunStore`, and that all runs share."""
        return self.path.parents[1]

    def is_active(self) -> bool:
        """Return True if a runner holds this run's lock."""
        return is_locked(self.lock_file)

    def write(self, run: Run) -> None:
        """Replace the record with `run`. The result is stored in a separate file."""
        write_atomic(self.record_file, run.model_dump_json(indent=2, exclude={"result"}).encode(), sync=False)

    def append_event(self, kind: Literal["state", "tool", "text"], text: str) -> None:
        if len(text) > _MAX_EVENT_LENGTH:
            text = f"{text[:_MAX_EVENT_LENGTH]}…"
        event = RunEvent(kind=kind, text=text.encode(errors="replace").decode())
        with self.events_file.open("ab") as file:
            file.write(event.model_dump_json().encode() + b"\n")

    def read(self, *, include_result: bool = True) -> Run:
        """Return the record. An unfinished run whose runner has died is reported as failed."""
        # Check the lock first, because a runner writes its last record before it releases the lock.
        is_active = self.is_active()
        try:
            run = Run.model_validate_json(self.record_file.read_bytes())
            if run.state == "completed" and include_result:
                return run.model_copy(update={"result": self.result_file.read_bytes().decode(errors="replace")})
        except OSError as error:
            raise self._make_read_error(str(error)) from None
        except ValidationError as error:
            raise self._make_read_error(format_validation_error(error)) from None
        if run.ended or is_active:
            return run
        run_error = RunError(code=ErrorCode.AGENT_ERROR, message="The runner process died before the run ended.")
        return run.model_copy(update={"state": "failed", "error": run_error})

    def follow(self, cursor: int, timeout: float) -> RunProgress:
        """Return the events after the byte offset `cursor`.

        If there are no such events, wait up to `timeout` seconds for an event or for the run to end.
        """
        start_time = time.monotonic()
        while self.events_file.stat().st_size <= cursor and self.is_active():
            elapsed = time.monotonic() - start_time
            if elapsed >= timeout:
                break
            time.sleep(0.002 if elapsed < 0.2 else 0.02)
        run = self.read()
        with self.events_file.open("rb") as file:
            if cursor:  # Skip to the start of a line, since a client may send any offset.
                file.seek(cursor - 1)
                file.readline()
            start_offset = file.tell()
            lines = [line for line in file.readlines(_EVENT_PAGE_BYTES) if line.endswith(b"\n")]
        page_bytes = sum(map(len, lines))
        return RunProgress(
            run=run,
            events=[RunEvent.model_validate_json(line) for line in lines],
            cursor=start_offset + page_bytes,
            done=run.ended and page_bytes < _EVENT_PAGE_BYTES,
        )

    def wait(self, timeout: float) -> Run:
        """Return the record when the run has ended, or after `timeout` seconds."""
        deadline = time.monotonic() + timeout
        while self.is_active() and time.monotonic() < deadline:
            time.sleep(0.01)
        return self.read()

    def _make_read_error(self, cause: str) -> InvalidFileError:
        return InvalidFileError(f"the run in {self.path} cannot be read: {cause}.", hint="delete that directory.")


class RunStore:
    """The runs in one subdirectory of the state directory."""

    def __init__(self, state_directory: Path, subdirectory_name: str = "runs") -> None:
        self.path = state_directory / subdirectory_name

    def allocate_directory(self) -> RunDirectory:
        """Return the directory for a new run, without creating it. Run ids sort by time."""
        now = datetime.now(UTC)
        return RunDirectory(self.path / f"{now:%Y%m%d-%H%M%S}-{now.microsecond:05x}{os.urandom(2).hex()}")

    def find_run(self, run_id: str) -> RunDirectory:
        """Return the directory of the run `run_id`, or of the newest run if `run_id` is `last`."""
        run_directory = None
        if run_id == "last":
            run_directory = next(self._iter_newest_first(), None)
        elif _RUN_ID_PATTERN.fullmatch(run_id):
            run_directory = RunDirectory(self.path / run_id)
        if run_directory is None or not run_directory.record_file.exists():
            raise NotFoundError(f"run {run_id!r} does not exist.", hint="list the runs with `directory runs`.")
        return run_directory

    def list_runs(self, *, limit: int, matches: Callable[[Run], bool], after: str | None = None) -> RunListing:
        """Return up to `limit` runs that `matches` accepts and whose ids precede `after`, newest first."""
        runs: list[Run] = []
        problems: list[str] = []
        for run_directory in self._iter_newest_first():
            if after and run_directory.id >= after:
                continue
            try:
                run = run_directory.read(include_result=False)
            except InvalidFileError as error:
                if len(runs) < limit:
                    problems.append(error.message)
                continue
            if not matches(run):
                continue
            if len(runs) == limit:
                return RunListing(runs=runs, problems=problems, next=runs[-1].id)
            runs.append(run)
        return RunListing(runs=runs, problems=problems)

    def prune(self, *, older_than_days: float, keep: int, ids: Container[str] | None = None) -> list[str]:
        """Delete the runs that ended more than `older_than_days` ago, except the newest `keep`. Return their ids.

        If `ids` is given, only those runs are considered.
        """
        cutoff_time = time.time() - older_than_days * _SECONDS_PER_DAY
        ended_runs = [run_directory for run_directory in self._iter_newest_first() if not run_directory.is_active()]
        if ids is not None:
            ended_runs = [run_directory for run_directory in ended_runs if run_directory.id in ids]
        deleted_ids = []
        for run_directory in ended_runs[keep:]:
            if run_directory.record_file.stat().st_mtime <= cutoff_time:
                shutil.rmtree(run_directory.path)
                deleted_ids.append(run_directory.id)
        return deleted_ids

    def delete_expired(self, retention_days: float) -> None:
        """Delete the runs that ended more than `retention_days` ago.

        The runs are visited oldest first, and the search stops at the first run that has not expired.
        """
        cutoff_time = time.time() - retention_days * _SECONDS_PER_DAY
        with suppress(OSError):  # Another process may be deleting the same records.
            for run_id in self._list_run_ids():
                run_directory = RunDirectory(self.path / run_id)
                if run_directory.is_active():
                    continue
                timestamped_path = (
                    run_directory.record_file if run_directory.record_file.exists() else run_directory.path
                )
                if timestamped_path.stat().st_mtime > cutoff_time:
                    break
                shutil.rmtree(run_directory.path, ignore_errors=True)

    def _list_run_ids(self) -> list[str]:
        """Return the names of all run directories, oldest first."""
        if not self.path.is_dir():
            return []
        return sorted(filter(_RUN_ID_PATTERN.fullmatch, os.listdir(self.path)))

    def _iter_newest_first(self) -> Iterator[RunDirectory]:
        """Yield the run directories that have a record."""
        for run_id in reversed(self._list_run_ids()):
            run_directory = RunDirectory(self.path / run_id)
            if run_directory.record_file.exists():
                yield run_directory
