"""Construction of the arguments, environment and files for a harness that runs a command, such as an agent CLI.

A harness is a named definition of how to run a task. Its templates have placeholders, such as `{model}`.
"""

import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

from directory.harness.file_mentions import build_task_text
from directory.harness.registry import Harness
from directory.harness.run_config import RunConfig
from directory.harness.run_failure import format_dollars
from directory.harness.run_store import RunDirectory
from directory.harness.templates import PlaceholderValues, find_placeholders, render_arguments, render_template
from directory.tools.registry import parse_tool
from directory.vendors.base import RunSettings
from directory.vendors.registry import CONFIG_PLACEHOLDERS


class Command(NamedTuple):
    argv: list[str]
    env: dict[str, str]
    files: dict[str, str]
    """The text of each file to write, by its path in the run's `files` directory."""
    symlinks: dict[Path, Path]
    """The target of each symlink to create, by the symlink's path."""
    private_env: Mapping[str, str] = MappingProxyType({})
    """The variables from the user's settings. They may be secrets, so a dry run's `RunPlan` omits them."""


def get_static_placeholder_values(harness: Harness, work_dir: Path) -> PlaceholderValues:
    """Return the values of the placeholders that are the same for every run of `harness`."""
    return {"here": str(Path(harness.source.path).parent), "work_dir": str(work_dir), "python": sys.executable}


def build_command(run_config: RunConfig, run_directory: RunDirectory) -> Command:
    """Return the command for `run_config`, or raise `RunRejectedError`. Nothing is written."""
    definition = run_config.definition
    settings = _build_run_settings(run_config, run_directory)
    definition.vendor.validate_run(settings)
    placeholder_values = _build_placeholder_values(run_config, run_directory, settings)

    argv = render_arguments(definition.argv, placeholder_values)
    for group in _iter_argument_groups(run_config):
        argv += render_arguments(group, placeholder_values)
    for directory in settings.readable_directories:
        argv += render_arguments(definition.args.read_dir, {**placeholder_values, "read_dir": str(directory)})
    if run_config.request.interactive and placeholder_values["task"]:
        argv += render_arguments(definition.args.task, placeholder_values)

    isolation = definition.vendor.isolate_user_instructions(
        settings, run_directory.files_directory, run_directory.state_directory
    )
    env = dict(isolation.environment)
    for name, template in _get_environment_templates(run_config).items():
        env[name] = render_template(template, placeholder_values)
    files = {}
    for name, template in definition.files.items():
        files[name.replace("{run_id}", run_directory.id)] = render_template(template, placeholder_values)
    return Command(argv, env, files, isolation.symlinks, definition.vendor.read_user_environment(settings))


def list_argument_templates(run_config: RunConfig) -> list[str]:
    """Return the unrendered arguments of the command for `run_config`, except those of `read_dir` and `task`."""
    templates = list(run_config.definition.argv)
    for group in _iter_argument_groups(run_config):
        templates += group
    return templates


def _get_environment_templates(run_config: RunConfig) -> dict[str, str]:
    definition = run_config.definition
    if run_config.request.project_context:
        return definition.env | definition.project_context_env
    return definition.env


def _build_run_settings(run_config: RunConfig, run_directory: RunDirectory) -> RunSettings:
    request = run_config.request
    readable_directories = [
        directory
        for directory in run_config.skills.readable_directories
        if not directory.is_relative_to(run_config.work_dir)
    ]
    if request.attachments:
        readable_directories.append(run_directory.attachments_directory)
    return RunSettings(
        selection=run_config.offer,
        approve=request.approve,
        work_directory=run_config.work_dir,
        prompt_file=run_directory.prompt_file,
        interactive=request.interactive,
        model=run_config.model,
        reasoning_effort=run_config.reasoning_effort,
        readable_directories=readable_directories,
        skill_names=run_config.skills.native_names,
        skills_directory=run_directory.skills_directory,
        project_context=request.project_context,
    )


