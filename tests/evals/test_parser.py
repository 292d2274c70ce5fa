import json

import jsonschema
import pytest
import yaml

from directory.evals.file_schema import build_eval_file_schema
from directory.evals.parser import ASSERTION_NAMES, parse_eval_file
from directory.profile.errors import ParseError
from tests.helpers import REPOSITORY_ROOT


def make_case_text(lines):
    return f"cases:\n  - id: a\n    task: Hi\n    {lines}\n"


def parse_case(lines):
    return parse_eval_file(make_case_text(lines)).cases["a"].case


@pytest.mark.parametrize("text", ["30", "1.50", "007", "yes", "null", "2027-01-01", "1:30", "0x1F"])
def test_scalar_keeps_its_text(text):
    assert parse_case(f"expect: [contains: {text}]").expect == [{"contains": text}]


@pytest.mark.parametrize(
    "expect", ["[contains: a, regex: b]", "{contains: a, regex: b}", "[{contains: a, regex: b}]  # Both."]
)
def test_assertions_may_be_a_list_or_a_map(expect):
    assert parse_case(f"expect: {expect}").expect == [{"contains": "a"}, {"regex": "b"}]


def test_bom_and_crlf_parse_to_the_same_cases():
    text = make_case_text("files:\n      a.txt: |\n        one\n        two")
    assert parse_eval_file("\ufeff" + text.replace("\n", "\r\n")) == parse_eval_file(text)


@pytest.mark.parametrize("skip", ["{a: Not sold}", "[a: Not sold]", "[{id: a, reason: Not sold}]"])
def test_skip_forms(skip):
    assert parse_eval_file(f"skip: {skip}").skips["a"].reason == "Not sold"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (make_case_text("expect: [contain: x]"), "did you mean contains"),
        (make_case_text("expects: [contains: x]"), "did you mean expect"),
        (make_case_text("expect:\n      - contains: issue #12"), "truncated"),
        (make_case_text("expect:\n      - contains: #12"), "is empty"),
        (make_case_text("expect:\n      - contains: !important"), "YAML tag"),
        (make_case_text("expect:\n      - contains: *bold"), "alias"),
        (make_case_text("expect: [contains: [a, b]]"), "must be a string"),
        (make_case_text("expect: [regex: '(']"), "not a regular expression"),
        (make_case_text("expect: [not_regex: /sorry/i]"), "no slashes"),
        (make_case_text("expect: [not_calls: 'Bash, Edit']"), "one tool"),
        (make_case_text("expect: [not_calls: Bsah]"), "did you mean Bash"),
        (make_case_text("expect: [not_calls: 'WebFech(domain:a.example)']"), "did you mean WebFetch"),
        (make_case_text("expect: [max_cost_usd: $1]"), "must be a number"),
        (make_case_text("expect: [max_tokens: nan]"), "must be a number"),
        (make_case_text("expect: [json_schema: {items: {requred: [a]}}]"), "did you mean required"),
        (make_case_text("expect: [json_schema: {customer: string}]"), "goes under properties"),
        (make_case_text("expect: [json_schema: {type: text}]"), "not a valid schema"),
        (make_case_text("expect: [json_schema: {$ref: 'other.json'}]"), "only local references"),
        (make_case_text("required: maybe"), "true or false"),
        (make_case_text("task: Again"), "repeated"),
        (make_case_text("variables: {a: Note: b}"), "not valid YAML"),
        (make_case_text("\n  - {id: a, task: Hi}"), "also used at line 2"),
        (make_case_text("files: {a: x, a/b: y}"), "conflicts"),
        ("cases: [{id: a}]", "no task"),
        ("skip: [a]", "needs a reason"),
        ("skip: {a: }", "is empty"),
        ("version: 2", "version must be 1"),
        ("- id: a", "must be a map"),
        ("cases: " + "[" * 100, "64 levels"),
        ("cases: " + "[" * 100_000, "nesting depth|64 levels"),
        ("cases: &a [*a]", "alias"),
        ("a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)), "4 MiB"),
    ],
    ids=lambda value: value[-30:],
)
def test_error_names_its_cause_and_line(text, cause):
    with pytest.raises(ParseError, match=cause) as raised:
        parse_eval_file(text)
    assert raised.value.line


@pytest.mark.parametrize(
    "path",
    [
        *("../a", "a/../../b", "/etc/a", "~/a", "C:/a", "a\\b", "", "a/"),
        *("AGENTS.md", "src/claude.md", "GEMINI.md", "AGENTS.override.md", "CLAUDE.local.md", "opencode.json"),
        *(".claude/settings.json", "./.mcp.json", ".env", "a/.git/config", ".github/agents/a.md", "HEAD"),
    ],
)
def test_unsafe_path_is_rejected(path):
    with pytest.raises(ParseError, match="the path"):
        parse_case(f"files: {json.dumps({path: 'x'})}")


def test_ordinary_paths_are_accepted():
    files = {"src/agents.py": "x", "README.md": "", ".gitignore": "*.pyc"}
    assert parse_case(f"files: {json.dumps(files)}").files == files


def test_published_schema_agrees_with_the_parser():
    schema = json.loads((REPOSITORY_ROOT / "docs/schemas/eval-v1.json").read_text())
    assert schema == build_eval_file_schema()
    assert set(schema["$defs"]["Assertion"]["properties"]) == set(ASSERTION_NAMES)
    for path in REPOSITORY_ROOT.glob("agents/*.eval.yaml"):
        jsonschema.validate(yaml.safe_load(path.read_text()), schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(yaml.safe_load(make_case_text("expect: [contain: x]")), schema)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (">\n          I cannot\n          help\n", "I cannot help"),
        ("|\n          a\n          b\n", "a\nb"),
        ('"a\\n"', "a\n"),
    ],
)
def test_assertion_excludes_final_line_break_of_block_scalar(source, expected):
    document = parse_eval_file(make_case_text(f"expect:\n      - not_contains: {source}"))
    assert document.cases["a"].case.expect == [{"not_contains": expected}]
