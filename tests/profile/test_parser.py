"""Parsing profiles and prompts as people write them."""

from unittest.mock import Mock

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from directory.profile.errors import ParseError
from directory.profile.field_parsers import ListEdit
from directory.profile.frontmatter.composer import check_syntax
from directory.profile.frontmatter.delimiters import decode_file
from directory.profile.ids import normalize_id
from directory.profile.parser import parse_profile, parse_prompt
from tests.helpers import REPOSITORY_ROOT, make_profile_text

FILE_VARIANTS = {
    "BOM": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "mixed line ends": lambda text: text.replace("\n", "\r\n", 3),
    "blank lines first": lambda text: "\n \n" + text,
    "spaces after the fences": lambda text: text.replace("---\n", "--- \t\n"),
    "no final newline": str.rstrip,
    "blank lines last": lambda text: text + "\n\n",
    "all at once": lambda text: "\ufeff\r\n" + text.replace("---\n", "---  \n").replace("\n", "\r\n").rstrip(),
}
BUNDLED_FILES = sorted(
    path for name in ("agents", "prompts", "bundled") for path in (REPOSITORY_ROOT / name).rglob("*.md")
)


def parse_lines(lines):
    return parse_profile(f"---\nname: Test\n{lines}\n---\nBody\n")


def list_rules(document):
    return [diagnostic.rule for diagnostic in document.diagnostics]


@pytest.mark.parametrize("variant", FILE_VARIANTS)
def test_bundled_files_parse_the_same_with_any_bom_or_line_endings(variant):
    assert len(BUNDLED_FILES) > 8
    for path in BUNDLED_FILES:
        parse = parse_profile if path.parent.name == "agents" else parse_prompt
        text = path.read_text("utf-8")
        expected = parse(text)
        actual = parse(FILE_VARIANTS[variant](text))
        assert actual.values == expected.values
        assert actual.extra == expected.extra
        assert actual.body == expected.body
        assert not actual.diagnostics
        assert not expected.diagnostics


@pytest.mark.parametrize(
    ("lines", "values"),
    [
        ("Description: x\nreasoning-effort: low", {"description": "x", "reasoning_effort": "low"}),
        ("reasoningEffort: off\ndisallowedTools: Bash", {"reasoning_effort": "off", "disallowed_tools": ("Bash",)}),
        ("extends: Base.md", {"extends": "base"}),
        (
            "model: 4.10\ncolor: #fff\ndescription: 2027-13-45",
            {"model": "4.10", "color": "#fff", "description": "2027-13-45"},
        ),
        ("description: no\nhidden: yes", {"description": "no", "hidden": True}),
        ("model: inherit", {}),
        ("model: [first, second]", {"model": "first"}),
        ("model: big  # a note", {"model": "big"}),
        ("tools: Read, Bash(a, b)", {"tools": ("Read", "Bash(a, b)")}),
        ("tools: [Read, Bash(a, b)]", {"tools": ("Read", "Bash(a, b)")}),
        ("tools:\n  - Read\n  - Grep", {"tools": ("Read", "Grep")}),
        ("tools: []", {"tools": ()}),
        ("tools: '*'", {"tools": "*"}),
        ("tools: {add: Bash, remove: [Edit]}", {"tools": ListEdit(("Bash",), ("Edit",))}),
        ("tools: {bash: false, read: true}", {"disallowed_tools": ("bash",)}),
        ("tools: {'*': false, read: true}", {"tools": ("read",)}),
        ("permission: {edit: deny, bash: {'rm *': deny, '*': ask}}", {"disallowed_tools": ("edit", "bash(rm *)")}),
        ("permission: {'*': deny, read: allow, bash: ask}", {"tools": ("read", "bash")}),
        ("permission: deny", {"tools": ()}),
        ("Permission: {edit: Deny, bash: false}", {"disallowed_tools": ("edit", "bash")}),
        ("permission: {'*': deny, bash: {'git *': allow}}", {"tools": ("bash(git *)",)}),
        ("permission: {'*': deny, read: allow}\ntools: [Read, Bash]", {"tools": ("Read",)}),
        ("permission: {'*': deny, bash: {'git *': ask}}\ntools: Bash", {"tools": ("bash(git *)",)}),
        ("permission: {'*': deny, read: allow}\ntools: '*'", {"tools": ("read",)}),
        ("permission: {'*': deny, read: allow, bash: ask}\ntools: {remove: Bash}", {"tools": ("read",)}),
        ("tools: {'*': false}\npermission: {bash: {'rm *': deny}}", {"tools": (), "disallowed_tools": ("bash(rm *)",)}),
        ("tools: [Team Docs, mcp__a__*, '@a/b.c']", {"tools": ("Team Docs", "mcp__a__*", "@a/b.c")}),
        ("variables: {version: 3.10, on: no, blank: }", {"variables": {"version": "3.10", "on": "no", "blank": ""}}),
        ("description: {{slot}}", {"description": "{{slot}}"}),
        ("logo: 👩🏽‍💻", {"logo": "👩🏽‍💻"}),
        ("logo: 🇸🇪", {"logo": "🇸🇪"}),
        ("x: &shared [Read]\ntools: *shared", {"tools": ("Read",)}),
    ],
)
def test_parses_field_values(lines, values):
    assert parse_lines(lines).values == {"name": "Test"} | values


