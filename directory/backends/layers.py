"""The layers, and how their root directories are found.

A layer is one root of profiles. From the highest precedence to the lowest, they are: the project, the user's personal
directory, sources (pinned git repositories), bundles (Python packages) and the built-ins.
"""

import os
import stat
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from directory import config
from directory.backends.bundles import InstalledBundle
from directory.backends.resource_kinds import AGENTS, EVALS, ResourceKind
from directory.filesystem.containment import UNBOUNDED, Boundary
from directory.filesystem.paths import StrPath, get_package_data_path, make_absolute
from directory.models.base import LayerKind, Variant

MANIFEST_FILE_NAME = "agent-directory.toml"
LOCK_FILE_NAME = "agent-directory.lock"
SOURCES_DIRECTORY_NAME = ".agent-sources"
RELEASES_DIRECTORY_NAME = ".agent-releases"

_VENDOR_DIRECTORY_NAMES = frozenset(
    {".claude", ".github", ".copilot", ".opencode", "opencode", ".gemini", ".cursor", ".codex"}
)


class SourceLayerInfo(NamedTuple):
    """The additional fields of a `source` layer, which is a copy of a pinned git repository."""

    project_root: Path
    shadowed_sources: frozenset[str]
    """The names of the sources whose files this source overrides. Sharing an id with any other source is a conflict."""
    locked_paths: frozenset[str]
    """The paths that `agent-directory.lock` lists for this source, relative to the layer's root."""


@dataclass(frozen=True)
class Layer:
    """A root directory of profiles, prompts and skills.

    The layer's paths are stored unresolved, so the layer follows a symlink that is retargeted later.
    """

    kind: LayerKind
    root: Path
    agents: Path | None = None
    """The directory of profiles, if it was specified separately from `root`, as with `--agents`."""
    distribution: str | None = None
    """A bundle's Python distribution name, or a source's name."""
    version: str | None = None
    """A bundle's version, or a source's abbreviated commit."""
    commit: str | None = None
    """The commit from which the layer is read, or None for the working tree."""
    allowed_links: tuple[Path, ...] = ()
    """The directories outside the repository into which the project's symlinks may point (`--allow-link`)."""
    source: SourceLayerInfo | None = None
    """Set only if `kind` is `source`."""
    label: str | None = None
    """The label (a name, such as `production`, for a set of released profiles) that the layer contains, if any."""
    variant: Variant | None = None
    """Whether the layer has the stable releases of `label`, or the canary releases that a share of callers get."""

    @cached_property
    def boundary(self) -> Boundary:
        """The directories within which paths under `root` must resolve. Only projects and sources are restricted."""
        if self.source:
            return Boundary(self.source.project_root)
        return Boundary(self.root, self.allowed_links) if self.kind == "project" else UNBOUNDED

    @cached_property
    def _agents_boundary(self) -> Boundary:
        return self.boundary.for_explicit_directory(self.agents) if self.agents else self.boundary

    @property
    def writable(self) -> bool:
        """Whether this is the project's working tree or the user layer."""
        return self.kind in ("user", "project") and not self.commit and not self.label

    @cached_property
    def state_directory(self) -> Path:
        """The directory with the layer's write lock and the saved earlier versions of its files."""
        return self.get_directory(AGENTS) / ".agent-directory"

    def get_boundary(self, kind: ResourceKind) -> Boundary:
        """Return the boundary of the directory of `kind`. It differs from `boundary` if `agents` is elsewhere."""
        return self._agents_boundary if kind in (AGENTS, EVALS) else self.boundary

    def get_directory(self, kind: ResourceKind) -> Path:
        """Return the directory with the layer's files of `kind`."""
        if kind in (AGENTS, EVALS) and self.agents:
            return self.agents
        return self.root / kind.directory_name

    def get_required_directory(self, kind: ResourceKind) -> Path | None:
        """Return the directory that must exist for `kind` to be available. Only the project layer has one."""
        if self.kind != "project":
            return None
        if kind in (AGENTS, EVALS) and self.agents:
            return self.agents
        return self.root


def is_vendor_agents_directory(path: StrPath) -> bool:
    """Return True if `path` is in a directory, such as `.claude/agents`, that a vendor's agent CLI reads.

    Such a CLI reads the files directly, and so ignores `extends`.
    """
    for path_segments in (Path(path).parts, Path(path).resolve().parts):
        for parent_name, name in pairwise(path_segments):
            if parent_name in _VENDOR_DIRECTORY_NAMES and name in ("agent", "agents"):
                return True
    return False


def find_user_layer_root(home: StrPath | None = None) -> Path:
    """Return the user layer's directory: `home`, or else the configured default.

    The directory also contains the server's write token.
    """
    return make_absolute(home) if home else config.get_home_directory()


def find_project(
    root: StrPath | None = None, agents: StrPath | None = None, allow_links: StrPath | Iterable[StrPath] = ()
) -> Layer:
    """Return the project layer. `allow_links` adds to the directories in `DIRECTORY_ALLOW_LINKS`."""
    agents_directory = make_absolute(agents) if agents else None
    if isinstance(allow_links, str | os.PathLike):
        allow_links = [allow_links]
    allowed_directories = [*allow_links, *config.get_allowed_link_directories()]
    allowed_links = tuple(make_absolute(directory) for directory in allowed_directories if directory)
    return Layer("project", _find_root(root, agents_directory), agents_directory, allowed_links=allowed_links)


def find_layers(project: Layer, home: Path, bundles: Iterable[InstalledBundle] = ()) -> list[Layer]:
    """Return all layers, highest precedence first. All `bundles` have equal precedence."""
    # Symlinks in the user layer may point anywhere. If the project is the same directory, allow that for the project
    # too.
    if os.path.realpath(project.root) == os.path.realpath(home):
        project = replace(project, allowed_links=(*project.allowed_links, Path(home.anchor)))
    layers = [project, Layer("user", home)]
    for bundle in bundles:
        layers.append(Layer("bundle", bundle.root, distribution=bundle.distribution, version=bundle.version))
    layers.append(Layer("builtin", get_package_data_path("bundled")))
    return layers


def _find_root(root: StrPath | None, agents_directory: Path | None) -> Path:
    explicit_root = root or config.get_root_directory()
    if explicit_root:
        return make_absolute(explicit_root)
    if agents_directory and agents_directory.name == "agents" and not is_vendor_agents_directory(agents_directory):
        return agents_directory.parent
    return find_nearest_root(Path.cwd())


def find_nearest_root(start_directory: Path) -> Path:
    """Return the nearest directory at or above `start_directory` with `agents/` or `agent-directory.toml`.

    Return `start_directory` if there is none.
    """
    for directory in _list_root_candidates(start_directory):
        if os.path.isdir(directory / "agents") or os.path.isfile(directory / MANIFEST_FILE_NAME):
            return directory
    return start_directory


def _list_root_candidates(start_directory: Path) -> list[Path]:
    """Return `start_directory` and its ancestors, up to the root of its repository.

    Outside a repository, stop below a directory that other projects share, such as the home directory or /tmp.
    """
    directories = [start_directory, *start_directory.parents]
    for index, directory in enumerate(directories):
        if os.path.exists(directory / ".git"):
            return directories[: index + 1]
    for index, directory in enumerate(start_directory.parents, start=1):
        if directory in (Path.home(), directory.parent) or directory.stat().st_mode & stat.S_IWOTH:
            return directories[:index]
    return [start_directory]
