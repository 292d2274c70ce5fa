"""Walking a commit's tree as if it were checked out with its submodules."""

import os
import re
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from directory.errors import DirectoryError
from directory.filesystem.errors import TransientError
from directory.filesystem.paths import MAX_SYMLINK_HOPS
from directory.git.repository import ObjectReader, Repository, find_repository

TREE_MODE = b"40000"
SYMLINK_MODE = b"120000"
SUBMODULE_MODE = b"160000"

_COMMIT_TIME_PATTERN = re.compile(rb"^committer .*> (-?[0-9]+) ", re.MULTILINE)


class TreeNode(NamedTuple):
    """An entry of a git tree."""

    mode: bytes
    object_id: str
    repository: Repository
    name: str
    parent: "TreeNode | None"

    @property
    def path(self) -> Path:
        """The node's path in the working tree."""
        return self.parent.path / self.name if self.parent else self.repository.root

    def is_within(self, ancestor: "TreeNode") -> bool:
        """Return True if this node is `ancestor` or one of its descendants."""
        node: TreeNode | None = self
        while node and node is not ancestor:
            node = node.parent
        return node is ancestor


class TreeWalker:
    """Reads the trees of `commit`, with one git process for each repository. Closing `exit_stack` ends them."""

    def __init__(self, repository: Repository, commit: str, exit_stack: ExitStack) -> None:
        self.repository = repository
        self._exit_stack = exit_stack
        self._readers: dict[Repository, ObjectReader] = {}
        self._children_by_node_id: dict[int, dict[str, TreeNode]] = {}
        commit_data = self._read_object(repository, commit)
        self.root = TreeNode(TREE_MODE, _parse_tree_id(commit_data), repository, "", None)
        match = _COMMIT_TIME_PATTERN.search(commit_data)
        self.commit_time = float(match[1]) if match else 0.0

    def get_children(self, directory: TreeNode) -> dict[str, TreeNode]:
        """Return the entries of `directory`, by name."""
        if id(directory) not in self._children_by_node_id:
            entry_pattern = rb"(?s)0?([0-7]+) ([^\0]+)\0(.{%d})" % (len(directory.object_id) // 2)
            tree_data = self._read_object(directory.repository, directory.object_id)
            children = {}
            for mode, raw_name, raw_id in re.findall(entry_pattern, tree_data):
                name = os.fsdecode(raw_name)
                children[name] = TreeNode(mode, raw_id.hex(), directory.repository, name, directory)
            self._children_by_node_id[id(directory)] = children
        return self._children_by_node_id[id(directory)]

    def open_submodule(self, node: TreeNode) -> TreeNode:
        """If `node` is a checked-out submodule that contains the recorded commit, return that commit's root tree.

        Otherwise return `node` unchanged.
        """
        if node.mode != SUBMODULE_MODE or node.parent is None:
            return node
        try:
            submodule = find_repository(node.path)
            if submodule.root != node.path:
                return node
            tree_id = _parse_tree_id(self._read_object(submodule, node.object_id))
        except TransientError:
            raise
        except DirectoryError:
            return node
        directory = node._replace(mode=TREE_MODE, object_id=tree_id, repository=submodule)
        self.get_children(node.parent)[node.name] = directory
        return directory

    def resolve_path(self, start_node: TreeNode, path: str) -> TreeNode | None:
        """Return the node at `path` relative to `start_node`, following symlinks, or None if it does not exist.

        Return a symlink node if a symlink is dangling or points outside the commit.
        Return a submodule node if a submodule cannot be opened.
        """
        node = start_node
        remaining_names = path.split("/")[::-1]
        hop_count = 0
        while remaining_names and node.mode == TREE_MODE:
            name = remaining_names.pop()
            if name in ("", "."):
                continue
            next_node = node.parent if name == ".." else self.get_children(node).get(name)
            if next_node is None:
                return node._replace(mode=SYMLINK_MODE) if hop_count else None
            if next_node.mode != SYMLINK_MODE:
                node = self.open_submodule(next_node)
                continue
            link_target = os.fsdecode(self._read_object(next_node.repository, next_node.object_id))
            hop_count += 1
            if link_target.startswith("/") or hop_count > MAX_SYMLINK_HOPS:
                return next_node
            remaining_names += link_target.split("/")[::-1]
        if remaining_names and node.mode != SUBMODULE_MODE:
            return None
        return node

    def read_blob(self, node: TreeNode, max_bytes: int) -> bytes:
        """Return the first `max_bytes` of the file `node`."""
        return self._read_object(node.repository, node.object_id, max_bytes)

    def _read_object(self, repository: Repository, object_id: str, max_bytes: int | None = None) -> bytes:
        if repository not in self._readers:
            self._readers[repository] = self._exit_stack.enter_context(repository.open_object_reader())
        return self._readers[repository].read_object(object_id, max_bytes)


def _parse_tree_id(commit_data: bytes) -> str:
    return commit_data.split(maxsplit=2)[1].decode()
