"""Parsing a frontmatter's YAML into keys, values and their spans in the file.

A value that is invalid YAML only because it lacks quotes is read as a string, and recorded as a `Repair`.
"""

import re
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import yaml

from directory.models.diagnostics import Diagnostic
from directory.profile.entries import FrontmatterEntry, PlainScalar
from directory.profile.errors import ParseError, make_diagnostic
from directory.profile.fields import DISPLAY_KEYS, PROFILE_KEYS, get_canonical_key, truncation_blocks_resolution
from directory.profile.frontmatter.composer import ALIAS, ANCHOR, NodePairs, RecoveringComposer
from directory.profile.frontmatter.delimiters import LINE_END, FrontmatterSpan, get_line_number
from directory.profile.frontmatter.error_recovery import Repair, fold_lines
from directory.profile.size_limits import MAX_FRONTMATTER_DEPTH, FrontmatterBudget, make_depth_error
from directory.text.formatting import quote_for_message

_CONFLICT_MARKER = re.compile(r"^(?:<{7}|>{7})(?: |\r?$)", re.MULTILINE)
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ud800-\udfff\ufffe\uffff]")
_PROFILE_KEY_LINE = re.compile(rf"[\r\n]({'|'.join(PROFILE_KEYS)}):\s")
_UNINTENDED_COMMENT = re.compile(r"[ \t]+(#[^\s#][^\r\n]*)")
"""Matches a YAML comment that is probably a part of the value, such as ` #12` or ` #fff`."""
_MARKDOWN_HEADING = re.compile(r"[ \t]+##")
_COMMA = re.compile(r"\s{0,80},")  # The bound limits the cost of scanning the same white space for each YAML alias.
_COLON = re.compile(r"\s{0,80}:")
_NULLS = frozenset({"", "~", "null", "Null", "NULL"})
_TRUNCATION_RULES = ("cut-by-comment", "cut-by-comma", "unused-anchor")


class ParsedFrontmatter(NamedTuple):
    entries: dict[str, FrontmatterEntry]
    """The entries by key. A key of `PROFILE_KEYS` has its canonical spelling, and any other is as written."""
    diagnostics: list[Diagnostic]
    repairs: list[Repair]
    """The spans of the file's text that need quotes to be valid YAML."""


def parse_frontmatter(text: str, span: FrontmatterSpan | None = None) -> ParsedFrontmatter:
    """Parse the YAML at `span` in `text`, or all of `text` if `span` is None. Raise `ParseError` if it is invalid."""
    if span is None:
        return _FrontmatterParser(text, 0, len(text)).parse()
    return _FrontmatterParser(text, span.start, span.end).parse()


def find_conflict_marker(text: str) -> re.Match[str] | None:
    """Return the first line of `text` that opens or closes a git merge conflict."""
    if "<" not in text and ">" not in text:
        return None
    return _CONFLICT_MARKER.search(text)


