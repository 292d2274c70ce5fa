"""Stat signatures: a path's inode, size, mtime and ctime, which detect a change without a read of the file."""

import os
import time
from operator import attrgetter

StatSignature = tuple[int, ...]

ABSENT_SIGNATURE: StatSignature = ()
"""The signature of a path that does not exist."""
UNKNOWN_SIGNATURE: StatSignature = (-1,)
"""A sentinel that equals no real signature, so the next check reads the file again."""

get_stat_signature = attrgetter("st_ino", "st_size", "st_mtime_ns", "st_ctime_ns")
"""Return the signature of an `os.stat_result`."""

# The assumed timestamp resolution of filesystems with fine and with coarse timestamps.
_FINE_TICK_SECONDS = 0.02
_COARSE_TICK_SECONDS = 2.0


def read_stat_signature(path: str) -> StatSignature:
    """Return the signature of `path`, or `ABSENT_SIGNATURE` if `stat` fails."""
    try:
        return get_stat_signature(os.stat(path))
    except OSError:
        return ABSENT_SIGNATURE


def get_age_seconds(stat_result: os.stat_result) -> float:
    """Return the seconds since the last change to the file that `stat_result` describes.

    For a future timestamp, as on some mounts, return the absolute difference.
    """
    now = time.time()
    return min(abs(now - stat_result.st_mtime), abs(now - stat_result.st_ctime))


def get_stable_stat_signature(stat_result: os.stat_result) -> StatSignature:
    """Return the signature of `stat_result`, or `UNKNOWN_SIGNATURE` if a later change could still produce the same one.

    Two changes within one tick of the filesystem's clock get equal timestamps, so a signature is "stable" only once the
    file is older than one tick. Call this function before reading the file.
    """
    has_fine_timestamps = stat_result.st_mtime_ns % 10**7 != 0 or stat_result.st_ctime_ns % 10**7 != 0
    tick_seconds = _FINE_TICK_SECONDS if has_fine_timestamps else _COARSE_TICK_SECONDS
    if get_age_seconds(stat_result) > tick_seconds:
        return get_stat_signature(stat_result)
    return UNKNOWN_SIGNATURE


def read_stable_stat_signature(path: str) -> StatSignature:
    """Return the result of `get_stable_stat_signature` for `path`, or `ABSENT_SIGNATURE` if `stat` fails."""
    try:
        return get_stable_stat_signature(os.stat(path))
    except OSError:
        return ABSENT_SIGNATURE
