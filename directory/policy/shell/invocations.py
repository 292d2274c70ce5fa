"""Finds every program that a command line may start.

The search covers wrappers (programs such as `sudo` that run their arguments), `bash -c` scripts and `python -c` code.
"""

import posixpath
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from directory.policy.shell import programs
from directory.policy.shell.inline_code import extract_scripts
from directory.policy.shell.lexer import UNKNOWN_TEXT, UNKNOWN_WORDS, ShellSyntaxError, is_unknown
from directory.policy.shell.parser import ASSIGNMENT, FOUND_PATHS, Command, ScriptParser
from directory.policy.shell.programs import Wrapper, get_program_name

_MAX_WRAPPER_DEPTH = 32
_MAX_VISITED_WORDS = 500_000
_COMMAND_SETTING = re.compile(r"[\w.-]{0,64}?(?:command|cmd|exec|editor|pager|program)[\w.-]{0,64}=(.+)", re.I | re.S)
"""An assignment or option whose value may be a command, such as `GIT_EDITOR=vim` or `--to-command=sh`."""
_GIT_ALIAS = re.compile(r"alias\.[\w-]+[= ](.+)", re.IGNORECASE | re.DOTALL)
_SED_EXECUTE = re.compile(r"(?:^|[;\n])[\d$,]{0,20} ?e (.+)|/([^/]+)/g?e$")
"""GNU sed's `e` command and the `e` flag of its `s` command, which run a shell command."""
_SCRIPT_CHARACTERS = re.compile(r"[\s;&|`]")
_STDIN_PATHS = ("-", "/dev/stdin", "/dev/fd/0", "/proc/self/fd/0")


class Invocation(NamedTuple):
    """A program and its arguments, `words[start:]`.

    `is_certain` is False if the words may only be data for another program, and so may never be run.
    """

    program: str
    words: Sequence[str]
    start: int
    is_certain: bool


class ScriptAnalysis(NamedTuple):
    """The invocations of a command line. `is_complete` is False if some cannot be determined.

    `scripts` contains the command line and each script that is nested in it.
    """

    invocations: list[Invocation]
    scripts: list[str]
    is_complete: bool


class _VisitContext(NamedTuple):
    """The stdin of the visited command, whether it is certain to be run as a command, and its nesting depth."""

    stdin: str | None = None
    is_certain: bool = True
    depth: int = 0

    def as_uncertain(self) -> "_VisitContext":
        return _VisitContext(self.stdin, False, self.depth)


class _LimitExceededError(Exception):
    """A command line has too many words or nested wrappers."""


@lru_cache(maxsize=1024)
def analyze_script(script: str, *, is_certain: bool = True) -> ScriptAnalysis:
    """Return what `script` runs. Pass `is_certain=False` for text that may not be a shell script at all."""
    analyzer = _Analyzer(ScriptParser(len(script)))
    try:
        analyzer.visit_script(script, _VisitContext(is_certain=is_certain))
    except _LimitExceededError:
        analyzer.is_complete = False
    return ScriptAnalysis(analyzer.invocations, analyzer.scripts, analyzer.is_complete)


