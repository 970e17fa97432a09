"""Binds values to a statement that is partly SQLAlchemy's and partly the checker's."""

from collections.abc import Mapping
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any
from uuid import UUID

import sqlalchemy as sa
from sqlalchemy.dialects import sqlite
from sqlalchemy.dialects.postgresql import asyncpg
from sqlalchemy.sql.compiler import SQLCompiler
from sqlglot import exp

from doorward.gateway.backends.database.rewriting.fence import Columns
from doorward.gateway.policy.catalog.database import ColumnPin, Dialect
from doorward.gateway.policy.language.numbers import exact

Values = tuple[Any, ...] | dict[str, Any]
"""asyncpg takes them by position, and sqlite3 by name."""

_SEPARATOR = "\0"
"""No name in a database can hold it."""
_CASTS: Mapping[type, str] = {
    bool: "boolean",
    float: "numeric",
    Decimal: "numeric",
    datetime: "timestamptz",
    date: "date",
    UUID: "uuid",
}


class Fragments:
    """Pieces of one statement, compiled together so that they share their parameters.

    The caller's text is put around them afterwards, so SQLAlchemy never reads a parameter into it.
    """

    def __init__(self, fragments: Mapping[str, sa.ClauseElement], dialect: Dialect) -> None:
        self._names = list(fragments)
        driver: sa.Dialect = sqlite.dialect(paramstyle="named")
        if dialect == "postgresql":
            driver = asyncpg.dialect()  # type: ignore[no-untyped-call]
        self._compiled: Any = _Joined(fragments).compile(dialect=driver)

    def bound(self, values: Mapping[str, Any]) -> tuple[dict[str, str], Values]:
        """The text of each fragment, in which a list has a parameter for each of its items."""
        state = self._compiled.construct_expanded_state(values)
        processors = {**self._compiled._bind_processors, **state.processors}
        stored = {
            name: processors[name](value) if name in processors else value
            for name, value in state.parameters.items()
        }
        texts = dict(zip(self._names, state.statement.split(_SEPARATOR), strict=False))
        if state.positiontup is None:
            return texts, stored
        return texts, tuple(stored[name] for name in state.positiontup)


class _Joined(sa.ClauseElement):
    def __init__(self, fragments: Mapping[str, sa.ClauseElement]) -> None:
        self._fragments = fragments

    def _compiler_dispatch(self, visitor: SQLCompiler, **options: Any) -> str:
        return _SEPARATOR.join(visitor.process(one, **options) for one in self._fragments.values())


def columns_beside_parameters(query: exp.Expr, columns: Columns) -> dict[str, ColumnPin | None]:
    """Each `:name` of a query, with a column that it is compared to, if there is one."""
    found: dict[str, ColumnPin | None] = {}
    for parameter in query.find_all(exp.Placeholder):
        found.setdefault(parameter.name, None)
        if isinstance(parameter.parent, exp.Predicate):
            for other in parameter.parent.iter_expressions():
                if isinstance(other, exp.Column) and (other.table, other.name) in columns:
                    found[parameter.name] = columns[other.table, other.name]
    return found


def cast_for(value: object, beside: ColumnPin | None) -> str:
    """The type that PostgreSQL would give the value as a literal, beside this column if any."""
    if type(value) is int:
        if abs(value) < 2**31:
            return "integer"
        return "bigint" if abs(value) < 2**63 else "numeric"
    if beside and isinstance(value, str) and beside.kind in ("enum", "uuid", "char"):
        return "bpchar" if beside.kind == "char" else beside.type
    return next((cast for kind, cast in _CASTS.items() if isinstance(value, kind)), "text")


def driver_value(value: Any, dialect: Dialect) -> Any:
    """SQLite gets a date, an instant or a UUID as the text that most programs store."""
    if dialect == "postgresql":
        return exact(value) if isinstance(value, float) else value
    if isinstance(value, datetime) and value.tzinfo:
        value = value.astimezone(UTC).replace(tzinfo=None)
    if isinstance(value, Decimal) or (isinstance(value, int) and abs(value) >= 2**63):
        return float(value)
    return str(value) if isinstance(value, date | UUID) else value
