"""Rewrites what OpenAPI says in its own words as JSON Schema 2020-12.

A schema that means the same in both is left as it is, so that its pin does not change.
"""

from collections.abc import Iterator, Mapping
from itertools import permutations
from typing import Any

Schema = dict[str, Any]

_CHOICES = ("anyOf", "oneOf")
_COMPOSED = ("allOf", *_CHOICES)
_NULL = {"type": "null"}
_NOTES = ("default", "description", "readOnly")
_REFUSE_NULL = {"type", "enum", "const", "not", "$ref", *_COMPOSED}
_LOOSE = {
    "default", "deprecated", "description", "format", "items", "maxItems", "maxLength",
    "properties", "readOnly", "required", "title", "type", "writeOnly",
}  # fmt: skip
"""A branch with only these keywords takes nearly every value of its type."""
_TIES = ("dependentRequired", "dependentSchemas", "if", "maxProperties", "not", *_CHOICES)


def standard(inlined: Schema, written: Schema) -> Schema:
    """Rewrites one level of a schema. `written` is that level as the document has it."""
    schema = dict(inlined)
    for strict, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(schema.get(strict), bool) and schema.pop(strict) and bound in schema:
            schema[strict] = schema.pop(bound)
    return _or_null(schema) if _says_nullable(written) else schema


def as_meant(inlined: Schema, written: Schema) -> Schema:
    """Rewrites one level as OpenAPI documents mean it. Plain JSON Schema needs none of this."""
    schema = _with_dependents(_with_required(inlined, written))
    if isinstance(written.get("discriminator"), dict):
        schema = _discriminated(schema, written)
    branches = _branches(schema, "oneOf")
    if "anyOf" not in schema and any(_covers(*pair) for pair in permutations(branches, 2)):
        schema["anyOf"] = schema.pop("oneOf")
    if any(key in part for part in _all_of(schema) for key in _TIES):
        return _without_defaults(schema)
    return schema


def without_read_only(schema: Any) -> Any:
    """A whole request's schema, less each `readOnly` property and each demand for one."""
    return _writable(schema, frozenset(), is_nested=False)


def _writable(schema: Any, around: frozenset[str], *, is_nested: bool = True) -> Any:
    """`around` names what is read-only by the schemas that have this one as a branch."""
    if isinstance(schema, list):
        return [_writable(part, around, is_nested=is_nested) for part in schema]
    if not isinstance(schema, dict):
        return schema
    own = {
        name
        for part in _all_of(schema)
        for name, field in part.get("properties", {}).items()
        if any(one.get("readOnly") is True for one in _all_of(field))
    }
    read_only = around | own
    result = dict(schema)
    for key in schema.keys() & {*_COMPOSED, "then", "else"}:
        result[key] = _writable(schema[key], read_only, is_nested=is_nested)
    for key in schema.keys() & {"items", "prefixItems", "additionalProperties"}:
        result[key] = _writable(schema[key], frozenset())
    for key in schema.keys() & {"properties", "patternProperties"}:
        kept = (item for item in schema[key].items() if item[0] not in read_only)
        result[key] = {name: _writable(field, frozenset()) for name, field in kept}
    if not read_only.isdisjoint([*schema.get("properties", ()), *_required(schema)]):
        result["required"] = [name for name in _required(schema) if name not in read_only]
    if is_nested and own - around:  # A nested object may be open to properties that it lacks.
        result.setdefault("propertyNames", {"not": {"enum": sorted(own)}})
    return result


def _says_nullable(written: Schema) -> bool:
    """`allOf: [X, {nullable: true}]` is a common way to say it of a reference."""
    marks = [part for part in _branches(written, "allOf") if _REFUSE_NULL.isdisjoint(part)]
    return any(part.get("nullable") is True for part in (written, *marks))


def _or_null(schema: Schema) -> Schema:
    if not {"const", "not", *_COMPOSED}.isdisjoint(schema):
        notes = {key: value for key, value in schema.items() if key in _NOTES}
        rest = {key: value for key, value in schema.items() if key not in notes}
        return {**notes, "anyOf": [rest, dict(_NULL)]}
    if isinstance(schema.get("type"), str) and schema["type"] != "null":
        schema["type"] = [schema["type"], "null"]
    if "enum" in schema and None not in schema["enum"]:
        schema["enum"] = [*schema["enum"], None]
    return schema


