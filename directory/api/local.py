"""The operations that read or write arbitrary local paths, and so have no HTTP route and no client method.

Each imports its implementation when it is called, so that `directory get` does not load the `lint`, `policy` or export
modules. A layer is a root that profiles are read from, such as the project or the user's personal directory.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from directory import api, models
from directory.api.base import to_name_list
from directory.api.sources import SourceOperations
from directory.backends.resource_kinds import AGENTS
from directory.filesystem.paths import StrPath


class LocalOperations(SourceOperations):
    def check(self, *paths: StrPath, fix: bool = False, strict: bool = False) -> api.CheckReport:
        """Report every error and warning in the files at or under `paths`, or in all files if there are no `paths`.

        If `fix` is True, apply the safe fixes first. If `strict` is True, a warning fails the check.
        """
        from directory.services.lint import check_files

        with self._begin_audited_call("write", "check", {}) if fix else self._begin_call("private"):
            return check_files(self.workspace, paths, fix=fix, strict=strict)

    def create_starter(self) -> list[str]:
        """Create a first profile with an eval case, unless the project has a profile. Return the created paths."""
        from directory.services.starter import create_starter

        with self._begin_audited_call("write", "create_starter", {}):
            return create_starter(self.workspace)

    def list_importable_ids(self) -> dict[str, list[str]]:
        """Return the ids that importing the agent CLIs' directories would create, by kind: `agent` or `skill`."""
        from directory.services.starter import list_importable_ids

        with self._begin_call("private"):
            return list_importable_ids(self.workspace)

    def check_available(self) -> None:
        """Raise `UnavailableError` if a layer's profile directory cannot be listed."""
        with self._begin_call("read"):
            self.workspace.store.check_available(AGENTS)

    def list_file_paths(self) -> list[str]:
        """Return the path of each file of each layer, including the files that a higher layer overrides."""
        from directory.services.lint import list_file_paths

        with self._begin_call("private"):
            return list_file_paths(self.workspace)

    def diff(self, before: str, after: str | None = None) -> api.DiffReport:
        """Compare the resolved profiles at the git ref `before` with those at `after`, or in the working tree.

        As in git, `before` may be `A..B`, or `A...B` for the changes on B since its merge base with A.
        Both sides exclude the user layer, so the result is the same for every user.
        """
        from directory.services.diff import diff_refs

        with self._begin_call("read"):
            return diff_refs(self.workspace, before, after)

    def export(
        self, targets: Sequence[str], *, agents: Sequence[str] = (), **options: Any
    ) -> models.export.ExportReport:
        """Write the project's profiles, or only `agents`, as the agent files of each of `targets`.

        `options` are the options of the command `directory export`, such as `out` and `check`.
        """
        from directory.services.export import export_profiles

        with self._begin_call("private"):
            return export_profiles(self.workspace, to_name_list(targets), agents=to_name_list(agents), **options)

    def watch_and_export(
        self, targets: Sequence[str], *, agents: Sequence[str] = (), **options: Any
    ) -> Iterator[models.export.ExportReport]:
        """Run `export` now and after each change, and yield each report, until `close` is called."""
        from directory.services.export import watch_and_export

        with self._begin_call("private"):
            return watch_and_export(self.workspace, to_name_list(targets), agents=to_name_list(agents), **options)

    def import_files(self, paths: StrPath | Iterable[StrPath], *, dry_run: bool = False) -> models.export.ImportReport:
        """Create a profile from each agent file at or under `paths`. With `dry_run`, only report the plan."""
        from directory.services.importer import import_files

        paths = [paths] if isinstance(paths, str | os.PathLike) else paths
        with self._begin_call("private") if dry_run else self._begin_audited_call("write", "import_files", {}):
            return import_files(self.workspace, paths, dry_run=dry_run)
