"""What contacts wrote since our last answer, and the drafts that a change to it outdates.

A message is `waiting`, then `answered` or `dismissed`. A dismissed one is still shown beside a
later one. A message has the id of the run that drafts its replies, though there may be no such run.
Every function that writes needs a transaction that holds the organisation's lock.
"""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import ColumnElement, Row, and_, select
from sqlalchemy.ext.asyncio import AsyncConnection

from doorward.gateway.agents import runs
from doorward.gateway.agents.runs import LIVE, Run, RunKind, Runs, kind_of
from doorward.gateway.gate.caller import Caller
from doorward.gateway.gate.proposals import table as proposal_table
from doorward.gateway.infra.errors import Reason, Refusal
from doorward.gateway.infra.storage import agent_tables as tables
from doorward.gateway.infra.storage.agent_tables import inbound
from doorward.gateway.infra.storage.tables import proposals

WAITING = inbound.c.state == "waiting"
UNANSWERED = inbound.c.state.in_(["waiting", "dismissed"])


def _in_thread(org_id: str, contact: str) -> ColumnElement[bool]:
    return and_(inbound.c.org_id == org_id, inbound.c.contact == contact)


async def get(db: AsyncConnection, message_id: str) -> Row[Any] | None:
    return (await db.execute(select(inbound).where(inbound.c.id == message_id))).first()


async def add(db: AsyncConnection, store: Runs, message: Mapping[str, Any]) -> None:
    """Keeps a contact's new message, and withdraws the drafts that were written without it."""
    await db.execute(inbound.insert(), {**message, "created_at": datetime.now(UTC)})
    why = "The contact has written again."
    await withdraw_drafts(db, store, message["org_id"], message["contact"], why)


async def why_outdated(db: AsyncConnection, message_id: str) -> str | None:
    """Says why no reply to this message may be sent any more, or returns None if one may."""
    message = await get(db, message_id)
    if message is None:
        return None
    if message.state == "answered":
        return "That message was answered already."
    query = select(inbound.c.id, inbound.c.state, inbound.c.created_at)
    query = query.where(_in_thread(message.org_id, message.contact), UNANSWERED)
    unanswered = (await db.execute(query)).all()
    if any(other.created_at > message.created_at for other in unanswered):
        return "The contact has written again."
    if all(other.state == "dismissed" for other in unanswered):
        return "That message was dismissed already."
    return None


async def require_current(db: AsyncConnection, message_id: str) -> None:
    if why := await why_outdated(db, message_id):
        raise Refusal(Reason.WRONG_STATE, f"{why} Nothing was sent.")


async def answer(
    db: AsyncConnection, store: Runs, sender: Caller, contact: str, letter_id: str
) -> None:
    """Marks what a letter to the contact answers, and withdraws the drafts for that.

    A run's letter answers only what was written before the run began, and only if the run is a
    reply or a person approved the letter. So a plan's reminder hides no question.
    """
    org_id = str(sender.principal.org_id)
    update = inbound.update().where(_in_thread(org_id, contact), UNANSWERED)
    update = update.values(state="answered", letter_id=letter_id)
    if sender.work is None:
        await withdraw_drafts(db, store, org_id, contact, f"{sender.principal.name} has answered.")
        await db.execute(update)
        return
    run = await runs.get(db, sender.work.run_id)
    if run is None or not (kind_of(run) is RunKind.REPLY or sender.work.approver):
        return
    answered = await db.execute(update.where(inbound.c.created_at <= run.created_at))
    is_waiting = await db.scalar(select(inbound.c.id).where(_in_thread(org_id, contact), WAITING))
    if answered.rowcount and not is_waiting:
        await withdraw_drafts(db, store, org_id, contact, "Another answer was sent.", run.id)


async def follow_delivery(db: AsyncConnection, letter_id: str, state: str) -> None:
    """Puts back in the inbox what a letter answered, if that letter never reached the contact."""
    update = inbound.update().where(inbound.c.letter_id == letter_id)
    await db.execute(update.values(state="waiting" if state == "failed" else "answered"))


async def dismiss(db: AsyncConnection, org_id: str, contact: str) -> None:
    update = inbound.update().where(_in_thread(org_id, contact), WAITING)
    await db.execute(update.values(state="dismissed"))


async def withdraw_drafts(
    db: AsyncConnection, store: Runs, org_id: str, contact: str, why: str, keep: str = ""
) -> None:
    """Withdraws the replies that wait to go to a contact, but for those of the run `keep`.

    A reply run ends, unless it also waits for a yes to something other than a letter.
    """
    awaiting_approval = select(inbound.c.proposal_id).where(_in_thread(org_id, contact), UNANSWERED)
    await proposal_table.close(
        db,
        Reason.CANCELLED,
        proposals.c.id.in_(awaiting_approval),
        proposal_table.IS_OPEN,
        outcome=f"{why} Nothing was sent.",
    )
    column = tables.runs.c
    has_request = column.id.in_(
        select(tables.requests.c.run_id).where(tables.requests.c.state == "open")
    )
    query = select(tables.runs).where(
        column.org_id == org_id,
        column.contact == contact,
        column.feature == RunKind.REPLY,
        column.id != keep,
        column.state.in_(LIVE) | has_request,
    )
    for run in (await db.execute(query)).all():
        await _withdraw_from(db, store, run, why)


async def _withdraw_from(db: AsyncConnection, store: Runs, run: Run, why: str) -> None:
    requests = await runs.open_requests(db, run.id)
    outdated = [request for request in requests if _is_about_the_reply(request)]
    for request in outdated:
        await runs.close_request(db, request, "withdrawn")
    if run.state not in LIVE or (run.data.get("settled") and not outdated):
        return
    if any(request.kind != "escalation" for request in requests if request not in outdated):
        await runs.add_event(db, run.id, "withdrawn", why)
    else:
        await store.end(db, run, "cancelled", why)


def _is_about_the_reply(request: Row[Any]) -> bool:
    """Whether it offers a letter, or says that the run failed to draft one."""
    if request.kind == "escalation":
        return bool(request.text.startswith(runs.STOPPED))
    return any(option["letters"] for option in request.options)
