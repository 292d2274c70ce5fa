"""Fetching one commit of a remote repository, with the user's own git, configuration and credentials.

The commit goes into a temporary repository and is never checked out, so no hook, filter or submodule runs.
"""

import os
import re
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from directory.errors import InvalidInputError, LimitError, NotFoundError, UnavailableError
from directory.filesystem.walker import walk_files
from directory.git.refs import get_short_name
from directory.git.repository import Repository, start_git
from directory.text.formatting import escape_unprintable, quote_for_message
from directory.text.secret_scanner import redact_secrets
from directory.text.similarity import find_similar_words

ALLOWED_PROTOCOLS = ("https", "http", "ssh", "git", "file")
MAX_DOWNLOAD_BYTES = 512 * 1024 * 1024
FETCH_TIMEOUT_SECONDS = 600

ProgressCallback = Callable[[str], None]
"""Receives git's progress output, in which a carriage return overwrites the current line."""

_GIT_CONFIG_OVERRIDES = (
    f"core.hooksPath={os.devnull}",
    "gc.auto=0",
    "maintenance.auto=false",
    "fetch.unpackLimit=1",  # One pack is faster to write than a file for each object.
    "fetch.writeCommitGraph=false",
)
_FETCH_COMMAND = ("fetch", "--no-tags", "--no-recurse-submodules")
_CONFIG_LIST_OPTIONS = ("--list", "--name-only", "--show-scope", "--show-origin")
_USER_CONFIG_LINE_PATTERN = re.compile(r'(?:system|global)\tfile:(?P<path>[^"\t][^\t]*)\t')
_HASH_PATTERN = re.compile(r"[0-9a-fA-F]{7,64}")
_SHA256_LENGTH = 64
_POLL_INTERVAL_SECONDS = 0.1
_MAX_STDERR_LENGTH = 600
_URL_CREDENTIALS_PATTERN = re.compile(r"(?<=://)[^/@\s]+@")


class _GitFailedError(UnavailableError):
    """A git command that contacts the remote exited with an error."""


@contextmanager
def fetch_commit(
    url: str, ref: str | None, project_root: Path, on_progress: ProgressCallback | None = None
) -> Iterator[tuple[Repository, str]]:
    """Yield a temporary repository, and the commit in it that `ref` (by default, HEAD) names at `url`.

    `url` must have passed `directory.sources.urls.validate_url`. A local path must be absolute. Git gets the user's
    configuration as it applies in `project_root`, but not the configuration of the project's repository.
    """
    with tempfile.TemporaryDirectory(prefix="agent-directory-fetch-", ignore_cleanup_errors=True) as path:
        fetcher = _RemoteFetcher(url, Path(os.path.realpath(path)), project_root, on_progress)
        commit = fetcher.fetch_ref(ref)
        yield fetcher.repository, commit


