import os

import pytest

from tests.helpers import write_file
from tests.lsp.editor import Editor

FILES = {
    "agents/base.md": """\
---
name: Base
description: The *base*.
model: sonnet
tools: Read, Grep
disallowed_tools: [Bash]
variables:
  language: Python
---
# Role
You write {{language}}.

## Review
Read it.

### Testing
Run the tests.

## Style
Be brief.
""",
    "agents/child.md": """\
---
name: Child
extends: base
include: [safety]
skills: [deploy]
sections:
  replace: [Testing]
---
{{> safety}}

### Testing
Run pytest 😀 for {{language}}.
""",
    "agents/grandchild.md": """\
---
name: Grandchild
extends: child # The parent.
variables: {language: Go}
sections: {append: [Review > Testing], remove: "base > Style, Secrets"}
---
## Review
### Testing
And the linter.
""",
    "agents/base.eval.yaml": """\
cases:
  - id: greets
    task: Greet.
    variables:
      language: Rust
    expect:
      - contains: Hello
""",
    "prompts/safety.md": "## Secrets\nPrint no secret in {{language}}.\n",
    "skills/deploy/SKILL.md": "---\nname: deploy\ndescription: Deploy it.\n---\nDeploy.\n",
}


@pytest.fixture(scope="module")
def shared_editor(tmp_path_factory):
    """Start one server for the tests of a module, since a start takes longer than a test."""
    directory = tmp_path_factory.mktemp("lsp")
    with pytest.MonkeyPatch.context() as monkeypatch:
        for name in [name for name in os.environ if name.startswith("DIRECTORY_")]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("DIRECTORY_HOME", str(directory / "home"))
        editor = Editor(directory)
    with editor:
        yield editor


@pytest.fixture
def project(root):
    for name, text in FILES.items():
        write_file(root / name, text)
    return root


@pytest.fixture
def editor(shared_editor, project):
    shared_editor.change_root(project)
    shared_editor.notifications.clear()
    yield shared_editor
    for path in list(shared_editor.buffers):
        shared_editor.close_buffer(path)
