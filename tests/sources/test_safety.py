import http.server
import os
import subprocess
import sys
import threading

import pytest

from directory import InvalidFileError, InvalidInputError, LimitError, NotFoundError, UnavailableError
from directory.git import remote
from directory.sources import tree_reader
from directory.sources.urls import compute_source_identity, derive_source_name, join_url, validate_url
from tests.helpers import CLI_COMMAND, make_profile_text, read_directory_tree, write_file


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("https://ada:hunter2@git.invalid/a.git", "password"),
        ("https://ada:hunter2/x@git.invalid/a.git", "password"),
        ("https://ada%3Ahunter2@git.invalid/a.git", "password"),
        ("ssh://ada:hunter2@git.invalid/a.git", "password"),
        ("ada:hunter2@git.invalid:a.git", "password"),
        (f"https://hunter2{'0a' * 17}@git.invalid/a.git", "token"),
        ("https://git.invalid/a.git?token=hunter2", "query"),
        ("--upload-pack=true", "option"),
        ("ssh://-oProxyCommand=true/a", "option"),
        ("-oProxyCommand=true:a", "option"),
        ("git.invalid:-a", "option"),
        ("ext::true", "transport"),
        ("fd::3", "transport"),
        ("helper://git.invalid/a", "transport"),
        ("https://git.invalid/a\nb", "printable"),
        ("", "printable"),
    ],
)
def test_unsafe_url_is_rejected_without_being_quoted(url, cause):
    with pytest.raises(InvalidInputError, match=cause) as raised:
        validate_url(url)
    assert "hunter2" not in raised.value.message


@pytest.mark.parametrize(
    "url",
    [
        "https://git.invalid/Acme/agents.git",
        "https://ada@git.invalid:443/acme/agents/",
        "git@git.invalid:acme/agents.git",
        "ssh://git@git.invalid:2222/acme/agents",
    ],
)
def test_spellings_of_one_repository_are_equal(url, tmp_path):
    validate_url(url)
    assert compute_source_identity(url, None, tmp_path) == compute_source_identity(
        "http://git.invalid/acme/agents", ".", tmp_path
    )
    assert derive_source_name(url) == "agents"


def test_relative_url_of_transitive_source_is_resolved_against_its_parent():
    assert join_url("https://git.invalid/acme/team", None, "../company") == "https://git.invalid/acme/company"
    assert join_url("../team", "ai", "../../company") == "../company"


@pytest.mark.parametrize(
    "options",
    [{"ref": "--upload-pack=true"}, {"ref": "a:b"}, {"path": "../x"}, {"path": "/etc"}, {"name": "../x"}, {"name": ""}],
)
def test_unsafe_option_is_rejected_before_git_starts(directory, tmp_path, spawned_processes, options):
    with pytest.raises(InvalidInputError):
        directory.add_source(tmp_path / "company", **options)
    assert spawned_processes == []


def test_urls_in_manifest_and_lock_are_validated_too(project, root, company, spawned_processes):
    (root / ".agent-sources/company/prompts/safety.md").unlink()
    for name, command in [
        ("agent-directory.lock", project.sync_sources),
        ("agent-directory.toml", project.update_sources),
    ]:
        write_file(root / name, (root / name).read_text().replace(company.url, "ext::true"))
        with pytest.raises((InvalidInputError, InvalidFileError), match="transport"):
            command()
    assert spawned_processes == []


def test_git_config_cannot_rewrite_url_to_command(directory, company, tmp_path):
    marker_path = tmp_path / "ran"
    company("config", "--global", "protocol.ext.allow", "always")
    company("config", "--global", f"url.ext::touch {marker_path} .insteadOf", company.url)
    with pytest.raises(UnavailableError, match="not allowed"):
        directory.add_source(company.url)
    assert not marker_path.exists()


def test_no_hook_or_filter_runs(directory, root, company, tmp_path):
    marker_path = tmp_path / "ran"
    company.publish({".gitattributes": "* filter=marker ident\n", "prompts/safety.md": "$Id$\n"})
    for hook in ("post-checkout", "reference-transaction"):
        write_file(tmp_path / "hooks" / hook, f"#!/bin/sh\ntouch {marker_path}\n").chmod(0o755)
    company("config", "--global", "core.hooksPath", tmp_path / "hooks")
    company("config", "--global", "filter.marker.smudge", f"touch {marker_path}")
    directory.add_source(company.url, ref=company("rev-parse", "--short", "HEAD"))
    assert not marker_path.exists()
    assert (root / ".agent-sources/company/prompts/safety.md").read_text() == "$Id$\n"


@pytest.mark.parametrize(
    ("link_path", "target"),
    [
        ("ai/agents/link.md", "../../outside.md"),
        ("ai/agents/link.md", "../../../outside.md"),
        ("ai/agents/link.md", "/nonexistent/outside.md"),
        ("ai/prompts", ".."),
        ("ai/skills/tool/data", "../../.."),
        ("ai/agents/cycle", "."),
    ],
)
def test_link_that_leaves_source_is_rejected(directory, root, create_upstream, link_path, target):
    upstream = create_upstream("up", {"outside.md": make_profile_text(), "ai/agents/base.md": make_profile_text()})
    (upstream.directory / link_path).parent.mkdir(parents=True, exist_ok=True)
    (upstream.directory / link_path).symlink_to(target)
    upstream.commit()
    with pytest.raises(InvalidInputError, match="link"):
        directory.add_source(upstream.url, path="ai")
    assert os.listdir(root) == ["agents"]


