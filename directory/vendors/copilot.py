"""Session settings, skill isolation and token usage for runs with GitHub Copilot CLI.

The `copilot` harness definition (the YAML that gives the CLI's command line) gives each run a Copilot extension. The
extension applies the run's settings to the session.
"""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar

from directory.store.skill_set import ResolvedSkill
from directory.vendors.base import ConfigPlaceholder, RunSettings, TokenUsage, Vendor
from directory.vendors.config_files import CONFIG_FILE_ERRORS, get_config_directory, iter_project_directories
from directory.vendors.installed_skills import has_name_conflict, iter_installed_skills


def render_session_settings(settings: RunSettings) -> str:
    """Return, as JSON, the settings that the run's extension applies to its session."""
    return json.dumps({"skills": list(settings.skill_names), "projectContext": settings.project_context})


class CopilotVendor(Vendor):
    placeholders: ClassVar[Mapping[str, ConfigPlaceholder]] = {
        "copilot_session": ConfigPlaceholder(render_session_settings)
    }

    def can_isolate_skills(self, skills_by_name: Mapping[str, ResolvedSkill], work_directory: Path) -> bool:
        """Return False if Copilot finds a different skill under a name in `skills_by_name`.

        The run's extension disables the skills that have other names.
        """
        skill_directories = [
            get_config_directory("COPILOT_HOME", ".copilot") / "skills",
            Path.home() / ".agents/skills",
        ]
        for directory in iter_project_directories(work_directory):
            skill_directories += [directory / name / "skills" for name in (".github", ".agents", ".claude")]
        return not has_name_conflict(iter_installed_skills(skill_directories, is_recursive=True), skills_by_name)

    def read_token_usage(self, files_directory: Path) -> TokenUsage | None:
        """Sum the token counts in the file that the harness definition passes as `--usage-output-file`.

        Copilot's transcript does not report usage.
        """
        try:
            metrics_by_model = json.loads((files_directory / "usage.json").read_bytes())["modelMetrics"]
            usages = [metrics["usage"] for metrics in metrics_by_model.values()]
            input_tokens = sum(usage["inputTokens"] for usage in usages)
            output_tokens = sum(usage["outputTokens"] for usage in usages)
        except CONFIG_FILE_ERRORS:
            return None
        if not usages or not isinstance(input_tokens + output_tokens, int):
            return None
        return TokenUsage(input_tokens, output_tokens)
