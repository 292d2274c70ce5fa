"""A policy's regular expressions, with limits on their size and running time.

Patterns have the syntax of `re`, but run on the `regex` package, whose searches take a timeout in any thread.
"""

import re
import warnings
from collections.abc import Sequence
from functools import lru_cache
from time import monotonic
from typing import TYPE_CHECKING

from directory.errors import LimitError

if TYPE_CHECKING:
    from regex import Pattern

SECONDS_PER_TRACE = 3.0
_SECONDS_PER_CHARACTER = 1e-6
_SECONDS_PER_SEARCH = 5e-5
_MAX_UNROLLED_SIZE = 100_000
_JOINED_SEARCH_SECONDS = 0.02
_MAX_JOINED_LENGTH = 10_000
# Anchors, lookarounds, conditionals, atomic groups, possessive quantifiers, and any inline flag other than `(?i)`.
_CONTEXT_SENSITIVE_SYNTAX = re.compile(r"\$|(?<!\[)\^|\\[AZz]|\(\?(?!:|i\))|[*+?}]\+")
_REGEX_TOKEN = re.compile(
    r"\\N\{[^}]*\}|\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|\{(?:(?P<min_repeats>\d+)(?:,\d*)?|,\d*)\}|.", re.DOTALL
)


class PatternTimeoutError(LimitError):
    """A policy's patterns exceeded the time budget of one trace (the record of one agent run)."""


@lru_cache(maxsize=1024)
def compile_pattern(pattern_text: str, *, ignore_case: bool = False) -> "Pattern[str]":
    """Compile `pattern_text`. Raise `ValueError` unless it is a valid pattern for `re` and within the size limit."""
    import regex  # Imported lazily: `regex` is slow to import, and most policies have no pattern.

    try:
        with warnings.catch_warnings(action="ignore"):
            # Validate before tokenizing, because `_REGEX_TOKEN` takes quadratic time on an unterminated character set.
            re.compile(pattern_text)
        tokens = list(_REGEX_TOKEN.finditer(pattern_text))
        if _estimate_unrolled_size(tokens) > _MAX_UNROLLED_SIZE:
            raise ValueError(f"its repeats add up to more than {_MAX_UNROLLED_SIZE:,} characters; use a smaller count")
        # Escape each `{` that starts no quantifier: `regex` reads `{e}` as fuzzy matching, but `re` as literal text.
        escaped_pattern = "".join(r"\{" if token[0] == "{" else token[0] for token in tokens)
        return regex.compile(escaped_pattern, regex.VERSION0 | (regex.IGNORECASE if ignore_case else 0))
    except (re.error, regex.error, OverflowError, RecursionError) as error:
        raise ValueError(f"is not a regular expression: {error}") from None


def _estimate_unrolled_size(tokens: list[re.Match[str]]) -> int:
    """Estimate the compiled size of the pattern that consists of `tokens`.

    The `regex` package unrolls mandatory repeats, so compiling `(a{9999}){9999}` would take gigabytes of memory.
    """
    group_sizes = [0]
    last_atom_size = 0
    for token in tokens:
        if token[0] == "(":
            group_sizes.append(0)
        elif token[0] == ")" and len(group_sizes) > 1:
            last_atom_size = group_sizes.pop()
            group_sizes[-1] += last_atom_size
        elif token[0] == "+":
            group_sizes[-1] += last_atom_size
        elif token["min_repeats"]:
            group_sizes[-1] += last_atom_size * int(token["min_repeats"][:9])
        elif not token[0].isspace():
            last_atom_size = 1
            group_sizes[-1] += 1
        if group_sizes[-1] > _MAX_UNROLLED_SIZE:
            break
    return sum(group_sizes)


