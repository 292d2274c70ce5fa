"""The responses of the routes that describe the server and its caller."""

from typing import Literal

from directory.models.base import WireModel


class PrincipalInfo(WireModel):
    """The identity of a caller."""

    id: str
    name: str
    email: str | None


class AccessInfo(WireModel):
    """The caller's permissions, with one flag for each `AccessScope`, and the server's configuration.

    `shared` is true if the server has named tokens or single sign-on.
    """

    read: bool
    private: bool
    propose: bool
    write: bool
    release: bool
    run: bool
    approve: bool
    audit: bool
    role: str
    """The caller's `PrincipalKind`, or `guest` if the caller is not identified."""
    principal: PrincipalInfo | None
    read_only: bool
    shared: bool
    forge: bool
    """Whether the server synchronizes the project with a git remote."""


class Health(WireModel):
    """The response of a successful health check, which means that the project's directories are readable."""

    status: Literal["ok"] = "ok"
