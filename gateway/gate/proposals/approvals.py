"""Approval by a second person: approving, declining and expiring the proposals that wait for one.

The last approval hands the proposal to confirmation.py as its requester, so it takes the path of
any confirmed call. An approver is told that it ran, and never what it returned.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Protocol

from sqlalchemy import Row, select
from sqlalchemy.ext.asyncio import AsyncConnection

from doorward.gateway.gate.caller import Caller
from doorward.gateway.gate.masking.values import Masker
from doorward.gateway.gate.proposals import table
from doorward.gateway.gate.proposals.answers import Confirmed, OnSettled, Settlement
from doorward.gateway.gate.proposals.approval import AgentRun, Approval, Approver
from doorward.gateway.gate.proposals.confirmation import Confirmations
from doorward.gateway.gate.references import strip_references
from doorward.gateway.gate.text import markdown
from doorward.gateway.infra.audit.trail import Trail
from doorward.gateway.infra.errors import Reason, Refusal
from doorward.gateway.infra.storage.database import Database
from doorward.gateway.infra.storage.tables import is_id, proposals
from doorward.gateway.policy import Policy
from doorward.tools import Principal

_EXPIRED = "Nobody approved it in time, so nothing was saved."
_NOT_RUN = "It was not run: it is no longer allowed, or something changed. Its requester is told."
_TOLD_TO_APPROVER = {
    "allowed": "Approved. It ran as its requester, who is told the outcome.",
    table.AWAITING_CLIENT: "Approved. It runs when its requester's app goes on.",
    table.AWAITING_APPROVAL: "Approved. It still waits for another person.",
}
_SENT = "Approved. It was sent as its requester, who is told the outcome."


class AgentRequesters(Protocol):
    """What approval needs of the agents' layer, for a call that an agent or a service made."""

    async def prepare(self) -> None:
        """Gets ready for `settled`. It is called before that transaction opens."""

    async def caller(self, run: AgentRun, approver: Caller) -> Caller:
        """The agent with its present rights. It is refused if the run cannot go on."""

    async def settled(
        self,
        db: AsyncConnection,
        run: AgentRun,
        proposal_id: str,
        text: str,
        *,
        refused: bool = False,
    ) -> None:
        """Tells the run how its request ended, and lets it go on. Declined is not `refused`."""


