"""Exporting profiles in the file format of a target, such as an agent CLI.

An export writes to local directories, so the server does not expose it.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any

from directory.backends.resource_kinds import AGENTS
from directory.errors import InheritanceError, InvalidInputError, NotFoundError, UnavailableError
from directory.filesystem.paths import StrPath, make_absolute
from directory.interop import agents_md
from directory.interop.exported_project import ExportedProject
from directory.interop.exporter import Exporter
from directory.interop.import_planner import ProfileResolver
from directory.models.export import ExportReport
from directory.models.profiles import Profile
from directory.policy.enforcement import apply_policy_restrictions
from directory.services import lookup, serializers
from directory.services.workspace import Workspace
from directory.store.commit_store import CommitStore
from directory.store.snapshot import Snapshot
from directory.store.store import Store
from directory.text.formatting import quote_for_message
from directory.vendors.export_target import ExportTarget, load_builtin_targets

_POLL_INTERVAL_SECONDS = 1


def export_profiles(
    workspace: Workspace, target_names: Sequence[str], *, agents: Sequence[str] = (), **options: Any
) -> ExportReport:
    """Write the profiles with the ids `agents` (by default, the project's) in the format of each of `target_names`.

    `options` may contain `out` (the output directory), `ref` (the git ref to read) and the flags of `Exporter`.
    """
    for id in agents:
        lookup.get_entry(workspace.get_store(options.get("ref")), AGENTS, lookup.validate_id(id))
    return _run_export(workspace, _select_targets(workspace, target_names), agents, **options)


def watch_and_export(
    workspace: Workspace, target_names: Sequence[str], *, agents: Sequence[str] = (), **options: Any
) -> Iterator[ExportReport]:
    """Yield the report of an export now and after each change, until `workspace` is closed."""
    if options.get("ref"):
        raise InvalidInputError("`watch` and `ref` are mutually exclusive.", hint="watch the working tree.")
    store = workspace.store
    store.start_change_tracking()
    stop_event = workspace.start_watching().stopped
    cursor = store.event_log.cursor
    yield export_profiles(workspace, target_names, agents=agents, **options)
    selected_targets = _select_targets(workspace, target_names)
    while not stop_event.is_set():
        if not store.event_log.wait(cursor, stop_event, _POLL_INTERVAL_SECONDS):
            continue
        next_cursor = store.event_log.cursor
        try:
            yield _run_export(workspace, selected_targets, agents, **options)
        # Keep the exported files unchanged, and retry until the project's root directory is available again.
        except UnavailableError:
            stop_event.wait(_POLL_INTERVAL_SECONDS)
        else:
            cursor = next_cursor


def _run_export(
    workspace: Workspace,
    targets: dict[str, ExportTarget],
    profile_ids: Sequence[str],
    out: StrPath | None = None,
    ref: str | None = None,
    **flags: bool,
) -> ExportReport:
    output_directory = make_absolute(out) if out else workspace.project.root
    store = workspace.get_store(ref)
    if isinstance(store, CommitStore):
        store.load_files()
    with (
        _read_project(store) as snapshot,
        workspace.store.read_files() if ref is not None else nullcontext(snapshot) as working_tree,
    ):
        project = ExportedProject(snapshot, output_directory, working_tree)
        exporter = Exporter(project, partial(_load_profile, snapshot), targets, **flags)
        return exporter.export_profiles({lookup.validate_id(id) for id in profile_ids})


@contextmanager
def _read_project(store: Store) -> Iterator[Snapshot]:
    """Open a snapshot of `store` after refreshing the profiles, the system prompts and all files of each skill."""
    with store.read_files() as snapshot, store.read_skills():
        yield snapshot


def _select_targets(workspace: Workspace, target_names: Sequence[str]) -> dict[str, ExportTarget]:
    """Return the target for each of `target_names`: a built-in one, or one from a harness definition.

    A harness definition describes a program that runs agents. Its `export` key may define a target.
    """
    targets = dict(load_builtin_targets())
    targets[agents_md.TARGET_NAME] = agents_md.InstructionsTarget.model_construct(folder=".")
    if workspace.harness_registry.has_custom_definitions():  # The built-in harnesses define no target.
        for name, harness in workspace.harness_registry.load().by_name.items():
            if harness.definition.export:
                targets[name] = harness.definition.export
    hint = f"pass one or more of {', '.join(targets)}."
    if not target_names:
        raise InvalidInputError("`targets` is empty.", hint=hint)
    for name in target_names:
        if name not in targets:
            raise InvalidInputError(f"{quote_for_message(name)} is not a target.", hint=hint)
    return {name: targets[name] for name in target_names}


def _load_profile(snapshot: Snapshot, id: str, resolve: ProfileResolver) -> Profile:
    """Return the profile `id` as resolved by `resolve`. Raise the same errors as a read of that profile."""
    entry = snapshot.get_entry(AGENTS, id)
    if entry is None:
        raise NotFoundError(f"the profile {quote_for_message(id)} no longer exists.")
    lookup.get_document(entry)
    resolved_with_user_layer = snapshot.resolve(id)
    resolved = resolve(id)
    assert resolved_with_user_layer, "a valid file resolves"
    assert resolved, "only a profile of the user layer is missing from a resolver"
    if resolved.error and not resolved_with_user_layer.error:
        raise InheritanceError(
            f'"{id}" resolves only with the user layer, and a project\'s profiles are exported without it: '
            f"{resolved.error.message}",
            hint=resolved.error.hint,
        )
    prompt = lookup.build_runnable_template(resolved, None).render_system_prompt(None)
    profile = serializers.build_profile(entry, resolved, prompt, [], system_prompt=str(prompt))
    return apply_policy_restrictions(profile)
