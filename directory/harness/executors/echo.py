"""The `echo` executor, which calls no model.

An executor is a class that runs tasks. This executor returns the settings and prompts that an agent would receive.
"""

from directory.harness.plugin import BlockingExecutor, CapabilityResult, TaskInput
from directory.harness.run_config import RunConfig


class EchoExecutor(BlockingExecutor):
    display_name = "Echo"
    concurrency = 64

    def check_capability(self) -> CapabilityResult:
        return CapabilityResult(available=True)

    def caps_cost(self, delivery: RunConfig) -> bool:
        return True  # An echo run costs nothing, so it is within every cost cap.

    def execute(self, task: TaskInput) -> str:
        result = _format_task(task)
        task.run.used(input_tokens=0, output_tokens=0, cost_usd=0.0)
        task.run.step("model_response", text=result, latency_ms=0, **task.run.usage.model_dump())
        return result


def _format_task(task: TaskInput) -> str:
    run_config = task.run.delivery
    settings = {
        "profile": " → ".join(task.profile.chain),
        "model": run_config.model,
        "reasoning effort": run_config.reasoning_effort,
        "tools": _format_tools(run_config.offer.tools),
        "disallowed tools": ", ".join(run_config.offer.denied),
        "attachments": ", ".join(path.name for path in task.attachments),
    }
    setting_lines = "\n".join(f"- {name}: {value}" for name, value in settings.items() if value)
    return f"# Settings\n\n{setting_lines}\n\n# System prompt\n\n{task.system_prompt}\n\n# Task\n\n{task.prompt}"


def _format_tools(tools: tuple[str, ...] | None) -> str:
    if tools is None:
        return "every tool"
    return ", ".join(tools) or "none"
