"""The `operation` decorator, which exposes a method of `Directory` through the HTTP API and the clients."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from functools import wraps
from typing import Any, TypeVar, cast

from directory.audit.pending import add_result_details
from directory.authorization import WRITING_SCOPES, AccessScope, RequestContextManager, authorize, get_context
from directory.operation import Operation
from directory.services.workspace import Workspace

MethodT = TypeVar("MethodT", bound=Callable[..., Any])


class OperationGroup:
    """The base class of the mixins that `Directory` is composed of."""

    workspace: Workspace

    def _begin_call(self, scope: AccessScope, request: Mapping[str, Any] | None = None) -> RequestContextManager:
        """Check that the caller has the permission `scope`, and return the context manager for the call.

        `request` contains the call's arguments. If its `approve` is true, the `approve` permission is required too.
        """
        context = get_context()
        authorize(context, scope)
        if request and request.get("approve"):
            authorize(context, "approve")
        if scope in WRITING_SCOPES:
            self.workspace.require_writable()
        return self.workspace.use_request_context(context)

    @contextmanager
    def _begin_audited_call(self, scope: AccessScope, action: str, request: Mapping[str, Any]) -> Iterator[None]:
        """Like `_begin_call`, but also record the call in the audit log as `action` with the arguments `request`."""
        # Imported here, so that a read does not load the audit modules.
        from directory.audit.recorder import record_call

        call_context_manager = self._begin_call(scope, request)
        with (
            call_context_manager,
            record_call(self.workspace.audit_log, call_context_manager.context.principal, action, request),
            # `commit_writes` takes the project's write lock. A call with the "release" scope may first run evals, so
            # such a call locks and commits later, in `services.release_steps.lock_releases`.
            self.workspace.commit_writes() if scope == "write" else nullcontext(),
        ):
            yield


def operation(
    route: str,
    *,
    scope: AccessScope = "read",
    status: int = 200,
    private_parameter: str | None = None,
    is_dry_run: bool = False,
) -> Callable[[MethodT], MethodT]:
    """Return a decorator that records a method's route, and validates, authorizes and audits each call.

    The parameters are those of `Operation`. The method's docstring is its description in OpenAPI and MCP.
    """

    def decorate(method: MethodT) -> MethodT:
        operation_metadata = Operation(method, route, scope, status, private_parameter, is_dry_run)

        @wraps(method)
        def call_operation(self: OperationGroup, /, *args: Any, **kwargs: Any) -> Any:
            request = operation_metadata.bind_arguments(args, kwargs)
            required_scope = operation_metadata.get_required_scope(request)
            if not operation_metadata.is_audited:
                with self._begin_call(required_scope, request):
                    return method(self, **request)
            with self._begin_audited_call(required_scope, operation_metadata.name, request):
                result = method(self, **request)
                add_result_details(result)
                return result

        vars(call_operation)["operation"] = operation_metadata
        return cast(MethodT, call_operation)

    return decorate


def to_name_list(names: Sequence[str]) -> list[str]:
    """Return `names` as a list. A `str` is treated as one name, and not as a sequence of characters."""
    return [names] if isinstance(names, str) else list(names)


def get_operation(method: Callable[..., Any]) -> Operation[Any]:
    """Return the `Operation` that `@operation` recorded on `method`."""
    operation_metadata: Operation[Any] = vars(method)["operation"]
    return operation_metadata


def collect_operations(facade_class: type[OperationGroup]) -> dict[str, Operation[Any]]:
    """Return the operations of `facade_class` by name, in order of declaration, which is the order of the routes."""
    operations = {}
    for base_class in facade_class.__mro__:
        for name, member in vars(base_class).items():
            if inspect.isfunction(member) and "operation" in vars(member):
                operations[name] = get_operation(member)
    return operations
