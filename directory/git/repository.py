"""Running git on a repository. Only read-only commands are run, and they start no other program."""

import os
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, NamedTuple

from directory import config
from directory.errors import InvalidInputError, UnavailableError
from directory.filesystem.errors import TransientError
from directory.filesystem.paths import format_path
from directory.text.formatting import abbreviate_hash

_GIT_COMMAND = ("git", "--no-pager", "--no-replace-objects", "--literal-pathspecs", "-c", "core.fsmonitor=false")
# Disable lazy fetches, because a partial clone would fetch missing objects with programs that its configuration names.
# Older versions of git ignore GIT_NO_LAZY_FETCH, so `start_git` also sets GIT_ALLOW_PROTOCOL, by default to no
# protocol.
_NO_FETCH_VARIABLES = {"GIT_NO_LAZY_FETCH": "1"}
# Git sets these environment variables for its hooks. If this program runs in a hook, the variables would override the
# directory passed with `-C`, so `start_git` removes them.
_REPOSITORY_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY", "GIT_NAMESPACE")
_TIMEOUT_SECONDS = 60
_SKIP_CHUNK_BYTES = 1024 * 1024
_REQUEST_BATCH_SIZE = 60
"""The number of object ids per write to git. One batch fits the smallest pipe buffer, which prevents a deadlock."""


class GitResult(NamedTuple):
    exit_code: int
    lines: list[str]
    stderr: str


class Repository(NamedTuple):
    """A git repository with a working tree at `root`."""

    root: Path
    git_directory: Path
    common_directory: Path
    """The directory with the refs. It differs from `git_directory` in a linked worktree."""
    is_shallow: bool

    def try_run(self, *arguments: str) -> list[str] | None:
        """Run git with `arguments`. Return the lines of its output, or None if its exit code is not 0."""
        result = run_git(self.root, arguments)
        return result.lines if result.exit_code == 0 else None

    def run(self, *arguments: str) -> list[str]:
        """Run git with `arguments`. Return the lines of its output, or raise `UnavailableError` if it fails."""
        result = run_git(self.root, arguments)
        if result.exit_code != 0:
            raise UnavailableError(
                f"git {arguments[0]} failed: {result.stderr}.", hint="check the repository with git fsck."
            )
        return result.lines

    def get_relative_path(self, path: Path) -> str | None:
        """Return `path` relative to `root`, in git's POSIX form, or None if it is outside the repository."""
        real_path = Path(os.path.realpath(path))
        if not real_path.is_relative_to(self.root):
            return None
        return real_path.relative_to(self.root).as_posix()

    @contextmanager
    def open_object_reader(self) -> Iterator["ObjectReader"]:
        """Start one git process that reads any number of objects."""
        with start_git(self.root, ("cat-file", "--batch"), subprocess.DEVNULL) as process:
            assert process.stdin and process.stdout
            try:
                yield ObjectReader(process.stdin, process.stdout)
            finally:
                with suppress(BrokenPipeError):
                    process.stdin.close()


