import pytest

from directory import Directory
from tests.git_fixtures import GitRunner
from tests.helpers import make_profile_text, write_file


class Upstream(GitRunner):
    """A repository that is used as a source."""

    @property
    def url(self):
        return str(self.directory)

    def publish(self, files=None):
        """Commit `files`, by path. A text of None deletes its file. Return the commit."""
        for path, text in (files or {}).items():
            if text is None:
                (self.directory / path).unlink()
            else:
                write_file(self.directory / path, text)
        return self.commit()

    def add_source(self, other, **options):
        Directory(self.directory).add_source(other.url, **options)
        return self.commit()

    def update_sources(self):
        Directory(self.directory).update_sources()
        return self.commit()


@pytest.fixture
def create_upstream(tmp_path):
    def create_repository(name, files=None):
        upstream = Upstream(tmp_path / name)
        upstream.directory.mkdir(parents=True)
        upstream("init", "--quiet")
        upstream.publish(files)
        return upstream

    return create_repository


@pytest.fixture
def company(create_upstream):
    files = {
        "agents/engineer.md": make_profile_text("Write tests.", include="[safety]", disallowed_tools="[WebFetch]"),
        "prompts/safety.md": "Be careful.\n",
    }
    return create_upstream("company", files)


@pytest.fixture
def project(directory, agents, company):
    """Return the `Directory` of a project whose profile `pay` extends the `engineer` of the source `company`."""
    write_file(agents / "pay.md", make_profile_text("Handle payments.", extends="engineer"))
    directory.add_source(company.url)
    return directory
