"""`Directory`, the facade over the services, and the operations that its methods declare."""

from importlib import import_module
from typing import TYPE_CHECKING

from directory.api.directory import OPERATIONS, Directory

__all__ = ["OPERATIONS", "Directory"]

_REPORT_MODULES = {
    "CheckReport": "directory.lint.report",
    "DiffReport": "directory.profile_diff.report",
    "EvalReport": "directory.evals.report",
    "SourcesReport": "directory.services.source_report",
}

if TYPE_CHECKING:
    from directory.evals.report import EvalReport as EvalReport
    from directory.lint.report import CheckReport as CheckReport
    from directory.profile_diff.report import DiffReport as DiffReport
    from directory.services.source_report import SourcesReport as SourcesReport
else:

    def __getattr__(name: str) -> type:
        """Import the report class `name` on first use (PEP 562), so that annotations do not slow down startup."""
        if name not in _REPORT_MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_REPORT_MODULES[name]), name)
