"""Arguments that the gateway fills in, from the principal or with a constant."""

import json
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

from doorward.gateway.policy.types import Location

_BRANCHES = ("anyOf", "oneOf", "allOf")
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")
"""It has no other spelling, so the users "7" and "007" never become one."""


@dataclass(frozen=True, kw_only=True)
class FixedArgument:
    name: str
    """Its name in the pin."""
    rule_name: str
    claim: str | None
    """The principal's field that gives the value. With none, the value is `constant`."""
    constant: Any
    schema: Any
    location: Location = field(compare=False)

    @property
    def source(self) -> str:
        """Where its value comes from, in words."""
        if self.claim is None:
            return json.dumps(self.constant, sort_keys=True)
        return f"the claim {self.claim}"

    def from_claim(self, value: Any) -> Any:
        """The argument's value for a claim.

        A null or empty claim gives None, since a service could read it as "every row".
        """
        if isinstance(value, list | tuple | set | frozenset):
            value = sorted(value)
        if value in (None, []) or not str(value).strip():
            return None
        return as_schema_type(value, self.schema)


def as_schema_type(value: Any, schema: Any) -> Any:
    """An id or a claim in the type that an argument's schema asks for, if that loses nothing."""
    if isinstance(value, UUID):
        value = str(value)
    for option in _alternatives(schema):
        kinds = _stated_types(option)
        if "array" in kinds:
            items = value if isinstance(value, list) else [value]
            return [as_schema_type(item, option.get("items")) for item in items]
        if kinds & {"integer", "number"} and _INTEGER.fullmatch(str(value)):
            return int(value)
    if type(value) is int and "string" in types_of(schema):
        return str(value)
    return value


def types_of(schema: Any) -> set[str]:
    """The JSON types that a schema names, in any of its branches."""
    return {kind for option in _alternatives(schema) for kind in _stated_types(option)}


def schema_of(name: str, schema: Mapping[str, Any]) -> Any:
    """The schema of one argument, also if only a branch of the tool's schema has it."""
    listed = (option.get("properties", {}) for option in _alternatives(schema))
    return next((properties[name] for properties in listed if name in properties), {})


def without_arguments(schema: Any, names: Collection[str]) -> Any:
    """A tool's schema as a caller sees it, who cannot give these arguments."""
    if not (names and isinstance(schema, Mapping)):
        return schema
    shown = dict(schema)
    for key in shown.keys() & {"properties", "dependentRequired"}:
        shown[key] = {name: part for name, part in shown[key].items() if name not in names}
    if "required" in shown:
        shown["required"] = [name for name in shown["required"] if name not in names]
    for key in shown.keys() & _BRANCHES:
        shown[key] = [without_arguments(branch, names) for branch in shown[key]]
    return shown


def _stated_types(schema: Mapping[str, Any]) -> set[str]:
    stated = schema.get("type", [])
    return {stated} if isinstance(stated, str) else set(stated)


def _alternatives(schema: Any) -> Iterator[Mapping[str, Any]]:
    if isinstance(schema, Mapping):
        yield schema
        for keyword in _BRANCHES:
            for branch in schema.get(keyword, ()):
                yield from _alternatives(branch)
