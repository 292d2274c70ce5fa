"""Fetching a source: a git repository whose profiles, prompts, eval files, skills and licence are copied to a project.

The repository may have sources of its own, committed in its `.agent-sources/`. Those are its transitive sources.
"""

import re
from contextlib import ExitStack
from pathlib import Path

from directory.backends.layers import LOCK_FILE_NAME, SOURCES_DIRECTORY_NAME
from directory.backends.lock_file import MAX_LOCK_BYTES, LockedSource, parse_lock_file
from directory.backends.resource_kinds import AGENTS, EVALS, PROMPTS
from directory.errors import DirectoryError, InvalidInputError, NotFoundError
from directory.git.remote import ProgressCallback, fetch_commit
from directory.git.tree_walker import SUBMODULE_MODE, SYMLINK_MODE, TREE_MODE, TreeNode, TreeWalker
from directory.profile.errors import ParseError
from directory.profile.frontmatter.delimiters import locate_frontmatter
from directory.profile.size_limits import MAX_FILE_BYTES
from directory.sources.manifest import SourceRequest, normalize_request
from directory.sources.package import SourceCopy, SourceFile, SourcePackage
from directory.sources.tree_reader import FileListing, TreeReader
from directory.sources.urls import compute_source_identity, get_fetch_url, join_url
from directory.text.formatting import abbreviate_hash, format_name_list, quote_for_message

SKILL_DIRECTORIES = ("skills", ".agents/skills")

_LICENSE_NAME_PATTERN = re.compile(r"(?:(?:un)?licen[cs]e|copying|notice)(?:[._-][\w.-]*\w)?", re.IGNORECASE | re.ASCII)
_INSTRUCTION_SUFFIXES = (".prompt.md", ".instructions.md")


def fetch_package(
    source_name: str, request: SourceRequest, project_root: Path, on_progress: ProgressCallback | None = None
) -> SourcePackage:
    """Fetch all files of the source `source_name`, ignoring `request.only`. Nothing in `project_root` is changed."""
    request = normalize_request(request)
    if on_progress:
        on_progress(f"Fetching {request.url}\n")
    url = get_fetch_url(request.url, project_root)
    with fetch_commit(url, request.ref, project_root, on_progress) as (repository, commit), ExitStack() as exit_stack:
        walker = TreeWalker(repository, commit, exit_stack)
        reader = TreeReader(source_name, walker, _find_source_root(walker, request))
        warnings: list[str] = []
        if _has_project_layout(reader, has_path_option=request.path is not None):
            files = reader.read_files(_list_project_files(reader))
            transitive_copies = _read_transitive_sources(reader, request, project_root)
        else:
            files = _read_plain_directory(reader, warnings) if request.path else {}
            transitive_copies = []
        if not files and not transitive_copies:
            raise InvalidInputError(
                f"{_describe_location(request)} has no profiles, prompts or skills at {abbreviate_hash(commit)}.",
                hint="pass --path with a directory that has agents/, or with a directory of agent files.",
            )
        files |= reader.read_files(_list_license_files(reader))
    source_identity = compute_source_identity(request.url, request.path, project_root)
    transitive_copies = [source_copy for source_copy in transitive_copies if source_copy.identity != source_identity]
    direct_copy = SourceCopy(
        source_name,
        source_identity,
        request,
        commit,
        files,
        {source_copy.identity for source_copy in transitive_copies},
    )
    return SourcePackage(direct_copy, transitive_copies, warnings)


def _describe_location(request: SourceRequest) -> str:
    return f"{quote_for_message(request.path)} in {request.url}" if request.path else request.url


def _find_source_root(walker: TreeWalker, request: SourceRequest) -> TreeNode:
    node = walker.resolve_path(walker.root, request.path or ".")
    if node is None or node.mode != TREE_MODE:
        raise NotFoundError(
            f"{_describe_location(request)} is not a directory inside that repository.",
            hint="correct --path or --ref.",
        )
    return node


def _has_project_layout(reader: TreeReader, *, has_path_option: bool) -> bool:
    """Return True if the source is laid out like a project root, and False if it is a plain directory of agent files.

    `has_path_option` is True if the user selected the directory with `--path`.
    """
    children = reader.walker.get_children(reader.root)
    if AGENTS.directory_name in children or LOCK_FILE_NAME in children:
        return True
    if children.keys().isdisjoint({PROMPTS.directory_name, "skills", ".agents"}):
        return False
    # Without `--path`, top-level files with frontmatter may be documentation, so they do not count as profiles.
    if not has_path_option:
        return True
    return not any(_is_prompt_file(name) and _is_profile_blob(reader, node) for name, node in children.items())


def _is_profile_blob(reader: TreeReader, node: TreeNode) -> bool:
    return _is_blob(node) and _has_frontmatter(reader.walker.read_blob(node, MAX_FILE_BYTES))


def _is_blob(node: TreeNode) -> bool:
    return node.mode not in (TREE_MODE, SYMLINK_MODE, SUBMODULE_MODE)


def _is_prompt_file(name: str) -> bool:
    return PROMPTS.has_suffix(name) and name.lower() != "readme.md"


def _is_agent_file(name: str) -> bool:
    return _is_prompt_file(name) or EVALS.has_suffix(name)


