"""The reader of the session files ("rollouts") that Codex saves under `~/.codex/sessions`.

A `response_item` record contains an item that the model sent or received. An `event_msg` record contains a display
item: what Codex showed to the user. A script call is a tool call made by a script that the model ran with the `exec`
tool. A script call appears only as a display item.
"""

import re
from typing import ClassVar

from directory.transcripts.embedded import has_embedded_call
from directory.transcripts.openai_responses import OpenAIResponses
from directory.transcripts.records import Record, as_list, as_object, as_text, build_failure, parse_api_usage
from directory.transcripts.trace import Step, Trace

_METADATA_RECORD_TYPES = (
    *("compacted", "world_state", "retained_context", "token_usage_record", "security_risk_score"),
    *("dynamic_tools_updated", "inter_agent_communication", "inter_agent_communication_metadata"),
)
# These display items are not calls, or are calls of tools that OpenAI hosts, which always have a `response_item`.
_IGNORED_DISPLAY_TYPES = (
    *("UserMessage", "AgentMessage", "Reasoning", "Plan", "HookPrompt", "FunctionCallOutput", "ContextCompaction"),
    *("EnteredReviewMode", "ExitedReviewMode", "WebSearch", "ImageGeneration"),
)
_ITEM_TYPES_BY_EVENT_TYPE = {
    "exec_command_end": "CommandExecution",
    "patch_apply_end": "FileChange",
    "mcp_tool_call_end": "McpToolCall",
    "view_image_tool_call": "ImageView",
    "dynamic_tool_call_request": "DynamicToolCall",
    "dynamic_tool_call_response": "DynamicToolCall",
}
_FAILED_COMMAND = re.compile(r'^(?:Process exited with code|Exit code:) -?[1-9]|"metadata":\{"exit_code":-?[1-9]', re.M)
_SPAWNED_AGENT_ID = re.compile(r'"agent_id": ?"([^"]+)"')


