"""Named tokens: the bearer tokens that `directory tokens create` issues, each to one person or program.

`tokens.json`, in the personal directory of the user who runs the server, stores each token's scopes (permissions) and a
hash of its secret.
"""

import hashlib
import re
import secrets
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Literal

from pydantic import AwareDatetime, ValidationError

from directory import config
from directory.audit.log import AuditLog
from directory.authorization import GrantableScope, get_context
from directory.errors import ConflictError, InvalidFileError, InvalidInputError, NotFoundError
from directory.filesystem.atomic_write import make_directory, translate_storage_errors, write_atomic
from directory.filesystem.locks import lock_file
from directory.models.base import WireModel
from directory.models.validation import format_validation_error
from directory.text.formatting import quote_for_message

TOKENS_FILE_NAME = "tokens.json"
SECRET_PREFIX = "adt_"
MAX_NAME_LENGTH = 64
MAX_LIFETIME_DAYS = 36_500

_RESERVED_NAMES = frozenset({"local", "operator", "reader", "anonymous"})
_EMAIL_PATTERN = re.compile(r"[^\s<>@]{1,64}@[^\s<>@]{1,189}")
_LOCK_TIMEOUT_SECONDS = 10


class TokenRow(WireModel):
    name: str
    scopes: list[GrantableScope]
    email: str | None = None
    created_at: AwareDatetime
    expires_at: AwareDatetime | None = None

    def is_expired(self) -> bool:
        return self.expires_at is not None and self.expires_at <= datetime.now(UTC)


class TokenListing(WireModel):
    tokens: list[TokenRow]


class CreatedToken(TokenRow):
    secret: str


class StoredToken(TokenRow):
    sha256: str
    """The SHA-256 of the token's secret, in hexadecimal."""

    def to_row(self) -> TokenRow:
        return TokenRow(**self.model_dump(exclude={"sha256"}))


class _TokensFile(WireModel):
    version: Literal[1]
    tokens: list[StoredToken]


def hash_secret(secret: bytes) -> str:
    """Return the SHA-256 of `secret`. A secret has 256 random bits, so a salt or a slow hash would add nothing."""
    return hashlib.sha256(secret).hexdigest()


def is_email_address(text: str) -> bool:
    """Return True if `text` has the form of an email address, and is safe in a commit's author line."""
    return text.isprintable() and _EMAIL_PATTERN.fullmatch(text) is not None


def read_tokens(path: Path) -> list[StoredToken]:
    """Return the tokens in the file at `path`, which need not exist, or raise `InvalidFileError`."""
    try:
        return _TokensFile.model_validate_json(path.read_bytes()).tokens
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        raise InvalidFileError(f"cannot read {path}: {error.strerror}.") from None
    except ValidationError as error:
        cause = format_validation_error(error)
        raise InvalidFileError(f"{path} is invalid: {cause}.", hint="repair it, or delete it.") from None


def list_tokens(home_directory: Path) -> TokenListing:
    """Return the tokens sorted by name, without their hashes."""
    tokens = sorted(read_tokens(home_directory / TOKENS_FILE_NAME), key=lambda token: token.name)
    return TokenListing(tokens=[token.to_row() for token in tokens])


def create_token(
    home_directory: Path,
    name: str,
    scopes: Sequence[GrantableScope],
    lifetime_days: float | None = None,
    email: str | None = None,
) -> str:
    """Store a new token, and return its secret."""
    _validate_token_name(name)
    if email is not None and not is_email_address(email):
        raise InvalidInputError(f"{quote_for_message(email)} is not an email address.")
    now = datetime.now(UTC)
    expires_at = None
    if lifetime_days is not None:
        if not 0 < lifetime_days <= MAX_LIFETIME_DAYS:
            raise InvalidInputError(
                f"--expires must be greater than 0 and at most {MAX_LIFETIME_DAYS:,} days, got {lifetime_days:g}."
            )
        expires_at = now + timedelta(days=lifetime_days)

    secret = SECRET_PREFIX + secrets.token_hex(32)
    secret_hash = hash_secret(secret.encode())
    new_token = StoredToken(
        name=name, scopes=list(scopes), email=email, created_at=now, expires_at=expires_at, sha256=secret_hash
    )
    with _edit_tokens_file(home_directory) as tokens:
        existing_token = _find_token(tokens, name)
        if existing_token:
            raise ConflictError(
                f"the token {quote_for_message(existing_token.name)} already exists.",
                hint="revoke it first, or choose another name.",
            )
        tokens.append(new_token)
    _record_audit_entry("create_token", new_token)
    return secret


def revoke_token(home_directory: Path, name: str) -> TokenRow:
    """Delete the token `name` and return it, or raise `NotFoundError`."""
    with _edit_tokens_file(home_directory) as tokens:
        token = _find_token(tokens, name)
        if token is None:
            raise NotFoundError(
                f"the token {quote_for_message(name)} does not exist.", hint="run `directory tokens list`."
            )
        tokens.remove(token)
    _record_audit_entry("revoke_token", token)
    return token.to_row()


def _validate_token_name(name: str) -> None:
    # Reject `<`, `>` and outer whitespace, because git removes them from an author's name. Reject `:`, because the id
    # of an OIDC user starts with `oidc:`.
    has_valid_characters = name.isprintable() and name == name.strip() and not re.search("[<>:]", name)
    if not has_valid_characters or len(name) > MAX_NAME_LENGTH or not any(map(str.isalnum, name)):
        raise InvalidInputError(
            f"{quote_for_message(name)} is not a valid token name.",
            hint=f"use up to {MAX_NAME_LENGTH} printable characters, with a letter or digit, and without <, > or :.",
        )
    if _normalize_name(name) in _RESERVED_NAMES:
        raise InvalidInputError(f"{quote_for_message(name)} is a built-in principal.", hint="choose another name.")


def _normalize_name(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()


def _find_token(tokens: list[StoredToken], name: str) -> StoredToken | None:
    return next((token for token in tokens if _normalize_name(token.name) == _normalize_name(name)), None)


@contextmanager
def _edit_tokens_file(home_directory: Path) -> Iterator[list[StoredToken]]:
    """Yield the stored tokens under a lock, and save the list afterwards."""
    path = home_directory / TOKENS_FILE_NAME
    with translate_storage_errors():
        make_directory(home_directory)
        with lock_file(path.with_suffix(".lock"), _LOCK_TIMEOUT_SECONDS):
            tokens = read_tokens(path)
            yield tokens
            text = _TokensFile(version=1, tokens=tokens).model_dump_json(indent=2)
            write_atomic(path, f"{text}\n".encode(), private=True)


def _record_audit_entry(action: str, token: StoredToken) -> None:
    expires_at = token.expires_at.isoformat() if token.expires_at else None
    details = {"token": token.name, "scopes": " ".join(token.scopes), "expires_at": expires_at}
    AuditLog(config.get_state_directory()).append(get_context().principal, action, "ok", details)
