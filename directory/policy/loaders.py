"""Loads policies, transcripts (logs of agent runs) and reports from files or from values in memory."""

import json
import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from io import BufferedIOBase, BytesIO
from typing import Any, BinaryIO

from pydantic_core import PydanticSerializationError, from_json, to_json

from directory.errors import DirectoryError, InvalidInputError, LimitError, NotFoundError
from directory.filesystem.walker import is_directory, walk_directories
from directory.models.validation import to_printable_text, validate_model
from directory.policy.parser import parse_policy
from directory.policy.report import Report
from directory.policy.schema import Policy

MAX_TRANSCRIPT_BYTES = 256 * 2**20
TRANSCRIPT_SUFFIXES = (".json", ".jsonl", ".ndjson")
FilePath = str | os.PathLike[str]

_LOG_SUFFIXES = ("", ".log", ".txt", ".out")
_JSON_START = re.compile(rb'(?:\xef\xbb\xbf)?\s*+\[?\s*+\{\s*"')
_ZSTANDARD_MAGIC = b"\x28\xb5\x2f\xfd"
_CHUNK_BYTES = 2**16
_VALUE_START = re.compile(r"[^\s\ufeff]")


def prefix_error(error: DirectoryError, prefix: str) -> DirectoryError:
    """Return a copy of `error` whose detail starts with `prefix`, such as the path of the input."""
    return type(error)(to_printable_text(f"{prefix}: {error.detail}"), hint=error.hint, details=error.details)


def read_file(path: str) -> bytes:
    """Return the content of `path`, which may be a pipe. Raise `LimitError` above `MAX_TRANSCRIPT_BYTES`."""
    try:
        # Use a raw descriptor, because creating a file object takes as long as reading a small file.
        descriptor = os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0))
        try:
            return _read_descriptor(descriptor)
        finally:
            os.close(descriptor)
    except FileNotFoundError:
        raise NotFoundError("No such file.") from None
    except OSError as error:
        raise InvalidInputError(f"Cannot read the file: {error.strerror}.") from None
    except ValueError as error:  # The path has a NUL or a lone surrogate.
        raise InvalidInputError(f"Cannot read the file: {error}.") from None


def _read_descriptor(descriptor: int) -> bytes:
    first_chunk = os.read(descriptor, _CHUNK_BYTES)
    next_chunk = os.read(descriptor, _CHUNK_BYTES) if first_chunk else b""
    if not next_chunk:
        return first_chunk
    _check_size(os.fstat(descriptor).st_size)
    with open(descriptor, "rb", buffering=0, closefd=False) as file:
        return read_stream(file, first_chunk + next_chunk)


def read_stream(stream: BinaryIO | BufferedIOBase, prefix: bytes = b"") -> bytes:
    """Return `prefix` and the rest of `stream`. Raise `LimitError` as soon as they exceed `MAX_TRANSCRIPT_BYTES`."""
    buffer = BytesIO()
    buffer.write(prefix)
    while chunk := stream.read(_CHUNK_BYTES):
        buffer.write(chunk)
        _check_size(buffer.tell())
    return buffer.getvalue()


def _check_size(size_bytes: int) -> None:
    if size_bytes > MAX_TRANSCRIPT_BYTES:
        raise LimitError(f"The input is over the limit of {MAX_TRANSCRIPT_BYTES / 2**20:g} MiB.")


def parse_json_values(data: bytes) -> list[Any]:
    """Return the JSON values in `data`: one for a JSON document, or one for each line of JSON Lines.

    `data` may be compressed with Zstandard.
    """
    if data.startswith(_ZSTANDARD_MAGIC):  # Codex compresses its older sessions.
        data = _decompress(data)
    # `from_json` is faster than `json` and interns repeated strings, but accepts only one value in UTF-8 with no BOM.
    with suppress(ValueError):
        return [from_json(data)]
    with suppress(ValueError):
        # A BytesIO shares the bytes and yields one line at a time, so the file is not copied.
        values = [from_json(line) for line in BytesIO(data) if not line.isspace()]
        if values:
            return values
    return _decode_json_values(data, json.JSONDecoder())


def _decompress(data: bytes) -> bytes:
    """Decompress the Zstandard frames in `data`. Raise `LimitError` as soon as they exceed `MAX_TRANSCRIPT_BYTES`."""
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd

    try:
        with zstd.ZstdFile(BytesIO(data)) as file:
            return read_stream(file)
    except (zstd.ZstdError, EOFError) as error:
        raise InvalidInputError(f"Cannot decompress the input: {error}.") from None


def _decode_json_values(data: bytes, decoder: json.JSONDecoder) -> list[Any]:
    """Return the consecutive JSON values in `data`, which may be UTF-8, UTF-16 or UTF-32."""
    values = []
    offset = 0
    try:
        text = data.decode(json.detect_encoding(data))
        while match := _VALUE_START.search(text, offset):
            value, offset = decoder.raw_decode(text, match.start())
            values.append(value)
    except json.JSONDecodeError as error:
        raise InvalidInputError(f"line {error.lineno}, column {error.colno}: invalid JSON: {error.msg}") from None
    except UnicodeDecodeError:
        raise InvalidInputError("The input is not UTF-8.", hint="save it as UTF-8.") from None
    except (RecursionError, ValueError):
        raise LimitError("A JSON value is nested too deeply, or a number has too many digits.") from None
    if not values:
        raise InvalidInputError("The input is empty.")
    return values


