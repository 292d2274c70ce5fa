"""The unit from which a prompt is assembled."""

from typing import NamedTuple

from directory.profile.encoded_text import EncodedText

BLANK_LINE = "\n\n"


class PromptSegment(NamedTuple):
    """The text that one file contributes to a prompt.

    `text` is the whole body of the file, unless an edit under `sections` or a `{{> name}}` line has split that body.
    """

    kind: str
    """One of "profile", "fragment" (an included prompt) and "mode" (the leading `ask` or `agent` prompt)."""
    id: str
    text: EncodedText
    separator: str = BLANK_LINE
    """The white space between the previous segment and this one."""
    action: str | None = None
    """The action under a profile's `sections` key that inserted this segment: "replace" or "append"."""
    section: str | None = None
    """The name of the section that `action` applies to."""
