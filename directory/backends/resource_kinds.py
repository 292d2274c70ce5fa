"""The kinds of file that a project or another root of profiles contains: profiles, prompts, skills and eval files."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from directory.filesystem.paths import format_path
from directory.profile.encoded_text import EncodedText
from directory.profile.ids import normalize_id
from directory.profile.parser import Document, parse_profile, parse_prompt


@dataclass(frozen=True, eq=False)
class ResourceKind:
    """A kind of file. Precedence, directory scanning and change events work the same way for all kinds."""

    name: str
    noun: str
    """The name of one such file in messages."""
    directory_name: str
    parse: Callable[[str], Document]
    derive_id: Callable[[str], str]
    """Returns the id for a path that is relative to the kind's directory."""
    suffixes: tuple[str, ...] = (".md",)
    """The endings of its file names, in lowercase. A new file gets the first suffix."""

    def has_suffix(self, name: str) -> bool:
        """Return True if the file name `name` ends in one of `suffixes`, in any case."""
        return name.lower().endswith(self.suffixes)

    @cached_property
    def event(self) -> str:
        """The name of the kind's change event."""
        return f"directory::{self.name}::on-change"


def _derive_stem_id(relative_path: str) -> str:
    return normalize_id(relative_path.rpartition("/")[2])


def _derive_skill_id(relative_path: str) -> str:
    directory, separator, stem = format_path(relative_path)[: -len(".md")].rpartition("/")
    if stem == "SKILL":
        stem = "index"
    return directory + separator + stem


def _derive_eval_id(relative_path: str) -> str:
    stem = relative_path.rsplit(".", 2)[0]
    return _derive_stem_id(f"{stem}.md")


def _make_unparsed_document(text: str) -> Document:
    """Return `text` unparsed, as the body. The `evals` package parses an eval file (a profile's tests) on demand."""
    return Document(values={}, extra={}, key_lines={}, body=EncodedText(text), body_line=1, diagnostics=())


_EVAL_SUFFIXES = (".eval.yaml", ".eval.yml", ".evals.yaml", ".evals.yml")

AGENTS = ResourceKind("agents", "agent profile", "agents", parse_profile, _derive_stem_id)
PROMPTS = ResourceKind("system-prompts", "system prompt", "prompts", parse_prompt, _derive_stem_id)
SKILLS = ResourceKind("skills", "skill", "skills", parse_prompt, _derive_skill_id)
EVALS = ResourceKind("evals", "eval file", "agents", _make_unparsed_document, _derive_eval_id, _EVAL_SUFFIXES)

RESOURCE_KINDS = (AGENTS, PROMPTS, SKILLS)
"""The kinds that determine an agent's prompt and skills. A `Store` publishes changes to these kinds as events."""
STORED_KINDS = (*RESOURCE_KINDS, EVALS)
"""All kinds. A `Store` lists `EVALS` only for a read or a write that requests that kind."""
