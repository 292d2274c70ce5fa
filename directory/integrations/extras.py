"""Detection of the optional dependencies."""

from importlib.util import find_spec

from directory.errors import InvalidInputError


def require_extra(extra_name: str, module_name: str | None = None) -> None:
    """Raise `InvalidInputError` unless the package extra `extra_name` is installed.

    `module_name` is a module that the extra provides. It defaults to `extra_name`.
    """
    spec = find_spec(module_name or extra_name)
    # A spec without an origin is a namespace package, such as a directory of that name in the working directory.
    if spec is None or spec.origin is None:
        raise InvalidInputError(
            f"the {extra_name} extra is not installed.",
            hint=f"pip install 'agent-directory[{extra_name}]'",
            details={"extra": extra_name},
        )
