"""The executor for each harness definition that has `argv`, such as an agent CLI.

A harness definition says how to run a task, and an executor is the class that runs the task. The command runs without a
shell, and the task ends when its process exits. The command can report a warning or a failure by leaving `notice.txt`
or `error.txt` in the run's `files` directory.
"""

import os
import selectors
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO

from directory.harness.auth_errors import get_auth_subcode
from directory.harness.command_builder import Command, build_command, get_static_placeholder_values
from directory.harness.limitations import list_limitations
from directory.harness.output_parser import ParsedOutput, PlainTextParser, TranscriptParser
from directory.harness.plugin import BlockingExecutor, CapabilityResult, PluginContext, TaskInput
from directory.harness.process import terminate_groups, wait_in_foreground
from directory.harness.registry import Harness
from directory.harness.run_config import RunConfig
from directory.harness.run_context import RunContext
from directory.harness.run_failure import AUTH_REQUIRED, MAX_EXCERPT_LENGTH, RunFailure, make_agent_failure
from directory.harness.templates import find_placeholders, render_template
from directory.models.runs import ErrorCode
from directory.vendors.registry import get_vendor

MAX_STDERR_BYTES = 8 * 2**20
_CHUNK_BYTES = 2**16
_DRAIN_READ_COUNT = 32  # Enough reads of `_CHUNK_BYTES` to empty a full pipe.
_VERSION_TIMEOUT_SECONDS = 2
_MAX_VERSION_BYTES = 200


