import hashlib
import os
import subprocess
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from queue import Queue
from types import SimpleNamespace

import pytest
from iii import InitOptions, InvocationError, register_worker

from directory import Directory
from tests.clients import reserve_closed_port
from tests.helpers import CLI_COMMAND, make_profile_text, wait_until, write_file
from tests.integrations.engine import FakeEngine

AGENTS_TRIGGER = "directory::agents::on-change"
PROMPTS_TRIGGER = "directory::system-prompts::on-change"


@pytest.fixture(scope="module")
def shared_root(tmp_path_factory):
    """Yield a project root, and redirect HOME, where the SDK writes files."""
    root_directory = tmp_path_factory.mktemp("iii")
    write_file(
        root_directory / "agents" / "base.md",
        make_profile_text("Base.", model="big", functions="[a::b]", skills="[tips, lost]"),
    )
    write_file(root_directory / "agents" / "child.md", make_profile_text("Child.", extends="base", since="2020-01-02"))
    write_file(root_directory / "agents" / "loop.md", make_profile_text("Mine.", extends="pool"))
    write_file(root_directory / "agents" / "pool.md", make_profile_text(extends="loop"))
    write_file(root_directory / "skills" / "tips" / "SKILL.md", "# Tips\n\nBe brief.\n")
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("III_", "DIRECTORY_"))]:
            patch.delenv(name)
        patch.setenv("HOME", str(root_directory / "user"))
        patch.setenv("DIRECTORY_HOME", str(root_directory / "home"))
        patch.setenv("no_proxy", "*")
        yield root_directory


@contextmanager
def start_worker(engine, *args):
    """Start `directory iii` as a process, and a second worker that calls it."""
    argv = [*CLI_COMMAND, "iii", "--engine", engine.url, "--wait", "30", *map(str, args)]
    with subprocess.Popen(argv, stderr=subprocess.PIPE, encoding="utf-8") as process:
        caller = register_worker(engine.url, InitOptions(otel={"enabled": False}, enable_metrics_reporting=False))
        try:
            assert process.stderr.readline().startswith("Serving")
            wait_until(lambda: len(engine.providers) == 4)

            def call(function, **payload):
                return caller.trigger({"function_id": f"directory::{function}", "payload": payload})

            yield SimpleNamespace(engine=engine, call=call, caller=caller, process=process)
        finally:
            caller.shutdown()
            caller._loop.close()
            process.terminate()
        assert process.wait(30) == 0
        assert "Traceback" not in process.stderr.read()


@pytest.fixture(scope="module")
def bus(shared_root):
    with FakeEngine() as engine, start_worker(engine, "--root", shared_root) as bus:
        yield bus


@contextmanager
def subscribe_to_trigger(bus, trigger_type):
    events = Queue()

    async def receive_event(event):
        events.put({name: value for name, value in event.items() if not name.startswith("_")})

    function = bus.caller.register_function("test::receive_event", receive_event)
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        binding = bus.caller.register_trigger(
            {"type": trigger_type, "function_id": "test::receive_event", "config": {}}
        )
    wait_until(lambda: any(bound.get("confirmed") for bound in list(bus.engine.bindings.values())))
    yield lambda: events.get(timeout=20)
    binding.unregister()
    function.unregister()
    wait_until(lambda: not bus.engine.bindings)


def test_caller_reads_and_updates_a_chain_and_receives_events(bus, shared_root):
    profile = bus.call("agents::get", id="child", unknown="ignored")
    assert profile["system_prompt"] == "Base.\n\nChild."
    assert profile["model"] == "big"
    assert profile["functions"] == ["a::b"]
    assert profile["logo"] is None
    assert profile["unknown_skills"] == ["lost"]
    assert profile["source"]["kind"] == "project"
    assert not {"raw", "hidden", "builtin", "inheritance_error"} & set(profile)
    text = bus.call("agents::get", id="base", raw=True)["raw"].replace("Base.", "New.")
    with subscribe_to_trigger(bus, AGENTS_TRIGGER) as get_next_event:
        written = bus.call("agents::update", id="base", content=text)
        assert written["id"] == "base"
        assert written["bytes"] == len(text)
        assert written["logo"] is None
        assert get_next_event() == {"op": "update", "name": "base", "change": "updated", "affected": ["child"]}
        assert bus.call("agents::get", id="child")["system_prompt"] == "New.\n\nChild."
        write_file(shared_root / "agents" / "outside.md", make_profile_text())
        assert get_next_event()["op"] == "external"
    assert set(bus.engine.paths) == {"/"}  # Telemetry would open /otel.


def test_moved_label_fires_the_releases_trigger(bus, shared_root):
    with subscribe_to_trigger(bus, "directory::releases::on-change") as get_next_event:
        with Directory(shared_root) as directory:
            directory.promote("production", ["child"])
        assert get_next_event() == {"op": "external", "name": "production", "change": "created", "affected": ["child"]}
    assert bus.call("agents::get", id="child@production")["system_prompt"].endswith("Child.")


