"""Which lines are headings, and which names match them."""

import random

import pytest
from markdown_it import MarkdownIt

from directory.profile.headings import find_structural_lines
from directory.profile.section_names import format_title, normalize_section_name


def list_headings(text):
    return [f"{heading.level} {heading.title}" for heading in find_structural_lines(text.encode()) if heading.level]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("# A\n###### B\n####### C\n#D\n\\# E", ["1 A", "6 B"]),
        ("   ## A ##  \n##\tB\n## C#\n## ##", ["2 A", "2 B", "2 C#", "2 "]),
        ("A\n===\n\nB\nC\n---  \n\n---", ["1 A", "2 B C"]),
        ("- item\n---\n> quote\n---\n| a |\n|---|\n---\n</rules>\n---", []),
        ("```\n# A\n~~~\n# B\n```\n# C", ["1 C"]),
        ("~~~ `x`\n# A\n~~~~\n# B", ["1 B"]),
        ("````md\n```\n# A\n```\n````\n# B", ["1 B"]),
        ("```code``` in a line\n# A", ["1 A"]),
        ("```\n    ```\n# A", []),
        ("- ```sh\n  # comment\n  ```\n# A", ["1 A"]),
        ("1. Run:\n\n    ```sh\n# comment\n    ```\n# A", ["1 A"]),
        ("    # A\n\t# B\n\n    ```\n# C", ["1 C"]),
        ("<!--\n# A\n\n# B\n-->\n# C\n<!-- # D -->\n# E", ["1 C", "1 E"]),
        ("<pre>\n# A\n</PRE>\n# B", ["1 B"]),
        ("<rules>\n## A\n</rules>", ["2 A"]),
        ("> # A", []),
    ],
)
def test_headings_follow_commonmark(text, expected):
    assert list_headings(text) == expected


def test_random_documents_have_the_headings_of_markdown_it():
    lines = ["", "", "text", "# A", "## B ##", "   ### C", "    # code", "---", "===", "***", "```", "````", "~~~ x"]
    lines += ["~~~", "<!--", "-->", "<!-- x -->", "#tag", "> quote", "- item\n\nafter", "1. item\n---"]
    parser = MarkdownIt("commonmark")
    rng = random.Random(0)
    for _ in range(1500):
        text = "\n".join(rng.choices(lines, k=10))
        expected = [(token.map[0], token.tag) for token in parser.parse(text) if token.type == "heading_open"]
        headings = [
            (text.count("\n", 0, item.start), f"h{item.level}") for item in find_structural_lines(text.encode())
        ]
        assert headings == expected, text


@pytest.mark.parametrize(
    "heading",
    [
        "OUTPUT  FORMAT",
        "**Output format:**",
        "__Output__ *format*:",
        "`Output format`",
        "📤 Output format",
        "Output format 👩🏽‍💻",
        "⚠️ **Output Format** :",
        "1️⃣ Output format",
        ":rocket: Output format",
        "Output\u00a0format\uff1a",
        "[Output format](#output)",
        '<a id="x"></a><b>Output</b> format {#output}',
        "## Output format",
    ],
)
def test_name_ignores_case_spacing_emphasis_emoji_and_final_colon(heading):
    assert normalize_section_name(heading) == normalize_section_name("Output format")
    assert normalize_section_name(format_title(heading)) == normalize_section_name(heading)


@pytest.mark.parametrize(("first", "second"), [("C", "C++"), ("C", "C#"), ("Step 1", "Step 2"), ("✅", "❌")])
def test_other_characters_distinguish_names(first, second):
    assert normalize_section_name(first) != normalize_section_name(second)
