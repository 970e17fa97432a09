"""The types that rules are checked against, read from the pack's own declarations."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from datetime import UTC, date, datetime, time
from decimal import Decimal
from enum import Enum
from math import isnan
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NewType, Union, get_args, get_origin, get_type_hints
from uuid import UUID

import sqlalchemy as sa
from pydantic import AwareDatetime, BaseModel, FutureDate, NaiveDatetime, PastDate
from sqlalchemy.orm import MANYTOONE, RelationshipProperty, class_mapper
from sqlalchemy.sql import operators

from doorward.gateway.policy import clock
from doorward.gateway.policy.language import numbers
from doorward.gateway.policy.totals import Total
from doorward.gateway.policy.types import Channel
from doorward.tools import Id, Pack, RowType, Tool, UtcDateTime

Kind = Literal[
    "boolean", "integer", "number", "text", "date", "datetime", "time", "uuid",
    "list", "record", "opaque",
]  # fmt: skip

PYTHON_TYPES: Mapping[Kind, type] = {
    "boolean": bool,
    "integer": int,
    "number": float,
    "text": str,
    "datetime": datetime,
    "date": date,
    "time": time,
    "uuid": UUID,
}
FROM_ISO_TEXT: Mapping[Kind, Callable[[str], Any]] = {
    "date": date.fromisoformat,
    "datetime": datetime.fromisoformat,
    "time": time.fromisoformat,
    "uuid": UUID,
}
"""Parses the text of a case or an audit record. Unlike `FROM_TEXT`, it needs no offset."""
_ANNOTATIONS: Mapping[object, Kind] = {
    **{python: kind for kind, python in PYTHON_TYPES.items()},
    Decimal: "number",
    numbers.LongDecimal: "number",
    AwareDatetime: "datetime",
    NaiveDatetime: "datetime",
    PastDate: "date",
    FutureDate: "date",
}
_COLUMNS: Mapping[type, Kind] = {
    sa.Boolean: "boolean",
    sa.Integer: "integer",
    sa.Float: "number",
    sa.Numeric: "number",
    sa.String: "text",
    sa.DateTime: "datetime",
    UtcDateTime: "datetime",
    sa.Date: "date",
    sa.Time: "time",
}
NumberOrText = NewType("NumberOrText", object)
DateText = NewType("DateText", str)
InstantText = NewType("InstantText", str)
_SENT_AS_TEXT: Mapping[object, Kind] = {
    NumberOrText: "number",
    DateText: "date",
    InstantText: "datetime",
}
"""The annotations of an outside tool's arguments that are passed on as they were written."""
DECLARED_TYPE = "doorward_type"
"""A key of `Column.info`. An outside row has there the type of a field that no column could be.
In `Table.info`, it has the type of a whole row."""
ROLE_FIELDS = ("roles", "assigned_roles")
_NEVER_IDS = ("name", "email", "timezone", "kind")


@dataclass(frozen=True, eq=False)
class Join:
    """One step of a relation. Each pair is a column of the table before, and one of `table`."""

    table: Any
    pairs: Sequence[tuple[Any, Any]]


@dataclass(frozen=True, eq=False)
class Type:
    kind: Kind
    name: str = ""
    """What a record is called, or what one of `values` is: "Ticket", "role"."""
    nullable: bool = False
    values: tuple[Any, ...] | None = None
    """Every value that it can have, if they are few."""
    items: "Type | None" = None
    fields: Mapping[str, "Type"] = field(default_factory=dict, repr=False)
    is_row: bool = False
    column: sa.Column[Any] | None = None
    joins: Sequence[Join] = ()
    may_be_text: bool = False
    """The value may come as JSON writes it, in text. Its kind is one of `FROM_TEXT`."""
    is_claim: bool = False
    """It is text from a token, which a rule may compare with an integer or a UUID."""

    @property
    def item(self) -> "Type":
        return self.items or Type("opaque")


def _instant(text: str) -> datetime:
    instant = datetime.fromisoformat(text)
    if instant.tzinfo is None:
        raise ValueError("an instant needs its offset from UTC")
    return instant


FROM_TEXT: Mapping[str, Callable[[str], Any]] = {
    "number": numbers.from_text,
    "date": date.fromisoformat,
    "datetime": _instant,
    "uuid": UUID,
}


