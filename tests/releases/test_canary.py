"""Canaries and `render_profile`, in Python, over HTTP, live and from the fallback."""

import re

import pytest

from directory import (
    Client,
    Directory,
    InheritanceError,
    InvalidFileError,
    InvalidInputError,
    StaleRevisionError,
    UnavailableError,
)
from directory.releases.canary import is_canary_key
from directory.server import release_cache
from directory.server.metrics import MAX_READ_SERIES, ReadMetrics
from directory.server.responses import ServedVersion
from directory.services import promotion
from tests.helpers import TOKEN, make_http_client, make_profile_text, start_server, wait_until, write_file

KEYS = [f"user {index}+é&x" for index in range(30)]
CANARY_KEY = next(key for key in KEYS if is_canary_key(key.encode(), 50))
STABLE_KEY = next(key for key in KEYS if not is_canary_key(key.encode(), 50))


@pytest.fixture
def canary(root, save):
    with Directory(root) as directory:
        save("a", "Old {{x}}", model="old", tools="[Read]", variables="{x: default}")
        directory.promote("production", ["a"])
        save("a", "New {{x}}", model="new", tools="[Grep]", variables="{x: default}")
        directory.promote("production", ["a"], percent=50)


def assert_variants_match_keys(reader):
    for key in KEYS:
        is_canary = is_canary_key(key.encode(), 50)
        rendered = reader.render_profile("a@production", variables={"x": key}, key=key)
        assert rendered.system_prompt == f"{'New' if is_canary else 'Old'} {key}"
        assert rendered.model == ("new" if is_canary else "old")
        assert rendered.tools == (["Grep"] if is_canary else ["Read"])
        assert rendered.variant == ("canary" if is_canary else "stable")
        assert reader.prompt("a", ref="production", variables={"x": key}, key=key) == rendered.system_prompt
    assert reader.prompt("a@production") == "Old default"


def count_requests(server):
    counts = re.findall(
        r'^directory_requests_total\{operation="(?:prompt|get|render_profile)".* (\S+)$',
        server.http.get("/metrics").text,
        re.M,
    )
    return sum(map(float, counts))


def test_share_is_accurate_and_only_grows(directory, save):
    save("a", "Old")
    directory.promote("production", ["a"])
    save("a", "New")
    keys = [f"user-{index}" for index in range(10_000)]
    previous_keys = set()
    for percent in (10, 25):
        directory.promote("production", ["a"], percent=percent)
        canary_keys = {key for key in keys if directory.prompt("a@production", key=key) == "New"}
        assert percent - 1 <= len(canary_keys) / 100 <= percent + 1
        assert canary_keys >= previous_keys
        previous_keys = canary_keys


def test_buckets_are_pinned():
    buckets = [min(p for p in range(1, 101) if is_canary_key(key, p)) - 1 for key in (b"a", b"user-1")]
    assert buckets == [0xCA978112CA1BBDCA % 100, 0xC6C289E49E9C05B2 % 100]


def test_each_interface_selects_same_variant(profiles, canary):
    assert_variants_match_keys(profiles)


@pytest.mark.parametrize("percents", [[], [80], [80, None]], ids=["canary", "grown", "completed"])
def test_rollback_returns_every_key_to_old_version(directory, canary, percents):
    for percent in percents:
        directory.promote("production", ["a"], percent=percent)
        assert directory.prompt("a@production") == ("Old default" if percent else "New default")
    directory.rollback("production")
    assert {directory.prompt("a@production", key=key) for key in KEYS} == {"Old default"}


def test_own_label_as_source_completes_canary_despite_later_edit(directory, canary, save):
    save("a", "Untried")
    assert "replaces it" in directory.preview_promotion("production", ["a"]).warnings[0]
    assert directory.promote("production", ["a"], source="production").warnings == []
    assert directory.prompt("a@production") == "New default"


def test_canary_requires_stable_release(directory, save):
    save("a", "One")
    with pytest.raises(InvalidInputError, match="no stable release of a"):
        directory.promote("production", ["a"], percent=10)


def test_cache_for_load_selects_variants_authorizes_and_sees_rollback(server, directory, canary, monkeypatch):
    monkeypatch.setattr(release_cache, "_MAX_IDLE_SECONDS", 3600)
    keys = [f"user-{index}" for index in range(20)] + KEYS[:5] + [""]
    url = "/v1/agents/a@production/prompt"
    for key in keys * 3:
        expected = "New default" if is_canary_key(key.encode(), 50) else "Old default"
        assert server.http.get(url, params={"key": key}).text == expected
    assert server.http.get(url, params={"key": "", "var.x": "1"}).text == "Old 1"
    with make_http_client(server.url, token=None) as http:
        assert http.get(url, headers={"x-forwarded-for": "127.0.0.1"}).status_code == 401
    directory.rollback("production")
    assert {server.http.get(url, params={"key": key}).text for key in keys} == {"Old default"}


def test_http_headers_name_version(server, directory, canary):
    for key, variant in ((CANARY_KEY, "canary"), (STABLE_KEY, "stable"), ("", "stable")):
        expected_digest = directory.render_profile("a@production", key=key).digest
        with make_http_client(server.url, token=None) as http:
            rendered = http.post("/v1/agents/a@production/render", json={"key": key})
            response = http.get("/v1/agents/a@production/prompt", params={"key": key})
            headers = {"if-none-match": response.headers["etag"]}
            revalidated = http.get("/v1/agents/a@production/prompt", params={"key": key}, headers=headers)
        assert rendered.json()["system_prompt"] == response.text
        assert revalidated.status_code == 304
        for reply in (rendered, response, revalidated):
            assert reply.headers["etag"].endswith(f'-{variant}"')
            assert reply.headers["directory-digest"] == expected_digest
            assert "private" in reply.headers["cache-control"]
    assert server.http.get("/v1/agents/a/prompt").headers["directory-digest"] == directory.get("a").digest


