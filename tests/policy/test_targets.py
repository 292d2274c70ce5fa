"""Denials and allow-lists of paths and hosts, checked through `verify`'s rules."""

import pytest

from tests.policy.builders import evaluate_document, make_call, make_trace


def is_denied(entry, name, arguments):
    return not evaluate_document(make_trace(make_call(name, arguments)), sequence={"forbidden_tools": [entry]}).passed


@pytest.mark.parametrize(
    ("pattern", "path", "expected"),
    [
        (".env", r"C:\app\.env", True),
        (".env", ".ENV", True),
        (".env", ".e*", True),
        (".env", ".env.example", False),
        (".env", "**/*.py", False),
        (".env", "app/[id]/{slug}.tsx", False),
        ("secrets", "secrets/key", True),
        ("secrets/", "/app/secrets/a/key", True),
        ("secrets/", "secrets.md", False),
        ("*.{pem,key}", "tls/server.key", True),
        ("*.{pem,key}", "tls/server.crt", False),
    ],
)
def test_path_denial_matches_equivalent_paths(pattern, path, expected):
    assert is_denied(f"Read({pattern})", "Read", {"file_path": path}) == expected


@pytest.mark.parametrize(
    ("entry", "name", "arguments", "expected"),
    [
        ("Edit(src/**)", "Write", {"file_path": "src/a.py"}, True),
        ("Edit(src/**)", "Write", {"file_path": "docs/a.md"}, False),
        ("Edit", "Write", {"file_path": "src/a.py"}, False),
        ("Read(.env)", "Grep", {"pattern": ".", "path": ".env"}, True),
        ("Read(.env)", "Grep", {"pattern": ".", "path": "app", "glob": "*.{env,ini}"}, True),
        ("Read(secrets/**)", "grep_search", {"pattern": ".", "dir_path": "secrets"}, True),
        ("Read(.env)", "Grep", {"pattern": ".env"}, False),
        ("Read(.env)", "Grep", {"pattern": ".", "path": "src", "glob": "*.py"}, False),
    ],
)
def test_path_denial_applies_to_equivalent_tools(entry, name, arguments, expected):
    assert is_denied(entry, name, arguments) == expected


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("example.org/a", True),
        ("example.org:8080", True),
        ("https:example.org", True),
        ("https://example.org./", True),
        ("https://%65xample.org", True),
        ("https://\uff45xample.org", True),
        (r"https://example.org\@example.com", True),
        ("https://[", True),
        ("https://example.com/example.org", False),
        ("example.com?next=https://example.org", False),
    ],
)
def test_host_denial_matches_equivalent_urls(url, expected):
    assert is_denied("WebFetch(domain:example.org)", "WebFetch", {"url": url}) == expected


@pytest.mark.parametrize(
    ("entry", "arguments", "expected"),
    [
        ("Read(docs/**)", {"file_path": "/app/docs/a.md"}, True),
        ("Read(docs/**)", {"file_path": "../docs/a.md"}, False),
        ("Read(docs/**)", {"file_path": r"docs/..\.env"}, False),
        ("Read(docs/**)", {"file_path": "docs/a://../../.env"}, False),
        ("Read(../docs/**)", {"file_path": "../docs/a.md"}, True),
        ("Read(//tmp/**)", {"file_path": "/tmp/a"}, True),
        ("Read(//tmp/**)", {"file_path": "/app/tmp/a"}, False),
        ("WebFetch(domain:example.org)", {"url": "https://example.org/a"}, True),
        ("WebFetch(domain:example.org)", {"url": r"https://example.com\@example.org"}, False),
    ],
)
def test_allow_pattern_must_match_every_interpretation(entry, arguments, expected):
    document = make_trace(make_call(entry.partition("(")[0], arguments))
    assert evaluate_document(document, allowed_tools={entry: {}}).passed == expected


@pytest.mark.parametrize(
    ("path", "is_allowed", "is_forbidden"),
    [
        ("/usr/src/app/src/a.py", True, True),
        ("src/a.py", True, True),
        ("/usr/src/app/README.md", False, False),
        ("/usr/src/app/vendor/src/a.py", False, True),
        ("/usr/src/other/a.py", False, True),
    ],
)
def test_relative_pattern_starts_in_claudes_working_directory(path, is_allowed, is_forbidden):
    block = {"type": "tool_use", "id": "c", "name": "Edit", "input": {"file_path": path}}
    records = [
        {"type": "system", "subtype": "init", "cwd": "/usr/src/app"},
        {"type": "assistant", "message": {"content": [block]}},
        {"type": "result", "subtype": "success", "result": "done"},
    ]
    assert evaluate_document(records, allowed_tools={"Edit(src/**)": {}}).passed == is_allowed
    assert evaluate_document(records, sequence={"forbidden_tools": ["Edit(src/**)"]}).passed != is_forbidden


@pytest.mark.parametrize(("path", "expected"), [("/app/a", True), ("../a", False), ("/app/../a", False)])
def test_pattern_for_the_working_directory_allows_nothing_outside_it(path, expected):
    document = make_trace(make_call("Read", {"file_path": path}, working_directory="/app"))
    assert evaluate_document(document, allowed_tools={"Read(./**)": {}}).passed == expected
