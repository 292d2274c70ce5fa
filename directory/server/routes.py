"""The HTTP routes of the operations, which are the `@operation` methods of `Directory`."""

from collections import defaultdict
from typing import Any

from pydantic import BaseModel
from pydantic_core import from_json
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from directory.api import OPERATIONS, Directory
from directory.authorization import WRITING_SCOPES, RequestContextManager, authorize
from directory.errors import InvalidInputError, LimitError, NotFoundError, StaleRevisionError
from directory.models.base import FileText
from directory.models.profiles import Profile
from directory.models.releases import RenderedProfile
from directory.models.skills import SkillFileContent
from directory.operation import Operation
from directory.profile.id_validation import validate_id
from directory.server.etags import (
    add_variant_to_etag,
    compute_etag,
    compute_model_etag,
    is_not_modified,
    parse_if_match,
)
from directory.server.query_params import extract_ref, parse_prompt_query, validate_query
from directory.server.responses import (
    JSON_MEDIA_TYPE,
    TEXT_MEDIA_TYPE,
    ServedVersion,
    build_download_response,
    build_not_modified_response,
    build_response,
)
from directory.text.formatting import quote_for_message

MAX_REQUEST_BYTES = 2 * 1024 * 1024


def build_operation_routes(directory: Directory) -> list[Route]:
    """Return one route for each path, so that the `Allow` header of a 405 response lists all its methods."""
    operations_by_path: dict[str, dict[str, Operation[Any]]] = defaultdict(dict)
    for operation in OPERATIONS.values():
        operations_by_path[operation.path][operation.method] = operation
    routes = []
    for path, operations_by_method in operations_by_path.items():
        endpoint = OperationEndpoint(directory, operations_by_method)
        routes.append(Route(path, endpoint.handle_request, methods=list(operations_by_method)))
    return routes


def is_overridden(directory: Directory, method_name: str) -> bool:
    """Return True if a subclass or an attribute of `directory` replaces the method `method_name`."""
    return getattr(getattr(directory, method_name), "__func__", None) is not getattr(Directory, method_name)


class OperationEndpoint:
    """Serves the operations that share one path."""

    def __init__(self, directory: Directory, operations_by_method: dict[str, Operation[Any]]) -> None:
        self._directory = directory
        self._operations_by_method = operations_by_method

    async def handle_request(self, request: Request) -> Response:
        operation = self._operations_by_method["GET" if request.method == "HEAD" else request.method]
        request.scope["operation"] = operation.name
        if operation.scope in WRITING_SCOPES:
            self._directory.workspace.require_writable()
        # Authorize before reading the body, so that an unauthorized caller cannot make the server buffer one.
        authorize(request.scope["context"], operation.scope)

        arguments = await _read_arguments(request, operation)
        revision_field = operation.if_match_field
        if revision_field:
            arguments[revision_field] = _get_expected_revision(request, arguments[revision_field])
        return await run_in_threadpool(self._call_operation, request, operation, arguments)

    def _call_operation(self, request: Request, operation: Operation[Any], arguments: dict[str, Any]) -> Response:
        with RequestContextManager(request.scope["context"]):
            if operation.if_match_field and "if-none-match" in request.headers:
                self._check_if_none_match(request, operation.if_match_field, arguments)
            result = operation.invoke(self._directory, arguments)

        etag = self._compute_result_etag(operation, result)
        served_version = _get_served_version(result)
        if served_version:
            request.scope["version"] = served_version
            etag = add_variant_to_etag(
                etag or compute_etag("render", operation.response.dump_json(result)), served_version.variant
            )
        if etag and operation.method == "GET" and is_not_modified(etag, request.headers.get("if-none-match", "")):
            response = build_not_modified_response(etag)
        else:
            response = _serialize_result(request, operation, result, etag)
        if served_version:
            response.raw_headers += served_version.build_headers()
        return response

    def _check_if_none_match(self, request: Request, revision_field: str, arguments: dict[str, Any]) -> None:
        """Raise `StaleRevisionError` if the file's current revision (its content hash) matches If-None-Match.

        Otherwise, default `arguments[revision_field]` to that revision, so that the write fails if the file changes.
        """
        try:
            if request.scope["operation"] in ("update_skill", "restore_skill"):
                revision = self._directory.get_skill_source(arguments["id"]).revision
            elif "id" in arguments:
                revision = self._directory.source(validate_id(arguments["id"])).revision
            else:
                revision = self._directory.system_prompt_source(validate_id(arguments["name"])).revision
        except NotFoundError:
            # Only the operations that restore an earlier version have the field `replaces`. Only those operations can
            # create a missing file.
            if revision_field == "replaces":
                return
            raise
        etags = ",".join(request.headers.getlist("if-none-match"))
        if etags.strip() == "*" or revision in etags:
            raise StaleRevisionError(
                f"the file exists at revision {revision}, which If-None-Match excludes. Nothing was changed.",
                hint="omit that header, or send If-Match.",
            )
        if not arguments[revision_field]:
            arguments[revision_field] = revision

    def _compute_result_etag(self, operation: Operation[Any], result: BaseModel | str) -> str | None:
        # `result` is a string only if a subclass overrides `prompt`, because `FastPath` serves the built-in method.
        if isinstance(result, str):
            return compute_etag("prompt", result.encode())
        revision = getattr(result, "revision", None)
        if operation.method != "GET" or not revision:
            return None
        if is_overridden(self._directory, operation.name):
            # `compute_model_etag` hashes `digest` instead of `system_prompt`. An override may change `system_prompt`
            # alone, so hash every field.
            return compute_etag(revision, operation.response.dump_json(result))
        return compute_model_etag(result, revision)


