"""Capturing a resolved profile as a release snapshot: an immutable copy of its prompt, settings and skills."""

import hashlib
from functools import cache
from typing import NamedTuple, get_args

from pydantic_core import to_json

from directory.backends.cached_file import compute_revision
from directory.backends.resource_kinds import AGENTS
from directory.errors import InheritanceError, InvalidFileError, InvalidInputError, LimitError, UnavailableError
from directory.models.base import Mode, WireModel
from directory.models.releases import ReleasedVersion
from directory.profile.encoded_text import EncodedText
from directory.profile.errors import ParseError
from directory.profile.fields import DISPLAY_KEYS
from directory.profile.parser import Document, format_blocking_diagnostics
from directory.profile.prompt import assemble_prompt, compute_digest
from directory.profile.resolver import ResolvedProfile
from directory.releases.snapshot_format import TextLines, dump_fields, split_lines
from directory.releases.storage import FORMAT_VERSION, OBJECT_KINDS, ObjectKind, compute_hash
from directory.store.skill_set import ResolvedSkill
from directory.store.snapshot import Snapshot
from directory.text.secret_scanner import extract_scannable_text, find_secrets

ObjectContents = dict[ObjectKind, dict[str, bytes]]
"""The content of each object (a content-addressed file of a release), by kind and hash."""


class ProfileHashes(NamedTuple):
    """The two hashes of `ReleasedVersion` that do not depend on the snapshot file's format.

    `digest` covers the rendered prompt and the settings. `fingerprint` also covers the skills, the system prompts `ask`
    and `agent`, the `DISPLAY_KEYS` (such as `name`) and the unrendered prompt.
    """

    digest: str
    fingerprint: str


