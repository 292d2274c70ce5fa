"""Combining the project's direct and transitive sources into one set without duplicates.

A source is a git repository of profiles. `agent-directory.toml` lists the direct sources. Their repositories contain
copies of the transitive sources. `agent-directory.lock` (the lock file) pins every source to a commit. A source's
identity is its normalized URL and path, regardless of its name.
"""

import unicodedata
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import NamedTuple

from directory.backends.layers import MANIFEST_FILE_NAME, SOURCES_DIRECTORY_NAME
from directory.backends.lock_file import LockedCopy, LockedSource, LockFile
from directory.errors import ConflictError, InvalidFileError, InvalidInputError
from directory.sources.manifest import SourceRequest
from directory.sources.package import SourceCopy, SourceFile, SourcePackage
from directory.sources.urls import compute_source_identity
from directory.text.formatting import abbreviate_hash, quote_for_message

FilesBySource = dict[str, dict[str, SourceFile]]

_MAX_GENERATED_NAME_LENGTH = 56


class ResolvedSources(NamedTuple):
    """The entries for a new lock file, and the files to install, both by source name."""

    sources: dict[str, LockedSource]
    files: FilesBySource


def resolve_sources(packages: Sequence[SourcePackage], old_names: Mapping[str, str]) -> ResolvedSources:
    """Return the lock file entries and the files of all sources in `packages`.

    `old_names` maps identities to the names in the previous lock file, so that a transitive source keeps its name.
    """
    copies_by_identity = _collect_direct_copies(packages)
    direct_packages = {package.direct.identity: package for package in packages}
    provided_copies: dict[str, list[tuple[str, SourceCopy]]] = defaultdict(list)
    for package in sorted(packages, key=lambda package: package.direct.name):
        for copy in package.transitive:
            if copy.identity not in direct_packages:
                provided_copies[copy.identity].append((package.direct.name, copy))
    # Name the previously locked sources first, so that a new source cannot take one of their names.
    for identity in sorted(provided_copies, key=lambda identity: identity not in old_names):
        merged_copy = _merge_copies(provided_copies[identity])
        used_names = {copy.name for copy in copies_by_identity.values()}
        name = _choose_name(old_names.get(identity, merged_copy.name), provided_copies[identity][0][0], used_names)
        copies_by_identity[identity] = replace(merged_copy, name=name)

    shadow_closure = _compute_shadow_closure(copies_by_identity)
    locked_sources = {}
    for identity, copy in sorted(copies_by_identity.items(), key=lambda item: item[1].name):
        _validate_files(copy)
        package_copies = direct_packages[identity].transitive if identity in direct_packages else []
        locked_sources[copy.name] = LockedSource(
            **copy.request.model_dump(),
            commit=copy.commit,
            transitive=identity not in direct_packages,
            shadows=sorted(
                copies_by_identity[shadowed_identity].name for shadowed_identity in shadow_closure[identity]
            ),
            copies=_build_locked_copies(package_copies, copies_by_identity),
            files={path: copy.files[path].hash for path in sorted(copy.files)},
            executable=sorted(path for path, file in copy.files.items() if file.is_executable),
        )
    return ResolvedSources(locked_sources, {copy.name: copy.files for copy in copies_by_identity.values()})


def _collect_direct_copies(packages: Sequence[SourcePackage]) -> dict[str, SourceCopy]:
    copies_by_identity: dict[str, SourceCopy] = {}
    for package in packages:
        first_copy = copies_by_identity.setdefault(package.direct.identity, package.direct)
        if first_copy is not package.direct:
            raise ConflictError(
                f'"{package.direct.name}" is the same source as "{first_copy.name}". Nothing was changed.',
                hint=f"change it with `directory sources update {first_copy.name} --ref REF`, "
                f"or in {MANIFEST_FILE_NAME}.",
            )
    return copies_by_identity


def _merge_copies(provided_copies: Sequence[tuple[str, SourceCopy]]) -> SourceCopy:
    """Merge several copies of one transitive source, or raise `ConflictError` if they disagree.

    Each item of `provided_copies` is the name of a direct source, and the copy in that source's repository.
    """
    first_parent_name, first_copy = provided_copies[0]
    files: dict[str, SourceFile] = {}
    shadowed_identities: set[str] = set()
    path_option = f" --path {first_copy.request.path}" if first_copy.request.path else ""
    pin_hint = f"pin it with `directory sources add {first_copy.request.url}{path_option} --ref REF`."
    for parent_name, copy in provided_copies:
        if copy.commit != first_copy.commit:
            raise ConflictError(
                f'the source "{first_copy.name}" is needed at two commits: {abbreviate_hash(first_copy.commit)} by '
                f'"{first_parent_name}", and {abbreviate_hash(copy.commit)} by "{parent_name}". Nothing was changed.',
                hint=pin_hint,
            )
        for path, file in copy.files.items():
            other_file = files.get(path)
            if other_file and other_file.hash and file.hash and other_file.hash != file.hash:
                raise ConflictError(
                    f'"{first_parent_name}" and "{parent_name}" have different copies of {quote_for_message(path)} '
                    f'of the source "{first_copy.name}" at {abbreviate_hash(first_copy.commit)}. Nothing was changed.',
                    hint=pin_hint,
                )
            if other_file is None or other_file.error:
                files[path] = file
        shadowed_identities |= copy.shadows
    return replace(first_copy, files=files, shadows=shadowed_identities)


