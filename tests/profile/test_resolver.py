"""Resolving chains of `extends` and `include`."""

import json
import re
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from directory.profile.parser import parse_profile, parse_prompt
from directory.profile.prompt import assemble_prompt
from directory.profile.resolver import Resolver
from tests.helpers import make_profile_text


def make_lookup(texts, parse):
    sources = {id: SimpleNamespace(label=id, document=parse(text)) for id, text in texts.items()}
    return lambda id, depth: None if depth else sources.get(id)


def make_resolver(texts, fragments=None):
    return Resolver(make_lookup(texts, parse_profile), make_lookup(fragments or {}, parse_prompt))


def resolve_child(parent_keys, child_keys):
    texts = {"a": make_profile_text(**parent_keys), "b": make_profile_text(extends="a", **child_keys)}
    return make_resolver(texts).resolve("b")


@pytest.mark.parametrize(
    ("parent", "child", "tools", "disallowed"),
    [
        ({"tools": "[Read]"}, {}, ("Read",), ()),
        ({"tools": "[Read]"}, {"tools": "[]"}, (), ()),
        ({"tools": "[Read]"}, {"tools": "'*'"}, None, ()),
        ({}, {"tools": "{add: [Bash]}"}, None, ()),
        ({}, {"tools": "{remove: [Bash]}"}, None, ("Bash",)),
        ({"tools": "Read, run_shell_command"}, {"tools": "{remove: [Bash]}"}, ("Read",), ()),
        ({"disallowed_tools": "bash"}, {"tools": "Read, Bash(git *)"}, ("Read",), ("bash",)),
        ({"disallowed_tools": "Write"}, {"tools": "edit, Edit"}, ("Edit",), ("Write",)),
        ({"tools": "Bash"}, {"tools": "{remove: ['Bash(rm *)']}"}, ("Bash",), ("Bash(rm *)",)),
        ({"tools": "mcp__*"}, {"tools": "{remove: [mcp__pay]}"}, ("mcp__*",), ("mcp__pay",)),
        ({"tools": "mcp__git__push, mcp__gitea"}, {"disallowed_tools": "mcp__git"}, ("mcp__gitea",), ("mcp__git",)),
        ({"tools": "mcp__git__push, Read"}, {"tools": "{remove: [mcp__git]}"}, ("Read",), ()),
        ({"tools": "mcp__git"}, {"tools": "{remove: [mcp__git__push]}"}, ("mcp__git",), ("mcp__git__push",)),
        ({"tools": "Bash(git *)"}, {"tools": "{remove: ['bash(git rm:*)']}"}, ("Bash(git *)",), ("bash(git rm:*)",)),
        ({"tools": "Bash(git log)"}, {"tools": "{remove: ['Bash(git *)']}"}, ("Bash(git log)",), ("Bash(git *)",)),
        ({"tools": "Bash(git *), Bash(rm *)"}, {"tools": "{remove: ['Bash(rm *)']}"}, ("Bash(git *)",), ()),
        ({"disallowed_tools": "'*'"}, {}, (), ("*",)),
    ],
)
def test_tools_and_denials_are_inherited(parent, child, tools, disallowed):
    inherited = resolve_child(parent, child).settings
    assert inherited.tools == tools
    assert inherited.disallowed_tools == disallowed


def test_child_without_body_has_parent_prompt():
    texts = {
        "sample": make_profile_text("Original."),
        "cheap": "---\nname: Cheap\nextends: sample\nmodel: small\n---\n",
    }
    child = make_resolver(texts).resolve("cheap")
    assert str(assemble_prompt(child.segments, {})) == "Original."
    assert child.document.diagnostics == ()


def test_policies_and_extra_keys_are_inherited():
    inherited = resolve_child({"policy": "{a: 1}", "x": "1", "y": "1"}, {"policy": "{b: 2}", "y": "2"}).settings
    assert inherited.policies == (("a", {"a": 1}), ("b", {"b": 2}))
    assert inherited.extra == {"x": 1, "y": 2}


def test_very_long_chain_reports_ninth_hop():
    texts = {f"p{index}": make_profile_text(extends=f"p{index - 1}") for index in range(1, 3000)}
    texts["p0"] = make_profile_text()
    assert make_resolver(texts).resolve("p2999").error.profile_id == "p9"


def test_resolution_error_has_hint_as_separate_field():
    error = make_resolver({"child": make_profile_text(extends="gone")}).resolve("child").error
    assert error.rule == "unknown-parent"
    assert error.severity == "error"
    assert error.message == '"child" extends "gone", which does not exist.'
    assert error.hint == "create it, or change that extends."
    assert error.key == "extends"
    assert error.profile_id == "child"


