import asyncio
import json
import os
import sys
from contextlib import AsyncExitStack, asynccontextmanager

import httpx2
import pytest
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from directory import Directory, Event
from directory.integrations.mcp.server import ProfileServer
from tests.helpers import CLI_COMMAND, TOKEN, make_profile_text, start_server, start_server_process, write_file

READ_TOOL_NAMES = {
    "list_agents",
    "get_agent",
    "get_prompt",
    "list_skills",
    "get_skill",
    "list_skill_files",
    "get_skill_file",
}
PROTOCOL_VERSIONS = pytest.mark.parametrize(("mode", "protocol"), [("auto", "2026-07-28"), ("legacy", "2025-11-25")])

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(autouse=True)
def write_profiles(agents):
    write_file(
        agents / "base.md",
        make_profile_text("Review {{language}}.", variables="{language: Python}", description="Reviews."),
    )
    write_file(agents / "child.md", make_profile_text("Be kind.", extends="base"))


def make_stdio_transport(*args):
    return StdioServerParameters(
        command=CLI_COMMAND[0], args=[*CLI_COMMAND[1:], "mcp", *map(str, args)], env=dict(os.environ)
    )


@asynccontextmanager
async def open_http_transport(url, token=None):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    async with (
        httpx2.AsyncClient(headers=headers, trust_env=False, verify=False, timeout=30) as http,
        streamable_http_client(f"{url}/mcp", http_client=http) as streams,
    ):
        yield streams


async def get_prompt_text(client, name, **arguments):
    return (await client.get_prompt(name, arguments)).messages[0].content.text


async def list_tool_names(client):
    return {tool.name for tool in (await client.list_tools()).tools}


@asynccontextmanager
async def connect_with_notifications(transport, mode):
    """Yield a client, and a function that waits for both list-changed notifications."""
    notifications = asyncio.Queue()
    async with AsyncExitStack() as stack:
        client = await stack.enter_async_context(Client(transport, mode=mode, message_handler=notifications.put))
        if mode == "auto":
            await stack.enter_async_context(client.listen(prompts_list_changed=True, resources_list_changed=True))

        async def wait_for_list_changes():
            pending_methods = {"notifications/prompts/list_changed", "notifications/resources/list_changed"}
            async with asyncio.timeout(20):
                while pending_methods:
                    pending_methods.discard((await notifications.get()).method)

        yield client, wait_for_list_changes


@PROTOCOL_VERSIONS
@pytest.mark.parametrize("transport", ["stdio", "http"])
async def test_sdk_client_reads_prompts_and_receives_notifications(server, root, agents, transport, mode, protocol):
    connection = make_stdio_transport("--root", root) if transport == "stdio" else open_http_transport(server.url)
    async with connect_with_notifications(connection, mode) as (client, wait_for_list_changes):
        assert client.protocol_version == protocol
        assert client.server_capabilities.prompts.list_changed
        prompts = {prompt.name: prompt for prompt in (await client.list_prompts()).prompts}
        assert [argument.name for argument in prompts["child"].arguments] == ["language", "mode"]
        assert await get_prompt_text(client, "child", language="Go") == "Review Go.\n\nBe kind."
        assert "directory://agents/child" in [resource.uri for resource in (await client.list_resources()).resources]
        assert await list_tool_names(client) == READ_TOOL_NAMES
        write_file(agents / "base.md", make_profile_text("Test {{what}}.", variables="{what: it}"))
        await wait_for_list_changes()
        prompts = {prompt.name: prompt for prompt in (await client.list_prompts()).prompts}
        assert [argument.name for argument in prompts["child"].arguments] == ["what", "mode"]
        assert (await client.read_resource("directory://agents/child")).contents[0].text == "Test it.\n\nBe kind."


async def test_root_created_later_is_served_and_notified(tmp_path):
    async with connect_with_notifications(make_stdio_transport("--root", tmp_path / "later"), "auto") as (
        client,
        wait_for_list_changes,
    ):
        with pytest.raises(MCPError, match=r"^D503"):
            await client.list_prompts()
        write_file(tmp_path / "later" / "agents" / "a.md", make_profile_text("Here."))
        await wait_for_list_changes()
        assert await get_prompt_text(client, "a") == "Here."


