"""Turns the operations of an OpenAPI 3.0 or 3.1 document into tools."""

from contextlib import suppress
from functools import partial
from typing import Any

from doorward.gateway.backends.external.openapi_request import SLOT, is_safe_path
from doorward.gateway.backends.external.pinning.discovered import (
    MALFORMED,
    Offer,
    Offers,
    result_schema,
)
from doorward.gateway.backends.external.pinning.operations import read_operations
from doorward.gateway.backends.external.pinning.schemas import Inliner, Unsupported, follow
from doorward.gateway.backends.external.pinning.selection import EVERYTHING, Selection
from doorward.gateway.backends.external.settings import KEY_HEADER, PRINCIPAL_HEADER
from doorward.gateway.policy.catalog.external_tool import Operation, Pin

_METHODS = ("get", "post", "put", "patch", "delete")
_OUR_HEADERS = ("accept", "authorization", "content-type", KEY_HEADER, PRINCIPAL_HEADER)


def from_openapi(spec: Any, selection: Selection = EVERYTHING) -> Offers:
    return read_operations(spec, _offer, selection)


def _offer(spec: dict[str, Any], path: str, item: dict[str, Any], method: str) -> Offer:
    operation = item[method]
    if method not in _METHODS:
        raise Unsupported(f"{method.upper()} is not sent")
    if not is_safe_path(path):
        raise Unsupported("its path has an empty or dot segment, or one of \\ ? # %")
    if (operation.get("servers") or item.get("servers")) not in (None, [], spec.get("servers")):
        raise Unsupported("it has a server of its own")
    # The gateway fills in defaults, and in a PATCH they would overwrite what was left out.
    inline = Inliner(spec, defaults=method != "patch")
    listed = [follow(spec, one) for at in (item, operation) for one in at.get("parameters") or []]
    # An operation's parameter overrides its path's parameter of the same place and name.
    parameters = {(one["in"], one["name"]): one for one in listed}
    properties: dict[str, Any] = {}
    required = []
    query = []
    for (place, name), parameter in parameters.items():
        needed = place == "path" or parameter.get("required") is True
        if place == "header" and name.lower() in map(str.lower, _OUR_HEADERS):
            continue
        try:
            if name in properties:
                raise Unsupported(f"two parameters are called {name}")
            properties[name] = _parameter(inline, parameter)
        except Unsupported:
            if needed:
                raise
            continue
        if needed:
            required.append(name)
        if place == "query":
            query.append(name)
    if set(SLOT.findall(path)) != properties.keys() - set(query):
        raise Unsupported("its path and its path parameters do not match")
    if "requestBody" in operation:
        if method == "get":
            raise Unsupported("it is a GET with a body")
        fields, body_required = _fields(inline(_json_body(follow(spec, operation["requestBody"]))))
        if not fields:
            raise Unsupported("its body is not an object with named properties")
        if both := sorted(body_required & properties.keys()):
            raise Unsupported(f"its body needs {both[0]}, which is also a parameter")
        properties |= {name: part for name, part in fields.items() if name not in properties}
        required += sorted(body_required & fields.keys())
    texts = (str(operation.get(key) or "").strip() for key in ("summary", "description"))
    schema = {"type": "object", "properties": properties, "required": required}
    pin = Pin(
        description="\n".join(dict.fromkeys(filter(None, texts))) or f"{method.upper()} {path}",
        input_schema=schema | {"additionalProperties": False},
        remote_name=None,
        operation=Operation.model_validate(
            {"method": method.upper(), "path": path, "query": query}
        ),
    )
    return Offer(pin=pin, reads=method == "get", read_result=partial(_result, spec, operation))


def _parameter(inline: Inliner, parameter: dict[str, Any]) -> Any:
    place = parameter["in"]
    name = parameter["name"]
    style = {"path": "simple", "query": "form"}.get(place)
    if style is None:
        raise Unsupported(f"it needs the {place} {name}, and no argument goes in a {place}")
    schema = inline(parameter.get("schema", {"type": "object"}))
    types = _types(schema)
    repeated = place == "query" and parameter.get("explode", True)
    if "object" in types or parameter.get("style", style) != style:
        raise Unsupported(f"{name} is an object, or has a style other than {style}")
    if "array" in types and not repeated:
        raise Unsupported(f"{name} is a list that is joined into one value")
    if "description" in parameter:
        return schema | {"description": parameter["description"]}
    return schema


def _types(schema: Any) -> set[str]:
    own = schema.get("type", [])
    branches = (part for key in ("allOf", "anyOf", "oneOf") for part in schema.get(key, []))
    return {own} if isinstance(own, str) else set(own).union(*map(_types, branches))


def _json_body(body: dict[str, Any]) -> Any:
    for kind, content in body["content"].items():
        if kind.partition(";")[0].strip().lower() == "application/json":
            return content.get("schema", {})
    raise Unsupported(f"its body is {', '.join(body['content'])}, not application/json")


def _fields(schema: Any) -> tuple[dict[str, Any], set[str]]:
    """The properties of a body, and the names of those that it requires."""
    choices = [*schema.get("anyOf", []), *schema.get("oneOf", [])]
    choices = [choice for choice in choices if choice.get("type") != "null"]
    if len(choices) > 1:
        raise Unsupported("its body is a choice of shapes")
    fields = dict(schema.get("properties", {}))
    body_required = set(schema.get("required", []))
    for branch in [*schema.get("allOf", []), *choices]:
        branch_fields, branch_required = _fields(branch)
        for name, part in branch_fields.items():
            fields[name] = {"allOf": [fields[name], part]} if name in fields else part
        body_required |= branch_required
    return fields, body_required


def _result(spec: dict[str, Any], operation: dict[str, Any]) -> Any:
    with suppress(Unsupported, *MALFORMED):
        for status, response in operation["responses"].items():
            if status.startswith("2"):
                return result_schema(spec, _json_body(follow(spec, response)))
    return None
