"""The reader of the session files that Gemini CLI saves under `~/.gemini/tmp/PROJECT/chats`.

Older versions write one object with `messages`. Newer versions write an append-only log, which repeats a message
whenever that message changes. The reader converts each tool call and each model response to a `Step`.
"""

import re
from typing import Any

from directory.transcripts.base import TranscriptReader
from directory.transcripts.records import Record, as_count, as_list, as_object, as_text, build_failure
from directory.transcripts.trace import Step, Usage

_SUBAGENT_TOOLS = ("invoke_agent", "delegate_to_agent", "codebase_investigator", "cli_help", "generalist")
_MESSAGE_TYPES = ("gemini", "user", "info", "warning", "error")
_MESSAGE_KEYS = frozenset({"id", "timestamp", "type", "content", "displayContent", "toolCalls", "tokens", "model"})
_UNKNOWN_KEY_MESSAGE = "the record contains a tool call under an unknown key"
_FAILED_COMMAND = re.compile(r"^Exit Code: -?[1-9]", re.MULTILINE)


def _pop_list(record: Record, key: str) -> list[Any]:
    """Remove and return the list under `key`. Any other value stays in `record`."""
    return as_list(record.pop(key)) if isinstance(record.get(key), list) else []


class GeminiSession(TranscriptReader):
    """A reader of one Gemini CLI session. A call is kept even if the user later rewound the session to before it."""

    name = "gemini-session"
    from_cli = True
    totals_include_subagents = False

    def __init__(self) -> None:
        super().__init__()
        self._message_ids_with_text: set[str] = set()
        self._message_ids_with_usage: set[str] = set()
        self._calls_by_message_id: dict[str, list[Step]] = {}

    @classmethod
    def can_parse(cls, record: Record) -> bool:
        return record.get("type") == "gemini" or ("sessionId" in record and "projectHash" in record)

    def read_record(self, record: Record) -> bool:
        if record.get("type") in _MESSAGE_TYPES:
            messages = [record]
        elif "$patch" in record:
            patch = dict(as_object(record["$patch"]))
            messages = [patch, *_pop_list(patch, "updates")]
        elif "$set" in record or "$rewindTo" in record or self.can_parse(record):
            metadata = dict(as_object(record.get("$set", record)))
            messages = _pop_list(metadata, "messages")
            self.reject_calls_in(metadata, _UNKNOWN_KEY_MESSAGE)
        else:
            return False
        for message in messages:
            if not isinstance(message, dict):
                self.reject_calls_in(message, "a message is not an object, and contains a tool call")
            self._read_message(as_object(message))
        return True

    def _read_message(self, message: Record) -> None:
        other_fields = {key: value for key, value in message.items() if key not in _MESSAGE_KEYS}
        self.reject_calls_in(other_fields, _UNKNOWN_KEY_MESSAGE)
        message_id = as_text(message.get("id")) or f"m{self._record_index}"
        content = message.get("content")
        parts = [as_object(part) for part in (content if isinstance(content, list) else [content])]
        text = as_text(content) or "".join(as_text(part.get("text")) for part in parts if not part.get("thought"))
        if message.get("type") == "error":
            self.failure = build_failure(text)
        elif message.get("type") == "gemini":
            self._read_response(message_id, message, text)

        tool_calls = message.get("toolCalls") or []
        if not isinstance(tool_calls, list):
            self.reject("`toolCalls` should be a list")
        message_calls = self._calls_by_message_id.setdefault(message_id, [])
        unmatched_calls = list(message_calls)
        for call_record in map(as_object, as_list(tool_calls)):
            self._read_result(self._match_or_add_call(call_record, message_calls, unmatched_calls), call_record)
        # In a resumed session, `content` has the model's raw parts, whose `functionCall` items repeat `toolCalls`.
        unmatched_calls = list(message_calls)
        for part in parts:
            if "functionCall" in part:
                self._match_or_add_call(as_object(part["functionCall"]), message_calls, unmatched_calls)
            elif "functionResponse" not in part:
                self.reject_calls_in(part, "a part of `content` has an unknown type, and contains a tool call")

    def _read_response(self, message_id: str, message: Record, text: str) -> None:
        self.failure = None
        self.model = as_text(message.get("model")) or self.model
        if text.strip() and message_id not in self._message_ids_with_text:
            self._message_ids_with_text.add(message_id)
            self.add_response(f"text{len(self._steps)}", text)
        tokens = as_object(message.get("tokens"))
        if tokens and message_id not in self._message_ids_with_usage:
            self._message_ids_with_usage.add(message_id)
            input_tokens = as_count(tokens.get("input"))
            # `total` also includes the tokens of thinking and of tool definitions. Count those as output.
            output_tokens = max(as_count(tokens.get("output")), as_count(tokens.get("total")) - input_tokens)
            self.add_usage(Usage(input_tokens, output_tokens))

    def _match_or_add_call(self, call_record: Record, message_calls: list[Step], unmatched_calls: list[Step]) -> Step:
        """Remove and return the step in `unmatched_calls` that matches `call_record`. If none does, add a step."""
        arguments = call_record.get("args") or {}
        for candidate in unmatched_calls:
            if candidate.tool_name == call_record.get("name") and candidate.arguments == arguments:
                unmatched_calls.remove(candidate)
                return candidate
        step = self.get_call(call_record.get("id"))
        if (
            step is None
            or step in message_calls
            or not self.is_repeated_call(call_record["id"], call_record.get("name"), arguments)
        ):
            step = self.add_call(call_record.get("id"), call_record.get("name"), arguments, f"tool{len(self._steps)}")
        message_calls.append(step)
        return step

    def _read_result(self, step: Step, call_record: Record) -> None:
        responses = []
        for part in map(as_object, as_list(call_record.get("result"))):
            responses.append(as_object(part.get("functionResponse")).get("response", part))
        if responses and step.output is None:
            step.output = responses
        has_failed_command = step.tool_name == "run_shell_command" and any(
            _FAILED_COMMAND.search(as_text(as_object(response).get("output"))) for response in responses
        )
        if call_record.get("status") in ("error", "cancelled") or has_failed_command:
            step.status = "error"
        if call_record.get("agentId"):
            self.unread_subagents[as_text(call_record["agentId"])] = step
        elif step.tool_name in _SUBAGENT_TOOLS and call_record.get("status") in ("success", "error", "cancelled"):
            # Even a failed or cancelled sub-agent may have made calls. Without an `agentId`, its file cannot be found.
            self.has_unrecorded_calls = True
