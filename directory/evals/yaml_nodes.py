"""Reading an eval file's YAML as nodes, which keep each value's text and line."""

import re
from collections.abc import Collection
from typing import Any

import yaml

from directory.profile.errors import ParseError
from directory.text.formatting import quote_for_message
from directory.text.similarity import find_similar_words

INVALID_EVAL = "invalid-eval"

_MAX_DEPTH = 64
_MAX_EXPANDED_SIZE = 4 * 2**20
_NODE_SIZE = 8
"""The size that each node adds to the total that `_MAX_EXPANDED_SIZE` limits, in addition to its text."""
_YAML_LINE_BREAK = re.compile("\r\n|[\n\r\x85\u2028\u2029]")
_ACCIDENTAL_COMMENT = re.compile(r"[ \t]+#[^\s#]")
"""A `#` with no space after it, as in `color #fff`. YAML starts a comment there, truncating the value."""
_JSON_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,99})(?P<fraction>(?:\.[0-9]+)?(?:[eE][-+]?[0-9]{1,2})?)")
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def get_line(node: yaml.Node) -> int:
    return node.start_mark.line + 1


def make_node_error(node: yaml.Node, message: str) -> ParseError:
    return ParseError(INVALID_EVAL, message, get_line(node))


def is_null(node: yaml.Node) -> bool:
    return isinstance(node, yaml.ScalarNode) and node.tag.endswith(":null")


