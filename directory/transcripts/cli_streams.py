"""The readers of the JSON Lines that Codex, Gemini CLI, OpenCode and Copilot CLI print while they run.

A record is one line of such a stream. A reader converts each tool call and each model response to a `Step`.
"""

import re
import shlex
from typing import ClassVar

from directory.transcripts.base import TranscriptReader
from directory.transcripts.records import (
    Record,
    as_amount,
    as_count,
    as_list,
    as_object,
    as_text,
    build_failure,
    get_mcp_namespace,
    is_early_stop,
    parse_api_usage,
)
from directory.transcripts.trace import Step, Usage

_GEMINI_EARLY_STOP = re.compile(r"loop detected|session turns|execution stopped", re.IGNORECASE)
# `bash -lc SCRIPT`, quoted so that the outer shell expands nothing in it.
_SHELL_WRAPPER = re.compile(
    r"""(?:/[\w/]*/)?(?:ba|z|da)?sh -l?c (?:'[^']*'|"(?:[^"$`\\]|\\["\\])*+"|\\'|[\w./:=@,+%-])++"""
)


def _unwrap_script(command: str) -> str:
    """Return SCRIPT if `command` has the form `/bin/bash -lc 'SCRIPT'`, and otherwise `command` unchanged."""
    return shlex.split(command)[2] if _SHELL_WRAPPER.fullmatch(command) else command


class CodexStream(TranscriptReader):
    """A reader of `codex exec --json`. A step is named after the tool that the model called, not the item's type."""

    name = "codex"
    from_cli = True
    totals_include_subagents = False
    opening_types = ("thread.started", "turn.started")
    closing_types = ("turn.completed", "turn.failed")
    _NON_ARGUMENT_KEYS = ("id", "type", "status")
    _TOOL_NAMES_BY_ITEM_TYPE: ClassVar = {"file_change": "apply_patch", "todo_list": "update_plan"}

    def __init__(self) -> None:
        super().__init__()
        self._pending_calls: dict[str, Step] = {}

    @classmethod
    def can_parse(cls, record: Record) -> bool:
        return as_text(record.get("type")).startswith(("thread.", "turn.", "item."))

    def read_record(self, record: Record) -> bool:
        record_type = record.get("type")
        if record_type in ("item.started", "item.updated", "item.completed"):
            self._read_item(as_object(record.get("item")), is_completed=record_type == "item.completed")
        elif record_type == "turn.completed":
            self.add_usage(parse_api_usage(as_object(record.get("usage"))))
            # The turn has completed, so any earlier `error` event only reported a retry.
            self.failure = None
        elif record_type in ("error", "turn.failed"):
            self.failure = build_failure(as_object(record.get("error") or record).get("message"))
        else:
            return record_type in self.opening_types
        return True

    def _read_item(self, item: Record, *, is_completed: bool) -> None:
        item_type = as_text(item.get("type"))
        item_id = as_text(item.get("id"))
        if item_type in ("agent_message", "reasoning", "error"):
            if item_type == "agent_message" and is_completed:
                self.add_response("text", item.get("text"))
            return
        tool_name, arguments = self._get_name_and_arguments(item_type, item)
        # The stream omits the items of a sub-agent's thread.
        self.has_unrecorded_calls |= item_type == "collab_tool_call" and is_completed and item.get("status") != "failed"
        step = self._pending_calls.pop(item_id, None) or self.add_call(item_id, tool_name, None)
        self.set_arguments(step, arguments)
        if not is_completed:
            self._pending_calls[item_id] = step
            return
        failed = item.get("status") in ("failed", "declined") or bool(item.get("exit_code"))
        self.complete_call(step.step_id, item.get("aggregated_output", item.get("result")), failed=failed)
        step.error = as_text(as_object(item.get("error")).get("message")) or None

    def _get_name_and_arguments(self, item_type: str, item: Record) -> tuple[str, object]:
        if item_type == "command_execution":
            command = item.get("command")
            return "exec_command", {"command": _unwrap_script(command) if isinstance(command, str) else command}
        if item_type == "mcp_tool_call":
            return f"mcp__{item.get('server')}__{item.get('tool')}", item.get("arguments")
        tool_name = self._TOOL_NAMES_BY_ITEM_TYPE.get(item_type) or as_text(item.get("tool")) or item_type
        return tool_name, {key: value for key, value in item.items() if key not in self._NON_ARGUMENT_KEYS}


