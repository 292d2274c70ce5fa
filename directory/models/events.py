"""Change events."""

from typing import Literal

from pydantic import Field

from directory.models.base import OmitIfNone, WireModel

AGENTS_CHANGED = "directory::agents::on-change"
PROMPTS_CHANGED = "directory::system-prompts::on-change"
SKILLS_CHANGED = "directory::skills::on-change"
RELEASES_CHANGED = "directory::releases::on-change"


class Event(WireModel):
    """A change to one file or release label.

    `cursor` is the event's position in the log. If `event` is `reset`, the subscriber must reload its listings, because
    it may have missed changes.
    """

    event: str
    """The event type: one of the `*_CHANGED` constants, or `reset`."""
    cursor: str
    op: Literal["create", "update", "delete", "external"] | None = None
    """The API operation that made the change, or `external` if another program made it."""
    name: str | None = None
    """The id of the changed file, or the name of the changed label."""
    change: Literal["created", "updated", "deleted"] | None = None
    affected: list[str] = Field(default_factory=list)
    """The ids of the profiles that the change affects."""
    principal: OmitIfNone[str | None] = None
    """The id of the named token or OIDC user that made the change."""
