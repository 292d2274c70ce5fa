"""Lenient accessors for the JSON records of an agent run's log, and parsers for fields that model providers share."""

import re
from typing import Any, NamedTuple

from directory.models.validation import to_printable_text
from directory.transcripts.trace import Usage

Record = dict[str, Any]

_HTTP_STATUS = re.compile(r'(?:status|HTTP|API Error|"code")"?:? ?([45]\d\d)\b')
# The stop reasons of a finished response. Any other reason, such as `length`, `max_tokens`, `refusal` or one that a
# provider adds later, means that the response ended early.
_NORMAL_STOP_REASONS = frozenset({"stop", "end_turn", "stop_sequence", "complete", "completed", "eos", "eos_token"})
_STOP_REASON_KEYS = ("finish_reason", "stop_reason", "finishReason", "stopReason")
_UNFINISHED_STATUSES = ("incomplete", "in_progress", "queued", "failed", "cancelled")
# Anthropic's top-level token counts exclude the entries of `usage.iterations` that have these types.
_SEPARATE_ITERATION_TYPES = ("compaction", "advisor_message")


class ReportedFailure(NamedTuple):
    """The error message with which a program ended a run, and the HTTP status if it reported one."""

    message: str
    status: int | None = None


def as_object(value: object) -> Record:
    """Return `value` if it is a JSON object, and otherwise an empty one."""
    return value if isinstance(value, dict) else {}


def as_list(value: object) -> list[Any]:
    """Return `value` if it is a list, and otherwise an empty one."""
    return value if isinstance(value, list) else []


def as_text(value: object) -> str:
    """Return `value` if it is a string, and otherwise an empty one."""
    return value if isinstance(value, str) else ""


def as_amount(value: Any) -> float | None:
    """Return `value` as a float if it is a valid cost, duration or count (from 0 to 1e100), and otherwise None."""
    return float(value) if type(value) in (int, float) and 0 <= value <= 1e100 else None


def as_count(value: object) -> int:
    """Return `value` as a non-negative integer, or 0 if it is not a valid amount."""
    if type(value) is int and 0 <= value < 2**53:
        return value
    return int(as_amount(value) or 0) if value else 0


def build_failure(message: object, status: object = None) -> ReportedFailure:
    """Return the failure that `message` describes. Without `status`, the HTTP status is parsed from `message`."""
    text = as_text(message) or "the run failed with no error message"
    status_code = as_count(status)
    if status_code:
        return ReportedFailure(text, status_code)
    match = _HTTP_STATUS.search(text)
    return ReportedFailure(text, int(match[1]) if match else None)


def is_early_stop(reason: object) -> bool:
    """Return True if `reason`, a stop reason or a status, is set and does not mean a finished response."""
    return bool(reason) and str(reason).lower() not in _NORMAL_STOP_REASONS


def is_unfinished_response(record: Record) -> bool:
    """Return True if the message, choice or response `record` is marked as unfinished."""
    block_types = [as_object(block).get("type") for block in as_list(record.get("content"))]
    if record.get("refusal") or "refusal" in block_types or record.get("phase") == "commentary":
        return True
    if record.get("status") in _UNFINISHED_STATUSES or record.get("incomplete_details") or record.get("error"):
        return True
    # Use only the first key that is set. vLLM sets `finish_reason`, and puts the matched stop sequence in
    # `stop_reason`, which would be mistaken for an early stop.
    for key in _STOP_REASON_KEYS:
        if record.get(key):
            return is_early_stop(record[key])
    return False


def get_mcp_namespace(server_name: object) -> str | None:
    """Return the `tool_namespace` of a call to the MCP server `server_name`, if there is one."""
    return f"mcp__{to_printable_text(server_name)}" if server_name else None


def parse_api_usage(usage: Record) -> Usage | None:
    """Parse the `usage` of an OpenAI, Anthropic or Cohere response. Return None if it has no token counts."""
    usage = as_object(usage.get("tokens")) or usage
    reported_input = usage.get("input_tokens", usage.get("prompt_tokens"))
    reported_output = usage.get("output_tokens", usage.get("completion_tokens"))
    if reported_input is None and reported_output is None:
        return None
    # Anthropic counts cached tokens separately from the input; OpenAI includes them.
    cached_tokens = as_count(usage.get("cache_read_input_tokens")) + as_count(usage.get("cache_creation_input_tokens"))
    input_tokens = as_count(reported_input) + cached_tokens
    # Some providers count thinking tokens only in `total_tokens`. Count them as output.
    output_tokens = max(as_count(reported_output), as_count(usage.get("total_tokens")) - input_tokens)
    total_usage = Usage(input_tokens, output_tokens)
    for iteration in as_list(usage.get("iterations")):
        if as_object(iteration).get("type") in _SEPARATE_ITERATION_TYPES:
            total_usage = total_usage.add(parse_api_usage(iteration | {"iterations": None}) or Usage())
    return total_usage
