"""References to environment variables in an MCP server's definition.

The canonical syntax is `${NAME}` or `${NAME:-default}`. No function here reads the environment.
"""

import re

VARIABLE_REFERENCE = re.compile(r"\$\{(?P<name>[A-Za-z_]\w*)(?::-(?P<default>[^{}]*))?\}", re.ASCII)

# VS Code and Cursor write `${env:NAME}`, OpenCode `{env:NAME}`, and Copilot's cloud agent `${{ secrets.NAME }}`.
_VENDOR_VARIABLE = re.compile(r"\$?\{env:(\w+)\}|\$\{\{\s*(?:secrets|vars?|env)\.(\w+)\s*\}\}", re.ASCII)
_UNBRACED_VARIABLE = re.compile(r"(?<![\w$\\])\$([A-Z_][A-Z0-9_]*)\b")
_EDITOR_VARIABLE = re.compile(
    r"\$\{(?:(?:input|config|command):[^}]*|workspaceFolder\w*|workspaceRoot|userHome|pathSeparator)\}|\{file:[^}]*\}"
)


class UntranslatableServerError(Exception):
    """An MCP server cannot be expressed in an export target's format. The message gives the reason."""


def normalize_variables(text: str, *, allows_unbraced_variables: bool) -> str:
    """Return `text` with its references in the canonical syntax.

    With `allows_unbraced_variables`, `$NAME` is also a reference.
    """
    editor_variable = _EDITOR_VARIABLE.search(text)
    if editor_variable:
        raise UntranslatableServerError(f"only its own tool expands {editor_variable[0]}")
    text = _VENDOR_VARIABLE.sub(lambda match: f"${{{match[1] or match[2]}}}", text)
    if allows_unbraced_variables:
        return _UNBRACED_VARIABLE.sub(r"${\1}", text)
    return text


def list_variables(*texts: str) -> list[str]:
    """Return the names of the variables that `texts` refer to, without duplicates."""
    return list(dict.fromkeys(match["name"] for text in texts for match in VARIABLE_REFERENCE.finditer(text)))


def get_sole_variable(text: str) -> str | None:
    """Return the variable's name if `text` is exactly one reference with no default."""
    match = VARIABLE_REFERENCE.fullmatch(text)
    if match and match["default"] is None:
        return match["name"]
    return None


def quote_for_shell(text: str) -> str:
    """Return `text` as one word of a POSIX shell, in which only its references are expanded."""
    segments = []
    offset = 0
    for match in VARIABLE_REFERENCE.finditer(text):
        segments.append(_escape_for_shell(text[offset : match.start()]))
        default = "" if match["default"] is None else f":-{_escape_for_shell(match['default'])}"
        segments.append(f"${{{match['name']}{default}}}")
        offset = match.end()
    segments.append(_escape_for_shell(text[offset:]))
    return '"' + "".join(segments) + '"'


def _escape_for_shell(text: str) -> str:
    return re.sub(r'[\\"$`]', r"\\\g<0>", text)
