"""The project that is exported, and how its paths relate to the output directory.

A layer is a root directory that profiles come from: the project's own, the user's personal one, or a source (a pinned
copy of another git repository).
"""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from directory.backends.cached_file import CachedFile
from directory.backends.layers import Layer
from directory.backends.resource_kinds import AGENTS
from directory.filesystem.containment import Boundary
from directory.interop.approvals import has_approval
from directory.interop.discovery import get_explicit_path_boundary
from directory.interop.manifest import (
    ExportEntry,
    ImportEntry,
    Manifest,
    SkillFileEntry,
    get_manifest_path,
    get_relative_path,
)
from directory.interop.shared_profiles import create_shared_resolver
from directory.profile.resolver import Resolver
from directory.store.snapshot import Snapshot
from directory.vendors.agent_files.registry import find_agent_file_location, get_format_by_path
from directory.vendors.export_target import ExportTarget


@dataclass
class ExportedProject:
    """The profiles for one export. Relative paths are relative to `output_directory`."""

    snapshot: Snapshot
    output_directory: Path
    working_tree: Snapshot
    """The profile files on disk, which an export must not overwrite. With `--ref`, `snapshot` has that ref's files."""
    _is_owned_by_id: dict[str, bool] = field(default_factory=dict, init=False)

    @property
    def layer(self) -> Layer:
        """The project layer."""
        return self.working_tree.layers[0]

    @property
    def reads_ref_or_label(self) -> bool:
        """Whether the export reads a git ref or releases (stored, resolved profiles), and not the working tree."""
        return self.snapshot is not self.working_tree

    @cached_property
    def is_exported_to_root(self) -> bool:
        return self.layer.root.resolve() == self.output_directory.resolve()

    @cached_property
    def boundary(self) -> Boundary:
        """The directory tree that symlinks under `output_directory` must stay within."""
        if self.output_directory == self.layer.root:
            return self.layer.boundary
        return get_explicit_path_boundary(self.layer.boundary, self.output_directory)

    @cached_property
    def resolver_without_user_layer(self) -> Resolver | Snapshot:
        """The resolver for the project's profiles, which omits the user layer."""
        return self.snapshot if self.reads_ref_or_label else create_shared_resolver(self.snapshot)

    @cached_property
    def relative_root(self) -> str:
        """The path that identifies this project in the export manifest (`Manifest`).

        The path is the project's root by default. With `--agents`, it is the directory that the option names, because
        one root may have several profile directories.
        """
        agents_directory = self.layer.get_directory(AGENTS)
        root = self.layer.root if agents_directory == self.layer.root / "agents" else agents_directory
        return get_relative_path(str(root), self.output_directory)

    @cached_property
    def ids_by_name(self) -> dict[str, str]:
        """The id of each project profile by its `name`. Names that are ambiguous or are already ids are omitted."""
        names_by_id = {}
        for id in self.list_profile_ids():
            file = self._find_file_without_user_layer(id)
            names_by_id[id] = file.values.get("name", id) if file else id
        name_counts = Counter(names_by_id.values())
        ids_by_name = {name: id for id, name in names_by_id.items() if name_counts[name] == 1}
        return {name: id for name, id in ids_by_name.items() if name not in names_by_id}

    @cached_property
    def layer_prefixes(self) -> tuple[str, ...]:
        """The real paths of the layers' directories, each with a trailing separator."""
        prefixes: list[str] = []
        for directory in self.working_tree.list_directories():
            prefixes += map(get_real_prefix, (directory.path, *directory.list_linked_directories()))
        return tuple(prefixes)

    @cached_property
    def _symlink_targets(self) -> set[str]:
        """The real paths of the layers' files that are symlinks."""
        paths = (file.path for file in self.working_tree.list_files())
        return {os.path.realpath(path) for path in paths if os.path.islink(path)}

    def list_profile_ids(self) -> list[str]:
        """Return the ids of the profiles in the project layer."""
        return [id for id in self.snapshot.get_ids(AGENTS) if self.is_repository_profile(id)]

    def has_profile(self, id: str) -> bool:
        """Return whether any layer has the profile `id`."""
        return self.snapshot.find_file(AGENTS, id) is not None

    def mark_as_repository_profiles(self, ids: Iterable[str]) -> None:
        """Record that `is_repository_profile` is True for `ids`, so that it need not parse their files."""
        self._is_owned_by_id.update(dict.fromkeys(ids, True))

    def is_repository_profile(self, id: str) -> bool:
        """Return whether the profile `id` is in the project layer or a source, even if the user layer overrides it."""
        if id not in self._is_owned_by_id:
            entry = self.snapshot.get_entry(AGENTS, id)
            is_owned = False
            if entry and entry.is_listed:
                is_owned = entry.file.layer.kind in ("project", "source") or entry.shadows == "source"
            self._is_owned_by_id[id] = is_owned
        return self._is_owned_by_id[id]

    def is_profile_missing(self, id: str) -> bool:
        """Return whether the profile `id` was deleted. A profile that is only in the user layer counts as deleted."""
        file = self.snapshot.find_file(AGENTS, id)
        return file is None or (file.layer.kind == "user" and not self.is_repository_profile(id))

    def _find_file_without_user_layer(self, id: str) -> CachedFile | None:
        file = self.snapshot.find_file(AGENTS, id)
        return self.snapshot.find_file(AGENTS, id, 1) if file and file.layer.kind == "user" else file

    def is_layer_file(self, path: str) -> bool:
        """Return whether `path` is in a layer's directory, or is the target of a layer's symlink."""
        real_path = os.path.realpath(self.output_directory / path)
        return real_path in self._symlink_targets or real_path.startswith(self.layer_prefixes)

    def has_exported(self, entry: ExportEntry | SkillFileEntry) -> bool:
        """Return whether this project wrote the file of `entry`."""
        root = entry.get("root", ".")
        if root == self.relative_root:
            return True
        real_root = os.path.realpath(self.output_directory / self.relative_root)
        return os.path.realpath(self.output_directory / root) == real_root

    def get_imported_files(self, manifest: Manifest) -> dict[str, ImportEntry]:
        """Return the files that the profiles were imported from. `manifest` is read from `output_directory`."""
        if self.is_exported_to_root:
            return manifest.sources
        root = self.layer.root.resolve()
        imported_files = {}
        for path, import_entry in self._get_root_manifest(manifest).sources.items():
            if self.layer.boundary.contains(root / path) or has_approval("outside-source", root / path):
                imported_files[get_manifest_path(str(root / path), self.output_directory)] = import_entry
        return imported_files

    def get_imported_skill_files(self, manifest: Manifest) -> dict[str, str]:
        """Return the checksum of each imported skill file that an export may replace. See `get_imported_files`."""
        if self.is_exported_to_root:
            return dict(manifest.skill_sources)
        root = self.layer.root.resolve()
        checksums = {}
        for path, checksum in self._get_root_manifest(manifest).skill_sources.items():
            if self.layer.boundary.contains(root / path) or has_approval("outside-source", root / path):
                checksums[get_manifest_path(str(root / path), self.output_directory)] = checksum
        return checksums

    def resolve_skills_directory(self, target: ExportTarget) -> str:
        """Return the path of the skills directory of `target`.

        Symlinks are resolved, because several agent CLIs often share one skills directory.
        """
        path = os.path.realpath(self.output_directory / (target.skills_directory or ""))
        relative_path = get_relative_path(path, self.output_directory)
        return str(target.skills_directory).rstrip("/") if relative_path.startswith("..") else relative_path

    def get_origin_clis(self, manifest: Manifest) -> dict[str, set[str]]:
        """Return, by id, the agent CLIs from whose files profiles were imported or are read directly."""
        root_manifest = self._get_root_manifest(manifest)
        # An older manifest has no `source_tools`, so also derive the CLIs from the paths of the imported files.
        origin_paths = [(import_entry["id"], path) for path, import_entry in root_manifest.sources.items()]
        agents_directory = str(self.layer.get_directory(AGENTS))
        if find_agent_file_location(agents_directory):
            origin_paths += [(id, agents_directory) for id in self.snapshot.get_ids(AGENTS)]
        clis_by_id = defaultdict(set, {id: set(cli_names) for id, cli_names in root_manifest.source_tools.items()})
        for id, path in origin_paths:
            agent_format = get_format_by_path(path)
            if agent_format:
                clis_by_id[id].add(agent_format.name)
        return dict(clis_by_id)

    def _get_root_manifest(self, manifest: Manifest) -> Manifest:
        """Return the manifest in the project's root, where imports are recorded.

        `manifest` must be the manifest in `output_directory`, and is returned if that directory is the root.
        """
        return manifest if self.is_exported_to_root else Manifest.load(self.layer.root, self.layer.boundary)


def get_real_prefix(directory: str | Path) -> str:
    """Return the real path of `directory` with a trailing separator, so that it is a prefix only of its contents."""
    return os.path.join(os.path.realpath(directory), "")
