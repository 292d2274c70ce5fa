"""Writing objects and refs with git's plumbing commands. No hook, filter or merge driver is run."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from directory import config
from directory.errors import UnavailableError
from directory.filesystem.paths import format_path
from directory.git.repository import Repository, start_git

FILE_MODE = "100644"
REGULAR_FILE_MODES = (FILE_MODE, "100755")

_ABSENT_MODE = "000000"
_TIMEOUT_SECONDS = 120
_GIT_CONFIG_OVERRIDES = {
    "core.hooksPath": os.devnull,
    "core.fsync": "committed",
    "core.fsyncMethod": "batch",
    "core.ignoreStat": "false",
    "core.safecrlf": "false",
    "core.splitIndex": "false",
    "gc.auto": "0",
    "i18n.commitEncoding": "UTF-8",
    "maintenance.auto": "false",
    "submodule.recurse": "false",
}
_PACK_CONFIG_OVERRIDES = {"core.bigFileThreshold": "1", "pack.compression": "1"}


class Identity(NamedTuple):
    """The author or committer of a commit. `date` is in git's raw format: Unix time and a time zone."""

    name: str
    email: str
    date: str


class TreeEntry(NamedTuple):
    mode: str
    object_id: str


class PathChange(NamedTuple):
    """A path that differs between two trees. `before` or `after` is None if that tree lacks the path."""

    path: str
    before: TreeEntry | None
    after: TreeEntry | None


class Commit(NamedTuple):
    id: str
    tree: str
    parents: list[str]
    author: Identity
    committer: Identity
    message: str

    @property
    def subject(self) -> str:
        """The first line of the message."""
        return self.message.partition("\n")[0]


