"""Checks many transcripts (logs of agent runs) against policies, and collects the results in one report.

Each transcript is parsed into a `Trace`, the vendor-neutral form of a run. An invalid transcript is listed as an error,
and the others are still checked.
"""

import os
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

from directory.errors import DirectoryError, InvalidInputError, LimitError, NotFoundError
from directory.models.validation import to_printable_text
from directory.policy.evaluator import PolicyEvaluator
from directory.policy.loaders import (
    TRANSCRIPT_SUFFIXES,
    is_transcript_file,
    iter_files,
    parse_json_values,
    prefix_error,
    read_file,
)
from directory.policy.report import Report, TraceError, TraceReport, build_report
from directory.policy.safe_regex import PatternTimeoutError
from directory.policy.session_files import (
    add_subagent_records,
    find_subagent_file,
    is_auxiliary_file,
    is_saved_session,
    is_subagent_file,
)
from directory.text.formatting import format_name_list
from directory.transcripts.claude import has_only_session_metadata
from directory.transcripts.genai_spans import split_by_trace
from directory.transcripts.otlp import is_otlp_request
from directory.transcripts.parser import check_transcript_format, parse_transcript
from directory.transcripts.records import as_object
from directory.transcripts.trace import Trace, try_parse_strict_trace

_MAX_PATTERN_TIMEOUTS = 3
_MAX_QUEUED_BYTES = 2**16


