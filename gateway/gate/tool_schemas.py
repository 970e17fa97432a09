"""The schemas of a tool's arguments, as a client, a model and a typed command need them."""

from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from doorward.gateway.gate.tool_traits import traits
from doorward.tools import Arguments, Tool

_NULL = {"type": "null"}
_KEPT = ("type", "description", "enum", "const", "format", "default", "required")


class _EnforcedPatternsOnly(GenerateJsonSchema):
    """Leaves out a pattern in `json_schema_extra`, which is for /openapi.json alone.

    It would cost an MCP host tokens, and a host that validates would refuse spellings that we read.
    """

    def generate_inner(self, schema: Any) -> JsonSchemaValue:
        generated = super().generate_inner(schema)
        extra = schema.get("metadata", {}).get("pydantic_js_extra")
        if isinstance(extra, dict) and "pattern" in extra:
            generated.pop("pattern", None)
        return generated


@lru_cache(2048)
def input_schema(tool: Tool[Any, Any]) -> dict[str, Any]:
    pinned = traits(tool).pinned_schema
    if pinned is not None:
        return dict(pinned)
    model: type[Arguments] = tool.input
    schema = model.model_json_schema(schema_generator=_EnforcedPatternsOnly)
    schema.pop("allOf", None)  # It holds `schema_rules`, and providers refuse it at the top.
    return schema


@lru_cache(2048)
def parameters(tool: Tool[Any, Any]) -> dict[str, Any]:
    """The schema that a model reads on every request.

    Unless it is pinned, it leaves out the bounds, which the gate checks anyway.
    """
    schema = input_schema(tool)
    if traits(tool).pinned_schema is None:
        schema = _compact(schema, schema.get("$defs", {}))
        schema.pop("description", None)
    for name in tool.refs:
        argument = schema["properties"][name]
        choices = argument.pop("anyOf", ())
        argument["type"] = ["string", "null"] if _NULL in choices else "string"
    return schema


def fields(tool: Tool[Any, Any]) -> Mapping[str, Any]:
    """The schema of each argument, with `nullable` or `cents` added where that holds."""
    schemas = dict(parameters(tool).get("properties", {}))
    for mark, names in (("nullable", traits(tool).nullable), ("cents", tool.amounts)):
        for name in names & schemas.keys():
            if isinstance(schemas[name], Mapping):
                schemas[name] = {**schemas[name], mark: True}
    return schemas


def without_empty_nulls(
    tool: Tool[Any, Any], data: Mapping[str, Any], *, from_model: bool
) -> dict[str, Any]:
    """The arguments less each null that means "not given", as models write for any argument."""
    if from_model:
        kept: Collection[str] = traits(tool).nullable
    else:
        kept = data.keys() - traits(tool).url_arguments
    return {name: value for name, value in data.items() if value is not None or name in kept}


def given(tool: Tool[Any, Any], data: Mapping[str, Any]) -> dict[str, tuple[Any, Any]]:
    """The value and the schema of each argument that is neither absent nor its default."""
    schemas = input_schema(tool).get("properties", {})
    found = {}
    for name, field in tool.input.model_fields.items():
        value = data.get(field.alias or name)
        if value not in (None, field.default):
            found[name] = value, schemas.get(field.alias or name)
    return found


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
    choices = [_compact(choice, definitions) for choice in schema.get("anyOf", ())]
    if "default" in schema and schema["default"] is None:  # Leaving it out gives the same value.
        choices = [choice for choice in choices if choice != _NULL]
    if len(choices) == 1:
        return choices[0] | compact
    return compact | {"anyOf": choices} if choices else compact
