"""The manual's examples run, and nothing is missing from it.

A page's `sh` and `python` blocks run in order in a copy of the example team, with a server if the page names its
address. A block with `title="some/path"` is written to that file, and one with `title="output"` is what the block
before it must print.
"""

import contextlib
import io
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import click
import pytest
from markdown_it import MarkdownIt

from directory import Directory, errors
from directory.api import OPERATIONS
from directory.cli import main
from directory.profile.fields import PROFILE_KEYS
from directory.server.openapi import build_openapi_document
from tests.helpers import REPOSITORY_ROOT, TOKEN, start_server, write_file

PAGES = [REPOSITORY_ROOT / "README.md", *sorted((REPOSITORY_ROOT / "docs").rglob("*.md"))]
MANUAL = "\n".join(page.read_text("utf-8") for page in PAGES)
ADDRESS = "127.0.0.1:7410"


def parse_code_blocks(page):
    return [token for token in MarkdownIt().parse(page.read_text("utf-8")) if token.type == "fence"]


def is_runnable(block):
    return block.info in ("sh", "python")


PAGES_WITH_EXAMPLES = [page for page in PAGES if any(map(is_runnable, parse_code_blocks(page)))]


@pytest.mark.parametrize("page", PAGES_WITH_EXAMPLES, ids=lambda page: page.name)
def test_examples_run(page, root, monkeypatch):
    for directory_name in ("agents", "prompts"):
        shutil.copytree(REPOSITORY_ROOT / directory_name, root / directory_name, dirs_exist_ok=True)
    monkeypatch.chdir(root)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("DIRECTORY_TOKEN", TOKEN)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    for role in ("AUTHOR", "COMMITTER"):
        monkeypatch.setenv(f"GIT_{role}_NAME", "Test")
        monkeypatch.setenv(f"GIT_{role}_EMAIL", "test@example.com")
    with contextlib.ExitStack() as stack:
        address = ADDRESS
        namespace = {"__name__": "__main__"}
        last_output = ""
        if any(ADDRESS in block.content for block in parse_code_blocks(page) if is_runnable(block)):
            address = f"127.0.0.1:{stack.enter_context(start_server(Directory(root))).port}"
        for block in parse_code_blocks(page):
            text = block.content.replace(ADDRESS, address)
            title = re.search(r'title="(.+)"', block.info)
            if title and title[1] == "output":
                assert last_output.strip() == text.strip()
            elif title:
                write_file(root / title[1], text)
            elif block.info == "sh":
                argv = ["bash", "-eo", "pipefail", "-c", text]
                process = subprocess.run(argv, input="", capture_output=True, encoding="utf-8", timeout=120)
                assert process.returncode == 0, f"{text}\n{process.stdout}{process.stderr}"
                last_output = process.stdout
            elif block.info == "python":
                with contextlib.redirect_stdout(io.StringIO()) as output:
                    exec(compile(text, f"{page.name}:{block.map[0]}", "exec"), namespace)
                last_output = output.getvalue()


def iter_commands(group, prefix=""):
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        yield prefix + name, command
        if isinstance(command, click.Group):
            yield from iter_commands(command, f"{prefix}{name} ")


def find_undocumented(words):
    return sorted({word for word in words if not re.search(re.escape(word) + r"(?![\w/-])", MANUAL)})


def test_every_command_and_option_is_documented():
    commands = dict(iter_commands(main))
    parameters = [parameter for command in commands.values() for parameter in command.params]
    options = [name for parameter in parameters for name in parameter.opts if "--" in name]
    assert find_undocumented([*(f"directory {name}" for name in commands), *options]) == []


def test_every_route_and_method_is_documented():
    routes = [
        f"{method.upper()} {path}" for path, methods in build_openapi_document()["paths"].items() for method in methods
    ]
    assert find_undocumented([*routes, *(f"`{name}" for name in OPERATIONS)]) == []


def test_every_key_error_and_variable_is_documented():
    error_classes = errors.DirectoryError.__subclasses__()
    source = "\n".join(path.read_text("utf-8") for path in (REPOSITORY_ROOT / "directory").rglob("*.py"))
    variables = re.findall(r"\bDIRECTORY_[A-Z_]+\b", source)
    assert (
        find_undocumented([*(f"`{key}`" for key in PROFILE_KEYS), *(error.code for error in error_classes), *variables])
        == []
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve_and_readme_lists_page(page):
    text = re.sub(r"(?s)```.*?```", "", page.read_text("utf-8"))
    for target, _, anchor in (link.partition("#") for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", text)):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.+)", linked.read_text("utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
    assert page == PAGES[0] or f"({page.relative_to(REPOSITORY_ROOT).as_posix()})" in PAGES[0].read_text("utf-8")
