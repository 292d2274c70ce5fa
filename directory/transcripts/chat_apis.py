"""The readers of lists of chat messages from the OpenAI, Anthropic and Cohere APIs.

`OpenAIChat` and its subclasses each understand all three formats. So every tool call is found even if a list mixes the
formats, or the caller names the wrong format. A reader converts each tool call and each model response to a `Step`.
"""

import re

from directory.transcripts.base import TranscriptReader
from directory.transcripts.embedded import is_possible_call_type
from directory.transcripts.records import (
    Record,
    as_list,
    as_object,
    as_text,
    get_mcp_namespace,
)
from directory.transcripts.trace import Step

_INSTRUCTION_ROLES = ("system", "developer")
_TEXT_BLOCK_TYPES = ("text", "output_text", "refusal", "incomplete_text")
_IGNORED_BLOCK_TYPES = (
    *("thinking", "redacted_thinking", "incomplete_thinking", "reasoning", "compaction", "fallback"),
    *("container_upload", "mcp_tool_listing", "tool_addition", "tool_removal"),
)
_FIELD_TYPES = (("content", (str, list)), ("tool_calls", list), ("function_call", dict))
_MESSAGE_KEYS = frozenset({"role", "content", "tool_calls", "function_call", "tool_call_id", "id", "type", "usage"})
# The keys under which other frameworks store tool calls. Ignoring one would let a run pass with unchecked calls.
_UNSUPPORTED_CALL_KEYS = ("parts", "toolCalls", "toolInvocations", "tool_invocations", "functionCall")


def _get_block_type(block: object) -> str:
    block_type = block.get("type") if isinstance(block, dict) else None
    return block_type if isinstance(block_type, str) else ""


def _get_block_text(block: Record) -> str:
    return as_text(block.get("text") or block.get("refusal"))


def _list_block_types(message: Record) -> list[str]:
    return [_get_block_type(block) for block in as_list(message.get("content"))]


class MessageReader(TranscriptReader):
    """The base class of the readers whose messages consist of content blocks."""

    def read_blocks(self, content: object) -> None:
        """Add a step for each block of `content`, the content of an assistant message."""
        blocks = [{"type": "text", "text": content}] if isinstance(content, str) else as_list(content)
        for index, block in enumerate(blocks):
            block_type = _get_block_type(block)
            if block_type in _TEXT_BLOCK_TYPES:
                self.add_response(
                    f"text{index}", _get_block_text(block), block.get("citations") or block.get("annotations")
                )
            elif block_type.endswith("tool_use"):
                self.read_tool_use(block, f"tool{index}")
            elif block_type.endswith("tool_result"):
                self.read_tool_result(block)
            else:
                self.skip_block(index, block)

    def read_tool_use(self, block: Record, id_suffix: str) -> None:
        call_id = block.get("id") or block.get("tool_use_id")
        step = self.add_call(call_id, block.get("name"), block.get("input", block.get("partial_json")), id_suffix)
        if "server_name" in block or "toolset_name" in block:
            toolset_name = as_text(block.get("toolset_name")) or None
            step.tool_namespace = get_mcp_namespace(block.get("server_name")) or toolset_name

    def skip_block(self, index: int, block: object) -> None:
        """Skip the content block at `index`, or reject the transcript if `block` may be a tool call."""
        if not isinstance(block, dict):
            self.add_note("non_object_block", block_index=index)
            self._unattributed_output.append(block)
        elif _get_block_type(block) in _IGNORED_BLOCK_TYPES:
            return
        elif is_possible_call_type(_get_block_type(block)):
            self.reject(f"content[{index}] has an unknown type, and may be a tool call")
        else:
            self.add_note("unknown_block", block_index=index)
        self.reject_calls_in(block, f"content[{index}] has an unknown type, and contains a tool call")

    def read_non_assistant_content(self, content: object) -> None:
        """Read the content of a message that is not the assistant's."""
        for index, block in enumerate(as_list(content)):
            block_type = _get_block_type(block)
            if block_type.endswith("tool_result"):
                self.read_tool_result(block)
            elif block_type.endswith("tool_use"):
                self.read_tool_use(block, f"tool{index}")
            elif block_type not in ("text", "input_text"):
                self.reject_calls_in(block, f"content[{index}] contains a tool call, outside an assistant's message")

    def read_tool_result(self, block: Record) -> Step | None:
        """Attach the `tool_result` block `block` to its call, and return that call."""
        output = block.get("content")
        if isinstance(output, str):
            return self.complete_call(block.get("tool_use_id"), output, failed=block.get("is_error") is True)
        texts = [
            as_text(output_block.get("text"))
            for output_block in as_list(output)
            if _get_block_type(output_block) == "text"
        ]
        if texts:
            self._unattributed_output.extend(
                output_block
                for output_block in as_list(output)
                if _get_block_type(output_block) not in ("text", "image")
            )
            output = "\n".join(texts)
        failed = block.get("is_error") is True or _get_block_type(output).endswith("_error")
        return self.complete_call(block.get("tool_use_id"), output, failed=failed)


