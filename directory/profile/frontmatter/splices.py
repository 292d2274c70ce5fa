"""The smallest replacements of text (splices) that give a YAML item a new value.

The caller must parse the edited text to verify that it has the expected values.
"""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

import yaml

from directory.profile.entries import PlainScalar, to_json_value
from directory.profile.frontmatter.block_items import BLOCK, FLOW, OPAQUE, Item, Node, find_line_end, get_indent
from directory.profile.frontmatter.delimiters import LINE_END, detect_line_ending
from directory.profile.frontmatter.scalars import rewrite_scalar
from directory.profile.frontmatter.yaml_writer import to_yaml

_COMMENT = re.compile(r"(?<![^\s\[{,\]}])#[^\r\n]*")
_LAST_LINE = re.compile(r"(?:\r\n|\n|\r)[ \t]*\Z")
_QUOTES = ("'", '"')

Splice = tuple[int, int, str]
"""The start and end of a span, and the text that replaces it."""


class _ItemSource(NamedTuple):
    """The source text of one item of a collection."""

    leading_text: str
    """The comments and white space before the item."""
    text: str
    trailing_text: str = ""
    """In a flow collection, the comma and the comment after the item."""


def apply_splices(text: str, splices: Iterable[Splice], start: int = 0, end: int | None = None) -> str:
    """Return `text[start:end]` with `splices` applied."""
    chunks = []
    for splice_start, splice_end, replacement in sorted(splices, key=lambda splice: splice[0]):
        chunks += [text[start:splice_start], replacement]
        start = splice_end
    return "".join([*chunks, text[start:end]])


def is_same_value(old_value: Any, new_value: Any) -> bool:
    """Return whether the parsed value `old_value` is equivalent to `new_value`, including the order of keys."""
    if isinstance(old_value, dict) and isinstance(new_value, dict):
        return list(old_value) == list(new_value) and all(map(is_same_value, old_value.values(), new_value.values()))
    if isinstance(old_value, list) and isinstance(new_value, list):
        return len(old_value) == len(new_value) and all(map(is_same_value, old_value, new_value))
    if isinstance(new_value, PlainScalar):
        return isinstance(old_value, str) and old_value == new_value
    return repr(to_json_value(old_value)) == repr(new_value)


def list_comments(source: str) -> list[str]:
    """List the comments in the YAML `source`. A `#` inside a scalar is not one."""
    if "#" not in source:
        return []
    scalar_masks = []
    with suppress(yaml.YAMLError):  # The scan stops at invalid YAML. After that offset, every ` #` counts as a comment.
        for token in yaml.scan(source, Loader=yaml.CBaseLoader):
            if isinstance(token, yaml.ScalarToken) and token.start_mark and token.end_mark:
                if token.style in ("|", ">"):
                    scalar_masks.append((find_line_end(source, token.start_mark.index), token.end_mark.index, "\n"))
                else:
                    scalar_masks.append((token.start_mark.index, token.end_mark.index, " "))
    return _COMMENT.findall(apply_splices(source, scalar_masks))


def replace_value(text: str, item: Item, value: Any, *, is_repaired: bool = False) -> Splice:
    """Replace the value of `item` with `value` on one line. Comments in the old value move to the next lines."""
    node = item.node
    quote = text[node.start] if text.startswith(_QUOTES, node.start, node.end) and not is_repaired else ""
    padding = " " if node.start == node.end else ""
    if item.is_in_flow:
        return node.start, node.end, padding + _format_value(value, quote, is_in_flow=True)
    end = find_line_end(text, node.end)
    # With `is_repaired`, the old value is invalid YAML that was read as a string, so a `#` in it starts no comment.
    # Mask the value, so that `list_comments` does not scan it.
    old_source = "x" if is_repaired else text[node.start : node.end]
    rest_of_line = text[node.end : end]
    key_line_end = find_line_end(text, item.indicator_end)
    if key_line_end < node.start:
        start = item.indicator_end
        first_line = f" {to_yaml(value)}{text[start:key_line_end]}"
        comments = list_comments(text[key_line_end : node.start] + old_source + rest_of_line)
    else:
        start = node.start
        first_line = padding + _format_value(value, quote) + rest_of_line
        comments = list_comments(old_source)
    separator = f"{detect_line_ending(text)}{get_indent(text, item.start)}  "
    return start, end, separator.join([first_line, *comments])


