"""The skills that a profile gets. Every feature that hashes, compares, exports or runs a profile uses `SkillSet`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from directory.backends.skill_files import SkillContents, SkillFile, hash_json
from directory.errors import InvalidFileError
from directory.models.base import LayerKind
from directory.profile.errors import ParseError
from directory.profile.fields import normalize_key
from directory.profile.parser import Document


@dataclass(frozen=True)
class ResolvedSkill:
    """A skill with its files. If the skill is a single Markdown file, `files` lists that file as SKILL.md."""

    id: str
    layer_kind: LayerKind
    path: str
    """The path of the skill's Markdown file on the disk, or `COMMIT:PATH` for a file in a git commit."""
    display_path: str
    """`path` as messages show it, which is the same on every machine."""
    contents: SkillContents

    @property
    def name(self) -> str:
        """The name by which a profile lists the skill."""
        return get_skill_name(self.id)

    @property
    def files(self) -> Sequence[SkillFile]:
        return self.contents.files

    @property
    def error(self) -> ParseError | None:
        """The reason why the skill is broken. The first use reads SKILL.md; `contents.scan_error` reads nothing."""
        document = self.contents.document
        return document if isinstance(document, ParseError) else None

    def get_document(self) -> Document:
        """Return the parsed SKILL.md, or raise `InvalidFileError` if the skill is broken."""
        document = self.contents.document
        if isinstance(document, ParseError):
            raise self.make_error(document)
        return document

    def make_error(self, cause: ParseError) -> InvalidFileError:
        """Return the error that names this skill's path and the `cause` for which it is broken."""
        location = f"{self.display_path}:{cause.line}" if cause.line else self.display_path
        if self.layer_kind != "project":
            location += f" ({self.layer_kind} layer)"
        return InvalidFileError(
            f'the skill "{self.name}" is broken: {location}: {cause.message}.',
            hint="repair the skill, or remove it from the profile's `skills`.",
        )


@dataclass(frozen=True, eq=False)
class SkillSet:
    """One profile's skills, sorted by name. Every file's hash is loaded."""

    skills: Sequence[ResolvedSkill] = ()
    broken_skills: Sequence[ResolvedSkill] = ()
    """The unusable skills in the profile's `skills` key. If the profile has no such key, this is empty."""
    unknown_names: Sequence[str] = ()
    """The names in the profile's `skills` key that match no skill."""

    @cached_property
    def digest(self) -> str:
        """The profile's `skills_digest`.

        The value is persisted, so its computation must not change. The value does not depend on where a skill comes
        from, or on file times.
        """
        return hash_json(sorted([skill.name, skill.contents.normalized_digest] for skill in self.skills))

    @cached_property
    def exact_digest(self) -> str:
        """Like `digest`, but a change of line endings also changes it."""
        return hash_json(sorted([skill.name, skill.contents.digest] for skill in self.skills))

    @cached_property
    def ids(self) -> frozenset[str]:
        """The ids of `skills` and `broken_skills`."""
        return frozenset(skill.id for skill in (*self.skills, *self.broken_skills))

    def list_errors(self) -> list[tuple[ResolvedSkill, ParseError]]:
        """Return each of `broken_skills` with its cause."""
        return [(skill, skill.error) for skill in self.broken_skills if skill.error]

    def require_usable(self) -> None:
        """Raise `InvalidFileError`, with the path and the cause, if a listed skill is broken."""
        for skill, cause in self.list_errors():
            raise skill.make_error(cause)


def get_skill_name(id: str) -> str:
    """Return the name by which a profile lists the skill `id`."""
    return id.removesuffix("/index")


def is_model_invocation_disabled(document: Document | ParseError) -> bool:
    """Return True if `document` sets `disable-model-invocation` or an alias of it to anything but a false value."""
    extra = document.extra if isinstance(document, Document) else {}
    values = [value for key, value in extra.items() if normalize_key(key) == "disablemodelinvocation"]
    return any(str(value).lower() not in ("false", "no", "off", "0", "none") for value in values)
