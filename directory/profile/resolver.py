"""Resolution of `extends` and `include`: a profile with all that it inherits, or its inheritance error.

A chain is a profile and its ancestors through `extends`. A fragment is a shared prompt file that `include` adds. A
layer is one of the ordered root directories that are searched for an id; a profile that extends its own id inherits
from the next lower layer.
"""

from collections.abc import Iterable
from copy import copy
from typing import TYPE_CHECKING

from directory.models.diagnostics import Diagnostic
from directory.profile.chain_errors import (
    find_fragment_error,
    find_locked_variable_error,
    find_parent_error,
    find_removal_error,
    make_blocked_error,
    make_chain_depth_error,
    make_cycle_error,
    make_no_skills_error,
    make_resolution_error,
)
from directory.profile.document_source import SourceLookup
from directory.profile.field_parsers import ListEdit
from directory.profile.inheritance import (
    EMPTY_SETTINGS,
    Settings,
    apply_list_edit,
    inherit_settings,
    is_strictly_equal,
)
from directory.profile.parser import Document
from directory.profile.segments import PromptSegment
from directory.profile.size_limits import MAX_ANCESTORS, MAX_PROMPT_BYTES

if TYPE_CHECKING:  # At run time, the module `layout` is imported only when a prompt is split into sections.
    from directory.profile.layout import Layout, SectionLock


class ResolvedProfile:
    """A profile and what it inherits. If `error` is set, nothing is inherited."""

    __slots__ = ("_layout", "_settings", "chain", "document", "error", "id", "locks", "parent", "segments")

    def __init__(
        self,
        id: str,
        document: Document,
        parent: "ResolvedProfile | None" = None,
        fragments: tuple[PromptSegment, ...] = (),
        error: Diagnostic | None = None,
    ) -> None:
        self.id = id
        self.document = document
        self.parent = parent
        self.error = error
        local_segments = fragments
        if document.body.length:
            local_segments += (PromptSegment("profile", id, document.body),)
        self.chain: tuple[str, ...] = (*parent.chain, id) if parent else (id,)
        self.segments: tuple[PromptSegment, ...] = parent.segments + local_segments if parent else local_segments
        self.locks: tuple[SectionLock, ...] = parent.locks if parent else ()
        """The sections of the prompt (each a heading and its text) that this profile's descendants cannot change."""
        self._settings: Settings | None = None
        self._layout: Layout | None = None

    @classmethod
    def from_layout(
        cls, id: str, document: Document, parent: "ResolvedProfile | None", layout: "Layout"
    ) -> "ResolvedProfile":
        """Create a profile whose prompt is `layout`, and so need not start with the segments of `parent`."""
        from directory.profile.blocks import build_segments

        resolved = cls(id, document, parent)
        resolved.segments = build_segments(layout.blocks)
        resolved.locks = layout.locks
        resolved._layout = layout
        return resolved

    @property
    def layout(self) -> "Layout":
        """The prompt split into blocks and sections. It is parsed on first use, and descendants reuse its blocks."""
        if self._layout is None:
            from directory.profile.layout import Layout

            inherited = self.parent.layout if self.parent else Layout()
            self._layout = inherited.with_segments(self._get_local_segments())
        return self._layout

    def _get_local_segments(self) -> tuple[PromptSegment, ...]:
        """Return the segments that this profile adds to its parent's. `document.edits_layout` must be False."""
        return self.segments[len(self.parent.segments) :] if self.parent else self.segments

    def get_fragment_ids(self) -> set[str]:
        """Return the ids of the fragments that are in the prompt."""
        if self.document.edits_layout and self._layout:
            return set(self._layout.fragment_paths)
        local_ids = {segment.id for segment in self._get_local_segments() if segment.kind == "fragment"}
        return local_ids | self.parent.get_fragment_ids() if self.parent else local_ids

    @property
    def settings(self) -> Settings:
        # Computed lazily, so that editing an ancestor's body does not recompute the settings of every descendant.
        if self._settings is None:
            inherited = self.parent.settings if self.parent else EMPTY_SETTINGS
            self._settings = inherit_settings(inherited, self.id, self.document)
        return self._settings

    def is_equivalent(self, other: "ResolvedProfile") -> bool:
        """Return whether `other` has the same segments, chain, error and settings."""
        return self.segments == other.segments and self.is_equivalent_except_text(other)

    def is_equivalent_except_text(self, other: "ResolvedProfile") -> bool:
        """Return whether `other` has the same chain, error and settings."""
        if self.chain != other.chain or self.error != other.error:
            return False
        return is_strictly_equal(self.settings, other.settings)

    def has_same_fragments_and_locks(self, other: "ResolvedProfile") -> bool:
        """Return whether `other` has the same fragment ids and locked variables. Resolving a child depends on both."""
        if [lock.variables for lock in self.locks] != [lock.variables for lock in other.locks]:
            return False
        return self.get_fragment_ids() == other.get_fragment_ids()

    def with_parent(self, parent: "ResolvedProfile") -> "ResolvedProfile":
        """Return a copy that inherits from `parent`. `parent` may differ from `self.parent` only in its prompt text.

        `document.edits_layout` must be False. If it is True, resolve the profile again instead.
        """
        updated_profile = copy(self)
        updated_profile.parent = parent
        updated_profile.segments = parent.segments + self._get_local_segments()
        updated_profile.locks = parent.locks
        updated_profile._layout = None
        return updated_profile


