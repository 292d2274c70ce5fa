"""The output of `directory get --explain`."""

from typing import Any

import click

from directory.cli.output import print_stderr, print_warnings
from directory.cli.tables import print_table
from directory.models.profiles import Profile
from directory.profile.frontmatter.yaml_writer import to_yaml

_MAX_EXCERPT_LENGTH = 70
_KEYS_WITH_MEMBER_ORIGINS = ("disallowed_tools", "functions", "include")
"""The list keys for which `Profile.origins` has one entry for each member.

The output has a row for each member, and none for the key itself.
"""


def print_explanation(profile: Profile) -> None:
    """Print which ancestor or included file supplies each segment of the prompt of `profile`, and each setting."""
    summary_rows = [
        ["chain", " → ".join(profile.chain)],
        ["file", f"{profile.source.path} ({profile.source.kind})"],
        ["digest", profile.digest],
    ]
    print_table(["PROFILE", profile.id], summary_rows)

    segment_rows = []
    for segment in profile.parts:
        excerpt = _format_excerpt(profile.system_prompt[segment.start : segment.end])
        kind = f"{segment.kind} ({segment.action} {segment.section})" if segment.action else segment.kind
        segment_rows.append([segment.id, kind, f"{segment.start}-{segment.end}", excerpt])
    click.echo()
    print_table(["PART", "KIND", "SPAN", "BEGINS"], segment_rows)

    if profile.sections:
        section_rows = [[section.name, section.action, section.profile] for section in profile.sections]
        click.echo()
        print_table(["SECTION", "ACTION", "SET BY"], section_rows)

    value_rows = []
    for key_path, origin_id in profile.origins.items():
        if key_path not in _KEYS_WITH_MEMBER_ORIGINS:
            value_rows.append([key_path, origin_id, _format_value(_get_value(profile, key_path))])
    for policy in profile.policies:
        value_rows.append(["policy", policy.profile, _format_value(policy.policy)])
    if value_rows:
        click.echo()
        print_table(["KEY", "SET BY", "VALUE"], value_rows)

    print_warnings(profile.id, profile.warnings)
    for skill_error in profile.skill_errors:
        print_stderr(f"warning: {profile.id}: {skill_error.message}")
    if profile.unknown_skills:
        print_stderr(f"warning: {profile.id}: no such skills: {', '.join(profile.unknown_skills)}")
    if profile.inheritance_error:
        print_stderr(profile.inheritance_error)


def _format_excerpt(text: str) -> str:
    first_line = text.partition("\n")[0]
    if len(first_line) > _MAX_EXCERPT_LENGTH:
        return first_line[:_MAX_EXCERPT_LENGTH] + "…"
    return first_line


def _get_value(profile: Profile, key_path: str) -> Any:
    """Return the value at `key_path`, a key of `profile.origins` such as `model` or `variables.language`."""
    key, separator, member = key_path.partition(".")
    value = getattr(profile, key)
    if separator:
        return value[member] if isinstance(value, dict) else member
    return "every tool" if value is None else value


def _format_value(value: Any) -> str:
    return value if isinstance(value, str) else to_yaml(value)
