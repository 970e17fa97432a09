"""How the tools that a caller is offered are described to the model. Both answers are cached."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from doorward.gateway.chat.context_window import definition_tokens
from doorward.gateway.chat.model_request import ToolDefinition
from doorward.gateway.gate import tool_schemas
from doorward.tools import Tool

_UNREAD = frozenset(("title", "$schema", "$id", "$comment", "xml", "externalDocs"))
"""Keywords that tell a model nothing about a call. So do those that start with `x-`."""
_EMPTY: tuple[object, ...] = (
    ("default", None),
    ("required", []),
    ("description", ""),
    ("deprecated", False),
)
_HOLD_SCHEMAS = frozenset(
    ("items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf", "not")
)
_NULL = {"type": "null"}


@lru_cache(2048)
def definition(tool: Tool[Any, Any]) -> ToolDefinition:
    return ToolDefinition(
        name=tool.name,
        description=tool.description,
        parameters=_compact(tool_schemas.parameters(tool)),
    )


@lru_cache(2048)
def cost(tool: Tool[Any, Any]) -> int:
    """The tokens that offering this tool adds to each request."""
    return definition_tokens(definition(tool))


def _compact(schema: Any, name: str | None = None) -> Any:
    """A schema that takes the same values in fewer tokens. `name` is the argument that has it."""
    if isinstance(schema, list):
        return [_compact(item) for item in schema]
    if not isinstance(schema, Mapping):
        return schema
    compact: dict[str, Any] = {}
    for key, value in schema.items():
        if key == "properties" and isinstance(value, Mapping):
            compact[key] = {field: _compact(inner, field) for field, inner in value.items()}
        elif key in _HOLD_SCHEMAS:
            compact[key] = _compact(value)
        elif not (key in _UNREAD or key.startswith("x-") or (key, value) in _EMPTY):
            compact[key] = value
    title = schema.get("title")
    if name and isinstance(title, str) and _letters(title) != _letters(name):
        compact.setdefault("description", title)
    return _with_null_in_type(compact)


def _with_null_in_type(schema: dict[str, Any]) -> dict[str, Any]:
    """Writes "this type or null" as a list of two types, where that means the same."""
    match schema.get("anyOf"):
        case [{"type": str(kind)} as first, second] if second == _NULL and kind != "null":
            excludes_null = first.keys() & {"enum", "const", "anyOf", "oneOf", "allOf", "not"}
            if not (excludes_null or first.keys() & schema.keys()):
                rest = {key: value for key, value in schema.items() if key != "anyOf"}
                return {**first, **rest, "type": [kind, "null"]}
    return schema


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text.casefold()))
