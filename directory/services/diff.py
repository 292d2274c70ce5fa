"""Comparing the resolved profiles at two refs, or at a ref and in the working tree.

A ref is a git ref or a label (a name, such as `production`, for a set of released profiles). Bundles (installed Python
packages of profiles) are not in git, so they are compared by their entries in the project's lock file, which are keyed
by distribution name.
"""

import re

from directory.backends.bundle_pins import pin_bundles
from directory.backends.layers import LOCK_FILE_NAME
from directory.backends.resource_kinds import AGENTS, PROMPTS
from directory.errors import InvalidInputError, NotFoundError
from directory.git.refs import resolve_ref
from directory.profile_diff.bundles import compare_bundles
from directory.profile_diff.compare import ProfileChange, collect_affected_ids, compare_snapshots
from directory.profile_diff.report import ComparedRef, DiffReport
from directory.services.indexed_diff import Comparison, compare_with_index
from directory.services.workspace import Workspace
from directory.sources.bundle_usage import find_bundle_dependents, may_use_bundles
from directory.store.commit_cache import CommitCache
from directory.store.commit_store import CommitStore
from directory.store.indexed_store import IndexedStore
from directory.store.snapshot import Snapshot
from directory.store.store import Store
from directory.text.formatting import abbreviate_hash, format_name_list

_REF_RANGE_PATTERN = re.compile(r"(?P<before>.*?)(?P<dots>\.\.\.?)(?P<after>.*)")
_LOCK_BUNDLES_HINT = "`directory sources update` locks them"


def diff_refs(workspace: Workspace, old_ref: str, new_ref: str | None = None) -> DiffReport:
    """Report how the resolved profiles differ from `old_ref` to `new_ref`, or to the working tree.

    As in git, `old_ref` may be `A..B`, or `A...B` for the changes on B since its merge base with A.
    Both sides omit the user layer (the caller's personal profiles), so that every user gets the same report.
    """
    ref_range = _REF_RANGE_PATTERN.fullmatch(old_ref) if new_ref is None else None
    if ref_range:
        old_ref = ref_range["before"] or "HEAD"
        new_ref = ref_range["after"] or "HEAD"
        if ref_range["dots"] == "...":
            workspace.require_not_label(old_ref)
            workspace.require_not_label(new_ref)
            old_ref = _find_merge_base(workspace.commit_cache, old_ref, new_ref)

    old_store = _open_ref_store(workspace, old_ref)
    new_store = _open_working_tree_store(workspace) if new_ref is None else _open_ref_store(workspace, new_ref)
    comparison = None
    if isinstance(old_store, CommitStore) and isinstance(new_store, IndexedStore):
        comparison = compare_with_index(old_store, new_store)
    if comparison is None:
        if new_ref is None:
            _load_working_tree(new_store)
        if isinstance(new_store, CommitStore):
            new_store.load_files(old_store)
        if isinstance(old_store, CommitStore):
            old_store.load_files(new_store)

    # Opening a snapshot locks its `Store`. Lock the two in a fixed order, so that two callers who compare in opposite
    # directions cannot deadlock.
    first_store, second_store = sorted((old_store, new_store), key=id)
    with first_store.read_files() as first_snapshot, second_store.read_files() as second_snapshot:
        old_snapshot = first_snapshot if first_store is old_store else second_snapshot
        new_snapshot = second_snapshot if first_store is old_store else first_snapshot
        _require_readable(old_snapshot, f'at "{old_ref}"')
        _require_readable(new_snapshot, f'at "{new_ref}"' if new_ref else "in the working files")
        bundle_changes, notes = _compare_bundles(old_store, new_store, new_snapshot, old_ref, comparison)
        sides = [(old_ref, old_store, old_snapshot), (new_ref, new_store, new_snapshot)]
        notes += _describe_unlocked_refs(sides, comparison.ids if comparison else None)
        changes = bundle_changes + (comparison.changes if comparison else compare_snapshots(old_snapshot, new_snapshot))
        return DiffReport(
            before=ComparedRef(ref=old_ref, commit=old_snapshot.layers[0].commit),
            after=ComparedRef(ref=new_ref, commit=new_snapshot.layers[0].commit),
            affected=sorted(collect_affected_ids(changes)),
            changes=changes,
            notes=notes,
        )


