import json
import os
import re
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest

from directory import Directory
from tests.helpers import REPOSITORY_ROOT, write_file
from tests.lsp.conftest import FILES


@pytest.mark.skipif(shutil.which("nvim") is None, reason="Neovim is not installed")
def test_neovim_with_the_documented_setup(root, tmp_path):
    for name, text in FILES.items():
        write_file(root / name, text.replace("\n", "\r\n"))
    setup = re.search(r"```lua\n(.*?)```", (REPOSITORY_ROOT / "docs/lsp.md").read_text(encoding="utf-8"), re.DOTALL)
    write_file(tmp_path / "config/nvim/init.lua", setup[1])
    environment = os.environ | {
        "PATH": sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"],
        "RESULT_PATH": str(tmp_path / "result.json"),
        **{f"XDG_{name}_HOME": str(tmp_path / name.lower()) for name in ("CONFIG", "DATA", "CACHE")},
    }
    script = Path(__file__).with_name("neovim_session.lua")
    command = ["nvim", "--headless", "-n", "-c", f"luafile {script}"]
    subprocess.run(command, cwd=root, env=environment, stdin=subprocess.DEVNULL, check=True, timeout=180)

    result = json.loads((tmp_path / "result.json").read_text(encoding="utf-8"))
    with Directory(root) as directory:
        assert result == {
            "diagnostic": "langauge",
            "completed_line": "Run pytest 😀 for {{language}}.",
            "definition": ["base.md", "language"],
            "prompt": directory.get("grandchild").system_prompt,
            "diagnostic_after_rename": "base",
        }
    for name, text in FILES.items():
        expected = (
            text.replace("Testing", "Checks").replace("extends: base", "extends: core").replace("base >", "core >")
        )
        assert (root / name.replace("base", "core")).read_bytes() == expected.replace("\n", "\r\n").encode()
    assert not (root / "agents/base.md").exists()
