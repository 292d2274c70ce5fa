"""The differences between two versions of one profile.

A fragment is a shared prompt file that a profile includes. A segment is the text that one profile or one fragment
contributes to the prompt (see `PromptSegment`).
"""

import json
import sys
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from typing import Any, Literal, NamedTuple

import yaml

from directory.policy.inheritance import list_denials, load_policy
from directory.profile.encoded_text import EncodedText
from directory.profile.errors import ParseError
from directory.profile.fields import DISPLAY_KEYS, OVERRIDE_KEYS, normalize_key
from directory.profile.inheritance import Settings, is_strictly_equal
from directory.profile.parser import Document
from directory.profile.prompt import assemble_prompt
from directory.profile.resolver import ResolvedProfile
from directory.profile_diff.sections import compare_sections
from directory.text.secret_scanner import redact_secrets
from directory.tools.matching import is_covered_by
from directory.tools.registry import parse_tool

ChangeKind = Literal[
    "script",
    "broken",
    "wider",
    "model",
    "policy",
    "removed",
    "added",
    "repaired",
    "prompt",
    "skill",
    "setting",
    "display",
]
"""The kinds of change, in report order.

`wider` grants more permissions. `script` changes code that a skill runs. `broken` stops a profile or skill from
loading, and `repaired` is the reverse. `display` changes `extends` or one of `DISPLAY_KEYS`.
"""

# The keys of agent CLIs that can grant permissions, in normalized form. Any change to one is reported as `wider`.
_GRANTING_KEYS = frozenset(
    {
        "agents",
        "disable",
        "features",
        "hooks",
        "mcp",
        "mcpservers",
        "permission",
        "permissionmode",
        "readonly",
        "sandboxmode",
        "websearch",
    }
)
_MAX_INLINE_VALUE_LENGTH = 60


class Difference(NamedTuple):
    """One difference. It is hashable, so that the profiles which share it can be grouped."""

    kind: ChangeKind
    key: str
    """What changed: a setting such as `tools`, or a text such as `fragment style`."""
    summary: str
    before: tuple[EncodedText, ...] = ()
    """The old texts, which are diffed against `after`."""
    after: tuple[EncodedText, ...] = ()


def compare_profiles(old: ResolvedProfile, new: ResolvedProfile) -> Iterator[Difference]:
    """Yield the differences in the prompt, the settings and the display keys."""
    if old.segments != new.segments and not _have_same_prompt(old, new):
        if _has_split_bodies(old) or _has_split_bodies(new):
            yield from _compare_sections(old, new)
        else:
            yield from _compare_segments(old, new)
    if not is_strictly_equal(old.settings, new.settings):
        yield from _compare_settings(old.settings, new.settings)
    if old.document is not new.document:
        yield from _compare_values("display", _get_display_values(old.document), _get_display_values(new.document))


def describe_new_profile(profile: ResolvedProfile, kind: Literal["added", "repaired"]) -> Iterator[Difference]:
    """Yield the differences for `profile`, which was missing or broken before."""
    texts = []
    if "policy" in profile.document.values:
        texts.append(_format_yaml({"policy": profile.document.values["policy"]}))
    texts.append(profile.document.body)
    yield Difference(kind, "profile", f"{kind}, with {_summarize_settings(profile)}", after=tuple(texts))
    extra = profile.settings.extra
    granting_values = {key: value for key, value in extra.items() if normalize_key(key) in _GRANTING_KEYS}
    yield from _compare_values("wider", {}, granting_values)


def _summarize_settings(profile: ResolvedProfile) -> str:
    settings = profile.settings
    sections = profile.document.values.get("sections", {})
    values = {
        "extends": profile.document.values.get("extends"),
        "include": ", ".join(settings.include),
        **{f"sections.{action}": ", ".join(names) for action, names in sections.items()},
        "required_variables": ", ".join(settings.required_variables),
        "model": settings.model,
        "tools": _format_tools(settings.tools),
        "disallowed_tools": ", ".join(settings.disallowed_tools),
        "functions": ", ".join(settings.functions),
    }
    return "; ".join(f"{key}: {value}" for key, value in values.items() if value)


