"""Two read-only replicas, each with its own clone, behind real nginx. Both run from the files in `deploy/`."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from string import Template
from types import SimpleNamespace

import pytest

from directory import Client, Directory
from tests.faults.history_checker import choose_count, make_marked_profile, parse_marker, start_mirror
from tests.git_fixtures import GitRunner, run_git
from tests.helpers import (
    REPOSITORY_ROOT,
    TOKEN,
    make_http_client,
    make_profile_text,
    start_server_process,
    wait_until,
    write_file,
)
from tests.nginx import NGINX, prepare_nginx_command
from tests.ports import is_listening, reserve_port_for_test

pytestmark = pytest.mark.skipif(not (NGINX and shutil.which("openssl")), reason="needs nginx and openssl")

NGINX_CONFIG = (REPOSITORY_ROOT / "deploy/nginx.conf").read_text("utf-8")
SYSTEMD_UNIT = (REPOSITORY_ROOT / "deploy/agent-directory@.service").read_text("utf-8")


def publish_release(origin, version):
    write_file(origin / "agents/base.md", make_profile_text(f"Base {version} {{{{who}}}}", variables="{who: all}"))
    write_file(origin / "agents/team/child.md", make_profile_text("Child", extends="base"))
    write_file(origin / "agents/large.md", make_marked_profile("large"))
    write_file(origin / f"agents/only-{version}.md", make_profile_text())
    (origin / f"agents/only-{version - 1}.md").unlink(missing_ok=True)
    run_git(origin, "add -A", "commit -qm Change", f"tag release/{version}")


@contextmanager
def start_replica(checkout, port=None):
    """Run the systemd unit's command with its variables, and those that an operator's `env` file would set."""
    env = dict(re.findall(r"(?m)^Environment=(\w+)=(.*)", SYSTEMD_UNIT))
    env |= {"DIRECTORY_ROOT": str(checkout), "DIRECTORY_HOME": f"{checkout}-home", "DIRECTORY_READ_TOKEN": TOKEN}
    port = port or reserve_port_for_test()
    line = Template(re.search(r"(?m)^ExecStart=\S+ serve (.*)", SYSTEMD_UNIT)[1].replace("%i", str(port))).substitute(
        env
    )
    with start_server_process(*shlex.split(line), port=port, env=env | {"DIRECTORY_TOKEN": None}) as server:
        server.checkout = checkout
        yield server
    assert not os.path.exists(env["DIRECTORY_HOME"]), "the unit lets a replica write nothing"


@pytest.fixture
def start_proxy(tmp_path, monkeypatch):
    """Return a function that starts nginx with deploy/nginx.conf, for two local ports, and returns its URL."""
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout privkey.pem -out fullchain.pem"
    names = "-subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(["openssl", *request.split(), *names.split()], cwd=tmp_path, check=True, capture_output=True)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "fullchain.pem"))

    def start_nginx(first, second):
        port = reserve_port_for_test()
        replacements = {
            "127.0.0.1:7411": f"127.0.0.1:{first}",
            "127.0.0.1:7412": f"127.0.0.1:{second}",
            "listen 443": f"listen 127.0.0.1:{port}",
            "/etc/ssl/agent-directory": str(tmp_path),
        }
        assert all(original in NGINX_CONFIG for original in replacements)
        site = re.sub("|".join(map(re.escape, replacements)), lambda match: replacements[match[0]], NGINX_CONFIG)
        nginx = stack.enter_context(subprocess.Popen(prepare_nginx_command(tmp_path / "nginx", site)))
        stack.callback(nginx.terminate)
        wait_until(lambda: nginx.poll() is not None or is_listening(port))
        return f"https://127.0.0.1:{port}"

    with ExitStack() as stack:
        yield start_nginx


@pytest.fixture
def site(root, tmp_path, start_proxy):
    """Start two replicas and nginx, which routes this client to `primary`."""
    run_git(root, "init -q")
    publish_release(root, 0)
    with ExitStack() as stack:
        for name in "ab":
            GitRunner(tmp_path)("clone", "-q", root, name)
        replicas = [stack.enter_context(start_replica(tmp_path / name)) for name in "ab"]
        url = start_proxy(*(replica.port for replica in replicas))
        http = stack.enter_context(make_http_client(url))
        path = http.get("/v1/agents/base").json()["source"]["path"]
        primary, standby = sorted(
            replicas, key=lambda replica: replica.http.get("/v1/agents/base").json()["source"]["path"] != path
        )
        yield SimpleNamespace(url=url, http=http, primary=primary, standby=standby, stack=stack)


def test_replicas_return_equal_etags_for_equal_commits(site, root):
    paths = [f"/v1/agents/{id}{part}" for id in ("child", "child@release%2F0") for part in ("", "/prompt", "/source")]

    def get_etags(http):
        return [http.get(path).raise_for_status().headers["etag"] for path in paths]

    before = get_etags(site.http)
    assert get_etags(site.primary.http) == get_etags(site.standby.http) == before
    publish_release(root, 1)
    run_git(site.primary.checkout, "pull -q")
    assert get_etags(site.primary.http) != get_etags(site.standby.http) == before
    run_git(site.standby.checkout, "pull -q")
    after = get_etags(site.http)
    assert get_etags(site.primary.http) == get_etags(site.standby.http) == after != before
    site.primary.process.kill()
    for path, etag in zip(paths, after, strict=True):
        assert site.http.get(path, headers={"If-None-Match": etag}).status_code == 304


def test_no_read_fails_when_a_replica_is_killed_under_load(site):
    """The readers do not retry, so any failed failover is an error."""
    markers = []
    stop_event = threading.Event()

    def read_until_stopped():
        with make_http_client(site.url) as http:
            while not stop_event.is_set():
                markers.append(parse_marker(http.get("/v1/agents/large/prompt").raise_for_status().text))

    def wait_for_traffic(server):
        def has_served_enough():
            for reader in readers:
                assert not reader.done(), reader.exception()
            return count_prompt_requests(server) > start_count + 100

        start_count = count_prompt_requests(server)
        wait_until(has_served_enough, 60)

    active = site.primary
    standby = site.standby
    kill_count = choose_count(1, 20)
    with ThreadPoolExecutor(8) as pool:
        readers = [pool.submit(read_until_stopped) for _ in range(8)]
        try:
            for _ in range(kill_count):
                wait_for_traffic(active)
                active.process.kill()
                wait_for_traffic(standby)
                if kill_count > 1:
                    active = site.stack.enter_context(start_replica(active.checkout, active.port))
        finally:
            stop_event.set()
    assert [reader.exception() for reader in readers] == [None] * 8
    assert set(markers) == {"large"}
    print(f"{len(markers)} reads, {kill_count} kills")


def count_prompt_requests(server):
    counts = re.findall(r'(?m)^directory_requests_total\{.*"prompt".*\} (\d+)', server.http.get("/metrics").text)
    return sum(map(int, counts))


def test_subscriber_gets_reset_and_converges_after_failover(site, root):
    with start_mirror(site.url) as mirror:
        publish_release(root, 1)
        run_git(site.primary.checkout, "pull -q")
        mirror.assert_converges_to(Directory(root))
        assert mirror.reset_count == 0

        # Only the other replica has this commit, and publishes its events before the subscriber connects.
        publish_release(root, 2)
        run_git(site.standby.checkout, "pull -q")
        wait_until(lambda: "only-2" in site.standby.http.get("/v1/agents").text)
        site.primary.process.kill()
        mirror.assert_converges_to(Directory(root))
        assert mirror.reset_count == 1

        publish_release(root, 3)
        run_git(site.standby.checkout, "pull -q")
        mirror.assert_converges_to(Directory(root))
        assert mirror.reset_count == 1


def test_proxy_fails_over_for_missing_root_but_not_for_missing_git_object(site):
    for replica in (site.primary, site.standby):
        blob = subprocess.check_output(["git", "rev-parse", "HEAD:agents/base.md"], cwd=replica.checkout, text=True)
        (replica.checkout / ".git/objects" / blob[:2] / blob[2:].strip()).unlink()
    for path in ("/v1/agents/base@release%2F0", "/v1/agents/base?ref=release/0") * 2:
        assert site.http.get(path).status_code == 503
    assert site.http.get("/v1/agents/base").json()["source"]["path"].startswith(str(site.primary.checkout))

    shutil.rmtree(site.primary.checkout)
    assert site.primary.http.get("/v1/agents/child/prompt").status_code == 503
    assert site.http.get("/v1/agents/child/prompt").text == "Base 0 all\n\nChild"


def test_read_token_permits_large_reads_and_no_write(site):
    with Client(site.url, token=TOKEN) as client:
        assert client.prompt("base", variables={"who": "x" * 50_000}) == "Base 0 " + "x" * 50_000
        assert client.preview("base", body="\n" * 200_000 + "Draft").prompt == "Draft"
    assert site.http.get("/v1/agents/base", headers={"Host": "agents.example.com"}).status_code == 200
    assert site.http.delete("/v1/agents/base").json()["error"]["code"] == "D403"
    with make_http_client(site.url, token=None) as anonymous:
        assert anonymous.get("/v1/agents/base").status_code == 401


def test_proxy_requires_token_for_reads_that_are_open_on_loopback(server, start_proxy):
    url = start_proxy(server.port, server.port)
    with (
        make_http_client(server.url, token=None) as local,
        make_http_client(url, token=None) as anonymous,
        make_http_client(url) as authenticated,
    ):
        for path in ("/v1/agents", "/v1/agents/iii", "/v1/agents/iii/prompt", "/v1/events", "/metrics"):
            statuses = [http.head(path).status_code for http in (local, anonymous, authenticated)]
            assert statuses == [200, 401, 200], path
        assert anonymous.get("/healthz").status_code == 200


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd-analyze")
def test_systemd_accepts_the_unit(tmp_path):
    write_file(
        tmp_path / "agent-directory@.service",
        SYSTEMD_UNIT.replace("/opt/agent-directory/bin/directory", sys.executable),
    )
    argv = ["systemd-analyze", "verify", tmp_path / "agent-directory@7411.service"]
    result = subprocess.run(argv, capture_output=True, encoding="utf-8")
    # An unknown key is only a warning, which the exit code does not show.
    assert result.returncode == 0
    assert [line for line in result.stderr.splitlines() if "agent-directory" in line] == []
