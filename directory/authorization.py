"""The identity and permissions (scopes) of an operation's caller, and `authorize`, which checks them.

The operator is the user who runs the server. The user layer is the operator's personal directory of profiles.
"""

from collections.abc import Iterable
from contextvars import ContextVar
from typing import Literal, NamedTuple, get_args

from directory.errors import DirectoryError, ForbiddenError, UnauthorizedError

GrantableScope = Literal["read", "propose", "write", "release", "run"]
"""The scopes that the operator gives to a named token or an OIDC principal."""

AccessScope = Literal[GrantableScope, "private", "audit", "approve"]
"""The scopes that an operation can require.

`private` permits reading history, and the user layer unless the caller `is_named`. `audit` permits reading the audit
log. `approve` permits runs whose tool calls are approved automatically, and only the operator has it.
"""

GRANTABLE_SCOPES: tuple[GrantableScope, ...] = get_args(GrantableScope)

WRITING_SCOPES: frozenset[AccessScope] = frozenset({"propose", "write", "release"})
"""The scopes of operations that change the project or its repository. A read-only `Directory` rejects them."""

PrincipalKind = Literal["local", "writer", "reader", "token", "oidc", "anonymous", "invalid", "forge"]
"""How a caller was identified.

`local` is code in this process. `writer` and `reader` sent the operator's write or read token, and `token` sent a named
token. `anonymous` sent no token, and `invalid` sent one that was rejected. `forge` occurs only in the audit log, for
the author of a commit that was fetched from the git remote.
"""


class Principal(NamedTuple):
    """The identity of a caller."""

    kind: PrincipalKind
    name: str
    """The display name, which is also used as a commit's author. It contains no control character, `<` or `>`."""
    email: str | None = None
    """An address that the OIDC issuer verified, or that the operator assigned to a named token."""
    subject: str | None = None
    """The `sub` claim of an OIDC principal."""

    @property
    def is_named(self) -> bool:
        """Whether this is a named token or an OIDC principal, for which profiles resolve without the user layer."""
        return self.kind in ("token", "oidc")

    @property
    def id(self) -> str:
        """The identifier in history, events and logs. It is never an OIDC display name, which users can choose."""
        if self.kind == "oidc":
            return self.email or f"oidc:{self.subject}"
        if self.kind == "forge":
            return self.email or self.name
        return self.name


class RequestContext(NamedTuple):
    """The caller of the operation in progress, and the scopes that it has."""

    principal: Principal
    scopes: frozenset[AccessScope]


LOCAL_CONTEXT = RequestContext(Principal("local", "local"), frozenset(get_args(AccessScope)))
ANONYMOUS_CONTEXT = RequestContext(Principal("anonymous", "anonymous"), frozenset({"read"}))

_current_context = ContextVar("request_context", default=LOCAL_CONTEXT)


def get_context() -> RequestContext:
    """Return the context of the call in progress, which is `LOCAL_CONTEXT` outside any `RequestContextManager`."""
    return _current_context.get()


def get_named_principal_id() -> str | None:
    """Return the id of the current caller if it is a named token or an OIDC principal, and otherwise None."""
    principal = get_context().principal
    return principal.id if principal.is_named else None


class RequestContextManager:
    """A context manager that makes `context` the result of `get_context` within its block."""

    def __init__(self, context: RequestContext) -> None:
        self.context = context

    def __enter__(self) -> None:
        self._reset_token = _current_context.set(self.context)

    def __exit__(self, error_type: object, error: BaseException | None, traceback: object) -> None:
        _current_context.reset(self._reset_token)


def expand_scopes(granted_scopes: Iterable[GrantableScope], *, allow_runs: bool) -> frozenset[AccessScope]:
    """Return `granted_scopes` with the scopes that they imply, and without `run` unless `allow_runs` is set."""
    scopes: set[AccessScope] = set(granted_scopes)
    if scopes:
        scopes.update(("read", "private"))
    if "write" in scopes:
        scopes.update(("propose", "audit"))
    if not allow_runs:
        scopes.discard("run")
    return frozenset(scopes)


def authorize(context: RequestContext, scope: AccessScope) -> None:
    """Raise `UnauthorizedError` or `ForbiddenError` unless `context` has `scope`."""
    if scope not in context.scopes:
        raise _make_denial_error(context, scope)


def _make_denial_error(context: RequestContext, scope: AccessScope) -> DirectoryError:
    """Return the error for a caller that lacks `scope`."""
    principal = context.principal
    details = {"scope": scope}
    if principal.is_named:
        return _make_missing_scope_error(context, scope)
    if principal.kind == "reader":
        return ForbiddenError("this token is read-only.", hint="use the write token.", details=details)
    if principal.kind == "writer":
        return ForbiddenError("runs are disabled on this server.", hint="serve with --allow-runs.", details=details)
    if principal.kind == "invalid":
        message = "the token is invalid, expired or revoked."
    elif scope == "private":
        message = "a token is required, because the response uses the user layer or history."
    else:
        message = "a token is required."
    return UnauthorizedError(
        message,
        hint="send Authorization: Bearer <token>, or set DIRECTORY_TOKEN for the command and the clients. "
        "`directory token` prints it on the server's machine.",
        details=details,
    )


def _make_missing_scope_error(context: RequestContext, scope: AccessScope) -> ForbiddenError:
    details = {"scope": scope}
    if scope == "approve":
        message = "only the operator's own token may approve a run's tools."
        return ForbiddenError(message, hint="omit `approve`.", details=details)
    grantable_scope = {"private": "read", "audit": "write"}.get(scope, scope)
    hint = "ask the server's operator for it."
    if scope == "run":
        hint += " The server also needs --allow-runs."
    if scope == "write" and "propose" in context.scopes:
        hint = f"to change a file, submit a proposal (`directory proposals create`); otherwise {hint}"
    message = f'"{context.principal.id}" does not have the scope `{grantable_scope}`.'
    return ForbiddenError(message, hint=hint, details=details)
