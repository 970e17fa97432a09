"""A person's actions on work that was not done: trying a run again, or making its call themselves.

Such a call passes the gate as the person. It is claimed before it is made, and the claim is given
up only if it certainly had no effect, so that two clicks or two people make it once.
"""

from dataclasses import dataclass, replace
from typing import Any

from pydantic import BaseModel
from sqlalchemy import Row, select
from sqlalchemy.ext.asyncio import AsyncConnection

from doorward.gateway.agents import omissions, retries, runs, schedules
from doorward.gateway.agents.identities import agency_of, require_enabled
from doorward.gateway.agents.inbox import not_done
from doorward.gateway.agents.inbox.actions import Inbox, Order
from doorward.gateway.agents.inbox.visibility import (
    RunVisibility,
    has_id,
    not_yours,
    require_not_closed,
    visible_messages,
)
from doorward.gateway.agents.omissions import Omission, tool_in_words
from doorward.gateway.agents.runs import Run, Runs
from doorward.gateway.gate.caller import Caller
from doorward.gateway.gate.gate import Gate
from doorward.gateway.gate.masking.placeholders import Placeholders
from doorward.gateway.gate.proposals import table as proposal_table
from doorward.gateway.gate.proposals.confirmation import Confirmations
from doorward.gateway.gate.proposals.store import Proposals
from doorward.gateway.gate.provenance.ledger import Ledger
from doorward.gateway.infra.errors import Reason, Refusal
from doorward.gateway.infra.storage import agent_tables as tables
from doorward.gateway.infra.storage.agent_tables import outbox
from doorward.gateway.infra.storage.database import Database
from doorward.gateway.infra.storage.tables import proposals
from doorward.gateway.policy.catalog.builtin_tools import SCHEDULE


class FollowUp(BaseModel):
    receipt: str | None = None
    preview: str | None = None
    """What the call would do, if it waits for your yes."""
    proposal: str | None = None
    """POST this to the same route to say yes."""


