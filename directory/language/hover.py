"""The Markdown that an editor shows on hover: a symbol's inherited value, and the profile that it comes from."""

import json
import re

from directory.backends.resource_kinds import AGENTS, EVALS, PROMPTS
from directory.errors import InheritanceError, InvalidInputError
from directory.language import section_references
from directory.language.context import FileContext
from directory.language.names import get_key_descriptions
from directory.language.navigation import find_named_file, get_variable_origin
from directory.language.outline import Span, Symbol
from directory.profile.blocks import join_blocks, select_blocks_in_scope
from directory.profile.fields import LIST_KEYS, OVERRIDE_KEYS, get_canonical_key
from directory.profile.parser import Document
from directory.profile.resolver import ResolvedProfile
from directory.profile.template import PromptTemplate

_INHERITED_KEYS = (*OVERRIDE_KEYS, *LIST_KEYS, "variables", "required_variables", "functions_policy", "skills_index")
_MAX_EXCERPT_LENGTH = 2000


def render_prompt(context: FileContext) -> str:
    """Return the resolved prompt of the file's profile. Placeholders of required variables are not substituted."""
    profile = context.profile
    if context.file.kind not in (AGENTS, EVALS):
        raise InvalidInputError(f"{context.file.display_path} is not a profile or an eval file.")
    if profile is None:
        raise InheritanceError(f'the profile "{context.id}" is invalid or does not exist.', hint="repair it first.")
    if profile.error:
        raise InheritanceError(profile.error.message, hint=profile.error.hint)
    settings = profile.settings
    return str(
        PromptTemplate(profile.id, profile.segments, settings.variables, settings.required_variables).render(None)
    )


def describe_position(context: FileContext, offset: int) -> tuple[Span, str] | None:
    """Return the span of the symbol at `offset` and its description.

    The description of the opening `---` is the profile's resolved prompt.
    """
    if context.file.kind is AGENTS and offset < context.outline.yaml_span.start:
        if context.profile is None or context.profile.error:
            return None
        return context.outline.get_line_span(1), _format_code_block(render_prompt(context))
    symbol = context.outline.find_symbol(offset)
    paragraphs = _describe_symbol(context, symbol) if symbol else []
    if symbol is None or not any(paragraphs):
        return None
    return symbol.span, "\n\n".join(filter(None, paragraphs))


def _describe_symbol(context: FileContext, symbol: Symbol) -> list[str]:
    match symbol.kind:
        case "profile" | "fragment" | "skill":
            return _describe_named_file(context, symbol)
        case "variable":
            return _describe_variable(context, symbol)
        case "section" | "heading":
            return _describe_section(context, symbol)
        case "key" if not symbol.path:
            return _describe_key(context, get_canonical_key(symbol.name) or symbol.name)
        case "key":
            return [_escape_markdown(get_key_descriptions(context.file.kind, symbol.path).get(symbol.name, ""))]
    return _describe_key(context, symbol.path[0]) if symbol.path and symbol.path[0] in _INHERITED_KEYS else []


def _describe_named_file(context: FileContext, symbol: Symbol) -> list[str]:
    file = find_named_file(context, symbol)
    if file is None:
        return []
    paragraphs = [f"{_format_inline_code(file.display_path)} in the {file.layer.kind} layer"]
    paragraphs.append(_escape_markdown(file.values.get("description") or ""))
    if symbol.kind == "profile" and context.parent:
        paragraphs.append("Chain: " + " → ".join(map(_format_inline_code, context.parent.chain)))
        lines = [line for key in (*_INHERITED_KEYS, "policy") for line in _format_setting_lines(context.parent, key)]
        paragraphs.append("\n".join(lines))
    elif file.kind is PROMPTS and isinstance(file.document, Document):
        paragraphs.append(_format_excerpt(str(file.document.body)))
    return paragraphs


def _describe_key(context: FileContext, key: str) -> list[str]:
    paragraphs = [_escape_markdown(get_key_descriptions(context.file.kind, ()).get(key, ""))]
    inherited_lines = _format_setting_lines(context.parent, key) if context.parent else []
    if inherited_lines:
        paragraphs += ["Inherited:", "\n".join(inherited_lines)]
    if context.file.kind is AGENTS and context.profile and not context.profile.error:
        resolved_lines = _format_setting_lines(context.profile, key)
        if resolved_lines and resolved_lines != inherited_lines:
            paragraphs += ["Resolved:", "\n".join(resolved_lines)]
    return paragraphs


