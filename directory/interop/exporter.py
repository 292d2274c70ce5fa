"""One export: selecting the profiles for each target (an agent CLI's file format), and writing their files.

The manifest records each file that was written, so that a later export changes no other file.

A layer is a root directory that profiles come from. The user layer has one person's own profiles, which are exported
only on request. "Shared" means resolved without the user layer.
"""

import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property

from directory.errors import DirectoryError, InvalidInputError
from directory.filesystem.atomic_write import translate_storage_errors
from directory.filesystem.paths import format_path
from directory.interop import agents_md
from directory.interop.agents_md import InstructionsDirectory, InstructionsTarget, render_instructions
from directory.interop.approvals import has_approval, record_approval
from directory.interop.errors import ExportError, format_reason
from directory.interop.exported_project import ExportedProject, get_real_prefix
from directory.interop.ignored_files import describe_ignored_files
from directory.interop.import_planner import ProfileResolver
from directory.interop.manifest import Manifest
from directory.interop.output_directory import TargetDirectory
from directory.interop.references import find_mentioned_names
from directory.interop.render import RenderContext, RenderedFile, render_agent_file
from directory.interop.render_cache import RenderCache, RenderSummary
from directory.interop.skill_directory import SkillCopier, SkillRequest
from directory.interop.skill_selection import ListedSkills, SkillSelector
from directory.interop.skill_summaries import SkillSummaryCache
from directory.models.export import ExportedFile, ExportReport
from directory.models.profiles import Profile
from directory.profile.resolver import ResolvedProfile
from directory.text.secret_scanner import find_secrets, redact_secrets
from directory.vendors.agent_files.registry import AGENT_FORMATS
from directory.vendors.export_target import ExportTarget, load_builtin_targets
from directory.vendors.mcp_servers.parser import is_mcp_servers_key