def splice_value(text: str, item: Item, old_value: Any, new_value: Any) -> list[Splice]:
    """Return the splices that change the value of `item` from `old_value` to `new_value`, preserving its style."""
    node = item.node
    if is_same_value(old_value, new_value):
        return []
    if node.style in (FLOW, BLOCK):
        if new_value and old_value and type(new_value) is type(old_value):
            return [_splice_collection(text, item, old_value, new_value)]
    elif node.style != OPAQUE and node.start < node.end and not isinstance(new_value, list | dict):
        source = text[node.start : node.end]
        if isinstance(old_value, str) and isinstance(new_value, str) and LINE_END.search(source):
            rewritten = rewrite_scalar(
                source, node.style, old_value, new_value, get_indent(text, item.start), detect_line_ending(text)
            )
            if rewritten is not None:
                return [(node.start, node.end, rewritten)]
        if node.style not in ("|", ">"):
            return [(node.start, node.end, _format_value(new_value, node.style, is_in_flow=item.is_in_flow))]
    return [replace_value(text, item, new_value)]


def _format_value(value: Any, quote: str, *, is_in_flow: bool = False) -> str:
    if quote and isinstance(value, str):
        return to_yaml(str(value), quote)
    return to_yaml([value])[1:-1] if is_in_flow else to_yaml(value)


def _get_common_quote(nodes: Iterable[Node | None]) -> str:
    """Return the quote character that all `nodes` have in common, or an empty string."""
    styles = {node.style for node in nodes if node}
    return styles.pop() if len(styles) == 1 and styles <= {*_QUOTES} else ""


def _map_to_old_indexes(old_names: list[str], new_names: list[str]) -> list[int | None]:
    """Return, for each of `new_names`, the index in `old_names` that it keeps or replaces, or None if it is new."""
    unmatched_indexes: dict[str, list[int]] = {}
    for index, name in reversed(list(enumerate(old_names))):
        unmatched_indexes.setdefault(name, []).append(index)
    old_indexes = [unmatched_indexes[name].pop() if unmatched_indexes.get(name) else None for name in new_names]
    removed_indexes = {index for indexes in unmatched_indexes.values() for index in indexes}
    previous_index = -1
    for new_index, old_index in enumerate(old_indexes):
        if old_index is not None:
            previous_index = old_index
        elif previous_index + 1 in removed_indexes:
            previous_index += 1
            removed_indexes.remove(previous_index)
            old_indexes[new_index] = previous_index
    return old_indexes


def _splice_collection(text: str, parent: Item, old_value: Any, new_value: Any) -> Splice:
    """Rebuild a list or mapping, reusing the source text of the unchanged items."""
    node = parent.node
    items = node.items
    is_flow = node.style == FLOW
    if isinstance(old_value, dict):
        keys = [item.key for item in items]
        # Keep the YAML merge key (`<<`), and do not repeat the unchanged values that it supplies.
        if "<<" in keys and "<<" not in old_value:
            explicit_values = {
                key: value
                for key, value in new_value.items()
                if key in keys or key not in old_value or old_value[key] != value
            }
            new_value = {"<<": None, **explicit_values}
        old_values = [old_value.get(key) for key in keys]
        new_members = list(new_value.items())
        old_indexes = _map_to_old_indexes(keys, list(new_value))
    else:
        old_values = old_value
        new_members = [("", value) for value in new_value]
        old_indexes = _map_to_old_indexes(
            [repr(to_json_value(value)) for value in old_value], [repr(to_json_value(value)) for value in new_value]
        )
    value_quote = _get_common_quote(item.node for item in items)
    key_quote = _get_common_quote(item.key_node for item in items)
    start, end, item_sources, closing_text = _split_collection(text, parent)
    item_texts = []
    for (key, value), old_index in zip(new_members, old_indexes, strict=True):
        if old_index is None:
            value_yaml = _format_value(value, value_quote, is_in_flow=is_flow)
            if isinstance(old_value, dict):
                item_texts.append(f"{_format_value(key, key_quote, is_in_flow=is_flow)}: {value_yaml}")
            else:
                item_texts.append(value_yaml if is_flow else f"- {value_yaml}")
            continue
        item = items[old_index]
        splices = splice_value(text, item, old_values[old_index], value)
        if item.key_node and item.key != key:
            new_key = _format_value(key, _get_common_quote([item.key_node]), is_in_flow=is_flow)
            splices.append((item.start, item.key_node.end, new_key))
        item_texts.append(apply_splices(text, splices, item.start, item.start + len(item_sources[old_index].text)))
    indent = get_indent(text, items[0].start)
    items_text = _join_chunks(item_sources, old_indexes, item_texts, detect_line_ending(text) + indent, is_flow=is_flow)
    last_line = LINE_END.split(items_text)[-1]
    if is_flow and not LINE_END.match(closing_text) and list_comments(last_line):
        closing_text = detect_line_ending(text) + indent + closing_text
    return start, end, items_text + closing_text


