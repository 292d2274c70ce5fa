"""Importing the agent files of other tools, such as Claude Code, as profiles.

Each imported agent file (an `AgentFile`) is recorded in the project's `Manifest`, so that a later export can decide
whether to replace the agent file.
"""

import os
from collections.abc import Iterable
from contextlib import nullcontext
from pathlib import Path

from directory.backends.layers import SOURCES_DIRECTORY_NAME, Layer, is_vendor_agents_directory
from directory.backends.resource_kinds import AGENTS
from directory.errors import InvalidInputError
from directory.filesystem.atomic_write import translate_storage_errors
from directory.filesystem.paths import StrPath, format_path, make_absolute
from directory.interop.approvals import record_approval
from directory.interop.discovery import DiscoveredPath
from directory.interop.import_planner import ImportAction, defines_same_agent, plan_import
from directory.interop.import_sources import ImportInputs, collect_import_inputs
from directory.interop.manifest import CALLED_BY_NAME, ImportEntry, Manifest, get_manifest_path
from directory.interop.readers import AgentFile
from directory.interop.skill_import import SkillImporter
from directory.interop.unimported_files import list_unimported_files
from directory.models.export import ImportedFile, ImportReport
from directory.services.documents import RESERVED_IDS
from directory.services.workspace import Workspace
from directory.store.snapshot import Snapshot
from directory.text.secret_scanner import redact_secrets
from directory.vendors.agent_files.registry import find_agent_file_location


def import_files(workspace: Workspace, paths: Iterable[StrPath], *, dry_run: bool = False) -> ImportReport:
    """Create a profile from each agent file at or under `paths`. With `dry_run`, only report what that would do."""
    store = workspace.store
    project = workspace.project
    if not dry_run:
        workspace.require_writable()
    agents_directory = project.get_directory(AGENTS)
    if is_vendor_agents_directory(agents_directory):
        raise InvalidInputError(
            f"{agents_directory} is read by an agent CLI, which does not support `extends`.",
            hint="import into a project's agents/.",
        )
    project.get_boundary(AGENTS).require(agents_directory)
    with store.read_cached() as snapshot:
        project_directories = [
            directory.path for directory in snapshot.list_directories() if directory.layer is project
        ]
    project_directories.append(str(project.root / SOURCES_DIRECTORY_NAME))
    requested_paths = [str(make_absolute(path)) for path in paths]
    agent_files, skills, omitted_paths = _collect_agent_files(requested_paths, project, project_directories)

    store.check_available(AGENTS)  # Check first, because taking the write lock would create a missing root directory.
    with (
        store.exclude_writers(project) if (agent_files or skills) and not dry_run else nullcontext(),
        translate_storage_errors("Some files may have been imported; run it again for the rest"),
        store.read_files() as snapshot,
        store.read_skills(),
        Manifest.open(project.root, project.boundary, dry_run=dry_run) as manifest,
    ):
        unchanged_actions_by_path = _match_manifest_entries(snapshot, project, manifest, agent_files)
        unchanged_actions_by_path |= _match_linked_profiles(snapshot, project, agent_files)
        new_agent_files = [agent_file for agent_file in agent_files if agent_file.path not in unchanged_actions_by_path]
        actions = plan_import(new_agent_files, _list_unavailable_ids(snapshot, project, agent_files), snapshot.resolve)
        create_actions = [action for action in actions if action.kind == "created"]
        # Create parents first, so that no profile ever extends one that does not exist yet.
        create_actions.sort(key=lambda action: bool(action.extends))
        if create_actions and not dry_run:
            store.create_files(project, AGENTS, {action.id: action.text.encode() for action in create_actions})
        _update_manifest(snapshot, project, manifest, actions, agent_files)
        skill_rows = list(SkillImporter(snapshot, project, manifest, dry_run).import_skills(skills.items()))
        handled_paths = {str(project.root / path) for path in (*manifest.files, *manifest.sources)}
        if not dry_run:
            _approve_external_agent_files(project, agent_files)

    rows = [_build_omitted_row(omitted_path) for omitted_path in omitted_paths]
    rows += [_build_imported_row(action) for action in (*unchanged_actions_by_path.values(), *actions)]
    rows += skill_rows
    rows.sort(key=lambda row: row.path)
    has_errors = any(row.action == "failed" for row in rows)
    unimported_files = list_unimported_files(requested_paths, project.boundary, handled_paths)
    return ImportReport.model_construct(ok=not has_errors, files=rows, left=unimported_files)


