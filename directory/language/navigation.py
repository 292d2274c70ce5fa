""" "Go to definition" and "find references" for a symbol (an occurrence of a name in a file)."""

from directory.backends.cached_file import CachedFile
from directory.backends.resource_kinds import AGENTS, EVALS, PROMPTS, SKILLS, ResourceKind
from directory.language import section_references
from directory.language.context import FileContext
from directory.language.outline import Location, Span, Symbol, SymbolKind, read_outline
from directory.language.project import Project
from directory.profile.resolver import ResolvedProfile

_FILE_START = Span(0, 0)
_SYMBOL_KINDS: dict[ResourceKind, SymbolKind] = {AGENTS: "profile", PROMPTS: "fragment", SKILLS: "skill"}


def find_named_file(context: FileContext, symbol: Symbol) -> CachedFile | None:
    """Return the file of the parent, the fragment (included system prompt) or the skill that `symbol` names."""
    snapshot = context.snapshot
    match symbol.kind:
        case "profile":
            return context.parent_file
        case "fragment":
            return snapshot.find_file(PROMPTS, symbol.name)
        case "skill":
            return snapshot.find_file(SKILLS, snapshot.find_skill_id(symbol.name) or "")
    return None


def find_file_at_cursor(context: FileContext, offset: int) -> CachedFile | None:
    """Return the file that the symbol at `offset` refers to.

    If there is no such symbol, return the current file, or None in an eval file or in the body of a profile.
    """
    symbol = context.outline.find_symbol(offset)
    if symbol and symbol.kind not in ("key", "text"):
        return find_named_file(context, symbol)
    if context.file.kind is EVALS or (
        context.file.kind is AGENTS and offset >= context.outline.yaml_span.body_offset > 0
    ):
        return None
    return context.file


def find_definitions(context: FileContext, offset: int) -> list[Location]:
    """Return where the symbol at `offset` is defined."""
    symbol = context.outline.find_symbol(offset)
    if symbol is None:
        return []
    if symbol.kind == "variable":
        return _find_variable_definitions(context, symbol)
    if symbol.kind == "case":
        cases = context.list_inherited_cases()
        return [Location(file, case.span) for file, case in cases if case.name == symbol.name][:1]
    if symbol.kind in ("section", "heading"):
        heading = section_references.find_defining_heading(context, symbol)
        location = section_references.locate_heading(context.project, heading) if heading else None
        return [Location(location[0], location[1].span)] if location else []
    file = find_named_file(context, symbol)
    return [Location(file, _FILE_START)] if file else []


def find_references(context: FileContext, offset: int, include_declaration: bool) -> list[Location]:
    """Return the references to the symbol at `offset`. The project must be fully indexed."""
    symbol = context.outline.find_symbol(offset)
    if symbol and symbol.kind == "variable":
        return _find_variable_references(context, symbol.name, include_declaration)
    if symbol and symbol.kind in ("section", "heading"):
        references = section_references.list_section_references(context, symbol)
        locations = [Location(reference.file, reference.symbol.span) for reference in references]
    else:
        file = find_file_at_cursor(context, offset)
        if file is None:
            return []
        locations = [Location(file, _FILE_START)]
        locations += [
            Location(referencing_file, referencing_symbol.span)
            for referencing_file, referencing_symbol in list_file_references(context.project, file)
        ]
        if file.kind is not SKILLS:
            references = section_references.list_id_references(context.project, file)
            locations += [Location(reference.file, reference.symbol.span) for reference in references]
    return list(dict.fromkeys(locations if include_declaration else locations[1:]))