IDS = [f"p{n}" for n in range(12)]
FRAGMENTS = {"f": "F {{v}}", "g": "G", "blank": " \n"}
NAMES = st.lists(st.sampled_from("wxyz"), max_size=3, unique=True)
EDITS = NAMES | st.fixed_dictionaries({"add": NAMES, "remove": NAMES})
KEYS = st.fixed_dictionaries(
    {},
    optional={
        "model": st.sampled_from(["m", "n", "inherit"]),
        "skills": NAMES | NAMES | EDITS,
        "tools": EDITS | st.just("*"),
        "disallowed_tools": NAMES,
        "functions": NAMES,
        "include": st.lists(st.sampled_from([*FRAGMENTS] * 9 + ["missing"]), max_size=2, unique=True),
        "variables": st.dictionaries(st.sampled_from("vw"), st.sampled_from(["1", "{{w}}", "é"])),
    },
)


@st.composite
def generate_profiles(draw):
    """Generate a map from id to frontmatter and body. Most profiles extend the previous one."""
    profiles = {}
    for index, id in enumerate(IDS):
        previous_id = IDS[index - 1] if index else None
        parent_id = draw(st.sampled_from([previous_id] * 40 + [None, "missing", *IDS]))
        body = draw(st.sampled_from(["", f"{id} {{{{v}}}} {{{{w}}}}", f"🧭 {id}"]))
        keys = dict(draw(KEYS))
        if parent_id:
            keys["extends"] = parent_id
        profiles[id] = (keys, body)
    return profiles


def list_reference_chain(profiles, id):
    """Return the ids from the root to `id`, or None if the chain is broken."""
    chain = [id]
    while "extends" in profiles[chain[0]][0]:
        parent_id = profiles[chain[0]][0]["extends"]
        if parent_id not in profiles or parent_id in chain or len(chain) == 9:
            return None
        chain.insert(0, parent_id)
    return chain


def apply_reference_edit(names, edit):
    return [name for name in dict.fromkeys(names + edit["add"]) if name not in edit["remove"]]


def resolve_with_reference_model(profiles, id):
    """Resolve `id` by the documented rules, with no sharing and no cache. Return None if its chain is broken."""
    chain = list_reference_chain(profiles, id)
    if chain is None:
        return None
    model = None
    skills = []
    tools = None
    denied = []
    functions = []
    included = []
    variables = {}
    parts = []
    for keys, body in map(profiles.get, chain):
        if keys.get("model", "inherit") != "inherit":
            model = keys["model"]
        local_skills = keys.get("skills")
        if isinstance(local_skills, dict):
            skills = apply_reference_edit(skills, local_skills)
            if local_skills["remove"] and not skills:
                return None
        elif local_skills:
            skills = local_skills
        denied += keys.get("disallowed_tools", [])
        local_tools = keys.get("tools")
        if isinstance(local_tools, dict) and tools is None:
            denied += local_tools["remove"]
        elif isinstance(local_tools, dict):
            tools = apply_reference_edit(tools, local_tools)
        elif local_tools is not None:
            tools = None if local_tools == "*" else local_tools
        functions += keys.get("functions", [])
        variables |= keys.get("variables", {})
        for name in keys.get("include", []):
            if name not in FRAGMENTS:
                return None
            if name not in included:
                parts.append(FRAGMENTS[name])
                included.append(name)
        parts.append(body)
    template = "\n\n".join(part for part in parts if part.strip())
    return SimpleNamespace(
        chain=tuple(chain),
        prompt=re.sub(r"\{\{(\w)\}\}", lambda match: variables.get(match[1], match[0]), template),
        model=model,
        skills=tuple(skills),
        tools=None if tools is None else tuple(name for name in tools if name not in denied),
        disallowed_tools=tuple(dict.fromkeys(denied)),
        functions=tuple(dict.fromkeys(functions)),
    )


@settings(max_examples=150)
@given(profiles=generate_profiles(), order=st.permutations(IDS))
def test_resolver_matches_reference_model_in_any_order(profiles, order):
    texts = {}
    for id, (keys, body) in profiles.items():
        texts[id] = make_profile_text(body, **{key: json.dumps(value) for key, value in keys.items()})
    resolver = make_resolver(texts, FRAGMENTS)
    for id in order:
        resolved = resolver.resolve(id)
        expected = resolve_with_reference_model(profiles, id)
        prompt = assemble_prompt(resolved.segments, resolved.settings.variables)
        if expected is None:
            assert resolved.error is not None
            assert resolved.error == make_resolver(texts, FRAGMENTS).resolve(id).error
            assert resolved.chain == (id,)
            continue
        assert resolved.error is None
        assert resolved.chain == expected.chain
        assert str(prompt) == expected.prompt
        for field in ("model", "skills", "tools", "disallowed_tools", "functions"):
            assert getattr(resolved.settings, field) == getattr(expected, field), field
        assert "\n\n".join(str(prompt)[span.start : span.end] for span in prompt.spans) == str(prompt)
