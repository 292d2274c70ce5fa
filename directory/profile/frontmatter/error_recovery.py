"""Recovery of values that are invalid YAML only because they lack quotes."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import yaml

from directory.profile.fields import LIST_KEYS, PROFILE_KEYS, get_canonical_key, is_known_key, is_restriction_key
from directory.profile.frontmatter.delimiters import KEY_LINE, LINE_END

_YAML_WHITE_SPACE = " \t"  # YAML does not treat a no-break space as white space.
_LINE = re.compile(r"[^\r\n]+")
_DESCRIPTION_KEY = re.compile(r"(?<![^\r\n])description[ \t]*:(?:[ \t]+|(?=[\r\n]))", re.IGNORECASE)
# `_ANY_KEY` also matches a malformed key, such as `extends:base` or one with a full-width colon. Such a line is then
# reported as an error, and not read as a part of the description.
_ANY_KEY = re.compile(r"""(?P<indent>\s*)["']?(?P<name>[^\W\d][\w -]{0,40}?)["']?[ \t]*[:\uff1a]""")
_KEY_AND_VALUE = re.compile(r"""[ \t]*(?:- +)?(?:(?P<key>[\w.-]+|"[^"]*")[ \t]*:[ \t]+)?(?P<value>.*)""")
_ASTERISK_TOKEN = re.compile(r"\*(?:[^\s,\]}:]|:(?=\S))*")
# Matches a flow list item that was copied from a Markdown heading: `**Testing**`, or `Testing:` before `,` or `]`.
_HEADING_ITEM = re.compile(r"""[\[,] *+([*`][^,\[\]{}]*+|[^,\[\]{}"' ][^,\[\]{}"]*+(?<=:))(?=[,\]])""")
_TOP_LEVEL_KEY = re.compile(r"(?<![^\r\n])(\w++)[ \t]*+:")
_COMMENT = re.compile(r"[ \t]#(?:\s|\Z)")
_BLOCK_SCALAR_START = re.compile(r"[|>][-+\d]*[ \t]*[\r\n]")
_CLOSING_CHARACTERS = {'"': '"', "'": "'", "[": "]", "{": "}"}
_NON_TEXT_KEYS = (*LIST_KEYS, "extends", "model")


class Repair(NamedTuple):
    """An instruction to read `source[start:end]` as the string `value`."""

    start: int
    end: int
    value: str
    is_description: bool = False

    def mask_value(self, source: str) -> str:
        """Return `source` with this span replaced by a valid scalar of the same length, so that no offset changes."""
        padding = re.sub(r"[^\r\n]", " ", source[self.start + 1 : self.end])
        return f"{source[: self.start]}x{padding}{source[self.end :]}"

    def extend_to(self, source: str, end: int) -> "Repair":
        """Return this repair extended to `end`, with its value read again from the unmasked `source`."""
        original_text = source[self.start : end]
        value = _rstrip_lines(original_text) if "\n" in self.value else fold_lines(original_text)
        return self._replace(end=end, value=value)


class DescriptionRepair(NamedTuple):
    """The repair of a multi-line description, which applies to a YAML error at one of `error_offsets`."""

    error_offsets: range
    repair: Repair


def _rstrip_lines(value: str) -> str:
    return "\n".join(line.rstrip(_YAML_WHITE_SPACE) for line in LINE_END.split(value))


def fold_lines(value: str) -> str:
    """Join the lines of `value` with spaces, as YAML does in a plain scalar."""
    return " ".join(filter(None, map(str.strip, LINE_END.split(value))))


def find_description_repair(source: str) -> DescriptionRepair | None:
    """Return a repair that reads the description in `source` up to the next known key, if that is unambiguous."""
    key_match = _DESCRIPTION_KEY.search(source)
    if key_match is None:
        return None
    lines = list(_iterate_description_lines(source, key_match.end()))
    if not lines:
        return None
    first_line = lines[0]
    last_line = lines[-1]
    start = first_line.end() - len(first_line[0].lstrip(_YAML_WHITE_SPACE))
    end = last_line.start() + len(last_line[0].rstrip(_YAML_WHITE_SPACE))
    unindented_lines = [
        line for line in lines if line.start() > key_match.end() and line[0][0] not in _YAML_WHITE_SPACE
    ]
    # `yaml_value` is the text that YAML would parse as the value of `description`, without error recovery.
    yaml_value = source[start : unindented_lines[0].start() if unindented_lines else end]
    separator = " " if first_line.start() == key_match.end() else "\n "
    if _is_valid_yaml(f"description:{separator}{yaml_value}"):
        if yaml_value.startswith(("'", '"', "|", ">")) or not _is_prose([line[0] for line in unindented_lines]):
            return None
    elif _is_unclosed(yaml_value) or _BLOCK_SCALAR_START.match(yaml_value):
        return None
    value = _rstrip_lines(source[start:end]) if unindented_lines else fold_lines(source[start:end])
    error_offsets = range(key_match.start(), last_line.end() + 1)
    return DescriptionRepair(error_offsets, Repair(start, end, value, is_description=True))


def _iterate_description_lines(source: str, start: int) -> Iterator[re.Match[str]]:
    """Yield the lines from `start` up to the next known key, except the comments directly above that key."""
    pending_comments: list[re.Match[str]] = []
    for line in _LINE.finditer(source, start):
        is_continuation = line.start() > start
        if is_continuation and _ends_description(line[0]):
            return
        if is_continuation and line[0].lstrip(_YAML_WHITE_SPACE).startswith("#"):
            pending_comments.append(line)
        elif line[0].strip(_YAML_WHITE_SPACE):
            yield from pending_comments
            yield line
            pending_comments = []


def _ends_description(line: str) -> bool:
    key_match = _ANY_KEY.match(line)
    if key_match is None:
        return False
    if key_match["indent"]:
        return key_match["name"] in PROFILE_KEYS or is_restriction_key(key_match["name"])
    return is_known_key(key_match["name"])


def _is_prose(lines: list[str]) -> bool:
    """Return whether the unindented `lines` cannot be frontmatter keys, as in a pasted example dialogue."""
    lines = [line for line in lines if not line.startswith("#")]
    if lines and not KEY_LINE.match(lines[0]):
        return True
    distinct_keys = {key[0] for key in map(KEY_LINE.match, lines) if key}
    list_items = [line for line in lines[1:] if line.startswith("- ")]
    return len(distinct_keys) + len(list_items) < len(lines)


def _is_valid_yaml(text: str) -> bool:
    try:
        yaml.compose(text, Loader=yaml.CBaseLoader)
    except yaml.YAMLError:
        return False
    return True


def _is_unclosed(value: str) -> bool:
    closing_character = _CLOSING_CHARACTERS.get(value[:1])
    return closing_character is not None and closing_character not in value[1:]


def find_line_repair(source: str, error_offset: int) -> Repair | None:
    """Return a repair for the one-line value with a YAML error at `error_offset`, if its meaning is unambiguous."""
    line_start = max(source.rfind("\n", 0, error_offset), source.rfind("\r", 0, error_offset)) + 1
    line = _LINE.match(source, line_start)
    if line is None:
        return None
    line_match = _KEY_AND_VALUE.match(source, line_start, line.end())
    if line_match is None:
        return None
    key = line_match["key"]
    start = line_match.start("value")
    value = _COMMENT.split(line_match["value"], maxsplit=1)[0].rstrip(_YAML_WHITE_SPACE)
    heading_item = _HEADING_ITEM.search(source, line_start, line.end())
    if heading_item and _is_under_sections_key(source, line.end()):
        return Repair(heading_item.start(1), heading_item.end(1), heading_item[1])
    asterisk_token = _ASTERISK_TOKEN.match(source, error_offset)
    if asterisk_token:
        is_flow_item = value.startswith(("[", "{"))
        is_key = not key and source.startswith(":", asterisk_token.end())
        if is_flow_item or is_key:
            return Repair(error_offset, asterisk_token.end(), asterisk_token[0])
    is_asterisk_value = value.startswith("*") and error_offset == start
    if is_asterisk_value or (key and _is_unquoted_text(key, value)):
        return Repair(start, start + len(value), value)
    return None


def _is_under_sections_key(source: str, offset: int) -> bool:
    """Return whether the last top-level key before `offset` is `sections`."""
    keys = _TOP_LEVEL_KEY.findall(source, 0, offset)
    return bool(keys) and get_canonical_key(keys[-1]) == "sections"


def _is_unquoted_text(key: str, value: str) -> bool:
    """Return whether `value`, which is invalid YAML under `key`, can only have been intended as a string."""
    if not value or _is_unclosed(value) or value[0] in "'\"{|>":
        return False
    if value[0] == "[":
        return get_canonical_key(key) not in _NON_TEXT_KEYS and not value.endswith(",")
    return value[0] in "`@%" or ": " in value or value.endswith(":")
