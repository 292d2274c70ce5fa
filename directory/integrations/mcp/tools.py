"""The operations of `Directory` as MCP tools, which are the only MCP feature that some agent CLIs support."""

from functools import cache
from typing import Any, NamedTuple

import mcp_types as types
from pydantic_core import to_json

from directory.api import OPERATIONS
from directory.errors import InvalidInputError, LimitError
from directory.integrations.facade import DirectoryOrClient
from directory.models.skills import SkillFileContent, SkillListing
from directory.operation import Access, Operation


class ToolDefinition(NamedTuple):
    """A tool, which is listed only if `access` or `alternative_access` is enabled."""

    access: Access
    operation: Operation[Any]
    alternative_access: Access | None = None
    """A second access level that also enables the tool. A call is still authorized against `access`."""


# Each listed tool uses space in the model's context window. So a read-only tool that only helps with editing, such as
# `get_agent_history`, is listed only with "write" or "propose" access.
TOOLS = {
    "list_agents": ToolDefinition("read", OPERATIONS["list"]),
    "get_agent": ToolDefinition("read", OPERATIONS["get"]),
    "get_prompt": ToolDefinition("read", OPERATIONS["prompt"]),
    "list_skills": ToolDefinition("read", OPERATIONS["list_skills"]),
    "get_skill": ToolDefinition("read", OPERATIONS["get_skill"]),
    "list_skill_files": ToolDefinition("read", OPERATIONS["list_skill_files"]),
    "get_skill_file": ToolDefinition("read", OPERATIONS["get_skill_file"]),
    "get_agent_source": ToolDefinition("propose", OPERATIONS["source"], alternative_access="write"),
    "get_system_prompt_source": ToolDefinition("propose", OPERATIONS["system_prompt_source"]),
    "get_skill_source": ToolDefinition("propose", OPERATIONS["get_skill_source"]),
    "create_proposal": ToolDefinition("propose", OPERATIONS["create_proposal"]),
    "update_proposal": ToolDefinition("propose", OPERATIONS["update_proposal"]),
    "list_proposals": ToolDefinition("propose", OPERATIONS["list_proposals"]),
    "get_proposal": ToolDefinition("propose", OPERATIONS["get_proposal"]),
    "create_agent": ToolDefinition("write", OPERATIONS["create"]),
    "update_agent": ToolDefinition("write", OPERATIONS["update"]),
    "patch_agent": ToolDefinition("write", OPERATIONS["patch"]),
    "rename_agent": ToolDefinition("write", OPERATIONS["rename"]),
    "delete_agent": ToolDefinition("write", OPERATIONS["delete"]),
    "get_agent_history": ToolDefinition("write", OPERATIONS["history"]),
    "restore_agent": ToolDefinition("write", OPERATIONS["restore"]),
    "list_harnesses": ToolDefinition("run", OPERATIONS["list_harnesses"]),
    "submit_run": ToolDefinition("run", OPERATIONS["submit_run"]),
    "follow_run": ToolDefinition("run", OPERATIONS["follow_run"]),
    "get_run": ToolDefinition("run", OPERATIONS["get_run"]),
    "cancel_run": ToolDefinition("run", OPERATIONS["cancel_run"]),
}

DEFAULT_PAGE_SIZE = 100
MAX_SKILL_FILE_BYTES = 1024 * 1024

_PAGINATED_TOOLS = ("list_agents", "list_skills", "list_skill_files")
_PROFILE_ROW_FIELDS = {"id", "name", "description", "extends", "hidden", "inheritance_error", "error"}
_INCLUDED_FIELDS_BY_TOOL = {"list_agents": {"agents": {"__all__": _PROFILE_ROW_FIELDS}, "next": True}}


@cache
def describe_tool(tool_name: str) -> types.Tool:
    """Return the entry of the tool `tool_name` in a tool listing."""
    operation = TOOLS[tool_name].operation
    schema = operation.request.model_json_schema()
    if tool_name in _PAGINATED_TOOLS:
        schema["properties"]["limit"]["default"] = DEFAULT_PAGE_SIZE
    if tool_name == "get_prompt":
        del schema["properties"]["id"]["default"]
        schema["required"] = ["id"]
    is_read_only = operation.method == "GET"
    annotations = types.ToolAnnotations(
        read_only_hint=is_read_only,
        destructive_hint=not is_read_only and tool_name not in ("create_agent", "create_proposal"),
        open_world_hint=tool_name == "submit_run",
    )
    return types.Tool(name=tool_name, description=operation.description, input_schema=schema, annotations=annotations)


def call_tool(directory: DirectoryOrClient, tool_name: str, arguments: dict[str, Any]) -> types.CallToolResult:
    """Call the operation of the tool `tool_name` on `directory` with `arguments`."""
    operation = TOOLS[tool_name].operation
    if tool_name in _PAGINATED_TOOLS and arguments.get("limit") is None:
        arguments = arguments | {"limit": DEFAULT_PAGE_SIZE}
    # Require `id`, because the `prompt` operation would otherwise silently return the default profile.
    if tool_name == "get_prompt" and "id" not in arguments:
        raise InvalidInputError("`id` is required.", hint="find a profile's id with list_agents.")
    result = operation.invoke(directory, operation.validate(arguments))
    if isinstance(result, str):
        return types.CallToolResult(content=[types.TextContent(text=result)])
    if isinstance(result, SkillListing):
        rows = [row for row in result.skills if not row.disable_model_invocation]
        result = result.model_copy(update={"skills": rows})
    if isinstance(result, SkillFileContent) and result.size > MAX_SKILL_FILE_BYTES:
        raise LimitError(
            f"{result.path} has {result.size:,} bytes, over the limit of 1 MiB for a tool's result.",
            hint="download it with `directory skills ID PATH`.",
        )
    structured_content = result.model_dump(mode="json", include=_INCLUDED_FIELDS_BY_TOOL.get(tool_name))
    text = to_json(structured_content).decode()
    return types.CallToolResult(content=[types.TextContent(text=text)], structured_content=structured_content)
