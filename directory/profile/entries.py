"""The top-level keys of a frontmatter, with their values as written and their spans in the file."""

import math
import re
from typing import Any, NamedTuple

_JSON_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,17})(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_BOOLEANS = {"true": True, "True": True, "TRUE": True, "false": False, "False": False, "FALSE": False}


class PlainScalar(str):
    """A YAML scalar without quotes. Profile fields parse it as a string, so `name: no` is not a boolean."""


class FrontmatterEntry(NamedTuple):
    """One top-level key. `text[start:end]` is the key with its value, which begins at `value_start`."""

    key: str
    value: Any
    line: int
    start: int
    value_start: int
    end: int
    is_repaired: bool
    """Whether the value is invalid YAML because it lacks quotes, and the parser read it as a string anyway."""


def to_json_value(value: Any) -> Any:
    """Convert each `PlainScalar` in `value` to a boolean or a number if it is one in JSON, and otherwise to a `str`."""
    if isinstance(value, dict):
        return {key: to_json_value(item) for key, item in value.items()}
    if isinstance(value, list):
        return [to_json_value(item) for item in value]
    if not isinstance(value, PlainScalar):
        return value
    number_match = _JSON_NUMBER.fullmatch(value)
    if number_match:
        if not number_match.lastindex:
            return int(value)
        if math.isfinite(float(value)):
            return float(value)
    return _BOOLEANS.get(value, str(value))
