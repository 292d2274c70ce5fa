"""The rule for a shadow: a file that overrides a source's or bundle's file by having its id.

A source is a git repository whose files are copied into the project, and a bundle is an installed Python package of
profiles. A layer is one of the ordered root directories that are searched for an id. The layers of sources and bundles
are called shared layers here. A shadow must not drop a tool restriction, a policy rule or a locked section of the file
that it overrides.
"""

from collections.abc import Iterator
from functools import cache

from directory.backends.cached_file import CachedFile
from directory.backends.resource_kinds import AGENTS, PROMPTS, ResourceKind
from directory.lint.diagnostics import make_file_diagnostic
from directory.models.diagnostics import Diagnostic
from directory.policy.inheritance import load_policy
from directory.policy.strictness import enforces_policy
from directory.profile.inheritance import Settings
from directory.profile.resolver import ResolvedProfile, Resolver
from directory.profile.vendor_limits import find_vendor_limits
from directory.store.snapshot import Snapshot
from directory.text.formatting import format_name_list, quote_for_message
from directory.tools.matching import is_covered_by

_RULE = "weakening-shadow"
_SHARED_LAYER_KINDS = ("source", "bundle")


def check_shadows(snapshot: Snapshot) -> Iterator[Diagnostic]:
    """Yield an error for each shadow of a profile or a prompt file that weakens a restriction or drops a lock."""
    # Call `_list_ids_with_section_locks` only if a shadow exists, because it parses every profile in the shared layers.
    get_locking_ids = cache(lambda: _list_ids_with_section_locks(snapshot))
    for kind in (AGENTS, PROMPTS):
        for id in _list_shared_ids(snapshot, kind):
            files = _list_files_by_depth(snapshot, kind, id)
            shared_depths = [depth for depth, file in enumerate(files) if file.layer.kind in _SHARED_LAYER_KINDS]
            for depth, shadow_file in enumerate(files):
                shadowed_depth = next((shared_depth for shared_depth in shared_depths if shared_depth > depth), None)
                if shadowed_depth is None:
                    break
                resolver_with_shadow = _create_resolver(snapshot, kind, id, depth)
                resolver_without_shadow = _create_resolver(snapshot, kind, id, shadowed_depth)
                lost_restrictions = _list_lost_restrictions(
                    resolver_without_shadow, resolver_with_shadow, id if kind is AGENTS else None, get_locking_ids()
                )
                if lost_restrictions:
                    yield _make_error(id, shadow_file, files[shadowed_depth], lost_restrictions)


def _list_shared_ids(snapshot: Snapshot, kind: ResourceKind) -> list[str]:
    ids: set[str] = set()
    for directory in snapshot.list_directories(kind):
        if directory.layer.kind in _SHARED_LAYER_KINDS:
            ids.update(directory.files_by_id)
    return sorted(ids)


def _list_ids_with_section_locks(snapshot: Snapshot) -> list[str]:
    """Return the ids of the profiles in sources and bundles that lock a section.

    The locked text may come from an ancestor or an included prompt file, so a shadow of any id can change that text.
    """
    ids = set()
    for directory in snapshot.list_directories(AGENTS):
        if directory.layer.kind in _SHARED_LAYER_KINDS:
            files = directory.files_by_id
            ids |= {id for id, file in files.items() if file.values.get("sections", {}).get("lock")}
    return sorted(ids)


def _list_files_by_depth(snapshot: Snapshot, kind: ResourceKind, id: str) -> list[CachedFile]:
    """Return the file of `id` in each layer that has one, from the highest layer down."""
    files: list[CachedFile] = []
    while file := snapshot.find_file(kind, id, len(files)):
        files.append(file)
    return files


def _create_resolver(snapshot: Snapshot, kind: ResourceKind, id: str, skipped_layer_count: int) -> Resolver:
    """Return a resolver that ignores the files of `id` in the highest `skipped_layer_count` layers that have it."""

    def find_file(file_kind: ResourceKind, file_id: str, depth: int) -> CachedFile | None:
        if file_kind is kind and file_id == id:
            depth += skipped_layer_count
        return snapshot.find_file(file_kind, file_id, depth)

    return Resolver(
        lambda file_id, depth: find_file(AGENTS, file_id, depth),
        lambda file_id, depth: find_file(PROMPTS, file_id, depth),
    )


def _list_lost_restrictions(
    old_resolver: Resolver, new_resolver: Resolver, profile_id: str | None, locking_ids: list[str]
) -> list[str]:
    """Describe the restrictions that `old_resolver` resolves and `new_resolver` does not.

    Tool restrictions and policies are compared only for the profile `profile_id`. Section locks are compared for that
    profile and for each of `locking_ids`.
    """
    lost_restrictions = []
    for id in filter(None, dict.fromkeys([profile_id, *locking_ids])):
        old_profile = old_resolver.resolve(id)
        new_profile = new_resolver.resolve(id)
        if old_profile is None or new_profile is None or new_profile.error:  # Other rules report these errors.
            continue
        if id == profile_id:
            lost_restrictions += _list_weakened_settings(old_profile.settings, new_profile.settings)
        lost_restrictions += _list_lost_locks(old_profile, new_profile)
    return list(dict.fromkeys(lost_restrictions))


