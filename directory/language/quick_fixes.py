"""The edits that resolve a problem: those of `check --fix`, and the replacement of a name by a similar one."""

import re
from typing import NamedTuple

from directory.backends.resource_kinds import AGENTS, PROMPTS
from directory.language.context import FileContext
from directory.language.names import list_valid_names, make_name_edit
from directory.language.outline import Span, Symbol, TextEdit
from directory.language.problems import Problem
from directory.lint.fixes import apply_fixes, is_fixable
from directory.profile.fields import suggest_key
from directory.profile.parser import Document
from directory.text.diff import get_common_prefix_length
from directory.text.formatting import quote_for_message
from directory.text.similarity import find_similar_words

_UNKNOWN_NAME_RULES = ("unknown-parent", "unknown-include", "unknown-skill", "unknown-skip", "case-variable")
_SUGGESTION_PATTERN = re.compile(
    r"""did you mean (?:the variable )?(?:"([^"]+)"|`([^`]+)`|([^\s?]+))\?""", re.IGNORECASE
)


class QuickFix(NamedTuple):
    title: str
    edit: TextEdit


def list_quick_fixes(context: FileContext, problem: Problem) -> list[QuickFix]:
    """Return the fixes for `problem`, the most likely first."""
    document = context.file.document
    if isinstance(document, Document) and is_fixable(document, problem.diagnostic):
        fix = make_quoting_fix(context)
        return [fix] if fix else []
    symbol = problem.symbol
    if symbol is None:
        return []
    return [
        QuickFix(f"Change to {quote_for_message(name)}", make_name_edit(context.outline, symbol, name))
        for name in _suggest_names(context, problem, symbol)
        if name != symbol.name
    ]


def make_quoting_fix(context: FileContext) -> QuickFix | None:
    """Return the change that `check --fix` would make to the file, or None if it would make none."""
    text = context.outline.text
    fixed_text = apply_fixes(context.file.kind, text) if context.file.kind in (AGENTS, PROMPTS) else text
    if fixed_text == text:
        return None
    start = get_common_prefix_length(text, fixed_text)
    suffix_length = get_common_prefix_length(text[start:][::-1], fixed_text[start:][::-1])
    edit = TextEdit(Span(start, len(text) - suffix_length), fixed_text[start : len(fixed_text) - suffix_length])
    return QuickFix("Quote the values, as `directory check --fix` does", edit)


def _suggest_names(context: FileContext, problem: Problem, symbol: Symbol) -> list[str]:
    rule_id = problem.diagnostic.rule
    if rule_id in _UNKNOWN_NAME_RULES:
        names = set(list_valid_names(context, symbol))
        # If the name is valid, the error comes from an ancestor, and replacing the name would not fix it.
        return [] if symbol.name in names else find_similar_words(symbol.name, names)
    if rule_id == "unknown-section" and symbol.kind == "section":
        return context.get_section_index(symbol.path[-1]).suggest_names(symbol.name)
    if rule_id == "ambiguous-section" and symbol.kind == "section":
        section_index = context.get_section_index(symbol.path[-1])
        return [name for name in map(section_index.get_unique_name, section_index.find_sections(symbol.name)) if name]
    if rule_id == "near-miss-key":
        suggested_key = None if "." in symbol.name else suggest_key(symbol.name)
        return [suggested_key] if suggested_key else []
    # For these kinds, the name that the message suggests is for another file or for a heading, not for `symbol`.
    if symbol.kind in ("profile", "section"):
        return []
    suggestion = _SUGGESTION_PATTERN.search(problem.diagnostic.message)
    return [name for name in suggestion.groups() if name] if suggestion else []
