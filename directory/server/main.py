"""Runs the app under uvicorn."""

import socket
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import uvicorn

from directory.errors import InvalidInputError
from directory.server.app import DirectoryApp
from directory.server.protocol import DirectoryHttpProtocol

SEND_TIMEOUT_SECONDS = 120.0
"""A connection whose client accepts no data for this long is closed."""

UVICORN_SETTINGS: dict[str, Any] = {
    "access_log": False,
    "log_level": "warning",
    "proxy_headers": False,
    "server_header": False,
    "ws": "none",
    "timeout_keep_alive": 75,
    "timeout_graceful_shutdown": 2,
}


class DirectoryServer(uvicorn.Server):
    """A uvicorn server that calls `on_ready` when it accepts connections, and ends the event streams at shutdown."""

    def __init__(self, app: DirectoryApp, on_ready: Callable[[], object]) -> None:
        super().__init__(uvicorn.Config(app, http=DirectoryHttpProtocol, lifespan="on", **UVICORN_SETTINGS))
        self.app = app
        self.on_ready = on_ready

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        if self.started:
            self.on_ready()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self.app.close_streams()
        await super().shutdown(sockets)


def create_listener(host: str, port: int) -> socket.socket:
    """Return a socket that listens on `host` and `port`, or raise `InvalidInputError`."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InvalidInputError(
            f"cannot listen on {host}:{port}: {cause}.", hint="choose another --host or --port."
        ) from None
    if hasattr(socket, "TCP_USER_TIMEOUT"):  # This option exists only on Linux. Accepted sockets inherit it.
        with suppress(OSError):
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, int(SEND_TIMEOUT_SECONDS * 1000))
    return listener


def raise_descriptor_limit() -> None:
    """Increase the soft limit on open files, usually 1,024 (256 on macOS), since each event stream uses a socket."""
    with suppress(ImportError, ValueError, OSError):
        import resource  # Unix only.

        soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
        target_limit = 10_240 if hard_limit == resource.RLIM_INFINITY else min(hard_limit, 65_536)
        if 0 < soft_limit < target_limit:
            resource.setrlimit(resource.RLIMIT_NOFILE, (target_limit, hard_limit))
