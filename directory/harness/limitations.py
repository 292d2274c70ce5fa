"""Notices about the settings of a run that a harness's command cannot apply.

Each notice completes a sentence that starts with the name of the harness (the definition that runs the task).
"""

from directory.harness.command_builder import list_argument_templates
from directory.harness.run_config import RunConfig


def list_limitations(run_config: RunConfig) -> list[str]:
    """Return a notice for each part of `run_config` that its command cannot apply."""
    definition = run_config.definition
    request = run_config.request
    limitations = []
    if not definition.accepts_system_prompt:
        limitations.append("does not receive the system prompt, because its command has no {prompt_file}")
    if request.interactive and request.task and not definition.args.task:
        limitations.append("has no `args.task`, so an interactive run does not receive the task")
    instruction_files = definition.vendor.list_extra_instruction_files(run_config.work_dir)
    if instruction_files and not request.project_context:
        limitations.append(
            f"loads {', '.join(instruction_files)} in addition to the system prompt, and has no option to disable that"
        )
    limitations += definition.vendor.list_limitations(list_argument_templates(run_config), run_config.offer)
    if definition.has_model_effort_document and run_config.reasoning_effort and not run_config.model:
        limitations.append(f"accepts a reasoning effort only with a model, so {run_config.reasoning_effort} is omitted")
    if definition.offers_tools and _has_unsupported_tool_list(run_config):
        limitations += _list_tool_limitations(run_config)
    return limitations


def _has_unsupported_tool_list(run_config: RunConfig) -> bool:
    """Return True if the run has an allow list or a deny list that its command does not accept."""
    if run_config.offer.tools is not None:
        return not run_config.definition.accepts_allow_list
    return bool(run_config.offer.denied) and not run_config.definition.accepts_deny_list


def _list_tool_limitations(run_config: RunConfig) -> list[str]:
    definition = run_config.definition
    limitations = []
    writing_tools = run_config.unrestricted_writing_tools
    if writing_tools and run_config.request.approve and definition.args.read_only:
        limitations.append(f"cannot withhold {', '.join(writing_tools)}, which the profile lacks, so it runs read-only")
    if not definition.vendor.can_disable_every_tool:
        limitations.append("has no {tools} placeholder, so the profile's `tools` are not passed to it")
    if definition.vendor.reads_files_through_shell and "shell" not in run_config.capabilities:
        limitations.append("reads files only through its shell, which the profile does not allow, so it can read none")
    return limitations
