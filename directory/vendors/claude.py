"""Run settings and permission rules for Claude Code.

A tool specifier is a tool name with an optional pattern, such as `Bash(git *)`. A mention is an `@path` in a task or a
skill, which makes Claude Code attach that file.
"""

import json
import re
import string
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar

from directory.errors import RunRejectedError
from directory.tools.registry import TOOLS, parse_tool
from directory.tools.translation import MUTATING_CAPABILITIES, ToolSelection, get_capabilities
from directory.vendors.agent_files.base import get_mapping
from directory.vendors.base import ConfigPlaceholder, RunSettings, SkillMentionSyntax, Vendor
from directory.vendors.config_files import CONFIG_FILE_ERRORS, get_config_directory, iter_project_directories
from directory.vendors.installed_skills import iter_installed_skills

# Each node from `_build_prefix_trie` adds dozens of deny rules. All rules are passed in one command-line argument,
# which Linux limits to 128 KiB.
_MAX_PREFIX_NODES = 150
_COMMAND_CHARACTERS = string.ascii_lowercase + string.digits + " -_."
_ARGUMENT_START_CHARACTERS = _COMMAND_CHARACTERS.replace(" ", "") + "/"
# A run with skills loads no settings file, because loading the user's settings would also load the user's skills. The
# keys below are copied from the user's settings file into the run's settings.
_COPIED_USER_KEYS = (
    "apiKeyHelper",
    "awsAuthRefresh",
    "awsCredentialExport",
    "gcpAuthRefresh",
    "forceLoginMethod",
    "model",
    "disableSkillShellExecution",
    "disableAllHooks",
)
_FILE_CAPABILITIES = MUTATING_CAPABILITIES | {"read", "grep", "glob", "list"}
_ROOT_RELATIVE_RULE = re.compile(r"^(Read|Edit|Write|Glob|Grep)\(/(?!/)")
# JavaScript's `\s`, which differs from Python's.
_WHITESPACE = r"\t-\r \xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000\ufeff"
# Claude Code recognizes an `@path` mention at the start of the text, or after whitespace or CJK punctuation.
# These patterns match a superset: a mention after any character that is not visible ASCII.
_QUOTED_MENTION = re.compile(r'(?<![!-~])@"(?P<path>[^"]+)(?=")')
_PLAIN_MENTION = re.compile(rf"(?<![!-~])@(?P<path>[^{_WHITESPACE}]+)")
_SKILL_MENTIONS = SkillMentionSyntax(
    # Claude Code ends the frontmatter at the next `---`, even in the middle of a line.
    frontmatter=re.compile(r"---[ \t\r]*\n.*?---", re.DOTALL),
    # A placeholder before `@`, such as `$ARGUMENTS`, may expand to an empty string, which leaves a mention.
    patterns=(re.compile(rf'\$[\w{{}}\[\].-]++@(?="?(?P<path>(?<=")[^"]+|[^{_WHITESPACE}]+))'),),
    directory_prefix="${CLAUDE_SKILL_DIR}/",
)
_UP_TO_LAST_WORD = re.compile(r".*\w", re.ASCII | re.DOTALL)


def render_settings(settings: RunSettings) -> str:
    """Return the JSON settings that replace the project's settings files.

    An `ask` rule outranks every `allow` rule, and denies the call when there is no terminal. A tool that is allowed
    only for a pattern, such as `Bash(git *)`, gets an `ask` rule for the whole tool. That rule denies all of the tool's
    calls, unless `render_managed_settings` overrides the rule.
    """
    ask_rules = []
    if not settings.approve:
        for name, capabilities in TOOLS["claude"].items():
            if not MUTATING_CAPABILITIES.isdisjoint(capabilities):
                ask_rules.append(name)
    ask_rules += [parse_tool(specifier).name for specifier in settings.selection.patterned_tools]
    configured_rules = _read_configured_rules(settings.work_directory)
    deny_rules = configured_rules["deny"] + _build_skill_mention_rules(settings)
    cli_settings: dict[str, Any] = {"permissions": {"ask": ask_rules + configured_rules["ask"], "deny": deny_rules}}
    if ask_rules:
        cli_settings["sandbox"] = {"autoAllowBashIfSandboxed": False}
    if settings.project_context:
        cli_settings |= _build_project_context_settings(settings)
        cli_settings["permissions"]["allow"] = _list_mcp_allow_rules(settings)
    elif settings.skill_names:
        user_settings = _read_user_settings()
        cli_settings = {key: user_settings[key] for key in _COPIED_USER_KEYS if key in user_settings} | cli_settings
        if isinstance(user_settings.get("sandbox"), dict):
            cli_settings["sandbox"] = user_settings["sandbox"] | cli_settings.get("sandbox", {})
        cli_settings["disableBundledSkills"] = True
    return json.dumps(cli_settings)


