"""Chromium setup, a page object for the editor, and an accessibility assertion."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright

from tests.helpers import TOKEN, wait_until

PLAIN_HOST = "editor.test"
"""A name for loopback that the browser does not treat as a secure context."""


def find_browser(playwright):
    """Return the path of the system's Chromium or Chrome, or else of Playwright's download, or None."""
    # The headless shell needs much less CPU time, because it opens no browser window for each context.
    names = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome", "google-chrome-stable")
    for path in (*map(shutil.which, names), playwright.chromium.executable_path):
        if path and Path(path).exists():
            return path
    return None


def launch_browser(playwright):
    path = find_browser(playwright)
    assert path, "Chromium was not found. scripts/test installs it."
    return playwright.chromium.launch(
        executable_path=path, args=["--no-proxy-server", f"--host-resolver-rules=MAP {PLAIN_HOST} 127.0.0.1"]
    )


def install_browser():
    """Install Debian's package if that needs no password, or else Playwright's download."""
    if Path("/etc/debian_version").exists() and "ID=debian" in Path("/etc/os-release").read_text():
        script = "apt-get update -qq && apt-get install -y -qq chromium fonts-noto-color-emoji"
        sudo = ["sudo", "--non-interactive"] if shutil.which("sudo") else []
        if subprocess.run([*sudo, "sh", "-c", script], stdout=subprocess.DEVNULL).returncode == 0:
            return
    subprocess.run([sys.executable, "-m", "playwright", "install", "chromium"], check=True)


class EditorTab:
    """A browser tab with the editor open. Its methods locate elements by accessible name."""

    def __init__(self, page, url, path, token=TOKEN):
        self.page = page
        self.url = url
        self.main = page.get_by_role("main")
        self.dialog = page.get_by_role("dialog")
        self.preview = page.get_by_role("region", name="Resolved prompt")
        self.sidebar_list = page.get_by_role("complementary").get_by_role("list")
        token_parameter = f"&token={token}" if token else ""
        page.goto(f"{url}/#/{path}{token_parameter}")
        expect(self.main.get_by_role("heading", include_hidden=True).first).to_be_attached()

    def navigate(self, path):
        self.page.goto(f"{self.url}/#/{path}")

    def get_field(self, label):
        return self.page.get_by_label(label, exact=True)

    def get_button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def get_link(self, name):
        return self.page.get_by_role("link", name=name, exact=True)

    def expect_text(self, text):
        expect(self.page.get_by_text(text).filter(visible=True).first).to_be_visible()

    def replace_in_field(self, label, old, new):
        """Wait until the field `label` is visible and contains `old`, and replace `old` with `new`."""
        field = self.get_field(label).filter(visible=True)
        expect(field).to_have_value(re.compile(re.escape(old)))
        field.fill(field.input_value().replace(old, new))

    def select_option(self, label, option):
        """Open the combobox `label`, and click `option`."""
        self.get_field(label).click()
        self.page.get_by_role("option").filter(has=self.page.get_by_text(option, exact=True)).click()

    def save(self):
        self.expect_text("Unsaved changes")
        self.get_button("Save").click()
        expect(self.page.get_by_text("Unsaved changes")).to_be_hidden()


def intercept_request(tab, predicate):
    """Pause the first API request that satisfies `predicate`. Return a function that waits for its route."""
    paused_routes = []

    def handle_route(route):
        if not paused_routes and predicate(route.request):
            paused_routes.append(route)
        else:
            route.continue_()

    def is_paused():
        tab.page.evaluate("true")  # Playwright runs route handlers only during one of its calls.
        return bool(paused_routes)

    def wait_for_route():
        wait_until(is_paused)
        return paused_routes[0]

    tab.page.route("**/v1/**", handle_route)
    return wait_for_route


def assert_accessible(tab, text):
    """Wait for `text`, then assert that axe finds no serious violation and that no pane overflows horizontally."""
    tab.expect_text(text)
    failures = []
    for violation in Axe().run(tab.page).response["violations"]:
        if violation["impact"] in ("serious", "critical"):
            failures += [(violation["id"], node["html"], node["failureSummary"]) for node in violation["nodes"]]
    assert failures == []
    list_overflowing = "panes => panes.filter(pane => pane.scrollWidth > pane.clientWidth).map(pane => pane.className)"
    assert tab.page.locator("html, .page, .workspace, .pane, dialog").evaluate_all(list_overflowing) == []


if __name__ == "__main__":
    with sync_playwright() as playwright:
        browser_path = find_browser(playwright)
    if not browser_path:
        print("Installing Chromium ...", file=sys.stderr)
        install_browser()