def compose_document(text: str) -> yaml.Node | None:
    """Return the root node of `text`, or None if it is empty. Raise `ParseError` if it is invalid or too large."""
    text = text.removeprefix("\ufeff")
    try:
        _validate_events(text)
        root: yaml.Node | None = yaml.compose(text, yaml.CSafeLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else None
        message = f'this is not valid YAML ({error.problem}); indent with spaces, and quote a value that has ": "'
        raise ParseError(INVALID_EVAL, message, line) from None
    except yaml.reader.ReaderError as error:
        # libyaml's `position` is an offset in UTF-8 bytes.
        line = len(_YAML_LINE_BREAK.split(text.encode()[: error.position].decode(errors="ignore")))
        message = f"this is not valid YAML (the character U+{error.character:04X} is not allowed); remove or escape it"
        raise ParseError(INVALID_EVAL, message, line) from None
    return None if root is None or is_null(root) else root


def _validate_events(text: str) -> None:
    """Raise `ParseError` if a comment truncates a value, or if `text` is too deep or too large with aliases expanded.

    This must run before `yaml.compose`, which drops comments and can exhaust the stack on deeply nested input.
    """
    lines = _YAML_LINE_BREAK.split(text)
    size_and_height_by_anchor: dict[str | None, tuple[int, int]] = {}
    open_anchors: list[str | None] = []
    # `sizes` and `heights` are stacks, with one item for the document and one for each open collection.
    sizes = [0]
    heights = [0]
    for event in yaml.parse(text, yaml.CSafeLoader):
        assert event.start_mark
        line = event.start_mark.line + 1
        if isinstance(event, yaml.CollectionStartEvent):
            open_anchors.append(event.anchor)
            sizes.append(_NODE_SIZE)
            heights.append(0)
            size, height = 0, 0
        elif isinstance(event, yaml.CollectionEndEvent):
            size, height = sizes.pop(), heights.pop() + 1
            size_and_height_by_anchor[open_anchors.pop()] = (size, height)
        elif isinstance(event, yaml.ScalarEvent):
            _validate_scalar(event, lines)
            size, height = len(event.value) + _NODE_SIZE, 0
            size_and_height_by_anchor[event.anchor] = (size, height)
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor in open_anchors or event.anchor not in size_and_height_by_anchor:
                raise ParseError(
                    INVALID_EVAL, f"*{event.anchor} is read as a YAML alias; put the value in quotes", line
                )
            size, height = size_and_height_by_anchor[event.anchor]
        else:
            continue
        sizes[-1] += size
        heights[-1] = max(heights[-1], height)
        if len(sizes) + height > _MAX_DEPTH:
            raise ParseError("over-limit", f"the YAML is over the limit of {_MAX_DEPTH} levels", line)
        if sizes[-1] > _MAX_EXPANDED_SIZE:
            raise ParseError("over-limit", "the YAML is over the limit of 4 MiB after aliases", line)


def _validate_scalar(event: yaml.ScalarEvent, lines: list[str]) -> None:
    assert event.start_mark and event.end_mark
    line = event.start_mark.line + 1
    if event.tag and not event.tag.startswith("tag:yaml.org,2002:"):
        raise ParseError(INVALID_EVAL, f"{event.tag} is read as a YAML tag; put the value in quotes", line)
    is_plain = not event.style and bool(event.value)
    if is_plain and _ACCIDENTAL_COMMENT.match(lines[event.end_mark.line], event.end_mark.column):
        message = 'the value is truncated at " #"; put it in quotes, or put a space after the # of a comment'
        raise ParseError(INVALID_EVAL, message, line)


def read_mapping(node: yaml.Node, description: str, known_keys: Collection[str] | None = None) -> dict[str, yaml.Node]:
    """Return the values of the mapping `node` by key, with `<<` merged. `description` names `node` in errors."""
    if is_null(node):
        return {}
    if not isinstance(node, yaml.MappingNode):
        raise make_node_error(node, f"{description} must be a map of `key: value` lines")
    merged_values: dict[str, yaml.Node] = {}
    values: dict[str, yaml.Node] = {}
    for key_node, value_node in node.value:
        if key_node.tag.endswith(":merge"):
            for merged_node in value_node.value if isinstance(value_node, yaml.SequenceNode) else [value_node]:
                merged_values = read_mapping(merged_node, description, known_keys) | merged_values
            continue
        key = read_text(key_node, f"a key of {description}")
        if key in values:
            raise make_node_error(key_node, f"the key {quote_for_message(key)} is repeated in {description}")
        if known_keys is not None and key not in known_keys:
            suggestions = find_similar_words(key.lower(), known_keys)
            hint = f"did you mean {suggestions[0]}?" if suggestions else f"the keys are {', '.join(known_keys)}"
            raise make_node_error(key_node, f"the key {quote_for_message(key)} is unknown in {description}; {hint}")
        values[key] = value_node
    return merged_values | values


def read_items(node: yaml.Node) -> list[yaml.Node]:
    """Return the items of the sequence `node`. Any other value is a list of one, and null is an empty list."""
    if isinstance(node, yaml.SequenceNode):
        return list(node.value)
    return [] if is_null(node) else [node]


def read_text(node: yaml.Node, description: str) -> str:
    """Return the source text of the scalar `node`, so that `30` is "30" and `1.50` is "1.50"."""
    if not isinstance(node, yaml.ScalarNode):
        raise make_node_error(node, f"{description} must be a string; put a value that starts with [ or {{ in quotes")
    return str(node.value)


def read_boolean(node: yaml.Node, description: str) -> bool:
    text = read_text(node, description)
    if text.lower() not in _BOOLEANS:
        raise make_node_error(node, f"{description} must be true or false, got {quote_for_message(text)}")
    return _BOOLEANS[text.lower()]


def read_json(node: yaml.Node, description: str) -> Any:
    """Return `node` as a JSON value. Only JSON's literals are converted, so `no` and `2027-01-01` stay strings."""
    if isinstance(node, yaml.MappingNode):
        return {key: read_json(value, description) for key, value in read_mapping(node, description).items()}
    if isinstance(node, yaml.SequenceNode):
        return [read_json(item, description) for item in node.value]
    assert isinstance(node, yaml.ScalarNode)
    if node.style:
        return node.value
    if is_null(node):
        return None
    if node.value.lower() in ("true", "false"):
        return _BOOLEANS[node.value.lower()]
    number_match = _JSON_NUMBER.fullmatch(node.value)
    if number_match:
        return float(node.value) if number_match["fraction"] else int(node.value)
    return node.value
