"""A save that fails behind real nginx, while every other request succeeds."""

import subprocess
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from tests.helpers import make_profile_text, wait_until, write_file
from tests.nginx import NGINX
from tests.ports import is_listening, reserve_port_for_test

pytestmark = pytest.mark.skipif(not NGINX, reason="needs nginx")

CONFIG = """
daemon off;
master_process off;
pid nginx.pid;
events {{}}
http {{
    access_log off;
    client_body_temp_path temp;
    proxy_temp_path temp;
    fastcgi_temp_path temp;
    uwsgi_temp_path temp;
    scgi_temp_path temp;
    server {{
        listen 127.0.0.1:{port};
        proxy_set_header Host $http_host;
        reset_timedout_connection on;
        location / {{ proxy_pass {url}; }}
        location = /v1/agents/bad-gateway {{ proxy_pass http://127.0.0.1:{closed_port}; }}
        location = /v1/agents/too-large {{ client_max_body_size 16; proxy_pass {url}; }}
        location = /v1/agents/reset {{ return 444; }}
    }}
}}
"""


@pytest.fixture
def proxy(server, tmp_path):
    port = reserve_port_for_test()
    config = CONFIG.format(port=port, url=server.url, closed_port=reserve_port_for_test())
    path = write_file(tmp_path / "nginx" / "nginx.conf", config)
    with subprocess.Popen([NGINX, "-p", path.parent, "-c", path, "-e", "error.log"]) as nginx:
        try:
            wait_until(lambda: is_listening(port))
            yield SimpleNamespace(url=f"http://127.0.0.1:{port}")
        finally:
            nginx.terminate()


@pytest.mark.parametrize(
    ("id", "cause"),
    [("bad-gateway", "(HTTP 502)"), ("too-large", "too large (HTTP 413)"), ("reset", "did not respond.")],
)
def test_failed_put_shows_the_cause_and_keeps_the_draft(tabs, proxy, agents, id, cause):
    tabs.expect_failed_requests()
    path = write_file(agents / f"{id}.md", make_profile_text("Old."))
    tab = tabs.open(proxy, f"agents/{id}")
    tab.get_field("System prompt").fill("New.")
    tab.get_button("Save").click()
    alert = tab.main.get_by_role("alert")
    expect(alert).to_contain_text("Not saved.")

    write_file(
        agents / "other.md", make_profile_text(name="Other")
    )  # Later requests that succeed must not clear the error.
    expect(tab.sidebar_list).to_contain_text("Other")
    expect(alert).to_contain_text(cause)
    assert path.read_text() == make_profile_text("Old.")
    tab.page.reload()
    expect(tab.get_field("System prompt")).to_have_value("New.")
    tab.page.close()
