"""A task's attachments. Each is copied into the run directory, so that the stored run has the agent's exact input."""

from collections.abc import Sequence
from pathlib import Path

from directory.errors import LimitError, RunRejectedError
from directory.models.runs import Attachment

MAX_TOTAL_ATTACHMENT_BYTES = 32 * 2**20
MAX_INLINE_BYTES = 256 * 2**10
_MAX_NAME_BYTES = 255


def validate_attachments(attachments: Sequence[Attachment]) -> None:
    """Raise an error unless `attachments` have distinct plain file names and fit in `MAX_TOTAL_ATTACHMENT_BYTES`."""
    seen_names = set()
    for attachment in attachments:
        name = attachment.name
        if not _is_plain_file_name(name):
            raise RunRejectedError(
                f"the attachment name {name!r} is not a plain file name.", hint="omit the directory part."
            )
        if name in seen_names:
            raise RunRejectedError(f"two attachments have the same name, {name!r}.", hint="rename one.")
        seen_names.add(name)
    total_bytes = sum(len(attachment.content) for attachment in attachments)
    if total_bytes > MAX_TOTAL_ATTACHMENT_BYTES:
        raise LimitError(
            f"the attachments total {total_bytes} bytes, which is over the limit of "
            f"{MAX_TOTAL_ATTACHMENT_BYTES >> 20} MiB.",
            hint="attach fewer or smaller files.",
        )


def decode_attachment(attachment: Attachment) -> str | None:
    """Return the content of `attachment` as text, or None if it is binary."""
    try:
        text = attachment.content.decode("utf-8-sig")
    except UnicodeDecodeError:
        return None
    return None if "\0" in text else text


def format_attachment(location: str, text: str | None) -> str:
    """Return the prompt text for the attachment at `location`, including `text` unless it is None."""
    if text is None:
        return f"Attached file: {location}"
    return f"Attached file: {location}\n<attachment>\n{text}\n</attachment>"


def append_attachments(task: str, attachments: Sequence[Attachment], attachments_directory: Path) -> str:
    """Return `task` followed by the path that each attachment has in `attachments_directory`.

    The content of a text file of up to `MAX_INLINE_BYTES` is also included, so that an agent with no tools can read it.
    """
    segments = [task]
    for attachment in attachments:
        text = decode_attachment(attachment) if len(attachment.content) <= MAX_INLINE_BYTES else None
        segments.append(format_attachment(str(attachments_directory / attachment.name), text))
    return "\n\n".join(segments)


def _is_plain_file_name(name: str) -> bool:
    if name in ("", ".", "..") or "/" in name:
        return False
    return name.isprintable() and len(name.encode()) <= _MAX_NAME_BYTES
