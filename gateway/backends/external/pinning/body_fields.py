"""Takes the schema of a body apart into fields, which can stand beside a tool's other arguments.

What the schema says of the object as a whole is restated in terms of those fields, so that the
other arguments neither meet nor break it.
"""

from collections.abc import Collection, Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass
from itertools import combinations
from math import comb
from typing import Any

from doorward.gateway.backends.external.pinning.arguments import BRANCHES, types

_CONDITIONS = ("not", "if", "then", "else")
_ABOUT_ANY_KEY = {"const", "enum", "propertyNames", "dependencies"}
_OTHER_KEYS = ("additionalProperties", "unevaluatedProperties", "patternProperties")
_MAX_COMBINATIONS = 200


class _NotFlat(Exception):
    """The schema cannot be restated in terms of named fields."""


@dataclass(frozen=True)
class Fields:
    fields: dict[str, Any]
    required: set[str]
    wanted: set[str]
    """The fields that at least one shape of the body requires."""
    constraints: dict[str, Any]
    takes_others: bool
    """Whether the schema says that the body may have more than its named properties."""


def read(schema: Any) -> Fields | None:
    """Returns None for a list, a scalar, a free map, and a choice that includes one of them."""
    if not isinstance(schema, dict) or types(schema) - {"object", "null"}:
        return None
    fields = properties(schema)
    if not fields and not _is_empty(schema):
        return None
    always = list(_always(schema))
    required = {name for part in always for name in part.get("required", ())}
    restater = _Restater(fields)
    try:
        restated = [restater.relations(part) for part in always]
    except _NotFlat:
        return None
    constraints = [part for part in restated if part]
    return Fields(
        fields=fields,
        required=required,
        wanted={name for part in _parts(schema) for name in part.get("required", ())},
        constraints={"allOf": constraints} if constraints else {},
        takes_others=any(part.get(key) for part in always for key in _OTHER_KEYS),
    )


def properties(schema: Any) -> dict[str, Any]:
    """The schema of each property that the object, or one of its branches, names."""
    found: dict[str, Any] = {}
    for part in _always(schema):
        for name, own in part.get("properties", {}).items():
            found[name] = {"allOf": [found[name], own]} if name in found else own
    choices: dict[str, list[Any]] = {}
    for part in _parts(schema):
        for name in _named(part):
            options = choices.setdefault(name, [])
            own = part.get("properties", {}).get(name)
            if isinstance(own, dict):
                # A default of one shape would be filled in for the others too.
                option = {key: value for key, value in own.items() if key != "default"}
                if option not in options:
                    options.append(option)
    for name, options in choices.items():
        found.setdefault(name, _either(options))
    return found


def renamed(constraints: dict[str, Any], names: Mapping[str, str]) -> dict[str, Any]:
    """The constraints, with these other names for some fields."""

    def rename(fields: list[str]) -> list[str]:
        return [names.get(name, name) for name in fields]

    copy = deepcopy(constraints)
    for part in _parts(copy):
        if "required" in part:
            part["required"] = rename(part["required"])
        for name, needed in part.get("dependentRequired", {}).items():
            part["dependentRequired"][name] = rename(needed)
        for key in part.keys() & {"properties", "dependentRequired", "dependentSchemas"}:
            part[key] = {names.get(name, name): value for name, value in part[key].items()}
    return copy


def _either(options: list[Any]) -> Any:
    if len(options) > 1:
        return {"anyOf": options}
    return options[0] if options else {}


def _is_empty(schema: dict[str, Any]) -> bool:
    others = schema.get("additionalProperties", "properties" not in schema)
    return others is False and not schema.get("patternProperties")


def _options(schema: dict[str, Any], key: str) -> list[Any]:
    return [part for part in schema.get(key, ()) if types(part) != {"null"}]


def _always(schema: Any) -> Iterator[dict[str, Any]]:
    """The schema, and each branch that every body must meet."""
    if not isinstance(schema, dict):
        return
    yield schema
    for key in BRANCHES:
        options = _options(schema, key)
        if key == "allOf" or len(options) == 1:
            for option in options:
                yield from _always(option)


def _parts(schema: Any) -> Iterator[dict[str, Any]]:
    """The schema, and each schema in it that is about the same object."""
    if not isinstance(schema, dict):
        return
    yield schema
    inner = [part for key in BRANCHES for part in schema.get(key, ())]
    inner += [schema.get(key) for key in _CONDITIONS]
    for part in (*inner, *schema.get("dependentSchemas", {}).values()):
        yield from _parts(part)


def _named(schema: dict[str, Any]) -> Iterator[str]:
    for key in ("properties", "required", "dependentSchemas"):
        yield from schema.get(key, ())
    for name, needed in schema.get("dependentRequired", {}).items():
        yield from (name, *needed)


@dataclass(frozen=True)
class _Restater:
    _fields: dict[str, Any]

    def relations(self, schema: dict[str, Any], *, is_branch: bool = False) -> dict[str, Any]:
        """What a schema says beyond its properties. Outside a branch, `_always` has the rest."""
        if schema.keys() & _ABOUT_ANY_KEY:
            raise _NotFlat
        restated = {key: self._branch(schema[key]) for key in _CONDITIONS if key in schema}
        for key in BRANCHES:
            options = _options(schema, key)
            if options and (is_branch or (key != "allOf" and len(options) > 1)):
                restated[key] = [self._branch(option) for option in options]
        if "dependentRequired" in schema:
            restated["dependentRequired"] = schema["dependentRequired"]
        if dependent := schema.get("dependentSchemas"):
            restated["dependentSchemas"] = {key: self._branch(dependent[key]) for key in dependent}
        if counts := list(self._counts(schema)):
            restated["allOf"] = [*restated.get("allOf", ()), *counts]
        return restated

    def _branch(self, schema: Any) -> Any:
        if not isinstance(schema, dict):
            return schema
        named = properties(schema)
        own = schema.get("properties", {})
        stated = {name: part for name, part in own.items() if part != self._fields[name]}
        if schema.get("unevaluatedProperties") is False:
            stated |= dict.fromkeys(self._others(named), False)
        if (others := schema.get("additionalProperties", True)) not in (True, {}):
            stated |= dict.fromkeys(self._others(own), others)
        if schema.get("patternProperties") or (not named and schema.get("additionalProperties")):
            raise _NotFlat
        restated = self.relations(schema, is_branch=True)
        if stated:
            restated["properties"] = stated
        if schema.get("required"):
            restated["required"] = schema["required"]
        return restated

    def _others(self, names: Collection[str]) -> list[str]:
        return [name for name in self._fields if name not in names]

    def _counts(self, schema: dict[str, Any]) -> Iterator[dict[str, Any]]:
        if schema.get("minProperties"):
            yield self._at_least(schema["minProperties"])
        if schema.get("maxProperties", len(self._fields)) < len(self._fields):
            yield {"not": self._at_least(schema["maxProperties"] + 1)}

    def _at_least(self, count: int) -> dict[str, Any]:
        if not 0 < comb(len(self._fields), count) <= _MAX_COMBINATIONS:
            raise _NotFlat
        return {"anyOf": [{"required": list(some)} for some in combinations(self._fields, count)]}
