"""Fixtures and helpers that run the real git."""

import os
import subprocess
import time

import pytest


class GitRunner:
    """Runs git in `directory`. Calling it runs one command and returns the output."""

    def __init__(self, directory):
        self.directory = directory

    def __call__(self, *arguments, **options):
        argv = ["git", *map(str, arguments)]
        result = subprocess.run(argv, cwd=self.directory, capture_output=True, text=True, **options)
        assert result.returncode == 0, result.stderr
        return result.stdout.strip()

    def commit(self, subject="Change"):
        """Commit the whole working tree, and return the commit's hash."""
        self("add", "--all")
        self("commit", "--quiet", "--allow-empty", "--message", subject)
        return self("rev-parse", "HEAD")

    def wait_for_stable_signatures(self):
        """Wait until the refs' files are old enough for their stat signatures to be cached."""
        time.sleep(0.05)


def run_git(directory, *commands):
    """Run each of `commands`, split at spaces, in `directory`."""
    for command in commands:
        GitRunner(directory)(*command.split())


@pytest.fixture(autouse=True)
def isolate_git_config(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith("GIT_")]:
        monkeypatch.delenv(name)
    config_path = tmp_path / "gitconfig"
    config_path.write_text("[user]\nname = Ada\nemail = ada@example.com\n[init]\ndefaultBranch = main\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(config_path))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path))


@pytest.fixture
def git(root):
    """Return a `GitRunner` for a new repository at `root`."""
    git = GitRunner(root)
    git("init", "--quiet")
    return git


@pytest.fixture
def spawned_processes(monkeypatch):
    """Return a list that gets the arguments of each process that is started from now on."""
    started_processes = []

    class RecordingPopen(subprocess.Popen):
        def __init__(self, args, **options):
            started_processes.append(args)
            super().__init__(args, **options)

    monkeypatch.setattr(subprocess, "Popen", RecordingPopen)
    return started_processes
