"""The title of a skill that has no `name` or `title`."""

import pytest

from tests.helpers import make_profile_text, write_file


@pytest.mark.parametrize(
    ("body", "expected_title"),
    [
        ("```sh\n# comment\n```\n\n# Deploy steps\n", "Deploy steps"),
        ("~~~\n# comment\n~~~\n", "deploy/index"),
        ("<!--\n# comment\n-->\n## Usage\n# Deploy steps #\n", "Deploy steps"),
    ],
)
def test_title_is_the_first_top_level_heading(directory, root, agents, body, expected_title):
    write_file(root / "skills/deploy/SKILL.md", body)
    write_file(agents / "a.md", make_profile_text(skills="[deploy]"))
    assert directory.get_skill("deploy").title == expected_title
    system_prompt = directory.plan_run("a", harness="echo").identity
    assert f": {expected_title}" in system_prompt
    assert "comment" not in system_prompt
