"""Word expansion for simple commands: quote removal, escapes, variables, braces, globs and redirections.

A value that is only known at run time is represented by `UNKNOWN_TEXT` or `UNKNOWN_WORDS`. Both are Unicode private-use
characters, so a word is always a plain string.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Literal, NamedTuple

UNKNOWN_TEXT = "\ue000"
"""Any text within one word, such as the value of `"$name"`."""
UNKNOWN_WORDS = "\ue001"
"""Any number of words, such as the value of an unquoted `$name`."""

_MAX_BRACE_EXPANSIONS = 1024
# Placeholders for unquoted braces and commas, which distinguish them from quoted ones until the word is complete.
_BRACE_MARKERS = "\ue002\ue003\ue004"
_MARK_BRACES_TABLE = str.maketrans("{,}", _BRACE_MARKERS)
_UNMARK_BRACES_TABLE = str.maketrans(_BRACE_MARKERS, "{,}")
_BRACE_GROUP = re.compile("\ue002([^\ue002\ue004]*)\ue004")
_GLOB = re.compile(r"[*?]+|\[[^\[\]]+\]")
_ESCAPE = re.compile(r"\\(?:x([0-9a-fA-F]{1,2})|u([0-9a-fA-F]{1,4})|([0-7]{1,3})|(.))", re.DOTALL)
_NAMED_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "\\": "\\", "'": "'", '"': '"', "U": UNKNOWN_TEXT, "c": UNKNOWN_TEXT}

# Regex source shared by the `_*_PART` patterns below. `Lexer._expand_part` dispatches on the name of the matched group.
_EXPANSION_PATTERN = r"""
    (?P<continuation>\\\n) | (?P<substitution>\$\() | `(?P<backquoted>(?:[^`\\]|\\.)*+)`
    | (?P<variable>\$(?:[A-Za-z_]\w*|[\d@*\#?$!-]|\{\w+\})) | (?P<parameter>\$\{)
"""
_QUOTE_PATTERN = r"""
    \\(?P<escaped>.) | '(?P<single_quoted>[^']*)' | \$'(?P<ansi_quoted>(?:[^'\\]|\\.)*+)' | (?P<double_quote>\$?")
"""
_REGEX_FLAGS = re.VERBOSE | re.DOTALL
_UNQUOTED_PART = re.compile(
    rf"""{_EXPANSION_PATTERN} | {_QUOTE_PATTERN} | (?P<process>[<>]\() | (?P<array>(?<==)\()
    | (?P<unquoted>[^ \t\n\\'"`$;&|<>()]+|[$\\])""",
    _REGEX_FLAGS,
)
_QUOTED_PART = re.compile(
    rf"""{_EXPANSION_PATTERN} | \\(?P<escaped>[$`"\\]) | (?P<literal>[^\\"`$}}]+|[^`])""", _REGEX_FLAGS
)
# One part of the text inside `${...}` or an array's parentheses.
_BRACKETED_PART = re.compile(
    rf"""{_EXPANSION_PATTERN} | {_QUOTE_PATTERN} | (?P<process>[<>]\() | (?P<literal>[^\\'"`$<>)}}]+|[^`'])""",
    _REGEX_FLAGS,
)
_BETWEEN_WORDS = re.compile(
    r"""(?:[ \t]|\\\n)+ | \#[^\n]* | (?P<redirect>\d*(?:<<<|<<|<>|<&|>&|>>|>\||&>>?|[<>](?!\()))
    | (?P<separator>\|\||\|&?|[;&\n()])""",
    re.VERBOSE,
)


class ShellSyntaxError(Exception):
    """A script cannot be parsed, or exceeds a limit of the parser."""


class Token(NamedTuple):
    """An operator or a word. `source` is its text, and `fields` are the arguments that a word expands to."""

    kind: Literal["word", "redirect", "separator"]
    source: str
    fields: tuple[str, ...] = ()


def is_unknown(word: str) -> bool:
    """Return True if any part of `word` is only known at run time."""
    return UNKNOWN_TEXT in word or UNKNOWN_WORDS in word


def decode_escapes(text: str) -> str:
    """Decode backslash escapes as `$'...'` and `printf` do."""
    return _ESCAPE.sub(_decode_escape, text)


def _decode_escape(match: re.Match[str]) -> str:
    if match[4]:
        return _NAMED_ESCAPES.get(match[4], match[0])
    code_point = int(match[3], 8) % 256 if match[3] else int(match[1] or match[2], 16)
    # A NUL would truncate the word in the shell, so treat the resulting text as unknown.
    return chr(code_point) if code_point else UNKNOWN_TEXT


class Lexer:
    """Expands words, and passes the scripts of their command substitutions to two callbacks.

    `read_substitution(text, index)` reads the substitution whose `(` is at `index` and returns the index after it.
    `read_script(text)` reads a backquoted script. `constants` has the variables whose values are known.
    """

    def __init__(
        self,
        read_substitution: Callable[[str, int], int],
        read_script: Callable[[str], object],
        constants: Mapping[str, str],
    ) -> None:
        self._read_substitution = read_substitution
        self._read_script = read_script
        self._constants = constants

    def iter_tokens(self, text: str) -> Iterator[Token]:
        """Yield the words and operators of `text`."""
        index = 0
        while index < len(text):
            if match := _BETWEEN_WORDS.match(text, index):
                index = match.end()
                if match["redirect"]:
                    yield Token("redirect", match[0])
                elif match["separator"]:
                    yield Token("separator", match[0])
                continue
            value, end = self._expand_parts(text, index, _UNQUOTED_PART)
            if end == index:
                raise ShellSyntaxError("a quote is not closed")
            yield Token("word", text[index:end], _expand_braces(value))
            index = end

    def expand_text(self, text: str) -> str:
        """Expand `text` as the body of a here-document, in which quotes are ordinary characters."""
        value, end = self._expand_parts(text, 0, _QUOTED_PART)
        if end < len(text):
            raise ShellSyntaxError("a backquote is not closed")
        return value

    def _expand_parts(self, text: str, index: int, pattern: re.Pattern[str], closing_char: str = "") -> tuple[str, int]:
        """Return the value of the parts from `index` up to `closing_char`, and the index after them."""
        parts: list[str] = []
        while match := pattern.match(text, index):
            if closing_char and text[index] == closing_char:
                return "".join(parts), index + 1
            part, index = self._expand_part(match, is_quoted=pattern is _QUOTED_PART)
            parts.append(part)
        if closing_char:
            raise ShellSyntaxError(f"a closing {closing_char} is missing")
        return "".join(parts), index

    def _expand_part(self, match: re.Match[str], *, is_quoted: bool) -> tuple[str, int]:
        """Return the value of the part of a word that `match` found, and the index after that part."""
        group_name = match.lastgroup or ""
        text = match.string
        end = match.end()
        unknown_value = UNKNOWN_TEXT if is_quoted else UNKNOWN_WORDS
        match group_name:
            case "unquoted":
                return _GLOB.sub(UNKNOWN_TEXT, match[0]).translate(_MARK_BRACES_TABLE), end
            case "continuation":
                return "", end
            case "ansi_quoted":
                return decode_escapes(match[group_name]), end
            case "double_quote":
                return self._expand_parts(text, end, _QUOTED_PART, '"')
            case "variable":
                name = match[0].strip("${}")
                return self._constants.get(name, UNKNOWN_WORDS if name == "@" else unknown_value), end
            case "parameter":
                _, end = self._expand_parts(text, end, _QUOTED_PART if is_quoted else _BRACKETED_PART, "}")
                return UNKNOWN_WORDS if "@" in text[match.end() : end] else unknown_value, end
            case "array":
                return UNKNOWN_TEXT, self._expand_parts(text, end, _BRACKETED_PART, ")")[1]
            case "substitution":
                return unknown_value, self._read_substitution(text, end - 1)
            case "process":
                return UNKNOWN_TEXT, self._read_substitution(text, end - 1)
            case "backquoted":
                escape = r'\\([$`\\"])' if is_quoted else r"\\([$`\\])"
                self._read_script(re.sub(escape, r"\1", match[group_name]))
                return unknown_value, end
        return match[group_name], end


def _expand_braces(word: str) -> tuple[str, ...]:
    """Return the fields that the brace groups of `word` expand to. Its unquoted braces must be `_BRACE_MARKERS`."""
    # `_BRACE_MARKERS` are not ASCII, so an ASCII word has nothing to expand.
    if word.isascii():
        return (word,)
    fields: list[str] = []
    pending_words = [word]
    for _ in range(_MAX_BRACE_EXPANSIONS):
        if not pending_words:
            return tuple(fields)
        current_word = pending_words.pop()
        group = _BRACE_GROUP.search(current_word)
        if group is None:
            fields.append(current_word.translate(_UNMARK_BRACES_TABLE))
            continue
        alternatives = group[1].split("\ue003")
        if len(alternatives) == 1:
            alternatives = [UNKNOWN_TEXT if ".." in group[1] else f"{{{group[1]}}}"]
        for alternative in reversed(alternatives):
            # The shell drops a field that is left empty.
            if expanded_word := current_word[: group.start()] + alternative + current_word[group.end() :]:
                pending_words.append(expanded_word)
    return (UNKNOWN_WORDS,)
