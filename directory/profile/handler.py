"""The profile parser as a python-frontmatter handler."""

from typing import Any

from frontmatter.default_handlers import BaseHandler

from directory.profile.field_parsers import ListEdit
from directory.profile.frontmatter.delimiters import OPENING_DELIMITER, decode_file, locate_frontmatter
from directory.profile.frontmatter.yaml_writer import to_yaml
from directory.profile.parser import parse_profile


class ProfileHandler(BaseHandler):
    """Makes `frontmatter.load(path, handler=ProfileHandler())` parse a profile as Agent Directory does.

    The metadata contains the file's own values as JSON, with profile fields under their canonical keys. Nothing is
    inherited and no warning is reported, so use the `Directory` class to get a resolved prompt. An invalid file raises
    `ParseError`.
    """

    FM_BOUNDARY = OPENING_DELIMITER
    START_DELIMITER = "---"
    END_DELIMITER = "---"

    def split(self, text: str) -> tuple[str, str]:
        """Return the frontmatter of `text`, without its delimiters, and the body."""
        decode_file(text.encode(errors="replace"))  # Called only to enforce the file size limit.
        span = locate_frontmatter(text)
        return text[span.start : span.end], text[span.body_offset :]

    def load(self, fm: str) -> dict[str, Any]:
        """Parse the frontmatter `fm` into metadata."""
        line_end = "" if fm.endswith(("\n", "\r")) else "\n"
        document = parse_profile(f"---\n{fm}{line_end}---\n")
        fields = {key: _convert_field(value) for key, value in document.values.items()}
        return fields | document.extra

    def export(self, metadata: dict[str, object], **kwargs: object) -> str:
        """Serialize `metadata`, whose values must be JSON values, with one line for each key."""
        return "\n".join(f"{to_yaml(key)}: {to_yaml(value)}" for key, value in metadata.items())


def _convert_field(value: Any) -> Any:
    """Convert the `value` of a profile field to JSON."""
    if isinstance(value, ListEdit):
        return {"add": list(value.add), "remove": list(value.remove)}
    return list(value) if isinstance(value, tuple) else value
