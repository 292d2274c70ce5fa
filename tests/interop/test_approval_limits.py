"""A key that confines an agent without denying a tool lets no target make more calls without approval."""

import tomllib

import pytest
import yaml

from directory.services.export import export_profiles
from tests.helpers import make_profile_text, write_file
from tests.interop import vendor_models as models
from tests.interop.vendor_models import Call

WORKSPACE_WRITE = {"sandbox_mode": "workspace-write"}
WORKTREE = {"isolation": "worktree"}
DONT_ASK = {"permissionMode": "dontAsk"}
EDIT_CALL = Call("edit", "src/app.py")
READ_CALL = Call("read", "src/app.py")
SHELL_CALL = Call("shell", "rm -r build")


@pytest.fixture
def export_sample(directory, root, agents):
    """Export `sample` with `keys`. Return its report row, and the file's keys if it was written."""

    def run(target, allow_wider=False, **keys):
        write_file(agents / "sample.md", make_profile_text(description="Summary", **keys))
        row = export_profiles(directory.workspace, [target], agents=["sample"], allow_wider=allow_wider).files[0]
        if row.action == "refused":
            return row, None
        text = (root / row.path).read_text()
        return row, tomllib.loads(text) if target == "codex" else yaml.safe_load(text.split("---\n")[1])

    return run


@pytest.mark.parametrize(
    ("limit", "expected_kinds"),
    [
        (WORKSPACE_WRITE, {"shell", "fetch", "delegate"}),
        ({"sandbox-mode": "Workspace_Write"}, {"shell", "fetch", "delegate"}),
        (WORKTREE, {"edit", "write", "shell", "delegate"}),
        (DONT_ASK, {"edit", "write", "shell", "fetch", "web-search", "delegate", "mcp"}),
    ],
)
def test_opencode_asks_before_limited_calls(export_sample, limit, expected_kinds):
    _, keys = export_sample("opencode", **limit)
    for call in models.CALLS:
        assert models.get_opencode_action(keys, call) == ("ask" if call.kind in expected_kinds else "allow")


@pytest.mark.parametrize(
    ("other_keys", "command", "expected_action"),
    [
        ({"disallowed_tools": "[Bash]"}, "git status", "deny"),
        ({"disallowed_tools": "[Bash(rm *)]"}, "rm -r build", "deny"),
        ({"disallowed_tools": "[Bash(rm *)]"}, "git status", "ask"),
        ({"tools": "[Read]"}, "git status", "deny"),
        ({"permission": "{bash: {'git *': allow}}"}, "git status", "allow"),
        ({"permission": "{bash: {'git *': allow}}"}, "make test", "ask"),
        ({"permission": "{'*': {'rm *': deny}, bash: {'git *': allow}}"}, "rm -r build", "deny"),
    ],
)
def test_opencode_approval_keeps_other_rules(export_sample, other_keys, command, expected_action):
    _, keys = export_sample("opencode", **WORKSPACE_WRITE, **other_keys)
    assert models.get_opencode_action(keys, Call("shell", command)) == expected_action


def test_inherited_limit_applies(export_sample, agents):
    write_file(agents / "base.md", make_profile_text(**WORKTREE))
    _, keys = export_sample("opencode", extends="base")
    assert models.get_opencode_action(keys, EDIT_CALL) == "ask"


@pytest.mark.parametrize("limit", [WORKTREE, DONT_ASK])
@pytest.mark.parametrize("target", ["copilot", "cursor"])
def test_target_that_edits_without_asking_gets_no_edit_tool(export_sample, target, limit):
    _, keys = export_sample(target, **limit)
    assert not models.TARGET_MODELS[target](keys, EDIT_CALL)
    assert models.TARGET_MODELS[target](keys, READ_CALL)


@pytest.mark.parametrize("limit", [WORKTREE, DONT_ASK])
def test_codex_rejects_limit_without_allow_wider(export_sample, limit):
    row, _ = export_sample("codex", **limit)
    assert row.action == "refused"
    assert "--allow-wider" in row.reason
    row, _ = export_sample("codex", allow_wider=True, **limit)
    assert "cannot withhold Edit" in row.warnings[0]


def test_gemini_gets_no_web_search_for_dont_ask(export_sample):
    _, keys = export_sample("gemini", **DONT_ASK)
    assert not models.is_allowed_by_gemini(keys, Call("web-search"))
    assert models.is_allowed_by_gemini(keys, EDIT_CALL)


@pytest.mark.parametrize(
    ("target", "limit"),
    [
        *((target, WORKSPACE_WRITE) for target in ("claude", "copilot", "gemini", "codex", "cursor")),
        ("claude", WORKTREE),
        ("claude", DONT_ASK),
        ("gemini", WORKTREE),
    ],
)
def test_target_that_asks_or_confines_loses_no_tool(export_sample, target, limit):
    row, keys = export_sample(target, **limit)
    assert row.warnings == []
    assert models.TARGET_MODELS[target](keys, EDIT_CALL)
    assert models.TARGET_MODELS[target](keys, SHELL_CALL)


def test_limit_does_not_affect_profile_without_limited_tools(export_sample):
    row, keys = export_sample("copilot", tools="[Read]", **WORKTREE)
    assert keys["tools"] == ["read"]
    assert row.notes == ["has no key for `isolation`"]
