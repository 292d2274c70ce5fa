"""The stored form of the eval cases that a profile had when it was released.

`eval --against LABEL` reads them to report which cases have changed since. They are never served or run.
"""

from typing import Literal

from directory.errors import InvalidFileError
from directory.evals.catalog import CASE_VARIABLE, REQUIRED_CASE, UNCHECKED_CASE, CaseSet, ResolvedCase
from directory.models.base import WireModel
from directory.models.evals import EvalCase
from directory.releases.storage import ReleaseStorage, get_object_path, parse_document

_RULES_OF_PARSED_FILES = (CASE_VARIABLE, REQUIRED_CASE, UNCHECKED_CASE)
"""The diagnostic rules that are reported for an eval file that parses, and whose cases are therefore known."""


class StoredCase(WireModel):
    """A case that `profile` defines in the file `path`.

    The line number is omitted, so that adding a comment to the file does not change the stored hash.
    """

    case: EvalCase
    profile: str
    path: str


class CasesDocument(WireModel):
    """The content of a file under `cases/` in the release storage."""

    version: Literal[1]
    cases: list[StoredCase]


def build_cases_document(case_set: CaseSet) -> CasesDocument:
    """Return the active cases of `case_set`.

    Raise `InvalidFileError` if an eval file is invalid, because its required cases are then unknown.
    """
    for problem in case_set.problems:
        if problem.severity == "error" and problem.rule not in _RULES_OF_PARSED_FILES:
            raise InvalidFileError(f"{problem.path}: {problem.message}.", hint="repair the eval file.")
    cases = [
        StoredCase(case=resolved_case.case, profile=resolved_case.profile, path=resolved_case.path)
        for resolved_case in case_set.active_cases
    ]
    return CasesDocument(version=1, cases=cases)


def read_case_set(storage: ReleaseStorage, case_hash: str) -> CaseSet:
    """Read and verify the cases that are stored as `case_hash`."""
    document = parse_document(
        CasesDocument, get_object_path("cases", case_hash), storage.read_object("cases", case_hash)
    )
    cases = {
        stored_case.case.id: ResolvedCase(stored_case.case, stored_case.profile, stored_case.path, line=1)
        for stored_case in document.cases
    }
    return CaseSet(cases, [], [])
