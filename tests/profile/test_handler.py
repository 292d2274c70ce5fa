"""The profile parser as a python-frontmatter handler."""

import frontmatter
import pytest
import yaml

from directory.profile.errors import ParseError
from directory.profile.handler import ProfileHandler
from directory.profile.parser import parse_profile
from tests.helpers import make_profile_text, write_file

TEXT = """\
---
Name: no
description: Use when: the build fails
color: #fff
model: 4.10
tools: {add: "Read, Grep", remove: Bash}
disallowedTools: Bash(rm *)
temperature: 0.2
---
Original.

---
Land.
"""


@pytest.mark.parametrize("text", [TEXT, "\ufeff\n" + TEXT.replace("\n", "\r\n")], ids=["LF", "BOM and CRLF"])
def test_load_parses_file_that_default_handler_rejects(tmp_path, text):
    path = tmp_path / "sample.md"
    path.write_bytes(text.encode())
    post = frontmatter.load(path, handler=ProfileHandler())
    assert post.metadata == {
        "name": "no",
        "description": "Use when: the build fails",
        "color": "#fff",
        "model": "4.10",
        "tools": {"add": ["Read", "Grep"], "remove": ["Bash"]},
        "disallowed_tools": ["Bash(rm *)"],
        "temperature": 0.2,
    }
    assert post.content == "Original.\n\n---\nLand."
    with pytest.raises(yaml.YAMLError):
        frontmatter.loads(TEXT)


def test_load_matches_directory_get(directory, agents):
    path = write_file(agents / "sample.md", make_profile_text("Original.", permission="{'*': deny, read: allow}"))
    post = frontmatter.load(path, handler=ProfileHandler())
    profile = directory.get("sample")
    assert post["tools"] == profile.tools == ["read"]
    assert post["permission"] == profile.extra["permission"]
    assert post.content == profile.system_prompt


def test_dumps_keeps_values_and_body():
    original = parse_profile(TEXT)
    dumped = parse_profile(frontmatter.dumps(frontmatter.loads(TEXT, handler=ProfileHandler())))
    assert dumped.values == original.values
    assert dumped.extra == original.extra
    assert dumped.body == original.body
    assert dumped.diagnostics == ()


@pytest.mark.parametrize(
    ("text", "rule", "line"),
    [
        ("Only text", "no-header", 1),
        ("# Title\n---\nname: Sample\n---\nOriginal.", "text-above-header", 1),
        ("---\nname: Sample\nname: Again\n---\nOriginal.", "repeated-key", 3),
        (make_profile_text("x" * 2**18), "over-limit", None),
    ],
    ids=["no frontmatter", "text above", "repeated key", "too large"],
)
def test_invalid_profile_raises_parse_error(text, rule, line):
    with pytest.raises(ParseError) as raised:
        frontmatter.loads(text, handler=ProfileHandler())
    assert raised.value.rule == rule
    assert raised.value.line == line


def test_detect_requires_opening_delimiter():
    assert ProfileHandler().detect("\ufeff\n" + TEXT)
    assert not ProfileHandler().detect("Only text\n---\n")
