"""Section edits, locks, fragment markers and `include` edits."""

import pytest

from directory import InheritanceError, InvalidFileError
from tests.helpers import make_profile_text, write_file

BASE = """Intro.

## Testing
Use pytest.

### Fixtures
Keep them small.


## **Output format:**
Be brief.
## Examples
One."""
NESTED = "# Title\n\n## Review\nRead.\n\n### Testing\nR.\n\n## Build\n\n### Testing\nB."


@pytest.fixture
def write_chain(root, agents):
    """Return a function that writes the profiles p0, p1, ..., each a body and keys, and returns the last id."""
    write_file(root / "prompts" / "safety.md", "# Safety\nNo secrets.\n")
    write_file(root / "prompts" / "style.md", "Plain words.\n")

    def write_profiles(*profiles):
        for index, (body, keys) in enumerate(profiles):
            parent = {"extends": f"p{index - 1}"} if index else {}
            write_file(agents / f"p{index}.md", make_profile_text(body, **parent, **keys))
        return f"p{len(profiles) - 1}"

    return write_profiles


@pytest.mark.parametrize(
    ("base", "sections", "body", "expected"),
    [
        (
            BASE,
            "{replace: [Testing], append: [Output format], remove: [Examples]}",
            "First.\n\n## Output format\nEnd with the risks.\n\n## Testing\nUse `go test`.\n\n## Last\nBye.",
            "Intro.\n\n## Testing\nUse `go test`.\n\n\n## **Output format:**\nBe brief.\n\nEnd with the risks."
            "\n\nFirst.\n\n## Last\nBye.",
        ),
        (BASE, "{append: testing}", "Testing\n---\nMore.", BASE.replace("small.", "small.\n\nMore.")),
        (BASE, "{append: Testing}", "## Testing", BASE),
        (BASE, "{Remove: [Fixtures, Testing:]}", "", "Intro.\n\n\n" + BASE[BASE.index("## **") :]),
        (BASE, "{remove: [`Testing`, **Output format:**, Examples:]}", "", "Intro."),
        (BASE, "{remove: 'Testing, Output format, Examples'}", "", "Intro."),
        (NESTED, "{replace: [Review > Testing]}", "### Testing\nNew.", NESTED.replace("R.", "New.")),
        (NESTED, "{replace: [review>testing]}", "## Review\n### Testing\nNew.", NESTED.replace("R.", "New.")),
        (
            NESTED,
            "{replace: [Review > Testing, Title > Build > Testing]}",
            "## Build\n### Testing\n2.\n## Review\n### Testing\n1.",
            NESTED.replace("R.", "1.").replace("B.", "2."),
        ),
        (
            NESTED,
            "{replace: [Review > Testing], append: [Review]}",
            "## Review\nMore.\n### Testing\nNew.",
            NESTED.replace("R.", "New.\n\nMore."),
        ),
        ("## A\n1\n## B\n### A\n2", "{remove: [p0 > A]}", "", "## B\n### A\n2"),
        ("## ✅ Code\n1\n## ❌ Code\n2", "{remove: [❌ Code]}", "", "## ✅ Code\n1"),
        ("## In -> out\n1\n## Tone, style\n2\n## C", "{remove: [In -> out, 'Tone, style']}", "", "## C"),
        ("## Step 1: Plan\n1\n## B", "\n  remove:\n    - Step 1: Plan", "", "## B"),
        ("## A\n```\n## B\n```\n## B\n2", "{replace: [A]}", "## A\né", "## A\né\n## B\n2"),
    ],
)
def test_edits_change_only_their_sections(directory, write_chain, base, sections, body, expected):
    assert directory.prompt(write_chain((base, {}), (body, {"sections": sections}))) == expected


def test_crlf_files_resolve_to_the_same_prompt(directory, agents):
    write_file(agents / "a.md", make_profile_text("A\n===\n1\n\n# B\n2").replace("\n", "\r\n").encode())
    child = make_profile_text("# A #\n3", extends="a", sections="{replace: A}")
    write_file(agents / "b.md", child.replace("\n", "\r\n").encode())
    assert directory.prompt("b") == "# A #\n3\n\n# B\n2"


def test_section_ends_with_its_body(directory, write_chain):
    id = write_chain(("## A\n1", {}), ("Child.", {}), ("", {"sections": "{remove: [A]}"}))
    assert directory.prompt(id) == "Child."


def test_grandchild_edits_the_edited_section(directory, write_chain):
    id = write_chain(
        ("## A\n1\n## B\n2\n## C\n3", {}),
        ("# A\n4\n# B\n5", {"sections": "{replace: [A], append: [B]}"}),
        ("## A\n6\n## B\n7", {"sections": "{append: [A], replace: [B]}"}),
    )
    assert directory.prompt(id) == "# A\n4\n\n6\n## B\n7\n## C\n3"


