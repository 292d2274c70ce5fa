import errno
import json
import shutil

import pytest
from prometheus_client.parser import text_string_to_metric_families

from directory import Directory, StorageError
from directory.api import OPERATIONS
from directory.server.responses import get_http_status
from tests.helpers import make_profile_text, start_server, write_file


def assert_error(response, status, code):
    error = response.json()["error"]
    assert response.status_code == status
    assert error["code"] == code
    assert error["message"].startswith(code)


@pytest.mark.parametrize("suffix", ["", "?raw=true", "/prompt", "/prompt?mode=ask"])
def test_etag_matches_until_response_changes(server, agents, suffix):
    write_file(agents / "a.md", make_profile_text("One"))
    write_file(agents / "b.md", make_profile_text(extends="a"))
    headers = {"If-None-Match": server.http.get(f"/v1/agents/b{suffix}").headers["etag"]}
    write_file(agents / "b.md", make_profile_text(extends="a"))
    assert server.http.get(f"/v1/agents/b{suffix}", headers=headers).status_code == 304
    write_file(agents / "a.md", make_profile_text("Two"))
    assert "Two" in server.http.get(f"/v1/agents/b{suffix}", headers=headers).text


def test_replicas_have_equal_etags(server, root, tmp_path):
    write_file(root / "agents/bad.md", "no frontmatter")
    write_file(root / "agents/a.md", make_profile_text(extends="bad", extend="x"))
    replica_root = shutil.copytree(root, tmp_path / "copy", copy_function=shutil.copy)
    with start_server(Directory(replica_root)) as replica:
        for path in ("/v1/agents/a", "/v1/agents/bad/source", "/v1/agents/iii/prompt", "/v1/system-prompts/ask"):
            assert replica.http.get(path).headers["etag"] == server.http.get(path).headers["etag"]


def test_if_match_ignores_changes_to_ancestors(server, agents):
    write_file(agents / "a.md", make_profile_text("One"))
    write_file(agents / "b.md", make_profile_text(extends="a"))
    headers = {"If-Match": server.http.get("/v1/agents/b").headers["etag"]}
    write_file(agents / "a.md", make_profile_text("Two"))
    assert server.http.patch("/v1/agents/b", json={"body": "New"}, headers=headers).status_code == 200
    assert_error(server.http.put("/v1/agents/b", json={"content": make_profile_text()}, headers=headers), 412, "D412")
    assert_error(server.http.delete("/v1/agents/b", headers=headers), 412, "D412")
    assert server.http.get("/v1/agents/b/source").text == (agents / "b.md").read_text()


def test_conflicting_revisions_in_one_request_are_rejected(server, agents):
    write_file(agents / "a.md", make_profile_text("One"))
    current_revision = server.http.get("/v1/agents/a").json()["revision"]
    for revision in (None, current_revision):
        response = server.http.patch("/v1/agents/a?revision=0ld", json={"body": "Two", "revision": revision})
        assert_error(response, 422, "D411")
    assert_error(server.http.delete("/v1/agents/a", headers=[("If-Match", "*"), ("If-Match", "0ld")]), 422, "D411")
    assert (agents / "a.md").read_text() == make_profile_text("One")


@pytest.mark.parametrize("action", ["restore", "functions/add", "functions/remove"])
def test_post_to_existing_file_checks_if_match(server, action):
    old_revision = server.http.post("/v1/agents", json={"id": "a", "content": make_profile_text()}).json()["revision"]
    server.http.patch("/v1/agents/a", json={"set": {"functions": ["old"]}})
    current_etag = server.http.get("/v1/agents/a").headers["etag"]
    path = f"/v1/agents/a/{action}"
    body = {"revision": old_revision} if action == "restore" else {"functions": ["old", "new"]}
    assert server.http.post(path, json=body, headers={"if-match": old_revision}).status_code == 412
    assert server.http.post(path, json=body, headers={"if-match": current_etag}).status_code == 200


@pytest.mark.parametrize("method", ["PUT", "PATCH", "DELETE"])
def test_write_with_matching_if_none_match_is_412(server, agents, method):
    path = write_file(agents / "a.md", make_profile_text("Old."))
    body = {"PUT": {"content": make_profile_text("New.")}, "PATCH": {"body": "New."}, "DELETE": {}}[method]
    for value in ("*", server.http.get("/v1/agents/a").headers["etag"]):
        response = server.http.request(method, "/v1/agents/a", json=body, headers={"If-None-Match": value})
        assert_error(response, 412, "D412")
    assert path.read_text() == make_profile_text("Old.")
    assert server.http.request(method, "/v1/agents/a", json=body, headers={"If-None-Match": '"x"'}).status_code == 200


