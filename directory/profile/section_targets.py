"""Resolving the names under `sections` to headings, with an error for each way in which that can fail.

A section is a heading and the text under it. `Block.scopes` is the path to a heading: the body of its file, each
enclosing section, and lastly its own section. A locked section is one that an ancestor lists under `sections.lock`.
"""

from collections.abc import Iterable
from typing import NamedTuple

from directory.profile.blocks import Block, Scope
from directory.profile.layout import Layout, SectionLock
from directory.profile.section_index import SectionIndex, filter_by_emoji
from directory.profile.section_keys import SectionNames
from directory.text.formatting import format_name_list, quote_for_message

_VERBS_BY_ACTION = {"replace": "replaces", "append": "appends to", "remove": "removes", "lock": "locks"}
_MAX_LISTED_SECTIONS = 8


class LayoutError(Exception):
    """A profile's changes to its inherited prompt (`sections`, `include` or `{{> name}}` lines) cannot be applied.

    `detail` is the message without its subject, such as `removes the section "A", which ...`. The caller prepends the
    profile id. `key` is the frontmatter key that causes the error.
    """

    def __init__(self, rule: str, detail: str, hint: str, key: str = "sections") -> None:
        super().__init__(detail)
        self.rule = rule
        self.detail = detail
        self.hint = hint
        self.key = key


class SectionEdit(NamedTuple):
    """One name under `replace`, `append` or `remove`, and the inherited heading that it matches."""

    action: str
    name: str
    target: Block

    @property
    def scope(self) -> Scope:
        return self.target.scopes[-1]

    def describe(self) -> str:
        """Return a phrase such as `replaces the section "Testing"`."""
        return _describe_action(self.action, self.name)


def _describe_action(action: str, name: str) -> str:
    return f"{_VERBS_BY_ACTION[action]} the section {quote_for_message(name)}"


def _format_names(names: Iterable[str]) -> str:
    return format_name_list([quote_for_message(name) for name in names])


def find_section(section_index: SectionIndex, action: str, section_name: str) -> Block:
    """Return the heading that `section_name` matches. Raise `LayoutError` unless there is exactly one."""
    matches = section_index.find_sections(section_name)
    if len(matches) == 1:
        return matches[0]
    change_description = _describe_action(action, section_name)
    if matches:
        unique_names = list(filter(None, map(section_index.get_unique_name, matches[:_MAX_LISTED_SECTIONS])))
        hint = f"write one of {_format_names(unique_names)}." if unique_names else "rename one of those headings."
        raise LayoutError("ambiguous-section", f"{change_description}, which matches {len(matches)} headings.", hint)
    detail = (
        f"{change_description}, which is not in {'its prompt' if action == 'lock' else 'the prompt that it inherits'}."
    )
    suggestions = section_index.suggest_names(section_name)
    if suggestions:
        detail += f" Did you mean {_format_names(suggestions)}?"
    elif section_index.headings:
        listed_names = map(section_index.describe_section, section_index.headings[:_MAX_LISTED_SECTIONS])
        ellipsis = ", …" if len(section_index.headings) > _MAX_LISTED_SECTIONS else "."
        detail += f" The sections are {', '.join(map(quote_for_message, listed_names))}{ellipsis}"
    raise LayoutError("unknown-section", detail, f"correct the name, or remove it from sections.{action}.")


def make_lock_error(change_description: str, lock: SectionLock, key: str = "sections") -> LayoutError:
    """Return the error for a change that `lock` forbids. `change_description` is a phrase such as `edits a section`."""
    detail = f'{change_description}, but "{lock.profile_id}" locks the section {quote_for_message(lock.name)}.'
    return LayoutError("locked-section", detail, f'remove that change, or the lock in "{lock.profile_id}".', key)


def resolve_edits(inherited_layout: Layout, sections: SectionNames) -> list[SectionEdit]:
    """Return the edits of `sections` to `inherited_layout`. Raise `LayoutError` if one is locked or two conflict."""
    edits_by_scope: dict[Scope, SectionEdit] = {}
    for action in ("replace", "append", "remove"):
        for name in sections.get(action, ()):
            edit = SectionEdit(action, name, find_section(inherited_layout.index, action, name))
            lock = inherited_layout.find_lock(edit.target.scopes)
            if lock:
                raise make_lock_error(edit.describe(), lock)
            first_edit = edits_by_scope.setdefault(edit.scope, edit)
            if first_edit.action != action:
                raise LayoutError(
                    "conflicting-sections", f"{first_edit.describe()} and {edit.describe()}.", "keep one."
                )
    for edit in edits_by_scope.values():
        for scope in edit.target.scopes[:-1]:
            outer_edit = edits_by_scope.get(scope)
            if outer_edit and outer_edit.action != "append" and not outer_edit.action == edit.action == "remove":
                detail = f"{outer_edit.describe()} and {edit.describe()}, which is inside it."
                raise LayoutError("conflicting-sections", detail, "keep one.")
    return list(edits_by_scope.values())


def find_local_section(body_index: SectionIndex, edit: SectionEdit) -> Block:
    """Return the heading of the section that supplies the text of `edit`. `body_index` indexes the profile's body.

    The body need not repeat the outer headings of a name such as `Review > Testing`.
    """
    outer_keys = {scope.key for scope in edit.target.scopes[:-1]}
    matches = [heading for heading in body_index.find_sections(edit.name) if heading.scopes[-1].key == edit.scope.key]
    matches = matches or body_index.list_matching_headings(edit.scope.key)
    # Prefer a heading whose enclosing headings all enclose the inherited section too.
    same_path_matches = [
        heading for heading in matches if all(scope.key in outer_keys for scope in heading.scopes[1:-1])
    ]
    matches = filter_by_emoji(same_path_matches or matches, edit.scope.title)
    if len(matches) == 1:
        return matches[0]
    if matches:
        detail = f"{edit.describe()}, but its body has {len(matches)} such headings."
        raise LayoutError("ambiguous-section", detail, "merge them, or rename one.")
    detail = f"{edit.describe()}, but its body has no such heading."
    suggestions = body_index.suggest_names(edit.name)
    if suggestions:
        detail += f" Did you mean {_format_names(suggestions)}?"
    heading = quote_for_message(f"{'#' * edit.scope.level} {edit.scope.title}")
    hint = f"add {heading} to the body, or remove the name from sections.{edit.action}."
    raise LayoutError("missing-section", detail, hint)
