"""Scanning a skill (listing and hashing its files) in a git commit."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import groupby

from directory.backends.skill_files import (
    SKILL_FILE_NAME,
    SkillContents,
    SkillFile,
    SkillScan,
    hash_content,
    is_ignored_name,
    make_escaping_link_error,
    make_link_cycle_error,
    make_scan_error,
)
from directory.git.repository import ObjectReader, Repository
from directory.git.tree_walker import SUBMODULE_MODE, SYMLINK_MODE, TREE_MODE, TreeNode, TreeWalker
from directory.profile.errors import ParseError

_EXECUTABLE_MODE = b"100755"


class CommitSkillScanner:
    """Scans any number of skills of `commit` with the same git processes. Closing `exit_stack` ends them."""

    def __init__(self, repository: Repository, commit: str, exit_stack: ExitStack) -> None:
        self._walker = TreeWalker(repository, commit, exit_stack)
        self._exit_stack = exit_stack
        self._readers: dict[Repository, ObjectReader] = {}

    def scan_skill(self, main_file_path: str, is_directory: bool) -> SkillContents:
        """Return the files of the skill whose Markdown file is at `main_file_path`, relative to the commit's root.

        If `is_directory` is False, the skill consists of that file only.
        """
        scan = SkillScan()
        nodes_by_path: dict[str, TreeNode] = {}
        try:
            for path, node in self._find_blobs(scan, main_file_path, is_directory):
                data = self._read_blob(node, scan.remaining_bytes + 1)
                # SKILL.md is always parsed later, so keep its bytes to avoid starting a git process for each skill.
                read_bytes = partial(bytes, data) if path == SKILL_FILE_NAME else partial(_read_blob, node)
                scan.add_file(SkillFile(path, len(data), node.mode == _EXECUTABLE_MODE, read_bytes, hash_content(data)))
                nodes_by_path[path] = node
        except ParseError as error:
            return SkillContents(scan_error=ParseError(error.rule, error.message))
        files = scan.list_files()
        return SkillContents(files, read_batch=partial(_read_blobs, [nodes_by_path[file.path] for file in files]))

    def _find_blobs(self, scan: SkillScan, main_file_path: str, is_directory: bool) -> Iterator[tuple[str, TreeNode]]:
        walker = self._walker
        if is_directory:
            root = walker.resolve_path(walker.root, main_file_path.rpartition("/")[0])
            assert root, "the backend has listed this directory"
            yield from self._walk_directory(scan, "", [root])
            return
        node = walker.resolve_path(walker.root, main_file_path)
        if node is None or not node.mode.startswith(b"100") or not node.name.lower().endswith(".md"):
            raise make_scan_error("the target of this symlink", "is not a .md file in the commit")
        yield SKILL_FILE_NAME, node

    def _walk_directory(
        self, scan: SkillScan, prefix: str, ancestors: list[TreeNode]
    ) -> Iterator[tuple[str, TreeNode]]:
        """Yield the relative path and blob of each file under the directory `ancestors[-1]`.

        `ancestors[0]` is the skill's root directory.
        """
        directory = ancestors[-1]
        for name, child in sorted(self._walker.get_children(directory).items()):
            if is_ignored_name(name):
                continue
            path = prefix + name
            node = self._walker.open_submodule(child)
            if child.mode == SYMLINK_MODE:
                node = self._walker.resolve_path(directory, name) or child
            if node.mode == SYMLINK_MODE or not node.is_within(ancestors[0]):
                raise make_escaping_link_error(path)
            if node.mode == SUBMODULE_MODE:
                raise make_scan_error(path, "is a submodule that is not checked out")
            if node.mode != TREE_MODE:
                yield path, node
                continue
            if any(node is ancestor for ancestor in ancestors):
                raise make_link_cycle_error(path)
            scan.add_directory(path)
            yield from self._walk_directory(scan, f"{path}/", [*ancestors, node])

    def _read_blob(self, node: TreeNode, max_bytes: int) -> bytes:
        if node.repository not in self._readers:
            self._readers[node.repository] = self._exit_stack.enter_context(node.repository.open_object_reader())
        return self._readers[node.repository].read_object(node.object_id, max_bytes)


def _read_blob(node: TreeNode) -> bytes:
    [data] = _read_blobs([node])
    return data


def _read_blobs(nodes: Sequence[TreeNode]) -> Iterator[bytes]:
    for repository, group in groupby(nodes, key=lambda node: node.repository):
        with repository.open_object_reader() as reader:
            for node in group:
                yield reader.read_object(node.object_id)
