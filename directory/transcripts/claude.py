"""The reader of `claude -p --output-format stream-json --verbose`, and of the session files that Claude Code saves.

The output of that command is called a stream here. A record is one JSON line of a stream or of a session file. The
reader converts each tool call and each model response to a `Step`.
"""

from typing import Any

from directory.transcripts.chat_apis import MessageReader
from directory.transcripts.embedded import has_embedded_call
from directory.transcripts.records import (
    Record,
    as_amount,
    as_count,
    as_list,
    as_object,
    as_text,
    build_failure,
    is_early_stop,
    parse_api_usage,
)
from directory.transcripts.trace import Step, Trace, Usage

_METADATA_RECORD_TYPES = (
    *("system", "rate_limit_event", "tool_progress", "tool_use_summary", "auth_status", "summary", "progress"),
    *("attachment", "queue-operation", "last-prompt", "mode", "tools-used", "file-history-snapshot", "atis-latch"),
    *("api-request", "api-request-route", "api-request-shape", "api-request-blob"),
)
_SUBAGENT_TOOLS = ("Agent", "Task")
_INTERRUPTION_PREFIX = "[Request interrupted"
_AGENT_ID_KEYS = ("agentId", "agent_id", "parent_tool_use_id")
_INPUT_TOKEN_KEYS = ("inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")
_SESSION_METADATA_TYPES = ("summary", "file-history-snapshot", "custom-title", "ai-title", "tag", "permission-mode")


def has_only_session_metadata(records: list[Any]) -> bool:
    """Return True if `records` are those of a Claude Code session in which no message was sent."""
    for record in map(as_object, records):
        is_saved_metadata = "sessionId" in record and record.get("type") in _METADATA_RECORD_TYPES
        if not is_saved_metadata and record.get("type") not in _SESSION_METADATA_TYPES:
            return False
    return not has_embedded_call(records)


def _is_unfinished_subagent_call(step: Step) -> bool:
    if step.tool_name not in _SUBAGENT_TOOLS:
        return False
    return step.output is None or as_text(step.output).startswith(_INTERRUPTION_PREFIX)


