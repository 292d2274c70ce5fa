"""Parses the query strings of GET requests, and the ref (a git ref or a release label) in their URLs."""

import re
from collections.abc import Collection, Iterable
from typing import Any
from urllib.parse import parse_qsl, quote, unquote, unquote_to_bytes

from starlette.types import Scope

from directory.errors import InvalidInputError
from directory.services import lookup
from directory.text.formatting import quote_for_message

_VARIABLE_PREFIX = "var."
_REF_PARAMETER = re.compile(rb"(?:^|&)ref=([^&]*)")
_CANARY_KEY_PARAMETER = re.compile(rb"(?:^|&)key=([^&]*)")
_VARIABLE_PARAMETER = re.compile(rb"(?:^|&)var\.[^&]*")
_PATH_WITH_SLASH_IN_REF = re.compile(
    r"(?P<prefix>/v1/(?:agents|system-prompts)/[^/]+?)(?:@|%40)"
    r"(?P<ref>[^/]*%2[fF][^/]*|proposals/[^/]*[0-9a-f]{8}[^/]*)(?P<suffix>.*)"
)


def validate_query(pairs: Iterable[tuple[str, str]], allowed_names: Collection[str]) -> dict[str, Any]:
    """Return `pairs` without empty values and cache busters (`_*`). Reject a name that is not in `allowed_names`.

    An empty `ref`, such as from an unset shell variable, is kept so that the operation rejects it. Without `ref`, the
    operation would read the working tree.
    """
    fields = {name: value for name, value in pairs if not name.startswith("_")}
    unknown_names = fields.keys() - allowed_names
    if unknown_names:
        raise InvalidInputError(
            f"{quote_for_message(min(unknown_names))} is not a parameter of this route.",
            hint="see /openapi.json; a variable is var.NAME.",
        )
    return {name: value for name, value in fields.items() if value or name == "ref"}


def parse_prompt_query(query: bytes) -> dict[str, Any]:
    """Return the `mode`, the `key` and the `variables` in `query`."""
    decoded_query = query.decode(errors="surrogateescape")
    variables = {}
    other_pairs = []
    for name, value in parse_qsl(decoded_query, keep_blank_values=True, errors="surrogateescape"):
        if name.startswith(_VARIABLE_PREFIX):
            variables[name.removeprefix(_VARIABLE_PREFIX)] = value
        else:
            other_pairs.append((name, value))
    return validate_query(other_pairs, {"mode", "key"}) | {"variables": variables}


def extract_ref(id: str, query: bytes) -> tuple[str, str | None, bytes]:
    """Return `id` without its `@REF`, the ref that `id` or `query` names, and `query` without its `ref`."""
    ref = None
    if b"ref=" not in query:
        return *lookup.split_ref(id, None), query
    # Do not decode a plus sign as a space, because a git tag may contain a plus sign and cannot contain a space.
    for encoded_ref in _REF_PARAMETER.findall(query):
        _, ref = lookup.split_ref(f"@{unquote(encoded_ref)}", ref)
    id, ref = lookup.split_ref(id, ref)
    return id, ref, _REF_PARAMETER.sub(b"", query)


def extract_canary_key(query: bytes) -> tuple[bytes, bytes]:
    """Split `query` into the decoded `key` parameter (the canary key) and the other parameters.

    The canary key determines whether a caller gets the stable or the canary version of a released profile. It is empty
    if `query` has no `key`.
    """
    split_query = _CANARY_KEY_PARAMETER.split(query)  # The odd items are the values of `key`.
    if len(split_query) == 1:
        return b"", query
    return unquote_to_bytes(split_query[-2].replace(b"+", b" ")), b"".join(split_query[::2])


def remove_variables(query: bytes) -> bytes:
    """Return `query` without its `var.NAME` parameters."""
    return _VARIABLE_PARAMETER.sub(b"", query)


def move_ref_to_query(scope: Scope) -> None:
    """Rewrite `id@release%2F1` as `id?ref=...`, because routes match the decoded path, where `/` starts a segment.

    The slash in the branch name `proposals/PROPOSAL_ID` (a change that awaits review) needs no encoding, because that
    ref always has two segments.
    """
    if b"%" not in scope["raw_path"] and b"@proposals/" not in scope["raw_path"]:
        return
    match = _PATH_WITH_SLASH_IN_REF.fullmatch(scope["raw_path"].decode("latin-1"))
    if match:
        scope["path"] = unquote(match["prefix"] + match["suffix"])
        scope["query_string"] += b"&ref=" + quote(unquote(match["ref"])).encode()