@pytest.mark.parametrize("options", [{}, {"live": True}, {"fallback": "copies"}], ids=["plain", "live", "fallback"])
def test_render_rejects_what_prompt_rejects(server, save, tmp_path, monkeypatch, options):
    monkeypatch.chdir(tmp_path)
    save("broken", "Text", extends="absent")
    save("empty", "")
    save("a", "Text {{x}}", required_variables="[x]")
    with Client(server.url, token=TOKEN, **options) as client:
        for id in ("broken", "empty"):
            with pytest.raises(InheritanceError):
                client.render_profile(id)
        for variables in ({}, {"x": "1", "unknown": "1"}):
            with pytest.raises(InvalidInputError):
                client.render_profile("a", variables=variables)
        rendered = client.render_profile("a", mode="ask", variables={"x": "1"})
        assert rendered.system_prompt == client.prompt("a", mode="ask", variables={"x": "1"})
        assert rendered.label is None


def test_live_client_serves_all_keys_from_memory_and_follows_label(root, directory, canary):
    with start_server(Directory(root), heartbeat=60) as server, Client(server.url, token=TOKEN, live=True) as client:

        def is_served_from_memory():
            before = count_requests(server)
            assert_variants_match_keys(client)
            assert client.get("a@production").model == "old"
            return count_requests(server) == before

        wait_until(is_served_from_memory)
        client.render_profile("a@production").tools.append("Bash")
        assert client.render_profile("a@production").tools == ["Read"]
        directory.rollback("production")
        wait_until(lambda: client.prompt("a@production", key=CANARY_KEY) == "Old default")


def test_fallback_copy_has_both_variants(root, canary, tmp_path):
    with start_server(Directory(root)) as server, Client(server.url, fallback=tmp_path / "copies") as client:
        client.prompt("a@production")
    with Client(server.url, fallback=tmp_path / "copies") as client:
        assert_variants_match_keys(client)
        assert client.render_profile("a@production").stale
        with pytest.raises(UnavailableError):
            client.render_profile("a")


def test_fallback_copy_outlives_missing_file(server, releases, canary, tmp_path, short_waits):
    with Client(server.url, fallback=tmp_path / "copies") as client:
        client.prompt("a@production")
        releases.rename(tmp_path / "moved")
        assert server.http.get("/v1/agents/a@production/prompt").status_code == 503
        assert client.prompt("a@production", key=CANARY_KEY) == "New default"


def test_fallback_copy_outlives_damaged_file(root, releases, canary, tmp_path):
    with start_server(Directory(root)) as server, Client(server.url, fallback=tmp_path / "copies") as client:
        client.prompt("a@production")
        max(releases.glob("steps/production/*")).write_text("damaged")
        with pytest.raises(InvalidFileError):
            client.prompt("a@production")
    with Client(server.url, fallback=tmp_path / "copies") as client:
        assert client.prompt("a@production", key=CANARY_KEY) == "New default"


def test_prompt_override_without_key_parameter_still_works(root, save):
    class SignedDirectory(Directory):
        def prompt(self, id="iii", *, mode=None, variables=None, ref=None):
            return super().prompt(id, mode=mode, variables=variables, ref=ref) + " Signed."

    save("a", "Text.")
    with start_server(SignedDirectory(root)) as server, Client(server.url, live=True) as client:
        assert client.prompt("a") == "Text. Signed."
        assert client.render_profile("a").system_prompt == "Text."


def test_metrics_count_reads_without_keys_variables_or_private_ids(server, directory, home, canary):
    write_file(home / "agents/mine.md", make_profile_text())
    server.http.get("/v1/agents/mine/prompt")
    for _ in range(2):
        server.http.get("/v1/agents/a@production/prompt", params={"key": CANARY_KEY, "var.x": "confidential"})
    server.http.post("/v1/agents/a@production/render", json={"key": CANARY_KEY})
    with make_http_client(server.url, token=None) as http:
        text = http.get("/metrics").text
    assert f'directory_reads_total{{digest="{directory.get("a").digest}",id="a",label="production"}} 3.0' in text
    assert not re.search("confidential|user |mine", text)
    assert 'id="mine"' in server.http.get("/metrics").text


def test_read_series_are_bounded_and_keep_total():
    metrics = ReadMetrics()
    for index in range(3 * MAX_READ_SERIES):
        metrics.record_read(ServedVersion(f"id-{index}", "digest"))
        metrics.record_read(ServedVersion("a", f"digest-{index}", "production", "stable"))
    samples = metrics.build_family(()).samples
    assert len(samples) == MAX_READ_SERIES + 4 + 1
    assert sum(sample.value for sample in samples) == 6 * MAX_READ_SERIES


def test_canary_that_is_rolled_back_during_its_evals_is_not_completed(directory, canary, monkeypatch):
    def roll_back(workspace, request, candidates):
        directory.rollback("production")
        return []

    monkeypatch.setattr(promotion, "_run_eval_gate", roll_back)
    with pytest.raises(StaleRevisionError, match="changed during the promotion"):
        directory.promote("production", ["a"], source="production", require_evals=True)
    assert directory.prompt("a@production") == "Old default"
