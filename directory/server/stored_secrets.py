"""The server's write token and webhook secret, for when no environment variable sets them.

Each is stored in `home_directory`, the personal directory of the user who runs the server.
"""

import os
import secrets
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from directory.errors import InvalidInputError, StorageError
from directory.filesystem.atomic_write import make_directory, rename_no_replace, stage_file, translate_storage_errors
from directory.server.config import ServerConfig

_PRIVATE_CONTENT_NAMES = ("token", "agents", "prompts", "skills")
"""If `home_directory` contains one of these names, a read-only server loads the write token.

The token then lets the user who runs the server read the private files in that directory.
"""


def load_or_create_secret(
    home_directory: Path, file_name: str = "token", generate_secret: Callable[[], str] = secrets.token_urlsafe
) -> str:
    """Return the secret in the file `file_name` of `home_directory`. Create the file if it does not exist."""
    path = home_directory / file_name
    environment_variable = "DIRECTORY_" + file_name.upper().replace("-", "_")
    with translate_storage_errors(f"Set {environment_variable} to serve without a file for it"):
        if not path.exists():
            make_directory(home_directory)
            # Write a private temporary file, and rename it only if `path` still does not exist. Two servers that start
            # together then read the same, complete secret.
            content = f"{generate_secret()}\n".encode()
            with stage_file(home_directory, content, private=True) as temporary_path, suppress(FileExistsError):
                rename_no_replace(temporary_path, path)
        secret = path.read_text(encoding="utf-8-sig", errors="replace").strip()
    if not secret:
        raise InvalidInputError(f"{path} is empty.", hint="delete it, and a new one is created.")
    return secret


def resolve_write_token(config: ServerConfig) -> str | None:
    """Return `config.token` or the stored token, or None for a read-only server that needs neither."""
    if config.token:
        return config.token
    home_directory = config.directory.workspace.home
    is_read_only = config.directory.workspace.read_only and not config.allow_runs
    if not is_read_only or not (config.allows_anonymous_reads or config.read_token):
        return load_or_create_secret(home_directory)

    if config.read_token or not any(os.path.exists(home_directory / name) for name in _PRIVATE_CONTENT_NAMES):
        return None
    try:
        return load_or_create_secret(home_directory)
    except StorageError:  # Continue without a token, because a replica must be able to start on a read-only filesystem.
        return None
