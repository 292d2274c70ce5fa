"""Lists the commands of a script for allow-list matching.

Commands are verbatim: a wrapper such as `sudo`, a program's directory and variable assignments are not removed.
"""

import posixpath
import re
from functools import lru_cache

from directory.policy.shell.lexer import ShellSyntaxError, is_unknown
from directory.policy.shell.parser import Command, ScriptParser

_MAX_SHELL_DEPTH = 8
_SHELL_WRAPPER = re.compile(r"(?:(?:/usr/local|/usr|/opt/homebrew)?/bin/)?(?:ba|z|da)?sh -l?c")


@lru_cache(maxsize=1024)
def list_command_texts(script: str) -> list[str] | None:
    """Return the text of each simple command that an allow-list must cover, or None if `script` cannot be parsed.

    Assignments stay in front of their command. A redirection to a file is listed as a separate command, `> path`.
    """
    try:
        return _list_texts(ScriptParser(len(script)), script, 0)
    except ShellSyntaxError:
        return None


def _list_texts(parser: ScriptParser, script: str, depth: int) -> list[str]:
    texts = []
    for command in parser.parse(script):
        if depth < _MAX_SHELL_DEPTH and _is_shell_wrapper(command):
            texts += _list_texts(parser, command.words[2], depth + 1)
        elif command.source_words:
            texts.append(" ".join(command.source_words))
        texts += [f"> {posixpath.normpath(path)}" for path in command.output_paths]
    return texts


def _is_shell_wrapper(command: Command) -> bool:
    """Return True if `command` is exactly `bash -c SCRIPT`, in which agent CLIs wrap each command."""
    if len(command.words) != 3 or command.assignments or is_unknown(command.words[2]):
        return False
    return bool(_SHELL_WRAPPER.fullmatch(" ".join(command.words[:2])))
