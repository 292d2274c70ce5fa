"""The reader of OpenAI Responses API items, either as separate records or in the `output` of whole responses.

The reader converts each tool call and each model response to a `Step`.
"""

from directory.models.validation import to_printable_text
from directory.transcripts.chat_apis import OpenAIChat
from directory.transcripts.records import Record, as_list, as_object, as_text, get_mcp_namespace

_IGNORED_ITEM_TYPES = (
    *("reasoning", "reasoning_deadline", "current_time_reminder", "item_reference", "compaction", "compaction_trigger"),
    *("mcp_list_tools", "mcp_approval_response", "additional_tools", "configuration_update", "context_compaction"),
)
# The item types that are tool calls although they do not end in `_call`.
_OTHER_CALL_TYPES = ("program", "mcp_approval_request")
_RESULT_KEYS = ("output", "outputs", "result", "results")
_NON_ARGUMENT_KEYS = frozenset({"type", "id", "call_id", "name", "status", "error", *_RESULT_KEYS})


class OpenAIResponses(OpenAIChat):
    """A reader of OpenAI Responses API items."""

    name = "openai-responses"

    @classmethod
    def can_parse(cls, record: Record) -> bool:
        item_type = as_text(record.get("type"))
        if (
            item_type in _OTHER_CALL_TYPES
            or record.get("object") == "response"
            or (item_type.endswith(("_call", "_call_output")) and item_type != "tool_call")
        ):
            return True
        block_types = [as_object(block).get("type") for block in as_list(record.get("content"))]
        return item_type == "reasoning" or "output_text" in block_types or "input_text" in block_types

    def read_record(self, record: Record) -> bool:
        item_type = as_text(record.get("type"))
        if item_type.endswith("_call") or item_type in _OTHER_CALL_TYPES:
            self.read_call_item(item_type, record)
        elif item_type.endswith("_output"):
            output = record.get("output", record.get("result"))
            self.complete_call(record.get("call_id") or record.get("id"), output, failed=_has_failed(record))
        elif item_type == "agent_message":
            self._unattributed_output.append(record.get("content"))
        elif "role" not in record and isinstance(record.get("output"), list):
            self.read_totals(record)
            for item in record["output"]:
                self.feed(item)
            self.last_response.append(record)
        elif item_type not in _IGNORED_ITEM_TYPES:
            return super().read_record(record)
        return True

    def read_call_item(self, item_type: str, item: Record) -> None:
        """Add the call `item`. A function call has a name and arguments. A built-in tool is named by `item_type`."""
        arguments = item.get("arguments")
        if arguments is None:
            other_fields = {key: value for key, value in item.items() if key not in _NON_ARGUMENT_KEYS}
            arguments = as_object(item.get("action")) or other_fields
        tool_name = item.get("action") if item_type == "multi_agent_call" else item.get("name")
        # If an MCP call needed approval, its `mcp_approval_request` item has already added a step. Reuse that step.
        step = self.get_call(item["approval_request_id"]) if item.get("approval_request_id") else None
        if step is None or step.tool_name != tool_name or step.step_id != item["approval_request_id"]:
            step = self.add_call(
                item.get("call_id") or item.get("id"), tool_name or item_type.removesuffix("_call"), arguments
            )
        else:
            step.step_id = to_printable_text(item.get("id") or step.step_id)
            self.set_arguments(step, arguments)
        step.tool_namespace = get_mcp_namespace(item.get("server_label")) or as_text(item.get("namespace")) or None
        step.output = next((item[key] for key in _RESULT_KEYS if item.get(key) is not None), None)
        if _has_failed(item):
            step.status = "error"
            step.error = str(item.get("error") or "") or None


def _has_failed(item: Record) -> bool:
    outcomes = [as_object(as_object(output).get("outcome")) for output in as_list(item.get("output"))]
    has_failed_command = any(outcome.get("exit_code") or outcome.get("type") == "timeout" for outcome in outcomes)
    return bool(item.get("error")) or item.get("status") == "failed" or has_failed_command
