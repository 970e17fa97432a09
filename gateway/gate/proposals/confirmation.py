"""Runs a proposal through the gate again, at most once, when it has every yes it needs."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

from sqlalchemy import Row
from sqlalchemy.ext.asyncio import AsyncConnection

from doorward.gateway.gate import records
from doorward.gateway.gate.caller import Caller
from doorward.gateway.gate.calls import CallRequest, ValidCall
from doorward.gateway.gate.gate import Gate
from doorward.gateway.gate.held_call import approvers_of
from doorward.gateway.gate.ownership import refused_attempt, require_roles, roles_of
from doorward.gateway.gate.proposals import answers, table
from doorward.gateway.gate.proposals.answers import Confirmed, OnSettled, Settlement
from doorward.gateway.gate.proposals.approval import Approval, Approver
from doorward.gateway.gate.proposals.store import PendingAction, Proposals
from doorward.gateway.gate.refusals import NeedsApproval, refused_together
from doorward.gateway.gate.results import CallResult
from doorward.gateway.infra.audit.trail import Trail
from doorward.gateway.infra.errors import Reason, Refusal
from doorward.gateway.infra.keys import Keys
from doorward.gateway.infra.offload import offload
from doorward.gateway.infra.storage.database import Database
from doorward.gateway.infra.storage.tables import proposals
from doorward.gateway.policy.decision import admit
from doorward.gateway.policy.decision_types import Check

Also = Callable[[AsyncConnection], Awaitable[None]]
"""Further work for the transaction that moves a proposal on."""
_RECEIPT_WITHHELD = "That was confirmed already, under a role that you no longer hold."


@dataclass(frozen=True)
class Attempt:
    """How a confirmation ended. A repeat has the stored answer, and no results."""

    answer: Confirmed | Refusal
    results: Sequence[CallResult] = ()
    waiting: PendingAction | None = None
    """Set if nothing ran, since the proposal waits for approval."""


@dataclass(frozen=True)
class Confirmations:
    _database: Database
    _trail: Trail
    _keys: Keys
    _gate: Gate
    _proposals: Proposals
    _on_settled: OnSettled

    async def confirm(
        self,
        caller: Caller,
        proposal_id: str,
        also: Also | None = None,
        if_waiting: Also | None = None,
    ) -> Attempt:
        """The claim, the writes, their records and `also` commit together, or not at all.

        Calls that run elsewhere are judged before that transaction, and sent after it. If a call
        lacks an approval, none runs: the proposal starts to wait, and `if_waiting` commits.
        """
        attempted: Sequence[CallRequest] = ()
        requests: Sequence[CallRequest] = ()
        try:
            requests = await self._requests(caller, proposal_id)
            for request in requests:
                if lacks_client_tool(caller, request.name):
                    _require_approvals_as_held(requests)
                    return await self._await_client(caller, proposal_id, request)
            # A refusal here waits, since it may be due to a confirmation that came just before.
            calls = await self._readmit(requests, proposal_id)
            async with self._database.write(caller.lock) as db:
                row = await table.lock(db, caller, proposal_id)
                if row.state == "done":
                    return Attempt(stored_answer(caller, row))
                table.require_open(row)
                attempted = requests
                if isinstance(calls, Refusal):
                    raise calls
                if also:
                    await also(db)
                sends = any(self._gate.runs_elsewhere(call.tool) for call in calls)
                claim = partial(self._claim, db, caller, row, is_final=not sends)
                attempt = await self._gate.run_confirmed(db, calls, claim)
        except NeedsApproval as needs:
            # The decision stopped at one call. The others need what they needed when held.
            undecided = [r.confirms for r in requests if r.confirms and r.trace.refusal is None]
            roles = needs.roles.union(approvers_of(undecided))
            return await self._await_approval(caller, proposal_id, roles, if_waiting)
        except Refusal as refusal:
            attempt = Attempt(refusal, refused_together(attempted, refusal))
            await self._record_refusal(caller, proposal_id, refusal, attempt.results)
        else:
            if sends:
                attempt = await asyncio.shield(self._send(caller, row, calls, attempt))
        for result in attempt.results:
            self._gate.observe(result)
        return attempt

    async def _requests(self, caller: Caller, proposal_id: str) -> list[CallRequest]:
        """The proposal's calls. There are none if it is missing or done, as its lock will show."""
        row = await table.find(self._database, caller, "id", proposal_id)
        if row is None or row.state == "done":
            return []
        approver = caller.work.approver if caller.work else None
        if (approver or caller.principal).kind != "user":
            raise Refusal(Reason.FORBIDDEN, "Only a person can confirm.")
        table.require_open(row)
        held_calls = await offload(partial(table.unseal, self._keys, row.sealed), row.sealed)
        requests = [CallRequest.confirming(caller, held) for held in held_calls]
        if row.approval is None:
            return requests
        approval = Approval.of(row)
        if approval.missing():
            raise NeedsApproval(approval.roles)
        if lapsed := await approval.lapsed(self._database, caller.policy):
            await self._return_to_inbox(caller, proposal_id, lapsed)
            raise NeedsApproval(approval.roles)
        given = approval.given()
        return [replace(r, confirmed=approval.confirmed, approvals=given) for r in requests]

    async def _return_to_inbox(
        self, caller: Caller, proposal_id: str, lapsed: Collection[Approver]
    ) -> None:
        """A client may go on days after the last approval, when its giver has lost the right."""
        async with self._database.write() as db:
            row = await table.lock(db, caller, proposal_id)
            approval = Approval.of(row)
            approval.drop(lapsed)
            update = proposals.update().where(proposals.c.id == row.id, table.IS_OPEN)
            stored = approval.model_dump_json()
            await db.execute(update.values(state=table.AWAITING_APPROVAL, approval=stored))

    async def _await_approval(
        self, caller: Caller, proposal_id: str, roles: Collection[str], also: Also | None
    ) -> Attempt:
        """Keeps the yes, and puts the proposal in the inbox of those who hold the roles."""
        try:
            async with self._database.write(caller.lock) as db:
                row = await table.lock(db, caller, proposal_id)
                if row.state == "done":
                    return Attempt(stored_answer(caller, row))
                table.require_open(row)
                pending = await self._proposals.ask_approval(
                    db, caller, row.id, roles, confirmed=True
                )
                approval = Approval.of(await table.lock(db, caller, row.id))
                answer = answers.awaiting_approval(approval.missing() or approval.roles, row.ref)
                if row.state == "pending":
                    await self._on_settled(
                        db, caller, row.conversation_id, Settlement(text=answer.receipt)
                    )
                    if also:
                        await also(db)
        except Refusal as refusal:
            await self._record_refusal(caller, proposal_id, refusal, ())
            return Attempt(refusal)
        return Attempt(answer, waiting=pending)

    async def _await_client(
        self, caller: Caller, proposal_id: str, request: CallRequest
    ) -> Attempt:
        """Keeps the yes. The calls are judged when a client that has the tool goes on."""
        async with self._database.write() as db:
            row = await table.lock(db, caller, proposal_id)
            if row.state == "done":
                return Attempt(stored_answer(caller, row))
            table.require_open(row)
            this = proposals.update().where(proposals.c.id == row.id)
            if row.state == table.AWAITING_APPROVAL and request.approvals:
                # However late the last approval came, the client has time to go on.
                time = timedelta(seconds=caller.policy.limits.confirm_within_seconds)
                expires_at = max(row.expires_at, datetime.now(UTC) + time)
                await db.execute(this.values(state=table.AWAITING_CLIENT, expires_at=expires_at))
            elif row.state == "pending":
                await db.execute(this.values(state=table.AWAITING_CLIENT))
                record = caller.record("proposal.confirm", ("proposal", row.id), {})
                await self._trail.append(db, [record])
        return Attempt(answers.awaiting_client(request.name))

    async def _readmit(
        self, requests: Sequence[CallRequest], proposal_id: str
    ) -> list[ValidCall] | Refusal:
        try:
            return await self._gate.readmit(requests, proposal_id)
        except Refusal as refusal:
            return refusal

    async def _claim(
        self,
        db: AsyncConnection,
        caller: Caller,
        row: Row[Any],
        results: Sequence[CallResult],
        *,
        is_final: bool,
    ) -> Attempt:
        """Marks the proposal as done, so that a repeat gets this answer and runs nothing."""
        answer = answers.confirmed(results)
        this = proposals.c.id == row.id
        await table.close(db, "done", this, outcome=answer.to_store())
        roles = roles_of(caller)
        if roles != row.roles:  # From now on they guard the receipt.
            await db.execute(proposals.update().where(this).values(roles=roles))
        if is_final:
            settlement = answers.settlement(answer, results)
            await self._on_settled(db, caller, row.conversation_id, settlement)
        return Attempt(answer, results)

    async def _send(
        self, caller: Caller, row: Row[Any], calls: Sequence[ValidCall], claimed: Attempt
    ) -> Attempt:
        """Sends the calls that run elsewhere, and stores their outcomes in place of "unknown"."""
        sent = {result.id: result for result in await self._gate.send_confirmed(calls)}
        results = [sent.get(result.id, result) for result in claimed.results]
        answer = answers.confirmed(results)
        settlement = await offload(partial(answers.settlement, answer, results), answer.results)
        to_record = [record for result in sent.values() for record in records.of_result(result)]
        try:
            async with self._database.write() as db:
                this = proposals.c.id == row.id
                await table.close(db, "done", this, outcome=answer.to_store())
                await self._on_settled(db, caller, row.conversation_id, settlement)
                await self._trail.append(db, to_record)
        except Refusal:  # A result leaves only with its record, and the trail has only intents.
            return Attempt(claimed.answer, results)
        return Attempt(answer, results)

    async def _record_refusal(
        self, caller: Caller, proposal_id: str, refusal: Refusal, results: Sequence[CallResult]
    ) -> None:
        """A proposal whose calls were refused is closed, unless the fault was the gateway's."""
        if not results:
            record = await refused_attempt(
                self._database, caller, "proposal.confirm", "proposal", proposal_id, refusal
            )
            await self._trail.record(record)
            return
        to_record = [record for result in results for record in records.of_result(result)]
        async with self._database.write() as db:
            if refusal.reason is Reason.UNAVAILABLE:
                row = await table.lock(db, caller, proposal_id)
                if row.state == "done":
                    return  # It committed with its records, and only the commit's answer was lost.
            if not refusal.is_temporary:
                await table.close(db, Reason.STALE, proposals.c.id == proposal_id, table.IS_OPEN)
            await self._trail.append(db, to_record)


def _require_approvals_as_held(requests: Sequence[CallRequest]) -> None:
    """Requires the approvals that each call needed when it was held.

    These calls cannot be decided again yet, and approvers should not wait for the client.
    """
    for request in requests:
        if request.confirms and not request.approvals.keys() >= set(request.confirms.approvers):
            raise NeedsApproval(request.confirms.approvers)


def stored_answer(caller: Caller, row: Row[Any]) -> Confirmed:
    """How a proposal that is done ended. It is refused if the caller has lost a role since."""
    require_roles(caller, row.roles, _RECEIPT_WITHHELD)
    return Confirmed.model_validate_json(row.outcome)


def lacks_client_tool(caller: Caller, tool: str) -> bool:
    """Whether a client runs the tool, and the caller's request does not attach it."""
    return admit(caller.policy, caller.principal, caller.requested(tool)).reason is Check.CLIENT
