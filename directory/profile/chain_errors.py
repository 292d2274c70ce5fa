"""The errors that keep an inheritance chain (a profile and its ancestors) from resolving."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from directory.errors import InheritanceError
from directory.models.diagnostics import Diagnostic
from directory.profile.document_source import DocumentSource
from directory.profile.errors import ParseError
from directory.profile.inheritance import (
    Settings,
)
from directory.profile.parser import Document, format_blocking_diagnostics
from directory.profile.size_limits import MAX_ANCESTORS
from directory.text.formatting import quote_for_message
from directory.text.similarity import find_similar_words

if TYPE_CHECKING:
    from directory.profile.layout import SectionLock

BLOCKED_RULE = "blocked"
"""The `Diagnostic.rule` for a profile that cannot be resolved because of `Document.blocking_diagnostics`."""

_REPAIR_HINT = "repair it."


def make_inheritance_error(diagnostic: Diagnostic) -> InheritanceError:
    """Convert `diagnostic`, the `error` of a `ResolvedProfile`, to the exception that an operation raises."""
    return InheritanceError(diagnostic.message, hint=diagnostic.hint)


def make_blocked_error(id: str, document: Document) -> Diagnostic:
    """Return the error for the profile `id`, whose `document` has blocking diagnostics."""
    message = f'"{id}" cannot be run: {format_blocking_diagnostics(document)}.'
    return make_resolution_error(BLOCKED_RULE, id, document.blocking_diagnostics[0].key, message, _REPAIR_HINT)


def find_fragment_error(id: str, fragment_id: str, fragment_file: DocumentSource | None) -> Diagnostic | None:
    """Return an error if `fragment_id`, a shared prompt file that the profile `id` includes, is missing or invalid.

    `fragment_file` is the file of that fragment, or None if the file does not exist.
    """
    if fragment_file is None:
        message = f'"{id}" includes "{fragment_id}", which is not under prompts/.'
        return make_resolution_error("unknown-include", id, "include", message, "create it, or remove it from include.")
    document = fragment_file.document
    if isinstance(document, ParseError):
        message = f'"{id}" includes "{fragment_id}", which is invalid ({fragment_file.display_path}: {document}).'
    elif document.blocking_diagnostics:
        message = (
            f'"{id}" includes "{fragment_id}" ({fragment_file.display_path}: {format_blocking_diagnostics(document)}).'
        )
    else:
        return None
    return make_resolution_error("invalid-include", id, "include", message, _REPAIR_HINT)


def find_parent_error(child_id: str, parent_id: str, parent_file: DocumentSource | None) -> Diagnostic | None:
    """Return an error if `parent_file`, the file for `parent_id`, is missing or invalid."""
    if parent_file is None:
        message = f'"{child_id}" extends "{parent_id}", which does not exist.'
        hint = "create it, or change that extends."
        return make_resolution_error("unknown-parent", child_id, "extends", message, hint)
    if isinstance(parent_file.document, ParseError):
        message = (
            f'"{child_id}" extends "{parent_id}", which is invalid '
            f"({parent_file.display_path}: {parent_file.document})."
        )
        return make_resolution_error("invalid-parent", parent_id, None, message, _REPAIR_HINT)
    return None


def make_chain_depth_error(id: str, parent_chain: tuple[str, ...]) -> Diagnostic:
    """Return the error for the profile `id`, which has more than `MAX_ANCESTORS` ancestors."""
    chain_text = " → ".join((id, *reversed(parent_chain)))
    message = f'"{id}" is over the limit of {MAX_ANCESTORS} hops: {chain_text}.'
    return make_resolution_error("too-many-hops", id, "extends", message, "extend a profile nearer to the root.")


def make_no_skills_error(id: str) -> Diagnostic:
    """Return the error for the profile `id`, whose `skills.remove` removes every inherited skill."""
    message = f'"{id}" removes skills and leaves none, which would mean every skill.'
    return make_resolution_error("no-skills-left", id, "skills", message, "list the skills to keep.")


def find_removal_error(inherited_ids: tuple[str, ...], id: str, removed_ids: tuple[str, ...]) -> Diagnostic | None:
    """Return an error if the profile `id` removes a fragment that is not among `inherited_ids`."""
    unknown_ids = sorted(set(removed_ids).difference(inherited_ids))
    if not unknown_ids:
        return None
    message = f'"{id}" removes the fragment "{unknown_ids[0]}", which it does not inherit.'
    suggestions = find_similar_words(unknown_ids[0], inherited_ids)
    if suggestions:
        message += f' Did you mean "{suggestions[0]}"?'
    hint = "correct the name, or remove it from include.remove."
    return make_resolution_error("unknown-include", id, "include", message, hint)


def find_locked_variable_error(
    parent_settings: Settings, locks: Iterable[SectionLock], id: str, document: Document
) -> Diagnostic | None:
    """Return an error if `document` redefines a variable that one of the inherited `locks` covers.

    A lock is an ancestor's `sections.lock` entry. It covers each variable that the locked section of the prompt uses.
    Giving a default to a required variable is allowed.
    """
    required_names = set(parent_settings.required_variables)
    keys_by_variable = {}
    for variable_name, value in document.values.get("variables", {}).items():
        if variable_name not in required_names and parent_settings.variables.get(variable_name) != value:
            keys_by_variable[variable_name] = "variables"
    for variable_name in document.values.get("required_variables", ()):
        if variable_name not in required_names:
            keys_by_variable[variable_name] = "required_variables"
    for lock in locks:
        locked_names = lock.variables.intersection(keys_by_variable)
        if locked_names:
            variable_name = min(locked_names)
            message = (
                f'"{id}" redefines the variable {quote_for_message(variable_name)}, '
                f'but "{lock.profile_id}" locks the section {quote_for_message(lock.name)}, which uses it.'
            )
            hint = f'remove it from {keys_by_variable[variable_name]}, or remove the lock in "{lock.profile_id}".'
            return make_resolution_error("locked-section", id, keys_by_variable[variable_name], message, hint)
    return None


def make_cycle_error(cycle_ids: list[str], message_suffix: str = "") -> Diagnostic:
    """Return the error for the `extends` cycle through `cycle_ids`, with `message_suffix` after the message."""
    message = f"extends makes a loop: {' → '.join(cycle_ids)}.{message_suffix}"
    return make_resolution_error("loop", cycle_ids[0], "extends", message, "change one of those extends.")


def make_resolution_error(rule: str, profile_id: str, key: str | None, message: str, hint: str) -> Diagnostic:
    """Return an error that an edit of `key` in the file of `profile_id` would fix."""
    return Diagnostic(rule, "error", message, hint, key=key, profile_id=profile_id)
