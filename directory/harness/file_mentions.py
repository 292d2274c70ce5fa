"""Escaping of `@path` mentions in a task and in a run's copies of skills.

Some CLIs attach a mentioned file without a tool call, which would bypass the profile's tool restrictions. The
operator is the user who runs this program, as opposed to a remote caller or the author of an eval file.
"""

import os
import re
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path

from directory.backends.skill_files import SKILL_FILE_NAME
from directory.harness.attachments import append_attachments
from directory.harness.definitions import HarnessDefinition
from directory.harness.run_config import RunConfig
from directory.tools.registry import parse_tool
from directory.tools.translation import get_capabilities
from directory.vendors.base import Vendor
from directory.vendors.registry import VENDORS

_UNESCAPED_AT_SIGN = re.compile(r"(?<!\\)@")


def build_task_text(run_config: RunConfig, attachments_directory: Path) -> str:
    """Return the task and its attachments, with a backslash before each mention that the agent may not read."""
    request = run_config.request
    text = append_attachments(request.task, request.attachments, attachments_directory)
    vendor = _find_vendor(run_config.definition)
    if "@" not in text or not vendor.mention_patterns:
        return text
    # If the operator wrote the task and the agent may read files, the task itself is trusted and is not escaped. The
    # attachments that follow it are always checked.
    trusted_length = len(request.task) if request.is_operator_task and _has_unrestricted_read_tool(run_config) else 0
    trusted_text = text[:trusted_length]
    untrusted_text = text[trusted_length:]
    is_forbidden = _create_forbidden_path_predicate(run_config, vendor)
    text = trusted_text + _escape_mentions(untrusted_text, vendor, vendor.mention_patterns, is_forbidden)
    # A task such as `/name ARGUMENTS` invokes a skill, and the CLI removes quotes and backslashes from the arguments,
    # which would undo the escaping. Escape the leading slash, so that the task does not invoke a skill.
    if vendor.skill_mention_syntax and run_config.skills.is_loaded_by_cli and "@" in untrusted_text:
        return re.sub(r"\A(\s*)/(?=[^\s/]+\s)", r"\1\\/", text)
    return text


def escape_skill_mentions(run_config: RunConfig, data: bytes) -> bytes:
    """Return `data`, the content of a SKILL.md, with a backslash before each mention that the agent may not read."""
    vendor = _find_vendor(run_config.definition)
    mention_syntax = vendor.skill_mention_syntax
    if mention_syntax is None or not run_config.skills.is_loaded_by_cli or b"@" not in data:
        return data
    is_forbidden_in_task = _create_forbidden_path_predicate(run_config, vendor)

    def is_forbidden(path: str) -> bool:
        relative_path = path.removeprefix(mention_syntax.directory_prefix)
        if "$" in relative_path:  # The CLI replaces `$ARGUMENTS` and `$0` with any text.
            return True
        if relative_path == path:
            return is_forbidden_in_task(path)
        return ".." in relative_path or not _has_unrestricted_read_tool(run_config)

    text = data.decode(errors="surrogateescape")
    frontmatter_match = mention_syntax.frontmatter.match(text)
    body_offset = frontmatter_match.end() if frontmatter_match else 0
    body = _escape_mentions(
        text[body_offset:], vendor, [*vendor.mention_patterns, *mention_syntax.patterns], is_forbidden
    )
    return (text[:body_offset] + body).encode(errors="surrogateescape")


def list_mention_notices(run_config: RunConfig, attachments_directory: Path) -> list[str]:
    """Return a notice for the task, and for each skill, in which a mention is escaped.

    A notice is a verb phrase, because `Runner.prepare_run` prefixes it with the name of the harness (the definition
    that runs the task).
    """
    request = run_config.request
    locations = []
    original_text = append_attachments(request.task, request.attachments, attachments_directory)
    if build_task_text(run_config, attachments_directory) != original_text:
        locations.append("the task")
    for skill in run_config.skills.skills if run_config.skills.is_loaded_by_cli else ():
        main_file = skill.contents.find_file(SKILL_FILE_NAME)
        data = main_file.read() if main_file else b""
        if escape_skill_mentions(run_config, data) != data:
            locations.append(f'the skill "{skill.name}"')
    return [
        f"would attach a file that the agent may not read, so each such `@path` in {location} is sent as `\\@path`"
        for location in locations
    ]


def _escape_mentions(
    text: str, vendor: Vendor, patterns: Sequence[re.Pattern[str]], is_forbidden: Callable[[str], bool]
) -> str:
    def escape_mention(mention: re.Match[str]) -> str:
        if any(map(is_forbidden, vendor.list_mentioned_paths(mention["path"]))):
            return _UNESCAPED_AT_SIGN.sub(r"\\@", mention[0])
        return mention[0]

    for pattern in patterns:
        text = pattern.sub(escape_mention, text)
    return text


def _create_forbidden_path_predicate(run_config: RunConfig, vendor: Vendor) -> Callable[[str], bool]:
    """Return a function that is True for a path whose mention could attach a file that the agent may not read."""
    predicate = partial(
        _is_forbidden_path,
        work_directory=os.path.realpath(run_config.work_dir),
        has_read_tool=_has_unrestricted_read_tool(run_config),
        has_search_tool=vendor.mention_search_tool in run_config.offered_tools,
    )
    return cache(predicate)


def _is_forbidden_path(path: str, *, work_directory: str, has_read_tool: bool, has_search_tool: bool) -> bool:
    absolute_path = os.path.normpath(os.path.join(work_directory, path))
    # A path outside `work_directory` is not looked up, so that the escaping does not reveal whether the path exists.
    if path.startswith("~") or not path.isprintable() or not _is_inside(absolute_path, work_directory):
        return True
    if not os.path.lexists(absolute_path):
        # With its search tool, the CLI would attach a file that has a similar name.
        return has_search_tool and not has_read_tool
    return not has_read_tool or not _is_inside(os.path.realpath(absolute_path), work_directory)


def _find_vendor(definition: HarnessDefinition) -> Vendor:
    """Return the vendor that `definition` declares or, if it declares none, the vendor whose program it starts."""
    if not definition.argv:
        return Vendor()
    name = definition.cli or definition.transcript or Path(definition.argv[0]).name
    return next((vendor for vendor_name, vendor in VENDORS.items() if vendor_name == name), Vendor())


def _has_unrestricted_read_tool(run_config: RunConfig) -> bool:
    """Return whether the agent has a tool that reads files, with no allowed or denied path pattern."""
    selection = run_config.offer
    if any("read" in parse_tool(specifier).capabilities for specifier in selection.denied):
        return False
    if selection.tools is None:
        return True
    unrestricted_tools = [specifier for specifier in selection.tools if parse_tool(specifier).pattern is None]
    return "read" in get_capabilities(unrestricted_tools, run_config.definition.tool_table)


def _is_inside(path: str, directory: str) -> bool:
    return path == directory or path.startswith(os.path.join(directory, ""))
