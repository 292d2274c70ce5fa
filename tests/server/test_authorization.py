"""Every operation and route, with every scope. A new operation needs one row in `REQUIRED_SCOPES`."""

import re
from types import SimpleNamespace

import pytest

from directory import Directory
from directory.api import OPERATIONS
from directory.authorization import GRANTABLE_SCOPES, Principal, RequestContext, RequestContextManager, expand_scopes
from directory.errors import ForbiddenError
from directory.integrations.mcp.tools import TOOLS
from directory.server.named_tokens import create_token
from directory.server.openapi import build_openapi_document
from tests.helpers import TOKEN, make_http_client, start_server

REQUIRED_SCOPES = {
    "add_functions": "write",
    "apply_proposal": "write",
    "at_ref": "read",
    "cancel_eval": "run",
    "cancel_run": "run",
    "list_cases_history": "read",
    "check_impact": "read",
    "choices": "read",
    "commits": "read",
    "create": "write",
    "create_proposal": "propose",
    "create_system_prompt": "write",
    "delete": "write",
    "delete_case": "write",
    "delete_system_prompt": "write",
    "draft": "read",
    "find_successor": "read",
    "follow_run": "run",
    "get": "read",
    "get_eval": "run",
    "get_forge_status": "read",
    "get_git_state": "read",
    "get_proposal": "read",
    "get_run": "run",
    "get_run_task": "run",
    "get_skill": "read",
    "get_skill_file": "read",
    "get_system_prompt": "read",
    "git_history": "read",
    "history": "read",
    "list": "read",
    "list_audit_records": "write",
    "list_bundles": "read",
    "list_cases": "read",
    "list_harnesses": "run",
    "list_proposals": "read",
    "list_releases": "read",
    "list_runs": "run",
    "list_skill_files": "read",
    "list_skills": "read",
    "list_system_prompts": "read",
    "outline": "read",
    "parents": "read",
    "past_version": "read",
    "patch": "write",
    "patch_system_prompt": "write",
    "plan_run": "run",
    "plan_section_edit": "read",
    "preview": "read",
    "preview_promotion": "read",
    "preview_system_prompt": "read",
    "promote": "release",
    "prompt": "read",
    "prune_releases": "release",
    "prune_runs": "run",
    "refs": "read",
    "reject_proposal": "write",
    "release_log": "read",
    "removal": "read",
    "remove_functions": "write",
    "remove_release": "release",
    "rename": "write",
    "rename_system_prompt": "write",
    "render_profile": "read",
    "rescan_harnesses": "run",
    "restore": "write",
    "restore_cases": "write",
    "restore_skill": "write",
    "restore_system_prompt": "write",
    "resume_harness": "run",
    "rollback": "release",
    "preview_case": "propose",
    "save_case": "write",
    "list_skill_history": "read",
    "get_skill_source": "read",
    "source": "read",
    "submit_eval": "run",
    "submit_run": "run",
    "suspend_harness": "run",
    "system_prompt_history": "read",
    "system_prompt_source": "read",
    "update": "write",
    "update_cases": "write",
    "update_proposal": "propose",
    "update_skill": "write",
    "update_system_prompt": "write",
    "withdraw_proposal": "propose",
}
"""The least scope that the operator must grant for each operation. It is stated here, not read from the code."""

OTHER_ROUTES = {"/v1/events": "read", "/metrics": "read", "/openapi.json": "read", "/v1/access": None, "/healthz": None}

PERMITTED_SCOPES_BY_CALLER = {
    "read": {"read"},
    "propose": {"read", "propose"},
    "write": {"read", "propose", "write"},
    "release": {"read", "release"},
    "run": {"read", "run"},
    "operator": set(GRANTABLE_SCOPES),
    "reader": {"read"},
    "anonymous": set(),
    "unknown": set(),
}
MCP_HEADERS = {"accept": "application/json, text/event-stream"}


@pytest.fixture(scope="module")
def shared_server(tmp_path_factory):
    """Serve an empty project. `clients` has an HTTP client for each caller."""
    root = tmp_path_factory.mktemp("project")
    home = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DIRECTORY_STATE", str(tmp_path_factory.mktemp("state")))
        tokens = {scope: create_token(home, scope, [scope]) for scope in GRANTABLE_SCOPES}
        tokens |= {"operator": TOKEN, "reader": "read-token", "anonymous": None, "unknown": "adt_unknown"}
        directory = Directory(root, home=home)
        assert directory.workspace.runner  # It reads DIRECTORY_STATE when it is created.
        with start_server(directory, read_token="read-token", allow_runs=True, allow_mcp_writes=True) as server:
            clients = {caller: make_http_client(server.url, token) for caller, token in tokens.items()}
            yield SimpleNamespace(clients=clients, directory=directory)
            for client in clients.values():
                client.close()


def get_expected_denial(caller, required_scope):
    """Return the status with which `caller` is denied, or None if it is permitted."""
    if required_scope is None or required_scope in PERMITTED_SCOPES_BY_CALLER[caller]:
        return None
    return 401 if caller in ("anonymous", "unknown") else 403


def get_denial(response):
    return response.status_code if response.status_code in (401, 403) else None


def test_table_lists_every_operation_and_route():
    assert REQUIRED_SCOPES.keys() == OPERATIONS.keys()
    operation_paths = {operation.path.replace(":path", "") for operation in OPERATIONS.values()}
    assert build_openapi_document()["paths"].keys() - operation_paths == OTHER_ROUTES.keys()