class Plumbing:
    """Runs git in `repository`, with its clean and smudge filters disabled.

    Do not keep an instance for long. The constructor lists the configured filters only once, so a filter that is
    configured later would stay enabled.
    """

    def __init__(self, repository: Repository) -> None:
        self.repository = repository
        self.state_directory = repository.common_directory / "agent-directory"
        """The directory within `.git` in which this package stores its own state."""
        self.index_path = repository.git_directory / "index"
        self.settings = _GIT_CONFIG_OVERRIDES | _build_filter_disabling_settings(repository)
        self.variables = _encode_settings(self.settings)
        """The environment variables that pass `settings` to git."""

    def run(self, *arguments: str, input: bytes = b"", variables: Mapping[str, str] | None = None) -> bytes:
        """Run git with `arguments` and the standard input `input`. Return its output, or raise `UnavailableError`."""
        all_variables = {**self.variables, "GIT_INDEX_FILE": str(self.index_path), **(variables or {})}
        # Start git in its own process group, so that a signal to this process's group cannot stop git between two
        # writes.
        root = self.repository.root
        with start_git(root, arguments, subprocess.PIPE, variables=all_variables, is_detached=True) as process:
            try:
                stdout, stderr = process.communicate(input, _TIMEOUT_SECONDS)
            except subprocess.TimeoutExpired:
                process.terminate()  # On SIGTERM, git removes its lock files.
                raise UnavailableError(f"git {arguments[0]} timed out after {_TIMEOUT_SECONDS} s.") from None
        if process.returncode != 0:
            cause = " ".join(format_path(os.fsdecode(stderr)).split()).rstrip(".")
            raise UnavailableError(f"git {arguments[0]} failed: {cause}.", hint="check the checkout with git status.")
        return stdout

    def resolve_commit(self, ref_name: str) -> str | None:
        """Return the commit that the ref `ref_name` points to, or None if there is none."""
        lines = self.repository.try_run("rev-parse", "--verify", "--quiet", f"{ref_name}^{{commit}}")
        return lines[0] if lines else None

    def is_ancestor(self, ancestor: str, descendant: str) -> bool:
        """Return True if the commit `descendant` is `ancestor` or descends from it."""
        return self.repository.try_run("merge-base", "--is-ancestor", ancestor, descendant) is not None

    def read_commit(self, commit_id: str) -> Commit:
        """Return the parsed commit `commit_id`."""
        header, _, message = self.run("cat-file", "commit", commit_id).decode(errors="replace").partition("\n\n")
        values_by_header: dict[str, list[str]] = {"parent": []}
        for line in header.split("\n"):
            header_name, _, value = line.partition(" ")
            values_by_header.setdefault(header_name, []).append(value)
        author = parse_identity(values_by_header["author"][0])
        committer = parse_identity(values_by_header["committer"][0])
        return Commit(commit_id, values_by_header["tree"][0], values_by_header["parent"], author, committer, message)

    def read_blob(self, object_id: str) -> bytes:
        return self.run("cat-file", "blob", object_id)

    def write_blob(self, data: bytes, path: str | None = None) -> str:
        """Store `data`, and return its id. With `path`, convert line endings as `git add` would for that path."""
        option = f"--path={path}" if path else "--no-filters"
        return self.run("hash-object", "-w", "--stdin", option, input=data).decode().strip()

    def find_entries(self, tree: str, paths: Iterable[str]) -> dict[str, TreeEntry]:
        """Return the files that `tree` has at `paths`, by path."""
        requested_paths = set(paths)
        # Too many paths would overflow the command line. In that case, list the whole tree and filter it below.
        pathspecs = sorted(requested_paths) if len(requested_paths) <= 100 else []
        entries = {}
        for record in split_paths(self.run("ls-tree", "-r", "-z", tree, "--", *pathspecs)):
            description, _, path = record.partition("\t")
            if path in requested_paths:
                mode, _, object_id = description.split()
                entries[path] = TreeEntry(mode, object_id)
        return entries

    def diff_trees(self, old_tree: str | None, new_tree: str) -> list[PathChange]:
        """Return the files that differ between the trees or commits `old_tree` and `new_tree`.

        If `old_tree` is None, compare with the empty tree.
        """
        old_tree = old_tree or self.run("mktree").decode().strip()
        fields = split_paths(
            self.run("diff-tree", "-r", "-z", "--no-renames", "--ignore-submodules=none", old_tree, new_tree)
        )
        changes = []
        for diff_record, path in zip(fields[::2], fields[1::2], strict=True):
            old_mode, new_mode, old_id, new_id, _ = diff_record.removeprefix(":").split()
            changes.append(PathChange(path, _make_entry(old_mode, old_id), _make_entry(new_mode, new_id)))
        return changes

    @contextmanager
    def open_index(self, tree: str | None, *, has_stat_data: bool = False) -> Iterator["Index"]:
        """Yield a temporary index with the files of `tree`.

        With `has_stat_data`, start from a copy of the checkout's index, so that git reads only the changed files.
        """
        with tempfile.TemporaryDirectory(prefix="agent-directory-index-") as directory:
            index = Index(self, Path(directory, "index"))
            if has_stat_data:
                with suppress(FileNotFoundError):
                    # Preserve the index's mtime. Git rereads any file that is not older than the index, because
                    # its stat data may not show a change.
                    shutil.copy2(self.index_path, index.path)
            index.run("read-tree", *(("--reset", "-i", tree) if tree else ("--empty",)))
            yield index

    def build_tree(self, base_tree: str | None, entries: Mapping[str, TreeEntry | None]) -> str:
        """Store a copy of the tree `base_tree` with `entries` applied, and return its id.

        `entries` maps paths to their new entries. A value of None deletes the path.
        """
        with self.open_index(base_tree) as index:
            index.set_entries(entries)
            return index.write_tree()

    def create_commit(self, tree: str, parent: str | None, message: str, author: Identity, committer: Identity) -> str:
        """Store a commit and return its id. The same arguments give the same id."""
        variables = {}
        for role, identity in (("AUTHOR", author), ("COMMITTER", committer)):
            variables[f"GIT_{role}_NAME"] = identity.name
            variables[f"GIT_{role}_EMAIL"] = identity.email
            variables[f"GIT_{role}_DATE"] = f"@{identity.date}"
        arguments = ["commit-tree", "--no-gpg-sign", tree, *(("-p", parent) if parent else ())]
        return self.run(*arguments, input=message.encode(), variables=variables).decode().strip()

    def update_ref(self, full_ref_name: str, commit: str, expected_commit: str | None = None) -> None:
        """Point the ref `full_ref_name` to `commit`.

        If `expected_commit` is set, fail unless the ref currently points to `expected_commit`.
        """
        self.run(
            "update-ref",
            "-m",
            "agent-directory",
            full_ref_name,
            commit,
            *((expected_commit,) if expected_commit else ()),
        )

    def delete_ref(self, full_ref_name: str) -> None:
        self.run("update-ref", "-d", full_ref_name)


