"""Assembling a resolved profile's prompt, and computing its digest (a hash of the prompt and the settings)."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from directory.profile.encoded_text import EncodedText
from directory.profile.errors import ParseError
from directory.profile.inheritance import Settings
from directory.profile.segments import BLANK_LINE, PromptSegment
from directory.profile.size_limits import MAX_PROMPT_BYTES

_SHARED_SEPARATORS = {separator: EncodedText(separator) for separator in (BLANK_LINE, "\n")}


class SegmentSpan(NamedTuple):
    """The offsets, in code points, of one `PromptSegment` in the assembled prompt."""

    kind: str
    """One of "profile", "fragment" (an included prompt file) and "mode" (the leading `ask` or `agent` prompt)."""
    id: str
    start: int
    end: int
    action: str | None = None
    """The action under a profile's `sections` key that inserted the segment: "replace" or "append"."""
    section: str | None = None
    """The name of the section that `action` applies to."""


class Prompt(NamedTuple):
    chunks: list[EncodedText]
    """The chunks of the text. Other prompts share these objects, so no text is copied until they are joined."""
    spans: list[SegmentSpan]

    @property
    def utf8(self) -> bytes:
        return b"".join([chunk.utf8 for chunk in self.chunks])

    @property
    def is_blank(self) -> bool:
        """Whether the prompt is only white space, ignoring a leading segment of the kind "mode"."""
        has_preamble = bool(self.spans) and self.spans[0].kind == "mode"
        chunks = self.chunks[1:] if has_preamble else self.chunks
        return all(not chunk or chunk.utf8.isspace() for chunk in chunks)

    def __str__(self) -> str:
        return self.utf8.decode()


def assemble_prompt(segments: Iterable[PromptSegment], variables: Mapping[str, str]) -> Prompt:
    """Join `segments` and substitute `variables`. Raise `ParseError` if the result exceeds `MAX_PROMPT_BYTES`."""
    encoded_variables = {name: EncodedText(value) for name, value in variables.items()}
    chunks: list[EncodedText] = []
    spans: list[SegmentSpan] = []
    end = 0
    size_bytes = 0
    for kind, id, text, separator, action, section in segments:
        if chunks:
            chunks.append(_SHARED_SEPARATORS.get(separator) or EncodedText(separator))
            end += len(separator)
            size_bytes += len(separator)
        start = end
        segment_chunks = (
            text.substitute_variables(encoded_variables) if encoded_variables and kind != "mode" else [text]
        )
        for chunk in segment_chunks:
            chunks.append(chunk)
            end += chunk.length
            size_bytes += len(chunk.utf8)
        if size_bytes > MAX_PROMPT_BYTES:
            message = "the resolved prompt is over the limit of 4 MiB; shorten a part or a variable"
            raise ParseError("over-limit", message)
        spans.append(SegmentSpan(kind, id, start, end, action, section))
    return Prompt(chunks, spans)


def compute_digest(prompt: Prompt, settings: Settings) -> str:
    """Return a SHA-256 hash of `prompt` and `settings`, independent of the files that they come from."""
    # These keys are a stored format: changing one changes every digest, so they are not derived from field names.
    hashed_values: dict[str, object] = {
        "model": settings.model,
        "reasoning_effort": settings.reasoning_effort,
        "harness": settings.harness,
        "skills": settings.skills,
        "tools": settings.tools,
        "disallowed_tools": settings.disallowed_tools,
        "functions": settings.functions,
        "variables": settings.variables,
        # Serialized separately, because `sort_keys` below would discard the order of nested keys.
        "extra": {key: json.dumps(value) for key, value in settings.extra.items()},
        "include": None,
        "origins": None,
        "policies": [rules for _, rules in settings.policies],
    }
    # These keys are hashed only when set, so that a profile without them has the same digest as in earlier versions.
    if settings.functions_policy is not None:
        hashed_values["functions_policy"] = settings.functions_policy
    if settings.skills_index is not None:
        hashed_values["skills_index"] = settings.skills_index
    if settings.required_variables:
        hashed_values["required_variables"] = sorted(settings.required_variables)
    hasher = hashlib.sha256(json.dumps(hashed_values, sort_keys=True).encode())
    hasher.update(prompt.utf8)
    return hasher.hexdigest()
