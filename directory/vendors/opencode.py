"""The run configuration for OpenCode, an agent CLI.

Each of OpenCode's permission rules has an effect: `allow`, `ask` or `deny`.
"""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar

from directory import config
from directory.errors import RunRejectedError
from directory.profile.field_parsers import get_effects_by_pattern
from directory.store.skill_set import ResolvedSkill
from directory.tools.opencode_actions import denies_external_directory
from directory.tools.registry import TOOLS, parse_tool
from directory.tools.translation import ToolSelection, get_default_opencode_permission, is_read_only_tool
from directory.vendors.base import ConfigPlaceholder, InstructionIsolation, RunSettings, Vendor
from directory.vendors.config_files import filter_nonempty_files, get_config_directory, iter_project_directories
from directory.vendors.installed_skills import has_name_conflict, iter_installed_skills

TOOLS_WITHOUT_PATTERNS = frozenset({"webfetch", "websearch", "todowrite", "question", "doom_loop"})
"""The tools whose permission is a single effect, and never a map from patterns to effects."""

_AGENT_NAME = "directory-run"
_LOGGED_ERROR = re.compile(r' error="((?:[^"\\]|\\.)+)"')


def render_opencode_config(settings: RunSettings) -> str:
    """Return a JSON configuration with one primary agent. Sub-agents inherit the same top-level permissions."""
    permission = _build_permission(settings.selection, settings.approve)
    external_rules = {"*": "deny" if denies_external_directory(settings.selection.denied) else "ask"}
    for directory in settings.readable_directories:
        external_rules[f"{directory}/*"] = "allow"
    permission["external_directory"] = external_rules
    # Remove the key so that it is inserted again at the end: in OpenCode, the last matching rule wins.
    permission.pop("skill", None)
    permission["skill"] = {"*": "deny"} | dict.fromkeys(settings.skill_names, "allow")
    agent_config = {"mode": "primary", "prompt": "", "permission": permission}
    if settings.model and settings.reasoning_effort:  # `variant` applies only if the agent also has a `model`.
        agent_config["model"] = settings.model
        agent_config["variant"] = settings.reasoning_effort
    config_document: dict[str, Any] = {
        "agent": {_AGENT_NAME: agent_config},
        "permission": permission,
        # Without this setting, the first denied call ends the run with no result.
        "experimental": {"continue_loop_on_deny": True},
    }
    if settings.skill_names:
        config_document["skills"] = {"paths": [str(settings.skills_directory)]}
    # OpenCode expands {file:…} and {env:…} references before it parses the JSON. Escape every such reference, and then
    # add the reference that loads the prompt file.
    config_json = json.dumps(config_document).replace("{file:", "\\u007bfile:").replace("{env:", "\\u007benv:")
    return config_json.replace('"prompt": ""', f'"prompt": "{{file:{settings.prompt_file}}}"', 1)


class OpenCodeVendor(Vendor):
    placeholders: ClassVar[Mapping[str, ConfigPlaceholder]] = {
        "opencode_config": ConfigPlaceholder(
            render_opencode_config, includes_tool_limits=True, includes_system_prompt=True, includes_model_effort=True
        )
    }

    def validate_run(self, settings: RunSettings) -> None:
        """Reject an unattended run without `approve` in a project that has plugins, which are arbitrary code."""
        if settings.approve or settings.interactive:
            return
        plugin_file = next(_iter_plugin_files(settings.work_directory), None)
        if plugin_file:
            raise RunRejectedError(
                f"OpenCode would run the project's plugins, from {plugin_file}.", hint="pass --approve to allow that."
            )

    def can_isolate_skills(self, skills_by_name: Mapping[str, ResolvedSkill], work_directory: Path) -> bool:
        """Return False if OpenCode may find a different skill under a name in `skills_by_name`.

        The run's permission rules hide the skills that have other names.
        """
        config_directories = [_get_user_directory(), Path.home() / ".opencode"]
        config_directories += [directory / ".opencode" for directory in iter_project_directories(work_directory)]
        custom_directory = config.get_environment_variable("OPENCODE_CONFIG_DIR")
        if custom_directory:
            config_directories.append(Path(custom_directory))
        skill_directories = [directory / name for directory in config_directories for name in ("skill", "skills")]
        return not has_name_conflict(iter_installed_skills(skill_directories, is_recursive=True), skills_by_name)

    def isolate_user_instructions(
        self, settings: RunSettings, files_directory: Path, state_directory: Path
    ) -> InstructionIsolation:
        """Set `OPENCODE_CONFIG_DIR` to hide the user's AGENTS.md. OpenCode still reads the user's settings files."""
        if settings.project_context:
            return InstructionIsolation({}, {})
        if config.get_environment_variable("OPENCODE_CONFIG_DIR") or not (_get_user_directory() / "AGENTS.md").exists():
            return InstructionIsolation({}, {})
        # OpenCode installs a package in its configuration directory. All runs share one directory, so that the package
        # is installed only once.
        return InstructionIsolation({"OPENCODE_CONFIG_DIR": str(state_directory / "opencode")}, {})

    def list_extra_instruction_files(self, work_directory: Path) -> list[str]:
        descriptions = []
        config_directories = [_get_user_directory(), Path.home() / ".opencode"]
        custom_directory = config.get_environment_variable("OPENCODE_CONFIG_DIR")
        if custom_directory:
            config_directories.append(Path(custom_directory))
            descriptions += filter_nonempty_files([Path(custom_directory) / "AGENTS.md"])
        config_files = []
        for directory in config_directories:
            config_files += [directory / name for name in ("config.json", "opencode.json", "opencode.jsonc")]
        custom_file = config.get_environment_variable("OPENCODE_CONFIG")
        if custom_file:
            config_files.append(Path(custom_file))
        for path in _filter_files_with_key("instructions", dict.fromkeys(config_files)):
            descriptions.append(f"the `instructions` in {path}")
        return descriptions

    def find_error_cause(self, message: str, stderr_file: Path) -> str | None:
        """Return the last error in OpenCode's log if `message` only refers to that log.

        For example, OpenCode reports an unknown model in this way.
        """
        if "Check server logs" not in message:
            return None
        causes: list[str] = _LOGGED_ERROR.findall(stderr_file.read_text("utf-8", "replace"))
        return causes[-1] if causes else None


