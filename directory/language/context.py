"""`FileContext`: what a file inherits from its ancestors.

A fragment is a system prompt that a profile includes. A layer is a root directory of profiles, such as the project or
the user's directory. The context is derived from the file's `Outline`, so it is available even for an invalid file.
"""

from functools import cached_property

from directory.backends.cached_file import CachedFile
from directory.backends.resource_kinds import AGENTS, EVALS, PROMPTS
from directory.language.outline import Symbol, read_outline
from directory.language.project import Project
from directory.profile.blocks import Block, parse_blocks
from directory.profile.encoded_text import EncodedText
from directory.profile.frontmatter.delimiters import normalize_line_endings
from directory.profile.inheritance import EMPTY_SETTINGS, Settings
from directory.profile.layout import Layout
from directory.profile.resolver import ResolvedProfile, Resolver
from directory.profile.section_edits import remove_fragments
from directory.profile.section_index import SectionIndex
from directory.profile.section_targets import LayoutError
from directory.profile.segments import PromptSegment
from directory.profile.size_limits import MAX_ANCESTORS

_MAX_INCLUDING_PROFILES = 50


class FileContext:
    """One version of `file`, with its resolved profile and its ancestors."""

    def __init__(self, project: Project, file: CachedFile) -> None:
        self.project = project
        self.snapshot = project.snapshot
        self.file = file
        self.outline = read_outline(file)
        self.id = project.get_id(file)

    @cached_property
    def profile(self) -> ResolvedProfile | None:
        """The profile that the file defines or, for an eval file, tests. It is None if that profile is invalid."""
        if self.file.kind is AGENTS:
            return self._resolve_from_layer_depth(self._get_layer_depth())
        return self.snapshot.resolve(self.id) if self.file.kind is EVALS else None

    @cached_property
    def parent_file(self) -> CachedFile | None:
        """The file that `extends` names.

        If `extends` names this file's own id, the parent is the file with that id in the next lower layer.
        """
        for parent_id in self.outline.list_names("profile"):
            return self.snapshot.find_file(
                AGENTS, parent_id, self._get_layer_depth() + 1 if parent_id == self.id else 0
            )
        return None

    @cached_property
    def parent(self) -> ResolvedProfile | None:
        for parent_id in self.outline.list_names("profile"):
            if parent_id == self.id:
                return self._resolve_from_layer_depth(self._get_layer_depth() + 1)
            return self.snapshot.resolve(parent_id)
        return None

    @cached_property
    def nearest_valid_ancestor(self) -> ResolvedProfile | None:
        """The nearest ancestor that resolves without an error, which is normally the parent."""
        context = self
        for _ in range(MAX_ANCESTORS):
            if context.parent and not context.parent.error:
                return context.parent
            if context.parent_file is None:
                break
            context = FileContext(self.project, context.parent_file)
        return None

    @property
    def inherited_settings(self) -> Settings:
        return self.nearest_valid_ancestor.settings if self.nearest_valid_ancestor else EMPTY_SETTINGS

    @cached_property
    def inherited_layout(self) -> Layout:
        """The inherited sections, which `sections.replace`, `sections.append` and `sections.remove` can name."""
        layout = self.nearest_valid_ancestor.layout if self.nearest_valid_ancestor else Layout()
        removed_ids = [symbol.name for symbol in self.outline.yaml_symbols if symbol.path == ("include", "remove")]
        try:
            return remove_fragments(layout, removed_ids)
        except LayoutError:
            return layout

    @cached_property
    def body_segment(self) -> PromptSegment:
        body = normalize_line_endings(self.outline.text[self.outline.yaml_span.body_offset :])
        segment_kind = "fragment" if self.file.kind is PROMPTS else "profile"
        return PromptSegment(segment_kind, self.id, EncodedText.from_body(body))

    @cached_property
    def body_blocks(self) -> list[Block]:
        return parse_blocks(self.body_segment)

    def get_section_index(self, action: str) -> SectionIndex:
        """Return the sections that the names under `sections.<action>` are matched against."""
        if action != "lock":
            return self.inherited_layout.index
        if self.profile and not self.profile.error:
            return self.profile.layout.index
        return SectionIndex([*self.inherited_layout.blocks, *self.body_blocks])

    def list_profiles_supplying_variables(self) -> list[ResolvedProfile]:
        """Return the profiles whose variables apply to the file.

        For a fragment, these are the profiles that include the fragment.
        """
        profiles = [self.profile, self.nearest_valid_ancestor]
        if self.file.kind is PROMPTS:
            ids = self.snapshot.list_dependents(PROMPTS, self.id)[:_MAX_INCLUDING_PROFILES]
            profiles = [self.snapshot.resolve(id) for id in ids]
        return [profile for profile in profiles if profile]

    def list_variable_names(self) -> list[str]:
        """Return the variables that the file declares or gets from a profile."""
        names = self.outline.list_names("variable") if self.file.kind is AGENTS else []
        for profile in self.list_profiles_supplying_variables():
            names += [*profile.settings.required_variables, *profile.settings.variables]
        return list(dict.fromkeys(names))

    def list_inherited_cases(self) -> list[tuple[CachedFile, Symbol]]:
        """Return the id of each test case in the eval files of the ancestors, with its file, nearest first."""
        cases = []
        for ancestor_id in self.project.list_ancestry(self.id):
            for file in self.project.list_files((EVALS, ancestor_id)):
                if file is not self.file:
                    symbols = read_outline(file).yaml_symbols
                    cases += [(file, symbol) for symbol in symbols if symbol.path == ("cases", "id")]
        return cases

    def _get_layer_depth(self) -> int:
        """Return the number of files in higher layers that have this file's id."""
        depth = 0
        while True:
            file = self.snapshot.find_file(AGENTS, self.id, depth)
            if file is None or file.path == self.file.path:
                return depth
            depth += 1

    def _resolve_from_layer_depth(self, skipped_file_count: int) -> ResolvedProfile | None:
        """Resolve `self.id`, ignoring the `skipped_file_count` files with that id in the highest layers."""
        if skipped_file_count == 0:
            return self.snapshot.resolve(self.id)
        resolver = Resolver(
            lambda id, layer_depth: self.snapshot.find_file(
                AGENTS, id, layer_depth + skipped_file_count if id == self.id else layer_depth
            ),
            lambda id, layer_depth: self.snapshot.find_file(PROMPTS, id, layer_depth),
        )
        return resolver.resolve(self.id)