class Index:
    """The git index (staging area) file at `path`."""

    def __init__(self, git: Plumbing, path: Path) -> None:
        self._git = git
        self.path = path

    def run(self, *arguments: str, input: bytes = b"") -> bytes:
        """Run git with `arguments` on this index."""
        return self._git.run(*arguments, input=input, variables={"GIT_INDEX_FILE": str(self.path)})

    def set_entries(self, entries: Mapping[str, TreeEntry | None]) -> None:
        """Set `entries`, by path. An entry of None deletes its path."""
        deleted_paths = [path for path, entry in entries.items() if entry is None]
        if deleted_paths:
            self.run("update-index", "--force-remove", "-z", "--stdin", input=join_paths(deleted_paths))
        records = [f"{entry.mode} {entry.object_id}\t{path}" for path, entry in entries.items() if entry]
        self.run("update-index", "-z", "--index-info", input=join_paths(records))

    def add_files(self, paths: Iterable[str], *, as_pack: bool = False) -> None:
        """Set each of `paths` to its state in the working tree, and remove those that do not exist.

        With `as_pack`, git streams the contents into one pack, as it does for big files, and creates no loose objects.
        """
        variables = {"GIT_INDEX_FILE": str(self.path)}
        if as_pack:
            variables |= _encode_settings(self._git.settings | _PACK_CONFIG_OVERRIDES)
        arguments = ("update-index", "--add", "--remove", "--replace", "-z", "--stdin")
        self._git.run(*arguments, input=join_paths(paths), variables=variables)

    def write_tree(self) -> str:
        return self.run("write-tree", "--missing-ok").decode().strip()


def split_paths(output: bytes) -> list[str]:
    """Split the NUL-terminated records in `output`."""
    return os.fsdecode(output).split("\0")[:-1]


def join_paths(paths: Iterable[str]) -> bytes:
    """Return `paths` as NUL-terminated records."""
    return os.fsencode("".join(f"{path}\0" for path in paths))


def parse_identity(line: str) -> Identity:
    """Parse a `line` such as `Ada <ada@example.com> 1700000000 +0100`."""
    name, _, rest = line.partition("<")
    email, _, date = rest.rpartition(">")
    return Identity(name.strip(), email, date.strip())


def _make_entry(mode: str, object_id: str) -> TreeEntry | None:
    return None if mode == _ABSENT_MODE else TreeEntry(mode, object_id)


def _build_filter_disabling_settings(repository: Repository) -> dict[str, str]:
    """Return the settings that turn off each configured filter, because `.gitattributes` can select any."""
    settings: dict[str, str] = {}
    for key in repository.try_run("config", "--name-only", "--get-regexp", r"^filter\.") or ():
        section = key.rpartition(".")[0]
        settings |= {f"{section}.{name}": "" for name in ("clean", "smudge", "process")}
        settings[f"{section}.required"] = "false"
    return settings


def _encode_settings(settings: Mapping[str, str]) -> dict[str, str]:
    """Encode `settings` as `GIT_CONFIG_*` environment variables, numbered after any in the current environment."""
    start_index = int(config.get_environment_variable("GIT_CONFIG_COUNT") or 0)
    variables = {"GIT_CONFIG_COUNT": str(start_index + len(settings))}
    for index, (key, value) in enumerate(settings.items(), start_index):
        variables[f"GIT_CONFIG_KEY_{index}"] = key
        variables[f"GIT_CONFIG_VALUE_{index}"] = value
    return variables