class _FrontmatterParser:
    """Converts the nodes of `text[start:end]` to entries.

    Offsets are relative to `self.source` while parsing, and relative to `text` in the result.
    """

    def __init__(self, text: str, start: int, end: int) -> None:
        # libyaml skips a leading BOM without counting it, which would shift every offset.
        self.source = text[start:end].lstrip("\ufeff")
        self.source_offset = end - len(self.source)
        self.composer = RecoveringComposer(self.source, get_line_number(text, start))
        self.repairs = self.composer.repairs
        self.diagnostics = self.composer.diagnostics
        self.budget = FrontmatterBudget()
        self.is_in_variables = False

    @cached_property
    def alias_names(self) -> set[str]:
        return set(ALIAS.findall(self.source))

    def parse(self) -> ParsedFrontmatter:
        self.check_characters()
        pairs = self.composer.compose_pairs()
        entries = self.build_entries(pairs)
        for diagnostic in self.find_comma_truncations(pairs):
            self.diagnostics.append(diagnostic._replace(severity="error"))
        if self.composer.unconsumed_offsets:
            offset = min(self.composer.unconsumed_offsets)
            raise self.composer.make_error("this value is not valid YAML; quote it", offset)
        if "<<" in entries:
            message = "a merge key (<<) is not allowed at the top level; use extends"
            raise ParseError("bad-header", message, entries["<<"].line)
        repairs = [
            repair._replace(start=self.source_offset + repair.start, end=self.source_offset + repair.end)
            for repair in self.repairs.values()
        ]
        return ParsedFrontmatter(entries, self.diagnostics, sorted(repairs))

    def check_characters(self) -> None:
        """Raise `ParseError` if the source has a control character or a git conflict marker."""
        control_match = _CONTROL_CHARACTER.search(self.source)
        if control_match:
            message = f"the YAML has the control character U+{ord(control_match[0]):04X}; remove it"
            raise self.composer.make_error(message, control_match.start())
        conflict_match = find_conflict_marker(self.source)
        if conflict_match:
            message = "the YAML has an unfinished git merge; keep one side and remove the markers"
            raise ParseError("conflict-markers", message, self.composer.get_line(conflict_match.start()))

    def build_entries(self, pairs: NodePairs) -> dict[str, FrontmatterEntry]:
        entries: dict[str, FrontmatterEntry] = {}
        previous_end = 0
        for key_node, value_node in pairs:
            # A key that is a YAML alias has the offsets of its anchor, so an edit could not locate the key.
            if key_node.start_mark.index < previous_end:
                message = "this value is used as a key through an alias; replace the alias with the key's text"
                raise self.composer.make_error(message, key_node.start_mark.index)
            diagnostic_count = len(self.diagnostics)
            entry = self.build_entry(key_node, value_node)
            previous_end = entry.end - self.source_offset
            key = get_canonical_key(entry.key) or entry.key
            if key in entries:
                raise _make_repeated_key_error(key, entries[key].line, entry.line)
            entries[key] = entry
            for index in range(diagnostic_count, len(self.diagnostics)):
                self.diagnostics[index] = _escalate_truncation(self.diagnostics[index], key, entry.value)
        return entries

    def build_entry(self, key_node: yaml.Node, value_node: yaml.Node) -> FrontmatterEntry:
        key_start = key_node.start_mark.index
        line = self.composer.get_line(key_start)
        try:
            key = self.convert_key(key_node)
            start, end = self.get_value_span(key_node, value_node)
            canonical_key = get_canonical_key(key)
            self.is_in_variables = canonical_key == "variables"
            repair = self.repair_misparsed_text(canonical_key, value_node, start, end)
            if repair:
                start = repair.start
                end = repair.end
                value = repair.value
            else:
                value = self.convert_node(value_node, 1)
        except ParseError as error:
            raise ParseError(error.rule, error.message, error.line or line) from None
        if self.repairs and start == value_node.start_mark.index:  # `convert_node` may have added a repair.
            end = max(end, self.get_node_end(value_node))
        # A mapping starts at its first key, so a repair at that offset belongs to the key and not to the value.
        is_repaired = start in self.repairs and isinstance(value, str)
        source_offset = self.source_offset
        return FrontmatterEntry(
            key, value, line, source_offset + key_start, source_offset + start, source_offset + end, is_repaired
        )

    def get_value_span(self, key_node: yaml.Node, value_node: yaml.Node) -> tuple[int, int]:
        """Return the start and end offsets of the value that is written after `key_node`."""
        start = value_node.start_mark.index
        end = self.get_node_end(value_node)
        key_end = key_node.end_mark.index
        if key_end < start < value_node.end_mark.index:
            return start, end
        if self.is_value_omitted(value_node):
            start = key_end
            end = key_end
        if start < key_end:  # An alias has the offsets of its anchor.
            start = self.source.index("*", key_end)
        alias = ALIAS.match(self.source, start) if end <= start else None
        if alias:
            end = alias.end()
        return start, end

    def is_value_omitted(self, value_node: yaml.Node) -> bool:
        """Return whether the key of `value_node` has no colon, as in `? a`.

        YAML gives the empty value of such a key the offset of the next key.
        """
        start = value_node.start_mark.index
        return start == value_node.end_mark.index and self.source[start - 1] != ":"

    def get_node_end(self, node: yaml.Node) -> int:
        """Return the end offset of `node`, without the trailing comments and blank lines that `end_mark` includes."""
        depth = 0
        while isinstance(node, yaml.CollectionNode) and not node.flow_style and depth < MAX_FRONTMATTER_DEPTH:
            last_node = node.value[-1]
            if isinstance(node, yaml.MappingNode):
                key_node, value_node = last_node
                last_node = key_node if self.is_value_omitted(value_node) else value_node
            if last_node.start_mark.index <= node.start_mark.index:
                break
            node = last_node
            depth += 1
        start = node.start_mark.index
        end = node.end_mark.index
        if start in self.repairs:
            return max(end, self.repairs[start].end)
        return start + len(self.source[start:end].rstrip(" \t\r\n\x85\u2028\u2029"))

    def repair_misparsed_text(self, key: str | None, node: yaml.Node, start: int, end: int) -> Repair | None:
        """Repair the value of a `key` in `DISPLAY_KEYS` if YAML parses its text as a comment, collection or tag."""
        if (start < end and self.source[start] not in "[{!") or start in self.repairs:
            return None
        written_value = self.source[start:end]
        if key == "color" and not written_value:
            return self.repair_hex_color(end)
        is_bracketed = key == "description" and written_value.startswith(("[", "{"))
        is_tagged = key in DISPLAY_KEYS and written_value.startswith("!") and not written_value.startswith("!!")
        is_block_value = LINE_END.search(written_value) and not getattr(node, "flow_style", False)
        if (is_bracketed or is_tagged) and not is_block_value:
            return self.repair_as_text(start, end)
        return None

    def repair_hex_color(self, offset: int) -> Repair | None:
        """Read the YAML comment at `offset` as the value, as in `color: #fff`. This common form gets no warning."""
        comment = _UNINTENDED_COMMENT.match(self.source, offset)
        if comment is None:
            return None
        color = comment[1].replace("\t", " ").partition(" #")[0].rstrip(" ")
        repair = Repair(comment.start(1), comment.start(1) + len(color), color)
        self.repairs[repair.start] = repair
        return repair

    def repair_as_text(self, start: int, end: int) -> Repair:
        """Record a repair that reads `source[start:end]` as a string, and return it."""
        text = self.source[start:end]
        if not self.alias_names.isdisjoint(ANCHOR.findall(text)):
            message = "this value is text, but has an anchor that an alias uses; quote it, or move the anchor"
            raise self.composer.make_error(message, start)
        return self.composer.add_repair(Repair(start, end, fold_lines(text)))

    def convert_key(self, node: yaml.Node) -> str:
        start = node.start_mark.index
        if not isinstance(node, yaml.ScalarNode):
            raise self.composer.make_error("a key must be text; quote a value that starts with {", start)
        self.budget.add_usage(len(node.value), 0)
        repair = self.composer.consume_repair(start) if self.repairs else None
        if repair is None:
            return str(node.value)
        if node.end_mark.index > repair.end:
            raise self.composer.make_error("a key that starts with * needs quotes", repair.start)
        return repair.value

    def convert_node(self, node: yaml.Node, depth: int) -> Any:
        if isinstance(node, yaml.ScalarNode):
            text = self.convert_scalar(node)
            self.budget.add_usage(len(text or ""))
            return text
        start = node.start_mark.index
        self.budget.add_usage(0)
        if depth >= MAX_FRONTMATTER_DEPTH:
            raise make_depth_error(self.composer.get_line(start))
        if isinstance(node, yaml.SequenceNode):
            return [self.convert_node(item, depth + 1) for item in node.value]
        if self.source.startswith("{{", start):  # This is a `{{variable}}` placeholder, and not a nested mapping.
            return self.repair_as_text(start, node.end_mark.index).value
        return self.convert_mapping(node, depth)

    def convert_scalar(self, node: yaml.ScalarNode) -> str | None:
        start = node.start_mark.index
        end = node.end_mark.index
        # An empty value has the offset of the next token, so a repair at that offset belongs to the next token.
        repair = self.composer.consume_repair(start) if self.repairs and start < end else None
        if repair:
            if end <= repair.end:
                return repair.value
            # The scalar extends past the repaired span, on the next lines or in the rest of a flow item, so repair
            # the whole scalar.
            return self.repair_as_text(start, end).value
        if node.style:
            key_match = _PROFILE_KEY_LINE.search(self.source, start, end) if node.style in "'\"" else None
            if key_match:
                raise self.composer.make_error(f"a quote is not closed before the key {key_match[1]}", start)
            return str(node.value)
        if _UNINTENDED_COMMENT.match(self.source, end) or (
            self.is_in_variables and _MARKDOWN_HEADING.match(self.source, end)
        ):
            message = "the rest of this line, from the #, is a comment; quote the value to keep it"
            self.diagnostics.append(make_diagnostic("cut-by-comment", message, self.composer.get_line(end)))
        if start < end and self.source[start] in "!&" and not self.source.startswith("!!", start):
            # YAML parses a first word that starts with `!` or `&` as a tag or an anchor, and omits it from the value.
            anchor = ANCHOR.match(self.source, start)
            if not anchor or (anchor[1] not in self.alias_names and not node.value):
                return self.repair_as_text(start, end).value
            if anchor[1] not in self.alias_names:
                message = f"{quote_for_message(anchor[0])} is read as a YAML anchor; quote the value to keep it"
                self.diagnostics.append(make_diagnostic("unused-anchor", message, self.composer.get_line(start)))
        return None if node.value in _NULLS else PlainScalar(node.value)

    def convert_mapping(self, node: yaml.Node, depth: int) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        lines_by_key: dict[str, int] = {}
        for key_node, value_node in node.value:
            key = self.convert_key(key_node)
            line = self.composer.get_line(key_node.start_mark.index)
            if key in mapping:
                raise _make_repeated_key_error(key, lines_by_key[key], line)
            mapping[key] = self.convert_node(value_node, depth + 1)
            lines_by_key[key] = line
        self.diagnostics.extend(self.find_comma_truncations(node.value))
        return _expand_merge_key(mapping)

    def find_comma_truncations(self, pairs: NodePairs) -> list[Diagnostic]:
        """Report values such as `{rules: Be brief, never delete}`, where YAML reads the text after a comma as a key."""
        diagnostics = []
        for (_, value_node), (next_key_node, _) in pairwise(pairs):
            is_plain_scalar = isinstance(value_node, yaml.ScalarNode) and value_node.value and not value_node.style
            if not is_plain_scalar or not _COMMA.match(self.source, value_node.end_mark.index):
                continue
            start = next_key_node.start_mark.index
            end = next_key_node.end_mark.index
            if not _COLON.match(self.source, end):
                quoted_key = quote_for_message(fold_lines(self.source[start:end]))
                message = f"the comma ends the value before it, so {quoted_key} is read as a key; quote the whole value"
                diagnostics.append(make_diagnostic("cut-by-comma", message, self.composer.get_line(start)))
        return diagnostics


