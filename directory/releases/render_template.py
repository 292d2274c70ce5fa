"""The data needed to render one profile for any variables and request key, without a request to the server.

Clients cache it, in memory or as a fallback for an outage. The request key, such as a user id, selects either the
stable version or the canary (a newer version that only a percentage of the keys gets).
"""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

from pydantic_core import from_json, to_json

from directory.models.releases import RenderedProfile
from directory.profile.template import PromptTemplate, encode_utf8
from directory.releases.canary import is_canary_key


class VariantTemplate(NamedTuple):
    """The unrendered prompt of one version (stable or canary), and its settings if the server sent them."""

    prompt: PromptTemplate
    settings_json: bytes | None
    """A `RenderedProfile` with an empty prompt. Each render parses it again, so results share no mutable list."""

    def render_profile(self, variables: Mapping[str, str] | None, *, stale: bool = False) -> RenderedProfile:
        """Return the settings, and the prompt rendered with `variables`."""
        assert self.settings_json, "the caller checks `has_settings`"
        system_prompt = str(self.prompt.render_system_prompt(variables))
        settings = RenderedProfile.model_validate_json(self.settings_json)
        return settings.model_copy(update={"system_prompt": system_prompt, "stale": stale})


class RenderTemplate(NamedTuple):
    """The stable version of a profile, and the `canary` that `percent` percent of the keys get, if there is one."""

    stable: VariantTemplate
    label: str | None = None
    canary: VariantTemplate | None = None
    percent: int = 0

    @property
    def has_settings(self) -> bool:
        return self.stable.settings_json is not None

    def select_variant(self, canary_key: str | None) -> VariantTemplate:
        """Return the version that a read with `canary_key` gets."""
        key_bytes = encode_utf8(canary_key or "")
        if self.canary and is_canary_key(key_bytes, self.percent):
            return self.canary
        return self.stable

    def dump_json(self) -> bytes:
        """Serialize the template as the JSON of `stable.prompt`, plus the keys `profile`, `label` and `canary`."""
        document = _dump_variant(self.stable)
        if self.label:
            document["label"] = self.label
        if self.canary:
            document["canary"] = _dump_variant(self.canary) | {"percent": self.percent}
        return to_json(document)

    @classmethod
    def parse_json(cls, data: bytes) -> Self:
        """Parse the output of `dump_json`. Raises `ValueError` for anything else."""
        prompt = PromptTemplate.parse_json(data)
        document = from_json(data)
        stable = VariantTemplate(prompt, _extract_settings(document))
        canary_document = document.get("canary")
        if canary_document is None:
            return cls(stable, document.get("label"))
        canary = VariantTemplate(
            PromptTemplate.parse_json(to_json(canary_document)), _extract_settings(canary_document)
        )
        percent = canary_document.get("percent")
        if not isinstance(percent, int):
            raise ValueError("the canary has no percent")
        return cls(stable, document.get("label"), canary, percent)


def _dump_variant(variant: VariantTemplate) -> dict[str, Any]:
    document: dict[str, Any] = from_json(variant.prompt.dump_json())
    if variant.settings_json:
        document["profile"] = from_json(variant.settings_json)
    return document


def _extract_settings(document: dict[str, Any]) -> bytes | None:
    if "profile" not in document:
        return None
    settings_json = to_json(document["profile"])
    RenderedProfile.model_validate_json(settings_json)
    return settings_json
