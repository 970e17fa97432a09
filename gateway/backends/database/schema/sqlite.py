"""Reads a SQLite schema by its pragmas. SQLAlchemy's inspector drops a column's declared type."""

import re
from collections.abc import Iterator, Mapping
from itertools import groupby
from typing import Any

from sqlalchemy import Connection, Row, exc

from doorward.gateway.backends.database.schema.found import FoundSchema, digest
from doorward.gateway.policy.catalog.database import ColumnKind, ColumnPin, ForeignKeyPin, TablePin

_SCHEMA = "main"
_TABLES = r"""
select list.name, list.type, list.wr as has_no_rowid, stored.sql
from pragma_table_list list
    join sqlite_schema stored on stored.name = list.name and stored.type in ('table', 'view')
where list.schema = 'main' and list.name not like 'sqlite\_%' escape '\'
order by list.name
"""
_COLUMNS = 'select name, type, "notnull", dflt_value, pk, hidden from pragma_table_xinfo(?)'
_REFERENCES = 'select id, "table", "from", "to" from pragma_foreign_key_list(?) order by id, seq'
_UNSUPPORTED = {"virtual": "it is a virtual table", "shadow": "it holds a virtual table's data"}
_KINDS: Mapping[str, ColumnKind] = {
    "int": "integer",
    "char|clob|text|string|uuid|guid": "text",
    "blob|binary": "binary",
    "real|floa|doub": "float",
    "bool": "boolean",
    "datetime|timestamp": "timestamp",
    "date": "date",
    "time": "time",
    "json": "json",
    "num|dec|money": "decimal",
}
"""By a pattern in the declared type. The first four are in the order of SQLite's affinities."""
_SPELLINGS = """
select count(*) from (
    select {column} from {table} where 0
    union select 'a' union select 'A' union select 'a ' union select 'a  '
)
"""
_COLLATIONS = {4: None, 3: "NOCASE", 2: "RTRIM"}
"""By how many of those four texts a column tells apart. No pragma gives its collation."""
_Row = Row[*tuple[Any, ...]]


def read_sqlite(connection: Connection) -> FoundSchema:
    found = FoundSchema("sqlite")
    tables = {}
    for table in connection.exec_driver_sql(_TABLES).all():
        name = f"{_SCHEMA}.{table.name}"
        if table.type in _UNSUPPORTED:
            found.unsupported[name] = _UNSUPPORTED[table.type]
            continue
        try:
            tables[_folded(table.name)] = _table(connection, table)
            if table.type == "view":
                found.definitions[_SCHEMA, table.name] = table.sql
        except exc.OperationalError as error:
            found.unsupported[name] = f"SQLite cannot read it ({error.orig})"
    for pin in tables.values():
        foreign_keys = tuple(_foreign_keys(connection, pin, tables))
        found.tables.append(pin.model_copy(update={"foreign_keys": foreign_keys}))
    return found


def _table(connection: Connection, table: _Row) -> TablePin:
    columns = connection.exec_driver_sql(_COLUMNS, (table.name,)).all()
    key = sorted((column for column in columns if column.pk), key=lambda column: column.pk)
    has_rowid_key = len(key) == 1 and key[0].type.lower() == "integer" and not table.has_no_rowid
    is_view = table.type == "view"
    return TablePin(
        schema=_SCHEMA,
        name=table.name,
        is_view=is_view,
        definition=digest(table.sql) if is_view else None,
        sources=_view_sources(connection, table.name) if is_view else (),
        columns=tuple(
            _column(column, _collation(connection, table, column), has_rowid_key=has_rowid_key)
            for column in columns
            if column.name
        ),
        key=tuple(column.name for column in key),
    )


def _view_sources(connection: Connection, view: str) -> tuple[tuple[str, str], ...]:
    """The tables that SQLite would open, or an index of which it would, to read a view."""
    quoted = connection.dialect.identifier_preparer.quote_identifier
    program = connection.exec_driver_sql(f"explain select * from {quoted(view)}")  # noqa: S608
    pages = {step.p2 for step in program if step.opcode in ("OpenRead", "ReopenIdx")}
    stored = connection.exec_driver_sql("select rootpage, tbl_name from sqlite_schema")
    return tuple(sorted({(_SCHEMA, name) for page, name in stored if page in pages}))


def _column(column: _Row, collation: str | None, *, has_rowid_key: bool) -> ColumnPin:
    is_rowid = has_rowid_key and column.pk > 0
    kinds = (kind for pattern, kind in _KINDS.items() if re.search(pattern, column.type.lower()))
    return ColumnPin(
        name=column.name,
        type=column.type,
        kind=next(kinds, "other"),
        nullable=not (column.notnull or is_rowid),
        collation=collation,
        has_default=is_rowid or column.dflt_value is not None,
        generated=column.hidden > 0,
    )


def _collation(connection: Connection, table: _Row, column: _Row) -> str | None:
    if table.type == "table" and "collate" not in table.sql.lower():
        return None
    quoted = connection.dialect.identifier_preparer.quote_identifier
    probe = _SPELLINGS.format(column=quoted(column.name), table=quoted(table.name))
    return _COLLATIONS[connection.exec_driver_sql(probe).scalar_one()]


def _foreign_keys(
    connection: Connection, table: TablePin, tables: Mapping[bytes, TablePin]
) -> Iterator[ForeignKeyPin]:
    """A reference may spell a name in any letter case, and may leave the target's key implicit."""
    rows = connection.exec_driver_sql(_REFERENCES, (table.name,)).all()
    for _, group in groupby(rows, key=lambda row: row.id):
        _, target_names, near, far = zip(*group, strict=True)
        target = tables.get(_folded(target_names[0]))
        if target is None:
            continue
        spellings = {_folded(name): name for name in target.columns_by_name}
        target_columns = target.key
        if None not in far:
            target_columns = tuple(spellings.get(_folded(name), name) for name in far)
        if len(target_columns) == len(near):
            yield ForeignKeyPin(
                columns=near,
                target_schema=_SCHEMA,
                target_table=target.name,
                target_columns=target_columns,
            )


def _folded(name: str) -> bytes:
    """SQLite ignores the case of ASCII letters only."""
    return name.encode().lower()
