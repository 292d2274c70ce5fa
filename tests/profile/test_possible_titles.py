"""`list_possible_titles` never omits a heading that `find_structural_lines` finds."""

import random

from directory.profile.headings import find_structural_lines, list_possible_heading_titles

LINES = [
    "",
    "",
    "text",
    "# One",
    "  ## Two ##",
    "#\tTab\t#",
    "#",
    "```",
    "---",
    " === ",
    "-",
    "- item",
    "<tag>",
    "\t# Code",
]


def test_possible_titles_include_every_heading():
    rng = random.Random(1)
    compared_count = 0
    for _ in range(3000):
        text = rng.choice(["\n", "\r\n"]).join(rng.choices(LINES, k=rng.randint(1, 6))).encode()
        titles = list_possible_heading_titles(text)
        if titles is not None:
            compared_count += 1
            assert {structural_line.title for structural_line in find_structural_lines(text)} <= set(titles), text
    assert compared_count > 1000
