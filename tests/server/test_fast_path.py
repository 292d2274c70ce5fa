from concurrent.futures import ThreadPoolExecutor

from directory import Directory
from directory.authorization import LOCAL_CONTEXT
from directory.filesystem.check_batch import CheckBatch
from directory.server.fast_path import FastPath, ReadRequest, read_from_cache
from tests.helpers import make_profile_text, start_server, wait_until, write_file


def test_fast_path_matches_route_and_python_api(server, directory, agents):
    parent_text = make_profile_text('Say "{{x}}" \\ é 🧭\t\x01', variables='{x: "a\\nb"}', skills="s", other="{k: [1]}")
    write_file(agents / "a.md", parent_text)
    write_file(agents / "é.md", make_profile_text("Child", extends="a", logo="🧭"))
    for _ in range(2):  # The second response is cached.
        fast_response = server.http.get("/v1/agents/é")
        routed_response = server.http.get("/v1/agents/é?raw=false")
        assert fast_response.json() == routed_response.json() == directory.get("é").model_dump()
        assert fast_response.headers["etag"] == routed_response.headers["etag"]
        assert server.http.get("/v1/agents/é/prompt").text == directory.prompt("é")

    response = server.http.get("/v1/agents/a/prompt", params={"mode": "ask", "var.x": "&é"})
    assert response.text == directory.prompt("a", mode="ask", variables={"x": "&é"})
    assert response.headers["content-type"] == "text/plain; charset=utf-8"


def test_cached_read_detects_new_mode_preamble_in_subdirectory(root, agents, directory):
    write_file(agents / "a.md", make_profile_text("Body."))
    write_file(root / "prompts/team/other.md", "Other.")
    request = ReadRequest("a", "text", b"mode=ask", b"", {}, LOCAL_CONTEXT)
    store = directory.workspace.store
    wait_until(lambda: directory.prompt("a", mode="ask") and read_from_cache(store, request, CheckBatch()))
    write_file(root / "prompts/team/ask.md", make_profile_text("Shadow."))
    assert read_from_cache(store, request, CheckBatch()) is None
    assert directory.prompt("a", mode="ask") == "Shadow.\n\nBody."


def test_reads_that_find_the_lock_held_do_not_move_to_threads(root, agents, monkeypatch):
    """A read on a thread holds the lock, so under load it would send all later reads to threads."""

    def record_calls(method_name):
        calls = []
        method = getattr(FastPath, method_name)

        def call_method(*arguments):
            calls.append(arguments)
            return method(*arguments)

        monkeypatch.setattr(FastPath, method_name, call_method)
        return calls

    def is_served_from_cache():
        thread_reads.clear()
        return read_prompt() and not thread_reads

    def read_prompt():
        return server.http.get("/v1/agents/a/prompt").text

    write_file(agents / "a.md", make_profile_text("Body."))
    monkeypatch.setattr("directory.server.fast_path._MAX_LOAD_WAITS", 1000)  # The watcher may take the lock too.
    thread_reads = record_calls("_read_from_store")
    retries = record_calls("_retry_after_load")
    directory = Directory(root)
    with start_server(directory) as server, ThreadPoolExecutor(8) as pool:
        server.http.get("/v1/agents").raise_for_status()  # The initial load has finished.
        wait_until(is_served_from_cache)
        retries.clear()
        with directory.workspace.store.read_cached():
            responses = [pool.submit(read_prompt) for _ in range(8)]
            wait_until(lambda: len(retries) == 8)
        assert [response.result() for response in responses] == ["Body."] * 8
        assert thread_reads == []
