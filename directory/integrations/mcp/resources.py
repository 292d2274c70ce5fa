"""Profiles as MCP prompts and resources."""

from contextlib import suppress
from typing import Any
from urllib.parse import quote, unquote

import mcp_types as types

from directory.errors import InvalidFileError, LimitError, NotFoundError
from directory.integrations.facade import DirectoryOrClient
from directory.models.profiles import ProfileRow
from directory.profile.ids import fold_case
from directory.text.formatting import quote_for_message

_URI_PREFIX = "directory://agents/"
_MARKDOWN_TYPE = "text/markdown"
_MODE_ARGUMENT = types.PromptArgument(
    name="mode", description="ask or agent: prepend the preamble of that mode.", required=False
)
_MODE_VARIABLE_ARGUMENT = "var.mode"
"""The argument for a profile's variable named `mode`, which would collide with `_MODE_ARGUMENT`."""

_RESOURCE_TEMPLATES = [
    types.ResourceTemplate(
        name="identity",
        uri_template=_URI_PREFIX + "{id}",
        description="A profile's resolved system prompt.",
        mime_type=_MARKDOWN_TYPE,
    ),
    types.ResourceTemplate(
        name="source",
        uri_template=_URI_PREFIX + "{id}/source",
        description="A profile's file.",
        mime_type=_MARKDOWN_TYPE,
    ),
]


def parse_profile_id(uri: str) -> str:
    """Return the normalized profile id in the resource `uri`."""
    return fold_case(unquote(uri.removeprefix(_URI_PREFIX).partition("/")[0]))


class ResourceProvider:
    """The handlers for prompts and resources. They block on the disk or the network."""

    def __init__(self, directory: DirectoryOrClient) -> None:
        self._directory = directory
        self._arguments_cache: dict[tuple[str, str], list[types.PromptArgument]] = {}

    def _list_visible_rows(self) -> list[ProfileRow]:
        """List the profiles for an MCP client's menus. A hidden profile can still be requested by its id."""
        return [row for row in self._directory.list().agents if not row.hidden]

    def list_prompts(self, _params: Any) -> types.ListPromptsResult:
        # A listing row does not include the profile's variables, so each profile must be read. A row's `digest` (a hash
        # of the resolved profile) changes when the variables do, so the arguments are cached by id and digest.
        previous_cache = self._arguments_cache
        new_cache = {}
        prompts = []
        for row in self._list_visible_rows():
            cache_key = (row.id, row.digest or "")
            arguments = previous_cache.get(cache_key)
            if arguments is None:
                arguments = self._list_prompt_arguments(row.id)
            new_cache[cache_key] = arguments
            description = _get_description(row)
            prompts.append(types.Prompt(name=row.id, title=row.name, description=description, arguments=arguments))
        self._arguments_cache = new_cache
        return types.ListPromptsResult(prompts=prompts)

    def _list_prompt_arguments(self, id: str) -> list[types.PromptArgument]:
        defaults_by_variable: dict[str, str | None] = {}
        with suppress(NotFoundError, InvalidFileError, LimitError):
            profile = self._directory.get(id)
            defaults_by_variable = {**dict.fromkeys(profile.required_variables), **profile.variables}
        arguments = []
        for variable_name, default in defaults_by_variable.items():
            argument_name = _MODE_VARIABLE_ARGUMENT if variable_name == "mode" else variable_name
            description = "No default." if default is None else f"Default: {default[:200]}"
            arguments.append(
                types.PromptArgument(name=argument_name, description=description, required=default is None)
            )
        arguments.append(_MODE_ARGUMENT)  # Put `mode` last, because some clients fill arguments by position.
        return arguments

    def get_prompt(self, params: types.GetPromptRequestParams) -> types.GetPromptResult:
        # Drop empty values, because a client's form also sends the fields that were left blank.
        variables = {name: value for name, value in (params.arguments or {}).items() if value}
        mode: Any = variables.pop("mode", None)
        if _MODE_VARIABLE_ARGUMENT in variables:
            variables["mode"] = variables.pop(_MODE_VARIABLE_ARGUMENT)
        text = self._directory.prompt(params.name, mode=mode, variables=variables)
        return types.GetPromptResult(messages=[types.PromptMessage(role="user", content=types.TextContent(text=text))])

    def list_resources(self, _params: Any) -> types.ListResourcesResult:
        resources = []
        for row in self._list_visible_rows():
            uri = _URI_PREFIX + quote(row.id)
            description = _get_description(row)
            resources.append(
                types.Resource(uri=uri, name=row.id, title=row.name, description=description, mime_type=_MARKDOWN_TYPE)
            )
        return types.ListResourcesResult(resources=resources)

    def list_resource_templates(self, _params: Any) -> types.ListResourceTemplatesResult:
        return types.ListResourceTemplatesResult(resource_templates=_RESOURCE_TEMPLATES)

    def read_resource(self, params: types.ReadResourceRequestParams) -> types.ReadResourceResult:
        quoted_id, _, suffix = params.uri.removeprefix(_URI_PREFIX).partition("/")
        if not params.uri.startswith(_URI_PREFIX) or suffix not in ("", "source"):
            raise NotFoundError(
                f"resource {quote_for_message(params.uri)} does not exist.", hint=f"read {_URI_PREFIX}<id>."
            )
        id = unquote(quoted_id)
        text = self._directory.source(id).content if suffix else self._directory.prompt(id)
        contents = types.TextResourceContents(uri=params.uri, text=text, mime_type=_MARKDOWN_TYPE)
        return types.ReadResourceResult(contents=[contents])


def _get_description(row: ProfileRow) -> str:
    """Return the text that a client's menu shows for `row`: its error, or else its description, or else its name."""
    if row.error:
        return row.error.message
    return row.inheritance_error or row.description or row.name