def _choose_name(preferred_name: str, parent_name: str, used_names: set[str]) -> str:
    """Return `preferred_name` or, if another source has it, a name that starts with `parent_name`."""
    if preferred_name not in used_names:
        return preferred_name
    stem = f"{parent_name}-{preferred_name}"[:_MAX_GENERATED_NAME_LENGTH].rstrip("._-")
    name = stem
    number = 1
    while name in used_names:
        number += 1
        name = f"{stem}-{number}"
    return name


def _compute_shadow_closure(copies_by_identity: Mapping[str, SourceCopy]) -> dict[str, set[str]]:
    """Map each source identity to the identities over which it has precedence, directly or transitively."""
    edges = {
        identity: (copy.shadows & copies_by_identity.keys()) - {identity}
        for identity, copy in copies_by_identity.items()
    }
    closure: dict[str, set[str]] = {}
    try:
        for identity in TopologicalSorter(edges).static_order():
            closure[identity] = edges[identity].union(
                *(closure[shadowed_identity] for shadowed_identity in edges[identity])
            )
    except CycleError as error:
        names = " → ".join(copies_by_identity[identity].name for identity in error.args[1])
        raise ConflictError(
            f"the sources include each other: {names}. Nothing was changed.",
            hint="remove one of these dependencies to break the cycle.",
        ) from None
    return closure


def _validate_files(copy: SourceCopy) -> None:
    """Raise an error if a file cannot be copied, or if two paths collide on some filesystems."""
    paths_by_folded_path: dict[str, str] = {}
    for path, file in copy.files.items():
        if file.error:
            raise file.error
        while path:
            other_path = paths_by_folded_path.setdefault(unicodedata.normalize("NFC", path).casefold(), path)
            if other_path != path:
                raise InvalidInputError(
                    f'in the source "{copy.name}", {quote_for_message(other_path)} and {quote_for_message(path)} are '
                    "the same path on macOS and Windows.",
                    hint="rename one of them in the source.",
                )
            path = path.rpartition("/")[0]


def _build_locked_copies(
    package_copies: Sequence[SourceCopy], copies_by_identity: Mapping[str, SourceCopy]
) -> dict[str, LockedCopy]:
    locked_copies = {}
    for copy in package_copies:
        installed_copy = copies_by_identity[copy.identity]
        paths = None if copy.files.keys() == installed_copy.files.keys() else sorted(copy.files)
        locked_copies[installed_copy.name] = LockedCopy(commit=copy.commit, files=paths)
    return dict(sorted(locked_copies.items()))


def compute_source_identities(lock_file: LockFile, project_root: Path) -> dict[str, str]:
    """Return the identity of each source in `lock_file`, by name."""
    return {
        name: compute_source_identity(source.url, source.path, project_root)
        for name, source in lock_file.sources.items()
    }


def rebuild_package(name: str, lock_file: LockFile, intact_files: FilesBySource, project_root: Path) -> SourcePackage:
    """Rebuild the direct source `name` without a fetch, from `lock_file` and the `intact_files` of the working tree."""
    identities = compute_source_identities(lock_file, project_root)
    direct_source = lock_file.sources[name]

    def rebuild_copy(copy_name: str, locked_copy: LockedCopy) -> SourceCopy:
        locked_source = lock_file.sources[copy_name]
        files = {}
        for path in locked_source.files if locked_copy.files is None else locked_copy.files:
            if locked_copy.commit != locked_source.commit or path not in locked_source.files:
                files[path] = SourceFile("", error=_make_superseded_error(copy_name, name, locked_copy.commit))
            elif path in intact_files.get(copy_name, ()):
                files[path] = intact_files[copy_name][path]
            else:
                files[path] = SourceFile("", error=_make_drift_error(copy_name, path))
        request = SourceRequest.from_locked(locked_source)
        if copy_name != name:
            request = request.model_copy(update={"only": []})
        shadowed_identities = {
            identities[shadowed_name]
            for shadowed_name in locked_source.shadows
            if shadowed_name in direct_source.copies
        }
        return SourceCopy(copy_name, identities[copy_name], request, locked_copy.commit, files, shadowed_identities)

    transitive_copies = [
        rebuild_copy(copy_name, locked_copy) for copy_name, locked_copy in direct_source.copies.items()
    ]
    return SourcePackage(rebuild_copy(name, LockedCopy(commit=direct_source.commit)), transitive_copies)


def _make_superseded_error(name: str, parent_name: str, commit: str) -> ConflictError:
    return ConflictError(
        f'"{parent_name}" needs its own copy of "{name}" at {abbreviate_hash(commit)}, which must be fetched. '
        "Nothing was changed.",
        hint=f"delete [sources.{name}] from {MANIFEST_FILE_NAME}, and run `directory sources update`.",
    )


def _make_drift_error(name: str, path: str) -> InvalidFileError:
    return InvalidFileError(
        f"{SOURCES_DIRECTORY_NAME}/{name}/{path} is missing or differs from the lock file. Nothing was changed.",
        hint="run `directory sources sync` first.",
    )