@dataclass(frozen=True)
class FollowUps:
    _database: Database
    _visibility: RunVisibility
    _gate: Gate
    _proposals: Proposals
    _confirmations: Confirmations
    _inbox: Inbox
    _runs: Runs

    async def retry(self, person: Caller, run_id: str) -> None:
        """Queues a run again. One that is under way already is left to go on."""
        await self._runs.jobs.start()
        async with (
            self._visibility.recording_denial(person, "run.retry", "run", run_id),
            self._database.write(person.lock) as db,
        ):
            run = await self._find_run(db, person, run_id)
            if run.state in ("queued", "running"):
                return
            made = [await _withdraw_unless_made(db, one) for one in omissions.outstanding(run)]
            if any(made) or not await retries.can_retry(db, run):
                message = "That run has not failed, or trying it again could repeat what it did."
                raise Refusal(Reason.WRONG_STATE, message)
            require_enabled(person.policy, run)
            await retries.requeue(db, self._runs, run, f"Tried again by {person.principal.name}.")
            await self._runs.trail.append(db, [person.record("run.retry", ("run", run.id), {})])

    async def take_over(
        self, person: Caller, run_id: str, omission_id: str, proposal: str | None
    ) -> FollowUp:
        """Makes a run's refused call as the person, or confirms the `proposal` that this gave."""
        await self._runs.jobs.start()
        async with (
            self._visibility.recording_denial(person, "run.take_over", "run", run_id),
            self._database.write(person.lock) as db,
        ):
            run = await self._find_run(db, person, run_id)
            omission = _open_omission(run, omission_id, proposal)
            if proposal is None and await _withdraw_unless_made(db, omission):
                outcome = FollowUp(receipt=f"{tool_in_words(omission.tool)} was confirmed already.")
                await self._mark_done(db, person, run.id, omission, outcome)
                return outcome
            await _replace(db, run.id, omission.model_copy(update={"state": "claimed"}))
        tool = person.policy.pack.tools_by_name.get(omission.tool)
        if tool is not None and tool.sends and omission.tool != SCHEDULE.name:
            person = replace(person, replying_to=run.id)  # An outdated reply is refused.
        try:
            if proposal:
                outcome = await self._confirm(person, proposal)
            elif omission.tool == SCHEDULE.name:
                outcome = await self._plan(person, run, omission.arguments or {})
            else:
                outcome = await self._call(person, run, omission.tool, omission.arguments or {})
        except Refusal as refusal:
            if refusal.reason is not Reason.UNKNOWN:
                async with self._database.write(person.lock) as db:
                    await _replace(db, run.id, omission)
            raise
        async with self._database.write(person.lock) as db:
            if outcome.proposal:
                omission.proposal = outcome.proposal
                await _replace(db, run.id, omission)
            else:
                await self._mark_done(db, person, run.id, omission, outcome)
        return outcome

    async def resend(self, person: Caller, message_id: str) -> FollowUp:
        """Sends a failed message again as the person. Asking for it is their confirmation."""
        async with (
            self._visibility.recording_denial(person, "message.retry", "message", message_id),
            self._database.write(person.lock) as db,
        ):
            message = await self._claim_message(db, person, message_id)
        tool, given = agency_of(person.policy).reply(message.medium, message.body)
        arguments = {**given, "contact_id": f"#{message.contact}"}
        if "subject" in arguments:
            arguments["subject"] = message.subject
        person = replace(person, replying_to=message.run_id)  # An outdated reply is refused.
        try:
            outcome = await self._call(person, None, tool.name, arguments)
            if outcome.proposal:
                outcome = await self._confirm(person, outcome.proposal)
        except Refusal as refusal:
            if refusal.reason is not Reason.UNKNOWN:
                async with self._database.write(person.lock) as db:
                    release = outbox.update().where(outbox.c.id == message.id)
                    await db.execute(release.values(state="failed"))
            raise
        await self._runs.trail.record(person.record("message.retry", ("message", message.id), {}))
        return outcome

    async def _find_run(self, db: AsyncConnection, person: Caller, run_id: str) -> Run:
        run = await self._visibility.find_work(db, person, tables.runs, run_id)
        require_not_closed(person, run)
        return run

    async def _claim_message(self, db: AsyncConnection, person: Caller, key: str) -> Row[Any]:
        wanted = has_id(outbox, key)
        contacts = await self._visibility.contact_names_in(db, person, outbox, wanted)
        query = select(outbox).where(wanted, visible_messages(person, contacts))
        message = (await db.execute(query)).first()
        if message is None:
            raise not_yours()
        if message.state == "unknown":
            raise Refusal(Reason.WRONG_STATE, not_done.MAY_HAVE_GONE)
        if not not_done.can_resend(message):
            why = "Only a message to a contact that has failed is sent again, and only once."
            raise Refusal(Reason.WRONG_STATE, why)
        await db.execute(outbox.update().where(wanted).values(state="retried"))
        return message

    async def _call(
        self, person: Caller, run: Run | None, tool: str, arguments: dict[str, Any]
    ) -> FollowUp:
        """The arguments of a `run` that has read an outsider's text stay untrusted."""
        fields = person.policy.fields
        ledger = Ledger(fields.untrusted, Placeholders(fields), fields.trusts_host)
        if run is not None and run.untrusted:
            ledger.seen_untrusted = True
            ledger.trust(run.contact or "")
        result = await self._gate.call(person, tool, arguments.copy, ledger=ledger if run else None)
        if result.refusal:
            raise result.refusal
        if result.held is None:
            return FollowUp(receipt=result.in_words())
        proposal = await self._proposals.propose(person, [result.held])
        return FollowUp(preview=result.held.preview, proposal=proposal.id)

    async def _confirm(self, person: Caller, proposal: str) -> FollowUp:
        answer = (await self._confirmations.confirm(person, proposal)).answer
        if isinstance(answer, Refusal):
            raise answer
        return FollowUp(receipt=answer.receipt)

    async def _plan(self, person: Caller, run: Run, arguments: dict[str, Any]) -> FollowUp:
        """Only agents have schedules, so the person gives the agent a plan of one later step."""
        instruction, at = not_done.later_work(person, arguments)
        order = Order(
            kind="plan",
            agent=run.agent,
            prompt=instruction,
            template=None,
            contact=run.contact and f"#{run.contact}",
            at=at,
            untrusted=run.untrusted,
        )
        await self._inbox.start(person, order)
        when = schedules.time_in_words(at, person.principal.timezone)
        return FollowUp(receipt=f"{tool_in_words(run.agent)} will do it {when}.")

    async def _mark_done(
        self, db: AsyncConnection, person: Caller, key: str, omission: Omission, outcome: FollowUp
    ) -> None:
        """A run that failed only for its omissions is done once the last of them is."""
        run = await _replace(db, key, omission.model_copy(update={"state": "done"}))
        await runs.add_event(db, run.id, "did", f"{person.principal.name}: {outcome.receipt}")
        if omission.step is not None:
            await runs.mark_written(db, run, omission.step)
        record = person.record("run.take_over", ("run", run.id), {"tool": omission.tool})
        await self._runs.trail.append(db, [record])
        if run.state == "failed" and run.data.get("finished") and not omissions.outstanding(run):
            await retries.close_failure_notices(db, run)
            await self._runs.end(db, run, "done", "A person did what was left.")


def _open_omission(run: Run, omission_id: str, proposal: str | None) -> Omission:
    if run.state in ("queued", "running"):
        raise Refusal(Reason.WRONG_STATE, "The agent is working on this run. Try again shortly.")
    for omission in omissions.of(run):
        if omission.id != omission_id or omission.state != "open" or omission.arguments is None:
            continue
        if proposal not in (None, omission.proposal):
            raise Refusal(Reason.WRONG_STATE, "That is not its latest preview. Review it again.")
        return omission
    raise Refusal(Reason.WRONG_STATE, "That was done already, or is no longer to be done.")


async def _withdraw_unless_made(db: AsyncConnection, omission: Omission) -> bool:
    """Withdraws a person's earlier proposal for the call, and returns whether it has run instead.

    Its owner or an approver can say yes to it by other routes than the omission's own.
    """
    earlier = proposals.c.id == omission.proposal
    await proposal_table.close(db, Reason.CANCELLED, earlier, proposal_table.IS_OPEN)
    return bool(await db.scalar(select(proposals.c.state).where(earlier)) == "done")


async def _replace(db: AsyncConnection, run_id: str, changed: Omission) -> Run:
    run = await runs.get(db, run_id)
    if run is None:
        raise not_yours()
    stored = [changed if other.id == changed.id else other for other in omissions.of(run)]
    return await omissions.store(db, run, stored)
