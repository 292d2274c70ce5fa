import os

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings

from directory import Directory
from directory.cli import main
from tests.helpers import start_server
from tests.ports import current_test_reservations

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, suppress_health_check=HealthCheck)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Return the user layer's directory, and isolate the test from the real user's settings and state."""
    for name in [name for name in os.environ if name.startswith("DIRECTORY_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("DIRECTORY_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("DIRECTORY_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    return tmp_path / "home"


@pytest.fixture(autouse=True)
def release_reserved_ports():
    with current_test_reservations:
        yield


@pytest.fixture
def root(tmp_path):
    (tmp_path / "project" / "agents").mkdir(parents=True)
    return tmp_path / "project"


@pytest.fixture
def agents(root):
    return root / "agents"


@pytest.fixture
def directory(root):
    with Directory(root) as directory:
        yield directory


@pytest.fixture
def server(root):
    """Serve `root`. The result has `url`, `port`, `app` and `http`, a client with the write token."""
    with start_server(Directory(root)) as server:
        yield server


@pytest.fixture
def cli(root, monkeypatch):
    """Return a function that runs the `directory` command in this process, with `root` as the working directory."""
    monkeypatch.chdir(root)

    def invoke_cli(*args, **options):
        return CliRunner().invoke(main, list(map(str, args)), catch_exceptions=False, **options)

    return invoke_cli
