"""What commits with a write: its messages, the pipelines it starts, and its line in a timeline."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from sqlalchemy.ext.asyncio import AsyncConnection

from doorward.gateway.agents import runs, threads, triggers
from doorward.gateway.agents.messaging.outbox import Outbox
from doorward.gateway.agents.messaging.send_rules import require_may_send
from doorward.gateway.agents.omissions import tool_in_words
from doorward.gateway.gate.calls import ValidCall
from doorward.gateway.gate.executor import Effects
from doorward.gateway.gate.rows.scope import RowScope
from doorward.gateway.infra.storage.database import Database
from doorward.tools import Letter


@dataclass
class AgentEffects(Effects):
    _database: Database
    _runs: runs.Runs
    _outbox: Outbox

    async def prepare(self, call: ValidCall) -> None:
        if call.tool.sends:  # Its transaction may queue a job.
            await self._runs.jobs.start()

    async def accept(self, db: AsyncConnection, call: ValidCall, scope: RowScope) -> list[Letter]:
        """Starts the requested pipelines, and returns the messages masked, as they will go out."""
        await triggers.start_requested(db, self._runs, call.caller, scope)
        if call.caller.replying_to:
            await threads.require_current(db, call.caller.replying_to)
        letters = []
        for letter in scope.letters:
            subject, body = call.request.conceal([letter.subject, letter.body])
            masked = replace(letter, subject=subject, body=body)
            await require_may_send(db, call.caller, masked, held=call.is_held)
            letters.append(masked)
        return letters

    async def save(
        self, db: AsyncConnection, call: ValidCall, letters: Sequence[Letter], summary: str
    ) -> None:
        for letter in letters:
            await self._outbox.add(db, call.caller, letter, call.request.id)
        await _add_to_timeline(db, call, summary)

    async def before_sending(self, call: ValidCall) -> None:
        if call.caller.work:
            async with self._database.write(call.caller.lock) as db:
                await _add_to_timeline(
                    db, call, f"Sent {tool_in_words(call.tool.name).lower()} to its service."
                )


async def _add_to_timeline(db: AsyncConnection, call: ValidCall, text: str) -> None:
    """Adds a run's write to its timeline. It refuses the write of a turn that is over."""
    work = call.caller.work
    if work is None:
        return
    run = await runs.require_turn(db, call.caller)
    await runs.add_event(db, run.id, "did", text, work.lease)
    if work.step is not None:
        await runs.mark_written(db, run, work.step)
    if call.origins.seen_untrusted and not run.untrusted:
        await runs.update(db, run.id, untrusted=True)