class PatternSet:
    """Patterns that are searched together."""

    def __init__(self, patterns: Sequence["Pattern[str]"]) -> None:
        self.patterns = patterns
        self._can_search_joined = [not _CONTEXT_SENSITIVE_SYNTAX.search(pattern.pattern) for pattern in patterns]

    def list_candidate_indexes(self, texts: Sequence[str]) -> Sequence[int]:
        """Return the indexes of the patterns that may match one of `texts`.

        Starting a search costs more than running it on a short text, so each pattern is first tried once on all `texts`
        joined. A pattern without `_CONTEXT_SENSITIVE_SYNTAX` that does not match the joined text matches none of them.
        """
        if len(texts) < 2 or sum(map(len, texts)) > _MAX_JOINED_LENGTH:
            return range(len(self.patterns))
        joined_text = "\n".join(texts)
        indexes = []
        for index, pattern in enumerate(self.patterns):
            try:
                if self._can_search_joined[index] and not pattern.search(joined_text, timeout=_JOINED_SEARCH_SECONDS):
                    continue
            except (TimeoutError, MemoryError):
                # Keep the pattern as a candidate, because it may be fast on each text alone.
                self._can_search_joined[index] = False
            indexes.append(index)
        return indexes


class PatternSearcher:
    """Runs patterns over one trace, within a time budget: `SECONDS_PER_TRACE`, plus an allowance for each text.

    The methods pass `pos, endpos, concurrent, partial, timeout` to `regex` positionally, because parsing keyword
    arguments takes longer than a short search.
    """

    def __init__(self) -> None:
        self._remaining_seconds = SECONDS_PER_TRACE

    def is_full_match(self, pattern: "Pattern[str]", text: str, argument_name: str) -> bool:
        """Return True if `pattern` matches all of `text`, the value of the argument `argument_name`."""
        start_time = monotonic()
        self._remaining_seconds += len(text) * _SECONDS_PER_CHARACTER + _SECONDS_PER_SEARCH
        try:
            match = pattern.fullmatch(text, None, None, False, False, max(0.0, self._remaining_seconds))
        except (TimeoutError, MemoryError):
            raise _make_timeout_error(f"The pattern of the argument {argument_name!r}") from None
        self._remaining_seconds -= monotonic() - start_time
        return match is not None

    def find_matches(self, pattern_set: PatternSet, texts: Sequence[str]) -> list[tuple[int, int]]:
        """Return the sorted pairs `(text index, pattern index)` for which the pattern is found in the text."""
        pattern_indexes = pattern_set.list_candidate_indexes(texts)
        if not pattern_indexes:
            return []
        unique_texts = set(texts)
        extra_seconds = sum(map(len, unique_texts)) * _SECONDS_PER_CHARACTER + len(unique_texts) * _SECONDS_PER_SEARCH
        deadline = monotonic() + self._remaining_seconds + extra_seconds * len(pattern_indexes)
        pattern_indexes_by_text: dict[str, list[int]] = {}
        for pattern_index in pattern_indexes:
            search = pattern_set.patterns[pattern_index].search
            try:
                for text in unique_texts:
                    timeout = deadline - monotonic()
                    # Clamp `timeout` to 0, because `regex` reads a negative timeout as unlimited.
                    if search(text, None, None, False, False, timeout if timeout > 0 else 0.0):
                        pattern_indexes_by_text.setdefault(text, []).append(pattern_index)
            except (TimeoutError, MemoryError):
                raise _make_timeout_error(f"unsafe_patterns[{pattern_index}]") from None
        self._remaining_seconds = deadline - monotonic()
        if not pattern_indexes_by_text:
            return []
        matches = []
        for text_index, text in enumerate(texts):
            for pattern_index in pattern_indexes_by_text.get(text, ()):
                matches.append((text_index, pattern_index))
        return matches


def _make_timeout_error(pattern_name: str) -> PatternTimeoutError:
    return PatternTimeoutError(
        f"{pattern_name} timed out, so the trace was not checked.",
        hint="rewrite the pattern without nested or unbounded quantifiers.",
    )
