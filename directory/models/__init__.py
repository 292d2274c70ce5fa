"""The request and response models."""

from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from directory.models import (  # noqa: F401
        audit,
        bundles,
        editor,
        evals,
        export,
        git,
        history,
        profiles,
        prompts,
        proposals,
        releases,
        runs,
        skills,
        sources,
    )
else:  # Hide `__getattr__` from type checkers, so that they still report a misspelled submodule.

    def __getattr__(name: str) -> ModuleType:
        """Import the submodule `name` on first use (PEP 562).

        An annotation such as `models.runs.Run` therefore imports nothing until it is evaluated.
        """
        if not name.isidentifier() or find_spec(f"{__name__}.{name}") is None:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return import_module(f"{__name__}.{name}")