def _list_weakened_settings(old_settings: Settings, new_settings: Settings) -> list[str]:
    lost_restrictions = [f'the policy of "{id}"' for id in _list_weakened_policies(old_settings, new_settings)]
    denials = _list_lost_denials(old_settings, new_settings)
    if denials:
        lost_restrictions.append(f"the denial of {format_name_list(denials)}")
    if old_settings.tools is not None:
        new_tools = ["*"] if new_settings.tools is None else new_settings.tools
        added_tools = [
            name for name in new_tools if name not in old_settings.tools and not is_covered_by(name, old_settings.tools)
        ]
        if added_tools:
            lost_restrictions.append(_describe_widened_list("tools", added_tools))
    old_functions = (old_settings.functions_policy or {}).get("allow", ["*"])
    new_functions = (new_settings.functions_policy or {}).get("allow", ["*"])
    added_functions = [pattern for pattern in new_functions if not _is_function_covered(pattern, old_functions)]
    if added_functions:
        lost_restrictions.append(_describe_widened_list("functions_policy.allow", added_functions))
    return lost_restrictions


def _describe_widened_list(key: str, added_entries: list[str]) -> str:
    if "*" in added_entries:
        return f"the list `{key}`"
    return f"the limit of `{key}`, which lacks {format_name_list(added_entries)}"


def _list_weakened_policies(old_settings: Settings, new_settings: Settings) -> list[str]:
    """Return the id of each profile whose policy in `old_settings` has a rule that `new_settings` does not enforce."""
    new_policy_values = [policy_value for _, policy_value in new_settings.policies]
    new_policies = list(filter(None, (load_policy(id, policy_value) for id, policy_value in new_settings.policies)))
    weakened_ids = []
    for id, policy_value in old_settings.policies:
        policy = load_policy(id, policy_value)
        if policy_value not in new_policy_values and (policy is None or not enforces_policy(new_policies, policy)):
            weakened_ids.append(id)
    return weakened_ids


def _list_lost_denials(old_settings: Settings, new_settings: Settings) -> list[str]:
    new_denials = _list_denied_tools(new_settings)
    denials = [name for name in _list_denied_tools(old_settings) if not is_covered_by(name, new_denials)]
    new_function_denials = (new_settings.functions_policy or {}).get("deny", [])
    for pattern in (old_settings.functions_policy or {}).get("deny", []):
        if not _is_function_covered(pattern, new_function_denials):
            denials.append(pattern)
    return denials


def _list_denied_tools(settings: Settings) -> list[str]:
    """Return `disallowed_tools`, and the tools that a vendor's key such as `permission` or `readonly` denies."""
    vendor_denials = [name for names in find_vendor_limits(settings.extra).values() for name in names]
    return list(dict.fromkeys([*settings.disallowed_tools, *vendor_denials]))


def _is_function_covered(pattern: str, covering_patterns: list[str]) -> bool:
    """Return True if one of `covering_patterns` is `pattern`, or is a prefix of it followed by `*`."""
    return any(
        pattern == covering_pattern or (covering_pattern.endswith("*") and pattern.startswith(covering_pattern[:-1]))
        for covering_pattern in covering_patterns
    )


def _list_lost_locks(old_profile: ResolvedProfile, new_profile: ResolvedProfile) -> list[str]:
    """Describe each lock of `old_profile` that `new_profile` does not have with the same text and variable values."""
    new_texts = {lock.text for lock in new_profile.locks}
    lost_restrictions = []
    for lock in old_profile.locks:
        variable_names = lock.variables & old_profile.settings.variables.keys()
        has_same_values = all(
            new_profile.settings.variables.get(name) == old_profile.settings.variables[name] for name in variable_names
        )
        if lock.text not in new_texts or not has_same_values:
            lost_restrictions.append(f'the section {quote_for_message(lock.name)} as "{lock.profile_id}" locks it')
    return lost_restrictions


def _make_error(
    id: str, shadow_file: CachedFile, shadowed_file: CachedFile, lost_restrictions: list[str]
) -> Diagnostic:
    message = (
        f"this shadows {shadowed_file.display_path} of the {shadowed_file.layer.kind} "
        f"{shadowed_file.layer.distribution}, and drops {format_name_list(lost_restrictions, 5)}"
    )
    if shadow_file.layer.source:
        hint = f"correct it in the source {shadow_file.layer.distribution}"
    elif shadow_file.values.get("extends") == id:
        hint = "keep that restriction, or use another id for the less restricted profile"
    elif shadow_file.kind is AGENTS:
        hint = f"write `extends: {id}` and only your changes"
    else:
        hint = "keep the locked text as it is, or delete this file"
    return make_file_diagnostic(_RULE, shadow_file, f"{message}; {hint}")
