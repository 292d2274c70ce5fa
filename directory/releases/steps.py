"""The stored form of a release label's step: one immutable file for each promotion, rollback or removal.

A label is a name, such as `production`, for a set of released profiles. Its steps form a graph, as git commits do.
"""

from typing import Annotated, Literal, NamedTuple

from pydantic import Field

from directory.models.base import WireModel
from directory.models.releases import ReleaseChange, StepOperation
from directory.profile.ids import normalize_id
from directory.releases.storage import (
    STEP_HASH_LENGTH,
    STEP_ID_PATTERN,
    ReleaseStorage,
    compute_hash,
    make_damaged_file_error,
    parse_document,
)

StepId = Annotated[str, Field(pattern=f"^{STEP_ID_PATTERN.pattern}$")]


class StepDocument(WireModel):
    """The content of a step's file."""

    version: Literal[1]
    label: str
    op: StepOperation
    created_at: str
    author: str
    message: str
    source: str | None
    parents: list[StepId]
    """The label's steps that had no child when this step was made.

    An earlier step that is not an ancestor of this step is concurrent with it.
    """
    changes: list[ReleaseChange]


class Step(NamedTuple):
    """A stored step. `id` is its file name without the suffix."""

    id: str
    document: StepDocument


def get_step_path(label: str, step_id: str) -> str:
    """Return the path of a step relative to the releases directory."""
    return f"steps/{label}/{step_id}.json"


def get_sequence_number(step_id: str) -> int:
    """Return the sequence number in `step_id`. A step's number is greater than the numbers of its ancestors."""
    return int(step_id.partition("-")[0])


def write_step(storage: ReleaseStorage, document: StepDocument) -> Step:
    """Store `document` as a new step. This write is the commit point of a change to the label."""
    data = document.model_dump_json(indent=2).encode() + b"\n"
    sequence_number = max(map(get_sequence_number, document.parents), default=0) + 1
    step_id = f"{sequence_number:06}-{compute_hash(data)[:STEP_HASH_LENGTH]}"
    storage.write_step(document.label, step_id, data)
    return Step(step_id, document)


def read_step(storage: ReleaseStorage, label: str, step_id: str) -> Step:
    """Read and verify the step `step_id` of `label`."""
    relative_path = get_step_path(label, step_id)
    match = STEP_ID_PATTERN.fullmatch(step_id)
    if match is None:
        raise make_damaged_file_error(
            relative_path, "the file name is not a valid step id", "remove the file, or restore its name."
        )
    document = parse_document(StepDocument, relative_path, storage.read_file(relative_path, match[2]))
    if document.label != label:
        cause = "the step belongs to another label"
        raise make_damaged_file_error(relative_path, cause, "move it back; `releases promote --from` copies a label.")
    if get_sequence_number(step_id) != max(map(get_sequence_number, document.parents), default=0) + 1:
        raise make_damaged_file_error(relative_path, "its sequence number is not its parents' highest plus 1")
    if not all(change.id and normalize_id(change.id) == change.id for change in document.changes):
        raise make_damaged_file_error(relative_path, "the step has an invalid profile id")
    return Step(step_id, document)
