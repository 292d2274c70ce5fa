"""Finding each profile's eval files, and resolving the cases that it defines and inherits.

An eval case is a task with assertions about the response. A layer is a root directory that profiles come from, such as
the project. A profile in a higher layer shadows (overrides) a profile with the same id in a lower layer.
"""

import posixpath
from collections.abc import Iterator
from functools import lru_cache
from typing import Literal, NamedTuple

from directory.backends.cached_file import CachedFile
from directory.backends.resource_kinds import AGENTS, EVALS
from directory.evals.parser import EvalDocument, parse_eval_file
from directory.evals.yaml_nodes import INVALID_EVAL
from directory.models.evals import CaseRow, EvalCase, EvalProblem
from directory.profile.errors import ParseError
from directory.store.snapshot import IndexView, Snapshot
from directory.text.formatting import quote_for_message

REQUIRED_CASE = "required-case"
UNCHECKED_CASE = "unchecked-case"
CASE_VARIABLE = "case-variable"
UNKNOWN_SKIP = "unknown-skip"
UNUSED_EVAL_FILE = "unused-eval-file"

_FileStem = tuple[str, str]
"""A file's directory within its layer, and the profile id derived from its file name."""


class ResolvedCase(NamedTuple):
    """A case, with the profile, file and line that define it.

    If the case is skipped, `skipped` is the reason, and `skipped_by` is the id of the profile that skips it.
    """

    case: EvalCase
    profile: str
    path: str
    line: int
    skipped: str | None = None
    skipped_by: str | None = None

    def build_row(self) -> CaseRow:
        fields = self._asdict()
        return CaseRow(**dict(fields.pop("case")), **fields)


class CaseSet(NamedTuple):
    """The cases of one profile by id, skipped ones included, with the files that they come from and their problems."""

    cases: dict[str, ResolvedCase]
    files: list[CachedFile]
    problems: list[EvalProblem]

    @property
    def active_cases(self) -> list[ResolvedCase]:
        return [resolved_case for resolved_case in self.cases.values() if resolved_case.skipped is None]


def format_display_path(file: CachedFile) -> str:
    """Return the path of `file` for display: its path within its layer, with a `LAYER:` prefix outside the project."""
    layer = file.layer
    return file.display_path if layer.kind == "project" else f"{layer.distribution or layer.kind}:{file.display_path}"


def parse_cached_eval_file(file: CachedFile) -> EvalDocument | ParseError:
    """Return the parsed `file`, or its error."""
    document = file.document
    if not isinstance(document, ParseError):
        return _parse_cached(document.body.utf8)
    if document.rule == "over-limit":
        return ParseError("over-limit", "the file is over the limit of 256 KiB; move some cases to a base")
    return document


@lru_cache(maxsize=128)
def _parse_cached(data: bytes) -> EvalDocument | ParseError:
    try:
        return parse_eval_file(data.decode())
    except ParseError as error:
        return ParseError(error.rule, error.message, error.line)


