"""Write an agent's profile once, as Markdown. Serve the resolved system prompt to any harness."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from directory.api import Directory as Directory
    from directory.api.functions import check as check
    from directory.api.functions import diff as diff
    from directory.api.functions import evaluate as evaluate
    from directory.api.functions import verify as verify
    from directory.backends.bundles import DuplicateRegistrationError as DuplicateRegistrationError
    from directory.client.async_client import AsyncClient as AsyncClient
    from directory.client.sync_client import Client as Client
    from directory.errors import *  # noqa: F403
    from directory.models.events import Event as Event
    from directory.models.profiles import Profile as Profile
    from directory.models.runs import Attachment as Attachment
    from directory.models.runs import Run as Run
    from directory.services.verify import compare as compare

__version__ = "0.1.0"

# Each name is imported on first use (PEP 562), so that `from directory import Client` does not import the server's
# modules.
_MODULES_BY_NAME = {
    "Directory": "directory.api",
    "check": "directory.api.functions",
    "diff": "directory.api.functions",
    "evaluate": "directory.api.functions",
    "verify": "directory.api.functions",
    "compare": "directory.services.verify",
    "Client": "directory.client.sync_client",
    "AsyncClient": "directory.client.async_client",
    "Event": "directory.models.events",
    "Profile": "directory.models.profiles",
    "Attachment": "directory.models.runs",
    "Run": "directory.models.runs",
    "DuplicateRegistrationError": "directory.backends.bundles",
    "DirectoryError": "directory.errors",
    "NotFoundError": "directory.errors",
    "InvalidInputError": "directory.errors",
    "StaleRevisionError": "directory.errors",
    "LimitError": "directory.errors",
    "ConflictError": "directory.errors",
    "InheritanceError": "directory.errors",
    "FunctionListError": "directory.errors",
    "InvalidFileError": "directory.errors",
    "UnauthorizedError": "directory.errors",
    "ForbiddenError": "directory.errors",
    "StorageError": "directory.errors",
    "UnavailableError": "directory.errors",
}
__all__ = list(_MODULES_BY_NAME)


def __getattr__(name: str) -> Any:
    if name not in _MODULES_BY_NAME:
        raise AttributeError(f"module 'directory' has no attribute {name!r}")
    return getattr(import_module(_MODULES_BY_NAME[name]), name)
