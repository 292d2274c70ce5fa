"""The `json_schema` assertion.

This module never fetches a remote schema. It imports `jsonschema` only when an eval case uses the assertion.
"""

import json
import re
import time
from collections.abc import Callable, Iterator
from datetime import datetime
from functools import partial
from typing import Any, NoReturn

from directory.policy.safe_regex import PatternSearcher, PatternSet, PatternTimeoutError, compile_pattern
from directory.text.formatting import quote_for_message
from directory.text.similarity import find_similar_words

_REFERENCE_KEYS = ("$ref", "$dynamicRef", "$recursiveRef")
_MAX_MESSAGE_LENGTH = 200
_MAX_VALIDATION_SECONDS = 3.0
PATTERN_TIMEOUT_MESSAGE = "the pattern timed out; rewrite it without nested or unbounded quantifiers"
# Standard keywords, and two annotations of OpenAPI, that have no entry in a validator's `VALIDATORS`.
_KEYWORDS_WITHOUT_VALIDATOR = frozenset(
    {"$anchor", "$comment", "$defs", "$dynamicAnchor", "$id", "$recursiveAnchor", "$schema", "$vocabulary", "id"}
    | {"contentEncoding", "contentMediaType", "contentSchema", "default", "definitions", "deprecated", "description"}
    | {"else", "examples", "exclusiveMaximum", "exclusiveMinimum", "maxContains", "minContains", "readOnly", "then"}
    | {"title", "writeOnly", "discriminator", "example"}
)
# These formats are checked here, because `jsonschema` accepts any text for a format whose optional dependency is not
# installed.
_TIME_PATTERN = r"\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:\d\d)"
_FORMAT_PATTERNS = {
    "date-time": re.compile(rf"\d{{4}}-\d\d-\d\dT{_TIME_PATTERN}", re.ASCII | re.IGNORECASE),
    "time": re.compile(_TIME_PATTERN, re.ASCII | re.IGNORECASE),
    "uri": re.compile(r"[A-Za-z][A-Za-z0-9+.-]*:[\w.~:/?#\[\]@!$&'()*+,;=%-]*", re.ASCII),
}


class UncheckableSchemaError(Exception):
    """A response could not be compared with a schema."""


def validate_schema(schema: Any) -> None:
    """Raise `ValueError` unless `schema` is a valid JSON Schema that has only local references (`#/...`)."""
    if not isinstance(schema, dict) or not schema:
        raise ValueError("must be a schema written as a map, such as {type: object}")
    for json_object in _iter_objects(schema):
        for reference in map(json_object.get, _REFERENCE_KEYS):
            if isinstance(reference, str) and not reference.startswith("#"):
                raise ValueError(f"may contain only local references (#/...), got {quote_for_message(reference)}")
    if not isinstance(schema.get("$schema", ""), str):
        raise ValueError("is not a valid schema: $schema must be a URI")
    validator_class = _get_validator_class(schema)
    _check_against_metaschema(schema, validator_class)
    _reject_unknown_keywords(schema, validator_class)


def _check_against_metaschema(schema: Any, validator_class: Any) -> None:
    from jsonschema import SchemaError

    try:
        validator_class.check_schema(schema)
    except SchemaError as error:
        raise ValueError(f"is not a valid schema: {error.message[:_MAX_MESSAGE_LENGTH]}") from None


def _reject_unknown_keywords(schema: Any, validator_class: Any) -> None:
    """Raise `ValueError` for a keyword that validation would ignore, unless it is an extension such as `x-name`."""
    keywords = sorted({*validator_class.VALIDATORS, *_KEYWORDS_WITHOUT_VALIDATOR})
    for subschema in _list_subschemas(schema, validator_class):
        for key in subschema:
            if key not in keywords and not key.startswith("x-"):
                suggestions = find_similar_words(key, keywords)
                hint = f"did you mean {suggestions[0]}?" if suggestions else "a field's name goes under properties"
                raise ValueError(f"has {quote_for_message(key)}, which is not a keyword and checks nothing; {hint}")


