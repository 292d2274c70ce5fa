"""The last valid response for each profile, on disk.

A client that was created with `fallback` returns these responses while the server is unavailable.
"""

import hashlib
import json
import logging
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple, get_args

from directory.filesystem.atomic_write import write_atomic
from directory.filesystem.stat_signature import read_stat_signature
from directory.models.base import Mode
from directory.profile.ids import fold_case

logger = logging.getLogger("directory")

FORMAT_VERSION = 2
"""Version 1 stored the rendered response for each URL. A version 1 entry is still read if no version 2 entry exists."""

_VARIANTS = ("get", "get-raw", "prompt", *(f"prompt-{mode}" for mode in get_args(Mode)))


class DiskCacheKey(NamedTuple):
    """The key of one cached response for a profile.

    `id` includes any `@ref` (a git ref or a release label). `variant` is one of `_VARIANTS`: the operation's name,
    followed by the call's `mode` argument or by `raw`.
    """

    id: str
    variant: str

    @classmethod
    def from_request(cls, operation_name: str, request: dict[str, Any]) -> "DiskCacheKey":
        """Return the key for a call of `get` or `prompt` with the arguments `request`."""
        id = request["id"]
        if request["ref"] and "@" not in id:
            id += f"@{request['ref']}"
        mode_or_raw = "raw" if request.get("raw") else request.get("mode")
        return cls(id, f"{operation_name}-{mode_or_raw}" if mode_or_raw else operation_name)

    @property
    def operation_name(self) -> str:
        return self.variant.partition("-")[0]

    @property
    def template_key(self) -> str | None:
        """The `ETagCache` key of the prompt before variable substitution (its template), or None for `get`."""
        return f"{self.variant} {self.id}" if self.operation_name == "prompt" else None

    def to_request(self) -> dict[str, Any]:
        """Return the arguments of the call whose response this key identifies."""
        mode_or_raw = self.variant.partition("-")[2]
        if self.operation_name == "get":
            return {"id": self.id, "raw": bool(mode_or_raw)}
        return {"id": self.id, "mode": mode_or_raw or None}


class DiskCacheEntry(NamedTuple):
    format_version: int
    body: bytes


class DiskCache:
    """Stores cache entries under `directory`, with a subdirectory for each profile of each server."""

    def __init__(self, directory: str | os.PathLike[str], base_url: str, token: str) -> None:
        self.directory = Path(directory).expanduser().absolute()
        self.base_url = base_url
        self._token_hash = _hash_text(f"{base_url} {token}")

    def _get_profile_directory(self, id: str) -> Path:
        return self.directory / _hash_text(f"{self.base_url} {fold_case(id)}")

    def _get_path(self, cache_key: DiskCacheKey) -> Path:
        """Return the file of a cache entry. Its name depends on the ref, which is case-sensitive."""
        ref = cache_key.id.partition("@")[2]
        return self._get_profile_directory(cache_key.id) / f"{cache_key.variant}-{_hash_text(ref)}.json"

    def _get_denial_marker_path(self, cache_key: DiskCacheKey) -> Path:
        """Return the path of the empty file that records that the server denied this client's token for `cache_key`."""
        return self._get_path(cache_key).with_suffix(f".denied-{self._token_hash}")

    def load(self, cache_key: DiskCacheKey, request_path: str) -> DiskCacheEntry | None:
        """Return the entry for `cache_key`, or else the version 1 entry for `request_path`.

        Return None if the file is missing, corrupt or of a newer format, or if `mark_access_denied` was called for it.
        """
        if os.path.exists(self._get_denial_marker_path(cache_key)):
            return None
        path = self._get_path(cache_key)
        format_version = FORMAT_VERSION
        if not os.path.exists(path):
            path = path.with_name(f"{_hash_text(request_path)}.json")
            format_version = 1
        with suppress(OSError, ValueError, LookupError, TypeError, AttributeError), path.open("rb") as stream:
            # Trust only a file that this user or root owns. In a shared directory such as /tmp, another user could have
            # created it.
            if os.name != "posix" or os.fstat(stream.fileno()).st_uid in (0, os.geteuid()):
                document = json.load(stream)
                if document["version"] == format_version:
                    return DiskCacheEntry(format_version, document["body"].encode())
        return None

    def save(self, cache_key: DiskCacheKey, body: bytes) -> bool:
        """Store `body` as the entry for `cache_key`. Return False if the entry was already equal to `body`.

        The comparison reads the file each time, because another client may have replaced the file.
        """
        path = self._get_path(cache_key)
        data = json.dumps({"version": FORMAT_VERSION, "server": self.base_url, "body": body.decode()}).encode()
        with self._log_errors():
            self._get_denial_marker_path(cache_key).unlink(missing_ok=True)
            with suppress(OSError):
                if path.read_bytes() == data:
                    return False
            try:
                self._write_private_file(path, data)
            except OSError:
                # The write failed, so delete the previous entry, which is known to be outdated.
                shutil.rmtree(path.parent, ignore_errors=True)
                raise
        return True

    def list_other_variants(self, cache_key: DiskCacheKey) -> list[DiskCacheKey]:
        """Return the keys of the other entries that exist for the id and ref of `cache_key`."""
        other_keys = [cache_key._replace(variant=variant) for variant in _VARIANTS if variant != cache_key.variant]
        return [other_key for other_key in other_keys if os.path.exists(self._get_path(other_key))]

    def make_freshness_check(self, cache_key: DiskCacheKey, body: bytes) -> Callable[[], bool]:
        """Return a function that checks, with one `stat`, that the entry at `cache_key` still contains `body`."""
        path = str(self._get_path(cache_key))
        stat_signature = read_stat_signature(path)
        cache_entry = self.load(cache_key, "")
        if cache_entry and cache_entry.body != body:  # Another client replaced the file before the `stat`.
            return lambda: False
        return lambda: read_stat_signature(path) == stat_signature

    def mark_access_denied(self, id: str) -> None:
        """Stop serving the entries of `id` to clients with this token, until the server authorizes a read again."""
        with self._log_errors():
            try:
                for variant in _VARIANTS:
                    path = self._get_denial_marker_path(DiskCacheKey(id, variant))
                    if not path.exists():
                        self._write_private_file(path, b"")
            except OSError:
                shutil.rmtree(self._get_profile_directory(id), ignore_errors=True)
                raise

    def delete(self, id: str) -> None:
        """Delete all cache entries of the profile `id`."""
        with self._log_errors():
            shutil.rmtree(self._get_profile_directory(id))

    def _write_private_file(self, path: Path, data: bytes) -> None:
        """Replace `path` atomically with a file that only its owner can read."""
        self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.parent.mkdir(mode=0o700, exist_ok=True)
        write_atomic(path, data, sync=False, private=True)

    @contextmanager
    def _log_errors(self) -> Iterator[None]:
        """Log and suppress filesystem errors, so that an unwritable directory does not fail a successful read."""
        try:
            yield
        except FileNotFoundError:
            pass  # There was nothing to delete, or another process deleted it first.
        except OSError as error:
            logger.warning("Cannot update the fallback directory %s: %s", self.directory, error)


def _hash_text(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:32]
