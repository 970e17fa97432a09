"""The job `ADVANCE`: it claims a run's next turn, takes it, and stores what comes next."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from sqlalchemy.ext.asyncio import AsyncConnection

from doorward.gateway.agents import approvals, plans, refused_calls, runs, threads
from doorward.gateway.agents.execution import turn, turn_outcome
from doorward.gateway.agents.execution.pipelines import Pipelines
from doorward.gateway.agents.execution.turn_outcome import NewRequest, TurnOutcome, has_written
from doorward.gateway.agents.identities import caller_for
from doorward.gateway.agents.runs import Run, RunKind, Runs, kind_of
from doorward.gateway.chat import memory
from doorward.gateway.chat.metering import Meter, metered
from doorward.gateway.chat.providers import Model, ModelError
from doorward.gateway.chat.reply_text import ReplyText
from doorward.gateway.chat.transcript import Transcript
from doorward.gateway.gate.caller import Caller, Work
from doorward.gateway.gate.gate import Gate
from doorward.gateway.gate.ownership import lost_roles, roles_of
from doorward.gateway.gate.proposals.store import Proposals
from doorward.gateway.infra.errors import Reason, Refusal
from doorward.gateway.infra.storage.database import Database
from doorward.gateway.policy import Policy

_MAX_REPORT = 8000


@dataclass(frozen=True)
class Runner:
    database: Database
    gate: Gate
    proposals: Proposals
    runs: Runs
    meter: Meter
    model: Model | None
    context: int
    pipelines: Pipelines
    policy: Callable[[], Policy]

    async def advance(self, run_id: str, ticket: str) -> None:
        """Takes one turn. A job whose ticket is no longer the run's does nothing."""
        async with self.database.read() as db:
            run = await runs.get(db, run_id)
        if run is None or run.ticket != ticket:
            return
        async with self.database.write(runs.lock_of(run)) as db:
            run = await runs.get(db, run_id)  # It may have changed before the lock was taken.
            if run is None or run.ticket != ticket:
                return
            caller = await self._claim(db, run)
        if caller is None:
            return
        transcript = Transcript(turn.narrowed(caller, run), self.gate, self.runs.trail)
        try:
            await self._take_turn(transcript, run)
            outcome = await turn_outcome.of_turn(self.proposals, transcript, caller, run)
        except Exception as error:  # noqa: BLE001 - no run may be left running
            outcome = turn_outcome.of_error(error, caller, run)
        async with self.database.write(caller.lock) as db:
            current = await runs.get(db, run_id)
            if current and caller.work and current.lease == caller.work.lease:
                await self._store_outcome(db, current, transcript, outcome)

    async def _claim(self, db: AsyncConnection, run: Run) -> Caller | None:
        """Marks the run as running and returns its caller, or None if it ends or waits here."""
        policy = self.policy()
        work = Work(run.id, runs.new_id())
        try:
            caller = await caller_for(db, policy, run, work)
        except Refusal as refusal:
            await self.runs.end(db, run, "drained", refusal.message)
            return None
        max_turns = policy.limits.agents.turns_per_step
        if run.state == "waiting":
            await self.runs.end(db, run, "expired", "Nobody answered in time.")
        elif run.data.get("settled"):
            await self.runs.finish(db, run, "A person settled it.")
        elif kind_of(run) is RunKind.REPLY and (outdated := await threads.why_outdated(db, run.id)):
            await self.runs.end(db, run, "cancelled", outdated)
        elif lost_roles(caller, run.roles):
            await self.runs.end(db, run, "drained", "Its member has lost a role that it had.")
        elif run.state == "running" and await _has_acted(db, run):
            why = "The gateway stopped during a turn that had acted, so that turn is not repeated."
            await self.runs.end(db, run, "failed", why)
        elif run.turns >= max_turns:
            await self.runs.end(db, run, "failed", f"It was not finished in {max_turns} turns.")
        elif plans.needs_approval(run):
            await plans.ask_for_approval(db, self.runs, policy, run)
        else:
            values = {"state": "running", "lease": work.lease, "turns": run.turns + 1}
            if run.member is not None:
                values["roles"] = roles_of(caller, run.roles)
            await runs.update(db, run.id, **values, due_at=None)
            return caller
        return None

    async def _take_turn(self, transcript: Transcript, run: Run) -> None:
        if kind_of(run) is RunKind.PIPELINE:
            await self.pipelines.take(transcript, run)
            return
        caller = transcript.caller
        if self.model is None:
            raise Refusal(Reason.WRONG_STATE, runs.NO_MODEL)
        model = await metered(self.model, self.meter, caller, kind_of(run).value)
        async with self.database.read() as db:
            timeline = await runs.timeline(db, run.id)
            notes = await memory.visible(db, caller)
        tools = self.gate.offered(caller)
        try:
            await turn.take(transcript, model, self.context, tools, run, timeline, notes)
        except ModelError as error:
            # The turn stands if the model only had nothing to add, or if a call waits for a person.
            has_worked = run.turns > 0 or has_written(transcript)
            had_nothing_to_add = error.code == "model_empty" and has_worked
            if not (had_nothing_to_add or transcript.held):
                raise

    async def _store_outcome(
        self, db: AsyncConnection, run: Run, transcript: Transcript, outcome: TurnOutcome
    ) -> None:
        """Adds the turn to the timeline, and moves the run to its next state."""
        if transcript.ledger.seen_untrusted:
            await runs.update(db, run.id, untrusted=True)
        run = await refused_calls.note_turn(db, run, transcript)
        report = await _report(transcript)
        if report:
            await runs.add_event(db, run.id, "said", report)
        if outcome.retry_at and not await _has_acted(db, run):
            await runs.add_event(db, run.id, "paused", f"{outcome.failure} It will be tried again.")
            await self.runs.enqueue(db, run.id, "sleeping", outcome.retry_at)
        elif outcome.failure:
            await self.runs.end(db, run, "failed", outcome.failure)
        elif outcome.requests:
            await self._wait(db, run, transcript.caller, outcome.requests)
        elif outcome.steps:
            data = run.data | {"steps": outcome.steps}
            await self.runs.enqueue(db, run.id, "queued", data=data, turns=0)
        else:
            await plans.begin_step(db, self.runs, run, run.step + 1)

    async def _wait(
        self, db: AsyncConnection, run: Run, caller: Caller, requests: list[NewRequest]
    ) -> None:
        for request in requests:
            if request.for_approvers and await self._pass_on(db, run, caller, request.options[0]):
                continue
            await runs.add_request(db, run.id, request.kind, request.text, request.options)
            await runs.add_event(db, run.id, "asked", request.summary())
        ends_once_settled = kind_of(run) in (RunKind.REPLY, RunKind.PIPELINE)
        await self.runs.wait(db, run, caller.policy, data=run.data | {"settled": ends_once_settled})

    async def _pass_on(
        self, db: AsyncConnection, run: Run, caller: Caller, option: dict[str, Any]
    ) -> bool:
        """Returns False if too many of the agent's calls wait. Its own people then get this one."""
        if caller.work:
            caller = replace(caller, work=replace(caller.work, step=option["step"]))
        try:
            await self.proposals.ask_approval(db, caller, option["proposal"], confirmed=False)
        except Refusal:
            return False
        await approvals.pass_on(db, run.id, option)
        return True


async def _report(transcript: Transcript) -> str:
    """Returns the model's report. A cut one is filtered again: the cut can open a code span."""
    report = transcript.masked_reply.strip()
    if len(report) <= _MAX_REPORT:
        return report
    return await ReplyText(transcript.ledger).relay(report[:_MAX_REPORT], last=True)


async def _has_acted(db: AsyncConnection, run: Run) -> bool:
    """Whether the present turn has written, which rules out repeating it.

    A pipeline can always be repeated, since it knows which of its writes it has made.
    """
    if kind_of(run) is RunKind.PIPELINE:
        return False
    return any(event.lease == run.lease for event in await runs.timeline(db, run.id))