def _list_subschemas(schema: Any, validator_class: Any) -> list[dict[str, Any]]:
    """Return `schema` and each object that is nested in it as a schema, or that one of its references points to.

    Raise `ValueError` if a reference points to an invalid schema, or if a subschema names another dialect.
    """
    from referencing import Registry
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import specification_with

    specification = specification_with(validator_class.META_SCHEMA["$schema"])
    subschemas_by_id: dict[int, dict[str, Any]] = {}
    pending_schemas = [(schema, Registry[Any]().resolver_with_root(specification.create_resource(schema)))]
    references: list[tuple[str, Any]] = []
    while pending_schemas or references:
        if pending_schemas:
            subschema, resolver = pending_schemas.pop()
        else:
            reference, resolver = references.pop()
            try:
                resolved_reference = resolver.lookup(reference)
            except Unresolvable:
                continue  # Skip an unresolvable reference. Validation reports the reference if it is followed.
            subschema = resolved_reference.contents
            resolver = resolved_reference.resolver
            if id(subschema) not in subschemas_by_id:
                _check_against_metaschema(subschema, validator_class)
        if not isinstance(subschema, dict) or id(subschema) in subschemas_by_id:
            continue
        if _get_validator_class(subschema, validator_class) is not validator_class:
            raise ValueError("may use only one dialect, but a subschema has another $schema")
        subschemas_by_id[id(subschema)] = subschema
        references += [(subschema[key], resolver) for key in _REFERENCE_KEYS if isinstance(subschema.get(key), str)]
        for child in specification.subresources_of(subschema):
            if isinstance(child, dict):
                pending_schemas.append((child, resolver.in_subresource(specification.create_resource(child))))
    return list(subschemas_by_id.values())


def find_schema_violation(schema: Any, response: str) -> str | None:
    """Return why `response` is not a JSON document that satisfies `schema`, or None if it is one."""
    from referencing.exceptions import Unresolvable

    try:
        document = json.loads(response, parse_constant=_reject_constant)
    except ValueError as error:
        return f"the response is not JSON: {error}"
    except RecursionError:
        raise UncheckableSchemaError("the response is nested too deeply") from None
    try:
        violation = next(_build_validator(schema, document).iter_errors(document), None)
    except PatternTimeoutError:
        raise UncheckableSchemaError(PATTERN_TIMEOUT_MESSAGE) from None
    except (Unresolvable, RecursionError, ValueError, ArithmeticError) as error:
        raise UncheckableSchemaError(f"{type(error).__name__}: {str(error)[:_MAX_MESSAGE_LENGTH]}") from None
    if violation is None:
        return None
    # The error message of `additionalProperties` ends with the patterns of `patternProperties`. Omit them, because
    # `_expand_patterns` has rewritten them.
    message = re.sub(" any of the regexes: .*", " any key of patternProperties", violation.message)
    return f"{violation.json_path}: {message[:_MAX_MESSAGE_LENGTH]}"


def _build_validator(schema: Any, document: Any) -> Any:
    """Return a validator of `schema` whose regex searches share one time limit.

    The validator must be used only on `document`, because `patternProperties` is expanded to the property names of
    `document`.
    """
    from jsonschema import validators
    from referencing import Registry

    base_class = _get_validator_class(schema)
    searcher = PatternSearcher()
    property_names = list({key for json_object in _iter_objects(document) for key in json_object})
    # Copy through JSON, because `deepcopy` would keep shared objects shared, and the loop below edits them in place.
    schema = json.loads(json.dumps(schema))
    for subschema in _list_subschemas(schema, base_class):
        # On entering a subschema that has `$schema`, `jsonschema` would switch back to the unextended validator.
        subschema.pop("$schema", None)
        if "patternProperties" in subschema:
            subschema["patternProperties"] = _expand_patterns(subschema["patternProperties"], property_names, searcher)
    keyword_functions: dict[str, Any] = {"pattern": partial(_check_pattern, searcher), "format": _check_format}
    deadline = time.thread_time() + _MAX_VALIDATION_SECONDS
    for keyword in base_class.VALIDATORS.keys() & _REFERENCE_KEYS:
        keyword_functions[keyword] = partial(_follow_reference, base_class.VALIDATORS[keyword], deadline)
    validator_class = validators.extend(base_class, keyword_functions)  # type: ignore[no-untyped-call]
    # With an empty registry, a reference to another document is an error and causes no network request.
    return validator_class(schema, registry=Registry(), format_checker=validator_class.FORMAT_CHECKER)


