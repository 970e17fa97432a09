"""Storing a proposal, and then running it once or closing it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, Literal
from uuid import uuid4

from cryptography.fernet import InvalidToken
from pydantic import BaseModel, TypeAdapter
from sqlalchemy import ColumnElement, Row, select
from sqlalchemy.ext.asyncio import AsyncConnection

from doorward.gateway.actions.held import Held, preview
from doorward.gateway.actions.references import new_reference
from doorward.gateway.audit.trail import Trail
from doorward.gateway.caller import Caller
from doorward.gateway.conversations import Said, add_messages
from doorward.gateway.decisions import Decision, Passage
from doorward.gateway.gate import Gate
from doorward.gateway.keys import Keys
from doorward.gateway.refusals import Reason, Refusal
from doorward.gateway.storage.database import Database
from doorward.gateway.storage.tables import is_id, proposals

CANCELLED = "Cancelled. Nothing was saved."
_CALLS = TypeAdapter(list[Held])
_CLOSED = {
    Reason.EXPIRED: "That proposal has expired, and nothing was saved. Ask again.",
    Reason.CANCELLED: "That proposal was cancelled, and nothing was saved.",
    Reason.STALE: "That proposal no longer applies, and nothing was saved. Ask again.",
}


class PendingAction(BaseModel):
    id: str
    ref: str
    preview: str
    expires_at: datetime


class Confirmed(BaseModel):
    outcome: Literal["allowed"] = "allowed"
    receipt: str
    result: dict[str, Any]
    """Of the first call."""
    results: list[dict[str, Any]]
    calls: list[Decision]


@dataclass(frozen=True)
class Attempt:
    """How a confirmation ended. A repeat has the stored answer, and no passages."""

    answer: Confirmed | Refusal
    passages: Sequence[Passage] = ()


class Proposals:
    def __init__(self, database: Database, trail: Trail, gate: Gate, keys: Keys) -> None:
        self._database, self._trail, self._gate, self._keys = database, trail, gate, keys

    async def propose(self, caller: Caller, calls: Sequence[Held]) -> PendingAction:
        now, reference = datetime.now(UTC), new_reference()
        pending = PendingAction(
            id=uuid4().hex,
            ref=reference,
            preview=preview(calls, reference),
            expires_at=now + timedelta(seconds=caller.policy.limits.confirm_within_seconds),
        )
        insert = proposals.insert().values(
            **pending.model_dump(),
            owner=caller.owner,
            conversation_id=caller.conversation_id,
            state="pending",
            sealed=self._keys.proposals.encrypt(_CALLS.dump_json(list(calls))).decode(),
        )
        async with self._database.write() as db:
            await _close(db, Reason.EXPIRED, _waits(), proposals.c.expires_at <= now)
            await db.execute(insert)
        return pending

    async def waiting(self, caller: Caller) -> list[PendingAction]:
        """The newest that can still be confirmed: of the caller's conversation, if there is one."""
        query = select(proposals).where(
            proposals.c.owner == caller.owner, _waits(), proposals.c.expires_at > datetime.now(UTC)
        )
        if caller.conversation_id:
            query = query.where(proposals.c.conversation_id == caller.conversation_id)
        async with self._database.read() as db:
            rows = await db.execute(query.order_by(proposals.c.expires_at.desc()).limit(50))
        return [PendingAction.model_validate(row, from_attributes=True) for row in rows]

    async def find(self, caller: Caller, by: Literal["id", "ref"], value: str) -> Row[Any] | None:
        query = select(proposals)
        async with self._database.read() as db:
            found = await db.execute(
                query.where(proposals.c.owner == caller.owner, proposals.c[by] == value)
            )
        return found.first()

    async def confirm(self, caller: Caller, proposal_id: str) -> Attempt:
        """The claim, the writes and their records commit together, or not at all."""
        passages: list[Passage] = []
        try:
            async with self._database.write(caller.lock) as db:
                row = await self._own(db, caller, proposal_id)
                if row.state == "done":
                    return Attempt(Confirmed.model_validate_json(row.outcome))
                passages = self._gate.passages(caller, self._unseal(caller, row))
                await self._gate.run_confirmed(db, passages)
                confirmed = _confirmed(passages)
                this = proposals.c.id == row.id
                await _close(db, "done", this, outcome=confirmed.model_dump_json())
                await _tell(db, caller, row, Said("assistant", confirmed.receipt, confirmed.calls))
                await self._trail.append(db, [r for p in passages for r in p.records()])
        except Refusal as refusal:
            await self._refused(caller, proposal_id, passages, refusal)
            attempt = Attempt(refusal, passages)
        else:
            attempt = Attempt(confirmed, passages)
        for passage in passages:
            self._gate.observe(passage)
        return attempt

    async def expire(self, caller: Caller, proposal_id: str) -> None:
        async with self._database.write() as db:
            own = proposals.c.id == proposal_id, proposals.c.owner == caller.owner
            await _close(db, Reason.EXPIRED, _waits(), *own)

    async def cancel(self, caller: Caller, proposal_id: str) -> None:
        async with self._database.write() as db:
            row = await self._own(db, caller, proposal_id)
            if row.state == "done":
                raise Refusal(Reason.WRONG_STATE, "That was already saved, so it is not cancelled.")
            if row.state == Reason.CANCELLED:
                return
            _require_pending(row)
            await _close(db, Reason.CANCELLED, proposals.c.id == row.id)
            await _tell(db, caller, row, Said("assistant", CANCELLED))
            record = caller.record("proposal.cancel", ("proposal", row.id), {})
            await self._trail.append(db, [record])

    async def _own(self, db: AsyncConnection, caller: Caller, proposal_id: str) -> Row[Any]:
        query = select(proposals).where(
            proposals.c.id == proposal_id, proposals.c.owner == caller.owner
        )
        row = (await db.execute(query.with_for_update())).first() if is_id(proposal_id) else None
        if row is None:
            raise Refusal(Reason.NOT_FOUND, "You have no such proposal. Nothing was saved.")
        return row

    def _unseal(self, caller: Caller, row: Row[Any]) -> list[Held]:
        if caller.principal.kind != "user":
            raise Refusal(Reason.FORBIDDEN, "Only a person can confirm.")
        _require_pending(row)
        try:
            return _CALLS.validate_json(self._keys.proposals.decrypt(row.sealed))
        except InvalidToken:  # The secret key was changed meanwhile.
            raise Refusal(Reason.STALE, _CLOSED[Reason.STALE]) from None

    async def _refused(
        self, caller: Caller, proposal_id: str, passages: Sequence[Passage], refusal: Refusal
    ) -> None:
        for passage in passages:
            if refusal.reason is Reason.UNAVAILABLE:
                passage.refuse(refusal)
            elif passage.refusal is None:
                passage.refuse(Refusal(Reason.CANCELLED, "It was not saved, as another was not."))
        records = [record for passage in passages for record in passage.records()]
        if not records:
            named, details = proposal_id if is_id(proposal_id) else None, {"reason": refusal.reason}
            records = [caller.record("proposal.confirm", ("proposal", named), details, "denied")]
        async with self._database.write() as db:
            in_doubt = passages and refusal.reason is Reason.UNAVAILABLE
            if in_doubt and (await self._own(db, caller, proposal_id)).state == "done":
                return  # It committed with its records, and only the database's answer was lost.
            if passages and refusal.reason.status < 500:
                await _close(db, Reason.STALE, proposals.c.id == proposal_id, _waits())
            await self._trail.append(db, records)


def _waits() -> ColumnElement[bool]:
    return proposals.c.state == "pending"


def _require_pending(row: Row[Any]) -> None:
    if row.state != "pending" or row.expires_at <= datetime.now(UTC):
        reason = Reason.EXPIRED if row.state == "pending" else Reason(row.state)
        raise Refusal(reason, _CLOSED[reason])


async def _close(
    db: AsyncConnection, state: str, *which: ColumnElement[bool], outcome: str | None = None
) -> None:
    await db.execute(
        proposals.update().where(*which).values(state=state, sealed=None, outcome=outcome)
    )


async def _tell(db: AsyncConnection, caller: Caller, row: Row[Any], said: Said) -> None:
    """A proposal that is settled by its own route still gets an answer in its conversation."""
    if row.conversation_id and caller.channel == "api":
        await add_messages(db, row.conversation_id, [said])


def _confirmed(passages: Sequence[Passage]) -> Confirmed:
    results = [passage.result for passage in passages]
    return Confirmed(
        receipt="\n\n".join(passage.in_words() for passage in passages),
        result=results[0],
        results=results,
        calls=[passage.decision() for passage in passages],
    )
