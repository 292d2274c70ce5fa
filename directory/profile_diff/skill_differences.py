"""The differences between the skills that are available to two versions of a profile."""

import posixpath
import re
from collections.abc import Iterator

from directory.backends.skill_files import SKILL_FILE_NAME, SkillContents, SkillFile
from directory.profile.encoded_text import EncodedText
from directory.profile.fields import normalize_key
from directory.profile.parser import Document
from directory.profile.resolver import ResolvedProfile
from directory.profile_diff.differences import ChangeKind, Difference
from directory.reports.view import format_count
from directory.store.skill_set import ResolvedSkill, SkillSet
from directory.store.snapshot import Snapshot

_NO_SKILLS = SkillSet()
_MAX_DIFFED_BYTES = 256 * 1024
_SCRIPT_DIRECTORY_NAMES = frozenset({"scripts", "bin", "hooks"})
_SCRIPT_NAME = re.compile(
    r"(\.(py|sh|bash|zsh|fish|[cm]?[jt]sx?|rb|pl|php|lua|r|go|rs|swift|java|ps1|bat|cmd|exe|jar|wasm)|makefile)$", re.I
)
# The normalized frontmatter keys of a SKILL.md that pre-approve tools or run commands.
_GRANTING_KEYS = ("allowedtools", "hooks")
_INLINE_COMMAND = re.compile(r"^```!\n[^`]*|!`[^`]+`", re.MULTILINE)
"""A shell command in SKILL.md that Claude Code runs when it loads the skill."""


class SkillComparer:
    """Compares skills from `old_snapshot` to `new_snapshot`. Each pair of versions is compared once."""

    def __init__(self, old_snapshot: Snapshot, new_snapshot: Snapshot) -> None:
        self._old_snapshot = old_snapshot
        self._new_snapshot = new_snapshot
        # Git may convert line endings on checkout, so ignore them when comparing a commit with the working tree.
        self._ignores_line_endings = bool(old_snapshot.layers[0].commit) and new_snapshot.layers[0].writable
        self._differences_by_sets: dict[tuple[SkillSet, SkillSet, bool], list[Difference]] = {}
        self._differences_by_contents: dict[tuple[SkillContents | None, SkillContents | None], list[Difference]] = {}

    def compare_skills(self, old_profile: ResolvedProfile | None, new_profile: ResolvedProfile) -> list[Difference]:
        """Return the changes to the skills of `new_profile`.

        A removed skill is reported only if the `skills` key is unchanged. Adding an unchanged skill to that key, or
        removing a skill from it, is not reported here. `compare_profiles` reports such an edit as a changed setting.
        """
        old_set = self._old_snapshot.resolve_skills(old_profile) if old_profile else _NO_SKILLS
        new_set = self._new_snapshot.resolve_skills(new_profile)
        cache_key = (
            old_set,
            new_set,
            old_profile is not None and old_profile.settings.skills == new_profile.settings.skills,
        )
        if cache_key not in self._differences_by_sets:
            self._differences_by_sets[cache_key] = list(self._compare_sets(*cache_key))
        return self._differences_by_sets[cache_key]

    def _compare_sets(
        self, old_set: SkillSet, new_set: SkillSet, has_same_skills_setting: bool
    ) -> Iterator[Difference]:
        old_skills = {skill.name: skill for skill in (*old_set.skills, *old_set.broken_skills)}
        new_skills = {skill.name: skill for skill in (*new_set.skills, *new_set.broken_skills)}
        for skill_name in sorted(old_skills.keys() | new_skills.keys()):
            old_skill = old_skills.get(skill_name)
            new_skill = new_skills.get(skill_name)
            if not has_same_skills_setting:
                if new_skill is None:
                    continue
                old_skill = old_skill or self._old_snapshot.find_skill(skill_name)
            cache_key = (old_skill.contents if old_skill else None, new_skill.contents if new_skill else None)
            if cache_key not in self._differences_by_contents:
                self._differences_by_contents[cache_key] = list(
                    self._compare_versions(skill_name, old_skill, new_skill)
                )
            yield from self._differences_by_contents[cache_key]

    def _compare_versions(
        self, skill_name: str, old_skill: ResolvedSkill | None, new_skill: ResolvedSkill | None
    ) -> Iterator[Difference]:
        difference_key = f"skill {skill_name}"
        current_skill = new_skill or self._new_snapshot.find_skill(skill_name)
        if current_skill and current_skill.error:
            if not old_skill or str(old_skill.error) != str(current_skill.error):
                yield Difference(
                    "broken", difference_key, current_skill.make_error(current_skill.error).detail.removesuffix(".")
                )
        elif new_skill is None:
            yield Difference("skill", difference_key, f"the skill {skill_name} was removed")
        elif old_skill is None or old_skill.error:
            verb = "repaired" if old_skill else "added"
            for difference in _compare_files(skill_name, SkillContents(), new_skill.contents):
                if difference.key == f"{difference_key} {SKILL_FILE_NAME}":
                    summary = f"the skill {skill_name} was {verb}, with {format_count(len(new_skill.files), 'file')}"
                    yield difference._replace(key=difference_key, summary=summary)
                elif difference.kind == "script":
                    yield difference
        elif old_skill.contents.digest != new_skill.contents.digest:
            yield from _compare_files(skill_name, old_skill.contents, new_skill.contents, self._ignores_line_endings)


