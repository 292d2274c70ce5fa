"""Recognizing a submodule's directory without running git."""

import os
import re
from pathlib import Path

from directory.filesystem.containment import Boundary
from directory.filesystem.errors import suppress_file_errors
from directory.filesystem.paths import StrPath

_SUBMODULE_PATH_PATTERN = re.compile(r'^[ \t]*path[ \t]*=[ \t]*"?(.*[^\s"])', re.MULTILINE)


def is_submodule(directory: StrPath) -> bool:
    """Return True if the enclosing repository's `.gitmodules` lists `directory`.

    After a clone without `--recurse-submodules`, such a directory exists but is empty.
    """
    real_path = Path(os.path.realpath(directory))
    root = next((parent for parent in real_path.parents if os.path.exists(parent / ".git")), None)
    if root is None or not Boundary(root).contains(root / ".gitmodules"):
        return False
    with suppress_file_errors():
        text = os.fsdecode((root / ".gitmodules").read_bytes())
        return any(root / path == real_path for path in _SUBMODULE_PATH_PATTERN.findall(text))
    return False
