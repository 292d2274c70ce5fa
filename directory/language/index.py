"""Inverted indexes of the files' contents, so that a lint rule that compares files need not read every file."""

from collections.abc import Iterable, Set
from typing import Generic, TypeVar

from directory.backends.cached_file import CachedFile
from directory.profile.encoded_text import PLACEHOLDER
from directory.profile.parser import Document
from directory.store.buffered_store import ResourceKey

TermT = TypeVar("TermT")


class InvertedIndex(Generic[TermT]):
    """A two-way mapping between resource keys and the terms that occur in their files."""

    def __init__(self) -> None:
        self.resource_keys_by_term: dict[TermT, set[ResourceKey]] = {}
        self.terms_by_resource_key: dict[ResourceKey, frozenset[TermT]] = {}

    def get_resource_keys(self, term: TermT) -> Set[ResourceKey]:
        return self.resource_keys_by_term.get(term, frozenset())

    def get_terms(self, resource_key: ResourceKey) -> Set[TermT]:
        return self.terms_by_resource_key.get(resource_key, frozenset())

    def set_terms(self, resource_key: ResourceKey, terms: Iterable[TermT]) -> None:
        """Replace the terms of `resource_key`."""
        for term in self.terms_by_resource_key.pop(resource_key, ()):
            self.resource_keys_by_term[term].remove(resource_key)
            if not self.resource_keys_by_term[term]:
                del self.resource_keys_by_term[term]
        distinct_terms = frozenset(terms)
        if distinct_terms:
            self.terms_by_resource_key[resource_key] = distinct_terms
        for term in distinct_terms:
            self.resource_keys_by_term.setdefault(term, set()).add(resource_key)


class ContentIndex:
    """Indexes of the profiles and the fragments (the system prompts that profiles include), by what they contain."""

    def __init__(self) -> None:
        self.placeholders: InvertedIndex[str] = InvertedIndex()
        """The names in the `{{name}}` placeholders of a body."""
        self.variables: InvertedIndex[str] = InvertedIndex()
        """The declared variables, with or without a default."""
        self.bodies: InvertedIndex[bytes] = InvertedIndex()
        self.frontmatter_keys: InvertedIndex[str] = InvertedIndex()
        self.parents: InvertedIndex[str] = InvertedIndex()
        """The ids that `extends` names."""
        self.fragments: InvertedIndex[str] = InvertedIndex()
        """The fragments that a profile includes or removes."""
        self.invalid_resource_keys: set[ResourceKey] = set()
        """The resources that have a file which cannot be parsed."""

    def update_files(self, resource_key: ResourceKey, files: list[CachedFile]) -> None:
        """Replace the terms of `resource_key` with those of `files`, a result of `Snapshot.list_defining_files`."""
        documents = [file.document for file in files if isinstance(file.document, Document)]
        self.invalid_resource_keys.discard(resource_key)
        if len(documents) < len(files):
            self.invalid_resource_keys.add(resource_key)
        placeholders: list[str] = []
        variables: list[str] = []
        fragments: list[str] = []
        for document in documents:
            if b"{{" in document.body.utf8:
                placeholders += PLACEHOLDER.findall(str(document.body))
            variables += [*document.values.get("variables", ()), *document.values.get("required_variables", ())]
            fragments += [*document.values.get("include", ()), *document.removed_fragments]
        self.placeholders.set_terms(resource_key, placeholders)
        self.variables.set_terms(resource_key, variables)
        self.fragments.set_terms(resource_key, fragments)
        self.bodies.set_terms(resource_key, [document.body.utf8 for document in documents[:1] if document.body])
        self.frontmatter_keys.set_terms(resource_key, [name for document in documents for name in document.values])
        self.parents.set_terms(resource_key, filter(None, [document.values.get("extends") for document in documents]))
