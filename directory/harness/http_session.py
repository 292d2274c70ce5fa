"""An event loop with its HTTP connections, which consecutive runs can share."""

from collections.abc import Coroutine
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    import httpx2

T = TypeVar("T")


class HttpSession:
    """Runs requests for one thread at a time. The connections stay open until `close`."""

    def __init__(self) -> None:
        # Imported lazily: asyncio is slow to import, and an eval whose results are all cached makes no request.
        import asyncio

        self._loop_runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        self._clients: dict[tuple[bool, bool], httpx2.AsyncClient] = {}

    def run(self, coroutine: Coroutine[Any, Any, T]) -> T:
        """Run `coroutine` on the session's event loop, and return its result."""
        return self._loop_runner.run(coroutine)

    def get_client(self, *, use_proxy: bool, use_tls: bool) -> "httpx2.AsyncClient":
        """Return the session's client. With `use_proxy`, the client applies the proxy settings of the environment."""
        # Imported lazily: `ssl` and `httpx2` are slow to import, and listing the harnesses loads this module.
        import ssl

        import httpx2

        client_key = (use_proxy, use_tls)
        if client_key not in self._clients:
            # Loading the CA certificates takes as long as twenty requests, so a plain HTTP client skips that step. That
            # client gets an SSL context without certificates, which trusts no server.
            verify = True if use_tls else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            timeout = httpx2.Timeout(None, connect=10)
            self._clients[client_key] = httpx2.AsyncClient(verify=verify, timeout=timeout, trust_env=use_proxy)
        return self._clients[client_key]

    def close(self) -> None:
        with self._loop_runner:
            for client in self._clients.values():
                self.run(client.aclose())
