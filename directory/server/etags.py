"""Entity tags, and the conditional request headers that carry them."""

import hashlib
import re

from pydantic import BaseModel

from directory.errors import InvalidInputError

_ETAG_OR_REVISION = re.compile(r'(?:W/)?"?(?P<revision>[0-9A-Za-z]+)(?:-[0-9a-f]+)?(?:-stable|-canary)?"?')


def compute_etag(revision: str, content: bytes) -> str:
    """Return a weak ETag that starts with `revision` (a file's content hash), which `parse_if_match` extracts."""
    return f'W/"{revision}-{hashlib.sha256(content).hexdigest()[:16]}"'


def add_variant_to_etag(etag: str, variant: str | None) -> str:
    """Return `etag` with `variant` (`stable` or `canary`) appended.

    `variant` is None unless the request names a release label, such as `production`.
    """
    return f'{etag[:-1]}-{variant}"' if variant else etag


def compute_model_etag(model: BaseModel, revision: str) -> str:
    """Return the ETag of `model`.

    The hash omits the modification time and the file's path, so that replicas compute the same ETag. The hash also
    omits `system_prompt`, because the field `digest` is already a hash that covers that text.
    """
    excluded_fields = {"modified_at": True, "source": {"path"}, "system_prompt": True}
    content = model.__pydantic_serializer__.to_json(model, exclude=excluded_fields)  # type: ignore[arg-type]
    return compute_etag(revision, content)


def is_not_modified(etag: str, if_none_match: str) -> bool:
    """Return True if the header value `if_none_match` matches `etag`, by weak comparison."""
    return if_none_match == "*" or etag.removeprefix("W/") in if_none_match


def parse_if_match(if_match: str) -> str | None:
    """Return the revision in the header value `if_match`, or None for `*`, which matches every revision."""
    if if_match.strip() == "*":
        return None
    match = _ETAG_OR_REVISION.fullmatch(if_match.strip())
    if match is None:
        raise InvalidInputError("If-Match must be one ETag or revision.", hint="send the ETag of your last read.")
    return match["revision"]
