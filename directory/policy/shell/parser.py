"""The simple commands of a shell script, found with tree-sitter-bash.

The syntax tree gives the structure: lists, pipelines, loops, functions and subshells. `Lexer` tokenizes the text of
each simple command, because tree-sitter-bash splits words at line continuations, and attaches words to redirections.
That grammar can also join the line after a pipeline to the pipeline's last command.
"""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING

from directory.policy.shell.heredocs import Heredoc, extract_heredocs
from directory.policy.shell.lexer import UNKNOWN_WORDS, Lexer, ShellSyntaxError, Token, decode_escapes

if TYPE_CHECKING:
    from tree_sitter import Language, Node

MAX_SCRIPT_LENGTH = 2**20
_MAX_LENGTH_WITHOUT_HEREDOCS = 2**17  # Also Linux's limit on the length of the argument of `bash -c`.
# The parse budget is the total number of characters that may be parsed for one command line. A nested script is parsed
# again at each level, so the budget is a multiple of the line's length.
_PARSE_BUDGET_FACTOR = 8
_MIN_PARSE_BUDGET = 250_000
_MAX_PARSE_BUDGET = 2**20
_MIN_PARSE_COST = 200
_MAX_SUBSTITUTION_DEPTH = 16

ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)(?:\[[^\]]*\])?\+?=")
_PLAIN_LINE = re.compile(r"[\w ./:=@,+%-]*")
"""A line with no quotes, operators or expansions, which can be tokenized without a syntax tree."""
_LITERAL_ASSIGNMENT = re.compile(r"(?:export )?([A-Za-z_]\w*)=(['\"]?)([\w./:@+-]+)\2")
_NAME_OUTSIDE_EXPANSION = re.compile(r"\$\w+|\$\{\w+\}|(\w+)")
_INDIRECT_ASSIGNERS = ("IFS", "eval", "declare", "typeset", "local", "read", "printf", "mapfile", "readarray")
"""If a script contains one of these words, a variable's value cannot be inferred from its assignment."""
_RESERVED_WORDS = frozenset({"if", "then", "elif", "else", "fi", "while", "until", "do", "done", "esac", "!", "{", "}"})
# Rewrites of valid shell syntax that tree-sitter-bash rejects. Each keeps the length, so byte offsets stay valid.
_GRAMMAR_REPLACEMENTS = (
    (re.compile(r"(?<![<>\\])<>(?![>(])"), ">>"),
    (re.compile(r"((?:^|[;&|({]|\bdo |\bthen )[ \t]{0,80}for \w+)[ \t](?=do\s)", re.MULTILINE), r"\1;"),
)
_FIND_OUTPUT_ACTIONS = frozenset({"-printf", "-fprintf", "-exec", "-execdir", "-ok", "-okdir"})
FOUND_PATHS = f"./{UNKNOWN_WORDS}"
"""The predicted output of `find`: paths that are known only at run time. The `./` shows that none is an option."""
_STANDARD_STREAMS = frozenset({"/dev/null", "/dev/stdout", "/dev/stderr"})
_SIMPLE_COMMAND_NODES = frozenset(
    {"command", "declaration_command", "unset_command", "variable_assignment", "variable_assignments"}
)
_SEQUENCE_NODES = frozenset({"list", "pipeline", "negated_command", "redirected_statement"})
_WORD_NODES = frozenset(
    {"word", "string", "raw_string", "ansi_c_string", "concatenation", "expansion", "arithmetic_expansion"}
    | {"command_substitution", "process_substitution"}
)


@dataclass(slots=True)
class Command:
    """A simple command, with its words expanded."""

    source_words: list[str] = field(default_factory=list)
    """The source text of the assignments and words, without redirections."""
    assignments: list[str] = field(default_factory=list)
    words: list[str] = field(default_factory=list)
    stdin: str | None = None
    """The text that a pipe or a here-document supplies."""
    output_paths: list[str] = field(default_factory=list)

    def predict_output(self) -> str:
        """Return what the command prints, or `UNKNOWN_WORDS` unless that follows from its arguments or its input."""
        program, *arguments = self.words or [""]
        if program == "echo":
            while arguments and re.fullmatch("-[neE]+", arguments[0]):
                del arguments[0]
            return decode_escapes(" ".join(arguments))
        if program == "printf" and arguments:
            if arguments[0] in ("%s\\n", "%s\n"):
                return "\n".join(arguments[1:])
            if len(arguments) == 1 and "%" not in arguments[0]:
                return decode_escapes(arguments[0])
        if program == "find" and _FIND_OUTPUT_ACTIONS.isdisjoint(arguments):
            return FOUND_PATHS
        if self.stdin is not None and (program == "tee" or self.words in (["cat"], ["cat", "-"])):
            return self.stdin
        return UNKNOWN_WORDS


