"""Composing YAML into nodes, with error recovery for values that lack quotes.

When libyaml rejects a value whose meaning is unambiguous, that value is masked with a valid scalar of the same length
and the source is composed again. The nodes therefore have the offsets of the original source. A `Repair` records the
span and the original text of one masked value.
"""

import re
from bisect import bisect_right
from functools import cached_property
from typing import Any

import yaml
from yaml._yaml import CParser
from yaml.composer import ComposerError
from yaml.resolver import BaseResolver

from directory.models.diagnostics import Diagnostic, LineRange
from directory.profile.errors import ParseError, make_diagnostic
from directory.profile.frontmatter.delimiters import LINE_END
from directory.profile.frontmatter.error_recovery import (
    DescriptionRepair,
    Repair,
    find_description_repair,
    find_line_repair,
)
from directory.profile.size_limits import MAX_FRONTMATTER_VALUES, make_depth_error, make_value_count_error

ALIAS = re.compile(r"\*([\w-]+)")
ANCHOR = re.compile(r"&(?<!\w&)([\w-]+)")

NodePairs = list[tuple[yaml.Node, yaml.Node]]
"""The key and value nodes of a mapping."""

_MAX_REPAIRS = 32
_VALUE_COUNT_INTERVAL = 32_000
"""The number of source characters between two checks of `MAX_FRONTMATTER_VALUES` during error recovery."""


class _NodeLoader(CParser, BaseResolver):
    """A loader that stops before construction, so that offsets, duplicate keys and unconverted scalars are kept."""

    def get_single_data(self) -> yaml.Node | None:
        return self.get_single_node()

    def resolve(self, kind: object, value: object, implicit: object) -> str:
        return ""  # Skip tag resolution, because no caller reads a node's tag.


class RecoveringComposer:
    """Composes `source`, which starts at line `first_line` of its file, and records the repairs that it needs."""

    def __init__(self, source: str, first_line: int) -> None:
        self.source = source
        self.repairs: dict[int, Repair] = {}
        """The repairs by their start offset."""
        self.unconsumed_offsets: set[int] = set()
        """The offsets of the masked values that `consume_repair` has not yet matched to a node."""
        self.diagnostics: list[Diagnostic] = []
        self._first_line = first_line
        self._line_starts = [line_end.end() for line_end in LINE_END.finditer(source)]

    @cached_property
    def _description_repair(self) -> DescriptionRepair | None:
        return find_description_repair(self.source)

    def get_line(self, offset: int) -> int:
        """Return the number, in the file, of the line that contains `offset`."""
        return self._first_line + bisect_right(self._line_starts, offset)

    def make_error(self, message: str, offset: int) -> ParseError:
        """Return a syntax error with `message` at the line of `offset`."""
        return ParseError("bad-header", message, self.get_line(offset))

    def compose_pairs(self) -> NodePairs:
        """Return the top-level key and value nodes, repairing as many values as necessary."""
        masked_source = self.source
        next_value_count_offset = 0
        while True:
            try:
                # After one repair, more errors are likely. `check_syntax` finds the next one faster than composing.
                if self.repairs:
                    check_syntax(masked_source)
                pairs = self._get_pairs(yaml.load(masked_source, Loader=_NodeLoader))  # type: ignore[arg-type]
            except yaml.MarkedYAMLError as error:
                offset = _get_error_offset(error)
                # `masked_source` is parsed from its start after each repair. That is slow if it has very many values,
                # so enforce `MAX_FRONTMATTER_VALUES` before the next repair.
                if offset >= next_value_count_offset:
                    next_value_count_offset = offset + _VALUE_COUNT_INTERVAL
                    limit_offset = _find_value_limit_offset(masked_source)
                    if limit_offset:
                        raise make_value_count_error(self.get_line(limit_offset)) from None
                repair = self._select_repair(error, masked_source, offset)
            else:
                # A duplicate key may be a line such as `user: ...` of an example dialogue in an unquoted description.
                duplicate_offset = _find_duplicate_key(pairs)
                description_repair = self._get_description_repair(duplicate_offset) if duplicate_offset else None
                if description_repair is None:
                    return pairs
                repair = description_repair
            masked_source = self.add_repair(repair).mask_value(masked_source)
            self.unconsumed_offsets.add(repair.start)

    def consume_repair(self, offset: int) -> Repair | None:
        """Return the repair of the node that starts at `offset`, if any, and remove it from `unconsumed_offsets`."""
        self.unconsumed_offsets.discard(offset)
        return self.repairs.get(offset)

    def add_repair(self, repair: Repair) -> Repair:
        """Record `repair` and its warning. Return `repair`, extended over each unconsumed repair within its span."""
        nested_offsets = {offset for offset in self.unconsumed_offsets if repair.start <= offset < repair.end}
        if nested_offsets:
            nested_ends = [self.repairs.pop(offset).end for offset in nested_offsets]
            repair = repair.extend_to(self.source, max(repair.end, *nested_ends))
            self.unconsumed_offsets -= nested_offsets
        self.repairs[repair.start] = repair
        lines = LineRange(self.get_line(repair.start), self.get_line(repair.end))
        if repair.is_description and lines.start < lines.end:
            message = f"lines {lines.start} to {lines.end} were read as the description; quote it to mark its end"
            diagnostic = Diagnostic("run-on-description", "warning", message, range=lines, key="description")
        else:
            message = "this value is not valid YAML and was read as text; quote it"
            diagnostic = make_diagnostic("unquoted-value", message, lines.start)
        self.diagnostics.append(diagnostic)
        return repair

    def _get_pairs(self, root: yaml.Node | None) -> NodePairs:
        if root is None:
            return []
        if not isinstance(root, yaml.MappingNode):
            message = "the YAML is not a mapping; write each line as key: value, with a space after the colon"
            raise self.make_error(message, root.start_mark.index)
        pairs: NodePairs = root.value
        return pairs

    def _select_repair(self, error: yaml.MarkedYAMLError, masked_source: str, offset: int) -> Repair:
        """Return the repair for `error` at `offset`. Raise `ParseError` if there is none."""
        repair = self._get_description_repair(offset)
        # After the first repair, `check_syntax` has already rejected any `*word` that is not an alias. A
        # `ComposerError` then reports a problem with an anchor or a second YAML document, and quotes fix neither.
        is_syntax_error = not (self.repairs and isinstance(error, ComposerError))
        if repair is None and is_syntax_error:
            repair = find_line_repair(masked_source, offset)
        if repair is None or repair.start in self.repairs:
            raise self._translate_error(error, offset) from None
        if len(self.repairs) >= _MAX_REPAIRS:
            message = f"the YAML is over the limit of {_MAX_REPAIRS} unquoted values; quote them"
            raise self.make_error(message, offset) from None
        return repair

    def _get_description_repair(self, error_offset: int) -> Repair | None:
        description_repair = self._description_repair
        if (
            description_repair
            and error_offset in description_repair.error_offsets
            and description_repair.repair.start not in self.repairs
        ):
            return description_repair.repair
        return None

    def _translate_error(self, error: yaml.MarkedYAMLError, offset: int) -> ParseError:
        """Convert libyaml's `error` at `offset` to a `ParseError` that names the likely cause."""
        problem = f"{error.context or ''} {error.problem}"
        if "nesting" in problem:
            return make_depth_error(self.get_line(offset))
        if "flow sequence" in problem or "flow mapping" in problem or "flow node" in problem:
            message = "a list or map is not closed, or an item in it needs quotes"
        elif "quoted scalar" in problem and "escape" not in problem:
            message = "a quote is not closed"
        elif self.source.startswith("\t", offset) or "tab" in problem:
            message = "YAML does not allow a tab as indentation; use spaces"
        elif self.source.startswith("*", offset) and ("alias" in problem or "any token" in problem):
            message = "this * names no anchor above it; quote the value"
        elif "mapping values" in problem:
            message = "a key here is indented under a value; remove its indentation, or quote the value"
        elif "simple key" in problem:
            message = "this line is not key: value, with a plain space after the colon"
        else:
            message = f"this is not valid YAML: {error.problem}"
        return self.make_error(message, min(offset, len(self.source.rstrip())))


