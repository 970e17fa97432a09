"""A column of a user's own database, as SQL that compares as its value does in a rule.

Such a column may ignore letter case or trailing blanks, and on SQLite it may hold a value of any
type in any spelling. Nothing here raises, whatever a row holds: an error would reveal the row.
"""

import re
from collections.abc import Callable, Mapping
from datetime import UTC, datetime, time
from typing import Any, Protocol

import sqlalchemy as sa
from sqlalchemy import ColumnElement

from doorward.gateway.policy.language import sql_arithmetic

Value = ColumnElement[Any]


class ColumnPin(Protocol):
    """What this module reads of a pinned column. The catalog builds on the language."""

    kind: str
    type: str
    collation: str | None


def pin_of(declared: sa.Column[Any] | None) -> ColumnPin | None:
    """A pack's column has none."""
    return None if declared is None else declared.info.get("pin")


def comparable(column: Value, declared: sa.Column[Any]) -> Value:
    """`column` is `declared`, in an alias of its table."""
    pin = pin_of(declared)
    if pin is None:
        return column
    if declared.info["dialect"] == "sqlite":
        return _on_sqlite(column, pin)
    if pin.kind in ("char", "citext", "enum"):
        column = sa.cast(column, sa.Text)
    if pin.collation:
        return column.collate("C")
    if pin.kind == "timestamp":
        return sa.func.timezone("UTC", column, type_=sa.DateTime(timezone=True))
    if pin.type.lower() in ("real", "float4"):
        # A direct cast would make 0.1 into 0.10000000149.
        return sa.cast(sa.cast(column, sa.Text), sa.Double)
    return column


def _on_sqlite(column: Value, pin: ColumnPin) -> Value:
    if pin.kind in _SPELLINGS:
        return sa.func.doorward_stored(pin.kind, column, type_=column.type)
    if pin.kind == "uuid":
        return sa.func.lower(sa.func.replace(column, "-", ""), type_=column.type)
    if isinstance(column.type, sa.String):
        return column.collate("BINARY")
    return column


def well_typed(column: Value, declared: sa.Column[Any]) -> list[ColumnElement[bool]]:
    """The conditions under which a value that is not NULL is of its column's type."""
    pin = pin_of(declared)
    if pin is None:
        return []
    is_number = pin.kind in ("float", "decimal")
    if declared.info["dialect"] == "postgresql":
        return [column != sa.literal_column("'NaN'")] if is_number else []
    if pin.kind in _SPELLINGS:
        return [_on_sqlite(column, pin).is_not(None)]
    if pin.kind == "boolean":
        return [sa.type_coerce(column, sa.Integer).in_([0, 1])]
    storage = sa.func.typeof(column)
    if is_number:
        return [storage.in_(["integer", "real"])]
    return [storage == ("integer" if pin.kind == "integer" else "text")]


def has_looser_index(declared: sa.Column[Any] | None) -> bool:
    """Whether the column's index serves its own `=`, which also finds texts that differ."""
    pin = pin_of(declared)
    if pin is None:
        return False
    return pin.kind == "char" or (pin.kind == "text" and pin.collation is not None)


def install_on_sqlite(connection: Any) -> None:
    """Gives a connection to a user's file the functions that rules call."""
    sql_arithmetic.install_on_sqlite(connection)
    connection.create_function("doorward_stored", 2, _stored, deterministic=True)
    connection.create_function("regexp", 2, _matches, deterministic=True)


def _instant(text: str) -> str:
    instant = datetime.fromisoformat(text)
    if instant.tzinfo:
        instant = instant.astimezone(UTC).replace(tzinfo=None)
    return instant.isoformat(" ", "microseconds")


_SPELLINGS: Mapping[str, Callable[[str], str]] = {
    "date": lambda text: datetime.fromisoformat(text).date().isoformat(),
    "time": lambda text: time.fromisoformat(text).isoformat("microseconds"),
    "timestamp": _instant,
    "timestamptz": _instant,
}
"""From any spelling of ISO 8601 to the one in which SQLAlchemy binds a value, which sorts."""


def _stored(kind: str, value: Any) -> str | None:
    try:
        return _SPELLINGS[kind](value)
    except (TypeError, ValueError, OverflowError):
        return None


def _matches(pattern: str, text: Any) -> bool | None:
    return bool(re.search(pattern, text)) if isinstance(text, str) else None
