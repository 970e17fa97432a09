"""Outgoing mail and texts. Each is stored with the call that wrote it, and is tried once."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Annotated, Any

from pydantic import BaseModel, Field
from sqlalchemy import Row, select
from sqlalchemy.ext.asyncio import AsyncConnection

from doorward.gateway.agents import runs, threads
from doorward.gateway.agents.messaging.opt_outs import UNSUBSCRIBED, OptOuts
from doorward.gateway.agents.messaging.send_rules import is_opted_out
from doorward.gateway.agents.messaging.transports import (
    NOT_DELIVERED,
    DeliveryOutcome,
    MessageTransports,
    with_code,
)
from doorward.gateway.agents.messaging.withdrawal import withdraw_queued
from doorward.gateway.gate.caller import Caller
from doorward.gateway.infra.audit.trail import Record, Trail
from doorward.gateway.infra.errors import Reason, Refusal
from doorward.gateway.infra.storage.agent_tables import outbox
from doorward.gateway.infra.storage.database import Database
from doorward.tools import Agency, Letter

DELIVER = "deliver"
UNSETTLED = outbox.c.state.in_(["queued", "sending"])
_FAILURE_TEXTS = {"failed": "was not sent", "unknown": "may not have gone, and is not sent again"}


class StatusReport(BaseModel):
    """A provider's report on a message that it has accepted."""

    id: Annotated[str, Field(min_length=1, max_length=300)]
    """The provider's id of a text, or the Message-ID of a mail."""
    status: Annotated[str, Field(min_length=1, max_length=40)]
    code: int | Annotated[str, Field(pattern=r"^[0-9.]{0,12}$")] | None = None


@dataclass(frozen=True)
class Outbox:
    _database: Database
    _trail: Trail
    _runs: runs.Runs
    _transports: MessageTransports
    _agency: Agency | None
    _opt_outs: OptOuts

    async def add(
        self, db: AsyncConnection, caller: Caller, letter: Letter, decision_id: str
    ) -> None:
        """Stores a message and queues its delivery, in the transaction of the call that sent it."""
        message_id = runs.new_id()
        work = caller.work
        insert = outbox.insert().values(
            id=message_id,
            org_id=str(caller.principal.org_id),
            contact=None if letter.contact_id is None else str(letter.contact_id),
            sender_id=str(caller.principal.id),
            sender=caller.principal.name,
            run_id=work.run_id if work else None,
            lease=work.lease if work else None,
            decision_id=decision_id,
            medium=letter.medium,
            recipient=letter.to,
            subject=letter.subject,
            body=letter.body,
            row_id=None if letter.row_id is None else str(letter.row_id),
            state="queued",
            created_at=datetime.now(UTC),
        )
        await db.execute(insert)
        await self._runs.jobs.add(db, DELIVER, message_id)
        if letter.contact_id is not None:
            await threads.answer(db, self._runs, caller, str(letter.contact_id), message_id)

    async def deliver(self, message_id: str) -> None:
        """Handles the job `DELIVER`. The state `sending` commits before the message leaves.

        A message still in `sending` after a crash is marked unknown, and never retried.
        """
        has_id = outbox.c.id == message_id
        async with self._database.write(_lock_of(message_id)) as db:
            query = select(outbox).where(has_id, UNSETTLED).with_for_update()
            row = (await db.execute(query)).first()
            if row is None:
                return
            if row.state == "sending":
                outcome = DeliveryOutcome("unknown", "the gateway stopped while sending")
                await self._settle(db, row, outcome)
                return
            letter = Letter(medium=row.medium, to=row.recipient, subject=row.subject, body=row.body)
            if await is_opted_out(db, row.org_id, letter):
                await withdraw_queued(db, self._agency, row.recipient, has_id)
                await self._trail.append(db, [_record("message.outcome", row, "denied")])
                return
            await db.execute(outbox.update().where(has_id).values(state="sending"))
            await self._trail.append(db, [_record("message.send", row, "allowed")])
        outcome = await self._transports.send(letter, message_id)
        await self._note_opt_out(row, outcome.code)
        async with self._database.write(_lock_of(message_id)) as db:
            await self._settle(db, row, outcome)

    async def report(self, report: StatusReport) -> None:
        """Applies a provider's status report. Reports come in any order, so a failure is final."""
        query = select(outbox).where(outbox.c.carrier_id == report.id.strip("<>"))
        message = (await self._database.execute(query)).first()
        if message is None:
            raise Refusal(Reason.NOT_FOUND, "No message was sent under that id.")
        await self._note_opt_out(message, report.code)
        status = report.status.lower()
        if status not in NOT_DELIVERED:
            return
        cause = with_code(f"the carrier reported it {status}", report.code)
        async with self._database.write(_lock_of(message.id)) as db:
            row = (
                await db.execute(query.where(outbox.c.state.not_in(["failed", "retried"])))
            ).first()
            if row is not None:
                await self._settle(db, row, DeliveryOutcome("failed", cause, row.carrier_id))

    async def _note_opt_out(self, row: Row[Any], code: int | str | None) -> None:
        if self._agency and row.medium == "sms" and str(code) == UNSUBSCRIBED:
            await self._opt_outs.apply_refusal(self._agency, row)

    async def _settle(self, db: AsyncConnection, row: Row[Any], outcome: DeliveryOutcome) -> None:
        """Stores a delivery's outcome. A run's message that did not go is reported in the inbox."""
        values = {"state": outcome.state, "cause": outcome.cause, "carrier_id": outcome.carrier_id}
        await db.execute(outbox.update().where(outbox.c.id == row.id).values(values))
        if row.row_id is not None and self._agency and self._agency.mark_letter:
            await db.execute(self._agency.mark_letter(row.row_id, outcome.state))
        await threads.follow_delivery(db, row.id, outcome.state)
        succeeded = outcome.state in ("sent", "local")
        if row.run_id and not succeeded and await runs.get(db, row.run_id):
            failure = _FAILURE_TEXTS[outcome.state]
            noun = "text" if row.medium == "sms" else "e-mail"
            text = f"The {noun} to {row.recipient} {failure}: {outcome.cause}."
            await runs.add_event(db, row.run_id, "undelivered", text)
            await runs.add_request(db, row.run_id, "escalation", text)
        record = _record("message.outcome", row, "allowed" if succeeded else outcome.state)
        await self._trail.append(db, [record])


def _lock_of(message_id: str) -> str:
    return f"letter/{message_id}"


def _record(action: str, row: Row[Any], outcome: str) -> Record:
    details = {"medium": row.medium, "decision_id": row.decision_id}
    record = Record.of_gateway(action, ("message", row.id), details, outcome)
    return replace(record, org_id=row.org_id)
