"""The settings of one server."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from directory.api import Directory
from directory.network import is_loopback
from directory.server.named_tokens import TOKENS_FILE_NAME


@dataclass(frozen=True)
class ServerConfig:
    """The argument of `create_app`.

    With the defaults, the server permits only reads of non-private files, on loopback.
    """

    directory: Directory
    host: str = "127.0.0.1"
    """The address that the server listens on."""
    token: str | None = field(default=None, repr=False)
    """The write token, which identifies the person who runs the server."""
    read_token: str | None = field(default=None, repr=False)
    allowed_hosts: Sequence[str] = ()
    allowed_origins: Sequence[str] = ()
    allow_runs: bool = False
    """Whether callers may start agent runs on this server."""
    allow_mcp_writes: bool = False
    """Whether `/mcp` offers the tools that write."""
    oidc_issuer: str | None = None
    oidc_audience: str | None = None
    oidc_scopes_file: Path | None = None
    git_remote: str | None = None
    git_interval_seconds: float = 5.0
    """The interval between fetches from `git_remote`."""
    heartbeat_seconds: float = 5.0
    """The interval between heartbeats on an event stream."""
    webhook_urls: Sequence[str] = field(default=(), repr=False)
    webhook_keys: Sequence[bytes] = field(default=(), repr=False)
    """The HMAC keys that sign each webhook message."""
    webhook_retry_delays: Sequence[float] = (0.5, 1.0, 2.0, 4.0, 8.0, 15.0, 30.0, 60.0, 60.0, 60.0, 60.0)
    """The delay in seconds after each failed attempt to deliver one event: five minutes in total."""

    @property
    def allows_anonymous_reads(self) -> bool:
        return is_loopback(self.host) and not (self.allowed_hosts or self.read_token or self.oidc_issuer)

    @property
    def has_named_principals(self) -> bool:
        """Whether single sign-on is on, or `directory tokens create` has created a token."""
        return bool(self.oidc_issuer) or os.path.exists(self.directory.workspace.home / TOKENS_FILE_NAME)

    @property
    def records_denials(self) -> bool:
        """Whether denied requests are written to the audit log.

        The value is False for a read-only server with neither `allow_runs` nor `has_named_principals`. A read-only
        replica therefore writes no file.
        """
        return not self.directory.workspace.read_only or self.allow_runs or self.has_named_principals

    @property
    def oidc_scopes_path(self) -> Path:
        return self.oidc_scopes_file or self.directory.workspace.home / "oidc-scopes.yaml"
