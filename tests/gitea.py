"""Run a real Gitea on loopback, with SQLite and all of its files in one directory."""

import getpass
import os
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import httpx2

from tests.helpers import wait_until
from tests.ports import reserve_port

GITEA = shutil.which("gitea")
USERNAME = "ada"
PASSWORD = "test-password"

_CONFIG_TEMPLATE = """\
RUN_USER = {system_user}
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
WORK_PATH = {directory}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
PATH = {directory}/gitea.db
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[oauth2]
JWT_SIGNING_ALGORITHM = ES256
[picture]
DISABLE_GRAVATAR = true
[actions]
ENABLED = false
[packages]
ENABLED = false
[cron]
ENABLED = false
[cron.update_checker]
ENABLED = false
[indexer]
ISSUE_INDEXER_TYPE = db
[log]
LEVEL = Warn
"""


class Gitea:
    """A running server at `url`. `api` is an HTTP client for `/api/v1`, signed in as the administrator `USERNAME`."""

    def __init__(self, url, api, command, environment, log_path):
        self.url = url
        self.api = api
        self._command = command
        self._environment = environment
        self._log_path = log_path
        self._process = None

    def start(self):
        """Start the server, and wait until it responds."""
        with self._log_path.open("ab") as log:
            self._process = subprocess.Popen([*self._command, "web"], env=self._environment, stdout=log, stderr=log)

        def is_ready():
            log_text = self._log_path.read_text()
            # Gitea keeps running when it cannot listen.
            assert self._process.poll() is None and "Failed to start server" not in log_text, log_text
            try:
                return self.api.get("/version").is_success
            except httpx2.TransportError:
                return False

        wait_until(is_ready, timeout=120)

    def stop(self):
        """Kill the server. Its repositories and its address stay, so it can be started again."""
        if self._process:
            self._process.kill()
            self._process.wait()

    def create_repository(self, name, *, private=True):
        """Create an empty repository of `USERNAME`, whose default branch is `main`. Return its clone URL."""
        response = self.api.post("/user/repos", json={"name": name, "private": private, "default_branch": "main"})
        return response.raise_for_status().json()["clone_url"]

    def create_token(self, name="test", scopes=("all",)):
        """Return a new access token of `USERNAME`."""
        response = self.api.post(f"/users/{USERNAME}/tokens", json={"name": name, "scopes": list(scopes)})
        return response.raise_for_status().json()["sha1"]

    def store_credentials(self, path):
        """Write the password to `path`, and make it a credential store in the test's global git configuration."""
        assert os.environ.get("GIT_CONFIG_GLOBAL"), "the real user's configuration must not be changed"
        path.write_text(self.url.replace("://", f"://{USERNAME}:{PASSWORD}@") + "\n")
        for key, value in (("credential.helper", f"store --file '{path}'"), (f"http.{self.url}.proxy", "")):
            subprocess.run(["git", "config", "--global", key, value], check=True)


@contextmanager
def start_gitea(directory: Path, extra_config=""):
    """Yield a `Gitea` whose state is in `directory`. `extra_config` is appended to its app.ini."""
    with reserve_port() as port, _start_gitea_on_port(directory, port, extra_config) as gitea:
        yield gitea


@contextmanager
def _start_gitea_on_port(directory, port, extra_config):
    directory.mkdir(parents=True, exist_ok=True)
    config_path = directory / "app.ini"
    config = _CONFIG_TEMPLATE.format(system_user=getpass.getuser(), directory=directory, port=port)
    config_path.write_text(config + extra_config)
    # Gitea writes to its global git configuration, which must not be the test's.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    environment["HOME"] = str(directory)
    command = [GITEA, "--config", str(config_path), "--work-path", str(directory)]
    user_options = ["--admin", "--username", USERNAME, "--password", PASSWORD, "--email", f"{USERNAME}@example.com"]
    for arguments in (["migrate"], ["admin", "user", "create", *user_options, "--must-change-password=false"]):
        result = subprocess.run([*command, *arguments], env=environment, capture_output=True, text=True, timeout=120)
        assert result.returncode == 0, result.stdout + result.stderr

    url = f"http://127.0.0.1:{port}"
    with httpx2.Client(base_url=f"{url}/api/v1", auth=(USERNAME, PASSWORD), trust_env=False, timeout=60) as api:
        gitea = Gitea(url, api, command, environment, directory / "gitea.log")
        try:
            gitea.start()
            yield gitea
        finally:
            gitea.stop()