class _Analyzer:
    def __init__(self, parser: ScriptParser) -> None:
        self.invocations: list[Invocation] = []
        self.scripts: list[str] = []
        self.is_complete = True
        self._parser = parser
        self._remaining_words = _MAX_VISITED_WORDS
        self._written_files: dict[str, str] = {}
        """The text that earlier commands wrote to each file, by the file's base name."""

    def visit_script(self, script: str, context: _VisitContext) -> None:
        try:
            commands = self._parser.parse(script.replace(UNKNOWN_TEXT, UNKNOWN_WORDS), context.stdin)
        except ShellSyntaxError:
            if self._parser.is_exhausted:
                raise _LimitExceededError from None
            self._mark_incomplete(context)
            # Text that is not valid shell syntax may still be split at whitespace by the program that gets it.
            commands = [Command(words=line.split()) for line in re.split(r"[\n;&|]", script)]
            context = context.as_uncertain()
        self.scripts.append(script)
        for command in commands:
            self._visit_assigned_values(command.assignments, context)
            self._visit_words(command.words, _VisitContext(command.stdin, context.is_certain, context.depth))
            self._record_output(command)

    def _mark_incomplete(self, context: _VisitContext) -> None:
        if context.is_certain:
            self.is_complete = False

    def _record_output(self, command: Command) -> None:
        """Record the text that `command` writes to files, which a later command may run."""
        paths = command.output_paths + (command.words[1:] if command.words[:1] == ["tee"] else [])
        if paths and (output := command.predict_output()) != UNKNOWN_WORDS:
            for path in paths:
                file_name = posixpath.basename(path)
                self._written_files[file_name] = f"{self._written_files.get(file_name, '')}{output}\n"
                self._consume_word_budget(len(self._written_files[file_name]) // 100)

    def _consume_word_budget(self, count: int) -> None:
        self._remaining_words -= count
        if self._remaining_words < 0:
            raise _LimitExceededError

    def _visit_written_file(self, path: str, context: _VisitContext) -> None:
        """Visit the text of the file `path` as a script or as code, if an earlier command wrote that file."""
        text = self._written_files.pop(posixpath.basename(path), None)
        if text is None:
            return
        if text.startswith("#!") and "sh" not in text.partition("\n")[0]:
            self._visit_code(text, "", context)
        else:
            self.visit_script(text, context)

    def _visit_words(self, words: Sequence[str], context: _VisitContext) -> None:
        if not words:
            return
        self._consume_word_budget(len(words))
        if context.depth > _MAX_WRAPPER_DEPTH:
            raise _LimitExceededError
        context = _VisitContext(context.stdin, context.is_certain, context.depth + 1)
        program = get_program_name(words[0])
        arguments = words[1:]
        if program.startswith("git-"):
            self.invocations.append(Invocation("git", ["git", program[4:], *arguments], 0, context.is_certain))
        self.invocations.append(Invocation(program, words, 0, context.is_certain))
        if "/" in words[0]:
            self._visit_written_file(words[0], context)
        self._visit_assigned_values(arguments if program not in programs.TEXT_PROGRAMS else (), context)
        if is_unknown(program):
            self._mark_incomplete(context)
        elif program not in programs.DATA_PROGRAMS:
            self._visit_arguments(program, arguments, context)

    def _visit_arguments(self, program: str, arguments: Sequence[str], context: _VisitContext) -> None:
        if program in programs.SHELLS or program in ("source", "."):
            self._visit_shell(arguments, context)
        elif program == "command" and arguments and arguments[0] in ("-v", "-V"):
            return
        elif program == "xargs":
            self._visit_xargs(arguments, context)
        elif program in programs.WRAPPERS:
            self._visit_wrapper(programs.WRAPPERS[program], arguments, context)
            self._visit_implicit_shell(program, arguments, context)
        elif program == "git":
            self._visit_git(arguments, context)
        elif program in programs.SUBCOMMAND_WRAPPERS:
            self._visit_subcommand(program, arguments, context)
        elif program == "find":
            self._visit_find(arguments, context)
        elif program == "sed":
            for match in filter(None, map(_SED_EXECUTE.search, arguments)):
                self.visit_script(match[1] or match[2], context.as_uncertain())
        elif program in ("alias", "hash"):
            for argument in arguments:
                self.visit_script(f"{argument.split('=', 1)[-1]} {UNKNOWN_WORDS}", context.as_uncertain())
        elif program in programs.PACKAGE_MANAGERS and arguments and arguments[0] in programs.DATA_SUBCOMMANDS:
            return
        elif programs.INTERPRETER.fullmatch(program):
            self._visit_interpreter(program, arguments, context)
        else:
            self._visit_script_option(program, arguments, context)
            self._visit_unknown_wrapper(arguments, context)

    def _visit_assigned_values(self, words: Sequence[str], context: _VisitContext) -> None:
        """Visit the values of variables and options such as `GIT_EDITOR=...` and `--to-command=...`."""
        for word in words:
            if "=" in word and (setting_match := _COMMAND_SETTING.match(word)):
                self.visit_script(setting_match[1], _VisitContext(None, False, context.depth + 1))

    def _visit_stdin(self, context: _VisitContext) -> None:
        if context.stdin:
            self.visit_script(context.stdin, context._replace(stdin=None))

    def _visit_shell(self, arguments: Sequence[str], context: _VisitContext) -> None:
        """Visit the script that a shell runs with `arguments`: the value of `-c`, its stdin, or a file."""
        has_command_option = False
        reads_stdin = False
        index = 0
        while index < len(arguments) and arguments[index].startswith(("-", "+")):
            option = arguments[index]
            index += 1
            if option.startswith("--command="):
                self.visit_script(option.partition("=")[2], context)
            elif option.startswith("--"):
                has_command_option |= option == "--command"
                index += option in ("--rcfile", "--init-file")
            elif option == "-n" and len(arguments) == 2:
                return  # With this option the shell only checks the script's syntax, and runs nothing.
            else:
                has_command_option |= "c" in option or is_unknown(option)
                reads_stdin |= "s" in option
                index += option.lower().count("o")
        operands = arguments[index:]
        if has_command_option and operands:
            self.visit_script(operands[0], context)
        elif reads_stdin or not operands or operands[0] in _STDIN_PATHS:
            self._visit_stdin(context)
        elif operands[0] in (UNKNOWN_TEXT, UNKNOWN_WORDS):
            self._mark_incomplete(context)
        else:
            self.invocations.append(Invocation(get_program_name(operands[0]), operands, 0, context.is_certain))
            self._visit_written_file(operands[0], context)
            self._visit_unknown_wrapper(operands[1:], context)

    def _visit_wrapper(self, wrapper: Wrapper, arguments: Sequence[str], context: _VisitContext) -> None:
        index = 0
        operand_count = 0
        has_unlisted_option = False
        while index < len(arguments):
            word = arguments[index]
            if word.startswith("-"):
                has_value = _takes_value(word, wrapper)
                has_unlisted_option |= not has_value and bool(re.fullmatch(r"--(?!rm$)[\w-]+", word))
                if _SCRIPT_CHARACTERS.search(word):
                    self.visit_script(re.sub(r"^--[\w-]+=|^-\w", "", word), context.as_uncertain())
                if word.startswith("--entrypoint"):
                    self._visit_entrypoint(arguments[index:], context)
                index += has_value
            elif operand_count < wrapper.operand_count:
                operand_count += 1
            elif wrapper.joins_arguments or not ASSIGNMENT.match(word):
                break
            index += 1
        words = arguments[index:]
        if words and (wrapper.joins_arguments or _SCRIPT_CHARACTERS.search(posixpath.basename(words[0]))):
            self.visit_script(" ".join(words), context)
        elif words:
            if _SCRIPT_CHARACTERS.search(words[0]):
                self.visit_script(" ".join(words), context.as_uncertain())
            self._visit_words(words, context)
        elif wrapper.joins_arguments and wrapper.operand_count:
            self._visit_stdin(context)
        # An option that is not in `wrapper.value_options` may still take a value. Then `words[0]` is that value, and
        # the command starts at a later word.
        if has_unlisted_option and words and get_program_name(words[0]) not in programs.TEXT_PROGRAMS:
            self._visit_unknown_wrapper(words[1:], context._replace(stdin=None))

    def _visit_entrypoint(self, arguments: Sequence[str], context: _VisitContext) -> None:
        """Visit `--entrypoint PROGRAM ... IMAGE ARGUMENTS`, in which any later word may be the first argument."""
        words = [*arguments[0].split("=", 1)[1:], *arguments[1:]]
        for index in range(2, len(words) + 1):
            self._visit_words([words[0], *words[index:]], context.as_uncertain())

    def _visit_implicit_shell(self, program: str, arguments: Sequence[str], context: _VisitContext) -> None:
        """Visit stdin as a script for `sudo -s` and `sudo -i`, and for an `exec` that only redirects stdin."""
        if program in ("sudo", "doas") and {"-s", "-i", "--shell", "--login"}.intersection(arguments[-3:]):
            self._visit_stdin(context if arguments[-1].startswith("-") else context.as_uncertain())
        elif program == "exec" and not arguments:
            self._visit_stdin(context.as_uncertain())

    def _visit_script_option(self, program: str, arguments: Sequence[str], context: _VisitContext) -> None:
        """Visit the scripts that `su`, `trap`, PowerShell and the like are certain to run."""
        if program == "trap" and arguments and not arguments[0].startswith("-"):
            self.visit_script(arguments[0], context)
        elif program in ("su", "runuser", "script", "pwsh", "powershell", "cmd"):
            options = [argument.lower() for argument in arguments]
            if {"-encodedcommand", "-enc", "-ec"}.intersection(options):
                self._mark_incomplete(context)
            for index, option in enumerate(options[:-1]):
                if option in ("-c", "--command", "-command", "/c"):
                    self.visit_script(arguments[index + 1], context)
                    return
            self._visit_stdin(context)

    def _visit_xargs(self, arguments: Sequence[str], context: _VisitContext) -> None:
        wrapper = programs.WRAPPERS["xargs"]
        placeholder = ""
        index = 0
        while index < len(arguments) and arguments[index].startswith("-"):
            option = arguments[index]
            index += 1 + _takes_value(option, wrapper)
            if match := re.fullmatch(r"-[0rt]*[IJ](.*)", option):
                placeholder = match[1] or "".join(arguments[index - 1 : index])
            elif match := re.fullmatch(r"(?:-[0rt]*i|--replace=?)(.*)", option):
                placeholder = match[1] or "{}"
        words = arguments[index:]
        if not words:
            return  # With no command, xargs runs echo.
        if placeholder:
            words = [word.replace(placeholder, UNKNOWN_TEXT) for word in words]
        elif context.stdin == FOUND_PATHS:
            words = [*words, UNKNOWN_TEXT, UNKNOWN_TEXT]
        elif index == 0 and context.stdin and re.fullmatch(r"[\w\s./:=@+-]+", context.stdin):
            words = [*words, *context.stdin.split()]
        else:
            words = [*words, UNKNOWN_WORDS]
        self._visit_words(words, context._replace(stdin=None))

    def _visit_find(self, arguments: Sequence[str], context: _VisitContext) -> None:
        """Visit the command of each `-exec` or similar action of `find`."""
        action_words: list[str] | None = None
        for word in [*arguments, ";"]:
            if action_words is None:
                action_words = [] if word in programs.FIND_ACTIONS else None
            elif word == ";" or (word == "+" and action_words[-1:] == [UNKNOWN_TEXT]):
                self._visit_words(action_words, context)
                action_words = None
            else:
                action_words.append(word.replace("{}", UNKNOWN_TEXT))

    def _visit_subcommand(self, program: str, arguments: Sequence[str], context: _VisitContext) -> None:
        wrappers = programs.SUBCOMMAND_WRAPPERS[program]
        operand_count = 0
        for index, word in enumerate(arguments):
            if word in wrappers:
                self._visit_wrapper(wrappers[word], arguments[index + 1 :], context)
                return
            follows_option = index > 0 and arguments[index - 1].startswith("-")
            operand_count += not word.startswith("-") and not follows_option
            # Stop only at the second operand, because subcommands can be nested, as in `docker compose run`.
            if operand_count == 2 or (word in programs.DATA_SUBCOMMANDS and not follows_option):
                return

    def _visit_git(self, arguments: Sequence[str], context: _VisitContext) -> None:
        index = 0
        while index < len(arguments) and arguments[index].startswith("-"):
            index += 1 + (arguments[index] in programs.GIT_VALUE_OPTIONS)
        subcommand = "".join(arguments[index : index + 1])
        operands = arguments[index + 1 :]
        config_texts = [*arguments[:index], " ".join(operands)] if subcommand == "config" else arguments[:index]
        for alias_match in filter(None, map(_GIT_ALIAS.search, config_texts)):
            script = alias_match[1][1:] if alias_match[1].startswith("!") else f"git {alias_match[1]}"
            self.visit_script(" ".join([script, *operands]) if subcommand != "config" else script, context)
        if subcommand in ("submodule", "bisect"):
            self._visit_subcommand("git", operands, context)
        elif subcommand in ("subtree", "lfs") and "push" in operands:
            self.invocations.append(Invocation("git", ["git", *operands[operands.index("push") :]], 0, False))
        elif subcommand in programs.GIT_SCRIPT_SUBCOMMANDS:
            self._visit_possible_scripts(operands, context)

    def _visit_interpreter(self, program: str, arguments: Sequence[str], context: _VisitContext) -> None:
        if "-m" in arguments[:3] and program.startswith("py"):
            self._visit_words(arguments[arguments.index("-m") + 1 :], context)
            return
        for argument in arguments:
            self._visit_code(self._written_files.pop(posixpath.basename(argument), argument), program, context)
        self._visit_code(context.stdin or "", program, context)
        if not program.endswith("awk"):
            self._visit_possible_programs(arguments, context)

    def _visit_code(self, code: str, program: str, context: _VisitContext) -> None:
        self._consume_word_budget(len(code) // 10)
        for script in extract_scripts(code, runs_backquotes=program.startswith(("perl", "ruby", "php"))):
            self.visit_script(script, _VisitContext(None, False, context.depth))

    def _visit_unknown_wrapper(self, arguments: Sequence[str], context: _VisitContext) -> None:
        """Visit the arguments and stdin as possible commands, for a program that the module `programs` omits."""
        self._visit_possible_scripts(arguments[: self._visit_possible_programs(arguments, context)], context)
        if context.stdin != UNKNOWN_WORDS:
            self._visit_stdin(context.as_uncertain())

    def _visit_possible_scripts(self, arguments: Sequence[str], context: _VisitContext) -> None:
        for word in arguments:
            if _SCRIPT_CHARACTERS.search(word):
                self.visit_script(re.sub(r"^--?[\w-]+=", "", word), _VisitContext(None, False, context.depth))

    def _visit_possible_programs(self, arguments: Sequence[str], context: _VisitContext) -> int:
        """Visit each of `arguments` as a possible program, up to the first of `TEXT_PROGRAMS`.

        Return the index of that text program, or `len(arguments)` if there is none.
        """
        for index, word in enumerate(arguments):
            if word.startswith("-"):
                continue
            program = get_program_name(word)
            is_option_value = index > 0 and arguments[index - 1].startswith("-") and arguments[index - 1] != "--"
            if program in programs.SHELLS and not is_option_value:
                self._visit_words(arguments[index:], context)
            elif program in programs.SHELLS or program in ("git", "xargs") or programs.INTERPRETER.fullmatch(program):
                self._visit_words(arguments[index:], context.as_uncertain())
            else:
                self.invocations.append(Invocation(program, arguments, index, False))
            if program in programs.TEXT_PROGRAMS and not is_option_value:
                return index
        return len(arguments)


def _takes_value(option: str, wrapper: Wrapper) -> bool:
    """Return True if the word after `option` is its value. In a group of short options, only the last can have one."""
    if option.startswith("--"):
        return option in wrapper.value_options
    for index, letter in enumerate(option[1:], 2):
        if f"-{letter}" in wrapper.value_options:
            return index == len(option)
    return False