class _RemoteFetcher:
    def __init__(self, url: str, directory: Path, project_root: Path, on_progress: ProgressCallback | None) -> None:
        self._url = url
        self._directory = directory
        self._on_progress = on_progress
        self.repository = self._create_repository()
        # Many users keep their work credentials in a file that `includeIf "gitdir:..."` selects. That condition does
        # not match the temporary repository, so explicitly include the files that apply only in `project_root`.
        common_config_files = _list_user_config_files(self.repository)
        project_config_files = _list_user_config_files(self.repository._replace(root=project_root))
        include_settings = [f"include.path={path}" for path in project_config_files if path not in common_config_files]
        self._settings = [*include_settings, *_GIT_CONFIG_OVERRIDES]

    def fetch_ref(self, ref: str | None) -> str:
        """Fetch the branch, tag or commit `ref`, and return the commit's hash."""
        object_ids_by_ref = self._list_refs()
        if len(next(iter(object_ids_by_ref.values()))) == _SHA256_LENGTH:
            self.repository = self._create_repository("--object-format=sha256")
        full_name = _match_ref(ref, object_ids_by_ref)
        if full_name:
            self._fetch_shallow(full_name)
            commit = self._resolve_commit("FETCH_HEAD")
        elif ref and _HASH_PATTERN.fullmatch(ref):
            commit = self._fetch_hash(ref.lower())
        else:
            commit = None
        if commit is None:
            raise self._make_unknown_ref_error(ref, object_ids_by_ref)
        return commit

    def _create_repository(self, *options: str) -> Repository:
        root = Path(tempfile.mkdtemp(dir=self._directory))
        repository = Repository(root, root / ".git", root / ".git", is_shallow=True)
        repository.run("init", "--quiet", "--template=", *options)
        return repository

    def _list_refs(self) -> dict[str, str]:
        """Return the object id of HEAD and of each branch and tag. An annotated tag maps to its commit's id."""
        output = self._run_git("ls-remote", "--", self._url, "HEAD", "refs/heads/*", "refs/tags/*")
        object_ids_by_ref = {}
        for line in output.splitlines():
            object_id, _, full_name = line.partition("\t")
            if full_name == "HEAD" or full_name.startswith(("refs/heads/", "refs/tags/")):
                object_ids_by_ref[full_name.removesuffix("^{}")] = object_id
        if not object_ids_by_ref:
            raise NotFoundError(f"{self._url} has no commits.", hint="push a commit to it first.")
        return object_ids_by_ref

    def _fetch_shallow(self, ref_or_hash: str) -> None:
        try:
            self._fetch("--depth=1", "--", self._url, ref_or_hash)
        except _GitFailedError as error:
            # A static HTTP server does not support shallow fetches.
            if "does not support shallow" not in error.details["stderr"]:
                raise
            self._fetch("--", self._url, ref_or_hash)

    def _fetch_hash(self, hash_prefix: str) -> str | None:
        try:
            self._fetch_shallow(hash_prefix)
        except _GitFailedError:
            # No server resolves an abbreviated hash, and some serve only the tips of refs, so fetch the full history.
            self._fetch("--", self._url, "+refs/heads/*:refs/fetched/heads/*", "+refs/tags/*:refs/fetched/tags/*")
        return self._resolve_commit(hash_prefix)

    def _fetch(self, *arguments: str) -> None:
        self._run_git(*_FETCH_COMMAND, "--progress" if self._on_progress else "--quiet", *arguments)

    def _resolve_commit(self, ref_or_hash: str) -> str | None:
        lines = self.repository.try_run("rev-parse", "--verify", "--quiet", f"{ref_or_hash}^{{commit}}")
        return lines[0] if lines else None

    def _run_git(self, *arguments: str) -> str:
        """Run a git command that may use the network, within the limits on time and size. Return its output."""
        config_arguments = [argument for setting in self._settings for argument in ("-c", setting)]
        stdout_path = self._directory / "stdout"
        stderr_path = self._directory / "stderr"
        with stdout_path.open("wb") as stdout, stderr_path.open("wb") as stderr:
            protocols = ":".join(ALLOWED_PROTOCOLS)
            root = self.repository.root
            with start_git(
                root, [*config_arguments, *arguments], stderr, stdout=stdout, protocols=protocols
            ) as process:
                try:
                    self._wait_within_limits(process, stderr_path)
                finally:
                    process.kill()
        if process.returncode != 0:
            stderr_summary = summarize_stderr(stderr_path.read_text("utf-8", "replace"))
            raise _GitFailedError(
                f"cannot fetch {self._url}: {stderr_summary}. Nothing was changed.",
                hint="check the URL, the network and your git credentials; `git ls-remote URL` must work.",
                details={"stderr": stderr_summary},
            )
        return stdout_path.read_text("utf-8", "replace")

    def _wait_within_limits(self, process: subprocess.Popen[bytes], stderr_path: Path) -> None:
        """Wait for `process` and forward its progress. Raise if it exceeds a limit."""
        deadline = time.monotonic() + FETCH_TIMEOUT_SECONDS
        with stderr_path.open(encoding="utf-8", errors="replace", newline="") as stderr:
            while process.returncode is None:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(_POLL_INTERVAL_SECONDS)
                new_output = stderr.read() if self._on_progress else ""
                if self._on_progress and new_output:
                    self._on_progress(new_output)
                if _compute_directory_size(self._directory) > MAX_DOWNLOAD_BYTES:
                    raise LimitError(
                        f"the download from {self._url} is over the limit of {MAX_DOWNLOAD_BYTES // 2**20} MiB. "
                        "Nothing was changed.",
                        hint="keep the profiles in a smaller repository.",
                    )
                if time.monotonic() > deadline:
                    raise UnavailableError(
                        f"fetching {self._url} timed out after {FETCH_TIMEOUT_SECONDS} s. Nothing was changed.",
                        hint="check the network, and try again.",
                    )

    def _make_unknown_ref_error(self, ref: str | None, object_ids_by_ref: dict[str, str]) -> NotFoundError:
        names = [get_short_name(full_name) for full_name in object_ids_by_ref if full_name != "HEAD"]
        if ref is None:
            return NotFoundError(
                f"{self._url} has no default branch.", hint=f"pass --ref with one of {_format_names(names)}."
            )
        detail = f"{quote_for_message(ref)} is not a branch, a tag or a commit of {self._url}."
        suggestions = find_similar_words(ref, names)
        if suggestions:
            detail += f" Did you mean: {_format_names(suggestions)}."
        return NotFoundError(detail, hint="`git ls-remote URL` lists its branches and tags.")