def _get_user_directory() -> Path:
    return get_config_directory("XDG_CONFIG_HOME", ".config") / "opencode"


def _iter_plugin_files(work_directory: Path) -> Iterator[Path]:
    """Yield the project files from which OpenCode loads code, even with --pure and project configuration disabled."""
    for directory in iter_project_directories(work_directory):
        for name in ("plugin", "plugins"):
            for path in (directory / ".opencode" / name).glob("*"):
                if path.suffix in (".js", ".ts"):
                    yield path
        config_files = [*directory.glob("opencode.json*"), *directory.glob(".opencode/opencode.json*")]
        yield from _filter_files_with_key("plugins?", config_files)


def _filter_files_with_key(key_pattern: str, paths: Iterable[Path]) -> Iterator[Path]:
    """Yield the `paths` in which a key that matches `key_pattern` has a value other than an empty list.

    The files may have comments, so they are searched and not parsed.
    """
    pattern = rf'"{key_pattern}"(?!\s*:\s*\[\s*\])'.encode()
    for path in paths:
        with suppress(OSError):
            if path.is_file() and re.search(pattern, path.read_bytes()):
                yield path


def _build_permission(selection: ToolSelection, auto_approve: bool) -> dict[str, Any]:
    """Return the `permission` map for `selection`. The last rule that matches wins, so deny rules are last."""
    rules: dict[str, Any] = {}
    if selection.tools is not None:
        rules = _build_allow_list_rules(selection.tools, auto_approve)
    elif not auto_approve:
        rules["*"] = "ask"
        for name in filter(is_read_only_tool, TOOLS["opencode"]):
            rules[name] = get_default_opencode_permission(name)
    for tool in map(parse_tool, selection.denied):
        previous_rule = rules.pop(tool.name, None)
        if tool.pattern is None or tool.name in TOOLS_WITHOUT_PATTERNS or previous_rule == "deny":
            rules[tool.name] = "deny"
            continue
        pattern = tool.pattern
        if pattern.endswith(":*"):
            pattern = pattern.removesuffix(":*") + "*"
        effects = dict(get_effects_by_pattern(previous_rule))
        # Remove the pattern so that it is inserted again at the end, where it takes precedence.
        effects.pop(pattern, None)
        effects[pattern] = "deny"
        rules[tool.name] = effects
    return rules


def _build_allow_list_rules(tools: Sequence[str], auto_approve: bool) -> dict[str, Any]:
    """Return rules that deny every tool, and then enable each entry of `tools`.

    With `auto_approve`, the enabled tools also run without confirmation.
    """
    rules: dict[str, Any] = {"*": "deny"}
    for tool in map(parse_tool, tools):
        rule = "allow" if auto_approve else get_default_opencode_permission(tool.name)
        if tool.pattern is None:
            rules[tool.name] = rule
        elif tool.name not in TOOLS_WITHOUT_PATTERNS and tool.name not in tools:
            pattern = tool.pattern.replace(":*", " *")  # Claude Code's `git:*` is OpenCode's `git *`.
            effects = rules.setdefault(tool.name, {"*": "deny"})
            effects[pattern] = get_effects_by_pattern(rule)["*"]
    # An allowed `read` pattern must not approve reading .env files.
    if "read" in rules and "read" not in tools and not auto_approve:
        rules["read"] |= {"*.env": "deny", "*.env.*": "deny"}
    return rules
