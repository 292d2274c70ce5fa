"""A server's URL and token, and the options for connecting to it."""

from contextlib import suppress
from functools import lru_cache
from typing import Any
from urllib.parse import unquote

import httpx2

from directory import config
from directory.errors import InvalidInputError
from directory.network import is_loopback

DEFAULT_URL = "http://127.0.0.1:7410"

_parse_url_cached = lru_cache(maxsize=256)(httpx2.URL)


def parse_http_url(url_text: str) -> httpx2.URL:
    """Parse `url_text` as an HTTP or HTTPS URL. The error does not quote `url_text`, which may contain a secret."""
    with suppress(httpx2.InvalidURL, UnicodeError):
        url = httpx2.URL(url_text.strip())
        if url.scheme in ("http", "https") and url.host and 0 < (url.port or 80) < 65536:
            # The IDNA codec raises an error if a part of the host name is empty or too long.
            url.raw_host.decode().encode("idna")
            return url
    raise InvalidInputError("the URL is not an http:// or https:// URL.", hint=f"use the form {DEFAULT_URL}.")


def is_local_url(url: httpx2.URL) -> bool:
    """Return True if the host of `url` is this machine."""
    return is_loopback(url.host.removesuffix(".")) or url.host in ("0.0.0.0", "::")


def build_http_options(url: httpx2.URL, transport_class: Any) -> dict[str, Any]:
    """Return the arguments of an httpx2 client for `url`. `transport_class` is the sync or the async transport."""
    # Load the CA certificates only for HTTPS, because that takes longer than the first request. The client follows no
    # redirects, so plain HTTP never needs them.
    options = {"verify": url.scheme == "https", "limits": httpx2.Limits(max_keepalive_connections=100)}
    if is_local_url(url):
        # Bypass any proxy: with an explicit transport, httpx2 ignores environment variables such as `HTTP_PROXY`.
        return {"transport": transport_class(**options)}
    return options


class ServerAddress:
    """A server's URL and its token. `url` may be a link to the browser editor, which ends in `#token=TOKEN`."""

    def __init__(self, url: str | None, token: str | None) -> None:
        # Only None selects the default. An empty `url` is an error, because the default may be a different server.
        if url is None:
            url = config.get_server_url() or DEFAULT_URL
        parsed_url = parse_http_url(url)
        if parsed_url.userinfo or parsed_url.query:
            raise InvalidInputError(
                "a server's URL must not have a user, a password or a query.", hint="pass `token` instead."
            )
        self.url = parsed_url.copy_with(fragment=None)
        self.base_url = str(self.url).rstrip("/")
        if token is None:
            link_token = unquote(str(parsed_url).partition("#token=")[2])
            token = link_token or config.get_write_token() or config.get_read_token()
        self.token = (token or "").strip()
        if not self.token.isprintable():
            raise InvalidInputError("the token contains a line break or a control character.", hint="copy it again.")

    def build_request(
        self, method: str, request_path: str, timeout: float, headers: dict[str, str], body: bytes | None = None
    ) -> httpx2.Request:
        """Return an authenticated request for `request_path`, which is a path with its query."""
        raw_headers = [(name.encode(), value.encode()) for name, value in headers.items()]
        raw_headers.append((b"user-agent", b"agent-directory"))
        if self.token:
            raw_headers.append((b"authorization", b"Bearer " + self.token.encode()))
        timeouts = dict.fromkeys(("connect", "read", "write", "pool"), timeout)
        url = _parse_url_cached(self.base_url + request_path)
        return httpx2.Request(method, url, headers=raw_headers, content=body, extensions={"timeout": timeouts})