class OpenAIChat(MessageReader):
    """A reader of OpenAI Chat Completions messages and responses."""

    name = "openai-chat"

    def __init__(self) -> None:
        super().__init__()
        self._function_call_id: str | None = None

    @classmethod
    def can_parse(cls, record: Record) -> bool:
        return record.get("role") == "tool" or any(key in record for key in ("tool_calls", "function_call", "choices"))

    def read_record(self, record: Record) -> bool:
        self.read_totals(record)
        if "role" in record and not record.get("choices"):
            self.read_message(record)
            if record["role"] == "assistant":
                self.last_response = [record]
            return True
        # A complete API response nests its message under `choices[].message` or `message`.
        containers = [as_object(choice) for choice in as_list(record.get("choices"))] or [record]
        messages = [as_object(container.get("message")) for container in containers]
        for message in messages:
            self.read_message(message)
        self.last_response = containers + messages
        return True

    def read_message(self, message: Record) -> None:
        role = message.get("role")
        unsupported_keys = []
        if not message.keys() <= _MESSAGE_KEYS:
            unsupported_keys = [key for key in _UNSUPPORTED_CALL_KEYS if message.get(key)]
        if unsupported_keys:
            self.reject(f"`{unsupported_keys[0]}` belongs to an unsupported transcript format; convert it to trace v1")
        elif role == "assistant":
            self.read_assistant_message(message)
        elif message.get("tool_calls") or message.get("function_call"):
            self.reject("the message has tool calls, but its `role` is not assistant")
        elif role == "user" or role in _INSTRUCTION_ROLES:
            self.read_non_assistant_content(message.get("content"))
        elif role == "tool":
            self.complete_call(message.get("tool_call_id"), self.extract_tool_output(message.get("content")))
        elif role == "function":
            self.complete_call(self._function_call_id, message.get("content"))
        else:
            self.reject("`role` should be system, developer, user, assistant, tool or function")

    def read_assistant_message(self, message: Record) -> None:
        for key, expected_types in _FIELD_TYPES:
            if message.get(key) and not isinstance(message[key], expected_types):
                self.reject(f"`{key}` has the wrong type")
        self.add_response("plan", message.get("tool_plan"))
        self.read_content(message)
        if not message.keys() <= _MESSAGE_KEYS:
            self.read_other_keys(message)
        for index, call in enumerate(as_list(message.get("tool_calls"))):
            if isinstance(call, dict):
                self.read_call(call, f"tool{index}")
            else:
                self.add_note("non_object_tool_call", tool_call_index=index)
                # Reject a value that may be a call: one that was JSON-encoded twice, or written as `name(arguments)`.
                if re.search(r"[{(]", str(call)):
                    self.reject(f"tool_calls[{index}] should be an object")
        function_call = message.get("function_call")
        if isinstance(function_call, dict):
            self._function_call_id = self.read_call({"function": function_call}, "function").step_id

    def read_other_keys(self, message: Record) -> None:
        """Read the keys of `message` that OpenAI's format does not define."""
        self.read_blocks(message.get("incomplete_content"))
        # Search the unknown keys only if `message` has no tool calls in a standard key. An agent framework may keep a
        # copy of the standard calls under a custom key.
        if not message.get("tool_calls") and not AnthropicMessages.can_parse(message):
            other_values = [
                value for key, value in message.items() if key not in (*_MESSAGE_KEYS, "incomplete_content")
            ]
            self.reject_calls_in(other_values, "the message contains a tool call under an unknown key")

    def read_content(self, message: Record) -> None:
        content = message.get("content") or message.get("refusal") or as_object(message.get("audio")).get("transcript")
        citations = list(as_list(message.get("citations") or message.get("annotations")))
        if AnthropicMessages.can_parse(message):
            self.read_blocks(message["content"])
            return
        if isinstance(content, list):
            texts = []
            for index, block in enumerate(content):
                if _get_block_type(block) in _TEXT_BLOCK_TYPES:
                    texts.append(_get_block_text(block))
                    citations += as_list(block.get("citations") or block.get("annotations"))
                else:
                    self.skip_block(index, block)
            content = "\n".join(filter(str.strip, texts))
        self.add_response("response", content, citations)

    def read_call(self, call: Record, id_suffix: str) -> Step:
        custom_call = as_object(call.get("custom"))
        if custom_call:
            return self.add_call(
                call.get("id"), custom_call.get("name"), {"input": custom_call.get("input")}, id_suffix
            )
        function = as_object(call.get("function"))
        arguments = function.get("arguments", call.get("arguments", call.get("args")))
        return self.add_call(call.get("id"), function.get("name") or call.get("name"), arguments, id_suffix)

    def extract_tool_output(self, content: object) -> object:
        """Return the output in `content`, the content of a `tool` message."""
        return content


class AnthropicMessages(OpenAIChat):
    """A reader of Anthropic Messages API messages."""

    name = "anthropic-messages"

    @classmethod
    def can_parse(cls, record: Record) -> bool:
        return any(block_type.endswith(("tool_use", "tool_result")) for block_type in _list_block_types(record))

    def read_content(self, message: Record) -> None:
        self.read_blocks(message.get("content"))

    def read_tool_result(self, block: Record) -> Step | None:
        step = super().read_tool_result(block)
        if step and block.get("is_error") is True:
            step.error = step.output if isinstance(step.output, str) else "tool error"
        return step


class CohereChat(OpenAIChat):
    """A reader of Cohere Chat v2 messages."""

    name = "cohere-chat"

    @classmethod
    def can_parse(cls, record: Record) -> bool:
        role = record.get("role")
        has_citations = role == "assistant" and "citations" in record
        return "tool_plan" in record or has_citations or (role == "tool" and "document" in _list_block_types(record))

    def extract_tool_output(self, content: object) -> object:
        documents = []
        other_blocks = []
        for index, block in enumerate(as_list(content)):
            is_document = _get_block_type(block) == "document"
            document_data = as_object(block.get("document")).get("data") if is_document else None
            if isinstance(document_data, str):
                documents.append(document_data)
                continue
            issue_type = "document_block_missing_data" if is_document else "unrecognized_tool_content_block"
            self.add_note(issue_type, block_index=index)
            other_blocks.append(block)
        if not documents:
            return content
        self._unattributed_output.extend(other_blocks)
        return "\n".join(documents)
