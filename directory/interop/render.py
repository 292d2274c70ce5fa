"""Rendering one resolved profile as an agent file of one target (an agent CLI's format).

This module does no I/O.
"""

import json
import re
from collections.abc import Collection, Container, Mapping, Sequence
from functools import cache
from types import MappingProxyType
from typing import Any, NamedTuple

import tomli_w

from directory.interop.errors import ExportError
from directory.interop.manifest import compute_checksum
from directory.interop.mcp_translation import translate_mcp_servers
from directory.interop.references import rewrite_references
from directory.interop.skill_selection import ListedSkills
from directory.interop.tool_restrictions import ToolRestrictions, build_restrictions
from directory.models.profiles import Profile
from directory.profile.fields import normalize_key, suggest_key
from directory.profile.frontmatter.yaml_writer import to_yaml
from directory.profile.parser import Document
from directory.profile.vendor_limits import find_vendor_limits, is_enabled, is_permission_key
from directory.store.skill_set import ResolvedSkill
from directory.tools.matching import remove_denied_tools
from directory.vendors.agent_files.opencode_permissions import read_permission_rules
from directory.vendors.export_target import ExportTarget
from directory.vendors.model_names import translate_model_name

_INVALID_IN_TOML_LITERAL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f]")
_TOOL_KEYS = {"tools", "disallowed_tools"}
_EFFORT_KEYS = ("effort", "model_reasoning_effort")
_MAX_EXCERPT_LENGTH = 80


class RenderedFile(NamedTuple):
    data: bytes
    checksum: str
    preserved_keys: Collection[str]
    """The profile's keys whose meaning the rendered file fully preserves."""
    notes: list[str]
    warnings: list[str]
    skills: Sequence[ResolvedSkill] = ()
    """The skills to copy with the file."""


class RenderContext(NamedTuple):
    """The inputs for rendering a file, other than the resolved profile and the target."""

    ids_by_name: Mapping[str, str] = MappingProxyType({})
    """The exported id for each name by which one agent may refer to another."""
    mentioned_names: Sequence[str] = ()
    """The names of other agents in the prompt."""
    fallback_models: Sequence[str] = ()
    """All the models, if the profile's `model` is a list of fallbacks."""
    is_subagent: bool = False
    """Whether the profile was imported from a sub-agent file."""
    native_ids: Container[str] = ()
    """The ids of the profiles that were imported from files in the target's own format."""
    document: Document | None = None
    """The profile's parsed file, without inherited keys."""
    origin_targets: Sequence[ExportTarget] = ()
    """The other targets from whose files the profile was imported."""
    skills: ListedSkills | None = None
    """The skills that the profile lists. Set only if the export copies skills for the target."""


_EMPTY_CONTEXT = RenderContext()


