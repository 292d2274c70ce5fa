"""Conversion of a client method call to an HTTP request, and of a response to its result."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urlencode

from pydantic_core import PydanticSerializationError, to_json

from directory.client.responses import RawResponse, make_unexpected_response_error, parse_error_response
from directory.errors import InvalidInputError, LimitError
from directory.operation import TEMPLATE_MEDIA_TYPE, Operation
from directory.profile.id_validation import split_ref, validate_id

if TYPE_CHECKING:
    from directory.releases.render_template import RenderTemplate

MAX_REQUEST_PATH_BYTES = 60 * 1024
"""The maximum size of a URL's path and query together."""

_MAX_PATH_SEGMENT_LENGTH = 4096
_PROMPT_MEDIA_TYPES = ("text/plain", TEMPLATE_MEDIA_TYPE)
_PATH_PARAMETER = re.compile(r"\{(\w+)(:path)?\}")


def encode_request(operation: Operation[Any], request: dict[str, Any]) -> tuple[str, bytes | None]:
    """Return the path with its query, and the body, for a call of `operation` with the arguments `request`.

    Arguments that equal their defaults are omitted, so that an older server accepts a newer client's call.
    """
    parameters = operation.signature.parameters
    arguments = {name: value for name, value in request.items() if value != parameters[name].default}

    def encode_path_parameter(match: re.Match[str]) -> str:
        name, allows_slashes = match.groups()
        value: str = request[name]
        arguments.pop(name, None)
        if not allows_slashes:
            if "ref" in parameters and "@" in value:
                # Send the ref (a git ref or a release label) in the query, because a proxy may decode `%2F` in a path.
                value, arguments["ref"] = split_ref(value, request["ref"])
            if "/" in value or not value.strip(".") or len(value) > _MAX_PATH_SEGMENT_LENGTH:
                # Such an id would make the URL match another route, so raise the server's invalid-id error locally.
                validate_id(value)
        return quote(value, safe="@").replace(".", "%2E")

    body = None
    try:
        request_path = _PATH_PARAMETER.sub(encode_path_parameter, operation.path)
        if operation.method in ("GET", "DELETE"):
            query = urlencode(list(_iterate_query_pairs(arguments)))
            if query:
                request_path += f"?{query}"
        else:
            body = to_json(arguments)
    except (UnicodeEncodeError, PydanticSerializationError):
        raise InvalidInputError("the text is not UTF-8.", hint="save it again with that encoding.") from None
    if arguments.get("ref") == "":  # A server may treat an empty parameter as absent, and serve the working tree.
        raise InvalidInputError("`ref` is empty.", hint="pass a tag, a branch or a commit, or omit it.")
    if len(request_path) > MAX_REQUEST_PATH_BYTES:
        raise LimitError(
            f"the URL with the id, query and variables is {len(request_path)} bytes; the maximum is 60 KiB.",
            details={"size_bytes": len(request_path), "max_bytes": MAX_REQUEST_PATH_BYTES},
        )
    return request_path, body


def _iterate_query_pairs(arguments: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, value in arguments.items():
        if name == "variables":
            for variable_name, variable_value in sorted(value.items()):
                yield f"var.{variable_name}", variable_value
        elif isinstance(value, bool):
            yield name, str(value).lower()
        else:
            yield name, value


def decode_result(operation: Operation[Any], body: bytes) -> Any:
    """Parse `body` as the return type of `operation`."""
    if _returns_text(operation):
        return body.decode()
    return operation.response.validate_json(body)


def decode_template(body: bytes) -> "RenderTemplate":
    """Parse `body` as a prompt template, whose variables are not yet substituted."""
    # Imported lazily, because the module `render_template` imports PyYAML, which few clients need.
    from directory.releases.render_template import RenderTemplate

    return RenderTemplate.parse_json(body)


def parse_response(
    operation: Operation[Any], response: RawResponse, base_url: str, decode: Callable[[bytes], Any]
) -> Any:
    """Return the result of `decode` on the body of `response`, or raise the error that `response` represents."""
    if response.status != operation.status:
        raise parse_error_response(response, base_url)
    if not _returns_text(operation) or _has_prompt_headers(response):
        with suppress(ValueError):
            return decode(response.body)
    raise make_unexpected_response_error(response, base_url)


def _returns_text(operation: Operation[Any]) -> bool:
    return operation.signature.return_annotation is str


def _has_prompt_headers(response: RawResponse) -> bool:
    """Return True if `response` has a prompt's media type and an ETag.

    This rejects a login page or a proxy's catch-all route, whose body would otherwise be accepted as a prompt.
    """
    return response.headers.get("content-type", "").startswith(_PROMPT_MEDIA_TYPES) and "etag" in response.headers
