"""Finds API keys and tokens in text. Examples and placeholders, which are common in prompts, are ignored."""

import codecs
import re
from collections.abc import Iterator
from string import ascii_letters, digits, printable
from typing import NamedTuple

_PATTERNS_BY_KIND = {
    "an Anthropic API key": rb"sk-ant-[\w-]{32,}",
    "an API key": rb"sk-(?:(?:proj|svcacct|admin|or-v1)-[\w-]{40,}|[A-Za-z0-9]{32,})",
    "a GitHub token": rb"gh[pousr]_[A-Za-z0-9]{36,}|github_pat_\w{60,}",
    "a GitLab token": rb"glpat-[\w-]{20,}",
    "an AWS access key": rb"(?:AKIA|ASIA)[A-Z2-7]{16}\b",
    "a Google API key": rb"AIza[\w-]{35}",
    "a Slack token": rb"xox[abprs]-[0-9]+-[\w-]{20,}",
    "a Stripe key": rb"[sr]k_live_[A-Za-z0-9]{24,}",
    "a Hugging Face token": rb"hf_[A-Za-z0-9]{34,}",
    "an npm token": rb"npm_[A-Za-z0-9]{36,}",
    "a PyPI token": rb"pypi-AgE[\w-]{50,}",
    "an xAI API key": rb"xai-[A-Za-z0-9]{60,}",
    "a Groq API key": rb"gsk_[A-Za-z0-9]{48,}",
    "a DigitalOcean token": rb"do[opr]_v1_[a-f0-9]{64}",
    "a Google OAuth client secret": rb"GOCSPX-[\w-]{28}",
    "a Linear API key": rb"lin_api_[A-Za-z0-9]{40}",
    "an Agent Directory token": rb"adt_[a-f0-9]{64}",
}
# A token starts a word. In a quoted YAML or TOML string, or in a URL, it may also follow an escape such as \n or %3D.
_WORD_START = rb"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=%[0-9A-Fa-f]{2}))"
_KNOWN_TOKEN = re.compile(
    _WORD_START + rb"(?:%s)" % b"|".join(b"(%s)" % pattern for pattern in _PATTERNS_BY_KIND.values())
)
_SECRET_NAME_PREFIX = re.compile(
    rb"""(?i)(?:(?:api|access|secret)[_ -]?key|token|secret|password)["'`]? ?[:=] ?["'`]?\Z|Bearer \Z"""
)
# Matches a word with at least three digits, a letter, and 20 consecutive letters or digits.
_RANDOM_TOKEN = re.compile(rb"(?=(?:\D*\d){3})(?=.*[A-Za-z]).*[A-Za-z0-9]{20}")
_PLACEHOLDER = re.compile(rb"(?i)example|your|placeholder|dummy|redacted|123456|abcdef|\AeyJ|(.)\1{5}")
_PRIVATE_KEY = re.compile(rb"PRIVATE KEY(?: BLOCK)?-----((?:(?:\s|\\[rn])+[+-]?[A-Za-z0-9+/=]{40,})+)")

# This table maps each character that a token may contain to `x`, and any other byte to a space. Searching the result
# for long runs of `x` is many times faster than trying each pattern at each byte.
_TOKEN_CHARACTER_MASK = bytes(ord("x" if chr(byte) in f"{ascii_letters}{digits}_-" else " ") for byte in range(256))
_SHORTEST_MASKED_TOKEN = b"x" * 20

# The little-endian BOM of UTF-32 starts with that of UTF-16, so UTF-32 must be tested first.
_BOMS_BY_ENCODING = {
    "utf-32": (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE),
    "utf-16": (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE),
}
_SAMPLE_BYTES = 4096
_MIN_PRINTABLE_RATIO = 0.75


class SecretSpan(NamedTuple):
    """The byte offsets of a secret, and its kind as a noun phrase for messages."""

    start: int
    end: int
    kind: str


def extract_scannable_text(data: bytes) -> bytes:
    """Return the file content `data` with one byte for each ASCII character, as `find_secrets` requires.

    UTF-16 and UTF-32 are converted. Return empty bytes if `data` is binary.
    """
    if b"\0" not in data:
        return data
    for encoding, boms in _BOMS_BY_ENCODING.items():
        if data.startswith(boms):
            return data.decode(encoding, errors="replace").encode()
    # UTF-16 may have no BOM, or follow UTF-8 in one file, as after `>>` in Windows PowerShell.
    sample = data[:_SAMPLE_BYTES].replace(b"\0", b"")
    printable_count = len(sample) - len(sample.translate(None, printable.encode()))
    return data.replace(b"\0", b"") if printable_count > _MIN_PRINTABLE_RATIO * len(sample) else b""


def find_secrets(data: bytes) -> Iterator[SecretSpan]:
    """Yield each secret in `data`. Spans may overlap, and are not sorted."""
    mask = data.translate(_TOKEN_CHARACTER_MASK) + b" "
    end = 0
    while (start := mask.find(_SHORTEST_MASKED_TOKEN, end)) >= 0:
        end = mask.index(b" ", start)
        secret_kind = _classify_secret(data, start, end)
        if secret_kind:
            yield SecretSpan(start, end, secret_kind)
    # `end` is 0 if `data` has no long run of token characters, and every private key contains such a run.
    if end:
        for match in _PRIVATE_KEY.finditer(data):
            yield SecretSpan(match.start(1), match.end(1), "a private key")


def _classify_secret(data: bytes, start: int, end: int) -> str | None:
    """Return the kind of secret in the word `data[start:end]`, or None if it is a placeholder or not a secret."""
    match = _KNOWN_TOKEN.search(data, start, end)
    if match and not _PLACEHOLDER.search(data[match.start() : end]):
        return list(_PATTERNS_BY_KIND)[(match.lastindex or 1) - 1]
    if not _RANDOM_TOKEN.match(data, start, min(end, start + 200)) or _PLACEHOLDER.search(data[start:end]):
        return None
    return "a key or token" if _SECRET_NAME_PREFIX.search(data, max(start - 24, 0), start) else None


def redact_secrets(text: str) -> str:
    """Return `text` with each secret replaced by `[secret]`."""
    data = text.encode(errors="replace")
    chunks = []
    end = 0
    for secret in sorted(find_secrets(data)):
        if secret.start >= end:
            chunks += [data[end : secret.start], b"[secret]"]
        end = max(end, secret.end)
    return b"".join([*chunks, data[end:]]).decode() if chunks else text