class VerificationBatch:
    """Collects the reports on transcripts in the format `kind`.

    `progress` is called after each trace, with the number of reports so far.
    """

    def __init__(self, kind: str = "auto", progress: Callable[[int], None] | None = None) -> None:
        check_transcript_format(kind)
        self.warnings: list[str] = []
        self._transcript_format = kind
        self._on_progress = progress
        self._reports: list[TraceReport] = []
        self._errors: list[TraceError] = []
        self._queued_traces: list[tuple[PolicyEvaluator, Trace, str]] = []
        """Small traces that await evaluation. Evaluating them in a group is faster than after each file is read."""
        self._queued_bytes = 0
        self._timeout_count = 0
        self._has_saved_sessions = False
        """Whether any input is a session file that an agent CLI saved, as defined by `is_saved_session`."""
        self._merged_subagent_paths: set[str] = set()
        self._deferred_checks: dict[str, Callable[[], None]] = {}
        """The deferred checks of files that may contain no transcript, by the file's name in the report.

        If `_has_saved_sessions` is true, these files are skipped with a warning. Otherwise they are checked last.
        """

    def add_path(self, evaluator: PolicyEvaluator, path: str) -> None:
        """Check the file `path`, or each transcript under it if it is a directory.

        A trace with no id gets its file's name as its id. If `path` is a directory, that name is relative to `path`.
        """
        if not os.path.isdir(path):
            self._add_file(evaluator, path, to_printable_text(os.path.basename(path)))
            return
        prefix = os.path.join(path, "")
        for file_path in self._list_transcript_files(path):
            self._add_file(evaluator, file_path, file_path.removeprefix(prefix).replace(os.sep, "/"))

    def _add_file(self, evaluator: PolicyEvaluator, path: str, relative_name: str) -> None:
        relative_name = relative_name.removesuffix(".zst")
        default_id = relative_name.rpartition(".")[0] or relative_name
        if self._merged_subagent_paths and os.path.abspath(path) in self._merged_subagent_paths:
            return
        display_path = to_printable_text(path)
        read_data = partial(read_file, path)
        if is_auxiliary_file(path):
            self._deferred_checks[display_path] = partial(
                self.add_bytes, evaluator, read_data, display_path, default_id
            )
        else:
            self.add_bytes(evaluator, read_data, display_path, default_id, path=path)

    def _list_transcript_files(self, directory: str) -> list[str]:
        transcript_paths = []
        skipped_paths = []
        for path in iter_files(directory):
            if is_subagent_file(path):
                continue
            # A path with a trailing separator is a subdirectory that `iter_files` could not walk. Include it, so that
            # reading it reports an error.
            if path.endswith(os.sep) or is_transcript_file(path):
                transcript_paths.append(path)
            else:
                skipped_paths.append(path)
        if not transcript_paths:
            detail = f"No file in this directory ends in {', '.join(TRANSCRIPT_SUFFIXES)}."
            self.add_error(directory, NotFoundError(detail))
        elif skipped_paths:
            skipped_text = to_printable_text(format_name_list(sorted(skipped_paths), 1))
            self.warnings.append(f"skipped {skipped_text}: only JSON and JSON Lines files are read from a directory")
        return transcript_paths

    def add_bytes(
        self,
        evaluator: PolicyEvaluator,
        read_data: Callable[[], bytes],
        display_path: str,
        default_id: str,
        *,
        path: str = "",
    ) -> None:
        """Check each transcript in the data that `read_data` returns. `display_path` names the input in the report.

        `path` is the file that the data comes from, if any. An agent CLI saves the logs of sub-agents near that file.
        """
        try:
            data = read_data()
            if not data and path.endswith(".jsonl"):
                self._deferred_checks[display_path] = partial(
                    self.add_bytes, evaluator, read_data, display_path, default_id
                )
                return
            trace = try_parse_strict_trace(data) if self._transcript_format == "auto" else None
            if trace:
                self._queued_traces.append((evaluator, trace, display_path))
                self._queued_bytes += len(data)
                if self._queued_bytes > _MAX_QUEUED_BYTES:
                    self._evaluate_queued_traces()
                return
            values = add_subagent_records(path, parse_json_values(data))
            del data  # Release the raw bytes, which may be up to 256 MiB, before the evaluation.
        except DirectoryError as error:
            self.add_error(display_path, error)
            return
        if path and has_only_session_metadata(values):
            self._deferred_checks[display_path] = partial(
                self._add_json_values, evaluator, values, display_path, default_id, path
            )
        else:
            self._has_saved_sessions |= is_saved_session(values)
            self._add_json_values(evaluator, values, display_path, default_id, path)

    def _add_json_values(
        self, evaluator: PolicyEvaluator, json_values: list[Any], display_path: str, default_id: str, path: str
    ) -> None:
        """Check each transcript in `json_values`, the JSON values of one input."""
        document = json_values[0] if len(json_values) == 1 else json_values
        records = document if isinstance(document, list) else json_values
        if records and all(map(is_otlp_request, records)):
            traces = split_by_trace(records) or [records[0]]
            document = traces[0] if len(traces) == 1 else traces
        if isinstance(document, list) and any(map(_is_complete_transcript, document)):
            self._add_documents(evaluator, document, display_path, default_id)
            return
        try:
            trace = parse_transcript(
                document, default_id, self._transcript_format, partial(self._load_subagent, path, json_values)
            )
        except DirectoryError as error:
            self.add_error(display_path, error)
        else:
            self.add_trace(evaluator, trace, display_path)

    def _load_subagent(self, session_path: str, session_records: list[Any], thread_id: str) -> list[Any] | None:
        """Return the records of the sub-agent `thread_id`, and exclude their file from being checked alone."""
        path = find_subagent_file(session_path, session_records, thread_id)
        if path is None:
            return None
        self._merged_subagent_paths.add(os.path.abspath(path))
        try:
            return parse_json_values(read_file(path))
        except DirectoryError as error:
            raise prefix_error(error, path) from None

    def _add_documents(
        self, evaluator: PolicyEvaluator, documents: list[Any], display_path: str, default_id: str
    ) -> None:
        """Check `documents`, the transcripts of a file that has several."""
        for number, document in enumerate(documents, 1):
            try:
                if not _is_complete_transcript(document) and "steps" not in as_object(document):
                    raise InvalidInputError("Expected `steps` or `messages`, as in the file's other transcripts.")
                trace = parse_transcript(document, f"{default_id}#{number}", self._transcript_format)
            except DirectoryError as error:
                self.add_error(display_path, prefix_error(error, f"transcript {number}"))
            else:
                self.add_trace(evaluator, trace, display_path)

    def add_trace(self, evaluator: PolicyEvaluator, trace: Trace, display_path: str) -> None:
        """Check `trace`, which was read from `display_path`."""
        self._evaluate_queued_traces()
        self._evaluate_trace(evaluator, trace, display_path)

    def _evaluate_queued_traces(self) -> None:
        """Empty `_queued_traces`. Call this before adding any other report or error, to keep both in input order."""
        queued_traces = self._queued_traces
        self._queued_traces = []
        self._queued_bytes = 0
        for evaluator, trace, display_path in queued_traces:
            self._evaluate_trace(evaluator, trace, display_path)

    def _evaluate_trace(self, evaluator: PolicyEvaluator, trace: Trace, display_path: str) -> None:
        if self._timeout_count >= _MAX_PATTERN_TIMEOUTS:
            self.add_error(
                display_path,
                LimitError(f"Not checked, because the batch had {_MAX_PATTERN_TIMEOUTS} pattern timeouts."),
            )
            return
        try:
            self._reports.append(evaluator.evaluate(trace, display_path))
        except DirectoryError as error:
            if isinstance(error, PatternTimeoutError):
                self._timeout_count += 1
            self.add_error(display_path, error)
        if self._on_progress:
            self._on_progress(len(self._reports))

    def add_error(self, display_path: str, error: DirectoryError) -> None:
        """Record that `error` prevented the check of `display_path`."""
        self._evaluate_queued_traces()
        message = prefix_error(error, display_path).message
        self._errors.append(TraceError(source_path=to_printable_text(display_path), code=error.code, message=message))

    def _run_or_skip_deferred_checks(self) -> None:
        """Run the deferred checks or, if the batch has saved sessions, skip them and add one warning."""
        checks = self._deferred_checks
        self._deferred_checks = {}
        if not self._has_saved_sessions:
            for check in checks.values():
                check()
        elif checks:
            noun = "file" if len(checks) == 1 else "files"
            names = format_name_list(sorted(checks), 1)
            self.warnings.append(f"skipped {len(checks):,} {noun} with no transcript among the sessions: {names}")

    def build_report(self) -> Report:
        """Return the report on all inputs so far."""
        self._run_or_skip_deferred_checks()
        self._evaluate_queued_traces()
        warnings = list(dict.fromkeys(self.warnings))
        id_counts = Counter([report.trace_id for report in self._reports])
        for trace_id, count in id_counts.items():
            if count > 1:
                warnings.append(f"{count} traces have the id {trace_id!r}, so `compare` cannot pair them")
        return build_report(self._reports, self._errors, warnings)


def _is_complete_transcript(value: object) -> bool:
    """Return True if `value`, a line or list item, is a complete transcript and not one record of a transcript."""
    if not isinstance(value, dict) or "type" in value:
        return False
    return "steps" in value or "messages" in value or is_otlp_request(value)
