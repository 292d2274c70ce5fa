"""The `Directory` class."""

import threading
from collections.abc import Iterable, Iterator
from typing import Self

from directory.api.audit import AuditOperations
from directory.api.base import collect_operations
from directory.api.catalogs import CatalogOperations
from directory.api.editor import EditorOperations
from directory.api.evals import EvalOperations
from directory.api.local import LocalOperations
from directory.api.profiles import ProfileOperations
from directory.api.proposals import ProposalOperations
from directory.api.releases import ReleaseOperations
from directory.api.runs import RunOperations
from directory.api.skills import SkillOperations
from directory.api.system_prompts import SystemPromptOperations
from directory.backends.bundles import find_bundles
from directory.backends.layers import find_layers, find_project, find_user_layer_root
from directory.filesystem.paths import StrPath
from directory.models.events import Event
from directory.services.workspace import Workspace


class Directory(
    ProfileOperations,
    SystemPromptOperations,
    SkillOperations,
    CatalogOperations,
    RunOperations,
    EditorOperations,
    EvalOperations,
    ReleaseOperations,
    ProposalOperations,
    AuditOperations,
    LocalOperations,
):
    """Agent profiles, read from and written to their files. An instance is thread-safe.

    `root` is the project directory: by default `DIRECTORY_ROOT`, or the nearest directory with `agents/`. `agents` is
    the profile directory itself. `home` is the directory of the user's personal profiles (the user layer): by default
    `DIRECTORY_HOME`, or the platform's configuration directory. `bundles=False` excludes the profiles of installed
    Python packages. `harnesses` is a file to read instead of `harnesses.yaml` in `home`, which defines the programs
    that run agents. `allow_links` lists directories outside the repository into which the project's symlinks may point,
    in addition to those in `DIRECTORY_ALLOW_LINKS`.
    """

    def __init__(
        self,
        root: StrPath | None = None,
        *,
        agents: StrPath | None = None,
        home: StrPath | None = None,
        read_only: bool = False,
        bundles: bool = True,
        harnesses: StrPath | None = None,
        allow_links: StrPath | Iterable[StrPath] = (),
    ) -> None:
        home_directory = find_user_layer_root(home)
        installed_bundles = find_bundles(bundles)
        layers = find_layers(find_project(root, agents, allow_links), home_directory, installed_bundles)
        self.workspace = Workspace(
            layers, home_directory, read_only=read_only, bundles=installed_bundles, harnesses=harnesses
        )

    def watch(self, cursor: str | None = None, *, timeout: float | None = None) -> Iterator[Event]:
        """Yield each change after `cursor`, or after this call, in order.

        A `reset` event means that changes may have been missed, so the caller must reload its listings. The iterator
        ends when `close` is called, or after `timeout` seconds with no event.
        """
        with self.workspace.store.read_index():
            start_cursor = cursor or self.workspace.store.event_log.cursor
        stop_event = self.workspace.start_watching().stopped
        return self._iterate_events(start_cursor, stop_event, timeout)

    def _iterate_events(self, cursor: str, stop_event: threading.Event, timeout: float | None) -> Iterator[Event]:
        event_log = self.workspace.store.event_log
        while event_log.wait(cursor, stop_event, timeout):
            for event in event_log.read_after(cursor):
                cursor = event.cursor
                yield event

    def close(self) -> None:
        """Stop watching, and cancel the runs that this instance submitted."""
        self.workspace.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


OPERATIONS = collect_operations(Directory)
