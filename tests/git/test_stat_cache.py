"""The tree that `write_tree_with_cache` stores does not depend on the state of its cache."""

import pytest

from directory.git.plumbing import Plumbing
from directory.git.repository import find_repository
from directory.git.stat_cache import write_tree_with_cache
from tests.helpers import write_file


@pytest.mark.parametrize("cache_state", ["intact", "truncated", "objects pruned"])
def test_cached_tree_equals_the_tree_of_git_add(root, git, cache_state):
    for name in ("reverted", "deleted", "committed later"):
        write_file(root / name, "Committed")
    head = git.commit()
    first_paths = ["reverted", "edited", "removed", "unchanged"]
    for name in first_paths:
        write_file(root / name, f"First {name}")
    plumbing = Plumbing(find_repository(root))
    write_tree_with_cache(plumbing, head, first_paths)

    write_file(root / "reverted", "Committed")
    write_file(root / "edited", "Other edited")
    write_file(root / "committed later", "Changed")
    git("commit", "--quiet", "--message", "Change", "committed later")
    (root / "removed").unlink()
    (root / "deleted").unlink()
    if cache_state == "truncated":
        cache_path = root / ".git/agent-directory-index"
        cache_path.write_bytes(cache_path.read_bytes()[:10])
    elif cache_state == "objects pruned":
        git("gc", "--quiet", "--prune=now")
    tree = write_tree_with_cache(plumbing, git("rev-parse", "HEAD"), ["deleted", "edited", "unchanged"])

    assert git("show", f"{tree}:unchanged") == "First unchanged"
    git("add", "--all")
    assert tree == git("write-tree")
