"""The OpenAPI document, with a typed operation for each tool."""

import pkgutil
from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic.json_schema import JsonSchemaMode, models_json_schema

from doorward.gateway.backends.external.client_tools import runs_in_client
from doorward.gateway.gate import tool_schemas
from doorward.gateway.gate.tool_traits import traits
from doorward.gateway.policy.catalog.external_tool import fixed_of
from doorward.gateway.server.api.request_schemas import NOT_BLANK, state_json_limits
from doorward.gateway.server.api.tools import Proposed
from doorward.tools import Pack, Tool

_Schemas = dict[Any, Any]


def document(app: FastAPI, pack: Pack) -> dict[str, Any]:
    spec = get_openapi(title=app.title, version=app.version, routes=app.routes)
    operations = [operation for path in spec["paths"].values() for operation in path.values()]
    for operation in operations:
        for parameter in operation.get("parameters", ()):
            _leave_out_null(parameter["schema"])
    bodies = [
        (operation, pkgutil.resolve_name(operation.pop("x-body")))
        for operation in operations
        if "x-body" in operation  # `dependencies.takes` puts it there.
    ]
    tools = [tool for tool in pack.tools if not runs_in_client(tool)]
    unpinned = [tool.input for tool in tools if traits(tool).pinned_schema is None]
    inputs = [*(model for _, model in bodies), *unpinned]
    outputs = [Proposed, *(tool.output for tool in tools)]
    models: list[tuple[Any, JsonSchemaMode]] = [(model, "validation") for model in inputs]
    models += [(model, "serialization") for model in outputs]
    # The prefix keeps a pack's names apart from those that FastAPI chose.
    schemas, shared = models_json_schema(
        models,
        ref_template="#/components/schemas/data.{model}",
    )
    spec["components"]["schemas"] |= {f"data.{name}": s for name, s in shared["$defs"].items()}
    read = [schemas[model, "validation"] for model in inputs]
    state_json_limits(read, spec["components"]["schemas"])
    for operation, model in bodies:
        body = {"required": True, **_json(schemas[model, "validation"])}
        operation["requestBody"] = body | operation.get("requestBody", {})
    listing = spec["paths"]["/api/v1/tools"]["get"]
    for tool in tools:
        spec["paths"][f"/api/v1/tools/{tool.name}"] = {"post": _operation(tool, schemas, listing)}
    if pack.library:
        upload = spec["paths"]["/api/v1/documents"]["post"]
        upload["parameters"] = [_upload_query(pack.library.add)]
    answered = spec["paths"]["/api/v1/chatbot/message"]["post"]["responses"]["200"]
    answered["links"] = _links("conversation_id", read_conversation="id", delete_conversation="id")
    return spec


def _operation(tool: Tool[Any, Any], schemas: _Schemas, like: dict[str, Any]) -> dict[str, Any]:
    """The operation that calls a tool. It has the security and the errors of `like`."""
    result = schemas[tool.output, "serialization"]
    returned = {"type": "object", "required": ["result"], "properties": {"result": result}}
    needed = {name for name, field in tool.input.model_fields.items() if field.is_required()}
    required = bool(needed - {fixed.rule_name for fixed in fixed_of(tool)})
    pinned = traits(tool).pinned_schema is not None
    arguments = tool_schemas.input_schema(tool) if pinned else schemas[tool.input, "validation"]
    return like | {
        "operationId": tool.name,
        "summary": tool.name,
        "description": tool.description,
        "requestBody": {"required": required, **_json(arguments)},
        "responses": like["responses"]
        | {
            "200": {"description": "It ran", **_json(returned)},
            "202": {
                "description": "It waits for a yes, or for an approval",
                **_json(schemas[Proposed, "serialization"]),
                "links": _links(
                    "pending_action/id", read_action="id", confirm_action="id_or_reference"
                ),
            },
        },
    }


def _leave_out_null(schema: dict[str, Any]) -> None:
    """A parameter can be left out, but a URL has no way to say null."""
    match schema.get("anyOf"):
        case [only, {"type": "null"}]:
            del schema["anyOf"]
            schema |= only


def _upload_query(add: Tool[Any, Any]) -> dict[str, Any]:
    """The query string of an upload holds the arguments of the tool, but for the upload's id."""
    schema = add.input.model_json_schema()
    names = [name for name in schema["properties"] if name != "upload_id"]
    text = {"type": "string", "maxLength": 200, "pattern": NOT_BLANK}
    schema["properties"] = dict.fromkeys(names, text)
    schema["required"] = [name for name in schema.get("required", ()) if name in names]
    return {"name": "arguments", "in": "query", "required": True, "explode": True, "schema": schema}


def _links(field: str, **parameters: str) -> dict[str, Any]:
    """A link to each named operation, which gives a field of the answer as that parameter."""
    return {
        operation: {"operationId": operation, "parameters": {name: f"$response.body#/{field}"}}
        for operation, name in parameters.items()
    }


def _json(schema: object) -> dict[str, Any]:
    return {"content": {"application/json": {"schema": schema}}}