def plain(value: Any, expected: Type) -> Any:
    """A value as rules see it. One that is not of its declared type raises, and so denies."""
    if isinstance(value, Enum):
        value = value.value
    if expected.may_be_text and isinstance(value, str):
        with suppress(ValueError):
            value = FROM_TEXT[expected.kind](value)
    if value is None:
        fits = expected.nullable
    elif expected.kind == "list":
        fits = isinstance(value, list | tuple | set | frozenset)
        if fits:
            value = [plain(item, expected.item) for item in value]
    elif expected.kind == "number" and type(value) in (int, float, Decimal, numbers.LongDecimal):
        value = numbers.number(value)
        fits = not (isinstance(value, float) and isnan(value))
    elif expected.kind == "datetime" and type(value) is datetime:
        value = value if value.tzinfo else value.replace(tzinfo=UTC)
        fits = True
    elif expected.kind == "uuid":
        fits = isinstance(value, UUID)  # Drivers return subclasses.
    else:
        fits = PYTHON_TYPES.get(expected.kind, type(value)) is type(value)
        fits = fits and (expected.values is None or value in expected.values)
    if not fits:
        raise TypeError(f"not a valid {expected.name or expected.kind}")
    return value


def choice(name: str, values: Iterable[object]) -> Type:
    """The type of an enumeration. It is opaque unless its values are of one kind."""
    known = tuple(value.value if isinstance(value, Enum) else value for value in values)
    present = tuple(value for value in known if value is not None)
    kinds = {_ANNOTATIONS.get(type(value)) for value in present}
    kind = kinds.pop() if len(kinds) == 1 else None
    nullable = len(present) < len(known)
    if kind is None:
        return Type("opaque", name, nullable=nullable)
    return Type(kind, name, nullable=nullable, values=present)


