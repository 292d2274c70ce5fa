"""Selecting the files of a fetched source (a git repository of profiles).

This module applies `--only`, the list of ids that the user selected. It also rejects ids that would override a built-in
file or a file of an installed package.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from directory.backends.cached_file import parse_content
from directory.backends.resource_kinds import AGENTS, EVALS, PROMPTS, SKILLS, ResourceKind
from directory.errors import ConflictError, NotFoundError
from directory.profile.field_parsers import ListEdit
from directory.profile.ids import normalize_id
from directory.sources.fetching import SKILL_DIRECTORIES
from directory.sources.package import SourceCopy, SourcePackage
from directory.text.formatting import abbreviate_hash, format_name_list, quote_for_message
from directory.text.similarity import find_similar_words

Resource = tuple[ResourceKind, str]
"""The kind and id of a profile, prompt, skill or eval file. A skill's id omits the `/index` suffix."""

_SELECTABLE_KINDS = (AGENTS, PROMPTS, SKILLS)


def get_file_resource(path: str) -> Resource | None:
    """Return the kind and id of the file at `path` in a source's directory, or None if it is not a resource."""
    for kind in (EVALS, AGENTS, PROMPTS):
        relative_path = path.removeprefix(f"{kind.directory_name}/")
        if relative_path != path and kind.has_suffix(path):
            return kind, kind.derive_id(relative_path)
    for directory in SKILL_DIRECTORIES:
        relative_path = path.removeprefix(f"{directory}/")
        if relative_path != path and SKILLS.has_suffix(path):
            return SKILLS, SKILLS.derive_id(relative_path).removesuffix("/index")
    return None


def select_files(package: SourcePackage) -> SourcePackage:
    """Return `package` with only the resources in its request's `only` list, their dependencies, and the licences."""
    if not package.direct.request.only:
        return package
    locations_by_resource: dict[Resource, list[tuple[SourceCopy, str]]] = defaultdict(list)
    for copy in package.copies:
        for path in copy.files:
            resource = get_file_resource(path)
            if resource:
                locations_by_resource[resource].append((copy, path))

    pending_resources = _find_named_resources(package.direct, locations_by_resource)
    selected_resources: set[Resource] = set()
    while pending_resources:
        resource = pending_resources.pop()
        if resource in selected_resources:
            continue
        selected_resources.add(resource)
        if resource[0] is AGENTS:
            pending_resources.append((EVALS, resource[1]))
            for copy, path in locations_by_resource.get(resource, ()):
                pending_resources += _list_references(copy.files[path].data)

    copies = [_filter_copy(copy, selected_resources) for copy in package.copies]
    return replace(package, direct=copies[0], transitive=copies[1:])


def _make_resource(kind: ResourceKind, name: str) -> Resource:
    return kind, name.removesuffix("/index") if kind is SKILLS else normalize_id(name)


def _find_named_resources(source_copy: SourceCopy, locations_by_resource: Mapping[Resource, object]) -> list[Resource]:
    """Look up each name in the source's `only` list: first as a profile, then as a prompt, then as a skill."""
    resources = []
    for name in source_copy.request.only:
        matches = [
            _make_resource(kind, name)
            for kind in _SELECTABLE_KINDS
            if _make_resource(kind, name) in locations_by_resource
        ]
        if not matches:
            commit = abbreviate_hash(source_copy.commit)
            detail = f'the source "{source_copy.name}" has no profile {quote_for_message(name)} at {commit}.'
            suggestions = find_similar_words(name, [id for kind, id in locations_by_resource if kind is AGENTS])
            if suggestions:
                detail += f" Did you mean: {', '.join(map(quote_for_message, suggestions))}."
            raise NotFoundError(detail, hint="correct --only, or `only` in agent-directory.toml.")
        resources.append(matches[0])
    return resources


def _list_references(profile_data: bytes) -> Iterator[Resource]:
    frontmatter = parse_content(AGENTS, profile_data).values
    if frontmatter.get("extends"):
        yield AGENTS, frontmatter["extends"]
    for key, kind in (("include", PROMPTS), ("skills", SKILLS)):
        names = frontmatter.get(key) or ()
        for name in names.add if isinstance(names, ListEdit) else names:
            yield _make_resource(kind, name)


def _filter_copy(copy: SourceCopy, selected_resources: set[Resource]) -> SourceCopy:
    skill_ids = [id for kind, id in selected_resources if kind is SKILLS]
    skill_prefixes = tuple(f"{directory}/{id}/" for directory in SKILL_DIRECTORIES for id in skill_ids)
    files = {}
    for path, file in copy.files.items():
        is_license = "/" not in path
        if is_license or path.startswith(skill_prefixes) or get_file_resource(path) in selected_resources:
            files[path] = file
    return replace(copy, files=files)


def reject_reserved_ids(package: SourcePackage, owners_by_resource: Mapping[Resource, str]) -> None:
    """Raise `ConflictError` if `package` would override a reserved resource that its `only` list does not name.

    `owners_by_resource` maps each reserved resource (built-in, or from an installed package) to a description of its
    owner.
    """
    selected_names = package.direct.request.only
    named_resources = {_make_resource(kind, name) for kind in _SELECTABLE_KINDS for name in selected_names}
    for copy in package.copies:
        resources = set(filter(None, map(get_file_resource, copy.files)))
        reserved_resources = sorted(
            (resources & owners_by_resource.keys()) - named_resources, key=lambda resource: resource[1]
        )
        if reserved_resources:
            raise _make_reserved_error(copy, reserved_resources, owners_by_resource)


def _make_reserved_error(
    copy: SourceCopy, reserved_resources: Sequence[Resource], owners_by_resource: Mapping[Resource, str]
) -> ConflictError:
    descriptions = [
        f"the {kind.noun} {quote_for_message(id)} ({owners_by_resource[kind, id]})" for kind, id in reserved_resources
    ]
    return ConflictError(
        f'the source "{copy.name}" would replace {format_name_list(descriptions, 10)}. Nothing was changed.',
        hint="select ids with --only (`only` in agent-directory.toml), and list an id there to allow its replacement.",
        details={"ids": [id for _, id in reserved_resources]},
    )
