import pytest

from tests.git_fixtures import git, isolate_git_config  # noqa: F401
from tests.helpers import make_profile_text, write_file
from tests.proposals.support import BASE_BODY


@pytest.fixture
def project(git, agents):  # noqa: F811
    """Commit the profile `base` and its child `reviewer`, and return the `GitRunner`."""
    write_file(agents / "base.md", make_profile_text(BASE_BODY))
    write_file(agents / "reviewer.md", make_profile_text("Review.", extends="base"))
    git.commit("Add the profiles")
    return git
