"""Model-based tests: the store against a dictionary, under random writes and external edits."""

import os
import random
from typing import NamedTuple

import pytest

from directory import ConflictError, Directory, InheritanceError, InvalidFileError, NotFoundError
from directory.backends.cached_file import compute_revision
from tests.helpers import make_profile_text, write_file

IDS = "abcde"
ACTIONS = ["create", "update", "delete", "restore", "rename", "save", "save", "corrupt", "remove"]


class ModelFile(NamedTuple):
    parent_id: str | None
    body: str | None
    """None for a file without frontmatter, which is invalid."""

    def format_text(self):
        if self.body is None:
            return "no frontmatter"
        if self.parent_id:
            return make_profile_text(self.body, extends=self.parent_id)
        return make_profile_text(self.body)

    def get_revision(self):
        return compute_revision(self.format_text().encode())


INVALID_FILE = ModelFile(None, None)


class StoreModel:
    """Applies each action both to `directory` and to a dictionary of files."""

    def __init__(self, directory, agents, rng):
        self.directory = directory
        self.agents = agents
        self.rng = rng
        self.files = {}
        self.history = {id: [] for id in IDS}
        """Each file that a write replaced or wrote, by id."""

    def get_expected_prompt(self, id):
        """Return the prompt of `id`, or the type of the error that reading it must raise."""
        if id not in self.files:
            return NotFoundError
        if self.files[id] == INVALID_FILE:
            return InvalidFileError
        bodies = []
        visited_ids = set()
        while id:
            if id in visited_ids or self.files.get(id, INVALID_FILE) == INVALID_FILE:
                return InheritanceError
            visited_ids.add(id)
            bodies.insert(0, self.files[id].body)
            id = self.files[id].parent_id
        return "\n\n".join(bodies)

    def apply_random_action(self, file):
        id, other_id = self.rng.sample(IDS, 2)
        action = self.rng.choice(ACTIONS)
        expected_error = self._get_expected_error(action, id, other_id)
        if expected_error:
            arguments = {"delete": [], "rename": [other_id]}.get(action, [file.format_text()])
            with pytest.raises(expected_error):
                getattr(self.directory, action)(id, *arguments)
        elif action in ("create", "update"):
            getattr(self.directory, action)(id, file.format_text())
            self.history[id] += [self.files.get(id, file), file]
            self.files[id] = file
        elif action == "delete":
            self.directory.delete(id)
            self.history[id].append(self.files.pop(id))
        elif action == "restore" and self.history[id]:
            self._restore_random_version(id)
        elif action == "rename":
            self._rename(id, other_id)
        elif action in ("save", "corrupt"):
            self.files[id] = INVALID_FILE if action == "corrupt" else file
            write_file(self.agents / f"{id}.md", self.files[id].format_text())
        elif action == "remove" and id in self.files:
            del self.files[id]
            (self.agents / f"{id}.md").unlink()

    def _get_expected_error(self, action, id, other_id):
        if action in ("update", "delete", "rename") and id not in self.files:
            return NotFoundError
        if (action == "create" and id in self.files) or (action == "rename" and other_id in self.files):
            return ConflictError
        return None

    def _restore_random_version(self, id):
        current_revisions = {self.files[id].get_revision()} if id in self.files else set()
        listed_revisions = {version.revision for version in self.directory.history(id).versions}
        expected_revisions = {file.get_revision() for file in self.history[id]}
        assert listed_revisions - current_revisions == expected_revisions - current_revisions
        file = self.rng.choice(self.history[id])
        self.directory.restore(id, file.get_revision())
        self.history[id].append(self.files.get(id, file))
        self.files[id] = file

    def _rename(self, id, new_id):
        self.directory.rename(id, new_id)
        self.files[new_id] = self.files.pop(id)
        self.history[new_id] += [*self.history[id], self.files[new_id]]
        self.history[id] = []
        for child_id, child in list(self.files.items()):
            if child.parent_id == id and child_id != new_id:
                self.files[child_id] = child._replace(parent_id=new_id)
                self.history[child_id] += [child, self.files[child_id]]