def _expand_merge_key(local_mapping: dict[str, Any]) -> dict[str, Any]:
    """Replace `<<` in `local_mapping` with the mappings it merges. Local keys win, then earlier mappings."""
    merge_value = local_mapping.get("<<")
    mappings = merge_value if isinstance(merge_value, list) else [merge_value]
    if not mappings or not all(isinstance(mapping, dict) for mapping in mappings):
        return local_mapping
    del local_mapping["<<"]
    merged: dict[str, Any] = {}
    for mapping in reversed(mappings):
        merged.update(mapping)
    return merged | local_mapping


def _escalate_truncation(diagnostic: Diagnostic, key: str, value: Any) -> Diagnostic:
    """Make `diagnostic` an error if it reports a truncated `value` whose `key` affects the prompt or a restriction."""
    if diagnostic.rule not in _TRUNCATION_RULES:
        return diagnostic
    removes_tools = key == "tools" and isinstance(value, dict) and "remove" in value
    if removes_tools or truncation_blocks_resolution(key):
        return diagnostic._replace(severity="error", message=f"under {key}, {diagnostic.message}", key=key)
    return diagnostic


def _make_repeated_key_error(key: str, first_line: int, second_line: int) -> ParseError:
    message = f"the key {quote_for_message(key)} is set at line {first_line} and line {second_line}; keep one"
    return ParseError("repeated-key", message, second_line)
