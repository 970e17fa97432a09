"""Finds the columns from which each column of a view is made, so that it can take their class."""

import logging
from collections.abc import Mapping
from functools import cache

from sqlglot import exp
from sqlglot.lineage import lineage
from sqlglot.schema import MappingSchema

from doorward.gateway.backends.database.schema.found import FoundSchema
from doorward.gateway.policy.catalog.database import Dialect, TablePin

logging.getLogger("sqlglot").disabled = True  # Its warnings quote SQL, which may hold values.

_Place = tuple[str, str]
_Column = tuple[str, str, str]


def with_origins(found: FoundSchema) -> list[TablePin]:
    """An origin may be any number of views away, since a view between may not be pinned."""
    tables = {(table.schema_name, table.name): table for table in found.tables}

    @cache
    def origins(place: _Place) -> Mapping[str, set[_Column]]:
        if place not in found.definitions:
            return {}
        direct = _direct_origins(tables[place], found.definitions[place], tables, found.dialect)
        return {
            name: read.union(
                *(origins(one[:2]).get(one[2], ()) for one in read if one[:2] != place)
            )
            for name, read in direct.items()
        }

    def traced(place: _Place, table: TablePin) -> TablePin:
        columns = tuple(
            one.model_copy(update={"origins": tuple(sorted(origins(place)[one.name]))})
            for one in table.columns
        )
        return table.model_copy(update={"columns": columns})

    return [traced(place, table) if table.is_view else table for place, table in tables.items()]


def _direct_origins(
    view: TablePin, sql: str, tables: Mapping[_Place, TablePin], dialect: Dialect
) -> dict[str, set[_Column]]:
    """Maps each column of a view to the columns that it reads.

    If the SQL cannot be followed, any column may hold any that the view could read.
    """
    try:
        by_position = _follow(sql, tables, dialect)
        return {one.name: read for one, read in zip(view.columns, by_position, strict=True)}
    except Exception:  # noqa: BLE001 - sqlglot can raise anything
        read = {
            (*place, one.name) for place in tables.keys() & view.sources
            for one in tables[place].columns
        }  # fmt: skip
        return {one.name: read for one in view.columns}


def _follow(sql: str, tables: Mapping[_Place, TablePin], dialect: Dialect) -> list[set[_Column]]:
    """The origins of each output, in order. Names are compared in lower case."""
    spoken = "postgres" if dialect == "postgresql" else dialect
    parsed: exp.Expr = exp.maybe_parse(sql, dialect=spoken)
    query = parsed.expression if isinstance(parsed, exp.Create) else parsed
    for name in query.find_all(exp.Identifier):
        name.set("this", name.name.lower())
    named = {table.name for table in query.find_all(exp.Table)}
    known: dict[str, dict[str, dict[str, str]]] = {}
    spelt: dict[_Column, set[_Column]] = {}
    for (schema, table), pin in tables.items():
        if table.lower() not in named:
            continue
        for column in pin.columns:
            lowered = (schema.lower(), table.lower(), column.name.lower())
            known.setdefault(lowered[0], {}).setdefault(lowered[1], {})[lowered[2]] = "unknown"
            spelt.setdefault(lowered, set()).add((schema, table, column.name))
    mapping = MappingSchema(dict(known), dialect=spoken, normalize=False)
    outputs = lineage(None, query, schema=mapping, dialect=spoken, validate_qualify_columns=True)
    found = []
    for output in outputs.values():
        read: set[_Column] = set()
        for node in output.walk():
            if node.expression.find(exp.TableColumn, exp.Placeholder):
                raise LookupError("It reads a whole row, or a name that is not known.")
            # A function in FROM is a table with no name, which `spelt` does not have.
            if isinstance(source := node.expression, exp.Table):
                column_name = exp.to_column(node.name, dialect=spoken).name
                read |= spelt[source.db or "main", source.name, column_name]
        found.append(read)
    return found
