"""Starlette exception handlers, which give every error the same JSON shape."""

from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from directory.errors import DirectoryError, InvalidInputError, NotFoundError, UnavailableError
from directory.filesystem.errors import raise_if_transient
from directory.server.responses import build_error_response


async def handle_error(request: Request, error: DirectoryError | OSError) -> Response:
    """Return the response for `error`. Re-raise an `OSError`, unless it is transient."""
    if isinstance(error, DirectoryError):
        return build_error_response(error)
    try:
        raise_if_transient(error)
    except UnavailableError as transient_error:
        return build_error_response(transient_error)
    raise error


async def _handle_routing_error(request: Request, error: HTTPException) -> Response:
    hint = "see /openapi.json."
    if error.status_code == 404:
        return build_error_response(NotFoundError("there is no such route.", hint=hint))
    response = build_error_response(InvalidInputError(f"{error.detail}.", hint=hint), error.status_code)
    response.headers.update(error.headers or {})
    return response


async def _handle_disconnect(request: Request, error: ClientDisconnect) -> Response:
    return build_error_response(InvalidInputError("the request body is incomplete.", hint="send the request again."))


EXCEPTION_HANDLERS: dict[Any, Any] = {
    DirectoryError: handle_error,
    OSError: handle_error,
    HTTPException: _handle_routing_error,
    ClientDisconnect: _handle_disconnect,
}
