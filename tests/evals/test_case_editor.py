import random
import re

import pytest

from directory.evals.case_editor import set_case
from directory.evals.parser import parse_eval_file
from directory.models.evals import EvalCase
from directory.profile.errors import ParseError

TEXT = """\
# c1
cases:
  # c2
  - id: a   # c3
    task: 'Hi # there'
    expect:
      - contains: 30  # c4
      # c5
      - regex: x
    required: true # c6

  - task: |  # c7
      Two
      lines
    id: b
    variables:
      shop: Acme  # c8
    expect: [contains: x]
  - {id: c, task: Flow}  # c9
# c10
skip:
  old: Not sold  # c11
"""
LAYOUTS = [
    TEXT,
    TEXT.replace("\n", "\r\n"),
    "\ufeff" + TEXT,
    "cases:\n- id: a\n  task: Hi # c1",
    "cases: []  # c1\n",
    "cases:\n# c1\nskip: {old: x}\n",
    '{"cases": [{"id": "a", "task": "Hi"}], "skip": {"old": "x"}}',
    "# c1",
    "",
]
TEXTS = ["30", "a: b", "issue #12", "one\n  two\n", "one\ntwo", " lead", "😀", "yes", "a\r\nb", "- x", "x\n\n", "'\"\\"]


def make_random_case(generator, id, old_case):
    fields = {
        "task": generator.choice(TEXTS),
        "variables": generator.choice([{}, {"shop": generator.choice(TEXTS)}]),
        "files": generator.choice([{}, {"a.txt": generator.choice(TEXTS)}]),
        "expect": [{"contains": generator.choice(TEXTS)} for _ in range(generator.randrange(4))],
        "required": generator.random() < 0.5,
    }
    if old_case:
        return old_case.model_copy(update=dict(generator.sample(sorted(fields.items()), 2)))
    return EvalCase(id=id, **fields)


@pytest.mark.parametrize("layout", LAYOUTS, ids=range(len(LAYOUTS)))
def test_random_edits_keep_every_comment_and_other_case(layout):
    generator = random.Random(1)
    for _ in range(8):
        text = layout
        for _ in range(3):
            cases = {id: defined.case for id, defined in parse_eval_file(text).cases.items()}
            id = generator.choice("abcd")
            is_removal = id in cases and generator.random() < 0.25
            case = None if is_removal else make_random_case(generator, id, cases.get(id))
            text = set_case(text, id, case)
            assert [defined.case for defined in parse_eval_file(text).cases.values()] == [
                each for each in (cases | {id: case}).values() if each
            ]
            assert sorted(re.findall(r"# c\d+", text)) == sorted(re.findall(r"# c\d+", layout))


def test_changed_assertion_leaves_all_other_bytes():
    case = parse_eval_file(TEXT).cases["a"].case
    edited = case.model_copy(update={"expect": [{"contains": "30"}, {"regex": "y"}]})
    assert set_case(TEXT, "a", edited) == TEXT.replace("regex: x", "regex: y")


def test_edit_that_would_change_an_alias_is_rejected():
    text = "cases:\n  - id: a\n    task: &task Hi\n  - id: b\n    task: *task\n"
    with pytest.raises(ParseError):
        set_case(text, "a", EvalCase(id="a", task="Bye"))
