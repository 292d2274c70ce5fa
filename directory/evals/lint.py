"""The rules that `directory check` applies to eval files (`ID.eval.yaml`, the test cases of the profile `ID`)."""

from collections.abc import Iterable, Iterator

from directory.backends.cached_file import CachedFile
from directory.backends.resource_kinds import AGENTS
from directory.evals.catalog import CaseCatalog, format_display_path, parse_cached_eval_file
from directory.lint.diagnostics import make_file_diagnostic
from directory.lint.file_rules import check_secrets
from directory.models.diagnostics import Diagnostic
from directory.models.evals import EvalProblem
from directory.profile.errors import ParseError
from directory.store.snapshot import Snapshot


class EvalFileRules:
    """The rules for the eval files of `snapshot`.

    A layer is a root directory that profiles come from. For a file in a read-only layer, only errors are reported.
    """

    def __init__(self, snapshot: Snapshot) -> None:
        self._catalog = CaseCatalog(snapshot)
        self._files_by_display_path = {format_display_path(file): file for file in self._catalog.files}

    def check_files(self) -> Iterator[Diagnostic]:
        """Yield a diagnostic for each secret, each parse error and each eval file that no profile uses."""
        problems = self._catalog.check_unused_files()
        for display_path, file in self._files_by_display_path.items():
            if file.layer.writable:
                yield from check_secrets(file)
                error = parse_cached_eval_file(file)
                # Report the parse error here, because `check_cases` never reads a file that no profile uses.
                if isinstance(error, ParseError):
                    problem = EvalProblem(
                        rule=error.rule, severity="error", message=error.message, path=display_path, line=error.line
                    )
                    problems.append(problem)
        yield from self._convert_problems(problems)

    def check_cases(self, id: str) -> tuple[list[Diagnostic], list[CachedFile]]:
        """Return the problems in the cases of the profile `id`, and the eval files that were read for that profile."""
        case_set = self._catalog.resolve_cases(id)
        return list(self._convert_problems(case_set.problems)), case_set.files

    def _convert_problems(self, problems: Iterable[EvalProblem]) -> Iterator[Diagnostic]:
        for problem in problems:
            file = self._files_by_display_path[problem.path or ""]
            if file.layer.writable or problem.severity == "error":
                yield make_file_diagnostic(
                    problem.rule, file, problem.message, line=problem.line, severity=problem.severity
                )


def check_eval_files(snapshot: Snapshot) -> Iterator[Diagnostic]:
    """Yield one diagnostic for each problem, located in the file that must be edited to fix it."""
    rules = EvalFileRules(snapshot)
    diagnostics = list(rules.check_files())
    for id in sorted(snapshot.get_ids(AGENTS)):
        case_diagnostics, _ = rules.check_cases(id)
        diagnostics += case_diagnostics
    yield from dict.fromkeys(diagnostics)