@pytest.mark.parametrize(
    ("lines", "values", "rule"),
    [
        ("description: Use when: x", {"description": "Use when: x"}, "unquoted-value"),
        ("description: `git` helper", {"description": "`git` helper"}, "unquoted-value"),
        ("description: [Beta] Helps", {"description": "[Beta] Helps"}, "unquoted-value"),
        ("description: [Beta]", {"description": "[Beta]"}, "unquoted-value"),
        ("description: **Bold** start", {"description": "**Bold** start"}, "unquoted-value"),
        ("description: !important thing", {"description": "!important thing"}, "unquoted-value"),
        ('description: "Quoted" at first', {"description": '"Quoted" at first'}, "unquoted-value"),
        ("tools: *", {"tools": "*"}, "unquoted-value"),
        ("tools: [*]", {"tools": "*"}, "unquoted-value"),
        ("tools:\n  - *", {"tools": "*"}, "unquoted-value"),
        ("permission:\n  *: deny\n  read: allow", {"tools": ("read",)}, "unquoted-value"),
        ("description: Fine\nnote: a: b", {"description": "Fine"}, "unquoted-value"),
        (
            "description: Pick when: builds break\nuser: why?\nmodel: small",
            {"description": "Pick when: builds break\nuser: why?", "model": "small"},
            "run-on-description",
        ),
        (
            "description: Helps.\n\n<example>\nuser: hi\n</example>\n# about the model\nmodel: small",
            {"description": "Helps.\n\n<example>\nuser: hi\n</example>", "model": "small"},
            "run-on-description",
        ),
        ("description: A\nuser: x\nuser: y", {"description": "A\nuser: x\nuser: y"}, "run-on-description"),
        ("description: One\n  two: three", {"description": "One two: three"}, "run-on-description"),
        ("description: Fixes issue #12 fast", {"description": "Fixes issue"}, "cut-by-comment"),
        ("allowedTools: [Read]", {"tools": ("Read",)}, "near-miss-key"),
        ("extend: base", {}, "near-miss-key"),
        ("tools: all", {"tools": ("all",)}, "doubtful-tool"),
        ("tools: none", {"tools": ("none",)}, "doubtful-tool"),
        ("tools: Read Grep", {"tools": ("Read Grep",)}, "doubtful-tool"),
        ("tools: {add: [“Bash”]}", {"tools": ListEdit(("“Bash”",), ())}, "doubtful-tool"),
        ("tools: {}", {"tools": ()}, "empty-tools"),
        ("variables.language: Go", {}, "near-miss-key"),
        ("description: [Beta,\n  really]", {"description": "[Beta, really]"}, "unquoted-value"),
        ("description: [Q&A] *A*", {"description": "[Q&A] *A*"}, "unquoted-value"),
        ("description: [*]", {"description": "[*]"}, "unquoted-value"),
        ("variables:\n  a: [b]*c*d", {"variables": {"a": "[b]*c*d"}}, "unquoted-value"),
        ("excludeTools: Bash", {"disallowed_tools": ("Bash",)}, "near-miss-key"),
        ("disalowed_tools: [Bash, mine]", {"disallowed_tools": ("Bash", "mine")}, "near-miss-key"),
        ("disabled_tools: {bash: true, read: false}", {"disallowed_tools": ("bash",)}, "near-miss-key"),
        ("disallowed: Bash", {"disallowed_tools": ("Bash",)}, "near-miss-key"),
        ("disallowed: [{topic: jargon}]", {}, "near-miss-key"),
        ("permissions: {edit: deny}", {"disallowed_tools": ("edit",)}, "near-miss-key"),
        ("permision: {bash: {rm *: deny}}", {"disallowed_tools": ("bash(rm *)",)}, "near-miss-key"),
        ("permissions: {'*': deny, read: allow}", {"tools": ("read",)}, "near-miss-key"),
        ("permissions: {allow: [Read], deny: [Bash]}", {"disallowed_tools": ("Bash",)}, "near-miss-key"),
        ("permission: {bash: deny}\npermissions: {edit: no}", {"disallowed_tools": ("bash", "edit")}, "near-miss-key"),
        ("model: a: b\n  and more", {"model": "a: b and more"}, "unquoted-value"),
        ("variables:\n  a: !now please", {"variables": {"a": "!now please"}}, "unquoted-value"),
        ("extends: !base", {"extends": "-base"}, "unquoted-value"),
        ("extends: &base", {"extends": "-base"}, "unquoted-value"),
        ("description: &more to come", {"description": "to come"}, "unused-anchor"),
        ("---\ntools: [Read]", {}, "key-in-body"),
        ("---\n\n---\ntools: [Read]", {}, "key-in-body"),
        ("tools:", {"tools": ()}, "empty-tools"),
        ("logo: cat.png", {}, "bad-logo"),
        ("hidden: maybe", {}, "unusable-value"),
        ("icon: [a]", {}, "unusable-value"),
    ],
)
def test_inferred_or_dropped_value_gets_warning(lines, values, rule):
    document = parse_lines(lines)
    assert document.values == {"name": "Test"} | values
    assert list_rules(document) == [rule]


