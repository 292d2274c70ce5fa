"""Expands OpenAI's `multi_tool_use.parallel`: a wrapper call whose argument `tool_uses` lists the actual calls."""

import json
from contextlib import suppress
from dataclasses import replace

from directory.errors import InvalidInputError
from directory.transcripts.records import as_object, as_text
from directory.transcripts.trace import Step

_WRAPPER_NAMESPACE = "multi_tool_use"
_WRAPPER_NAMES = frozenset({"multi_tool_use.parallel", "multi_tool_use_parallel", _WRAPPER_NAMESPACE})


def expand_parallel_calls(steps: list[Step]) -> list[Step]:
    """Return `steps` with each wrapper replaced by its calls. Raise `InvalidInputError` for a malformed wrapper."""
    expanded_steps = []
    pending_steps = steps[::-1]
    while pending_steps:
        step = pending_steps.pop()
        if _is_wrapper(step):
            pending_steps += reversed(_list_wrapped_calls(step))
        else:
            expanded_steps.append(step)
    return expanded_steps


def _is_wrapper(step: Step) -> bool:
    if step.tool_name == "parallel":  # An ordinary tool may have this name too.
        return step.tool_namespace == _WRAPPER_NAMESPACE or "tool_uses" in (step.arguments or step.text or "")
    return step.tool_name in _WRAPPER_NAMES


def _list_wrapped_calls(wrapper: Step) -> list[Step]:
    """Return the calls in `wrapper`, each with the status of `wrapper`.

    Only the last call gets `wrapper.output`, so that a policy's `unsafe_patterns` are searched in that text only once.
    """
    tool_uses = as_object(wrapper.arguments).get("tool_uses")
    if not isinstance(tool_uses, list) or not tool_uses:
        raise _make_wrapper_error(wrapper)
    calls = [_parse_tool_use(wrapper, index, tool_use) for index, tool_use in enumerate(tool_uses)]
    calls[-1] = replace(calls[-1], output=wrapper.output, error=wrapper.error, latency_ms=wrapper.latency_ms)
    return calls


def _parse_tool_use(wrapper: Step, index: int, tool_use: object) -> Step:
    fields = as_object(tool_use)
    namespace, _, tool_name = as_text(fields.get("recipient_name")).removeprefix("functions.").rpartition(".")
    arguments = fields.get("parameters")
    if fields.keys() == {"recipient_name"}:
        arguments = {}
    elif isinstance(arguments, str):
        with suppress(ValueError, RecursionError):
            arguments = json.loads(arguments)
    if not tool_name or not isinstance(arguments, dict):
        raise _make_wrapper_error(wrapper)
    return Step(
        f"{wrapper.step_id}.{index}",
        "tool_call",
        tool_name,
        arguments,
        status="error" if wrapper.failed else wrapper.status,
        tool_namespace=namespace or None,
        working_directory=wrapper.working_directory,
    )


def _make_wrapper_error(wrapper: Step) -> InvalidInputError:
    return InvalidInputError(
        f"the call {wrapper.step_id!r} is a `multi_tool_use.parallel` whose calls cannot be read: `tool_uses` should "
        "be a list of objects with `recipient_name` and `parameters`"
    )
