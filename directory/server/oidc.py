"""Authentication by an OpenID Connect issuer's signed token. This module needs the `oidc` extra."""

import time
from pathlib import Path
from typing import Any

import jwt

from directory.authorization import Principal, RequestContext, expand_scopes
from directory.errors import UnauthorizedError, UnavailableError
from directory.server.named_tokens import is_email_address
from directory.server.oidc_keys import SIGNATURE_ALGORITHMS, IssuerKeys, KeySet
from directory.server.oidc_scopes import normalize_email, read_scope_mapping
from directory.server.reloading_file import ReloadingFile
from directory.server.verified_token import VerifiedToken

MAX_CACHE_SECONDS = 10.0
_MAX_NAME_LENGTH = 100
_MAX_SUBJECT_LENGTH = 255
_CLOCK_SKEW_SECONDS = 30
"""The tolerance for the claims `nbf` and `iat`, in case the issuer's clock is ahead. It does not apply to `exp`."""

_CAUSES_BY_ERROR_TYPE: dict[type[Exception], str] = {
    jwt.ExpiredSignatureError: "it has expired",
    jwt.ImmatureSignatureError: "it is not valid yet",
    jwt.InvalidAudienceError: "its audience is not this server's --oidc-audience",
    jwt.InvalidIssuerError: "its issuer is not this server's --oidc-issuer",
    jwt.MissingRequiredClaimError: "it lacks one of the claims iss, aud, sub and exp",
}


class OidcAuthenticator:
    """Verifies the tokens of `issuer_url` for `audience`, and grants the permissions listed in `scopes_path`."""

    def __init__(self, issuer_url: str, audience: str, scopes_path: Path, *, allow_runs: bool) -> None:
        read_scope_mapping(scopes_path)  # Read the file now, so that an invalid one stops the server from starting.
        self.keys = IssuerKeys(issuer_url)
        self._audience = audience
        self._allow_runs = allow_runs
        self._scopes_file = ReloadingFile(scopes_path, read_scope_mapping)

    def needs_keys(self, token: bytes) -> bool:
        """Return True if `token` may be signed with a key that has not been fetched."""
        if token.count(b".") != 2:
            return False
        jwt_header = _parse_jwt_header(token)
        if jwt_header is None:
            return False
        key_set = self.keys.key_set
        return key_set is None or not _find_candidate_keys(key_set, jwt_header)

    def verify_token(self, token: bytes) -> VerifiedToken:
        """Return the identity and permissions of `token`, or raise `UnauthorizedError`. No HTTP request is awaited."""
        self.keys.refresh_if_stale()
        key_set = self.keys.key_set
        claims = self._decode_claims(token)
        expiry_time = int(claims["exp"])
        if time.time() >= expiry_time:
            raise _make_rejection_error("it has expired")
        principal = _build_principal(claims)
        scope_mapping = self._scopes_file.get_value()
        granted_scopes = scope_mapping.find_scopes(principal.email, _get_groups(claims))

        def is_current() -> bool:
            return self.keys.key_set is key_set and self._scopes_file.get_value() is scope_mapping

        context = RequestContext(principal, expand_scopes(granted_scopes, allow_runs=self._allow_runs))
        # Cache the token for at most `MAX_CACHE_SECONDS`. A cached token bypasses `verify_token`, and no other code
        # refreshes stale keys after startup.
        return VerifiedToken(context, min(expiry_time, time.time() + MAX_CACHE_SECONDS), is_current)

    def _decode_claims(self, token: bytes) -> dict[str, Any]:
        jwt_header = _parse_jwt_header(token)
        if jwt_header is None:
            raise _make_rejection_error("it is not a JWT with an asymmetric signature")
        key_set = self.keys.key_set
        if key_set is None:
            raise UnavailableError(
                "the keys of the OIDC issuer cannot be fetched.", hint="try again, or use a named token."
            )
        for signing_key in _find_candidate_keys(key_set, jwt_header):
            try:
                return jwt.decode(
                    token,
                    signing_key,
                    # PyJWT additionally requires the token's algorithm to match the type of `signing_key`.
                    algorithms=SIGNATURE_ALGORITHMS,
                    audience=self._audience,
                    issuer=key_set.issuer,
                    leeway=_CLOCK_SKEW_SECONDS,
                    options={"require": ["iss", "aud", "sub", "exp"]},
                )
            except (jwt.InvalidSignatureError, jwt.InvalidAlgorithmError):
                continue
            except (jwt.PyJWTError, TypeError, OverflowError) as error:
                raise _make_rejection_error(_CAUSES_BY_ERROR_TYPE.get(type(error), "it is malformed")) from None
        raise _make_rejection_error("no key of the issuer has signed it")


def _parse_jwt_header(token: bytes) -> dict[str, Any] | None:
    """Return the unverified header of `token`, or None unless it is a JWT with an accepted algorithm."""
    try:
        jwt_header = jwt.get_unverified_header(token)
    except (jwt.PyJWTError, RecursionError):
        return None
    return jwt_header if jwt_header.get("alg") in SIGNATURE_ALGORITHMS else None


def _find_candidate_keys(key_set: KeySet, jwt_header: dict[str, Any]) -> list[jwt.PyJWK]:
    """Return the keys whose id is the `kid` of `jwt_header`, or every key if `jwt_header` has no `kid`."""
    return [
        signing_key
        for signing_key in key_set.keys
        if "kid" not in jwt_header or signing_key.key_id == jwt_header["kid"]
    ]


def _build_principal(claims: dict[str, Any]) -> Principal:
    subject = claims["sub"]
    if not subject or not subject.isprintable() or len(subject) > _MAX_SUBJECT_LENGTH:
        raise _make_rejection_error("its `sub` is empty, too long or not printable")
    email = claims.get("email")
    is_verified = claims.get("email_verified") is True or claims.get("email_verified") == "true"
    verified_email = None
    if is_verified and isinstance(email, str) and is_email_address(email):
        verified_email = normalize_email(email)
    name_candidates = (claims.get("name"), claims.get("preferred_username"), verified_email, subject)
    name = next(filter(None, map(_sanitize_name, name_candidates)), "unnamed")
    return Principal("oidc", name, verified_email, subject)


def _sanitize_name(name: object) -> str:
    """Return `name` as one line that git accepts for an author, or "" if it has no letter or digit."""
    if not isinstance(name, str):
        return ""
    characters = [character if character.isprintable() and character not in "<>" else " " for character in name]
    sanitized_name = " ".join("".join(characters).split())[:_MAX_NAME_LENGTH].strip()
    return sanitized_name if any(map(str.isalnum, sanitized_name)) else ""


def _get_groups(claims: dict[str, Any]) -> list[str]:
    groups = claims.get("groups")
    if not isinstance(groups, list):
        groups = [groups]
    return [group for group in groups if isinstance(group, str)]


def _make_rejection_error(cause: str) -> UnauthorizedError:
    return UnauthorizedError(f"the token is invalid: {cause}.", hint="sign in again.")
