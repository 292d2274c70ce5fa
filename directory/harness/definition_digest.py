"""The digest (content hash) of a `HarnessDefinition`, which each run's record stores.

The hashed keys and their order are listed explicitly, so that reordering a model's fields changes no digest and
renaming a field raises an error. Keys with default values are omitted, so adding a key to the schema changes only the
digests of the definitions that set it.
"""

import hashlib
from collections.abc import Sequence
from typing import Any

from pydantic_core import to_json

from directory.harness.definitions import HarnessDefinition

# fmt: off
DEFINITION_KEYS = (
    "description", "argv", "executor", "interactive", "version", "args", "env", "files", "config", "transcript", "cli",
    "tool_names", "tool_patterns", "offers_tools", "model", "models", "reasoning_effort", "efforts", "prices",
    "priced_models", "usage_per_step", "executor_type", "concurrency", "queue", "timeout", "enabled", "notice",
    "export", "project_context_env", "native_skills",
)
ARGUMENT_GROUP_KEYS = (
    "model", "effort", "tools", "no_tools", "disallowed_tools", "without", "approve", "patterns", "unapproved",
    "writable", "read_only", "max_cost_usd", "read_dir", "task", "isolated", "isolated_with_skills",
    "project_context", "skills",
)
PRICE_KEYS = ("input", "output")
EXPORT_KEYS = (
    "folder", "also_reads", "suffix", "format", "prompt_key", "fields", "keys", "renamed_keys", "subagent_keys",
    "command_keys", "ignores", "auto_approved_capabilities", "sandboxed_capabilities", "tools", "switches", "models",
    "accepts_model_list", "max_prompt_characters", "id_pattern", "placeholder", "variable_pattern", "built_in",
    "mcp_servers", "skills_directory",
)
EXPORT_TOOL_KEYS = (
    "names", "key", "deny_key", "style", "always", "confined_capabilities", "accepts_subagent_lists",
    "skip_marker_keys",
)
EXPORT_SWITCH_KEYS = ("without", "set", "note", "read_only")
EXPORT_VALUE_RULE_KEYS = ("pattern", "required", "forbidden", "choices")
# fmt: on


def compute_definition_digest(definition: HarnessDefinition) -> str:
    """Return the SHA-256 of the non-default keys of `definition`, as compact JSON."""
    document = definition.model_dump(mode="json", exclude_defaults=True)
    _order_keys(document, DEFINITION_KEYS)
    _order_keys(document.get("args", {}), ARGUMENT_GROUP_KEYS)
    for price in document.get("prices", {}).values():
        _order_keys(price, PRICE_KEYS)
    _order_export_keys(document.get("export", {}))
    return hashlib.sha256(to_json(document, inf_nan_mode="null")).hexdigest()


def _order_export_keys(export: dict[str, Any]) -> None:
    _order_keys(export, EXPORT_KEYS)
    _order_keys(export.get("tools", {}), EXPORT_TOOL_KEYS)
    for switch in export.get("switches", ()):
        _order_keys(switch, EXPORT_SWITCH_KEYS)
    for rule in export.get("keys", {}).values():
        if isinstance(rule, dict):
            _order_keys(rule, EXPORT_VALUE_RULE_KEYS)


def _order_keys(mapping: dict[str, Any], hashed_keys: Sequence[str]) -> None:
    """Sort `mapping` in place into the order of `hashed_keys`. Raise `ValueError` if it has any other key."""
    for key in sorted(mapping, key=hashed_keys.index):
        mapping[key] = mapping.pop(key)
