"""Random form edits to random files change only the bytes of the edited values.

Each field is a model that renders itself in a random style. An edit changes the model and returns the form's
request for that change, so rendering the model again gives the expected file, byte for byte.
"""

import random
from dataclasses import dataclass
from itertools import count

import pytest

QUOTES = ["", "'", '"']
COMMENTS = ["", "", " # why", "   # see: a, [b]"]
WORDS = (f"word{number}" for number in count())


@dataclass
class Scalar:
    text: str
    quote: str
    comment: str
    key: str = ""

    def render(self):
        prefix = f"{self.key}: " if self.key else ""
        return f"{prefix}{self.quote}{self.text}{self.quote}"


class ScalarField:
    def __init__(self, rng, key):
        self.key = key
        self.spelling = rng.choice([key, key.capitalize(), f'"{key}"']) + rng.choice([": ", ":   "])
        self.value = Scalar(next(WORDS), rng.choice(QUOTES), rng.choice(COMMENTS))
        self.is_cleared = False

    def render(self):
        if self.is_cleared:
            return [self.value.comment.strip()] if self.value.comment else []
        return [self.spelling + self.value.render() + self.value.comment]

    def edit(self, rng, form):
        self.is_cleared = self.key != "name" and rng.random() < 0.3
        self.value.text = f"{next(WORDS)} é"
        return "set", {self.key: None if self.is_cleared else self.value.text}


class HiddenField:
    def __init__(self, rng):
        self.value = rng.choice(["true", "false"])
        self.comment = rng.choice(COMMENTS)

    def render(self):
        return [f"hidden: {self.value}{self.comment}"]

    def edit(self, rng, form):
        self.value = "false" if self.value == "true" else "true"
        return "set", {"hidden": not form.values["hidden"]}


class DescriptionField:
    def __init__(self, rng):
        self.style = rng.choice(["|", "|-", ">", ">-", "'", ""])
        self.comment = rng.choice(COMMENTS)
        self.indent = " " * rng.choice([1, 2, 4])
        self.lines = [f"{next(WORDS)}x {next(WORDS)}x" for _ in range(rng.randint(2, 4))]

    def render(self):
        lines = [self.indent + line for line in self.lines]
        if self.style not in QUOTES:
            return [f"description: {self.style}{self.comment}", *lines]
        return [f"description: {self.style}{self.lines[0]}", *lines[1:-1], lines[-1] + self.style + self.comment]

    def edit(self, rng, form):
        index = rng.randrange(len(self.lines))
        first_word, last_word = self.lines[index].split()
        addition = f"{next(WORDS)} more"
        if self.style.startswith("|"):
            self.lines.insert(index + 1, addition)
            return "set", {"description": form.values["description"].replace(last_word, f"{last_word}\n{addition}")}
        self.lines[index] = f"{first_word} {addition} {last_word}"
        return "set", {"description": form.values["description"].replace(first_word, f"{first_word} {addition}")}


