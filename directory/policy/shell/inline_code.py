"""The commands that appear as string literals in code, such as the argument of `python -c`."""

import re

_PROCESS_API = re.compile(r"subprocess|child_process|system|popen|spawn|\bexec|Deno\.|getline|shell script", re.I)
_STRING_LITERAL = re.compile(r"""(['"`])((?:\\.|(?!\1)[^\\\n])*+)\1?""")
_SHELL_ESCAPE = re.compile(r"^[ \t]*(?:!|%sx |%system )(.+)|(?:\bqx|%x)[({]([^(){}\n]*)", re.MULTILINE)
"""Syntax that runs a shell command: IPython's `!`, `%sx` and `%system`, Perl's `qx`, and Ruby's `%x`."""
_CELL_MAGIC = re.compile(r"\s*%%(?:bash|sh)\b")
"""The IPython directive that runs a whole notebook cell as a shell script."""


def extract_scripts(code: str, *, runs_backquotes: bool = False) -> list[str]:
    """Return the texts in `code` that may be run as shell commands.

    String literals are included only if `code` mentions an API that starts a process, or may run backquotes.
    `runs_backquotes` is for Perl, Ruby and PHP, in which a backquoted string is a command.
    """
    if _CELL_MAGIC.match(code):
        return [code.lstrip().partition("\n")[2]]
    scripts = [match[1] or match[2] for match in _SHELL_ESCAPE.finditer(code)]
    if not _PROCESS_API.search(code) and not (runs_backquotes and "`" in code):
        return scripts
    # Adjacent literals, separated only by commas and brackets, form an argument vector.
    argument_vectors: list[list[str]] = []
    previous_end = 0
    for literal in _STRING_LITERAL.finditer(code):
        text = re.sub(r"""\\(['"\\])""", r"\1", literal[2])
        scripts.append(text)
        if not argument_vectors or not re.fullmatch(r"\s*,[^'\";]{0,80}", code[previous_end : literal.start()]):
            argument_vectors.append([])
        elif "," in (text_between := code[previous_end : literal.start()]).replace(",", "", 1):
            # A non-literal argument, such as a variable, lies between the two literals. Use the word `value` for it.
            argument_vectors[-1].append("value" if text_between.strip(", \n") else "")
        argument_vectors[-1].append("'" + text.replace("'", "'\\''") + "'")
        previous_end = literal.end()
    return scripts + [" ".join(vector) for vector in argument_vectors if len(vector) > 1]
