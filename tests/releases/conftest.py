import pytest

from directory.releases import label_reader, storage
from tests.git_fixtures import git, isolate_git_config  # noqa: F401 (fixtures)
from tests.helpers import make_profile_text, write_file
from tests.services.conftest import profiles  # noqa: F401 (fixture)


@pytest.fixture
def save(agents):
    """Return a function that writes a profile's file, as an external editor would."""

    def save_profile(id, body, **keys):
        return write_file(agents / f"{id}.md", make_profile_text(body, **keys))

    return save_profile


@pytest.fixture
def releases(root):
    return root / ".agent-releases"


@pytest.fixture
def short_waits(monkeypatch):
    monkeypatch.setattr(storage, "WAIT_SECONDS", 0.02)
    monkeypatch.setattr(label_reader, "DELETION_DELAY_SECONDS", 3600)