def test_profile_prompt_and_skill_functions_return_upstream_shapes(bus):
    assert bus.call("agents::create", id="new", content=make_profile_text())["name"] == "Test"
    assert bus.call("agents::functions::add", id="new", functions=["x::y", "z::z"])["added"] == ["x::y", "z::z"]
    assert bus.call("agents::functions::remove", id="new", functions=["z::z"])["functions"] == ["x::y"]
    rows = {row["id"]: row for row in bus.call("agents::list")["agents"]}
    assert rows["new"]["function_count"] == 1
    assert rows["new"]["skill_count"] is None
    assert rows["iii"]["builtin"] is True
    assert rows["iii"]["modified_at"] == ""
    assert bus.call("agents::delete", id="new")["id"] == "new"
    with subscribe_to_trigger(bus, PROMPTS_TRIGGER) as get_next_event:
        bus.call("system-prompts::create", name="tone", content="One.")
        bus.call("system-prompts::update", name="tone", content="Two.")
        assert bus.call("system-prompts::get", name="tone")["body"] == "Two."
        assert [row["name"] for row in bus.call("system-prompts::list")["prompts"]] == ["agent", "ask", "tone"]
        assert bus.call("system-prompts::delete", name="tone")["name"] == "tone"
        assert [get_next_event()["op"] for _ in range(3)] == ["create", "update", "delete"]
    assert [row["id"] for row in bus.call("skills::list")["skills"]] == ["tips/index"]
    skill = bus.call("skills::get", id="tips")
    assert skill["id"] == "tips"
    assert skill["title"] == "Tips"
    assert skill["body"] == "# Tips\n\nBe brief."


def test_get_is_fail_soft(bus):
    profile = bus.call("agents::get", id="loop")
    assert profile["system_prompt"] == "Mine."
    assert profile["inheritance_error"].startswith("D415 invalid_input:")
    assert "loop → pool → loop" in profile["inheritance_error"]


@pytest.mark.parametrize(
    ("function", "payload", "expected_prefix"),
    [
        (
            "agents::get",
            {"id": "bass"},
            'D410 not_found: agent profile "bass" does not exist. Did you mean: base. '
            "Next: call directory::agents::list to",
        ),
        ("agents::get", {}, "D411 invalid_input: id: is missing"),
        ("agents::create", {"id": "base", "content": make_profile_text()}, "D414 invalid_input:"),
        ("agents::functions::add", {"id": "base"}, "D416 invalid_input:"),
        ("agents::functions::remove", {"id": "base", "functions": ["a b"]}, "D416 invalid_input:"),
        ("system-prompts::get", {"name": "none"}, "D210 not_found:"),
        ("system-prompts::create", {"name": "bad", "content": "---\na: [\n---\nText."}, "D213 invalid_input:"),
        ("system-prompts::delete", {"name": "ask"}, "D214 invalid_input:"),
    ],
)
def test_error_strings_have_upstream_format(bus, function, payload, expected_prefix):
    with pytest.raises(InvocationError) as raised:
        bus.call(function, **payload)
    assert raised.value.message.startswith(expected_prefix)


def test_rejected_worker_exits_and_takes_no_subscribers(bus):
    before = dict(bus.engine.providers)
    second = subprocess.run(
        [*CLI_COMMAND, "iii", "--engine", bus.engine.url], capture_output=True, text=True, timeout=60
    )
    assert second.returncode == 2
    assert "owns directory::agents::list in the namespace default" in second.stderr
    assert len(second.stderr.splitlines()) == 1
    assert bus.engine.providers == before


def test_absent_engine_exits_with_status_3(shared_root):
    with reserve_closed_port() as url:
        argv = [*CLI_COMMAND, "iii", "--engine", url.replace("http", "ws"), "--wait", "0.2"]
        result = subprocess.run(argv, capture_output=True, text=True, timeout=60)
    assert result.returncode == 3
    assert len(result.stderr.splitlines()) == 1
    assert "no iii engine responded" in result.stderr


def test_non_websocket_url_is_rejected(cli):
    assert "not a ws://" in cli("iii", "--engine", "http://127.0.0.1:1").stderr


def test_read_only_remote_worker_sends_reset_after_reconnect(shared_root, server, agents):
    with FakeEngine() as engine, start_worker(engine, "--url", server.url, "--read-only") as bus:
        assert {id.rpartition("::")[2] for id in engine.functions} == {"list", "get", "on-change"}
        with subscribe_to_trigger(bus, AGENTS_TRIGGER) as get_next_event:
            engine.rejects_connections = True
            engine.providers[AGENTS_TRIGGER].close()
            assert bus.process.stderr.readline().startswith("Disconnected")
            write_file(agents / "missed.md", make_profile_text("Missed."))
            assert server.http.get("/v1/agents/missed").status_code == 200
            attempts = len(engine.paths)
            wait_until(lambda: len(engine.paths) > attempts + 1)
            engine.rejects_connections = False
            assert get_next_event() == {"op": "external", "name": "", "reset": True}
            assert bus.call("agents::get", id="missed")["system_prompt"] == "Missed."
            write_file(agents / "next.md", make_profile_text())
            assert get_next_event()["name"] == "next"


