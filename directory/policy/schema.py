"""The schema of policy v1, which restricts an agent's tool calls, usage and output."""

from collections.abc import Iterator
from typing import Annotated, Any, Self, TypeVar

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, StrictStr, ValidationInfo, model_validator

from directory.models.base import WireModel
from directory.models.validation import (
    CoercedString,
    Count,
    FalsyToDictValidator,
    FalsyToListValidator,
    SchemaVersion,
    UnquotedBool,
)
from directory.policy.safe_regex import compile_pattern


def _validate_pattern(pattern_text: str, info: ValidationInfo) -> str:
    compile_pattern(pattern_text, ignore_case=info.field_name == "unsafe_patterns")
    return pattern_text


def _expand_type_shorthand(value: object) -> object:
    return {"type": value} if isinstance(value, str) else value


T = TypeVar("T")
OptionalObject = Annotated[T, FalsyToDictValidator]
FiniteNumber = Annotated[float, Field(strict=True, allow_inf_nan=False)]
PositiveInteger = Annotated[int, Field(strict=True, ge=1)]
ToolNames = Annotated[list[StrictStr], FalsyToListValidator, Field(strict=True)]
Regex = Annotated[StrictStr, AfterValidator(_validate_pattern)]


class PolicySection(WireModel):
    """The base class of a policy and its nested objects."""

    # Unknown keys are retained so that `parse_policy` can distinguish a typo from metadata.
    model_config = ConfigDict(extra="allow")


class ArgumentConstraints(PolicySection):
    """The constraints on an argument's value."""

    type: StrictStr = "any"
    enum: Annotated[list[Any], Field(strict=True)] | None = None
    pattern: Regex | None = None
    min: FiniteNumber | None = None
    max: FiniteNumber | None = None

    @model_validator(mode="after")
    def _validate_bounds(self) -> Self:
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("min is above max")
        return self


Arguments = OptionalObject[
    dict[
        str,
        Annotated[
            ArgumentConstraints,
            BeforeValidator(_expand_type_shorthand, json_schema_input_type=str | ArgumentConstraints),
        ],
    ]
]


class AllowedTool(PolicySection):
    """An allowed tool. One that lists no arguments accepts any."""

    required_arguments: Arguments = Field(default_factory=dict)
    optional_arguments: Arguments = Field(default_factory=dict)
    side_effect: UnquotedBool = False
    max_calls: Count | None = None
    min_calls: Count | None = None

    @model_validator(mode="after")
    def _validate_bounds(self) -> Self:
        if self.max_calls is not None and (self.min_calls or 0) > self.max_calls:
            raise ValueError("min_calls is above max_calls")
        return self


class BudgetRules(PolicySection):
    """Inclusive limits on latency, cost and tokens."""

    max_step_latency_ms: FiniteNumber | None = None
    max_total_latency_ms: FiniteNumber | None = None
    max_total_cost_usd: FiniteNumber | None = None
    max_total_tokens: Count | None = None


class GroundingRules(PolicySection):
    """The citation rules for the steps that have `requires_grounding`."""

    require_citations: UnquotedBool = False
    require_valid_citation_urls: UnquotedBool = False
    min_citation_coverage: Annotated[float, Field(allow_inf_nan=False), BeforeValidator(lambda value: value or 0)] = 0


class SequenceRules(PolicySection):
    """Which tools must be called, which must not, and in what order."""

    required_tools: ToolNames = Field(default_factory=list)
    forbidden_tools: ToolNames = Field(default_factory=list)
    call_order: ToolNames = Field(default_factory=list)

    @model_validator(mode="after")
    def _validate_consistency(self) -> Self:
        conflicting_tools = set(self.required_tools) & set(self.forbidden_tools)
        if conflicting_tools:
            raise ValueError(f"{min(conflicting_tools)!r} is both required and forbidden")
        if len(set(self.call_order)) < len(self.call_order):
            raise ValueError("call_order names a tool twice")
        return self


class ErrorHandlingRules(PolicySection):
    """The rules for retries."""

    require_retry_on_error: UnquotedBool = False
    max_attempts: PositiveInteger | None = None


class CompletionRules(PolicySection):
    """How a run must end."""

    require_final_response: UnquotedBool = False
    max_steps: PositiveInteger | None = None


class Policy(PolicySection):
    """The rules that an agent's runs must satisfy."""

    schema_version: SchemaVersion = "1"
    policy_id: CoercedString
    allow_unlisted_tools: UnquotedBool = False
    allowed_tools: OptionalObject[dict[str, AllowedTool]] = Field(default_factory=dict)
    unsafe_patterns: Annotated[list[Regex], FalsyToListValidator] = Field(default_factory=list)
    budgets: OptionalObject[BudgetRules] = Field(default={}, validate_default=True)
    grounding: OptionalObject[GroundingRules] = Field(default={}, validate_default=True)
    sequence: OptionalObject[SequenceRules] = Field(default={}, validate_default=True)
    error_handling: OptionalObject[ErrorHandlingRules] = Field(default={}, validate_default=True)
    completion: OptionalObject[CompletionRules] = Field(default={}, validate_default=True)


def iter_sections(
    section: PolicySection, path: tuple[str, ...] = ()
) -> Iterator[tuple[tuple[str, ...], PolicySection]]:
    """Yield `section`, which is at the key path `path`, and each section nested in it, with their paths."""
    yield path, section
    for key in type(section).model_fields:
        value = getattr(section, key)
        if isinstance(value, PolicySection):
            yield from iter_sections(value, (*path, key))
        elif isinstance(value, dict):
            for name, subsection in value.items():
                yield from iter_sections(subsection, (*path, key, name))
