"""Withdraws the texts that wait to go to a number which has opted out.

Each function needs a transaction, and returns the ids of what it withdrew.
"""

from contextlib import suppress
from functools import partial
from urllib.parse import quote

from sqlalchemy import ColumnElement, select
from sqlalchemy.ext.asyncio import AsyncConnection

from doorward.gateway.agents import refused_calls, runs, threads
from doorward.gateway.gate.proposals import table as proposal_table
from doorward.gateway.infra.errors import Reason, Refusal
from doorward.gateway.infra.keys import Keys
from doorward.gateway.infra.offload import offload
from doorward.gateway.infra.storage import agent_tables as tables
from doorward.gateway.infra.storage.tables import proposals
from doorward.tools import Agency


def _why(number: str) -> str:
    return f"The text to {number} was withdrawn, since that number has opted out of texts."


async def withdraw_queued(
    db: AsyncConnection, agency: Agency | None, number: str, among: ColumnElement[bool]
) -> list[str]:
    """Withdraws the texts in the outbox that have not begun to leave."""
    outbox = tables.outbox.c
    update = (
        tables.outbox.update()
        .where(among, outbox.state == "queued")
        .where(outbox.medium == "sms", outbox.recipient == number)
        .values(state="withdrawn", cause="the number has opted out of texts")
        .returning(outbox.id, outbox.row_id, outbox.run_id)
    )
    messages = (await db.execute(update)).all()
    for message in messages:
        await threads.follow_delivery(db, message.id, "failed")
        if message.row_id is not None and agency and agency.mark_letter:
            await db.execute(agency.mark_letter(message.row_id, "failed"))
        if message.run_id and await runs.get(db, message.run_id):
            await runs.add_event(db, message.run_id, "undelivered", _why(number))
    return [message.id for message in messages]


async def withdraw_proposals(
    db: AsyncConnection, keys: Keys, org_id: str, number: str
) -> list[str]:
    """Cancels the open proposals, of people and of agents, that would text the number."""
    of_organisation = proposals.c.owner.contains(f"/{quote(org_id, safe='')}/", autoescape=True)
    query = select(proposals.c.id).where(proposal_table.IS_OPEN, of_organisation)
    withdrawn = []
    for proposal_id in (await db.scalars(query)).all():
        this = (proposals.c.id == proposal_id) & proposal_table.IS_OPEN
        row = (await db.execute(select(proposals.c.owner, proposals.c.sealed).where(this))).first()
        if row is None or row.owner.split("/")[1] != quote(org_id, safe=""):
            continue
        with suppress(Refusal):  # It was sealed under an earlier key, and can never run.
            calls = await offload(partial(proposal_table.unseal, keys, row.sealed), row.sealed)
            if any(number in call.texts_to for call in calls):
                outcome = f"{_why(number)} Nothing was saved."
                await proposal_table.close(db, Reason.CANCELLED, this, outcome=outcome)
                withdrawn.append(proposal_id)
    return withdrawn


async def withdraw_requests(
    db: AsyncConnection, store: runs.Runs, org_id: str, number: str
) -> list[str]:
    """Takes drafts and held texts out of the inbox. A reply ends, and other runs go on without."""
    requests = tables.requests
    query = (
        select(requests)
        .join_from(requests, tables.runs)
        .where(tables.runs.c.org_id == org_id)
        .where(requests.c.state.in_(["open", proposal_table.AWAITING_APPROVAL]))
    )
    withdrawn = []
    for request in (await db.execute(query)).all():
        letters = [letter for option in request.options for letter in option["letters"]]
        if any(letter["medium"] == "sms" and letter["to"] == number for letter in letters):
            await runs.close_request(db, request, "withdrawn")
            await runs.add_event(db, request.run_id, "refused", _why(number))
            withdrawn.append(request)
    for request in withdrawn:
        run = await runs.get(db, request.run_id)
        if run is None or run.state not in runs.LIVE:
            continue
        if request.kind == "suggestions":
            await store.end(db, run, "cancelled", _why(number))
        else:
            option = request.options[0] | {"arguments": None}  # Nobody may send it instead.
            await refused_calls.note_held(db, run, option, _why(number))
            await store.resume(db, run)
    return [request.id for request in withdrawn]
