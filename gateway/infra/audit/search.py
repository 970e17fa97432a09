"""Searches, counts and exports one organisation's audit records."""

import csv
import io
import json
from collections.abc import AsyncIterator, Sequence
from datetime import UTC, datetime
from typing import Any

from pydantic import BaseModel
from sqlalchemy import Row, func, select

from doorward.gateway.infra.audit import index
from doorward.gateway.infra.audit.entries import ENTRIES, Entry, entry
from doorward.gateway.infra.audit.filters import Filter, is_address
from doorward.gateway.infra.storage.audit_index_tables import periods, series
from doorward.gateway.infra.storage.database import Database
from doorward.gateway.infra.storage.tables import audit_logs
from doorward.tools import Id

_PAGE = 100
_EXPORT_PAGE = 500
_BUCKETS = 24
_CHOICES = 10
_SHARED_DETAILS = ("worker", "before")
"""The other details of the gateway's own records may count or quote any organisation's data."""


class Entries(BaseModel):
    items: list[Entry]
    """The newest first."""
    more: bool


class Bucket(BaseModel):
    start: datetime
    calls: int
    denied: int


async def page(database: Database, org_id: Id, wanted: Filter, *also: index.Narrowing) -> Entries:
    search = _search(str(org_id), wanted, also, newest_first=True)
    span = await _span(database, str(org_id), wanted)
    async with database.read() as db:
        rows = await search.take(db, span, _PAGE + 1)
    return Entries(items=[_shown(row) for row in rows[:_PAGE]], more=len(rows) > _PAGE)


async def one(database: Database, org_id: Id, seq: int) -> Entry | None:
    """The record, if the organisation's list has it."""
    query = ENTRIES.where(audit_logs.c.seq == seq, *Filter().on_records(str(org_id)))
    async with database.read() as db:
        row = (await db.execute(query)).first()
    return _shown(row) if row else None


async def every(
    database: Database, org_id: Id, wanted: Filter, *also: index.Narrowing
) -> AsyncIterator[Entry]:
    """Yields every record that matches, the oldest first. No connection is held between pages."""
    search = _search(str(org_id), wanted, also, newest_first=False)
    span = await _span(database, str(org_id), wanted)
    while True:
        async with database.read() as db:
            rows = await search.take(db, span, _EXPORT_PAGE)
        for row in rows:
            yield _shown(row)
        if len(rows) < _EXPORT_PAGE:
            return
        span = span.within(rows[-1].seq + 1, span.last)


async def actors(database: Database, org_id: Id, part: str) -> list[str]:
    """Some addresses in the organisation's records that contain this text."""
    c = series.c
    contains = c.actor.contains(part.strip().lower(), autoescape=True)
    query = select(c.actor).where(c.org_id == str(org_id), c.actor != "", contains)
    async with database.read() as db:
        return list(await db.scalars(query.distinct().order_by(c.actor).limit(_CHOICES)))


async def denials(database: Database, org_id: Id, hours: int, actor: str | None) -> list[Bucket]:
    """Counts the calls and the denials of the last `hours`, in buckets of equal width."""
    width = hours * 3600 // _BUCKETS
    now = int(datetime.now(UTC).timestamp())
    first = now - now % width - width * (_BUCKETS - 1)
    seconds = index.SHORT_PERIOD if width % index.LONG_PERIOD else index.LONG_PERIOD
    c = periods.c
    query = (
        select(((c.start - first) // width).label("bucket"), func.sum(c.calls), func.sum(c.denied))
        .where(c.org_id == str(org_id), c.seconds == seconds, c.start >= first)
        .where(is_address(c.actor, actor) if actor else c.actor == "")
        .group_by("bucket")
    )
    async with database.read() as db:
        counts = {number: (calls, denied) for number, calls, denied in await db.execute(query)}
    buckets = []
    for number in range(_BUCKETS):
        calls, denied = counts.get(number, (0, 0))
        start = datetime.fromtimestamp(first + number * width, UTC)
        buckets.append(Bucket(start=start, calls=calls, denied=denied))
    return buckets


def _search(
    org_id: str, wanted: Filter, also: Sequence[index.Narrowing], *, newest_first: bool
) -> index.Search:
    return index.Search(
        conditions=wanted.on_records(org_id),
        series=wanted.on_series(org_id),
        narrowings=also,
        newest_first=newest_first,
    )


async def _span(database: Database, org_id: str, wanted: Filter) -> index.Span:
    async with database.read() as db:
        span = await index.span_of(db, org_id, wanted.since, wanted.until)
    if wanted.before is not None:
        span = span.within(span.first, wanted.before - 1)
    if wanted.after is not None:
        span = span.within(min(wanted.after, span.last) + 1, span.last)
    return span


def _shown(row: Row[*tuple[Any, ...]]) -> Entry:
    found = entry(row)
    if row.org_id is None:
        details = found.details
        found.details = {name: details[name] for name in _SHARED_DETAILS if name in details}
    return found


async def export(entries: AsyncIterator[Entry], *, as_csv: bool) -> AsyncIterator[str]:
    if as_csv:
        yield "\ufeff" + csv_line(list(Entry.model_fields))
    async for record in entries:
        if as_csv:
            cells = record.model_dump(mode="json") | {"details": json.dumps(record.details)}
            yield csv_line(list(cells.values()))
        else:
            yield record.model_dump_json() + "\n"


def csv_line(cells: Sequence[object]) -> str:
    line = io.StringIO()
    csv.writer(line).writerow(_csv_cell(cell) for cell in cells)
    return line.getvalue()


def _csv_cell(value: object) -> str:
    """An apostrophe keeps a spreadsheet from running a cell that starts as a formula does."""
    text = "" if value is None else str(value)
    if text.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{text}"
    return text