def render_agent_file(
    profile: Profile,
    target: ExportTarget,
    *,
    allow_wider: bool = False,
    allow_unlisted_tools: bool = False,
    context: RenderContext = _EMPTY_CONTEXT,
) -> RenderedFile:
    """Render `profile`. Raise `ExportError` if `target` would reject the file, or allow more than `profile` does."""
    _check_target_accepts(profile, target)
    # In a profile that was imported from the target's own format, a variable that the target substitutes in the prompt
    # is intentional.
    if profile.id not in context.native_ids:
        _check_variables(profile, target)
    profile, reference_notes = rewrite_references(profile, context.ids_by_name, context.mentioned_names)
    profile, effort_keys = _normalize_effort(profile)
    skills = context.skills or ListedSkills([], [], [])
    if skills.names:
        profile = profile.model_copy(update={"skills": skills.names})
    native_keys = {key for key in profile.extra if profile.origins.get(f"extra.{key}") in context.native_ids}
    mcp_translation = translate_mcp_servers(profile, target, native_keys)
    profile = mcp_translation.profile
    restrictions = build_restrictions(
        profile, target, context.document, context.native_ids, mcp_translation.disabled_tools
    )
    warnings = _check_restrictions(restrictions, allow_wider, allow_unlisted_tools)
    frontmatter, frontmatter_notes = _build_frontmatter(profile, target, context)
    frontmatter |= restrictions.frontmatter
    if skills.names and target.tools and target.uses_permission_rules:
        frontmatter = _add_skill_permission(frontmatter, target.tools.key, profile)
    notes = [
        *restrictions.narrowing_notes,
        *restrictions.other_notes,
        *frontmatter_notes,
        *_describe_target_differences(profile, target, frontmatter, context),
        *reference_notes,
        *mcp_translation.notes,
        *(f'gets no copy of the skill "{name}", which the project does not have' for name in skills.unknown_names),
    ]

    preserved_keys = {"name", *frontmatter, *_list_permission_keys(profile, target)}
    preserved_keys.update(field for field, key in target.fields.items() if key in frontmatter)
    if "reasoning_effort" in preserved_keys:
        preserved_keys.update(effort_keys)
    if restrictions.narrowing_notes or warnings:
        preserved_keys -= _TOOL_KEYS
    else:
        preserved_keys |= _TOOL_KEYS

    frontmatter = {target.renamed_keys.get(key, key): value for key, value in frontmatter.items()}
    header_comment = "# Warning: this agent gets more than its profile allows.\n" if warnings else ""
    header_comment += "".join(f"# {line}\n" for line in dict.fromkeys(mcp_translation.comments))
    if target.prompt_key:
        text = header_comment + _format_toml(frontmatter, profile.system_prompt, target.prompt_key)
    else:
        lines = "".join(_format_yaml_line(key, value) for key, value in frontmatter.items())
        text = f"---\n{header_comment}{lines}---\n\n{profile.system_prompt}\n"
    data = text.encode()
    return RenderedFile(data, compute_checksum(data), preserved_keys, notes, warnings, skills.skills)


def _add_skill_permission(frontmatter: dict[str, Any], permission_key: str, profile: Profile) -> dict[str, Any]:
    """Return `frontmatter` with a rule under `permission_key` that allows only the skills that `profile` lists.

    `frontmatter` is returned unchanged if the profile has its own rule for skills, or denies the `Skill` tool.
    """
    rules = frontmatter.get(permission_key, {})
    has_own_rule = not read_permission_rules(profile).keys().isdisjoint({"skill", "*"})
    is_denied = not remove_denied_tools(["Skill"], profile.disallowed_tools)
    if has_own_rule or is_denied or rules.get("skill", "allow") != "allow":
        return frontmatter
    other_rules = {name: rule for name, rule in rules.items() if name != "skill"}
    allowed_skills = {name: "allow" for name in profile.skills if "*" not in name and "?" not in name}
    return frontmatter | {permission_key: other_rules | {"skill": {"*": "deny"} | allowed_skills}}


def _check_restrictions(restrictions: ToolRestrictions, allow_wider: bool, allow_unlisted_tools: bool) -> list[str]:
    """Raise `ExportError` if the target cannot enforce all of `restrictions`.

    With `allow_wider`, return a warning instead. `allow_unlisted_tools` does the same if the only cause is that the
    target has no tool list.
    """
    causes = list(restrictions.unenforced_limits)
    if restrictions.keeps_unlisted_tools:
        causes.append("has no tool list to withhold the tools that `tools` omits")
    if not causes:
        return []
    cause = f"it {' and '.join(causes)}"
    if allow_wider or (allow_unlisted_tools and not restrictions.unenforced_limits):
        return [f"{cause}, so the agent gets more than its profile allows"]
    option = "--allow-wider" if restrictions.unenforced_limits else "--allow-unlisted-tools"
    raise ExportError(
        f"{cause}, so the agent would get more than its profile allows",
        hint=f"use `directory run`, or accept that with {option}",
    )


def _list_disabling_keys(profile: Profile) -> list[str]:
    """Return the keys that disable the agent: OpenCode 1's `disable` and OpenCode 2's `disabled`."""
    return [
        key
        for key, value in profile.extra.items()
        if normalize_key(key) in ("disable", "disabled") and is_enabled(value)
    ]


