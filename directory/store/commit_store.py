"""A `Store` that reads the project's files from one git commit."""

from contextlib import ExitStack
from dataclasses import replace

from directory.backends.bundle_pins import find_bundle_mismatches
from directory.backends.cached_file import CachedFile
from directory.backends.file_tree import FileTree, TreeLocation
from directory.backends.filesystem import FilesystemBackend
from directory.backends.git_commit import CommitBackend, load_blobs
from directory.backends.layers import Layer
from directory.backends.source_layers import find_commit_source_layers
from directory.git.repository import Repository
from directory.git.tree_walker import TreeWalker
from directory.store.store import Store


class CommitStore(Store):
    """A store in which the project and its sources (copies of pinned git repositories) are read from `commit`.

    `layers` are the root directories of profiles, with the project first. The user's personal directory is omitted. The
    installed packages are read from the disk.
    """

    def __init__(self, layers: list[Layer], repository: Repository, commit: str) -> None:
        project = replace(layers[0], commit=commit)
        installed_layers = [layer for layer in layers[1:] if layer.kind != "user"]
        with ExitStack() as exit_stack:
            walker = TreeWalker(repository, commit, exit_stack)
            self.lock_file, source_layers = find_commit_source_layers(project, walker)

            def create_backend(location: TreeLocation) -> FileTree[CachedFile]:
                if location.layer.commit:
                    return CommitBackend(location, walker)
                return FilesystemBackend(location)

            super().__init__([project, *source_layers, *installed_layers], create_backend, has_fixed_sources=True)
        locked_bundles = self.lock_file.bundles if self.lock_file else {}
        self.bundle_mismatches = find_bundle_mismatches(locked_bundles, installed_layers)
        """The bundles (Python packages of profiles) in `lock_file` that differ from the installed ones."""

    def start_change_tracking(self) -> None:
        if not self.is_tracking:
            self.load_files()
        super().start_change_tracking()

    def load_files(self, other_store: Store | None = None) -> None:
        """Load all files of the commit in one batch, sharing the content that `other_store` has already parsed."""
        load_blobs(_list_files(self), _list_files(other_store) if other_store else ())


def _list_files(store: Store) -> list[CachedFile]:
    with store.read_cached() as snapshot:
        return snapshot.list_files()
