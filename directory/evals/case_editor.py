"""Adding, changing and removing one case of an eval file. Comments and all other text are preserved.

A case is an item of the file's `cases` list: a task with assertions about the response.
"""

import re
from typing import Any, NamedTuple

import yaml

from directory.evals.parser import ASSERTION_NAMES, parse_eval_file
from directory.evals.yaml_nodes import INVALID_EVAL
from directory.models.evals import EvalCase
from directory.profile.errors import ParseError
from directory.profile.frontmatter.delimiters import detect_line_ending
from directory.profile.frontmatter.yaml_writer import to_yaml

_COMMENT = re.compile(r"#[^\r\n]*")
_REST_OF_LINE = re.compile(r"[^\r\n]*")
_UNLIMITED_WIDTH = 2**31 - 1


class _Splice(NamedTuple):
    """A replacement of the characters between the offsets `start` and `end` with `text`."""

    start: int
    end: int
    text: str


class _CaseDumper(yaml.SafeDumper):
    """Indents lists under their key, and writes multi-line strings as block scalars."""

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, indentless=False)

    def ignore_aliases(self, data: Any) -> bool:
        return True


def _build_string_node(dumper: yaml.SafeDumper, text: str) -> yaml.ScalarNode:
    is_block = "\n" in text.strip() and not text.endswith("\n\n") and text.replace("\n", "").isprintable()
    if is_block:
        return dumper.represent_scalar("tag:yaml.org,2002:str", text, style="|")
    is_plain = text.isprintable() and to_yaml(text) == text
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style=None if is_plain else '"')


def _build_mapping_node(dumper: yaml.SafeDumper, mapping: dict[str, Any]) -> yaml.MappingNode:
    node = dumper.represent_dict(mapping)
    for key, value in node.value:
        if key.value in ASSERTION_NAMES and isinstance(value, yaml.ScalarNode) and value.value.endswith("\n"):
            # Quote the value, because `parse_eval_file` drops the final line break of an assertion's block scalar.
            value.style = '"'
    return node


_CaseDumper.add_representer(str, _build_string_node)
_CaseDumper.add_representer(dict, _build_mapping_node)


def set_case(text: str, case_id: str, case: EvalCase | None) -> str:
    """Return `text` with the case `case_id` replaced by `case`.

    If `text` has no such case, `case` is appended. If `case` is None, the case `case_id` is removed. Raises
    `ParseError` if `text` or `case` is invalid, or if the edit would change another case.
    """
    document = parse_eval_file(text)
    cases = {id: defined_case.case for id, defined_case in document.cases.items()}
    if case:
        case = _normalize_case(case)
        if case.id != case_id and case.id in cases:
            raise ParseError(INVALID_EVAL, f'another case has the id "{case.id}"')
    expected_cases = list(filter(None, (cases | {case_id: case}).values()))
    try:
        edited_text = _CaseEditor(text).edit_case(list(cases.values()), case_id, case)
    except yaml.YAMLError:
        edited_text = text
    edited_document = parse_eval_file(edited_text)
    edited_cases = [defined_case.case for defined_case in edited_document.cases.values()]
    if edited_cases != expected_cases or list(edited_document.skips) != list(document.skips):
        raise ParseError(
            INVALID_EVAL, "this file's layout or aliases prevent editing a single case; edit the YAML directly"
        )
    return edited_text


def _normalize_case(case: EvalCase) -> EvalCase:
    """Return `case` as it would be read from a file. If it is invalid, raise `ParseError` without a line number."""
    try:
        document = parse_eval_file(_dump_yaml({"cases": [_serialize_case(case)]}, 0))
    except ParseError as error:
        raise ParseError(error.rule, error.message) from None
    return next(iter(document.cases.values())).case


def _serialize_case(case: EvalCase) -> dict[str, Any]:
    return case.model_dump(exclude_defaults=True)


def _dump_yaml(value: Any, column: int) -> str:
    """Return `value` as block YAML, with each line but the first indented to `column`.

    The result ends in a line break only if `column` is 0.
    """
    text = yaml.dump(value, Dumper=_CaseDumper, sort_keys=False, allow_unicode=True, width=_UNLIMITED_WIDTH)
    return re.sub(r"\n(?=.)", "\n" + " " * column, text).removesuffix("\n") + ("\n" if column == 0 else "")


