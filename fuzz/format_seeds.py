"""Seed inputs for `fuzz.format_properties`, and the tokens of those formats."""

import json

from fuzz.format_properties import PREVIOUS_STEP_PLACEHOLDER, SNAPSHOT_HASH_PLACEHOLDER
from fuzz.seeds import PROFILES
from tests.releases.test_formats import SNAPSHOT

FORMAT_TOKENS = [
    *("\n## ", "\n### ", "\n===\n", "\n~~~\n", "<!--", "-->", "\n{{> style}}\n", " > ", "\t", "\n1. "),
    *("replace", "append", "remove", "lock", "\n[sources.b]\n", "\n[sources]\n", "sources.", '"""', " = {", "\r"),
]

_PARENT_BODY = "Hi.\n# A\na\n## B\nb\n```\n# no\n```\nC\n---\n- c\n{{> style}}\n# D\n<!-- x -->\n## B\nd"
_CHILDREN = [
    "---\nsections: {replace: [A > B], append: [C]}\n---\n# A\n## B\nnew\n## C\nmore",
    "---\nsections: {remove: [A], lock: [E]}\n---\n# E\ne",
    "---\nsections: {append: [A, Style]}\n---\n{{> style}}\n# A\nx\n# Style\ny",
]
SECTIONS = [f"---\nsections: {{lock: [D]}}\n---\n{_PARENT_BODY}\0{child}".encode() for child in _CHILDREN]

_EVAL_FILES = [
    "cases:\n  # why\n  - id: a\n    task: Hi # note\n    expect:\n      - contains: x\n      - max_tokens: 9\n"
    "  - {id: b, task: Go}\nskip:\n  c: old\n",
    "version: 1\ncases:\n- &a\n  id: a\n  task: |\n    Two\n    lines\n  files: {a/b: x}\n- <<: *a\n  id: b\n",
    "{cases: [{id: a, task: t, expect: {regex: 'a+', json_schema: {type: object, required: [a]}}}]}",
    "\ufeffskip: [{id: c, reason: r}]\r\ncases:\r\n  id: a\r\n  task: t\r\n  required: yes\r\n",
]
EVAL_FILES = [f"{text}\0New: text".encode() for text in _EVAL_FILES]

MANIFESTS = [
    b'version = 1\n# why\n[sources.a]\nurl = "https://example.com/a"\nref = "v1" # pin\npath = "x/y"\nonly = ["b"]\n',
    b'sources = {a = {url = "git@example.com:a.git"}, b = {url = "../b"}}\r\n',
    b'sources.a.url = "../a"\nversion = 1\nsources.b.url = "../b"\n',
    b'[sources]\na.url = "../a"\nb = {url = "../b"}\n[sources.c]\nurl = "../c"\n',
]

_SOURCE = {"url": "../a", "ref": "v1", "commit": "0" * 40, "files": {"agents/a.md": "0" * 64}, "executable": ["x"]}
_LOCK = {
    "version": 1,
    "sources": {
        "a": _SOURCE | {"shadows": ["b"], "copies": {"b": {"commit": "1" * 40, "files": ["agents/a.md"]}}},
        "b": _SOURCE | {"transitive": True, "path": "x", "only": ["a"]},
    },
    "bundles": {"c": {"distribution": "c", "version": "1.0", "hash": "0" * 64}},
}
LOCK_FILES = [json.dumps(_LOCK).encode()]

_VERSION = {"snapshot": SNAPSHOT_HASH_PLACEHOLDER, "digest": "0" * 64, "fingerprint": "0" * 64}
_STEP = {
    "version": 1,
    "label": "production",
    "op": "promote",
    "created_at": "2027-01-05T10:00:00.000Z",
    "author": "a",
    "message": "",
    "source": None,
    "parents": [],
    "changes": [{"id": "a", "before": None, "after": {"stable": _VERSION}}],
}
_CANARY = {"id": "a", "before": {"stable": _VERSION}, "after": {"stable": _VERSION, "canary": _VERSION, "percent": 10}}
_ROLLBACK = {"id": "a", "before": _CANARY["after"], "after": _CANARY["before"], "undoes": [PREVIOUS_STEP_PLACEHOLDER]}
_LATER_STEPS = [
    _STEP | {"parents": [PREVIOUS_STEP_PLACEHOLDER], "changes": [_CANARY]},
    _STEP | {"parents": [PREVIOUS_STEP_PLACEHOLDER], "op": "rollback", "changes": [_ROLLBACK]},
]
RELEASES = ["\n".join(map(json.dumps, [SNAPSHOT, _STEP, *_LATER_STEPS[:count]])).encode() for count in range(3)]

_SKILL = "---\nname: pdf-forms\ndescription: Fill forms\ncompatibility: any\nmetadata:\n  a: b\n---\nSteps.\n"
SKILL_FILES = [text.encode() for text in (_SKILL, *PROFILES)]
