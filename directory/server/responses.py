"""HTTP responses for results and errors."""

import errno
import json
from collections.abc import Iterable
from typing import NamedTuple, Self
from urllib.parse import quote

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from directory.errors import DirectoryError
from directory.server.etags import add_variant_to_etag, is_not_modified

BINARY_MEDIA_TYPE = "application/octet-stream"
JSON_MEDIA_TYPE = "application/json"
TEXT_MEDIA_TYPE = "text/plain; charset=utf-8"

DEFAULT_HEADERS = {"cache-control": "private, no-cache", "x-content-type-options": "nosniff"}

_RAW_DEFAULT_HEADERS = [(name.encode(), value.encode()) for name, value in DEFAULT_HEADERS.items()]
_CONTENT_HEADER_COUNT = 2
"""`PreparedResponse.header_lines` starts with Content-Type and Content-Length, which a 304 response omits."""
_STATUS_BY_ERROR_CODE = {
    "D401": 401,
    "D403": 403,
    "D410": 404,
    "D411": 422,
    "D412": 412,
    "D413": 413,
    "D414": 409,
    "D415": 409,
    "D416": 422,
    "D417": 422,
    "D503": 503,
}


def build_response(
    body: bytes, media_type: str = JSON_MEDIA_TYPE, status: int = 200, etag: str | None = None
) -> Response:
    response = Response(body, status, DEFAULT_HEADERS, media_type)
    if etag:
        response.headers["etag"] = etag
    return response


def build_download_response(body: bytes, file_name: str, etag: str | None) -> Response:
    """Return `body` as an attachment, which a browser never renders or runs, whatever its name or content."""
    response = build_response(body, BINARY_MEDIA_TYPE, etag=etag)
    response.headers["content-disposition"] = f"attachment; filename*=UTF-8''{quote(file_name, safe='')}"
    response.headers["content-security-policy"] = "sandbox; default-src 'none'"
    return response


def build_not_modified_response(etag: str) -> Response:
    return Response(status_code=304, headers={"etag": etag, **DEFAULT_HEADERS})


def get_http_status(error: DirectoryError) -> int:
    if error.code == "D500" and error.details.get("errno") in (errno.ENOSPC, errno.EDQUOT):
        return 507
    return _STATUS_BY_ERROR_CODE.get(error.code, 500)


def build_error_response(error: DirectoryError, status: int | None = None) -> Response:
    """Return the JSON response for `error`. `status` overrides the HTTP status that `error.code` implies."""
    text = json.dumps({"error": error.to_json()}, ensure_ascii=False, separators=(",", ":"), default=str)
    # A message may quote a file name or a query that is not valid UTF-8, and so contain lone surrogates.
    response = build_response(text.encode(errors="replace"), status=status or get_http_status(error))
    if response.status_code == 401:
        response.headers["www-authenticate"] = "Bearer"
    return response


def format_header_lines(headers: Iterable[tuple[bytes, bytes]]) -> bytes:
    """Return `headers` in the syntax of HTTP/1.1, each with its line ending."""
    return b"".join([b"%b: %b\r\n" % header for header in headers])


class ServedVersion(NamedTuple):
    """The version of a profile that a response contains.

    `digest` is the hash of the resolved profile. If the request named a release label such as `production`, `label` is
    that name and `variant` is `stable` or `canary`. Otherwise both are empty.
    """

    id: str
    digest: str
    label: str = ""
    variant: str = ""

    def build_headers(self) -> list[tuple[bytes, bytes]]:
        """Return the response headers that identify this version."""
        headers = [(b"directory-digest", self.digest.encode())]
        if self.label:
            headers += [(b"directory-label", self.label.encode()), (b"directory-variant", self.variant.encode())]
        return headers


class PreparedResponse(NamedTuple):
    """A response that `FastPath` can cache. An instance is also an ASGI app that sends the response.

    The body of Starlette's `Response` is one `bytes` object. Here the body is a list of chunks, so that the responses
    of all the profiles that inherit a text share one copy of it.
    """

    status: int
    header_lines: bytes
    """The headers in wire format, which is smaller than a list of pairs and needs no formatting for each request."""
    chunks: list[bytes]
    etag: str | None = None
    version: ServedVersion | None = None

    @classmethod
    def from_chunks(
        cls,
        chunks: list[bytes],
        media_type: str,
        etag: str,
        version: ServedVersion,
        *extra_headers: tuple[bytes, bytes],
    ) -> Self:
        etag = add_variant_to_etag(etag, version.variant)
        headers = [
            (b"content-type", media_type.encode()),
            (b"content-length", b"%d" % sum(map(len, chunks))),
            *_RAW_DEFAULT_HEADERS,
            (b"etag", etag.encode()),
            *version.build_headers(),
            *extra_headers,
        ]
        return cls(200, format_header_lines(headers), chunks, etag, version)

    @classmethod
    def from_error(cls, error: DirectoryError, status: int | None = None) -> Self:
        response = build_error_response(error, status)
        return cls(response.status_code, format_header_lines(response.raw_headers), [bytes(response.body)])

    def apply_if_none_match(self, if_none_match: bytes | None) -> "PreparedResponse":
        """Return a 304 response if the header value `if_none_match` matches, and otherwise this response."""
        if if_none_match and self.etag and is_not_modified(self.etag, if_none_match.decode("latin-1")):
            # Send the version headers with the 304 too. An HTTP cache updates its stored headers from a 304 response,
            # and `version.digest` can change while the prompt does not.
            header_lines = self.header_lines.split(b"\r\n", _CONTENT_HEADER_COUNT)[-1]
            return PreparedResponse(304, header_lines, [], None, self.version)
        return self

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = [tuple(line.split(b": ", 1)) for line in self.header_lines.splitlines()]
        await send({"type": "http.response.start", "status": self.status, "headers": headers})
        await send({"type": "http.response.body", "body": b"".join(self.chunks)})
