"""Validation of `Host` and `Origin`, and authentication by bearer token. No other header identifies a caller.

A principal is the person or program that a token identifies, and its scopes are its permissions. A principal is named
if it has a token from `directory tokens create` (a named token) or from an OIDC issuer. The operator is the person who
runs the server, and is identified by the write token (`ServerConfig.token`).
"""

import hmac
import math
import os
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from directory.authorization import ANONYMOUS_CONTEXT, GRANTABLE_SCOPES, Principal, RequestContext, expand_scopes
from directory.errors import DirectoryError, ForbiddenError, InvalidInputError, UnauthorizedError
from directory.filesystem.check_batch import UNBATCHED, CheckBatch
from directory.integrations.extras import require_extra
from directory.network import is_loopback, parse_ip_address
from directory.server.config import ServerConfig
from directory.server.named_tokens import SECRET_PREFIX, TOKENS_FILE_NAME, StoredToken, hash_secret, read_tokens
from directory.server.reloading_file import ReloadingFile
from directory.server.verified_token import VerifiedToken
from directory.text.formatting import quote_for_message

if TYPE_CHECKING:
    from directory.server.oidc import OidcAuthenticator

RawHeaders = dict[bytes, bytes]

REJECTED_CONTEXT = RequestContext(Principal("invalid", "anonymous"), frozenset())
"""The context of a request whose token is not accepted. It has no scopes."""

_MAX_CACHED_TOKENS = 1024
_NAMED_TOKEN_PREFIX = SECRET_PREFIX.encode()
_ANONYMOUS_CONTEXT_WITHOUT_SCOPES = ANONYMOUS_CONTEXT._replace(scopes=frozenset())
_REJECTED_CONTEXT_WITH_READS = REJECTED_CONTEXT._replace(scopes=ANONYMOUS_CONTEXT.scopes)
_READER_CONTEXT = RequestContext(Principal("reader", "reader"), expand_scopes(["read"], allow_runs=False))
_OPERATOR_CONTEXT = RequestContext(Principal("writer", "operator"), expand_scopes(GRANTABLE_SCOPES, allow_runs=False))
_OPERATOR_CONTEXT_WITH_RUNS = RequestContext(_OPERATOR_CONTEXT.principal, _OPERATOR_CONTEXT.scopes | {"run", "approve"})

_PROXY_HEADERS = frozenset(
    {b"forwarded", b"via", b"x-forwarded-for", b"x-forwarded-host", b"x-forwarded-proto", b"x-real-ip"}
)