async def test_stdio_with_url_forwards_writes_and_runs(root, agents, monkeypatch):
    monkeypatch.setenv("DIRECTORY_TOKEN", TOKEN)
    with start_server(Directory(root), allow_runs=True) as server:
        async with connect_with_notifications(
            make_stdio_transport("--url", server.url, "--allow-writes", "--allow-runs"), "legacy"
        ) as (client, wait_for_list_changes):
            await client.call_tool("patch_agent", {"id": "child", "body": "Be brief."})
            await wait_for_list_changes()
            run = await client.call_tool("submit_run", {"agent": "child", "task": "Go.", "harness": "echo"})
            finished_run = await client.call_tool("get_run", {"id": run.structured_content["id"], "wait": 20})
    assert "Review Python.\n\nBe brief." in finished_run.structured_content["result"]


async def test_hidden_profile_is_unlisted_and_accepts_arguments(directory, agents):
    write_file(agents / "odd.md", make_profile_text("{{mode}} {{x}}", variables="{mode: calm, x: y}", hidden="true"))
    async with Client(ProfileServer(directory, ["read"])) as client:
        assert "odd" not in [prompt.name for prompt in (await client.list_prompts()).prompts]
        expected = directory.prompt("odd", mode="ask", variables={"mode": "loud"})
        assert await get_prompt_text(client, "odd", **{"mode": "ask", "var.mode": "loud", "x": ""}) == expected
        for arguments in ({"mode": "other"}, {"typo": "1"}):
            with pytest.raises(MCPError, match=r"^D411"):
                await get_prompt_text(client, "odd", **arguments)


async def test_broken_chain_is_never_served_as_a_prompt(directory, agents):
    write_file(agents / "base.md", "no frontmatter")
    async with Client(ProfileServer(directory, ["read"])) as client:
        error_codes = {prompt.name: prompt.description[:4] for prompt in (await client.list_prompts()).prompts}
        assert error_codes["base"] == "D417"
        assert error_codes["child"] == "D415"
        for request in (client.get_prompt("child"), client.read_resource("directory://agents/child")):
            with pytest.raises(MCPError, match=r"^D415"):
                await request
        error_result = await client.call_tool("get_prompt", {"id": "child"})
        assert error_result.is_error
        assert error_result.content[0].text.startswith("D415")
        assert (await client.call_tool("get_agent", {"id": "child"})).structured_content["inheritance_error"]
        assert (await client.read_resource("directory://agents/base/source")).contents[0].text == "no frontmatter"
        with pytest.raises(MCPError, match=r"^D410"):
            await client.read_resource("file:///base")


async def test_read_tools_paginate_and_validate_arguments(directory, agents):
    for n in range(120):
        write_file(agents / f"many-{n:03}.md", make_profile_text())
    async with Client(ProfileServer(directory, ["read"])) as client:
        first_page = json.loads((await client.call_tool("list_agents")).content[0].text)
        second_page = (await client.call_tool("list_agents", {"after": first_page["next"]})).structured_content
        assert len(first_page["agents"]) == 100
        assert len(second_page["agents"]) == 24
        assert first_page["agents"][0] == {"id": "base", "name": "Test", "description": "Reviews.", "extends": None}
        result = await client.call_tool("get_prompt", {"id": "base", "variables": {"language": "C"}})
        assert result.content[0].text == "Review C."
        assert "get takes id" in (await client.call_tool("get_agent", {"name": "base"})).content[0].text
        for name in ("delete_agent", "submit_run"):
            with pytest.raises(MCPError, match="Unknown tool"):
                await client.call_tool(name, {"id": "base"})
    assert (agents / "base.md").exists()


async def test_get_prompt_requires_id(directory):
    async with Client(ProfileServer(directory, ["read"])) as client:
        tool = next(tool for tool in (await client.list_tools()).tools if tool.name == "get_prompt")
        assert tool.input_schema["required"] == ["id"]
        result = await client.call_tool("get_prompt", {})
        assert result.is_error
        assert "`id` is required" in result.content[0].text


async def test_reset_notifies_each_subscribed_resource(directory):
    uri = "directory://agents/child"
    server = ProfileServer(directory, ["read"])
    publisher_task = asyncio.create_task(server.publish_notifications())
    async with Client(server) as client, client.listen(resource_subscriptions=[uri]) as changes:
        server.record_change(Event(event="reset", cursor="0"))
        assert (await asyncio.wait_for(anext(aiter(changes)), 20)).uri == uri
    publisher_task.cancel()


@pytest.mark.parametrize("uri", ["directory://agents/child", "directory://agents/Child/source"])
async def test_base_change_notifies_descendant_resource(server, agents, uri):
    async with (
        Client(open_http_transport(server.url)) as client,
        client.listen(resource_subscriptions=[uri]) as changes,
    ):
        await client.list_resources()
        write_file(agents / "base.md", make_profile_text("New."))
        assert (await asyncio.wait_for(anext(aiter(changes)), 20)).uri == uri