def _format_tools(tools: tuple[str, ...] | None) -> str:
    if tools is None:
        return "every tool"
    return ", ".join(tools) if tools else "none"


def _get_display_values(document: Document) -> dict[str, Any]:
    return {key: document.values.get(key) for key in (*DISPLAY_KEYS, "extends")}


def _have_same_prompt(old: ResolvedProfile, new: ResolvedProfile) -> bool:
    """Return whether the assembled prompts are equal, as they are after text moves to an ancestor or a fragment."""
    try:
        old_prompt = assemble_prompt(old.segments, old.settings.variables)
        new_prompt = assemble_prompt(new.segments, new.settings.variables)
    except ParseError:
        return False
    # Comparing the lengths first avoids joining the segments of most prompts.
    if old_prompt.spans and new_prompt.spans and old_prompt.spans[-1].end != new_prompt.spans[-1].end:
        return False
    return old_prompt.utf8 == new_prompt.utf8


def _has_split_bodies(profile: ResolvedProfile) -> bool:
    """Return whether `sections` or a `{{> fragment}}` line may have split a body of `profile` into several segments."""
    if any(operation.action != "lock" for operation in profile.settings.sections):
        return True
    if not profile.settings.include:
        return False
    segment_counts = Counter(segment.id for segment in profile.segments if segment.kind == "profile")
    return any(count > profile.chain.count(id) for id, count in segment_counts.items())


def _compare_sections(old: ResolvedProfile, new: ResolvedProfile) -> Iterator[Difference]:
    changes = list(compare_sections(old.segments, new.segments))
    for change in changes:
        before = tuple(map(EncodedText, change.before))
        after = tuple(map(EncodedText, change.after))
        yield Difference("prompt", change.first_section_name, change.summary, before, after)
    if not changes and _join_segments(old) != _join_segments(new):
        yield Difference("prompt", "parts", "the white space between the prompt's sections changed")


def _join_segments(profile: ResolvedProfile) -> str:
    return "".join(segment.separator + str(segment.text) for segment in profile.segments)


def _list_locked_sections(settings: Settings) -> list[str]:
    return [operation.name for operation in settings.sections if operation.action == "lock"]


def _get_texts_by_segment_name(profile: ResolvedProfile) -> dict[str, EncodedText]:
    """Return the text of each segment, by a unique name such as `fragment style`."""
    texts: dict[str, EncodedText] = {}
    name_counts: Counter[str] = Counter()
    for segment in profile.segments:
        segment_name = f"{segment.kind} {segment.id}"
        # A profile that extends its own id has several segments with one name. Append apostrophes to distinguish them.
        texts[segment_name + "'" * name_counts[segment_name]] = segment.text
        name_counts[segment_name] += 1
    return texts


def _compare_segments(old: ResolvedProfile, new: ResolvedProfile) -> Iterator[Difference]:
    old_texts = _get_texts_by_segment_name(old)
    new_texts = _get_texts_by_segment_name(new)
    new_order = [name for name in new_texts if name in old_texts]
    for name in new_order:
        if old_texts[name] != new_texts[name]:
            yield Difference("prompt", name, f"the text of {name} changed", (old_texts[name],), (new_texts[name],))

    removed_texts = {name: text for name, text in old_texts.items() if name not in new_texts}
    added_texts = {name: text for name, text in new_texts.items() if name not in old_texts}
    if removed_texts or added_texts:
        summary = f"the prompt {_describe_membership_change(added_texts, removed_texts)}"
        yield Difference("prompt", "parts", summary, tuple(removed_texts.values()), tuple(added_texts.values()))

    old_order = [name for name in old_texts if name in new_texts]
    moved_names = [new_name for new_name, old_name in zip(new_order, old_order, strict=True) if new_name != old_name]
    if moved_names:
        yield Difference("prompt", "parts", f"the prompt's order is now {', '.join(moved_names)}")