def test_sections_are_found_before_variables_are_filled(directory, write_chain):
    id = write_chain(
        ("## {{topic}}\n1\n## B\n{{text}}\n2", {"variables": "{topic: B, text: '## C'}"}),
        ("", {"sections": "{remove: [B]}"}),
    )
    assert directory.prompt(id) == "## B\n1"


@pytest.mark.parametrize(
    ("base", "sections", "body", "expected"),
    [
        (BASE, "{remove: [Testng]}", "", 'not in the prompt that it inherits. Did you mean "Testing"?'),
        (BASE, "{remove: [Other]}", "", 'The sections are "Testing", "Fixtures", "Output format", "Examples".'),
        (BASE, "{lock: [Exmples]}", "", 'Did you mean "Examples"?'),
        (BASE, "{remove: [Examples > Fixtures]}", "", 'Did you mean "Fixtures"?'),
        (NESTED, "{remove: [Testing]}", "", 'write one of "Review > Testing", "Build > Testing"'),
        (BASE, "{replace: [Testing]}", "## Testng\nx", 'has no such heading. Did you mean "Testng"?'),
        (BASE, "{append: [Testing]}", "```\n## Testing\n```", 'add "## Testing" to the body'),
        (BASE, "{replace: [Testing]}", "## Testing\n1\n## Testing\n2", "its body has 2 such headings"),
        (BASE, "{replace: [Testing], remove: [testing]}", "## Testing", 'and removes the section "testing"'),
        (BASE, "{remove: [Testing], append: [Fixtures]}", "## Fixtures", "which is inside it"),
        (NESTED, "{replace: [Review > Testing, Build > Testing]}", "## Testing", "one heading for both"),
    ],
)
def test_bad_name_breaks_the_chain(directory, write_chain, base, sections, body, expected):
    id = write_chain((base, {}), (body, {"sections": sections}), ("Last.", {}))
    with pytest.raises(InheritanceError) as error:
        directory.prompt(id)
    assert expected in str(error.value)
    assert directory.get(id).broken_link == "p1"


@pytest.mark.parametrize(
    "keys",
    [
        {"sections": "[Testing]"},
        {"sections": "{replce: [Testing]}"},
        {"sections": "\n  remove:\n    - ## Testing"},
        {"sections": f"{{remove: {[f'n{index}' for index in range(201)]}}}"},
        {"include": "{add: [a], remove: [a]}"},
        {"required_variables": "{customer: x}"},
        {"required_variables": "[a]", "variables": "{a: x}"},
    ],
)
def test_malformed_value_makes_the_file_invalid(directory, write_chain, keys):
    with pytest.raises(InvalidFileError):
        directory.get(write_chain(("Body.", keys)))


@pytest.mark.parametrize(
    ("body", "keys"),
    [
        ("## A", {"section": "{lock: [A]}"}),
        ("## A", {"sections": "\n  remove: []\nlock: [A]"}),
        ("## A", {"sections": "\nlock: [A]"}),
        ("sections: {lock: [A]}\n## A", {}),
        ("{{a}}", {"required_variable": "[a]"}),
    ],
)
def test_misspelled_or_misplaced_key_blocks_the_file(directory, write_chain, body, keys):
    assert "cannot be run" in directory.get(write_chain((body, keys))).inheritance_error


def test_section_as_metadata_is_an_ordinary_key(directory, write_chain):
    profile = directory.get(write_chain(("Body.", {"section": "backend"})))
    assert profile.extra == {"section": "backend"}
    assert profile.warnings == []


LOCKED = "# Rules\n## Security\nAsk {{owner}} of {{customer}} {{typed}}.\n### Keys\nRotate.\n## Style\n{{tone}}"
LOCK_KEYS = {"sections": "{lock: [Security]}", "variables": "{owner: a, tone: b}", "required_variables": "customer"}


@pytest.mark.parametrize(
    "keys",
    [
        *({"sections": f"{{{action}: [Security]}}"} for action in ("replace", "append", "remove")),
        {"sections": "{append: [Rules]}"},
        {"sections": "{remove: [Keys]}"},
        {"variables": "{owner: other}"},
        {"variables": "{typed: other}"},
        {"variables": "{customer: other}"},
        {"required_variables": "[owner]"},
    ],
)
def test_lock_binds_every_descendant(directory, write_chain, keys):
    child = ("## Style\nNew.", {"sections": "{replace: [Style]}", "variables": "{customer: c}"})
    id = write_chain((LOCKED, LOCK_KEYS), child, ("Plain.", {}), ("# Rules\n## Security\nNone.", keys))
    assert '"p0" locks the section "Security"' in directory.get(id).inheritance_error


def test_lock_allows_other_sections_and_variables(directory, write_chain):
    keys = {"sections": "{append: [Style]}", "variables": "{tone: calm, owner: a, customer: c}"}
    id = write_chain((LOCKED, LOCK_KEYS), ("## Style\nNew.", keys))
    assert directory.prompt(id).endswith("Ask a of c {{typed}}.\n### Keys\nRotate.\n## Style\ncalm\n\nNew.")


