"""Makes row types of a pinned schema, which rules, cases and proofs read as they read a pack's."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import sqlalchemy as sa
from sqlalchemy.orm import class_mapper, foreign, registry, relationship, remote
from sqlalchemy.types import NullType, TypeEngine

from doorward.gateway.policy.catalog import database_names
from doorward.gateway.policy.catalog.database import (
    ColumnKind,
    ColumnPin,
    DatabasePin,
    Dialect,
    TablePin,
)
from doorward.tools import RowType

_TYPES: Mapping[ColumnKind, TypeEngine[Any]] = {
    "boolean": sa.Boolean(),
    "integer": sa.BigInteger(),
    "float": sa.Double(),
    "decimal": sa.Numeric(),
    "text": sa.Text(),
    "char": sa.Text(),
    "citext": sa.Text(),
    "enum": sa.Text(),
    "uuid": sa.Uuid(),
    "date": sa.Date(),
    "time": sa.Time(),
    "timestamp": sa.DateTime(),
    "timestamptz": sa.DateTime(timezone=True),
}


@dataclass(frozen=True, eq=False, kw_only=True)
class DatabaseRow(RowType):
    """The row type of a pinned table. A column's `name` is SQL's, and its `key` is policy's."""

    pin: TablePin

    @cached_property
    def columns(self) -> Mapping[str, sa.Column[Any]]:
        """The table's columns, by their names in SQL."""
        return {column.name: column for column in self.table.c}


@dataclass(frozen=True, eq=False, kw_only=True)
class Database:
    """A service with `via: database`."""

    service: str
    pin: DatabasePin
    rows: Mapping[str, DatabaseRow]
    """Its row types, by name."""

    @property
    def dialect(self) -> Dialect:
        return self.pin.dialect


def database_of(service: str, pin: DatabasePin) -> Database:
    mappings = registry()
    rows = {
        name: _row(name, service, table, pin.dialect, mappings)
        for name, table in pin.tables.items()
    }
    for relation in database_names.relations(pin.tables):
        source = rows[relation.source]
        target = rows[relation.target]
        pairs = [
            (source.columns[near], target.columns[far])
            for near, far in zip(relation.key.columns, relation.key.target_columns, strict=True)
        ]
        to_one = sa.and_(*(foreign(near) == remote(far) for near, far in pairs))
        to_many = sa.and_(*(remote(foreign(near)) == far for near, far in pairs))
        _relate(source, relation.name, target, to_one)
        _relate(target, relation.reverse_name, source, to_many)
    return Database(service=service, pin=pin, rows=rows)


def _relate(row: RowType, name: str, other: RowType, join: sa.ColumnElement[bool]) -> None:
    related = relationship(other.model, primaryjoin=join, viewonly=True)
    class_mapper(row.model, configure=False).add_property(name, related)


def _row(
    name: str, service: str, pin: TablePin, dialect: Dialect, mappings: registry
) -> DatabaseRow:
    fields = database_names.field_names(pin)
    columns = [_column(column, fields[column.name], dialect) for column in pin.columns]
    key = sa.PrimaryKeyConstraint(*(fields[column] for column in pin.key))
    table = sa.Table(pin.name, sa.MetaData(), *columns, key, schema=pin.schema_name)
    model = type(name, (), {})
    mappings.map_imperatively(model, table, primary_key=list(key) or columns)
    noun = database_names.snake_case(name).replace("_", " ").strip()
    return DatabaseRow(model, noun, service=service, pin=pin)


def _column(pin: ColumnPin, field: str, dialect: Dialect) -> sa.Column[Any]:
    stored = _TYPES.get(pin.kind, NullType())
    info = {"pin": pin, "dialect": dialect}
    return sa.Column(pin.name, stored, key=field, nullable=pin.nullable, info=info)