class Resolver:
    """Resolves profile ids, and caches the results until they are invalidated."""

    def __init__(self, find_profile: SourceLookup, find_fragment: SourceLookup) -> None:
        self.find_profile = find_profile
        self.find_fragment = find_fragment
        self.cache: dict[str, ResolvedProfile] = {}
        self.broken_ids: set[str] = set()
        """The ids in `cache` whose `error` is set."""
        self._stale_ids: set[str] = set()
        """The ids in `cache` that still have an ancestor's old text."""

    def get_cached(self, id: str) -> ResolvedProfile | None:
        """Return the cached result for `id` without reading any file."""
        if id in self._stale_ids:
            self._stale_ids.remove(id)
            self.cache[id] = self._refresh_inherited_text(self.cache[id])
        return self.cache.get(id)

    def _refresh_inherited_text(self, resolved: ResolvedProfile) -> ResolvedProfile:
        old_parent = resolved.parent
        if old_parent is None:
            return resolved
        if old_parent.id == resolved.id:  # The parent is this id in a lower layer, which has no cache entry.
            return resolved.with_parent(self._refresh_inherited_text(old_parent))
        parent = self.get_cached(old_parent.id)
        return resolved.with_parent(parent) if parent else resolved

    def cache_profile(self, resolved: ResolvedProfile) -> ResolvedProfile:
        """Store `resolved` in the cache, and return it."""
        self.cache[resolved.id] = resolved
        if resolved.error:
            self.broken_ids.add(resolved.id)
        else:
            self.broken_ids.discard(resolved.id)
        return resolved

    def invalidate(self, ids: Iterable[str]) -> None:
        """Remove `ids` from the cache."""
        for id in ids:
            self.cache.pop(id, None)
            self.broken_ids.discard(id)
            self._stale_ids.discard(id)

    def update_text(self, resolved: ResolvedProfile, descendant_ids: Iterable[str]) -> None:
        """Cache `resolved`, which differs from the cached profile only in its text.

        Mark `descendant_ids` as stale, so that `get_cached` gives each of them the new text when it is next read.
        """
        self.cache_profile(resolved)
        self._stale_ids.update(descendant_ids)

    def resolve(self, id: str) -> ResolvedProfile | None:
        """Resolve `id`. Return None if no layer has it, or if its own file is invalid."""
        cached_profile = self.get_cached(id)
        if cached_profile:
            return cached_profile
        # A chain can exceed Python's recursion limit, so collect the ancestors iteratively.
        pending_documents: dict[str, list[Document]] = {}
        current_id = id
        while True:
            documents, parent_id = self._load_layer_documents(current_id)
            if not documents:
                return None
            pending_documents[current_id] = documents
            if not isinstance(parent_id, str):
                return self._resolve_pending(pending_documents, parent_id)
            cached_profile = self.get_cached(parent_id)
            if cached_profile:
                return self._resolve_pending(pending_documents, cached_profile)
            if parent_id in pending_documents:
                return self._resolve_pending(pending_documents, self._cache_cycle(pending_documents, parent_id))
            error = find_parent_error(current_id, parent_id, self.find_profile(parent_id, 0))
            if error:
                return self._resolve_pending(pending_documents, error)
            current_id = parent_id

    def _load_layer_documents(self, id: str) -> tuple[list[Document], str | Diagnostic | None]:
        """Return the documents for `id`, from the highest layer down to the first that does not extend `id` itself.

        The second item is the id that the last document extends, or None. It is an error instead if the file for `id`
        in the next lower layer is missing or invalid.
        """
        documents: list[Document] = []
        while True:
            profile_file = self.find_profile(id, len(documents))
            if profile_file is None:
                return documents, make_cycle_error([id, id], " No lower layer has that id.")
            document = profile_file.document
            if not isinstance(document, Document):
                return documents, find_parent_error(id, id, profile_file)
            documents.append(document)
            parent_id = document.values.get("extends")
            if parent_id != id:
                return documents, parent_id

    def _cache_cycle(self, pending_documents: dict[str, list[Document]], first_id: str) -> ResolvedProfile:
        """Move the cycle that starts at `first_id` from `pending_documents` to the cache. Return its first profile."""
        pending_ids = list(pending_documents)
        cycle_ids = pending_ids[pending_ids.index(first_id) :]
        shown_count = min(len(cycle_ids), MAX_ANCESTORS + 1)
        for index, id in enumerate(cycle_ids):
            shown_ids = [cycle_ids[(index + offset) % len(cycle_ids)] for offset in range(shown_count)]
            if shown_count < len(cycle_ids):
                shown_ids.append("…")
            document = pending_documents.pop(id)[0]
            self.cache_profile(ResolvedProfile(id, document, error=make_cycle_error([*shown_ids, id])))
        return self.cache[first_id]

    def _resolve_pending(
        self, pending_documents: dict[str, list[Document]], parent: ResolvedProfile | Diagnostic | None
    ) -> ResolvedProfile:
        """Resolve and cache the profiles in `pending_documents`, and return the first one.

        Each of them extends the next, and the last extends `parent`, so they are resolved in reverse.
        """
        for id, documents in reversed(pending_documents.items()):
            for document in reversed(documents):
                parent = self.cache_profile(self.extend(parent, id, document))
        assert isinstance(parent, ResolvedProfile)
        return parent

    def extend(self, parent: ResolvedProfile | Diagnostic | None, id: str, document: Document) -> ResolvedProfile:
        """Resolve `document` as the profile `id` on top of `parent`, without caching the result."""
        if document.diagnostics and document.blocking_diagnostics:
            return ResolvedProfile(id, document, error=make_blocked_error(id, document))
        if isinstance(parent, Diagnostic):
            return ResolvedProfile(id, document, error=parent)
        inheritance_error = _find_inheritance_error(parent, id, document)
        if inheritance_error:
            return ResolvedProfile(id, document, error=inheritance_error)
        if "include" not in document.values and "sections" not in document.values:
            return ResolvedProfile(id, document, parent)
        fragments = self._load_fragments(id, document.values.get("include", ()))
        if isinstance(fragments, Diagnostic):
            return ResolvedProfile(id, document, error=fragments)
        if document.edits_layout:
            return _resolve_with_layout_edits(parent, id, document, fragments)
        inherited_ids = parent.get_fragment_ids() if parent else ()
        new_fragments = [fragment for fragment in fragments if fragment.text and fragment.id not in inherited_ids]
        return ResolvedProfile(id, document, parent, tuple(new_fragments))

    def _load_fragments(self, id: str, fragment_ids: tuple[str, ...]) -> list[PromptSegment] | Diagnostic:
        """Return a segment for each of `fragment_ids`, which the profile `id` includes, or the first error."""
        segments = []
        for fragment_id in fragment_ids:
            fragment_file = self.find_fragment(fragment_id, 0)
            error = find_fragment_error(id, fragment_id, fragment_file)
            if error:
                return error
            assert fragment_file
            assert isinstance(fragment_file.document, Document)
            segments.append(PromptSegment("fragment", fragment_id, fragment_file.document.body))
        return segments