def _open_ref_store(workspace: Workspace, ref: str) -> Store:
    """Return the `Store` of the label or git ref `ref`, even if its lock file does not match the installed bundles."""
    label_view = workspace.find_label(ref)
    if label_view:
        return label_view.stable_store
    workspace.require_not_label(ref)
    return workspace.commit_cache.get_store(ref, allow_other_bundles=True)


def _compare_bundles(
    old_store: Store, new_store: Store, new_snapshot: Snapshot, old_ref: str, comparison: Comparison | None
) -> tuple[list[ProfileChange], list[str]]:
    """Return the changes of the locked bundles, and a note on the installed ones that could not be compared."""
    if not isinstance(old_store, CommitStore) or old_store.lock_file is None or new_store.layers[0].label:
        # A label stores the text that its profiles got from bundles, so the profile diff already shows each change.
        return [], []
    installed_bundles = pin_bundles(new_store.layers)
    old_bundles = old_store.lock_file.bundles
    new_bundles = installed_bundles
    if isinstance(new_store, CommitStore) and new_store.lock_file:
        new_bundles = installed_bundles | new_store.lock_file.bundles
    # A changed bundle is reported with all the profiles that depend on it. If no bundle changed, it only matters which
    # bundles have a dependent, and `comparison.representative_ids` is enough to determine that.
    are_bundles_unchanged = all(new_bundles.get(distribution) == bundle for distribution, bundle in old_bundles.items())
    dependents_by_bundle = find_bundle_dependents(
        new_snapshot, comparison.representative_ids if comparison and are_bundles_unchanged else None
    )
    notes = []
    if dependents_by_bundle.keys() - old_bundles.keys():
        unlocked_names = format_name_list(sorted(dependents_by_bundle.keys() - old_bundles.keys()))
        notes.append(
            f"Bundles that are not locked at {old_ref} were not compared: {unlocked_names}; {_LOCK_BUNDLES_HINT}."
        )
    return compare_bundles(old_bundles, new_bundles, dependents_by_bundle), notes


def _describe_unlocked_refs(sides: list[tuple[str | None, Store, Snapshot]], ids: set[str] | None) -> list[str]:
    """Return a note for the first of `sides` that is a commit without a lock file.

    Each side is a ref (None for the working tree) with its store and snapshot. Return no note if no side can use a
    bundle.
    """
    for ref, store, _ in sides:
        if isinstance(store, CommitStore) and store.lock_file is None:
            if not any(may_use_bundles(snapshot, ids) for _, _, snapshot in sides):
                break
            return [f"Bundles were not compared, because there is no {LOCK_FILE_NAME} at {ref}; {_LOCK_BUNDLES_HINT}."]
    return []


def _open_working_tree_store(workspace: Workspace) -> Store:
    """Return a new `Store` without the user layer. It is an `IndexedStore` if `workspace.store` is one."""
    store_class = IndexedStore if isinstance(workspace.store, IndexedStore) else Store
    return store_class([layer for layer in workspace.store.layers if layer.kind != "user"])


def _load_working_tree(store: Store) -> None:
    """Parse the files of `store`, so that a `CommitStore` can reuse the parse results of identical files."""
    with store.read_files(AGENTS, PROMPTS) as snapshot:
        for directory in snapshot.list_directories(AGENTS, PROMPTS):
            for file in directory.list_files():
                file.load()


def _require_readable(snapshot: Snapshot, message_prefix: str) -> None:
    """Raise `InvalidInputError` if a directory is unreadable, since the diff would miss changes caused by it."""
    for directory in snapshot.list_directories():
        if directory.unreadable_directories:
            location, cause = directory.describe_unreadable_directory()
            raise InvalidInputError(
                f"{message_prefix}, {location} cannot be compared: {cause}.",
                hint="commit its files, or make it a submodule and check that out.",
            )


def _find_merge_base(commit_cache: CommitCache, base_ref: str, head_ref: str) -> str:
    resolved_base = resolve_ref(commit_cache.directory, base_ref)
    resolved_head = resolve_ref(commit_cache.directory, head_ref)
    output_lines = resolved_base.repository.try_run("merge-base", resolved_base.commit, resolved_head.commit)
    if output_lines:
        return abbreviate_hash(output_lines[0])
    hint = "run git fetch --unshallow." if resolved_base.repository.is_shallow else "compare them with two dots."
    raise NotFoundError(f'"{base_ref}" and "{head_ref}" have no merge base in this clone.', hint=hint)