def test_add_functions_with_stale_revision_is_412_even_without_change(server, agents):
    write_file(agents / "a.md", make_profile_text(functions="[f]"))
    response = server.http.post("/v1/agents/a/functions/add", json={"functions": ["f"], "revision": "0"})
    assert_error(response, 412, "D412")


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "code"),
    [
        ("GET", "/v1/agents/nonexistent", None, 404, "D410"),
        ("GET", "/v1/agents/..%2f..%2fetc", None, 404, "D410"),
        ("GET", "/v1/agents/%ff%00", None, 422, "D411"),
        ("GET", "/v1/agents/iii/prompt?ref=", None, 422, "D411"),
        ("GET", "/v1/agents/iii?ref=", None, 422, "D411"),
        ("GET", "/v1/agents?ref=", None, 422, "D411"),
        ("GET", "/v1/agents/bad", None, 422, "D417"),
        ("GET", "/v1/agents/orphan/prompt", None, 409, "D415"),
        ("GET", "/v1/agents/iii/prompt?mode=other", None, 422, "D411"),
        ("GET", "/v1/agents/iii/prompt?var.%ff=%ff", None, 422, "D411"),
        ("GET", "/v1/agents?limit=0", None, 422, "D411"),
        ("GET", "/nothing", None, 404, "D410"),
        ("GET", "/ui/nothing.js", None, 404, "D410"),
        ("GET", "/ui/%00", None, 404, "D410"),
        ("POST", "/ui/js/main.js", None, 405, "D411"),
        ("POST", "/healthz", None, 405, "D411"),
        ("POST", "/v1/agents", b"{", 422, "D411"),
        ("POST", "/v1/agents", b"[" * 100_000, 422, "D411"),
        ("POST", "/v1/agents", b'{"id": "a", "content": "\\ud800"}', 422, "D411"),
        ("POST", "/v1/agents", b" " * (2**21 + 1), 413, "D413"),
        ("POST", "/v1/agents", [b" " * 2**20] * 3, 413, "D413"),
        ("PATCH", "/v1/agents/orphan", b'{"body": "x", "revison": "0"}', 422, "D411"),
        ("PATCH", "/v1/agents/bad", b'{"body": "x"}', 422, "D417"),
        ("DELETE", "/v1/agents/orphan?revison=0", None, 422, "D411"),
        ("DELETE", "/v1/agents/iii", None, 409, "D414"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_error_response_is_json_with_code(server, agents, method, path, body, status, code):
    write_file(agents / "bad.md", "no frontmatter")
    write_file(agents / "orphan.md", make_profile_text(extends="gone"))
    content = iter(body) if isinstance(body, list) else body  # An iterator is sent with chunked encoding.
    assert_error(server.http.request(method, path, content=content), status, code)


def test_error_response_has_the_documented_fields(server):
    error = server.http.get("/nothing").json()["error"]
    assert error["hint"] == "see /openapi.json."
    schemas = server.http.get("/openapi.json").json()["components"]["schemas"]
    assert error.keys() == schemas["ErrorDetail"]["properties"].keys()


@pytest.mark.parametrize(("error_number", "status"), [(errno.ENOSPC, 507), (errno.EACCES, 500)])
def test_storage_error_status_depends_on_errno(error_number, status):
    assert get_http_status(StorageError("cannot write.", details={"errno": error_number})) == status


@pytest.mark.parametrize(
    "path", ["agents/iii/prompt", "agents/iii", "agents/iii/source", "agents", "system-prompts/ask"]
)
def test_read_rejects_unknown_query_parameter(server, path):
    for query in ("tag=main", "Mode=ask", "language=Go", "production", "rev="):
        response = server.http.get(f"/v1/{path}?{query}")
        assert response.status_code == 422
        assert query.partition("=")[0] in response.text
    assert server.http.get(f"/v1/{path}?_=1700000000").status_code == 200


def test_server_follows_creation_and_removal_of_root(tmp_path):
    root = tmp_path / "late"
    with start_server(Directory(root)) as server:
        for path in ("/healthz", "/v1/agents", "/v1/agents/iii", "/v1/events"):
            assert_error(server.http.get(path), 503, "D503")
        assert str(tmp_path) not in server.http.get("/healthz").text

        root.mkdir()
        assert server.http.get("/healthz").status_code == 200
        with server.http.sse("/v1/events") as stream:
            event_names = (json.loads(event.data)["name"] for event in stream if event.data)
            write_file(root / "agents/a.md", make_profile_text("A"))
            assert next(event_names) == "a"
            assert server.http.get("/v1/agents/a/prompt").text == "A"
            root.rename(tmp_path / "moved")
            assert list(event_names) == []


def test_openapi_describes_every_operation_with_resolvable_references(server):
    response = server.http.get("/openapi.json")
    document = response.json()
    operation_ids = set()
    for path_item in document["paths"].values():
        operation_ids.update(operation["operationId"] for operation in path_item.values())
    assert operation_ids > set(OPERATIONS)
    referenced_names = {part.partition('"')[0] for part in response.text.split("#/components/schemas/")[1:]}
    assert referenced_names <= set(document["components"]["schemas"])


def test_metrics_count_requests_and_profiles(server, agents):
    write_file(agents / "bad.md", "no frontmatter")
    for path in ("/v1/agents", "/v1/agents/iii", "/v1/agents/iii", "/v1/agents/nonexistent"):
        server.http.get(path)
    values = {}
    for family in text_string_to_metric_families(server.http.get("/metrics").text):
        for sample in family.samples:
            values[(sample.name, *sample.labels.values())] = sample.value
    assert values["directory_requests_total", "get", "200"] == 2
    assert values["directory_requests_total", "get", "404"] == 1
    assert values["directory_request_duration_seconds_count", "list", "200"] == 1
    assert values["directory_request_duration_seconds_bucket", "+Inf", "get", "200"] == 2
    assert values["directory_profiles", "invalid"] == 1
    assert values[("directory_subscribers",)] == 0
    assert ("directory_events_total",) in values
