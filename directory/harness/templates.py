"""Placeholders, such as `{model}`, in the arguments, environment and files of a `HarnessDefinition`."""

import json
import re
from collections.abc import Mapping, Sequence

from directory.errors import RunRejectedError
from directory.text.similarity import is_one_edit_apart
from directory.vendors.registry import CONFIG_PLACEHOLDERS

PLACEHOLDERS = (
    "prompt_file",
    "prompt",
    "task_file",
    "task",
    "model",
    "effort",
    "tools",
    "disallowed_tools",
    "approved_tools",
    "max_cost_usd",
    "read_dir",
    "files_dir",
    "skills_dir",
    "skills_root",
    "work_dir",
    "here",
    "python",
    "run_id",
    *CONFIG_PLACEHOLDERS,
)
PlaceholderValues = Mapping[str, str | Sequence[str] | None]

_PLACEHOLDER_PATTERN = re.compile(r"\{(?P<name>[a-z_-]+)(?P<json>:json)?\}")


def find_placeholders(*templates: str) -> set[str]:
    """Return the placeholders in `templates`.

    Any other name in braces is literal text, but a probable typo (edit distance 1 from a placeholder) raises
    `ValueError`.
    """
    names: set[str] = set()
    for template in templates:
        names.update(match["name"] for match in _PLACEHOLDER_PATTERN.finditer(template))
    for name in names.difference(PLACEHOLDERS):
        for placeholder in PLACEHOLDERS:
            if is_one_edit_apart(name, placeholder):
                raise ValueError(f"{{{name}}} is not a placeholder. Did you mean {{{placeholder}}}")
    return names.intersection(PLACEHOLDERS)


def render_template(template: str, placeholder_values: PlaceholderValues) -> str:
    """Substitute `placeholder_values` into `template` in one pass, so that braces inside a value are not expanded."""

    def render_placeholder(match: re.Match[str]) -> str:
        if match["name"] not in PLACEHOLDERS:
            return match[0]
        value = placeholder_values.get(match["name"])
        if match["json"]:
            return json.dumps(value, ensure_ascii=False)
        if value is None:
            raise RunRejectedError(
                f"the harness needs {match[0]}, which has no value in this run.",
                hint="set it, or move it under `args`.",
            )
        return value if isinstance(value, str) else ",".join(value)

    return _PLACEHOLDER_PATTERN.sub(render_placeholder, template)


def render_arguments(templates: Sequence[str], placeholder_values: PlaceholderValues) -> list[str]:
    """Render each of `templates` as one argument. Raise `RunRejectedError` if a value would be parsed as a flag."""
    arguments: list[str] = []
    for template in templates:
        argument = render_template(template, placeholder_values)
        is_injected_flag = argument.startswith("-") and not template.startswith("-") and "--" not in arguments
        if is_injected_flag or "\0" in argument:
            raise RunRejectedError(
                f"{template} is {argument[:60]!r}, which is not safe as an argument.",
                hint="use a value that does not start with `-` and has no NUL character.",
            )
        arguments.append(argument)
    return arguments