class ClaudeStream(MessageReader):
    """A reader of Claude Code's events. The messages that a resumed session repeats are read only once."""

    name = "claude"
    from_cli = True
    closing_types = ("result",)

    def __init__(self) -> None:
        super().__init__()
        self._result_text: str | None = None
        self._has_messages = False
        self._turn_usage = Usage()
        """The sum of the usage in the `result` records, each of which ends one turn."""
        self._usage_by_message_id: dict[str, Usage] = {}
        # Claude Code's totals are cumulative within a session, across turns and resumptions.
        self._usage_by_session: dict[str, Usage] = {}
        self._cost_by_session: dict[str, float] = {}
        self._message_id = ""
        self._seen_response_keys: set[tuple[str, str]] = set()
        self._streamed_call_ids: set[str] = set()
        # A sub-agent is identified by its agent id in a session file, and by the id of its starting call in a stream.
        # `_id_sets_of_calling_agents` has the set of known ids of each sub-agent that reports tool calls.
        # `_recorded_agent_ids` has the ids of the sub-agents whose own records are in the transcript.
        self._id_sets_of_calling_agents: list[set[str]] = []
        self._recorded_agent_ids: set[str] = set()

    @classmethod
    def can_parse(cls, record: Record) -> bool:
        record_type = record.get("type")
        if record_type in ("assistant", "user"):
            return isinstance(record.get("message"), dict)
        return record_type in ("system", "result") and "subtype" in record

    @property
    def final_response(self) -> str:
        if self.failure:
            return ""
        return super().final_response if self._result_text is None else self._result_text

    def read_record(self, record: Record) -> bool:
        record_type = record.get("type")
        message = as_object(record.get("message"))
        # Keep the first `cwd`, which is the project directory. Later values change when the agent's shell runs `cd`.
        self.working_directory = self.working_directory or as_text(record.get("cwd"))
        self._has_messages |= record_type in ("system", "assistant", "user")
        if record_type == "system" and record.get("subtype") == "init":
            self.model = as_text(record.get("model"))
            self.is_truncated = True
        elif record_type == "assistant" and (record.get("is_api_error_message") or record.get("isApiErrorMessage")):
            text = " ".join(as_text(as_object(block).get("text")) for block in as_list(message.get("content")))
            self.failure = build_failure(text, record.get("api_error_status"))
            self.read_embedded_calls(message)
        elif record_type == "assistant":
            self._read_assistant_message(record, message)
        elif record_type == "user":
            self._read_user_message(record, message)
        elif record_type == "result":
            self._read_final_result(record)
        elif record_type == "cost-state":
            self._read_session_totals(record, record.get("totalCostUSD"))
        elif record_type == "stream_event":
            block = as_object(as_object(record.get("event")).get("content_block"))
            if as_text(block.get("type")).endswith("tool_use"):
                self._streamed_call_ids.add(as_text(block.get("id")))
        else:
            return self._read_other_record(record)
        return True

    def _read_other_record(self, record: Record) -> bool:
        step_count = len(self._steps)
        self.read_embedded_calls(record)
        data = as_object(record.get("data"))
        if data.get("type") == "agent_progress":
            self._recorded_agent_ids.add(as_text(data.get("agentId")))
        if as_count(as_object(record.get("usage")).get("tool_uses")):
            self._id_sets_of_calling_agents.append({as_text(record.get("task_id")), as_text(record.get("tool_use_id"))})
        return record.get("type") in _METADATA_RECORD_TYPES or len(self._steps) > step_count

    def _read_assistant_message(self, record: Record, message: Record) -> None:
        content = message.get("content")
        if not isinstance(content, str | list):
            self.reject("`message.content` should be a list of blocks")
        self.failure = None
        self._result_text = None
        for key in _AGENT_ID_KEYS:
            if record.get(key):
                self._recorded_agent_ids.add(as_text(record[key]))
        self._message_id = as_text(message.get("id"))
        self.read_blocks(content)
        self.has_ended_early = is_early_stop(message.get("stop_reason"))
        # Claude Code writes one record for each content block of a message, and each repeats the message's usage.
        # Count only the largest usage for each message id.
        usage = parse_api_usage(as_object(message.get("usage")))
        if usage:
            key = self._message_id or str(self._record_index)
            previous_usage = self._usage_by_message_id.get(key)
            if previous_usage is None:
                self._usage_by_message_id[key] = usage
                self.add_usage(usage)
            elif sum(usage) > sum(previous_usage):
                self._usage_by_message_id[key] = usage
                self.add_usage(usage.add(Usage(-previous_usage.input_tokens, -previous_usage.output_tokens)))

    def add_response(self, id_suffix: str, text: object, citations: object = None) -> None:
        response_key = self._message_id, as_text(text)
        if not self._message_id or response_key not in self._seen_response_keys:
            self._seen_response_keys.add(response_key)
            super().add_response(id_suffix, text, citations)

    def _read_user_message(self, record: Record, message: Record) -> None:
        content = message.get("content")
        self.read_non_assistant_content(content)
        for block in as_list(content):
            if isinstance(block, dict) and as_text(block.get("text")).startswith(_INTERRUPTION_PREFIX):
                self.has_ended_early = True
        tool_result = as_object(record.get("toolUseResult") or record.get("tool_use_result"))
        if tool_result.get("agentId") and tool_result.get("totalToolUseCount") != 0:
            call_ids = {as_text(as_object(block).get("tool_use_id")) for block in as_list(content)}
            self._id_sets_of_calling_agents.append({as_text(tool_result["agentId"]), *call_ids})

    def read_tool_use(self, block: Record, id_suffix: str) -> None:
        if not self.is_repeated_call(block.get("id"), block.get("name"), block.get("input")):
            super().read_tool_use(block, id_suffix)

    def complete_call(self, call_id: object, output: object, *, failed: bool = False) -> Step | None:
        step = self.get_call(call_id)
        if step and output is not None and step.output == output:
            return step
        return super().complete_call(call_id, output, failed=failed)

    def _read_session_totals(self, record: Record, cost_usd: object) -> None:
        """Update the totals from `modelUsage` in `record` and from `cost_usd`, which both include sub-agents."""
        # The records of a session file have no `session_id`, so they share the key "". Such a file has one running
        # total, even if it was forked from another session.
        session_id = as_text(record.get("session_id"))
        usage = Usage()
        for model_counts in map(as_object, as_object(record.get("modelUsage")).values()):
            input_tokens = sum(as_count(model_counts.get(key)) for key in _INPUT_TOKEN_KEYS)
            usage = usage.add(Usage(input_tokens, as_count(model_counts.get("outputTokens"))))
        self._usage_by_session[session_id] = max(usage, self._usage_by_session.get(session_id, usage), key=sum)
        total_usage = Usage()
        for session_usage in self._usage_by_session.values():
            total_usage = total_usage.add(session_usage)
        # In a stream, each message reports only part of its usage. Use the largest of three sums: over the sessions,
        # over the turns, and over the messages.
        total_usage = max(total_usage, self._turn_usage, self.usage or Usage(), key=sum)
        self.usage = total_usage if any(total_usage) else None
        cost = as_amount(cost_usd)
        if cost is not None:
            self._cost_by_session[session_id] = max(cost, self._cost_by_session.get(session_id, 0.0))
            self.cost_usd = sum(self._cost_by_session.values())

    def _read_final_result(self, result_record: Record) -> None:
        self._turn_usage = self._turn_usage.add(parse_api_usage(as_object(result_record.get("usage"))) or Usage())
        self._read_session_totals(result_record, result_record.get("total_cost_usd"))
        duration_ms = as_amount(result_record.get("duration_ms"))
        if duration_ms is not None:
            self.latency_ms = (self.latency_ms or 0.0) + duration_ms
        for denial in map(as_object, as_list(result_record.get("permission_denials"))):
            if self._has_messages and not self.get_call(denial.get("tool_use_id")):
                self.read_embedded_calls(denial)
        text = as_text(result_record.get("result"))
        if result_record.get("is_error") or as_text(result_record.get("subtype")).startswith("error"):
            reason = text or "; ".join(map(str, as_list(result_record.get("errors")))) or result_record.get("subtype")
            self.failure = build_failure(reason, result_record.get("api_error_status"))
            return
        if text.strip() != super().final_response.strip():
            super().add_response("result", text)
        # The model returns structured output through a tool call, so such a run has the stop reason `tool_use` although
        # it finished normally.
        stop_reason = None if "structured_output" in result_record else result_record.get("stop_reason")
        self.has_ended_early = is_early_stop(stop_reason) or is_early_stop(result_record.get("terminal_reason"))
        self.failure = None
        self._result_text = text or None

    def build_trace(self, trace_id: str, agent_name: str = "", workflow: str = "") -> Trace:
        if self._known_record_count and not self._has_messages:
            self.reject("a `result` record lists no tool calls; record with `--output-format stream-json --verbose`")
        recorded_agents = self._recorded_agent_ids - {""}
        self.has_unrecorded_calls |= any(map(recorded_agents.isdisjoint, self._id_sets_of_calling_agents))
        # Only a sub-agent's result links its agent id to the call that started it, and an unfinished sub-agent has no
        # result. So compare counts: calls are missing if there are more unlinked starting calls than `unlinked_agents`.
        unlinked_agents = recorded_agents.difference(*self._id_sets_of_calling_agents)
        unfinished_ids = {step.step_id for step in self._steps if _is_unfinished_subagent_call(step)}
        self.has_unrecorded_calls |= len(unfinished_ids.difference(*self._id_sets_of_calling_agents)) > len(
            unlinked_agents
        )
        self.has_unrecorded_calls |= not all(map(self.get_call, self._streamed_call_ids))
        return super().build_trace(trace_id, agent_name, workflow)