@pytest.mark.parametrize(
    "names",
    [
        *("Bash Edit", "Bash; Edit", "Bash\uff0cEdit", "“Bash”, “Edit”", "`Bash`, `Edit`", '"[Bash, Edit]"'),
        *("Bash\u200b, Edit", "|\n    - Bash\n    - Edit", "\n    -Bash\n    -Edit", "\n    * Bash\n    * Edit"),
    ],
)
def test_malformed_denial_still_denies(names):
    document = parse_lines(f"disallowed_tools: {names}")
    assert document.values["disallowed_tools"] == ("Bash", "Edit")
    assert "doubtful-tool" in list_rules(document)
    assert parse_lines(f"tools:\n  remove: {names}").values["tools"].remove == ("Bash", "Edit")


@pytest.mark.parametrize("value", ["a: b", "*a", "*a b", "`a`"])
def test_many_repairs_compose_only_twice(value, monkeypatch):
    lines = "description: |\n  Text\n" + "".join(f"k{n}: {value}\n" for n in range(32))
    load = Mock(wraps=yaml.load)
    compose = Mock(wraps=yaml.compose)
    monkeypatch.setattr(yaml, "load", load)
    monkeypatch.setattr(yaml, "compose", compose)
    assert parse_lines(lines).extra == {f"k{n}": value for n in range(32)}
    assert load.call_count == 2
    assert compose.call_count == 1
    with pytest.raises(ParseError, match="line 37: the YAML is over the limit of 32 unquoted values"):
        parse_lines(f"{lines}last: {value}")


