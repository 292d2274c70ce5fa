"""Path helpers."""

import os
from pathlib import Path

StrPath = str | os.PathLike[str]

MAX_SYMLINK_HOPS = 40
"""The maximum number of consecutive symlinks that are followed, as on Linux."""


def format_path(path: str) -> str:
    """Return `path` with bytes that are not UTF-8 replaced, so that it can be encoded as JSON."""
    if path.isascii():
        return path
    return os.fsencode(path).decode(errors="replace")


def make_absolute(path: StrPath) -> Path:
    """Return `path` as an absolute path, with `~` expanded and symlinks unresolved."""
    return Path(os.path.abspath(os.path.expanduser(path)))


def get_package_data_path(name: str) -> Path:
    """Return the data directory `name` (`bundled` or `ui`).

    In an installed wheel, that directory is inside the package. In a source checkout, it is next to the package.
    """
    package_directory = Path(__file__).parent.parent
    if (package_directory / name).is_dir():
        return package_directory / name
    return package_directory.parent / name


def read_bytes(path: StrPath) -> bytes:
    """Return the content of the file at `path`, with fewer system calls than `Path.read_bytes`, which buffers."""
    with open(path, "rb", buffering=0) as stream:
        return stream.readall()
