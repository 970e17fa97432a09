"""Follows the links between records: from a proposal to its approvals, its call and its letters."""

from collections.abc import Collection, Sequence
from typing import Any

from sqlalchemy import ColumnElement, Select, and_, false, literal, or_, select, union_all

from doorward.gateway.infra.audit.entries import ENTRIES, Entry, entry
from doorward.gateway.infra.audit.index import Span
from doorward.gateway.infra.audit.links import link_keys
from doorward.gateway.infra.storage.database import Database
from doorward.gateway.infra.storage.tables import audit_links, audit_logs

RowKey = tuple[str, str]
"""The type and the id of a row."""
MAX_STORY = 500
_PENDING = literal("pending", literal_execute=True)  # A parameter would not match a partial index.
_NOT_ROWS = (None, "proposal", "run", "message", "request")


def row_of(record: Entry) -> RowKey | None:
    if record.resource_type in _NOT_ROWS or not (record.resource_type and record.resource_id):
        return None
    return record.resource_type, record.resource_id


async def story(database: Database, org_id: str, record: Entry) -> list[Entry]:
    """A record and all that are linked to it, the oldest first. It stops past `MAX_STORY`."""
    found = {record.seq: record}
    followed: set[str] = set()
    while len(found) <= MAX_STORY:
        keys = {key for one in found.values() for key in (one.id, *_keys(one))} - followed
        if not keys:
            break
        followed |= keys
        ids = union_all(select(audit_logs.c.id).where(audit_logs.c.id.in_(keys)), _linked_to(keys))
        named = audit_logs.c.id.in_(ids)
        found |= {one.seq: one for one in await _read(database, org_id, named)}
    return [found[number] for number in sorted(found)]


async def rows_about(
    database: Database, org_id: str, records: Sequence[Entry]
) -> dict[int, list[RowKey]]:
    """The rows of each record, by `seq`. An approval or a letter has those of its calls."""
    indirect = [one for one in records if row_of(one) is None and one.action != "value.reveal"]
    proposals = {one.resource_id or "" for one in indirect if one.resource_type == "proposal"}
    steps = []
    if proposals:
        steps = await _read(database, org_id, audit_logs.c.id.in_(_linked_to(proposals)), None)
    calls_of: dict[str | None, list[str]] = {}
    for step in steps:
        calls_of.setdefault(step.resource_id, []).extend(_keys(step))

    wanted = {one.seq: [*_keys(one), *calls_of.get(one.resource_id, ())] for one in indirect}
    ids = {key for keys in wanted.values() for key in keys}
    calls = await _read(database, org_id, audit_logs.c.id.in_(ids), None) if ids else []
    row_of_call = {call.id: row_of(call) for call in calls}
    about = {}
    for one in records:
        rows = {row_of(one), *map(row_of_call.get, wanted.get(one.seq, ()))}
        about[one.seq] = sorted(row for row in rows if row)
    return about


def about_rows(rows: Collection[RowKey], span: Span) -> ColumnElement[bool]:
    """Holds for the records of these rows, and for the steps that followed their held calls."""
    if not rows:
        return false()
    own = audit_logs.alias("own")
    types = sorted({row_type for row_type, _ in rows})
    is_about = or_(
        *(
            and_(
                own.c.resource_type == name,
                own.c.resource_id.in_([key for kind, key in rows if kind == name]),
            )
            for name in types
        )
    )
    held = select(own.c.id).where(is_about, own.c.outcome == _PENDING)
    answers = _linked_to(held).cte("answers")
    step = audit_logs.alias("step")
    is_answer = step.c.id.in_(select(answers))
    proposals = select(step.c.resource_id).where(
        is_answer, step.c.resource_type.concat("") == "proposal"
    )
    later = _linked_to(union_all(select(answers), proposals))
    followers = select(step.c.seq).where(step.c.id.in_(union_all(select(answers), later)))
    direct = select(own.c.seq).where(is_about, span.holds(own.c.seq))
    return audit_logs.c.seq.in_(union_all(direct, followers))


def _keys(record: Entry) -> set[str]:
    return link_keys(record.resource_type, record.resource_id, record.details)


def _linked_to(keys: Any) -> Select[str]:
    links = audit_links.alias()
    return select(links.c.record_id).where(links.c.key.in_(keys))


async def _read(
    database: Database, org_id: str, which: ColumnElement[bool], limit: int | None = MAX_STORY + 1
) -> list[Entry]:
    # The concatenation keeps the planner on the index of `which`, and off the organisation's.
    query = ENTRIES.where(which, audit_logs.c.org_id.concat("") == org_id)
    async with database.read() as db:
        return [entry(row) for row in await db.execute(query.limit(limit))]
