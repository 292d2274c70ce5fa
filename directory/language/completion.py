"""Completion of YAML keys, and of the names of profiles, fragments, skills, tools, variables and sections.

A fragment is a system prompt that a profile includes.
"""

import re
from collections.abc import Collection, Set
from itertools import islice
from typing import NamedTuple

from directory.backends.resource_kinds import AGENTS, EVALS, PROMPTS
from directory.language.context import FileContext
from directory.language.names import get_key_descriptions, list_valid_names, make_name_edit
from directory.language.outline import Outline, Span, Symbol, SymbolKind, TextEdit
from directory.profile.fields import get_canonical_key

MAX_COMPLETION_ITEMS = 100

_CURSOR_MARKER = "\ue000"
"""A character that is inserted at the cursor, so that the scanner finds a token there even if nothing is typed."""
_UNCLOSED_PLACEHOLDER = re.compile(r"\{\{(>[ \t]*)?([^{}>]*)\Z")
_PLACEHOLDER_END = re.compile(r"([^{}\r\n]*?)[ \t]*\}\}")
_HEADING_BEFORE_CURSOR = re.compile(r" {0,3}#{1,6}[ \t]+(.*)")


class CompletionItem(NamedTuple):
    label: str
    kind: SymbolKind
    edit: TextEdit
    description: str = ""


class Completions(NamedTuple):
    items: list[CompletionItem]
    is_truncated: bool = False
    """Whether the list exceeded `MAX_COMPLETION_ITEMS`, so the editor must request it after each keystroke."""


def list_completions(context: FileContext, offset: int) -> Completions:
    """Return the completions for a cursor at `offset`."""
    outline = context.outline
    yaml_span = outline.yaml_span
    is_at_end_of_unclosed_yaml = offset == yaml_span.end == yaml_span.body_offset > 0 or context.file.kind is EVALS
    if yaml_span.start <= offset < yaml_span.end or is_at_end_of_unclosed_yaml:
        return _complete_yaml(context, offset)
    if offset >= yaml_span.body_offset and context.file.kind in (AGENTS, PROMPTS):
        return _complete_body(context, offset)
    return Completions([])


def _complete_yaml(context: FileContext, offset: int) -> Completions:
    text = context.outline.text
    marked_outline = Outline(context.file.kind, text[:offset] + _CURSOR_MARKER + text[offset:])
    symbols = marked_outline.yaml_symbols
    symbol = next((candidate for candidate in symbols if candidate.span.start <= offset < candidate.span.end), None)
    if symbol is None or symbol.token is None:
        return Completions([])
    token = symbol.token._replace(end=symbol.token.end - 1)
    siblings = [candidate for candidate in symbols if candidate.path == symbol.path and candidate is not symbol]
    symbol = symbol._replace(span=Span(symbol.span.start, symbol.span.end - 1), token=token)
    prefix = text[symbol.span.start : offset]

    line_start = context.outline.get_line_span(context.outline.get_line_number(offset)).start
    starts_line = not text[line_start : token.start].strip(" -")
    is_in_list = token.role == "item" and (token.is_in_flow or context.file.kind is not EVALS)
    if token.role != "key" and (is_in_list or not starts_line):
        names = [name for name in list_valid_names(context, symbol) if _CURSOR_MARKER not in name]
        if symbol.kind in ("profile", "fragment", "skill"):
            names.sort()
        used_names = {sibling.name for sibling in siblings} if context.file.kind is AGENTS else set()
        suggested_names, is_truncated = _filter_names(names, prefix, used_names)
        items = [
            CompletionItem(name, symbol.kind, make_name_edit(context.outline, symbol, name)) for name in suggested_names
        ]
        return Completions(items, is_truncated)

    # Complete a key. A word at the start of a line counts as a key, even if no colon follows it yet.
    kind: SymbolKind = "key"
    descriptions = get_key_descriptions(context.file.kind, symbol.path)
    if symbol.path in (("variables",), ("cases", "variables"), ("skip",)):
        kind = "case" if symbol.path == ("skip",) else "variable"
        descriptions = dict.fromkeys(list_valid_names(context, symbol._replace(kind=kind)), "")
    used_names = set()
    if context.file.kind is not EVALS or not symbol.path:
        used_names = {get_canonical_key(sibling.name) or sibling.name for sibling in siblings}
    suggested_names, is_truncated = _filter_names(descriptions, prefix, used_names)
    suffix = "" if text[symbol.span.end :].lstrip(" \"'").startswith(":") else ": "
    items = []
    for name in suggested_names:
        edit = make_name_edit(context.outline, symbol, name)
        items.append(CompletionItem(name, kind, edit._replace(text=edit.text + suffix), descriptions[name]))
    return Completions(items, is_truncated)


def _complete_body(context: FileContext, offset: int) -> Completions:
    text = context.outline.text
    line_span = context.outline.get_line_span(context.outline.get_line_number(offset))
    placeholder = _UNCLOSED_PLACEHOLDER.search(text, line_span.start, offset)
    heading = _HEADING_BEFORE_CURSOR.fullmatch(text, line_span.start, offset)
    suffix = ""
    if placeholder:
        closing_braces = _PLACEHOLDER_END.match(text, offset)
        span = Span(placeholder.start(2), max(closing_braces.end(1), offset) if closing_braces else offset)
        symbol = Symbol("fragment" if placeholder[1] else "variable", placeholder[2], span)
        suffix = "" if closing_braces else "}}"
    elif heading:
        symbol = Symbol("heading", heading[1], Span(heading.start(1), line_span.end))
    else:
        return Completions([])
    if symbol.kind == "fragment" and context.file.kind is not AGENTS:  # A fragment cannot include another.
        return Completions([])
    suggested_names, is_truncated = _filter_names(list_valid_names(context, symbol), symbol.name.strip(), set())
    items = [CompletionItem(name, symbol.kind, TextEdit(symbol.span, name + suffix)) for name in suggested_names]
    return Completions(items, is_truncated)


def _filter_names(names: Collection[str], prefix: str, excluded_names: Set[str]) -> tuple[list[str], bool]:
    """Return the `names` to suggest, without `excluded_names`, and whether the list is truncated.

    `prefix` is used only if there are too many names, because the editor filters a complete list itself.
    """
    candidates = [name for name in dict.fromkeys(names) if name not in excluded_names]
    if len(candidates) <= MAX_COMPLETION_ITEMS:
        return candidates, False
    prefix = prefix.lower()
    matches = list(islice((name for name in candidates if name.lower().startswith(prefix)), MAX_COMPLETION_ITEMS))
    other_matches = (name for name in candidates if name.lower().find(prefix) > 0)
    return [*matches, *islice(other_matches, MAX_COMPLETION_ITEMS - len(matches))], True
