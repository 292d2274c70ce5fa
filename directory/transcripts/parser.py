"""Detects the format of a transcript (a run's log in a vendor's format) and converts it to a vendor-neutral `Trace`.

A record is one line or list item of a transcript. An envelope is a JSON object that contains the list of records, such
as an API request. For a live stream, call `create_reader("claude")` and `feed` it one parsed line at a time.
"""

from collections.abc import Callable
from typing import Any

from directory.errors import InvalidInputError
from directory.transcripts.base import TranscriptReader
from directory.transcripts.chat_apis import AnthropicMessages, CohereChat, OpenAIChat
from directory.transcripts.claude import ClaudeStream
from directory.transcripts.cli_streams import CodexStream, CopilotStream, GeminiStream, OpenCodeStream
from directory.transcripts.codex_session import CodexSession
from directory.transcripts.embedded import has_embedded_call
from directory.transcripts.gemini_session import GeminiSession
from directory.transcripts.genai_spans import GenAISpans
from directory.transcripts.openai_responses import OpenAIResponses
from directory.transcripts.records import Record, as_list, as_object
from directory.transcripts.trace import Trace, parse_trace

_ReaderClasses = tuple[type[TranscriptReader], ...]

SubagentLoader = Callable[[str], list[Any] | None]
"""Given a sub-agent's thread id, returns its records, or None if its file is missing."""

# "trace" is trace v1, the JSON form of a `Trace`. "arh" is an alias, after the agent-reliability-harness package, which
# defined that format.
_TRACE_FORMATS = ("auto", "trace", "arh")
_CLI_READERS: _ReaderClasses = (ClaudeStream, CodexStream, OpenCodeStream, GeminiStream, CopilotStream)
_FILE_READERS: _ReaderClasses = (CodexSession, GeminiSession, GenAISpans)
_SESSION_READERS_BY_CLI: dict[str, type[TranscriptReader]] = {"codex": CodexSession, "gemini": GeminiSession}
# These formats extend the chat formats, so they are detected first.
_EXTENDED_CHAT_READERS: _ReaderClasses = (OpenAIResponses, CohereChat)
_CHAT_READERS: _ReaderClasses = (OpenAIChat, AnthropicMessages)
READERS = {reader.name: reader for reader in _CHAT_READERS + _EXTENDED_CHAT_READERS + _CLI_READERS + _FILE_READERS}
"""The transcript formats other than `trace`, by name.

The option `--from` takes these names. So does a harness definition, which describes how to run an agent CLI.
"""

# Request keys that may contain tool definitions or metadata, which resemble tool calls.
_IGNORED_ENVELOPE_KEYS = ("metadata", "tools", "tool_choice", "function_call")


def check_transcript_format(format_name: str) -> None:
    """Raise `InvalidInputError` unless `format_name` names a transcript format."""
    if format_name not in READERS and format_name not in _TRACE_FORMATS:
        raise InvalidInputError(
            f"Unknown transcript format {format_name!r}.", hint=f"use one of trace, {', '.join(READERS)}."
        )


def create_reader(format_name: str) -> TranscriptReader:
    """Return a new incremental reader for the transcript format `format_name`."""
    if format_name not in READERS:
        detail = f"Transcript format {format_name!r} cannot be read line by line."
        raise InvalidInputError(detail, hint=f"use one of {', '.join(READERS)}.")
    return READERS[format_name]()


def parse_transcript(
    document: object, default_id: str, format_name: str = "auto", load_subagent: SubagentLoader | None = None
) -> Trace:
    """Convert the parsed JSON `document` to a trace, whose id is `default_id` unless the document sets one."""
    envelope = as_object(document)
    records = _list_records(document)
    if format_name in _TRACE_FORMATS:
        if isinstance(envelope.get("steps"), list) or ("steps" in envelope and "messages" not in envelope):
            return parse_trace(document)
        if records and all("step_id" in as_object(record) for record in records):
            metadata = {"trace_id": default_id, "agent_name": "agent", "workflow": "steps-import"}
            return parse_trace({**metadata, "steps": records})
        if format_name != "auto":
            return parse_trace(document)
        format_name = _detect_format([record for record in records if isinstance(record, dict)])
    session_reader = _SESSION_READERS_BY_CLI.get(format_name)
    if session_reader and records and session_reader.can_parse(as_object(records[0])):
        format_name = session_reader.name
    reader = create_reader(format_name)
    _feed_records(reader, records)
    if load_subagent and reader.unread_subagents:
        _merge_subagents(reader, load_subagent, frozenset())
    if "messages" in envelope or _is_responses_request(envelope):
        _read_envelope(reader, envelope)
    trace_id = envelope.get("trace_id") or default_id
    return reader.build_trace(trace_id, envelope.get("agent_name") or "", envelope.get("workflow") or "")


