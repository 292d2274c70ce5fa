"""Validation of the ids and git refs in a request."""

from directory.errors import InvalidInputError
from directory.profile.ids import fold_case, normalize_id
from directory.text.formatting import quote_for_message


def validate_id(raw_id: str) -> str:
    """Return `raw_id` in normalized form, or raise `InvalidInputError`.

    `raw_id` must equal its normalized form except for letter case, so that it cannot refer to another id or to a path.
    """
    id = normalize_id(raw_id)
    if not id or id != fold_case(raw_id):
        raise InvalidInputError(f"{quote_for_message(raw_id)} is not a valid id.", hint=_get_id_hint(raw_id))
    return id


def _get_id_hint(raw_id: str) -> str:
    if "@" in raw_id:
        return "remove the @ref suffix; this operation applies only to the working tree."
    # Shell completion may have expanded the id to a file path, so derive the suggestion from the file name.
    file_name = raw_id.rpartition("/")[2] if raw_id.endswith(".md") else raw_id
    suggestion = normalize_id(file_name).strip("-")
    return f'did you mean "{suggestion[:80]}"?' if suggestion else "use letters, digits, _ and -."


def split_ref(id: str, ref: str | None) -> tuple[str, str | None]:
    """Return the id and the git ref. The ref may be passed in `id` as `id@ref`, in `ref`, or identically in both."""
    id, separator, inline_ref = id.partition("@")
    if not separator:
        return id, ref
    if ref is not None and ref != inline_ref:
        detail = f"{quote_for_message(inline_ref)} and {quote_for_message(ref)} are two refs."
        raise InvalidInputError(detail, hint="pass only one.")
    return id, inline_ref
