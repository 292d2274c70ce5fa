import re

import pytest

from tests.helpers import REPOSITORY_ROOT, make_profile_text, write_file
from tests.test_docs import ADDRESS, parse_code_blocks


@pytest.fixture
def release_digests(agents, directory):
    """Promote two versions of `support`, and return their digests, oldest first."""
    digests = []
    for body, model in (("Refunds take 30 days.", "model-1"), ("Refunds take 14 days.", "model-2")):
        write_file(agents / "support.md", make_profile_text(body, model=model, disallowed_tools="delete_order"))
        directory.promote("production", ["support"])
        digests.append(directory.get("support@production").digest)
    return digests


@pytest.fixture
def application(tmp_path, server):
    """Return a directory with the files of docs/frameworks.md, which connect to `server`."""
    path = tmp_path / "application"
    for block in parse_code_blocks(REPOSITORY_ROOT / "docs/frameworks.md"):
        title = re.search(r'title="(.+)"', block.info)
        if title:
            write_file(path / title[1], block.content.replace(ADDRESS, f"127.0.0.1:{server.port}"))
    return path
