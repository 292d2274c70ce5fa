"""How the agent CLIs lay out a saved session: its own file, its sub-agents' files, and auxiliary files.

A session file is the log (transcript) of one conversation. A record is one JSON value in such a file.
"""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from heapq import merge
from operator import itemgetter
from pathlib import Path
from typing import Any

from directory.policy.loaders import is_transcript_file, iter_files, parse_json_values, read_file
from directory.transcripts.records import as_object, as_text

_JSONL_SUFFIX = ".jsonl"
_SUBAGENTS_PATH_COMPONENT = f"{os.sep}subagents{os.sep}"
_THREAD_ID = re.compile(r"[\w-]{1,100}")
_AUXILIARY_NAMES = ("sessions-index.json", "logs.json")
_AUXILIARY_DIRECTORIES = frozenset({"tool-results", "tool-outputs"})


def is_subagent_file(path: str) -> bool:
    """Return True if `path` is a sub-agent's file of a Claude Code session, and so is read with the session's file."""
    session_stem, separator, _ = path.partition(_SUBAGENTS_PATH_COMPONENT)
    if not separator or not path.endswith(_JSONL_SUFFIX):
        return False
    # `VerificationBatch` skips an empty session file, so the files of its sub-agents must be checked by themselves.
    with suppress(OSError):
        return os.path.isfile(session_stem + _JSONL_SUFFIX) and os.path.getsize(session_stem + _JSONL_SUFFIX) > 0
    return False


def is_auxiliary_file(path: str) -> bool:
    """Return True if `path` is a kind of file that a CLI keeps beside its sessions, and that has no transcript."""
    *directories, name = path.replace(os.sep, "/").rsplit("/", 3)
    if name.endswith(".meta.json") or name in _AUXILIARY_NAMES:
        return True
    return not _AUXILIARY_DIRECTORIES.isdisjoint(directories[-2:])


def is_saved_session(records: list[Any]) -> bool:
    """Return True if `records` are from a session file of Claude Code or Gemini CLI, not from a CLI's stdout stream."""
    return any("sessionId" in as_object(record) for record in records[:20])


def add_subagent_records(path: str, records: list[Any]) -> list[Any]:
    """Return the `records` of Claude Code's session file `path`, with those of its sub-agents merged in by time."""
    directory = path.removesuffix(_JSONL_SUFFIX) + _SUBAGENTS_PATH_COMPONENT
    if not path.endswith(_JSONL_SUFFIX) or not os.path.isdir(directory):
        return records
    record_lists = [records]
    for subagent_path in iter_files(directory):
        data = read_file(subagent_path) if subagent_path.endswith(_JSONL_SUFFIX) else b""
        if data:
            record_lists.append(parse_json_values(data))
    return [record for _, record in merge(*map(_iter_with_timestamps, record_lists), key=itemgetter(0))]


def _iter_with_timestamps(records: list[Any]) -> Iterator[tuple[str, Any]]:
    """Yield each record with the latest ISO 8601 timestamp seen so far, because `heapq.merge` needs sorted keys."""
    timestamp = ""
    for record in records:
        if isinstance(record, dict):
            timestamp = max(timestamp, str(record.get("timestamp") or ""))
        yield timestamp, record


def find_subagent_file(session_path: str, session_records: list[Any], thread_id: str) -> str | None:
    """Return the file of the sub-agent `thread_id` of the Codex or Gemini CLI session in `session_path`."""
    if not session_path or not _THREAD_ID.fullmatch(thread_id):
        return None
    directory = Path(session_path).absolute().parent
    session_id = as_text(as_object(session_records[0]).get("sessionId"))
    if _THREAD_ID.fullmatch(session_id):
        search_globs = [(directory, f"{session_id}/{thread_id}.json*")]
    else:
        search_globs = [(directory, f"rollout-*{thread_id}{_JSONL_SUFFIX}*")]
        if "".join(directory.parts[-3:]).isdigit():  # Codex has a directory for each date, YYYY/MM/DD.
            search_globs.append((directory.parents[2], f"*/*/*/rollout-*{thread_id}{_JSONL_SUFFIX}*"))
    for base_directory, pattern in search_globs:
        for path in sorted(base_directory.glob(pattern)):
            if is_transcript_file(str(path)):
                return str(path)
    return None