class CommandExecutor(BlockingExecutor):
    def __init__(self, context: PluginContext, harness: Harness) -> None:
        super().__init__(context)
        self._definition = harness.definition
        self._static_placeholder_values = get_static_placeholder_values(harness, context.work_dir)

    def check_capability(self) -> CapabilityResult:
        program = render_template(self._definition.argv[0], self._static_placeholder_values)
        if "/" in program:
            program_path = shutil.which(self.context.work_dir / program)
        else:
            program_path = shutil.which(program, path=self._get_search_path())
        if program_path is None:
            return CapabilityResult(available=False, reason=f"{program} is not installed, or not on PATH")
        return CapabilityResult(available=True)

    def shortfalls(self, delivery: RunConfig) -> list[str]:
        return list_limitations(delivery)

    def caps_cost(self, delivery: RunConfig) -> bool:
        if "max_cost_usd" in delivery.definition.placeholders:
            return delivery.is_priced_by_harness or not self._definition.priced_models
        return self._definition.transcript is not None and super().caps_cost(delivery)

    def execute(self, task: TaskInput) -> str:
        run = task.run
        command = build_command(run.delivery, run.directory)
        _create_command_files(command, run.directory.files_directory)
        version_process = self._start_version_process(run, command.env)
        try:
            if run.delivery.request.interactive:
                run.exit_code = wait_in_foreground(_start_process(run, command, stdin=None, process_group=0))
                return self._extract_result(run, ParsedOutput(), stderr_tail="")
            return self._run_with_captured_output(run, command)
        finally:
            if version_process:
                run.program_version = _read_version(version_process)
            notice = _read_message_file(run.directory.files_directory / "notice.txt")
            if notice is not None:
                run.notices.append(f"{self.context.agent_id}: {notice}")

    def _get_search_path(self) -> str | None:
        """Return the definition's `PATH` without per-run directories such as `{files_dir}`, which do not exist yet."""
        directories = []
        for template in self._definition.env.get("PATH", "").split(os.pathsep):
            if find_placeholders(template) <= self._static_placeholder_values.keys():
                directories.append(render_template(template, self._static_placeholder_values))
        return os.pathsep.join(directories) or None

    def _start_version_process(self, run: RunContext, env: dict[str, str]) -> subprocess.Popen[bytes] | None:
        """Start the `version` command. That command may be slow, so it runs concurrently with the task."""
        argv = [render_template(template, self._static_placeholder_values) for template in self._definition.version]
        if not argv:
            return None
        try:
            return run.spawn(argv, env, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        except OSError:
            return None

    def _run_with_captured_output(self, run: RunContext, command: Command) -> str:
        transcript_format = self._definition.transcript
        parser = TranscriptParser(run, transcript_format) if transcript_format else PlainTextParser()
        stderr_tail = _capture_output(run, command, parser)
        output = parser.finish()

        vendor = get_vendor(transcript_format)
        usage = vendor.read_token_usage(run.directory.files_directory)
        if usage and run.trace:
            run.used(usage.input_tokens, usage.output_tokens)
            run.trace.tokens = usage.input_tokens + usage.output_tokens
        if output.failure:
            cause = vendor.find_error_cause(output.failure.message, run.directory.stderr_file)
            if cause:
                output.failure.message = cause[:MAX_EXCERPT_LENGTH]
        return self._extract_result(run, output, stderr_tail)

    def _extract_result(self, run: RunContext, output: ParsedOutput, stderr_tail: str) -> str:
        """Return the result in `output`, or raise a `RunFailure` that quotes the program's error message."""
        harness_name = self.context.agent_id
        exit_subcode = AUTH_REQUIRED if run.exit_code in self._definition.vendor.auth_exit_codes else None
        failure = output.failure
        if failure:
            subcode = failure.subcode or exit_subcode or get_auth_subcode(failure.message)
            raise RunFailure(failure.code, failure.message, subcode)
        if run.exit_code:
            message = f"{harness_name} {_describe_exit(run.exit_code)}"
            output_tail = "\n".join(filter(None, [output.result.strip()[-MAX_EXCERPT_LENGTH:], stderr_tail]))
            if output_tail:
                message += f": {output_tail}"
            raise make_agent_failure(message, exit_subcode or get_auth_subcode(output_tail))
        error_text = _read_message_file(run.directory.files_directory / "error.txt")
        if error_text is not None:
            raise make_agent_failure(f"{harness_name} {error_text}")
        if not output.result.strip() and stderr_tail:
            message = f"{harness_name} returned an empty result: {stderr_tail}"
            raise make_agent_failure(message, get_auth_subcode(stderr_tail))
        return output.result


def _create_command_files(command: Command, files_directory: Path) -> None:
    files_directory.mkdir()
    for relative_path, text in command.files.items():
        path = files_directory / relative_path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
    for symlink, target in command.symlinks.items():
        symlink.parent.mkdir(parents=True, exist_ok=True)
        symlink.symlink_to(target)


def _start_process(run: RunContext, command: Command, **options: object) -> subprocess.Popen[bytes]:
    try:
        return run.spawn(command.argv, {**command.private_env, **command.env}, **options)
    except OSError as error:
        code = ErrorCode.NOT_INSTALLED if isinstance(error, FileNotFoundError) else ErrorCode.AGENT_ERROR
        raise RunFailure(code, f"{command.argv[0]} did not start: {error.strerror or error}") from None


def _capture_output(run: RunContext, command: Command, parser: PlainTextParser | TranscriptParser) -> str:
    """Run `command` until it exits, log its output and feed its stdout to `parser`. Return the end of its stderr."""
    stderr_tail = b""
    is_within_limits = True
    with (
        run.directory.task_file.open("rb") as stdin,
        run.directory.stdout_file.open("wb") as stdout_log,
        run.directory.stderr_file.open("wb", buffering=0) as stderr_log,
        _start_process(run, command, stdin=stdin, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process,
    ):
        for pipe, chunk in _iter_output_chunks(process):
            if pipe is process.stderr:
                remaining_bytes = max(0, MAX_STDERR_BYTES - stderr_log.tell())
                stderr_log.write(chunk[:remaining_bytes])
                stderr_tail = (stderr_tail + chunk)[-MAX_EXCERPT_LENGTH:]
            elif is_within_limits:
                try:
                    parser.feed(chunk)
                    stdout_log.write(chunk)
                except RunFailure as failure:
                    run.stop(failure)
                    is_within_limits = False
    run.exit_code = process.returncode
    return stderr_tail.decode(errors="replace").strip()


def _iter_output_chunks(process: subprocess.Popen[bytes]) -> Iterator[tuple[IO[bytes], bytes]]:
    """Yield each pipe of `process` with a chunk read from it, until the process exits.

    This function does not wait for end of file, because a descendant may have inherited the pipes.
    """
    assert process.stdout and process.stderr
    with selectors.DefaultSelector() as selector:
        for pipe in (process.stdout, process.stderr):
            selector.register(pipe, selectors.EVENT_READ, data=pipe)
        while selector.get_map() and process.poll() is None:
            yield from _read_ready_pipes(selector, timeout=0.05)
        process.wait()
        terminate_groups([process])
        for _ in range(_DRAIN_READ_COUNT):
            yield from _read_ready_pipes(selector, timeout=0)


def _read_ready_pipes(selector: selectors.BaseSelector, timeout: float) -> Iterator[tuple[IO[bytes], bytes]]:
    for selector_key, _ in selector.select(timeout):
        chunk = os.read(selector_key.fd, _CHUNK_BYTES)
        if chunk:
            yield selector_key.data, chunk
        else:
            selector.unregister(selector_key.fd)


def _read_version(process: subprocess.Popen[bytes]) -> str | None:
    """Return the first line that `process` prints, or None if it fails or does not exit in time."""
    assert process.stdout
    with process.stdout, suppress(subprocess.TimeoutExpired):
        if process.wait(_VERSION_TIMEOUT_SECONDS) == 0:
            os.set_blocking(process.stdout.fileno(), False)
            output = (process.stdout.read(_MAX_VERSION_BYTES) or b"").decode(errors="replace")
            return output.strip().partition("\n")[0] or None
    return None


def _read_message_file(path: Path) -> str | None:
    """Return the start of the text at `path`, or None if the file cannot be read."""
    try:
        return path.read_text("utf-8", "replace").strip()[:MAX_EXCERPT_LENGTH]
    except OSError:
        return None


def _describe_exit(exit_code: int) -> str:
    if exit_code < 0:
        return f"was killed by signal {-exit_code}"
    return f"exited with code {exit_code}"
