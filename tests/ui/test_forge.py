"""The whole flow with real Gitea as forge and identity provider, real oauth2-proxy, and a browser."""

import base64
import os
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import httpx2
import pytest
from playwright.sync_api import expect

from directory import Client, Directory
from directory.server.named_tokens import create_token
from tests.git_fixtures import git, isolate_git_config  # noqa: F401
from tests.gitea import GITEA, PASSWORD, USERNAME, start_gitea
from tests.helpers import make_profile_text, start_server, wait_until, write_file
from tests.ports import reserve_port_for_test
from tests.ui.driver import EditorTab, assert_accessible
from tests.ui.test_proposals import propose_source

OAUTH2_PROXY = shutil.which("oauth2-proxy")
PROXY_CONFIG_PATH = Path(__file__).parents[2] / "deploy/oauth2-proxy.cfg"

pytestmark = pytest.mark.skipif(not (GITEA and OAUTH2_PROXY), reason="gitea and oauth2-proxy must be on PATH")


@pytest.fixture(scope="module")
def gitea(tmp_path_factory):
    with start_gitea(tmp_path_factory.mktemp("gitea")) as gitea:
        yield gitea


@pytest.fixture
def repository_path(gitea, git, agents, tmp_path, monkeypatch):  # noqa: F811
    """Push the project to a new private repository, and return the path of that repository in Gitea's API."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    write_file(agents / "base.md", make_profile_text("Refunds take 30 days."))
    write_file(agents / "support.md", make_profile_text("Be kind.", extends="base"))
    git.commit("Add the profiles")
    gitea.store_credentials(tmp_path / "credentials")
    git("remote", "add", "origin", gitea.create_repository(tmp_path.name))
    git("push", "--quiet", "--set-upstream", "origin", "main")
    return f"/repos/{USERNAME}/{tmp_path.name}"


def add_collaborator(gitea, repository_path, username, full_name):
    user = {"username": username, "full_name": full_name, "email": f"{username}@example.com", "password": PASSWORD}
    gitea.api.post("/admin/users", json=user | {"must_change_password": False}).raise_for_status()
    gitea.api.put(f"{repository_path}/collaborators/{username}", json={"permission": "write"}).raise_for_status()


@contextmanager
def start_proxy(url, gitea, application, upstream_url, log_path):
    """Run oauth2-proxy at `url` with the shipped configuration. Only the addresses and TLS are changed."""
    environment = os.environ | {
        "OAUTH2_PROXY_CLIENT_ID": application["client_id"],
        "OAUTH2_PROXY_CLIENT_SECRET": application["client_secret"],
        "OAUTH2_PROXY_COOKIE_SECRET": os.urandom(16).hex(),
    }
    options = {
        "config": PROXY_CONFIG_PATH,
        "oidc-issuer-url": gitea.url,
        "redirect-url": f"{url}/oauth2/callback",
        "upstream": f"{upstream_url}/",
        "http-address": url.removeprefix("http://"),
        "https-address": "",
        "tls-cert-file": "",
        "tls-key-file": "",
        "cookie-secure": "false",
    }
    argv = [OAUTH2_PROXY, *(f"--{name}={value}" for name, value in options.items())]
    with log_path.open("wb") as log, subprocess.Popen(argv, env=environment, stdout=log, stderr=log) as process:

        def is_ready():
            assert process.poll() is None, log_path.read_text()
            try:
                return httpx2.get(f"{url}/ping", trust_env=False).is_success
            except httpx2.TransportError:
                return False

        try:
            wait_until(is_ready, timeout=60)
            yield
        finally:
            process.kill()


def sign_in(page, url, username):
    """Open the editor through the proxy, and sign in on Gitea's pages."""
    page.goto(url)
    page.locator("#user_name").fill(username)
    page.locator("#password").fill(PASSWORD)
    page.get_by_role("button", name="Sign In").click()
    page.get_by_role("button", name="Authorize Application").click()
    expect(page.get_by_role("region", name="Signed in")).to_be_visible()


def merge_pull_request(gitea, repository_path, number, username):
    def try_merge():  # Gitea rejects a merge until it has checked for conflicts.
        path = f"{repository_path}/pulls/{number}/merge"
        return gitea.api.post(path, json={"Do": "merge"}, auth=(username, PASSWORD)).is_success

    wait_until(try_merge, timeout=60)