class ObjectReader:
    """Reads objects through the pipes of `git cat-file --batch`."""

    def __init__(self, request_pipe: IO[bytes], response_pipe: IO[bytes]) -> None:
        self._request_pipe = request_pipe
        self._response_pipe = response_pipe

    def read_object(self, object_id: str, max_bytes: int | None = None) -> bytes:
        """Return the first `max_bytes` of the object `object_id`."""
        [data] = self.read_objects([object_id], max_bytes)
        return data

    def read_objects(self, object_ids: Sequence[str], max_bytes: int | None) -> Iterator[bytes]:
        """Yield the first `max_bytes` of each of `object_ids`, in order."""
        for start in range(0, len(object_ids), _REQUEST_BATCH_SIZE):
            batch = object_ids[start : start + _REQUEST_BATCH_SIZE]
            with suppress(BrokenPipeError):  # If git has exited, `_read_response` raises the error.
                self._request_pipe.write("".join(f"{object_id}\n" for object_id in batch).encode())
                self._request_pipe.flush()
            for object_id in batch:
                yield self._read_response(object_id, max_bytes)

    def _read_response(self, object_id: str, max_bytes: int | None) -> bytes:
        header_fields = self._response_pipe.readline().split()  # The object's id, type and size.
        if len(header_fields) == 3:
            size_bytes = int(header_fields[2])
            data = self._response_pipe.read(size_bytes if max_bytes is None else min(size_bytes, max_bytes))
            if self._skip_bytes(size_bytes - len(data) + len(b"\n")):
                return data
        raise UnavailableError(
            f"the object {abbreviate_hash(object_id)} is missing from the repository, which may be a partial clone.",
            hint="run git fetch --refetch --no-filter, or clone it without --filter.",
        )

    def _skip_bytes(self, byte_count: int) -> bool:
        """Discard `byte_count` bytes of output. Return False if the output ends first."""
        while byte_count:
            chunk = self._response_pipe.read(min(byte_count, _SKIP_CHUNK_BYTES))
            if not chunk:
                return False
            byte_count -= len(chunk)
        return True


def find_repository(directory: Path) -> Repository:
    """Return the repository that contains `directory`."""
    display_path = format_path(str(directory))
    if not os.path.isdir(directory):
        raise UnavailableError(f"{display_path} is missing.", hint="create or mount that directory.")
    options = ("--show-toplevel", "--git-dir", "--git-common-dir", "--is-shallow-repository")
    result = run_git(directory, ("rev-parse", *options))
    if result.exit_code != 0 and "not a git repository" in result.stderr:
        raise InvalidInputError(
            f"{display_path} is not in a git repository, so it has no refs.",
            hint="run git init there, and commit the profiles.",
        )
    if result.exit_code != 0 or len(result.lines) != len(options):
        raise UnavailableError(
            f"git cannot read the repository: {result.stderr}.", hint="repair the repository, and try again."
        )
    root, git_directory, common_directory = (Path(os.path.realpath(directory / path)) for path in result.lines[:3])
    return Repository(root, git_directory, common_directory, is_shallow=result.lines[3] == "true")


def start_git(
    directory: Path,
    arguments: Sequence[str],
    stderr: int | IO[bytes],
    *,
    stdout: int | IO[bytes] = subprocess.PIPE,
    protocols: str = "",
    variables: Mapping[str, str] | None = None,
    is_detached: bool = False,
) -> subprocess.Popen[bytes]:
    """Start git in `directory`. It may use only the transports in `protocols`, which are separated by colons.

    `variables` are added to its environment. With `is_detached`, git gets its own process group and no terminal.
    """
    environment = config.copy_environment() | _NO_FETCH_VARIABLES | {"LC_ALL": "C", "GIT_ALLOW_PROTOCOL": protocols}
    for name in _REPOSITORY_VARIABLES:
        environment.pop(name, None)
    environment.update(variables or {})
    try:
        return subprocess.Popen(
            [*_GIT_COMMAND, "-C", directory, *arguments],
            env=environment,
            stdin=subprocess.PIPE,
            stdout=stdout,
            stderr=stderr,
            start_new_session=is_detached,
        )
    except FileNotFoundError:
        raise InvalidInputError("refs and sources need git, which is not on PATH.", hint="install git.") from None
    except OSError as error:
        raise TransientError(f"git cannot be started: {error.strerror}.", hint="try again.") from None


def run_git(directory: Path, arguments: Sequence[str]) -> GitResult:
    with start_git(directory, arguments, subprocess.PIPE) as process:
        try:
            stdout, stderr = process.communicate(timeout=_TIMEOUT_SECONDS)
        except subprocess.TimeoutExpired:
            process.kill()
            raise TransientError(f"git timed out after {_TIMEOUT_SECONDS} s.", hint="try again.") from None
    lines = os.fsdecode(stdout).split("\n")[:-1]
    stderr_line = " ".join(format_path(os.fsdecode(stderr)).split())
    return GitResult(process.returncode, lines, stderr_line)
