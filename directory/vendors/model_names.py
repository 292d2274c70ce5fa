"""Translation of a profile's model name for each agent CLI.

All vendors share this module, because translating for one CLI requires recognizing the other vendors' model names.
"""

import re
from functools import lru_cache

_CLAUDE_ALIAS = r"(sonnet|opus|haiku|fable|opusplan)(\[1m\])?"
_GEMINI_ALIAS = r"pro|flash|flash-lite"
_MODEL_PATTERNS_BY_PROVIDER = {
    "anthropic": re.compile(rf"{_CLAUDE_ALIAS}|.*\bclaude\b.*", re.IGNORECASE),
    "openai": re.compile(r"(.*/)?(gpt|codex|o\d)(\W.*)?", re.IGNORECASE),
    "google": re.compile(rf"{_GEMINI_ALIAS}|.*\bgemini\b.*", re.IGNORECASE),
}
_PROVIDERS_BY_CLI = {"claude": "anthropic", "codex": "openai", "gemini": "google"}
_CLIS_WITH_PROVIDER_PREFIX = ("opencode",)
_CLIS_WITHOUT_ALIASES = ("copilot", "copilot-agent", "cursor")


@lru_cache(maxsize=256)
def translate_model_name(model: str | None, cli_name: str) -> tuple[str | None, str | None]:
    """Return `(name, None)` if `cli_name` accepts `model` as `name`, or `(None, notice)` if `model` must be omitted.

    An unknown `cli_name` gets `model` unchanged.
    """
    if model is None:
        return None, None
    if cli_name in _PROVIDERS_BY_CLI:
        return _translate_for_provider(model, _PROVIDERS_BY_CLI[cli_name])
    if cli_name in _CLIS_WITH_PROVIDER_PREFIX and not re.fullmatch(r"[^/\s]+/\S+", model):
        return None, f"the model {model} is not in the form provider/model, so it is omitted"
    if cli_name in _CLIS_WITHOUT_ALIASES and re.fullmatch(f"{_CLAUDE_ALIAS}|{_GEMINI_ALIAS}", model):
        return None, f"the model {model} is another CLI's short name, so it is omitted"
    return model, None


def _translate_for_provider(model: str, provider: str) -> tuple[str | None, str | None]:
    for other_provider, pattern in _MODEL_PATTERNS_BY_PROVIDER.items():
        if other_provider != provider and pattern.fullmatch(model):
            return None, f"the model {model} is another vendor's, so it is omitted"
    if " " in model:
        return None, f"the model {model} is a display name, not a model id, so it is omitted"
    return model.removeprefix(f"{provider}/"), None
