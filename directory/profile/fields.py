"""Frontmatter keys: the profile fields, the vendor keys, and the typos and synonyms of either.

A profile field is a key that Agent Directory defines. A vendor key is one that an agent CLI, such as Claude Code,
defines for its own agent files.
"""

from functools import lru_cache

from directory.profile.restriction_keys import infer_restriction_polarity
from directory.text.similarity import is_one_edit_apart

DISPLAY_KEYS = ("name", "description", "logo", "icon", "color", "hidden", "composer_placeholder")
"""The fields that describe a profile in a user interface. They are not inherited."""
OVERRIDE_KEYS = ("model", "reasoning_effort", "harness")
"""The fields for which a child's value overrides its parent's."""
LIST_KEYS = ("skills", "tools", "disallowed_tools", "functions", "include")
III_KEYS = ("functions_policy", "skills_index")
"""The fields for iii, an external engine on which a profile can be served (see docs/iii.md)."""
_TEMPLATE_KEYS = ("sections", "variables", "required_variables")
PROFILE_KEYS = (*DISPLAY_KEYS, "extends", *OVERRIDE_KEYS, *LIST_KEYS, *_TEMPLATE_KEYS, "policy", *III_KEYS)

POLICY_KEYS = frozenset(
    {"allow_unlisted_tools", "unsafe_patterns", "budgets", "grounding", "sequence", "error_handling", "completion"}
)
"""The keys under `policy`. `allowed_tools` is omitted, because at the top level it is a synonym of `tools`."""

_VENDOR_KEY_NAMES = """
    permissionMode maxTurns mcpServers hooks memory background isolation effort initialPrompt
    target infer handoffs argument-hint agents user-invocable user-invokable disable-model-invocation metadata
    mode temperature top_p permission disable mcp steps maxSteps prompt variant options
    kind display_name timeout_mins readonly is_background sandbox_mode model_reasoning_effort nickname_candidates
    approval_policy web_search features skills_config sandbox_workspace_write allow_login_shell
"""
# The usual frontmatter keys of prompts, skills, rules and notes.
_PROMPT_METADATA_KEY_NAMES = """
    name description title summary id slug type category tags keywords aliases version license compatibility
    author authors owner maintainer source url homepage date created updated status draft model
    applyTo alwaysApply globs paths trigger inclusion agent arguments when_to_use allowed-tools
"""
_VENDOR_RESTRICTION_KEYS = ("permission", "permissionMode", "sandbox_mode", "readonly", "approval_policy")
_DENY_PREFIXES = "deny denied forbidden disallow disabled disable exclude excluded blocked banned prohibited"
_ALLOW_PREFIXES = "allowed allow available enabled include included permitted only core"
_EXTENDS_SYNONYMS = (
    "inherits inherit inheritsfrom inheritfrom parent base basedon extendsfrom baseprofile parentprofile"
)


def normalize_key(key: str) -> str:
    """Return `key` in lowercase and without separators, so that all aliases of a key compare equal."""
    return key.lower().replace("_", "").replace("-", "").replace(" ", "")


# The keys of the following tables and sets are in the form that `normalize_key` returns.
_CANONICAL_KEYS = {normalize_key(key): key for key in PROFILE_KEYS}
_VENDOR_KEYS = frozenset(map(normalize_key, _VENDOR_KEY_NAMES.split()))
_PROMPT_METADATA_KEYS = frozenset(map(normalize_key, _PROMPT_METADATA_KEY_NAMES.split()))
_RESTRICTION_KEYS = frozenset({"tools", "disallowedtools", "permission", "policy", "extends", "functionspolicy"})
_SYNONYMS = {
    **{f"{prefix}tools": "tools" for prefix in _ALLOW_PREFIXES.split()},
    **{f"{prefix}tools": "disallowed_tools" for prefix in _DENY_PREFIXES.split()},
    **dict.fromkeys(_EXTENDS_SYNONYMS.split(), "extends"),
    "disallowed": "disallowed_tools",
    "permissions": "permission",
    "fragments": "include",
    "vars": "variables",
    "requiredvars": "required_variables",
    "policies": "policy",
}
_SUGGESTIONS_BY_KEY = {
    **_CANONICAL_KEYS,
    **{normalize_key(key): key for key in _VENDOR_RESTRICTION_KEYS},
    **{synonym: _SYNONYMS[synonym] for synonym in ("allowedtools", "permissions", "inherits")},
}


@lru_cache(maxsize=1024)
def get_canonical_key(key: str) -> str | None:
    """Return the profile field that `key` is an alias of, such as `Name` or `reasoningEffort`, or None."""
    return _CANONICAL_KEYS.get(normalize_key(key))


@lru_cache(maxsize=1024)
def suggest_key(key: str) -> str | None:
    """Return the known key that the unknown `key` is probably a typo or a synonym of, or None."""
    normalized_key = normalize_key(key)
    if normalized_key in _CANONICAL_KEYS or normalized_key in _VENDOR_KEYS:
        return None
    prefix, dot, _ = key.partition(".")
    if dot and normalize_key(prefix) in _SUGGESTIONS_BY_KEY:  # For example, `variables.language`.
        return _SUGGESTIONS_BY_KEY[normalize_key(prefix)]
    if normalized_key in _SYNONYMS:
        return _SYNONYMS[normalized_key]
    for known_key, suggestion in _SUGGESTIONS_BY_KEY.items():
        if is_one_edit_apart(normalized_key, known_key):
            return suggestion
    return None


def is_restriction_key(key: str) -> bool:
    """Return whether ignoring `key` or an alias of it could give an agent more permissions."""
    return normalize_key(key) in _RESTRICTION_KEYS or is_multiword_restriction_key(key)


def is_multiword_restriction_key(key: str) -> bool:
    """Return whether `key` is a multi-word identifier that names a restriction, such as `blocked_commands`."""
    # Require snake_case, kebab-case or camelCase, because a single lowercase word before a colon may be prose.
    is_identifier = " " not in key and key[:1].islower() and not (key.isalpha() and key.islower())
    return (is_identifier or key == "readonly") and infer_restriction_polarity(key) is not None


def truncation_blocks_resolution(key: str) -> bool:
    """Return whether truncating the value of `key` would change the prompt or drop an entry of a deny list."""
    canonical_key = get_canonical_key(key) or suggest_key(key) or normalize_key(key)
    return canonical_key in (*_TEMPLATE_KEYS, "include", "disallowed_tools", "policy", "functions_policy")


def is_vendor_key(key: str) -> bool:
    """Return whether an agent CLI documents `key`."""
    return normalize_key(key) in _VENDOR_KEYS


def is_prompt_metadata_key(key: str) -> bool:
    """Return whether `key` is common in the frontmatter of a prompt or a skill."""
    return normalize_key(key) in _PROMPT_METADATA_KEYS


def is_known_key(key: str) -> bool:
    """Return whether `key` is a profile field, a vendor key, a multi-word restriction key, or a likely typo.

    When `frontmatter.error_recovery` reads an unquoted multi-line description, such a key ends the description.
    """
    # Do not treat `Section: ...` as a typo of `sections`, because it is common in prose.
    if key != "sections" and suggest_key(key) == "sections":
        return False
    return is_vendor_key(key) or bool(get_canonical_key(key) or suggest_key(key)) or is_multiword_restriction_key(key)
