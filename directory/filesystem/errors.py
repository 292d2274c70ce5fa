"""Distinguishing transient system errors from errors that are specific to one file."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager

from directory.errors import UnavailableError
from directory.filesystem.paths import format_path

EXHAUSTION_ERRNOS = frozenset({errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.ENOBUFS, errno.EAGAIN})
_DEVICE_ERRNOS = frozenset(
    {errno.EIO, errno.EINTR, errno.ESTALE, errno.ETIMEDOUT, errno.ENOTCONN, errno.EHOSTDOWN, errno.ECONNABORTED}
)


class TransientError(UnavailableError):
    """The system ran out of a resource, or a device failed. Callers must not cache this as a file's error."""


def raise_if_transient(error: OSError) -> None:
    """Raise `TransientError` (D503) if `error` is caused by the system and not by a particular file."""
    if error.errno not in EXHAUSTION_ERRNOS and error.errno not in _DEVICE_ERRNOS:
        return
    display_path = "a file"
    if isinstance(error.filename, str | bytes | os.PathLike):
        display_path = format_path(os.fsdecode(error.filename))
    raise TransientError(
        f"cannot access {display_path}: {error.strerror} (errno {error.errno}).",
        hint="try again; if it persists, check the limit on open files, the memory and the disk.",
    ) from error


@contextmanager
def suppress_file_errors() -> Iterator[None]:
    """Suppress `OSError`, but raise `TransientError` for one that is transient."""
    try:
        yield
    except OSError as error:
        raise_if_transient(error)


def get_file_mode(path: str, *, follow_symlinks: bool = True) -> int:
    """Return the `st_mode` of `path`, or 0 if `stat` fails. Unlike `os.path.isdir`, raise on a transient error."""
    try:
        return os.stat(path, follow_symlinks=follow_symlinks).st_mode
    except OSError as error:
        raise_if_transient(error)
        return 0