class GeminiStream(TranscriptReader):
    """A reader of `gemini -o stream-json`."""

    name = "gemini"
    from_cli = True
    opening_types = ("init",)
    closing_types = ("result",)

    def __init__(self) -> None:
        super().__init__()
        self._text_deltas: list[str] = []
        self._response_step: Step | None = None
        self._recorded_call_count = 0

    @classmethod
    def can_parse(cls, record: Record) -> bool:
        record_type = record.get("type")
        return record_type == "init" or (record_type in ("tool_use", "tool_result") and "tool_id" in record)

    @property
    def steps(self) -> list[Step]:
        # Join `_text_deltas`, the streamed parts of the response, only on access. Joining after each part would take
        # quadratic time.
        if self._response_step and len(self._text_deltas) > 1:
            self._response_step.text = "".join(self._text_deltas)
            self._text_deltas = [self._response_step.text]
        return self._steps

    def read_record(self, record: Record) -> bool:
        record_type = record.get("type")
        error = as_object(record.get("error"))
        if record_type == "message":
            if record.get("role") == "assistant":
                self._read_text_delta(as_text(record.get("content")))
        elif record_type == "tool_use":
            self._recorded_call_count += 1
            self.add_call(record.get("tool_id"), record.get("tool_name"), record.get("parameters"))
        elif record_type == "tool_result":
            output = record.get("output") or error.get("message")
            self.complete_call(record.get("tool_id"), output, failed=record.get("status") == "error")
        elif record_type == "init":
            self.model = as_text(record.get("model"))
        elif record_type == "error":
            # When Gemini stops a run for a loop or at the turn limit, the final status is still `success`. This event
            # is the only sign of the early end.
            self.has_ended_early |= bool(_GEMINI_EARLY_STOP.search(as_text(record.get("message"))))
            if record.get("severity") != "warning":
                self.failure = build_failure(record.get("message"))
        elif record_type == "result":
            self._read_stats(as_object(record.get("stats")))
            if record.get("status") != "error":
                self.failure = None
            elif error or not self.failure:
                self.failure = build_failure(error.get("message"), error.get("code"))
        else:
            return False
        return True

    def _read_text_delta(self, text: str) -> None:
        if self._steps and self._steps[-1] is self._response_step:
            self._text_deltas.append(text)
        elif text.strip():
            self.has_ended_early = False
            self.add_response("text", text)
            self._response_step = self._steps[-1]
            self._text_deltas = [text]

    def _read_stats(self, stats: Record) -> None:
        if stats:
            input_tokens = as_count(stats.get("input_tokens"))
            # Thinking tokens are billed as output, but are counted only in `total_tokens`.
            output_tokens = max(
                as_count(stats.get("output_tokens")), as_count(stats.get("total_tokens")) - input_tokens
            )
            self.add_usage(Usage(input_tokens, output_tokens))
            self.latency_ms = as_amount(stats.get("duration_ms"))
            # `tool_calls` also counts the calls of sub-agents, for which the stream has no events.
            self.has_unrecorded_calls |= as_count(stats.get("tool_calls")) > self._recorded_call_count
            self._recorded_call_count = 0


class OpenCodeStream(TranscriptReader):
    """A reader of `opencode run --format json`."""

    name = "opencode"
    from_cli = True
    totals_include_subagents = False
    # OpenCode has no final event. It may also exit before it prints `step_finish`, the event with the usage of a model
    # request. So a stream may also end with `text` or `error`.
    opening_types = ("step_start", "tool_use")
    closing_types = ("step_finish", "text", "error")

    @classmethod
    def can_parse(cls, record: Record) -> bool:
        return "sessionID" in record and "type" in record

    def read_record(self, record: Record) -> bool:
        record_type = record.get("type")
        part = as_object(record.get("part"))
        if record_type == "text":
            self.add_response("text", part.get("text"))
        elif record_type == "tool_use":
            self._read_tool_use(part, as_object(part.get("state")))
        elif record_type == "step_finish":
            self.has_ended_early = is_early_stop(part.get("reason"))
            tokens = as_object(part.get("tokens"))
            cache_tokens = as_object(tokens.get("cache"))
            input_tokens = (
                as_count(tokens.get("input")) + as_count(cache_tokens.get("read")) + as_count(cache_tokens.get("write"))
            )
            output_tokens = as_count(tokens.get("output")) + as_count(tokens.get("reasoning"))
            self.add_usage(Usage(input_tokens, output_tokens), part.get("cost"))
        elif record_type == "error":
            error = as_object(record.get("error"))
            error_data = as_object(error.get("data"))
            self.failure = build_failure(error_data.get("message") or error.get("name"), error_data.get("statusCode"))
        else:
            return record_type in ("step_start", "reasoning")
        return True

    def _read_tool_use(self, part: Record, call_state: Record) -> None:
        step = self.add_call(part.get("callID"), part.get("tool"), call_state.get("input"))
        step.output = call_state.get("output")
        step.error = as_text(call_state.get("error")) or None
        if call_state.get("status") == "error" or as_object(call_state.get("metadata")).get("exit"):
            step.status = "error"
        # A sub-agent has a separate session, whose events are not printed.
        if step.tool_name == "task" and (not step.failed or as_object(call_state.get("metadata")).get("sessionId")):
            self.has_unrecorded_calls = True
        timing = as_object(call_state.get("time"))
        start_ms = as_amount(timing.get("start"))
        end_ms = as_amount(timing.get("end"))
        if start_ms is not None and end_ms is not None:
            step.latency_ms = max(0.0, end_ms - start_ms)


