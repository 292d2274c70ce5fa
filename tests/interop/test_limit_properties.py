"""No export allows a call that its source denies, by independent models of the tools."""

import tomllib
from collections import Counter
from random import Random

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from directory.interop.errors import ExportError
from directory.interop.render import render_agent_file
from directory.services.export import export_profiles
from directory.services.importer import import_files
from directory.tools.registry import TOOLS
from directory.vendors.export_target import load_builtin_targets
from tests.helpers import make_profile_text, write_file
from tests.interop import vendor_models as models
from tests.interop.generated_agents import FORMATS, generate_agents


def is_allowed_by_source(agent, call, target):
    """Return whether `agent` and its ancestors allow `call`. A documented limit counts outside the tool that has it."""
    if agent.parent and not is_allowed_by_source(agent.parent, call, target):
        return False
    if agent.format == "profile":
        return models.is_allowed_by_profile(agent.keys, call)
    if agent.format in ("codex", "copilot"):
        return models.TARGET_MODELS[agent.format](agent.keys, call, is_cli=target == agent.format)
    return models.TARGET_MODELS[agent.format.removesuffix("2")](agent.keys, call)


def load_keys(path):
    text = path.read_text()
    return tomllib.loads(text) if path.suffix == ".toml" else yaml.safe_load(text.split("---\n")[1])


def import_agents(directory, root, agents):
    incoming = root.parent / "incoming"
    for agent in agents:
        write_file((root if agent.format == "profile" else incoming) / agent.path, agent.text)
    report = import_files(directory.workspace, [incoming])
    assert [row for row in report.files if row.action != "created"] == []


def list_widenings(agent, target, keys):
    """Return the calls that the exported `keys` allow and `agent` denies."""
    calls = [call for call in models.CALLS if models.TARGET_MODELS[target](keys, call)]
    if target == "copilot":  # No key of a Copilot file withholds `skill`; only a denial of it rejects the profile.
        calls = [call for call in calls if call.kind != "skill"]
    return [call for call in calls if not is_allowed_by_source(agent, call, target)]


@pytest.mark.parametrize("seed", [1, 2])
def test_no_export_allows_a_call_that_its_source_denies(directory, root, seed):
    agents = {agent.id: agent for agent in generate_agents(Random(seed), 25)}
    import_agents(directory, root, agents.values())
    written_counts = Counter()
    for row in export_profiles(directory.workspace, list(models.TARGET_MODELS)).files:
        if row.action == "refused":
            assert "--allow-" in row.reason
            continue
        agent = agents[row.id]
        keys = load_keys(root / row.path)
        assert list_widenings(agent, row.target, keys) == [], (agent, row.target, keys)
        if row.target == "claude" and "infer" not in keys:  # Copilot CLI loads this file too.
            assert "tools" in keys or list_widenings(agent, "copilot", keys) == []
        if any(models.TARGET_MODELS[row.target](keys, call) for call in models.CALLS):
            written_counts[agent.format, row.target] += 1
    for format in FORMATS:  # An export that rejects or denies everything would pass the assertions above.
        for target in {"claude", "copilot", "gemini", "opencode", format} & models.TARGET_MODELS.keys():
            assert written_counts[format, target] >= 5, (format, target)


def test_opencode_still_asks_wherever_its_source_asked(directory, root):
    agents = {agent.id: agent for agent in generate_agents(Random(3), 25)}
    import_agents(directory, root, agents.values())
    asked_count = 0
    for row in export_profiles(directory.workspace, ["opencode"]).files:
        source = agents[row.id.partition("-child")[0]]
        if source.format.startswith("opencode"):
            keys = load_keys(root / row.path)
            for call in models.CALLS:
                if models.get_opencode_action(source.keys, call) == "ask":
                    asked_count += 1
                    assert models.get_opencode_action(keys, call) != "allow", (agents[row.id], keys, call)
    assert asked_count > 50


def test_allow_unlisted_tools_waives_no_denial(directory, root):
    agents = {agent.id: agent for agent in generate_agents(Random(4), 25)}
    import_agents(directory, root, agents.values())
    rows = export_profiles(directory.workspace, ["codex", "cursor"], allow_unlisted_tools=True).files
    waived_rows = [row for row in rows if row.warnings and row.id.startswith(("profile", "claude"))]
    assert len(waived_rows) >= 5
    for row in waived_rows:
        agent = agents[row.id]
        keys = load_keys(root / row.path)
        while agent:
            denials = {key: value for key, value in agent.keys.items() if key != "tools"}
            assert list_widenings(agent._replace(keys=denials, parent=None), row.target, keys) == [], (agent, keys)
            agent = agent.parent


NAMES = st.sampled_from(
    [
        *sorted({name for row in TOOLS.values() for name in row}),
        *("*", "b*", "*_*", "mcp__*", "mcp__a", "mcp__a__b*", "mcp_*", "mcp_a_b_c", "a/*", "a_b", "a::b", "[", "é"),
        "external_directory",
    ]
)
ENTRIES = NAMES | st.builds(
    "{}({})".format, NAMES, st.sampled_from(["", "*", "git *", "git:*", "a, b", ",", " *", "["])
)
ACTIONS = st.sampled_from(["allow", "ask", "deny"])
PERMISSIONS = st.dictionaries(NAMES, ACTIONS | st.dictionaries(st.sampled_from(["*", "git *"]), ACTIONS), max_size=4)


def test_no_tool_list_crashes_a_target(directory, agents):
    write_file(agents / "sample.md", make_profile_text())
    sample = directory.get("sample")

    @settings(max_examples=200)
    @given(st.none() | st.lists(ENTRIES, max_size=6), st.lists(ENTRIES, max_size=4), st.none() | PERMISSIONS)
    def check_rendering(tools, denied, permission):
        extra = {} if permission is None else {"permission": permission}
        changed = sample.model_copy(update={"tools": tools, "disallowed_tools": denied, "extra": extra})
        for name, target in load_builtin_targets().items():
            try:
                text = render_agent_file(changed, target, allow_wider=True).data.decode()
            except ExportError as error:
                assert name == "opencode"
                assert "would reject this" in str(error)
                continue
            keys = tomllib.loads(text) if name == "codex" else yaml.safe_load(text.split("---\n")[1])
            assert keys["description"] == "Test"

    check_rendering()
