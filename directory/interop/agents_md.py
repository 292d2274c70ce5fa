"""The export target `agents-md`, which writes one resolved profile as AGENTS.md, a repository's shared instructions."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import PurePosixPath

from directory.interop.errors import ExportError, format_reason
from directory.interop.manifest import compute_checksum
from directory.interop.output_directory import RenderResults, TargetDirectory
from directory.interop.render import RenderedFile
from directory.models.export import ExportedFile
from directory.models.profiles import Profile
from directory.vendors.export_target import ExportTarget

TARGET_NAME = "agents-md"
FILE_NAME = "AGENTS.md"

_CODEX_MAX_BYTES = 32 * 1024


class InstructionsTarget(ExportTarget):
    """A target whose only file is AGENTS.md, regardless of the profile id."""

    def get_path(self, id: str) -> str:
        return FILE_NAME

    def loads_path(self, path: str) -> bool:
        return PurePosixPath(path) == PurePosixPath(FILE_NAME)


def render_instructions(profile: Profile) -> RenderedFile:
    """Return the system prompt of `profile` as AGENTS.md, with notes on what the file cannot express."""
    data = f"{profile.system_prompt}\n".encode()
    values_by_key = {
        "tools": profile.tools is not None,
        "disallowed_tools": profile.disallowed_tools,
        "policy": profile.policies,
        "model": profile.model,
        "skills": profile.skills,
        **profile.extra,
    }
    notes = []
    omitted_keys = [f"`{key}`" for key, value in values_by_key.items() if value]
    if omitted_keys:
        notes.append(f"contains only the prompt and configures no agent, so it omits {', '.join(omitted_keys)}")
    if len(data) > _CODEX_MAX_BYTES:
        notes.append(f"is {len(data):,} bytes, and by default Codex reads only the first {_CODEX_MAX_BYTES:,}")
    return RenderedFile(data, compute_checksum(data), (), notes, [])


class InstructionsDirectory(TargetDirectory):
    """Updates AGENTS.md, with the same protection against overwriting as any other exported file."""

    def update_files(self, render_results: RenderResults) -> Iterator[ExportedFile]:
        for id, render_result in render_results.items():
            if isinstance(render_result, ExportError):
                # Other targets delete the file of a rejected profile. AGENTS.md is kept, because it grants no tool, and
                # deleting it would remove the repository's instructions.
                yield self._report_file(id, "refused", str(render_result))
            else:
                yield from super().update_files({id: render_result})

    def _find_name_collisions(self, ids: object) -> dict[str, dict[str, str]]:
        return defaultdict(dict)

    def _describe_replacement_loss(self, path: str, render_results: RenderResults) -> str | None:
        """Return why the imported file `path` must not be replaced.

        Return None if `path` was imported as the exported profile, or as an ancestor of that profile.
        """
        imported_id = self.imported_files[path]["id"]
        for id in render_results:
            resolved = self.project.resolver_without_user_layer.resolve(id)
            if resolved and imported_id in resolved.chain:
                return None
        return format_reason(f'it was imported as "{imported_id}", which the export does not include', "export that")
