"""Who sees what contacts wrote since our last answer, and what they are shown of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from pydantic import BaseModel
from sqlalchemy import ColumnElement, Row, Select, func, select, true
from sqlalchemy.ext.asyncio import AsyncConnection

from doorward.gateway.agents.identities import agency_of, contact_row_type
from doorward.gateway.agents.inbox.visibility import RunVisibility, manages
from doorward.gateway.agents.threads import UNANSWERED, WAITING
from doorward.gateway.gate.caller import Caller
from doorward.gateway.gate.rows.resolve import as_key
from doorward.gateway.infra.storage.agent_tables import inbound, requests
from doorward.gateway.infra.storage.opt_outs import OPTED_OUT, opted_out_among
from doorward.gateway.policy.decision import admit

_MOST_MESSAGES = 200
_MOST_CHARACTERS = 100_000
_NO_NUMBER = "This contact has no phone number that can be dialled."


class ThreadMessage(BaseModel):
    id: str
    channel: str
    text: str
    """Its protected values are masked."""
    created_at: datetime


class Unanswered(BaseModel):
    messages: list[ThreadMessage] = []
    """What the contact wrote since our last answer, the oldest first. Only one item has them."""
    earlier_messages: int = 0
    """How many more there are, which only the contact's history shows."""
    cannot_text: str | None = None
    """Why a reply cannot go as a text, if it cannot."""


@dataclass(frozen=True)
class Thread:
    """A contact who waits for an answer."""

    contact: str
    name: str
    messages: Sequence[Row[*tuple[Any, ...]]]
    """The newest first, each with its `length` in place of its text."""


async def visible_threads(
    db: AsyncConnection, visibility: RunVisibility, person: Caller, contact: str | None = None
) -> list[Thread]:
    """Returns the waiting contacts whom the person looks after, whoever wrote last first."""
    if not _handles_replies(person):
        return []
    column = inbound.c
    among: ColumnElement[bool] = true() if contact is None else column.contact == contact
    names = await visibility.contact_names_in(db, person, inbound, WAITING, among)
    if not names:
        return []
    length = func.length(column.text).label("length")
    query = (
        select(column.id, column.contact, column.row_id, column.created_at, length)
        .where(column.org_id == str(person.principal.org_id), UNANSWERED)
        .where(column.contact.in_(list(names)))
        .order_by(column.created_at.desc())
    )
    rows = (await db.execute(query)).all()
    hidden = await visibility.hidden_messages(db, person, [row.row_id for row in rows])
    by_contact: dict[str, list[Row[*tuple[Any, ...]]]] = {}
    for row in rows:
        if row.row_id not in hidden:
            by_contact.setdefault(row.contact, []).append(row)
    return [Thread(key, names[key], messages) for key, messages in by_contact.items()]


def _handles_replies(person: Caller) -> bool:
    """Whether the person may read contacts' history, and manages any agent that drafts replies."""
    policy = person.policy
    if policy.agents.replies and not manages(person, policy.agents.replies):
        return False
    history = person.requested(agency_of(policy).history.name)
    return admit(policy, person.principal, history).outcome == "allowed"


async def by_carrier(
    db: AsyncConnection, threads: Sequence[Thread], visible: Select[*tuple[Any, ...]]
) -> dict[str, Thread]:
    """Returns threads by the id of the `visible` request that shows each: its drafts, if any."""
    if not threads:
        return {}
    by_run = {thread.messages[0].id: thread for thread in threads}
    query = visible.with_only_columns(requests.c.id, requests.c.run_id).order_by(None)
    query = query.order_by(requests.c.kind != "suggestions", requests.c.created_at)
    carried = {}
    for request in await db.execute(query):
        if thread := by_run.pop(request.run_id, None):
            carried[request.id] = thread
    return carried


async def fill(
    db: AsyncConnection, person: Caller, items: Sequence[tuple[Unanswered, Thread]]
) -> None:
    """Gives each item of the inbox the messages of its thread."""
    if not items:
        return
    wanted = [key for _, thread in items for key in _newest_that_fit(thread)]
    rows = await db.execute(select(inbound).where(inbound.c.id.in_(wanted)))
    found = {row.id: ThreadMessage.model_validate(row, from_attributes=True) for row in rows}
    cannot_text = await _why_no_texts(db, person, [thread.contact for _, thread in items])
    for item, thread in items:
        item.cannot_text = cannot_text.get(thread.contact)
        item.messages = [found[one.id] for one in reversed(thread.messages) if one.id in found]
        item.earlier_messages = len(thread.messages) - len(item.messages)


async def _why_no_texts(
    db: AsyncConnection, person: Caller, contacts: Sequence[str]
) -> dict[str, str]:
    """Returns the reason for each of the contacts who cannot be sent a text."""
    agency = agency_of(person.policy)
    if agency.phone is None:
        return {}
    row_type = contact_row_type(person.policy)
    keys = [as_key(row_type, contact) for contact in contacts]
    query = select(row_type.key, agency.phone).where(row_type.key.in_(keys))
    reasons = {}
    numbers = {}
    for key, phone in await db.execute(query):
        if phone and (number := agency.phone_number(phone)):
            numbers[str(key)] = number
        else:
            reasons[str(key)] = _NO_NUMBER
    opted_out = set(await db.scalars(opted_out_among(person.principal.org_id, [*numbers.values()])))
    for contact, number in numbers.items():
        if number in opted_out:
            reasons[contact] = OPTED_OUT
    return reasons


def _newest_that_fit(thread: Thread) -> list[str]:
    ids = []
    characters = 0
    for message in thread.messages[:_MOST_MESSAGES]:
        if characters >= _MOST_CHARACTERS:
            break
        ids.append(message.id)
        characters += message.length
    return ids
