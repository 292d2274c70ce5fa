"""Builds the responses of `FastPath`, and caches those that depend on no query parameter.

A prompt consists of segments of text, which a profile shares with the profiles that inherit from it.
"""

from directory.api import OPERATIONS
from directory.models.base import Mode
from directory.operation import TEMPLATE_MEDIA_TYPE
from directory.profile.resolver import ResolvedProfile
from directory.releases.label_view import LabelView
from directory.releases.render_template import RenderTemplate
from directory.server.etags import compute_etag, compute_model_etag
from directory.server.responses import JSON_MEDIA_TYPE, TEXT_MEDIA_TYPE, PreparedResponse, ServedVersion
from directory.services import lookup, rendering, serializers
from directory.store.cached_profile import CachedProfile
from directory.store.layered_index import IndexEntry
from directory.store.store import Store

_JSON_SUFFIX = b'"}'
_MAX_CACHED_CHUNKS = 256
_MAX_CACHED_UNSHARED_BYTES = 16 * 1024
_MAX_CACHED_RELEASE_BYTES = 1024 * 1024
"""Replaces `_MAX_CACHED_UNSHARED_BYTES` for a release (a stored version of a profile).

The limit is higher because many clients read a new release at the same time.
"""


def build_profile_response(
    store: Store, profile: CachedProfile, resolved: ResolvedProfile, *, is_cacheable: bool
) -> PreparedResponse:
    """Build the JSON response for `profile`.

    If `is_cacheable`, each JSON-escaped segment of the prompt is a separate chunk, which other responses share.
    """
    prompt = serializers.build_prompt(resolved)
    skill_fields = lookup.build_skill_fields(store, resolved)
    system_prompt = "" if is_cacheable else str(prompt)
    digest = serializers.get_digest(profile, resolved)
    model = serializers.build_profile(
        profile.entry, resolved, prompt, digest=digest, system_prompt=system_prompt, **skill_fields
    )
    chunks = [OPERATIONS["get"].response.dump_json(model)]
    if is_cacheable:
        # `system_prompt` is the model's last field, so its text goes directly before the suffix.
        json_prefix = chunks[0].removesuffix(_JSON_SUFFIX)
        chunks = [json_prefix, *[segment.json_escaped for segment in prompt.chunks], _JSON_SUFFIX]
    etag = compute_model_etag(model, model.revision)
    return PreparedResponse.from_chunks(chunks, JSON_MEDIA_TYPE, etag, _build_served_version(profile, digest))


def build_prompt_response(
    profile: CachedProfile, resolved: ResolvedProfile, preamble: IndexEntry | None, variables: dict[str, str]
) -> PreparedResponse:
    """Build the response with the system prompt as text."""
    template = lookup.build_runnable_template(resolved, preamble)
    prompt = template.render_system_prompt(variables)
    chunks = [segment.utf8 for segment in prompt.chunks]
    etag = compute_etag(profile.entry.content.revision, prompt.utf8)
    return PreparedResponse.from_chunks(chunks, TEXT_MEDIA_TYPE, etag, _get_served_version(profile, resolved))


def build_template_response(
    store: Store,
    label_view: LabelView | None,
    profile: CachedProfile,
    resolved: ResolvedProfile,
    mode: Mode | None,
    *,
    include_settings: bool,
) -> PreparedResponse:
    """Build the response with the unrendered prompt and the settings, for a client that substitutes the variables.

    If `label_view` has a canary (a release that is served to a percentage of callers), include both releases.
    """
    stable_template = rendering.build_variant_template(store, profile, resolved, mode)
    if not include_settings:
        stable_template = stable_template._replace(settings_json=None)
    template = RenderTemplate(stable_template, store.layers[0].label)
    canary_percent = label_view.get_canary_percent(resolved.id) if label_view else None
    if label_view and canary_percent:
        canary_profile, canary_resolved = lookup.get_resolved_profile(label_view.canary_store, resolved.id)
        canary_template = rendering.build_variant_template(
            label_view.canary_store, canary_profile, canary_resolved, mode
        )
        template = template._replace(canary=canary_template, percent=canary_percent)

    body = template.dump_json()
    etag = compute_etag(profile.entry.content.revision, body)
    served_version = _get_served_version(profile, resolved)
    return PreparedResponse.from_chunks([body], TEMPLATE_MEDIA_TYPE, etag, served_version, (b"vary", b"Accept"))


def _get_served_version(profile: CachedProfile, resolved: ResolvedProfile) -> ServedVersion:
    return _build_served_version(profile, serializers.get_digest(profile, resolved))


def _build_served_version(profile: CachedProfile, digest: str) -> ServedVersion:
    layer = profile.entry.file.layer
    return ServedVersion(profile.entry.id, digest, layer.label or "", layer.variant or "")


def cache_response(
    profile: CachedProfile, resolved: ResolvedProfile, response_format: str, response: PreparedResponse
) -> None:
    """Cache `response` unless it is unusually large, which bounds the memory for each profile."""
    if response_format == "text":
        unshared_bytes = sum(map(len, resolved.settings.variables.values()))
    else:
        unshared_bytes = len(response.chunks[0])
    max_bytes = _MAX_CACHED_RELEASE_BYTES if profile.entry.file.layer.label else _MAX_CACHED_UNSHARED_BYTES
    if unshared_bytes <= max_bytes and len(response.chunks) <= _MAX_CACHED_CHUNKS:
        profile.cache[response_format] = response
