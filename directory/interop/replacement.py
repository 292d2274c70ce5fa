"""Comparing an imported file with the export that would replace it. This module does no I/O."""

from typing import Any, NamedTuple

from directory.interop.readers import AgentFile, read_frontmatter
from directory.profile.fields import DISPLAY_KEYS
from directory.profile.inheritance import is_strictly_equal
from directory.profile.parser import Document, parse_profile
from directory.profile.resolver import ResolvedProfile
from directory.text.formatting import quote_for_message
from directory.vendors.agent_files.opencode_permissions import contains_rules, contains_version_2_rules

# `name` is not compared, because an export always sets it to the id. The tool lists have many equivalent forms, so the
# caller checks them with `RenderedFile.preserved_keys` instead.
_UNCOMPARED_KEYS = frozenset({"name", "tools", "disallowed_tools"})
_UNSET_VALUES: tuple[Any, ...] = (None, "", [], False, "inherit")


class ExportDifferences(NamedTuple):
    changed_keys: list[str]
    """The imported file's keys that the export drops or changes, although the profile still has their values."""
    notes: list[str]
    """Notes on the values that the export writes in a different but equivalent form."""


def compare_with_export(imported_file: AgentFile, profile: ResolvedProfile, exported_text: str) -> ExportDifferences:
    """Compare `imported_file` with the export of `profile`. `exported_text` must be Markdown with frontmatter."""
    exported_document = parse_profile(exported_text)
    changed_keys = _list_changed_keys(imported_file, profile, exported_document, read_frontmatter(exported_text))
    return ExportDifferences(changed_keys, _describe_rewritten_values(imported_file, profile, exported_document))


def _list_changed_keys(
    imported_file: AgentFile, profile: ResolvedProfile, exported_document: Document, exported_values: dict[str, Any]
) -> list[str]:
    imported_values = read_frontmatter(imported_file.text)
    changed_keys = []
    for key, value in imported_values.items():
        if key in _UNCOMPARED_KEYS or _is_edited(key, imported_file.document, profile):
            continue
        if key == "permission":
            is_preserved = contains_rules(exported_values.get(key), value)
        elif key == "permissions" and isinstance(value, list):
            is_preserved = contains_version_2_rules(exported_values.get("permission"), value)
        elif key in imported_file.document.values and not (
            key == "model" and isinstance(value, list) and len(value) > 1
        ):
            is_preserved = imported_file.document.values[key] in (exported_document.values.get(key), False)
        elif key not in imported_file.document.extra and value in _UNSET_VALUES:
            is_preserved = True
        else:
            is_preserved = exported_values.get(key) == value
        if not is_preserved:
            changed_keys.append(key)
    if "mode" in exported_values and "mode" not in imported_values and "mode" not in profile.settings.extra:
        changed_keys.append("mode")
    # Codex's `[tools]` table is imported as denied tools, which an export writes in another form. Compare the table
    # itself.
    is_tool_map = isinstance(imported_values.get("tools"), dict) and imported_file.path.endswith(".toml")
    if is_tool_map and exported_values.get("tools") != imported_values["tools"]:
        changed_keys.append("tools")
    return changed_keys


def _describe_rewritten_values(
    imported_file: AgentFile, profile: ResolvedProfile, exported_document: Document
) -> list[str]:
    """Return notes on the name and the tool names that `exported_document` writes differently from `imported_file`."""
    notes = []
    if imported_file.document.values["name"] != profile.id:
        notes.append(
            f"calls the agent by its id, and no longer {quote_for_message(imported_file.document.values['name'])}"
        )
    if "permissions" in imported_file.document.extra and "permission" in exported_document.extra:
        notes.append("has the rules of `permissions` as `permission`, which OpenCode 1 and 2 both read")
    imported_tools = imported_file.document.values.get("tools")
    exported_tools = exported_document.values.get("tools")
    if type(imported_tools) is tuple and exported_tools and not _is_edited("tools", imported_file.document, profile):
        removed_tools = [name for name in imported_tools if name not in exported_tools]
        added_tools = [name for name in exported_tools if name not in imported_tools]
        if removed_tools or added_tools:
            notes.append(
                f"lists [{', '.join(added_tools)}] in place of the imported file's tools [{', '.join(removed_tools)}]"
            )
    return notes


def _is_edited(key: str, imported_document: Document, profile: ResolvedProfile) -> bool:
    """Return whether the profile's value for `key` has changed since it was imported from `imported_document`."""
    if key in imported_document.extra:
        return not is_strictly_equal(imported_document.extra[key], profile.settings.extra.get(key))
    if key in DISPLAY_KEYS:
        return imported_document.values.get(key) != profile.document.values.get(key)
    return (imported_document.values.get(key) or None) != (getattr(profile.settings, key, None) or None)
