"""The base class and the field types that all wire models (the types of JSON requests and responses) share."""

from operator import not_
from typing import Annotated, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field

T = TypeVar("T")

DEFAULT_PROFILE = "iii"
"""The id of the built-in profile that is used when none is named. iii is a third-party engine that can run agents."""


def _is_none(value: object) -> bool:
    return value is None


OmitIfEmpty = Annotated[T, Field(exclude_if=not_)]
"""A field that is omitted from JSON when it is false, None or empty."""

OmitIfNone = Annotated[T, Field(exclude_if=_is_none)]
"""A field that is omitted from JSON only when it is None."""

LayerKind = Literal["builtin", "bundle", "source", "user", "project"]
"""The kind of root that a file comes from. A `bundle` is a Python package, and a `source` is a git repository."""
Mode = Literal["ask", "agent"]
"""The id of a system prompt that is prepended to a profile's prompt."""
Variant = Literal["stable", "canary"]
"""Which of a profile's releases was served. A `canary` goes to a percentage of keys, such as user ids."""


class WireModel(BaseModel):
    """An immutable model whose JSON form is used by HTTP and by `--json`."""

    # Schemas are built on first use, so a command builds only those of the models that it uses.
    model_config = ConfigDict(frozen=True, defer_build=True)


class SourceInfo(WireModel):
    """The file that a resource was read from, and the `kind` of its layer (the root that contains it).

    `distribution` and `version` identify the Python package of a bundle. `label` is set if the resource was read from a
    release label. If the file overrides a file with the same id in a lower layer, `shadows` is the kind of that layer.
    """

    kind: LayerKind
    path: str
    distribution: OmitIfEmpty[str | None] = None
    version: OmitIfEmpty[str | None] = None
    commit: OmitIfEmpty[str | None] = None
    label: OmitIfEmpty[str | None] = None
    shadows: OmitIfEmpty[LayerKind | None] = None


class FileText(WireModel):
    """The stored text of a file. Bytes that are not UTF-8 are replaced with U+FFFD."""

    content: str
    revision: str
