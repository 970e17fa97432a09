"""Carries a JSON value into a column, and back, with nothing rounded or cut on the way."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import date, datetime, time
from decimal import Decimal, InvalidOperation
from typing import Any

import sqlalchemy as sa
from sqlalchemy import ColumnElement, exc
from sqlalchemy.ext.asyncio import AsyncConnection
from sqlalchemy.types import NullType, UserDefinedType

from doorward.gateway.backends.database.writes import live_schema
from doorward.gateway.backends.database.writes.errors import (
    NOT_AS_PINNED,
    sqlstate_of,
)
from doorward.gateway.backends.database.writes.live_schema import LiveColumn
from doorward.gateway.infra.errors import Reason, Refusal
from doorward.gateway.policy.catalog.database import ColumnPin, TablePin

_SCALE = re.compile(r"\(\s*(?P<precision>\d+)\s*(?:,\s*(?P<scale>\d+)\s*)?\)")
_ISO_READERS: Mapping[str, Callable[[str], object]] = {
    "date": date.fromisoformat,
    "time": time.fromisoformat,
    "timestamp": datetime.fromisoformat,
    "timestamptz": datetime.fromisoformat,
}
_SQLITE_MOMENT = re.compile(
    r"(\d{4}-\d\d-\d\d)?((^|[T ])\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:\d\d)?)?"
)
_CONSTANT = re.compile(
    r"\(*(?:'(?P<text>(?:[^']|'')*)'|(?P<bare>-?\d+(?:\.\d+)?|true|false))\)*(?:::[\w .\"]+)?",
    re.IGNORECASE,
)
_FLAGS = {"true": True, "1": True, "false": False, "0": False}
_DEFAULT_READERS: Mapping[str, Callable[[str], object]] = {
    **dict.fromkeys(("text", "char", "citext", "enum"), str),
    "boolean": lambda text: _FLAGS[text.lower()],
    "integer": int,
    "float": float,
    "decimal": Decimal,
}
_FLOAT_DIGITS = 15
_BAD_VALUE = ("22", "23")  # Classes of SQLSTATE. A domain's check is of the second.


@dataclass(frozen=True, kw_only=True)
class ColumnValues:
    """The values of one column. PostgreSQL converts them itself, as it does for a literal."""

    pin: ColumnPin
    live: LiveColumn
    is_sqlite: bool

    def bound(self, value: Any) -> ColumnElement[Any]:
        """The value in SQL."""
        if self.is_sqlite:
            return _untyped(sa.literal(self._for_sqlite(value), NullType()))
        # A cast would cut a long text in silence. A record's field refuses it.
        document = sa.cast(sa.literal(json.dumps({"value": value}, default=str), sa.Text), _Named())
        field = sa.column("value", _Named(self.live.type))
        record = sa.func.pg_catalog.json_to_record(document).table_valued(field)
        return sa.select(record.render_derived(with_types=True).c.value).scalar_subquery()

    def unset(self) -> ColumnElement[Any]:
        """A NULL of its type, which a domain that forbids nulls would not let `bound` make."""
        if self.is_sqlite:
            return sa.null()
        return sa.select(self.bound(None)).where(sa.false()).scalar_subquery()

    def selected(self, column: ColumnElement[Any]) -> ColumnElement[Any]:
        """What to select for `loaded`."""
        if self.is_sqlite:
            return _untyped(column)
        return sa.cast(sa.func.pg_catalog.to_json(column), sa.Text)

    def loaded(self, selected: Any) -> Any:
        """JSON data, in which an exact numeric is a `Decimal`."""
        if isinstance(selected, bytes):
            return rf"\x{selected.hex()}"
        if selected is None or self.is_sqlite:
            is_flag = self.pin.kind == "boolean" and selected in (0, 1)
            return bool(selected) if is_flag else selected
        return json.loads(selected, parse_float=Decimal if self.pin.kind == "decimal" else float)

    async def as_stored(self, connection: AsyncConnection, value: Any) -> Any:
        """The value as the column would hold it. It is refused if that is another value."""
        try:
            self._check_form(value)
            stored = await self._converted(connection, value)
        except (ValueError, InvalidOperation):
            raise self._misfit() from None
        except exc.DBAPIError as error:
            if sqlstate_of(error).startswith(_BAD_VALUE):
                raise self._misfit() from None
            raise
        is_exact = self.pin.kind == "decimal" and value is not None
        if is_exact and Decimal(str(stored)) != Decimal(str(value)):
            raise self._misfit()
        return stored

    async def constant_default(self, connection: AsyncConnection) -> Any:
        """The column's default, or None if it has none or only an insert would compute it."""
        found = _CONSTANT.fullmatch(self.live.default or "")
        read = _DEFAULT_READERS.get(self.pin.kind)
        if found is None or read is None or self.pin.generated:
            return None
        try:
            value = read(found["bare"] or found["text"].replace("''", "'"))
        except (KeyError, ValueError, InvalidOperation):  # SQLite takes a default of any type.
            return None
        return await self._converted(connection, value)

    async def _converted(self, connection: AsyncConnection, value: Any) -> Any:
        return self.loaded(await connection.scalar(sa.select(self.selected(self.bound(value)))))

    def _check_form(self, value: Any) -> None:
        """Raises for what a database would take in a sense of its own, or would not check."""
        kind = self.pin.kind
        if value is None:
            return
        if kind in _ISO_READERS:
            moment = _ISO_READERS[kind](value)
            if self.is_sqlite and not _SQLITE_MOMENT.fullmatch(value):
                raise ValueError("SQLite would store it, and then not read it as a date or a time")
            if kind == "timestamp" and getattr(moment, "tzinfo", None) and not self.is_sqlite:
                raise ValueError("PostgreSQL would drop the offset")
        if kind != "decimal":
            return
        number = Decimal(str(value))
        if not number.is_finite():
            raise ValueError("not a number")
        if isinstance(value, float) and len(number.as_tuple().digits) > _FLOAT_DIGITS:
            raise ValueError("reading it as JSON may have rounded it")
        if self.is_sqlite and number and (limits := _SCALE.search(self.live.type)):
            scale = int(limits["scale"] or 0)
            is_too_large = number.adjusted() >= int(limits["precision"]) - scale
            if is_too_large or number != round(number, scale):
                raise ValueError("SQLite does not enforce a precision")

    def _for_sqlite(self, value: Any) -> Any:
        if value is None:
            return None
        match self.pin.kind:
            case "json" | "array":
                return json.dumps(value, ensure_ascii=False)
            case "binary":
                return bytes.fromhex(value.removeprefix(r"\x"))
            case "decimal":
                number = Decimal(str(value))
                is_integer = number.copy_abs() < 2**63 and number == int(number)
                return int(number) if is_integer else float(number)
        return value

    def _misfit(self) -> Refusal:
        message = f"{self.pin.name}: the value does not fit its type, {self.live.type}."
        if self.pin.kind in _ISO_READERS:
            message += (
                " Write it in ISO 8601, as 2027-02-28 or 2027-02-28 14:30:00, "
                "with an offset only if the type has a time zone."
            )
        elif self.pin.kind == "decimal":
            message += " It must need no rounding. Give a number of over 15 digits as text."
        return Refusal(Reason.INVALID, message)


async def of(connection: AsyncConnection, table: TablePin) -> dict[str, ColumnValues]:
    """Each pinned column, by its name in SQL."""
    live = await live_schema.columns_of(connection, table)
    if not live.keys() >= table.columns_by_name.keys():
        raise Refusal(Reason.SERVICE_REFUSED, f"{NOT_AS_PINNED}.")
    is_sqlite = connection.dialect.name == "sqlite"
    return {
        pin.name: ColumnValues(pin=pin, live=live[pin.name], is_sqlite=is_sqlite)
        for pin in table.columns
    }


class _Named(UserDefinedType[Any]):
    """A type by its name in SQL, whose values SQLAlchemy leaves alone."""

    cache_ok = True

    def __init__(self, name: str = "pg_catalog.json") -> None:
        self.name = name

    def get_col_spec(self, **_: Any) -> str:
        return self.name


def _untyped(expression: ColumnElement[Any]) -> ColumnElement[Any]:
    return sa.type_coerce(expression, _Named())
