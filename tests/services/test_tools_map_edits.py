"""Key edits of a profile whose `tools` is OpenCode's map of booleans."""

import pytest

from tests.helpers import make_profile_text, write_file

TOOLS_MAP = "{bash: false, read: true}"


@pytest.mark.parametrize("interface", ["patch", "draft", "command", "command with file"])
def test_replacing_the_map_keeps_its_denials(directory, agents, cli, interface):
    path = write_file(agents / "a.md", make_profile_text(tools=TOOLS_MAP, disallowedTools="WebFetch"))
    if interface == "patch":
        directory.patch("a", set={"tools": ["*"]})
    elif interface == "draft":
        directory.update("a", directory.draft("agents", "a", set={"tools": ["*"]}).review.content)
    else:
        file_arguments = [path] if interface == "command with file" else []
        assert cli("update", "a", *file_arguments, "--set", 'tools=["*"]').exit_code == 0
    assert "false" not in path.read_text()
    assert directory.get("a").disallowed_tools == ["WebFetch", "bash"]


@pytest.mark.parametrize(
    ("changes", "expected_denials"),
    [
        ({"tools": ["Read", "Bash"]}, ["bash"]),
        ({"Tools": "*"}, ["bash"]),
        ({"tools": {"add": ["Grep"]}}, ["bash"]),
        ({"tools": []}, ["bash"]),
        ({"disallowed_tools": ["WebFetch"]}, ["WebFetch", "bash"]),
        ({"tools": {"webfetch": False}}, ["webfetch"]),
        ({"tools": ["Read"], "disallowed_tools": ["WebFetch"]}, ["WebFetch"]),
        ({"tools": None}, ["bash"]),
    ],
)
def test_only_an_explicit_edit_lifts_a_denial(directory, agents, changes, expected_denials):
    write_file(agents / "a.md", make_profile_text(tools=TOOLS_MAP))
    draft = directory.draft("agents", "a", set=changes)
    assert list(draft.resolution.disallowed_tools) == expected_denials
    directory.patch("a", set=changes)
    assert directory.get("a").disallowed_tools == expected_denials


def test_unset_removes_the_map_with_its_denials(directory, agents):
    write_file(agents / "a.md", make_profile_text(tools=TOOLS_MAP))
    directory.patch("a", unset=["tools"])
    assert directory.get("a").disallowed_tools == []


def test_denials_of_other_keys_are_not_copied(directory, agents):
    path = write_file(agents / "a.md", make_profile_text(tools=TOOLS_MAP, permission="{webfetch: deny}"))
    directory.patch("a", set={"tools": ["Read"]})
    assert "disallowed_tools: [bash]\n" in path.read_text()
    assert directory.get("a").disallowed_tools == ["bash", "webfetch"]
