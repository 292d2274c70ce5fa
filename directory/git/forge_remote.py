"""Fetching from and pushing to the forge: the git remote, such as a GitHub repository, that a server follows.

Git runs with the configuration and credentials of the user who runs the server.
"""

import os
import re
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from typing import Literal, NamedTuple

from directory.errors import UnavailableError
from directory.git.plumbing import Plumbing
from directory.git.remote import ALLOWED_PROTOCOLS, summarize_stderr
from directory.git.repository import start_git

_NETWORK_TIMEOUT_SECONDS = 120

_POLL_INTERVAL_SECONDS = 0.2
_PUSH_OPTIONS = ("--porcelain", "--no-verify", "--no-signed", "--no-follow-tags", "--recurse-submodules=no")
# Matches the message of a server-side git hook that enforces branch protection rules. Any other remote rejection, such
# as for a full disk, raises `UnavailableError`, so that the push is retried.
_BRANCH_PROTECTION_PATTERN = re.compile(
    r"declined|protected|prohibited|not permitted|not allowed|denied", re.IGNORECASE
)


class PushResult(NamedTuple):
    """The result of a push.

    The `outcome` `outdated` means that the remote branch has moved. `protected` means that a branch protection rule
    rejected the push.
    """

    outcome: Literal["accepted", "outdated", "protected"]
    stderr: str


class ForgeRemote:
    """The git remote `name`.

    Each network operation raises `UnavailableError` if the remote is unreachable, or once `stop_event` is set.
    """

    def __init__(self, git: Plumbing, name: str, stop_event: threading.Event) -> None:
        self._git = git
        self.name = name
        self._stop_event = stop_event

    def get_url(self) -> str:
        """Return the configured URL, which may contain credentials."""
        lines = self._git.repository.try_run("config", "--get", f"remote.{self.name}.url")
        return lines[0] if lines else ""

    def fetch_branch(self, branch: str, tracking_ref: str) -> str | None:
        """Fetch `branch` into `tracking_ref`. Return its commit, or None if the remote has no such branch."""
        options = ("--quiet", "--no-tags", "--no-prune", "--no-recurse-submodules", "--no-write-fetch-head")
        result = self._run_git("fetch", *options, "--", self.name, f"+refs/heads/{branch}:{tracking_ref}")
        if result.returncode == 0:
            return self._git.resolve_commit(tracking_ref)
        if "couldn't find remote ref" in result.stderr:
            return None
        raise self._make_error("fetch from", result.stderr)

    def list_branches(self, pattern: str) -> set[str]:
        """Return the names of the remote's branches that match the glob `pattern`."""
        result = self._run_git("ls-remote", "--heads", "--", self.name, f"refs/heads/{pattern}")
        if result.returncode != 0:
            raise self._make_error("fetch from", result.stderr)
        return {line.partition("\trefs/heads/")[2] for line in result.stdout.splitlines()}

    def push_branch(self, branch: str, commit: str | None, *, expected_commit: str | None = None) -> PushResult:
        """Point the remote `branch` to `commit`, or delete it if `commit` is None.

        If `expected_commit` is None, the push must be a fast-forward. If `expected_commit` is a hash, the remote branch
        must be at that commit. If `expected_commit` is "", the remote branch must not exist.
        """
        lease_options = (
            () if expected_commit is None else (f"--force-with-lease=refs/heads/{branch}:{expected_commit}",)
        )
        result = self._run_git(
            "push", *_PUSH_OPTIONS, *lease_options, "--", self.name, f"{commit or ''}:refs/heads/{branch}"
        )
        if result.returncode == 0:
            return PushResult("accepted", result.stderr)
        rejection_summary = "".join(
            line.rpartition("\t")[2] for line in result.stdout.split("\n") if line.startswith("!")
        )
        if rejection_summary.startswith("[rejected]"):
            return PushResult("outdated", result.stderr)
        if rejection_summary.startswith("[remote rejected]") and _BRANCH_PROTECTION_PATTERN.search(rejection_summary):
            return PushResult("protected", result.stderr)
        raise self._make_error("push to", f"{result.stderr}\n{rejection_summary}")

    def _make_error(self, action: str, stderr: str) -> UnavailableError:
        return UnavailableError(f"cannot {action} {self.name}: {summarize_stderr(stderr)}.")

    def _run_git(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        environment_variables = self._git.variables | {"GIT_TERMINAL_PROMPT": "0"}
        protocols = ":".join(ALLOWED_PROTOCOLS)
        root = self._git.repository.root
        deadline = time.monotonic() + _NETWORK_TIMEOUT_SECONDS
        with start_git(
            root, arguments, subprocess.PIPE, protocols=protocols, variables=environment_variables, is_detached=True
        ) as process:
            while not self._stop_event.is_set() and time.monotonic() < deadline:
                with suppress(subprocess.TimeoutExpired):
                    stdout, stderr = process.communicate(timeout=_POLL_INTERVAL_SECONDS)
                    return subprocess.CompletedProcess(
                        arguments, process.returncode, stdout.decode(errors="replace"), stderr.decode(errors="replace")
                    )
            _terminate_with_helpers(process)
        raise UnavailableError(
            f"{self.name} did not respond to git {arguments[0]} within {_NETWORK_TIMEOUT_SECONDS} s."
        )


def _terminate_with_helpers(process: subprocess.Popen[bytes]) -> None:
    """Terminate `process`, and the ssh or HTTP helper that it started.

    This sends SIGTERM and not SIGKILL, so that git removes its lock files.
    """
    if sys.platform == "win32":
        process.terminate()
    else:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGTERM)