def _collect_agent_files(paths: list[str], project: Layer, excluded_directories: list[str]) -> ImportInputs:
    """Return the agent files at or under `paths`. If there are none, the error lists the file types that were found."""
    try:
        return collect_import_inputs(paths, project.boundary, excluded_directories)
    except InvalidInputError as error:
        unimported_kinds = [group.kind for group in list_unimported_files(paths, project.boundary, ())]
        if not unimported_kinds:
            raise
        raise InvalidInputError(
            f"{error.detail} Not imported: {'; '.join(unimported_kinds)}.", hint=error.hint
        ) from None


def _match_manifest_entries(
    snapshot: Snapshot, project: Layer, manifest: Manifest, agent_files: list[AgentFile]
) -> dict[str, ImportAction]:
    """Return an "unchanged" action, by path, for each agent file whose checksum equals the one in `manifest`."""
    actions = {}
    for agent_file in agent_files:
        manifest_path = get_manifest_path(agent_file.path, project.root)
        for manifest_entry in (manifest.files.get(manifest_path), manifest.sources.get(manifest_path)):
            if manifest_entry is None or manifest_entry["sha256"] != agent_file.checksum:
                continue
            file = snapshot.find_file(AGENTS, manifest_entry["id"])
            # A personal profile (layer kind "user") with this id is unrelated. It is found only because the project's
            # profile was deleted. The exception is an entry with `named`, which marks a profile that was exported
            # explicitly with `--agent`.
            if file and (file.layer.kind != "user" or manifest_entry.get("named")):
                actions[agent_file.path] = ImportAction(agent_file, manifest_entry["id"], "unchanged")
                break
    return actions


def _match_linked_profiles(snapshot: Snapshot, project: Layer, agent_files: list[AgentFile]) -> dict[str, ImportAction]:
    """Return an "unchanged" action, by path, for each agent file that is a project profile through a symlink."""
    ids_by_real_path = {}
    for id in snapshot.get_ids(AGENTS):
        file = snapshot.find_file(AGENTS, id)
        if file and file.layer is project:
            ids_by_real_path[os.path.realpath(file.path)] = id
    if not ids_by_real_path:
        return {}
    actions = {}
    for agent_file in agent_files:
        linked_id = ids_by_real_path.get(os.path.realpath(agent_file.path))
        if linked_id:
            actions[agent_file.path] = ImportAction(agent_file, linked_id, "unchanged")
    return actions


def _list_unavailable_ids(snapshot: Snapshot, project: Layer, agent_files: list[AgentFile]) -> set[str]:
    """Return the ids that a new profile cannot have.

    An id stays available if its profile is in the user layer (the user's personal directory) and is equivalent to the
    imported file. The project needs that profile too, and the project's copy takes precedence without changing the
    resolved profile.
    """
    user_layer_ids = set()
    conflicting_ids = set()
    for agent_file in agent_files:
        file = snapshot.find_file(AGENTS, agent_file.native_id)
        if file and file.layer.kind == "user":
            user_layer_ids.add(agent_file.native_id)
            if not defines_same_agent(agent_file, snapshot.resolve(agent_file.native_id)):
                conflicting_ids.add(agent_file.native_id)
    profile_ids = snapshot.get_ids(AGENTS) - (user_layer_ids - conflicting_ids)
    return profile_ids | _list_markdown_stems(project.get_directory(AGENTS)) | RESERVED_IDS