async def test_rollback_notifies_resource_at_label(server, directory):
    uri = "directory://agents/child@production"
    directory.promote("production", ["child"])
    directory.patch("base", body="New.")
    directory.promote("production", ["child"])
    async with Client(open_http_transport(server.url)) as client:
        assert "New." in (await client.read_resource(uri)).contents[0].text
        async with client.listen(resource_subscriptions=[uri]) as changes:
            directory.rollback("production")
            assert (await asyncio.wait_for(anext(aiter(changes)), 20)).uri == uri
        assert "New." not in (await client.read_resource(uri)).contents[0].text


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_http_write_and_run_tools_require_option_and_write_token(root, agents, mode):
    with start_server(Directory(root), read_token="reader", allow_runs=True) as server:
        server.app.mcp.allow_writes = True
        async with Client(open_http_transport(server.url, "reader"), mode=mode) as client:
            assert await list_tool_names(client) == READ_TOOL_NAMES
            for name, arguments in [("delete_agent", {"id": "child"}), ("submit_run", {"agent": "base", "task": "x"})]:
                assert (await client.call_tool(name, arguments)).content[0].text.startswith("D403")
        async with Client(open_http_transport(server.url, TOKEN), mode=mode) as client:
            assert {"delete_agent", "submit_run"} < await list_tool_names(client)
            await client.call_tool("delete_agent", {"id": "child"})
        assert not (agents / "child.md").exists()


async def test_write_token_alone_enables_no_more_tools(server):
    async with Client(open_http_transport(server.url, TOKEN)) as client:
        assert await list_tool_names(client) == READ_TOOL_NAMES


async def test_ended_session_is_unsubscribed(directory):
    server = ProfileServer(directory, ["read"])
    async with Client(server, mode="legacy") as client:
        await client.list_tools()
        assert len(server._bus._listeners) == 1
    assert not server._bus._listeners


def test_mcp_endpoint_enforces_token_host_and_origin(root):
    with start_server(Directory(root), read_token="reader") as server:
        for headers, status in [
            ({"Authorization": ""}, 401),
            ({"Host": "a.test"}, 403),
            ({"Origin": "http://a.test"}, 403),
        ]:
            assert server.http.post("/mcp", json={}, headers=headers).status_code == status


@pytest.mark.parametrize("extra", ["mcp", "iii"])
def test_missing_extra_error_names_the_install_command(cli, server, monkeypatch, extra):
    monkeypatch.setitem(sys.modules, extra, None)
    result = cli(extra)
    assert result.exit_code == 2
    assert f"pip install 'agent-directory[{extra}]'" in result.stderr
    if extra == "mcp":
        assert "agent-directory[mcp]" in server.http.post("/mcp", json={}).json()["error"]["message"]


def test_server_shuts_down_cleanly_with_open_streams(root):
    accept = {"Accept": "application/json, text/event-stream"}
    initialize_params = {
        "protocolVersion": "2025-11-25",
        "capabilities": {},
        "clientInfo": {"name": "test", "version": "1"},
    }
    with start_server_process("--root", root, "--allow-mcp-writes") as server:

        def post_message(headers, **message):
            return server.http.post("/mcp", json={"jsonrpc": "2.0", **message}, headers=headers)

        session = post_message(accept, id=1, method="initialize", params=initialize_params).headers["mcp-session-id"]
        headers = accept | {"Mcp-Session-Id": session}
        post_message(headers, method="notifications/initialized")
        assert "delete_agent" in post_message(headers, id=2, method="tools/list").text
        with server.http.stream("GET", "/mcp", headers=headers) as stream:
            server.process.terminate()
            stream.read()  # It would raise if the stream were aborted and not closed.
        assert server.process.stderr.read() == ""


@pytest.mark.parametrize(("mode", "expected_code"), [("auto", -32602), ("legacy", -32002)])
async def test_missing_resource_has_the_error_code_of_the_protocol_version(directory, mode, expected_code):
    async with Client(ProfileServer(directory, ["read"]), mode=mode) as client:
        with pytest.raises(MCPError) as raised:
            await client.read_resource("directory://agents/absent")
    assert raised.value.code == expected_code


@pytest.mark.parametrize("method", ["list_prompts", "list_resources", "list_resource_templates", "list_tools"])
async def test_invalid_cursor_is_an_error(directory, method):
    async with Client(ProfileServer(directory, ["read"])) as client:
        with pytest.raises(MCPError) as raised:
            await getattr(client, method)(cursor="made-up")
    assert raised.value.code == -32602