def _build_placeholder_values(
    run_config: RunConfig, run_directory: RunDirectory, settings: RunSettings
) -> PlaceholderValues:
    """Return the value of each placeholder for one run."""
    request = run_config.request
    placeholder_values = {
        **get_static_placeholder_values(run_config.harness, run_config.work_dir),
        "prompt_file": str(run_directory.prompt_file),
        "prompt": run_config.system_prompt,
        "task_file": str(run_directory.task_file),
        "task": build_task_text(run_config, run_directory.attachments_directory),
        "model": run_config.model,
        "effort": run_config.reasoning_effort,
        "tools": _list_tool_arguments(run_config),
        "disallowed_tools": run_config.offer.denied,
        "approved_tools": run_config.offered_tools if request.approve else (),
        "max_cost_usd": None if request.max_cost_usd is None else format_dollars(request.max_cost_usd),
        "files_dir": str(run_directory.files_directory),
        "skills_dir": str(run_directory.skills_directory),
        "skills_root": str(run_directory.skills_directory.parent),
        "run_id": run_directory.id,
    }
    # Rendering a `ConfigPlaceholder` reads the CLI's configuration files and may reject the run, so render only the
    # placeholders that this run uses.
    active_placeholders = _find_active_placeholders(run_config)
    for name, placeholder in CONFIG_PLACEHOLDERS.items():
        if name in active_placeholders:
            placeholder_values[name] = placeholder.render(settings)
    return placeholder_values


def _list_tool_arguments(run_config: RunConfig) -> list[str] | None:
    """Return the value of `{tools}`, or None if the run has no allow list.

    If the command accepts patterns only in approval rules, `Bash(git *)` is reduced to `Bash`.
    """
    tools = run_config.offer.tools
    if tools is None:
        return None
    definition = run_config.definition
    if definition.vendor.omits_patterns_from_tool_list or "approved_tools" in definition.placeholders:
        return list(dict.fromkeys(parse_tool(tool).name for tool in tools))
    return list(tools)


def _find_active_placeholders(run_config: RunConfig) -> set[str]:
    """Return the placeholders in the templates that this run may render."""
    definition = run_config.definition
    templates = [*list_argument_templates(run_config), *definition.args.read_dir, *definition.args.task]
    templates += [*_get_environment_templates(run_config).values(), *definition.files.values()]
    return find_placeholders(*templates)


def _iter_argument_groups(run_config: RunConfig) -> Iterator[Sequence[str]]:
    """Yield the groups of `args` that apply to `run_config`, in order, except `read_dir` and `task`."""
    argument_groups = run_config.definition.args
    request = run_config.request
    selection = run_config.offer
    loads_skills_natively = run_config.skills.is_loaded_by_cli
    if request.project_context:
        yield argument_groups.project_context
    elif loads_skills_natively and argument_groups.isolated_with_skills:
        yield argument_groups.isolated_with_skills
    else:
        yield argument_groups.isolated
    if loads_skills_natively:
        yield argument_groups.skills
    if run_config.model:
        yield argument_groups.model
    if run_config.reasoning_effort:
        yield argument_groups.effort
    if selection.tools:
        yield argument_groups.tools
    elif selection.tools is not None:
        yield argument_groups.no_tools or argument_groups.tools
    if selection.denied:
        yield argument_groups.disallowed_tools
    if run_config.restricts_tools:
        capabilities = run_config.capabilities
        for capability, group in argument_groups.without.items():
            if capability not in capabilities:
                yield group
    if request.approve and selection.tools != ():
        yield argument_groups.approve
    elif not request.interactive:
        yield argument_groups.unapproved
    # `project_context` starts the project's MCP servers. Without `args.patterns`, an `allow` rule in the CLI's settings
    # files could permit a tool of those servers that the allow list omits.
    may_have_unlisted_mcp_tools = request.project_context and selection.tools is not None
    if request.approve and (selection.patterned_tools or may_have_unlisted_mcp_tools):
        yield argument_groups.patterns
    yield argument_groups.writable if run_config.is_writable else argument_groups.read_only
    if request.max_cost_usd is not None:
        yield argument_groups.max_cost_usd
