"""Comparing files whose line endings git may have converted."""


def normalize_line_endings(data: bytes) -> bytes:
    """Replace each CRLF in `data` with LF, unless `data` contains a NUL byte, which git treats as binary."""
    if b"\r" in data and b"\0" not in data:
        return data.replace(b"\r\n", b"\n")
    return data