def _split_collection(text: str, parent: Item) -> tuple[int, int, list[_ItemSource], str]:
    """Return the span of the items in the value of `parent`, the source of each, and the text after the last."""
    node = parent.node
    start = node.items[0].start
    opening_line_end = find_line_end(text, node.items_start or parent.indicator_end)
    if opening_line_end < start:
        start = opening_line_end
    elif node.style == FLOW:
        start = node.items_start
    item_sources = []
    offset = start
    for item, next_start in zip(node.items, [*(item.start for item in node.items[1:]), node.end - 1], strict=True):
        leading_text = text[offset : item.start]
        if node.style == BLOCK:
            offset = find_line_end(text, item.node.end)
            item_sources.append(_ItemSource(leading_text, text[item.start : offset]))
            continue
        text_between_items = text[item.node.end : next_start]
        line_end = LINE_END.search(text_between_items)
        trailing_text = text_between_items[: line_end.start() if line_end else text_between_items.find(",") + 1]
        item_sources.append(_ItemSource(leading_text, text[item.start : item.node.end], trailing_text))
        offset = item.node.end + len(trailing_text)
    end = offset if node.style == BLOCK else node.end
    return start, end, item_sources, text[offset:end]


def _join_chunks(
    item_sources: list[_ItemSource],
    old_indexes: list[int | None],
    item_texts: list[str],
    line_break: str,
    *,
    is_flow: bool,
) -> str:
    """Join `item_texts`, each with the comments and white space of the old item at its index in `old_indexes`."""
    starts_inline = not LINE_END.match(item_sources[0].leading_text)
    last_line = _LAST_LINE.search(item_sources[-1].leading_text)
    if last_line:
        separator = last_line[0]
    elif is_flow:
        separator = item_sources[-1].leading_text if len(item_sources) > 1 else " "
    else:
        separator = line_break
    orphan_comments = _collect_orphan_comments(item_sources, set(old_indexes))
    has_trailing_comma = item_sources[-1].trailing_text.lstrip().startswith(",")
    output_texts = []
    trailing_text = ""
    for new_index, (old_index, item_text) in enumerate(zip(old_indexes, item_texts, strict=True)):
        leading_text = (
            separator
            if old_index is None or (old_index == 0 and starts_inline)
            else item_sources[old_index].leading_text
        )
        comments = orphan_comments.get(old_index, "")
        if new_index == 0 and starts_inline and "#" not in comments + leading_text:
            leading_text = item_sources[0].leading_text
        elif (comments or "#" in trailing_text) and not LINE_END.match(leading_text):
            leading_text = line_break
        trailing_text = "" if old_index is None else item_sources[old_index].trailing_text
        needs_comma = is_flow and (has_trailing_comma or new_index < len(item_texts) - 1)
        if needs_comma != trailing_text.lstrip().startswith(","):
            trailing_text = f",{trailing_text}" if needs_comma else trailing_text.replace(",", "", 1)
        output_texts += [comments, leading_text, item_text, trailing_text]
    return "".join(output_texts) + orphan_comments[len(item_sources)]


def _collect_orphan_comments(item_sources: list[_ItemSource], kept_indexes: set[int | None]) -> dict[int | None, str]:
    """Map the index of each kept item, and the item count, to the comment lines of the removed items before it."""
    orphan_comments: dict[int | None, str] = {}
    pending_comments = ""
    for index, item_source in enumerate(item_sources):
        if index in kept_indexes:
            orphan_comments[index] = pending_comments
            pending_comments = ""
        elif "#" in item_source.leading_text:
            pending_comments += _LAST_LINE.sub("", item_source.leading_text)
    orphan_comments[len(item_sources)] = pending_comments
    return orphan_comments
