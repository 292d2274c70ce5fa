"""The interface of `Store`: its private lock, snapshots, unsaved buffers and write plans."""

import ast
from concurrent.futures import ThreadPoolExecutor

import pytest

from directory.backends.cached_file import parse_content
from directory.backends.memory import MemoryFile
from directory.backends.resource_kinds import AGENTS
from directory.store.write_plan import ConcurrentModificationError, ExistingFile, WritePlan
from tests.helpers import REPOSITORY_ROOT, make_profile_text, write_file

INTERNAL_MODULES = {
    f"directory.store.{name}"
    for name in ("change_detection", "change_publisher", "file_write", "store_state", "write_lock", "writer")
}


@pytest.fixture
def store(directory):
    return directory.workspace.store


def find_internal_uses(source, private_names):
    """Return the line numbers in `source` that import a store's internals or use `private_names` of another object."""
    line_numbers = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ImportFrom):
            modules = {node.module, *(f"{node.module}.{alias.name}" for alias in node.names)}
            if modules & INTERNAL_MODULES:
                line_numbers.append(node.lineno)
        elif isinstance(node, ast.Attribute) and node.attr in private_names and ast.unparse(node.value) != "self":
            line_numbers.append(node.lineno)
    return line_numbers


def test_only_store_package_accesses_lock(store):
    with store.read_cached() as snapshot:
        attribute_names = {*vars(store), *vars(snapshot)}
    private_names = {name for name in attribute_names if name.startswith("_")}
    assert attribute_names - private_names == {"layers", "event_log"}
    assert find_internal_uses("with service.store._state.lock: pass", private_names) == [1]
    assert find_internal_uses("from directory.store import store_state", private_names) == [1]

    package = REPOSITORY_ROOT / "directory"
    for path in package.rglob("*.py"):
        if not path.is_relative_to(package / "store"):
            assert find_internal_uses(path.read_text("utf-8"), private_names) == [], path


def test_non_blocking_read_returns_none_while_another_thread_has_snapshot(store):
    def try_read():
        with store.try_read_cached() as snapshot:
            return snapshot

    with ThreadPoolExecutor(1) as pool:
        with store.read_cached():
            assert pool.submit(try_read).result() is None
        assert pool.submit(try_read).result() is not None
    assert try_read() is not None


def test_write_waits_until_the_snapshot_is_closed(directory, store):
    directory.create("a", make_profile_text("Old"))
    with ThreadPoolExecutor(1) as pool, store.read_profile("a") as snapshot:
        revision = snapshot.get_entry(AGENTS, "a").content.revision
        future = pool.submit(directory.update, "a", make_profile_text("New"))
        with pytest.raises(TimeoutError):
            future.result(timeout=0.1)
        assert snapshot.get_entry(AGENTS, "a").content.revision == revision
    assert directory.prompt("a") == "New"


def test_buffer_changes_only_its_own_view(directory, store):
    directory.create("base", make_profile_text("Saved"))
    directory.create("child", make_profile_text("Child", extends="base"))
    buffer = MemoryFile(AGENTS, store.layers[0], "base.md", make_profile_text("Unsaved").encode(), modified=0)
    with store.read_profile("child") as snapshot:
        view = snapshot.with_unsaved_file(AGENTS, "base", buffer)
        assert [str(segment.text) for segment in view.resolve("child").segments] == ["Unsaved", "Child"]
    assert directory.prompt("child") == "Saved\n\nChild"


def test_deleting_in_a_buffer_exposes_the_lower_layer(store, agents, home):
    write_file(home / "agents/iii.md", make_profile_text())
    write_file(agents / "a.md", make_profile_text())
    with store.read_files() as snapshot:
        assert snapshot.with_unsaved_file(AGENTS, "iii", None).find_file(AGENTS, "iii").layer.kind == "builtin"
        assert snapshot.with_unsaved_file(AGENTS, "a", None).get_ids(AGENTS) == snapshot.get_ids(AGENTS) - {"a"}


def make_plan(store, op, **expected_state):
    data = make_profile_text("Planned").encode()
    content = parse_content(AGENTS, data)
    layer = store.layers[0]
    return WritePlan(
        kind=AGENTS, id="a", op=op, layer=layer, relative_path="a.md", data=data, content=content, **expected_state
    )


def test_update_plan_is_rejected_if_the_file_changed(store, agents):
    path = write_file(agents / "a.md", make_profile_text("Old"))
    file = store.find_write_target(AGENTS, "a").file
    plan = make_plan(store, "update", replaces=ExistingFile(file, file.read()))
    write_file(path, make_profile_text("External"))
    with pytest.raises(ConcurrentModificationError):
        store.write(plan)
    assert path.read_text() == make_profile_text("External")


def test_create_plan_is_rejected_if_another_path_took_the_id(store, agents):
    assert store.find_write_target(AGENTS, "a", is_new=True) is None
    plan = make_plan(store, "create")
    write_file(agents / "team/a.md", make_profile_text("External"))
    with pytest.raises(ConcurrentModificationError):
        store.write(plan)
    assert not (agents / "a.md").exists()


def test_contending_writes_without_a_revision_all_succeed(directory, monkeypatch):
    monkeypatch.setattr("os.fsync", lambda descriptor: None)
    directory.create("a", make_profile_text())
    expected = {f"key{index}": index for index in range(32)}
    with ThreadPoolExecutor(len(expected)) as pool:
        list(pool.map(lambda key: directory.patch("a", set={key: expected[key]}), expected))
    assert directory.get("a").extra == expected
