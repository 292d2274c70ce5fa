import os

import pytest

from directory.filesystem.containment import Boundary
from directory.filesystem.walker import EscapingDirectoryError, walk_directories, walk_files


@pytest.fixture
def tree(tmp_path):
    root = tmp_path / "tree"
    for relative_path in ("b/deep/z.txt", "b/y.txt", "a/x.txt", "top.txt"):
        (root / relative_path).parent.mkdir(parents=True, exist_ok=True)
        (root / relative_path).write_text("")
    return root


def test_walk_files_is_sorted_and_does_not_follow_links(tree):
    (tree / "link").symlink_to("b")
    paths = [relative_path for relative_path, _ in walk_files(str(tree))]
    assert paths == ["link", "top.txt", "a/x.txt", "b/y.txt", "b/deep/z.txt"]


def test_walk_files_raises_for_missing_root(tmp_path):
    with pytest.raises(FileNotFoundError):
        list(walk_files(str(tmp_path / "missing")))


def test_should_enter_prunes_subtree(tree):
    listings = walk_directories(str(tree), should_enter=lambda entry: entry.name != "b")
    assert [listing.prefix for listing in listings] == ["", "a/"]


def test_symlink_cycle_is_listed_once(tree):
    (tree / "a/parent").symlink_to(os.pardir)
    listings = walk_directories(str(tree), follow_symlinks=True)
    assert [listing.prefix for listing in listings] == ["", "a/", "b/", "b/deep/"]


def test_directory_outside_boundary_is_reported_and_not_listed(tree):
    (tree / "a/outside").symlink_to(tree / "b")
    _, outside = walk_directories(str(tree / "a"), follow_symlinks=True, boundary=Boundary(tree / "a"))
    assert isinstance(outside.error, EscapingDirectoryError)
    assert outside.entries == []