def _feed_records(reader: TranscriptReader, records: list[Any]) -> None:
    for record in records:
        if reader.feed(record) or not isinstance(record, dict):
            continue
        for other_reader_class in READERS.values():
            if other_reader_class.can_parse(record):
                detail = f"The transcript is read as {reader.name}, but has records of {other_reader_class.name}."
                raise InvalidInputError(detail, hint="split the file.")
    if reader.is_truncated:
        reader.reject("the stream is truncated before the run's end, so later tool calls cannot be checked")


def _merge_subagents(reader: TranscriptReader, load_subagent: SubagentLoader, inherited_ids: frozenset[str]) -> None:
    """Merge each sub-agent of `reader` whose file exists, recursively.

    Skip the thread ids in `inherited_ids`: an ancestor thread started those sub-agents, and merges them itself.
    """
    for thread_id in inherited_ids.intersection(reader.unread_subagents):
        reader.merged_subagent_calls.append(reader.unread_subagents.pop(thread_id))
    inherited_ids = inherited_ids.union(reader.unread_subagents)
    for thread_id in list(reader.unread_subagents):
        records = load_subagent(thread_id)
        if records:
            subagent_reader = create_reader(reader.name)
            _feed_records(subagent_reader, records)
            _merge_subagents(subagent_reader, load_subagent, inherited_ids)
            reader.merge_subagent(thread_id, subagent_reader.build_trace(thread_id))


def _list_records(document: object) -> list[Any]:
    if isinstance(document, list):
        return document
    envelope = as_object(document)
    if isinstance(envelope.get("messages"), list) and not GeminiSession.can_parse(envelope):
        return [*envelope["messages"], *_get_responses(envelope)]
    if _is_responses_request(envelope):
        return [*envelope["input"], *_get_responses(envelope)]
    return [document]


def _get_responses(envelope: Record) -> list[Record]:
    """Return the API response that is logged in `envelope` with the request's messages, if any."""
    if as_list(envelope.get("choices")):
        return [{"choices": envelope["choices"]}]
    if _is_responses_request(envelope) and isinstance(envelope.get("output"), list):
        return [{"object": "response", "output": envelope["output"]}]
    return []


def _read_envelope(reader: TranscriptReader, envelope: Record) -> None:
    """Read the keys of `envelope` other than its list of messages."""
    reader.read_totals(envelope)
    reader.last_response.append(envelope)
    handled_keys = {"messages" if "messages" in envelope else "input", *_IGNORED_ENVELOPE_KEYS}
    for response in _get_responses(envelope):
        handled_keys.update(response)
    for key in envelope.keys() - handled_keys:
        if has_embedded_call(envelope[key]):
            detail = "A top-level key other than the message list contains a tool call."
            raise InvalidInputError(detail, hint="move that call into the messages.")


def _is_responses_request(envelope: Record) -> bool:
    return isinstance(envelope.get("input"), list) and "type" not in envelope


def _detect_format(records: list[Record]) -> str:
    for reader_class in _FILE_READERS:
        if records and reader_class.can_parse(records[0]):
            return reader_class.name
    for reader_classes in (_CLI_READERS, _FILE_READERS, _EXTENDED_CHAT_READERS, _CHAT_READERS):
        for record in records:
            for reader_class in reader_classes:
                if reader_class.can_parse(record):
                    return reader_class.name
    if any("role" in record or "role" in as_object(record.get("message")) for record in records):
        return OpenAIChat.name
    raise InvalidInputError(
        "Unknown transcript format: the input has no `steps`, no messages with a `role`, and no agent CLI events.",
        hint=f"the supported formats are trace, {', '.join(READERS)}.",
    )