@pytest.mark.parametrize("before", ["", "first: a: b\n"])
@pytest.mark.parametrize("values", [f"[{'a,' * 30_000}]", "\n- {}" * 30_000, f"[&a a, {'*a,' * 30_000}]"], ids=len)
def test_too_many_values_are_rejected_before_repairs(before, values, monkeypatch):
    syntax_check = Mock(wraps=check_syntax)
    monkeypatch.setattr("directory.profile.frontmatter.composer.check_syntax", syntax_check)
    with pytest.raises(ParseError, match="over the limit of 10,000 values"):
        parse_lines(f"{before}x: {values}\n" + "".join(f"k{n}: a: b\n" for n in range(30)))
    assert syntax_check.call_count == bool(before)


def test_frontmatter_just_below_value_limit_is_repaired():
    assert len(parse_lines("".join(f"k{n}: {{{{a}}}}\n" for n in range(9990)) + "last: a: b").extra) == 9991


def test_aliases_resolve_alongside_repairs():
    assert parse_lines("a: &x 1\nb: *y\nc: *x\nd: e: f").extra == {"a": 1, "b": "*y", "c": 1, "d": "e: f"}
    with pytest.raises(ParseError, match=r"line 4: this \* names no anchor above it"):
        parse_lines("a: b: c\nd: *x\ne: &x 1")


def test_nested_repairs_keep_whole_value():
    assert parse_lines("model: !a\n  *b c: d").values["model"] == "!a *b c: d"


def test_multiline_description_reports_its_range_and_ends_at_misspelled_key():
    document = parse_lines("description: When: x\nmore\nextend: base\nmode: primary")
    assert "lines 3 to 4" in document.diagnostics[0].message
    assert document.diagnostics[0].range == (3, 4)
    assert document.extra == {"extend": "base", "mode": "primary"}
    assert "did you mean extends?" in document.diagnostics[1].message


def test_key_without_value_does_not_claim_next_repair():
    assert parse_lines("? b\n*owner: me").extra == {"b": None, "*owner": "me"}


def test_unknown_keys_are_kept_as_json():
    extra = parse_lines("temperature: 0.2\nsteps: 3\nday: 2027-01-01\nflag: true\nword: off\n1: {content: [~]}").extra
    assert extra == {
        "temperature": 0.2,
        "steps": 3,
        "day": "2027-01-01",
        "flag": True,
        "word": "off",
        "1": {"content": [None]},
    }


ALIAS_BOMB = "a: &a [x, x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"{key}: &{key} [{', '.join([f'*{before}'] * 10)}]\n" for before, key in zip("abcdefgh", "bcdefghi", strict=True)
)


@pytest.mark.parametrize(
    ("text", "rule", "line"),
    [
        ("Just text", "no-header", 1),
        ("", "no-header", 1),
        ("____\n\n## name: x\n\nBody", "no-header", 1),
        ("\n---\nname: x\nBody", "no-header", 2),
        ("# Title\n---\nname: x\n---\nBody", "text-above-header", 1),
        ("---\n- a\n---\n", "bad-header", 2),
        (make_profile_text(tools="[read", model="x"), "bad-header", 3),
        (make_profile_text(description='"open', model="x"), "bad-header", 3),
        (make_profile_text(description="[open", model="x"), "bad-header", 3),
        (make_profile_text(description="ok\nauthor: 'open"), "bad-header", 4),
        (make_profile_text(description="a\nextends:base", model="x"), "bad-header", 4),
        (make_profile_text(description="a\n  extends: base"), "bad-header", 4),
        (make_profile_text(description="a\n  disallowedTools: Bash"), "bad-header", 4),
        (make_profile_text(description="a: b\n  permission: {edit: deny}"), "bad-header", 4),
        (make_profile_text(description="'Tis good", tools="Read", owner="the Smiths'"), "bad-header", 3),
        (make_profile_text(model="&a\n  *b c"), "bad-header", 4),
        (make_profile_text(tools="['*', '!Bash']"), "bad-value", 3),
        (make_profile_text(description="\ud800"), "bad-header", 3),
        (make_profile_text(tools="\n\t- Read"), "bad-header", 4),
        (make_profile_text(description="\x07"), "bad-header", 3),
        (make_profile_text(description="a\n<<<<<<< HEAD\nb\n=======\n>>>>>>> x"), "conflict-markers", 4),
        (make_profile_text(Name="Again"), "repeated-key", 3),
        (make_profile_text(variables="{a: 1, a: 2}"), "repeated-key", 3),
        (make_profile_text(extends="[a, b]"), "bad-value", 3),
        (make_profile_text(extends="a, b"), "bad-value", 3),
        (make_profile_text(tools="{add: [a], remov: [b]}"), "bad-value", 3),
        (make_profile_text(variables="[a]"), "bad-value", 3),
        (make_profile_text(x="&a key\n*a : 1"), "bad-header", 3),
        (make_profile_text(description="[&a x]", other="*a"), "bad-header", 3),
        (make_profile_text(x="!t &a y", other="*a"), "bad-header", 3),
        (make_profile_text(variables="{*a b: c}"), "bad-header", 3),
        (make_profile_text(x="[" * 40 + "]" * 40), "over-limit", 3),
        (make_profile_text(x="[" * 50_000), "over-limit", 3),
        (make_profile_text(x="&a [*a]"), "over-limit", 3),
        (f"---\n{ALIAS_BOMB}---\n", "over-limit", 5),
    ],
    ids=lambda value: repr(value)[:50],
)
def test_parse_error_has_rule_and_line(text, rule, line):
    with pytest.raises(ParseError) as raised:
        parse_profile(text)
    assert raised.value.rule == rule
    assert raised.value.line == line