def _list_project_files(reader: TreeReader) -> FileListing:
    listings = {
        AGENTS.directory_name: reader.list_files(AGENTS.directory_name, _is_agent_file),
        PROMPTS.directory_name: reader.list_files(PROMPTS.directory_name, _is_prompt_file),
    }
    for directory in SKILL_DIRECTORIES:
        listings[directory] = reader.list_files(directory, lambda name: True, include_hidden=True)
    files: FileListing = {}
    for directory, listing in listings.items():
        files |= {f"{directory}/{path}": node for path, node in listing.items()}
    return files


def _read_plain_directory(reader: TreeReader, warnings: list[str]) -> dict[str, SourceFile]:
    """Return the profiles and eval files of a source without the project layout, with paths under `agents/`.

    If files are skipped, append a message that names them to `warnings`.
    """
    listing = reader.list_files(".", _is_agent_file)
    skill_prefixes = tuple(path.removesuffix("SKILL.md") for path in listing if f"/{path}".endswith("/SKILL.md"))
    files = {}
    skipped_paths = []
    for path, file in reader.read_files(listing).items():
        is_documentation = not file.error and AGENTS.has_suffix(path) and not _has_frontmatter(file.data)
        if is_documentation or path.startswith(skill_prefixes) or path.endswith(_INSTRUCTION_SUFFIXES):
            skipped_paths.append(path)
        else:
            files[f"{AGENTS.directory_name}/{path}"] = file._replace(is_executable=False)
    if skipped_paths:
        paths = format_name_list([quote_for_message(path) for path in skipped_paths])
        warnings.append(f'these files of "{reader.name}" are not agent files, and were skipped: {paths}')
    return files


def _has_frontmatter(data: bytes) -> bool:
    """Return True if `data` has frontmatter, including malformed frontmatter."""
    text = data.decode(errors="replace")
    try:
        locate_frontmatter(text)
    except ParseError as error:
        return error.rule != "no-header" or text.lstrip("\ufeff").startswith("---")
    return True


def _list_license_files(reader: TreeReader) -> FileListing:
    """Return the licence files of the source's directory, or else of its nearest ancestor that has some."""
    directory: TreeNode | None = reader.root
    while directory:
        listing: FileListing = {}
        for name in filter(_LICENSE_NAME_PATTERN.fullmatch, reader.walker.get_children(directory)):
            node = reader.walker.resolve_path(directory, name)
            # Skip a profile with a similar name, such as license-auditor.md.
            if node and _is_blob(node) and not _is_profile_blob(reader, node):
                listing[name] = node
        if listing:
            return listing
        directory = directory.parent
    return {}


def _read_transitive_sources(reader: TreeReader, request: SourceRequest, project_root: Path) -> list[SourceCopy]:
    """Return the sources in the fetched repository's `agent-directory.lock`, read from its `.agent-sources/`."""
    lock_node = reader.find_node(LOCK_FILE_NAME)
    if lock_node is None or lock_node.mode == TREE_MODE:
        if reader.find_node(SOURCES_DIRECTORY_NAME):
            raise _make_upstream_error(reader, f"has {SOURCES_DIRECTORY_NAME} and no {LOCK_FILE_NAME}")
        return []
    display_name = f'the {LOCK_FILE_NAME} of the source "{reader.name}"'
    lock_file = parse_lock_file(reader.walker.read_blob(lock_node, MAX_LOCK_BYTES + 1), display_name)
    copies_by_name = {}
    for name in lock_file.list_source_names():
        locked_source = lock_file.sources[name]
        url = join_url(request.url, request.path, locked_source.url)
        try:
            transitive_request = normalize_request(
                SourceRequest(url=url, ref=locked_source.ref, path=locked_source.path)
            )
        except InvalidInputError as error:
            raise InvalidInputError(
                f'in {display_name}, "{name}" is invalid: {error.detail}', hint=error.hint
            ) from None
        identity = compute_source_identity(url, transitive_request.path, project_root)
        files = _read_committed_copy(reader, name, locked_source)
        copies_by_name[name] = SourceCopy(name, identity, transitive_request, locked_source.commit, files)
    for name, source_copy in copies_by_name.items():
        source_copy.shadows = {
            copies_by_name[shadowed_name].identity for shadowed_name in lock_file.sources[name].shadows
        }
    return list(copies_by_name.values())


def _read_committed_copy(reader: TreeReader, source_name: str, locked_source: LockedSource) -> dict[str, SourceFile]:
    directory = f"{SOURCES_DIRECTORY_NAME}/{source_name}"
    listing = reader.list_files(directory, lambda source_name: True, include_hidden=True)
    files = reader.read_files({path: node for path, node in listing.items() if path in locked_source.files})
    executable_paths = set(locked_source.executable)
    for path, expected_hash in locked_source.files.items():
        file = files.get(path)
        if file and file.error:
            raise file.error
        if file is None or file.hash != expected_hash:
            verb_phrase = "lacks" if file is None else "has an edited"
            raise _make_upstream_error(reader, f"{verb_phrase} {directory}/{path}, which its {LOCK_FILE_NAME} pins")
        files[path] = file._replace(is_executable=path in executable_paths)
    return files


def _make_upstream_error(reader: TreeReader, cause: str) -> DirectoryError:
    return InvalidInputError(
        f'the source "{reader.name}" {cause}.',
        hint=f"in its repository, run `directory sources sync`, and commit {SOURCES_DIRECTORY_NAME} and the lock file.",
    )
