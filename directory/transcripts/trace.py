"""Trace v1: the steps (tool calls and model responses) of an agent's run, in a provider-neutral format.

A transcript is the log of a run in a provider's own format. The other modules of this package convert one to a trace.
"""

from dataclasses import dataclass, field, fields
from functools import cache
from typing import Annotated, Any, Literal, NamedTuple, NotRequired

from pydantic import Field, InstanceOf, StrictBool, StrictStr, TypeAdapter, ValidationError
from typing_extensions import TypedDict

from directory.models.validation import CoercedString, Count, SchemaVersion, convert_validation_error

# The upper bound keeps any sum of amounts finite.
Amount = Annotated[float, Field(strict=True, ge=0, le=1e100, allow_inf_nan=False)]
# Validate only the type, because validating the items would copy the dictionary.
JsonObject = InstanceOf[dict[str, Any]] | None
TraceNote = dict[str, str | int]
"""An anomaly in a transcript: its kind under `issue`, and the indexes that locate it. It quotes no text."""


@dataclass(slots=True, eq=False)
class Step:
    """A tool call or a model response."""

    step_id: CoercedString
    type: Literal["tool_call", "model_response"]
    tool_name: StrictStr | None = None
    arguments: JsonObject = None
    output: Any = None
    text: StrictStr | None = None
    error: StrictStr | None = None
    status: Literal["ok", "error"] | None = None
    latency_ms: Amount | None = None
    cost_usd: Amount | None = None
    input_tokens: Count | None = None
    output_tokens: Count | None = None
    citations: InstanceOf[list[Any]] | None = None
    requires_grounding: StrictBool = False
    metadata: JsonObject = None
    tool_namespace: StrictStr | None = None
    working_directory: StrictStr | None = None

    @property
    def failed(self) -> bool:
        return self.status == "error" if self.status else bool(self.error)

    def to_document(self) -> dict[str, Any]:
        """Return the fields that are set, as a step of trace v1."""
        values = {name: getattr(self, name) for name in _STEP_FIELD_NAMES}
        return {name: value for name, value in values.items() if value is not None}


_STEP_FIELD_NAMES = tuple(step_field.name for step_field in fields(Step))


class TraceTotals(TypedDict, total=False):
    """The totals and flags of a whole run, which belong to no single step."""

    latency_ms: Amount | None
    cost_usd: Amount | None
    tokens: Count | None
    failed: StrictBool
    from_cli: StrictBool
    has_unrecorded_calls: StrictBool
    has_unrecorded_usage: StrictBool
    stray_output: list[Any]
    notes: list[TraceNote]


class TraceDocument(TypedDict):
    """The steps of an agent's run, in chronological order."""

    schema_version: NotRequired[SchemaVersion]
    trace_id: CoercedString
    agent_name: CoercedString
    workflow: CoercedString
    source: NotRequired[Any]
    metadata: NotRequired[JsonObject]
    steps: list[Step]
    whole_run: NotRequired[TraceTotals]


class Usage(NamedTuple):
    """Token counts. `input_tokens` includes cached tokens."""

    input_tokens: int = 0
    output_tokens: int = 0

    def add(self, other: "Usage") -> "Usage":
        """Return the sum of these counts and `other`."""
        return Usage(self.input_tokens + other.input_tokens, self.output_tokens + other.output_tokens)


@dataclass(slots=True)
class Trace:
    """A run's steps and totals, parsed from trace v1 or converted from a transcript."""

    trace_id: str
    agent_name: str
    workflow: str
    steps: list[Step] = field(default_factory=list)
    failed: bool = False
    """Whether the run failed or was stopped, so that its steps are incomplete."""
    from_cli: bool = False
    """Whether an agent CLI produced the trace, so that its tool names can be looked up in `tools.registry`."""
    has_unrecorded_calls: bool = False
    """Whether calls were made that are not among the steps, such as those of a sub-agent."""
    has_unrecorded_usage: bool = False
    """Whether the totals omit the tokens and cost of the unrecorded calls."""
    notes: list[TraceNote] = field(default_factory=list)
    stray_output: list[Any] = field(default_factory=list)
    """Tool results that belong to no step. They are still searched for a policy's `unsafe_patterns`."""
    # Totals that a transcript reports for the whole run rather than for each step.
    latency_ms: float | None = None
    cost_usd: float | None = None
    tokens: int | None = None

    def to_document(self) -> dict[str, Any]:
        """Return the trace as a JSON-serializable trace v1, which `parse_trace` restores without loss."""
        return {
            "schema_version": "1",
            "trace_id": self.trace_id,
            "agent_name": self.agent_name,
            "workflow": self.workflow,
            "steps": [step.to_document() for step in self.steps],
            "whole_run": {key: getattr(self, key) for key in TraceTotals.__annotations__},
        }


@cache
def get_trace_adapter() -> TypeAdapter[TraceDocument]:
    """Return the validator of trace v1, which is built on first use."""
    return TypeAdapter(TraceDocument)


def parse_trace(document: object) -> Trace:
    """Parse `document` as trace v1, or raise `InvalidInputError` with the invalid fields."""
    validate = get_trace_adapter().validator.validate_python
    try:
        return _build_trace(validate(document))
    except ValidationError:
        # Retry with a normalized document. Normalizing takes as long as validating, and most traces do not need it.
        try:
            return _build_trace(validate(_normalize_document(document)))
        except ValidationError as error:
            raise convert_validation_error(error) from None


def try_parse_strict_trace(data: bytes) -> Trace | None:
    """Return the trace in `data`, or None unless it is trace v1 that is valid without `_normalize_document`.

    This parses and validates in one pass, which takes half the time of parsing the JSON for `parse_trace`.
    """
    if b'"steps"' not in data:
        return None
    try:
        return _build_trace(get_trace_adapter().validator.validate_json(data))
    except ValidationError:
        return None


def _build_trace(document: TraceDocument) -> Trace:
    totals = document.get("whole_run", {})
    return Trace(document["trace_id"], document["agent_name"], document["workflow"], document["steps"], **totals)


def _normalize_document(document: Any) -> Any:
    if not isinstance(document, dict) or not isinstance(document.get("steps"), list):
        return document
    steps = [_normalize_step(step) for step in document["steps"]]
    return {**document, "metadata": document.get("metadata") or None, "steps": steps}


def _normalize_step(step: Any) -> Any:
    """Return `step` with empty values set to None, non-string flags converted to bool, and 3.0 converted to 3."""
    if not isinstance(step, dict):
        return step
    step = step | {key: step.get(key) or None for key in ("arguments", "citations", "metadata")}
    requires_grounding = step.get("requires_grounding")
    # A non-empty string, such as "false", is left for validation to reject.
    if not requires_grounding or not isinstance(requires_grounding, str):
        step["requires_grounding"] = bool(requires_grounding)
    for key in ("input_tokens", "output_tokens"):
        if isinstance(step.get(key), float) and step[key].is_integer():
            step[key] = int(step[key])
    return step
