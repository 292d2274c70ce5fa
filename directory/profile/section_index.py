"""Looking up a section by its name, and finding the shortest name of a section.

A section is a heading and the text under it. Its name is the heading text, or a path such as `Review > Testing`. A key
(`SectionNameKey`) is a normalized name. `Block.scopes` lists the sections and bodies that enclose a heading.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from directory.profile.blocks import Block, Scope
from directory.profile.section_names import PATH_SEPARATOR, SectionNameKey, format_title, normalize_section_name
from directory.text.similarity import find_similar_words

_MAX_DUPLICATE_HEADINGS = 64
"""If more sections than this share a heading, they get no unique names, because finding those takes quadratic time."""


class SectionIndex:
    """The sections of a list of blocks, each represented by its heading."""

    def __init__(self, blocks: Iterable[Block]) -> None:
        self.headings = [block for block in blocks if block.is_heading]
        self._headings_by_key: dict[str, list[Block]] = {}
        for heading in self.headings:
            self._headings_by_key.setdefault(heading.scopes[-1].key[-1], []).append(heading)

    @cached_property
    def _headings_by_path_component(self) -> dict[str, list[Block]]:
        """Each component of a scope's key, mapped to the headings inside that scope.

        When many headings have the text `B`, a search for `A > B` uses this map to try only the headings under `A`.
        """
        headings: dict[str, list[Block]] = {}
        for heading in self.headings:
            for component in set().union(*(scope.key for scope in heading.scopes)):
                headings.setdefault(component, []).append(heading)
        return headings

    def list_matching_headings(self, name_key: SectionNameKey) -> list[Block]:
        """List the headings whose own text is `name_key`, wherever they are nested."""
        return [
            heading for heading in self._headings_by_key.get(name_key[-1], ()) if heading.scopes[-1].key == name_key
        ]

    def find_sections(self, section_name: str) -> list[Block]:
        """Return the heading of each section that `section_name` matches.

        In `A > B`, `A` is tried as the direct parent of `B`, then as any enclosing section, and then as the id of the
        profile or included file that contains `B`. The first interpretation that has a match is used.
        """
        name_key = normalize_section_name(section_name)
        candidates = self._headings_by_key.get(name_key[-1], [])
        if len(candidates) > _MAX_DUPLICATE_HEADINGS:
            candidates = min(
                [candidates, *(self._headings_by_path_component.get(component, []) for component in name_key[:-1])],
                key=len,
            )
        for allows_ids, allows_gaps in ((False, False), (False, True), (True, False), (True, True)):
            matches = []
            for heading in candidates:
                scope_keys = [scope.key for scope in heading.scopes if allows_ids or scope.kind == "section"]
                if _matches_path(name_key, scope_keys, allows_gaps):
                    matches.append(heading)
            if matches:
                return filter_by_emoji(matches, section_name)
        return []

    def get_unique_name(self, heading: Block) -> str | None:
        """Return the shortest name that matches only `heading`, or None if there is none."""
        if len(self._headings_by_key[heading.scopes[-1].key[-1]]) > _MAX_DUPLICATE_HEADINGS:
            return None
        for name in _generate_names(heading.scopes):
            if name and self.find_sections(name) == [heading]:
                return name
        return None

    def describe_section(self, heading: Block) -> str:
        """Return the unique name of `heading`, or else its text."""
        return self.get_unique_name(heading) or format_title(heading.scopes[-1].title)

    def suggest_names(self, section_name: str) -> list[str]:
        """Return the names of the sections whose headings are most similar to the last component of `section_name`."""
        similar_keys = find_similar_words(normalize_section_name(section_name)[-1], self._headings_by_key)
        headings = [heading for key in similar_keys for heading in self._headings_by_key[key][:3]]
        return list(dict.fromkeys(map(self.describe_section, headings)))


def filter_by_emoji(headings: list[Block], section_name: str) -> list[Block]:
    """Return the `headings` that match the emoji in `section_name`, as in `❌ Examples`. If none does, return all."""
    if len(headings) < 2:
        return headings
    name_key = normalize_section_name(section_name, keep_emoji=True)
    if name_key == normalize_section_name(section_name):
        return headings
    matches = []
    for heading in headings:
        scope_keys = [scope.key_with_emoji for scope in heading.scopes]
        if _matches_path(name_key, scope_keys, allows_gaps=True):
            matches.append(heading)
    return matches or headings


def _matches_path(name_key: SectionNameKey, scope_keys: Sequence[SectionNameKey], allows_gaps: bool) -> bool:
    """Return whether `name_key` is a suffix of `scope_keys`. With `allows_gaps`, it may omit any key but the last."""
    for index, scope_key in enumerate(reversed(scope_keys)):
        if name_key[-len(scope_key) :] == scope_key:
            name_key = name_key[: -len(scope_key)]
            if not name_key:
                return True
        elif index == 0 or not allows_gaps:
            return False
    return False


def _generate_names(scopes: Sequence[Scope]) -> Iterator[str]:
    """Yield the names of the last of `scopes`, shortest first.

    The names that consist only of headings precede the names that include the id of a profile or an included file.
    """
    section_titles = [format_title(scope.title) for scope in scopes if scope.kind == "section"]
    all_titles = [format_title(scope.title) for scope in scopes]
    for titles in (section_titles, all_titles):
        for length in range(1, len(titles) + 1):
            yield PATH_SEPARATOR.join(titles[-length:])
