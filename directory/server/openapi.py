"""The OpenAPI document, derived from the `@operation` methods of `Directory`."""

import re
from functools import cache
from typing import Any

from pydantic import BaseModel, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import to_json

from directory import __version__
from directory.api import OPERATIONS
from directory.models.base import FileText
from directory.models.events import Event
from directory.models.server import AccessInfo, Health
from directory.models.skills import SkillFileContent
from directory.operation import TEMPLATE_MEDIA_TYPE, Operation
from directory.profile.template import TemplateBody
from directory.server.responses import BINARY_MEDIA_TYPE

JsonObject = dict[str, Any]

_STRING_SCHEMA: JsonObject = {"type": "string"}
_TEXT_CONTENT: JsonObject = {"text/plain": {"schema": _STRING_SCHEMA}}
_VARIABLES_PARAMETER: JsonObject = {
    "name": "variables",
    "in": "query",
    "required": False,
    # The schema allows additional properties, because the route has other query parameters.
    "schema": {"type": "object", "patternProperties": {"^var\\.": _STRING_SCHEMA}},
    "description": "Each variable to override, as var.NAME=text.",
    "style": "form",
    "explode": True,
}


class ErrorDetail(BaseModel):
    code: str
    label: str
    message: str
    detail: str
    hint: str | None
    details: dict[str, Any]


class Error(BaseModel):
    """An error. `message` starts with `code`, and ends with `hint` if there is one."""

    error: ErrorDetail


class _SchemaGenerator(GenerateJsonSchema):
    """Generates schemas from which a tool such as openapi-typescript derives exact types."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False  # Omit titles, because a type generator would turn each into a comment or into a separate type.

    def field_is_required(self, field: Any, total: bool) -> bool:
        if self.mode == "serialization" and field["type"] == "model-field":
            # A response always includes a field that has a default, so only a field with `exclude_if` is optional.
            return field.get("serialization_exclude_if") is None
        return super().field_is_required(field, total)


@cache
def render_openapi_document() -> bytes:
    return to_json(build_openapi_document())


def build_openapi_document() -> JsonObject:
    adapters: list[tuple[str, Any, TypeAdapter[Any]]] = [("error", "validation", TypeAdapter(Error))]
    adapters.append(("template", "validation", TypeAdapter(TemplateBody)))
    for model in (Event, AccessInfo, Health):
        adapters.append((model.__name__, "serialization", TypeAdapter(model)))
    for name, operation in OPERATIONS.items():
        adapters.append((f"{name} request", "validation", TypeAdapter(operation.request)))
        adapters.append((f"{name} response", "serialization", operation.response))
    schemas_by_key_and_mode, definitions = TypeAdapter.json_schemas(
        adapters, ref_template="#/components/schemas/{model}", schema_generator=_SchemaGenerator
    )
    schemas = {key: schema for (key, _), schema in schemas_by_key_and_mode.items()}
    components = definitions["$defs"]

    paths: dict[str, JsonObject] = {}
    for name, operation in OPERATIONS.items():
        request_model_name = schemas[f"{name} request"]["$ref"].rpartition("/")[2]
        path_item = paths.setdefault(operation.path.replace(":path", ""), {})
        path_item[operation.method.lower()] = _describe_operation(
            operation, components.pop(request_model_name), schemas[f"{name} response"]
        )
    paths |= _describe_non_operation_paths()
    components["EventData"] = _describe_event_data(components.pop("Event"))
    for component in components.values():
        _move_defaults_to_descriptions(component)

    error_response = {"description": "An error.", "content": {"application/json": {"schema": schemas["error"]}}}
    for path_item in paths.values():
        for operation_object in path_item.values():
            operation_object["responses"]["default"] = error_response
    return {
        "openapi": "3.1.0",
        "info": {"title": "Agent Directory", "version": __version__},
        "paths": paths,
        "components": {"schemas": components, "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
        "security": [{}, {"token": []}],
    }


def _describe_event_data(event_schema: JsonObject) -> JsonObject:
    """Return the schema of a server-sent event's data, without `event` and `cursor` (the SSE name and id)."""
    properties = dict(event_schema["properties"])
    del properties["event"], properties["cursor"]
    required_names = [name for name in event_schema["required"] if name in properties]
    description = "The data of a change event. The data of the event `reset` is an empty object."
    return {"type": "object", "description": description, "properties": properties, "required": required_names}


def _move_defaults_to_descriptions(schema: JsonObject) -> None:
    """Move the `default` of each property of `schema` into its description.

    openapi-typescript would otherwise treat a property that has a default as required.
    """
    for name, property_schema in schema.get("properties", {}).items():
        default = property_schema.pop("default", None)
        if default is not None and name not in schema.get("required", ()):
            description = property_schema.get("description", "")
            property_schema["description"] = f"{description} Default: {to_json(default).decode()}.".lstrip()


