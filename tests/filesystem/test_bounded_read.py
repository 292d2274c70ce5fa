import io

import pytest

from directory.backends import disk_file
from directory.filesystem.bounded_read import read_bounded
from tests.helpers import make_profile_text, write_file


@pytest.mark.parametrize("size_hint", [0, 3, 4, 5, 6, 100])
@pytest.mark.parametrize(("max_bytes", "expected"), [(3, b"1234"), (4, b"12345"), (5, b"12345"), (50, b"12345")])
def test_result_does_not_depend_on_the_size_hint(size_hint, max_bytes, expected):
    assert read_bounded(io.BytesIO(b"12345"), max_bytes, size_hint) == expected


def test_file_replaced_between_stat_and_open_is_read_whole(directory, agents, monkeypatch):
    path = write_file(agents / "a.md", make_profile_text("Short."))
    directory.get("a")
    longer_text = make_profile_text("A text that is much longer than the first.")
    replacements = [write_file(agents / ".replacement", longer_text)]

    def open_after_replacement(*arguments):
        if replacements:
            replacements.pop().replace(path)
        return open(*arguments)

    monkeypatch.setattr(disk_file, "open", open_after_replacement, raising=False)
    assert directory.source("a").content == longer_text
