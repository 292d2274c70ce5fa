"""Normalizing headings and section names, so that matching ignores case, spacing, emphasis, emoji and a final colon."""

import html
import re
import unicodedata

PATH_SEPARATOR = " > "

SectionNameKey = tuple[str, ...]
"""A normalized name or heading, split at each `>`."""

_MAX_PATH_SEPARATORS = 16
_PLAIN_WORDS = re.compile(r"[A-Za-z0-9 ,.'\"?/-]*+")
_LINK = re.compile(r"!?\[([^\[\]]*+)\]\([^()]*+\)")
_INVISIBLE_MARKUP = re.compile(
    r"<!--[^<>]*+>|</?(?:a|b|br|code|em|i|img|span|strong|u)\b[^<>]*+>|\{#[\w-]++\}|\A#++(?=\s)", re.IGNORECASE
)
_EMPHASIS = re.compile(r"[*_`~\\]")
_SHORTCODE = re.compile(r"(?<!\S):[a-z0-9_+-]++:(?!\S)")
# Matches keycap sequences, and the emoji outside the Unicode category So, which `_remove_category` would not remove.
_EMOJI = re.compile(
    "[0-9#*]\ufe0f?\u20e3|[\u203c\u2049\u2139\u2194\u25fb-\u25fe\u2934\u2935\u3030\u303d\U0001f000-\U0001faff]"
)
_VARIATION_SELECTOR = re.compile("[\ufe0e\ufe0f]")
_NON_ASCII = re.compile(r"[^\x00-\x7f]")


def normalize_section_name(name: str, *, keep_emoji: bool = False) -> SectionNameKey:
    """Return the key by which the heading or section `name` is matched."""
    if _PLAIN_WORDS.fullmatch(name):  # Fast path: such a name has no markup, emoji or path separator.
        return (name.lower().replace(" ", ""),)
    text = html.unescape(_INVISIBLE_MARKUP.sub("", _LINK.sub(r"\1", name)))
    return tuple(_normalize_component(component, keep_emoji) for component in text.split(">", _MAX_PATH_SEPARATORS))


def _normalize_component(text: str, keep_emoji: bool) -> str:
    if keep_emoji:
        return _normalize_text(text)
    without_emoji = _SHORTCODE.sub("", text)
    if not text.isascii():
        without_emoji = _remove_category(_EMOJI.sub("", without_emoji), "So")
    # If `text` consists only of emoji, keep them, so that the key is not empty.
    return _normalize_text(without_emoji) or _normalize_text(text)


def _normalize_text(text: str) -> str:
    if not text.isascii():
        visible_text = _remove_category(_VARIATION_SELECTOR.sub("", text), "Cf")
        text = unicodedata.normalize("NFKC", visible_text).replace("\u2019", "'")
    return "".join(_EMPHASIS.sub("", text).casefold().split()).rstrip(":")


def _remove_category(text: str, category: str) -> str:
    """Return `text` without its non-ASCII characters of the Unicode `category`."""
    return _NON_ASCII.sub(lambda match: "" if unicodedata.category(match[0]) == category else match[0], text)


def format_title(title: str) -> str:
    """Return the heading `title` as a section name, without links, emphasis and a final colon."""
    text = _INVISIBLE_MARKUP.sub("", _LINK.sub(r"\1", title))
    return " ".join(re.sub(r"[*`]|(?<!\w)_++|(?<!_)_++(?!\w)", "", text).split()).rstrip(": ")
