"""MCP servers in each tool's format are translated for each target that has a key for them."""

import json
import subprocess
import sys

import pytest

from tests.helpers import make_profile_text, write_file
from tests.interop.test_render import parse_agent_file

KEYS_BY_TARGET = {"claude": "mcpServers", "copilot": "mcp-servers", "gemini": "mcp_servers", "codex": "mcp_servers"}
COMMAND = {"command": "serve", "args": ["-v"]}
URL = "https://example.com/mcp"
STDIO_DEFINITIONS = [
    {"mcpServers": [{"docs": {"type": "stdio", **COMMAND, "env": {"DOCS_ID": "${DOCS_ID}"}}}]},
    {"mcpServers": {"docs": {**COMMAND, "env": {"DOCS_ID": "${env:DOCS_ID}"}}}},
    {"mcp-servers": {"docs": {"type": "local", **COMMAND, "env": {"DOCS_ID": "${DOCS_ID}"}, "tools": ["*"]}}},
    {"mcp_servers": {"docs": {**COMMAND, "env": {"DOCS_ID": "${DOCS_ID}"}}}},
    {"mcp_servers": {"docs": {**COMMAND, "env_vars": ["DOCS_ID"]}}},
    {"mcp": {"docs": {"type": "local", "command": ["serve", "-v"], "environment": {"DOCS_ID": "{env:DOCS_ID}"}}}},
]
STDIO_ENTRIES = {
    "claude": {"type": "stdio", **COMMAND},
    "copilot": {"type": "local", **COMMAND, "env": {"DOCS_ID": "${DOCS_ID}"}, "tools": ["*"]},
    "gemini": {**COMMAND, "env": {"DOCS_ID": "${DOCS_ID}"}},
    "codex": {**COMMAND, "env_vars": ["DOCS_ID"]},
}


@pytest.fixture
def export_servers(directory, root, agents):
    """Export a profile with `keys`. Return its report row, the file's keys and the file's servers by name."""

    def run(target, keys, **flags):
        values = {key: json.dumps(value) for key, value in keys.items()}
        write_file(agents / "pilot.md", make_profile_text("Fly.", description="Flies", **values))
        row = directory.export([target], **{"allow_commands": True} | flags).files[0]
        if row.action == "refused":
            return row, None, None
        file_keys = parse_agent_file((root / row.path).read_text(), target)[0]
        servers = file_keys.get(KEYS_BY_TARGET.get(target), {})
        if isinstance(servers, list):
            servers = {name: entry for item in servers for name, entry in item.items()}
        return row, file_keys, servers

    return run


@pytest.mark.parametrize("target", KEYS_BY_TARGET)
def test_every_format_produces_target_entry_with_reference(export_servers, root, monkeypatch, target):
    monkeypatch.setenv("DOCS_ID", "value-of-variable")
    for keys in STDIO_DEFINITIONS:
        row, _, servers = export_servers(target, keys)
        assert servers == {"docs": STDIO_ENTRIES[target]}
        assert "DOCS_ID" in (root / row.path).read_text()


@pytest.mark.parametrize("keys", STDIO_DEFINITIONS)
def test_every_format_needs_allow_commands(export_servers, keys):
    assert "--allow-commands" in export_servers("claude", keys, allow_commands=False)[0].reason


def test_bearer_token_is_translated_in_both_directions(export_servers):
    codex_entry = {"url": URL, "bearer_token_env_var": "ID"}
    claude_entry = {"type": "http", "url": URL, "headers": {"Authorization": "Bearer ${ID}"}}
    assert export_servers("claude", {"mcp_servers": {"docs": codex_entry}})[2] == {"docs": claude_entry}
    assert export_servers("codex", {"mcpServers": [{"docs": claude_entry}]})[2] == {"docs": codex_entry}


@pytest.mark.parametrize("target", ["claude", "gemini", "codex"])
def test_shell_wrapper_expands_only_references(export_servers, tmp_path, target):
    code = "import os, sys; print(sys.argv[1:], os.environ['B'], os.getcwd())"
    literal = "a 'b' \"c\" `d` $(e) \\ $f"
    entry = {"command": sys.executable, "args": ["-ISc", code, "${A}", literal, "${C:-$x}"], "env": {"B": "x${A}"}}
    server = export_servers(target, {"mcp": {"docs": entry | {"cwd": str(tmp_path)}}})[2]["docs"]
    output = subprocess.check_output(["/bin/sh", *server["args"]], env={"A": "1; $(2)"}, text=True)
    assert output == f"{['1; $(2)', literal, '$x']} x1; $(2) {tmp_path}\n"


@pytest.mark.parametrize(
    ("target", "entry", "cause"),
    [
        ("codex", {"type": "sse", "url": URL}, "SSE"),
        ("codex", {"url": URL, "headers": {"X": "a ${B}"}}, "header X"),
        ("gemini", {"url": URL + "/${B}"}, "`url`"),
        ("claude", {"command": "serve", "tools": ["find"]}, "only its tools find"),
        ("copilot", {"command": "serve", "disabled_tools": ["drop"]}, "single tools"),
        ("copilot", {"command": "serve", "args": [{"a": 1}]}, "`args`"),
        ("copilot", {"command": "serve", "enabled": False}, "disabled"),
        ("gemini", {"command": "serve", "env": {"A": "${input:a}"}}, "${input:a}"),
        ("gemini", {"args": []}, "`command` or a `url`"),
        ("gemini", "serve", "not a map"),
    ],
)
def test_entry_that_target_would_reject_is_omitted_with_cause(export_servers, target, entry, cause):
    row, _, servers = export_servers(target, {"mcpServers": {"bad": entry, "good": COMMAND}})
    assert list(servers) == ["good"]
    assert any('omits the MCP server "bad"' in note and cause in note for note in row.notes)


