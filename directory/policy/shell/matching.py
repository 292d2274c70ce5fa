"""Compares command lines with the pattern of a tool entry such as `Bash(git push *)`.

Matching fails closed. A pattern matches its command whatever the program's directory, the additional options or the
wrapper (such as `sudo`). A command that cannot be determined gives `Match.UNDETERMINED`.
"""

import re
import shlex
from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import lru_cache

from directory.policy.shell import programs
from directory.policy.shell.invocations import Invocation, analyze_script
from directory.policy.shell.lexer import UNKNOWN_TEXT, UNKNOWN_WORDS, is_unknown
from directory.policy.shell.match import Match

_MAX_COMPARED_WORDS = 200_000
_UNKNOWN_MARKERS = re.compile(f"[{UNKNOWN_TEXT}{UNKNOWN_WORDS}]+")
_SHORT_OPTIONS = re.compile(r"-[A-Za-z]{1,5}")
_OPERATOR = re.compile(r"\s*([|;&<>]+)\s*")


def _matches_glob(text: str, glob: str) -> bool:
    """Return True if `text` matches `glob`, in which only `*` is special."""
    if "*" not in glob:
        return text == glob
    return fnmatchcase(text, glob.replace("[", "[[]").replace("?", "[?]"))


def _may_match(word: str, glob: str) -> bool:
    """Return True if some run-time value of `word` matches `glob`."""
    if not is_unknown(word):
        return _matches_glob(word, glob)
    literal_parts = _UNKNOWN_MARKERS.split(word)
    if "*" not in glob:
        return len(literal_parts) > len(glob) + 2 or _matches_glob(glob, "*".join(literal_parts))
    prefix, *_, suffix = glob.split("*")
    shares_prefix = prefix.startswith(literal_parts[0]) or literal_parts[0].startswith(prefix)
    return shares_prefix and (suffix.endswith(literal_parts[-1]) or literal_parts[-1].endswith(suffix))


def _is_option(word: str) -> bool:
    return len(word) > 1 and word[0] in "-+"


def _normalize_options(words: Sequence[str]) -> set[str]:
    """Return the options among `words`, with groups such as `-rf` split and common synonyms replaced."""
    options: set[str] = set()
    for word in words:
        if word == "--":
            break
        if _SHORT_OPTIONS.fullmatch(word):
            options.update(f"-{letter}" for letter in word[1:])
        elif _is_option(word):
            options.update((word, word.partition("=")[0]))
    return options | {programs.OPTION_SYNONYMS[option] for option in options & programs.OPTION_SYNONYMS.keys()}


