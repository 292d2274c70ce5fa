"""Helpers for the tests of proposals and of following a forge."""

import shutil

from directory.authorization import Principal, RequestContext, RequestContextManager, expand_scopes
from directory.forge.follower import ForgeFollower
from tests.git_fixtures import GitRunner
from tests.helpers import write_file

BASE_BODY = "First line.\n\nSecond line.\n\nThird line."
PROTECTING_HOOK = '#!/bin/sh\nif grep -q "refs/heads/main"; then echo "main is protected" >&2; exit 1; fi\n'


def act_as(name, *scopes, email=None):
    """Return a context manager in which calls are made by the named token `name`."""
    context = RequestContext(Principal("token", name, email), expand_scopes(scopes or ["propose"], allow_runs=True))
    return RequestContextManager(context)


def make_change(directory, old, new, id="base"):
    """Return the change that replaces `old` with `new` in the profile `id`."""
    source = directory.source(id)
    assert old in source.content
    return {"kind": "agents", "id": id, "content": source.content.replace(old, new), "revision": source.revision}


def propose_edit(directory, old="First", new="Proposed", *, title="Reword it", author="sam"):
    with act_as(author, email=f"{author}@example.com"):
        return directory.create_proposal(title, [make_change(directory, old, new)])


def write_edit(directory, old, new, *, author="wen", id="base"):
    with act_as(author, "write", email=f"{author}@example.com"):
        return directory.update(id, make_change(directory, old, new, id)["content"])


class Forge:
    """A bare repository, a colleague's clone of it, and the follower of `directory`."""

    def __init__(self, directory, git, path):
        self.path = path
        self.git = git
        self.bare = GitRunner(path)
        self.colleague = GitRunner(path.with_name("colleague"))
        git("clone", "--quiet", "--bare", ".", path)
        git("clone", "--quiet", path, self.colleague.directory)
        git("remote", "add", "origin", path)
        git("fetch", "--quiet", "origin")
        self.directory = directory
        self.restart_follower()

    def restart_follower(self):
        self.directory.workspace.forge = ForgeFollower(self.directory.workspace, "origin", 3600)

    def synchronize_once(self):
        """Run one round, check that the checkout is clean, and return the status."""
        self.directory.workspace.forge.synchronize_once()
        assert self.git("status", "--porcelain") == ""
        return self.directory.get_forge_status()

    def set_running(self, is_running):
        stopped_path = self.path.with_name("stopped")
        shutil.move(*((stopped_path, self.path) if is_running else (self.path, stopped_path)))

    def protect_main(self):
        write_file(self.path / "hooks/pre-receive", PROTECTING_HOOK).chmod(0o755)

    def push_edit(self, old, new):
        self.colleague("pull", "--quiet")
        path = self.colleague.directory / "agents/base.md"
        path.write_text(path.read_text().replace(old, new))
        self.colleague.commit("Edit on the forge")
        self.publish_colleague_commits()

    def merge_branch(self, branch, *options):
        self.colleague("pull", "--quiet")
        identity = ("-c", "user.name=Max", "-c", "user.email=max@example.com")
        self.colleague(*identity, "merge", "--quiet", "--no-commit", *options, f"origin/{branch}")
        self.colleague(*identity, "commit", "--quiet", "--message", "Merge it")
        self.publish_colleague_commits()

    def publish_colleague_commits(self):
        self.bare("fetch", "--quiet", self.colleague.directory, "+main:main")  # As on a forge, no hook applies.
