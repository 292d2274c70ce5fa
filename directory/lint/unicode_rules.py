"""The rule for invisible and bidirectional Unicode characters, which can hide prompt text from a reviewer."""

import re
import unicodedata
from collections.abc import Iterator

from directory.backends.cached_file import CachedFile
from directory.lint.diagnostics import make_file_diagnostic
from directory.models.diagnostics import Diagnostic
from directory.profile.parser import Document
from directory.store.snapshot import Snapshot
from directory.text.formatting import format_name_list

_RULE = "invisible-unicode"
_BIDIRECTIONAL = "\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069"
_ZERO_WIDTH = "\u00ad\u034f\u115f\u1160\u180e\u200b-\u200d\u2060-\u2064\u206a-\u206f\u3164\ufeff\uffa0\ufff9-\ufffb"
_VARIATION_SELECTORS = "\ufe00-\ufe0f\U000e0100-\U000e01ef"
_TAG_CHARACTERS = "\U000e0000-\U000e007f"
_CONTROL_CHARACTERS = "\x00-\x08\x0e-\x1f\x7f-\x9f"
_INVISIBLE_CLASS = _BIDIRECTIONAL + _ZERO_WIDTH + _VARIATION_SELECTORS + _TAG_CHARACTERS + _CONTROL_CHARACTERS
_INVISIBLE = re.compile(f"[{_INVISIBLE_CLASS}]")
_PRINTABLE_ASCII = bytes(range(0x20, 0x7F)) + b"\t\r\n"
_VISIBLE_NON_ASCII = f"[^\x00-\x7f{_INVISIBLE_CLASS}]"
# These sequences are not reported, because their invisible characters change how an adjacent character is drawn: the
# flags of England, Scotland and Wales, keycaps, one variation selector, and a joiner within an emoji or a word of a
# script such as Persian.
_SHAPING_SEQUENCE = re.compile(
    "\U0001f3f4[\U000e0061-\U000e007a]{5}\U000e007f"
    "|[0-9#*]\ufe0f\u20e3"
    f"|{_VISIBLE_NON_ASCII}[{_VARIATION_SELECTORS}]?[\u200c\u200d](?={_VISIBLE_NON_ASCII})"
    f"|{_VISIBLE_NON_ASCII}[{_VARIATION_SELECTORS}]"
)


def check_invisible_characters(snapshot: Snapshot) -> Iterator[Diagnostic]:
    """Yield a diagnostic for each body, description or `variables` map in `snapshot` with invisible characters."""
    for file in snapshot.list_files():
        yield from check_file_characters(file)


def check_file_characters(file: CachedFile) -> Iterator[Diagnostic]:
    """Yield a diagnostic for the body, description or variables of `file`, if they have invisible characters."""
    document = file.document
    if not isinstance(document, Document):
        return
    # Deleting the printable ASCII first is several times faster than searching the whole body.
    if _INVISIBLE.search(document.body.utf8.translate(None, _PRINTABLE_ASCII).decode()):
        yield from _check_text(file, str(document.body), first_line=document.body_line)
    yield from _check_text(file, document.values.get("description") or "", key="description")
    yield from _check_text(file, " ".join(document.values.get("variables", {}).values()), key="variables")


def _check_text(
    file: CachedFile, text: str, *, first_line: int | None = None, key: str | None = None
) -> Iterator[Diagnostic]:
    if not _INVISIBLE.search(text):
        return
    text = _SHAPING_SEQUENCE.sub("", text)
    first_match = _INVISIBLE.search(text)
    if first_match is None:
        return
    characters = _INVISIBLE.findall(text)
    character_names = format_name_list([_describe_character(character) for character in dict.fromkeys(characters)])
    description = "an invisible or bidirectional character"
    if len(characters) > 1:
        description = f"{len(characters):,} invisible or bidirectional characters"
    message = f"this text has {description} ({character_names}), which a model reads and a reviewer does not see"
    line = None if first_line is None else first_line + text.count("\n", 0, first_match.start())
    yield make_file_diagnostic(_RULE, file, message, line=line, key=key)


def _describe_character(character: str) -> str:
    return f"U+{ord(character):04X} {unicodedata.name(character, '')}".rstrip()