def _set_mcp_namespace(step: Step, event_data: Record) -> None:
    """Set `step.tool_namespace` to the MCP server in `event_data`, unless the tool name has that server's prefix."""
    server_name = as_text(event_data.get("mcpServerName"))
    if server_name and not (step.tool_name or "").startswith(f"{server_name}-"):
        step.tool_namespace = get_mcp_namespace(server_name)


class CopilotStream(TranscriptReader):
    """A reader of `copilot --output-format json`, which has token counts only if the model's provider sends them."""

    name = "copilot"
    from_cli = True
    opening_types = ("user.message",)
    closing_types = ("result", "session.shutdown")
    _TYPES_WITHOUT_NEW_CALLS = ("assistant.message_delta", "assistant.tool_call_delta", "user.message")

    @classmethod
    def can_parse(cls, record: Record) -> bool:
        record_type = as_text(record.get("type"))
        return record_type.startswith(("session.", "assistant.", "tool.", "user.")) and isinstance(
            record.get("data"), dict
        )

    def read_record(self, record: Record) -> bool:
        record_type = as_text(record.get("type"))
        event_data = as_object(record.get("data"))
        if record_type == "assistant.message":
            self._read_message(event_data)
        elif record_type == "tool.execution_start":
            self._read_execution_start(event_data)
        elif record_type == "tool.execution_complete":
            self._read_execution_complete(event_data)
        elif record_type == "assistant.usage":
            self.add_usage(Usage(as_count(event_data.get("inputTokens")), as_count(event_data.get("outputTokens"))))
        elif record_type == "session.error":
            self.failure = build_failure(event_data.get("message"), event_data.get("statusCode"))
        elif record_type == "result":
            self.latency_ms = as_amount(as_object(record.get("usage")).get("sessionDurationMs"))
            if record.get("exitCode") and not self.failure:
                self.failure = build_failure(f"exit code {as_count(record['exitCode'])}")
        elif record_type == "abort":
            self.has_ended_early = True
        else:
            # Copilot has about 170 event types, too many to list. Any record with `event_data` counts as known, and is
            # searched for tool calls.
            if record_type not in self._TYPES_WITHOUT_NEW_CALLS:
                self.read_embedded_calls(event_data)
            return "data" in record
        return True

    def _read_message(self, event_data: Record) -> None:
        self.failure = None
        self.model = as_text(event_data.get("model")) or self.model
        self.has_ended_early = bool(
            event_data.get("parentToolCallId")
        )  # A sub-agent's message is not the run's response.
        self.add_response("text", event_data.get("content"))
        for index, request in enumerate(map(as_object, as_list(event_data.get("toolRequests")))):
            step = self.add_call(
                request.get("toolCallId"), request.get("name"), request.get("arguments"), f"tool{index}"
            )
            _set_mcp_namespace(step, request)

    def _read_execution_start(self, event_data: Record) -> None:
        # `_read_message` has usually added a step for this call already. Update that step, because a Copilot hook may
        # have changed the arguments since.
        step = self.get_call(event_data.get("toolCallId"))
        arguments = event_data.get("arguments")
        if step is None or step.status is not None or step.tool_name != event_data.get("toolName"):
            step = self.add_call(event_data.get("toolCallId"), event_data.get("toolName"), arguments)
        elif isinstance(arguments, dict) and arguments:
            step.arguments = arguments
        _set_mcp_namespace(step, event_data)

    def _read_execution_complete(self, event_data: Record) -> None:
        step = self.complete_call(event_data.get("toolCallId"), as_object(event_data.get("result")).get("content"))
        if step:
            failed = event_data.get("success") is False or as_object(event_data.get("shellExecution")).get("exitCode")
            step.status = "error" if failed else "ok"
            step.error = as_text(as_object(event_data.get("error")).get("message")) or None
