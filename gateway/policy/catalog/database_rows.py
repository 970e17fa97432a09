"""Makes row types of a pinned schema, which rules, cases and proofs read as they read a pack's."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, cast

import sqlalchemy as sa
from sqlalchemy.types import NullType, TypeEngine

from doorward.gateway.policy.catalog import database_names
from doorward.gateway.policy.catalog.database import (
    ColumnKind,
    ColumnPin,
    DatabasePin,
    Dialect,
    TablePin,
)
from doorward.gateway.policy.language.types import DECLARED_TYPE, Join, Type, column_type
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
    """The row type of a pinned table. A column's `name` is SQL's, and its `key` is policy's.

    Its `model` only names the type, and is not mapped.
    """

    pin: TablePin
    source: sa.Table
    fields: dict[str, Type]
    """What rules can read of it: its columns, then its relations."""
    views: list["DatabaseRow"] = field(default_factory=list, repr=False)
    """The pinned views that read it."""

    @property
    def table(self) -> sa.Table:
        return self.source

    @property
    def type(self) -> Type:
        return cast(Type, self.source.info[DECLARED_TYPE])

    @property
    def parents(self) -> dict[str, Type]:
        """The relations that follow its own foreign keys."""
        return {name: of for name, of in self.fields.items() if of.kind == "record"}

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
    rows = {name: _row(name, service, table, pin.dialect) for name, table in pin.tables.items()}
    for relation in database_names.relations(pin.tables):
        source = rows[relation.source]
        target = rows[relation.target]
        near = [source.columns[name] for name in relation.key.columns]
        far = [target.columns[name] for name in relation.key.target_columns]
        onward = Join(target.table, list(zip(near, far, strict=True)))
        back = Join(source.table, list(zip(far, near, strict=True)))
        is_optional = any(column.nullable for column in near)
        source.fields[relation.name] = replace(target.type, nullable=is_optional, joins=[onward])
        target.fields[relation.reverse_name] = Type("list", items=source.type, joins=[back])
    by_table = {(row.pin.schema_name, row.pin.name): row for row in rows.values()}
    for row in rows.values():
        for read in row.pin.sources:
            if read in by_table:
                by_table[read].views.append(row)
    return Database(service=service, pin=pin, rows=rows)


def _row(name: str, service: str, pin: TablePin, dialect: Dialect) -> DatabaseRow:
    names = database_names.field_names(pin)
    columns = [_column(column, names[column.name], dialect) for column in pin.columns]
    key = sa.PrimaryKeyConstraint(*(names[column] for column in pin.key))
    fields = {column.key: _type(column) for column in columns}
    info = {"service": service, DECLARED_TYPE: Type("record", name, fields=fields, is_row=True)}
    return DatabaseRow(
        model=type(name, (), {}),
        noun=database_names.noun_of(name),
        service=service,
        pin=pin,
        fields=fields,
        source=sa.Table(pin.name, sa.MetaData(), *columns, key, schema=pin.schema_name, info=info),
    )


def _type(column: sa.Column[Any]) -> Type:
    labels = column.info["pin"].values
    found = column_type(column)
    if labels and found.kind == "text":
        return replace(found, name=column.key, values=labels)
    return found


def _column(pin: ColumnPin, key: str, dialect: Dialect) -> sa.Column[Any]:
    stored = _TYPES.get(pin.kind, NullType())
    info = {"pin": pin, "dialect": dialect}
    default = sa.FetchedValue() if pin.has_default or pin.generated else None
    return sa.Column(
        pin.name, stored, key=key, nullable=pin.nullable, server_default=default, info=info
    )