@dataclass(frozen=True)
class Approvals:
    _database: Database
    _trail: Trail
    _confirmations: Confirmations
    _on_settled: OnSettled
    _agents: AgentRequesters

    async def find(self, person: Caller, proposal_id: str) -> Row[Any] | None:
        """The proposal of the person's organisation with this id, if it has asked for approval."""
        if not is_id(proposal_id):
            return None
        query = select(proposals.c.id, proposals.c.approval).where(
            proposals.c.id == proposal_id, proposals.c.org_id == str(person.principal.org_id)
        )
        return (await self._database.execute(query)).first()

    async def approve(self, person: Caller, found: Row[Any]) -> str:
        """Adds the person's approval, and runs the calls if it was the last one needed."""
        async with self._recording_refusal(person, "approval.approve", found.id):
            lapsed = await Approval.of(found).lapsed(self._database, person.policy)
            async with self._database.write() as db:
                row, approval = await _lock_for(db, person, found.id)
                approval.drop(lapsed)
                counts = await self._add(db, person, row, approval)
        if approval.missing():
            return _TOLD_TO_APPROVER[table.AWAITING_APPROVAL]
        answer, ran_now = await self._run(person, row, approval)
        if not (counts or ran_now):
            raise Refusal(Reason.WRONG_STATE, "That was approved already.")
        return _TOLD_TO_APPROVER.get(answer.outcome, _SENT)

    async def decline(self, person: Caller, found: Row[Any], reason: str) -> None:
        """One no ends the request, whoever has approved it so far."""
        reason = strip_references(Masker(person.policy.fields).data(" ".join(reason.split())))
        text = f"{person.principal.name} declined it, so nothing was saved."
        if reason:
            text += f" Their reason: {reason}"
        if Approval.of(found).run:
            await self._agents.prepare()
        async with (
            self._recording_refusal(person, "approval.decline", found.id),
            self._database.write(person.lock) as db,
        ):
            row, approval = await _lock_for(db, person, found.id)
            await self._end(db, person.policy, row, Reason.DECLINED, text)
            details = {**_about(approval), "note": reason}
            record = person.record("approval.decline", ("proposal", row.id), details)
            await self._trail.append(db, [record])

    async def expire(self, policy: Policy) -> None:
        """Ends the requests whose time is up, and tells their requesters."""
        is_overdue = table.IS_AWAITING_APPROVAL & (proposals.c.expires_at <= datetime.now(UTC))
        query = select(proposals.c.id, proposals.c.approval).where(is_overdue)
        for overdue in (await self._database.execute(query)).all():
            approval = Approval.of(overdue)
            if approval.run:
                await self._agents.prepare()
            requester = _to_tell(policy, approval)
            async with self._database.write(requester.lock) as db:
                row = await _lock(db, overdue.id)
                if row is None or row.state != table.AWAITING_APPROVAL:
                    continue
                await self._end(db, policy, row, Reason.EXPIRED, _EXPIRED)
                resource = ("proposal", row.id)
                record = requester.record("approval.expire", resource, _about(approval), "failed")
                await self._trail.append(db, [record])

    async def _add(
        self, db: AsyncConnection, person: Caller, row: Row[Any], approval: Approval
    ) -> bool:
        """Returns whether the approval counts. With none missing, it only tries the run again."""
        if not approval.missing():
            return False
        approver = Approver.of(person)
        if not approval.gains_by(approver):
            roles = " and ".join(approval.missing())
            raise Refusal(Reason.WRONG_STATE, f"It waits for a different person, as {roles}.")
        approval.approvers.append(approver)
        this = proposals.update().where(proposals.c.id == row.id)
        await db.execute(this.values(approval=approval.model_dump_json()))
        record = person.record("approval.approve", ("proposal", row.id), _about(approval))
        await self._trail.append(db, [record])
        return True

    async def _run(
        self, person: Caller, row: Row[Any], approval: Approval
    ) -> tuple[Confirmed, bool]:
        """Returns the requester's answer, and whether it was this attempt that ran the calls."""
        try:
            requester = await self._requester(person, row, approval)
            attempt = await self._confirmations.confirm(requester, row.id)
            if isinstance(attempt.answer, Refusal):
                raise attempt.answer
        except Refusal as refusal:
            if refusal.status >= 500:
                message = "Your approval is kept, but the call could not be run. Approve it again."
                raise Refusal(refusal.reason, message) from None
            await self._end_refused(person, row.id, refusal)
            raise Refusal(Reason.STALE, _NOT_RUN) from None
        if approval.run and attempt.results:
            async with self._database.write(person.lock) as db:
                await self._agents.settled(db, approval.run, row.id, attempt.answer.receipt)
        return attempt.answer, bool(attempt.results)

    async def _requester(self, person: Caller, row: Row[Any], approval: Approval) -> Caller:
        if approval.run:
            await self._agents.prepare()
            return await self._agents.caller(approval.run, person)
        principal = await approval.requester.recall(self._database, person.policy)
        if principal is None:
            raise Refusal(Reason.FORBIDDEN, "Its requester is gone or suspended.")
        return _in_no_request(principal, person.policy, row.conversation_id)

    async def _end_refused(self, person: Caller, proposal_id: str, refusal: Refusal) -> None:
        """The gate may have closed the proposal already, but it has told nobody."""
        async with self._database.write(person.lock) as db:
            row = await _lock(db, proposal_id)
            if row is None or row.outcome is not None or row.state == Reason.CANCELLED:
                return
            text = f"It was approved, but not run. {refusal.message}"
            await self._end(db, person.policy, row, Reason.STALE, text)
            details = {**_about(Approval.of(row)), "reason": refusal.reason}
            record = person.record("approval.run", ("proposal", row.id), details, "denied")
            await self._trail.append(db, [record])

    async def _end(
        self, db: AsyncConnection, policy: Policy, row: Row[Any], state: Reason, text: str
    ) -> None:
        """Closes a request that did not run, and tells its requester why."""
        approval = Approval.of(row)
        await table.close(db, state, proposals.c.id == row.id, outcome=text)
        if approval.run:
            refused = state is not Reason.DECLINED
            await self._agents.settled(db, approval.run, row.id, text, refused=refused)
            return
        told = markdown.escape(f"Your request to run {', '.join(approval.tools)} has ended. {text}")
        # A reason for declining is another person's text.
        settlement = Settlement(text=told, untrusted=state is Reason.DECLINED)
        await self._on_settled(db, _to_tell(policy, approval), row.conversation_id, settlement)

    @asynccontextmanager
    async def _recording_refusal(
        self, person: Caller, action: str, proposal_id: str
    ) -> AsyncIterator[None]:
        try:
            yield
        except Refusal as refusal:
            if refusal.reason is not Reason.UNAVAILABLE:
                details = {"reason": refusal.reason}
                record = person.record(action, ("proposal", proposal_id), details, "denied")
                await self._trail.record(record)
            raise


async def _lock(db: AsyncConnection, proposal_id: str) -> Row[Any] | None:
    query = select(proposals).where(proposals.c.id == proposal_id)
    return (await db.execute(query.with_for_update())).first()


async def _lock_for(
    db: AsyncConnection, person: Caller, proposal_id: str
) -> tuple[Row[Any], Approval]:
    """A request that waits and that this person may settle. To others, it does not exist."""
    row = await _lock(db, proposal_id)
    approval = Approval.of(row) if row else None
    if approval and approval.is_behind(person.principal):
        raise Refusal(Reason.FORBIDDEN, "That is your own request, so another person settles it.")
    if row is None or approval is None or not approval.is_for(person.principal):
        raise Refusal(Reason.NOT_FOUND, "There is nothing of yours with that id.")
    if table.state_of(row) == Reason.EXPIRED:
        raise Refusal(Reason.EXPIRED, "That request has expired.")
    if row.state != table.AWAITING_APPROVAL:
        raise Refusal(Reason.WRONG_STATE, "That request was settled already.")
    return row, approval


def _to_tell(policy: Policy, approval: Approval) -> Caller:
    """The requester with no rights, who may be suspended by now."""
    return _in_no_request(approval.requester.without_roles(), policy, conversation_id=None)


def _in_no_request(principal: Principal, policy: Policy, conversation_id: str | None) -> Caller:
    """A caller for work that no request of theirs started.

    Its channel is `api`, on which an outcome is added to its proposal's conversation.
    """
    return Caller(principal, policy, "api", address=None, conversation_id=conversation_id)


def _about(approval: Approval) -> dict[str, object]:
    return {
        "tool": ", ".join(approval.tools),
        "requester": approval.requester.email,
        "approvers": approval.roles,
        "approvals": approval.given(),
    }
