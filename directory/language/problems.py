"""Narrowing a diagnostic, which has only a line number, to the span of text that an editor should underline."""

import re
from typing import NamedTuple

from directory.backends.cached_file import CachedFile
from directory.language.linting import lint_file
from directory.language.outline import Outline, Span, Symbol, read_outline
from directory.language.project import Project
from directory.models.diagnostics import Diagnostic
from directory.profile.fields import get_canonical_key
from directory.text.formatting import quote_for_message
from directory.text.secret_scanner import find_secrets

_KEY_RULES = frozenset({"near-miss-key", "repeated-key", "profile-only-key", "read-raw", "unknown-limit", "empty-key"})
"""The ids of the lint rules whose diagnostics underline a key, not its value. docs/check.md describes each rule."""
_WHOLE_LINE_RULES = frozenset({"bad-header", "cut-by-comment", "cut-by-comma", "unused-anchor", "missing-name"})
"""The ids of the lint rules whose diagnostics are about a line or its whole value, not about one symbol."""
_SUGGESTION_START = re.compile(r"did you mean|The sections are", re.IGNORECASE)
_CODE_POINT = re.compile(r"U\+([0-9A-F]{4,6})")
_LEADING_PROFILE_ID = re.compile(r'\A"[^"]*" (?=extends|includes|removes|replaces|appends|locks|redefines)')


class Problem(NamedTuple):
    """A diagnostic at `span`. `symbol` is the name at that span, if the diagnostic is about one."""

    diagnostic: Diagnostic
    span: Span
    symbol: Symbol | None = None


def find_problems(project: Project, file: CachedFile) -> list[Problem]:
    """Return the diagnostics of `file` with their spans, in the order of the text."""
    diagnostics = lint_file(project, file)
    if not diagnostics:
        return []
    outline = read_outline(file)
    problems = []
    for diagnostic in diagnostics:
        line_span = outline.get_line_span(diagnostic.line or 1)
        # The message lists only the first few unknown skills, so look up every skill name in the file.
        if diagnostic.rule == "unknown-skill":
            symbols = [
                symbol
                for symbol in outline.yaml_symbols
                if symbol.kind == "skill" and symbol.path[-1] != "remove"
                if not project.snapshot.find_skill_id(symbol.name)
            ]
        else:
            symbols = _find_symbols(outline, diagnostic, line_span)[:1]
        problems += [Problem(diagnostic, symbol.span, symbol) for symbol in symbols]
        if not symbols:
            spans = _find_spans(outline, diagnostic, line_span)
            problems += [Problem(diagnostic, span) for span in spans]
    return sorted(problems, key=lambda problem: problem.span)


def _find_symbols(outline: Outline, diagnostic: Diagnostic, line_span: Span) -> list[Symbol]:
    """Return the symbols that `diagnostic` may be about, the most likely first."""
    rule_id = diagnostic.rule
    if diagnostic.line is None or rule_id in ("secret", "invisible-unicode") or rule_id in _WHOLE_LINE_RULES:
        return []
    if line_span.start >= outline.yaml_span.body_offset:
        symbols = outline.placeholders if rule_id == "near-miss-variable" else outline.headings_and_markers
        symbols = [symbol for symbol in symbols if line_span.start <= symbol.span.start <= line_span.end]
        return [symbol for symbol in symbols if symbol.name == diagnostic.subject] or symbols

    yaml_entry_symbols = _list_yaml_entry_symbols(outline, diagnostic, line_span)
    if rule_id in _KEY_RULES:
        return yaml_entry_symbols[:1]
    if diagnostic.subject:
        return [
            symbol
            for symbol in yaml_entry_symbols
            if symbol.name == diagnostic.subject and symbol.kind not in ("key", "text")
        ]
    if diagnostic.key == "extends":
        return [symbol for symbol in yaml_entry_symbols if symbol.kind == "profile"]
    # After the profile's own id and the suggestions are removed, the first name in the message is the invalid one.
    message = _SUGGESTION_START.split(_LEADING_PROFILE_ID.sub("", diagnostic.message))[0]
    if rule_id == "case-variable":
        yaml_entry_symbols = [
            symbol for symbol in yaml_entry_symbols if symbol.kind == "variable"
        ] or yaml_entry_symbols
    ranked_symbols = []
    for symbol in yaml_entry_symbols:
        if symbol.kind == "key" and symbol.name == diagnostic.key:
            continue
        mention_offset = _find_mention(message, symbol)
        if mention_offset is not None:
            is_other_action = symbol.kind == "section" and not message.startswith(symbol.path[-1])
            ranked_symbols.append((is_other_action, mention_offset, symbol.span, symbol))
    return [symbol for *_, symbol in sorted(ranked_symbols)]


def _list_yaml_entry_symbols(outline: Outline, diagnostic: Diagnostic, line_span: Span) -> list[Symbol]:
    """Return the symbols on the line `line_span`, and those that are nested in the first of them."""
    yaml_entry_symbols: list[Symbol] = []
    for symbol in outline.yaml_symbols:
        if symbol.span.start < line_span.start:
            continue
        if symbol.span.start > line_span.end:
            # The `case-variable` rule reports the line of the first key of an eval test case, so include the other keys
            # of that test case too.
            min_depth = (
                1
                if diagnostic.rule == "case-variable" or not yaml_entry_symbols
                else len(yaml_entry_symbols[0].path) + 1
            )
            if not yaml_entry_symbols or len(symbol.path) < min_depth:
                break
        yaml_entry_symbols.append(symbol)
    return yaml_entry_symbols


def _find_mention(message: str, symbol: Symbol) -> int | None:
    """Return the offset at which `message` quotes `symbol` or, for a nested key, has it in a dotted path."""
    for quoted_name in (quote_for_message(symbol.name), f"`{symbol.name}`"):
        if quoted_name in message:
            return message.index(quoted_name)
    if symbol.kind == "key" and symbol.path[:1] == ("policy",):
        dotted_path = ".".join((*symbol.path[1:], symbol.name))
        match = re.search(rf"(?<![\w-]){re.escape(dotted_path)}:", message)
        return match.start() if match else None
    return None


def _find_spans(outline: Outline, diagnostic: Diagnostic, line_span: Span) -> list[Span]:
    """Return the spans for a `diagnostic` that is not about a symbol."""
    line = outline.text[line_span.start : line_span.end]
    if diagnostic.rule == "secret":
        encoded_line = line.encode(errors="replace")
        spans = []
        for secret in find_secrets(encoded_line):
            if secret.kind == diagnostic.subject:
                start = line_span.start + len(encoded_line[: secret.start].decode())
                spans.append(Span(start, start + secret.end - secret.start))
        if spans:
            return spans
    code_point = _CODE_POINT.search(diagnostic.message) if diagnostic.rule == "invisible-unicode" else None
    offset = outline.text.find(chr(int(code_point[1], 16)), line_span.start) if code_point else -1
    if offset >= 0:
        return [Span(offset, offset + 1)]

    key, _, value = line.partition(":")
    has_value = value.strip() and get_canonical_key(key) and diagnostic.rule != "missing-name"
    start = len(line) - len(line.lstrip())
    if has_value and line_span.start < outline.yaml_span.end:
        start = len(line) - len(value.lstrip())
    return [Span(line_span.start + min(start, len(line.rstrip())), line_span.start + len(line.rstrip()))]