def render_managed_settings(settings: RunSettings) -> str:
    """Return the JSON managed settings, which make Claude Code ignore the rules in all other settings files.

    Otherwise, an `allow` rule in one of those files could permit calls outside a tool's pattern.
    """
    selection = settings.selection
    configured_rules = _read_configured_rules(settings.work_directory)
    deny_rules = [*configured_rules["deny"], *selection.denied, *_build_complement_rules(selection.tools or ())]
    deny_rules += _build_skill_mention_rules(settings)
    permissions = {"allow": selection.tools, "ask": configured_rules["ask"], "deny": deny_rules}
    return json.dumps({"allowManagedPermissionRulesOnly": True, "permissions": permissions}, separators=(",", ":"))


def _build_skill_mention_rules(settings: RunSettings) -> list[str]:
    """Return the deny rules that stop an `@path` mention in a skill from attaching a file.

    These rules are a second safeguard: `escape_skill_mentions` also escapes the mentions in the run's copy of each
    SKILL.md. A `Read` rule restricts every tool that accesses files, so the rule is added only if the agent has no such
    tool.
    """
    tools = settings.selection.tools
    if not settings.skill_names or tools is None or get_capabilities(tools, TOOLS["claude"]) & _FILE_CAPABILITIES:
        return []
    return ["Read(//**)"]


class ClaudeVendor(Vendor):
    placeholders: ClassVar[Mapping[str, ConfigPlaceholder]] = {
        "claude_settings": ConfigPlaceholder(render_settings),
        "claude_rules": ConfigPlaceholder(render_managed_settings),
    }
    omits_patterns_from_tool_list = True
    mention_patterns = (_QUOTED_MENTION, _PLAIN_MENTION)
    skill_mention_syntax = _SKILL_MENTIONS

    def list_mentioned_paths(self, mention_text: str) -> list[str]:
        """Return `mention_text` with and without its trailing punctuation, and without a line range such as `#L1-5`."""
        trimmed_match = _UP_TO_LAST_WORD.match(mention_text)
        candidates = [mention_text, trimmed_match[0]] if trimmed_match else [mention_text]
        paths = [candidate.partition("#")[0].strip() for candidate in candidates]
        paths += [unicodedata.normalize("NFC", path) for path in paths]
        return [path for path in (*candidates, *paths) if path]

    def can_enforce_pattern(self, tool_specifier: str) -> bool:
        """Return False for a shell pattern with an inner wildcard, which `_build_complement_rules` cannot invert."""
        if "shell" not in parse_tool(tool_specifier).capabilities:
            return True
        return "*" not in _get_command_prefix(tool_specifier)

    def read_user_environment(self, settings: RunSettings) -> dict[str, str]:
        """Return `env` from the user's settings file, if the run does not load that file.

        The variables may select the model provider.
        """
        if settings.project_context or not settings.skill_names:
            return {}
        return {name: str(value) for name, value in get_mapping(_read_user_settings(), "env").items()}

    def list_limitations(self, argv: Sequence[str], selection: ToolSelection) -> list[str]:
        mcp_tools = [tool for tool in selection.tools or () if tool.startswith("mcp__")]
        if mcp_tools and not {"--safe-mode", "--strict-mcp-config"}.isdisjoint(argv):
            return [f"starts no MCP server without --project-context, so {', '.join(mcp_tools)} will be unavailable"]
        return []


def _read_json_object(path: Path) -> dict[str, Any]:
    """Return the object in the JSON file `path`, or an empty one if the file is missing or malformed."""
    with suppress(*CONFIG_FILE_ERRORS):
        if path.is_file():
            return dict(json.loads(path.read_bytes()))
    return {}


def _get_user_directory() -> Path:
    return get_config_directory("CLAUDE_CONFIG_DIR", ".claude")


def _read_user_settings() -> dict[str, Any]:
    return _read_json_object(_get_user_directory() / "settings.json")


def _build_project_context_settings(settings: RunSettings) -> dict[str, Any]:
    """Return the settings that disable hooks, plugins and installed skills in a run with `project_context`."""
    config_directories = [_get_user_directory()]
    config_directories += [directory / ".claude" for directory in iter_project_directories(settings.work_directory)]
    skill_names: set[str] = set()
    plugin_names: set[str] = set()
    for config_directory in config_directories:
        for installed_skill in iter_installed_skills([config_directory / "skills"]):
            skill_names |= installed_skill.read_names()
        for path in config_directory.glob("commands/**/*.md"):  # The model may call a command as a skill.
            skill_names.add(":".join(path.relative_to(config_directory / "commands").with_suffix("").parts))
        for file_name in ("settings.json", "settings.local.json"):
            plugin_names.update(get_mapping(_read_json_object(config_directory / file_name), "enabledPlugins"))
    return {
        "disableAllHooks": True,
        "disableBundledSkills": True,
        "skillOverrides": dict.fromkeys(sorted(skill_names), "off"),
        "enabledPlugins": dict.fromkeys(sorted(plugin_names), False),
    }


