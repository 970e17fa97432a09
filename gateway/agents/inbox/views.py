"""The read side of the inbox: the queries that fill its models."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from pydantic import BaseModel
from sqlalchemy import Row, Select, func, select
from sqlalchemy.ext.asyncio import AsyncConnection

from doorward.gateway.agents import retries, runs, schedules
from doorward.gateway.agents.identities import agency_of
from doorward.gateway.agents.inbox import not_done, thread_views
from doorward.gateway.agents.inbox.models import (
    Contact,
    Event,
    Origin,
    Request,
    RunDetail,
    RunHeading,
    Schedule,
    Sent,
    Staff,
)
from doorward.gateway.agents.inbox.visibility import (
    CLOSED,
    RunVisibility,
    is_closed,
    manages,
    visible_messages,
    visible_work,
)
from doorward.gateway.agents.messaging import unassigned
from doorward.gateway.gate.caller import Caller
from doorward.gateway.gate.masking.values import Masker
from doorward.gateway.infra.audit.trail import Trail
from doorward.gateway.infra.storage import agent_tables as tables
from doorward.gateway.infra.storage.database import Database
from doorward.gateway.infra.storage.opt_outs import OPTED_OUT, mark_of
from doorward.gateway.policy.files.agents import INTAKE
from doorward.tools import Page

_PAGE = 50
_LONGEST_SHOWN = 8000
M = TypeVar("M", bound=BaseModel)


def staff(person: Caller) -> Staff:
    declared = person.policy.agents
    tier = person.policy.limits.tier(person.principal.org_id)
    return Staff(
        agents=[name for name in declared.agents if manages(person, name)],
        templates=list(declared.plans),
        briefings=declared.briefings,
        features=sorted(tier.features),
    )


@dataclass(frozen=True)
class Views:
    _database: Database
    _visibility: RunVisibility
    _trail: Trail
    _has_model: bool

    async def requests(self, person: Caller, cursor: int) -> Page[Request]:
        """Lists the inbox. Strangers' messages come last, so that they bury nothing.

        A contact's messages go with a request of the run that answers them, or else stand alone.
        """
        async with self._database.read() as db:
            threads = await thread_views.visible_threads(db, self._visibility, person)
            query, contacts = await self._agent_requests(db, person)
            first = await _read_page(db, person, Request, query, contacts, cursor)
            carried = await thread_views.by_carrier(db, threads, query)
            with_request = {thread.contact for thread in carried.values()}
            alone = [thread for thread in threads if thread.contact not in with_request]
            items = list(first.items)
            for thread in alone[max(cursor - first.total, 0) :][: _PAGE - len(items)]:
                items.append(_message_request(person, thread))
                carried[items[-1].id] = thread
            await thread_views.fill(
                db, person, [(one, carried[one.id]) for one in items if one.id in carried]
            )
            total = first.total + len(alone)
            offset = max(cursor - total, 0)
            more, count = await self._unassigned(db, person, offset, _PAGE - len(items))
        return _as_page([*items, *more], total + count, cursor)

    async def _agent_requests(
        self, db: AsyncConnection, person: Caller
    ) -> tuple[Select[*tuple[Any, ...]], Mapping[str, str]]:
        """Returns the query for the open requests that the person sees, and the contacts' names."""
        requests = tables.requests
        run = tables.runs.c
        is_open = requests.c.state == "open"
        has_request = run.id.in_(select(requests.c.run_id).where(is_open))
        contacts = await self._visibility.contact_names_in(db, person, tables.runs, has_request)
        visible = visible_work(person, tables.runs, contacts)
        asking = await db.execute(select(run.id, run.agent, run.roles).where(has_request, visible))
        closed = [row.id for row in asking if is_closed(person, row)]
        query = (
            select(requests, run.contact, run.agent, run.feature, run.goal, run.untrusted)
            .join_from(requests, tables.runs)
            .where(is_open, visible, run.id.not_in(closed))
            .order_by(requests.c.created_at.desc())
        )
        return query, contacts

    async def _unassigned(
        self, db: AsyncConnection, person: Caller, offset: int, limit: int
    ) -> tuple[list[Request], int]:
        """Returns a slice of the unassigned messages and calls, and how many there are in all."""
        visible = await self._visibility.visible_unassigned(db, person, unassigned.WAITING)
        count = await db.scalar(select(func.count()).where(visible))
        if not count:
            return [], 0
        c = tables.unassigned.c
        text = func.substr(c.text, 1, _LONGEST_SHOWN + 1).label("text")
        query = select(c.id, c.channel, c.address, c.candidates, c.created_at, text).where(visible)
        query = query.order_by(c.created_at.desc()).offset(offset).limit(limit)
        rows = (await db.execute(query)).all()
        candidates = [contact for row in rows for contact in unassigned.candidates_of(row)]
        names = await self._visibility.contact_names(db, person, candidates)
        requests = [_unassigned_request(person, row, names) for row in rows]
        for request, row in zip(requests, rows, strict=True):
            number = agency_of(person.policy).phone_number(row.address)
            if (
                row.channel == "sms"
                and number
                and await db.scalar(mark_of(person.principal.org_id, number))
            ):
                request.goal = f"{request.goal} {OPTED_OUT}"
        return requests, count

    async def runs(self, person: Caller, cursor: int) -> Page[RunHeading]:
        table = tables.runs
        async with self._database.read() as db:
            contacts = await self._visibility.contact_names_in(db, person, table)
            query = select(table).where(visible_work(person, table, contacts))
            query = query.order_by(table.c.created_at.desc())
            page = await _read_page(db, person, RunHeading, query, contacts, cursor)
            await _add_what_is_left(db, person, page.items, has_model=self._has_model)
        return page

    async def run(self, person: Caller, run_id: str) -> RunDetail:
        async with (
            self._visibility.recording_denial(person, "run.read", "run", run_id),
            self._database.read() as db,
        ):
            run = await self._visibility.find_work(db, person, tables.runs, run_id)
            contacts = await self._visibility.contact_names(db, person, [run.contact])
            events = () if is_closed(person, run) else await runs.timeline(db, run.id)
            timeline = [Event(**event._asdict()) for event in events]
            detail = RunDetail(**_shown_fields(person, run, contacts), timeline=timeline)
            await _add_what_is_left(db, person, [detail], has_model=self._has_model)
        return detail

    async def schedules(self, person: Caller, cursor: int) -> Page[Schedule]:
        table = tables.schedules
        async with self._database.read() as db:
            contacts = await self._visibility.contact_names_in(db, person, table, schedules.ACTIVE)
            query = select(table).where(schedules.ACTIVE, visible_work(person, table, contacts))
            query = query.order_by(table.c.created_at.desc())
            return await _read_page(db, person, Schedule, query, contacts, cursor)

    async def outbox(self, person: Caller, cursor: int) -> Page[Sent]:
        """Lists outgoing messages, and records which of them were shown."""
        table = tables.outbox
        async with self._database.read() as db:
            contacts = await self._visibility.contact_names_in(db, person, table)
            query = select(table).where(visible_messages(person, contacts))
            query = query.order_by(table.c.created_at.desc())
            page = await _read_page(db, person, Sent, query, contacts, cursor)
        shown = {"messages": [message.id for message in page.items]}
        await self._trail.record(person.record("outbox.read", None, shown))
        return page


