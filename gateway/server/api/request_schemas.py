"""States in a request's schema what the JSON reader refuses anywhere: a NUL, or a huge integer."""

from typing import Any

NO_NUL = r"^[^\x00]*$"
NOT_BLANK = r"^[\s\x1c-\x1f\x85]*[^\s\x00\x1c-\x1f\x85][^\x00]*$"
"""Python also strips those control characters, which are no white space to JSON Schema."""

_PREFIX = "#/components/schemas/"
_ANY_VALUE = "AnyValue"
_INT64 = {"minimum": -(2**63), "maximum": 2**63 - 1}
_TYPED = {"type", "$ref", "anyOf", "oneOf", "enum", "const"}
_RESTRICTED_TEXT = {"pattern", "format", "enum", "const"}


def state_json_limits(bodies: list[dict[str, Any]], components: dict[str, Any]) -> None:
    """Changes the schemas of these bodies, and the components to which they refer."""
    components[_ANY_VALUE] = {
        "anyOf": [
            {"type": "string"},
            {"type": "number"},
            {"type": "boolean"},
            {"type": "null"},
            {"type": "array"},
            {"type": "object"},
        ]
    }
    waiting = list(bodies)
    seen = set()
    while waiting:
        schema = waiting.pop()
        _state(schema)
        if "$ref" in schema and schema["$ref"] not in seen:
            seen.add(schema["$ref"])
            waiting.append(components[schema["$ref"].removeprefix(_PREFIX)])
        inner = [schema.get("items"), schema.get("additionalProperties")]
        inner += schema.get("properties", {}).values()
        inner += schema.get("anyOf", ())
        waiting += (one for one in inner if isinstance(one, dict))


def _state(schema: dict[str, Any]) -> None:
    match schema.get("type"):
        case "string" if not schema.keys() & _RESTRICTED_TEXT:
            schema["pattern"] = NO_NUL
        case "integer":
            schema |= _INT64 | schema
        case "array":
            schema.setdefault("items", {})
        case "object" if schema.get("additionalProperties", True) is True:
            schema["additionalProperties"] = {}
            schema["propertyNames"] = {"pattern": NO_NUL}
        case None if not schema.keys() & _TYPED:
            schema["$ref"] = _PREFIX + _ANY_VALUE
