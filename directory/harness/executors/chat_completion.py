"""Parsing of the response of an OpenAI-compatible chat endpoint."""

import json
from typing import Any, NamedTuple

from directory.harness.run_failure import MAX_EXCERPT_LENGTH, make_agent_failure

# Compatible servers use different names for a normal stop. Any other finish reason means truncation.
_NORMAL_FINISH_REASONS = frozenset({"", "stop", "stop_sequence", "eos", "eos_token", "end_turn", "complete"})


class ToolCall(NamedTuple):
    name: str
    arguments: dict[str, Any]


class ChatCompletion(NamedTuple):
    """The first choice of a chat completion. `error` is set if its text is not a complete result."""

    text: str
    finish_reason: str
    tool_calls: list[ToolCall]
    input_tokens: int | None
    output_tokens: int | None
    error: str | None
    is_refusal: bool


def parse_completion(content: bytes) -> ChatCompletion:
    """Parse the response body `content`, or raise `RunFailure` if it is not a chat completion."""
    try:
        document = json.loads(content)
        choice = document["choices"][0]
        message = choice.get("message") or {}
        content_parts = message.get("content") or []
        if isinstance(content_parts, str):
            content_parts = [{"text": content_parts}]
        text = "".join(part.get("text", "") for part in content_parts)
        refusal = message.get("refusal") or "".join(part.get("refusal", "") for part in content_parts)
        finish_reason = (choice.get("finish_reason") or "").lower()
        tool_calls = _parse_tool_calls(message)
        usage = document.get("usage") or {}
        error = _describe_incomplete_result(
            finish_reason, refusal, choice.get("error") or document.get("error"), tool_calls
        )
        input_tokens = usage.get("prompt_tokens")
        output_tokens = _count_output_tokens(usage)
        return ChatCompletion(text, finish_reason, tool_calls, input_tokens, output_tokens, error, bool(refusal))
    except (ValueError, LookupError, TypeError, AttributeError):
        excerpt = content[:500].decode(errors="replace")
        raise make_agent_failure(f"The endpoint's response is not a chat completion: {excerpt}") from None


def _parse_tool_calls(message: dict[str, Any]) -> list[ToolCall]:
    functions = [call.get("function") or call["custom"] for call in message.get("tool_calls") or ()]
    if message.get("function_call"):
        functions.append(message["function_call"])
    tool_calls = []
    for function in functions:
        arguments = function.get("arguments", function.get("input"))
        tool_calls.append(ToolCall(function["name"], _parse_arguments(arguments)))
    return tool_calls


def _parse_arguments(arguments: Any) -> dict[str, Any]:
    try:
        parsed_arguments = json.loads(arguments) if isinstance(arguments, str) else arguments
    except ValueError:
        parsed_arguments = None
    return parsed_arguments if isinstance(parsed_arguments, dict) else {"input": arguments}


def _count_output_tokens(usage: dict[str, Any]) -> int | None:
    """Count reasoning tokens as output, even if the provider reports them only in `total_tokens`."""
    completion_tokens: int | None = usage.get("completion_tokens")
    if usage.get("total_tokens") is None or usage.get("prompt_tokens") is None:
        return completion_tokens
    return max(completion_tokens or 0, int(usage["total_tokens"] - usage["prompt_tokens"]))


def _describe_incomplete_result(finish_reason: str, refusal: str, error: Any, tool_calls: list[ToolCall]) -> str | None:
    if error:
        detail = error.get("message", error) if isinstance(error, dict) else error
        return f"The endpoint reported an error: {str(detail)[:MAX_EXCERPT_LENGTH]}"
    if refusal:
        return f"The model refused: {refusal[:MAX_EXCERPT_LENGTH]}"
    if tool_calls:
        names = ", ".join(call.name for call in tool_calls)
        return f"The model called {names}, and chat runs no tools. The calls are in trace.json."
    if finish_reason not in _NORMAL_FINISH_REASONS:
        return f"The endpoint truncated the response ({finish_reason}). The partial text is in trace.json."
    return None
