"""Rendering a profile's prompt together with its settings."""

from directory.models.base import Mode
from directory.models.releases import RenderedProfile
from directory.profile.resolver import ResolvedProfile
from directory.releases.render_template import VariantTemplate
from directory.services import lookup, serializers
from directory.services.workspace import Workspace
from directory.store.cached_profile import CachedProfile
from directory.store.store import Store


def render_profile(
    workspace: Workspace,
    id: str,
    mode: Mode | None,
    variables: dict[str, str] | None,
    canary_key: str | None,
    ref: str | None,
) -> RenderedProfile:
    """Return the prompt and the settings of the profile `id` at `ref`.

    If `id` has a canary release at `ref`, `canary_key` (such as a user id) selects the stable release or the canary. A
    canary is a newer release for a percentage of the keys.
    """
    store, id = lookup.resolve_store_and_id(workspace, id, ref, canary_key)
    profile, resolved = lookup.get_resolved_profile(store, id)
    return build_variant_template(store, profile, resolved, mode).render_profile(variables)


def build_variant_template(
    store: Store, profile: CachedProfile, resolved: ResolvedProfile, mode: Mode | None
) -> VariantTemplate:
    """Return the prompt template and the serialized settings of `resolved`. Raise if it has a blocking error."""
    prompt_template = lookup.build_runnable_template(resolved, lookup.get_preamble(store, resolved, mode))
    return VariantTemplate(prompt_template, _dump_settings(store, profile, resolved))


def _dump_settings(store: Store, profile: CachedProfile, resolved: ResolvedProfile) -> bytes:
    skill_fields = lookup.build_skill_fields(store, resolved)
    prompt = serializers.build_prompt(resolved)
    values = dict(serializers.build_profile(profile.entry, resolved, prompt, system_prompt="", **skill_fields))
    layer = profile.entry.file.layer
    return RenderedProfile(**values, label=layer.label, variant=layer.variant).model_dump_json().encode()