def check_syntax(source: str) -> None:
    """Raise the error that composing `source` would raise. Parsing without building nodes is 100 times as fast.

    libyaml's parser accepts any `*word` as an alias, so each alias without an anchor is first made an invalid token.
    """
    anchor_names = set(ANCHOR.findall(source))
    alias_tokens = ALIAS.split(source)
    alias_tokens[1::2] = [f"*{name}" if name in anchor_names else f"@{name}" for name in alias_tokens[1::2]]
    yaml.CBaseLoader("".join(alias_tokens)).raw_parse()


def _find_value_limit_offset(source: str) -> int | None:
    """Return the offset by which `source` certainly has more than `MAX_FRONTMATTER_VALUES` values.

    Return None if the end of `source` or a syntax error comes first.
    """
    node_count = 0
    event: Any
    try:
        for event in yaml.parse(source, yaml.CBaseLoader):
            if not isinstance(event, yaml.NodeEvent) or not event.start_mark or not event.end_mark:
                continue
            start: int = event.start_mark.index
            # YAML parses `{{placeholder}}` as nested mappings. Count only the scalar, so that it is one value.
            if start < event.end_mark.index and "{{" not in source[start - 1 : start + 2]:
                node_count += 1
                if node_count > 2 * MAX_FRONTMATTER_VALUES:  # Each value may have a key.
                    return start
    except yaml.YAMLError:
        pass
    return None


def _get_error_offset(error: yaml.MarkedYAMLError) -> int:
    """Return the offset of `error`. For an unclosed construct, that is the offset at which it opens."""
    context = error.context or ""
    is_unclosed = any(word in context for word in ("simple key", "quoted", "flow", "alias"))
    mark = error.context_mark if is_unclosed and error.context_mark else error.problem_mark
    return mark.index if mark else 0


def _find_duplicate_key(pairs: NodePairs) -> int | None:
    """Return the offset of the first duplicate key in `pairs`."""
    seen_keys = set()
    for key_node, _ in pairs:
        if isinstance(key_node, yaml.ScalarNode):
            if key_node.value in seen_keys:
                return int(key_node.start_mark.index)
            seen_keys.add(key_node.value)
    return None
