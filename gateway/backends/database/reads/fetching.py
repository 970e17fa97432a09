"""Runs a rewritten query within its limits, and gives each value in an exact form for JSON.

A number that a JSON reader would round becomes a `Decimal`, which is sent as text.
"""

import asyncio
import json
import math
import sqlite3
from collections.abc import Collection, Iterable, Mapping
from contextlib import closing
from decimal import Decimal
from functools import partial
from typing import Any, NamedTuple

from pydantic_core import from_json

from doorward.gateway.backends.database import sqlite_connection
from doorward.gateway.backends.database.reads import errors
from doorward.gateway.backends.database.rewriting.rewrite import Rewritten
from doorward.gateway.infra.errors import Reason, Refusal
from doorward.gateway.infra.offload import offload
from doorward.gateway.policy.catalog.database import DatabasePin, TablePin
from doorward.gateway.policy.files.limits import QueryLimits

_GRACE_SECONDS = 1
"""After this much more than the time limit, the gateway stops waiting for the database."""
_LARGEST_EXACT = 2**53 - 1
_SQLITE_LENGTH_FACTOR = 4
"""SQLite may work on a value this many times the size of a whole result."""
_CELL_BYTES = 8
_FORBIDDEN_FUNCTIONS = ("load_extension", "fts3_tokenizer")
_TABLE_FUNCTIONS = ("json_each", "json_tree")
# PostgreSQL writes each row as JSON, exactly and for every type. It sends no row past the limit.
_AS_JSON = """\
SELECT CASE WHEN sum(octet_length(line)) OVER (ROWS UNBOUNDED PRECEDING) <= {bytes} THEN line END
FROM (SELECT row_to_json(result.*)::text AS line FROM ({query}
) AS result ({columns}) LIMIT {rows}) AS lines"""


class Fetched(NamedTuple):
    rows: list[list[Any]]
    truncated: bool


async def fetch(driver: Any, query: Rewritten, pin: DatabasePin, limits: QueryLimits) -> Fetched:
    """`driver` is in a read-only transaction. If this is cancelled, so is the statement."""
    try:
        async with asyncio.timeout(limits.seconds + _GRACE_SECONDS):
            if pin.dialect == "postgresql":
                fetched = await _from_postgresql(driver, query, limits)
            else:
                work = partial(_from_sqlite, query, pin, limits)
                fetched = await sqlite_connection.run(driver, work)
    except TimeoutError:
        raise errors.too_slow(limits) from None
    except sqlite3.Error as error:
        raise errors.from_sqlite(error, limits) from None
    if fetched.truncated and not fetched.rows:
        raise errors.too_large(limits)
    return fetched


async def _from_postgresql(driver: Any, query: Rewritten, limits: QueryLimits) -> Fetched:
    columns = ", ".join(f"c{index}" for index in range(len(query.checked.outputs)))
    text = _AS_JSON.format(
        query=query.text, columns=columns, rows=limits.rows + 1, bytes=limits.bytes
    )
    try:
        records = await driver.fetch(text, *query.values)
    except Exception as error:  # noqa: BLE001 - the driver's errors share no base
        raise errors.from_postgresql(error, limits) from None
    lines = [line for (line,) in records[: limits.rows] if line is not None]
    rows = await offload(partial(_parsed, lines), lines)
    return Fetched(rows=rows, truncated=len(rows) < len(records))


def _parsed(lines: Iterable[str]) -> list[list[Any]]:
    decoder = json.JSONDecoder(parse_int=_integer, parse_float=_fraction)
    rows = []
    for line in lines:
        try:
            from_json(line)  # It refuses what could not be masked and sent.
        except ValueError:
            message = "A value is nested too deeply, or is not valid as JSON. Cast it to text."
            raise Refusal(Reason.INVALID, message) from None
        rows.append(list(decoder.decode(line).values()))
    return rows


def _integer(written: str | int) -> int | Decimal:
    exact = Decimal(written)
    return int(exact) if exact.copy_abs() <= _LARGEST_EXACT else exact


def _fraction(written: str) -> float | Decimal:
    exact = Decimal(written)
    nearest = float(written)
    return nearest if Decimal(repr(nearest)) == exact else exact


def _from_sqlite(
    query: Rewritten, pin: DatabasePin, limits: QueryLimits, connection: sqlite3.Connection
) -> Fetched:
    listed = connection.execute("SELECT name FROM main.sqlite_master WHERE type = 'view'")
    tables = {table.name: table for table in pin.tables.values()}
    views = {name for (name,) in listed}
    for name in _TABLE_FUNCTIONS:  # The first use of one would ask to change the schema.
        connection.execute(f"SELECT 1 FROM {name}('[]')")  # noqa: S608
    longest = limits.bytes * _SQLITE_LENGTH_FACTOR
    usual = connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, longest)
    connection.set_authorizer(partial(_authorize, tables, views))
    try:
        with closing(connection.execute(query.text, query.values)) as cursor:
            return _within_limits(cursor, limits)
    finally:
        connection.set_authorizer(None)
        connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, usual)


def _authorize(
    tables: Mapping[str, TablePin],
    views: Collection[str],
    action: int,
    table: str | None,
    name: str | None,
    _schema: str | None,
    within: str | None,
) -> int:
    """The second line behind the checker: only pinned columns are read, and what views read."""
    if action == sqlite3.SQLITE_READ and table is not None:
        if name:
            is_pinned = table in tables and name in tables[table].columns_by_name
            is_allowed = is_pinned or within in views
        else:  # It only counts rows, which may be those of a table behind a view.
            is_allowed = not table.lower().startswith(("sqlite_", "pragma_"))
        is_allowed |= table in _TABLE_FUNCTIONS
    elif action == sqlite3.SQLITE_FUNCTION:
        is_allowed = name not in _FORBIDDEN_FUNCTIONS
    else:
        is_allowed = action in (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_RECURSIVE)
    return sqlite3.SQLITE_OK if is_allowed else sqlite3.SQLITE_DENY


def _within_limits(records: Iterable[tuple[Any, ...]], limits: QueryLimits) -> Fetched:
    rows: list[list[Any]] = []
    room = limits.bytes
    for record in records:
        row = [_sqlite_value(value) for value in record]
        room -= sum(len(str(value).encode()) + _CELL_BYTES for value in row)
        if room < 0 or len(rows) == limits.rows:
            return Fetched(rows=rows, truncated=True)
        rows.append(row)
    return Fetched(rows=rows, truncated=False)


def _sqlite_value(value: Any) -> Any:
    """Bytes and infinities are written as PostgreSQL writes them."""
    if isinstance(value, bytes):
        return f"\\x{value.hex()}"
    if isinstance(value, float) and math.isinf(value):
        return "Infinity" if value > 0 else "-Infinity"
    return _integer(value) if isinstance(value, int) else value