@cache
def _load_language() -> "Language":
    import tree_sitter
    import tree_sitter_bash

    return tree_sitter.Language(tree_sitter_bash.language())


class ScriptParser:
    """Parses one command line and the scripts nested in it, within one limit on the total work."""

    def __init__(self, line_length: int) -> None:
        self._remaining_budget = min(_MIN_PARSE_BUDGET + _PARSE_BUDGET_FACTOR * line_length, _MAX_PARSE_BUDGET)
        self._depth = 0
        self._source = ""
        self._name_counts: Counter[str] = Counter()
        """How often each word occurs in `_source`, other than in `$name` and `${name}`. It is computed on first use."""
        self._commands: list[Command] = []
        self._top_level_node_types: dict[int, str] = {}
        self._heredocs: dict[str, Heredoc] = {}
        self._constants: dict[str, str] = {}
        """The variables whose values are known, as recorded by `_record_constant`."""
        self._lexer = Lexer(self._read_substitution, self._read_script, self._constants)

    @property
    def is_exhausted(self) -> bool:
        return self._remaining_budget < 0

    def parse(self, source: str, stdin: str | None = None) -> list[Command]:
        """Return every simple command of `source`, at any depth. Raise ShellSyntaxError if one could be missed."""
        if len(source) > MAX_SCRIPT_LENGTH or "\0" in source:
            raise ShellSyntaxError(f"the script has a NUL, or more than {MAX_SCRIPT_LENGTH} characters")
        self._depth = 0
        self._source = source
        self._commands = []
        self._name_counts.clear()
        self._top_level_node_types = {}
        self._constants.clear()
        try:
            self._read_script(source.encode(errors="replace").decode(), stdin)
        except RecursionError:
            raise ShellSyntaxError("the script is nested too deeply") from None
        return self._commands

    def _consume_parse_budget(self, length: int) -> None:
        self._remaining_budget -= max(length, _MIN_PARSE_COST)
        if self.is_exhausted:
            raise ShellSyntaxError("the script is too complex")

    def _build_tree(self, source: str) -> "Node":
        from tree_sitter import Parser

        if len(source) > _MAX_LENGTH_WITHOUT_HEREDOCS:
            raise ShellSyntaxError(f"the commands have more than {_MAX_LENGTH_WITHOUT_HEREDOCS} characters")
        self._consume_parse_budget(len(source))
        parser = Parser(_load_language())
        root = parser.parse(source.encode()).root_node
        if not root.has_error:
            return root
        rewritten_source = source
        for pattern, replacement in _GRAMMAR_REPLACEMENTS:
            rewritten_source = pattern.sub(replacement, rewritten_source)
        return root if rewritten_source == source else parser.parse(rewritten_source.encode()).root_node

    def _read_script(self, source: str, stdin: str | None = None) -> None:
        if _PLAIN_LINE.fullmatch(source):
            self._consume_parse_budget(len(source))
            self._read_commands(source, stdin)
            return
        self._depth += 1
        if self._depth > _MAX_SUBSTITUTION_DEPTH:
            raise ShellSyntaxError(f"substitutions are nested more than {_MAX_SUBSTITUTION_DEPTH} deep")
        script, root = self._parse_without_heredocs(source + "\n")
        if root.has_error:
            raise ShellSyntaxError("the script has a syntax error")
        if self._depth == 1 and "=" in script:
            self._top_level_node_types = _get_top_level_node_types(root)
        self._visit_node(script.encode(), root, stdin, root.end_byte)
        self._depth -= 1

    def _parse_without_heredocs(self, source: str) -> tuple[str, "Node"]:
        """Return `source` with placeholders for its here-documents, and the root of its syntax tree.

        If a `<<` turns out not to be a redirection, for example in a string, `extract_heredocs` runs again without it.
        """
        if "<<" not in source:
            return source, self._build_tree(source)
        ignored_indexes: set[int] = set()
        while True:
            self._consume_parse_budget(len(source) // 8)
            script, heredocs = extract_heredocs(source, ignored_indexes, len(self._heredocs))
            root = self._build_tree(script)
            false_positive = next((heredoc for heredoc in heredocs if not _is_redirection(root, heredoc)), None)
            if false_positive is None:
                self._heredocs.update((heredoc.placeholder, heredoc) for heredoc in heredocs)
                return script, root
            ignored_indexes.add(false_positive.source_index)

    def _read_substitution(self, text: str, start: int) -> int:
        """Read the substitution whose `(` is at the index `start`, and return the index after it.

        The substitution ends at the first `)` for which the enclosed text parses without an error.
        """
        end = start
        while end := text.find(")", end) + 1:
            inner_script = text[start + 1 : end - 1]
            if _PLAIN_LINE.fullmatch(inner_script):
                self._read_script(inner_script)
                return end
            _, root = self._parse_without_heredocs(f": $({inner_script})\n")
            if root.has_error:
                continue
            if _get_node_type(root, len(": ")) == "$((":
                self._lexer.expand_text(inner_script)
            else:
                self._read_script(inner_script)
            return end
        raise ShellSyntaxError("a substitution is not closed")

    def _visit_node(self, script: bytes, node: "Node", stdin: str | None, end_offset: int) -> str:
        """Read the commands under `node`, and return its predicted output.

        `end_offset` is the byte offset at which the redirections of `node` end, which may be after `node.end_byte`.
        """
        node_type = node.type
        start_offset = node.start_byte
        if node_type in _SIMPLE_COMMAND_NODES or (
            node_type == "test_command" and not script.startswith(b"[[", start_offset)
        ):
            text = script[start_offset:end_offset].decode()
            output = self._read_commands(text, stdin)
            self._record_constant(text, node)
            return output
        if node_type in _SEQUENCE_NODES:
            return self._visit_sequence(script, node, stdin, end_offset)
        if script[node.end_byte : end_offset].strip():
            stdin = self._read_redirections(script[node.end_byte : end_offset].decode(), stdin)
        if node_type == "comment":
            if not re.search(
                rb"(?:\A|(?<!\\)[ \t\n;&|()])(?:\\\n)?\Z", script[max(0, start_offset - 4) : start_offset]
            ):
                raise ShellSyntaxError("a # within a word was parsed as a comment")
        elif node_type.endswith("_redirect"):
            self._read_commands(script[start_offset : node.end_byte].decode(), None)
        elif node_type in _WORD_NODES:
            self._consume_word_tokens(self._lexer.iter_tokens(script[start_offset : node.end_byte].decode()))
        elif node_type in ("regex", "extglob_pattern"):
            self._lexer.expand_text(script[start_offset : node.end_byte].decode())
        else:
            if node_type == "function_definition":
                stdin = UNKNOWN_WORDS
            for child in node.named_children:
                self._visit_node(script, child, stdin, child.end_byte)
        return UNKNOWN_WORDS

    def _visit_sequence(self, script: bytes, node: "Node", stdin: str | None, end_offset: int) -> str:
        """Visit a list or a pipeline. The grammar attaches the last command's redirections to the enclosing node."""
        children = _list_statements(node)
        if node.type == "redirected_statement":
            body = node.child_by_field_name("body")
            if body is None or body.start_byte > node.start_byte:
                return self._read_commands(script[node.start_byte : end_offset].decode(), stdin)
            children = [body]
        output = UNKNOWN_WORDS
        for index, child in enumerate(children, 1):
            child_output = self._visit_node(
                script, child, stdin, end_offset if index == len(children) else child.end_byte
            )
            if child.type != "comment":
                output = child_output
                stdin = output if node.type == "pipeline" else stdin
        return output

    @staticmethod
    def _consume_word_tokens(tokens: Iterable[Token]) -> None:
        """Exhaust `tokens`, which must all be words, so that the lexer reads the command substitutions in them."""
        if any(token.kind != "word" for token in tokens):
            raise ShellSyntaxError("an operator was parsed as part of a word")

    def _read_redirections(self, text: str, stdin: str | None) -> str | None:
        """Read `text`, the redirections of a compound command, and return the stdin that the command then has."""
        start_index = len(self._commands)
        self._read_commands(text, stdin)
        return UNKNOWN_WORDS if any(command.stdin for command in self._commands[start_index:]) or "<" in text else stdin

    def _read_commands(self, text: str, stdin: str | None) -> str:
        """Add the simple commands in `text`, and return the output of the last."""
        command = Command(stdin=stdin)
        redirect_operator = ""
        for token in self._lexer.iter_tokens(text):
            if token.kind == "separator":
                self._add_command(command)
                command = Command(stdin=command.predict_output() if token.source in ("|", "|&") else stdin)
            elif token.kind == "redirect":
                redirect_operator = token.source.lstrip("0123456789")
            elif redirect_operator:
                self._apply_redirection(command, redirect_operator, " ".join(token.fields))
                redirect_operator = ""
            elif not command.words and ASSIGNMENT.match(token.source):
                command.source_words.append(token.source)
                command.assignments += token.fields
            elif command.source_words or token.source not in _RESERVED_WORDS:
                command.source_words.append(token.source)
                command.words += token.fields
        self._add_command(command)
        return command.predict_output()

    def _add_command(self, command: Command) -> None:
        if command.source_words or command.output_paths:
            self._commands.append(command)

    def _apply_redirection(self, command: Command, operator: str, redirect_target: str) -> None:
        if operator == "<<":
            raise ShellSyntaxError("a here-document has no delimiter")
        if operator == "<<<":
            command.stdin = redirect_target
        elif operator == "<" and redirect_target in self._heredocs:
            heredoc = self._heredocs[redirect_target]
            if heredoc.body is None:
                raise ShellSyntaxError("a here-document is not closed")
            command.stdin = heredoc.body if heredoc.is_quoted else self._lexer.expand_text(heredoc.body)
        elif operator.startswith("<") and operator != "<>":
            if redirect_target not in _STANDARD_STREAMS:
                command.stdin = UNKNOWN_WORDS
        elif redirect_target not in _STANDARD_STREAMS and not (
            operator == ">&" and re.fullmatch(r"\d*-?", redirect_target)
        ):
            if operator == "<>":
                command.stdin = UNKNOWN_WORDS
            command.output_paths.append(redirect_target)

    def _record_constant(self, text: str, node: "Node") -> None:
        """Record `NAME=literal` if it is at the top level, and nothing else in the script can assign to NAME."""
        match = _LITERAL_ASSIGNMENT.fullmatch(text)
        if match is None or self._depth > 1 or self._top_level_node_types.get(node.start_byte) != node.type:
            return
        if not self._name_counts:
            self._name_counts.update(_NAME_OUTSIDE_EXPANSION.findall(self._source))
        is_reassigned = self._name_counts[match[1]] > 1 or any(map(self._name_counts.get, _INDIRECT_ASSIGNERS))
        if not is_reassigned and match[1] != "_":
            self._constants[match[1]] = match[3]


def _list_statements(node: "Node") -> list["Node"]:
    """Flatten `node` if it is a pipeline or a list, which the grammar nests to the left. Otherwise return `[node]`."""
    if node.type not in _SEQUENCE_NODES:
        return [node]
    reversed_children = node.named_children[::-1]
    while node.type == "list" and reversed_children[-1].type == "list":
        reversed_children += reversed_children.pop().named_children[::-1]
    return reversed_children[::-1]


def _get_top_level_node_types(root: "Node") -> dict[int, str]:
    """Return the node type, by byte offset, of each statement that runs synchronously in the top-level shell."""
    types = {}
    for child in root.children:
        is_and_list = child.type == "list" and b"||" not in (child.text or b"")
        for statement in _list_statements(child) if is_and_list else [child]:
            types[statement.start_byte] = statement.type
    return types


def _get_node_type(root: "Node", offset: int) -> str:
    node = root.descendant_for_byte_range(offset, offset + 1)
    return node.type if node else ""


def _is_redirection(root: "Node", heredoc: Heredoc) -> bool:
    """Return True if the placeholder of `heredoc` was parsed as the target of a redirection."""
    offset = heredoc.placeholder_offset
    operator = root.descendant_for_byte_range(offset - 1, offset)
    if operator is None or operator.type != "<" or operator.parent is None or operator.parent.type != "file_redirect":
        return False
    node = root.descendant_for_byte_range(heredoc.newline_offset, heredoc.newline_offset + 1)
    while node and node.start_byte > offset:
        if node.type in _WORD_NODES and node.start_byte < heredoc.newline_offset:
            raise ShellSyntaxError("a word continues past the line that opens a here-document")
        node = node.parent
    return True
