"""A `FileTree` for a directory of a git commit. A file is read from git on first use, and never changes."""

from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

from directory.backends.cached_file import (
    MAX_EDITABLE_FILE_BYTES,
    NOT_A_FILE_RULE,
    CachedFile,
    FileContent,
    compute_revision,
    make_unreadable_content,
    parse_content,
)
from directory.backends.commit_skill import CommitSkillScanner
from directory.backends.exported_skills import MANIFEST_FILE_NAME, list_exported_skills
from directory.backends.file_tree import SYMLINK_CYCLE_MESSAGE, DirectoryNode, FileTree, TreeLocation
from directory.backends.resource_kinds import SKILLS, ResourceKind
from directory.backends.skill_files import SkillContents
from directory.errors import InvalidInputError
from directory.filesystem.paths import format_path
from directory.git.repository import Repository
from directory.git.tree_walker import SUBMODULE_MODE, SYMLINK_MODE, TREE_MODE, TreeNode, TreeWalker

_MAX_READ_BYTES = MAX_EDITABLE_FILE_BYTES + 1


class BlobFile(CachedFile):
    """A file of a `CommitBackend`."""

    __slots__ = ("commit_time", "object_id", "repository")

    commit_time: float
    object_id: str
    repository: Repository

    def _read_bytes(self) -> bytes:
        with self.repository.open_object_reader() as reader:
            return reader.read_object(self.object_id, _MAX_READ_BYTES)

    def _read_content(self) -> FileContent:
        return parse_content(self.kind, self._read_bytes(), self.commit_time)