def test_one_account_proposes_and_another_merges(gitea, repository_path, browser, git, root, home, tmp_path):  # noqa: F811
    add_collaborator(gitea, repository_path, "sam", "Sam Support")
    add_collaborator(gitea, repository_path, "wen", "Wen Engineer")
    proxy_url = f"http://127.0.0.1:{reserve_port_for_test()}"
    settings = {"name": "agents", "confidential_client": True, "redirect_uris": [f"{proxy_url}/oauth2/callback"]}
    application = gitea.api.post("/user/applications/oauth2", json=settings).raise_for_status().json()
    write_file(home / "oidc-scopes.yaml", "version: 1\nemails:\n  sam@example.com: [propose]\n")
    options = {"oidc_issuer": gitea.url, "oidc_audience": application["client_id"], "git_remote": "origin"}

    with (
        start_server(Directory(root), git_interval_seconds=0.5, **options) as server,
        start_proxy(proxy_url, gitea, application, server.url, tmp_path / "proxy.log"),
        Client(server.url, token=create_token(home, "subscriber", ["read"])) as subscriber,
        browser.new_context() as context,
    ):
        cursor = subscriber.list().cursor
        page = context.new_page()
        sign_in(page, proxy_url, "sam")
        tab = EditorTab(page, proxy_url, "agents/base", token=None)
        propose_source(tab, "30", "14", "Shorten the refund period")
        with context.expect_page() as opened:
            tab.get_link("Open a pull request").click()
        forge_page = opened.value
        forge_page.wait_for_load_state()
        if forge_page.locator("button.show-form").count():
            forge_page.locator("button.show-form").click()
        forge_page.get_by_role("button", name="Create Pull Request").click()
        expect(forge_page.get_by_text("wants to merge")).to_be_visible()
        forge_page.close()
        assert subscriber.prompt("support").startswith("Refunds take 30 days.")

        merge_pull_request(gitea, repository_path, 1, "wen")
        event = next(iter(subscriber.watch(cursor, timeout=60)))
        assert event.affected == ["support"]
        assert subscriber.prompt("support").startswith("Refunds take 14 days.")
        tab.expect_text("Merged by wen@example.com")
        principals = {
            record["action"]: record["principal"] for record in server.http.get("/v1/audit").json()["records"]
        }

    assert principals["create_proposal"] == "sam@example.com"
    assert principals["merge_proposal"] == "wen@example.com"
    assert git("log", "-1", "--format=%an <%ae>", "--", "agents/base.md") == "Sam Support <sam@example.com>"
    assert git("status", "--porcelain") == ""


def save_source(tab, id, old, new):
    tab.navigate(f"agents/{id}/source")
    tab.replace_in_field("Source", old, new)
    tab.save()


def test_nothing_is_lost_when_the_forge_stops_conflicts_or_rejects(gitea, repository_path, tabs, git, root, home):  # noqa: F811
    def read_file(path, ref="main"):
        return gitea.api.get(f"{repository_path}/raw/{path}", params={"ref": ref}).text

    def wait_for_proposal(origin):
        return wait_until(
            lambda: [each for each in client.list_proposals().proposals if each.origin == origin and each.pushed]
        )[0]

    token = create_token(home, "kim", ["write", "release"])
    with (
        start_server(Directory(root), git_remote="origin", git_interval_seconds=3600) as server,
        Client(server.url, token=token) as client,
    ):
        tab = tabs.open(server, token=token)
        client.promote("production", ["support"])
        client.patch("support", body="Be rude.")
        client.promote("production", ["support"])
        wait_until(lambda: not client.get_forge_status().unpushed_commits)

        gitea.stop()
        save_source(tab, "support", "rude", "brief")
        client.rollback("production")
        assert client.prompt("support@production").endswith("Be kind.")
        tab.expect_text("Waiting to be pushed to origin: 2 commits")
        tab.get_link("Details").click()
        expect(tab.page.get_by_role("region", name="Not pushed yet")).to_contain_text("Roll back support in production")
        assert_accessible(tab, "Cannot fetch from origin")

        gitea.start()
        file = gitea.api.get(f"{repository_path}/contents/agents/base.md").json()
        content = base64.b64encode(make_profile_text("Refunds take 21 days.").encode()).decode()
        gitea.api.put(f"{repository_path}/contents/agents/base.md", json={"sha": file["sha"], "content": content})
        save_source(tab, "base", "30", "14")
        assert "14 days" in read_file("agents/base.md", wait_for_proposal("conflict").branch)
        assert "Be brief." in read_file("agents/support.md")
        assert client.prompt("support") == "Refunds take 21 days.\n\nBe brief."
        tab.expect_text("1 saved change could not be pushed")

        rule = {"rule_name": "main", "enable_push": False}
        gitea.api.post(f"{repository_path}/branch_protections", json=rule).raise_for_status()
        save_source(tab, "support", "brief", "clear")
        proposal = wait_for_proposal("protected")
        assert "Be clear." in read_file("agents/support.md", proposal.branch)
        assert client.prompt("support").endswith("Be brief.")
        tab.expect_text("2 saved changes could not be pushed")
        tab.navigate(f"proposals/{proposal.id}")
        tab.expect_text("the forge's branch is protected")
        tab.page.close()
    assert git("status", "--porcelain") == ""
    assert git("rev-parse", "HEAD") == git("rev-parse", "origin/main")
