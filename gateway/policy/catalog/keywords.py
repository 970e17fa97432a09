"""The JSON Schema keywords that the `jsonschema` package checks at a cost with no bound.

Its own match patterns with `re`, compare items pair by pair, and collect every error of a branch.
"""

import json
from collections.abc import Callable, Iterator, Mapping
from fractions import Fraction
from typing import Any

from jsonschema import ValidationError  # type: ignore[import-untyped]

from doorward.gateway.policy.catalog.patterns import compiled

Errors = Iterator[ValidationError]
Keyword = Callable[[Any, Any, Any, Any], Errors]
"""Takes the validator, the keyword's value, the instance, and the schema that has the keyword."""


def _pattern(_validator: Any, source: str, value: Any, _schema: Any) -> Errors:
    if isinstance(value, str) and not compiled(source).is_in(value):
        yield ValidationError("")


def _pattern_properties(validator: Any, parts: Any, value: Any, _schema: Any) -> Errors:
    if not isinstance(value, dict):
        return
    for source, part in parts.items():
        for key in filter(compiled(source).is_in, value):
            yield from validator.descend(value[key], part, path=key, schema_path=source)


def _additional_properties(validator: Any, part: Any, value: Any, schema: Any) -> Errors:
    if not isinstance(value, dict) or part is True:
        return
    for key in value:
        if _names(schema, key):
            continue
        if part is False:
            yield ValidationError("")
        else:
            yield from validator.descend(value[key], part, path=key)


def _unevaluated_properties(validator: Any, part: Any, value: Any, schema: Any) -> Errors:
    if not isinstance(value, dict):
        return
    branches = list(_applied_branches(validator, value, schema))
    if any("unevaluatedProperties" in branch for branch in branches):
        return
    applied = [schema, *branches]
    if any("additionalProperties" in one for one in applied):
        return
    left = (key for key in value if not any(_names(one, key) for one in applied))
    if not all(_meets(validator, value[key], part) for key in left):
        yield ValidationError("")


def _names(schema: Mapping[str, Any], key: str) -> bool:
    if key in schema.get("properties", ()):
        return True
    sources = schema.get("patternProperties", ())
    return any(compiled(source).is_in(key) for source in sources)


def _unevaluated_items(validator: Any, part: Any, value: Any, schema: Any) -> Errors:
    if not isinstance(value, list):
        return
    branches = list(_applied_branches(validator, value, schema))
    if any("unevaluatedItems" in branch for branch in branches):
        return
    evaluated = 0
    allowed = [part]
    for one in (schema, *branches):
        items = one.get("items")
        if isinstance(items, list) and "additionalItems" not in one:  # As before draft 2020-12.
            evaluated = max(evaluated, len(items))
        elif items is not None:
            return
        evaluated = max(evaluated, len(one.get("prefixItems", ())))
        if "contains" in one:
            allowed.append(one["contains"])
    if not all(any(_meets(validator, item, one) for one in allowed) for item in value[evaluated:]):
        yield ValidationError("")


def _applied_branches(validator: Any, value: Any, schema: Any) -> Iterator[Mapping[str, Any]]:
    """The schemas below this one, at any depth, that apply to the same value and hold for it."""
    branches = [branch for key in ("allOf", "anyOf", "oneOf") for branch in schema.get(key, ())]
    if "if" in schema and _meets(validator, value, schema["if"]):
        branches += [schema["if"], schema.get("then")]
    elif "if" in schema:
        branches.append(schema.get("else"))
    if isinstance(value, dict):
        branches += (one for key, one in schema.get("dependentSchemas", {}).items() if key in value)
    for branch in branches:
        if isinstance(branch, Mapping) and _meets(validator, value, branch):
            yield branch
            yield from _applied_branches(validator, value, branch)


def _unique_items(_validator: Any, wanted: bool, value: Any, _schema: Any) -> Errors:
    if not (wanted and isinstance(value, list)):
        return
    # Texts are compared, since a caller can choose numbers and tuples whose hashes collide.
    texts = {json.dumps(_with_whole_numbers(item), sort_keys=True) for item in value}
    if len(texts) < len(value):
        yield ValidationError("")


def _with_whole_numbers(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_whole_numbers(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_whole_numbers(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _any_of(validator: Any, branches: Any, value: Any, _schema: Any) -> Errors:
    if not any(_meets(validator, value, branch) for branch in branches):
        yield ValidationError("")


def _one_of(validator: Any, branches: Any, value: Any, _schema: Any) -> Errors:
    if sum(_meets(validator, value, branch) for branch in branches) != 1:
        yield ValidationError("")


def _multiple_of(validator: Any, step: float, value: Any, _schema: Any) -> Errors:
    """By the decimals as they are written: in floats, 19.99 is no multiple of 0.01."""
    if validator.is_type(value, "number") and Fraction(str(value)) % Fraction(str(step)):
        yield ValidationError("")


def _meets(validator: Any, value: Any, part: Any) -> bool:
    return next(validator.descend(value, part), None) is None


KEYWORDS: Mapping[str, Keyword] = {
    "pattern": _pattern,
    "patternProperties": _pattern_properties,
    "additionalProperties": _additional_properties,
    "unevaluatedProperties": _unevaluated_properties,
    "unevaluatedItems": _unevaluated_items,
    "uniqueItems": _unique_items,
    "anyOf": _any_of,
    "oneOf": _one_of,
    "multipleOf": _multiple_of,
}