@pytest.fixture(autouse=True)
def disable_waits(monkeypatch):
    """Skip syncs, and the waits for an editor's partial save, which these tests never make."""
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    monkeypatch.setattr("directory.backends.disk_file.get_age_seconds", lambda status: 1)
    monkeypatch.setattr("directory.backends.filesystem.get_age_seconds", lambda status: 1)


def read_prompt_or_error_type(directory, id):
    try:
        return directory.prompt(id)
    except (NotFoundError, InvalidFileError, InheritanceError) as error:
        return type(error)


@pytest.mark.parametrize("seed", range(8))
def test_reads_history_and_events_match_the_model(directory, agents, seed):
    rng = random.Random(seed)
    model = StoreModel(directory, agents, rng)
    cursor = directory.list().cursor
    subscriber_prompts = dict.fromkeys(IDS, NotFoundError)
    for step in range(150):
        model.apply_random_action(ModelFile(rng.choice([None, None, *IDS]), f"text {step}"))
        id = rng.choice(IDS)
        assert read_prompt_or_error_type(directory, id) == model.get_expected_prompt(id)
        if rng.random() < 0.4:
            assert {row.id for row in directory.list().agents if not row.builtin} == set(model.files)
            # A subscriber that refreshes only the ids that events name must reach the same state.
            for event in directory.workspace.store.event_log.read_after(cursor):
                cursor = event.cursor
                for id in (event.name, *event.affected):
                    subscriber_prompts[id] = model.get_expected_prompt(id)
            assert subscriber_prompts == {id: model.get_expected_prompt(id) for id in IDS}
    expected_texts = {id: file.format_text() for id, file in model.files.items()}
    assert {path.stem: path.read_text() for path in agents.glob("*.md")} == expected_texts


def dump_profiles(directory, ids):
    return {id: directory.get(id).model_dump_json(exclude={"modified_at"}) for id in ids}


@pytest.mark.parametrize("seed", range(4))
def test_incrementally_updated_store_matches_a_new_store(directory, root, agents, monkeypatch, seed):
    monkeypatch.setattr("directory.store.change_publisher._BODY_CHANGES_PER_CLEANUP", 7)
    rng = random.Random(seed)
    ids = ["iii", *"abcdefghijk"]  # One chain, whose root extends the built-in with the same id.
    for id, parent_id in zip(ids, ["iii", *ids], strict=False):
        keys = {"include": "f"} if id in "cf" else {}
        write_file(agents / f"{id}.md", make_profile_text(id, extends=parent_id, **keys))
    write_file(root / "prompts/f.md", "F")
    before = dump_profiles(Directory(root), ids)
    for step in range(60):
        id = rng.choice(ids)
        key = rng.choice(["body"] * 6 + ["fragment", "description", "model", "extends", "include"])
        values = {"extends": rng.choice(ids), "include": rng.choice([["f"], ["ask"], ["gone"]])}
        value = values.get(key, f"v{step}")
        if key == "fragment":
            id = None
            predicted_ids = directory.preview_system_prompt("f", body=value).affected
            affected_ids = directory.patch_system_prompt("f", body=value).affected
        else:
            change = {"body": rng.choice([value, value, ""])} if key == "body" else {"set": {key: value}}
            predicted_ids = directory.preview(id, **change).affected
            affected_ids = directory.patch(id, **change).affected
        after = dump_profiles(Directory(root), ids)
        expected_ids = sorted(other for other in ids if other != id and after[other] != before[other])
        assert affected_ids == expected_ids
        assert predicted_ids == expected_ids
        sample_ids = rng.sample(ids, 2)  # The others stay unread across several edits.
        assert dump_profiles(directory, sample_ids) == {other: after[other] for other in sample_ids}
        before = after
    assert dump_profiles(directory, ids) == before


@pytest.mark.parametrize(("old", "new"), [("{a: ask, b: allow}", "{b: allow, a: ask}"), ("1", "true"), ("1", "1.0")])
def test_change_between_values_that_compare_equal_affects_descendants(directory, old, new):
    directory.create("base", make_profile_text(rules=old))
    directory.create("child", make_profile_text(extends="base"))
    before = directory.get("child")
    assert directory.update("base", make_profile_text(rules=new)).affected == ["child"]
    after = directory.get("child")
    assert repr(after.extra) == repr(directory.get("base").extra)
    assert after.digest != before.digest
