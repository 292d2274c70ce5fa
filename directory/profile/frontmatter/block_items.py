"""The frontmatter as a tree of nodes, each with its span in the file and the style that it is written in."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import yaml

from directory.profile.entries import FrontmatterEntry
from directory.profile.frontmatter.delimiters import FrontmatterSpan
from directory.profile.frontmatter.parser import ParsedFrontmatter

_IGNORED_TOKENS = r"(?:\s|[#][^\r\n]*+|[&!]\S*+)*+"  # White space, comments, anchors and tags.
_DASH = re.compile(_IGNORED_TOKENS + "-")
_COLON = re.compile(_IGNORED_TOKENS + ":")
_BRACKET = re.compile(_IGNORED_TOKENS + r"[\[{]")
_KEY_END = re.compile(r":(?=\s)")
_REST_OF_LINE = re.compile(r"[^\r\n]*")

FLOW = "flow"
BLOCK = "block"
OPAQUE = "opaque"


class Node(NamedTuple):
    """The value at `text[start:end]`.

    `style` is FLOW or BLOCK for a collection. For a scalar, it is the quote character, `|`, `>`, or "" if plain.
    It is OPAQUE for a value that can only be replaced whole, such as an alias or invalid YAML that was read as text.
    `items_start` is the offset after the opening bracket of a FLOW node.
    """

    start: int
    end: int
    style: str
    items: tuple["Item", ...] = ()
    items_start: int = 0


class Item(NamedTuple):
    """A member of a list or mapping.

    `start` is the offset of its dash or key, and `indicator_end` is the offset after its dash or colon.
    """

    start: int
    indicator_end: int
    node: Node
    is_in_flow: bool = False
    key: str = ""
    key_node: Node | None = None


def find_line_end(text: str, offset: int) -> int:
    """Return the offset of the first line terminator at or after `offset`, or the length of `text`."""
    return _REST_OF_LINE.match(text, offset).end()  # type: ignore[union-attr]


def get_indent(text: str, offset: int) -> str:
    """Return as many spaces as there are characters before `offset` on its line."""
    start = text.rfind("\n", 0, offset) + 1
    start = max(start, text.rfind("\r", start, offset) + 1)
    return " " * len(text[start:offset].lstrip("\ufeff"))


def make_unparsed_item(text: str, entry: FrontmatterEntry) -> Item:
    """Return an item for `entry` whose value can only be replaced whole."""
    colon = _KEY_END.search(text, entry.start, entry.value_start + 1)
    return Item(entry.start, colon.end() if colon else entry.value_start, Node(entry.value_start, entry.end, OPAQUE))


def parse_items(text: str, span: FrontmatterSpan, frontmatter: ParsedFrontmatter) -> dict[int, Item]:
    """Return the top-level items of `frontmatter` by their start offset. Omit those that cannot be located."""
    parser = _ItemParser(text, span, frontmatter)
    try:
        for event in parser.events:
            if isinstance(event, yaml.MappingStartEvent):
                return {item.start: item for item in parser.parse_node(event).items}
    except yaml.YAMLError:
        pass
    return {}


class _ItemParser:
    def __init__(self, text: str, span: FrontmatterSpan, frontmatter: ParsedFrontmatter) -> None:
        self.text = text
        self.offset = span.end - len(text[span.start : span.end].lstrip("\ufeff"))
        self.repairs = {repair.start: repair for repair in frontmatter.repairs}
        characters = list(text[: span.end])
        for repair in frontmatter.repairs:
            repaired_text = text[repair.start : repair.end]
            characters[repair.start : repair.end] = repair._replace(start=0, end=len(repaired_text)).mask_value(
                repaired_text
            )
        self.events: Iterator[Any] = yaml.parse("".join(characters[self.offset :]), yaml.CBaseLoader)

    def parse_node(self, event: Any) -> Node:
        start = self.offset + event.start_mark.index
        end = self.offset + event.end_mark.index
        if isinstance(event, yaml.CollectionStartEvent):
            return self.parse_collection(event, start)
        if start in self.repairs:
            return Node(start, max(end, self.repairs[start].end), OPAQUE)
        end = start + len(self.text[start:end].rstrip(" \t\r\n"))
        if isinstance(event, yaml.AliasEvent) or event.anchor or event.tag:
            return Node(start, end, OPAQUE)
        if event.style in ("|", ">"):
            end = find_line_end(self.text, end)
        return Node(start, end, event.style or "")

    def parse_collection(self, start_event: Any, start: int) -> Node:
        is_flow = bool(start_event.flow_style)
        items: list[Item | None] = []
        end = start
        for event in self.events:
            if isinstance(event, yaml.CollectionEndEvent):
                break
            node = self.parse_node(event)
            if isinstance(start_event, yaml.MappingStartEvent):
                key = self.repairs[node.start].value if node.start in self.repairs else getattr(event, "value", "")
                value_node = self.parse_node(next(self.events))
                colon = _COLON.match(self.text, node.end)
                if colon:
                    items.append(Item(node.start, colon.end(), value_node, is_flow, key, node))
                    end = value_node.end
                else:
                    items.append(None)
                    end = node.end
                continue
            if is_flow:
                items.append(Item(node.start, node.start, node, is_flow))
            else:
                dash = _DASH.match(self.text, end)
                items.append(Item(dash.end() - 1, dash.end(), node) if dash else None)
            end = node.end
        located_items = tuple(item for item in items if item)
        bracket = _BRACKET.match(self.text, start) if is_flow else None
        if bracket:
            end = self.offset + event.end_mark.index
        if len(located_items) < len(items) or (is_flow and not bracket):
            return Node(start, end, OPAQUE)
        if bracket:
            return Node(start, end, FLOW, located_items, bracket.end())
        return Node(start, end, BLOCK, located_items)
