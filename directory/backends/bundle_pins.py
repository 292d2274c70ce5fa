"""Comparing the bundles (Python packages of profiles) in `agent-directory.lock` with the installed ones."""

import hashlib
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from directory.backends.layers import Layer
from directory.backends.lock_file import LockedBundle
from directory.backends.resource_kinds import RESOURCE_KINDS
from directory.filesystem.walker import walk_directories


class BundleMismatch(NamedTuple):
    """A bundle in the lock file that differs from the installed one. `installed` is None if none is installed."""

    locked: LockedBundle
    installed: LockedBundle | None

    def describe_installed(self) -> str:
        """Return a phrase that describes the installed bundle, for an error message."""
        if self.installed is None:
            return "it is not installed"
        if self.installed.display_name == self.locked.display_name:
            return "the installed one has that version but different files"
        return f"{self.installed.display_name} is installed"


def pin_bundles(layers: Iterable[Layer]) -> dict[str, LockedBundle]:
    """Return the version and the content hash of each bundle among `layers`, by distribution (package) name."""
    layers_by_distribution: dict[str, list[Layer]] = {}
    for layer in layers:
        if layer.kind == "bundle" and layer.distribution:
            layers_by_distribution.setdefault(layer.distribution, []).append(layer)
    locked_bundles = {}
    for distribution, bundle_layers in sorted(layers_by_distribution.items()):
        content_hash = _hash_directories([layer.root for layer in bundle_layers])
        version = bundle_layers[0].version or ""
        locked_bundles[distribution] = LockedBundle(distribution=distribution, version=version, hash=content_hash)
    return locked_bundles


def find_bundle_mismatches(locked_bundles: Mapping[str, LockedBundle], layers: Iterable[Layer]) -> list[BundleMismatch]:
    """Return the `locked_bundles` that are missing from `layers`, or have another version or content there."""
    installed_bundles = pin_bundles(layer for layer in layers if layer.distribution in locked_bundles)
    return [
        BundleMismatch(locked_bundle, installed_bundles.get(distribution))
        for distribution, locked_bundle in locked_bundles.items()
        if installed_bundles.get(distribution) != locked_bundle
    ]


def _hash_directories(roots: Iterable[Path]) -> str:
    """Hash the profiles, prompts and skills under `roots`.

    Unlike a version, this detects edits to an editable install.
    """
    hasher = hashlib.sha256()
    for root in roots:
        for kind in RESOURCE_KINDS:
            for listing in walk_directories(str(root / kind.directory_name), should_enter=_is_hashed_entry):
                for entry in listing.entries:
                    if _is_hashed_entry(entry) and entry.is_file() and os.access(entry.path, os.R_OK):
                        data = Path(entry.path).read_bytes().replace(b"\r\n", b"\n")
                        hasher.update(os.fsencode(f"{kind.directory_name}/{listing.prefix}{entry.name}\0"))
                        hasher.update(hashlib.sha256(data).digest())
    return f"sha256:{hasher.hexdigest()}"


def _is_hashed_entry(entry: os.DirEntry[str]) -> bool:
    return not entry.name.startswith(".") and entry.name != "__pycache__"