@pytest.fixture(scope="module")
def observed_bus(shared_root, tmp_path_factory):
    root = tmp_path_factory.mktemp("observed")
    option = "[{key: depth, label: Depth, choices: [{value: 3, label: Deep}, {label: Default}]}]"
    policy = '{allow: ["state::*"], deny: ["shell::*"]}'
    write_file(
        root / "agents/base.md", make_profile_text(functions_policy=policy, skills_index="false", options=option)
    )
    write_file(root / "agents/child.md", make_profile_text(extends="base", functions_policy='{deny: ["http::*"]}'))
    write_file(root / "skills/pdf/SKILL.md", "---\ndescription: Reads Forms\ndisable-model-invocation: true\n---\nPDF.")
    write_file(root / "skills/pdf/agents/helper.md", "Not a skill.")
    write_file(root / "skills/web/fetch.md", "Fetch.")
    with FakeEngine(["observe.v1"]) as engine, start_worker(engine, "--root", root) as bus:
        bus.root = root
        yield bus


def compute_sha256(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def test_get_serves_the_function_policy_and_skills_index_at_the_top_level(observed_bus):
    child = observed_bus.call("agents::get", id="child")
    assert child["functions_policy"] == {"allow": ["state::*"], "deny": ["shell::*", "http::*"]}
    assert child["skills_index"] is False
    assert child["sha256"] == compute_sha256(observed_bus.root / "agents/child.md")
    assert not {"functions_policy", "skills_index", "options", "raw"} & set(observed_bus.call("agents::get", id="iii"))


def test_options_are_served_as_text_and_never_inherited(observed_bus):
    choices = [{"value": "3", "label": "Deep"}, {"value": "", "label": "Default"}]
    expected = [{"key": "depth", "label": "Depth", "choices": choices}]
    assert observed_bus.call("agents::get", id="base")["options"] == expected
    assert "options" not in observed_bus.call("agents::get", id="child")


def test_one_of_eight_writers_with_the_same_expected_sha256_wins(observed_bus):
    path = observed_bus.root / "agents/raced.md"
    expected_sha256 = observed_bus.call("agents::create", id="raced", content=make_profile_text())["sha256"]

    def update(index):
        try:
            content = make_profile_text(f"Writer {index}.")
            return observed_bus.call("agents::update", id="raced", content=content, expected_sha256=expected_sha256)
        except InvocationError as error:
            return error.message

    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(update, range(8)))
    assert [result["sha256"] for result in results if isinstance(result, dict)] == [compute_sha256(path)]
    for message in (result for result in results if isinstance(result, str)):
        assert message.startswith("D417 conflict:")
        assert compute_sha256(path) in message


def test_unchanged_is_a_boolean(observed_bus):
    observed_bus.call("agents::create", id="listed", content=make_profile_text(functions="[a::a]"))
    changed = observed_bus.call("agents::functions::add", id="listed", functions=["a::a", "b::b"])
    assert "unchanged" not in changed
    assert changed["sha256"] == compute_sha256(observed_bus.root / "agents/listed.md")
    assert observed_bus.call("agents::functions::add", id="listed", functions=["a::a"])["unchanged"] is True


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({}, {"pdf/index": True, "web/fetch": False}),
        ({"search": "forms"}, {"pdf/index": True}),
        ({"prefix": "web/"}, {"web/fetch": False}),
    ],
)
def test_skills_are_filtered_and_marked(observed_bus, filters, expected):
    rows = observed_bus.call("skills::list", **filters)["skills"]
    assert {row["id"]: row["disable_model_invocation"] for row in rows} == expected


@pytest.mark.parametrize("id", ["iii://pdf", "pdf.md", "pdf/SKILL.md", "iii://pdf/index.md"])
def test_skill_is_read_by_uri_or_file_name(observed_bus, id):
    assert observed_bus.call("skills::get", id=id)["body"] == "PDF."


def test_observers_get_a_change_to_a_skill(observed_bus):
    write_file(observed_bus.root / "skills/web/fetch.md", "Fetch, then summarize.")
    item = observed_bus.engine.observed.get(timeout=20)
    while item["function_id"] != "directory::skills::on-change":
        item = observed_bus.engine.observed.get(timeout=20)
    assert "iii" in item["output"].pop("affected")
    assert item["output"] == {"op": "external", "name": "web/fetch", "change": "updated"}
