"""The schema and the parser of `harnesses.yaml`. docs/harnesses.md describes each key.

A harness is a named definition of how to run a task: either a command (`argv`) or an executor class. A placeholder,
such as `{model}`, is replaced with a run's setting.
"""

import re
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import AfterValidator, ConfigDict, Field, ValidationError, model_validator
from pydantic_core import ErrorDetails

from directory.errors import InvalidInputError
from directory.harness.templates import find_placeholders
from directory.models.base import WireModel
from directory.models.runs import ExecutorType
from directory.models.validation import format_validation_error
from directory.text.similarity import find_similar_words
from directory.tools.registry import TOOLS
from directory.tools.translation import ToolTable
from directory.vendors.base import ConfigPlaceholder, Vendor
from directory.vendors.export_target import ExportTarget
from directory.vendors.registry import CONFIG_PLACEHOLDERS, VendorName, get_vendor

HARNESS_NAME_PATTERN = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")
_KEYS_WITH_YAML_TYPES = ("config", "export")
_TYPE_ERROR_MESSAGES = {
    "tuple_type": "should be a list",
    "dict_type": "should be a map",
    "model_type": "should be a map",
}


def _validate_template(template: str) -> str:
    # `find_placeholders` is called only to validate `template`. It raises `ValueError` for a misspelled placeholder.
    find_placeholders(template)
    return template


def _validate_harness_name(name: str) -> str:
    if not HARNESS_NAME_PATTERN.fullmatch(name):
        raise ValueError("a name has up to 64 letters, digits, `_`, `.` or `-`, and starts with a letter or digit")
    return name


def _validate_file_name(name: str) -> str:
    path = PurePosixPath(name)
    if path.is_absolute() or ".." in path.parts or not path.name:
        raise ValueError("a file name must be a relative path inside the run directory")
    return name


Template = Annotated[str, AfterValidator(_validate_template)]
Arguments = tuple[Template, ...]
HarnessName = Annotated[str, AfterValidator(_validate_harness_name)]
FileName = Annotated[str, AfterValidator(_validate_file_name)]


