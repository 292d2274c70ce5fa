"""The editor's preview of a prompt: each segment with its origin, its substituted variables and its HTML.

A segment is the text that one profile or system prompt contributes to the resolved prompt.
"""

import re
from collections.abc import Iterator, Mapping
from functools import cache
from itertools import pairwise
from typing import TYPE_CHECKING

from directory.editor.sections import list_segment_outlines
from directory.models.editor import PreviewSegment, TextSpan
from directory.profile.encoded_text import PLACEHOLDER
from directory.profile.inheritance import Settings
from directory.profile.resolver import ResolvedProfile
from directory.profile.segments import PromptSegment

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.rules_core import StateCore

_MAX_INLINE_NESTING = 5
"""The `maxNesting` of the inline parser, which scans each `[` once per nesting level.

Brackets that are nested deeper render as text. The block parser keeps its default, because it drops deeper blocks.
"""

_VARIABLE_NAME_PATTERN = re.compile(r" *[\w-]+ *")


def build_preview_segment(segment: PromptSegment, include_html: bool, is_local: bool = False) -> PreviewSegment:
    """Build the preview of a system prompt that is not part of a profile. Variables are not substituted."""
    return _build_segment(segment, [TextSpan(text=str(segment.text))], include_html, is_local)


def build_profile_segments(resolved: ResolvedProfile, include_html: bool) -> Iterator[PreviewSegment]:
    """Yield the preview of each segment of `resolved`, the unsaved profile that is being edited."""
    for segment, outline in zip(resolved.segments, list_segment_outlines(resolved), strict=True):
        text = str(segment.text)
        spans: list[TextSpan] = []
        for start, end in pairwise(dict.fromkeys([0, *outline.controls_by_offset, len(text)])):
            first_span, *other_spans = _split_at_variables(text[start:end], resolved.settings)
            if start in outline.controls_by_offset:
                first_span = first_span.model_copy(update=outline.controls_by_offset[start]._asdict())
            spans += [first_span, *other_spans]
        yield _build_segment(segment, spans, include_html, outline.is_local)


def _build_segment(segment: PromptSegment, spans: list[TextSpan], include_html: bool, is_local: bool) -> PreviewSegment:
    fields = {"kind": segment.kind, "id": segment.id, "action": segment.action, "section": segment.section}
    html = _render_spans(spans) if include_html else None
    return PreviewSegment.model_validate(fields | {"phrases": spans, "html": html, "local": is_local})


def _split_at_variables(text: str, settings: Settings) -> Iterator[TextSpan]:
    """Split `text` into spans of plain text and spans of `{{variable}}` placeholders, substituting known values."""
    variables = settings.variables
    start_offset = 0
    for placeholder in PLACEHOLDER.finditer(text):
        variable_name = placeholder[1]
        is_required = variable_name in settings.required_variables
        is_declared = is_required or variable_name in variables
        # `style={{margin: 0}}` and `${{ secrets }}` are code, and not placeholders.
        is_code = not _VARIABLE_NAME_PATTERN.fullmatch(variable_name) or text.endswith("$", 0, placeholder.start())
        if is_declared or not is_code:
            yield TextSpan(text=text[start_offset : placeholder.start()])
            value = variables.get(variable_name, placeholder[0])
            yield TextSpan(text=value, variable=variable_name, missing=not is_declared, required=is_required)
            start_offset = placeholder.end()
    yield TextSpan(text=text[start_offset:])


def _render_spans(spans: list[TextSpan]) -> str:
    """Render `spans` as HTML, in which a heading has the `section` or `locked_by` of its span as a data attribute."""
    attributes_by_line = {}
    line_index = 0
    for span in spans:
        if span.section:
            attributes_by_line[line_index] = {"data-section": span.section}
        elif span.locked_by:
            attributes_by_line[line_index] = {"data-locked-by": span.locked_by}
        line_index += span.text.count("\n")
    return render_markdown("".join(span.text for span in spans), attributes_by_line)


def render_markdown(text: str, heading_attributes: Mapping[int, dict[str, str]] | None = None) -> str:
    """Render the Markdown `text` as HTML. Raw HTML is escaped, and an image becomes a link.

    `heading_attributes` maps the 0-based line of a heading to attributes for its element.
    """
    markdown = _create_markdown_parser()
    tokens = markdown.parse(text)
    for token in tokens:
        # Tables use `style` for alignment, but a strict Content-Security-Policy blocks inline styles.
        token.attrs.pop("style", None)
        if heading_attributes and token.type == "heading_open" and token.map:
            token.attrs.update(heading_attributes.get(token.map[0], {}))
        for child in token.children or ():
            if child.type == "link_open":
                child.attrs |= {"target": "_blank", "rel": "noopener noreferrer"}
    return str(markdown.renderer.render(tokens, markdown.options, {}))


@cache
def _create_markdown_parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    inline_parser = MarkdownIt("js-default", {"maxNesting": _MAX_INLINE_NESTING}).disable("image")

    def parse_inline(state: "StateCore") -> None:
        for token in state.tokens:
            if token.type == "inline":
                token.children = inline_parser.inline.parse(token.content, inline_parser, state.env, [])

    markdown = MarkdownIt("js-default")
    markdown.core.ruler.at("inline", parse_inline)
    return markdown
