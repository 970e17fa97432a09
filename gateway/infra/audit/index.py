"""Finds records at a cost that does not grow with the trail.

A series is the records that share an organisation, an actor, a topic, an action and an outcome.
A search picks the series that match, and merges their ends. Periods turn times into positions.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Row, Select, and_, func, select, union_all
from sqlalchemy.ext.asyncio import AsyncConnection

from doorward.gateway.infra.audit.entries import ENTRIES
from doorward.gateway.infra.storage.audit_index_tables import members, periods, series
from doorward.gateway.infra.storage.tables import audit_logs

SHORT_PERIOD = 150
LONG_PERIOD = 3600
_WIDENING = 8
NEAR = 3000
"""How many records are simply read first. A broad search ends there, however many series it has."""


@dataclass(frozen=True)
class Span:
    """The positions from `first` to `last`, both included."""

    first: int
    last: int

    def holds(self, seq: ColumnElement[int]) -> ColumnElement[bool]:
        return seq.between(self.first, self.last)

    def within(self, first: int, last: int) -> "Span":
        return Span(max(self.first, first), min(self.last, last))

    @property
    def is_empty(self) -> bool:
        return self.first > self.last


Narrowing = Callable[[Span], ColumnElement[bool]]
"""Makes a condition that has an index of its own, for the records of one span."""


@dataclass(frozen=True)
class Search:
    conditions: Sequence[ColumnElement[bool]]
    """On `audit_logs`. They and the narrowings alone decide what matches."""
    series: Sequence[ColumnElement[bool]]
    """On the series. They hold for every record that matches."""
    narrowings: Sequence[Narrowing]
    newest_first: bool

    async def take(self, db: AsyncConnection, span: Span, count: int) -> list[Row[Any]]:
        """The first `count` matches in the span."""
        if self.narrowings:
            return await self._take_narrowed(db, span, count)
        near, rest = self._split(span, NEAR)
        rows = await self._read(db, near.holds(audit_logs.c.seq), count)
        while len(rows) < count and not rest.is_empty:
            positions = await self._positions(db, rest, count)
            rows += await self._read(db, audit_logs.c.seq.in_(positions), count - len(rows))
            if len(positions) < count:
                break
            rest = self._past(rest, positions[-1])
        return rows

    async def _take_narrowed(self, db: AsyncConnection, rest: Span, count: int) -> list[Row[Any]]:
        """Reads ever wider spans, so that a row with a long history is not read whole."""
        rows: list[Row[Any]] = []
        width = NEAR
        while len(rows) < count and not rest.is_empty:
            near, rest = self._split(rest, width)
            narrowed = [narrow(near) for narrow in self.narrowings]
            # The sum keeps the planner on the narrowings' index, and off a scan of the span.
            where = and_(near.holds(audit_logs.c.seq + 0), *narrowed)
            rows += await self._read(db, where, count - len(rows))
            width *= _WIDENING
        return rows

    async def _read(
        self, db: AsyncConnection, where: ColumnElement[bool], count: int
    ) -> list[Row[Any]]:
        query = ENTRIES.where(where, *self.conditions)
        return list(await db.execute(self._first(query, audit_logs.c.seq, count)))

    async def _positions(self, db: AsyncConnection, span: Span, count: int) -> list[int]:
        """The first `count` members of the matching series."""
        seq = members.c.seq
        own = select(seq).where(members.c.series_id == series.c.id, span.holds(seq))
        head = self._first(own, seq, 1).scalar_subquery()
        heads = select(series.c.id, head.label("head")).where(*self.series).subquery()
        leading = self._first(select(heads).where(heads.c.head.is_not(None)), heads.c.head, count)
        found = (await db.execute(leading)).all()
        ids = [row.id for row in found]

        # No position is needed beyond the last head, or beyond where one series alone has enough.
        enough = self._first(own, seq, 1).offset(count - 1).scalar_subquery()
        reaches = select(enough).select_from(series).where(series.c.id.in_(ids))
        ends = [end for end in await db.scalars(reaches) if end is not None]
        if len(found) == count:
            ends.append(found[-1].head)
        if self.newest_first:
            span = span.within(max(ends, default=span.first), span.last)
        else:
            span = span.within(span.first, min(ends, default=span.last))
        merged = select(seq).where(members.c.series_id.in_(ids))
        return list(await db.scalars(self._first(merged.where(span.holds(seq)), seq, count)))

    def _first(self, query: Select[Any], seq: ColumnElement[int], count: int) -> Select[Any]:
        return query.order_by(seq.desc() if self.newest_first else seq).limit(count)

    def _split(self, span: Span, width: int) -> tuple[Span, Span]:
        """The part of the span that comes first in the search's order, and the rest."""
        if self.newest_first:
            near = span.within(span.last - width, span.last)
            return near, self._past(span, near.first)
        near = span.within(span.first, span.first + width)
        return near, self._past(span, near.last)

    def _past(self, span: Span, position: int) -> Span:
        if self.newest_first:
            return Span(span.first, position - 1)
        return Span(position + 1, span.last)


async def span_of(
    db: AsyncConnection, org_id: str, since: datetime | None, until: datetime | None
) -> Span:
    """A span that holds the organisation's and the gateway's records of that time."""
    seq = audit_logs.c.seq
    ends = select(select(func.min(seq)).scalar_subquery(), select(func.max(seq)).scalar_subquery())
    first, last = (await db.execute(ends)).one()
    span = Span(first or 1, last or 0)
    if since is None and until is None:
        return span
    start = int(since.timestamp()) if since else 0
    end = int(until.timestamp()) + 1 if until else 2**40
    first, last = (await db.execute(_ends_of_periods(org_id, start, end))).one()
    span = span.within(first or 1, last or 0)

    # The periods at the edges also hold records from outside that time.
    if since:
        inside = select(seq).where(span.holds(seq), audit_logs.c.at >= since).order_by(seq)
        span = span.within(await db.scalar(inside.limit(1)) or span.last + 1, span.last)
    if until:
        inside = select(seq).where(span.holds(seq), audit_logs.c.at < until).order_by(seq.desc())
        span = span.within(span.first, await db.scalar(inside.limit(1)) or 0)
    return span


def _ends_of_periods(org_id: str, start: int, end: int) -> Select[Any, Any]:
    """Long periods cover the whole hours, and short ones the rest."""
    start -= start % SHORT_PERIOD
    hours_start = min(start + -start % LONG_PERIOD, end)
    hours_end = max(end - end % LONG_PERIOD, hours_start)
    c = periods.c
    ends = select(func.min(c.first_seq).label("first"), func.max(c.last_seq).label("last"))
    ends = ends.where(c.org_id.in_([org_id, ""]), c.actor == "")
    parts = union_all(
        ends.where(c.seconds == SHORT_PERIOD, c.start >= start, c.start < hours_start),
        ends.where(c.seconds == LONG_PERIOD, c.start >= hours_start, c.start < hours_end),
        ends.where(c.seconds == SHORT_PERIOD, c.start >= hours_end, c.start < end),
    ).subquery()
    return select(func.min(parts.c.first), func.max(parts.c.last))