@pytest.mark.parametrize("name", OPERATIONS)
def test_route_requires_its_scope(shared_server, name):
    operation = OPERATIONS[name]
    # Authorization precedes validation, so a permitted request may fail with 404 or 422.
    path = re.sub(r"\{.*?\}", "missing", operation.path.replace("{kind}", "agents"))
    for caller, client in shared_server.clients.items():
        response = client.request(operation.method, path)
        assert response.status_code < 500, caller
        assert get_denial(response) == get_expected_denial(caller, REQUIRED_SCOPES[name]), caller


@pytest.mark.parametrize("name", OPERATIONS)
def test_method_requires_its_scope_without_the_server(directory, monkeypatch, name):
    monkeypatch.setattr(OPERATIONS[name], "bind_arguments", lambda args, kwargs: {})
    denied_scopes = [scope for scope in GRANTABLE_SCOPES if get_expected_denial(scope, REQUIRED_SCOPES[name])]
    for granted_scopes in [[], *[[scope] for scope in denied_scopes]]:
        context = RequestContext(Principal("token", "test"), expand_scopes(granted_scopes, allow_runs=True))
        with RequestContextManager(context), pytest.raises(ForbiddenError):
            getattr(directory, name)()


@pytest.mark.parametrize("path", OTHER_ROUTES)
def test_other_route_requires_its_scope(shared_server, path):
    for caller, client in shared_server.clients.items():
        with client.stream("GET", path) as response:
            assert response.status_code == (get_expected_denial(caller, OTHER_ROUTES[path]) or 200), caller


@pytest.mark.parametrize("path", ["/v1/agents/iii", "/v1/agents/iii/prompt"])
def test_cached_read_requires_its_scope(shared_server, path):
    for caller, client in [*shared_server.clients.items()] * 2:
        assert client.get(path).status_code == (get_expected_denial(caller, "read") or 200), caller


def open_mcp_session(client):
    """Return the headers for the requests of a new session."""
    parameters = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    response = send_mcp_request(client, MCP_HEADERS, "initialize", parameters)
    headers = MCP_HEADERS | {"mcp-session-id": response.headers["mcp-session-id"]}
    client.post("/mcp", headers=headers, json={"jsonrpc": "2.0", "method": "notifications/initialized"})
    return headers


def send_mcp_request(client, headers, method, parameters):
    return client.post(
        "/mcp", headers=headers, json={"jsonrpc": "2.0", "id": 1, "method": method, "params": parameters}
    )


@pytest.mark.parametrize("caller", PERMITTED_SCOPES_BY_CALLER)
def test_mcp_tools_require_their_scope(shared_server, caller):
    client = shared_server.clients[caller]
    if get_expected_denial(caller, "read"):
        assert send_mcp_request(client, MCP_HEADERS, "tools/list", {}).status_code == 401
        return
    headers = open_mcp_session(client)
    listing = send_mcp_request(client, headers, "tools/list", {}).text
    for name, tool in TOOLS.items():
        # A tool may need more than its operation: the source and the history are offered with the write tools.
        required_scopes = {tool.access, REQUIRED_SCOPES[tool.operation.name]}
        is_permitted = required_scopes <= PERMITTED_SCOPES_BY_CALLER[caller]
        assert (f'"name":"{name}"' in listing) == is_permitted, name
        result = send_mcp_request(client, headers, "tools/call", {"name": name, "arguments": {"unknown": 1}}).text
        assert ("D411" if is_permitted else "D403") in result, name


def test_mcp_session_does_not_grant_its_creators_scopes(shared_server):
    headers = open_mcp_session(shared_server.clients["write"])
    call = {"name": "delete_agent", "arguments": {"id": "missing"}}
    assert "D403" in send_mcp_request(shared_server.clients["read"], headers, "tools/call", call).text
    denial = shared_server.directory.list_audit_records(limit=1).records[0]
    assert (denial.principal, denial.action, denial.outcome) == ("read", "delete", "denied")


@pytest.mark.parametrize("path", ["/v1/runs", "/v1/runs/plan"])
def test_only_the_operator_approves_tools(shared_server, path):
    request = {"agent": "iii-minimal", "task": "Hi", "harness": "echo", "approve": True}
    response = shared_server.clients["run"].post(path, json=request)
    assert response.status_code == 403
    assert response.json()["error"]["details"] == {"scope": "approve"}
    assert shared_server.clients["run"].post(path, json=request | {"approve": False}).is_success
    assert shared_server.clients["operator"].post(path, json=request).is_success


def test_only_the_operator_approves_tools_over_mcp(shared_server):
    client = shared_server.clients["run"]
    arguments = {"agent": "iii-minimal", "task": "Hi", "harness": "echo", "approve": True}
    call = {"name": "submit_run", "arguments": arguments}
    assert "only the operator" in send_mcp_request(client, open_mcp_session(client), "tools/call", call).text


def test_authorization_precedes_validation_on_an_open_server(server):
    with make_http_client(server.url, None) as http:
        assert http.get("/v1/editor/agents/iii/successor").status_code == 401


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/v1/runs/prune", {"older_than_days": False}),
        ("/v1/runs/prune", {"keep": "1"}),
        ("/v1/runs/plan", {"agent": "iii", "harness": "echo", "approve": "yes"}),
    ],
)
def test_json_scalars_are_not_coerced(shared_server, path, body):
    assert shared_server.clients["operator"].post(path, json=body).status_code == 422