def _resolve_with_layout_edits(
    parent: ResolvedProfile | None, id: str, document: Document, fragments: list[PromptSegment]
) -> ResolvedProfile:
    """Resolve a `document` that edits sections, removes fragments or has markers for some of `fragments`."""
    from directory.profile.layout import Layout
    from directory.profile.section_edits import build_layout
    from directory.profile.section_targets import LayoutError

    try:
        if parent and sum(len(segment.text.utf8) for segment in parent.segments) > MAX_PROMPT_BYTES:
            raise LayoutError("over-limit", "inherits a prompt that is over the limit of 4 MiB.", "shorten it.")
        inherited = parent.layout if parent else Layout()
        layout = build_layout(inherited, id, document, {fragment.id: fragment for fragment in fragments})
    except LayoutError as error:
        diagnostic = make_resolution_error(error.rule, id, error.key, f'"{id}" {error.detail}', error.hint)
        return ResolvedProfile(id, document, error=diagnostic)
    return ResolvedProfile.from_layout(id, document, parent, layout)


def _find_inheritance_error(parent: ResolvedProfile | None, id: str, document: Document) -> Diagnostic | None:
    """Return the reason why `document` cannot inherit from `parent`, if there is one."""
    if parent and parent.error:
        return parent.error
    if parent and len(parent.chain) > MAX_ANCESTORS:
        return make_chain_depth_error(id, parent.chain)
    skills = document.values.get("skills")
    if type(skills) is ListEdit and skills.remove:
        inherited_skills = parent.settings.skills if parent else ()
        if not apply_list_edit(inherited_skills, skills):
            return make_no_skills_error(id)
    if document.removed_fragments:
        error = find_removal_error(parent.settings.include if parent else (), id, document.removed_fragments)
        if error:
            return error
    if parent and parent.locks:
        return find_locked_variable_error(parent.settings, parent.locks, id, document)
    return None
