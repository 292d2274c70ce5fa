"""Environment variables. No other module reads `os.environ`.

Each function reads the environment when it is called, and treats an empty variable as unset.
"""

import math
import os
import re
from functools import cache
from pathlib import Path

from directory.errors import InvalidInputError

DEFAULT_RUN_RETENTION_DAYS = 90
_SECRET_VARIABLE_PATTERN = r"DIRECTORY_\w*(TOKEN|SECRET|WEBHOOKS)\w*"


def get_environment_variable(name: str) -> str | None:
    """Return the environment variable `name`. Use this for a variable that has no function of its own here."""
    return os.environ.get(name) or None


def get_secret(name: str) -> str | None:
    """Return the value of the variable `name` without surrounding whitespace, such as a secret file's newline."""
    return os.environ.get(name, "").strip() or None


def copy_environment() -> dict[str, str]:
    """Return a copy of all variables."""
    return dict(os.environ)


def copy_environment_without_secrets() -> dict[str, str]:
    """Return a copy of all variables except this program's tokens, secrets and webhook URLs."""
    variables = {}
    for name, value in os.environ.items():
        if not re.fullmatch(_SECRET_VARIABLE_PATTERN, name):
            variables[name] = value
    if "DIRECTORY_URL" in variables:  # The URL may be the web editor's link, so remove its `#token=...` fragment.
        variables["DIRECTORY_URL"] = variables["DIRECTORY_URL"].partition("#")[0]
    return variables


def get_root_directory() -> str | None:
    """Return `DIRECTORY_ROOT`, the project's root directory."""
    return get_environment_variable("DIRECTORY_ROOT")


def get_github_workspace() -> str | None:
    """Return `GITHUB_WORKSPACE`, the directory into which a GitHub Actions job checks out its repository."""
    return get_environment_variable("GITHUB_WORKSPACE")


def get_home_directory() -> Path:
    """Return the directory of the user's personal profiles: `DIRECTORY_HOME`, or the platform's config directory."""
    home_directory = get_environment_variable("DIRECTORY_HOME")
    if home_directory:
        return _make_absolute(home_directory)
    from platformdirs import user_config_path  # Deferred, because `Client` does not need it.

    return user_config_path("agent-directory", appauthor=False)


def get_state_directory() -> Path:
    """Return the directory for run records: `DIRECTORY_STATE`, or the platform's state directory."""
    state_directory = get_environment_variable("DIRECTORY_STATE")
    if state_directory:
        return _make_absolute(state_directory)
    from platformdirs import user_state_path  # Deferred, because `Client` does not need it.

    return user_state_path("agent-directory")


def get_cache_directory() -> Path:
    """Return the directory for the CLI's SQLite index: `DIRECTORY_CACHE`, or the platform's cache directory."""
    cache_directory = get_environment_variable("DIRECTORY_CACHE")
    if cache_directory:
        return _make_absolute(cache_directory)
    from platformdirs import user_cache_path  # Deferred, because `Client` does not need it.

    return user_cache_path("agent-directory", appauthor=False)


def get_allowed_link_directories() -> list[str]:
    """Return the directories in `DIRECTORY_ALLOW_LINKS`, into which a project's symlinks may point."""
    directories = os.environ.get("DIRECTORY_ALLOW_LINKS", "").split(os.pathsep)
    return [directory for directory in directories if directory]


def are_bundles_disabled() -> bool:
    """Return True if `DIRECTORY_NO_BUNDLES` disables installed profile packages: it is set, and not 0, false or no."""
    return os.environ.get("DIRECTORY_NO_BUNDLES", "").lower() not in ("", "0", "false", "no")


def get_server_url() -> str | None:
    """Return `DIRECTORY_URL`, the server that clients and commands use."""
    return get_environment_variable("DIRECTORY_URL")


def get_write_token() -> str | None:
    """Return `DIRECTORY_TOKEN`."""
    return get_secret("DIRECTORY_TOKEN")


def get_read_token() -> str | None:
    """Return `DIRECTORY_READ_TOKEN`."""
    return get_secret("DIRECTORY_READ_TOKEN")


def get_webhook_urls() -> list[str]:
    """Return the whitespace-separated URLs in `DIRECTORY_WEBHOOKS`."""
    return os.environ.get("DIRECTORY_WEBHOOKS", "").split()


def get_webhook_secret() -> str | None:
    """Return `DIRECTORY_WEBHOOK_SECRET`."""
    return get_secret("DIRECTORY_WEBHOOK_SECRET")


def get_default_harness() -> str | None:
    """Return `DIRECTORY_HARNESS`, the name of the harness (such as an agent CLI) for runs that specify none."""
    return get_environment_variable("DIRECTORY_HARNESS")


def get_harnesses_file() -> str | None:
    """Return `DIRECTORY_HARNESSES`, the path of additional harness definitions."""
    return get_environment_variable("DIRECTORY_HARNESSES")


def get_run_retention_days() -> float:
    """Return `DIRECTORY_RUN_RETENTION_DAYS`: how long run records are kept, or 0 for no limit."""
    value = os.environ.get("DIRECTORY_RUN_RETENTION_DAYS", "").strip()
    if not value:
        return DEFAULT_RUN_RETENTION_DAYS
    try:
        days = float(value)
    except ValueError:
        days = math.nan
    if math.isnan(days) or days < 0:
        raise InvalidInputError(f"DIRECTORY_RUN_RETENTION_DAYS must be a number, 0 or more, got {value!r}.")
    return days


def get_openai_base_url() -> str | None:
    """Return `OPENAI_BASE_URL`, the default endpoint for runs that call a chat completions API."""
    return get_environment_variable("OPENAI_BASE_URL")


def _make_absolute(path: str) -> Path:
    return Path(os.path.abspath(os.path.expanduser(path)))


@cache
def get_package_version() -> str:
    """Return the installed version of this package, for use in cache keys.

    It does not use `directory.__version__`, because the import rules forbid subpackages to import the top-level
    package.
    """
    from importlib.metadata import version

    return version("agent-directory")
