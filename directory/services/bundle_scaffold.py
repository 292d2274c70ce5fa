"""Generating a new bundle (a Python package of profiles) that can be installed without changes."""

import keyword
import os
import re
import sys
from pathlib import Path

from directory.backends.bundles import ENTRY_POINT_GROUP, HARNESSES_FILE
from directory.errors import ConflictError, InvalidInputError
from directory.filesystem.atomic_write import translate_storage_errors, write_atomic

_PYPROJECT_TEMPLATE = """\
[build-system]
requires = ["hatchling>=1.27"]
build-backend = "hatchling.build"

[project]
name = "{name}"
version = "0.1.0"
description = "Agent profiles for Agent Directory"

[project.entry-points."{group}"]
{name} = "{package}"

[tool.hatch.build.targets.wheel]
packages = ["{package}"]
"""
_PROFILE_TEMPLATE = """\
---
name: "{name} base"
description: What every agent of this team shares
---
You work for our team. Say what you checked, and what you did not.
"""
_HARNESSES_TEMPLATE = """\
harnesses:
  # my-cli:
  #   argv: [my-cli, --system, "{prompt_file}"]
"""


def write_bundle(name: str, parent_directory: Path) -> Path:
    """Write the package `name` into a new directory under `parent_directory`, and return that directory."""
    module_name = name.replace("-", "_")
    if not re.fullmatch(r"[a-z]([a-z0-9_-]{0,48}[a-z0-9])?", name):
        raise InvalidInputError(
            f"{name!r} is not a valid package name.",
            hint="use up to 50 lower-case letters, digits and `-`, as in acme-agents.",
        )
    if keyword.iskeyword(module_name) or module_name in {*sys.stdlib_module_names, "directory", "agent_directory"}:
        raise InvalidInputError(
            f"The module name {module_name} is reserved by Python or this package.", hint=f"try {name}-agents."
        )
    texts_by_path = {
        "pyproject.toml": _PYPROJECT_TEMPLATE.format(name=name, package=module_name, group=ENTRY_POINT_GROUP),
        f"{module_name}/__init__.py": "",
        f"{module_name}/agents/{name}-base.md": _PROFILE_TEMPLATE.format(name=name),
        f"{module_name}/{HARNESSES_FILE}": _HARNESSES_TEMPLATE,
    }
    bundle_directory = parent_directory / name
    if os.path.lexists(bundle_directory):
        raise ConflictError(f"{bundle_directory} already exists.", hint="choose another name.")
    with translate_storage_errors("The bundle is incomplete"):
        for relative_path, text in texts_by_path.items():
            write_atomic(bundle_directory / relative_path, text.encode(), sync=False)
    return bundle_directory
