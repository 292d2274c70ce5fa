import asyncio
import inspect
import subprocess
import sys
from unittest.mock import create_autospec

import pytest

from directory import (
    AsyncClient,
    Client,
    Directory,
    ForbiddenError,
    InheritanceError,
    InvalidInputError,
    UnauthorizedError,
    verify,
)
from directory.api import OPERATIONS
from directory.authorization import ANONYMOUS_CONTEXT, Principal, RequestContext, RequestContextManager
from directory.integrations.mcp import tools
from tests.helpers import REPOSITORY_ROOT, TOKEN, make_profile_text, start_server, write_file


class SuffixDirectory(Directory):
    """Appends the number of calls so far to each system prompt."""

    call_count = 0

    def prompt(self, *args, **kwargs):
        self.call_count += 1
        return f"{super().prompt(*args, **kwargs)} {self.call_count}"

    def get(self, *args, **kwargs):
        self.call_count += 1
        profile = super().get(*args, **kwargs)
        return profile.model_copy(update={"system_prompt": f"{profile.system_prompt} {self.call_count}"})

    def create(self, id, content):
        return super().create(f"team-{id}", content)


@pytest.fixture
def subclass_directory(root, agents):
    write_file(agents / "a.md", make_profile_text("Hello {{who}}", variables="{who: you}"))
    with SuffixDirectory(root) as directory:
        yield directory


def test_override_runs_on_every_call(subclass_directory):
    assert [subclass_directory.prompt("a") for _ in range(3)] == ["Hello you 1", "Hello you 2", "Hello you 3"]


def test_server_calls_overrides(subclass_directory):
    with start_server(subclass_directory) as server, Client(server.url, token=TOKEN) as client:
        assert client.prompt("a") == "Hello you 1"
        assert client.prompt("a", variables={"who": "me"}) == "Hello me 2"
        assert client.get("a").system_prompt == "Hello you 3"
        assert client.get("a").system_prompt == "Hello you 4"
        assert client.create("b", make_profile_text("B")).id == "team-b"
        assert client.create("c", make_profile_text("C")).id == "team-c"


def test_mcp_calls_overrides(subclass_directory):
    results = [tools.call_tool(subclass_directory, "get_prompt", {"id": "a"}) for _ in range(2)]
    assert [result.content[0].text for result in results] == ["Hello you 1", "Hello you 2"]


def test_client_override_runs_on_every_call(server):
    requested_ids = []

    class LoggingClient(Client):
        def get(self, id, **options):
            requested_ids.append(id)
            return super().get(id, **options)

    with LoggingClient(server.url, token=TOKEN) as client:
        client.get("iii")
        client.get("iii")
    assert requested_ids == ["iii", "iii"]


@pytest.mark.parametrize("facade_class", [Directory, Client])
def test_autospec_checks_signatures(facade_class):
    mock = create_autospec(facade_class, instance=True)
    mock.get("a", raw=True)
    mock.get.assert_called_once_with("a", raw=True)
    with pytest.raises(TypeError):
        mock.get("a", unknown=True)


def test_autospec_of_async_client_is_awaitable():
    mock = create_autospec(AsyncClient, instance=True)
    mock.prompt.return_value = "Text"
    assert asyncio.run(mock.prompt("a")) == "Text"


@pytest.mark.parametrize(("facade_class", "is_async"), [(Directory, False), (Client, False), (AsyncClient, True)])
def test_only_async_client_has_coroutine_functions(facade_class, is_async):
    assert {inspect.iscoroutinefunction(getattr(facade_class, name)) for name in OPERATIONS} == {is_async}


def test_generated_client_methods_are_current():
    subprocess.run([sys.executable, REPOSITORY_ROOT / "scripts" / "generate_client.py", "--check"], check=True)


def test_invalid_argument_names_its_parameter(directory):
    with pytest.raises(InvalidInputError) as raised:
        directory.list(limit=0)
    assert raised.value.details["fields"] == ["limit"]


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("history", {"id": "iii"}),
        ("list", {"deleted": True}),
        ("create", {"id": "a", "content": "A"}),
        ("list_runs", {}),
        ("plan_interactive_run", {"agent": "iii"}),
        ("check", {}),
        ("export", {"targets": ["claude"]}),
        ("import_files", {"paths": [], "dry_run": True}),
    ],
)
def test_read_scope_is_rejected_where_another_scope_is_required(directory, name, arguments):
    with RequestContextManager(ANONYMOUS_CONTEXT):
        assert directory.list().agents
        with pytest.raises(UnauthorizedError):
            getattr(directory, name)(**arguments)


