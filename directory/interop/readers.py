"""Reading an agent CLI's agent file and converting it to the text of a profile."""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from directory.filesystem.containment import Boundary
from directory.interop.cli_settings import CliSettingsReader, merge_agent_settings
from directory.interop.discovery import (
    describe_inactive_file,
    describe_unsupported_format,
    find_agent_files,
    read_bounded_bytes,
)
from directory.interop.manifest import compute_checksum, get_manifest_path
from directory.interop.server_tools import list_implied_server_tools
from directory.profile.entries import to_json_value
from directory.profile.errors import ParseError
from directory.profile.frontmatter.delimiters import decode_file, locate_frontmatter
from directory.profile.frontmatter.editor import edit_document
from directory.profile.frontmatter.parser import parse_frontmatter
from directory.profile.ids import normalize_id
from directory.profile.parser import Document, format_blocking_diagnostics, parse_profile
from directory.vendors.agent_files.base import AgentFormat
from directory.vendors.agent_files.codex import NotAnAgentError, convert_toml
from directory.vendors.agent_files.other_files import INSTRUCTION_FILE_NAMES
from directory.vendors.agent_files.registry import (
    AGENT_FORMATS,
    AgentFileLocation,
    find_agent_file_location,
    get_format_by_keys,
    get_format_by_path,
)

_YAML_COMMENT = re.compile(r"(?<!\S)#[^\r\n]*\S")
_FILE_SUFFIX = re.compile(
    r"(?:\.agent|\.chatmode)?(?:\.disabled|\.off|\.bak)?\.(md|toml)(?:[._-][^.]+|~)?\Z|\.[^.]*\Z", re.IGNORECASE
)
_INSTRUCTIONS_ID = "house"
"""The profile id for an imported instructions file, such as AGENTS.md."""
# No agent CLI reads these keys, so a file that has one is already a profile.
_PROFILE_ONLY_KEYS = ("extends", "include", "sections", "variables", "required_variables")


class AgentFile(NamedTuple):
    """An agent file to import. `text` is its content as a profile, and `document` is `text` parsed."""

    path: str
    checksum: str
    native_id: str
    """The name that the file's CLI uses for the agent, normalized to an id."""
    text: str
    document: Document
    notes: tuple[str, ...] = ()
    """Messages on how `text` differs in meaning from the original file."""
    referenced_by: str | None = None
    """The name of a settings file whose reference to this file would break if an export moved the file to `ID.md`."""

    def detect_format(self) -> AgentFormat | None:
        """Return the format that the file's suffix, location or keys identify. Return None for a profile."""
        return _detect_format(self.path, self.document)

    def list_referenced_agents(self) -> list[str]:
        """Return the `name` of each agent that this one calls or hands off to."""
        names = []
        for agent_format in AGENT_FORMATS:
            names += agent_format.list_referenced_agents(self.document.extra)
        return names

    def has_comments_missing_from(self, text: str) -> bool:
        """Return whether the frontmatter has a comment that `text` lacks."""
        comments = _YAML_COMMENT.findall(self.text, 0, locate_frontmatter(self.text).end)
        return any(comment not in text for comment in comments)


def iter_agent_ids_and_paths(
    output_directory: Path, agent_directory: str, suffix: str, excluded_paths: Collection[str], boundary: Boundary
) -> Iterator[tuple[str, str]]:
    """Yield the native id and the manifest path of each agent in `agent_directory`, except for `excluded_paths`."""
    absolute_paths = {f"{output_directory}/{path}" for path in excluded_paths}
    for discovered in find_agent_files(str(output_directory / agent_directory), boundary, absolute_paths):
        if discovered.reason is not None or not discovered.path.endswith(suffix):
            continue
        path = get_manifest_path(discovered.path, output_directory)
        if path not in excluded_paths:  # `absolute_paths` can miss a path on Windows, or through a symlink.
            with suppress(ParseError, OSError, NotAnAgentError):
                yield read_agent_file(discovered.path).native_id, path


