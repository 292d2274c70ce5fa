"""Finding bundles: installed Python packages that supply profiles, prompts, skills and `harnesses.yaml`.

`harnesses.yaml` declares the programs that can run a profile. A bundle's files are read-only data, and its code is
never imported.
"""

import logging
import os
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from directory import config
from directory.errors import InvalidFileError

ENTRY_POINT_GROUP = "agent_directory.bundles"
HARNESSES_FILE = "harnesses.yaml"
DISABLE_BUNDLES_HINT = "or pass --no-bundles (DIRECTORY_NO_BUNDLES=1)"

_BUNDLE_CONTENT_NAMES = frozenset({"agents", "prompts", "skills", HARNESSES_FILE})

logger = logging.getLogger("directory.bundles")


class DuplicateRegistrationError(InvalidFileError, ValueError):
    """Two distributions register the same entry-point name or harness name."""


class InstalledBundle(NamedTuple):
    """A bundle's entry-point name, directory and distribution."""

    name: str
    root: Path
    distribution: str
    version: str


def find_bundles(is_enabled: bool = True) -> tuple[InstalledBundle, ...]:
    """Return the installed bundles, or () if `is_enabled` is False or `DIRECTORY_NO_BUNDLES` is set."""
    if not is_enabled or config.are_bundles_disabled():
        return ()
    return find_installed_bundles()


@cache  # `cache` does not store exceptions, so every call raises `DuplicateRegistrationError` again.
def find_installed_bundles() -> tuple[InstalledBundle, ...]:
    """Return all bundles sorted by name, so that the result does not depend on the installation order."""
    bundles_by_name: dict[str, InstalledBundle] = {}
    for bundle in sorted(map(_locate_bundle, entry_points(group=ENTRY_POINT_GROUP))):
        first_bundle = bundles_by_name.setdefault(bundle.name, bundle)
        if first_bundle is not bundle:
            raise DuplicateRegistrationError(
                f"{first_bundle.distribution} {first_bundle.version} and {bundle.distribution} {bundle.version} "
                f'both register the bundle "{bundle.name}".',
                hint=f"uninstall one of them, {DISABLE_BUNDLES_HINT}.",
            )
    if logger.isEnabledFor(logging.INFO):
        for bundle in bundles_by_name.values():
            content_names = sorted(_BUNDLE_CONTENT_NAMES.intersection(os.listdir(bundle.root)))
            logger.info("%s %s supplies %s", bundle.distribution, bundle.version, ", ".join(content_names) or "nothing")
    return tuple(bundles_by_name.values())


def _locate_bundle(entry_point: EntryPoint) -> InstalledBundle:
    assert entry_point.dist is not None
    metadata = entry_point.dist.metadata
    distribution_name = metadata["Name"]
    version = metadata["Version"]
    # `find_spec` imports the parents of a dotted name, so only the top-level package is looked up.
    package_name, *subpackage_names = entry_point.value.split(".")
    spec = find_spec(package_name) if package_name.isidentifier() else None
    if spec and spec.submodule_search_locations:
        for package_directory in spec.submodule_search_locations:
            root = Path(package_directory, *subpackage_names)
            if root.is_dir():
                return InstalledBundle(entry_point.name, root, distribution_name, version)
    raise InvalidFileError(
        f'{distribution_name} {version} registers the bundle "{entry_point.name}" as "{entry_point.value}", '
        "which is not an installed package.",
        hint=f"reinstall or uninstall {distribution_name}, {DISABLE_BUNDLES_HINT}.",
    )