def _format_setting_lines(profile: ResolvedProfile, key: str) -> list[str]:
    """Return Markdown list items that show the value of `key` in `profile`, and the profile that set the value.

    A list or a mapping has one item for each element whose origin is recorded.
    """
    settings = profile.settings
    if key == "policy":
        return [_format_setting_line(key, policy, id) for id, policy in settings.policies]
    if key == "sections":
        return [_format_setting_line(f"sections.{action}", name, id) for action, name, id in settings.sections]
    if key not in _INHERITED_KEYS:
        origin_id = settings.origins.get(f"extra.{key}")
        return (
            [_format_setting_line(key, settings.extra[key], origin_id)] if origin_id and key in settings.extra else []
        )
    value = getattr(settings, key)
    lines = []
    for name in value if isinstance(value, dict | tuple) else ():
        origin_id = settings.origins.get(f"{key}.{name}")
        if origin_id and isinstance(value, dict):
            lines.append(_format_setting_line(f"{key}.{name}", value[name], origin_id))
        elif origin_id:
            lines.append(_format_setting_line(key, name, origin_id))
    if not lines and key in settings.origins:
        lines.append(_format_setting_line(key, "*" if value is None else value, settings.origins[key]))
    return lines


def _describe_variable(context: FileContext, symbol: Symbol) -> list[str]:
    lines = []
    for profile in context.list_profiles_supplying_variables():
        origin_id = get_variable_origin(profile, symbol.name)
        if origin_id and symbol.name in profile.settings.variables:
            lines.append(_format_setting_line(symbol.name, profile.settings.variables[symbol.name], origin_id))
        elif origin_id:
            variable_code = _format_inline_code(symbol.name)
            lines.append(f"- {variable_code} has no default, and is required by {_format_inline_code(origin_id)}")
    return ["\n".join(dict.fromkeys(lines))]


def _describe_section(context: FileContext, symbol: Symbol) -> list[str]:
    heading = section_references.find_defining_heading(context, symbol)
    if heading is None:
        return []
    segment = heading.source.segment
    paragraphs = [f"From the {segment.kind} {_format_inline_code(segment.id)}"]
    lock = context.inherited_layout.find_enclosing_lock(heading.scopes)
    if lock:
        paragraphs.append(f"Locked by {_format_inline_code(lock.profile_id)}")
    local_blocks = (
        context.profile.layout.blocks if context.profile and not context.profile.error else context.body_blocks
    )
    scope = heading.scopes[-1]
    blocks = select_blocks_in_scope(context.inherited_layout.blocks, scope) or select_blocks_in_scope(
        local_blocks, scope
    )
    return [*paragraphs, _format_excerpt(join_blocks(blocks))]


def _format_setting_line(key: str, value: object, origin_id: str) -> str:
    text = value if isinstance(value, str) and value and value.isprintable() else json.dumps(value, ensure_ascii=False)
    return f"- {_format_inline_code(f'{key}: {text[:_MAX_EXCERPT_LENGTH]}')} from {_format_inline_code(origin_id)}"


def _escape_markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>#|~&]", r"\\\g<0>", " ".join(text.split()))


def _make_backtick_fence(text: str, min_length: int) -> str:
    """Return a run of backticks that is longer than any in `text`."""
    return "`" * max([min_length, *(len(run) + 1 for run in re.findall("`+", text))])


def _format_inline_code(text: str) -> str:
    fence = _make_backtick_fence(text, 1)
    padding = " " if "`" in text else ""
    return f"{fence}{padding}{text}{padding}{fence}"


def _format_code_block(text: str) -> str:
    fence = _make_backtick_fence(text, 3)
    return f"{fence}markdown\n{text}\n{fence}"


def _format_excerpt(text: str) -> str:
    return _format_code_block(text if len(text) <= _MAX_EXCERPT_LENGTH else f"{text[:_MAX_EXCERPT_LENGTH]}…")
