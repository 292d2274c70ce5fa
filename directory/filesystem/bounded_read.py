"""Reading a whole file, up to a size limit."""

from typing import BinaryIO


def read_bounded(stream: BinaryIO, max_bytes: int, size_hint: int) -> bytes:
    """Return the rest of `stream`, but at most `max_bytes + 1` bytes, so that the caller can reject a larger file.

    `size_hint` is the file's size from `stat`, and avoids allocating `max_bytes` for a small file. It is only a hint,
    because the file may have grown or been replaced since.
    """
    data = stream.read(min(size_hint, max_bytes) + 1)
    if size_hint < len(data) <= max_bytes:
        data += stream.read(max_bytes + 1 - len(data))
    return data
