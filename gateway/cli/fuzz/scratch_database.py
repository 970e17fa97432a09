"""A SQLite file with a service's pinned tables, whose rows hold planted protected values."""

import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

from sqlalchemy import Column

from doorward.gateway.cli.fuzz.planted import NAME, NOTE, SAMPLES, canary
from doorward.gateway.policy import Policy
from doorward.gateway.policy.catalog.database import ColumnPin
from doorward.gateway.policy.catalog.database_rows import Database, DatabaseRow

_VALUES = SAMPLES | {
    "float": 1.0,
    "decimal": 1,
    "time": "03:04:05",
    "timestamp": "2030-01-02 03:04:05",
    "timestamptz": "2030-01-02 03:04:05",
    "json": "{}",
    "array": "[]",
    "binary": b"",
}
_TYPES = {"integer": "integer", "boolean": "boolean", "float": "real", "decimal": "numeric"}
_TEXT_KINDS = ("text", "char", "citext")


def create_database(file: Path, policy: Policy, database: Database, org_id: str) -> None:
    """A view becomes a table, since its SQL is not pinned."""
    with closing(sqlite3.connect(file)) as connection, connection:
        for row in database.rows.values():
            table = quoted(row.pin.name)
            parts = [
                f"{quoted(one.name)} {_TYPES.get(one.kind, 'text')}" for one in row.pin.columns
            ]
            if row.pin.key:
                parts.append(f"primary key ({', '.join(map(quoted, row.pin.key))})")
            connection.execute(f"create table {table} ({', '.join(parts)})")
            marks = ", ".join("?" for _ in row.pin.columns)
            insert = f"insert or ignore into {table} values ({marks})"  # noqa: S608 - it is quoted
            connection.executemany(insert, _rows(policy, row, org_id))


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def organisation_columns(policy: Policy, row: DatabaseRow) -> list[Column[Any]]:
    return policy.organisations.columns_of(row) if policy.organisations else []


def _rows(policy: Policy, row: DatabaseRow, org_id: str) -> list[list[object]]:
    """The first row matches the user's claims. The second has an SSN in each of its free texts."""
    naming_the_organisation = {column.name for column in organisation_columns(policy, row)}
    referring = {name for key in row.pin.foreign_keys for name in key.columns}
    first: list[object] = []
    second: list[object] = []
    for column in row.pin.columns:
        field_class = policy.fields.by_column.get(f"{row.name}.{row.columns[column.name].key}")
        value = _value(column)
        other = value
        if column.name in naming_the_organisation:
            value = other = org_id
        elif field_class and column.kind in _TEXT_KINDS:
            value = other = canary(field_class)
        elif column.name not in referring:
            other = _other_value(column, is_key=column.name in row.pin.key)
        first.append(value)
        second.append(other)
    return [first, second]


def _value(column: ColumnPin) -> object:
    return column.values[0] if column.values else _VALUES.get(column.kind, NAME)


def _other_value(column: ColumnPin, *, is_key: bool) -> object:
    if not is_key:
        return NOTE if column.kind in _TEXT_KINDS else _value(column)
    if column.kind == "integer":
        return 2
    return f"{str(_value(column))[:-1]}3"  # That is still a text, a date or a UUID.
