import json
import os

import pytest

from tests.helpers import make_profile_text, run_cli_process, write_file


def test_get_prints_utf8_in_any_locale(root, profile_chain):
    ascii_env = os.environ | {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    result = run_cli_process("get", "leaf", "--var", "language=Go", "--root", root, env=ascii_env)
    assert result.returncode == 0
    assert result.stdout == "Use Go.\n\nMid\n\nLeaf é\n"
    assert result.stderr == ""


def test_get_imports_no_presentation_or_server_library(root, profile_chain):
    result = run_cli_process("get", "leaf", "--root", root, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    modules = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "click" in modules
    assert modules.isdisjoint({"rich", "starlette", "uvicorn", "prometheus_client", "httpx2"})


@pytest.mark.parametrize(
    ("args", "exit_code", "error_code"),
    [(["orphan"], 2, "D415"), (["nonexistent"], 2, "D410"), (["--root", "missing"], 3, "D503")],
)
def test_get_error_sets_exit_code_and_leaves_stdout_empty(cli, agents, args, exit_code, error_code):
    write_file(agents / "orphan.md", make_profile_text(extends="gone"))
    result = cli("get", *args)
    assert result.exit_code == exit_code
    assert result.stdout == ""
    assert result.stderr.startswith(error_code)


def test_get_json_reports_inheritance_error(cli, agents):
    write_file(agents / "orphan.md", make_profile_text(extends="gone"))
    assert "D415" in json.loads(cli("get", "orphan", "--json").stdout)["inheritance_error"]


def test_explain_shows_origin_of_parts_and_values(cli, profile_chain):
    rows = [line.split() for line in cli("get", "leaf", "--explain").stdout.splitlines()]
    assert ["mid", "profile", "8-11", "Mid"] in rows
    assert ["model", "base", "big"] in rows
    assert ["variables.language", "base", "C"] in rows


def test_tree_lists_each_profile_once_including_cycles(cli, profile_chain, agents):
    write_file(agents / "other.md", make_profile_text(extends="base", description='"Clear \\e[2J\\nthe screen"'))
    write_file(agents / "x.md", make_profile_text(extends="y"))
    write_file(agents / "y.md", make_profile_text(extends="x"))
    output = cli("list", "--tree").stdout
    expected = ["ID", "base", "├── mid", "│   └── leaf", "└── other", "iii", "iii-minimal", "x", "└── y"]
    assert [line[:13].rstrip() for line in output.splitlines()] == expected
    assert "Clear \\x1b[2J the screen" in output