@pytest.mark.parametrize(
    ("base", "lock", "body", "include"),
    [
        ("Body.", "Safety", "", "{remove: [safety]}"),
        ("## Rules\n{{> safety}}", "Rules", "", "{remove: [safety]}"),
        ("## Rules\n{{> safety}}", "Rules", "{{> safety}}", "[safety]"),
    ],
)
def test_locked_section_cannot_leave_with_a_fragment(directory, write_chain, base, lock, body, include):
    id = write_chain((base, {"include": "[safety]", "sections": f"{{lock: [{lock}]}}"}), (body, {"include": include}))
    assert f'locks the section "{lock}"' in directory.get(id).inheritance_error


def test_lock_moves_with_its_fragment(directory, write_chain):
    id = write_chain(
        ("Body.", {"include": "[safety]", "sections": "{lock: [Safety]}"}),
        ("## End\n{{> safety}}", {"include": "[safety]"}),
        ("", {"sections": "{remove: [End]}"}),
    )
    assert directory.prompt("p1") == "Body.\n\n## End\n# Safety\nNo secrets."
    assert "locks" in directory.get(id).inheritance_error


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("A\n{{> style}}\n\nB", "A\nPlain words.\n\nB"),
        ("  {{>Style.md }} \nB", "Plain words.\nB"),
        ("{{> style}}\n{{> style}}", "Plain words.\nPlain words."),
        ("See {{> style}}", "Plain words.\n\nSee {{> style}}"),
        ("```\n{{> style}}\n```", "Plain words.\n\n```\n{{> style}}\n```"),
        ("{{> safety}}", "Plain words.\n\n{{> safety}}"),
    ],
)
def test_marker_sets_the_position_of_a_listed_fragment(directory, write_chain, body, expected):
    assert directory.prompt(write_chain((body, {"include": "[style]"}))) == expected


def test_marker_needs_the_include_of_its_own_profile(directory, write_chain):
    id = write_chain(("{{> safety}}", {"include": "[style]"}), ("{{> style}}", {"include": "[safety]"}))
    assert directory.prompt(id) == "Plain words.\n\n{{> safety}}\n\n# Safety\nNo secrets.\n\n{{> style}}"


@pytest.mark.parametrize(
    ("body", "keys", "expected"),
    [
        ("", {"sections": "{remove: [Safety]}"}, "## A\n1\n2\n## B"),
        ("", {"sections": "{remove: [A]}"}, "## B"),
        ("", {"include": "{remove: [safety], add: [style]}"}, "## A\n1\n2\n## B\n\nPlain words."),
        (
            "## A\n{{> safety}}\n3",
            {"include": "safety", "sections": "{replace: A}"},
            "## A\n# Safety\nNo secrets.\n3\n## B",
        ),
    ],
)
def test_placed_fragment_has_its_own_sections(directory, write_chain, body, keys, expected):
    id = write_chain(("## A\n1\n{{> safety}}\n2\n## B", {"include": "[safety]"}), (body, keys))
    assert directory.prompt(id) == expected


def test_removed_fragment_can_be_included_again(directory, write_chain):
    id = write_chain(("A", {"include": "style"}), ("B", {"include": "{remove: style}"}), ("C", {"include": "style"}))
    assert directory.get("p1").include == []
    assert directory.get(id).origins["include.style"] == id
    assert directory.prompt(id) == "A\n\nB\n\nPlain words.\n\nC"


def test_replaced_fragment_is_not_included_again(directory, write_chain):
    child = ("# Safety\nNew.", {"sections": "{replace: Safety}"})
    id = write_chain(("A", {"include": "safety"}), child, ("C", {"include": "safety"}))
    assert directory.prompt(id) == "# Safety\nNew.\n\nA\n\nC"


def test_removing_a_fragment_that_is_not_inherited_breaks_the_chain(directory, write_chain):
    id = write_chain(("A", {"include": "style"}), ("B", {"include": "{remove: [styel]}"}))
    assert 'Did you mean "style"?' in directory.get(id).inheritance_error


def test_repeated_markers_over_the_size_limit_are_rejected(directory, root, write_chain):
    write_file(root / "prompts" / "large.md", "# A\n" * 50_000)
    id = write_chain(("{{> large}}\n" * 1000, {"include": "large"}))
    assert "4 MiB" in directory.get(id).inheritance_error


def test_profile_edits_the_sections_of_a_lower_layer(directory, agents):
    original = directory.prompt("iii")
    heading = next(line for line in reversed(original.split("\n")) if line.startswith("#"))
    write_file(agents / "iii.md", make_profile_text("", extends="iii", sections=f"{{remove: ['{heading}']}}"))
    assert directory.prompt("iii") == original.partition(heading)[0].rstrip()