def _message_request(person: Caller, thread: thread_views.Thread) -> Request:
    newest = thread.messages[0]
    return Request(
        id=newest.id,
        contact=thread.contact,
        contact_name=Masker(person.policy.fields).text(thread.name),
        created_at=newest.created_at,
        agent=person.policy.agents.replies or INTAKE,
        feature=runs.RunKind.REPLY,
        goal="The contact waits for an answer.",
        untrusted=True,
        run_id=None,
        kind="message",
        text="",
        options=[],
    )


def _unassigned_request(
    person: Caller, row: Row[*tuple[Any, ...]], names: Mapping[str, str]
) -> Request:
    masker = Masker(person.policy.fields)
    candidates = [
        Contact(id=contact, name=masker.text(names[contact]))
        for contact in unassigned.candidates_of(row)
        if contact in names
    ]
    who = "Several contacts have" if unassigned.candidates_of(row) else "No single contact has"
    return Request(
        id=row.id,
        contact=None,
        contact_name=None,
        created_at=row.created_at,
        agent=INTAKE,
        feature=runs.RunKind.PIPELINE if row.channel == "call" else runs.RunKind.REPLY,
        goal=f"{who} {row.address}.",
        untrusted=True,
        run_id=None,
        kind="unassigned",
        text=row.text if len(row.text) <= _LONGEST_SHOWN else f"{row.text[:_LONGEST_SHOWN]}…",
        options=[],
        origin=Origin(channel=row.channel, address=row.address, candidates=candidates),
    )


async def _add_what_is_left(
    db: AsyncConnection, person: Caller, headings: Sequence[RunHeading], *, has_model: bool
) -> None:
    """Fills in `not_done` and `can_retry`, except for closed runs."""
    by_id = {heading.id: heading for heading in headings if not heading.closed}
    undelivered = await not_done.undelivered(db, by_id)
    for run in (await db.execute(select(tables.runs).where(tables.runs.c.id.in_(by_id)))).all():
        by_id[run.id].not_done = [*not_done.refused(person, run), *undelivered[run.id]]
        if await retries.can_retry(db, run):
            by_id[run.id].can_retry = has_model or not await retries.lacked_a_model(db, run)


def _shown_fields(person: Caller, row: Row[Any], contacts: Mapping[str, str]) -> dict[str, Any]:
    """Returns a row's columns, with its contact's name, and without the goal of a closed run."""
    fields = row._asdict()
    name = contacts.get(row.contact)
    fields["contact_name"] = None if name is None else Masker(person.policy.fields).text(name)
    is_run = "roles" in fields
    if is_run and is_closed(person, row):
        fields |= {"goal": CLOSED, "closed": True}
    is_schedule = "cron" in fields
    if is_schedule:
        fields["when"] = schedules.when(row)
    is_message = "recipient" in fields
    if is_message:
        fields["can_retry"] = not_done.can_resend(row)
    return fields


async def _read_page(
    db: AsyncConnection,
    person: Caller,
    model: type[M],
    query: Select[*tuple[Any, ...]],
    contacts: Mapping[str, str],
    cursor: int,
) -> Page[M]:
    total = await db.scalar(select(func.count()).select_from(query.order_by(None).subquery())) or 0
    rows = await db.execute(query.offset(cursor).limit(_PAGE))
    items = [model(**_shown_fields(person, row, contacts)) for row in rows]
    return _as_page(items, total, cursor)


def _as_page(items: list[M], total: int, cursor: int) -> Page[M]:
    end = cursor + _PAGE
    return Page(items=items, total=total, next_cursor=str(end) if end < total else None)
