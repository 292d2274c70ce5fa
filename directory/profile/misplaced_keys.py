"""Detecting frontmatter keys that are misplaced in the body or the description, where they have no effect.

A setting line is a YAML line whose key affects the agent's tools, permissions, skills, inheritance or variables.
"""

import re
from bisect import bisect
from collections.abc import Iterator

from directory.models.diagnostics import Diagnostic
from directory.profile.entries import FrontmatterEntry
from directory.profile.errors import make_diagnostic
from directory.profile.fields import (
    PROFILE_KEYS,
    get_canonical_key,
    is_multiword_restriction_key,
    normalize_key,
    suggest_key,
)
from directory.profile.frontmatter.delimiters import get_line_number, normalize_line_endings
from directory.profile.section_keys import SECTION_ACTIONS
from directory.profile.tool_lists import has_known_tool

# The lines at the start of a body that look like frontmatter: `---` delimiters, keys, and the lines nested under keys.
_LEADING_BLOCK = re.compile(r"(?:\s*+(?:-{3,}+[ \t]*+(?=\n)|[\w-]++[ \t]*+:.*+(?:\n[ \t-].*+)*+))*+")
_FIRST_KEY = re.compile(rf"\s*+(?:-{{3,}}+\s++)?({'|'.join(PROFILE_KEYS)}):\s")
_TOP_LEVEL_KEY_LINE = re.compile(r"\n([a-z][\w-]{3,40}+)[ \t]*+:")
_ANY_KEY_LINE = re.compile(r"\n[ \t]*+([A-Za-z][\w-]{3,40}+)[ \t]*+:")
# A key's value: the rest of its line, or else the next line if that is nested.
_VALUE = re.compile(r"[ \t]*+(?:(?P<inline>[^\s#].*)|.*\n(?P<nested>(?:[ \t]|- ).*))?")
_NAME_LIST = re.compile(r"[\w*./:@-]++(?:\([^()]*+\))?+(?:, *+[\w*./:@-]++(?:\([^()]*+\))?+)*+\s*+(?:#.*)?")
_NESTED_KEY = re.compile(r"""["']?[a-z*][\w*-]*["']?:(?:\s|\Z)""")
_CODE_FENCE = re.compile(r"(?P<marker>`{3,}+|~{3,}+)[ \t]*+(?P<language>\w*+)")


def find_keys_in_body(text: str, body_offset: int, entries: dict[str, FrontmatterEntry]) -> Iterator[Diagnostic]:
    """Report the first setting line in the body of `text`.

    If there is none, report a profile field on the first line of the body, as a warning.
    """
    body = "\n" + normalize_line_endings(text[body_offset:])
    leading_block = _LEADING_BLOCK.match(body)
    assert leading_block
    setting_match = _find_setting_line(body, _ANY_KEY_LINE.finditer(body, 0, leading_block.end()))
    if setting_match is None:
        # If the frontmatter sets `tools`, a `tools:` line in the body is documentation or an example.
        candidates = (
            key_match
            for key_match in _TOP_LEVEL_KEY_LINE.finditer(body)
            if key_match[1] != "tools" or "tools" not in entries
        )
        setting_match = _find_setting_line(body, _skip_code_blocks(body, candidates))
    blocks_resolution = setting_match is not None
    setting_match = setting_match or _FIRST_KEY.match(body)
    if setting_match:
        line = get_line_number(text, body_offset) + body.count("\n", 1, setting_match.start(1))
        message = (
            f"{setting_match[1]} is below the frontmatter, and so has no effect; move it up, or put it in a code fence"
        )
        yield make_diagnostic("key-in-body", message, line, "body", blocks_resolution)


def find_keys_in_description(text: str, entries: dict[str, FrontmatterEntry]) -> Iterator[Diagnostic]:
    """Report a setting line that is indented so that YAML reads it as a line of a `description: |` block."""
    entry = entries.get("description")
    if entry is None or not text.startswith(("|", ">"), entry.value_start):
        return
    description_text = normalize_line_endings(text[entry.value_start : entry.end])
    candidates = (
        key_match
        for key_match in _ANY_KEY_LINE.finditer(description_text)
        if key_match[1][0].islower() and key_match[1] not in entries
    )
    setting_match = _find_setting_line(description_text, _skip_code_blocks(description_text, candidates))
    if setting_match:
        line = get_line_number(text, entry.value_start) + description_text.count("\n", 0, setting_match.start(1))
        message = f"{setting_match[1]} is indented into the description, and so has no effect; remove its indentation"
        yield make_diagnostic("key-in-body", message, line, "description", blocks_resolution=True)


def _skip_code_blocks(text: str, key_matches: Iterator[re.Match[str]]) -> Iterator[re.Match[str]]:
    """Yield the `key_matches` that are certainly outside the code blocks of `text`."""
    boundaries = None
    for key_match in key_matches:
        if boundaries is None:
            boundaries = _list_code_boundaries(text)
        if bisect(boundaries, key_match.start()) % 2 == 0:
            yield key_match


def _list_code_boundaries(text: str) -> list[int]:
    """Return the offsets at which the code blocks of `text` start and end, in order.

    Examples often nest fences incorrectly, so a block that may contain other fences extends to the last fence.
    """
    fences = list(_CODE_FENCE.finditer(text))
    boundaries: list[int] = []
    for index in range(0, len(fences), 2):
        opening_fence = fences[index]
        boundaries.append(opening_fence.start())
        if len(fences) % 2:
            break
        closing_fence = fences[index + 1]
        is_closed = closing_fence["marker"] == opening_fence["marker"] and not closing_fence["language"]
        if not is_closed or opening_fence["language"].lower() in ("markdown", "md"):
            boundaries.append(fences[-1].start())
            break
        boundaries.append(closing_fence.start())
    return boundaries


def _find_setting_line(text: str, key_matches: Iterator[re.Match[str]]) -> re.Match[str] | None:
    for key_match in key_matches:
        value_match = _VALUE.match(text, key_match.end())
        assert value_match
        if _is_setting_line(key_match[1], value_match["inline"] or "", (value_match["nested"] or "").strip()):
            return key_match
    return None


def _is_setting_line(key: str, inline_value: str, nested_line: str) -> bool:
    """Return whether a line is a YAML setting, as opposed to prose such as `Tools: use them sparingly`."""
    if is_multiword_restriction_key(key):
        return bool(inline_value or nested_line)
    canonical_key = get_canonical_key(key) or suggest_key(key) or normalize_key(key)
    value = inline_value or nested_line.removeprefix("- ")
    is_collection = inline_value.startswith(("[", "{")) and key[0].islower()
    is_map = not inline_value and bool(_NESTED_KEY.match(value))
    is_name_list = bool(_NAME_LIST.fullmatch(value.replace('"', "").replace("'", "")))
    if canonical_key in ("tools", "disallowed_tools"):
        if is_map:  # In OpenCode's form, each tool name has a boolean, as in `bash: false`.
            tool_name, _, flag_value = value.partition(":")
            return has_known_tool(tool_name) or flag_value.split()[:1] in (["true"], ["false"])
        return is_collection or (is_name_list and has_known_tool(value))
    if key in ("extends", "extend", "include"):
        return is_collection or is_name_list
    if canonical_key in ("permission", "policy", "variables") and key[0].islower():
        return is_collection or is_map or value == "deny"
    if key == "sections":
        return value.lstrip("{ ").startswith(tuple(f"{action}:" for action in SECTION_ACTIONS))
    return key in ("skills", "required_variables") and is_collection
