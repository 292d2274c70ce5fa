"""Invariants of sections, eval files, sources, releases and skills. Each check raises if one is violated."""

from contextlib import suppress
from itertools import pairwise
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

from directory import Directory
from directory.backends.cached_file import parse_content
from directory.backends.lock_file import parse_lock_file
from directory.backends.resource_kinds import SKILLS
from directory.errors import DirectoryError, InvalidFileError
from directory.evals.case_editor import set_case
from directory.evals.parser import parse_eval_file
from directory.models.evals import EvalCase
from directory.profile.blocks import build_segments, join_blocks, select_blocks_in_scope
from directory.profile.encoded_text import EncodedText
from directory.profile.errors import ParseError
from directory.profile.frontmatter.delimiters import LINE_END
from directory.profile.headings import find_structural_lines
from directory.profile.layout import Layout
from directory.profile.parser import Document, parse_profile
from directory.profile.section_edits import build_layout
from directory.profile.section_targets import LayoutError
from directory.profile.segments import PromptSegment
from directory.profile.skill_spec import find_spec_violations
from directory.releases.storage import RELEASES_DIRECTORY_NAME, compute_hash
from directory.sources.manifest import SourceRequest, edit_manifest, parse_manifest

SNAPSHOT_HASH_PLACEHOLDER = "f" * 64
PREVIOUS_STEP_PLACEHOLDER = f"000000-{'e' * 16}"
FRAGMENT = PromptSegment("fragment", "style", EncodedText("## Style\nBe plain."))


def check_headings(text):
    """Check that the structural lines of `text` do not overlap, and that its blocks contain all of it."""
    for previous, current in pairwise(find_structural_lines(text.encode())):
        assert previous.start < previous.end < current.start, current
    layout = Layout().with_segments([PromptSegment("profile", "base", EncodedText(text))])
    if layout.blocks:
        assert join_blocks(layout.blocks).strip() == text.strip()


def check_section_edits(parent_text, child_text):
    """Check that the child is rejected, or keeps the parent's locked and unedited sections and its own text."""
    try:
        parent = _build_profile_layout(Layout(), "parent", parse_profile(parent_text))
        document = parse_profile(child_text)
        child = _build_profile_layout(parent, "child", document)
    except (ParseError, LayoutError):
        return
    for lock in parent.locks:
        assert join_blocks(select_blocks_in_scope(child.blocks, lock.scope)) == lock.text, lock

    dropped_scopes = set()
    for action in ("replace", "remove"):
        for name in document.values.get("sections", {}).get(action, ()):
            dropped_scopes.update(heading.scopes[-1] for heading in parent.index.find_sections(name))
    expected_spans = _list_spans([block for block in parent.blocks if dropped_scopes.isdisjoint(block.scopes)])
    assert _list_spans(child.blocks) == expected_spans

    prompt = "".join(segment.text.utf8.decode() for segment in build_segments(child.blocks))
    local = Layout().with_segments([PromptSegment("profile", "child", document.body)])
    for block in local.blocks:
        if not block.is_heading and "{{>" not in block.text:
            assert block.text in prompt, block.text


def _build_profile_layout(inherited, id, document):
    fragments = {FRAGMENT.id: FRAGMENT} if "{{>" in document.body.utf8.decode() else {}
    return build_layout(inherited, id, document, fragments)


def _list_spans(blocks):
    """List the byte offsets of those of `blocks` that are from the parent's body."""
    return [(block.start, block.end) for block in blocks if block.source.segment.id == "parent"]


