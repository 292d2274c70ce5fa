"""A prompt before its variables are substituted.

The server renders a `PromptTemplate` for each request. The client caches templates on disk as a fallback, and renders
them with this same code, so the server and the client produce the same prompt.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

from directory.errors import InheritanceError, InvalidInputError, LimitError
from directory.models.base import OmitIfEmpty, WireModel
from directory.profile.encoded_text import EncodedText
from directory.profile.errors import ParseError
from directory.profile.prompt import Prompt, assemble_prompt
from directory.profile.segments import BLANK_LINE, PromptSegment
from directory.text.formatting import format_name_list, quote_for_message


class TemplatePart(WireModel):
    """One segment of a prompt: the text that a profile, a fragment or a mode preamble contributes."""

    kind: str
    id: str
    text: str
    separator: str = BLANK_LINE


class TemplateBody(WireModel):
    """A prompt before its variables are substituted. `variables` has their default values."""

    id: str
    parts: list[TemplatePart]
    variables: dict[str, str]
    required_variables: OmitIfEmpty[tuple[str, ...]] = ()


class PromptTemplate(NamedTuple):
    """The prompt segments of the profile `id`, and the default values of its variables.

    If a mode (`ask` or `agent`) was requested, the first segment is its mode preamble: the prompt file with that id.
    """

    id: str
    segments: Sequence[PromptSegment]
    defaults: Mapping[str, str]
    required_variables: tuple[str, ...] = ()

    def render(self, variables: Mapping[str, str] | None) -> Prompt:
        """Join the segments and replace each placeholder in one pass. `variables` overrides `defaults`.

        The placeholder of a required variable that has no value is left unchanged.
        """
        for name, value in (variables or {}).items():
            if name not in self.defaults and name not in self.required_variables:
                declared_names = (
                    ", ".join(map(quote_for_message, [*self.required_variables, *self.defaults][:20])) or "none"
                )
                detail = f'"{self.id}" has no variable {quote_for_message(name)}.'
                raise InvalidInputError(detail, hint=f"use a declared variable: {declared_names}.")
            validate_utf8(value)
        try:
            return assemble_prompt(self.segments, {**self.defaults, **variables} if variables else self.defaults)
        except ParseError as error:
            raise LimitError(f'"{self.id}": {error.message}.') from None

    def render_system_prompt(self, variables: Mapping[str, str] | None) -> Prompt:
        """Render the prompt, or raise a `DirectoryError` if a required variable has no value or the result is blank."""
        prompt = self.render(variables)
        missing_names = [name for name in self.required_variables if name not in (variables or ())]
        if missing_names:
            quoted_names = format_name_list([quote_for_message(name) for name in missing_names])
            noun = "variable" if len(missing_names) == 1 else "variables"
            raise InvalidInputError(
                f'"{self.id}" has no value for the required {noun} {quoted_names}.',
                hint="pass a value with the request, or use a child profile that sets it under variables.",
                details={"id": self.id, "missing_variables": missing_names},
            )
        if prompt.is_blank:
            raise InheritanceError(
                f'"{self.id}" has an empty prompt.', hint="give it a body, an extends or an include."
            )
        return prompt

    def dump_json(self) -> bytes:
        """Serialize the template as the body of an HTTP response."""
        serialized_segments = [
            TemplatePart(kind=segment.kind, id=segment.id, text=str(segment.text), separator=segment.separator)
            for segment in self.segments
        ]
        response_body = TemplateBody(
            id=self.id,
            parts=serialized_segments,
            variables=dict(self.defaults),
            required_variables=self.required_variables,
        )
        return response_body.model_dump_json(exclude_defaults=True).encode()

    @classmethod
    def parse_json(cls, data: bytes) -> Self:
        """Parse the output of `dump_json`. Raises `ValueError` for anything else."""
        response_body = TemplateBody.model_validate_json(data)
        segments = [
            PromptSegment(segment.kind, segment.id, EncodedText(segment.text), segment.separator)
            for segment in response_body.parts
        ]
        return cls(response_body.id, segments, response_body.variables, response_body.required_variables)


def encode_utf8(text: str) -> bytes:
    """Encode `text` as UTF-8, or raise `InvalidInputError` with the line of its first lone surrogate."""
    try:
        return text.encode()
    except UnicodeEncodeError as error:
        line = text.count("\n", 0, error.start) + 1
        raise InvalidInputError(
            f"line {line}: the text is not UTF-8.", hint="save it again with that encoding."
        ) from None


def validate_utf8(text: str) -> None:
    """Raise `InvalidInputError` if `text` has a lone surrogate, which cannot be encoded."""
    encode_utf8(text)