class CommandPattern:
    """A parsed command pattern: a program, options that match in any order, and operands that match in order."""

    def __init__(self, pattern: str) -> None:
        self._glob = " ".join(re.sub(r":\*$", " *", pattern).split())
        # Operators and assignments are not command words, so a pattern with them is also matched against the script's
        # text.
        self._has_shell_syntax = bool(re.search(r"[|;&<>$]|^\w+=", self._glob))
        try:
            program, *arguments = shlex.split(self._glob)
        except ValueError:
            program, *arguments = self._glob.split() or [""]
        self._program = programs.get_program_name(program)
        # In `git*` and `git push*`, the last `*` also covers further arguments.
        if self._glob.endswith("*") and arguments[-1:] != ["*"]:
            arguments.append("*")
        self._options = [word for word in arguments if _is_option(word)]
        self._operands = [word for word in arguments if not _is_option(word)]
        self._has_literal_argument = any(word != "*" for word in arguments)

    def match_script(self, script: str, *, is_certain: bool = True) -> Match:
        """Return how certainly `script` runs this command."""
        analysis = analyze_script(script, is_certain=is_certain)
        best_match = Match.NONE if analysis.is_complete else Match.UNDETERMINED
        if self._has_shell_syntax:
            glob = _OPERATOR.sub(r"\1", f"*{self._glob}*")
            if any(_matches_glob(_OPERATOR.sub(r"\1", " ".join(text.split())), glob) for text in analysis.scripts):
                return Match.CERTAIN
        compared_word_count = 0
        for invocation in analysis.invocations:
            if "*" not in self._program and not _may_match(invocation.program, self._program):
                continue
            compared_word_count += len(invocation.words) - invocation.start
            if compared_word_count > _MAX_COMPARED_WORDS:
                return max(best_match, Match.UNDETERMINED)
            best_match = max(best_match, self._match_invocation(invocation))
            if best_match is Match.CERTAIN:
                break
        return best_match

    def _match_invocation(self, invocation: Invocation) -> Match:
        program = invocation.program
        arguments = invocation.words[invocation.start + 1 :]
        # Replace each run-time value with a character that only a wildcard of the pattern matches.
        known_arguments = [_UNKNOWN_MARKERS.sub("\ufffd", word) for word in arguments]
        if is_unknown(program):
            # The program is computed at run time, so it may be the pattern's program. Report a possible match only if
            # the pattern has a literal argument, and the arguments match without assuming any run-time value.
            is_match = self._has_literal_argument and self._matches_arguments(self._program, known_arguments)
            return Match.POSSIBLE if is_match else Match.NONE
        if self._matches_text(program, known_arguments) or self._matches_arguments(program, known_arguments):
            return Match.CERTAIN if invocation.is_certain else Match.POSSIBLE
        if known_arguments != arguments and self._matches_arguments(program, arguments):
            return Match.UNDETERMINED
        return Match.NONE

    def _matches_text(self, program: str, arguments: Sequence[str]) -> bool:
        return _matches_glob(" ".join([program, *arguments]), self._glob)

    def _matches_arguments(self, program: str, arguments: Sequence[str]) -> bool:
        if not _matches_glob(program, self._program):
            return False
        return self._matches_operands(program, arguments) and self._matches_options(arguments)

    def _matches_options(self, arguments: Sequence[str]) -> bool:
        if not self._options or UNKNOWN_WORDS in arguments:
            return True
        present_options = _normalize_options(arguments)
        for option in self._options:
            if any(_may_match(word, option) for word in present_options):
                continue
            is_option_group = len(option) <= 4 and _SHORT_OPTIONS.fullmatch(option)
            required_options = [f"-{letter}" for letter in option[1:]] if is_option_group else [option]
            if option not in arguments and not present_options.issuperset(
                programs.OPTION_SYNONYMS.get(name, name) for name in required_options
            ):
                return False
        return True

    def _matches_operands(self, program: str, arguments: Sequence[str]) -> bool:
        """Return True if the operands among `arguments` may match the pattern's operands.

        It is unknown which options take a value, so this runs a nondeterministic automaton. Each of its `states` is the
        number of the pattern's operands that have been matched.
        """
        operands = self._operands
        states = self._skip_wildcards({0})
        previous_word = ""
        for index, word in enumerate(arguments, 1):
            in_git_options = program == "git" and states == {0}
            is_option_value = states == {0} and previous_word in programs.GLOBAL_VALUE_OPTIONS.get(program, ())
            follows_flag = (
                "=" in previous_word
                or previous_word == "--"
                or (in_git_options and previous_word in programs.GIT_FLAGS)
            )
            may_be_option_value = _is_option(previous_word) and not follows_flag
            previous_word = "" if is_option_value else word
            if UNKNOWN_WORDS in word and not _is_option(word):
                is_last = index == len(arguments)
                for state in states:
                    if (is_last or not is_option_value) and _may_match(word, "".join(operands[state : state + 1])):
                        return True
            if is_option_value or _is_option(word):
                continue
            next_states = set(states) if may_be_option_value else set()
            for state in states:
                expected_operand = operands[state] if state < len(operands) else None
                # A path in the pattern may match at any position, as `.env` does in `cat a .env`, so this word may be
                # skipped. A subcommand must be the next operand.
                if _is_path_or_wildcard(expected_operand or "".join(operands[-1:])):
                    next_states.add(state)
                if expected_operand is None:
                    continue
                # npm accepts a prefix of a subcommand, as in `npm pub`.
                is_abbreviation = (
                    program == "npm" and state == 0 and len(word) > 1 and expected_operand.startswith(word)
                )
                if is_abbreviation or _may_match(word, expected_operand):
                    next_states.add(state + 1)
            states = self._skip_wildcards(next_states)
            if not states:
                return False
        return len(operands) in states

    def _skip_wildcards(self, states: set[int]) -> set[int]:
        """Add to `states` each state that is reached if a `*` operand matches no word, and return `states`."""
        for index, operand in enumerate(self._operands):
            if operand == "*" and index in states:
                states.add(index + 1)
        return states


def _is_path_or_wildcard(operand: str) -> bool:
    return operand.startswith(("*", "~")) or "/" in operand or "." in operand


@lru_cache(maxsize=1024)
def _compile_pattern(pattern: str) -> CommandPattern:
    return CommandPattern(pattern)


@lru_cache(maxsize=1024)
def match_script(pattern: str, script: str, is_certain: bool) -> Match:
    """Return how certainly `script` runs the command of `pattern`.

    `is_certain` must be False if `script` is text that may not be run as a shell script at all.
    """
    return _compile_pattern(pattern).match_script(script, is_certain=is_certain)
