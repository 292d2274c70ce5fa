"""The rules for when an entry of `DiskCache` is saved, served and deleted.

An entry is served only in an outage, which is a failure of the network, the server or the server's storage. A release
is a version of a profile that the server stores in `.agent-releases/` and serves as `ID@LABEL`.
"""

from __future__ import annotations

import logging
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from directory.client import operations
from directory.client.disk_cache import DiskCache, DiskCacheEntry, DiskCacheKey
from directory.client.serialization import decode_template
from directory.errors import DirectoryError, ForbiddenError, UnauthorizedError
from directory.models.events import AGENTS_CHANGED, PROMPTS_CHANGED, Event
from directory.models.profiles import Profile
from directory.operation import Operation

if TYPE_CHECKING:
    from directory.models.releases import RenderedProfile
    from directory.releases.render_template import RenderTemplate

logger = logging.getLogger("directory")

_RELEASES_PATH_PREFIX = ".agent-releases/"


def update_cache_entry(disk_cache: DiskCache, cache_key: DiskCacheKey, result: object, body: bytes) -> bool:
    """Save the response `body` as the entry for `cache_key`, and return True if the entry changed.

    If `result` is plain text or has an inheritance error, delete the profile's entries instead.
    """
    # An older server responds with plain text, in which the variables are already substituted. Such text cannot be
    # rendered with other variables, so it is not stored.
    if isinstance(result, str) or getattr(result, "inheritance_error", None):
        disk_cache.delete(cache_key.id)
        return False
    return disk_cache.save(cache_key, body)


def handle_read_error(
    disk_cache: DiskCache,
    operation: Operation[Any],
    cache_key: DiskCacheKey,
    request: dict[str, Any],
    request_path: str,
    error: DirectoryError,
) -> str | Profile | RenderedProfile:
    """Return the cached result if `error` means that the server is unavailable.

    Otherwise raise `error`, after marking the profile's entries as denied (on a 401 or 403) or deleting them.
    """
    if isinstance(error, UnauthorizedError | ForbiddenError):
        disk_cache.mark_access_denied(cache_key.id)
        raise error
    if not error.is_outage:
        # An error about a release file does not mean that the release was withdrawn: an unfinished `git pull` may still
        # be writing the file. Keep the entry in that case.
        if not str(error.details.get("path")).startswith(_RELEASES_PATH_PREFIX):
            disk_cache.delete(cache_key.id)
        raise error
    cache_entry = disk_cache.load(cache_key, request_path)
    result = _parse_cache_entry(operation, cache_entry, request) if cache_entry else None
    if not result:
        raise error
    logger.warning("Serving the last good copy of %r, which may be stale. %s", cache_key.id, error)
    return result


def render_template(
    template: RenderTemplate, operation: Operation[Any], request: dict[str, Any], *, stale: bool = False
) -> str | RenderedProfile:
    """Render `template` with the arguments `request`, and return the same result as the server would.

    `operation` must be `operations.PROMPT` or `operations.RENDER_PROFILE`.
    """
    canary_key = request["key"]
    variant = template.select_variant(canary_key)
    if operation is operations.RENDER_PROFILE:
        return variant.render_profile(request["variables"], stale=stale)
    return str(variant.prompt.render_system_prompt(request["variables"]))


def _parse_cache_entry(
    operation: Operation[Any], cache_entry: DiskCacheEntry, request: dict[str, Any]
) -> str | Profile | RenderedProfile | None:
    with suppress(ValueError):
        if operation is operations.GET:
            return Profile.model_validate_json(cache_entry.body).model_copy(update={"stale": True})
        if cache_entry.format_version == 1:
            return cache_entry.body.decode() if operation is operations.PROMPT else None
        template = decode_template(cache_entry.body)
        if operation is operations.PROMPT or template.has_settings:
            return render_template(template, operation, request, stale=True)
    return None


def list_invalidated_ids(operation: Operation[Any], request: dict[str, Any], result: Any) -> list[str]:
    """Return the ids of the profiles that a write with the arguments `request` has deleted, renamed or broken."""
    from directory.models.releases import StepResponse

    # A `StepResponse` reports a promotion, rollback or removal of releases. A release that was rolled back or removed
    # must not be served in an outage. `result.step` is None after a dry run, or if nothing changed.
    if isinstance(result, StepResponse):
        is_withdrawal = result.step and operation is not operations.PROMOTE
        return [f"{change.id}@{result.label}" for change in result.changes if is_withdrawal]
    written_ids = [request["id"]] if "id" in request else []
    is_deletion = operation in (operations.DELETE, operations.DELETE_SYSTEM_PROMPT)
    if is_deletion or getattr(result, "inheritance_error", None):
        return [*written_ids, *result.affected]
    if operation is operations.RENAME:
        return written_ids
    return []


def handle_deletion_event(disk_cache: DiskCache | None, event: Event) -> None:
    """If `event` reports a deleted profile or system prompt, delete its cache entries and those of its dependents."""
    if disk_cache is None or not event.name or event.change != "deleted":
        return
    if event.event == AGENTS_CHANGED:
        disk_cache.delete(event.name)
    if event.event in (AGENTS_CHANGED, PROMPTS_CHANGED):
        for id in event.affected:
            disk_cache.delete(id)
