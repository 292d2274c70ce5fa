"""The rules for single files: parse errors, the parser's warnings, id conflicts and secrets.

A layer is one of the ordered root directories that are searched for an id. A file is served if it is the one that a
lookup of its id returns. A vendor directory is one that an agent CLI also reads, such as `.claude/agents`.
"""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Set

from directory.backends.cached_file import CachedFile, parse_content
from directory.backends.id_index import ID_CONFLICT_RULE, UNREADABLE_DIRECTORY_RULE
from directory.backends.layers import is_vendor_agents_directory
from directory.backends.memory import PlaceholderFile
from directory.backends.resource_kinds import AGENTS, PROMPTS, SKILLS
from directory.errors import InvalidFileError, LimitError
from directory.lint.diagnostics import (
    describe_broken_descendants,
    get_display_path,
    make_file_diagnostic,
    make_path_diagnostic,
)
from directory.lint.fixes import is_fixable
from directory.lint.registry import INHERITED_FILE_ERRORS
from directory.models.diagnostics import Diagnostic
from directory.profile.errors import ParseError
from directory.profile.field_parsers import find_unresolved_keys
from directory.profile.ids import normalize_id
from directory.profile.parser import Document
from directory.profile.resolver import ResolvedProfile
from directory.store.layer_directory import LayerDirectory
from directory.store.snapshot import Snapshot
from directory.text.formatting import format_name_list
from directory.text.secret_scanner import find_secrets

_FIX_HINT = "`directory check --fix` does that"


def check_documents(
    snapshot: Snapshot, profiles: list[ResolvedProfile], files: Iterable[CachedFile] | None = None
) -> Iterator[Diagnostic]:
    """Yield the problems of each directory, and of each of `files` (by default, of all files).

    Warnings are omitted for a file in a read-only layer, since the user cannot edit it. The message of an error lists
    each of `profiles` that cannot be resolved because of that error.
    """
    checked_files = set(snapshot.list_files() if files is None else files)
    broken_descendants = _group_broken_descendants(profiles)
    yield from _check_id_conflicts(snapshot, broken_descendants)
    for directory in snapshot.list_directories():
        if directory.kind is SKILLS and not directory.layer.writable:
            continue
        yield from _check_directory_files(snapshot, directory, checked_files, broken_descendants)
        if directory.layer.writable:
            yield from _check_unserved_paths(directory)
            if directory.kind is not SKILLS:
                yield from _check_repeated_ids(directory)


def check_secrets(file: CachedFile) -> Iterator[Diagnostic]:
    """Yield each secret in the bytes of `file`, comments included, and cache its content for the other rules."""
    try:
        data = file.read()
    except (InvalidFileError, LimitError):
        if isinstance(file.document, ParseError):  # `check_documents` reports this error.
            return
        data = file.read()  # The file was parsed successfully, so retry the read instead of skipping the scan.
    if not file.is_loaded:
        file.set_content(parse_content(file.kind, data))
    for line, secret_kind, message in locate_secrets(data):
        yield make_file_diagnostic("secret", file, message, line=line, subject=secret_kind)


def locate_secrets(data: bytes) -> Iterator[tuple[int, str, str]]:
    """Yield the line number, the `SecretSpan.kind` and a message for each secret in `data`."""
    line = 1
    offset = 0
    for secret in sorted(find_secrets(data)):
        line += data.count(b"\n", offset, secret.start)
        offset = secret.start
        message = (
            f"this looks like {secret.kind}, which would be exposed to every reader and model; remove it, and revoke it"
        )
        yield line, secret.kind, message


def _group_broken_descendants(profiles: list[ResolvedProfile]) -> dict[str, list[str]]:
    """Map the id of each profile with an error in its file to the ids of the descendants that inherit the error."""
    descendant_ids_by_id: dict[str, list[str]] = defaultdict(list)
    for profile in profiles:
        error = profile.error
        if error and error.rule in INHERITED_FILE_ERRORS and error.profile_id and error.profile_id != profile.id:
            descendant_ids_by_id[error.profile_id].append(profile.id)
    return descendant_ids_by_id


def _check_id_conflicts(snapshot: Snapshot, broken_descendants: Mapping[str, list[str]]) -> Iterator[Diagnostic]:
    for kind in (AGENTS, PROMPTS):
        for id in snapshot.get_ids(kind):
            file = snapshot.find_file(kind, id)
            if not isinstance(file, PlaceholderFile):
                continue
            if isinstance(file.document, ParseError) and file.document.rule == ID_CONFLICT_RULE:
                descendant_ids = broken_descendants.get(id, []) if kind is AGENTS else []
                yield _make_error(file, file.document.diagnostic, descendant_ids)


