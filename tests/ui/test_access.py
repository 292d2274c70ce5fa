"""The signed-in principal, its scopes, and the audit page."""

from playwright.sync_api import expect

from directory import Client, Directory
from directory.server.named_tokens import create_token, revoke_token
from tests.helpers import make_profile_text, start_server, write_file
from tests.oidc_issuer import AUDIENCE, start_issuer
from tests.ui.driver import assert_accessible

MARKUP = "<img src=x onerror=alert(1)>"


def get_identity(tab):
    return tab.page.get_by_role("region", name="Signed in")


def test_single_user_sees_no_identity_or_audit_link(open_editor):
    tab = open_editor()
    expect(tab.get_link("Trash")).to_be_visible()
    expect(get_identity(tab)).to_have_count(0)
    expect(tab.get_link("Audit")).to_have_count(0)


def test_reader_sees_its_scopes_until_its_token_is_revoked(open_editor, tabs, home):
    tabs.expect_failed_requests()
    tab = open_editor("audit", token=create_token(home, "Bo Chen", ["release"]))
    expect(get_identity(tab).locator("strong, .badge")).to_have_text(["Bo Chen", "read", "release"])
    tab.expect_text("The audit log needs write access")
    tab.expect_text("Releases only")
    revoke_token(home, "Bo Chen")
    expect(get_identity(tab)).to_have_count(0)
    tab.expect_text("Your token is not valid")


def test_audit_page_and_history_name_the_principal(open_editor, server, home, agents):
    write_file(agents / "base.md", make_profile_text())
    secret = create_token(home, "maya", ["write"])
    tab = open_editor(token=secret)
    tab.get_link("Audit").click()
    tab.expect_text("create token")

    with Client(server.url, token=secret) as client:
        revision = client.patch("base", body="New.").revision
    server.http.delete(f"/v1/agents/{MARKUP}", headers={"authorization": "Bearer wrong"})
    rows = tab.main.get_by_role("listitem")
    expect(rows).to_have_count(3)
    expect(rows.nth(0)).to_contain_text(MARKUP)
    expect(rows.nth(1)).to_contain_text(revision[:7])
    assert_accessible(tab, "create token")

    tab.get_link("maya").click()
    expect(rows).to_have_count(1)
    tab.navigate("agents/base/history")
    tab.expect_text("by maya")


def test_oidc_principal_without_a_scope_sees_the_reason(root, tabs):
    with (
        start_issuer() as issuer,
        start_server(Directory(root), oidc_issuer=issuer.url, oidc_audience=AUDIENCE) as server,
    ):
        tabs.context.set_extra_http_headers({"authorization": f"Bearer {issuer.sign_token()}"})
        tab = tabs.open(server, token=None)
        tab.expect_text("You are signed in as ana@example.com")
        tab.page.close()