class Schema:
    """The type of the principal, of each row type, and of a call of each tool."""

    def __init__(
        self,
        pack: Pack,
        *,
        groups: Collection[str] | None,
        classes: Collection[str] | None,
        agents: Collection[str],
        features: Collection[str],
        totals: Mapping[str, Total],
    ) -> None:
        """Groups or classes are None when their file is broken: then any name passes for one."""
        self._records: dict[type, Type] = {}
        self.pack = pack
        self.rows = {row.name: self._declared(row) for row in pack.rows}
        self.action = choice("action", sorted(pack.actions))
        self.field_class = choice("field class", classes) if classes else Type("text")
        self.feature = choice("feature", features)
        self.tool = choice("tool", pack.tools_by_name)
        self.principal = self._principal(groups, agents)
        named = {name for tool in pack.tools for name in tool.input.model_fields}
        self._argument = choice("argument", sorted(named)) if named else Type("text")
        self.calls = {tool.name: self._call(tool, totals) for tool in pack.tools}

    def _principal(self, groups: Collection[str] | None, agents: Collection[str]) -> Type:
        hints = get_type_hints(self.pack.principal_type)
        if hints["on_behalf_of"] == Id | None:
            hints["on_behalf_of"] = hints["id"] | None
        found = {f.name: self._annotated(hints[f.name]) for f in fields(self.pack.principal_type)}
        if self.pack.is_empty:
            found |= {n: _as_claim(of) for n, of in found.items() if n not in _NEVER_IDS}
        role = Type("text") if groups is None else choice("role", [*self.pack.roles, *groups])
        found["roles"] = Type("list", items=role)
        found["assigned_roles"] = Type("list", items=choice("assigned role", self.pack.roles))
        found["now"] = Type("datetime")
        found["today"] = Type("date")
        if agents:
            found["agent"] = choice("agent", [*agents, None])
        return Type("record", "Principal", fields=found)

    def _call(self, tool: Tool[Any, Any], totals: Mapping[str, Total]) -> Type:
        arguments = dict(self._annotated(tool.input).fields)
        for name, ref in tool.refs.items():
            key = column_type(self.pack.rows_by_model[ref.model].key)
            arguments[name] = Type(key.kind, nullable=arguments[name].nullable)
        readable = {
            name: Type("number" if total.sum else "integer")
            for name, total in totals.items()
            if arguments.keys() >= set(total.by)
        }
        found = {
            "tool": self.tool,
            "kind": choice("kind of tool", ("read", "write", "request")),
            "writes": Type("boolean"),
            "channel": choice("channel", get_args(Channel)),
            "seen_untrusted": Type("boolean"),
            "unsourced": Type("list", items=self._argument),
            "unsourced_address": Type("boolean"),
            "args": Type("record", tool.name, fields=arguments),
            "totals": Type("record", "call.totals", fields=readable),
            "hour": Type("integer"),
            "weekday": choice("weekday", clock.WEEKDAYS),
        }
        return Type("record", "Call", fields=found)

    def _annotated(self, hint: Any) -> Type:
        origin = get_origin(hint)
        arguments = get_args(hint)
        if origin is Annotated:
            return self._annotated(arguments[0])
        if isinstance(hint, NewType) and hint in _SENT_AS_TEXT:
            return Type(_SENT_AS_TEXT[hint], may_be_text=True)
        if hint is Decimal:
            return Type("number", may_be_text=True)
        if origin is Literal:
            return choice("value", arguments)
        if origin in (Union, UnionType):
            present = [self._annotated(option) for option in arguments if option is not NoneType]
            nullable = NoneType in arguments or any(option.nullable for option in present)
            return replace(present[0] if len(present) == 1 else Type("opaque"), nullable=nullable)
        if origin in (list, set, frozenset, Sequence) or (origin is tuple and ... in arguments):
            return Type("list", items=self._annotated(arguments[0]))
        if isinstance(hint, type) and issubclass(hint, Enum):
            return choice("value", hint)
        if isinstance(hint, type) and issubclass(hint, BaseModel):
            if hint not in self._records:
                found: dict[str, Type] = {}
                self._records[hint] = Type("record", hint.__name__, fields=found)
                found |= {n: self._annotated(f.annotation) for n, f in hint.model_fields.items()}
            return self._records[hint]
        return Type(_ANNOTATIONS[hint]) if hint in _ANNOTATIONS else Type("opaque", nullable=True)

    def _declared(self, row: RowType) -> Type:
        return row.table.info.get(DECLARED_TYPE) or self._row(row.model)

    def _row(self, model: type) -> Type:
        if model not in self._records:
            found: dict[str, Type] = {}
            is_row = model in self.pack.rows_by_model
            self._records[model] = Type("record", model.__name__, fields=found, is_row=is_row)
            mapper: Any = class_mapper(model)
            for name, column in mapper.columns.items():
                if getattr(column, "table", None) is mapper.local_table:
                    found[name] = column.info.get(DECLARED_TYPE) or column_type(column)
            for relation in mapper.relationships:
                if joins := _joins(relation):
                    found[relation.key] = self._related(relation, joins)
        return self._records[model]

    def _related(self, relation: RelationshipProperty[Any], joins: Sequence[Join]) -> Type:
        target = self._row(relation.mapper.class_)
        if relation.uselist:
            return Type("list", items=target, joins=joins)
        optional = any(near.nullable for near, _ in joins[0].pairs)
        return replace(
            target, nullable=optional or relation.direction is not MANYTOONE, joins=joins
        )


def _as_claim(of: Type) -> Type:
    if of.kind == "list":
        return replace(of, items=_as_claim(of.item))
    return replace(of, is_claim=of.kind == "text")


def column_type(column: sa.Column[Any]) -> Type:
    """A type that converts its values is opaque: SQL would compare something other than Python."""
    stored = column.type
    if isinstance(stored, sa.Enum):
        found = choice(column.key, stored.enum_class or stored.enums)
    elif isinstance(stored, sa.Uuid) and stored.as_uuid:
        found = Type("uuid")
    else:
        found = Type(next((k for t, k in _COLUMNS.items() if isinstance(stored, t)), "opaque"))
    return replace(found, nullable=bool(column.nullable), column=column)


def _joins(relation: Any) -> Sequence[Join]:
    """Gives none if a relation is joined by more than equal columns: rules cannot follow that."""
    table = relation.mapper.local_table
    if relation.secondary is None:
        joins = [Join(table, relation.local_remote_pairs)]
    else:
        onward = [(near, far) for far, near in relation.secondary_synchronize_pairs]
        joins = [Join(relation.secondary, relation.synchronize_pairs), Join(table, onward)]
    for join, condition in zip(joins, (relation.primaryjoin, relation.secondaryjoin), strict=False):
        parts = condition.clauses if condition.operator is operators.and_ else [condition]
        if len(parts) != len(join.pairs) or not all(
            part.operator is operators.eq
            and isinstance(part.left, sa.Column)
            and isinstance(part.right, sa.Column)
            for part in parts
        ):
            return ()
    return () if relation.mapper.inherits else joins