def _list_user_config_files(repository: Repository) -> list[str]:
    """Return the files of the system's and the user's git configuration that apply in `repository`, in order."""
    paths: dict[str, None] = {}
    for line in repository.try_run("-c", "core.quotePath=false", "config", *_CONFIG_LIST_OPTIONS) or ():
        match = _USER_CONFIG_LINE_PATTERN.match(line)
        if match:
            paths[match["path"]] = None
    return list(paths)


def _match_ref(ref: str | None, object_ids_by_ref: dict[str, str]) -> str | None:
    """Return the full name of the tag or branch `ref`.

    A full commit hash is never looked up as a ref name, because anyone who can push could create a branch with
    that name.
    """
    ref = ref or "HEAD"
    if _HASH_PATTERN.fullmatch(ref) and len(ref) in (40, _SHA256_LENGTH):
        return None
    candidate_names = (ref, f"refs/{ref}", f"refs/tags/{ref}", f"refs/heads/{ref}")
    full_names = [full_name for full_name in candidate_names if full_name in object_ids_by_ref]
    if len({object_ids_by_ref[full_name] for full_name in full_names}) > 1 and ref != "HEAD":
        choices = " or ".join(full_name.removeprefix("refs/") for full_name in full_names)
        raise InvalidInputError(f"{quote_for_message(ref)} names more than one commit.", hint=f"write {choices}.")
    return full_names[0] if full_names else None


def _format_names(names: Sequence[str]) -> str:
    return ", ".join(map(quote_for_message, names[:3]))


def summarize_stderr(stderr: str) -> str:
    """Return the end of `stderr` as one line, without progress output or credentials.

    Credentials can appear even for a validated URL, because git's `insteadOf` setting can add them.
    """
    lines = [line for line in stderr.split("\n") if "\r" not in line.rstrip("\r")]
    text = _URL_CREDENTIALS_PATTERN.sub("", " ".join(" ".join(lines).split()))
    return escape_unprintable(redact_secrets(text)[-_MAX_STDERR_LENGTH:]).rstrip(".") or "git failed"


def _compute_directory_size(directory: Path) -> int:
    size_bytes = 0
    # Git may rename a file during the walk. The total is then too low, but the next poll computes it again.
    with suppress(FileNotFoundError):
        for _, entry in walk_files(str(directory)):
            size_bytes += entry.stat(follow_symlinks=False).st_size
    return size_bytes
