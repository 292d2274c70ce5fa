"""Version 1 of the stored formats, which every later release must read and must write alike."""

import hashlib
import json

import pytest

from directory import InvalidFileError
from tests.helpers import write_file

SOURCE = "---\nname: A\nmodel: opus\ntools: [Read]\nvariables: {who: you}\n---\nGreet {{who}}.\n"
SNAPSHOT = {
    "version": 1,
    "id": "a",
    "chain": ["a"],
    "prompt": [{"kind": "profile", "id": "a", "text": ["Greet {{who}}."]}],
    "settings": {
        "model": "opus",
        "reasoning_effort": None,
        "harness": None,
        "skills": [],
        "tools": ["Read"],
        "disallowed_tools": [],
        "functions": [],
        "include": [],
        "variables": {"who": "you"},
        "extra": {},
        "policies": [],
        "origins": {"model": "a", "tools": "a", "variables.who": "a"},
    },
    "modes": {"ask": ["Ask."], "agent": ["Act."]},
    "skills": {},
    "unknown_skills": [],
    "display": {"name": "A"},
    "source": SOURCE.split("\n"),
}


def store_document(releases, name_template, document):
    data = (json.dumps(document, indent=2) + "\n").encode()
    hash = hashlib.sha256(data).hexdigest()
    write_file(releases / name_template.format(hash), data)
    return hash


def store_release(releases, snapshot):
    version = {"snapshot": store_document(releases, "snapshots/{}.json", snapshot), "digest": "0" * 64}
    change = {"id": "a", "before": None, "after": {"stable": version | {"fingerprint": "0" * 64}}}
    step = {
        "version": 1,
        "label": "production",
        "op": "promote",
        "created_at": "2027-01-05T10:00:00.000Z",
        "author": "Ada",
        "message": "",
        "source": None,
        "parents": [],
        "changes": [change],
    }
    store_document(releases, "steps/production/000001-{:.16}.json", step)
    return version["snapshot"]


def test_version_1_is_read_and_written(directory, root, releases):
    hash = store_release(releases, SNAPSHOT)
    assert directory.prompt("a@production", mode="ask", variables={"who": "Ann"}) == "Ask.\n\nGreet Ann."
    assert directory.get("a@production").modified_at == "2027-01-05T10:00:00.000Z"
    write_file(root / "agents/a.md", SOURCE)
    write_file(root / "prompts/ask.md", "Ask.")
    write_file(root / "prompts/agent.md", "Act.")
    assert directory.promote("staging", ["a"]).changes[0].after.stable.snapshot == hash


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"version": 2}, "upgrade agent-directory"),
        ({"settings": SNAPSHOT["settings"] | {"sandbox": True}}, "settings.sandbox: unknown key"),
        ({"id": "b"}, 'not a snapshot of "a"'),
    ],
)
def test_unknown_snapshot_content_is_rejected(directory, releases, changes, message):
    store_release(releases, SNAPSHOT | changes)
    with pytest.raises(InvalidFileError, match=message):
        directory.prompt("a@production")


@pytest.mark.parametrize(("id", "path"), [("../x/index", "SKILL.md"), ("x", "../y"), ("x", "/y"), ("x", ".git/config")])
def test_skill_path_that_leaves_skill_is_rejected(directory, releases, id, path):
    skill = {"version": 1, "id": id, "files": [{"path": path, "size": 0, "executable": False, "sha256": "0" * 64}]}
    store_release(releases, SNAPSHOT | {"skills": {"x": store_document(releases, "skills/{}.json", skill)}})
    with pytest.raises(InvalidFileError, match=r"\.agent-releases/skills/"):
        directory.get("a@production")
