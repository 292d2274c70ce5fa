"""Merging a profile's frontmatter fields with those that it inherits from its parent through `extends`."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from directory.profile.field_parsers import WILDCARD, ListEdit
from directory.profile.fields import DISPLAY_KEYS, OVERRIDE_KEYS
from directory.profile.functions_policy import FunctionsPolicy, merge_functions_policies
from directory.profile.parser import Document
from directory.profile.section_keys import SectionOperation
from directory.profile.vendor_limits import inherit_extra
from directory.tools.matching import find_unapplied_removals, remove_denied_tools

_NON_INHERITED_KEYS = frozenset({*DISPLAY_KEYS, "extends"})


class Settings(NamedTuple):
    """The inheritable fields of a resolved profile. Profiles share instances, so never mutate their values."""

    model: str | None
    reasoning_effort: str | None
    harness: str | None
    skills: tuple[str, ...]
    tools: tuple[str, ...] | None
    disallowed_tools: tuple[str, ...]
    functions: tuple[str, ...]
    include: tuple[str, ...]
    variables: dict[str, str]
    extra: dict[str, Any]
    """The frontmatter keys that are not profile fields."""
    policies: tuple[tuple[str, Any], ...]
    """A (profile id, `policy` value) pair for each profile in the inheritance chain that sets one, root first."""
    origins: dict[str, str]
    """Maps a setting, such as `model` or `disallowed_tools.Bash`, to the id of the profile that set it."""
    functions_policy: FunctionsPolicy | None = None
    skills_index: bool | None = None
    required_variables: tuple[str, ...] = ()
    """The declared variables that have no default."""
    sections: tuple[SectionOperation, ...] = ()
    """The edits and locks of prompt sections that the profile and its ancestors list under `sections`, root first."""


EMPTY_SETTINGS = Settings(
    model=None,
    reasoning_effort=None,
    harness=None,
    skills=(),
    tools=None,
    disallowed_tools=(),
    functions=(),
    include=(),
    variables={},
    extra={},
    policies=(),
    origins={},
)


def is_strictly_equal(first: object, second: object) -> bool:
    """Compare like `==`, but distinguish 1 from True, and compare the order of keys.

    Key order matters because OpenCode applies the last permission rule that matches.
    """
    return first is second or (first == second and repr(first) == repr(second))


def inherit_settings(parent: Settings, id: str, document: Document) -> Settings:
    """Return the settings of the profile `id`, whose file is `document` and whose parent has the settings `parent`."""
    values = document.values
    if not document.extra and values.keys() <= _NON_INHERITED_KEYS:
        return parent
    changed_fields = {key: values[key] for key in (*OVERRIDE_KEYS, "skills_index") if key in values}
    if "skills" in values:
        changed_fields["skills"] = apply_list_edit(parent.skills, values["skills"])
    denied_tools = values.get("disallowed_tools", ())
    if "tools" in values:
        changed_fields["tools"], unapplied_removals = _inherit_tools(parent.tools, values["tools"])
        denied_tools += unapplied_removals
    origins = parent.origins | dict.fromkeys(changed_fields, id)
    if isinstance(values.get("tools"), ListEdit) and parent.tools is None and "tools" not in parent.origins:
        del origins["tools"]  # `{add, remove}` on an unrestricted parent leaves `tools` unset.

    additions_by_key = {
        "disallowed_tools": denied_tools,
        "functions": values.get("functions"),
        "include": values.get("include"),
    }
    for key, names in additions_by_key.items():
        if not names:
            continue
        new_names = [name for name in dict.fromkeys(names) if f"{key}.{name}" not in origins]
        if new_names:
            changed_fields[key] = (*getattr(parent, key), *new_names)
            origins[key] = id
            origins |= {f"{key}.{name}": id for name in new_names}
    if document.removed_fragments:
        removal = ListEdit((), document.removed_fragments)
        changed_fields["include"] = apply_list_edit(changed_fields.get("include", parent.include), removal)
        origins["include"] = id
        for name in document.removed_fragments:
            origins.pop(f"include.{name}", None)
    if values.get("variables") or "required_variables" in values:
        changed_fields |= _inherit_variables(parent, id, values, origins)
    if "sections" in values:
        operations = list(parent.sections)
        for action, names in values["sections"].items():
            operations += [SectionOperation(action, name, id) for name in names]
        changed_fields["sections"] = tuple(operations)
    if document.extra:
        changed_fields["extra"] = inherit_extra(parent.extra, document.extra)
        origins |= {f"extra.{name}": id for name in document.extra}
    if "functions_policy" in values:
        changed_fields["functions_policy"] = merge_functions_policies(
            parent.functions_policy, values["functions_policy"]
        )
        origins |= {f"functions_policy.{key}": id for key in values["functions_policy"]}
    if "policy" in values:
        changed_fields["policies"] = (*parent.policies, (id, values["policy"]))
    return _apply_denials(parent._replace(**changed_fields, origins=origins))


def _inherit_variables(parent: Settings, id: str, values: dict[str, Any], origins: dict[str, str]) -> dict[str, Any]:
    """Return the merged `variables` and `required_variables`, and update `origins` in place.

    A declaration in `values` overrides the declaration of the same name in `parent`, under either key.
    """
    defaults = values.get("variables", {})
    variables = parent.variables | defaults
    required_names = dict.fromkeys(parent.required_variables)
    for name in defaults:
        origins[f"variables.{name}"] = id
        if name in required_names:
            del required_names[name]
            del origins[f"required_variables.{name}"]
    for name in values.get("required_variables", ()):
        origins[f"required_variables.{name}"] = id
        required_names[name] = None
        if name in variables:
            del variables[name]
            del origins[f"variables.{name}"]
    return {"variables": variables, "required_variables": tuple(required_names)}


def apply_list_edit(inherited_names: Iterable[str], list_edit: ListEdit | tuple[str, ...]) -> tuple[str, ...]:
    """Return `inherited_names` edited by `list_edit`. If `list_edit` is a tuple, it replaces `inherited_names`."""
    if not isinstance(list_edit, ListEdit):
        return list_edit
    removed_names = set(list_edit.remove)
    return tuple(name for name in dict.fromkeys((*inherited_names, *list_edit.add)) if name not in removed_names)


def _inherit_tools(
    inherited_tools: tuple[str, ...] | None, list_edit: Any
) -> tuple[tuple[str, ...] | None, tuple[str, ...]]:
    """Return `inherited_tools` edited by `list_edit`, and the entries to add to `disallowed_tools`.

    A tool list of None allows every tool. An item of `list_edit.remove` goes to `disallowed_tools` if the tool list
    cannot express its removal. For example, `Bash(rm *)` cannot be removed from `[Bash]`.
    """
    if list_edit == WILDCARD:
        return None, ()
    if not isinstance(list_edit, ListEdit):
        return list_edit, ()
    if inherited_tools is None or WILDCARD in list_edit.add:
        return None, list_edit.remove
    tools = remove_denied_tools(dict.fromkeys((*inherited_tools, *list_edit.add)), list_edit.remove)
    return tools, find_unapplied_removals(list_edit.remove, tools)


def _apply_denials(settings: Settings) -> Settings:
    """Return `settings` without the `tools` that its `disallowed_tools` deny."""
    if settings.tools != () and WILDCARD in settings.disallowed_tools:
        return settings._replace(tools=())
    if settings.tools and settings.disallowed_tools:
        return settings._replace(tools=remove_denied_tools(settings.tools, settings.disallowed_tools))
    return settings
