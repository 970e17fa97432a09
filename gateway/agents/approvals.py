"""A run whose call waits for a second person: who it runs as, and how the run goes on after."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import Row
from sqlalchemy.ext.asyncio import AsyncConnection

from doorward.gateway.agents import refused_calls, runs
from doorward.gateway.agents.identities import caller_for
from doorward.gateway.agents.omissions import tool_in_words
from doorward.gateway.agents.runs import Runs
from doorward.gateway.gate.caller import Caller, Work
from doorward.gateway.gate.proposals.approval import AgentRun
from doorward.gateway.gate.proposals.table import AWAITING_APPROVAL
from doorward.gateway.infra.errors import Reason, Refusal
from doorward.gateway.infra.storage.database import Database


async def pass_on(db: AsyncConnection, run_id: str, option: dict[str, Any]) -> None:
    """Keeps the run waiting, by a request that is in none of its own people's inboxes."""
    await runs.add_request(db, run_id, "approval", "", [option], state=AWAITING_APPROVAL)
    text = f"A second person to approve: {tool_in_words(option['tool'])}."
    await runs.add_event(db, run_id, "asked", text)


@dataclass(frozen=True)
class RunRequesters:
    _database: Database
    _runs: Runs

    async def caller(self, run: AgentRun, approver: Caller) -> Caller:
        async with self._database.read() as db:
            stored = await runs.get(db, run.id)
            if stored is None or stored.state not in runs.LIVE:
                raise Refusal(Reason.CANCELLED, "Its run has ended.")
            work = Work(run.id, approver=approver.principal, step=run.step)
            return await caller_for(db, approver.policy, stored, work)

    async def settled(
        self,
        db: AsyncConnection,
        run: AgentRun,
        proposal_id: str,
        text: str,
        *,
        refused: bool = False,
    ) -> None:
        """The text may quote a service or an approver, so the run has then read untrusted text."""
        request = await _passed_on(db, run.id, proposal_id)
        stored = await runs.get(db, run.id)
        if request is None or stored is None:
            return
        await runs.close_request(db, request, "answered")
        await runs.add_event(db, run.id, "answered", text)
        if refused:
            await refused_calls.note_held(db, stored, request.options[0], text)
        await runs.update(db, run.id, untrusted=True)
        await self._runs.resume(db, stored)

    async def prepare(self) -> None:
        await self._runs.jobs.start()


async def _passed_on(db: AsyncConnection, run_id: str, proposal_id: str) -> Row[Any] | None:
    for request in await runs.open_requests(db, run_id):
        if request.state == AWAITING_APPROVAL and request.options[0]["proposal"] == proposal_id:
            return request
    return None
