"""Makes up arguments for a tool, with many optional ones and text that needs escaping."""

import math
import re

from rstr.xeger import Xeger

_OPTIONAL_SHARE = 0.5
_OPTIONAL_DEPTH = 3
_TEXTS = ("a b", "é&c=d", "x+y", "plain")
_FORMATS = {
    "date": "2026-03-04",
    "date-time": "2026-03-04T05:06:07Z",
    "email": "ana@example.com",
    "uri": "https://example.com/a",
    "url": "https://example.com/a",
    "uuid": "7c9e6679-7425-40de-944b-e07fc1f90ae7",
    "byte": "YWJj",
    "ipv4": "192.0.2.1",
}


def make_up(schema, random, depth=0):
    """A value that is likely to fit the schema. The gateway is the judge of that."""
    schema = _one_shape(schema, random)
    if "const" in schema:
        return schema["const"]
    if "enum" in schema:
        return random.choice([one for one in schema["enum"] if one is not None] or [None])
    match _type_of(schema):
        case "object":
            return _object(schema, random, depth)
        case "array":
            wanted = max(schema.get("minItems", 0), 1 if schema.get("uniqueItems") else 2)
            count = min(wanted, schema.get("maxItems", wanted))
            return [make_up(schema.get("items", {}), random, depth + 1) for _ in range(count)]
        case "integer" | "number":
            return _number(schema, random)
        case "boolean":
            return random.random() < 0.5
        case _:
            return _text(schema, random)


def _one_shape(schema, random):
    """The schema with its `allOf`, and one branch of each choice, merged into it."""
    if not isinstance(schema, dict):
        return {}
    parts = list(schema.get("allOf", []))
    for key in ("anyOf", "oneOf"):
        branches = [one for one in schema.get(key, []) if one != {"type": "null"}]
        if branches:
            parts.append(random.choice(branches))
    merged = dict(schema)
    for part in (_one_shape(one, random) for one in parts):
        properties = merged.get("properties", {}) | part.get("properties", {})
        required = [*merged.get("required", []), *part.get("required", [])]
        merged = merged | part | {"properties": properties, "required": required}
    return merged


def _type_of(schema):
    given = schema.get("type", "object" if schema.get("properties") else "string")
    if isinstance(given, str):
        return given
    return next((one for one in given if one != "null"), "string")


def _object(schema, random, depth):
    made = {}
    for name, part in schema.get("properties", {}).items():
        wanted = depth < _OPTIONAL_DEPTH and random.random() < _OPTIONAL_SHARE
        if wanted or name in schema.get("required", ()):
            made[name] = make_up(part, random, depth + 1)
    others = schema.get("additionalProperties")
    if isinstance(others, dict):
        made["other"] = make_up(others, random, depth + 1)
    return made


def _number(schema, random):
    low = max(schema.get("minimum", 1), schema.get("exclusiveMinimum", 0) + 1)
    return min(math.ceil(low) + random.randrange(5), schema.get("maximum", math.inf))


def _text(schema, random):
    if schema.get("format") in _FORMATS:
        return _FORMATS[schema["format"]]
    if "pattern" in schema:
        try:
            return Xeger(random).xeger(schema["pattern"])
        except (re.error, KeyError):
            return ""
    text = random.choice(_TEXTS).ljust(schema.get("minLength", 0), "x")
    return text[: schema.get("maxLength")]
