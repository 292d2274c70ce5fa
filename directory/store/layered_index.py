"""The files of one kind in all layers (the roots of profiles, in order of precedence), as one set of ids."""

from collections.abc import Sequence
from typing import NamedTuple

from directory.backends.cached_file import NOT_A_FILE_RULE, CachedFile, FileContent
from directory.backends.id_index import ID_CONFLICT_RULE, UNREADABLE_DIRECTORY_RULE
from directory.backends.memory import MemoryBackend, PlaceholderFile
from directory.backends.protocol import FileBackend
from directory.backends.resource_kinds import SKILLS, ResourceKind
from directory.models.base import LayerKind
from directory.profile.errors import ParseError


class IndexEntry(NamedTuple):
    """An id and its file at one moment. The entry stays valid after the `Snapshot` that returned it is closed."""

    id: str
    file: CachedFile
    content: FileContent
    conflicts: tuple[str, ...]
    """The display paths (`CachedFile.display_path`) of the other files in the same layer that map to `id`."""
    shadows: LayerKind | None
    """The kind of the next lower layer that also has `id`. `file` shadows (overrides) that layer's file."""

    @property
    def is_listed(self) -> bool:
        """Whether listings include this entry. A dangling symlink is listed only if it shadows another file."""
        document = self.content.document
        is_dangling_link = isinstance(document, ParseError) and document.rule == NOT_A_FILE_RULE
        return not is_dangling_link or self.shadows is not None


class LayeredIndex:
    """Looks up ids in `backends`, highest precedence first. A higher layer's file replaces a lower one's entirely."""

    def __init__(self, kind: ResourceKind, backends: Sequence[FileBackend]) -> None:
        self.kind = kind
        self.backends = backends
        self._bundle_backends = [backend for backend in backends if backend.layer.kind == "bundle"]
        self._placeholders: dict[str, tuple[tuple[CachedFile, str], CachedFile]] = {}

    def find_file(self, id: str, depth: int = 0) -> CachedFile | None:
        """Return the file of `id`. `depth` skips that many files, from the highest layer down."""
        # Bundles (Python packages) have equal precedence, so all their files for `id` count as one toward `depth`.
        # Conflicting files of sources (pinned git repositories) also count as one. In both cases, `skipped_kind` skips
        # every file but the first.
        skipped_kind: LayerKind | None = None
        unreadable_backend = None
        for backend in self.backends:
            file = backend.find_file(id)
            if file is None:
                if unreadable_backend is None and backend.unreadable_directories:
                    unreadable_backend = backend
                continue
            if unreadable_backend:
                return None if depth else self._make_unreadable_placeholder(id, file, unreadable_backend)
            layer_kind = backend.layer.kind
            if layer_kind == skipped_kind:
                continue
            if layer_kind == "bundle":
                file = self._find_bundle_file(id)
                skipped_kind = layer_kind
            elif layer_kind == "source":
                placeholder = self._find_source_conflict(id, file, backend)
                if placeholder:
                    file = placeholder
                    skipped_kind = layer_kind
            if depth == 0:
                return file
            depth -= 1
        return None

    def get_entry(self, id: str) -> IndexEntry | None:
        """Return the entry of `id`, loading its file if necessary."""
        file = self.find_file(id)
        if file is None:
            return None
        backend = next(backend for backend in self.backends if backend.find_file(id))
        conflicting_paths = tuple(
            other_file.display_path for other_file in backend.get_conflicting_files(id) if other_file is not file
        )
        shadowed_file = self.find_file(id, 1)
        return IndexEntry(
            id, file, file.content, conflicting_paths, shadowed_file.layer.kind if shadowed_file else None
        )

    def get_ids(self) -> set[str]:
        """Return the ids of all layers, including those for which `IndexEntry.is_listed` is False."""
        ids: set[str] = set()
        for backend in self.backends:
            ids.update(backend.get_ids())
        return ids

    def list_defining_files(self, id: str) -> list[CachedFile]:
        """Return the file of `id` and, while each file extends its own id, the files that it shadows."""
        files: list[CachedFile] = []
        while file := self.find_file(id, len(files)):
            files.append(file)
            if file.values.get("extends") != id:
                break
        return files

    def with_unsaved_file(self, id: str, file: CachedFile | None) -> "LayeredIndex":
        """Return the index as it would be after saving `file` as `id` or, if `file` is None, deleting `id`.

        As in a write, `file` replaces the current file if that is in a writable layer. Otherwise `file` is added to the
        project.
        """
        current_file = self.find_file(id)
        target_index = 0
        for index, backend in enumerate(self.backends):
            if current_file and backend.layer.writable and backend.find_file(id) is current_file:
                target_index = index
        backends = list(self.backends)
        backends[target_index] = MemoryBackend(backends[target_index], {id: file})
        return LayeredIndex(self.kind, backends)

    def _find_bundle_file(self, id: str) -> CachedFile:
        """Return the bundles' file for `id`.

        Bundles have equal precedence, so a duplicate id is invalid, except for a skill.
        """
        files = list(filter(None, (backend.find_file(id) for backend in self._bundle_backends)))
        if len(files) == 1 or self.kind is SKILLS:
            return files[0]
        bundle_names = " and ".join(f"{file.layer.distribution} {file.layer.version}" for file in files)
        message = (
            f'the bundles {bundle_names} each have the id "{id}"; '
            "uninstall all but one, or create that id in the project"
        )
        return self._get_placeholder(id, files[0], ID_CONFLICT_RULE, message)

    def _find_source_conflict(self, id: str, file: CachedFile, backend: FileBackend) -> CachedFile | None:
        """Return an invalid placeholder for `file` if `id` is also in a later source that `backend` does not shadow."""
        layer = backend.layer
        assert layer.source
        source_names = [layer.distribution]
        for lower_backend in self.backends[self.backends.index(backend) + 1 :]:
            source_name = lower_backend.layer.distribution
            if (
                lower_backend.layer.source
                and source_name not in source_names
                and source_name not in layer.source.shadowed_sources
                and lower_backend.find_file(id)
            ):
                source_names.append(source_name)
        if len(source_names) == 1:
            return None
        quoted_names = " and ".join(f'"{source_name}"' for source_name in source_names)
        message = (
            f'the sources {quoted_names} each have the id "{id}"; narrow one with --only, '
            "or create that id in the project"
        )
        return self._get_placeholder(id, file, ID_CONFLICT_RULE, message)

    def _make_unreadable_placeholder(self, id: str, file: CachedFile, backend: FileBackend) -> CachedFile:
        """Return an invalid placeholder for `file`, which an unreadable directory of `backend` may shadow."""
        directory_name, reason = backend.describe_unreadable_directory()
        message = f'{directory_name} may contain "{id}", but {reason}; repair or remove it'
        return self._get_placeholder(id, file, UNREADABLE_DIRECTORY_RULE, message)

    def _get_placeholder(self, id: str, file: CachedFile, rule_id: str, message: str) -> CachedFile:
        """Return an invalid placeholder for `file`, with the diagnostic rule id `rule_id` and `message`.

        The placeholder is reused while `file` and `message` are unchanged, because callers compare files by identity.
        """
        cache_key = (file, message)
        if id not in self._placeholders or self._placeholders[id][0] != cache_key:
            self._placeholders[id] = (cache_key, PlaceholderFile(file, rule_id, message))
        return self._placeholders[id][1]
