"""The operations of `Directory` as functions of iii, a third-party message bus, with iii's error format."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from directory.api import OPERATIONS
from directory.errors import DirectoryError, InvalidInputError
from directory.integrations.facade import DirectoryOrClient
from directory.integrations.iii import adapters
from directory.operation import Operation

# Maps `DirectoryError.code` to the code that iii callers expect for the same error from a system prompt function.
_SYSTEM_PROMPT_ERROR_CODES = {"D410": "D210", "D411": "D213", "D413": "D213", "D417": "D213", "D414": "D214"}


class BusError(Exception):
    """An error for the caller.

    The iii SDK sends only an exception's text, so the text includes the error code.
    """


@dataclass(frozen=True)
class BusFunction:
    """One function of the bus. `adapter` calls `operation`, and converts the request and the response."""

    resource: str
    verb: str
    operation: Operation[Any]
    adapter: Callable[[adapters.BusCall], dict[str, Any]] = adapters.BusCall.invoke

    @property
    def id(self) -> str:
        return f"directory::{self.resource}::{self.verb}"

    @property
    def request_schema(self) -> dict[str, Any]:
        """Return a schema that allows additional properties, because the iii engine and the adapters add some."""
        return self.operation.request.model_json_schema() | {"additionalProperties": True}

    @property
    def response_schema(self) -> dict[str, Any]:
        schema = self.operation.response.json_schema(mode="serialization")
        if "unchanged" in schema["properties"]:
            schema["properties"]["unchanged"] = {"type": "boolean"}
        return schema

    def call(self, directory: DirectoryOrClient, payload: Any) -> Any:
        """Call the operation on `directory` with `payload`, and convert its error to a `BusError`."""
        try:
            if not isinstance(payload, dict | None):
                raise InvalidInputError(f"the payload must be an object, got {type(payload).__name__}.")
            fields = {name: value for name, value in (payload or {}).items() if value is not None}
            return self.adapter(adapters.BusCall(directory, self.operation, fields))
        except DirectoryError as error:
            raise BusError(self._format_error(error)) from None

    def _format_error(self, error: DirectoryError) -> str:
        """Format `error` as `D410 not_found: detail Next: hint`.

        This is the format of iii's own worker for profiles, which this program replaces.
        """
        code = error.code
        if self.resource == "system-prompts":
            code = _SYSTEM_PROMPT_ERROR_CODES.get(code, code)
        hint = error.hint
        # Only the error for an unknown id has `suggestions`. The error for an unknown git ref has none.
        if "suggestions" in error.details:
            hint = f"call directory::{self.resource}::list to get the available ids."
        text = f"{code} {error.label}: {error.detail}"
        return f"{text} Next: {hint}" if hint else text


BUS_FUNCTIONS = [
    BusFunction("agents", "list", OPERATIONS["list"]),
    BusFunction("agents", "get", OPERATIONS["get"], adapters.get_profile),
    BusFunction("agents", "create", OPERATIONS["create"], adapters.write_profile),
    BusFunction("agents", "update", OPERATIONS["update"], adapters.write_profile),
    BusFunction("agents", "delete", OPERATIONS["delete"], adapters.invoke_if_unchanged),
    BusFunction("agents", "functions::add", OPERATIONS["add_functions"], adapters.edit_functions),
    BusFunction("agents", "functions::remove", OPERATIONS["remove_functions"], adapters.edit_functions),
    BusFunction("system-prompts", "list", OPERATIONS["list_system_prompts"]),
    BusFunction("system-prompts", "get", OPERATIONS["get_system_prompt"]),
    BusFunction("system-prompts", "create", OPERATIONS["create_system_prompt"]),
    BusFunction("system-prompts", "update", OPERATIONS["update_system_prompt"]),
    BusFunction("system-prompts", "delete", OPERATIONS["delete_system_prompt"]),
    BusFunction("skills", "list", OPERATIONS["list_skills"], adapters.list_skills),
    BusFunction("skills", "get", OPERATIONS["get_skill"], adapters.get_skill),
]
