"""Operations that a fault may interrupt, each with the state that readers can observe."""

from collections.abc import Callable
from typing import NamedTuple

from directory import Directory, NotFoundError, StorageError
from directory.releases.canary import is_canary_key
from tests.git_fixtures import GitRunner
from tests.helpers import make_profile_text, write_file

CANARY_KEY = next(key for key in map(str, range(100)) if is_canary_key(key.encode(), 50))
CHILD_IDS = ("first", "second")


class Scenario(NamedTuple):
    """`prepare` takes the project's root. `run` and `observe` take a `Directory`, and `observe` returns a dict."""

    prepare: Callable
    run: Callable
    observe: Callable
    is_atomic: bool = True
    """If False, each value that `observe` returns changes atomically, but not all of them together."""


def make_base_text(version, **keys):
    return make_profile_text(f"## Style\n{f'{version} style. ' * 500}\n\n## Testing\n{version} tests.", **keys)


def make_skill_text(version):
    return f"---\nname: pdf\ndescription: Fills forms.\n---\n{f'{version} steps. ' * 500}\n"


def make_eval_text(version):
    return f"cases:\n  - id: greets\n    task: {version * 1500}\n    expect:\n      - contains: Hello\n"


def write_base(root, version):
    """Write the profile `base`, with its eval file and its skill."""
    write_file(root / "agents/base.md", make_base_text(version, skills="[pdf]"))
    write_file(root / "agents/base.eval.yaml", make_eval_text(version))
    write_file(root / "skills/pdf/SKILL.md", make_skill_text(version))
    write_file(root / "skills/pdf/scripts/fill.sh", f"echo {version}\n").chmod(0o755)


def write_children(root):
    """Write the children of `base`, which override one of its sections."""
    for id in CHILD_IDS:
        text = make_profile_text(f"## Testing\nTests of {id}.", extends="base", sections="{replace: [Testing]}")
        write_file(root / f"agents/{id}.md", text)


def create_project(root):
    write_base(root, "Old")
    write_children(root)
    git = GitRunner(root)
    git("init", "--quiet")
    git.commit()


def observe_children(directory):
    """Return all that each child gets: its prompt, its skills and its eval cases."""
    state = {}
    for id in CHILD_IDS:
        state[f"prompt of {id}"] = directory.prompt(id)
        state[f"skills of {id}"] = directory.get(id).skills_digest
        state[f"cases of {id}"] = [(case.id, case.task) for case in directory.list_cases(id).cases]
    return state


def get_upstream(root):
    return GitRunner(root.with_name("company"))


def publish_base(root, version):
    write_base(get_upstream(root).directory, version)
    get_upstream(root).commit()


def create_upstream(root):
    GitRunner(root.parent)("init", "--quiet", "company")
    publish_base(root, "Old")
    write_children(root)


def add_source(directory):
    directory.add_source(get_upstream(directory.workspace.project.root).directory)


def create_outdated_source(root):
    create_upstream(root)
    with Directory(root) as directory:
        add_source(directory)
    publish_base(root, "New")


def create_edited_source(root):
    create_outdated_source(root)
    write_base(root / ".agent-sources/company", "Edited")


def observe_sources(directory):
    has_base = "base" in [row.id for row in directory.list().agents]
    listing = directory.list_sources()
    state = observe_children(directory) if has_base else {}
    return state | {"commits": [source.commit for source in listing.sources], "warnings": listing.warnings}


def observe_source_files(directory):
    return read_files(directory.workspace.project.root / ".agent-sources")


def read_files(path):
    """Map each file under `path` to its bytes and its executable bit. Hidden names are left out."""
    paths = [each for each in path.rglob("*") if each.is_file() and "/." not in f"/{each.relative_to(path)}"]
    return {str(each.relative_to(path)): (each.read_bytes(), each.stat().st_mode & 0o100) for each in paths}


def rename_base(directory):
    try:
        directory.rename("base", "core")
    except NotFoundError:
        assert directory.get("core")  # The interrupted rename had finished.


def observe_rename(directory):
    agents = directory.workspace.project.root / "agents"
    return observe_children(directory) | {path.name: True for path in agents.glob("[!.]*")}


def export_children(directory):
    report = directory.export(["claude"], agents=CHILD_IDS)
    if not report.ok:
        raise StorageError(f"the export failed: {[file.reason for file in report.files if file.reason]}")


