"""Listing a profile's eval cases (each a task and its assertions), and writing the eval file that defines them.

A layer is a root directory of profiles, such as the project or the user's personal directory. A revision is a hash of a
file's bytes.
"""

from collections.abc import Callable
from pathlib import PurePosixPath

from directory.backends.cached_file import CachedFile, compute_revision, parse_content
from directory.backends.layers import Layer
from directory.backends.memory import MemoryFile
from directory.backends.resource_kinds import AGENTS, EVALS
from directory.errors import ConflictError, NotFoundError, StaleRevisionError
from directory.evals.case_editor import set_case
from directory.evals.catalog import CaseCatalog, format_display_path, parse_cached_eval_file
from directory.evals.parser import parse_eval_file
from directory.evals.yaml_nodes import INVALID_EVAL
from directory.models.base import SourceInfo
from directory.models.evals import CaseListing, EvalCase
from directory.models.proposals import ProposedChange
from directory.profile.errors import ParseError
from directory.profile.frontmatter.delimiters import decode_file
from directory.services import documents, history, lookup, privacy
from directory.services.eval_snapshots import read_eval_files
from directory.services.workspace import Workspace
from directory.store.layered_index import IndexEntry
from directory.store.store import Store
from directory.store.write_plan import ExistingFile, WritePlan
from directory.text.formatting import quote_for_message


def list_cases(workspace: Workspace, id: str, ref: str | None = None) -> CaseListing:
    store, id = lookup.resolve_store_and_id(workspace, id, ref)
    id = lookup.validate_id(id)
    with store.read_index(), read_eval_files(store) as snapshot:
        if snapshot.find_file(AGENTS, id) is None:
            raise lookup.make_not_found_error(store, AGENTS, id)
        privacy.authorize_chain(snapshot, id)
        catalog = CaseCatalog(snapshot)
        case_set = catalog.resolve_cases(id)
        for file in case_set.files:
            privacy.authorize_file(snapshot, file)
        editable_file = find_editable_file(catalog, id)
        descendant_ids = privacy.filter_visible_ids(snapshot, AGENTS, snapshot.list_with_descendants([id]))
    data = editable_file.read() if editable_file and editable_file.content.revision else None
    return CaseListing(
        id=id,
        cases=[resolved_case.build_row() for resolved_case in case_set.cases.values()],
        problems=case_set.problems,
        descendants=[descendant_id for descendant_id in descendant_ids if descendant_id != id],
        content="" if data is None else data.decode(errors="replace"),
        revision="" if data is None else compute_revision(data),
        source=SourceInfo(kind=editable_file.layer.kind, path=editable_file.display_path) if editable_file else None,
    )


def replace_eval_file(workspace: Workspace, id: str, content: str, expected_revision: str | None) -> CaseListing:
    return _write_eval_file(workspace, id, lambda data: lookup.encode_utf8(content), expected_revision)


def save_case(
    workspace: Workspace, id: str, case_id: str, case: EvalCase | None, expected_revision: str | None
) -> CaseListing:
    """Replace the case `case_id` with `case`, or add `case` if there is no such case. If `case` is None, remove it."""

    def edit_case(data: bytes) -> bytes:
        text = decode_file(data)
        if case is None and case_id not in parse_eval_file(text).cases:
            hint = "an inherited case is removed where it is defined, or listed under `skip`."
            raise NotFoundError(f'the eval file of "{id}" has no case {quote_for_message(case_id)}.', hint=hint)
        return lookup.encode_utf8(set_case(text, case_id, case))

    return _write_eval_file(workspace, id, edit_case, expected_revision)


def preview_case(workspace: Workspace, id: str, case_id: str, case: EvalCase) -> ProposedChange:
    """Return the text that `save_case` would write, with the revision that it replaces."""
    listing = list_cases(workspace, id)
    data = lookup.encode_utf8(listing.content)
    try:
        if listing.revision and compute_revision(data) != listing.revision:
            raise ParseError(INVALID_EVAL, "the file is not UTF-8; save it again with that encoding")
        content = set_case(decode_file(data), case_id, case)
    except ParseError as error:
        raise documents.make_rejection_error(error) from None
    return ProposedChange(kind="evals", id=listing.id, content=content, revision=listing.revision)


