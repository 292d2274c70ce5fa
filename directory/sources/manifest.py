"""The format of the manifest `agent-directory.toml`, which lists the project's sources.

A source is a git repository whose profiles are copied into the project. A `SourceRequest` is one entry of the list.
"""

import os
import posixpath
import re
import tomllib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from directory.backends.layers import MANIFEST_FILE_NAME
from directory.backends.lock_file import SOURCE_NAME_PATTERN, LockedSource, is_safe_path
from directory.errors import InvalidFileError, InvalidInputError
from directory.filesystem.paths import StrPath
from directory.models.validation import format_validation_error, validate_model
from directory.sources.urls import validate_url
from directory.text.formatting import quote_for_message

MANIFEST_VERSION = 1

# Excludes what git-check-ref-format rejects, and names that git would parse as a refspec or an option.
_REF_PATTERN = re.compile(r"(?![-+/.])(?!.*(?:\.\.|@\{|//))[^\x00-\x20\x7f~^:?*\[\\]{1,250}")
_REPAIR_HINT = "correct the file."


class SourceRequest(BaseModel):
    """One `[sources.NAME]` table."""

    model_config = ConfigDict(frozen=True, defer_build=True, extra="forbid")

    url: str
    ref: str | None = None
    path: str | None = None
    """The source's directory within the repository, if it is not the root."""
    only: list[str] = Field(default_factory=list)
    """The ids that `--only` selects, or an empty list to select every file."""

    @classmethod
    def from_locked(cls, locked_source: LockedSource) -> Self:
        """Return the request from which `locked_source` was locked."""
        return cls(url=locked_source.url, ref=locked_source.ref, path=locked_source.path, only=locked_source.only)


class _Manifest(BaseModel):
    model_config = ConfigDict(defer_build=True, extra="forbid")

    version: int = MANIFEST_VERSION
    sources: dict[str, SourceRequest] = Field(default_factory=dict)


def validate_source_name(name: str) -> None:
    """Raise `InvalidInputError` unless `name` is a valid directory name for a source on every platform."""
    if not re.fullmatch(SOURCE_NAME_PATTERN, name):
        raise InvalidInputError(
            f"{quote_for_message(name)} is not a valid name for a source.",
            hint="use up to 64 lowercase letters and digits, with `-`, `_` or `.` between them.",
        )


def build_request(url: StrPath, ref: str | None, path: str | None, only: Sequence[str]) -> SourceRequest:
    """Return the request for a caller's arguments, or raise `InvalidInputError` if one has the wrong type."""
    if isinstance(url, os.PathLike):
        url = os.fspath(url)
    ids = [only] if isinstance(only, str) else only
    return validate_model(SourceRequest, {"url": url, "ref": ref, "path": path, "only": ids})


def normalize_request(request: SourceRequest) -> SourceRequest:
    """Return `request` with its `path` normalized, or raise `InvalidInputError` if a field is invalid."""
    validate_url(request.url)
    if request.ref is not None and not (_REF_PATTERN.fullmatch(request.ref) and request.ref.isprintable()):
        raise InvalidInputError(
            f"ref {quote_for_message(request.ref)} is invalid.", hint="pass a branch, a tag or a commit."
        )
    path = request.path
    if path is not None:
        path = posixpath.normpath(path.replace("\\", "/"))
        if path != "." and not is_safe_path(path):
            raise InvalidInputError(
                f"path {quote_for_message(request.path or '')} is not a directory inside the repository.",
                hint="write it relative to the repository's root, without `..`.",
            )
    return request.model_copy(update={"path": path, "only": list(dict.fromkeys(request.only))})


def parse_manifest(data: bytes | None) -> dict[str, SourceRequest]:
    """Return the requests in `data` by name, or raise `InvalidFileError`. `data` is None for a missing file."""
    try:
        document = tomllib.loads((data or b"").decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise InvalidFileError(f"{MANIFEST_FILE_NAME} is not valid UTF-8 TOML: {error}.", hint=_REPAIR_HINT) from None
    version = document.get("version")
    if isinstance(version, int) and version > MANIFEST_VERSION:
        raise InvalidFileError(
            f"{MANIFEST_FILE_NAME} has version {version}, and this release reads version {MANIFEST_VERSION}.",
            hint="upgrade agent-directory.",
        )
    try:
        manifest = _Manifest.model_validate(document)
    except ValidationError as error:
        cause = format_validation_error(error)
        raise InvalidFileError(f"{MANIFEST_FILE_NAME} is invalid: {cause}.", hint=_REPAIR_HINT) from None
    requests = {}
    for name, request in manifest.sources.items():
        try:
            validate_source_name(name)
            requests[name] = normalize_request(request)
        except InvalidInputError as error:
            detail = f"{MANIFEST_FILE_NAME}, source {quote_for_message(name)}: {error.detail}"
            raise InvalidFileError(detail, hint=error.hint) from None
    return requests


def edit_manifest(data: bytes | None, requests: Mapping[str, SourceRequest]) -> bytes:
    """Return the manifest `data` with its sources replaced by `requests`. Comments and layout are preserved.

    Raise `InvalidFileError` if `data` is invalid, or if its layout prevents the edit.
    """
    old_requests = parse_manifest(data)
    if data is not None and old_requests == requests:
        return data
    # Imported lazily, so that `check` and `sync`, which edit nothing, do not load it.
    from tomlkit.exceptions import TOMLKitError

    old_text = (data or b"").decode("utf-8-sig")
    # If the manifest uses dotted keys, tomlkit writes a new table's header above existing keys, which moves those keys
    # into the new table. In that case, retry with an inline table.
    for is_inline in (False, True):
        with suppress(TOMLKitError, InvalidFileError):
            text = _update_source_tables(old_text.replace("\r\n", "\n"), old_requests, requests, is_inline)
            edited_data = (text.replace("\n", "\r\n") if "\r\n" in old_text else text).encode()
            if parse_manifest(edited_data) == requests:
                return edited_data
    raise InvalidFileError(
        f"the layout of {MANIFEST_FILE_NAME} prevents this edit.", hint="write each source as a [sources.NAME] table."
    )


def _update_source_tables(
    text: str, old_requests: Mapping[str, SourceRequest], requests: Mapping[str, SourceRequest], is_inline: bool
) -> str:
    """Return the TOML `text` changed from `old_requests` to `requests`.

    If `is_inline` is True, new sources are written as inline tables.
    """
    import tomlkit

    document = tomlkit.parse(text)
    if "version" not in document and "sources" not in document:
        document["version"] = MANIFEST_VERSION
    if requests and "sources" not in document:
        document["sources"] = tomlkit.table(is_super_table=True)
    for name in old_requests.keys() - requests.keys():
        del document["sources"][name]
    for name, request in requests.items():
        values = request.model_dump(exclude_defaults=True)
        if name not in old_requests and is_inline:
            table = tomlkit.inline_table()
            table.update(values)
            document["sources"][name] = table
        elif name not in old_requests:
            document["sources"][name] = values
        elif request != old_requests[name]:
            for key in old_requests[name].model_dump(exclude_defaults=True).keys() - values.keys():
                del document["sources"][name][key]
            document["sources"][name].update(values)
    return tomlkit.dumps(document).rstrip("\n") + "\n"
