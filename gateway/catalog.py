"""Layer 2: the tools that a principal is offered, and their schemas."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

from doorward.gateway.caller import Caller
from doorward.gateway.policy import Verdict, own_tools
from doorward.gateway.policy.limits import Feature
from doorward.gateway.policy.outside import OutsideTool
from doorward.tools import Arguments, Tool

_FEATURES: Mapping[object, Feature] = {own_tools.SCHEDULE: "schedules", own_tools.PROPOSE: "plans"}
_KEPT = ("type", "description", "enum", "const", "format", "default", "required")


def _left(caller: Caller, tools: Iterable[Tool[Any, Any]]) -> list[Tool[Any, Any]]:
    """What a page, a kind of turn and the organisation's tier leave of them."""
    only, library = caller.only, caller.policy.library
    features = caller.policy.limits.tier(caller.principal.org_id).features
    off = [tool for tool, feature in _FEATURES.items() if feature not in features]
    closed = [library.document] if library and "documents" not in features else []
    named = tools if only is None else (tool for tool in tools if tool.name in only)
    return [tool for tool in named if tool not in off and tool.target not in closed]


def verdict(caller: Caller, tool: Tool[Any, Any] | None) -> Verdict:
    """The test of every call. `offered` lists the tools that pass it."""
    if tool and not _left(caller, [tool]):
        return Verdict(False, None)
    return caller.policy.grant_tool(caller.principal, tool)


def offered(caller: Caller) -> list[Tool[Any, Any]]:
    return _left(caller, caller.policy.granted_tools(caller.principal))


@lru_cache(2048)
def input_schema(tool: Tool[Any, Any]) -> dict[str, Any]:
    if isinstance(tool, OutsideTool):
        return {"type": "object", **tool.pin.input_schema}
    model: type[Arguments] = tool.input
    return model.model_json_schema()


@lru_cache(2048)
def for_model(tool: Tool[Any, Any]) -> dict[str, Any]:
    """Sent on every model call, so a pack's leaves out the bounds, which the gate checks."""
    parameters = schema = input_schema(tool)
    if not isinstance(tool, OutsideTool):
        parameters = _compact(schema, schema.get("$defs", {}))
        parameters.pop("description", None)
    for name in tool.refs:
        parameters["properties"][name].pop("anyOf", None)
        parameters["properties"][name]["type"] = "string"
    function = {"name": tool.name, "description": tool.description, "parameters": parameters}
    return {"type": "function", "function": function}


def fields(tool: Tool[Any, Any]) -> Mapping[str, Any]:
    """The schema of each argument."""
    return dict(for_model(tool)["function"]["parameters"].get("properties", {}))


def given(tool: Tool[Any, Any], data: Mapping[str, Any]) -> dict[str, tuple[Any, Any]]:
    """The value and the schema of each argument that is neither absent nor its default."""
    schemas = input_schema(tool).get("properties", {})
    return {
        name: (value, schemas.get(field.alias or name))
        for name, field in tool.input.model_fields.items()
        if (value := data.get(field.alias or name)) not in (None, field.default)
    }


def _compact(schema: Mapping[str, Any], definitions: Mapping[str, Any]) -> dict[str, Any]:
    compact = {key: schema[key] for key in _KEPT if schema.get(key) is not None}
    if "$ref" in schema:
        name = schema["$ref"].rpartition("/")[2]
        others = {other: value for other, value in definitions.items() if other != name}
        return _compact(definitions.get(name, {}), others) | compact
    if "properties" in schema:
        fields = schema["properties"].items()
        compact["properties"] = {name: _compact(field, definitions) for name, field in fields}
    if isinstance(schema.get("items"), Mapping):
        compact["items"] = _compact(schema["items"], definitions)
    choices = [_compact(c, definitions) for c in schema.get("anyOf", ()) if c.get("type") != "null"]
    if len(choices) == 1:
        return choices[0] | compact
    return compact | {"anyOf": choices} if choices else compact
