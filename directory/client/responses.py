"""Conversion of error responses and transport failures to exceptions."""

from typing import Any, NamedTuple

import httpx2
from pydantic_core import from_json

from directory.errors import DirectoryError, ForbiddenError, LimitError, UnauthorizedError, UnavailableError

_PROXY_ERRORS_BY_STATUS = {401: UnauthorizedError, 403: ForbiddenError, 413: LimitError}


class RawResponse(NamedTuple):
    status: int
    headers: httpx2.Headers
    body: bytes


def parse_error_response(response: RawResponse, base_url: str) -> DirectoryError:
    """Rebuild the exception that the server at `base_url` raised from the JSON body of `response`."""
    try:
        error_fields = from_json(response.body)["error"]
        if "detail" not in error_fields:
            error_fields |= _parse_legacy_message(error_fields["message"])
        error_class = _find_error_class(error_fields["code"], error_fields["label"])
        return error_class(error_fields["detail"], hint=error_fields.get("hint"), details=error_fields.get("details"))
    except (ValueError, LookupError, TypeError, AttributeError):
        return make_unexpected_response_error(response, base_url)


def _parse_legacy_message(message: str) -> dict[str, Any]:
    """Parse `message`, which has the form `CODE label: detail`. A 0.1.0 server sends only `code` and `message`."""
    prefix, detail = message.split(": ", 1)
    return {"label": prefix.partition(" ")[2], "detail": detail}


def _find_error_class(code: str, label: str) -> type[DirectoryError]:
    """Return the error class with `code`, or raise `LookupError` for an unknown code.

    If several classes have `code`, prefer the one whose `label` (the error's short name) matches.
    """
    error_classes = [error_class for error_class in _list_error_classes(DirectoryError) if error_class.code == code]
    for error_class in error_classes:
        if error_class.label == label:
            return error_class
    return error_classes[0]


def _list_error_classes(base_class: type[DirectoryError]) -> list[type[DirectoryError]]:
    """Return `base_class` and all its subclasses, with each class before its subclasses."""
    error_classes = [base_class]
    for subclass in base_class.__subclasses__():
        error_classes += _list_error_classes(subclass)
    return error_classes


def make_unexpected_response_error(response: RawResponse, base_url: str) -> DirectoryError:
    """Return the error for a `response` that a proxy or another program sent, and not Agent Directory.

    A 404 from such a program does not mean that a profile is missing, so it becomes `UnavailableError`.
    """
    media_type = response.headers.get("content-type", "").partition(";")[0][:60] or "no content type"
    summary = f"HTTP {response.status} ({media_type})"
    # Remove the query from the location, because it may contain a secret.
    location = response.headers.get("location", "").partition("?")[0][:200]
    if location:
        summary += f", redirecting to {location}"
    error_class = _PROXY_ERRORS_BY_STATUS.get(response.status, UnavailableError)
    return error_class(
        f"{base_url} responded with {summary}, which is not a response of Agent Directory.",
        hint="check the URL, and any proxy in front of the server.",
        details={"url": base_url, "status": response.status},
    )


def make_connection_error(error: httpx2.RequestError, base_url: str, *, may_have_run: bool = False) -> UnavailableError:
    """Convert the transport `error`. `may_have_run` is True if a write may have reached the server."""
    if isinstance(error, httpx2.TimeoutException):
        cause = "the request timed out"
    else:
        cause = str(error).rstrip(".") or type(error).__name__
    if may_have_run:
        hint = "the request may have been executed, so check its effect before you repeat it."
    else:
        hint = "check the URL, and that `directory serve` is running."
    return UnavailableError(
        f"no response from {base_url}: {cause}.", hint=hint, details={"url": base_url, "may_have_run": may_have_run}
    )
