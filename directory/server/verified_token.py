"""The cached result of authenticating a token from OIDC or from `directory tokens create`."""

from collections.abc import Callable
from typing import NamedTuple

from directory.authorization import RequestContext


class VerifiedToken(NamedTuple):
    """The `context` that a token grants.

    The result may be reused until `expiry_time`, while `is_current()` returns True.
    """

    context: RequestContext
    expiry_time: float
    is_current: Callable[[], bool]
    """Returns True if the tokens file, or the OIDC scopes file and signing keys, are unchanged since verification."""
