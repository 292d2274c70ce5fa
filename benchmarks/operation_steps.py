"""The project and the sequence of operations that `operation_matrix` times."""

import random
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.corpus import generate_markdown, make_corpus, make_profile_id
from benchmarks.proposals import run_git
from directory import Directory
from directory.backends.cached_file import compute_revision
from directory.models.proposals import ProposedChange

BASE_ID = make_profile_id(0)
LEAF_ID = make_profile_id(8)
LABEL = "production"

_SKILL_FILE_COUNT = 50
_CASE_COUNT = 20
_MAX_RELEASE_COUNT = 1000


class Step(NamedTuple):
    """One call of the `Directory` method `method`, and the equivalent arguments of the command, if it has any."""

    label: str
    method: str
    arguments: dict[str, Any]
    command: Sequence[str] = ()
    stdin: str = ""


def create_project(root: Path, profile_count: int) -> None:
    """Create a git repository with profiles, a skill, eval cases, a source, and a label of up to 1,000 profiles."""
    make_corpus(root, profile_count)
    source_root = root.with_name(f"{root.name}-source")
    files = {
        source_root / "agents/company.md": "---\nname: Company\n---\nBe accurate.\n",
        root / "skills/pdf/SKILL.md": "---\nname: pdf\ndescription: Fills forms.\n---\nFill the form.\n",
        root / f"agents/{BASE_ID}.eval.yaml": format_cases("first"),
    }
    for index in range(_SKILL_FILE_COUNT):
        files[root / f"skills/pdf/references/{index}.txt"] = "A line of reference text.\n" * 200
    for path, text in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    for repository in (source_root, root):
        run_git(repository, "init")
    _commit_all(source_root)
    with Directory(root) as directory:
        directory.add_source(str(source_root))
        directory.promote(LABEL, [make_profile_id(index) for index in range(min(profile_count, _MAX_RELEASE_COUNT))])
    _commit_all(root)


def _commit_all(repository: Path) -> None:
    run_git(repository, "add", ".")
    run_git(repository, "commit", "--message", "Add the files")


def format_cases(word: str) -> str:
    cases = [
        f"  - {{id: case-{index}, task: Say {word}, expect: [contains: {word}]}}\n" for index in range(_CASE_COUNT)
    ]
    return "cases:\n" + "".join(cases)


def generate_profile_steps(round_id: str) -> Iterator[Step]:
    """Yield the steps that need only profiles. Each round deletes the profile that it creates."""
    yield Step("get", "get", {"id": LEAF_ID}, ["get", LEAF_ID, "--json"])
    yield Step("prompt, with a mode", "prompt", {"id": LEAF_ID, "mode": "ask"}, ["get", LEAF_ID, "--mode", "ask"])
    yield Step("render", "render_profile", {"id": LEAF_ID, "mode": "ask"})
    yield Step("source", "source", {"id": LEAF_ID}, ["get", LEAF_ID, "--raw"])
    yield Step("list 20", "list", {"limit": 20}, ["list", "--limit", "20"])
    yield Step("list all", "list", {"limit": 10**6}, ["list"])
    yield Step("search", "list", {"q": "latency budgt", "limit": 20}, ["list", "latency budgt", "--limit", "20"])
    yield Step("list system prompts", "list_system_prompts", {}, ["prompts", "list"])
    yield Step("list skills", "list_skills", {}, ["skills"])
    yield Step("preview a base", "preview", {"id": BASE_ID, "body": round_id})

    id = f"new-{round_id}"
    renamed_id = f"{id}-b"
    content = f"---\nname: New\nextends: {BASE_ID}\n---\n{generate_markdown(7000, random.Random(round_id))}\n"
    new_content = content + "More."
    revision = compute_revision(content.encode())
    keys = {"reasoning_effort": round_id}  # No profile overrides it, so it changes each descendant.
    assignment = f"reasoning_effort={round_id}"
    yield Step("create", "create", {"id": id, "content": content}, ["create", id, "-"], content)
    yield Step("update", "update", {"id": id, "content": new_content}, ["update", id, "-"], new_content)
    yield Step("patch", "patch", {"id": id, "set": keys}, ["update", id, "--set", assignment])
    yield Step("history", "history", {"id": id}, ["history", id])
    yield Step("restore", "restore", {"id": id, "revision": revision}, ["restore", id, revision])
    yield Step("rename", "rename", {"id": id, "to": renamed_id}, ["rename", id, renamed_id])
    yield Step("delete", "delete", {"id": renamed_id}, ["delete", renamed_id])
    yield Step("patch a base", "patch", {"id": BASE_ID, "set": keys}, ["update", BASE_ID, "--set", assignment])


def generate_project_steps(root: Path, round_id: str) -> Iterator[Step]:
    """Yield the profile steps, and then those that need the project of `create_project`."""
    yield from generate_profile_steps(round_id)
    yield Step("check, after that edit", "check", {}, ["check"])
    yield Step("diff, after that edit", "diff", {"before": "HEAD"}, ["diff"])

    yield Step("promote one", "promote", {"label": LABEL, "ids": [LEAF_ID]}, ["releases", "promote", LABEL, LEAF_ID])
    yield Step("prompt at a label", "prompt", {"id": LEAF_ID, "ref": LABEL}, ["get", f"{LEAF_ID}@{LABEL}"])
    yield Step("list releases", "list_releases", {}, ["releases", "list"])
    yield Step("release log", "release_log", {"label": LABEL, "limit": 1}, ["releases", "log", LABEL, "--limit", "1"])
    yield Step("rollback", "rollback", {"label": LABEL}, ["releases", "rollback", LABEL])

    path = "references/7.txt"
    yield Step("list a skill's files", "list_skill_files", {"id": "pdf"}, ["skills", "pdf", "--files"])
    yield Step("get a skill's file", "get_skill_file", {"id": "pdf", "path": path}, ["skills", "pdf", path])
    yield Step("list cases", "list_cases", {"id": LEAF_ID})
    yield Step("update cases", "update_cases", {"id": BASE_ID, "content": format_cases(round_id)})
    yield Step("list sources", "list_sources", {}, ["sources", "list"])

    yield from _generate_proposal_steps(root, round_id)
    yield Step("audit", "list_audit_records", {"limit": 100}, ["audit", "--limit", "100"])


def _generate_proposal_steps(root: Path, round_id: str) -> Iterator[Step]:
    content = (root / f"agents/{LEAF_ID}.md").read_text(encoding="utf-8") + f"- {round_id}\n"
    arguments = {"title": round_id, "changes": [ProposedChange(kind="agents", id=LEAF_ID, content=content)]}
    yield Step("propose", "create_proposal", arguments, ["proposals", "create", round_id, f"{LEAF_ID}=-"], content)
    yield Step("list proposals", "list_proposals", {}, ["proposals", "list"])
    with Directory(root) as directory:
        id = next(proposal.id for proposal in directory.list_proposals().proposals if proposal.title == round_id)
    yield Step("review a proposal", "get_proposal", {"id": id}, ["proposals", "get", id])
    yield Step("apply a proposal", "apply_proposal", {"id": id}, ["proposals", "apply", id])