def create_outdated_export(root):
    create_project(root)
    write_file(root / "skills/pdf/references/removed.md", "Removed")
    with Directory(root) as directory:
        export_children(directory)
    (root / "skills/pdf/references/removed.md").unlink()
    write_file(root / "skills/pdf/references/added.md", "Added")
    write_base(root, "New")


def observe_export(directory):
    return read_files(directory.workspace.project.root / ".claude")


def create_label(root):
    create_project(root)
    with Directory(root) as directory:
        directory.promote("production", all=True)
    write_base(root, "New")


def create_bad_release(root):
    create_label(root)
    with Directory(root) as directory:
        directory.promote("production", all=True)


def create_undone_release(root):
    create_bad_release(root)
    with Directory(root) as directory:
        directory.rollback("production")


def observe_labels(directory):
    state = {"findings": [finding.message for finding in directory.check().findings if "release" in finding.rule_id]}
    for label in directory.list_releases().labels:
        state[f"steps of {label.name}"] = len(directory.release_log(label.name).steps)
        for id in CHILD_IDS:
            for key in (None, CANARY_KEY):
                rendered = directory.render_profile(f"{id}@{label.name}", key=key)
                state[label.name, id, key] = (rendered.system_prompt, rendered.skills_digest)
    return state


def observe_prune(directory):
    snapshots = directory.workspace.project.root / ".agent-releases/snapshots"
    return observe_labels(directory) | {path.name: True for path in snapshots.iterdir()}


def propose_base(directory):
    changes = [
        {"kind": "agents", "id": "base", "content": make_base_text("New", skills="[pdf]")},
        {"kind": "evals", "id": "base", "content": make_eval_text("New")},
        {"kind": "skills", "id": "pdf", "content": make_skill_text("New")},
    ]
    directory.create_proposal("Renew the base", changes)


def create_proposal(root):
    create_project(root)
    with Directory(root) as directory:
        propose_base(directory)


def update_proposal(directory):
    change = {"kind": "agents", "id": "base", "content": make_base_text("Newer")}
    directory.update_proposal(directory.list_proposals().proposals[0].id, changes=[change])


def observe_proposal_update(directory):
    [proposal] = directory.list_proposals().proposals
    texts = [change.content for change in directory.get_proposal(proposal.id).changes]
    return {"texts": texts, "prompt": directory.prompt("first", ref=proposal.branch)}


def apply_proposal(directory):
    directory.apply_proposal(directory.list_proposals().proposals[0].id)


def observe_proposals(directory):
    proposals = []
    for proposal in directory.list_proposals(state="all").proposals:
        texts = [change.content for change in directory.get_proposal(proposal.id).changes]
        prompt = directory.prompt("first", ref=proposal.branch) if proposal.state == "open" else None
        proposals.append((proposal.state, texts, prompt))
    return observe_children(directory) | {"proposals": proposals}


SCENARIOS = {
    "sources add": Scenario(create_upstream, add_source, observe_sources),
    "sources update": Scenario(create_outdated_source, lambda directory: directory.update_sources(), observe_sources),
    "sources sync": Scenario(create_edited_source, lambda directory: directory.sync_sources(), observe_source_files),
    "write of a base with overridden sections": Scenario(
        create_project,
        lambda directory: directory.update("base", make_base_text("New", skills="[pdf]")),
        observe_children,
    ),
    "write of a skill": Scenario(
        create_project, lambda directory: directory.update_skill("pdf", make_skill_text("New")), observe_children
    ),
    "write of an eval file": Scenario(
        create_project, lambda directory: directory.update_cases("base", make_eval_text("New")), observe_children
    ),
    "rename with an eval file": Scenario(create_project, rename_base, observe_rename, is_atomic=False),
    "first export of a skill": Scenario(create_project, export_children, observe_export, is_atomic=False),
    "export of a changed skill": Scenario(create_outdated_export, export_children, observe_export, is_atomic=False),
    "first promotion": Scenario(
        create_project, lambda directory: directory.promote("production", all=True), observe_labels
    ),
    "canary": Scenario(
        create_label, lambda directory: directory.promote("production", all=True, percent=50), observe_labels
    ),
    "rollback": Scenario(create_bad_release, lambda directory: directory.rollback("production"), observe_labels),
    "prune": Scenario(
        create_undone_release, lambda directory: directory.prune_releases(), observe_prune, is_atomic=False
    ),
    "proposal": Scenario(create_project, propose_base, observe_proposals),
    "update of a proposal": Scenario(create_proposal, update_proposal, observe_proposal_update, is_atomic=False),
    "application of a proposal": Scenario(create_proposal, apply_proposal, observe_proposals, is_atomic=False),
}