class CommitBackend(FileTree[BlobFile]):
    """The project's directory at `location`, as it is in the commit that `walker` reads."""

    def __init__(self, location: TreeLocation, walker: TreeWalker) -> None:
        super().__init__(location)
        self._repository = walker.repository
        self._skill_scanner: tuple[ExitStack, CommitSkillScanner] | None = None
        self._exported_skill_names: set[str] = set()
        path = self._find_path_in_commit(walker.repository, location.path)
        if path is None:
            return
        self.root.path = f"{self.layer.commit}:{path}"
        node = walker.resolve_path(walker.root, path)
        if node and node.mode == TREE_MODE:
            if location.has_only_skill_directories:
                self._exported_skill_names = list_exported_skills(self._read_manifest_text(walker))
            self._add_children(walker, self.root, node, [node])
        # `path` exists but is not a readable directory. If `path` were treated as empty, lookups would return the
        # built-in files, even though the project may override those files.
        elif node and self.kind is not SKILLS:
            raise InvalidInputError(
                f"at that ref, {format_path(path)} is a file, a symlink that leaves the repository, or a submodule "
                "that lacks its commit.",
                hint="fetch the submodule, or use the repository with those files as the root.",
            )
        self.id_index.resolve_conflicts()

    def scan_skill(
        self, file: CachedFile, previous_contents: SkillContents | None, exit_stack: ExitStack
    ) -> SkillContents:
        commit, _, path = file.path.partition(":")
        if self._skill_scanner is None or self._skill_scanner[0] is not exit_stack:
            self._skill_scanner = (exit_stack, CommitSkillScanner(self._repository, commit, exit_stack))
        return self._skill_scanner[1].scan_skill(path, self._is_skill_main_file(file))

    def _read_manifest_text(self, walker: TreeWalker) -> str:
        path = self._find_path_in_commit(walker.repository, self.layer.root / MANIFEST_FILE_NAME)
        node = walker.resolve_path(walker.root, path) if path else None
        if node is None or node.mode in (TREE_MODE, SYMLINK_MODE, SUBMODULE_MODE):
            return ""
        with node.repository.open_object_reader() as reader:
            return reader.read_object(node.object_id).decode(errors="replace")

    def _find_path_in_commit(self, repository: Repository, directory: Path) -> str | None:
        # Symlinks in a custom `agents` path are resolved on the disk. A symlink at the default `<root>/agents` is left
        # in the result, so that the caller resolves it in the commit.
        is_custom_path = directory == self.layer.agents and directory != self.layer.root / self.kind.directory_name
        root = self.layer.source.project_root if self.layer.source else self.layer.root
        base_directory = directory if is_custom_path else root
        base_in_commit = repository.get_relative_path(base_directory)
        if base_in_commit is None:
            return None
        return (base_in_commit / directory.relative_to(base_directory)).as_posix()

    def _add_children(
        self, walker: TreeWalker, directory: DirectoryNode, node: TreeNode, visited_nodes: list[TreeNode]
    ) -> None:
        """Add the entries of `node` to `directory`.

        `visited_nodes` contains the tree's root node, then the target of each directory symlink that was followed.
        """
        children = walker.get_children(node)
        for name in sorted(children):
            if name.startswith(".") or (directory is self.root and name in self._exported_skill_names):
                continue
            child_node = walker.open_submodule(children[name])
            target_node = child_node
            if child_node.mode == SYMLINK_MODE:
                target_node = walker.resolve_path(node, name) or child_node
            is_usable_file = target_node.mode not in (SYMLINK_MODE, SUBMODULE_MODE) and self.kind.has_suffix(
                target_node.name
            )
            if target_node.mode == TREE_MODE:
                self._add_subdirectory(walker, directory, child_node, target_node, visited_nodes)
            elif self.kind.has_suffix(name):
                if self._includes_file(directory, name):
                    self._add_file(walker, directory, name, target_node if is_usable_file else None)
            elif target_node.mode == SUBMODULE_MODE:
                reason = "this submodule is not checked out, or lacks the commit of that ref"
                self._mark_unreadable(directory, name, reason)
            elif child_node.mode == SYMLINK_MODE and not is_usable_file:
                self._record_unusable_link(directory, name, is_dangling=target_node.mode == SYMLINK_MODE)

    def _add_subdirectory(
        self,
        walker: TreeWalker,
        parent: DirectoryNode,
        child_node: TreeNode,
        target_node: TreeNode,
        visited_nodes: list[TreeNode],
    ) -> None:
        """Add `child_node`, which is the directory `target_node` or a symlink to it."""
        directory = self._make_subdirectory(parent, child_node.name)
        if directory is None:
            return
        if child_node is not target_node:
            if (
                child_node.is_within(target_node)
                or visited_nodes[0].is_within(target_node)
                or any(target_node is node for node in visited_nodes)
            ):
                parent.problems[child_node.name] = SYMLINK_CYCLE_MESSAGE
                return
            visited_nodes.append(target_node)
        self.directories[directory.prefix] = directory
        self._add_children(walker, directory, target_node, visited_nodes)

    def _add_file(self, walker: TreeWalker, directory: DirectoryNode, name: str, node: TreeNode | None) -> None:
        """Add the file `name` with the blob `node`, or an invalid file if `node` is None."""
        file = BlobFile(
            self.kind, self.layer, self._display_directory, directory.prefix + name, f"{directory.path}/{name}"
        )
        file.commit_time = walker.commit_time
        if node:
            file.repository = node.repository
            file.object_id = node.object_id
        else:
            file.repository = walker.repository
            file.object_id = ""
            message = f"the target of this symlink is not a {self.kind.suffixes[0]} file in the commit"
            file.set_content(make_unreadable_content(NOT_A_FILE_RULE, message))
        self.files[file.relative_path] = file
        self.id_index.add_file(file)


def load_blobs(files: Iterable[CachedFile], other_files: Iterable[CachedFile] = ()) -> None:
    """Load the blobs among `files`, with one git process for each repository.

    A blob shares the parsed content of any loaded file in `other_files` that has the same bytes.
    """
    contents_by_object_id: dict[tuple[ResourceKind, str], FileContent] = {}
    contents_by_revision: dict[tuple[ResourceKind, str], FileContent] = {}
    for file in other_files:
        if file.is_loaded:
            contents_by_revision[file.kind, file.content.revision] = file.content
            if isinstance(file, BlobFile):
                contents_by_object_id[file.kind, file.object_id] = file.content

    unread_blobs: dict[Repository, list[BlobFile]] = {}
    for file in files:
        if isinstance(file, BlobFile) and not file.is_loaded:
            content = contents_by_object_id.get((file.kind, file.object_id))
            if content:
                file.set_content(content._replace(modified=file.commit_time))
            else:
                unread_blobs.setdefault(file.repository, []).append(file)

    for repository, blobs in unread_blobs.items():
        with repository.open_object_reader() as reader:
            blob_contents = reader.read_objects([blob.object_id for blob in blobs], _MAX_READ_BYTES)
            for blob, data in zip(blobs, blob_contents, strict=True):
                content = None
                if contents_by_revision:
                    content = contents_by_revision.get((blob.kind, compute_revision(data)))
                if content is None:
                    content = parse_content(blob.kind, data)
                blob.set_content(content._replace(modified=blob.commit_time))
