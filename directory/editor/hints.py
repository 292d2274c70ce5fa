"""Detecting likely mistakes in a draft (an unsaved profile), which the editor highlights without blocking a save."""

from directory.profile.field_parsers import ListEdit
from directory.profile.parser import Document
from directory.profile.resolver import ResolvedProfile
from directory.tools.matching import remove_denied_tools
from directory.tools.registry import parse_tool


def _list_local_tools(document: Document) -> tuple[str, ...]:
    tools = document.values.get("tools")
    if isinstance(tools, ListEdit):
        return tools.add
    return tools if isinstance(tools, tuple) else ()


def list_unknown_tools(document: Document) -> list[str]:
    """List the entries of `tools` and `disallowed_tools` that no agent CLI supports, except MCP tools and wildcards."""
    unknown_specifiers = []
    for tool_specifier in (*_list_local_tools(document), *document.values.get("disallowed_tools", ())):
        tool = parse_tool(tool_specifier)
        if not (tool.is_known or tool.name.startswith("mcp_") or "/" in tool.name or "*" in tool.name):
            unknown_specifiers.append(tool_specifier)
    return unknown_specifiers


def find_denied_tools(document: Document, resolved: ResolvedProfile) -> dict[str, str]:
    """Map each tool that `disallowed_tools` removes to the id of the first profile that denies it.

    The tools considered are those that `document` lists and those that it inherits.
    """
    settings = resolved.settings
    denials_by_profile: dict[str, list[str]] = {}
    for denial in settings.disallowed_tools:
        profile_id = settings.origins.get(f"disallowed_tools.{denial}", resolved.chain[-1])
        denials_by_profile.setdefault(profile_id, []).append(denial)
    inherited_tools = resolved.parent.settings.tools if resolved.parent else None
    tools = (*_list_local_tools(document), *(inherited_tools or ()))
    profile_id_by_tool: dict[str, str] = {}
    for profile_id, denials in denials_by_profile.items():
        allowed_tools = set(remove_denied_tools(tools, denials))
        for tool in tools:
            if tool not in allowed_tools:
                profile_id_by_tool.setdefault(tool, profile_id)
    return profile_id_by_tool


def remove_copied_body(document: Document, parent: ResolvedProfile) -> str | None:
    """Return the body of `document` without its copy of an ancestor's body, or None if it has no such copy.

    An edited copy is detected if it contains more than half of the ancestor's lines. Its new and changed lines are
    kept.
    """
    if not document.values.get("sections", {}).keys().isdisjoint({"replace", "append"}):
        return None  # A section override starts as a copy of the inherited section, so the copy is intended.
    body = str(document.body)
    body_lines = body.split("\n")
    for segment in parent.segments:
        if segment.kind != "profile" or not segment.text:
            continue
        text_before, copied_text, text_after = f"\n{body}\n".partition(f"\n{segment.text}\n")
        if copied_text:
            return f"{text_before}\n{text_after}".strip("\n")
        inherited_lines = set(filter(str.strip, str(segment.text).split("\n")))
        if 2 * len(inherited_lines.intersection(body_lines)) > len(inherited_lines):
            return "\n".join(line for line in body_lines if line not in inherited_lines).strip("\n")
    return None