def test_link_inside_source_becomes_copy(directory, root, company):
    (company.directory / "agents/developer.md").symlink_to("engineer.md")
    company.commit()
    directory.add_source(company.url)
    assert not (root / ".agent-sources/company/agents/developer.md").is_symlink()
    assert directory.get("developer").digest == directory.get("engineer").digest


@pytest.mark.parametrize("name", ["..", ".git", "a\\b", "c:d"])
def test_tree_entry_with_unsafe_name_is_rejected(directory, company, name):
    def make_tree(*entries):
        return company("mktree", input="".join(f"{entry}\n" for entry in entries))

    blob = company("hash-object", "-w", "--stdin", input="Text.")
    inner_tree = make_tree(f"100644 blob {blob}\tconfig")
    root_tree = make_tree(f"040000 tree {make_tree(f'040000 tree {inner_tree}{chr(9)}{name}')}\tskills")
    company("update-ref", "HEAD", company("commit-tree", "-m", "Unsafe", root_tree))
    with pytest.raises(InvalidInputError, match="cannot check out"):
        directory.add_source(company.url)


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"prompts/Safety.md": "Other."}, "the same path on macOS"),
        ({"prompts/big.md": "version https://git-lfs.github.com/spec/v1\noid sha256:0\n"}, "Git LFS"),
    ],
)
def test_file_that_cannot_be_copied_faithfully_is_rejected(directory, company, files, cause):
    company.publish(files)
    with pytest.raises(InvalidInputError, match=cause):
        directory.add_source(company.url)


def test_submodule_is_rejected(directory, company):
    company("update-index", "--add", "--cacheinfo", f"160000,{company('rev-parse', 'HEAD')},agents/shared")
    company("commit", "--message", "Add a submodule")
    with pytest.raises(InvalidInputError, match="submodule"):
        directory.add_source(company.url)


@pytest.mark.parametrize(
    ("module", "limit"),
    [
        (tree_reader, "MAX_SOURCE_FILE_BYTES"),
        (tree_reader, "MAX_SOURCE_BYTES"),
        (tree_reader, "MAX_ENTRY_COUNT"),
        (remote, "MAX_DOWNLOAD_BYTES"),
    ],
)
def test_source_over_limit_is_rejected(directory, root, company, monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 1)
    with pytest.raises(LimitError):
        directory.add_source(company.url)
    assert os.listdir(root) == ["agents"]


def test_failed_fetch_changes_nothing(directory, root, company, tmp_path):
    with pytest.raises(UnavailableError, match="Nothing was changed"):
        directory.add_source(tmp_path / "missing")
    with pytest.raises(NotFoundError):
        directory.add_source(company.url, path="missing")
    assert os.listdir(root) == ["agents"]


KILLED_COMMAND = """
import os, sys
from directory import Directory
from directory.backends import pending_install

exchange_paths = pending_install.exchange_paths

def exchange_or_exit(first, second):
    if second.name == sys.argv[3]:
        os._exit(9)
    exchange_paths(first, second)

pending_install.exchange_paths = exchange_or_exit
if sys.argv[2] == "remove":
    Directory(sys.argv[1]).remove_source("company", force=True)
else:
    Directory(sys.argv[1]).update_sources(ref="v2")
"""


@pytest.mark.parametrize(
    ("command", "next_name"),
    [("update", "agent-directory.lock"), ("update", "agent-directory.toml"), ("remove", "agent-directory.lock")],
)
def test_kill_between_renames_is_undone_by_next_read(git, project, root, company, command, next_name):
    git.commit()
    expected_prompt = project.get("pay").system_prompt
    company.publish({"prompts/safety.md": "Be quick.\n"})
    company("tag", "v2")
    assert subprocess.run([sys.executable, "-c", KILLED_COMMAND, root, command, next_name]).returncode == 9
    assert git("status", "--porcelain")
    assert project.get("pay").system_prompt == expected_prompt
    assert not git("status", "--porcelain")


def test_killed_fetch_changes_nothing(project, root, tmp_path):
    requested = threading.Event()
    finished = threading.Event()

    class StallingHandler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            requested.set()
            finished.wait(60)

    tree = read_directory_tree(root)
    with http.server.HTTPServer(("127.0.0.1", 0), StallingHandler) as server:
        thread = threading.Thread(target=server.handle_request, daemon=True)
        thread.start()
        argv = [*CLI_COMMAND, "sources", "add", f"http://127.0.0.1:{server.server_port}/slow.git", "--root", root]
        with subprocess.Popen(argv, env=os.environ | {"TMPDIR": str(tmp_path), "no_proxy": "127.0.0.1"}) as process:
            assert requested.wait(60)
            process.kill()
        finished.set()
        thread.join()
    assert read_directory_tree(root) == tree
    assert not project.update_sources().written


def test_progress_is_reported(directory, company):
    output = []
    directory.add_source(f"file://{company.url}", progress=output.append)
    assert "Counting objects" in "".join(output)


def test_reads_and_check_start_no_process(project, spawned_processes):
    project.get("pay")
    project.check()
    project.list_sources()
    assert spawned_processes == []
