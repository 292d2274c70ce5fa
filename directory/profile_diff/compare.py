"""Comparing the resolved profiles of two snapshots. A difference that several profiles share is one change.

A snapshot is a read-only view of the working tree, a git commit or a label (a name, such as `production`, for a set of
released profiles). A mode preamble is the system prompt `ask` or `agent`, which is put before a profile's prompt on
request.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple, get_args

from directory.backends.resource_kinds import AGENTS, PROMPTS
from directory.models.base import Mode, OmitIfEmpty, WireModel
from directory.profile.encoded_text import EncodedText
from directory.profile.parser import Document
from directory.profile.resolver import ResolvedProfile
from directory.profile_diff.differences import ChangeKind, Difference, compare_profiles, describe_new_profile
from directory.profile_diff.skill_differences import SkillComparer
from directory.store.snapshot import Snapshot
from directory.text.diff import format_diff
from directory.text.secret_scanner import redact_secrets

_KIND_ORDER = get_args(ChangeKind)
_ATTENTION_KINDS = ("script", "broken", "wider", "model", "policy")


class ProfileChange(WireModel):
    """One difference.

    `profiles` are the ids in which it originates, and `reaches` their descendants that inherit it.
    """

    kind: ChangeKind
    attention: bool
    """Whether a reviewer should read it first, as for a broken profile or a new permission."""
    key: str
    summary: str
    profiles: list[str]
    reaches: list[str]
    diff: OmitIfEmpty[str] = ""


class _BrokenProfile(NamedTuple):
    cause: str


_ProfileVersion = ResolvedProfile | _BrokenProfile | None


def compare_snapshots(before: Snapshot, after: Snapshot, ids: Iterable[str] | None = None) -> list[ProfileChange]:
    """Return the changes from `before` to `after` in the profiles `ids`, or in all profiles if `ids` is None.

    The changes that have `attention` set come first.
    """
    has_label = bool(before.layers[0].label or after.layers[0].label)
    ids_by_difference: dict[Difference, list[str]] = defaultdict(list)
    skill_comparer = SkillComparer(before, after)
    for id in sorted(_list_compared_ids(before, after) if ids is None else ids):
        if has_label:
            for difference in _compare_mode_preambles(before, after, id):
                ids_by_difference[difference].append(id)
        old_version = _get_profile_version(before, id)
        new_version = _get_profile_version(after, id)
        differences = list(_compare_profile_versions(old_version, new_version))
        if isinstance(new_version, ResolvedProfile):
            differences += skill_comparer.compare_skills(
                old_version if isinstance(old_version, ResolvedProfile) else None, new_version
            )
        for difference in differences:
            ids_by_difference[difference].append(id)
    reported_keys = {difference.key for difference in ids_by_difference}
    for difference in () if has_label else _compare_system_prompts(before, after):
        if difference.key not in reported_keys:
            ids_by_difference[difference] = []
    changes = [_build_change(difference, ids, after) for difference, ids in ids_by_difference.items()]
    return sorted(changes, key=lambda change: (_KIND_ORDER.index(change.kind), -len(change.reaches)))


def collect_affected_ids(changes: Iterable[ProfileChange]) -> set[str]:
    """Return the ids of the profiles in which `changes` originate, and of the descendants that inherit them."""
    return {id for change in changes for id in (*change.profiles, *change.reaches)}


def _list_compared_ids(before: Snapshot, after: Snapshot) -> set[str]:
    """Return the profile ids of both snapshots.

    If one snapshot is a label, omit each profile that the label lacks and that is built in or comes from an installed
    package.
    """
    ids = before.get_ids(AGENTS) | after.get_ids(AGENTS)
    for label_snapshot, other_snapshot in ((before, after), (after, before)):
        if not label_snapshot.layers[0].label:
            continue
        for id in ids - label_snapshot.get_ids(AGENTS):
            file = other_snapshot.find_file(AGENTS, id)
            if file and file.layer.kind in ("builtin", "bundle"):
                ids.discard(id)
    return ids


def _compare_mode_preambles(before: Snapshot, after: Snapshot, id: str) -> Iterator[Difference]:
    """Yield a difference for each mode preamble of the profile `id` that changed.

    A label's snapshot has a separate copy of the mode preambles for each profile id. It has no other system prompts.
    """
    if not (before.find_file(AGENTS, id) and after.find_file(AGENTS, id)):
        return
    for mode in get_args(Mode):
        old_texts, new_texts = (_get_mode_preamble_texts(snapshot, id, mode) for snapshot in (before, after))
        if old_texts != new_texts:
            yield Difference("prompt", f"mode {mode}", f"the mode {mode} changed", old_texts, new_texts)


def _get_mode_preamble_texts(snapshot: Snapshot, id: str, mode: str) -> tuple[EncodedText, ...]:
    mode_entry = snapshot.get_mode_preamble_entry(id, mode)
    if mode_entry and isinstance(mode_entry.content.document, Document):
        return (mode_entry.content.document.body,)
    return ()


def _get_profile_version(snapshot: Snapshot, id: str) -> _ProfileVersion:
    """Return the profile `id`, the reason why it cannot run, or None if it does not exist."""
    resolved = snapshot.resolve(id)
    if resolved:
        return _BrokenProfile(resolved.error.message) if resolved.error else resolved
    profile_entry = snapshot.get_entry(AGENTS, id)
    if profile_entry and profile_entry.is_listed:
        return _BrokenProfile(f"{profile_entry.file.display_path}: {profile_entry.content.document}")
    return None


def _compare_profile_versions(old_version: _ProfileVersion, new_version: _ProfileVersion) -> Iterator[Difference]:
    if isinstance(old_version, ResolvedProfile) and isinstance(new_version, ResolvedProfile):
        yield from compare_profiles(old_version, new_version)
    elif isinstance(new_version, ResolvedProfile):
        yield from describe_new_profile(new_version, "added" if old_version is None else "repaired")
    elif old_version == new_version:
        return
    elif new_version is None:
        yield Difference("removed", "profile", "removed")
    else:
        yield Difference("broken", "chain", f"cannot run: {new_version.cause}")


def _compare_system_prompts(before: Snapshot, after: Snapshot) -> Iterator[Difference]:
    """Yield the changed files under prompts/. A mode preamble affects agents even if no profile includes it."""
    for id in sorted(before.get_ids(PROMPTS) | after.get_ids(PROMPTS)):
        old_texts = _get_prompt_texts(before, id)
        new_texts = _get_prompt_texts(after, id)
        if old_texts == new_texts:
            continue
        if not old_texts:
            verb = "was added"
        elif not new_texts:
            verb = "was removed, or is invalid"
        else:
            verb = "changed"
        yield Difference("prompt", f"fragment {id}", f"the system prompt {id} {verb}", old_texts, new_texts)


def _get_prompt_texts(snapshot: Snapshot, id: str) -> tuple[EncodedText, ...]:
    """Return the body of the system prompt `id`, or an empty tuple if it is missing or invalid."""
    file = snapshot.find_file(PROMPTS, id)
    if file and isinstance(file.document, Document):
        return (file.document.body,)
    return ()


def _build_change(difference: Difference, ids: list[str], snapshot: Snapshot) -> ProfileChange:
    affected_ids = set(ids)
    origin_ids = _find_origin_ids(affected_ids, snapshot)
    old_text = redact_secrets("\n\n".join(map(str, difference.before)))
    new_text = redact_secrets("\n\n".join(map(str, difference.after)))
    return ProfileChange(
        kind=difference.kind,
        attention=difference.kind in _ATTENTION_KINDS,
        key=redact_secrets(difference.key),
        summary=redact_secrets(difference.summary),
        profiles=sorted(origin_ids),
        reaches=sorted(affected_ids - origin_ids),
        diff=format_diff(old_text, new_text, "before", "after"),
    )


def _find_origin_ids(ids: set[str], snapshot: Snapshot) -> set[str]:
    """Return the `ids` whose parent is not in `ids`, or all of `ids` if they form a cycle."""
    origin_ids = set()
    for id in ids:
        file = snapshot.find_file(AGENTS, id)
        parent_id = file.values.get("extends") if file else None
        if parent_id == id or parent_id not in ids:
            origin_ids.add(id)
    return origin_ids if origin_ids else ids
