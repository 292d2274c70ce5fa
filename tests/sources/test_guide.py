"""The guide runs as written against private repositories on a real Gitea, or on local ones if Gitea is absent."""

import contextlib
import os
import re
import subprocess
import sys
from pathlib import Path

from markdown_it import MarkdownIt

from tests.gitea import GITEA, USERNAME, start_gitea
from tests.helpers import REPOSITORY_ROOT, write_file

GUIDE = (REPOSITORY_ROOT / "docs/company-bases.md").read_text("utf-8")


def mask_commits(text):
    return re.sub(r"@[0-9a-f]{12}", "@COMMIT", text).strip()


def run_blocks(blocks, working_directory, remote_prefix):
    """Run `blocks` of the guide. A text block is what the preceding commands must print."""
    output = ""
    for block in blocks:
        text = block.content.replace("../remotes/", remote_prefix)
        if block.info == "sh":
            argv = ["bash", "-eo", "pipefail", "-c", text]
            process = subprocess.run(argv, cwd=working_directory, capture_output=True, encoding="utf-8", timeout=300)
            assert process.returncode == 0, f"{text}\n{process.stdout}{process.stderr}"
            output = process.stdout
        elif block.info.startswith("text"):
            assert mask_commits(output) == mask_commits(text)
        else:
            write_file(working_directory / re.search(r'title="(.+)"', block.info)[1], text)


def test_guide_runs_on_three_repositories(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("GIT_TERMINAL_PROMPT", "0")
    blocks = [token for token in MarkdownIt().parse(GUIDE) if token.type == "fence"]
    remote_prefix = "../remotes/"
    with contextlib.ExitStack() as stack:
        if GITEA:
            gitea = stack.enter_context(start_gitea(tmp_path / "gitea"))
            gitea.store_credentials(tmp_path / "credentials")
            for name in ("company", "team", "service"):
                gitea.create_repository(name)
            remote_prefix = f"{gitea.url}/{USERNAME}/"
            del blocks[0]  # It creates the local remotes.
        run_blocks(blocks, tmp_path, remote_prefix)
    assert f'url = "{remote_prefix}team.git"' in (tmp_path / "service/agent-directory.toml").read_text()