@dataclass
class Exporter:
    project: ExportedProject
    load_profile: Callable[[str, ProfileResolver], Profile]
    """A function that returns the profile for an id, or raises `DirectoryError` if the profile is invalid."""
    targets: Mapping[str, ExportTarget]
    _: KW_ONLY
    check: bool = False
    """Whether to report the changes without writing them."""
    allow_commands: bool = False
    allow_wider: bool = False
    allow_unlisted_tools: bool = False
    _profiles: dict[tuple[str, ProfileResolver], Profile | ExportError] = field(default_factory=dict, init=False)
    _mentioned_names: dict[tuple[str, ProfileResolver], list[str]] = field(default_factory=dict, init=False)
    _origin_clis: dict[str, set[str]] = field(default_factory=dict, init=False)
    """For each profile id, the agent CLIs from whose files the profile was imported."""

    def export_profiles(self, requested_ids: Collection[str] = ()) -> ExportReport:
        """Export `requested_ids`. If it is empty, export the whole project and prune the files of deleted profiles."""
        output_directory = self.project.output_directory
        file_reports: list[ExportedFile] = []
        for target in self.targets.values():
            self.project.boundary.require(output_directory / target.folder)
        with (
            translate_storage_errors("Some files may have been exported"),
            Manifest.open(output_directory, self.project.boundary, dry_run=self.check) as manifest,
        ):
            self._check_target_directories(manifest)
            self._check_instructions_request(manifest, requested_ids)
            original_entries = (dict(manifest.files), dict(manifest.skill_files))
            directories = []
            origin_clis = self.project.get_origin_clis(manifest)
            render_cache = None if self.project.reads_ref_or_label else self._open_render_cache(origin_clis)
            if render_cache:
                self.project.mark_as_repository_profiles(render_cache.profile_ids)
            self._origin_clis = {
                id: cli_names for id, cli_names in origin_clis.items() if self.project.is_repository_profile(id)
            }
            imported_files = self.project.get_imported_files(manifest)
            for target_name, target in self.targets.items():
                target_imports = {
                    path: import_entry for path, import_entry in imported_files.items() if target.loads_path(path)
                }
                directory_class = InstructionsDirectory if isinstance(target, InstructionsTarget) else TargetDirectory
                directory = directory_class(
                    target_name, target, self.project, manifest, target_imports, dry_run=self.check
                )
                # An imported file must be compared with the export that replaces it. The comparison needs
                # `RenderedFile.preserved_keys`, which `render_cache` does not store.
                can_use_cache = not target_imports and directory_class is TargetDirectory
                file_reports += self._update_directory(
                    directory, requested_ids, render_cache if can_use_cache else None
                )
                directories.append(directory)
            if render_cache and not self.check:
                render_cache.save()
            file_reports += self._update_skills(directories, manifest)
            is_whole_project = not requested_ids and not self.project.reads_ref_or_label
            # `_origin_clis` has every id of the project only in a whole-project export.
            if self.project.relative_root == "." and is_whole_project:
                manifest.source_tools = {id: sorted(cli_names) for id, cli_names in self._origin_clis.items()}
            is_manifest_changed = (manifest.files, manifest.skill_files) != original_entries

        actions = {file_report.action for file_report in file_reports}
        is_complete = actions.isdisjoint({"kept", "refused"})
        has_changes = is_manifest_changed or not actions.isdisjoint({"written", "removed"})
        return ExportReport(
            ok=is_complete and not (self.check and has_changes),
            out=format_path(str(output_directory)),
            files=file_reports,
            manifest_changed=is_manifest_changed,
        )

    @cached_property
    def _skill_summaries(self) -> SkillSummaryCache:
        return SkillSummaryCache(self.project.output_directory)

    @cached_property
    def _skill_selector(self) -> SkillSelector:
        return SkillSelector(self.project.snapshot, self._skill_summaries, self.allow_commands)

    def _update_skills(self, directories: list[TargetDirectory], manifest: Manifest) -> list[ExportedFile]:
        """Copy the skills that the files in `directories` list, and remove the copies that no file lists."""
        requests_by_directory: dict[str, list[SkillRequest]] = defaultdict(list)
        for directory in directories:
            for path, skills in directory.copied_skills.items():
                requests_by_directory[path] += [SkillRequest(directory.target_name, skill) for skill in skills]
        if not requests_by_directory and not manifest.skill_files:
            return []
        skills_directories = set()
        for target in self.targets.values():
            if target.skills_directory:
                self.project.boundary.require(self.project.output_directory / target.skills_directory)
                skills_directories.add(self.project.resolve_skills_directory(target))
        imported_checksums = self.project.get_imported_skill_files(manifest)
        copier = SkillCopier(
            self.project, manifest, self._skill_summaries, imported_checksums, skills_directories, self.check
        )
        file_reports = list(copier.update_copies(requests_by_directory))
        self._skill_summaries.save()
        notes_by_directory = describe_ignored_files(self.project.output_directory, manifest)
        for index, file_report in enumerate(file_reports):
            if file_report.path in notes_by_directory:
                file_reports[index] = file_report.model_copy(
                    update={"notes": [redact_secrets(notes_by_directory[file_report.path])]}
                )
        return file_reports

    def _select_ids(self, directory: TargetDirectory, requested_ids: Collection[str]) -> set[str]:
        """Return the ids to export to `directory`: `requested_ids`, or by default every id that belongs there."""
        if requested_ids:
            return set(requested_ids)
        previous_exports = directory.get_previous_exports().values()
        if isinstance(directory, InstructionsDirectory):
            return {
                export_entry["id"] for export_entry in previous_exports if self.project.has_profile(export_entry["id"])
            }
        ids = set(self.project.list_profile_ids())
        for export_entry in previous_exports:
            if export_entry.get("named") and self.project.has_profile(export_entry["id"]):
                ids.add(export_entry["id"])
        return ids

    def _check_instructions_request(self, manifest: Manifest, requested_ids: Collection[str]) -> None:
        """Raise `InvalidInputError` unless `requested_ids` or the manifest names one profile for AGENTS.md."""
        if not any(isinstance(target, InstructionsTarget) for target in self.targets.values()):
            return
        if len(requested_ids) > 1 or not (requested_ids or agents_md.FILE_NAME in manifest.files):
            raise InvalidInputError(
                f"{agents_md.TARGET_NAME} writes one profile, and {len(requested_ids)} ids were passed.",
                hint="name it with --agent ID.",
            )

    def _update_directory(
        self, directory: TargetDirectory, requested_ids: Collection[str], render_cache: RenderCache | None
    ) -> Iterator[ExportedFile]:
        previous_exports = directory.get_previous_exports()
        ids = self._select_ids(directory, requested_ids)
        render_results: dict[str, RenderedFile | ExportError] = {}
        for id in sorted(ids):
            if render_cache and self.project.is_repository_profile(id):
                render_results[id] = self._render_with_cache(id, directory, render_cache)
                continue
            render_result = self._render_from_permitted_layers(id, directory, is_requested=id in requested_ids)
            if render_result is None:
                yield _report_unapproved_export(id, directory)
            else:
                render_results[id] = render_result
        yield from directory.update_files(render_results)

        # A git ref lacks the user layer's profiles and those imported after that commit. Those profiles were not
        # deleted, so their exported files must not be pruned.
        reads_ref_or_label = self.project.reads_ref_or_label
        current_paths = {directory.target.get_path(id) for id in ids}
        for path in sorted(previous_exports.keys() - current_paths):
            if previous_exports[path]["id"] in render_results:
                yield from directory.prune_file(path, "its target now uses another file name")
            elif not requested_ids and not (reads_ref_or_label and previous_exports[path].get("named")):
                yield from directory.prune_file(path, "its profile no longer exists")
        if not requested_ids and not reads_ref_or_label:
            yield from directory.report_orphaned_imports()

    def _open_render_cache(self, origin_clis: Mapping[str, set[str]]) -> RenderCache:
        target_definitions = {
            name: target.model_dump_json()
            for name, target in self.targets.items()
            if not isinstance(target, InstructionsTarget)
        }
        options = [self.allow_commands, self.allow_wider, self.allow_unlisted_tools]
        sorted_origin_clis = sorted((id, sorted(cli_names)) for id, cli_names in origin_clis.items())
        return RenderCache(self.project, list(self.targets), [target_definitions, options, sorted_origin_clis])

    def _render_with_cache(
        self, id: str, directory: TargetDirectory, render_cache: RenderCache
    ) -> RenderedFile | ExportError:
        """Return the existing export of the profile `id` if that file matches `render_cache`, or else render `id`."""
        summary = render_cache.get_summary(directory.target_name, id)
        current_file = self._read_current_file(id, directory, summary) if summary else None
        if current_file:
            return current_file
        resolve = self.project.resolver_without_user_layer.resolve
        render_result = self._render_profile(id, directory, resolve)
        resolved = resolve(id)
        if isinstance(render_result, ExportError) or resolved is None:
            return render_result
        listed_skills = list(resolved.settings.skills)
        skills = self._select_shared_skills(listed_skills, directory.target)
        summary = RenderSummary(
            render_result.checksum,
            render_result.notes,
            render_result.warnings,
            listed_skills,
            skills.unknown_names,
            skills.names,
        )
        render_cache.add_summary(directory.target_name, id, summary)
        return render_result

    def _read_current_file(self, id: str, directory: TargetDirectory, summary: RenderSummary) -> RenderedFile | None:
        """Return the existing file of `id`, unless it or the selection of its skills differs from `summary`."""
        try:
            skills = self._select_shared_skills(summary.listed_skills, directory.target)
        except ExportError:
            return None
        if skills.names != summary.skill_names or skills.unknown_names != summary.unknown_skills:
            return None
        data = directory.read_unchanged_file(id, summary.checksum)
        if data is None:
            return None
        return RenderedFile(data, summary.checksum, (), summary.notes, summary.warnings, skills.skills)

    def _render_from_permitted_layers(
        self, id: str, directory: TargetDirectory, *, is_requested: bool
    ) -> RenderedFile | ExportError | None:
        """Render `id`. Use the user layer only if `id` is not a project profile and this user has requested its export.

        `is_requested` means that this export names `id`. An earlier request is recorded with `record_approval`. Return
        None if `id` exists only in the user layer, was never requested, and its file would change.
        """
        if self.project.is_repository_profile(id):
            return self._render_profile(id, directory, self.project.resolver_without_user_layer.resolve)
        user_result = self._render_profile(id, directory, self.project.snapshot.resolve)
        shared_result = None
        if not self.project.is_profile_missing(id):
            shared_result = self._render_profile(id, directory, self.project.resolver_without_user_layer.resolve)
        if user_result == shared_result:
            return user_result
        path = directory.target.get_path(id)
        if is_requested and not self.check:
            record_approval("personal-export", self.project.output_directory / path)
        if is_requested or has_approval("personal-export", self.project.output_directory / path):
            return user_result
        if isinstance(user_result, RenderedFile) and directory.has_content(path, user_result):
            return user_result
        return shared_result

    def _render_profile(
        self, id: str, directory: TargetDirectory, resolve: ProfileResolver
    ) -> RenderedFile | ExportError:
        if (id, resolve) not in self._profiles:
            self._profiles[id, resolve] = self._load_exportable_profile(id, resolve)
        profile = self._profiles[id, resolve]
        if isinstance(profile, ExportError):
            return profile
        try:
            rendered_file = self._render_file(profile, directory, resolve)
        except ExportError as error:
            return error
        # `render_agent_file` may escape `--` in frontmatter. Unescape the text for the scan, so that a secret that
        # contains `--` is found.
        secret = next(find_secrets(rendered_file.data.replace(b"\\u002d", b"-")), None)
        if secret:
            return ExportError(
                f"its file would contain {secret.kind}", hint="find it with `directory check`, remove it and revoke it"
            )
        return rendered_file

    def _render_file(self, profile: Profile, directory: TargetDirectory, resolve: ProfileResolver) -> RenderedFile:
        if isinstance(directory, InstructionsDirectory):
            return render_instructions(profile)
        self._check_command_keys(profile)
        return render_agent_file(
            profile,
            directory.target,
            allow_wider=self.allow_wider,
            allow_unlisted_tools=self.allow_unlisted_tools,
            context=self._build_context(profile, directory, resolve),
        )

    def _select_shared_skills(self, names: Sequence[str], target: ExportTarget) -> ListedSkills:
        if not target.skills_directory:
            return ListedSkills([], [], [])
        return self._skill_selector.select_working_tree_skills(names, include_user=False)

    def _select_skills(
        self, profile: ResolvedProfile, target: ExportTarget, resolve: ProfileResolver
    ) -> ListedSkills | None:
        if not profile.settings.skills or not target.skills_directory:
            return None
        if self.project.reads_ref_or_label:
            return self._skill_selector.select_committed_skills(profile)
        include_user = resolve == self.project.snapshot.resolve
        return self._skill_selector.select_working_tree_skills(profile.settings.skills, include_user=include_user)

    def _build_context(self, profile: Profile, directory: TargetDirectory, resolve: ProfileResolver) -> RenderContext:
        id = profile.id
        if (id, resolve) not in self._mentioned_names:
            self._mentioned_names[id, resolve] = find_mentioned_names(profile.system_prompt, self.project.ids_by_name)
        resolved = resolve(id)
        assert resolved, "a profile that was loaded resolves"
        origin_clis = self._origin_clis.get(id, set())
        other_clis = origin_clis - {directory.target_name}
        native_ids = {
            ancestor for ancestor in resolved.chain if directory.target_name in self._origin_clis.get(ancestor, ())
        }
        return RenderContext(
            ids_by_name=directory.ids_by_name,
            mentioned_names=self._mentioned_names[id, resolve],
            fallback_models=_list_fallback_models(resolved),
            is_subagent=_is_subagent(origin_clis, directory.target_name),
            native_ids=native_ids,
            document=resolved.document,
            origin_targets=[target for name, target in load_builtin_targets().items() if name in other_clis],
            skills=self._select_skills(resolved, directory.target, resolve),
        )

    def _load_exportable_profile(self, id: str, resolve: ProfileResolver) -> Profile | ExportError:
        try:
            return self.load_profile(id, resolve)
        except DirectoryError as error:
            # The storage or the network failed. The profile may still be valid, so keep its previous export.
            if error.is_outage:
                raise
            return ExportError(error.message)

    def _check_command_keys(self, profile: Profile) -> None:
        """Raise `ExportError` if `profile` has a key that runs commands, unless `allow_commands` is set."""
        if self.allow_commands:
            return
        all_targets = (*load_builtin_targets().values(), *self.targets.values())
        for key, value in profile.extra.items():
            if is_mcp_servers_key(key, value) or any(key in target.command_keys for target in all_targets):
                raise ExportError(f"`{key}` can run commands", hint="read it, then export with --allow-commands")

    def _check_target_directories(self, manifest: Manifest) -> None:
        """Raise `InvalidInputError` if a target's directory is inside a profile directory or overlaps another target's.

        An agent CLI that loads another target's file may ignore its tool restrictions, or fail to start.
        """
        output_directory = self.project.output_directory
        targets = {
            target_name: target
            for target_name, target in self.targets.items()
            if not isinstance(target, InstructionsTarget)
        }
        current_directories = {target_name: target.folder for target_name, target in targets.items()}
        previous_directories = {entry["target"]: os.path.dirname(path) for path, entry in manifest.files.items()}
        previous_directories.pop(agents_md.TARGET_NAME, None)
        # If a current target uses a previous target's directory, the target was renamed, so that is not an overlap.
        directories = {
            target_name: path
            for target_name, path in previous_directories.items()
            if path not in current_directories.values()
        }
        directories |= current_directories
        prefixes = {target_name: get_real_prefix(output_directory / path) for target_name, path in directories.items()}
        for target_name, target in targets.items():
            if prefixes[target_name].startswith(self.project.layer_prefixes):
                raise InvalidInputError(
                    f"{target_name}'s files would be written to {output_directory / target.folder}, which is "
                    "inside a source directory of the project.",
                    hint="name another directory with --out, or `directory import` those files into a project.",
                )
            for other_target_name in prefixes.keys() - {target_name}:
                if prefixes[target_name].startswith(prefixes[other_target_name]) or prefixes[
                    other_target_name
                ].startswith(prefixes[target_name]):
                    raise InvalidInputError(
                        f"{target_name}'s {target.folder} and {other_target_name}'s {directories[other_target_name]} "
                        "resolve to the same directory, so each tool would load the other's files.",
                        hint="give each a separate directory that is not a symlink.",
                    )


def _list_fallback_models(profile: ResolvedProfile) -> Sequence[str]:
    """Return the whole `model` list of `profile`, if it is a list. `profile.settings` has only the first item."""
    origin: ResolvedProfile | None = profile
    while origin and "model" not in origin.document.values:
        origin = origin.parent
    return origin.document.models if origin else ()


def _is_subagent(origin_clis: Collection[str], target_name: str) -> bool:
    """Return whether a profile was imported from a CLI that has only sub-agents, and not also from `target_name`."""
    if not origin_clis or target_name in origin_clis:
        return False
    return any(agent_format.has_only_subagents for agent_format in AGENT_FORMATS if agent_format.name in origin_clis)


def _report_unapproved_export(id: str, directory: TargetDirectory) -> ExportedFile:
    reason = format_reason(
        "it would be written from the user layer, and only the manifest requests that export",
        f"export with --agent {id}",
    )
    path = directory.target.get_path(id)
    return ExportedFile(target=directory.target_name, id=id, path=path, action="kept", reason=reason)
