"""Parsing and layering of harness definitions."""

import re
from pathlib import Path

import pytest

from directory.errors import InvalidInputError
from directory.harness.definitions import ArgumentGroups, HarnessDefinition, parse_definitions
from directory.harness.templates import PLACEHOLDERS
from tests.helpers import REPOSITORY_ROOT, write_file

DOCUMENTATION = (REPOSITORY_ROOT / "docs/harnesses.md").read_text()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "harnesses: {a: {argv: [x], concurency: 2}}",
            "harnesses.a.concurency: unknown key (did you mean concurrency?)",
        ),
        ("harneses: {}", "harneses: unknown key (did you mean harnesses?)"),
        ("harnesses: {a: {argv: x --y}}", "harnesses.a.argv: should be a list"),
        ("harnesses: {a: {argv: [x, {prompt_file}]}}", "put a placeholder in quotes"),
        ("harnesses: {a: {argv: [x, '{promt_file}']}}", "Did you mean {prompt_file}"),
        ("harnesses: {a: {model: m}}", "harnesses.a: set either `argv` or `executor`"),
        ("harnesses: {../a: {argv: [x]}}", "a name has up to 64"),
        ("harnesses: {a: {argv: [x], files: {../f: x}}}", "inside the run directory"),
        ("harnesses: {a: {argv: [x], concurrency: 0}}", "harnesses.a.concurrency"),
        ("harnesses:\n  a: {argv: [x]}\n  a: {argv: [y]}", "line 3: the key a is repeated"),
        ("harnesses:\n\ta: 1", "line 2"),
        (
            "harnesses: {a: {argv: [x], export: {folder: f, sufix: .md}}}",
            "a.export.sufix: unknown key (did you mean suffix",
        ),
        ("- a", "custom.yaml: should be a map"),
    ],
)
def test_invalid_definition_error_names_file_and_key(text, expected):
    with pytest.raises(InvalidInputError) as exc_info:
        parse_definitions(text.encode(), Path("custom.yaml"))
    assert "custom.yaml: " in exc_info.value.message
    assert expected in exc_info.value.message


def test_scalars_keep_their_spelling_in_file_with_bom_and_crlf():
    text = "\ufeffharnesses:\r\n  a: {argv: [true, 010, '{print}'], env: , model: 4.10, concurrency: 2, config: {n: 1}}"
    definition = parse_definitions(text.encode(), Path("x")).harnesses["a"]
    assert definition.argv == ("true", "010", "{print}")
    assert definition.model == "4.10"
    assert definition.concurrency == 2
    assert definition.config == {"n": 1}


def test_every_key_and_placeholder_is_documented():
    terms = [f"`{key}`" for key in (*HarnessDefinition.model_fields, *ArgumentGroups.model_fields)]
    terms += [f"`{{{name}}}`" for name in PLACEHOLDERS]
    assert [term for term in terms if term not in DOCUMENTATION] == []


def test_documented_example_is_valid():
    example = re.search(r"```yaml\n(.*?)```", DOCUMENTATION, re.S)[1]
    assert parse_definitions(example.encode(), Path("x")).default == "local"


def test_overlay_replaces_whole_entry_without_warning(harness_env, caplog):
    harness_env.define_harness("claude", argv=["wrapper", "{prompt_file}"])
    plan = harness_env.plan_run("claude", model="sonnet")
    assert len(plan.argv) == 2
    assert plan.notices == ["claude: has no {model} placeholder, so sonnet is omitted"]
    assert not caplog.records


def test_definitions_in_project_are_ignored(harness_env):
    write_file(harness_env.root / "harnesses.yaml", "harnesses: {untrusted: {argv: [x]}}")
    assert "untrusted" not in [row.name for row in harness_env.directory.list_harnesses().harnesses]


def test_profile_overrides_defaults_and_model_aliases_apply(harness_env):
    args = {"model": ["-m", "{model}"], "effort": ["-e", "{effort}"]}
    defaults = {"model": "default", "reasoning_effort": "low"}
    harness_env.define_harness(
        "custom", argv=["x"], env={"P": "{prompt}"}, args=args, models={"sonnet": "s-1"}, **defaults
    )
    assert harness_env.plan_run("custom").argv == ["x", "-m", "default", "-e", "low"]
    plan = harness_env.plan_run("custom", model="sonnet", reasoning_effort="high")
    assert plan.argv == ["x", "-m", "s-1", "-e", "high"]
    assert harness_env.plan_run("custom", model="a --yolo {task}").argv[:3] == ["x", "-m", "a --yolo {task}"]
