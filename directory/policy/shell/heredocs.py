"""Here-documents, extracted from a script before it is parsed.

tree-sitter-bash rejects common forms (`<<EOF 2>&1 | tail`), ends a body at an indented delimiter, and misses
substitutions in a body. So each `<<` operator is replaced by an input redirection from a placeholder. `ScriptParser`
then confirms that the placeholder was parsed as a redirection, and not as part of a string.
"""

import re
from collections.abc import Collection
from typing import NamedTuple

from directory.policy.shell.lexer import ShellSyntaxError

PLACEHOLDER_PREFIX = "\ue005"
_MAX_OPERATORS = 1000
_MAX_UNCLOSED_HEREDOCS = 100
_OPERATOR_OR_NEWLINE = re.compile(
    r"""(?<!<)<<(?!<)(?P<dash>-?)[ \t]*(?P<word>(?:'[^'\n]*'|"[^"\n]*"|\\.|[^\s;&|<>()'"\\])++)|\\[\\\n]|\n"""
)
_QUOTING = re.compile(r"""'([^']*)'|"([^"]*)"|\\(.)""")


class Heredoc(NamedTuple):
    """A here-document.

    `source_index` is the index of its `<<` in the original script. `placeholder_offset` and `newline_offset` are the
    byte offsets, in the rewritten script, of its placeholder and of the end of that line.
    """

    placeholder: str
    body: str | None
    """The text of the here-document, or None if its closing delimiter is missing."""
    is_quoted: bool
    source_index: int
    placeholder_offset: int
    newline_offset: int


def extract_heredocs(script: str, ignored_indexes: Collection[int], first_number: int) -> tuple[str, list[Heredoc]]:
    """Return `script` with its here-documents replaced by placeholders, and the list of those here-documents.

    A `<<` at one of `ignored_indexes` is left unchanged. The placeholders are numbered from `first_number`.
    """
    rewritten_script = bytearray()
    heredocs: list[Heredoc] = []
    pending_operators: list[tuple[re.Match[str], str, int]] = []
    index = 0
    unclosed_count = 0
    while match := _OPERATOR_OR_NEWLINE.search(script, index):
        rewritten_script += script[index : match.start()].encode()
        index = match.end()
        if match["word"] and match.start() not in ignored_indexes:
            placeholder_number = first_number + len(heredocs) + len(pending_operators)
            if placeholder_number >= _MAX_OPERATORS:
                raise ShellSyntaxError(f"the script has more than {_MAX_OPERATORS} here-documents")
            placeholder = f"{PLACEHOLDER_PREFIX}{placeholder_number}"
            pending_operators.append((match, placeholder, len(rewritten_script) + 1))
            rewritten_script += f"<{placeholder}".encode()
            continue
        if match[0] == "\n":
            for operator, placeholder, offset in pending_operators:
                is_quoted = bool(_QUOTING.search(operator["word"]))
                body, index = _read_body(operator, index, is_quoted=is_quoted)
                heredocs.append(Heredoc(placeholder, body, is_quoted, operator.start(), offset, len(rewritten_script)))
                unclosed_count += body is None
                if unclosed_count > _MAX_UNCLOSED_HEREDOCS:
                    raise ShellSyntaxError(f"more than {_MAX_UNCLOSED_HEREDOCS} here-documents are not closed")
            pending_operators = []
        rewritten_script += match[0].encode()
    return rewritten_script.decode() + script[index:], heredocs


def _read_body(operator: re.Match[str], start: int, *, is_quoted: bool) -> tuple[str | None, int]:
    """Return the body at `start` and the index after its delimiter, or `(None, start)` if the delimiter is missing."""
    script = operator.string
    delimiter = _QUOTING.sub(lambda quoted: quoted[quoted.lastindex or 0], operator["word"])
    indentation = r"\t*" if operator["dash"] else ""
    # In `$(...)`, the closing parenthesis may follow the delimiter.
    delimiter_line = re.compile(rf"^{indentation}{re.escape(delimiter)}(?:\r?\n|(?=\)))", re.MULTILINE)
    closing_match = delimiter_line.search(script, start)
    if closing_match is None:
        return None, start
    body = script[start : closing_match.start()]
    if not is_quoted and (body.endswith("\\\n") or delimiter_line.search(body.replace("\\\n", ""))):
        raise ShellSyntaxError("a line continuation changes where a here-document ends")
    return body, closing_match.end()