def _check_directory_files(
    snapshot: Snapshot,
    directory: LayerDirectory,
    checked_files: Set[CachedFile],
    broken_descendants: Mapping[str, list[str]],
) -> Iterator[Diagnostic]:
    selected_files = [file for file in directory.list_files() if file in checked_files]
    if not selected_files:
        return
    is_vendor_directory = directory.kind is AGENTS and is_vendor_agents_directory(directory.path)
    for file in selected_files:
        if directory.kind is SKILLS and any(map(directory.find_owning_skill, directory.get_file_ids(file))):
            continue  # Skip a skill's supporting Markdown file, which may have any content.
        for error in _list_errors(file):
            ids = set(directory.get_file_ids(file)) if directory.kind is AGENTS else set()
            descendant_ids = [descendant for id in ids for descendant in broken_descendants.get(id, ())]
            yield _make_error(file, error, descendant_ids)
        is_served = any(snapshot.find_file(directory.kind, id) is file for id in directory.get_file_ids(file))
        yield from check_warnings(file, is_vendor_directory=is_vendor_directory, is_served=is_served)


def _list_errors(file: CachedFile) -> list[Diagnostic]:
    """Return the parse error of `file`, or else the diagnostics that stop a profile from using it.

    For a skill, only a parse error is returned.
    """
    if isinstance(file.document, ParseError):
        return [file.document.diagnostic]
    if file.kind is SKILLS:
        return []
    return list(file.document.blocking_diagnostics)


def _make_error(file: CachedFile, error: Diagnostic, descendant_ids: list[str]) -> Diagnostic:
    message = error.message
    if descendant_ids:
        message += f".{describe_broken_descendants(descendant_ids)}"
    return make_file_diagnostic(error.rule, file, message, line=error.line, key=error.key, severity="error")


def check_warnings(file: CachedFile, *, is_vendor_directory: bool, is_served: bool) -> Iterator[Diagnostic]:
    """Yield the parser's warnings for a writable `file`, and the keys that a vendor's CLI would ignore in it."""
    document = file.document
    if isinstance(document, ParseError) or not file.layer.writable:
        return
    if is_vendor_directory:
        yield from _check_keys_ignored_by_vendor(file, document)
    for warning in document.diagnostics:
        # Skip a blocking diagnostic, because `_list_errors` has already returned it.
        if warning.is_blocking and file.kind is not SKILLS:
            continue
        # OpenCode and Copilot name an agent after its file, so `name` is optional in a vendor's directory.
        if is_vendor_directory and warning.rule == "missing-name":
            continue
        can_fix = is_served and file.kind is not SKILLS and is_fixable(document, warning)
        yield make_file_diagnostic(
            warning.rule,
            file,
            warning.message,
            line=warning.line,
            key=warning.key,
            severity="warning",
            hint=_FIX_HINT if can_fix else None,
        )


def _check_keys_ignored_by_vendor(file: CachedFile, document: Document) -> Iterator[Diagnostic]:
    for key in sorted(find_unresolved_keys(document.values)):
        message = f"an agent CLI reads this directory directly, and ignores this {key}; run `directory import` on it"
        yield make_file_diagnostic("read-raw", file, message, key=key)
    if "disallowed_tools" in document.key_lines and "disallowedTools" not in document.key_aliases:
        message = "an agent CLI reads this directory directly, and ignores this key; Claude Code's is disallowedTools"
        yield make_file_diagnostic("read-raw", file, message, key="disallowed_tools")


def _check_unserved_paths(directory: LayerDirectory) -> Iterator[Diagnostic]:
    """Yield a diagnostic for each path in `directory` that is unreadable or has no id."""
    unreadable_paths = {
        os.path.normpath(os.path.join(directory.path, path)) for path in directory.unreadable_directories
    }
    for path, cause in directory.list_problems():
        if os.path.normpath(path) in unreadable_paths:
            message = f"{cause}; it may shadow any id, so the lower layers are not served"
            yield make_path_diagnostic(UNREADABLE_DIRECTORY_RULE, path, message)
        else:
            yield make_path_diagnostic("no-id", path, cause)


def _check_repeated_ids(directory: LayerDirectory) -> Iterator[Diagnostic]:
    """Yield a warning for each served file whose id a more deeply nested file also maps to.

    Such a nested file gets an id that is derived from its whole relative path instead.
    """
    for id, files in directory.conflicts.items():
        served_file = directory.files_by_id[id]
        if served_file not in files:
            continue
        fallback_id_descriptions = [
            f"{get_display_path(file.path)} is {normalize_id(file.relative_path)}"
            for file in files
            if file is not served_file
        ]
        message = f'nested files also map to the id "{id}", so {format_name_list(fallback_id_descriptions)}'
        yield make_file_diagnostic("repeated-id", served_file, message)