def read_agent_file(path: str, settings_reader: CliSettingsReader | None = None) -> AgentFile:
    """Read the agent file `path`, and merge in the settings that `settings_reader` finds for that agent.

    Raise `ParseError`, `OSError` or `NotAnAgentError`.
    """
    if not os.path.isfile(path):
        raise ParseError("not-a-file", "it is not a regular file" if os.path.exists(path) else "it does not exist")
    data = read_bounded_bytes(path)
    location = find_agent_file_location(path)
    posix_path = path.replace(os.sep, "/")
    stem, extension = _split_file_name(os.path.basename(path))
    if extension is None:
        reason = describe_unsupported_format(path)
        if reason:
            raise ParseError("unsupported-format", reason)
    text = decode_file(data)
    if _is_instructions_file(path):
        return _read_instructions(path, data, text)
    if extension == "toml":
        text = decode_file(convert_toml(text).encode())
    elif path.lower().endswith((".json", ".jsonc")):
        raise ParseError("unsupported-format", "it is JSON; import reads Markdown with frontmatter, and Codex's TOML")
    elif not text.lstrip("\ufeff \r\n").startswith("---") and _allows_missing_frontmatter(posix_path, location):
        text = edit_document(text, {"name": _get_nested_name(posix_path, stem)}, requires_frontmatter=False)
    document = parse_profile(text)
    agent_name = _get_agent_name(posix_path, stem, document)

    notes = []
    added_values: dict[str, Any] = {}
    settings_file_name = None
    settings_entries = (
        settings_reader.find_agent_settings(location, path, agent_name) if settings_reader and location else []
    )
    if settings_entries and location:
        settings_file_name = os.path.basename(settings_entries[-1].path)
        added_values = merge_agent_settings(location.format, settings_entries, read_frontmatter(text))
    if added_values:
        keys = ", ".join(f"`{key}`" for key in added_values)
        notes.append(f"the profile also has {keys} from its entry in {settings_file_name}")
        agent_name = str(added_values.get("name", agent_name))
    inactive_reason = describe_inactive_file(path)
    if inactive_reason:
        added_values["disable"] = True
        notes.append(f"{inactive_reason}, so the profile has `disable: true`; remove that key to enable it")
    elif location:
        notes += _describe_missing_keys(location.format, {*document.values, *added_values})
    if "name" not in document.values:
        added_values["name"] = agent_name
    if location:
        implied_keys = location.format.get_implied_keys(location.directory_name)
        added_values |= {key: value for key, value in implied_keys.items() if key not in document.extra}
    server_tools = _list_server_tools(path, document)
    if server_tools:
        added_values["tools"] = [*document.values["tools"], *server_tools]
        notes.append(f"its tool offers the agent's own MCP servers, so `tools` also has {', '.join(server_tools)}")
    if added_values:
        text = _add_keys(text, added_values)
        document = parse_profile(text)

    _check_document(posix_path, document)
    id = normalize_id(agent_name) or normalize_id(stem)
    if not id:
        raise ParseError("no-id", "neither its name nor the file's has a letter or a digit; rename it")
    is_moved_by_export = location is not None and os.path.splitext(location.relative_path)[0] != id
    referenced_by = settings_file_name if is_moved_by_export else None
    return AgentFile(path, compute_checksum(data), id, text, document, tuple(notes), referenced_by)


def _detect_format(path: str, document: Document) -> AgentFormat | None:
    if _is_instructions_file(path):
        return None
    agent_format = get_format_by_path(path)
    keys = document.key_lines.keys() | document.extra.keys()
    if agent_format or not keys.isdisjoint(_PROFILE_ONLY_KEYS):
        return agent_format
    return get_format_by_keys(keys)


def _list_server_tools(path: str, document: Document) -> list[str]:
    agent_format = _detect_format(path, document) if document.extra else None
    return list_implied_server_tools(agent_format, document) if agent_format else []


def _is_instructions_file(path: str) -> bool:
    return os.path.basename(path) in INSTRUCTION_FILE_NAMES and find_agent_file_location(path) is None