class CaseCatalog:
    """The eval files of `snapshot`.

    `snapshot` must have refreshed the resource kind `EVALS`, and must stay open while the catalog is in use. Profiles
    are looked up in `view`, which may have a draft (an unsaved edit) applied.
    """

    def __init__(self, snapshot: Snapshot, view: IndexView | None = None) -> None:
        self._snapshot = snapshot
        self._view = view or snapshot
        self._directories = snapshot.list_directories(EVALS)
        self._parse_results: dict[CachedFile, EvalDocument | ParseError] = {}
        self._own_files_by_id: dict[str, list[CachedFile]] = {}
        self._files_by_stem: list[dict[_FileStem, list[CachedFile]]] = []
        """For each item of `_directories`, its eval files by directory and id (`_FileStem`)."""
        self.files: list[CachedFile] = []
        for directory in self._directories:
            files_by_stem: dict[_FileStem, list[CachedFile]] = {}
            for file in sorted(directory.list_files(), key=lambda file: file.relative_path):
                files_by_stem.setdefault(_get_file_stem(file), []).append(file)
                self.files.append(file)
            self._files_by_stem.append(files_by_stem)

    def list_own_files(self, id: str) -> list[CachedFile]:
        """Return the eval files of the profile `id`, without those of its ancestors, lowest layer first.

        An eval file in a lower layer than the profile's own files is omitted, because it belongs to a shadowed profile.
        """
        if id not in self._own_files_by_id:
            profile_files = self._view.list_defining_files(AGENTS, id) if self.files else []
            files: list[CachedFile] = []
            for index, directory in enumerate(self._directories if profile_files else ()):
                files = self._find_layer_files(index, id) + files
                if directory.layer is profile_files[-1].layer:
                    break
            self._own_files_by_id[id] = files
        return self._own_files_by_id[id]

    def replace_own_file(self, id: str, file: CachedFile) -> None:
        """Resolve cases from now on as if `file` were saved as the eval file of `id` in its layer."""
        self._own_files_by_id[id] = [
            *(other for other in self.list_own_files(id) if other.layer is not file.layer),
            file,
        ]
        self.files.append(file)

    def list_ancestry(self, id: str) -> list[str]:
        """Return the ids of the ancestors of `id`, root first, and then `id`.

        If `extends` names a missing profile or forms a cycle, only the ids up to that point are included.
        """
        ids: dict[str, None] = {}
        next_id: str | None = id
        while next_id is not None and next_id not in ids:
            ids[next_id] = None
            files = self._view.list_defining_files(AGENTS, next_id)
            next_id = files[-1].values.get("extends") if files else None
        return list(reversed(ids))

    def resolve_cases(self, id: str) -> CaseSet:
        """Return the cases of the profile `id`. An invalid file contributes only its error."""
        case_set = CaseSet({}, [], [])
        for owner_id in self.list_ancestry(id) if self.files else ():
            for file in self.list_own_files(owner_id):
                self._apply_file(case_set, file, owner_id, is_own=owner_id == id)
        case_set.problems.extend(self._check_cases(id, case_set))
        return case_set

    def check_unused_files(self) -> list[EvalProblem]:
        """Return a warning for each eval file of a writable layer whose name matches no profile."""
        message = "no profile has this file's id, so its cases never run; rename it to ID.eval.yaml"
        problems = []
        for directory in self._directories:
            files = directory.list_files() if directory.layer.writable else []
            for file in sorted(files, key=lambda file: file.relative_path):
                if self._view.find_file(AGENTS, EVALS.derive_id(file.relative_path)):
                    continue
                if not any(file in self.list_own_files(id) for id in directory.get_file_ids(file)):
                    problems.append(_make_problem(UNUSED_EVAL_FILE, file, message, severity="warning"))
        return problems

    def _find_layer_files(self, layer_index: int, id: str) -> list[CachedFile]:
        """Return the eval files of the profile `id` in the layer `layer_index`.

        Prefer the eval files that have the same directory and base name as the profile's file. If there are none,
        return the eval files whose id is `id`. In that fallback, omit an eval file that is next to a conflicting
        profile file with that id.
        """
        files_by_stem = self._files_by_stem[layer_index]
        if not files_by_stem:
            return []
        eval_directory = self._directories[layer_index]
        profile_directory = self._snapshot.get_directory(AGENTS, eval_directory.layer)
        profile_file = profile_directory.files_by_id.get(id)
        if profile_file and _get_file_stem(profile_file) in files_by_stem:
            return files_by_stem[_get_file_stem(profile_file)]
        file_with_id = eval_directory.files_by_id.get(id)
        files_with_id = eval_directory.conflicts.get(id) or ([file_with_id] if file_with_id else [])
        conflict_stems = {_get_file_stem(file) for file in profile_directory.conflicts.get(id, ())}
        return [file for file in files_with_id if _get_file_stem(file) not in conflict_stems]

    def _apply_file(self, case_set: CaseSet, file: CachedFile, owner_id: str, *, is_own: bool) -> None:
        """Add the cases and skips of `file` to `case_set`. With `is_own`, also add the `inherit: false` cases."""
        if file not in self._parse_results:
            self._parse_results[file] = parse_cached_eval_file(file)
        document = self._parse_results[file]
        previous_file = case_set.files[-1] if case_set.files else None
        case_set.files.append(file)
        if previous_file in self.list_own_files(owner_id) and previous_file and previous_file.layer is file.layer:
            document = ParseError(
                INVALID_EVAL, f'{previous_file.display_path} also has cases for "{owner_id}"; merge them'
            )
        if isinstance(document, ParseError):
            case_set.problems.append(_make_problem(document.rule, file, document.message, document.line))
            return

        cases = case_set.cases
        for case_id, (reason, line) in document.skips.items():
            if case_id not in cases:
                message = f"no inherited case has the id {quote_for_message(case_id)}, so nothing is skipped"
                case_set.problems.append(_make_problem(UNKNOWN_SKIP, file, message, line, severity="warning"))
            elif cases[case_id].case.required:
                case_set.problems.append(_make_required_problem(cases[case_id], file, line, "skipped"))
            else:
                cases[case_id] = cases[case_id]._replace(skipped=reason, skipped_by=owner_id)
        path = format_display_path(file)
        for case_id, (case, line) in document.cases.items():
            if case_id in cases and cases[case_id].case.required:
                case_set.problems.append(_make_required_problem(cases[case_id], file, line, "redefined"))
            elif case.inherit or is_own:
                cases[case_id] = ResolvedCase(case, owner_id, path, line)

    def _check_cases(self, id: str, case_set: CaseSet) -> Iterator[EvalProblem]:
        """Yield an error for each case that checks nothing, or whose variables do not match the profile `id`."""
        profile = self._view.resolve(id) if case_set.cases else None
        if profile is None or profile.error:
            return
        for resolved_case in case_set.active_cases:
            messages_by_rule = {}
            quoted_case_id = quote_for_message(resolved_case.case.id)
            if not resolved_case.case.expect and not any(policy for _, policy in profile.settings.policies):
                messages_by_rule[UNCHECKED_CASE] = (
                    f"the case {quoted_case_id} has no assertion under expect, and the profile has no policy"
                )
            required_variables = profile.settings.required_variables
            for variable in (*required_variables, *resolved_case.case.variables):
                quoted_variable = quote_for_message(variable)
                if variable not in resolved_case.case.variables:
                    messages_by_rule[CASE_VARIABLE] = (
                        f"the case {quoted_case_id} has no value for the required variable {quoted_variable}"
                    )
                elif variable not in profile.settings.variables and variable not in required_variables:
                    messages_by_rule[CASE_VARIABLE] = (
                        f"the case {quoted_case_id} sets {quoted_variable}, which is not a variable of the profile"
                    )
            for rule, message in messages_by_rule.items():
                yield EvalProblem(
                    rule=rule, severity="error", message=message, path=resolved_case.path, line=resolved_case.line
                )


def _get_file_stem(file: CachedFile) -> _FileStem:
    return posixpath.dirname(file.relative_path), file.kind.derive_id(file.relative_path)


def _make_problem(
    rule: str, file: CachedFile, message: str, line: int | None = None, severity: Literal["error", "warning"] = "error"
) -> EvalProblem:
    return EvalProblem(rule=rule, severity=severity, message=message, path=format_display_path(file), line=line)


def _make_required_problem(required_case: ResolvedCase, file: CachedFile, line: int, verb: str) -> EvalProblem:
    quoted_case_id = quote_for_message(required_case.case.id)
    message = f"{required_case.path} marks the case {quoted_case_id} required, so it cannot be {verb}"
    return _make_problem(REQUIRED_CASE, file, message, line)
