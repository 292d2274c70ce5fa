"""Single sign-on, against an issuer on loopback."""

import time
from concurrent.futures import ThreadPoolExecutor

import jwt
import pytest

from directory import Directory
from directory.server import oidc, oidc_keys
from directory.server.named_tokens import create_token
from tests.helpers import make_http_client, make_profile_text, start_server, wait_until, write_file
from tests.oidc_issuer import AUDIENCE, get_private_key, start_issuer

SCOPES = """
emails:
  Ana@Example.com: [write]
  kim@example.org: write
  "*@example.com": [read]
groups:
  "acme:support": [propose]
  no: [release]
"""
PROMPT_PATH = "/v1/agents/iii/prompt"


@pytest.fixture
def issuer(home, monkeypatch):
    monkeypatch.setattr(oidc_keys, "MIN_FETCH_INTERVAL_SECONDS", 0.01)
    write_file(home / "oidc-scopes.yaml", SCOPES)
    with start_issuer() as issuer:
        yield issuer


def start_oidc_server(root, issuer, **options):
    return start_server(Directory(root), oidc_issuer=issuer.url, oidc_audience=AUDIENCE, **options)


@pytest.fixture
def server(root, issuer):
    with start_oidc_server(root, issuer, allowed_origins=["https://partner.example", "*"]) as server:
        yield server


def send_request(server, token, path=PROMPT_PATH, method="GET", headers=None, **options):
    headers = {"authorization": f"Bearer {token}"} | (headers or {})
    return server.http.request(method, path, headers=headers, **options)


def test_scopes_come_from_verified_emails_and_groups(server, issuer):
    cases = [
        ({}, {"read", "propose", "write"}),
        ({"email": "ANA@example.com", "email_verified": "true"}, {"read", "propose", "write"}),
        ({"aud": ["other", AUDIENCE]}, {"read", "propose", "write"}),
        ({"email": "bo@example.com"}, {"read"}),
        ({"email": "bo@example.com", "groups": ["acme:support", "no", 1]}, {"read", "propose", "release"}),
        ({"email_verified": False, "groups": "acme:support"}, {"read", "propose"}),
        ({"email_verified": False}, set()),
        ({"email_verified": "false"}, set()),
        ({"email_verified": None}, set()),
        ({"email": "bo@sub.example.com"}, set()),
        ({"email": "bo@evil.example@example.com"}, set()),
        ({"email": "\N{KELVIN SIGN}im@example.org"}, set()),
        ({"email": None, "name": "ana@example.com", "groups": ["ana@example.com"], "scope": "write"}, set()),
    ]
    for claims, expected_scopes in cases:
        token = issuer.sign_token(**claims)
        access = send_request(server, token, "/v1/access").json()
        assert {scope for scope in ("read", "propose", "write", "release") if access[scope]} == expected_scopes, claims
        assert send_request(server, token).status_code == (200 if expected_scopes else 403), claims


def test_invalid_tokens_are_401(server, issuer):
    claims = issuer.build_claims()
    tokens = {
        "expired": issuer.sign_token(exp=int(time.time()) - 1),
        "not yet valid": issuer.sign_token(nbf=int(time.time()) + 600),
        "no expiry": issuer.sign_token(exp=None),
        "expiry is a list": issuer.sign_token(exp=[1]),
        "no subject": issuer.sign_token(sub=None),
        "no audience": issuer.sign_token(aud=None),
        "wrong audience": issuer.sign_token(aud="other"),
        "wrong issuer": issuer.sign_token(iss=issuer.url + "/other"),
        "unsigned": jwt.encode(claims, None, "none", {"kid": "first"}),
        "signature removed": issuer.sign_token().rpartition(".")[0] + ".",
        "HMAC": jwt.encode(claims, jwt.Key.load("secret" * 8, "HS256"), "HS256", {"kid": "first"}),
        "wrong key": jwt.encode(claims, get_private_key("second"), "RS256", {"kid": "first"}),
        "unknown key": issuer.sign_token("second"),
        "malformed": "a.b.c",
        "not a JWT": "text",
    }
    for cause, token in tokens.items():
        assert send_request(server, token).status_code == 401, cause


def test_identity_headers_are_ignored(server):
    headers = dict.fromkeys(("x-forwarded-email", "x-forwarded-user", "x-auth-request-email"), "ana@example.com")
    with make_http_client(server.url, None) as http:
        assert http.get(PROMPT_PATH, headers=headers).status_code == 401


def test_cached_token_expires_and_its_stream_ends(server, issuer):
    send_request(server, issuer.sign_token()).raise_for_status()
    token = issuer.sign_token(exp=int(time.time()) + 3)
    assert send_request(server, token, "/v1/events").status_code == 200
    assert send_request(server, token).status_code == 401


def test_scope_file_changes_apply_at_once(server, issuer, home):
    token = issuer.sign_token()
    with make_http_client(server.url, token) as http, http.stream("GET", "/v1/events") as response:
        assert response.status_code == 200
        write_file(home / "oidc-scopes.yaml", "emails: {}")
        assert send_request(server, token).status_code == 403
        response.read()
    write_file(home / "oidc-scopes.yaml", "emails: [")
    assert send_request(server, token).status_code == 503
    write_file(home / "oidc-scopes.yaml", SCOPES)
    assert send_request(server, token).status_code == 200