def restore_eval_file(workspace: Workspace, id: str, revision: str, expected_revision: str | None) -> CaseListing:
    """Restore the version `revision` from history, even if it is invalid.

    The current file must be at `expected_revision`. Raise `ConflictError` if the version was saved in a
    different layer than the one that would be written.
    """
    record, stored_text = history.find_stored_version(workspace, EVALS, lookup.validate_id(id), revision)
    return _write_eval_file(
        workspace, id, lambda data: stored_text.data, expected_revision, restored_layer=record.layer
    )


def find_editable_file(catalog: CaseCatalog, id: str) -> CachedFile | None:
    """Return the eval file of `id` in the highest layer, if that is the project layer or the user layer."""
    files = catalog.list_own_files(id)
    return files[-1] if files and files[-1].layer.kind in ("project", "user") else None


def _write_eval_file(
    workspace: Workspace,
    id: str,
    transform: Callable[[bytes], bytes],
    expected_revision: str | None,
    *,
    restored_layer: Layer | None = None,
) -> CaseListing:
    """Apply `transform` to the eval file of `id`, which must be at `expected_revision` ("" means no file).

    For a restore, `restored_layer` is the layer whose history contains the new text, and the text is not validated.
    """
    id = lookup.validate_id(id)
    store = workspace.store

    def make_plan(entry: IndexEntry | None) -> WritePlan:
        profile_file = lookup.get_entry(store, AGENTS, id).file
        with read_eval_files(store) as snapshot:
            eval_file = find_editable_file(CaseCatalog(snapshot), id)
        old_data = eval_file.read() if eval_file else b""
        old_revision = compute_revision(old_data) if eval_file else ""
        if expected_revision is not None and expected_revision != old_revision:
            raise StaleRevisionError(
                f'the eval file of "{id}" is at revision "{old_revision}", not {quote_for_message(expected_revision)}. '
                "Nothing was changed.",
                hint="list the cases again, and repeat the change.",
            )
        layer, relative_path = (
            (eval_file.layer, eval_file.relative_path)
            if eval_file
            else get_new_eval_file_location(workspace, profile_file)
        )
        if restored_layer not in (None, layer):
            raise ConflictError(
                f'that version is of another layer, but the eval file of "{id}" is now in the {layer.kind} layer.',
                hint=f"restore a version whose source is the {layer.kind} layer.",
            )
        try:
            data = transform(old_data)
            if restored_layer is None:
                _reject_lossy_text(old_data, data)
                validate_eval_file(workspace.store, id, MemoryFile(EVALS, layer, relative_path, data, 0))
        except ParseError as error:
            raise documents.make_rejection_error(error) from None
        return WritePlan(
            kind=EVALS,
            id=id,
            op="update" if eval_file else "create",
            layer=layer,
            relative_path=relative_path,
            data=data,
            content=parse_content(EVALS, data),
            replaces=ExistingFile(eval_file, old_data) if eval_file else None,
            shadows=entry,
        )

    documents.write_with_retry(store, EVALS, id, make_plan)
    return list_cases(workspace, id)


def _reject_lossy_text(old_data: bytes, data: bytes) -> None:
    """Raise `ParseError` if `old_data` is not UTF-8 and `data` contains U+FFFD.

    `list_cases` decodes invalid bytes as U+FFFD, so saving its text would lose the original characters.
    """
    try:
        old_data.decode()
    except UnicodeDecodeError:
        error = documents.find_replacement_character_error(data)
        if error:
            raise error from None


def get_new_eval_file_location(workspace: Workspace, profile_file: CachedFile) -> tuple[Layer, str]:
    """Return the layer and path for a new eval file: next to `profile_file`, or in the project if that is read-only."""
    file_name = AGENTS.derive_id(profile_file.relative_path) + EVALS.suffixes[0]
    if profile_file.layer.writable:
        return profile_file.layer, str(PurePosixPath(profile_file.relative_path).with_name(file_name))
    return workspace.project, file_name


def validate_eval_file(store: Store, id: str, file: CachedFile) -> None:
    """Raise `ParseError` if `file` is invalid, or would give the profile `id` an error that it does not have now."""
    document = parse_cached_eval_file(file)
    if isinstance(document, ParseError):
        raise ParseError(document.rule, document.message, document.line)
    with store.read_cached() as snapshot:
        catalog = CaseCatalog(snapshot)
        existing_messages = {problem.message for problem in catalog.resolve_cases(id).problems}
        catalog.replace_own_file(id, file)
        for problem in catalog.resolve_cases(id).problems:
            is_new_error = problem.severity == "error" and problem.message not in existing_messages
            if is_new_error and problem.path == format_display_path(file):
                raise ParseError(problem.rule, problem.message, problem.line)
