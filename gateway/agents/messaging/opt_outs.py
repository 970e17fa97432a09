"""Sets and clears the mark of a number that wants no texts. It needs no model and no contact.

A text that says only STOP, STOPALL, UNSUBSCRIBE, CANCEL, END, QUIT, REVOKE or OPTOUT sets the mark,
as does Twilio's error 21610. Waiting texts are then withdrawn. START, UNSTOP or YES clears it. Mail
is not affected.
"""

import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Row, exists, select
from sqlalchemy.ext.asyncio import AsyncConnection

from doorward.gateway.agents import runs
from doorward.gateway.agents.messaging import withdrawal
from doorward.gateway.agents.messaging.events import Inbound
from doorward.gateway.infra.audit.trail import Record
from doorward.gateway.infra.keys import Keys
from doorward.gateway.infra.storage import agent_tables as tables
from doorward.gateway.infra.storage.database import Database
from doorward.gateway.infra.storage.opt_outs import mark_of, opt_outs
from doorward.gateway.policy import Policy
from doorward.gateway.policy.files.agents import INTAKE
from doorward.tools import Agency, Id

UNSUBSCRIBED = "21610"
"""Twilio's error code for a text to a number that has opted out."""
_OPT_OUT_WORDS = ("stop", "stopall", "unsubscribe", "cancel", "end", "quit", "revoke", "optout")
_OPT_IN_WORDS = ("start", "unstop", "yes")
_MAX_NOTICES = 20


def is_opt_out(event: Inbound) -> bool:
    return _keyword(event) in _OPT_OUT_WORDS


def _keyword(event: Inbound) -> str:
    """Returns a whole SMS as one word, without its case, spaces and punctuation."""
    if event.channel != "sms":
        return ""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", event.text))).casefold()


@dataclass(frozen=True, kw_only=True)
class _Change:
    org_id: str
    number: str
    event_id: str
    opted_out: bool
    cause: str
    """What happened, as a sentence for the inbox and the trail."""
    as_of: datetime | None = None
    """An opt-in that is later than this overrules the change."""


@dataclass(frozen=True)
class OptOuts:
    _database: Database
    _runs: runs.Runs
    _keys: Keys
    _policy: Callable[[], Policy]

    async def apply_message(self, agency: Agency, org_id: Id, event: Inbound) -> None:
        """Sets or clears the sender's mark, if the event is an SMS of one keyword."""
        word = _keyword(event)
        number = agency.phone_number(event.contact)
        if number is None or word not in (*_OPT_OUT_WORDS, *_OPT_IN_WORDS):
            return
        change = _Change(
            org_id=str(org_id),
            number=number,
            event_id=event.id,
            opted_out=word in _OPT_OUT_WORDS,
            cause=f"They texted {word.upper()}.",
        )
        await self._apply(agency, change)

    async def apply_refusal(self, agency: Agency, message: Row[Any]) -> None:
        """Marks the recipient of an outbox row, which the carrier refused as unsubscribed."""
        change = _Change(
            org_id=message.org_id,
            number=message.recipient,
            event_id=message.id,
            opted_out=True,
            cause=f"The carrier refused a text as unsubscribed (error {UNSUBSCRIBED}).",
            as_of=message.created_at,
        )
        await self._apply(agency, change)

    async def _apply(self, agency: Agency, change: _Change) -> None:
        await self._runs.jobs.start()
        async with self._database.write(f"org/{change.org_id}") as db:
            if await _is_outdated(db, change):
                return
            was_opted_out = bool(await db.scalar(mark_of(change.org_id, change.number)))
            insert = opt_outs.insert().values(
                org_id=change.org_id,
                number=change.number,
                event_id=change.event_id,
                opted_out=change.opted_out,
                at=datetime.now(UTC),
            )
            mark_id = await db.scalar(insert.returning(opt_outs.c.id))
            if change.opted_out == was_opted_out:
                return
            contacts = await _contacts_with(db, agency, change)
            details: dict[str, Any] = {"cause": change.cause, "contacts": contacts}
            for contact in contacts:
                await self._add_notice(db, change, contact)
            if change.opted_out:
                details["withdrawn"] = await self._withdraw(db, agency, change)
            action = "sms.opt_out" if change.opted_out else "sms.opt_in"
            record = Record.of_gateway(action, ("opt_out", str(mark_id)), details)
            await self._runs.trail.append(db, [replace(record, org_id=change.org_id)])

    async def _withdraw(
        self, db: AsyncConnection, agency: Agency, change: _Change
    ) -> dict[str, list[str]]:
        """Requests come last: ending a run locks the trail, and no row may be locked after it."""
        org_id = change.org_id
        number = change.number
        of_organisation = tables.outbox.c.org_id == org_id
        return {
            "messages": await withdrawal.withdraw_queued(db, agency, number, of_organisation),
            "proposals": await withdrawal.withdraw_proposals(db, self._keys, org_id, number),
            "requests": await withdrawal.withdraw_requests(db, self._runs, org_id, number),
        }

    async def _add_notice(self, db: AsyncConnection, change: _Change, contact: str) -> None:
        """Tells a contact's people. An inbox item needs a run, so it gets one that has ended."""
        if change.opted_out:
            text = (
                f"{change.number} has opted out of texts. Any that waited were withdrawn, and none "
                "is sent until they text START. Mail is not affected."
            )
        else:
            text = f"{change.number} has opted in to texts again."
        run_id = runs.new_id()
        insert = tables.runs.insert().values(
            id=run_id,
            org_id=change.org_id,
            agent=self._policy().agents.replies or INTAKE,
            contact=contact,
            feature=runs.RunKind.TASK,
            goal=change.cause,
            untrusted=False,
            state="done",
            data={},
            step=0,
            turns=0,
            created_at=datetime.now(UTC),
        )
        await db.execute(insert)
        await runs.add_event(db, run_id, "done", text)
        await runs.add_request(db, run_id, "escalation", text)


async def _is_outdated(db: AsyncConnection, change: _Change) -> bool:
    """Whether the event came before, or the number has opted in since it happened."""
    marks = opt_outs.c
    outdates = marks.event_id == change.event_id
    if change.as_of is not None:
        outdates |= ~marks.opted_out & (marks.at > change.as_of)
    found = exists().where(marks.org_id == change.org_id, marks.number == change.number, outdates)
    return bool(await db.scalar(select(found)))


async def _contacts_with(db: AsyncConnection, agency: Agency, change: _Change) -> list[str]:
    organisation = await agency.find_organisation(db, change.org_id)
    if organisation is None:
        return []
    found: Sequence[Id | None]
    if agency.find_candidates:
        found = await agency.find_candidates(db, organisation.org_id, change.number)
    else:
        found = [await agency.find_contact(db, organisation.org_id, change.number)]
    return [str(contact) for contact in found[:_MAX_NOTICES] if contact is not None]