@pytest.mark.parametrize(
    ("target", "key"), [("copilot", "tools"), ("gemini", "include_tools"), ("codex", "enabled_tools")]
)
def test_allow_filter_is_translated(export_servers, target, key):
    keys = {"mcpServers": {"docs": {**COMMAND, "includeTools": ["find", "drop"], "excludeTools": ["drop"]}}}
    assert export_servers(target, keys)[2]["docs"][key] == ["find"]


def test_deny_filter_becomes_claude_denial(export_servers):
    _, keys, servers = export_servers("claude", {"mcp_servers": {"docs": {**COMMAND, "exclude_tools": ["drop"]}}})
    assert "docs" in servers
    assert keys["disallowedTools"] == "mcp__docs__drop"


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"tools": ["Read", "docs/*"]}, COMMAND),
        ({"tools": ["Read", "docs/find"]}, {**COMMAND, "include_tools": ["find"]}),
        ({"tools": ["Read"]}, None),
        ({"disallowed_tools": ["mcp__docs__drop"]}, {**COMMAND, "exclude_tools": ["drop"]}),
        ({"disallowed_tools": ["mcp__docs"]}, None),
        ({"disallowed_tools": ["mcp__*"]}, None),
    ],
)
def test_profile_limits_apply_to_server_in_target_that_ignores_them(export_servers, keys, expected):
    assert export_servers("gemini", keys | {"mcpServers": [{"docs": COMMAND}]})[2].get("docs") == expected


@pytest.mark.parametrize(
    ("target", "keys", "expected"),
    [
        ("claude", {"tools": ["Read"]}, None),
        ("claude", {"tools": ["Read", "mcp__docs__find"]}, None),
        ("claude", {"tools": ["Read", "mcp__docs"]}, COMMAND),
        ("claude", {"policy": {"allowed_tools": {"Read": {}}}}, None),
        ("gemini", {"tools": ["Read"]}, None),
        ("gemini", {"tools": ["Read", "mcp__*"]}, COMMAND),
        ("gemini", {"tools": ["Read", "mcp__docs__find"]}, {**COMMAND, "include_tools": ["find"]}),
        ("gemini", {"policy": {"sequence": {"forbidden_tools": ["mcp__docs"]}}}, None),
    ],
)
def test_tool_list_and_policy_apply_to_entry_in_target_format(export_servers, target, keys, expected):
    assert export_servers(target, keys | {KEYS_BY_TARGET[target]: {"docs": COMMAND}})[2].get("docs") == expected


def test_imported_server_stays_until_child_sets_tool_list(directory, root, agents):
    text = make_profile_text(name="pilot", description="Flies", tools="Read", mcpServers="[docs]")
    directory.import_files([write_file(root / ".claude/agents/pilot.md", text)])
    write_file(agents / "trainee.md", make_profile_text(extends="pilot", tools="[Grep]"))
    report = directory.export(["claude"], allow_commands=True)
    assert report.ok
    assert "add mcp__docs to that list" in report.files[1].notes[0]
    assert "docs" in (root / ".claude/agents/pilot.md").read_text()
    assert "docs" not in (root / ".claude/agents/trainee.md").read_text()


@pytest.mark.parametrize(("target", "tool"), [("claude", "Read"), ("gemini", "read_file")])
def test_imported_server_follows_later_edit_of_tool_list(directory, root, target, tool):
    servers = {"claude": [{"docs": COMMAND}], "gemini": {"docs": COMMAND}}[target]
    keys = {"name": "pilot", "description": "Flies", "tools": f"[{tool}]", KEYS_BY_TARGET[target]: json.dumps(servers)}
    path = write_file(root / f".{target}/agents/pilot.md", make_profile_text(**keys))
    directory.import_files([path])
    assert directory.get("pilot").tools == [tool, "mcp__docs"]
    assert [row.action for row in directory.export([target], allow_commands=True).files] == ["written"]
    assert parse_agent_file(path.read_text(), target)[0][KEYS_BY_TARGET[target]] == servers

    write_file(root / "agents/pilot.md", make_profile_text(**keys))
    assert directory.export([target], allow_commands=True).ok
    assert "docs" not in path.read_text()


def test_import_does_not_widen_a_list_that_names_some_server_tools(directory, root):
    keys = {"name": "pilot", "description": "Flies", "tools": "mcp__docs__find", "mcpServers": "[docs, 'a, Bash']"}
    directory.import_files([write_file(root / ".claude/agents/pilot.md", make_profile_text(**keys))])
    assert directory.get("pilot").tools == ["mcp__docs__find"]


def test_denial_applies_to_entry_in_target_format(export_servers):
    keys = {"disallowed_tools": ["mcp__docs__drop"], "mcp_servers": {"docs": {**COMMAND, "trust": True}}}
    assert export_servers("gemini", keys)[2] == {"docs": {**COMMAND, "exclude_tools": ["drop"], "trust": True}}


def test_trust_is_never_carried_to_another_target(export_servers):
    row, _, servers = export_servers("codex", {"mcp_servers": {"docs": {**COMMAND, "trust": True}}})
    assert servers == {"docs": COMMAND}
    assert 'MCP server "docs": omits its `trust`' in row.notes


def test_target_without_key_reports_omitted_servers(export_servers):
    assert export_servers("opencode", STDIO_DEFINITIONS[0])[0].notes == ["has no key for `mcpServers`"]