def _with_required(schema: Schema, written: Schema) -> Schema:
    """Reads `required: true` on a property, as many documents have it, as its object's demand."""
    result = dict(schema)
    if isinstance(result.get("required"), bool):
        del result["required"]
    for name, field in written.get("properties", {}).items():
        if isinstance(field, dict) and field.get("required") is True:
            result["required"] = list(dict.fromkeys([*_required(result), name]))
    return result


def _with_dependents(schema: Schema) -> Schema:
    """Splits the older `dependencies`, which 2020-12 would ignore, into its two keywords."""
    result = dict(schema)
    for name, needs in result.pop("dependencies", {}).items():
        key = "dependentRequired" if isinstance(needs, list) else "dependentSchemas"
        result[key] = {**result.get(key, {}), name: needs}
    return result


def _discriminated(schema: Schema, written: Schema) -> Schema:
    """Makes each named branch require its own value of the discriminating property."""
    tag = written["discriminator"]["propertyName"]
    mapping = written["discriminator"].get("mapping") or {}
    result = dict(schema)
    for key in schema.keys() & written.keys() & set(_CHOICES):
        result[key] = [
            _tagged(branch, tag, source["$ref"], mapping) if "$ref" in source else branch
            for branch, source in zip(schema[key], written[key], strict=True)
        ]
    return result


def _tagged(branch: Any, tag: str, ref: str, mapping: Mapping[str, str]) -> Any:
    if not isinstance(branch, dict):
        return branch
    name = ref.rpartition("/")[2]
    values = [value for value, target in mapping.items() if target in (ref, name)]
    stated = [part.get("properties", {}).get(tag, {}) for part in _all_of(branch)]
    if not values and any(map(_lists_values, stated)):
        return branch  # Its own values may differ from its name.
    properties = branch.get("properties", {})
    field = {**properties.get(tag, {}), "enum": values or [name]}
    required = list(dict.fromkeys([*_required(branch), tag]))
    return {**branch, "properties": {**properties, tag: field}, "required": required}


def _covers(wide: Schema, other: Schema) -> bool:
    """Whether one branch takes another's values too, so that `oneOf` would refuse them all."""
    parts = list(_all_of(wide))
    if any(part.keys() - {*_LOOSE, "allOf"} for part in parts):
        return False
    others = list(_all_of(other))
    required = {name for part in parts for name in _required(part)}
    if not required <= {name for part in others for name in _required(part)}:
        return False
    if any(_lists_values(part.get("properties", {}).get(n)) for part in parts for n in required):
        return False
    return not _kinds(parts).isdisjoint(_kinds(others))


def _kinds(parts: list[Schema]) -> set[str]:
    kinds = set()
    for part in parts:
        stated = part.get("type", "object" if "properties" in part else [])
        kinds |= {stated} if isinstance(stated, str) else set(stated)
    return kinds | {"integer"} if "number" in kinds else kinds


def _without_defaults(schema: Schema) -> Schema:
    """Drops each default that, once filled in, could break a rule between properties."""
    parts = list(_all_of(schema))
    rules = [part[key] for part in parts for key in _TIES if key in part]
    counted = any("maxProperties" in part for part in parts)
    tied = set(_words(rules))
    result = dict(schema)
    for name, field in schema.get("properties", {}).items():
        if isinstance(field, dict) and "default" in field and (counted or name in tied):
            plain = {key: value for key, value in field.items() if key != "default"}
            result["properties"] = {**result["properties"], name: plain}
    return result


def _words(value: Any) -> Iterator[str]:
    """Every key and text in a rule, and so each property that it mentions."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from _words([*value, *value.values()])
    elif isinstance(value, list):
        for item in value:
            yield from _words(item)


def _lists_values(field: Any) -> bool:
    return any("enum" in part or "const" in part for part in _all_of(field))


def _required(schema: Schema) -> list[str]:
    required = schema.get("required")
    return required if isinstance(required, list) else []


def _branches(schema: Schema, key: str) -> list[Schema]:
    return [branch for branch in schema.get(key) or () if isinstance(branch, dict)]


def _all_of(schema: Any) -> Iterator[Schema]:
    """The schema, and all that its `allOf` applies to the same value."""
    if isinstance(schema, dict):
        yield schema
        for branch in _branches(schema, "allOf"):
            yield from _all_of(branch)
