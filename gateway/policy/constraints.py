"""Holding a value to a pinned JSON Schema. Nothing is fetched, and no message quotes a value."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime
from typing import Any

from jsonschema import (  # type: ignore[import-untyped]
    Draft202012Validator,
    FormatChecker,
    ValidationError,
    validators,
)
from pydantic_core import SchemaError, SchemaValidator, core_schema
from referencing import Registry
from referencing.jsonschema import DRAFT202012, specification_with

_FORMATS = ("date", "email", "ipv4", "ipv6", "uuid")
"""With date-time. Named, so that a verdict never depends on what else is installed."""
_REFERENCES = {"$ref", "$dynamicRef", "$recursiveRef"}
_MAX_QUOTED = 120


class Constraints:
    """Making one raises `ValueError` for a schema that cannot be enforced."""

    def __init__(self, schema: Mapping[str, Any]) -> None:
        dialect = schema.get("$schema", "")
        if not isinstance(dialect, str):
            raise ValueError("$schema must be text")
        standard = validators.validator_for({"$schema": dialect}, Draft202012Validator)
        meta = standard(standard.META_SCHEMA)
        if error := next(meta.iter_errors(schema), None):
            raise ValueError(f"it is not JSON Schema, at {'.'.join(map(str, error.path))}")
        self._patterns: dict[str, Callable[[str], bool]] = {}
        specification, waiting = specification_with(dialect, DRAFT202012), [schema]
        while waiting:
            if isinstance(part := waiting.pop(), Mapping):
                self._prepare(part)
                waiting += specification.subresources_of(part)
        formats = FormatChecker(_FORMATS)
        formats.checks("date-time", ValueError)(_is_instant)
        extended = validators.extend(standard, {"pattern": self._pattern})
        # With $schema left in, the library would go back to its own class.
        body = {key: value for key, value in schema.items() if key != "$schema"}
        self._validator = extended(body, registry=Registry(), format_checker=formats)

    def allows(self, part: Any, value: object) -> bool:
        """By one part of the schema."""
        return bool(self._validator.evolve(schema=part).is_valid(value))

    def complaint(self, value: object) -> str | None:
        error = next(self._validator.iter_errors(value), None)
        if error is None:
            return None
        named = set(error.schema_path)  # Any other key is the caller's own text.
        path = ".".join(str(s) if isinstance(s, int) or s in named else "*" for s in error.path)
        rule = json.dumps({error.validator: error.validator_value})[1:-1]
        rule = rule if len(rule) <= _MAX_QUOTED else f'"{error.validator}"'
        said = f"it must meet {rule}" if error.validator else "a value is given where none may be"
        return f"{path or 'the arguments'}: {said}"

    def _prepare(self, part: Mapping[str, Any]) -> None:
        if _REFERENCES & part.keys():
            raise ValueError("it holds a $ref, which is never followed: write out what that names")
        try:
            if "pattern" in part:
                self._patterns[part["pattern"]] = _matcher(part["pattern"])
            for pattern in part.get("patternProperties", ()):
                re.compile(pattern)
        except re.error as error:
            raise ValueError(f"a pattern cannot be read: {error.msg}") from None

    def _pattern(self, _: Any, pattern: str, value: Any, __: Any) -> Iterator[ValidationError]:
        if isinstance(value, str) and not self._patterns[pattern](value):
            yield ValidationError("")


def _matcher(pattern: str) -> Callable[[str], bool]:
    """pydantic's engine takes linear time. Python's is for what it lacks, such as look-ahead."""
    try:
        return SchemaValidator(core_schema.str_schema(pattern=pattern)).isinstance_python
    except SchemaError:
        # In Python alone, $ also matches before a final line break.
        search = re.compile(re.sub(r"(?<!\\)\$$", r"\\Z", pattern), re.ASCII).search
        return lambda text: search(text) is not None


def _is_instant(value: object) -> bool:
    return not isinstance(value, str) or datetime.fromisoformat(value).tzinfo is not None
