"""Stores, lists and cancels proposals. confirmation.py runs one."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any, Literal
from uuid import uuid4

from pydantic import BaseModel
from sqlalchemy import Row, and_, bindparam, func, select
from sqlalchemy.ext.asyncio import AsyncConnection

from doorward.gateway.gate.caller import Caller
from doorward.gateway.gate.held_call import (
    HeldCall,
    approvers_of,
    calls_alone,
    preview,
    with_previews,
)
from doorward.gateway.gate.ownership import (
    lost_roles,
    recording_refusals,
    refused_attempt,
    require_roles,
    roles_of,
)
from doorward.gateway.gate.proposals import answers, table
from doorward.gateway.gate.proposals.answers import CANCELLED, Confirmed, OnSettled, Settlement
from doorward.gateway.gate.proposals.approval import Approval
from doorward.gateway.gate.references import REFERENCE, new_reference
from doorward.gateway.gate.text import markdown
from doorward.gateway.infra.audit.trail import Trail
from doorward.gateway.infra.errors import Reason, Refusal
from doorward.gateway.infra.keys import Keys
from doorward.gateway.infra.offload import offload
from doorward.gateway.infra.storage.database import Database
from doorward.gateway.infra.storage.tables import proposals

_MOST_LISTED = 50
_MOST_CHARACTERS_LISTED = 2_000_000
_MOST_AWAITING_APPROVAL = 500
_MADE_UNDER_A_LOST_ROLE = "That was proposed under a role that you no longer hold."
_HAS_NOT_LAPSED = and_(
    proposals.c.state != Reason.EXPIRED.value, proposals.c.state != Reason.STALE.value
)
_OF_TASK = (
    select(proposals)
    .where(proposals.c.task == bindparam("task"), proposals.c.owner == bindparam("owner"))
    .where(proposals.c.approval.is_not(None) | _HAS_NOT_LAPSED)
    .order_by(proposals.c.expires_at.desc())
    .limit(_MOST_LISTED)
)


class PendingAction(BaseModel):
    id: str
    ref: str
    preview: str
    expires_at: datetime
    state: Literal["pending", "awaiting_approval"] = "pending"
    """It waits for your yes, or for a second person's approval."""


class ActionStatus(BaseModel):
    id: str
    ref: str
    state: str
    """Open: `pending`, `awaiting_approval`, `awaiting_client`. Ended: `done`, `declined`,
    `cancelled`, `expired`, `stale`."""
    standing: str = ""
    """The same, but `done` is `confirmed`, `approved`, `failed` or `unknown`, and a proposal that
    a later message ended is `dropped`."""
    preview: str
    expires_at: datetime
    waits_for: list[str] = []
    """The roles that have yet to approve."""
    approved_by: dict[str, str] = {}
    message: str | None = None
    """How it ended, as Markdown: the receipt, or why nothing ran."""
    answer: Confirmed | None = None
    """Once it is `done`: what confirming it returns."""


