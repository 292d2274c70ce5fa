"""Resolving profiles without the user layer, so that a project's exports contain no personal text.

A layer is a root directory that profiles come from. The user layer has one person's own profiles and overrides.
"""

from functools import partial

from directory.backends.cached_file import CachedFile
from directory.backends.resource_kinds import AGENTS, PROMPTS, ResourceKind
from directory.profile.resolver import Resolver
from directory.store.snapshot import Snapshot


def create_shared_resolver(snapshot: Snapshot) -> Resolver:
    """Return a resolver over every layer except the user's, so that every clone of the project gets the same result."""
    resolver = Resolver(
        partial(_find_file_without_user_layer, snapshot, AGENTS),
        partial(_find_file_without_user_layer, snapshot, PROMPTS),
    )
    # Under a release label, such as `production`, each profile is a stored copy that is already resolved. The files of
    # its ancestors are not available, so add the resolved profiles to the resolver's cache.
    if snapshot.layers[0].label:
        for resolved in filter(None, map(snapshot.resolve, snapshot.get_ids(AGENTS))):
            resolver.cache_profile(resolved)
    return resolver


def _find_file_without_user_layer(snapshot: Snapshot, kind: ResourceKind, id: str, depth: int = 0) -> CachedFile | None:
    """Return `snapshot.find_file(kind, id, depth)` as it would be with no user layer.

    `depth` is the number of matching files to skip, starting from the highest layer.
    """
    layer_depth = 0
    while file := snapshot.find_file(kind, id, layer_depth):
        if file.layer.kind != "user":
            if depth == 0:
                return file
            depth -= 1
        layer_depth += 1
    return None
