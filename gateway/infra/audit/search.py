"""Searches, counts and exports one organisation's audit records."""

import csv
import io
import json
from collections.abc import AsyncIterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import Annotated

from pydantic import AwareDatetime, BaseModel, BeforeValidator, ConfigDict, Field
from sqlalchemy import ColumnElement, func, select

from doorward.gateway.infra.audit.entries import ENTRIES, Entry, entry
from doorward.gateway.infra.storage.database import Database
from doorward.gateway.infra.storage.tables import audit_logs
from doorward.tools import Id

_Word = Annotated[str, Field(max_length=200, pattern=r"^[ -~]*$")]
_Seq = Annotated[int, Field(ge=0, le=2**63 - 1)]
_PAGE = 100
_BUCKETS = 24


def _require_time_of_day(given: object) -> object:
    """Pydantic would read a bare 2026 as seconds since 1970."""
    if isinstance(given, str) and ":" not in given:
        raise ValueError("give a time such as 2026-01-31T09:00:00Z")
    return given


_Time = Annotated[AwareDatetime, BeforeValidator(_require_time_of_day)]


class Filter(BaseModel):
    model_config = ConfigDict(extra="forbid")

    action: _Word | None = None
    outcome: _Word | None = None
    actor: Annotated[str, Field(max_length=200, pattern=r"^[^\x00]*$")] | None = None
    """Any part of an address."""
    tool: _Word | None = None
    """The start of its name."""
    since: _Time | None = None
    until: _Time | None = None
    """The first moment that is left out."""
    before: _Seq | None = None
    """Only records with a lower `seq`, for the next page."""
    after: _Seq | None = None

    def conditions(self, org_id: Id) -> list[ColumnElement[bool]]:
        c = audit_logs.c
        found = [c.org_id == str(org_id)]
        if self.action:
            found.append(c.action == self.action)
        if self.outcome:
            found.append(c.outcome == self.outcome)
        if self.actor:
            found.append(c.actor.icontains(self.actor, autoescape=True))
        if self.tool:  # A tool's name is the first of a record's details.
            start = '{"tool":' + json.dumps(self.tool)[:-1]
            found.append(c.new_value.istartswith(start, autoescape=True))
        if self.since:
            found.append(c.at >= _storable(self.since))
        if self.until:
            found.append(c.at < _storable(self.until))
        if self.before is not None:
            found.append(c.seq < self.before)
        if self.after is not None:
            found.append(c.seq > self.after)
        return found


class Entries(BaseModel):
    items: list[Entry]
    """The newest first."""
    more: bool


class Bucket(BaseModel):
    start: datetime
    calls: int
    denied: int


async def page(
    database: Database, org_id: Id, wanted: Filter, *also: ColumnElement[bool]
) -> Entries:
    query = ENTRIES.where(*wanted.conditions(org_id), *also).order_by(audit_logs.c.seq.desc())
    async with database.read() as db:
        rows = (await db.execute(query.limit(_PAGE + 1))).all()
    return Entries(items=[entry(row) for row in rows[:_PAGE]], more=len(rows) > _PAGE)


async def denials(database: Database, org_id: Id, hours: int) -> list[Bucket]:
    """Count the calls and the denials of the last `hours`, in buckets of equal width."""
    c = audit_logs.c
    width = timedelta(hours=hours) / _BUCKETS
    now = datetime.now(UTC)
    end = now - (now - datetime.fromtimestamp(0, UTC)) % width + width
    starts = [end - width * n for n in range(_BUCKETS, 0, -1)]
    counts = (func.count().filter(c.at >= start, c.at < start + width) for start in starts)
    query = select(c.outcome, *counts).where(c.org_id == str(org_id), c.action == "tool.call")
    async with database.read() as db:
        rows = await db.execute(query.where(c.at >= starts[0]).group_by(c.outcome))
    by_outcome = {outcome: rest for outcome, *rest in rows}
    denied = by_outcome.get("denied", [0] * _BUCKETS)
    return [
        Bucket(start=start, calls=sum(row[n] for row in by_outcome.values()), denied=denied[n])
        for n, start in enumerate(starts)
    ]


async def every(
    database: Database, org_id: Id, wanted: Filter, *also: ColumnElement[bool]
) -> AsyncIterator[Entry]:
    """Yield every record that matches, the oldest first."""
    query = ENTRIES.where(*wanted.conditions(org_id), *also).order_by(audit_logs.c.seq)
    last = 0
    while True:
        async with database.read() as db:
            rows = (await db.execute(query.where(audit_logs.c.seq > last).limit(2000))).all()
        if not rows:
            return
        for row in rows:
            yield entry(row)
        last = rows[-1].seq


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


def _storable(moment: datetime) -> datetime:
    """Clamp a moment, since one near the calendar's ends may have no date in UTC."""
    return min(max(moment, datetime(1970, 1, 1, tzinfo=UTC)), datetime(9999, 1, 1, tzinfo=UTC))