def test_rotated_key_is_fetched_and_withdrawn_key_is_rejected(server, issuer):
    old_token = issuer.sign_token()
    for _ in range(3):
        assert send_request(server, old_token).status_code == 200
    assert issuer.key_fetch_count == 1
    issuer.key_ids = ["second"]
    assert send_request(server, issuer.sign_token("second")).status_code == 200
    assert send_request(server, old_token).status_code == 401


def test_old_keys_are_refreshed_in_the_background(root, issuer, monkeypatch):
    monkeypatch.setattr(oidc_keys, "MAX_KEY_AGE_SECONDS", 0)
    monkeypatch.setattr(oidc, "MAX_CACHE_SECONDS", 0)
    with start_oidc_server(root, issuer) as server:
        token = issuer.sign_token()
        assert send_request(server, token).status_code == 200
        issuer.key_ids = ["second"]
        wait_until(lambda: send_request(server, token).status_code == 401)


def test_issuer_outage_affects_only_tokens_without_a_cached_key(root, issuer, home):
    named_token = create_token(home, "bot", ["read"])
    issuer.may_respond.clear()
    issuer.is_down = True
    with start_oidc_server(root, issuer) as server, ThreadPoolExecutor(1) as pool:
        waiting_response = pool.submit(send_request, server, issuer.sign_token())
        assert send_request(server, named_token).status_code == 200
        assert not waiting_response.done()
        issuer.may_respond.set()
        assert waiting_response.result().status_code == 503

        issuer.is_down = False
        assert send_request(server, issuer.sign_token()).status_code == 200
        issuer.is_down = True
        assert send_request(server, issuer.sign_token("second")).status_code == 401
        assert send_request(server, issuer.sign_token(sub="8")).status_code == 200


def test_cross_site_writes_are_rejected(server, issuer, agents):
    cases = [
        ({}, 201),
        ({"origin": server.url}, 201),
        ({"origin": "https://public.example", "sec-fetch-site": "same-origin"}, 201),
        ({"origin": "https://partner.example", "sec-fetch-site": "cross-site"}, 201),
        ({"origin": "https://other.example"}, 403),
        ({"origin": "null"}, 403),
        ({"origin": "http://127.0.0.1:1"}, 403),
        ({"sec-fetch-site": "cross-site"}, 403),
        ({"origin": "https://sibling.example", "sec-fetch-site": "same-site"}, 403),
    ]
    for index, (headers, expected_status) in enumerate(cases):
        body = {"id": f"new-{index}", "content": make_profile_text()}
        response = send_request(server, issuer.sign_token(), "/v1/agents", "POST", headers, json=body)
        assert response.status_code == expected_status, headers
        assert (agents / f"new-{index}.md").exists() == (expected_status == 201), headers


def test_display_name_is_sanitized_and_never_the_id(server, issuer):
    token = issuer.sign_token(name="operator\n<root@example.com>", email_verified=False, groups=["acme:support"])
    principal = send_request(server, token, "/v1/access").json()["principal"]
    assert principal == {"id": "oidc:7", "name": "operator root@example.com", "email": None}


def test_write_is_attributed_to_the_verified_email(server, issuer, home):
    write_file(home / "agents/iii.md", make_profile_text("Personal."))
    assert "Personal" not in send_request(server, issuer.sign_token()).text
    send_request(server, issuer.sign_token(), "/v1/agents/iii", "PATCH", json={"body": "New."}).raise_for_status()
    (record,) = server.http.get("/v1/audit").json()["records"]
    assert record["principal"] == "ana@example.com"
    assert record["name"] == "Ana Lima"


@pytest.mark.parametrize(
    ("options", "scopes", "message"),
    [
        ("--oidc-issuer http://127.0.0.1:1", "", "both --oidc-issuer and --oidc-audience"),
        ("--oidc-audience id", "", "both --oidc-issuer and --oidc-audience"),
        ("--oidc-audience id --oidc-issuer http://issuer.invalid", "", "must be an https URL"),
        *[
            ("--oidc-audience id --oidc-issuer http://127.0.0.1:1", scopes, message)
            for scopes, message in [
                ("email: {a@example.com: [read]}", "unknown key"),
                ("emails: {a@example.com: [admin]}", "'read', 'propose'"),
                ("emails: {example.com: [read]}", "*@DOMAIN"),
                ("emails:\n  *@example.com: [read]", "quote a key"),
                ("groups: {a: [read], a: [write]}", "is repeated"),
                ("version: 2", "version"),
            ]
        ],
    ],
)
def test_invalid_settings_stop_the_server(cli, home, options, scopes, message):
    write_file(home / "oidc-scopes.yaml", scopes)
    result = cli("serve", "--port", 0, *options.split())
    assert result.exit_code == 2
    assert message in result.stderr