class Authenticator:
    """Maps a request's headers to a `RequestContext`. A request has no scope unless the config grants one."""

    def __init__(self, config: ServerConfig) -> None:
        self.token = config.token
        self.read_token = config.read_token
        self._operator_context = _OPERATOR_CONTEXT_WITH_RUNS if config.allow_runs else _OPERATOR_CONTEXT
        self._allows_anonymous_reads = config.allows_anonymous_reads
        self._allows_any_ip_host = not is_loopback(config.host)
        self._allowed_hosts = {_parse_host_name(host) for host in config.allowed_hosts}
        self._allowed_hosts.add(config.host.lower())
        self._is_allowed_host_cached = lru_cache(maxsize=256)(self._is_allowed_host)
        self._allowed_origins = config.allowed_origins
        self._allow_runs = config.allow_runs
        self._named_tokens_file = ReloadingFile(config.directory.workspace.home / TOKENS_FILE_NAME, _load_named_tokens)
        self._oidc_authenticator = _create_oidc_authenticator(config)
        self._verified_tokens: dict[bytes, VerifiedToken] = {}
        """The named and OIDC tokens that were accepted recently, by their `Authorization` header."""

    @asynccontextmanager
    async def run_in_background(self) -> AsyncIterator[None]:
        """Start fetching the OIDC issuer's keys, and cancel any fetch after the block."""
        if self._oidc_authenticator:
            self._oidc_authenticator.keys.refresh_if_stale()
        try:
            yield
        finally:
            if self._oidc_authenticator:
                self._oidc_authenticator.keys.close()

    def validate_host(self, headers: RawHeaders) -> None:
        """Raise `ForbiddenError` for an unknown `Host`. This prevents DNS rebinding by a web page."""
        host = headers.get(b"host", b"")
        if not self._is_allowed_host_cached(host):
            host_name = quote_for_message(_parse_host_name(host.decode("latin-1")))
            raise ForbiddenError(
                f"the host {host_name} is not allowed on this server.", hint="serve with --allow-host."
            )

    def _is_allowed_host(self, host: bytes) -> bool:
        host_name = _parse_host_name(host.decode("latin-1"))
        if is_loopback(host_name) or host_name in self._allowed_hosts:
            return True
        return self._allows_any_ip_host and parse_ip_address(host_name) is not None

    def reject_cross_site_request(self, headers: RawHeaders, principal: Principal) -> None:
        """Raise `ForbiddenError` if another site's page has sent a request for a named `principal`.

        This prevents CSRF: a sign-on proxy converts the browser's cookie to a token, whichever page sent the request.
        """
        origin = headers.get(b"origin")
        fetch_site = headers.get(b"sec-fetch-site")
        if not principal.is_named or (origin is None and fetch_site is None):
            return
        if origin is not None and origin.decode("latin-1") in self._allowed_origins:
            return
        if principal.kind == "token" and "*" in self._allowed_origins:
            return
        if fetch_site is not None:
            is_same_origin = fetch_site in (b"same-origin", b"none")
        else:  # Fall back to `Origin`, because browsers send Sec-Fetch-Site only over HTTPS and to loopback.
            is_same_origin = headers[b"origin"].partition(b"://")[2].lower() == headers[b"host"].lower()
        if not is_same_origin:
            raise ForbiddenError(
                "this request comes from another site.",
                hint="use the editor at this server's own address, or serve with --allow-origin.",
                details={"reason": "cross-site"},
            )

    def needs_issuer_keys(self, headers: RawHeaders) -> bool:
        """Return True if `fetch_issuer_keys` must be awaited before `authenticate` is called for `headers`."""
        if self._oidc_authenticator is None:
            return False
        authorization = headers.get(b"authorization", b"")
        return authorization not in self._verified_tokens and self._oidc_authenticator.needs_keys(
            _parse_bearer_token(authorization)
        )

    async def fetch_issuer_keys(self, headers: RawHeaders) -> None:
        """Fetch the OIDC issuer's keys if the token in `headers` names a key that is not cached."""
        if self._oidc_authenticator and self.needs_issuer_keys(headers):
            await self._oidc_authenticator.keys.refresh()

    def authenticate(self, headers: RawHeaders, check_batch: CheckBatch) -> RequestContext:
        """Return the principal that the token in `headers` identifies, with its scopes on this server.

        Raise `UnauthorizedError` for a named or OIDC token that is not valid, even where reads need no token.
        """
        authorization = headers.get(b"authorization")
        if authorization is not None:
            verified_token = self._verified_tokens.get(authorization)
            if (
                verified_token
                and time.time() < verified_token.expiry_time
                and check_batch.run_check(verified_token.is_current)
            ):
                return verified_token.context
            context = self._authenticate_header(authorization)
            if context:
                return context
        can_read_anonymously = self._allows_anonymous_reads and _PROXY_HEADERS.isdisjoint(headers)
        if authorization is None:
            return ANONYMOUS_CONTEXT if can_read_anonymously else _ANONYMOUS_CONTEXT_WITHOUT_SCOPES
        return _REJECTED_CONTEXT_WITH_READS if can_read_anonymously else REJECTED_CONTEXT

    def is_token_still_valid(self, headers: RawHeaders, context: RequestContext) -> bool:
        """Return True if the token in `headers` still has every scope of `context`."""
        try:
            return self.authenticate(headers, UNBATCHED).scopes >= context.scopes
        except DirectoryError:
            return False

    def _authenticate_header(self, authorization: bytes) -> RequestContext | None:
        """Return the context of the token in `authorization`, or None if the token is unrecognized.

        A recognized token is the write token, the read token, a named token or, with single sign-on, a JWT.
        """
        token = _parse_bearer_token(authorization)
        if self.token and hmac.compare_digest(token, os.fsencode(self.token)):
            return self._operator_context
        if self.read_token and hmac.compare_digest(token, os.fsencode(self.read_token)):
            return _READER_CONTEXT
        self._verified_tokens.pop(authorization, None)
        if token.startswith(_NAMED_TOKEN_PREFIX):
            verified_token = self._verify_named_token(token)
        elif self._oidc_authenticator and token.count(b".") == 2:
            verified_token = self._oidc_authenticator.verify_token(token)
        else:
            return None
        if len(self._verified_tokens) >= _MAX_CACHED_TOKENS:
            self._verified_tokens.clear()
        self._verified_tokens[authorization] = verified_token
        return verified_token.context

    def _verify_named_token(self, secret: bytes) -> VerifiedToken:
        tokens_by_hash = self._named_tokens_file.get_value()
        stored_token = tokens_by_hash.get(hash_secret(secret))
        if stored_token is None or stored_token.is_expired():
            raise UnauthorizedError(
                "the token is invalid, expired or revoked.", hint="ask the server's operator for a new one."
            )
        scopes = expand_scopes(stored_token.scopes, allow_runs=self._allow_runs)
        context = RequestContext(Principal("token", stored_token.name, stored_token.email), scopes)
        expiry_time = stored_token.expires_at.timestamp() if stored_token.expires_at else math.inf
        return VerifiedToken(context, expiry_time, lambda: self._named_tokens_file.get_value() is tokens_by_hash)


def _load_named_tokens(path: Path) -> dict[str, StoredToken]:
    return {token.sha256: token for token in read_tokens(path)}


def _create_oidc_authenticator(config: ServerConfig) -> "OidcAuthenticator | None":
    if config.oidc_issuer is None and config.oidc_audience is None and config.oidc_scopes_file is None:
        return None
    if not config.oidc_issuer or not config.oidc_audience:
        raise InvalidInputError("single sign-on needs both --oidc-issuer and --oidc-audience.")
    require_extra("oidc", "jwt")
    require_extra("oidc", "cryptography")
    from directory.server.oidc import OidcAuthenticator

    return OidcAuthenticator(
        config.oidc_issuer, config.oidc_audience, config.oidc_scopes_path, allow_runs=config.allow_runs
    )


def _parse_bearer_token(authorization: bytes) -> bytes:
    """Return the token in the header value `authorization`, or b"" if it has none."""
    scheme, _, token = authorization.partition(b" ")
    return token.strip() if scheme.lower() == b"bearer" else b""


def _parse_host_name(host: str) -> str:
    """Return `host` in lowercase, without its port, IPv6 brackets or trailing dot."""
    if host.startswith("["):
        return host[1:].partition("]")[0].lower()
    if host.count(":") == 1:
        host = host.partition(":")[0]
    return host.lower().removesuffix(".")
