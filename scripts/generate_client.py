"""Generate the clients' methods, directory/client/operations.py, from the operations of `Directory`.

Usage: .venv/bin/python scripts/generate_client.py [--check]
"""

import argparse
import ast
import inspect
import subprocess
import sys
import textwrap
from pathlib import Path
from typing import Any

from directory.api import OPERATIONS
from directory.operation import Operation

OUTPUT_PATH = Path(__file__).parent.parent / "directory" / "client" / "operations.py"

# Signatures may use names from these packages, none of which imports the server side.
SIGNATURE_PACKAGES = ("collections.abc", "typing", "pydantic", "directory.models")

MODULE_TEMPLATE = '''\
"""The clients' methods. Generated from directory/api/ by scripts/generate_client.py: do not edit."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any
from directory import models
from directory.operation import Operation, R
{imports}

class SyncOperations(ABC):
    @abstractmethod
    def _call(self, operation: Operation[R], arguments: dict[str, Any]) -> R:
        """Send `operation` with `arguments` to the server, and return its result."""

{sync_methods}

class AsyncOperations(ABC):
    @abstractmethod
    async def _call(self, operation: Operation[R], arguments: dict[str, Any]) -> R:
        """Send `operation` with `arguments` to the server, and return its result."""

{async_methods}

{declarations}
'''


def parse_method(operation: Operation[Any]) -> ast.FunctionDef:
    """Return the syntax tree of the `Directory` method that declares `operation`."""
    method = ast.parse(textwrap.dedent(inspect.getsource(operation.function))).body[0]
    assert isinstance(method, ast.FunctionDef)
    return method


def list_imports(operation: Operation[Any]) -> list[ast.ImportFrom]:
    """Return the import statements that the signature of `operation` may need. Ruff removes the unused ones."""
    module = ast.parse(Path(inspect.getfile(operation.function)).read_text("utf-8"))
    statements = []
    for node in ast.walk(module):
        if isinstance(node, ast.ImportFrom) and str(node.module).startswith(SIGNATURE_PACKAGES):
            statements.append(node)
    return statements


def render_method(operation: Operation[Any], *, is_async: bool) -> str:
    """Return a client method with the signature and docstring of `operation`."""
    method = parse_method(operation)
    arguments = ", ".join(f"{name!r}: {name}" for name in operation.signature.parameters)
    call = f"self._call({operation.name.upper()}, {{{arguments}}})"
    if is_async:
        call = f"await {call}"
    method.decorator_list = []
    method.body = [method.body[0], ast.Return(ast.parse(call, mode="eval").body)]
    prefix = "async " if is_async else ""
    return textwrap.indent(prefix + ast.unparse(method), "    ")


def render_declaration(operation: Operation[Any]) -> str:
    """Return the statement that defines the client's copy of `operation`."""
    return_annotation = parse_method(operation).returns
    assert return_annotation, f"{operation.name} has no return annotation"
    route = f"{operation.method} {operation.path}"
    arguments = f"SyncOperations.{operation.name}, {route!r}, {operation.scope!r}, {operation.status}"
    return f"{operation.name.upper()}: Operation[{ast.unparse(return_annotation)}] = Operation({arguments})"


def run_ruff(source: str, *arguments: str) -> str:
    """Pipe `source` through the ruff command `arguments`."""
    argv = [sys.executable, "-m", "ruff", *arguments, "--quiet", "--stdin-filename", str(OUTPUT_PATH), "-"]
    return subprocess.run(argv, input=source, stdout=subprocess.PIPE, encoding="utf-8", check=True).stdout


def render_module() -> str:
    """Return the formatted source of the generated module."""
    operations = OPERATIONS.values()
    imports = {ast.unparse(statement) for operation in operations for statement in list_imports(operation)}
    source = MODULE_TEMPLATE.format(
        imports="\n".join(sorted(imports)),
        sync_methods="\n\n".join(render_method(operation, is_async=False) for operation in operations),
        async_methods="\n\n".join(render_method(operation, is_async=True) for operation in operations),
        declarations="\n".join(render_declaration(operation) for operation in operations),
    )
    source = run_ruff(source, "check", "--select", "I,F401", "--fix")
    return run_ruff(source, "format")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="Write nothing, and fail if the file is outdated.")
    source = render_module()
    if not parser.parse_args().check:
        OUTPUT_PATH.write_text(source, "utf-8", newline="\n")
    elif OUTPUT_PATH.read_text("utf-8") != source:
        sys.exit(f"{OUTPUT_PATH} is outdated. Run scripts/generate_client.py.")


if __name__ == "__main__":
    main()
