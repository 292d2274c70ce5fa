"""Reading the files of a source (a git repository of profiles) from a fetched commit.

Symlinks may not leave the source's directory, and the number and size of the files are limited.
"""

from collections.abc import Callable, Iterator, Mapping

from directory.backends.lock_file import is_safe_path
from directory.errors import DirectoryError, InvalidInputError, LimitError
from directory.git.tree_walker import SUBMODULE_MODE, SYMLINK_MODE, TREE_MODE, TreeNode, TreeWalker
from directory.sources.package import IGNORED_NAMES, SourceFile, compute_file_hash
from directory.text.formatting import quote_for_message

MAX_SOURCE_FILE_BYTES = 16 * 1024 * 1024
MAX_SOURCE_BYTES = 64 * 1024 * 1024
MAX_ENTRY_COUNT = 20_000

_MAX_DEPTH = 32
_EXECUTABLE_MODE = b"100755"
_LFS_POINTER_PREFIX = b"version https://git-lfs.github.com/spec/"
_GIT_FILE_NAMES = frozenset({".gitattributes", ".gitignore", ".gitmodules", ".lfsconfig"})
"""The files that are never copied, because they would override the git configuration files in `.agent-sources/`."""
_EXCLUDE_FILE_HINT = "correct the source, or exclude that file with --path or --only."

FileListing = dict[str, TreeNode | DirectoryError]
"""Maps each path to its blob, or to the error that explains why the file cannot be copied."""


class TreeReader:
    """Lists and reads the files under `root`, the directory of the source `source_name`.

    A symlink is read as a copy of its target.
    """

    def __init__(self, source_name: str, walker: TreeWalker, root: TreeNode) -> None:
        self.name = source_name
        self.walker = walker
        self.root = root
        self._entry_count = 0
        self._total_size_bytes = 0

    def find_node(self, path: str) -> TreeNode | None:
        """Return the node at `path`, or None. Raise `InvalidInputError` if `path` crosses a symlink or a submodule."""
        node = self.walker.resolve_path(self.root, path)
        error = self._find_node_error(node, path) if node else None
        if error:
            raise error
        return node

    def list_files(self, path: str, is_included: Callable[[str], bool], *, include_hidden: bool = False) -> FileListing:
        """Return the files under the directory `path` whose name `is_included` accepts, by relative path."""
        directory = self.find_node(path)
        if directory is None or directory.mode != TREE_MODE:
            return {}
        listing: FileListing = {}
        for relative_path, node in self._walk_directory(directory, "", include_hidden):
            name = relative_path.rpartition("/")[2]
            source_path = f"{path}/{relative_path}".removeprefix("./")
            error = self._find_node_error(node, source_path)
            if error is None and not is_included(name):
                continue
            if error is None and not is_safe_path(relative_path):
                error = self._make_error(source_path, "has a name that git cannot check out on every platform")
            listing[relative_path] = error or node
        return listing

    def _walk_directory(self, directory: TreeNode, prefix: str, include_hidden: bool) -> Iterator[tuple[str, TreeNode]]:
        """Yield each file, and each symlink or submodule that cannot be followed."""
        if prefix.count("/") > _MAX_DEPTH:
            raise self._make_error(prefix, f"is over the limit of {_MAX_DEPTH} levels, or its symlinks form a cycle")
        for name, child in sorted(self.walker.get_children(directory).items()):
            self._entry_count += 1
            if self._entry_count > MAX_ENTRY_COUNT:
                raise self._make_limit_error(f"{MAX_ENTRY_COUNT:,} files and directories")
            if name in IGNORED_NAMES or name.lower() in _GIT_FILE_NAMES or (name[0] == "." and not include_hidden):
                continue
            node = child
            if child.mode == SYMLINK_MODE:
                node = self.walker.resolve_path(directory, name) or child
            if node.mode == TREE_MODE and node.is_within(self.root):
                yield from self._walk_directory(node, f"{prefix}{name}/", include_hidden)
            else:
                yield prefix + name, node

    def _find_node_error(self, node: TreeNode, path: str) -> DirectoryError | None:
        if node.mode == SUBMODULE_MODE:
            return self._make_error(path, "is a submodule, which is not fetched")
        if node.mode == SYMLINK_MODE or not node.is_within(self.root):
            return self._make_error(path, "is a symlink whose target is outside the source or does not exist")
        return None

    def read_files(self, listing: Mapping[str, TreeNode | DirectoryError]) -> dict[str, SourceFile]:
        """Return the content of each file in `listing`."""
        files = {}
        nodes = {}
        for path, node in listing.items():
            if isinstance(node, DirectoryError):
                files[path] = SourceFile("", error=node)
            else:
                nodes[path] = node
        with self.walker.repository.open_object_reader() as reader:
            blobs = reader.read_objects([node.object_id for node in nodes.values()], MAX_SOURCE_FILE_BYTES + 1)
            for (path, node), data in zip(nodes.items(), blobs, strict=True):
                self._total_size_bytes += len(data)
                if self._total_size_bytes > MAX_SOURCE_BYTES:
                    raise self._make_limit_error(f"{MAX_SOURCE_BYTES // 2**20} MiB")
                files[path] = self._make_file(path, node, data)
        return files

    def _make_file(self, path: str, node: TreeNode, data: bytes) -> SourceFile:
        if len(data) > MAX_SOURCE_FILE_BYTES:
            cause = f"is over the limit of {MAX_SOURCE_FILE_BYTES // 2**20} MiB"
            return SourceFile("", error=self._make_error(path, cause, LimitError))
        if data.startswith(_LFS_POINTER_PREFIX):
            return SourceFile("", error=self._make_error(path, "is stored in Git LFS, whose objects are not fetched"))
        is_executable = node.mode == _EXECUTABLE_MODE and path.startswith(("skills/", ".agents/skills/"))
        return SourceFile(compute_file_hash(data), data, is_executable)

    def _make_error(
        self, path: str, cause: str, error_class: type[DirectoryError] = InvalidInputError
    ) -> DirectoryError:
        """Return the error for the file `path` of the source. `cause` completes a sentence about `path`."""
        return error_class(f'in the source "{self.name}", {quote_for_message(path)} {cause}.', hint=_EXCLUDE_FILE_HINT)

    def _make_limit_error(self, limit_description: str) -> LimitError:
        return LimitError(
            f'the source "{self.name}" is over the limit of {limit_description}.',
            hint="select a subdirectory with --path.",
        )
