"""How export and `diff` report a denial on a shell command."""

import pytest

from directory import diff
from tests.helpers import make_profile_text, write_file

POLICY = "{sequence: {forbidden_tools: ['Bash(git push *)']}}"


@pytest.mark.parametrize("denial", [{"policy": POLICY}, {"disallowed_tools": "['Bash(git push *)']"}])
def test_denied_command_is_one_line_in_export_and_diff(cli, git, directory, agents, denial):
    write_file(agents / "base.md", make_profile_text())
    for index in range(10):
        write_file(
            agents / f"child-{index}.md", make_profile_text(extends="base", tools=["'*'", "[Read, Bash]"][index % 2])
        )
    git.commit()
    write_file(agents / "base.md", make_profile_text(**denial))
    notes = [
        line for line in cli("export", "claude", "copilot", "gemini").stderr.splitlines() if line.startswith("note:")
    ]
    assert len(notes) == 2
    assert notes[0].startswith("note: claude, copilot, gemini: cannot deny only Bash(git push *), so the agent gets no")
    assert notes[1].startswith("note: copilot, gemini: has no deny list")
    (change,) = [change for change in diff(directory, "main").changes if change.key == "export"]
    assert change.summary.endswith("cannot deny only Bash(git push *), so they get no shell at all")
    assert len(change.reaches) == 10
