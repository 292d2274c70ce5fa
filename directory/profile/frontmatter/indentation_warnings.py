"""Diagnostics for lines that are valid YAML, but were intended for another nesting level or for the body."""

from collections.abc import Iterator
from itertools import zip_longest
from typing import Any

from directory.models.diagnostics import Diagnostic
from directory.profile.encoded_text import PLACEHOLDER
from directory.profile.entries import FrontmatterEntry
from directory.profile.errors import make_diagnostic
from directory.profile.fields import (
    DISPLAY_KEYS,
    OVERRIDE_KEYS,
    POLICY_KEYS,
    PROFILE_KEYS,
    get_canonical_key,
    is_known_key,
    is_prompt_metadata_key,
)
from directory.profile.section_keys import SECTION_ACTIONS
from directory.text.formatting import format_name_list, quote_for_message

_MAPPING_KEYS = frozenset({"tools", "skills", "include", "sections", "policy", "permission", "permissions"})
_KEYS_REQUIRING_VALUE = _MAPPING_KEYS.union(PROFILE_KEYS)
# These keys affect neither the restrictions nor the prompt, so an empty one does not stop the profile from running.
_KEYS_ALLOWING_EMPTY_VALUE = frozenset({*DISPLAY_KEYS, *OVERRIDE_KEYS, "skills_index", "functions"})


def find_indentation_errors(text: str, entries: dict[str, FrontmatterEntry]) -> Iterator[Diagnostic]:
    """Report the `entries` of the profile `text` that have no value, and those that belong under another key."""
    placeholder_names: set[str] = set()
    if "variables" in entries or "metadata" in entries:
        placeholder_names = set(PLACEHOLDER.findall(text))
    for (key, entry), next_entry in zip_longest(entries.items(), list(entries.values())[1:]):
        lowercase_key = key.lower()
        if text[entry.end - 1] == ":" and lowercase_key in _KEYS_REQUIRING_VALUE:
            unknown_key = None
            if next_entry and not is_known_key(next_entry.key):
                unknown_key = quote_for_message(next_entry.key)
            message = _describe_empty_key(lowercase_key, entry.value, unknown_key)
            if message:
                blocks_resolution = unknown_key is not None and lowercase_key not in _KEYS_ALLOWING_EMPTY_VALUE
                yield make_diagnostic("empty-key", message, entry.line, key, blocks_resolution)
        parent_key = _find_parent_key(key, entries, placeholder_names)
        if parent_key:
            message = f"{key} is outside {parent_key}, and so has no effect; indent it under {parent_key}"
            yield make_diagnostic("near-miss-key", message, entry.line, key, blocks_resolution=True)
    for key in ("variables", "metadata"):
        if key in entries and isinstance(entries[key].value, dict):
            yield from _find_indented_denials(entries[key], placeholder_names)


def _describe_empty_key(key: str, value: Any, unknown_key: str | None) -> str | None:
    """Return the message for a `key` whose YAML ends with a colon, or None if there is nothing to report.

    `unknown_key` is the next top-level key, quoted. It is None if there is no next key, or if `is_known_key` is true.
    """
    if value is None and unknown_key:
        return f"{key} has no value; if {unknown_key} belongs under it, indent that key, and otherwise remove {key}"
    if value is None and key not in ("tools", *DISPLAY_KEYS):  # An empty `tools` has a separate warning.
        return f"{key} has no value, and is ignored; set a value, or remove the key"
    if unknown_key and key in _MAPPING_KEYS and isinstance(value, dict):
        return f"the last key under {key} has no value; if {unknown_key} belongs to it, indent that key"
    return None


def _find_parent_key(key: str, entries: dict[str, FrontmatterEntry], placeholder_names: set[str]) -> str | None:
    """Return the key under which the top-level `key` belongs, or None.

    Also return None if that parent key has no value, because the `empty-key` diagnostic already reports that.
    """
    if key in POLICY_KEYS:
        if "policy" in entries:
            return "policy" if entries["policy"].value is not None else None
        return "policy" if isinstance(entries[key].value, dict | list) else None
    if key == "remove" and "tools" in entries and isinstance(entries["tools"].value, dict):
        return "tools"
    for parent_key, child_keys in (("sections", SECTION_ACTIONS), ("include", ("add", "remove"))):
        if key in child_keys and parent_key in entries and isinstance(entries[parent_key].value, dict):
            return parent_key
    variables = entries["variables"].value if "variables" in entries else None
    if isinstance(variables, dict) and key in placeholder_names and key not in variables and not is_known_key(key):
        return "variables"
    return None


def _find_indented_denials(entry: FrontmatterEntry, placeholder_names: set[str]) -> Iterator[Diagnostic]:
    for key in entry.value:
        if get_canonical_key(key) == "disallowed_tools" and key not in placeholder_names:
            message = f"{key} is indented under {entry.key}, and so denies nothing; remove its indentation"
            yield make_diagnostic("near-miss-key", message, entry.line, entry.key, blocks_resolution=True)


def find_prose_in_frontmatter(entries: dict[str, FrontmatterEntry]) -> Iterator[Diagnostic]:
    """Report `entries` such as `Important: be kind`, which are prose between two `---` at the top of a prompt."""
    unknown_entries = [entry for entry in entries.values() if not _is_metadata_key(entry.key)]
    has_metadata = len(unknown_entries) < len(entries)
    prose_entries = [entry for entry in unknown_entries if _is_prose(entry, has_metadata)]
    if not prose_entries:
        return
    quoted_keys = format_name_list([quote_for_message(entry.key) for entry in prose_entries])
    hint = "move it below the frontmatter" if has_metadata else "remove the --- above it"
    message = (
        f"what starts with {quoted_keys} is read as frontmatter, and left out of the prompt; if it is text, {hint}"
    )
    # If the frontmatter has known keys, a short entry such as `Last Updated: May` is probably metadata too. No prompt
    # text is lost then, so the diagnostic is only a warning.
    blocks_resolution = not has_metadata or any(len(str(entry.value).split()) > 2 for entry in prose_entries)
    yield make_diagnostic("prose-in-header", message, prose_entries[0].line, "body", blocks_resolution)


def _is_metadata_key(key: str) -> bool:
    # Require lowercase: `background:` and `steps:` are keys of agent CLIs, but `Background:` and `Steps:` are prose.
    return is_prompt_metadata_key(key) or (key[:1].islower() and is_known_key(key))


def _is_prose(entry: FrontmatterEntry, has_metadata: bool) -> bool:
    """Return whether the unknown key of `entry` starts a sentence, or is a lowercase word before a sentence."""
    key = entry.key
    if " " in key or (key[:1].isalpha() and not key[0].islower()):
        return True
    return not has_metadata and key.isalpha() and key.islower() and " " in str(entry.value)