def _is_block(node: yaml.Node) -> bool:
    return isinstance(node, yaml.CollectionNode) and not node.flow_style


class _CaseEditor:
    def __init__(self, text: str) -> None:
        self._text = text
        self._line_ending = detect_line_ending(text)
        # Use the pure-Python loader, because the positions (marks) of its nodes are character offsets into `text`.
        self._root: yaml.Node | None = yaml.compose(text, yaml.SafeLoader)
        self._scalar_tokens: list[Any] = [
            token for token in yaml.scan(text, yaml.SafeLoader) if isinstance(token, yaml.ScalarToken)
        ]

    def edit_case(self, cases: list[EvalCase], case_id: str, case: EvalCase | None) -> str:
        text = self._text
        for splice in sorted(self._plan_splices(cases, case_id, case), reverse=True):
            text = text[: splice.start] + splice.text.replace("\n", self._line_ending) + text[splice.end :]
        return text if text.endswith(("\n", "\r")) else text + self._line_ending

    def _plan_splices(self, cases: list[EvalCase], case_id: str, case: EvalCase | None) -> list[_Splice]:
        root = self._root
        edited_cases = {other_case.id: other_case for other_case in cases} | {case_id: case}
        serialized_cases = [_serialize_case(other_case) for other_case in edited_cases.values() if other_case]
        entries = root.value if isinstance(root, yaml.MappingNode) else []
        cases_entry = next((entry for entry in entries if entry[0].value == "cases"), None)
        if root and isinstance(root, yaml.MappingNode) and root.flow_style:
            other_entries = [
                self._get_source_text(key_node, value) for key_node, value in entries if key_node.value != "cases"
            ]
            yaml_text = "{" + ", ".join([f"cases: {to_yaml(serialized_cases)}", *other_entries]) + "}"
            return [self._replace_nodes(root, root, yaml_text)]
        if cases_entry is None:
            separator = "\n" if self._text.lstrip("\ufeff") and not self._text.endswith(("\n", "\r")) else ""
            return [_Splice(len(self._text), len(self._text), separator + _dump_yaml({"cases": serialized_cases}, 0))]
        key_node, cases_node = cases_entry
        if not (_is_block(cases_node) and isinstance(cases_node, yaml.SequenceNode)):
            return self._replace_entry(key_node, cases_node, {"cases": serialized_cases})

        case_ids = [other_case.id for other_case in cases]
        if case_id not in case_ids:
            return [self._append_after(cases_node, [_serialize_case(case)])] if case else []
        case_node = cases_node.value[case_ids.index(case_id)]
        if case is None:
            return [self._remove_item(case_node)]
        if _is_block(case_node):
            return self._edit_mapping(case_node, _serialize_case(cases[case_ids.index(case_id)]), _serialize_case(case))
        return [self._replace_nodes(case_node, case_node, to_yaml(_serialize_case(case)))]

    def _edit_mapping(self, node: yaml.Node, old_values: dict[str, Any], new_values: dict[str, Any]) -> list[_Splice]:
        """Return the splices that change only those keys of the block mapping `node` that differ."""
        splices = []
        for key_node, value in node.value:
            name = key_node.value
            if old_values.get(name) == new_values.get(name):
                continue
            is_list_edit = name == "expect" and _is_block(value) and len(value.value) == len(old_values.get(name, ()))
            if name not in new_values:
                splices.append(self._remove_entry(key_node, value))
            elif is_list_edit and isinstance(value, yaml.SequenceNode):
                splices += self._edit_assertions(value, old_values[name], new_values[name])
            else:
                splices += self._replace_entry(key_node, value, {name: new_values[name]})
        present_names = {key_node.value for key_node, _ in node.value}
        added_values = {
            name: value
            for name, value in new_values.items()
            if name not in present_names and value != old_values.get(name)
        }
        if added_values:
            append_splice = self._append_after(node, added_values)
            # A splice that starts at the same offset edits the last existing key. Merge that splice into
            # `append_splice`, so that the edit of the existing key precedes the new keys.
            for splice in [splice for splice in splices if splice.start == append_splice.start]:
                splices.remove(splice)
                append_splice = append_splice._replace(text=splice.text + append_splice.text)
            splices.append(append_splice)
        return splices

    def _edit_assertions(
        self, sequence: yaml.Node, old_assertions: list[Any], new_assertions: list[Any]
    ) -> list[_Splice]:
        """Return the splices from `old_assertions` to `new_assertions`. Unchanged items at either end are preserved."""
        item_nodes = list(sequence.value)
        while len(old_assertions) > len(new_assertions) > 0 and old_assertions[-1] == new_assertions[-1]:
            old_assertions, new_assertions = old_assertions[:-1], new_assertions[:-1]
        splices = []
        for item_node, old_value, new_value in zip(item_nodes, old_assertions, new_assertions, strict=False):
            if old_value != new_value:
                splices += self._replace_entry(item_node, item_node, new_value)
        splices += map(self._remove_item, item_nodes[len(new_assertions) : len(old_assertions)])
        if len(new_assertions) > len(old_assertions):
            splices.append(self._append_after(sequence, new_assertions[len(old_assertions) :]))
        return splices

    def _find_end_offset(self, node: yaml.Node) -> int:
        """Return the offset after the last character of `node`.

        `node.end_mark` is not enough, because PyYAML ends a block collection at the start of the next token.
        """
        while _is_block(node):
            node = node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1]
        return len(self._text[: node.end_mark.index].rstrip())

    def _find_line_end(self, offset: int) -> int:
        match = _REST_OF_LINE.match(self._text, offset)
        assert match
        return match.end()

    def _get_source_text(self, first_node: yaml.Node, last_node: yaml.Node) -> str:
        return self._text[first_node.start_mark.index : self._find_end_offset(last_node)]

    def _list_comments(self, start: int, end: int) -> list[str]:
        """Return the YAML comments between the offsets `start` and `end`. A `#` inside a scalar is not a comment."""
        comments = []
        for token in self._scalar_tokens:
            if start <= token.start_mark.index < end:
                comments += _COMMENT.findall(self._text, start, token.start_mark.index)
                if token.style in ("|", ">"):
                    header_start = token.start_mark.index
                    comments += _COMMENT.findall(self._text, header_start, self._find_line_end(header_start))
                start = token.end_mark.index
        return comments + _COMMENT.findall(self._text, start, end)

    def _replace_nodes(self, first_node: yaml.Node, last_node: yaml.Node, yaml_text: str) -> _Splice:
        """Replace the text from `first_node` to `last_node` with `yaml_text`.

        The comments in the replaced text are moved above `yaml_text`.
        """
        start = first_node.start_mark.index
        end = self._find_end_offset(last_node)
        # A trailing comment after multi-line `yaml_text` could become part of a block scalar, so move that comment too.
        if "\n" in yaml_text:
            end = self._find_line_end(end)
        indent = " " * first_node.start_mark.column
        return _Splice(
            start, end, "".join(f"{comment}\n{indent}" for comment in self._list_comments(start, end)) + yaml_text
        )

    def _replace_entry(self, first_node: yaml.Node, last_node: yaml.Node, mapping: dict[str, Any]) -> list[_Splice]:
        return [
            self._replace_nodes(
                first_node, last_node, _dump_yaml(mapping, first_node.start_mark.column).removesuffix("\n")
            )
        ]

    def _append_after(self, collection: yaml.Node, value: Any) -> _Splice:
        """Return a splice that inserts the items or entries of `value` after the block collection `collection`."""
        offset = self._find_line_end(self._find_end_offset(collection))
        column = collection.start_mark.column
        return _Splice(offset, offset, "\n" + " " * column + _dump_yaml(value, column).removesuffix("\n"))

    def _remove_item(self, item: yaml.Node) -> _Splice:
        dashes = re.finditer(r"(?m)^[ ]*(-)(?=\s)", self._text[: item.start_mark.index])
        return self._remove_span([match.start(1) for match in dashes][-1], self._find_end_offset(item))

    def _remove_entry(self, key: yaml.Node, value: yaml.Node) -> _Splice:
        return self._remove_span(key.start_mark.index, self._find_end_offset(value))

    def _remove_span(self, start: int, end: int) -> _Splice:
        """Return a splice that removes the lines from the offset `start` to the offset `end`.

        The comments in those lines are kept, and so is any text that precedes `start` on its line.
        """
        end = self._find_line_end(end)
        line_start = self._text.rfind("\n", 0, start) + 1
        comments = self._list_comments(start, end)
        if comments or self._text[line_start:start].strip():
            return _Splice(start, end, f"\n{' ' * (start - line_start)}".join(comments))
        return _Splice(max(0, line_start - len(self._line_ending)), end, "")
