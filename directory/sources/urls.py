"""Validating and comparing the URLs of sources (git repositories of profiles).

A URL may also be scp-like (`host:path`) or a local path.
"""

import os
import posixpath
import re
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from directory.errors import InvalidInputError
from directory.git.remote import ALLOWED_PROTOCOLS
from directory.text.formatting import quote_for_message
from directory.text.secret_scanner import redact_secrets

MAX_URL_LENGTH = 2048

_SCHEME_URL_PATTERN = re.compile(
    r"(?P<scheme>[A-Za-z][A-Za-z0-9+.-]*)://(?:(?P<user>[^/]*)@)?(?P<host>[^/]*)(?P<path>.*)"
)
_SCP_URL_PATTERN = re.compile(r"(?![A-Za-z]:[\\/])(?:(?P<user>[^/@]*)@)?(?P<host>\[[^/\]]+\]|[^/:]+):(?P<path>.*)")
_REMOTE_HELPER_PATTERN = re.compile(r"[A-Za-z0-9+.-]*::")
_HOST_PATTERN = re.compile(r"(?:\w[\w.-]*|\[[\w:.%-]+\])(?::[0-9]*)?")
_TOKEN_AS_USERNAME_PATTERN = re.compile(r"[A-Za-z0-9_-]{32,}")
_SSH_SCHEME_ALIASES = ("git+ssh", "ssh+git")
_CREDENTIALS_HINT = "remove it, and let a git credential helper or an SSH key supply it."


class _ParsedUrl(NamedTuple):
    scheme: str
    """The URL scheme, which is empty for a local path."""
    user: str
    host: str
    path: str


def _parse_url(url: str) -> _ParsedUrl:
    match = _SCHEME_URL_PATTERN.fullmatch(url)
    if match:
        scheme = "ssh" if match["scheme"] in _SSH_SCHEME_ALIASES else match["scheme"]
        return _ParsedUrl(scheme, match["user"] or "", match["host"], match["path"])
    match = _SCP_URL_PATTERN.fullmatch(url)
    if match:
        return _ParsedUrl("ssh", match["user"] or "", match["host"], match["path"])
    return _ParsedUrl("", "", "", url)


def validate_url(url: str) -> None:
    """Raise `InvalidInputError` if git could run a command for `url`, or if committing it would leak a credential.

    No message quotes `url`, because it may contain a password.
    """
    if not url or len(url) > MAX_URL_LENGTH or not url.isprintable() or url != url.strip():
        raise InvalidInputError(
            f"a source's URL must be 1 to {MAX_URL_LENGTH} printable characters, with no space around them."
        )
    parsed_url = _parse_url(url)
    if any(unquote(part).startswith("-") for part in (url, parsed_url.user, parsed_url.host, parsed_url.path)):
        raise InvalidInputError("git or ssh would parse the URL as an option.", hint="write a local path as ./NAME.")
    if _REMOTE_HELPER_PATTERN.match(url) or parsed_url.scheme not in ("", *ALLOWED_PROTOCOLS):
        raise InvalidInputError(
            "the URL names a transport for which git would run a command.",
            hint=f"use one of {', '.join(ALLOWED_PROTOCOLS)}, or a local path.",
        )
    if _has_credential(url, parsed_url):
        raise InvalidInputError(
            "the URL contains a password or a token, which would be committed.", hint=_CREDENTIALS_HINT
        )
    if parsed_url.scheme not in ("", "file") and not _HOST_PATTERN.fullmatch(parsed_url.host):
        raise InvalidInputError("the URL has no valid host.", hint="copy the URL that `git clone` accepts.")
    if parsed_url.scheme in ("http", "https") and re.search("[?#]", parsed_url.path):
        raise InvalidInputError(
            "the URL has a query or a fragment.", hint="use the clone URL, with --ref and --path if necessary."
        )


def _has_credential(url: str, parsed_url: _ParsedUrl) -> bool:
    if ":" in unquote(parsed_url.user) or redact_secrets(url) != url:
        return True
    if parsed_url.scheme in ("http", "https") and _TOKEN_AS_USERNAME_PATTERN.fullmatch(parsed_url.user):
        return True
    # A password with an unescaped slash, as in https://user:a/b@host/, parses as the host `user:a` (an invalid port)
    # and a path that contains `@`.
    has_invalid_port = bool(re.search(r":[^\]]*[^0-9\]][^\]]*$", parsed_url.host))
    return has_invalid_port and "@" in parsed_url.path


def is_relative_path(url: str) -> bool:
    """Return True if `url` is a local path that is not absolute."""
    return not _parse_url(url).scheme and not os.path.isabs(url)


def rebase_relative_url(url: str, project_root: Path) -> str:
    """Convert a path relative to the working directory to one relative to `project_root`. Keep any other `url`."""
    if not is_relative_path(url):
        return url
    if url.startswith("~"):
        return os.path.expanduser(url)
    relative_path = Path(os.path.relpath(os.path.realpath(url), os.path.realpath(project_root))).as_posix()
    return relative_path if relative_path.startswith("..") else f"./{relative_path}"


def get_fetch_url(url: str, project_root: Path) -> str:
    """Validate `url`, and return it with a relative path resolved against `project_root`."""
    validate_url(url)
    return os.path.realpath(project_root / url) if is_relative_path(url) else url


def join_url(parent_url: str, parent_path: str | None, url: str) -> str:
    """Resolve `url` against the source at `parent_url` and `parent_path`, as git resolves a submodule's URL."""
    if not is_relative_path(url):
        return url
    path = _parse_url(parent_url).path
    return parent_url.removesuffix(path) + posixpath.normpath(posixpath.join(path, parent_path or "", url))


def compute_source_identity(url: str, path: str | None, project_root: Path) -> str:
    """Return a key that identifies the directory `path` at `url`. HTTPS and SSH URLs give the same key."""
    parsed_url = _parse_url(url)
    if parsed_url.scheme == "file":
        location = os.path.realpath(unquote(parsed_url.path))
    elif not parsed_url.scheme:
        location = os.path.realpath(project_root / url)
    else:
        default_port_pattern = {"https": ":443$", "http": ":80$"}.get(parsed_url.scheme, ":[0-9]+$")
        location = f"{re.sub(default_port_pattern, '', parsed_url.host)}/{parsed_url.path.strip('/')}".lower()
    return f"{location.removesuffix('.git').rstrip('/')}\n{path or '.'}"


def derive_source_name(url: str) -> str:
    """Return the default name of the source at `url`, which is derived from the repository's name."""
    path = _parse_url(url).path.replace("\\", "/").rstrip("/").removesuffix(".git").rstrip("/")
    name = re.sub(r"[^a-z0-9._-]+", "-", path.rpartition("/")[2].lower())[:64].strip("._-")
    if not name:
        raise InvalidInputError(f"no name can be derived from {quote_for_message(url)}.", hint="pass --name.")
    return name