class CodexSession(OpenAIResponses):
    """A reader of one Codex thread (conversation). A sub-agent is a thread with a file of its own."""

    name = "codex-session"
    from_cli = True
    totals_include_subagents = False
    _TOOL_NAMES_BY_ITEM_TYPE: ClassVar = {
        "CommandExecution": "exec_command",
        "FileChange": "apply_patch",
        "ImageView": "view_image",
    }
    _TOOL_NAMES_BY_EXTENSION: ClassVar = {"web.search": "web_search", "image_gen.generation": "image_generation"}

    def __init__(self) -> None:
        super().__init__()
        self._are_script_calls_recorded = False
        self._calls_from_events: dict[str, Step] = {}
        self._spawn_calls: list[Step] = []

    @classmethod
    def can_parse(cls, record: Record) -> bool:
        if record.get("type") in ("session_meta", "response_item", "event_msg", "turn_context"):
            return isinstance(record.get("payload"), dict)
        # Early versions of Codex wrote a header with `id` and `timestamp`, `state` records, and items with no `payload`
        # wrapper.
        return record.get("record_type") == "state" or record.keys() - {"git", "instructions"} == {"id", "timestamp"}

    def read_record(self, record: Record) -> bool:
        record_type = record.get("type")
        payload = as_object(record.get("payload"))
        if record_type == "response_item":
            self._read_response_item(payload)
        elif record_type == "event_msg":
            self._read_event(payload)
        elif record_type in ("session_meta", "turn_context"):
            self._read_settings(payload)
        elif "payload" in record:
            return record_type in _METADATA_RECORD_TYPES
        elif not self.can_parse(record):
            self._read_response_item(record)
        return True

    def _read_settings(self, settings: Record) -> None:
        self.working_directory = as_text(settings.get("cwd")) or self.working_directory
        self.model = as_text(settings.get("model")) or self.model
        self._are_script_calls_recorded |= settings.get("history_mode") == "paginated"
        # `history_base` means that the start of this thread is in another file, whose calls are not read.
        self.has_unrecorded_calls |= bool(settings.get("history_base"))

    def _read_response_item(self, item: Record) -> None:
        if item.get("type") == "ghost_snapshot":
            return
        super().read_record(item)
        step = self.get_call(item.get("call_id"))
        if step is None or not as_text(item.get("type")).endswith("_output"):
            return
        output = as_text(item.get("output"))
        # Search only the text before "Output:", because the command's own output could contain a false exit code.
        if _FAILED_COMMAND.search(output.partition("\nOutput:")[0]):
            step.status = "error"
        agent_id_match = _SPAWNED_AGENT_ID.search(output)
        if step.tool_name == "spawn_agent" and agent_id_match:
            self.unread_subagents[agent_id_match[1]] = step

    def read_call_item(self, item_type: str, item: Record) -> None:
        duplicate_step = self._calls_from_events.pop(as_text(item.get("call_id")), None)
        if duplicate_step:
            self._steps.remove(duplicate_step)
        super().read_call_item(item_type, item)
        if item.get("name") == "exec" and not self._are_script_calls_recorded:
            self.has_unrecorded_calls = True
        elif item.get("name") == "spawn_agent":
            self._spawn_calls.append(self._steps[-1])

    def _read_event(self, event: Record) -> None:
        event_type = as_text(event.get("type"))
        if event_type == "item_completed":
            item = as_object(event.get("item"))
            self._read_display_item(as_text(item.get("type")), item.get("id"), item)
        elif event_type in _ITEM_TYPES_BY_EVENT_TYPE:
            item = event | as_object(event.get("invocation"))
            call_id = event.get("call_id") or event.get("callId")
            self._read_display_item(_ITEM_TYPES_BY_EVENT_TYPE[event_type], call_id, item)
        elif event_type == "sub_agent_activity":
            self._read_display_item("SubAgentActivity", event.get("event_id"), event)
        elif event_type == "token_count":
            total_usage = parse_api_usage(as_object(as_object(event.get("info")).get("total_token_usage")))
            if total_usage and sum(total_usage) > sum(self.usage or ()):
                self.usage = total_usage
        elif event_type in ("task_started", "turn_aborted"):
            self.has_ended_early = True
        elif event_type == "task_complete":
            error = as_object(event.get("error"))
            self.failure = build_failure(error.get("message")) if error else None
            self.has_ended_early = False
        elif event_type == "guardian_assessment":
            pass  # This event is Codex's review of a call. The call itself has a separate record.
        elif not self.get_call(event.get("call_id")) and has_embedded_call(event):
            self.reject("the event has an unknown type, and may be a tool call")

    def _read_display_item(self, item_type: str, call_id: object, item: Record) -> None:
        """Set the status of the call `call_id` from `item`. Add that call if the model did not make it directly."""
        if item_type in _IGNORED_DISPLAY_TYPES or item.get("source") == "user_shell":
            return
        step = self.get_call(call_id)
        if item_type == "SubAgentActivity":
            if item.get("kind") == "started":
                self.unread_subagents[as_text(item.get("agent_thread_id"))] = step
            return
        if step is None or step.step_id in self._calls_from_events:
            step = self._add_script_call(item_type, call_id, item)
        if item.get("status") in ("failed", "declined") or item.get("exit_code") or item.get("success") is False:
            step.status = "error"
        if item.get("tool") == "spawn_agent":
            for thread_id in as_list(item.get("receiver_thread_ids")):
                self.unread_subagents[as_text(thread_id)] = step

    def _add_script_call(self, item_type: str, call_id: object, item: Record) -> Step:
        tool_name = self._TOOL_NAMES_BY_ITEM_TYPE.get(item_type) or as_text(item.get("tool"))
        if item_type == "McpToolCall":
            tool_name = f"mcp__{item.get('server')}__{tool_name}"
        elif item_type == "Extension":
            extension = as_text(item.get("kind"))
            tool_name = self._TOOL_NAMES_BY_EXTENSION.get(extension, extension)
        if not tool_name:
            self.reject("the item has an unknown type, and may be a tool call")

        arguments = item.get("arguments")
        if item_type == "FileChange":
            changes = as_object(item.get("changes"))
            arguments = {"changes": [{**as_object(change), "path": path} for path, change in changes.items()]}
        elif arguments is None:
            arguments = {key: item[key] for key in ("command", "path", "query", "action", "prompt") if key in item}
        step = self.get_call(call_id)
        # Two events may describe one call, but an id that is used again with other arguments is another call.
        if step and self.is_repeated_call(call_id, tool_name, arguments):
            return step
        step = self.add_call(call_id, tool_name, arguments)
        step.output = item.get("aggregated_output", item.get("result"))
        self._calls_from_events[step.step_id] = step
        return step

    def build_trace(self, trace_id: str, agent_name: str = "", workflow: str = "") -> Trace:
        calls_with_thread = {*self.unread_subagents.values(), *self.merged_subagent_calls}
        self.has_unrecorded_calls |= any(
            step.output is not None and step not in calls_with_thread for step in self._spawn_calls
        )
        return super().build_trace(trace_id, agent_name, workflow)
