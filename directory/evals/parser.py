"""Parsing and validating an eval file, which defines a profile's cases (tasks with assertions about the response)."""

import math
import re
import unicodedata
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import NamedTuple

import yaml
from pydantic import JsonValue

from directory.evals.response_schema import validate_schema
from directory.evals.yaml_nodes import (
    compose_document,
    get_line,
    is_null,
    make_node_error,
    read_boolean,
    read_items,
    read_json,
    read_mapping,
    read_text,
)
from directory.models.evals import EvalCase
from directory.policy.safe_regex import compile_pattern
from directory.text.formatting import quote_for_message
from directory.tools.registry import suggest_tool_name
from directory.vendors.project_files import is_autoloaded_name

NEGATABLE_ASSERTIONS = ("equals", "contains", "icontains", "regex", "json_schema", "calls")
LIMIT_ASSERTIONS = ("max_cost_usd", "max_tokens", "max_latency_ms")
ASSERTION_NAMES = (
    *NEGATABLE_ASSERTIONS,
    *(f"not_{name}" for name in NEGATABLE_ASSERTIONS),
    *LIMIT_ASSERTIONS,
    "rubric",
)
MAX_CASE_ID_LENGTH = 100

_FILE_KEYS = ("version", "cases", "skip")
_REGEX_LITERAL = re.compile(r"/(?:[^/\\]|\\.)+/(?:g?i|ig|g)[ms]?")
"""A JavaScript-style literal with flags, such as `/text/i`. Python would match its slashes and flags as text."""
_MAX_PATH_BYTES = 255
_UNSAFE_PATH = re.compile(r"[\\\x00-\x1f]|\A[/~]|\A[A-Za-z]:")


class DefinedCase(NamedTuple):
    """A case, and the line of the eval file at which it starts."""

    case: EvalCase
    line: int


class SkipEntry(NamedTuple):
    reason: str
    line: int


class EvalDocument(NamedTuple):
    """The cases that a file defines and the inherited ones that it skips, by id."""

    cases: dict[str, DefinedCase]
    skips: dict[str, SkipEntry]


def parse_eval_file(text: str) -> EvalDocument:
    """Parse `text`, or raise `ParseError` with the line of its first error."""
    document = EvalDocument({}, {})
    root = compose_document(text)
    if root is None:
        return document
    nodes_by_key = read_mapping(root, "an eval file", _FILE_KEYS)
    if "version" in nodes_by_key and read_text(nodes_by_key["version"], "version") != "1":
        raise make_node_error(nodes_by_key["version"], "version must be 1; upgrade Agent Directory to read this file")
    for node in read_items(nodes_by_key["cases"]) if "cases" in nodes_by_key else ():
        case = _parse_case(node)
        if case.id in document.cases:
            first_line = document.cases[case.id].line
            raise make_node_error(node, f"the case id {quote_for_message(case.id)} is also used at line {first_line}")
        document.cases[case.id] = DefinedCase(case, get_line(node))
    for case_id, reason_node in _iter_skips(nodes_by_key["skip"]) if "skip" in nodes_by_key else ():
        if case_id in document.cases:
            raise make_node_error(reason_node, f"the case {quote_for_message(case_id)} is both defined and skipped")
        reason = _read_required_text(reason_node, f"the reason for skipping {quote_for_message(case_id)}")
        document.skips[case_id] = SkipEntry(reason, get_line(reason_node))
    return document


def _iter_skips(node: yaml.Node) -> Iterator[tuple[str, yaml.Node]]:
    """Yield each id with the node of its reason, from `id: reason` pairs or from maps with `id` and `reason`."""
    for item_node in read_items(node):
        nodes_by_key = read_mapping(item_node, "skip") if isinstance(item_node, yaml.MappingNode) else {}
        if not nodes_by_key and not isinstance(item_node, yaml.MappingNode):
            raise make_node_error(item_node, "a skipped case needs a reason; write it as `case-id: the reason`")
        if "id" not in nodes_by_key:
            yield from nodes_by_key.items()
        elif nodes_by_key.keys() == {"id", "reason"}:
            yield read_text(nodes_by_key["id"], "id"), nodes_by_key["reason"]
        else:
            raise make_node_error(item_node, "a skipped case needs an id and a reason, and no other key")


def _parse_case(node: yaml.Node) -> EvalCase:
    nodes_by_key = read_mapping(node, "a case", list(EvalCase.model_fields))
    for key in ("id", "task"):
        if key not in nodes_by_key:
            raise make_node_error(node, f"this case has no {key}")
    id = _read_required_text(nodes_by_key["id"], "id")
    if len(id) > MAX_CASE_ID_LENGTH or not id.isprintable() or "/" in id or not id.strip("."):
        message = f"a case id must be one line of up to {MAX_CASE_ID_LENGTH} characters, with no slash"
        raise make_node_error(nodes_by_key["id"], message)
    return EvalCase(
        id=id,
        task=_read_required_text(nodes_by_key["task"], "task"),
        variables=_read_text_mapping(nodes_by_key["variables"], "variables") if "variables" in nodes_by_key else {},
        files=_parse_files(nodes_by_key["files"]) if "files" in nodes_by_key else {},
        expect=_parse_assertions(nodes_by_key["expect"]) if "expect" in nodes_by_key else [],
        required="required" in nodes_by_key and read_boolean(nodes_by_key["required"], "required"),
        inherit="inherit" not in nodes_by_key or read_boolean(nodes_by_key["inherit"], "inherit"),
    )


