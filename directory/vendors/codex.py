"""MCP server overrides and instruction files for runs with OpenAI's Codex CLI."""

import json
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar

from directory.vendors.base import ConfigPlaceholder, RunSettings, Vendor
from directory.vendors.config_files import (
    CONFIG_FILE_ERRORS,
    filter_nonempty_files,
    get_config_directory,
    iter_project_directories,
)


def render_mcp_servers(settings: RunSettings) -> str:
    """Return an inline TOML table that restricts each configured MCP server to the tools in `settings.selection`."""
    tools = settings.selection.tools
    if tools is None:
        return "{}"
    server_tables = []
    for server_name, server in _read_mcp_servers(settings.work_directory).items():
        tool_prefix = f"mcp__{server_name}__"
        enabled_tools = [tool.removeprefix(tool_prefix) for tool in tools if tool.startswith(tool_prefix)]
        if f"mcp__{server_name}" in tools or "*" in enabled_tools:
            continue
        if enabled_tools:
            overrides = f"enabled_tools={json.dumps(enabled_tools)}"
        else:
            # Codex skips the configuration of an untrusted project, so this override may be the server's only entry.
            # The override needs a dummy `url` or `command`, because Codex rejects a server that has neither.
            transport_key = "url" if "url" in server else "command"
            overrides = f'enabled=false,{transport_key}="none"'
        server_tables.append(f"{json.dumps(server_name, ensure_ascii=False)}={{{overrides}}}")
    return "{" + ",".join(server_tables) + "}"


class CodexVendor(Vendor):
    placeholders: ClassVar[Mapping[str, ConfigPlaceholder]] = {"codex_servers": ConfigPlaceholder(render_mcp_servers)}
    # Codex disables tools through its feature flags, its sandbox and its table of MCP servers.
    can_disable_every_tool = True
    reads_files_through_shell = True

    def list_extra_instruction_files(self, work_directory: Path) -> list[str]:
        user_directory = _get_user_directory()
        return filter_nonempty_files([user_directory / "AGENTS.override.md", user_directory / "AGENTS.md"])


def _get_user_directory() -> Path:
    return get_config_directory("CODEX_HOME", ".codex")


def _read_mcp_servers(work_directory: Path) -> dict[str, dict[str, Any]]:
    """Return the MCP servers that Codex may start in `work_directory`, by name."""
    project_directories = [directory / ".codex" for directory in iter_project_directories(work_directory)]
    servers = {}
    for directory in (*project_directories, Path("/etc/codex"), _get_user_directory()):
        path = directory / "config.toml"
        with suppress(*CONFIG_FILE_ERRORS):
            if not path.is_file():
                continue
            for name, server in tomllib.loads(path.read_text("utf-8-sig"))["mcp_servers"].items():
                if isinstance(server, dict):
                    servers[name] = server
    return servers