@dataclass(frozen=True)
class Proposals:
    _database: Database
    _trail: Trail
    _keys: Keys
    _on_settled: OnSettled

    async def propose(
        self,
        caller: Caller,
        calls: Sequence[HeldCall],
        *,
        task: str | None = None,
        replaces: str | None = None,
    ) -> PendingAction:
        """Stores the calls. `replaces` is a pending proposal whose calls are among them.

        A person's calls that need no confirmation go straight to their approvers.
        """
        now = datetime.now(UTC)
        reference = new_reference()
        limits = caller.policy.limits
        seconds = limits.confirm_within_seconds
        if caller.work:
            seconds = limits.agents.wait_for_a_person_seconds
        pending = PendingAction(
            id=uuid4().hex,
            ref=reference,
            preview=preview(calls, reference),
            expires_at=now + timedelta(seconds=seconds),
        )
        kept = None
        if task is not None:
            kept = await offload(partial(table.keep, self._keys, caller, calls), calls)
        insert = proposals.insert().values(
            **pending.model_dump(),
            owner=caller.owner,
            conversation_id=caller.conversation_id,
            roles=roles_of(caller),
            task=task,
            calls=kept,
            sealed=await offload(partial(table.seal, self._keys, calls), calls),
        )
        async with self._database.write() as db:
            if replaces is not None:
                if (await table.lock(db, caller, replaces)).state != "pending":
                    message = "The proposal was answered meanwhile. Send this request again."
                    raise Refusal(Reason.WRONG_STATE, message)
                await table.close(db, Reason.STALE, proposals.c.id == replaces)
            # approvals.py expires the others, since their requesters must be told.
            is_overdue = ~table.IS_AWAITING_APPROVAL & (proposals.c.expires_at <= now)
            await table.close(db, Reason.EXPIRED, table.IS_OPEN, is_overdue)
            await db.execute(insert)
            if not (caller.work or any(call.needs_confirmation for call in calls)):
                return await self.ask_approval(db, caller, pending.id, confirmed=False)
        return pending

    async def ask_approval(
        self,
        db: AsyncConnection,
        caller: Caller,
        proposal_id: str,
        roles: Collection[str] = (),
        *,
        confirmed: bool,
    ) -> PendingAction:
        """Makes an open proposal wait for these roles too, by default those of its held calls.

        A role that is new to it starts its time, and its alert, afresh.
        """
        row = await table.lock(db, caller, proposal_id)
        calls = await self.held_calls(row)
        if row.approval:
            approval = Approval.of(row)
        else:
            await _require_room(db, caller)
            approval = Approval.new(caller, [call.tool for call in calls], confirmed=confirmed)
        needed = sorted({*approval.roles, *(roles or approvers_of(calls))})
        if needed == approval.roles:
            return PendingAction.model_validate({**row._asdict(), "state": table.AWAITING_APPROVAL})
        now = datetime.now(UTC)
        approval.roles = needed
        approval.asked_at = now
        pending = PendingAction(
            id=row.id,
            ref=row.ref,
            preview=with_previews(calls, answers.waits_for(needed, row.ref)),
            expires_at=now + timedelta(seconds=caller.policy.limits.approve_within_seconds),
            state="awaiting_approval",
        )
        update = proposals.update().values(
            **pending.model_dump(exclude={"id", "ref"}),
            org_id=str(caller.principal.org_id),
            approval=approval.model_dump_json(),
            alert_at=now,
        )
        await db.execute(update.where(proposals.c.id == row.id))
        details = {
            "tool": ", ".join(approval.tools),
            "approvers": needed,
            "confirmed": approval.confirmed,
            "decision_ids": [call.decision_id for call in calls],
        }
        record = caller.record("approval.request", ("proposal", row.id), details, "pending")
        await self._trail.append(db, [record])
        return pending

    async def status(self, caller: Caller, proposal_id: str) -> ActionStatus:
        """Where one of the caller's proposals stands."""
        attempt = recording_refusals(
            self._database, self._trail, caller, "proposal.read", "proposal", proposal_id
        )
        async with attempt:
            row = await table.find(self._database, caller, "id", proposal_id)
            if row is None:
                raise table.missing()
            require_roles(caller, row.roles, _MADE_UNDER_A_LOST_ROLE)
        status = ActionStatus.model_validate(row, from_attributes=True)
        status.state = table.state_of(row)
        status.standing = answers.standing(row)
        if status.state not in ("pending", table.AWAITING_APPROVAL):
            status.preview = calls_alone(status.preview)
        if row.approval:
            approval = Approval.of(row)
            status.approved_by = approval.given()
            if status.state == table.AWAITING_APPROVAL:
                status.waits_for = approval.missing()
        if status.state == "done":
            status.answer = Confirmed.model_validate_json(row.outcome)
            status.message = status.answer.receipt
        elif status.state not in table.OPEN:
            status.message = markdown.escape(table.why_closed(row))
        return status

    async def standings(self, caller: Caller, references: Collection[str]) -> dict[str, str]:
        """The standing of each of these proposals that is the caller's, by its reference."""
        query = select(*proposals.c["ref", "state", "outcome", "approval", "expires_at"]).where(
            proposals.c.owner == caller.owner, proposals.c.ref.in_(references)
        )
        async with self._database.read() as db:
            rows = (await db.execute(query)).all()
        return {row.ref: answers.standing(row) for row in rows}

    async def of_task(self, caller: Caller, task: str) -> Sequence[Row[Any]]:
        """The caller's proposals of one task, the oldest first, but for any that got no yes."""
        rows = await self._database.execute(_OF_TASK, {"task": task, "owner": caller.owner})
        return rows.all()[::-1]

    async def approved_for_client(
        self, caller: Caller, references: Sequence[str]
    ) -> Row[Any] | None:
        """One of these proposals that has its approvals, and waits to be handed to the client."""
        if not references:
            return None
        query = select(proposals).where(
            proposals.c.owner == caller.owner,
            proposals.c.ref.in_(references[-_MOST_LISTED:]),
            proposals.c.state == table.AWAITING_CLIENT,
            proposals.c.approval.is_not(None),
            proposals.c.expires_at > datetime.now(UTC),
        )
        return (await self._database.execute(query)).first()

    async def move(self, proposal_ids: Sequence[str], task: str) -> None:
        """Gives proposals to another task."""
        update = proposals.update().where(proposals.c.id.in_(proposal_ids))
        async with self._database.write() as db:
            await db.execute(update.values(task=task))

    async def held_calls(self, row: Row[Any]) -> list[HeldCall]:
        """The calls of an open proposal."""
        return await offload(partial(table.unseal, self._keys, row.sealed), row.sealed)

    async def id_of(self, caller: Caller, id_or_reference: str) -> str:
        """The id of the caller's proposal with this reference. Any other text is returned as is."""
        if not REFERENCE.fullmatch(id_or_reference):
            return id_or_reference
        row = await table.find(self._database, caller, "ref", id_or_reference)
        return str(row.id) if row else id_or_reference

    async def waiting(self, caller: Caller) -> list[PendingAction]:
        """The newest that wait for a yes, then for approval: of the given conversation, if any."""
        newest_first = table.IS_PENDING.desc(), proposals.c.expires_at.desc(), proposals.c.id
        length = func.length(proposals.c.preview)
        before = func.sum(length).over(order_by=newest_first) - length
        all_columns = table.WITH_CONVERSATION_ROLES.selected_columns
        columns = (column for column in all_columns if column.name not in ("sealed", "calls"))
        query = select(*columns, before.label("characters_before")).where(
            proposals.c.owner == caller.owner,
            table.IS_PENDING | table.IS_AWAITING_APPROVAL,
            proposals.c.expires_at > datetime.now(UTC),
        )
        if caller.conversation_id:
            query = query.where(proposals.c.conversation_id == caller.conversation_id)
        newest = query.order_by(*newest_first).limit(_MOST_LISTED).subquery()
        listed = select(newest).where(newest.c.characters_before < _MOST_CHARACTERS_LISTED)
        async with self._database.read() as db:
            rows = await db.execute(listed.order_by(newest.c.characters_before))
        return [
            PendingAction.model_validate(row, from_attributes=True)
            for row in rows
            if not (lost_roles(caller, row.roles) or lost_roles(caller, row.conversation_roles))
        ]

    async def find(self, caller: Caller, by: Literal["id", "ref"], value: str) -> Row[Any] | None:
        """The caller's proposal that a chat message points at. A refused attempt is recorded."""
        if not value:
            return None
        try:
            row = await table.find(self._database, caller, by, value)
        except Refusal as refusal:
            await self._record_refusal(caller, "proposal.select", value, refusal, by)
            raise
        if row is None:
            await self._record_refusal(caller, "proposal.select", value, table.missing(), by)
        return row

    async def keep_pending(self, caller: Caller, proposal_id: str) -> PendingAction | None:
        """The proposal, if it is still pending. One with no conversation joins the caller's."""
        row = await table.find(self._database, caller, "id", proposal_id)
        if row is None or table.state_of(row) != "pending" or lost_roles(caller, row.roles):
            return None
        if caller.conversation_id and not row.conversation_id:
            update = proposals.update().where(proposals.c.id == row.id)
            async with self._database.write() as db:
                await db.execute(update.values(conversation_id=caller.conversation_id))
        return PendingAction.model_validate(row, from_attributes=True)

    async def drop(self, caller: Caller, proposal_id: str) -> bool:
        """Ends a pending proposal early. False if it was answered meanwhile."""
        async with self._database.write() as db:
            row = await table.lock(db, caller, proposal_id)
            if row.state != "pending":
                return False
            await table.close(db, Reason.EXPIRED, proposals.c.id == row.id, outcome=table.DROPPED)
        return True

    async def cancel(self, caller: Caller, proposal_id: str) -> None:
        try:
            await self._cancel(caller, proposal_id)
        except Refusal as refusal:
            await self._record_refusal(caller, "proposal.cancel", proposal_id, refusal)
            raise

    async def _cancel(self, caller: Caller, proposal_id: str) -> None:
        async with self._database.write() as db:
            row = await table.lock(db, caller, proposal_id)
            if row.state == "done":
                raise Refusal(Reason.WRONG_STATE, "That was already saved, so it is not cancelled.")
            if row.state == Reason.CANCELLED:
                return
            table.require_open(row)
            details = {}
            with suppress(Refusal):  # After a change of key, its calls cannot be read.
                details["decision_ids"] = [call.decision_id for call in await self.held_calls(row)]
            await table.close(db, Reason.CANCELLED, proposals.c.id == row.id)
            await self._on_settled(db, caller, row.conversation_id, Settlement(text=CANCELLED))
            record = caller.record("proposal.cancel", ("proposal", row.id), details)
            await self._trail.append(db, [record])

    async def _record_refusal(
        self,
        caller: Caller,
        action: str,
        key: str,
        refusal: Refusal,
        by: Literal["id", "ref"] = "id",
    ) -> None:
        record = await refused_attempt(self._database, caller, action, "proposal", key, refusal, by)
        await self._trail.record(record)


async def _require_room(db: AsyncConnection, caller: Caller) -> None:
    """No one requester may fill the approvers' inbox."""
    waiting = select(func.count()).where(
        proposals.c.owner == caller.owner,
        table.IS_AWAITING_APPROVAL,
        proposals.c.expires_at > datetime.now(UTC),
    )
    if (await db.scalar(waiting) or 0) >= _MOST_AWAITING_APPROVAL:
        message = (
            f"You have {_MOST_AWAITING_APPROVAL} calls waiting for approval. Cancel one first."
        )
        raise Refusal(Reason.WRONG_STATE, message)
