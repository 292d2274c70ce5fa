"""The names that are valid at a symbol (an occurrence of a name in a file), and how to quote a name there.

A fragment is a system prompt that a profile includes.
"""

import re
from collections.abc import Collection
from functools import cache
from typing import Any

from directory.backends.resource_kinds import AGENTS, EVALS, PROMPTS, SKILLS, ResourceKind
from directory.language.context import FileContext
from directory.language.outline import Outline, Span, Symbol, TextEdit
from directory.profile.frontmatter.yaml_writer import to_yaml
from directory.tools.registry import TOOLS

_PLAIN_NAME = re.compile(r"[^\W\d][\w./-]*")
_YAML_KEYWORDS = frozenset({"null", "true", "false", "yes", "no", "on", "off"})


def list_valid_names(context: FileContext, symbol: Symbol) -> Collection[str]:
    """Return the names that can be written in place of `symbol`."""
    snapshot = context.snapshot
    inherited_settings = context.inherited_settings if symbol.path[-1:] == ("remove",) else None
    match symbol.kind:
        case "profile":
            ids = snapshot.get_ids(AGENTS).difference(context.project.list_affected_profiles(AGENTS, context.id))
            return ids | {context.id} if snapshot.find_file(AGENTS, context.id, 1) else ids
        case "fragment":
            # For a `{{> id}}` marker in the body, offer the fragments under `include` first.
            if symbol.token is None and context.outline.list_names("fragment"):
                return [*context.outline.list_names("fragment"), *sorted(snapshot.get_ids(PROMPTS))]
            return inherited_settings.include if inherited_settings else snapshot.get_ids(PROMPTS)
        case "skill":
            if inherited_settings and inherited_settings.skills:
                return inherited_settings.skills
            ids = {id for id in snapshot.get_ids(SKILLS) if not snapshot.find_owning_skill(id)}
            return {id.removesuffix("/index") for id in ids}
        case "tool":
            return (
                inherited_settings.tools
                if inherited_settings and inherited_settings.tools
                else _list_tool_names(context)
            )
        case "variable":
            placeholders = context.outline.placeholders if symbol.token else []
            return [*context.list_variable_names(), *(placeholder.name for placeholder in placeholders)]
        case "section":
            return _list_section_names(context, symbol.path[-1])
        case "heading":
            return [heading.scopes[-1].title for heading in context.inherited_layout.index.headings]
        case "case":
            return [case.name for _, case in context.list_inherited_cases()]
    return ()


def _list_tool_names(context: FileContext) -> list[str]:
    names = [name for profile in context.list_profiles_supplying_variables() for name in profile.settings.tools or ()]
    return [*names, *(name for tools in TOOLS.values() for name in tools)]


def _list_section_names(context: FileContext, action: str) -> list[str]:
    section_index = context.get_section_index(action)
    headings = section_index.headings
    if action != "lock":
        headings = [heading for heading in headings if not context.inherited_layout.find_lock(heading.scopes)]
    return [name for name in map(section_index.get_unique_name, headings) if name]


def get_key_descriptions(resource_kind: ResourceKind, key_path: tuple[str, ...]) -> dict[str, str]:
    """Return the keys that a file of `resource_kind` may have in the mapping at `key_path`, with their descriptions."""
    if resource_kind not in (AGENTS, EVALS):
        descriptions = get_key_descriptions(AGENTS, ())
        return {} if key_path else {key: descriptions[key] for key in ("name", "description")}
    root_schema = _build_schema(resource_kind)
    properties = _collect_properties(root_schema, root_schema)
    for key in key_path:
        properties = _collect_properties(root_schema, properties.get(key, {}))
    return {key: schema.get("description", "") for key, schema in properties.items()}


@cache
def _build_schema(kind: ResourceKind) -> dict[str, Any]:
    # Imported lazily, because building the schemas takes longer than linting a file.
    from directory.evals.file_schema import build_eval_file_schema
    from directory.lint.json_schema import build_frontmatter_schema

    return build_eval_file_schema() if kind is EVALS else build_frontmatter_schema()


def _collect_properties(root_schema: dict[str, Any], schema: dict[str, Any]) -> dict[str, Any]:
    """Return the properties of `schema`, its `anyOf` and its `items`. `$ref` is looked up in `root_schema`."""
    properties = dict(schema.get("properties", {}))
    nested_schemas = [*schema.get("anyOf", ())]
    if "items" in schema:
        nested_schemas.append(schema["items"])
    if "$ref" in schema:
        nested_schemas.append(root_schema["$defs"][schema["$ref"].rpartition("/")[2]])
    for nested_schema in nested_schemas:
        properties |= _collect_properties(root_schema, nested_schema)
    return properties


def make_name_edit(outline: Outline, symbol: Symbol, name: str) -> TextEdit:
    """Return the edit that replaces `symbol` with `name`, quoted if YAML requires that."""
    token = symbol.token
    is_plain = _PLAIN_NAME.fullmatch(name) and name.lower() not in _YAML_KEYWORDS
    if token is None or is_plain:
        return TextEdit(symbol.span, name)
    if token.quote:
        return TextEdit(symbol.span, to_yaml(name, token.quote)[1:-1])
    # The parser would split an unquoted section name at its commas, so write a list instead.
    if symbol.kind == "section" and token.role == "value" and "," in name:
        return _make_list_edit(outline, symbol, name)
    value = outline.text[token.start : symbol.span.start] + name + outline.text[symbol.span.end : token.end]
    written_value = to_yaml([value])[1:-1] if token.is_in_flow else to_yaml(value)
    if written_value == value:
        return TextEdit(symbol.span, name)
    return TextEdit(Span(token.start, token.end), written_value)


def _make_list_edit(outline: Outline, symbol: Symbol, name: str) -> TextEdit:
    """Return the edit that rewrites the comma-separated string around `symbol` as a list."""
    assert symbol.token
    names_before = outline.text[symbol.token.start : symbol.span.start].split(",")
    names_after = outline.text[symbol.span.end : symbol.token.end].split(",")
    names = [item.strip() for item in (*names_before, name, *names_after) if item.strip()]
    return TextEdit(Span(symbol.token.start, symbol.token.end), to_yaml(names))
