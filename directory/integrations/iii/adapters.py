"""Adapters between the operations of `Directory` and the functions of iii, a third-party message bus.

The requests and responses of those functions have additional fields, such as `sha256`.
"""

import hashlib
import re
from dataclasses import dataclass, replace
from typing import Any

from pydantic import BaseModel, ValidationError, field_validator

from directory.errors import DirectoryError, InvalidInputError, StaleRevisionError
from directory.integrations.facade import DirectoryOrClient
from directory.operation import Operation

_NON_SKILL_DIRECTORIES = frozenset({"agents", "prompts", "system-prompts"})


class ChecksumConflictError(DirectoryError):
    """The file's SHA-256 is not `expected_sha256`.

    This error replaces `StaleRevisionError`, because callers on the bus expect this `code` and `label`.
    """

    code = "D417"
    label = "conflict"


class _OptionChoice(BaseModel, coerce_numbers_to_str=True):
    value: str = ""
    label: str
    help: str | None = None

    @field_validator("value", mode="before")
    @classmethod
    def _convert_to_text(cls, value: Any) -> Any:
        if isinstance(value, bool):
            return str(value).lower()
        return "" if value is None else value


class _ComposerOption(BaseModel, coerce_numbers_to_str=True):
    """A setting that a profile declares for iii's message composer, under the frontmatter key `options`."""

    key: str
    label: str
    default_help: str | None = None
    choices: list[_OptionChoice]


@dataclass(frozen=True)
class BusCall:
    """One call of a function. `payload` may have keys that `operation` does not take."""

    directory: DirectoryOrClient
    operation: Operation[Any]
    payload: dict[str, Any]

    def invoke(self, **overrides: Any) -> dict[str, Any]:
        """Call the operation with the payload's known keys and `overrides`, and return its response as JSON."""
        parameters = self.operation.signature.parameters
        fields = {name: value for name, value in (self.payload | overrides).items() if name in parameters}
        result = self.operation.invoke(self.directory, self.operation.validate(fields))
        response: dict[str, Any] = result.model_dump(mode="json")
        return response

    def get_string_argument(self, argument_name: str) -> str | None:
        """Return the payload's value for `argument_name`, which must be a string if it is present."""
        value = self.payload.get(argument_name)
        if not isinstance(value, str | None):
            raise InvalidInputError(f"{argument_name} must be a string, got {type(value).__name__}.")
        return value


def get_profile(call: BusCall) -> dict[str, Any]:
    """Invoke `get`, and add `sha256` and `options`."""
    response = call.invoke(raw=True)
    response["sha256"] = _compute_sha256(response["raw"])
    if not call.payload.get("raw"):
        del response["raw"]
    options = _get_declared_options(response)
    if options:
        response["options"] = options
    return response


def _get_declared_options(profile: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the valid `_ComposerOption` list that `profile` itself declares under `options`.

    If `options` is a mapping, it is OpenCode's unrelated key of the same name, and is ignored.
    """
    options = profile["extra"].get("options")
    if not isinstance(options, list) or profile["origins"].get("extra.options") != profile["id"]:
        return []
    try:
        return [_ComposerOption.model_validate(option).model_dump(exclude_none=True) for option in options]
    # Omit invalid options, because iii's agent runner would reject the whole profile. The options remain under the
    # response's `extra` key.
    except ValidationError:
        return []


def write_profile(call: BusCall) -> dict[str, Any]:
    """Invoke `create` or `update`, and add the `sha256` of the new content."""
    return invoke_if_unchanged(call) | {"sha256": _compute_sha256(call.payload["content"])}


def edit_functions(call: BusCall) -> dict[str, Any]:
    """Invoke `add_functions` or `remove_functions`, convert `unchanged` to a boolean, and add `sha256`."""
    # Default `functions` to an empty list, because the bus reports the same error for a missing and an empty list.
    response = invoke_if_unchanged(replace(call, payload={"functions": []} | call.payload))
    response.pop("unchanged", None)
    if not response.get("added") and not response.get("removed"):
        response["unchanged"] = True
    profile_file = call.directory.source(response["id"])
    # If another write has replaced the file since, the SHA-256 of this call's text cannot be computed. Return this
    # program's shorter content hash, `revision`, instead. That value matches no SHA-256, so the caller's next update
    # fails with a conflict.
    is_current = profile_file.revision == response["revision"]
    return response | {"sha256": _compute_sha256(profile_file.content) if is_current else response["revision"]}


def invoke_if_unchanged(call: BusCall) -> dict[str, Any]:
    """Invoke a write, unless the payload has an `expected_sha256` that is not the SHA-256 of the profile's file."""
    expected_sha256 = call.get_string_argument("expected_sha256")
    if expected_sha256 is None:
        return call.invoke()
    id = call.get_string_argument("id") or ""
    profile_file = call.directory.source(id)
    if _compute_sha256(profile_file.content) == expected_sha256.strip().lower():
        try:
            return call.invoke(revision=call.payload.get("revision", profile_file.revision))
        except StaleRevisionError:
            profile_file = call.directory.source(id)
    current_sha256 = _compute_sha256(profile_file.content)
    raise ChecksumConflictError(
        f'agent profile "{id}" has changed, and its sha256 is now {current_sha256}. Nothing was written.',
        hint="call directory::agents::get with raw, and apply the edit to that text.",
        details={"sha256": current_sha256},
    )


def list_skills(call: BusCall) -> dict[str, Any]:
    """Invoke `list_skills`, and filter the rows by the payload's `prefix` and `search`."""
    id_prefix = call.get_string_argument("prefix") or ""
    search_text = (call.get_string_argument("search") or "").casefold()
    # Include the skills' reference files, because this worker replaces iii's own "directory" worker, which lists every
    # Markdown file.
    response = call.invoke(include_references=True, limit=None, after=None)
    rows = []
    for row in response["skills"]:
        if not row["id"].startswith(id_prefix) or not _NON_SKILL_DIRECTORIES.isdisjoint(row["id"].split("/")[:-1]):
            continue
        if any(search_text in row[field].casefold() for field in ("id", "title", "description")):
            rows.append({"disable_model_invocation": False} | row)
    return response | {"skills": rows}


def get_skill(call: BusCall) -> dict[str, Any]:
    """Invoke `get_skill` with an id that may be an `iii://` URI or a file name."""
    id = (call.get_string_argument("id") or "").strip().removeprefix("iii://")
    id = re.sub(r"(?<![^/])SKILLS?\.md$", "index", id).removesuffix(".md")
    response = call.invoke(id=id) if id else call.invoke()
    return {"disable_model_invocation": False, "path": response["source"]["path"]} | response


def _compute_sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