def _get_served_version(result: object) -> ServedVersion | None:
    if isinstance(result, RenderedProfile):
        return ServedVersion(result.id, result.digest, result.label or "", result.variant or "")
    if isinstance(result, Profile):
        label = result.source.label or ""
        return ServedVersion(result.id, result.digest, label, "stable" if label else "")
    return None


async def _read_arguments(request: Request, operation: Operation[Any]) -> dict[str, Any]:
    """Merge the query, the JSON body and the path parameters of `request`, and validate them."""
    if operation.name == "prompt":
        id, ref, query = extract_ref(request.path_params["id"], request.scope["query_string"])
        return operation.validate({"id": id, "ref": ref, **parse_prompt_query(query)})

    arguments: dict[str, Any] = dict(request.query_params)
    body = {}
    if operation.method == "GET":
        arguments = validate_query(arguments.items(), operation.signature.parameters)
    else:
        body = await _read_json_body(request)
    for name, value in (*body.items(), *request.path_params.items()):
        if arguments.setdefault(name, value) != value:
            raise InvalidInputError(
                f"{quote_for_message(name)} differs between the URL and the body.", hint="send it only once."
            )
    validated_arguments = operation.validate(arguments)
    _reject_coerced_scalars(body, validated_arguments)
    return validated_arguments


def _reject_coerced_scalars(body: dict[str, Any], validated_arguments: dict[str, Any]) -> None:
    """Raise `InvalidInputError` if a number or a boolean has another JSON type in `body`.

    Validation uses pydantic's lax mode, because query parameters are strings. That mode would read
    `"older_than_days": false` as 0.
    """
    for name, json_value in body.items():
        validated_value = validated_arguments[name]
        if isinstance(validated_value, bool) and not isinstance(json_value, bool):
            raise InvalidInputError(f"{name}: should be true or false.", details={"fields": [name]})
        if type(validated_value) in (int, float) and isinstance(json_value, bool | str):
            raise InvalidInputError(f"{name}: should be a number.", details={"fields": [name]})


async def _read_json_body(request: Request) -> dict[str, Any]:
    # Do not use Starlette's size limit, because its error response is plain text, and every error must be JSON.
    _check_body_size(int(request.headers.get("content-length", 0)))
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        _check_body_size(len(body))
    try:
        fields = from_json(body.removeprefix(b"\xef\xbb\xbf") or b"{}", allow_inf_nan=False)
    except ValueError as error:
        raise InvalidInputError(f"the body is not JSON: {error}.", hint="send a JSON object.") from None
    if not isinstance(fields, dict):
        raise InvalidInputError(f"the body must be a JSON object, got {type(fields).__name__}.")
    return fields


def _check_body_size(size_bytes: int) -> None:
    if size_bytes > MAX_REQUEST_BYTES:
        raise LimitError(
            f"the request body has {size_bytes:,} bytes or more, over the limit of {MAX_REQUEST_BYTES >> 20} MiB.",
            details={"max_bytes": MAX_REQUEST_BYTES},
        )


def _get_expected_revision(request: Request, revision_argument: str | None) -> str | None:
    """Return the revision that a write may replace, from If-Match or from `revision_argument`."""
    header_revision = parse_if_match(", ".join(request.headers.getlist("if-match") or ["*"]))
    if header_revision is None:
        return revision_argument
    if revision_argument not in (None, header_revision):
        raise StaleRevisionError("If-Match and revision differ, so one is stale.", hint="send only one.")
    return header_revision


def _serialize_result(
    request: Request, operation: Operation[Any], result: BaseModel | str, etag: str | None
) -> Response:
    if isinstance(result, str):
        return build_response(result.encode(), TEXT_MEDIA_TYPE, etag=etag)
    accepts_json = JSON_MEDIA_TYPE in request.headers.get("accept", "")
    if isinstance(result, FileText) and not accepts_json:
        response = build_response(result.content.encode(), TEXT_MEDIA_TYPE, etag=etag)
    elif isinstance(result, SkillFileContent) and not accepts_json:
        response = build_download_response(result.data, result.path.rpartition("/")[2], etag)
    else:
        response = build_response(operation.response.dump_json(result), status=operation.status, etag=etag)
    if isinstance(result, FileText | SkillFileContent):
        response.headers["vary"] = "Accept"
    return response
