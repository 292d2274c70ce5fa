"""The interface through which `Resolver` reads the files that `extends` and `include` refer to."""

from collections.abc import Callable
from typing import Protocol

from directory.profile.errors import ParseError
from directory.profile.parser import Document


class DocumentSource(Protocol):
    """A profile or fragment file in a layer (one of the ordered root directories that are searched for an id)."""

    @property
    def display_path(self) -> str:
        """The path to show in messages. Unlike the absolute path, it is the same on every machine."""

    @property
    def document(self) -> Document | ParseError: ...


SourceLookup = Callable[[str, int], DocumentSource | None]
"""Returns the file for an id at a depth: 0 is the highest layer that has the id, 1 the next lower one, and so on."""