class _StrictModel(WireModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _drop_null_fields(cls, data: Any) -> Any:
        """Treat a known key with no value as absent. An unknown key is kept, so that it is reported."""
        if not isinstance(data, dict):
            return data
        return {key: value for key, value in data.items() if value is not None or key not in cls.model_fields}


class TokenPrice(_StrictModel):
    """A model's prices, in US dollars per million tokens."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)

    def compute_cost(self, input_tokens: int, output_tokens: int) -> float:
        return (input_tokens * self.input + output_tokens * self.output) / 1e6


class ArgumentGroups(_StrictModel):
    """The optional groups of arguments. Those that apply to a run are appended in this order."""

    isolated: Arguments = ()
    """Applies without `project_context`, to stop the CLI from loading the user's and the project's configuration."""
    isolated_with_skills: Arguments = ()
    """Replaces `isolated` if the CLI loads the run's skills itself."""
    project_context: Arguments = ()
    skills: Arguments = ()
    model: Arguments = ()
    effort: Arguments = ()
    tools: Arguments = ()
    no_tools: Arguments = ()
    """Replaces `tools` if the allow list is empty."""
    disallowed_tools: Arguments = ()
    without: dict[str, Arguments] = Field(default_factory=dict)
    """For each capability, such as `shell`, the arguments that apply if the profile lacks it."""
    approve: Arguments = ()
    """Applies if tool calls are approved automatically."""
    patterns: Arguments = ()
    """Applies with `approve`, if an allowed tool has a pattern or if `project_context` is used with a tool list."""
    unapproved: Arguments = ()
    """Applies to a run with neither `approve` nor `interactive`."""
    writable: Arguments = ()
    """Applies if `RunConfig.is_writable` is True. Otherwise, `read_only` applies."""
    read_only: Arguments = ()
    max_cost_usd: Arguments = ()
    read_dir: Arguments = ()
    """Repeated for each directory outside the working directory that the agent may read."""
    task: Arguments = ()


class HarnessDefinition(_StrictModel):
    """One entry of `harnesses.yaml`. A new field must also be listed in `definition_digest`."""

    description: str = ""
    argv: Arguments = ()
    executor: str | None = None
    interactive: Arguments = ()
    """The command that replaces `argv` in an interactive run."""
    version: Arguments = ()
    """The command that prints the program's version."""
    args: ArgumentGroups = Field(default_factory=ArgumentGroups)
    env: dict[str, Template] = Field(default_factory=dict)
    project_context_env: dict[str, Template] = Field(default_factory=dict)
    files: dict[FileName, Template] = Field(default_factory=dict)
    """The text of each file to generate, by its path under `{files_dir}`."""
    config: dict[str, Any] = Field(default_factory=dict)
    """The executor's settings, which it receives as `PluginContext.config`."""
    transcript: VendorName | None = None
    """The agent CLI whose JSON Lines format the command writes to stdout."""
    cli: VendorName | None = None
    """The agent CLI whose tool names and model names the command uses."""
    tool_names: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    """The capabilities of each of the command's tools, by tool name.

    If this key is set, it replaces the tool names of `cli`.
    """
    tool_patterns: bool = False
    """Whether the command enforces a tool specifier with a pattern, such as `Bash(git *)`."""
    offers_tools: bool = True
    """Whether the program gives its model any tools."""
    native_skills: bool = False
    """Whether the command loads the skills in `{skills_dir}` itself."""
    model: str | None = None
    models: dict[str, str] = Field(default_factory=dict)
    """The harness's name for a model, by the name in a profile or a request."""
    reasoning_effort: str | None = None
    efforts: tuple[str, ...] = ()
    """The reasoning efforts that the harness accepts. An empty tuple means that it accepts any effort."""
    prices: dict[str, TokenPrice] = Field(default_factory=dict)
    priced_models: tuple[str, ...] = ()
    """Glob patterns for the models whose cost the harness reports itself."""
    usage_per_step: bool = False
    """Whether the harness reports token usage after each model call."""
    executor_type: ExecutorType | None = None
    concurrency: int | None = Field(default=None, ge=1)
    queue: int = Field(default=16, ge=0)
    """The maximum number of waiting runs. The limit does not apply to the executor type `non_interactive_cli`."""
    timeout: float = Field(default=3600, gt=0)
    enabled: bool = True
    notice: str | None = None
    """A warning to show before each run."""
    export: ExportTarget | None = None

    @model_validator(mode="after")
    def _require_argv_or_executor(self) -> Self:
        if bool(self.argv) == bool(self.executor):
            raise ValueError("set either `argv` or `executor`")
        return self

    @property
    def vendor(self) -> Vendor:
        """The behaviour that is specific to `cli`."""
        return get_vendor(self.cli)

    @property
    def tool_table(self) -> ToolTable:
        """The capabilities of each tool that the harness declares, through `tool_names` or `cli`."""
        return self.tool_names or TOOLS.get(self.cli or "", {})

    @property
    def placeholders(self) -> set[str]:
        """The placeholders in `argv`, `args`, `env` and `files`, which are the settings that the command accepts."""
        templates = [*self.argv, *self.env.values(), *self.project_context_env.values(), *self.files.values()]
        for group in (*dict(self.args).values(), *self.args.without.values()):
            if isinstance(group, tuple):
                templates += group
        return find_placeholders(*templates)

    @property
    def config_placeholders(self) -> list[ConfigPlaceholder]:
        """The members of `placeholders` whose value is a document in a CLI's configuration format."""
        return [CONFIG_PLACEHOLDERS[name] for name in self.placeholders if name in CONFIG_PLACEHOLDERS]

    @property
    def has_tool_limits_document(self) -> bool:
        """Whether the command gets a document that contains both the allowed and the denied tools."""
        return any(placeholder.includes_tool_limits for placeholder in self.config_placeholders)

    @property
    def has_model_effort_document(self) -> bool:
        """Whether the command gets a document that contains the reasoning effort, which needs a model too."""
        return any(placeholder.includes_model_effort for placeholder in self.config_placeholders)

    @property
    def accepts_system_prompt(self) -> bool:
        if self.placeholders & {"prompt_file", "prompt"}:
            return True
        return any(placeholder.includes_system_prompt for placeholder in self.config_placeholders)

    @property
    def accepts_allow_list(self) -> bool:
        return "tools" in self.placeholders or self.has_tool_limits_document

    @property
    def accepts_deny_list(self) -> bool:
        return "disallowed_tools" in self.placeholders or self.has_tool_limits_document


class DefinitionsFile(_StrictModel):
    version: Literal["1"] = "1"
    default: str | None = None
    """The name of the harness for a run that specifies none."""
    harnesses: dict[HarnessName, HarnessDefinition] = Field(default_factory=dict)


@lru_cache(maxsize=256)
def parse_definitions(data: bytes, path: Path) -> DefinitionsFile:
    """Parse the YAML `data`, or raise an `InvalidInputError` that names `path` and the key or line."""
    try:
        return DefinitionsFile.model_validate(_load_yaml(data))
    except yaml.MarkedYAMLError as error:
        line_number = error.problem_mark.line + 1 if error.problem_mark else 1
        cause = f"line {line_number}: {error.problem}"
    except ValidationError as error:
        cause = format_validation_error(error, _describe_field_error)
    except (yaml.YAMLError, ValueError) as error:
        cause = " ".join(str(error).split())
    raise InvalidInputError(f"{path}: {cause}.", hint="correct that file.")


def _load_yaml(data: bytes) -> Any:
    loader = yaml.CSafeLoader(data)
    root_node = loader.get_single_node()
    if root_node is None:
        return {}
    _retag_scalars_as_strings(root_node, set())
    document = loader.construct_document(root_node)
    return {} if document is None else document


def _retag_scalars_as_strings(node: yaml.Node, visited_nodes: set[yaml.Node]) -> None:
    """Tag each scalar under `node` as a string, and raise `ValueError` for a duplicate key.

    YAML would read the arguments of the commands `[sleep, 010]` and `[true]` as a number and a boolean. The schema
    converts a string to a number or a boolean where it expects one. Values under `_KEYS_WITH_YAML_TYPES` keep their
    YAML types.
    """
    if node in visited_nodes:
        return
    visited_nodes.add(node)
    if isinstance(node, yaml.SequenceNode):
        for item_node in node.value:
            _retag_scalars_as_strings(item_node, visited_nodes)
    elif isinstance(node, yaml.MappingNode):
        seen_keys = set()
        for key_node, value_node in node.value:
            key = str(key_node.value)
            if key in seen_keys:
                raise ValueError(f"line {key_node.start_mark.line + 1}: the key {key} is repeated")
            seen_keys.add(key)
            _retag_scalars_as_strings(key_node, visited_nodes)
            if key not in _KEYS_WITH_YAML_TYPES:
                _retag_scalars_as_strings(value_node, visited_nodes)
    elif not node.tag.endswith((":null", ":merge")):
        node.tag = "tag:yaml.org,2002:str"


def _describe_field_error(error: ErrorDetails) -> str | None:
    """Return a message in YAML's terms for `error`, or None to use the default message."""
    if error["type"] == "extra_forbidden":
        return _describe_unknown_key(str(error["loc"][-1]))
    if error["type"] == "string_type" and isinstance(error["input"], dict):
        return 'should be text; put a placeholder in quotes, as in "{prompt_file}"'
    return _TYPE_ERROR_MESSAGES.get(error["type"])


def _describe_unknown_key(key: str) -> str:
    known_keys: set[str] = set()
    for model in (DefinitionsFile, HarnessDefinition, ArgumentGroups, TokenPrice, ExportTarget):
        known_keys.update(model.model_fields)
    suggestions = find_similar_words(key.lower(), known_keys - {key})
    if suggestions:
        return f"unknown key (did you mean {suggestions[0]}?)"
    return "unknown key"
