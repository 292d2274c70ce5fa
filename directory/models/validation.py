"""Formatting pydantic validation errors, and the field types that the transcript, policy and report schemas share."""

from collections.abc import Callable, Iterable
from typing import Annotated, TypeVar

from pydantic import BaseModel, BeforeValidator, Field, GetPydanticSchema, ValidationError
from pydantic_core import ErrorDetails, core_schema

from directory.errors import InvalidInputError

_MAX_LISTED_ERRORS = 5
_MAX_KEY_LENGTH = 80
_MESSAGES_BY_ERROR_TYPE = {
    "missing": "is missing",
    "extra_forbidden": "unknown key",
    "tuple_type": "should be a list",
    "list_type": "should be a list",
    "model_type": "should be an object, such as {}",
    "dataclass_type": "should be an object, such as {}",
    "dict_type": "should be an object, such as {}",
}

ModelT = TypeVar("ModelT", bound=BaseModel)
ErrorDescriber = Callable[[ErrorDetails], str | None]


def to_printable_text(value: object) -> str:
    """Convert `value` to text that UTF-8 can encode. JSON strings and file names may contain lone surrogates."""
    text = str(value)
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def validate_model(model: type[ModelT], document: object) -> ModelT:
    """Return `document` as an instance of `model`, or raise `InvalidInputError` with the invalid fields."""
    try:
        return model.model_validate(document)
    except ValidationError as error:
        raise convert_validation_error(error) from None


def convert_validation_error(error: ValidationError, *, hint: str | None = None) -> InvalidInputError:
    """Return an `InvalidInputError` that describes `error`, with the invalid paths in `details["fields"]`."""
    field_paths = [format_field_path(error_details["loc"]) for error_details in error.errors()[:_MAX_LISTED_ERRORS]]
    return InvalidInputError(format_validation_error(error), hint=hint, details={"fields": field_paths})


def format_validation_error(error: ValidationError, describe: ErrorDescriber | None = None) -> str:
    """Format `error` as one line of `path: message` entries. Input values are omitted, since they may be secrets.

    `describe` may return a more specific message for an entry, or None for the default.
    """
    descriptions = []
    for error_details in error.errors(include_url=False)[:_MAX_LISTED_ERRORS]:
        message = describe(error_details) if describe else None
        if message is None:
            message = _get_default_message(error_details)
        path = format_field_path(error_details["loc"])
        descriptions.append(f"{path}: {message}" if path else message)
    omitted_count = error.error_count() - len(descriptions)
    if omitted_count:
        descriptions.append(f"and {omitted_count} more")
    return "; ".join(descriptions)


def format_field_path(location: Iterable[str | int]) -> str:
    """Format the keys and indexes of `location` as in `steps[0].type`. Keys are truncated and escaped."""
    formatted_components = []
    for component in location:
        if isinstance(component, int):
            formatted_components.append(f"[{component}]")
        elif component != "[key]":  # pydantic's marker for an error in the key, as opposed to its value.
            key = component[:_MAX_KEY_LENGTH]
            formatted_components.append(f".{key}" if key.isprintable() else f".{key!a}")
    return "".join(formatted_components).removeprefix(".")


def _get_default_message(error_details: ErrorDetails) -> str:
    if error_details["type"] == "is_instance_of":
        return "should be a list" if error_details["ctx"]["class"] == "list" else "should be an object"
    if error_details["type"] == "value_error":
        return str(error_details["ctx"]["error"])
    return _MESSAGES_BY_ERROR_TYPE.get(error_details["type"], error_details["msg"].removeprefix("Input "))


def _parse_flag(value: object) -> bool:
    if isinstance(value, str) and value:
        raise ValueError("write true or false, without quotes")
    return bool(value)


def _parse_schema_version(value: object) -> str:
    if value is not None and str(value).partition(".")[0] != "1":
        raise ValueError("only version 1 is supported")
    return "1"


# The first branch validates a non-empty string, the common case, without a call into Python.
_COERCED_STRING_SCHEMA = core_schema.union_schema(
    [
        core_schema.str_schema(strict=True, min_length=1),
        core_schema.no_info_plain_validator_function(to_printable_text),
    ],
    mode="left_to_right",
)

CoercedString = Annotated[
    str, GetPydanticSchema(lambda *_: _COERCED_STRING_SCHEMA, lambda *_: {"type": ["string", "number"]})
]
"""A string, such as a name, in an input file. Any other value is converted to text with `to_printable_text`."""
Count = Annotated[int, Field(strict=True, ge=0)]
UnquotedBool = Annotated[bool, BeforeValidator(_parse_flag)]
"""A boolean that rejects a non-empty string, such as "false"."""
SchemaVersion = Annotated[str, BeforeValidator(_parse_schema_version, json_schema_input_type=str | float | None)]
FalsyToListValidator = BeforeValidator(lambda value: value or [])
"""A validator that replaces null, or any other falsy value, with an empty list."""
FalsyToDictValidator = BeforeValidator(lambda value: value or {})
"""A validator that replaces null, or any other falsy value, with an empty dict."""