class CollectionField:
    """A list of names or the variables, in block style, or in flow style on one line or several."""

    def __init__(self, rng, key):
        self.key = key
        self.is_mapping = key == "variables"
        self.style = rng.choice(["block", "flow", "lines", *([] if self.is_mapping else ["commas"])])
        self.indent = " " * rng.choice([2, 4] if self.is_mapping or self.style == "lines" else [0, 2, 4])
        self.padding = rng.choice(["", " "])
        self.comment = rng.choice(COMMENTS)
        self.items = [self.make_item(rng) for _ in range(rng.randint(2, 4))]

    def make_item(self, rng):
        quote = "" if self.style == "commas" else rng.choice(QUOTES)
        if self.is_mapping:
            text = rng.choice([next(WORDS), "10", "true", "0.50", "no", "1e3"])
            return Scalar(text, quote, rng.choice(COMMENTS), next(WORDS))
        text = rng.choice([str.lower, str.upper])(next(WORDS))  # `include` reads names in lower case.
        return Scalar(text, quote, rng.choice(COMMENTS))

    def render(self):
        opening, closing = "{}" if self.is_mapping else "[]"
        if self.style == "block":
            dash = "" if self.is_mapping else "- "
            lines = [self.indent + dash + item.render() + item.comment for item in self.items]
            return [f"{self.key}:{self.comment}", *lines]
        if self.style == "lines":
            lines = [f"{self.indent}{item.render()},{item.comment}" for item in self.items]
            return [f"{self.key}: {opening}{self.comment}", *lines, f" {closing}"]
        joined = ", ".join(item.render() for item in self.items)
        if self.style == "flow":
            joined = opening + self.padding + joined + self.padding + closing
        return [f"{self.key}: {joined}{self.comment}"]

    def edit(self, rng, form):
        shown = form.values[self.key]
        rows = list(shown.items()) if self.is_mapping else [("", name) for name in shown]
        index = rng.randrange(len(self.items))
        item = self.items[index]
        action = rng.choice(["add", "remove", "change", "rename" if self.is_mapping else "change"])
        if action == "add":
            quotes = {other.quote for other in self.items}
            item = Scalar(next(WORDS), quotes.pop() if len(quotes) == 1 else "", "", item.key and next(WORDS))
            self.items.append(item)
            rows.append((item.key, item.text))
        elif action == "remove":
            del self.items[index]
            del rows[index]
        else:
            setattr(item, "key" if action == "rename" else "text", next(WORDS))
            rows[index] = (item.key, item.text)
        if self.is_mapping:
            return "rows", {"variables": rows}
        return "set", {self.key: [name for _, name in rows]}


class YamlField:
    """The policy, or an unknown key, which the form shows as YAML."""

    def __init__(self, rng, key):
        self.key = key
        self.indent = " " * rng.choice([2, 4])
        self.lines = ["budgets:" + rng.choice(COMMENTS), "    max_total_cost_usd: 0.50", "# completion: {}"]
        self.lines.insert(rng.choice([0, 2, 3]), "unsafe_patterns: [ 'a', \"b\" ]" + rng.choice(COMMENTS))

    def render(self):
        return [f"{self.key}:", *(self.indent + line for line in self.lines)]

    def edit(self, rng, form):
        shown = form.yaml[self.key].split("\n")
        comment_index = rng.randrange(len(shown) + 1)
        pattern_index = next(index for index, line in enumerate(shown) if line.startswith("unsafe"))
        comments_out = rng.random() < 0.5
        for lines in (self.lines, shown):
            if comments_out:
                lines[pattern_index] = f"# {lines[pattern_index]}"
            else:
                lines.insert(comment_index, "# Typed in the form")
        if self.key == "policy":
            return "yaml", {"policy": "\n".join(shown)}
        return "rows", {"extra": [(self.key, "\n".join(shown))]}


@pytest.mark.parametrize("seed", range(4))
def test_random_form_edits_change_only_the_edited_values(directory, seed):
    rng = random.Random(seed)
    for _ in range(60):
        check_random_edits(directory, rng)


def check_random_edits(directory, rng):
    fields = [
        *(ScalarField(rng, key) for key in ("name", "model", "composer_placeholder")),
        *(CollectionField(rng, key) for key in ("variables", "tools", "include")),
        *(YamlField(rng, key) for key in ("policy", "x-settings")),
        DescriptionField(rng),
        HiddenField(rng),
    ]
    rng.shuffle(fields)
    lines_above = [rng.choice([[], [], [""], ["# A note"], ["", "#no space"]]) for _ in fields]
    bom = rng.choice(["", "\ufeff"])
    line_end = rng.choice(["\n", "\r\n"])
    body = ["One.  ", "", "\tTwo."]
    margin = rng.choice([[], [""]])

    def render_file():
        frontmatter = [
            line for above, field in zip(lines_above, fields, strict=True) for line in above + field.render()
        ]
        return bom + line_end.join(["---", *frontmatter, "---", *margin, *body, *margin])

    before = render_file()
    form = directory.draft("agents", new=True, content=before).review.form
    request = {"set": {}, "yaml": {}, "rows": {}}
    for field in rng.sample(fields, rng.randint(1, 4)):
        argument, values = field.edit(rng, form)
        request[argument] |= values
    if rng.random() < 0.3:
        body.insert(1, "New.")
        request["body"] = form.body.replace("\n", "\nNew.\n", 1)
    draft = directory.draft("agents", new=True, content=before, **request)
    assert draft.review.content == render_file(), (before, request)
