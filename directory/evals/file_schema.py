"""The JSON Schema of an eval file, with which an editor can complete and check keys."""

from typing import Any

from directory.evals.parser import MAX_CASE_ID_LENGTH, NEGATABLE_ASSERTIONS

_TEXT_SCHEMA = {"type": ["string", "number", "boolean"], "minLength": 1}
_TEXT_MAP_SCHEMA = {
    "type": ["object", "null"],
    "additionalProperties": {"type": ["string", "number", "boolean", "null"]},
}
_LIMIT_SCHEMA = {"type": "number", "minimum": 0}

_ASSERTIONS: dict[str, tuple[dict[str, Any], str]] = {
    "equals": (_TEXT_SCHEMA, "The response is this text, apart from surrounding white space."),
    "contains": (_TEXT_SCHEMA, "The response contains this text."),
    "icontains": (_TEXT_SCHEMA, "The response contains this text, ignoring case."),
    "regex": (_TEXT_SCHEMA, "The response has a match of this Python regular expression."),
    "json_schema": ({"type": "object", "minProperties": 1}, "The response is JSON that satisfies this schema."),
    "calls": (_TEXT_SCHEMA, "The agent calls this tool, such as Read or Bash(git *)."),
    "max_cost_usd": (_LIMIT_SCHEMA, "The maximum cost of the run, in US dollars."),
    "max_tokens": (_LIMIT_SCHEMA, "The maximum sum of input and output tokens."),
    "max_latency_ms": (_LIMIT_SCHEMA, "The maximum duration of the run, in milliseconds."),
    "rubric": (_TEXT_SCHEMA, "A criterion that a model grades."),
}
"""The schema of each assertion's value, and the assertion's description, by assertion name."""


def build_eval_file_schema() -> dict[str, Any]:
    """Return the schema of `ID.eval.yaml`."""
    assertions = {name: {"description": description, **schema} for name, (schema, description) in _ASSERTIONS.items()}
    for name in NEGATABLE_ASSERTIONS:
        assertions[f"not_{name}"] = assertions[name] | {"description": f"The negation of {name}."}
    assertion_ref = {"$ref": "#/$defs/Assertion"}
    skip_ref = {"$ref": "#/$defs/Skip"}
    case_properties = {
        "id": {"description": "Unique in the file.", **_TEXT_SCHEMA, "maxLength": MAX_CASE_ID_LENGTH},
        "task": {"description": "What the agent is asked.", **_TEXT_SCHEMA},
        "variables": {"description": "Values for the profile's variables.", **_TEXT_MAP_SCHEMA},
        "files": {
            "description": "The text of each file in the working directory, by relative path.",
            **_TEXT_MAP_SCHEMA,
        },
        "expect": {"anyOf": [{"type": ["array", "null"], "items": assertion_ref}, assertion_ref]},
        "required": {"description": "Whether descendants must keep the case as it is.", "type": "boolean"},
        "inherit": {"description": "Whether descendants run the case.", "type": "boolean", "default": True},
    }
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "The eval cases of an agent profile",
        "type": ["object", "null"],
        "properties": {
            "version": {"enum": [1, "1"]},
            "cases": {"type": ["array", "null"], "items": {"$ref": "#/$defs/Case"}},
            "skip": {"anyOf": [{"type": ["array", "null"], "items": skip_ref}, skip_ref]},
        },
        "additionalProperties": False,
        "$defs": {
            "Case": {
                "type": "object",
                "properties": case_properties,
                "required": ["id", "task"],
                "additionalProperties": False,
            },
            "Assertion": {"type": "object", "properties": assertions, "additionalProperties": False},
            "Skip": {
                "description": "The reason for skipping each inherited case, by id; or an `id` and its `reason`.",
                "type": "object",
                "additionalProperties": _TEXT_SCHEMA,
                "dependentRequired": {"id": ["reason"]},
            },
        },
    }
