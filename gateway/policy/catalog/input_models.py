"""An outside tool's `input`: a model that types its pinned schema for rules, and enforces it."""

import json
import re
from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self, TypeVar

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    FiniteFloat,
    TypeAdapter,
    ValidationError,
    WrapValidator,
    create_model,
    model_serializer,
    model_validator,
)
from pydantic_core import PydanticUseDefault

from doorward.gateway.policy.catalog.database_names import POLAR_WORDS
from doorward.gateway.policy.language.types import DateText, InstantText, NumberOrText
from doorward.tools import Arguments

if TYPE_CHECKING:  # A policy with no outside tool never loads the JSON Schema libraries.
    from doorward.gateway.policy.catalog.json_schema import Constraints

_MODELS_KEPT = 4096
_TYPING = frozenset({"type", "properties", "enum", "const", "allOf", "anyOf", "oneOf"})


def _exact(value: Any, as_float: Any) -> int | float:
    """A whole number is sent on as one, with every digit."""
    number = value if type(value) is int else as_float(value)
    return int(number) if abs(number) < 2**53 and number == int(number) else number


def _absent_if_null(value: Any) -> Any:
    if value is None:
        raise PydanticUseDefault
    return value


_NEVER_NULL = BeforeValidator(_absent_if_null)
_NULLABLE = object()
_SCALARS: Mapping[str, Any] = {
    "string": str,
    "integer": Annotated[int, Field(ge=-(2**63), lt=2**63)],
    "number": Annotated[FiniteFloat, WrapValidator(_exact)],
    "boolean": bool,
}
_FORMATS: Mapping[str, Any] = {"date": DateText, "date-time": InstantText}
_NUMERIC = {"integer", "number"}