class SnapshotBuilder:
    """Builds release snapshots, and collects the files to store for them in `objects`.

    The profiles are resolved from `read_view`, which must stay open. Its class `Snapshot` is a consistent view of a
    `Store`, and not a release snapshot.
    """

    def __init__(self, read_view: Snapshot) -> None:
        self.objects: ObjectContents = {kind: {} for kind in OBJECT_KINDS}
        self._read_view = read_view
        self._skill_hashes: dict[tuple[str, str], str] = {}
        # Profiles share most of their text, so each text is split, hashed and scanned only once.
        self._split_text = cache(_split_text)
        self._hash_text = cache(_hash_text)
        self._find_secret_kind = cache(_find_secret_kind)

    def resolve_profile(self, id: str) -> ResolvedProfile:
        """Return the profile `id`, which must exist. Raise if it is invalid or its `extends` does not resolve."""
        resolved = self._read_view.resolve(id)
        if resolved is None:
            file = self._read_view.find_file(AGENTS, id)
            assert file, "the caller checks that the id exists"
            raise InvalidFileError(f"{file.display_path}: {file.document}.", hint="repair the file.")
        if resolved.error:
            raise InheritanceError(resolved.error.message, hint=resolved.error.hint)
        return resolved

    def compute_profile_hashes(self, id: str) -> ProfileHashes:
        """Return the digest and the fingerprint of the profile `id`."""
        resolved = self.resolve_profile(id)
        try:
            prompt = assemble_prompt(resolved.segments, resolved.settings.variables)
        except ParseError as error:
            raise LimitError(f'"{id}": {error.message}.') from None
        digest = compute_digest(prompt, resolved.settings)
        # `digest` covers the prompt rendered with the variables' defaults, so it is the same for a placeholder and for
        # its default as literal text. `fingerprint` must distinguish those, so it includes the unrendered prompt.
        unrendered_prompt = assemble_prompt(resolved.segments, {}).utf8 if resolved.settings.variables else b""
        skills = self._read_view.resolve_skills(resolved)
        skills.require_usable()
        mode_hashes = {mode: self._hash_text(text) for mode, text in self._get_mode_preambles(id).items()}
        hashed_values = [digest, skills.exact_digest, mode_hashes, _get_display_values(resolved, DISPLAY_KEYS)]
        fingerprint = hashlib.sha256(to_json(hashed_values) + unrendered_prompt).hexdigest()
        return ProfileHashes(digest, fingerprint)

    def add_profile(self, id: str) -> ReleasedVersion:
        """Add the snapshot of `id` to `objects`. Raise if the profile is invalid or contains a secret."""
        hashes = self.compute_profile_hashes(id)
        resolved = self.resolve_profile(id)
        mode_preambles = self._get_mode_preambles(id)
        file_bytes = self._read_profile_file(id)
        settings = dump_fields(resolved.settings)

        skills = self._read_view.resolve_skills(resolved)

        self._reject_secret("its file", file_bytes)
        self._reject_secret("its settings", to_json(settings))
        for segment in resolved.segments:
            if segment.text is not resolved.document.body:
                self._reject_secret(f'the {segment.kind} "{segment.id}"', segment.text.utf8)
        for mode, text in mode_preambles.items():
            self._reject_secret(f'the mode "{mode}"', text.utf8)

        document = {
            "version": FORMAT_VERSION,
            "id": id,
            "chain": resolved.chain,
            "prompt": [
                dump_fields(segment) | {"text": self._split_text(segment.text)} for segment in resolved.segments
            ],
            "settings": settings,
            "modes": {mode: self._split_text(text) for mode, text in mode_preambles.items()},
            "skills": {skill.name: self._add_skill(skill) for skill in skills.skills},
            "unknown_skills": skills.unknown_names,
            "display": _get_display_values(resolved, (*DISPLAY_KEYS, "extends")),
            "source": split_lines(file_bytes.decode()),
        }
        snapshot_hash = self._add_document("snapshots", document)
        return ReleasedVersion(snapshot=snapshot_hash, digest=hashes.digest, fingerprint=hashes.fingerprint)

    def add_cases(self, document: WireModel) -> str:
        """Add a profile's eval cases to `objects`, and return their hash. Raise if they contain a secret."""
        cases_hash = self._add_document("cases", document)
        self._reject_secret("its eval cases", self.objects["cases"][cases_hash])
        return cases_hash

    def _add_skill(self, skill: ResolvedSkill) -> str:
        """Add `skill` and its files to `objects`, and return its hash."""
        cache_key = (skill.id, skill.contents.digest)
        if cache_key in self._skill_hashes:
            return self._skill_hashes[cache_key]
        files = []
        for file, data in skill.contents.read_files():
            self._reject_secret(f'{file.path} of the skill "{skill.name}"', extract_scannable_text(data))
            self.objects["files"][file.sha256] = data
            file_entry = {"path": file.path, "size": len(data), "executable": file.is_executable, "sha256": file.sha256}
            if file.hashes.normalized != file.sha256:
                file_entry["normalized_sha256"] = file.hashes.normalized
            files.append(file_entry)
        self._skill_hashes[cache_key] = self._add_document(
            "skills", {"version": FORMAT_VERSION, "id": skill.id, "files": files}
        )
        return self._skill_hashes[cache_key]

    def _add_document(self, kind: ObjectKind, document: object) -> str:
        data = to_json(document, indent=2) + b"\n"
        object_hash = compute_hash(data)
        self.objects[kind][object_hash] = data
        return object_hash

    def _get_mode_preambles(self, id: str) -> dict[str, EncodedText]:
        """Return, for each mode (`ask` and `agent`), the text that is put before the prompt of the profile `id`."""
        preambles = {}
        for mode in get_args(Mode):
            mode_entry = self._read_view.get_mode_preamble_entry(id, mode)
            assert mode_entry, "every mode is built in"
            document = mode_entry.content.document
            if not isinstance(document, Document) or document.blocking_diagnostics:
                cause = format_blocking_diagnostics(document) if isinstance(document, Document) else document
                raise InheritanceError(
                    f'the mode "{mode}" cannot be run ({mode_entry.file.display_path}: {cause}).',
                    hint="repair that file.",
                )
            preambles[mode] = document.body
        return preambles

    def _read_profile_file(self, id: str) -> bytes:
        file = self._read_view.find_file(AGENTS, id)
        assert file, "the profile has been resolved"
        data = file.read()
        if compute_revision(data) != file.content.revision:
            raise UnavailableError(f"{file.display_path} changed during the promotion.", hint="try again.")
        return data

    def _reject_secret(self, location: str, data: bytes) -> None:
        secret_kind = self._find_secret_kind(data)
        if secret_kind:
            raise InvalidInputError(
                f"there is a secret in {location}: it looks like {secret_kind}.",
                hint="remove it and revoke it.",
            )


def _get_display_values(resolved: ResolvedProfile, keys: tuple[str, ...]) -> dict[str, object]:
    values = resolved.document.values
    return {key: values[key] for key in keys if values.get(key) is not None}


def _split_text(text: EncodedText) -> TextLines:
    return split_lines(str(text))


def _hash_text(text: EncodedText) -> str:
    return compute_hash(text.utf8)


def _find_secret_kind(data: bytes) -> str | None:
    return next((secret.kind for secret in find_secrets(data)), None)
