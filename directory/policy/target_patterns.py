"""Compares a call's targets (paths and URLs) with an entry such as `Read(.env)` or `WebFetch(domain:example.org)`.

The log of an agent's run does not record the file system or the URL parser that was used, so a path or URL may have
several interpretations. A deny-list entry applies if it matches under any of them. An allow-list entry applies only if
it matches under all.
"""

import posixpath
import re
import unicodedata
from fnmatch import fnmatchcase
from urllib.parse import unquote, urlsplit

from directory.policy.shell.match import Match
from directory.tools.registry import ToolEntry
from directory.transcripts.trace import Step

_FILE_CAPABILITIES = ("read", "edit", "write")
_SEARCH_PATH_KEYS = ("path", "paths", "dir_path")
_SEARCH_GLOB_KEYS = ("glob", "include", "include_pattern", "includePattern")
_URL_PREFIX = re.compile(r"(?:https?:/*|[a-z][a-z\d+.-]*://|//)?", re.IGNORECASE)
_BRACE_GROUP = re.compile(r"\{([^{}]*)\}")
_MAX_BRACE_EXPANSIONS = 64


def is_allowed_target(tool_entry: ToolEntry, target: str, working_directory: str | None) -> bool:
    """Return True if the pattern of `tool_entry` matches `target` under every interpretation."""
    pattern = tool_entry.pattern or ""
    if working_directory and "/" in pattern and _has_relative_pattern(tool_entry):
        path = _get_relative_path(target, working_directory)
        if path is None or path.startswith("../"):
            return False
        return fnmatchcase(path, _normalize_path(pattern).replace("/**/", "/*"))
    if not tool_entry.matches_target(target):
        return False
    if pattern.startswith("domain:"):
        return tool_entry.matches_target(f"https://{_parse_host(target)}")
    if not pattern or tool_entry.capabilities.isdisjoint(_FILE_CAPABILITIES):
        return True
    path = _normalize_path(target)
    if path.startswith("../") and not pattern.startswith(("../", "*")):
        return False
    if pattern.startswith("//"):
        return fnmatchcase(path, pattern[1:].replace("/**/", "/*"))
    return "\\" in pattern or tool_entry.matches_target(path)


def match_denied_target(tool_entry: ToolEntry, target: str, working_directory: str | None) -> Match:
    """Return how certainly the pattern of `tool_entry` matches `target` under some interpretation."""
    if working_directory and _has_relative_pattern(tool_entry):
        target = _get_relative_path(target, working_directory) or target
    if tool_entry.matches_target(target):
        return Match.CERTAIN
    pattern = tool_entry.pattern or ""
    if pattern.startswith("domain:"):
        host = _parse_host(target)
        if not host:
            return Match.UNDETERMINED
        is_match = fnmatchcase(host, _parse_host(pattern.removeprefix("domain:")))
    else:
        is_match = not tool_entry.capabilities.isdisjoint(_FILE_CAPABILITIES) and _may_match_path(tool_entry, target)
    return Match.POSSIBLE if is_match else Match.NONE


def list_searched_paths(call: Step) -> list[str]:
    """Return the paths and globs to which a call of a content search, such as `Grep`, is restricted."""
    paths = _list_text_arguments(call, _SEARCH_PATH_KEYS)
    globs = _list_text_arguments(call, _SEARCH_GLOB_KEYS)
    return paths + globs + [posixpath.join(path, glob) for path in paths[:1] for glob in globs]


def _has_relative_pattern(tool_entry: ToolEntry) -> bool:
    """Return True if the pattern of `tool_entry` is a path relative to the working directory."""
    pattern = tool_entry.pattern or "*"
    is_relative = not pattern.startswith(("/", "~", "*", "../")) and ":" not in pattern
    return is_relative and not tool_entry.capabilities.isdisjoint(_FILE_CAPABILITIES)


def _get_relative_path(target: str, working_directory: str) -> str | None:
    """Return `target` relative to `working_directory`, or None if it is an absolute path outside that directory."""
    path = _normalize_path(target)
    prefix = _normalize_path(working_directory).rstrip("/") + "/"
    if path.startswith(prefix):
        return path.removeprefix(prefix)
    return None if path.startswith("/") or path[1:3] == ":/" else path


def _list_text_arguments(call: Step, keys: tuple[str, ...]) -> list[str]:
    texts: list[str] = []
    for value in map((call.arguments or {}).get, keys):
        members = value if isinstance(value, list) else [value]
        texts += [member for member in members if isinstance(member, str)]
    return texts


def _may_match_path(tool_entry: ToolEntry, target: str) -> bool:
    """Return True if the pattern of `tool_entry` may match `target`, ignoring case as macOS and Windows do.

    A pattern that names a directory also matches its contents, and `target` may itself be a glob.
    """
    paths = [_normalize_path(path) for path in _expand_braces(target.casefold())]
    for alternative in _expand_braces((tool_entry.pattern or "").casefold()):
        pattern = _normalize_path(alternative)
        path_entry = tool_entry._replace(pattern=pattern)
        contents_entry = tool_entry._replace(pattern=f"{pattern}/*")
        for path in paths:
            if path_entry.matches_target(path) or contents_entry.matches_target(path):
                return True
            if pattern.endswith("/**") and path_entry.matches_target(f"{path}/*"):
                return True
            if ("*" in path or "?" in path) and fnmatchcase(pattern.removeprefix("**/"), path.removeprefix("**/")):
                return True
    return False


def _expand_braces(glob: str) -> list[str]:
    """Return `glob` and the expansions of its `{a,b}` groups, or `["*"]` if they exceed `_MAX_BRACE_EXPANSIONS`."""
    globs = [glob]
    for current_glob in globs:
        if group := _BRACE_GROUP.search(current_glob):
            alternatives = group[1].split(",")
            if len(globs) + len(alternatives) > _MAX_BRACE_EXPANSIONS:
                return ["*"]
            globs += [
                current_glob[: group.start()] + alternative + current_glob[group.end() :]
                for alternative in alternatives
            ]
    return globs


def _normalize_path(path: str) -> str:
    return posixpath.normpath(path.replace("\\", "/"))


def _parse_host(url: str) -> str:
    """Return the host that a browser would request for `url`, or an empty string if it has none."""
    address = _URL_PREFIX.sub("", url.strip().replace("\\", "/"), count=1)
    try:
        host = unicodedata.normalize("NFKC", unquote(urlsplit(f"//{address}").hostname or ""))
        return host.encode("idna").decode().lower().rstrip(".")
    except ValueError:
        return ""
