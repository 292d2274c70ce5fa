"""MkDocs hooks that add the repository's top-level pages and the generated reference pages to the site."""

import json
import re
from pathlib import Path
from typing import Any

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

import directory
import directory.harness
from directory.server.openapi import build_openapi_document

REPOSITORY_ROOT = Path(__file__).parents[1]
TOP_LEVEL_PAGES = {
    "README.md": "index.md",
    "CHANGELOG.md": "CHANGELOG.md",
    "CONTRIBUTING.md": "CONTRIBUTING.md",
    "SECURITY.md": "SECURITY.md",
}
COMMANDS_PAGE = """# Commands and options

::: mkdocs-click
    :module: directory.cli
    :command: main
    :prog_name: directory
    :depth: 1
"""


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Add the generated pages, and the deployment files that the manual links to, to `files`."""
    openapi = build_openapi_document()
    contents = {
        "reference/commands.md": COMMANDS_PAGE,
        "reference/python-api.md": render_python_api(),
        "reference/routes.md": render_routes(openapi),
        "reference/openapi.json": json.dumps(openapi, indent=2),
    }
    for source_name, page_name in TOP_LEVEL_PAGES.items():
        contents[page_name] = (REPOSITORY_ROOT / source_name).read_text("utf-8")
    for path in (REPOSITORY_ROOT / "deploy").iterdir():
        contents[f"deploy/{path.name}"] = path.read_text("utf-8")
    for name, content in contents.items():
        files.append(File.generated(config, name, content=content))
    return files


def on_page_markdown(markdown: str, **_: Any) -> str:
    """Rewrite links that enter or leave `docs/`, since the site has all pages in one directory."""
    markdown = re.sub(r"\]\((?:docs/|\.\./)", "](", markdown)
    return markdown.replace("](README.md", "](index.md")


def render_python_api() -> str:
    """Return one mkdocstrings directive for each public name."""
    lines = ["# Python API"]
    for module in (directory, directory.harness):
        lines.append(f"## `{module.__name__}`")
        for name in module.__all__:
            lines.append(f"::: {getattr(module, name).__module__}.{name}\n    options: {{heading_level: 3}}")
    return "\n\n".join(lines)


def render_routes(openapi: dict[str, Any]) -> str:
    """Return a section for each route in `openapi`, with its parameters."""
    sections = ["# HTTP routes", "The request and response schemas are in [openapi.json](openapi.json)."]
    for path, operations in openapi["paths"].items():
        for method, operation in operations.items():
            sections.append(f"## `{method.upper()} {path}`")
            sections.append(operation.get("description") or operation.get("summary", ""))
            rows = list_parameter_rows(openapi, operation)
            if rows:
                sections.append("\n".join(["| parameter | in | required |", "|---|---|---|", *rows]))
    return "\n\n".join(sections)


def list_parameter_rows(openapi: dict[str, Any], operation: dict[str, Any]) -> list[str]:
    """Return a Markdown table row for each parameter and each JSON body field of `operation`."""
    parameters = list(operation.get("parameters", ()))
    schema = operation.get("requestBody", {}).get("content", {}).get("application/json", {}).get("schema", {})
    if "$ref" in schema:
        schema = openapi["components"]["schemas"][schema["$ref"].rpartition("/")[2]]
    for name in schema.get("properties", ()):
        parameters.append({"name": name, "in": "body", "required": name in schema.get("required", ())})
    return [f"| `{row['name']}` | {row['in']} | {'yes' if row.get('required') else 'no'} |" for row in parameters]
