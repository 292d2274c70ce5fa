"""`Operation`, the metadata of one API method of `Directory`.

The HTTP routes, the OpenAPI schema, the MCP tools, the clients and the functions for the iii engine (an external
service that can run agents) are all derived from it.
"""

import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError, create_model

from directory.authorization import GRANTABLE_SCOPES, AccessScope, GrantableScope
from directory.models.validation import convert_validation_error

R = TypeVar("R")

Access = GrantableScope
"""The category of an operation, derived from its required scope. `private` and `audit` count as `read`."""

TEMPLATE_MEDIA_TYPE = "application/vnd.agent-directory.template+json"
"""The `Accept` value that makes the `prompt` operation return its template, with no variables substituted."""


class Operation(Generic[R]):
    """The route, required scope (permission) and schemas of the method `function`.

    `route` is an HTTP method and a path, and `status` is the status code of a successful response. A parameter that is
    not in the path is sent in the query (GET, DELETE) or in the JSON body. If the argument named by `private_parameter`
    is true, the call requires the `private` scope.

    A call is recorded in the audit log, unless the method is GET, `access` is `read` or `is_dry_run` is set.
    """

    def __init__(
        self,
        function: Callable[..., R],
        route: str,
        scope: AccessScope = "read",
        status: int = 200,
        private_parameter: str | None = None,
        is_dry_run: bool = False,
    ) -> None:
        self.function = function
        self.name = function.__name__
        self.method, self.path = route.split()
        self.scope = scope
        self.access: Access = scope if scope in GRANTABLE_SCOPES else "read"
        self.status = status
        self.private_parameter = private_parameter
        self.is_audited = self.access != "read" and self.method != "GET" and not is_dry_run

    @cached_property
    def description(self) -> str:
        """Return the method's docstring, which is the OpenAPI summary and the MCP tool description."""
        return inspect.cleandoc(self.function.__doc__ or "")

    @cached_property
    def signature(self) -> inspect.Signature:
        """Return the method's signature without `self`, with its annotations evaluated."""
        signature = inspect.signature(self.function, eval_str=True)
        return signature.replace(parameters=list(signature.parameters.values())[1:])

    @cached_property
    def request(self) -> type[BaseModel]:
        """Return the pydantic model of the request, which has one field for each parameter."""
        fields: dict[str, Any] = {}
        for name, parameter in self.signature.parameters.items():
            is_required = parameter.default is parameter.empty
            fields[name] = (parameter.annotation, ... if is_required else parameter.default)
        model_name = self.name.title().replace("_", "") + "Request"
        return create_model(model_name, __config__=ConfigDict(extra="forbid"), **fields)

    @cached_property
    def response(self) -> TypeAdapter[R]:
        """Return the validator and serializer of the return type."""
        return TypeAdapter(self.signature.return_annotation)

    @property
    def if_match_field(self) -> str | None:
        """Return the name of the parameter that takes the expected revision, like HTTP's `If-Match`, or None."""
        if self.access != "write":
            return None
        # Check `replaces` first. A restore has both parameters, and its `revision` is the version to restore.
        for name in ("replaces", "revision"):
            if name in self.signature.parameters:
                return name
        return None

    def get_required_scope(self, request: Mapping[str, Any]) -> AccessScope:
        """Return the scope that a call with the arguments `request` requires."""
        if self.private_parameter and request.get(self.private_parameter):
            return "private"
        return self.scope

    def validate(self, request: Mapping[str, Any]) -> dict[str, Any]:
        """Return `request` with its values converted and its defaults filled in, or raise `InvalidInputError`."""
        try:
            return self.request.model_validate(request).__dict__
        except ValidationError as error:
            parameter_names = ", ".join(self.signature.parameters) or "no parameters"
            raise convert_validation_error(error, hint=f"{self.name} takes {parameter_names}.") from None

    def bind_arguments(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        """Convert the `args` and `kwargs` of a Python call to a validated request."""
        parameter_names = self._parameter_names_by_count.get(len(args))
        # The first two cases avoid `Signature.bind`, which would take a fifth of the time of a cached read.
        if parameter_names is not None and not kwargs:
            return self.validate(dict(zip(parameter_names, args, strict=True)))
        if not args and kwargs.keys() == self.signature.parameters.keys():
            return self.validate(kwargs)
        return self.validate(self.signature.bind(*args, **kwargs).arguments)

    def invoke(self, receiver: object, request: Mapping[str, Any]) -> R:
        """Call this operation's method on `receiver`, a `Directory` or a `Client`, so that overrides apply."""
        method: Callable[..., R] = getattr(receiver, self.name)
        # Omit an unset `key` (the argument that selects a canary release), because a subclass may override `prompt`
        # without that parameter.
        if "key" in request and request["key"] is None:
            request = {name: value for name, value in request.items() if name != "key"}
        return method(**request)

    @cached_property
    def _parameter_names_by_count(self) -> dict[int, list[str]]:
        """Map each valid number of positional arguments to the names of the parameters that they bind to."""
        names_by_count = {}
        for count in range(len(self.signature.parameters) + 1):
            with suppress(TypeError):
                names_by_count[count] = list(self.signature.bind(*range(count)).arguments)
        return names_by_count
