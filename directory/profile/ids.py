"""Deriving an id from a file name or a reference."""

import re
import unicodedata

MAX_NEW_ID_LENGTH = 64

_ASCII_ID = re.compile(r"[a-z0-9_-]*")
_FILE_SUFFIX = re.compile(r"(\.agent)?(\.md)?\Z", re.IGNORECASE)


def fold_case(text: str) -> str:
    """Return `text` in lowercase and in Unicode normal form C."""
    return unicodedata.normalize("NFC", text.lower())


def normalize_id(name: str) -> str:
    """Return the id for a file name or a reference such as `Base.md`, or "" if `name` has no letter or digit."""
    stem = name.removesuffix(".md")
    if not _ASCII_ID.fullmatch(stem):
        stem = fold_case(_FILE_SUFFIX.sub("", name.removeprefix("./"), count=1))
        # Replace each run of invalid characters with one hyphen. Existing hyphens are not collapsed.
        masked_stem = "".join(character if _is_id_character(character) else "\0" for character in stem)
        stem = re.sub("\0+", "-", masked_stem)
    return stem if stem.strip("_-") else ""


def _is_id_character(character: str) -> bool:
    category = unicodedata.category(character)
    return character in "_-" or category[0] in "LM" or category == "Nd"
