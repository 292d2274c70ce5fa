"""Finds the tool calls at any depth of a record (a JSON object in an agent run's log) whose type is not known."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

_NAME_KEYS = ("name", "tool_name", "toolName", "tool")
_ARGUMENT_KEYS = ("input", "arguments", "args", "tool_input", "toolInput", "toolArgs")
_ID_KEYS = ("tool_use_id", "toolUseID", "toolUseId", "toolCallId", "tool_id", "call_id", "id")
_CALL_KEYS = ("tool_calls", "toolCalls", "function_call", "functionCall", "toolUse", "toolInvocations")
_CALL_TYPE = re.compile(r"(?:tool[_-]?(?:use|call|invocation)|_call|command_execution)$", re.IGNORECASE)
_POSSIBLE_CALL_TYPE = re.compile(r"tool|call|function|^$", re.IGNORECASE)


class EmbeddedCall(NamedTuple):
    """A tool call within a record. `name` is None if the object looks like a call but has an unsupported shape."""

    call_id: object
    name: str | None
    arguments: object
    server_name: object = None


def iter_embedded_calls(value: object) -> Iterator[EmbeddedCall]:
    """Yield each object within `value` that is a tool call, in document order."""
    pending_values = [value]
    while pending_values:
        current_value = pending_values.pop()
        if isinstance(current_value, list):
            pending_values += reversed(current_value)
        elif isinstance(current_value, dict):
            if call := _parse_call(current_value):
                yield call
            else:
                pending_values += reversed(current_value.values())


def has_embedded_call(value: object) -> bool:
    """Return True if any object within `value` is a tool call."""
    return any(iter_embedded_calls(value))


def is_possible_call_type(block_type: str) -> bool:
    """Return True if a content block of the unknown type `block_type`, which may be empty, could be a tool call."""
    return bool(_POSSIBLE_CALL_TYPE.search(block_type))


def _parse_call(record: dict[str, Any]) -> EmbeddedCall | None:
    name_key = next((key for key in _NAME_KEYS if isinstance(record.get(key), str)), None)
    # An object with `name` and `parameters` is a tool definition, not a call. With any other key of `_NAME_KEYS`,
    # `parameters` contains a call's arguments.
    argument_keys = _ARGUMENT_KEYS if name_key == "name" else (*_ARGUMENT_KEYS, "parameters")
    argument_key = next((key for key in argument_keys if key in record), None)
    record_type = record.get("type")
    has_call_type = isinstance(record_type, str) and bool(_CALL_TYPE.search(record_type))
    if name_key and (argument_key or has_call_type):
        call_id = next((record[key] for key in _ID_KEYS if record.get(key)), None)
        server_name = record.get("server_name") or record.get("server_label") or record.get("mcpServerName")
        return EmbeddedCall(call_id, record[name_key], record.get(argument_key or ""), server_name)
    if has_call_type or any(isinstance(record.get(key), dict | list) and record[key] for key in _CALL_KEYS):
        return EmbeddedCall(None, None, None)
    return None
