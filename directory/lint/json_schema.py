"""A JSON Schema of a profile's frontmatter, with which an editor can complete and check keys.

iii, which some descriptions mention, is an external engine on which profiles can be served (see docs/iii.md).
"""

from typing import Any

from directory.policy.schema import Policy
from directory.profile.fields import PROFILE_KEYS
from directory.profile.section_keys import SECTION_ACTIONS

_SCALAR = {"type": ["string", "number", "boolean", "null"]}
_NAME_LIST = {"type": ["array", "string", "null"], "items": _SCALAR}
_LIST_EDIT = {"type": "object", "properties": {"add": _NAME_LIST, "remove": _NAME_LIST}, "additionalProperties": False}
_PATTERN_LIST = {"type": ["array", "string"], "items": {"type": "string"}}
_BOOLEAN = {"enum": [True, False, "yes", "no", "on", "off", None]}
_BOOLEAN_MAP = {"type": "object", "additionalProperties": {"type": "boolean"}}

_KEY_SCHEMAS: dict[str, tuple[dict[str, Any], str]] = {
    "name": (_SCALAR, "The display name. The id is derived from the file name."),
    "description": (_SCALAR, "What the agent is for, and when to choose it."),
    "logo": (_SCALAR, "One emoji."),
    "icon": (_SCALAR, "The name of an icon."),
    "color": (_SCALAR, "The color in which the profile is displayed."),
    "hidden": (_BOOLEAN, "Whether profile pickers omit this profile."),
    "composer_placeholder": (_SCALAR, "The placeholder text of the message box."),
    "extends": (_SCALAR, "The id of the parent profile, whose prompt precedes this profile's prompt."),
    "model": (
        {"anyOf": [_SCALAR, _NAME_LIST]},
        "The model, or a list whose first item is used. By default the parent's.",
    ),
    "reasoning_effort": (_SCALAR, "The model's reasoning effort. By default the parent's."),
    "harness": (_SCALAR, "The harness (a program such as an agent CLI) that runs the agent. By default the parent's."),
    "skills": (
        {"anyOf": [_NAME_LIST, _LIST_EDIT]},
        "A list of skills, or {add, remove} to edit the parent's list. If the list is omitted or empty, the agent "
        "gets the parent's list, or every skill if no ancestor has one.",
    ),
    "tools": (
        {"anyOf": [_NAME_LIST, _LIST_EDIT, _BOOLEAN_MAP]},
        'The allowed tools: a list, [] for none, "*" for all, or {add, remove} to edit the parent\'s list.',
    ),
    "disallowed_tools": (_NAME_LIST, "Tools that are denied to this profile and to all its descendants."),
    "functions": (_NAME_LIST, "Ids of functions on an iii engine, which are added to the parent's list."),
    "include": (
        {"anyOf": [_NAME_LIST, _LIST_EDIT]},
        "Ids of fragments (shared files under prompts/), or {add, remove} to edit the parent's list. Each fragment "
        "is inserted at its {{> name}} line, or else before the body.",
    ),
    "sections": (
        {
            "type": ["object", "null"],
            "properties": dict.fromkeys(SECTION_ACTIONS, _NAME_LIST),
            "additionalProperties": False,
        },
        "The headings of the inherited sections to replace, append to or remove, and of the sections to lock so "
        "that descendants cannot change them.",
    ),
    "required_variables": (_NAME_LIST, "Variables with no default. A descendant or the caller must give a value."),
    "variables": (
        {"type": ["object", "null"], "additionalProperties": _SCALAR},
        "The default text for each {{name}} in the prompt.",
    ),
    "policy": ({"$ref": "#/$defs/Policy"}, "Rules that each run must pass, in addition to those of every ancestor."),
    "functions_policy": (
        {
            "type": "object",
            "properties": {"allow": _PATTERN_LIST, "deny": _PATTERN_LIST},
            "additionalProperties": False,
            "minProperties": 1,
        },
        "Glob patterns for the functions that the agent may call on an iii engine. An allow list replaces the "
        "inherited one. The deny lists of the profile and of all its ancestors apply.",
    ),
    "skills_index": (
        _BOOLEAN,
        "Whether a session on an iii engine starts with an index of the skills. By default the parent's.",
    ),
}


def build_frontmatter_schema() -> dict[str, Any]:
    """Return the JSON Schema of a profile's frontmatter.

    The schema of `policy` is that of `Policy` with two changes: `policy_id` is removed, because it is derived from the
    profile, and every key is optional.
    """
    policy = Policy.model_json_schema()
    definitions = policy.pop("$defs")
    del policy["properties"]["policy_id"], policy["required"]
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "The frontmatter of an agent profile",
        "type": "object",
        "properties": {key: {"description": _KEY_SCHEMAS[key][1], **_KEY_SCHEMAS[key][0]} for key in PROFILE_KEYS},
        "$defs": definitions | {"Policy": policy},
    }
