"""A naive model of section edits, and a generator of random chains. It shares no code with the resolver.

A body is a tree of `Node`s, which each edit changes in place. Every line is a paragraph, so a prompt is its lines
joined by blank lines.
"""

from copy import deepcopy
from dataclasses import dataclass, field
from itertools import count

from tests.helpers import make_profile_text

TITLES = ["Role", "Testing", "Review", "Output format", "Examples", "Security", "Style", "Tools", "Limits"]
HEADING_STYLES = ["{}", "**{}**", "{}:", "🔧 {}", "{} ##"]
LINE_NUMBERS = count()


class BrokenChainError(Exception):
    pass


@dataclass(eq=False)
class Node:
    """A section, or a whole body if it has no `title`. `children` are lines and nodes."""

    title: str | None = None
    level: int = 0
    heading: str | None = None
    children: list = field(default_factory=list)
    is_locked: bool = False

    def list_lines(self):
        lines = [self.heading] if self.heading else []
        for child in self.children:
            lines += child.list_lines() if isinstance(child, Node) else [child]
        return lines

    def list_paths(self):
        """List the path from this node to itself, and to each node below it."""
        paths = [[self]]
        for child in self.children:
            if isinstance(child, Node):
                paths += [[self, *path] for path in child.list_paths()]
        return paths


@dataclass
class ModelProfile:
    body: Node
    sections: dict

    def render_file(self, parent_id):
        keys = {"extends": parent_id} if parent_id else {}
        if self.sections:
            keys["sections"] = str(self.sections)
        return make_profile_text("\n\n".join(self.body.list_lines()), **keys)


def make_section(rng, title, level):
    heading = f"{'#' * level} {rng.choice(HEADING_STYLES).format(title)}"
    lines = [f"Line {next(LINE_NUMBERS)}.", "```\n## Testing\n```", "    # Review"]
    return Node(title, level, heading, lines[: rng.choice([0, 1, 1, 1, 2, 3])])


def make_base(rng):
    """Return a profile with nested sections, of which a few have the same title."""
    body = Node(children=[f"Intro {next(LINE_NUMBERS)}."])
    path = [body]
    for title in rng.sample(TITLES, rng.randint(5, 9)) + rng.sample(TITLES, rng.choice([0, 0, 1])):
        section = make_section(rng, title, rng.randint(1, 3))
        path = [node for node in path if node.level < section.level]
        path[-1].children.append(section)
        path.append(section)
    return ModelProfile(body, {"lock": [rng.choice(TITLES)]} if rng.random() < 0.2 else {})


def make_child(rng):
    """Return a profile with random edits, whose body usually has the sections that they need."""
    body = Node(children=[f"Rest {next(LINE_NUMBERS)}."][: rng.randint(0, 1)])
    sections = {}
    level = rng.randint(1, 3)
    for title in rng.sample(TITLES, rng.choice([0, 1, 1, 1, 2, 3])):
        action = rng.choice(["replace", "replace", "append", "append", "remove", "lock"])
        sections.setdefault(action, []).append(rng.choice([title, title.upper()]))
        if action in ("replace", "append") and rng.random() < 0.95:
            body.children.append(make_section(rng, title, level))
    return ModelProfile(body, sections)


def find_path(root, name):
    paths = [path for path in root.list_paths() if (path[-1].title or "").lower() == name.lower()]
    if len(paths) != 1:
        raise BrokenChainError
    return paths[0]


def apply_profile(root, profile):
    body = deepcopy(profile.body)
    edits = []
    for action in ("replace", "append", "remove"):
        edits += [(action, name, find_path(root, name)) for name in profile.sections.get(action, [])]
    for action, _, path in edits:
        inner_nodes = [inner_path[-1] for inner_path in path[-1].list_paths()]
        if any(node.is_locked for node in path + inner_nodes):
            raise BrokenChainError
        for outer_action, _, outer_path in edits:
            is_allowed = outer_action == "append" or outer_action == action == "remove"
            if outer_path[-1] in path[:-1] and not is_allowed:
                raise BrokenChainError
    for action, name, path in edits:
        siblings = path[-2].children
        if action == "remove":
            siblings.remove(path[-1])
            continue
        source = find_path(body, name)[-1]
        body.children.remove(source)
        if action == "replace":
            siblings[siblings.index(path[-1])] = source
        else:
            path[-1].children += source.children
    root.children.append(body)
    for name in profile.sections.get("lock", []):
        find_path(root, name)[-1].is_locked = True


def resolve_chain(chain):
    """Return the prompt of the last profile in `chain`, or None if the chain is broken."""
    root = Node()
    try:
        for profile in chain:
            apply_profile(root, profile)
    except BrokenChainError:
        return None
    return "\n\n".join(root.list_lines())