def _describe_membership_change(added: Collection[str], removed: Collection[str]) -> str:
    clauses = []
    if added:
        clauses.append(f"gains {', '.join(added)}")
    if removed:
        clauses.append(f"loses {', '.join(removed)}")
    return "; ".join(clauses)


def _compare_settings(old: Settings, new: Settings) -> Iterator[Difference]:
    yield from _compare_tools(old, new)
    yield from _compare_exported_shell_access(old, new)
    for key in OVERRIDE_KEYS:
        kind: ChangeKind = "setting" if key == "reasoning_effort" else "model"
        yield from _compare_values(kind, {key: getattr(old, key)}, {key: getattr(new, key)})
    has_new_functions = not set(new.functions) <= set(old.functions)
    yield from _compare_lists("functions", old.functions, new.functions, is_wider=has_new_functions)
    yield from _compare_functions_policies(old.functions_policy or {}, new.functions_policy or {})
    yield from _compare_values("setting", {"skills_index": old.skills_index}, {"skills_index": new.skills_index})
    yield from _compare_lists("skills", old.skills or ("every skill",), new.skills or ("every skill",), is_wider=False)
    yield from _compare_values("setting", old.variables, new.variables, key_prefix="variables.")
    yield from _compare_lists("required_variables", old.required_variables, new.required_variables, is_wider=False)
    yield from _compare_lists("sections.lock", _list_locked_sections(old), _list_locked_sections(new), is_wider=False)
    for difference in _compare_values("setting", old.extra, new.extra):
        if normalize_key(difference.key) in _GRANTING_KEYS:
            yield difference._replace(kind="wider")
        else:
            yield difference
    yield from _compare_policies(old, new)


def _compare_policies(old: Settings, new: Settings) -> Iterator[Difference]:
    if [policy for _, policy in old.policies] == [policy for _, policy in new.policies]:
        return
    for profile_id in dict.fromkeys(id for id, _ in (*old.policies, *new.policies)):
        old_texts = tuple(_format_yaml(policy) for id, policy in old.policies if id == profile_id)
        new_texts = tuple(_format_yaml(policy) for id, policy in new.policies if id == profile_id)
        if old_texts == new_texts:
            continue
        if not old_texts:
            verb = "now applies"
        elif not new_texts:
            verb = "no longer applies"
        else:
            verb = "changed"
        yield Difference("policy", "policy", f"the policy of {profile_id} {verb}", old_texts, new_texts)


def _compare_functions_policies(old: dict[str, list[str]], new: dict[str, list[str]]) -> Iterator[Difference]:
    old_allow = old.get("allow", ["*"])
    new_allow = new.get("allow", ["*"])
    is_allow_list_wider = "*" not in old_allow and not set(new_allow) <= set(old_allow)
    yield from _compare_lists("functions_policy.allow", old_allow, new_allow, is_wider=is_allow_list_wider)
    old_deny = old.get("deny", [])
    new_deny = new.get("deny", [])
    yield from _compare_lists("functions_policy.deny", old_deny, new_deny, is_wider=not set(old_deny) <= set(new_deny))


def _compare_tools(old: Settings, new: Settings) -> Iterator[Difference]:
    if old.tools is None and new.tools is not None:
        yield Difference("setting", "tools", f"tools: every tool → {_format_tools(new.tools)}")
    elif old.tools is not None and new.tools is None:
        yield Difference("wider", "tools", "tools: no longer limited to a list")
    elif old.tools is not None and new.tools is not None:
        has_new_tools = not all(name in old.tools or is_covered_by(name, old.tools) for name in new.tools)
        yield from _compare_lists("tools", old.tools, new.tools, is_wider=has_new_tools)

    removed_denials = [
        parse_tool(name) for name in old.disallowed_tools if not is_covered_by(name, new.disallowed_tools)
    ]
    allowed_names = ("*",) if new.tools is None else new.tools
    allowed_tools = [parse_tool(name) for name in allowed_names]
    reenables_tool = any(denial.overlaps_name(tool) for denial in removed_denials for tool in allowed_tools)
    yield from _compare_lists("disallowed_tools", old.disallowed_tools, new.disallowed_tools, is_wider=reenables_tool)


