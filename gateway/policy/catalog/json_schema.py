"""Validates a value by a pinned JSON Schema. Nothing is fetched, and no message quotes a value."""

import json
import re
from collections.abc import Iterator, Mapping
from copy import deepcopy
from datetime import datetime
from functools import cache, cached_property
from typing import Any

import jsonschema_rs
from jsonschema import (  # type: ignore[import-untyped]
    Draft3Validator,
    Draft202012Validator,
    FormatChecker,
    validators,
)
from referencing import Registry
from referencing.jsonschema import DRAFT202012, specification_with

from doorward.gateway.policy.catalog.keywords import KEYWORDS
from doorward.gateway.policy.catalog.patterns import TooCostly, compiled, time_limit

_FORMATS = ("date", "email", "ipv4", "ipv6", "uuid")
"""These, date-time and int32 are checked, whatever is installed. Others only describe."""
_RFC_3339 = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:[0-5]\d)", re.ASCII)
_REFERENCES = {"$ref", "$dynamicRef", "$recursiveRef"}
_EXAMPLES = {
    "date": "2025-01-31",
    "date-time": "2025-01-31T09:30:00Z",
    "time": "09:30:00Z",
    "uuid": "123e4567-e89b-12d3-a456-426614174000",
}
_MAX_QUOTED = 120


class Constraints:
    """A checked schema. The constructor raises `ValueError` for one that cannot be enforced.

    Its validator is built on first use, since most of a large service's tools are never called.
    """

    def __init__(self, schema: Mapping[str, Any]) -> None:
        self._schema = dict(schema)
        self._dialect = schema.get("$schema", "")
        if not isinstance(self._dialect, str):
            raise ValueError("$schema must be text")
        self._standard = validators.validator_for({"$schema": self._dialect}, Draft202012Validator)
        if self._standard is Draft3Validator:
            raise ValueError("it is written in draft 3 of JSON Schema, and 4 is the oldest read")
        if error := next(_meta_validator(self._standard).iter_errors(self._schema), None):
            raise ValueError(f"it is not JSON Schema, at {'.'.join(map(str, error.instance_path))}")
        for part in self._parts(self._schema):
            _check_enforceable(part)

    def allows(self, part: Any, value: object) -> bool:
        """Whether one part of the schema allows a value."""
        if value is None and isinstance(part, dict) and "null" not in part.get("type", "null"):
            return False  # This is asked of every argument, and the type nearly always settles it.
        try:
            with time_limit():
                return bool(self._validator_of(part).is_valid(value))
        except TooCostly:
            return False

    def complaint(self, value: object) -> str | None:
        """Says what is wrong with a value, or gives None."""
        try:
            with time_limit():
                error = next(self._validator.iter_errors(value), None)
        except TooCostly:
            return "the arguments: a text takes too long to hold to its pattern"
        if error is None:
            return None
        named = set(error.schema_path)  # Any other key is the caller's own text.
        path = ".".join(str(s) if isinstance(s, int) or s in named else "*" for s in error.path)
        rule = json.dumps({error.validator: error.validator_value})[1:-1]
        rule = rule if len(rule) <= _MAX_QUOTED else f'"{error.validator}"'
        said = f"it must meet {rule}" if error.validator else "a value is given where none may be"
        if error.validator == "format" and (example := _EXAMPLES.get(str(error.validator_value))):
            said += f", as {example} does"
        return f"{path or 'the arguments'}: {said}"

    def _parts(self, schema: Any) -> Iterator[dict[str, Any]]:
        specification = specification_with(self._dialect, DRAFT202012)
        waiting = [schema]
        while waiting:
            part = waiting.pop()
            if isinstance(part, dict):
                yield part
                waiting += specification.subresources_of(part)

    @cached_property
    def _validator(self) -> Any:
        return self._validator_of(self._schema)

    def _validator_of(self, schema: Any) -> Any:
        body = deepcopy(schema)
        for part in self._parts(body):
            part.pop("$schema", None)  # With it, the library would go back to its own keywords.
        return _empty_validator(self._standard).evolve(schema=body)


def _check_enforceable(part: Mapping[str, Any]) -> None:
    if not _REFERENCES.isdisjoint(part):
        raise ValueError("it holds a $ref, which is never followed: write out what that names")
    sources = [part["pattern"]] if "pattern" in part else []
    for source in (*sources, *part.get("patternProperties", ())):
        compiled(source)


@cache
def _empty_validator(standard: Any) -> Any:
    """A dialect's validator, with our keywords and formats."""
    formats = FormatChecker(_FORMATS)
    formats.checks("date-time", ValueError)(_is_instant)
    formats.checks("int32")(_fits_32_bits)
    in_dialect = {name: KEYWORDS[name] for name in KEYWORDS.keys() & standard.VALIDATORS}
    extended = validators.extend(standard, in_dialect)
    return extended({}, registry=Registry(), format_checker=formats)


@cache
def _meta_validator(standard: Any) -> jsonschema_rs.Validator:
    """Checks that a schema is one. `jsonschema` itself takes a hundred times as long for that."""
    return jsonschema_rs.validator_for(standard.META_SCHEMA, validate_formats=False)


def _is_instant(value: object) -> bool:
    if not isinstance(value, str):
        return True
    return bool(_RFC_3339.fullmatch(value) and datetime.fromisoformat(value))


def _fits_32_bits(value: object) -> bool:
    return not isinstance(value, int) or -(2**31) <= value < 2**31