def test_read_only_directory_rejects_fix(root):
    with Directory(root, read_only=True) as directory, pytest.raises(ForbiddenError):
        directory.check(fix=True)


def list_loaded_modules(code):
    """Run `code` in a new interpreter, and return the modules that it imported."""
    program = f"import sys\n{code}\nprint(*sys.modules, file=sys.stderr)"
    stderr = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stderr
    return set(stderr.split())


def list_loaded_packages(code):
    return {name.split(".")[1] for name in list_loaded_modules(code) if name.startswith("directory.")}


def test_client_does_not_import_the_server_side():
    packages = list_loaded_packages("from directory import AsyncClient, Client")
    assert "client" in packages
    assert packages & {"api", "services", "store"} == set()


def test_get_command_does_not_import_unrelated_packages(root):
    packages = list_loaded_packages(
        f"from directory.cli import main\nmain(['get', 'iii', '--root', {str(root)!r}], standalone_mode=False)"
    )
    assert "api" in packages
    assert packages & {"client", "editor", "harness", "interop", "lint", "policy", "server", "vendors"} == set()


@pytest.mark.parametrize(
    "code",
    ["from directory import Client", "from directory.cli import main; main(['get', 'iii'], standalone_mode=False)"],
)
def test_startup_does_not_import_unused_modules(code, root, monkeypatch):
    monkeypatch.setenv("DIRECTORY_ROOT", str(root))
    models = ["audit", "bundles", "editor", "evals", "git", "history", "prompts", "proposals", "runs", "skills"]
    models += ["releases"] if "Client" in code else ["releases", "profiles"]
    packages = ["evals", "forge", "language", "proposals", "releases", "sources", "services.documents", "store.watcher"]
    unused_modules = {"sqlite3", "rich", "starlette"}
    unused_modules.update(f"directory.models.{name}" for name in models)
    unused_modules.update(f"directory.{name}" for name in packages)
    assert list_loaded_modules(code) & unused_modules == set()


def test_local_operations_take_one_name_or_path(directory, root):
    write_file(root / "notes/triage.md", make_profile_text(name="triage", description="Sorts issues"))
    assert [row.id for row in directory.import_files(root / "notes").files] == ["triage"]
    assert [row.id for row in directory.export("claude", agents="triage").files] == ["triage"]


@pytest.mark.parametrize(
    ("name", "args"),
    [("evaluate", ["iii"]), ("submit_interactive_run", ["iii", "Hi"]), ("plan_interactive_run", ["iii"])],
)
def test_local_method_requires_approve_scope(directory, name, args):
    context = RequestContext(Principal("token", "ci"), frozenset({"read", "private", "run"}))
    with RequestContextManager(context), pytest.raises(ForbiddenError) as raised:
        getattr(directory, name)(*args, harness="echo", approve=True)
    assert raised.value.details == {"scope": "approve"}


def test_type_hints_of_public_methods_and_functions_resolve():
    list_loaded_modules("""
import inspect, typing
import directory

for name, method in inspect.getmembers(directory.Directory, inspect.isfunction):
    typing.get_type_hints(method)
for function in (directory.check, directory.diff, directory.evaluate, directory.verify, directory.compare):
    typing.get_type_hints(function)
assert typing.get_type_hints(directory.Directory.get_run)["return"] is directory.Run
""")


def test_verify_reports_the_cause_of_a_broken_chain(directory, agents, server):
    write_file(agents / "a.md", make_profile_text(extends="gone"))
    with Client(server.url, token=TOKEN) as client:
        profiles = [directory.get("a"), client.get("a")]
    for profile in profiles:
        with pytest.raises(InheritanceError, match='does not resolve: "a" extends "gone"'):
            verify([{"role": "assistant", "content": "Hi"}], agent=profile)
