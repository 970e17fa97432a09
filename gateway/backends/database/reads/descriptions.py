"""What `describe_tables` says. A table that the caller cannot reach is not named anywhere."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy.dialects.postgresql.base import RESERVED_WORDS

from doorward.gateway.backends.database.sql.catalog import Catalog, CatalogTable
from doorward.gateway.policy.catalog.database import ColumnPin, DatabasePin
from doorward.gateway.policy.catalog.database_tool import TableDescriptions

_MOST_COLUMNS = 1000
"""Tables with more columns than this in all are only named."""
_MOST_WORDS = 50
_MOST_LABELS = 30
_DEFAULT_SCHEMAS = ("public", "main")
_ONLY_NAMED = "There are too many to describe. Call again with `search`: table names, or words."
_PROTECTED = "A protected column can only be selected bare, and is masked."


def describe(catalog: Catalog, pin: DatabasePin, search: str | None) -> TableDescriptions:
    names = {(table.schema, table.name): _sql_name(table, pin) for table in catalog.tables}
    found = _matching(catalog.tables, search or "")
    if len(found) > 1 and sum(len(table.columns) for table in found) > _MOST_COLUMNS:
        listed = [names[table.schema, table.name] for table in found]
        return TableDescriptions(dialect=pin.dialect, tables=[], names=listed, note=_ONLY_NAMED)
    tables = [_described(table, pin, names) for table in found]
    note = _PROTECTED if any("protected" in table for table in tables) else None
    return TableDescriptions(dialect=pin.dialect, tables=tables, note=note)


def _matching(tables: Sequence[CatalogTable], search: str) -> list[CatalogTable]:
    """Each word finds the table of that name, or else those with it in a name or in a column."""
    words = search.casefold().replace('"', "").replace(",", " ").split()[:_MOST_WORDS]
    if not words:
        return list(tables)
    full_names = [(f"{table.schema}.{table.name}".casefold(), table) for table in tables]
    found: dict[str, CatalogTable] = {}
    for word in words:
        matches = (
            [table for name, table in full_names if word in (name, table.name.casefold())]
            or [table for name, table in full_names if word in name]
            or [table for table in tables if any(word in c.name.casefold() for c in table.columns)]
        )
        found |= {table.row_type: table for table in matches}
    return list(found.values())


def _described(
    table: CatalogTable, pin: DatabasePin, names: Mapping[tuple[str | None, str], str]
) -> dict[str, Any]:
    pinned = pin.tables[table.row_type]
    references = [
        f"({_listed(key.columns, pin)}) -> {target}({_listed(key.target_columns, pin)})"
        for key in pinned.foreign_keys
        if (target := names.get((key.target_schema, key.target_table)))
    ]
    described = {
        "name": names[table.schema, table.name],
        "is_view": pinned.is_view,
        "columns": [_column(pinned.columns_by_name[one.name], pin) for one in table.columns],
        "key": list(pinned.key),
        "references": references,
        "protected": [column.name for column in table.columns if column.is_protected],
    }
    return {key: value for key, value in described.items() if value}


def _column(column: ColumnPin, pin: DatabasePin) -> str:
    text = f"{_quoted(column.name, pin)} {column.type}".strip()
    if 0 < len(column.values) <= _MOST_LABELS:
        text += f" ({' | '.join(column.values)})"
    return text


def _sql_name(table: CatalogTable, pin: DatabasePin) -> str:
    pinned = pin.tables[table.row_type]
    name = _quoted(pinned.name, pin)
    if pinned.schema_name in _DEFAULT_SCHEMAS:
        return name
    return f"{_quoted(pinned.schema_name, pin)}.{name}"


def _listed(names: Sequence[str], pin: DatabasePin) -> str:
    return ", ".join(_quoted(name, pin) for name in names)


def _quoted(name: str, pin: DatabasePin) -> str:
    """The name as a query must write it."""
    spelt = name.lower() if pin.dialect == "sqlite" else name
    if re.fullmatch(r"[a-z_][a-z0-9_]*", spelt) and spelt not in RESERVED_WORDS:
        return name
    return '"' + name.replace('"', '""') + '"'