def _compare_files(
    skill_name: str, old_contents: SkillContents, new_contents: SkillContents, ignore_line_endings: bool = False
) -> Iterator[Difference]:
    old_files = {file.path: file for file in old_contents.files}
    new_files = {file.path: file for file in new_contents.files}
    old_fingerprints = {_get_file_fingerprint(file, ignore_line_endings) for file in old_contents.files}
    new_fingerprints = {_get_file_fingerprint(file, ignore_line_endings) for file in new_contents.files}
    changed_paths = {path for path, _, _ in old_fingerprints ^ new_fingerprints}
    if not changed_paths:
        return
    old_texts = _read_texts(old_contents, changed_paths)
    new_texts = _read_texts(new_contents, changed_paths)
    for path in sorted(changed_paths):
        old_file = old_files.get(path)
        new_file = new_files.get(path)
        old_text = old_texts.get(path, "")
        new_text = new_texts.get(path, "")
        change_kind: ChangeKind = "skill"
        if _is_script(old_file, old_text) or _is_script(new_file, new_text):
            change_kind = "script"
        elif path == SKILL_FILE_NAME:
            change_kind = _classify_skill_md_change(old_contents, new_contents)
        noun = "script " if change_kind == "script" and path != SKILL_FILE_NAME else ""
        summary = f"the skill {skill_name}: {noun}{path} {_describe_change(old_file, new_file)}"
        difference = Difference(change_kind, f"skill {skill_name} {path}", summary)
        if old_text is None or new_text is None:
            yield difference._replace(summary=f"{summary} (binary or over 256 KiB, so not shown)")
        else:
            yield difference._replace(before=(EncodedText(old_text),), after=(EncodedText(new_text),))


def _get_file_fingerprint(file: SkillFile, ignore_line_endings: bool) -> tuple[str, str, bool]:
    content_hash = file.hashes.normalized if ignore_line_endings else file.sha256
    return file.path, content_hash, file.is_executable


def _read_texts(contents: SkillContents, paths: set[str]) -> dict[str, str | None]:
    """Return the text of each file at one of `paths`, or None for one that is binary or too large for a diff."""
    texts: dict[str, str | None] = {}
    for file, data in contents.read_files():
        if file.path in paths:
            # Escape invalid UTF-8 instead of treating the file as binary. Otherwise one invalid byte would hide the
            # whole diff of a script.
            is_text = len(data) <= _MAX_DIFFED_BYTES and b"\0" not in data
            texts[file.path] = data.decode(errors="backslashreplace") if is_text else None
    return texts


def _is_script(file: SkillFile | None, text: str | None) -> bool:
    if file is None or file.path == SKILL_FILE_NAME:
        return False
    if file.is_executable or _SCRIPT_NAME.search(file.path) or (text or "").startswith("#!"):
        return True
    return not _SCRIPT_DIRECTORY_NAMES.isdisjoint(posixpath.dirname(file.path).split("/"))


def _classify_skill_md_change(old_contents: SkillContents, new_contents: SkillContents) -> ChangeKind:
    old_commands, old_grants = _list_commands_and_grants(old_contents)
    new_commands, new_grants = _list_commands_and_grants(new_contents)
    if old_commands != new_commands:
        return "script"
    return "wider" if new_grants and new_grants != old_grants else "skill"


def _list_commands_and_grants(contents: SkillContents) -> tuple[list[str], dict[str, object]]:
    """Return the inline commands of SKILL.md, and its keys that run or pre-approve commands."""
    document = contents.document
    if not isinstance(document, Document):
        return [], {}
    grants = {key: value for key, value in document.extra.items() if normalize_key(key) in _GRANTING_KEYS}
    return _INLINE_COMMAND.findall(str(document.body)), grants


def _describe_change(old_file: SkillFile | None, new_file: SkillFile | None) -> str:
    if old_file is None:
        return "was added"
    if new_file is None:
        return "was removed"
    descriptions = []
    if old_file.hashes.normalized != new_file.hashes.normalized:
        descriptions.append("changed")
    elif old_file.sha256 != new_file.sha256:
        descriptions.append("has different line endings")
    if old_file.is_executable != new_file.is_executable:
        descriptions.append("is now executable" if new_file.is_executable else "is no longer executable")
    return " and ".join(descriptions)
