"""Rewriting references from one agent to another. After an export, an agent's name is its profile id."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from directory.models.profiles import Profile
from directory.tools.registry import parse_tool
from directory.vendors.agent_files.registry import AGENT_FORMATS

_MENTION = re.compile(r'@[\w/-]+|`[^`\n]{1,100}`|"[^"\n]{1,100}"')


def find_mentioned_names(prompt: str, ids_by_name: Mapping[str, str]) -> list[str]:
    """Return the names in `ids_by_name` that `prompt` quotes, or mentions with `@`."""
    if not ids_by_name:
        return []
    names = (mention.strip('@`"') for mention in dict.fromkeys(_MENTION.findall(prompt)))
    return [name for name in dict.fromkeys(names) if name in ids_by_name]


def rewrite_references(
    profile: Profile, ids_by_name: Mapping[str, str], mentioned_names: Sequence[str]
) -> tuple[Profile, list[str]]:
    """Return `profile` with the agent names in its keys replaced according to `ids_by_name`, and notes to show.

    The prompt is never rewritten, so a name in `mentioned_names` (the agent names in the prompt) only gets a note.
    """
    if not ids_by_name:
        return profile, []
    renamer = _ReferenceRenamer(ids_by_name)
    updated_fields = {
        "tools": None if profile.tools is None else list(map(renamer.rename_in_specifier, profile.tools)),
        "disallowed_tools": list(map(renamer.rename_in_specifier, profile.disallowed_tools)),
        "extra": {key: renamer.rename_in_value(key, value) for key, value in profile.extra.items()},
    }
    notes = [
        f'calls the agent "{name}" by its id, so references to it use {id}'
        for name, id in renamer.replaced_ids_by_name.items()
    ]
    for name in mentioned_names:
        id = ids_by_name.get(name, name)
        if id not in (name, profile.id):
            notes.append(f'calls the agent "{name}" by its id {id}, but the prompt uses that name')
    if renamer.replaced_ids_by_name:
        profile = profile.model_copy(update=updated_fields)
    return profile, notes


@dataclass
class _ReferenceRenamer:
    ids_by_name: Mapping[str, str]
    replaced_ids_by_name: dict[str, str] = field(default_factory=dict)
    """The names that were replaced, each with its id."""

    def rename_agent(self, name: Any) -> Any:
        if not isinstance(name, str) or self.ids_by_name.get(name, name) == name:
            return name
        self.replaced_ids_by_name[name] = self.ids_by_name[name]
        return self.ids_by_name[name]

    def rename_in_specifier(self, specifier: str) -> str:
        """Rename the agents in a tool specifier such as `Agent(scout, fixer)`."""
        tool = parse_tool(specifier)
        if not tool.pattern or "delegate" not in tool.capabilities:
            return specifier
        names = [name.strip() for name in tool.pattern.split(",")]
        ids = list(map(self.rename_agent, names))
        return specifier if ids == names else f"{tool.name}({', '.join(ids)})"

    def rename_in_value(self, key: str, value: Any) -> Any:
        """Rename the agents in `value`, if `key` refers to agents in any CLI's format."""
        for agent_format in AGENT_FORMATS:
            value = agent_format.rename_references(key, value, self.rename_agent)
        return value