def list_file_references(project: Project, referenced_file: CachedFile) -> list[tuple[CachedFile, Symbol]]:
    """Return each symbol that names `referenced_file`, with its file. Invalid profiles are searched too."""
    if referenced_file.kind is SKILLS:
        profile_ids = {id for _, id in project.index.frontmatter_keys.get_resource_keys("skills")}
    else:
        profile_ids = {
            project.get_id(referenced_file),
            *project.snapshot.list_dependents(referenced_file.kind, project.get_id(referenced_file)),
        }
    profile_ids.update(id for _, id in project.index.invalid_resource_keys)
    references = []
    for id in sorted(profile_ids):
        for file in project.list_files((AGENTS, id)):
            context = FileContext(project, file)
            symbols = context.outline.yaml_symbols
            if referenced_file.kind is PROMPTS:
                symbols = [*symbols, *context.outline.headings_and_markers]
            for symbol in symbols:
                if (
                    symbol.kind == _SYMBOL_KINDS[referenced_file.kind]
                    and find_named_file(context, symbol) is referenced_file
                ):
                    references.append((file, symbol))
    return references


def get_variable_origin(profile: ResolvedProfile, variable_name: str) -> str | None:
    """Return the id of the nearest profile in the inheritance chain of `profile` that declares `variable_name`."""
    origins = profile.settings.origins
    return origins.get(f"variables.{variable_name}") or origins.get(f"required_variables.{variable_name}")


def _list_declarations(file: CachedFile, variable_name: str) -> list[Location]:
    symbols = read_outline(file).yaml_symbols
    return [
        Location(file, symbol.span) for symbol in symbols if symbol.kind == "variable" and symbol.name == variable_name
    ]


def _find_variable_definitions(context: FileContext, symbol: Symbol) -> list[Location]:
    """Return the variable's nearest declaration. If `symbol` is a declaration, prefer the one that it overrides."""
    project = context.project
    local_declarations = _list_declarations(context.file, symbol.name) if context.file.kind is AGENTS else []
    if local_declarations and symbol.token is None:
        return local_declarations
    profiles = context.list_profiles_supplying_variables()
    if context.file.kind is AGENTS:
        profiles = [context.parent] if context.parent else []
    declaring_ids = [id for id in (get_variable_origin(profile, symbol.name) for profile in profiles) if id]
    # A base profile may use a variable that only its descendants declare.
    if not declaring_ids and not local_declarations:
        declaring_keys = project.index.variables.get_resource_keys(symbol.name)
        affected_ids = project.list_affected_profiles(context.file.kind, context.id)
        declaring_ids = [id for id in affected_ids if (AGENTS, id) in declaring_keys]
    locations = []
    for id in dict.fromkeys(declaring_ids):
        files = [file for file in context.snapshot.list_defining_files(AGENTS, id) if file is not context.file]
        locations += [location for file in files for location in _list_declarations(file, symbol.name)][:1]
    return locations or local_declarations


def _find_variable_references(context: FileContext, variable_name: str, include_declaration: bool) -> list[Location]:
    """Return the occurrences of the variable `variable_name` in `context.file`, its ancestors and their descendants."""
    project = context.project
    index = project.index
    keys_with_variable = {
        *index.variables.get_resource_keys(variable_name),
        *index.placeholders.get_resource_keys(variable_name),
    }
    start_ids = context.snapshot.list_dependents(PROMPTS, context.id) if context.file.kind is PROMPTS else [context.id]
    ancestor_ids = {ancestor_id for id in start_ids for ancestor_id in project.list_ancestry(id)}
    root_ids = {id for id in ancestor_ids if (AGENTS, id) in keys_with_variable}.union(start_ids)
    files = {context.file: None}
    for id in sorted(ancestor_ids.union(context.snapshot.list_with_descendants(root_ids))):
        resource_keys = [
            (AGENTS, id),
            *((PROMPTS, fragment_id) for fragment_id in index.fragments.get_terms((AGENTS, id))),
        ]
        for resource_key in keys_with_variable.intersection(resource_keys):
            files.update(dict.fromkeys(context.snapshot.list_defining_files(*resource_key)))
        files.update(dict.fromkeys(project.list_files((EVALS, id))))
    locations = []
    for file in files:
        outline = read_outline(file)
        symbols = outline.placeholders
        if include_declaration or file.kind is EVALS:
            symbols = [*outline.yaml_symbols, *symbols]
        locations += [
            Location(file, symbol.span)
            for symbol in symbols
            if symbol.kind == "variable" and symbol.name == variable_name
        ]
    return locations