def _list_markdown_stems(directory: Path) -> set[str]:
    """Return the lower-case stem of each `*.md` name in `directory`, including subdirectories and dangling symlinks."""
    if not directory.is_dir():
        return set()
    names = [name.lower() for name in os.listdir(directory)]
    return {name.removesuffix(".md") for name in names if name.endswith(".md")}


def _update_manifest(
    snapshot: Snapshot, project: Layer, manifest: Manifest, actions: list[ImportAction], agent_files: list[AgentFile]
) -> None:
    new_texts = {action.id: action.text for action in actions if action.kind == "created"}
    referenced_names = {name for agent_file in agent_files for name in agent_file.list_referenced_agents()}
    for id in new_texts:
        manifest.source_tools.pop(id, None)
    for action in actions:
        agent_format = action.source.detect_format()
        if agent_format:
            manifest.add_origin_cli(action.id, agent_format.name)
        path = get_manifest_path(action.source.path, project.root)
        manifest.sources[path] = _build_manifest_entry(snapshot, action, new_texts, referenced_names)


def _build_manifest_entry(
    snapshot: Snapshot, action: ImportAction, new_texts: dict[str, str], referenced_names: set[str]
) -> ImportEntry:
    """Return the manifest entry for `action`. `new_texts` maps the id of each new profile to its text.

    An export replaces the agent file only if the exported file has all of the entry's `keys`. But an export drops
    comments, and replaces the agent's name with its id. If the agent file depends on its comments or its name, `keys`
    gets a pseudo-key that no export preserves.
    """
    agent_file = action.source
    keys_to_preserve = [key for key, value in agent_file.document.values.items() if value is not False]
    keys_to_preserve += agent_file.document.extra
    name = agent_file.document.values.get("name")
    if name != action.id and name in referenced_names:
        keys_to_preserve.append(CALLED_BY_NAME)
    if agent_file.referenced_by:
        keys_to_preserve.append(f"the path or name by which {agent_file.referenced_by} refers to it")
    if action.kind != "created":
        file = snapshot.find_file(AGENTS, action.id)
        profile_text = file.read().decode(errors="replace") if file else new_texts[action.id]
        if agent_file.has_comments_missing_from(profile_text):
            keys_to_preserve.append("comments")
    manifest_entry = ImportEntry(id=action.id, sha256=agent_file.checksum, keys=keys_to_preserve)
    if agent_file.native_id != action.id:
        manifest_entry["called"] = agent_file.native_id
    return manifest_entry


def _approve_external_agent_files(project: Layer, agent_files: list[AgentFile]) -> None:
    """Record an approval for each agent file that is in an agent CLI's directory outside the repository.

    An export replaces such a file only if the current user has imported it.
    """
    tool_paths = [agent_file.path for agent_file in agent_files if find_agent_file_location(agent_file.path)]
    directories = {os.path.dirname(path) for path in tool_paths}
    outside_directories = {directory for directory in directories if not project.boundary.contains(directory)}
    for path in tool_paths:
        if os.path.dirname(path) in outside_directories:
            record_approval("outside-source", path)


def _build_imported_row(action: ImportAction) -> ImportedFile:
    agent_file = action.source
    notes = []
    if action.kind == "created":
        if action.id != agent_file.native_id:
            notes.append(f'the id "{redact_secrets(agent_file.native_id)}" is taken or too long')
        notes += [
            f"line {warning.line}: {redact_secrets(warning.message)}" for warning in agent_file.document.diagnostics
        ]
        notes += map(redact_secrets, agent_file.notes)
    return ImportedFile.model_construct(
        path=format_path(agent_file.path), action=action.kind, id=action.id, extends=action.extends, notes=notes
    )


def _build_omitted_row(omitted_path: DiscoveredPath) -> ImportedFile:
    action = "failed" if omitted_path.is_error else "skipped"
    reason = redact_secrets(omitted_path.reason or "")
    return ImportedFile.model_construct(path=format_path(omitted_path.path), action=action, reason=reason, notes=[])