def serialize_to_json(value: object) -> bytes:
    """Return `value` as JSON, so that it can be parsed like a file.

    `value` may contain pydantic models, such as the messages of the `openai` or `anthropic` package.
    """
    try:
        return to_json(value, inf_nan_mode="constants")
    except (PydanticSerializationError, ValueError) as error:
        raise InvalidInputError(f"The value is not JSON-serializable: {error}") from None


def is_transcript_file(path: str) -> bool:
    """Return True if `path` has a JSON suffix, or is a log such as `run.txt` that starts with a JSON object."""
    if path.lower().endswith((*TRANSCRIPT_SUFFIXES, ".jsonl.zst")):
        return True
    if os.path.splitext(path)[1].lower() not in _LOG_SUFFIXES or not os.path.isfile(path):
        return False
    with suppress(OSError), open(path, "rb") as file:
        return bool(_JSON_START.match(file.read(_CHUNK_BYTES)))
    # The file cannot be read. Include it, so that the caller's own read reports the error.
    return True


def iter_files(directory: str) -> Iterator[str]:
    """Yield the path of each file under `directory` that is not hidden, in sorted order.

    Subdirectories that are symlinks or cannot be listed come last, each with a trailing separator.
    """
    symlink_paths = []
    unreadable_paths = []
    for listing in walk_directories(directory, should_enter=_is_visible):
        if listing.error:
            unreadable_paths.append(listing.path)
        for entry in filter(_is_visible, listing.entries):
            if not is_directory(entry):
                yield entry.path
            elif entry.is_symlink():
                symlink_paths.append(entry.path)
    for path in symlink_paths + unreadable_paths:
        yield os.path.join(path, "")


def _is_visible(entry: os.DirEntry[str]) -> bool:
    return not entry.name.startswith(".")


def read_policy(path_or_mapping: FilePath | Mapping[str, Any]) -> tuple[Policy, list[str]]:
    """Return the policy in a mapping or in a JSON or YAML file, and the warnings about it."""
    path = "policy" if isinstance(path_or_mapping, Mapping) else os.fspath(path_or_mapping)
    syntax_warnings: list[str] = []
    try:
        data = serialize_to_json(dict(path_or_mapping)) if isinstance(path_or_mapping, Mapping) else read_file(path)
        if _is_yaml(path, data):
            document, syntax_warnings = _parse_yaml(data)
        else:
            decoder = json.JSONDecoder(object_pairs_hook=_reject_duplicate_keys)
            document = _get_single_value(_decode_json_values(data, decoder))
        policy, key_warnings = parse_policy(document)
    except DirectoryError as error:
        raise prefix_error(error, path) from None
    return policy, [f"{to_printable_text(path)}: {warning}" for warning in syntax_warnings + key_warnings]


def read_report(path_or_report: FilePath | Report) -> Report:
    """Read the report file at `path_or_report`. If the argument is already a `Report`, return it unchanged.

    The file may come from `directory verify`, or from the agent-reliability-harness package, whose format is reused.
    """
    if isinstance(path_or_report, Report):
        return path_or_report
    path = os.fspath(path_or_report)
    try:
        document = _get_single_value(parse_json_values(read_file(path)))
        if not isinstance(document, dict) or "reports" not in document:
            hint = "create one with `directory verify --format json`."
            raise InvalidInputError("The file is not a report: it has no `reports` key.", hint=hint)
        return validate_model(Report, document)
    except DirectoryError as error:
        raise prefix_error(error, path) from None


def _is_yaml(path: str, data: bytes) -> bool:
    if path.lower().endswith((".yaml", ".yml")):
        return True
    return not path.lower().endswith(".json") and not data.startswith(b"{")


def _parse_yaml(data: bytes) -> tuple[Any, list[str]]:
    """Parse `data` as frontmatter, so that a policy means the same in a separate file as under `policy:`."""
    # Imported lazily: these modules load PyYAML, which a JSON policy does not need.
    from directory.profile.entries import to_json_value
    from directory.profile.errors import ParseError
    from directory.profile.frontmatter.delimiters import decode_file
    from directory.profile.frontmatter.parser import parse_frontmatter

    try:
        frontmatter = parse_frontmatter(decode_file(data))
    except ParseError as error:
        raise InvalidInputError(str(error), details={"rule": error.rule, "line": error.line}) from None
    document = {entry.key: to_json_value(entry.value) for entry in frontmatter.entries.values()}
    return document, [f"line {warning.line}: {warning.message}" for warning in frontmatter.diagnostics]


def _reject_duplicate_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    json_object: dict[str, Any] = {}
    for key, value in pairs:
        if key in json_object:
            raise InvalidInputError(f"The key {key!r} is set twice in one object.", hint="keep one.")
        json_object[key] = value
    return json_object


def _get_single_value(values: list[Any]) -> Any:
    if len(values) > 1:
        raise InvalidInputError(f"Expected one JSON object, got {len(values)} values.")
    return values[0]
