"""A file's mode, owner and access control list (ACL), which must be preserved when the file is replaced."""

import errno
import os
import stat
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

_ACL_ATTRIBUTE = "system.posix_acl_access"
_NO_ACL_ERRNOS = frozenset({errno.ENODATA, errno.ENOTSUP})


class Permissions(NamedTuple):
    mode: int
    uid: int
    gid: int
    acl: bytes | None = None
    """The POSIX ACL, as Linux encodes it. If it is set, the group bits of `mode` are the ACL's mask."""

    @classmethod
    def from_path(cls, path: str | Path) -> Self:
        """Read the permissions of the file at `path`, following symlinks."""
        stat_result = os.stat(path)
        return cls(stat.S_IMODE(stat_result.st_mode), stat_result.st_uid, stat_result.st_gid, _read_acl(path))

    def restrict_to_owner(self) -> Self:
        """Return these permissions with no access for anyone but the owner."""
        return self._replace(mode=self.mode & 0o700, acl=None)

    def apply(self, path: Path) -> None:
        """Give `path` these permissions.

        If the group or the ACL cannot be set, restrict the mode so that no user gains access.
        """
        permissions = self
        if not self._apply_owner(path):
            # The file has a different group than `self.gid`, so a user may now match the "group" bits instead of the
            # "other" bits, or the reverse. Set both to the intersection of the two.
            shared_bits = 0 if self.acl else (self.mode >> 3) & self.mode & 0o007
            permissions = self._replace(mode=(self.mode & 0o700) | (shared_bits << 3) | shared_bits, acl=None)
        if not _write_acl(path, permissions.acl):
            permissions = permissions.restrict_to_owner()
        os.chmod(path, permissions.mode)

    def _apply_owner(self, path: Path) -> bool:
        """Set the user and group of `path`, or the group alone. Return False if neither is permitted."""
        if not hasattr(os, "chown"):
            return True
        for uid in (self.uid, -1):
            with suppress(OSError, OverflowError):
                os.chown(path, uid, self.gid)
                return True
        return False


def make_executable(path: Path) -> None:
    """Copy each read permission bit of `path` to its execute bit. Like git, this respects the umask."""
    mode = stat.S_IMODE(path.stat().st_mode)
    path.chmod(mode | (mode & 0o444) >> 2)


def _read_acl(path: str | Path) -> bytes | None:
    if sys.platform != "linux":
        return None
    try:
        return os.getxattr(path, _ACL_ATTRIBUTE)
    except OSError as error:
        if error.errno in _NO_ACL_ERRNOS:
            return None
        raise


def _write_acl(path: Path, acl: bytes | None) -> bool:
    """Replace the ACL of `path`, which may have inherited its directory's default ACL. Return True on success."""
    if sys.platform != "linux":
        return acl is None
    try:
        if acl:
            os.setxattr(path, _ACL_ATTRIBUTE, acl)
        elif _read_acl(path):
            os.removexattr(path, _ACL_ATTRIBUTE)
    except OSError:
        return False
    return True