def _compare_exported_shell_access(old: Settings, new: Settings) -> Iterator[Difference]:
    """Yield a difference if `new` denies specific shell commands, and `old` denies no shell tool or command.

    Only OpenCode's agent files can deny a specific command, so for any other CLI, `directory export` disables the whole
    shell tool.
    """
    shell_denials = _list_shell_denials(new)
    if (
        not shell_denials
        or _list_shell_denials(old)
        or not all(parse_tool(tool_entry).pattern for tool_entry in shell_denials)
    ):
        return
    if new.tools is None or any("shell" in parse_tool(tool_entry).capabilities for tool_entry in new.tools):
        summary = (
            f"exports other than OpenCode's cannot deny only {', '.join(shell_denials)}, so they get no shell at all"
        )
        yield Difference("setting", "export", summary)


def _list_shell_denials(settings: Settings) -> list[str]:
    """Return the entries for the shell in `disallowed_tools` and in each valid policy."""
    denials = list(settings.disallowed_tools)
    for profile_id, policy_value in settings.policies:
        policy = load_policy(profile_id, policy_value)
        if policy:
            denials += list_denials(policy)
    return [tool_entry for tool_entry in dict.fromkeys(denials) if "shell" in parse_tool(tool_entry).capabilities]


def _compare_lists(key: str, old: Collection[str], new: Collection[str], *, is_wider: bool) -> Iterator[Difference]:
    description = _describe_membership_change(sorted(set(new) - set(old)), sorted(set(old) - set(new)))
    if description:
        yield Difference("wider" if is_wider else "setting", key, f"{key}: {description}")


def _compare_values(
    change_kind: ChangeKind, old: Mapping[str, Any], new: Mapping[str, Any], key_prefix: str = ""
) -> Iterator[Difference]:
    """Yield a difference for each changed key. Short values go in the summary, and long ones in a text diff."""
    for key in {**old, **new}:
        old_value = old.get(key)
        new_value = new.get(key)
        if is_strictly_equal(old_value, new_value):
            continue
        full_key = key_prefix + key
        old_text = _format_inline_value(key, old_value)
        new_text = _format_inline_value(key, new_value)
        if max(len(old_text), len(new_text)) <= _MAX_INLINE_VALUE_LENGTH:
            yield Difference(change_kind, full_key, f"{full_key}: {old_text} → {new_text}")
        else:
            before = _format_block_value(key, old_value)
            after = _format_block_value(key, new_value)
            yield Difference(change_kind, full_key, f"{full_key} changed", before, after)


def _format_inline_value(key: str, value: Any) -> str:
    if value is None:
        return "unset"
    return _redact_value(key, json.dumps(value, ensure_ascii=False))


def _format_block_value(key: str, value: Any) -> tuple[EncodedText, ...]:
    if value is None:
        return ()
    return (EncodedText(_redact_value(key, str(_format_yaml(value)))),)


def _redact_value(key: str, text: str) -> str:
    """Redact the secrets in `text`, the value of `key`. Some secrets are detected only if the key precedes them."""
    return redact_secrets(f"{key}: {text}").removeprefix(f"{key}: ")


def _format_yaml(value: Any) -> EncodedText:
    if isinstance(value, str):
        return EncodedText(value)
    return EncodedText(yaml.safe_dump(value, allow_unicode=True, sort_keys=False, width=sys.maxsize).rstrip())