@pytest.mark.parametrize(
    ("data", "line"), [(make_profile_text("é").encode("latin-1"), 4), (make_profile_text().encode("utf-16"), 1)]
)
def test_non_utf8_file_is_rejected_with_line(data, line):
    with pytest.raises(ParseError, match=f"line {line}: the file is not UTF-8"):
        decode_file(data)


def test_body_keeps_indentation_and_braces():
    body = '    code\nEmit {"ok": 1}; keep {{slot}} and ${HOME}.\n---\nAfter a rule'
    document = parse_profile(make_profile_text("\n  \n" + body + " \n\n"))
    assert str(document.body) == body
    assert document.body_line == 6


def test_conflict_markers_are_reported_outside_code_fences():
    merge = "<<<<<<< HEAD\na\n=======\nb\n>>>>>>> theirs"
    assert not parse_profile(make_profile_text(f"````\n```\n{merge}\n````")).diagnostics
    (diagnostic,) = parse_profile(make_profile_text(f"```\n```\n{merge}")).diagnostics
    assert diagnostic.rule == "conflict-markers"
    assert diagnostic.line == 6


def test_profile_only_keys_in_fragment_are_reported():
    diagnostics = parse_prompt("---\ndescription: x\ninclude: [a]\ndisallowedTools: Bash\n---\nText").diagnostics
    assert [(diagnostic.rule, diagnostic.line) for diagnostic in diagnostics] == [
        ("profile-only-key", 3),
        ("profile-only-key", 4),
    ]


def test_system_prompt_may_start_with_horizontal_rule():
    assert str(parse_prompt("\ufeff---\nNot a header\n---\nText").body) == "---\nNot a header\n---\nText"


@pytest.mark.parametrize(
    ("name", "id"),
    [
        ("Code Reviewer.agent.md", "code-reviewer"),
        ("cafe\u0301.MD", "café"),
        ("समीक्षक.md", "समीक्षक"),
        ("c++ & go_2.md", "c-go_2"),
        ("+++.md", ""),
    ],
)
def test_normalize_id(name, id):
    assert normalize_id(name) == id


TOKENS = ["description", "tools", "name", "color", "variables", "permission", "x", ": ", ":", "\n", "\r\n", "  ", "- "]
TOKENS += ["[", "]", "{", "}", "*", "&a ", "*a", "'", '"', "#", " #", "|", ">", "!", ",", "? ", "é", "<<", "\t", "..."]


@given(st.lists(st.sampled_from(TOKENS), max_size=25).map("".join))
def test_arbitrary_frontmatter_parses_or_raises_parse_error(lines):
    try:
        assert str(parse_profile(f"---\n{lines}\n---\nBody").body) == "Body"
    except ParseError as error:
        assert error.line >= 1