def _list_mcp_allow_rules(settings: RunSettings) -> list[str]:
    """Return the rules that approve the configured MCP servers, if the profile has no `tools` list to exclude them."""
    if settings.selection.tools is not None:
        return []
    user_state = _read_json_object(get_config_directory("CLAUDE_CONFIG_DIR") / ".claude.json")
    config_documents = [user_state]
    for directory in iter_project_directories(settings.work_directory):
        config_documents.append(_read_json_object(directory / ".mcp.json"))
        config_documents.append(get_mapping(get_mapping(user_state, "projects"), str(directory)))
    server_names = {name for document in config_documents for name in get_mapping(document, "mcpServers")}
    return sorted(f"mcp__{re.sub(r'[^A-Za-z0-9_-]', '_', name)}" for name in server_names)


def _read_configured_rules(work_directory: Path) -> dict[str, list[str]]:
    """Return the `ask` and `deny` rules of the user's and the project's settings files, with absolute paths."""
    user_directory = _get_user_directory()
    roots_by_file = {
        user_directory / "settings.json": user_directory,
        work_directory / ".claude" / "settings.json": work_directory,
        work_directory / ".claude" / "settings.local.json": work_directory,
    }
    rules_by_effect: dict[str, list[str]] = {"ask": [], "deny": []}
    for path, root in roots_by_file.items():
        with suppress(*CONFIG_FILE_ERRORS):
            if not path.is_file():
                continue
            permissions = json.loads(path.read_bytes())["permissions"]
            for effect, rules in rules_by_effect.items():
                for rule in permissions.get(effect) or ():
                    if isinstance(rule, str):
                        rules.append(_make_rule_absolute(rule, root))
    return rules_by_effect


def _make_rule_absolute(rule: str, root: Path) -> str:
    """Prefix the path in `rule` with `root` if it starts with one `/`. A path that starts with `//` is absolute."""
    return _ROOT_RELATIVE_RULE.sub(lambda match: f"{match[1]}(/{root}/", rule)


def _build_complement_rules(specifiers: Iterable[str]) -> list[str]:
    """Return rules that match the shell commands whose start matches no pattern in `specifiers`.

    Claude Code approves read-only commands, such as `cat`, without any rule, so those commands must be denied
    explicitly. A rule cannot be negated. Instead, each allowed prefix is expanded character by character, and every
    other continuation is denied: allowing `git *` denies `a*`, `ga*`, `gia*` and so on.
    """
    specifiers_by_tool: dict[str, list[str]] = {}
    for specifier in specifiers:
        tool = parse_tool(specifier)
        if "shell" in tool.capabilities:
            specifiers_by_tool.setdefault(tool.name, []).append(specifier)
    rules = []
    for tool_name, tool_specifiers in specifiers_by_tool.items():
        if all(parse_tool(specifier).pattern is not None for specifier in tool_specifiers):
            rules += [f"{tool_name}({pattern})" for pattern in _list_complement_patterns(tool_specifiers)]
    return rules


def _list_complement_patterns(specifiers: list[str]) -> list[str]:
    """Return the patterns for `_build_complement_rules`. All `specifiers` must name the same tool."""
    prefixes = {_get_command_prefix(specifier) for specifier in specifiers}
    wildcard_prefixes = tuple(_get_command_prefix(specifier) for specifier in specifiers if specifier.endswith("*)"))
    trie_prefixes = _build_prefix_trie(prefixes)
    allowed_commands = {prefix.rstrip() for prefix in prefixes}
    patterns = []
    for trie_prefix in sorted(trie_prefixes):
        if trie_prefix.startswith(wildcard_prefixes):
            continue
        is_word_start = not trie_prefix or trie_prefix.endswith(" ")
        if not is_word_start and trie_prefix.rstrip() not in allowed_commands:
            patterns.append(trie_prefix)
        for character in _COMMAND_CHARACTERS:
            if trie_prefix + character in trie_prefixes or (character == " " and is_word_start):
                continue
            if character == " " and trie_prefix in allowed_commands:
                # Denying `git *` would also deny the allowed command `git`, so deny `git a*`, `git b*` and so on.
                patterns += [f"{trie_prefix} {first_character}*" for first_character in _ARGUMENT_START_CHARACTERS]
            else:
                patterns.append(f"{trie_prefix}{character}*")
    return patterns


def _build_prefix_trie(prefixes: Iterable[str]) -> set[str]:
    """Return every leading substring of `prefixes`, or raise `RunRejectedError` if there are too many."""
    nodes: set[str] = set()
    for prefix in prefixes:
        max_length = min(len(prefix), _MAX_PREFIX_NODES)
        nodes.update(prefix[:length] for length in range(max_length + 1))
        if len(nodes) > _MAX_PREFIX_NODES:
            raise RunRejectedError(
                f"the shell patterns have over {_MAX_PREFIX_NODES} characters, counting shared prefixes once, which "
                "is the maximum that Claude Code's rules can enforce.",
                hint="use fewer or shorter patterns.",
            )
    return nodes


def _get_command_prefix(specifier: str) -> str:
    """Return the pattern of `specifier` without its final wildcard. `git:*` is equivalent to `git *`."""
    pattern = parse_tool(specifier).pattern or ""
    if pattern.endswith(":*"):
        return pattern.removesuffix(":*") + " "
    return pattern.removesuffix("*")