def _read_instructions(path: str, data: bytes, text: str) -> AgentFile:
    """Return the profile whose prompt is all of `text`. The CLIs read no frontmatter in an instructions file."""
    body = text.removeprefix("\ufeff")
    if body.strip() == "@AGENTS.md":
        raise ParseError("empty-body", "it only includes AGENTS.md; import that file")
    frontmatter = (
        f"---\nname: {_INSTRUCTIONS_ID}\ndescription: The instructions for every agent in a repository.\n---\n"
    )
    profile_text = decode_file((frontmatter + body).encode())
    document = parse_profile(profile_text)
    _check_document(path, document)
    return AgentFile(path, compute_checksum(data), _INSTRUCTIONS_ID, profile_text, document)


def read_frontmatter(text: str) -> dict[str, Any]:
    """Return the frontmatter's raw values by canonical key, before `parse_profile` interprets them."""
    return {
        key: to_json_value(entry.value)
        for key, entry in parse_frontmatter(text, locate_frontmatter(text)).entries.items()
    }


def _split_file_name(name: str) -> tuple[str, str | None]:
    """Return the stem and `md`, `toml` or None. The stem of `plan.chatmode.md` and of `plan.md.disabled` is `plan`."""
    suffix_match = _FILE_SUFFIX.search(name)
    if suffix_match is None:
        return name, None
    extension = suffix_match[1].lower() if suffix_match[1] else None
    return name[: suffix_match.start()], extension


def _allows_missing_frontmatter(path: str, location: AgentFileLocation | None) -> bool:
    location_format = location.format if location else None
    return any(
        agent_format.allows_missing_frontmatter(path, agent_format is location_format) for agent_format in AGENT_FORMATS
    )


def _describe_missing_keys(agent_format: AgentFormat, keys: set[str]) -> list[str]:
    """Return a note if `keys` lacks one of the format's `required_keys`. An export adds those keys."""
    missing_keys = [f"`{key}`" for key in agent_format.required_keys if key not in keys]
    if not missing_keys:
        return []
    return [f"its tool does not load a file without {' and '.join(missing_keys)}, but will load the profile's export"]


def _check_document(path: str, document: Document) -> None:
    """Raise `ParseError` if the profile has no prompt, cannot be run, or allows more tools than the original file."""
    if document.blocking_diagnostics:
        raise ParseError(document.blocking_diagnostics[0].rule, format_blocking_diagnostics(document))
    for warning in document.diagnostics:
        if warning.rule == "empty-body":
            raise ParseError(warning.rule, "it has no prompt", warning.line)
    for agent_format in AGENT_FORMATS:
        agent_format.check_document(path, document)


def _add_keys(text: str, values: dict[str, Any]) -> str:
    try:
        # `decode_file` rejects a text that exceeds the size limit with the new keys.
        return decode_file(edit_document(text, values).encode())
    except ParseError as error:
        if error.rule != "unsafe-edit":
            raise
        key = "name" if "name" in values else next(iter(values))
        raise ParseError(
            f"missing-{key}", f"it has no {key}, and one cannot be added to its frontmatter safely; add it"
        ) from None


def _get_agent_name(path: str, stem: str, document: Document) -> str:
    """Return the name that the file's CLI uses for the agent."""
    is_profile = any(key in document.values for key in _PROFILE_ONLY_KEYS)
    if is_profile or any(agent_format.is_named_by_file(path) for agent_format in AGENT_FORMATS):
        return stem
    if "name" in document.values:
        return str(document.values["name"])
    if any(agent_format.uses_relative_path_as_id(path, document) for agent_format in AGENT_FORMATS):
        return _get_nested_name(path, stem)
    return stem


def _get_nested_name(path: str, stem: str) -> str:
    """Return `stem` with the directories between it and the agent directory, such as `review/security`."""
    directories = path.split("/")[:-1]
    indexes = [index for index, name in enumerate(directories) if name in ("agent", "agents")]
    if not indexes or directories[-1] in ("mode", "modes", "chatmodes"):
        return stem
    return "/".join([*directories[indexes[-1] + 1 :], stem])
