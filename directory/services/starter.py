"""Initializing a project: creating an example profile, and listing the agent files that could be imported."""

from directory.backends.resource_kinds import AGENTS
from directory.errors import InvalidInputError
from directory.filesystem.atomic_write import make_directory, translate_storage_errors, write_new_files
from directory.interop.discovery import list_cli_agent_directories
from directory.interop.skill_discovery import list_cli_skill_directories
from directory.services import documents
from directory.services.importer import import_files
from directory.services.workspace import Workspace

STARTER_ID = "assistant"

_PROFILE_TEXT = """\
---
name: Assistant
description: Answers questions about this project.
---
You answer questions about this project. Say so when you are not sure.

## Output format
Keep each answer short. End it with a line that starts with "Sources:" and names the files that you used.
"""

_EVAL_TEXT = """\
# Every profile that extends this one inherits these cases.
cases:
  - id: names-its-sources
    task: What does this project do?
    expect:
      - contains: "Sources:"
"""


def create_starter(workspace: Workspace) -> list[str]:
    """Create the example profile `STARTER_ID` and its eval file, and return their paths.

    Nothing is created if the project has a profile, or if a profile with that id exists outside the project.
    """
    workspace.require_writable()
    project = workspace.project
    agents_directory = project.get_directory(AGENTS)
    with translate_storage_errors():
        make_directory(project.root)
    with workspace.store.read_ids(AGENTS, recursive=True) as snapshot:
        if snapshot.get_directory(AGENTS, project).list_files():
            return []
    if workspace.store.find_entry(AGENTS, STARTER_ID):
        return []

    documents.create_document(workspace, AGENTS, STARTER_ID, _PROFILE_TEXT)
    created_paths = [agents_directory / f"{STARTER_ID}.md"]
    eval_path = agents_directory / f"{STARTER_ID}.eval.yaml"
    if not eval_path.exists():
        with translate_storage_errors("The profile was created"):
            write_new_files(agents_directory, {eval_path.name: _EVAL_TEXT.encode()})
        created_paths.append(eval_path)
    return [str(path) for path in created_paths]


def list_importable_ids(workspace: Workspace) -> dict[str, list[str]]:
    """Return the ids that importing the project's root directory would create, by resource kind."""
    root = str(workspace.project.root)
    if not list_cli_agent_directories(root) and not list_cli_skill_directories(root):
        return {}
    try:
        report = import_files(workspace, [root], dry_run=True)
    except InvalidInputError:  # The agent CLIs' directories contain no file to import.
        return {}
    ids_by_kind: dict[str, list[str]] = {}
    for row in report.files:
        if row.action == "created" and row.id:
            ids_by_kind.setdefault(row.kind or "agent", []).append(row.id)
    return ids_by_kind