def _check_target_accepts(profile: Profile, target: ExportTarget) -> None:
    """Raise `ExportError` if `target` would ignore a key that disables the agent, or reject its id or its prompt."""
    for key in _list_disabling_keys(profile):
        if "disable" not in target.keys or profile.extra[key] is not True:
            raise ExportError(
                f"it would not read this `{key}`, and would call the agent",
                hint="remove the key, or delete the profile",
            )
    if target.id_pattern and not target.id_pattern.fullmatch(profile.id):
        raise ExportError(f"it accepts only ids that match {target.id_pattern.pattern}", hint="rename the profile")
    placeholder = _search_prompt(profile, target.placeholder)
    if placeholder:
        raise ExportError(
            f"it would parse {placeholder} in the prompt as a variable, and fail on every call",
            hint="remove the braces",
        )


def _check_variables(profile: Profile, target: ExportTarget) -> None:
    """Raise `ExportError` if `target` would replace a part of the prompt."""
    variable = _search_prompt(profile, target.variable_pattern)
    if variable:
        raise ExportError(
            f"it would replace {variable} in the prompt with a value of its own", hint="remove the braces"
        )


def _search_prompt(profile: Profile, pattern: re.Pattern[str] | None) -> str | None:
    """Return the first match of `pattern` in the system prompt, shortened for a message."""
    match = pattern.search(profile.system_prompt) if pattern else None
    return match[0][:_MAX_EXCERPT_LENGTH] if match else None


def _normalize_effort(profile: Profile) -> tuple[Profile, list[str]]:
    """Replace the vendor-specific effort keys (`_EFFORT_KEYS`) with `reasoning_effort`.

    The value from the nearest profile in the inheritance chain takes precedence. Return the updated profile, and the
    replaced keys that had that value.
    """
    efforts = {key: profile.extra[key] for key in _EFFORT_KEYS if isinstance(profile.extra.get(key), str)}
    if not efforts:
        return profile, []
    effort_by_origin = {profile.origins.get(f"extra.{key}"): value for key, value in efforts.items()}
    if profile.reasoning_effort:
        effort_by_origin[profile.origins.get("reasoning_effort")] = profile.reasoning_effort
    effort = profile.reasoning_effort
    for id in profile.chain:
        effort = effort_by_origin.get(id, effort)
    extra = {key: value for key, value in profile.extra.items() if key not in efforts}
    effort_keys = [key for key, value in efforts.items() if value == effort]
    return profile.model_copy(update={"reasoning_effort": effort, "extra": extra}), effort_keys


def _build_frontmatter(
    profile: Profile, target: ExportTarget, context: RenderContext
) -> tuple[dict[str, Any], list[str]]:
    """Return the frontmatter without its tool restrictions, and notes on the values that `target` does not accept."""
    model, notes = _select_model(profile, target, context.fallback_models)
    values_by_field = {
        "id": profile.id,
        "name": profile.name if profile.name != profile.id else None,
        # Fall back to the name, because most agent CLIs reject a file without a description.
        "description": profile.description or profile.name,
        "model": model,
        "reasoning_effort": profile.reasoning_effort,
        "color": profile.color,
        "hidden": profile.hidden,
        "skills": profile.skills,
    }
    frontmatter: dict[str, Any] = {
        key: values_by_field[field] for field, key in target.fields.items() if values_by_field[field]
    }
    frontmatter |= {key: value for key, value in profile.extra.items() if key in target.keys and key not in frontmatter}
    if _list_disabling_keys(profile):
        frontmatter["disable"] = True
    for key, value in list(frontmatter.items()):
        if not target.is_valid_value(key, value):
            del frontmatter[key]
            notes.append(f"does not accept this value for `{key}`, so it is omitted")
    if context.is_subagent:
        frontmatter |= {key: value for key, value in target.subagent_keys.items() if key not in frontmatter}
    return frontmatter, notes