class _Record(Arguments):
    model_config = ConfigDict(hide_input_in_errors=True, protected_namespaces=(), defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _only_aliases(cls, given: Any) -> Any:
        """In JSON, pydantic lets a field's own name pass beside its alias, and drops it."""
        fields = cls.model_fields
        if not isinstance(given, dict):
            return given
        for name in given.keys() & fields.keys():
            if all(name != field.alias for field in fields.values()):
                raise ValueError(f"{name}: unknown field")
        return given

    @model_serializer
    def _as_pinned(self) -> Any:
        """Whatever the options, a dump is what was judged: a null stays, and an absence too."""
        return _data(self)


class _Checked(_Record):
    __constraints__: ClassVar["Constraints"]

    @model_validator(mode="after")
    def _meets_the_schema(self) -> Self:
        if complaint := self.__constraints__.complaint(_data(self)):
            raise ValueError(complaint)
        return self


R = TypeVar("R", bound=_Record)
_RESERVED = frozenset({*dir(_Record), "Config", *POLAR_WORDS})


def _data(value: Any) -> Any:
    if isinstance(value, _Record):
        fields = type(value).model_fields
        given = {n for n in value.model_fields_set if _NEVER_NULL not in fields[n].metadata}
        return {fields[n].alias: _data(v) for n, v in value if v is not None or n in given}
    return [_data(item) for item in value] if isinstance(value, list) else value


def check_input(schema: Mapping[str, Any]) -> "Constraints":
    """Raises `ValueError` for a schema that cannot be enforced. It builds no model, so is quick."""
    from doorward.gateway.policy.catalog.json_schema import Constraints

    constraints = Constraints(schema)
    if schema.get("type", "object") != "object":
        raise ValueError('its type must be "object"')
    return constraints


def argument_names(schema: Mapping[str, Any]) -> dict[str, str]:
    """Gives the name that rules use for each argument, by its name in the pin."""
    return _names(_properties(schema))


def input_of(name: str, schema: Mapping[str, Any]) -> type[Arguments]:
    """Raises as `check_input` does. A reload or a diff gets the same model for an unchanged pin."""
    return _input_of(name, json.dumps(schema))


@lru_cache(_MODELS_KEPT)
def _input_of(name: str, schema_text: str) -> type[Arguments]:
    schema = json.loads(schema_text)
    constraints = check_input(schema)
    model = _record(name, schema, constraints, _Checked)
    model.__constraints__ = constraints
    return model


def takes_null(model: type[Arguments]) -> frozenset[str]:
    """The arguments whose schema allows null, by the pin's names."""
    return frozenset(
        field.alias or name
        for name, field in model.model_fields.items()
        if _NULLABLE in field.metadata
    )


def _record(
    title: str, schema: Mapping[str, Any], constraints: "Constraints", base: type[R]
) -> type[R]:
    properties = _properties(schema)
    required = schema.get("required", ())
    fields: dict[str, Any] = {}
    for alias, name in _names(properties).items():
        part = properties[alias]
        hint = _hint(name, part, constraints)
        nullable = constraints.allows(part, None)
        default = _default(part, hint, constraints)
        if nullable or (default is None and alias not in required):
            hint = hint | None
        if nullable:
            hint = Annotated[hint, _NULLABLE]
        if default is None and alias in required:
            fields[name] = hint, Field(alias=alias)
        else:
            hint = hint if nullable else Annotated[hint, _NEVER_NULL]
            fields[name] = hint, Field(default, alias=alias)
    return create_model(title, __base__=base, **fields)


def _properties(schema: Mapping[str, Any]) -> dict[str, Any]:
    """The schema that types each property: its own, else that of `allOf`, else any branch's."""
    found: dict[str, Any] = dict(schema.get("properties", {}))
    for branch in _branches(schema, "allOf"):
        for name, part in _properties(branch).items():
            if not _is_typed(found.get(name)):
                found[name] = part or found.get(name, {})
    choices: dict[str, list[Any]] = {}
    for branch in _branches(schema, "anyOf", "oneOf"):
        for name, part in _properties(branch).items():
            choices.setdefault(name, []).append(part)
    for name, parts in choices.items():
        stated = [part for part in parts if part]
        found.setdefault(name, {"anyOf": stated} if stated else {})
    for name in schema.get("required", ()):
        found.setdefault(name, {})
    return found


def _branches(schema: Mapping[str, Any], *keys: str) -> list[Mapping[str, Any]]:
    return [branch for key in keys for branch in schema.get(key, ()) if isinstance(branch, Mapping)]


def _is_typed(part: Any) -> bool:
    return isinstance(part, Mapping) and not _TYPING.isdisjoint(part)


def _names(aliases: Collection[str]) -> dict[str, str]:
    """Gives the name that rules use for each argument: its own, if that is a valid name."""
    wanted = {alias: re.sub(r"\W", "_", alias, flags=re.ASCII).lstrip("_") for alias in aliases}
    taken = set(_RESERVED)
    for alias in sorted(aliases, key=lambda alias: (wanted[alias] != alias, alias)):
        name = wanted[alias] if wanted[alias][:1].isalpha() else f"arg_{wanted[alias]}"
        while name in taken:
            name += "_"
        taken.add(name)
        wanted[alias] = name
    return wanted


def _default(part: Any, hint: Any, constraints: "Constraints") -> Any:
    """Gives None also for a default that its own schema refuses."""
    default = part.get("default") if isinstance(part, Mapping) else None
    if default is None or not constraints.allows(part, default):
        return None
    try:
        return TypeAdapter(hint).validate_python(default)
    except ValidationError:
        return None


def _hint(name: str, part: Any, constraints: "Constraints") -> Any:
    """The type of a value that is not null. `Any` is still enforced, but no rule can compare it."""
    options = _options(part)
    listed = [[o["const"]] if "const" in o else o.get("enum") for o in options]
    if None not in listed:
        values = [value for one in listed for value in one or () if value is not None]
        if {type(value) for value in values} in ({str}, {int}):
            return Literal[tuple(values)]
    if len(options) != 1:
        # FastAPI writes a Decimal as a number or a string.
        kinds = {option.get("type") for option in options}
        if kinds == {"string"}:
            return str
        return NumberOrText if kinds & _NUMERIC and kinds <= {*_NUMERIC, "string"} else Any
    (only,) = options
    kind = only.get("type", "object" if "properties" in only else "")
    if kind == "array" and "prefixItems" not in only:
        items = only.get("items", {})
        item = _hint(name, items, constraints)
        nullable = isinstance(items, Mapping) and constraints.allows(items, None)
        return Annotated[list[item | None if nullable else item], Field(fail_fast=True)]  # type: ignore[misc]
    is_open = only.get("additionalProperties", False) is not False or "patternProperties" in only
    if kind == "object" and only.get("properties") and not is_open:
        return _record(name, only, constraints, _Record)
    if kind == "string":
        return _FORMATS.get(only.get("format", ""), str)
    return _SCALARS.get(kind, Any)


def _options(part: Any) -> Sequence[Mapping[str, Any]]:
    """The alternatives other than null, each of one type at most."""
    if not isinstance(part, Mapping):
        return [{}]
    if (kinds := part.get("type")) is not None:
        kinds = kinds if isinstance(kinds, list) else [kinds]
        return [{**part, "type": kind} for kind in kinds if kind != "null"]
    typed = [branch for branch in part.get("allOf", ()) if _is_typed(branch)]
    branches = part.get("anyOf") or part.get("oneOf") or typed
    if not branches or "properties" in part or len(typed) > 1:
        return [part]
    return [option for branch in branches for option in _options(branch)]
