"""Admission control. Concurrency limits, queues and suspensions are files, so they apply across processes.

A run is admitted if its harness (a named definition of how to run a task) is neither suspended nor at capacity. Each
admitted run locks a numbered ticket file. The runs with the first `concurrency` locked tickets have a slot and execute,
and the others wait in ticket order.
"""

import json
import os
import time
from pathlib import Path
from typing import NamedTuple

from directory.filesystem.atomic_write import write_atomic
from directory.filesystem.locks import ProcessLock, is_locked
from directory.harness.run_failure import RunFailure
from directory.models.runs import ErrorCode


class Suspension(NamedTuple):
    reason: str
    until: float | None
    """When the suspension expires, in seconds since the epoch, or None if it lasts until it is resumed."""


class AdmissionController:
    """Manages the tickets and the suspension of one harness."""

    def __init__(self, state_directory: Path, harness_name: str, *, concurrency: int, queue_size: int) -> None:
        self.concurrency = concurrency
        self.queue_size = queue_size
        self._harness_name = harness_name
        self._directory = state_directory / "admission" / harness_name
        self._suspension_file = self._directory / "suspended.json"

    @property
    def capacity(self) -> int:
        """The maximum number of runs that are executing or queued."""
        return self.concurrency + self.queue_size

    def acquire_ticket(self, run_id: str) -> ProcessLock:
        """Lock the next ticket for `run_id`, or raise `RunFailure` with the code `suspended` or `busy`."""
        self._directory.mkdir(parents=True, exist_ok=True)
        # Counting tickets and adding one must be atomic, or two processes could both take the last slot.
        with ProcessLock(self._directory / "gate"):
            self._require_not_suspended()
            active_ticket_paths = []
            for ticket_path in self._list_tickets():
                if is_locked(ticket_path):
                    active_ticket_paths.append(ticket_path)
                else:
                    ticket_path.unlink(missing_ok=True)
            if len(active_ticket_paths) >= self.capacity:
                raise self._make_busy_failure()
            ticket_number = 0
            if active_ticket_paths:
                ticket_number = int(active_ticket_paths[-1].stem.partition("_")[0]) + 1
            return ProcessLock(self._directory / f"{ticket_number:012}_{run_id}.ticket")

    def can_start(self, ticket: ProcessLock) -> bool:
        """Return True if the run that holds `ticket` has a slot and the harness is not suspended."""
        return ticket.path in self._list_active_tickets()[: self.concurrency] and not self.read_suspension()

    def list_admitted_runs(self) -> list[str]:
        """Return the ids of the runs that hold tickets, in ticket order."""
        return [ticket.stem.partition("_")[2] for ticket in self._list_active_tickets()]

    def suspend(self, reason: str, seconds: float | None) -> None:
        """Admit no runs for `seconds`. If `seconds` is None, the suspension lasts until `resume` is called."""
        until = None if seconds is None else time.time() + seconds
        write_atomic(self._suspension_file, json.dumps({"version": 1, "reason": reason, "until": until}).encode())

    def resume(self) -> None:
        self._suspension_file.unlink(missing_ok=True)

    def read_suspension(self) -> Suspension | None:
        """Return the current suspension, or None if there is none or it has expired."""
        try:
            stored_suspension = json.loads(self._suspension_file.read_bytes())
            if stored_suspension["until"] is not None and stored_suspension["until"] <= time.time():
                return None
            return Suspension(str(stored_suspension["reason"]), stored_suspension["until"])
        except FileNotFoundError:
            return None
        except (OSError, ValueError, LookupError, TypeError):
            # Only `suspend` creates the file, so an unreadable file still counts as a suspension.
            return Suspension("its suspended.json cannot be read", None)

    def _list_active_tickets(self) -> list[Path]:
        return list(filter(is_locked, self._list_tickets()))

    def _list_tickets(self) -> list[Path]:
        try:
            names = os.listdir(self._directory)
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            return []
        return [self._directory / name for name in sorted(names) if name.endswith(".ticket")]

    def _require_not_suspended(self) -> None:
        suspension = self.read_suspension()
        if suspension is None:
            return
        message = f"{self._harness_name} is suspended"
        if suspension.reason:
            message += f": {suspension.reason}"
        raise RunFailure(ErrorCode.SUSPENDED, f"{message}. Hint: directory harnesses resume {self._harness_name}")

    def _make_busy_failure(self) -> RunFailure:
        message = f"{self._harness_name} is at its limit of {self.concurrency} running"
        if self.queue_size:
            message += f" and {self.queue_size} queued"
        return RunFailure(ErrorCode.BUSY, f"{message}. Hint: retry when a run has ended.")