def _describe_operation(
    operation: Operation[Any], request_schema: JsonObject, response_schema: JsonObject
) -> JsonObject:
    summary, _, details = operation.description.partition("\n\n")
    parameters, request_body = _describe_request(operation, request_schema)
    operation_object: JsonObject = {
        "operationId": operation.name,
        "summary": summary,
        "description": details,
        "parameters": parameters,
    }
    if request_body:
        operation_object["requestBody"] = request_body

    content = _describe_response_content(operation, response_schema)
    operation_object["responses"] = {str(operation.status): {"description": "Success.", "content": content}}
    if _has_etag(operation):
        parameters.append(_describe_parameter("If-None-Match", "header", _STRING_SCHEMA))
        headers = {"ETag": {"schema": _STRING_SCHEMA}}
        if operation.name == "prompt":
            headers["Directory-Digest"] = {"schema": _STRING_SCHEMA}
        operation_object["responses"][str(operation.status)]["headers"] = headers
        operation_object["responses"]["304"] = {"description": "Not modified."}
    if operation.if_match_field:
        parameters.append(_describe_parameter("If-Match", "header", _STRING_SCHEMA))
    if operation.scope != "read":
        operation_object["security"] = [{"token": []}]
    return operation_object


def _describe_request(operation: Operation[Any], schema: JsonObject) -> tuple[list[JsonObject], JsonObject | None]:
    """Split the request's `schema` into path and query parameters, and a request body if there is one."""
    fields = dict(schema.get("properties", {}))
    required_names = schema.get("required", [])
    parameters = []
    for name in re.findall(r"\{(\w+)", operation.path):
        parameters.append(_describe_parameter(name, "path", fields.pop(name) | {"minLength": 1}, is_required=True))
    if operation.name == "prompt":
        del fields["variables"]
        parameters.append(dict(_VARIABLES_PARAMETER))

    if operation.method in ("GET", "DELETE"):
        for name, field_schema in fields.items():
            parameter = _describe_parameter(name, "query", field_schema, is_required=name in required_names)
            if operation.method == "GET" and name != "ref":
                parameter["allowEmptyValue"] = True
            parameters.append(parameter)
        return parameters, None
    if not fields:
        return parameters, None

    required_body_names = [name for name in required_names if name in fields]
    body_schema = schema | {"properties": fields, "required": required_body_names}
    _move_defaults_to_descriptions(body_schema)
    return parameters, {"required": bool(required_body_names), "content": {"application/json": {"schema": body_schema}}}


def _describe_response_content(operation: Operation[Any], schema: JsonObject) -> JsonObject:
    if operation.name == "prompt":
        return _TEXT_CONTENT | {TEMPLATE_MEDIA_TYPE: {"schema": _make_schema_reference("TemplateBody")}}
    content = {"application/json": {"schema": schema}}
    if operation.signature.return_annotation is FileText:
        content |= _TEXT_CONTENT
    if operation.signature.return_annotation is SkillFileContent:
        content[BINARY_MEDIA_TYPE] = {"schema": {"type": "string", "format": "binary"}}
    return content


def _has_etag(operation: Operation[Any]) -> bool:
    result_fields = getattr(operation.signature.return_annotation, "model_fields", ())
    return operation.method == "GET" and (operation.name == "prompt" or "revision" in result_fields)


def _describe_parameter(name: str, location: str, schema: JsonObject, *, is_required: bool = False) -> JsonObject:
    # A query string cannot express null: the client omits the parameter instead.
    alternatives = [alternative for alternative in schema.get("anyOf", ()) if alternative != {"type": "null"}]
    if len(alternatives) == 1:
        schema = alternatives[0]
    return {"name": name, "in": location, "required": is_required, "schema": schema}


def _describe_non_operation_paths() -> dict[str, JsonObject]:
    """Describe the routes that are not operations of `Directory`."""
    return {
        "/v1/events": _describe_get_route(
            "watch",
            "Stream every change after the cursor, as server-sent events whose data is an `EventData`.",
            {"text/event-stream": {"schema": _STRING_SCHEMA}},
            _describe_parameter("cursor", "query", _STRING_SCHEMA),
            _describe_parameter("Last-Event-ID", "header", _STRING_SCHEMA),
        ),
        "/v1/access": _describe_get_route(
            "access",
            "Return the caller's `principal`, its scopes, its `role`, and `read_only`.",
            _describe_json_content(_make_schema_reference("AccessInfo")),
        ),
        "/healthz": _describe_get_route(
            "health",
            "Check that the directories are readable. Needs no token.",
            _describe_json_content(_make_schema_reference("Health")),
        ),
        "/metrics": _describe_get_route("metrics", "Return metrics for Prometheus.", _TEXT_CONTENT),
        "/openapi.json": _describe_get_route(
            "openapi", "Return this document.", _describe_json_content({"type": "object", "additionalProperties": True})
        ),
    }


def _make_schema_reference(component_name: str) -> JsonObject:
    return {"$ref": f"#/components/schemas/{component_name}"}


def _describe_json_content(schema: JsonObject) -> JsonObject:
    return {"application/json": {"schema": schema}}


def _describe_get_route(operation_id: str, summary: str, content: JsonObject, *parameters: JsonObject) -> JsonObject:
    operation_object = {
        "operationId": operation_id,
        "summary": summary,
        "parameters": list(parameters),
        "responses": {"200": {"description": "Success.", "content": content}},
    }
    return {"get": operation_object}