def _expand_patterns(
    schemas_by_pattern: dict[str, Any], property_names: list[str], searcher: PatternSearcher
) -> dict[str, Any]:
    """Replace each pattern of `patternProperties` with an alternation of the `property_names` that it matches.

    `jsonschema` runs these patterns with no timeout, also for `additionalProperties` and `unevaluatedProperties`.
    An alternation of literals cannot backtrack.
    """
    expanded_schemas = {}
    for pattern_index, (pattern, subschema) in enumerate(schemas_by_pattern.items()):
        matches = searcher.find_matches(PatternSet([compile_pattern(pattern)]), property_names)
        alternation = (
            "|".join(re.escape(property_names[name_index]) for name_index, _ in matches) if matches else "(?!)"
        )
        # The regex comment keeps two patterns that match the same names distinct.
        expanded_schemas[rf"\A(?:{alternation})\Z(?#{pattern_index})"] = subschema
    return expanded_schemas


def _get_validator_class(schema: Any, default: Any = None) -> Any:
    from jsonschema import Draft202012Validator, validators

    return validators.validator_for(schema, default=default or Draft202012Validator)


def _iter_objects(value: Any) -> Iterator[dict[str, Any]]:
    """Yield each object at any depth of the JSON `value`."""
    pending_values = [value]
    while pending_values:
        item = pending_values.pop()
        if isinstance(item, list):
            pending_values += item
        elif isinstance(item, dict):
            yield item
            pending_values += item.values()


def _reject_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON value")


def _follow_reference(
    keyword_function: Callable[..., Iterator[Exception]], deadline: float, *arguments: Any
) -> Iterator[Exception]:
    """Call `keyword_function`, or raise `UncheckableSchemaError` if the thread's CPU time is past `deadline`.

    The deadline is needed because references can make validation take exponential time, as when each schema in a
    sequence refers to the next one twice.
    """
    if time.thread_time() > deadline:
        raise UncheckableSchemaError("validation timed out; the schema follows too many references")
    return keyword_function(*arguments)


def _check_pattern(
    searcher: PatternSearcher, validator: Any, pattern: str, instance: Any, schema: Any
) -> Iterator[Exception]:
    """Implement the `pattern` keyword with a timeout."""
    from jsonschema import ValidationError

    if isinstance(instance, str) and not searcher.find_matches(PatternSet([compile_pattern(pattern)]), [instance]):
        yield ValidationError(f"{instance!r} does not match {pattern!r}")


def _check_format(validator: Any, format_name: str, instance: Any, schema: Any) -> Iterator[Exception]:
    """Implement the `format` keyword, raising `UncheckableSchemaError` for a string whose format has no checker."""
    from jsonschema import ValidationError

    if not isinstance(instance, str):
        return
    if format_name in _FORMAT_PATTERNS:
        is_valid = _matches_format(format_name, instance)
    elif format_name in validator.format_checker.checkers:
        is_valid = validator.format_checker.conforms(instance, format_name)
    else:
        raise UncheckableSchemaError(f"the format {quote_for_message(format_name)} cannot be checked; use a pattern")
    if not is_valid:
        yield ValidationError(f"{instance!r} is not a {format_name!r}")


def _matches_format(format_name: str, text: str) -> bool:
    if not _FORMAT_PATTERNS[format_name].fullmatch(text):
        return False
    if format_name == "uri":
        return True
    try:
        datetime.fromisoformat(f"2000-01-01T{text.upper()}" if format_name == "time" else text.upper())
    except ValueError:
        return False
    return True