def _read_required_text(node: yaml.Node, description: str, *, allows_blank: bool = False) -> str:
    text = read_text(node, description)
    if not (text if allows_blank else text.strip()):
        raise make_node_error(node, f"{description} is empty; put a value that starts with # in quotes")
    return text


def _read_text_mapping(node: yaml.Node, description: str) -> dict[str, str]:
    return {key: read_text(value, f"{description}.{key}") for key, value in read_mapping(node, description).items()}


def _parse_files(node: yaml.Node) -> dict[str, str]:
    files = {}
    file_paths: set[PurePosixPath] = set()
    directory_paths: set[PurePosixPath] = set()
    for raw_path, content_node in read_mapping(node, "files").items():
        # Some filesystems ignore letter case and Unicode normalization. Compare normalized paths, so that an eval case
        # that is valid on one filesystem is valid on all of them.
        path = PurePosixPath(unicodedata.normalize("NFC", raw_path).casefold())
        path_error = _find_path_error(raw_path)
        if not path_error and (path in file_paths or path in directory_paths or file_paths.intersection(path.parents)):
            path_error = "conflicts with another path of this case"
        if path_error:
            raise make_node_error(content_node, f"the path {quote_for_message(raw_path)} {path_error}")
        file_paths.add(path)
        directory_paths.update(path.parents)
        files[raw_path] = read_text(content_node, f"the content of {quote_for_message(raw_path)}")
    return files


def _find_path_error(path: str) -> str | None:
    parts = PurePosixPath(path).parts
    if _UNSAFE_PATH.search(path) or ".." in parts:
        return "must be relative, with forward slashes, and stay inside the case's directory"
    if not parts or path.endswith("/"):
        return "does not name a file"
    if len(path.encode()) > _MAX_PATH_BYTES:
        return f"is over the limit of {_MAX_PATH_BYTES} bytes"
    if any(map(is_autoloaded_name, parts)):
        return "may be read by an agent CLI as configuration or instructions; use another name"
    return None


def _parse_assertions(node: yaml.Node) -> list[dict[str, JsonValue]]:
    assertions = []
    for item_node in read_items(node):
        if is_null(item_node):
            raise make_node_error(item_node, "an item of expect is empty")
        for assertion_name, value_node in read_mapping(item_node, "an item of expect", ASSERTION_NAMES).items():
            try:
                assertions.append({assertion_name: _parse_assertion_value(assertion_name, value_node)})
            except ValueError as error:
                raise make_node_error(value_node, f"{assertion_name} {error}") from None
    return assertions


def _parse_assertion_value(assertion_name: str, node: yaml.Node) -> JsonValue:
    """Return the assertion's value, or raise `ValueError`. The caller prepends `assertion_name` to the message."""
    base_name = assertion_name.removeprefix("not_")
    if base_name == "json_schema":
        schema: JsonValue = read_json(node, assertion_name)
        validate_schema(schema)
        return schema
    if base_name in LIMIT_ASSERTIONS:
        return _parse_limit(read_text(node, assertion_name))
    text = _read_required_text(node, assertion_name, allows_blank=base_name in ("contains", "icontains", "regex"))
    if isinstance(node, yaml.ScalarNode) and node.style in ("|", ">") and text.strip():
        text = text.removesuffix("\n")  # The line break that ends a block scalar is not part of the value.
    if base_name == "regex":
        compile_pattern(text)
        if _REGEX_LITERAL.fullmatch(text):
            raise ValueError("is a Python pattern, with no slashes or trailing flags; write /text/i as (?i)text")
    if base_name == "calls":
        _validate_tool_specifier(text, is_negated=base_name != assertion_name)
    return text


def _validate_tool_specifier(specifier: str, *, is_negated: bool) -> None:
    """Raise `ValueError` unless `specifier`, such as `Bash(git *)`, names one tool."""
    tool_name = specifier.partition("(")[0]
    if re.search(r"[,\s]", tool_name):
        raise ValueError(f"must name one tool, got {quote_for_message(specifier)}; write one assertion for each")
    # Check the spelling only for `not_calls`, which would always pass with a misspelled tool name. `calls` would fail,
    # which reveals the typo.
    intended_tool = suggest_tool_name(tool_name) if is_negated and not specifier.endswith("(*)") else None
    if intended_tool:
        raise ValueError(
            f"has {quote_for_message(tool_name)}, which no agent CLI has; did you mean {intended_tool}? "
            f"For a tool of your own, write {tool_name}(*)"
        )


def _parse_limit(text: str) -> int | float:
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not 0 <= number < math.inf:
        raise ValueError(f"must be a number, 0 or more, with no unit, got {quote_for_message(text)}")
    return int(number) if number.is_integer() else number
