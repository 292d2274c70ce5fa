"""Secrets in a skill's files."""

import pytest

from directory import InvalidInputError
from directory.interop.skill_summaries import describe_secret
from tests.helpers import write_file

TOKEN = "ghp_" + "q7Zk2Lm9Xw4R" * 3


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_secret_is_found_in_each_encoding(directory, root, save, encoding):
    data = f"# Déploiement\r\n$value = '{TOKEN}'\r\n".encode(encoding)
    write_file(root / "skills/deploy/SKILL.md", "---\nname: deploy\ndescription: Deploys.\n---\nRun it.\n")
    write_file(root / "skills/deploy/run.ps1", data)
    save("a", "Text", skills=["deploy"])
    with pytest.raises(InvalidInputError, match=r"secret in run\.ps1"):
        directory.promote("production", ["a"])
    assert "secret" in [finding.rule_id for finding in directory.check().findings]
    assert describe_secret("run.ps1", data) == "run.ps1 contains a GitHub token"
