"""OTLP JSON, the encoding in which OpenTelemetry's file exporters and collector write spans."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from directory.transcripts.records import Record, as_count, as_list, as_object, as_text

_ERROR_STATUS_CODES = (2, "STATUS_CODE_ERROR")


@dataclass(slots=True, eq=False)
class Span:
    """A span. `attributes` has plain JSON values, and includes the attributes of the span's events."""

    span_id: str
    parent_id: str
    start_ms: float
    end_ms: float
    attributes: Record
    error: str | None
    has_dropped_attributes: bool


def is_otlp_request(value: object) -> bool:
    """Return True if `value` is an OTLP export request, which contains a batch of spans."""
    return isinstance(value, dict) and "resourceSpans" in value


def iter_span_records(request: Record) -> Iterator[Record]:
    """Yield the undecoded spans of the OTLP export request `request`."""
    for resource in map(as_object, as_list(request.get("resourceSpans"))):
        scopes = resource.get("scopeSpans") or resource.get("instrumentationLibrarySpans")
        for scope in map(as_object, as_list(scopes)):
            yield from map(as_object, as_list(scope.get("spans")))


def build_request(span_records: list[Record]) -> Record:
    """Return an OTLP export request that contains only `span_records`."""
    return {"resourceSpans": [{"scopeSpans": [{"spans": span_records}]}]}


def index_attributes(span_record: Record) -> Record:
    """Return the undecoded attribute values of the span `span_record` and of its events, by key."""
    values_by_key = {}
    for span_or_event in (*map(as_object, as_list(span_record.get("events"))), span_record):
        for attribute in map(as_object, as_list(span_or_event.get("attributes"))):
            values_by_key[as_text(attribute.get("key"))] = attribute.get("value")
    return values_by_key


def parse_span(span_record: Record) -> Span:
    """Decode `span_record`, a span from `iter_span_records`."""
    attributes = {key: decode_value(value) for key, value in index_attributes(span_record).items()}
    status = as_object(span_record.get("status"))
    error = None
    if status.get("code") in _ERROR_STATUS_CODES:
        error = as_text(status.get("message")) or as_text(attributes.get("error.type")) or "the span has failed"
    return Span(
        span_id=as_text(span_record.get("spanId")),
        parent_id=as_text(span_record.get("parentSpanId")),
        start_ms=_decode_integer(span_record.get("startTimeUnixNano")) / 1e6,
        end_ms=_decode_integer(span_record.get("endTimeUnixNano")) / 1e6,
        attributes=attributes,
        error=error,
        has_dropped_attributes=bool(span_record.get("droppedAttributesCount")),
    )


def _decode_pairs(pairs: object) -> Record:
    return {as_text(pair.get("key")): decode_value(pair.get("value")) for pair in map(as_object, as_list(pairs))}


def decode_value(encoded_value: object) -> Any:
    """Convert the `AnyValue` message `encoded_value`, which has one key that names its type, to a plain value."""
    for value_type, value in as_object(encoded_value).items():
        if value_type == "arrayValue":
            return [decode_value(member) for member in as_list(as_object(value).get("values"))]
        if value_type == "kvlistValue":
            return _decode_pairs(as_object(value).get("values"))
        if value_type == "intValue":
            return _decode_integer(value)
        return value
    return None


def _decode_integer(value: object) -> int:
    """Return the 64-bit integer `value`, which OTLP JSON may write as a string. Return 0 if it is invalid."""
    if isinstance(value, str) and len(value) <= 20:
        with suppress(ValueError):
            return int(value)
    return as_count(value)
