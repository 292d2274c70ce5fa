"""The digests (hashes) that the reports of `directory verify` store.

A report is compared with older reports, so the hashed values must stay the same across versions of this package.
"""

from collections.abc import Iterable
from hashlib import sha256

from directory.policy import schema

HASHED_KEYS: dict[type[schema.PolicySection], tuple[str, ...]] = {
    schema.Policy: ("schema_version", "allow_unlisted_tools", "allowed_tools", "unsafe_patterns"),
    schema.AllowedTool: ("required_arguments", "optional_arguments", "side_effect", "max_calls", "min_calls"),
    schema.ArgumentConstraints: ("type", "enum", "pattern", "min", "max"),
    schema.BudgetRules: ("max_step_latency_ms", "max_total_latency_ms", "max_total_cost_usd", "max_total_tokens"),
    schema.GroundingRules: ("require_citations", "require_valid_citation_urls", "min_citation_coverage"),
    schema.SequenceRules: ("required_tools", "forbidden_tools", "call_order"),
    schema.ErrorHandlingRules: ("require_retry_on_error", "max_attempts"),
    schema.CompletionRules: ("require_final_response", "max_steps"),
}
"""The policy keys that are always hashed.

A key that is added to the schema later must be hashed only if it is set. Otherwise every stored digest would change.
"""


def compute_short_digest(text: str) -> str:
    """Return the first 12 hexadecimal digits of the SHA-256 of `text`."""
    return sha256(text.encode(errors="backslashreplace")).hexdigest()[:12]


def compute_policy_digest(policies: Iterable[schema.Policy]) -> str:
    """Return the digest of the rules of `policies`. It ignores ids, unknown keys and the order of keys."""
    return compute_short_digest(repr([_list_hashed_values(policy) for policy in policies]))


def get_pattern_subject(pattern_text: str) -> str:
    """Return the `Finding.subject` for an item of `unsafe_patterns`: a hash, because `pattern_text` may be a secret."""
    return f"pattern:{compute_short_digest(pattern_text)}"


def _list_hashed_values(policy: schema.Policy) -> list[tuple[tuple[str, ...], str, object]]:
    hashed_values = []
    for path, section in schema.iter_sections(policy):
        for key in HASHED_KEYS[type(section)]:
            value = getattr(section, key)
            # Hash only a mapping's keys here. Its values are sections, which `iter_sections` yields separately.
            hashed_values.append((path, key, sorted(value) if isinstance(value, dict) else value))
    return sorted(hashed_values, key=lambda hashed_value: hashed_value[:2])
