"""Parsers for a command's stdout, which is either the result itself or a JSON Lines transcript that contains it."""

import json
from typing import NamedTuple

from directory.errors import InvalidInputError
from directory.harness.run_context import RunContext
from directory.harness.run_failure import (
    AUTH_REQUIRED,
    MAX_EXCERPT_LENGTH,
    MAX_RESULT_BYTES,
    RunFailure,
    make_agent_failure,
)
from directory.transcripts.parser import create_reader

# A transcript's steps (tool calls and model responses) are kept in memory to build the run's `Trace`. These constants
# therefore limit the transcript's size, line length and line count.
MAX_STREAM_BYTES = 256 * 2**20
MAX_LINE_BYTES = 32 * 2**20
MAX_LINE_COUNT = 100_000


class ParsedOutput(NamedTuple):
    result: str = ""
    failure: RunFailure | None = None
    """The failure that the output reports."""


class PlainTextParser:
    """Collects stdout as the result."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, chunk: bytes) -> None:
        """Append `chunk`, and raise `RunFailure` if the output is over its limit."""
        self._buffer += chunk
        if len(self._buffer) > MAX_RESULT_BYTES:
            raise _make_limit_failure(f"{MAX_RESULT_BYTES >> 20} MiB")

    def finish(self) -> ParsedOutput:
        return ParsedOutput(self._buffer.decode(errors="replace"))


class TranscriptParser:
    """Parses a transcript line by line as it arrives, to report progress and to enforce the run's cost cap."""

    def __init__(self, run: RunContext, transcript_format: str) -> None:
        self._run = run
        self._reader = create_reader(transcript_format)
        self._partial_line = bytearray()
        self._byte_count = 0
        self._line_count = 0
        self._last_non_json_line = ""

    def feed(self, chunk: bytes) -> None:
        """Parse the lines that `chunk` completes, and raise `RunFailure` if the output is over a limit."""
        self._byte_count += len(chunk)
        self._line_count += chunk.count(b"\n")
        if self._byte_count > MAX_STREAM_BYTES or self._line_count > MAX_LINE_COUNT:
            raise _make_limit_failure(f"{MAX_STREAM_BYTES >> 20} MiB or {MAX_LINE_COUNT:,} lines")
        if len(self._partial_line) > MAX_LINE_BYTES:
            raise _make_limit_failure(f"{MAX_LINE_BYTES >> 20} MiB in one line")
        complete_lines, newline, remainder = chunk.rpartition(b"\n")
        if newline:
            for line in (self._partial_line + complete_lines).split(b"\n"):
                self._parse_line(line)
            self._partial_line.clear()
            self._report_progress(final=False)
        self._partial_line += remainder

    def finish(self) -> ParsedOutput:
        """Store the parsed transcript as the run's `trace`, and return the result.

        The run's `exit_code` must be set.
        """
        reader = self._reader
        run = self._run
        has_zero_exit_code = not run.exit_code
        # A killed program may leave a partial line. Skip that line, so that the earlier steps are still recorded.
        if has_zero_exit_code or self._partial_line.rstrip().endswith(b"}"):
            self._parse_line(self._partial_line)
        self._report_progress(final=True)
        try:
            run.trace = reader.build_trace(run.directory.id, run.delivery.request.profile.id, "run")
        except InvalidInputError as error:
            if has_zero_exit_code and not reader.failure:
                message = f"Its transcript cannot be read: {error.detail}. {self._last_non_json_line}"
                return ParsedOutput(failure=make_agent_failure(message))
        if reader.failure:
            subcode = AUTH_REQUIRED if reader.failure.status == 401 else None
            return ParsedOutput(failure=make_agent_failure(reader.failure.message, subcode))
        if not has_zero_exit_code:
            return ParsedOutput(reader.final_response or self._last_non_json_line)
        if reader.is_truncated:
            message = f"Its transcript is truncated. {self._last_non_json_line}"
            return ParsedOutput(failure=make_agent_failure(message))
        return ParsedOutput(reader.final_response or "")

    def _parse_line(self, line: bytearray) -> None:
        text = line.decode(errors="replace").strip()
        # A record may follow a BOM, a colour code, or a banner that has no line ending.
        record_offset = 0 if text.startswith("{") else text.find('{"')
        try:
            record = json.loads(text[record_offset:]) if record_offset >= 0 else None
        except (ValueError, RecursionError):
            record = None
        if record is not None:
            self._reader.feed(record)
        elif record_offset == 0 or '"type":' in text:
            self._reader.reject("the line is not valid JSON")
        # Text that does not start with a record is a banner or a warning. Keep the last such line for error messages.
        # stdout.log has every line.
        if text and record_offset != 0:
            self._last_non_json_line = text[:MAX_EXCERPT_LENGTH]

    def _report_progress(self, *, final: bool) -> None:
        reader = self._reader
        for step in reader.take_new_steps(final=final):
            self._run.log_step(step)
        if reader.usage:
            input_tokens, output_tokens = reader.usage[:2]
            self._run.used(input_tokens, output_tokens, reader.cost_usd)
        elif reader.cost_usd is not None:
            self._run.used(cost_usd=reader.cost_usd)
        if reader.model:
            self._run.model = reader.model


def _make_limit_failure(limit_description: str) -> RunFailure:
    return make_agent_failure(f"The output is over the limit of {limit_description}.")