def _select_model(profile: Profile, target: ExportTarget, fallback_models: Sequence[str]) -> tuple[Any, list[str]]:
    """Return the value of the model key, or None, and notes on the models that are omitted."""
    notes = []
    requested_models = [profile.model]
    if len(fallback_models) > 1 and target.accepts_model_list:
        requested_models = list(fallback_models)
    elif len(fallback_models) > 1:
        notes.append("accepts one model, so the fallbacks in the `model` list are omitted")
    models = []
    for name in requested_models:
        model, note = translate_model_name(name, target.models)
        if model:
            models.append(model)
        if note:
            notes.append(note)
    if len(models) > 1:
        return models, notes
    return next(iter(models), None), notes


def _describe_target_differences(
    profile: Profile, target: ExportTarget, frontmatter: dict[str, Any], context: RenderContext
) -> list[str]:
    """Return notes on the omitted keys, and on how `target` treats the profile's id and prompt."""
    notes = []
    omitted_keys = _list_omitted_keys(profile, target, frontmatter)
    if omitted_keys:
        notes.append(f"has no key for {', '.join(omitted_keys)}")
    if profile.id in target.built_in:
        notes.append("has a built-in agent with this id, which the file changes")
    for origin_target in context.origin_targets:
        variable = _search_prompt(profile, origin_target.variable_pattern)
        if variable:
            notes.append(f"does not fill in {variable} in the prompt, as the tool of the imported file did")
    max_characters = target.max_prompt_characters
    if max_characters and len(profile.system_prompt) > max_characters:
        notes.append(f"documents a limit of {max_characters:,} characters for a prompt, and this one is longer")
    return notes


def _list_omitted_keys(profile: Profile, target: ExportTarget, frontmatter: dict[str, Any]) -> list[str]:
    """Return the keys of `profile` that another target would read, and that `target` cannot express."""
    values_by_key = {
        "model": profile.model,
        "reasoning_effort": profile.reasoning_effort,
        "skills": profile.skills and not target.skills_directory,
        "skills_index": profile.skills_index is False,
        "functions": profile.functions,
        "hidden": profile.hidden,
        "color": profile.color,
    }
    handled_keys = {*frontmatter, *target.keys, *target.fields, *find_vendor_limits(profile.extra)}
    handled_keys.update(_list_disabling_keys(profile))
    handled_keys.update(_list_permission_keys(profile, target))
    handled_keys.update(key for key in profile.extra if suggest_key(key) in _TOOL_KEYS)
    keys_with_values = [key for key, value in values_by_key.items() if value]
    return [f"`{key}`" for key in (*keys_with_values, *profile.extra) if key not in handled_keys]


def _list_permission_keys(profile: Profile, target: ExportTarget) -> list[str]:
    """Return the keys of `profile` that contain OpenCode 1 or 2 permission rules, if `target` uses such rules."""
    if target.uses_permission_rules:
        return list(filter(is_permission_key, profile.extra))
    return []


def _format_yaml_line(key: str, value: Any) -> str:
    line = f"{to_yaml(key)}: {to_yaml(value)}\n"
    if "---" not in line:
        return line
    # Claude Code ends the frontmatter at `---`, even in the middle of a line.
    quoted_value = to_yaml(value, '"') if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    escaped_value = quoted_value.replace("--", "-\\u002d")
    return f"{to_yaml(key)}: {escaped_value}\n"


@cache
def _format_empty_toml_line(key: str) -> str:
    return tomli_w.dumps({key: ""})


def _format_toml(values: dict[str, Any], prompt: str, prompt_key: str) -> str:
    if "'''" in prompt or prompt.endswith("'") or _INVALID_IN_TOML_LITERAL.search(prompt):
        return tomli_w.dumps({**values, prompt_key: prompt})
    # A TOML literal string keeps the prompt readable, but tomli_w cannot write one. Serialize an empty prompt instead,
    # so that tomli_w puts `prompt_key` before any table. Then replace that line.
    empty_line = _format_empty_toml_line(prompt_key)
    prompt_line = empty_line.removesuffix('""\n') + f"'''\n{prompt}'''\n"
    text = "\n" + tomli_w.dumps({**values, prompt_key: ""})
    return text.replace(f"\n{empty_line}", f"\n{prompt_line}", 1).removeprefix("\n")