def check_eval_file(text, value):
    """Check that `text` is rejected, or that each edit with the string `value` is rejected or changes only its case."""
    try:
        document = parse_eval_file(text)
    except ParseError as error:
        assert error.line, error
        return
    cases = {id: defined.case for id, defined in document.cases.items()}
    edits = [("new", EvalCase(id="new", task=value, expect=[{"contains": value}]))]
    for id, case in list(cases.items())[:2]:
        edits.append((id, None))
        edits.append((id, case.model_copy(update={"task": value, "variables": {"a": value}})))
        edits.append((id, case.model_copy(update={"expect": [*case.expect[1:], {"equals": value}]})))
    for id, case in edits:
        try:
            edited_text = set_case(text, id, case)
        except ParseError:
            continue
        edited = parse_eval_file(edited_text)
        expected_cases = list(filter(None, (cases | {id: case}).values()))
        assert [defined.case for defined in edited.cases.values()] == expected_cases, edited_text
        assert _get_skip_reasons(edited) == _get_skip_reasons(document), edited_text


def _get_skip_reasons(document):
    return {id: skip.reason for id, skip in document.skips.items()}


def check_manifest(data):
    """Check that `data` is rejected, or that adding, changing and removing a source round-trip."""
    try:
        requests = parse_manifest(data)
    except InvalidFileError:
        return
    assert edit_manifest(data, requests) == data
    variants = [requests | {"new": SourceRequest(url="https://example.com/new.git", only=["a"])}]
    for name, request in requests.items():
        variants.append(requests | {name: request.model_copy(update={"ref": "v9"})})
        variants.append({other: requests[other] for other in requests if other != name})
    for expected in variants:
        try:
            edited = edit_manifest(data, expected)
        except InvalidFileError:
            continue
        assert parse_manifest(edited) == expected, edited


def check_lock_file(data):
    """Check that `data` is rejected, or round-trips, orders its sources and has only paths inside them."""
    try:
        lock = parse_lock_file(data)
    except InvalidFileError:
        return
    assert parse_lock_file(lock.serialize()) == lock
    names = lock.list_source_names()
    for name, source in lock.sources.items():
        for lower_name in source.shadows:
            assert names.index(name) < names.index(lower_name), names
        for path in map(PurePosixPath, source.files):
            assert not path.is_absolute(), path
            assert ".." not in path.parts, path


def check_release(data):
    """Check that a label raises `DirectoryError` or serves JSON. The lines of `data` are a snapshot and the steps."""
    snapshot, *steps = data.split(b"\n")
    snapshot_hash = compute_hash(snapshot)
    files = {f"snapshots/{snapshot_hash}.json": snapshot}
    step_id = PREVIOUS_STEP_PLACEHOLDER
    for sequence, step in enumerate(steps, 1):
        step = step.replace(SNAPSHOT_HASH_PLACEHOLDER.encode(), snapshot_hash.encode())
        step = step.replace(PREVIOUS_STEP_PLACEHOLDER.encode(), step_id.encode())
        step_id = f"{sequence:06}-{compute_hash(step)[:16]}"
        files[f"steps/production/{step_id}.json"] = step
    with TemporaryDirectory() as root:
        Path(root, "agents").mkdir()
        for name, content in files.items():
            path = Path(root, RELEASES_DIRECTORY_NAME, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        with Directory(root) as directory, suppress(DirectoryError):
            directory.list_releases().model_dump_json()
            directory.release_log("production").model_dump_json()
            with suppress(DirectoryError):
                directory.rollback("production", dry_run=True)
            directory.render_profile("a@production", key="user")
            profile = directory.get("a@production")
            profile.model_dump_json()
            assert profile.id == "a"
            assert directory.prompt("a@production") == profile.system_prompt
            return profile
    return None


def check_skill(data):
    """Check that each violation in the SKILL.md `data` is at a line that exists, and that a wrong name is one."""
    document = parse_content(SKILLS, data).document
    if not isinstance(document, Document):
        return
    line_count = len(LINE_END.split(data.decode(errors="replace")))
    violations = find_spec_violations(document, "pdf-forms")
    for violation in violations:
        assert 1 <= violation.line <= line_count, violation
    if not violations:
        name = document.values["name"].strip()
        assert not name.isascii() or name == "pdf-forms", name
        assert 1 <= len(document.values["description"].strip()) <= 1024
