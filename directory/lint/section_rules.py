"""The rules for inherited headings that a profile repeats, and for `{{> fragment}}` markers that have no effect.

A fragment is a shared prompt file that a profile lists under `include`. Its marker is the line where it is inserted.
"""

from collections.abc import Iterator
from functools import cache

from directory.backends.resource_kinds import PROMPTS
from directory.lint.diagnostics import make_file_diagnostic
from directory.lint.inheritance_rules import find_profile_file
from directory.models.diagnostics import Diagnostic
from directory.profile.blocks import Block
from directory.profile.encoded_text import EncodedText
from directory.profile.headings import find_structural_lines, list_possible_heading_titles
from directory.profile.ids import normalize_id
from directory.profile.resolver import ResolvedProfile
from directory.profile.section_index import SectionIndex
from directory.profile.section_names import SectionNameKey, normalize_section_name
from directory.store.recording_view import FileLookup
from directory.text.formatting import quote_for_message

_MAX_DIAGNOSTICS_PER_FILE = 20


class HeadingRule:
    """Finds the headings that a profile repeats from its inherited prompt."""

    def __init__(self) -> None:
        self._normalize_name = cache(normalize_section_name)
        self._keys_by_text: dict[bytes, frozenset[SectionNameKey] | None] = {}

    def check_profile(self, file_lookup: FileLookup, profile: ResolvedProfile) -> Iterator[Diagnostic]:
        """Yield a diagnostic for each heading in the body of `profile` that its inherited prompt also has."""
        parent = profile.parent
        if parent is None or not self._may_repeat_heading(profile, parent):
            return
        file = find_profile_file(file_lookup, profile.id)
        if not file.layer.writable:
            return
        for heading, inherited_heading in _find_repeated_headings(profile, parent):
            section_name = parent.layout.index.describe_section(inherited_heading)
            inherited_segment = inherited_heading.source.segment
            lock = parent.layout.find_lock(inherited_heading.scopes)
            hint = "to override that section, list it under sections.replace or sections.append"
            if lock:
                hint = f'"{lock.profile_id}" locks it, so rename or remove this one'
            quoted_name = quote_for_message(section_name)
            message = f'the prompt has {quoted_name} twice, here and from "{inherited_segment.id}"; {hint}'
            line = profile.document.body_line + profile.document.body.utf8.count(b"\n", 0, heading.start)
            yield make_file_diagnostic("repeated-heading", file, message, line=line, subject=section_name)

    def _may_repeat_heading(self, profile: ResolvedProfile, parent: ResolvedProfile) -> bool:
        """Return False if the body of `profile` certainly has no heading that the prompt of `parent` has.

        This test excludes most profiles without building their `layout`, which takes longer than all other lint rules.
        """
        local_keys = self._get_possible_heading_keys(profile.document.body)
        if local_keys is None:
            return True
        if not local_keys:
            return False
        for segment in parent.segments:
            inherited_keys = self._get_possible_heading_keys(segment.text)
            if inherited_keys is None or not local_keys.isdisjoint(inherited_keys):
                return True
        return False

    def _get_possible_heading_keys(self, text: EncodedText) -> frozenset[SectionNameKey] | None:
        """Return a superset of the normalized headings in `text`, or None if only a full parse can find them."""
        if text.utf8 not in self._keys_by_text:
            titles = list_possible_heading_titles(text.utf8)
            self._keys_by_text[text.utf8] = None if titles is None else frozenset(map(self._normalize_name, titles))
        return self._keys_by_text[text.utf8]


def check_repeated_headings(file_lookup: FileLookup, profiles: list[ResolvedProfile]) -> Iterator[Diagnostic]:
    """Yield the diagnostics of `HeadingRule` for `profiles`."""
    rule = HeadingRule()
    for profile in profiles:
        yield from rule.check_profile(file_lookup, profile)


def check_fragment_markers(file_lookup: FileLookup, profiles: list[ResolvedProfile]) -> Iterator[Diagnostic]:
    """Yield a diagnostic for each `{{> name}}` line that names an existing fragment that `include` omits."""
    for profile in profiles:
        body = profile.document.body.utf8
        if b"{{>" not in body:
            continue
        file = find_profile_file(file_lookup, profile.id)
        skipped_ids = set(profile.document.values.get("include", ()))
        for structural_line in find_structural_lines(body):
            fragment_id = normalize_id(structural_line.title)
            if (
                structural_line.level
                or fragment_id in skipped_ids
                or not file.layer.writable
                or not file_lookup.find_file(PROMPTS, fragment_id)
            ):
                continue
            skipped_ids.add(fragment_id)
            message = (
                f'this marker is served as literal text; to place the fragment here, list "{fragment_id}" under include'
            )
            line = profile.document.body_line + body.count(b"\n", 0, structural_line.start)
            yield make_file_diagnostic("unlisted-fragment", file, message, line=line, subject=fragment_id)


def _find_repeated_headings(profile: ResolvedProfile, parent: ResolvedProfile) -> list[tuple[Block, Block]]:
    """Pair each heading that `profile` adds with the inherited heading that it repeats in the resolved prompt.

    `Deploy > Steps` does not repeat `Review > Steps`, and the headings under a repeated one are not reported again.
    """
    added_headings = []
    inherited_headings = []
    for heading in profile.layout.index.headings:
        if heading.source.segment.text is not profile.document.body:
            inherited_headings.append(heading)
        elif heading.action is None:
            added_headings.append(heading)
    inherited_scopes = {heading.scopes[-1] for heading in parent.layout.index.headings}
    inherited_index = SectionIndex(heading for heading in inherited_headings if heading.scopes[-1] in inherited_scopes)
    heading_pairs = []
    for heading in added_headings:
        # A level-1 heading is usually the document's title, so a heading directly under it is not treated as nested.
        is_nested = any(scope.level > 1 for scope in heading.scopes[:-1])
        matching_headings = [] if is_nested else inherited_index.list_matching_headings(heading.scopes[-1].key)
        if matching_headings:
            heading_pairs.append((heading, matching_headings[0]))
        if len(heading_pairs) == _MAX_DIAGNOSTICS_PER_FILE:
            break
    return heading_pairs
