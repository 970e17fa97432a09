"""A person's actions on agents: giving them work, settling their requests, and stopping them."""

from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, Literal

from sqlalchemy import Row, func, select
from sqlalchemy.ext.asyncio import AsyncConnection

from doorward.gateway.agents import approvals, plans, refused_calls, runs, schedules, threads
from doorward.gateway.agents.identities import acting, caller_for
from doorward.gateway.agents.inbox.visibility import (
    RunVisibility,
    has_id,
    manages,
    require_not_closed,
)
from doorward.gateway.agents.omissions import tool_in_words
from doorward.gateway.agents.runs import LIVE, Run, RunKind, Runs
from doorward.gateway.chat.metering import require
from doorward.gateway.gate.caller import Caller, Work
from doorward.gateway.gate.masking.values import Masker
from doorward.gateway.gate.proposals.answers import Confirmed
from doorward.gateway.gate.proposals.confirmation import Confirmations
from doorward.gateway.gate.tool_traits import traits
from doorward.gateway.infra.errors import Reason, Refusal, conflict
from doorward.gateway.infra.storage import agent_tables as tables
from doorward.gateway.infra.storage.database import Database
from doorward.gateway.policy.problems import did_you_mean

MAX_LIVE = 100
"""The most runs that one person has started and that have not ended."""
Kind = Literal["task", "plan", "briefing"]
_RUN_KINDS = {"task": RunKind.TASK, "plan": RunKind.PLAN, "briefing": RunKind.BRIEFING}


@dataclass(frozen=True)
class Order:
    """The work that a person gives an agent."""

    kind: Kind
    agent: str | None
    prompt: str | None
    template: str | None
    contact: int | str | None
    at: datetime | None = None
    """Makes a plan of the prompt alone, which is approved already and waits until then."""
    untrusted: bool = False
    """Whether an outsider's text may have steered the prompt."""


@dataclass(frozen=True)
class Inbox:
    _database: Database
    _visibility: RunVisibility
    _confirmations: Confirmations
    _runs: Runs

    async def start(self, person: Caller, order: Order) -> str:
        """Starts a run and returns its id."""
        policy = person.policy
        agent = _agent_for(person, order)
        kind = _RUN_KINDS[order.kind]
        require(policy, person.principal.org_id, kind)
        values = _goal_and_steps(person, order)
        values |= {"feature": kind, "started_by": str(person.principal.id)}
        values["untrusted"] = order.untrusted
        await self._runs.jobs.start()
        async with self._database.write(person.lock) as db:
            contact = None
            if order.contact is not None:
                contact, _ = await self._visibility.find_contact(db, person, order.contact)
            values |= runs.identity_columns(acting(policy, person.principal, agent, contact))
            if await _count_live_runs(db, person) >= MAX_LIVE:
                raise Refusal(Reason.WRONG_STATE, f"You have {MAX_LIVE} runs going. End one first.")
            run_id = await self._runs.start(db, values, f"Started by {person.principal.name}.")
            if order.at:
                await self._runs.enqueue(db, run_id, "sleeping", order.at)
            details = {"to": agent, "feature": kind.value, "contact": contact}
            await self._record(db, person, "run.start", ("run", run_id), details)
        return run_id

    async def cancel(self, person: Caller, run_id: str) -> None:
        async with (
            self._visibility.recording_denial(person, "run.cancel", "run", run_id),
            self._database.write(person.lock) as db,
        ):
            run = await self._visibility.find_work(db, person, tables.runs, run_id)
            if run.state in LIVE:
                await self._runs.end(db, run, "cancelled", f"Stopped by {person.principal.name}.")
                await self._record(db, person, "run.cancel", ("run", run.id))
            elif run.state != "cancelled":
                raise Refusal(Reason.WRONG_STATE, "That run has ended already.")

    async def unschedule(self, person: Caller, schedule_id: str) -> None:
        await self._runs.jobs.start()
        async with (
            self._visibility.recording_denial(person, "schedule.cancel", "schedule", schedule_id),
            self._database.write(person.lock) as db,
        ):
            schedule = await self._visibility.find_work(db, person, tables.schedules, schedule_id)
            if schedule.state == "active":
                await schedules.end(db, self._runs.jobs, schedule, "cancelled")
                await self._record(db, person, "schedule.cancel", ("schedule", schedule.id))

    async def approve(self, person: Caller, request_id: str, option: int | None) -> str | None:
        """Approves a plan, or one of a request's calls, whose receipt it returns.

        The call runs as the agent, and is judged afresh.
        """
        await self._runs.jobs.start()
        async with self._recording_denial(person, request_id), self._database.read() as db:
            request, run = await self._find_open(db, person, request_id)
            work = Work(run.id, approver=person.principal)
            agent = await caller_for(db, person.policy, run, work)
        if request.kind == "plan":
            async with self._database.write(person.lock) as db:
                run = await self._settle(db, person, request_id, "approved", "the plan")
                await plans.approve(db, self._runs, run)
            return None
        chosen = _chosen_option(request, option)
        agent = replace(agent, work=replace(agent.work or work, step=chosen.get("step")))
        tool = person.policy.pack.tools_by_name.get(chosen["tool"])
        what = tool_in_words(chosen["tool"])
        awaits_answer = tool is not None and traits(tool).quotes_answer

        async def settle(db: AsyncConnection) -> None:
            current = await self._settle(db, person, request_id, "approved", what)
            if not awaits_answer:
                await self._runs.resume(db, current)

        async def pass_on(db: AsyncConnection) -> None:
            await self._settle(db, person, request_id, "approved", what)
            await approvals.pass_on(db, run.id, chosen)

        attempt = await self._confirmations.confirm(agent, chosen["proposal"], settle, pass_on)
        answer = attempt.answer
        if isinstance(answer, Confirmed):
            if awaits_answer:
                for result in attempt.results:
                    await self._resume_with_answer(person, run.id, result.in_words())
            return answer.receipt
        if not answer.is_temporary:  # The call can never run now, so the agent is told and goes on.
            async with self._database.write(person.lock) as db:
                run = await self._settle(db, person, request_id, "refused", answer.message)
                await refused_calls.note_held(db, run, chosen, answer.message)
                await self._runs.resume(db, run)
        raise answer

    async def decline(self, person: Caller, request_id: str) -> None:
        """Declines a request, or marks an escalation as seen.

        A run whose plan or question is declined cannot go on, so it ends.
        """
        await self._runs.jobs.start()
        async with (
            self._recording_denial(person, request_id),
            self._database.write(person.lock) as db,
        ):
            request, _ = await self._find_open(db, person, request_id)
            what = f"the {request.kind}"
            if request.options:
                what = tool_in_words(request.options[0]["tool"])
            state = "seen" if request.kind == "escalation" else "declined"
            run = await self._settle(db, person, request_id, state, what)
            if request.kind == "suggestions":
                await threads.dismiss(db, run.org_id, run.contact)
            if request.kind in ("plan", "question"):
                await self._runs.end(db, run, "cancelled", f"Its {request.kind} was declined.")
            elif request.kind != "escalation":
                await self._runs.resume(db, run)

    async def answer(self, person: Caller, request_id: str, text: str) -> None:
        await self._runs.jobs.start()
        async with (
            self._recording_denial(person, request_id),
            self._database.write(person.lock) as db,
        ):
            request, _ = await self._find_open(db, person, request_id)
            if request.kind != "question":
                raise Refusal(Reason.WRONG_STATE, "That is not a question.")
            masked = Masker(person.policy.fields).text(text)
            run = await self._settle(db, person, request_id, "answered", masked)
            await self._runs.resume(db, run)

    def _recording_denial(
        self, person: Caller, request_id: str
    ) -> AbstractAsyncContextManager[None]:
        return self._visibility.recording_denial(person, "request.settle", "request", request_id)

    async def _resume_with_answer(self, person: Caller, run_id: str, answer: str) -> None:
        """Resumes a run once an outside service has answered. That answer is untrusted."""
        async with self._database.write(person.lock) as db:
            if run := await runs.get(db, run_id):
                await runs.add_event(db, run_id, "answered", answer)
                await runs.update(db, run_id, untrusted=True)
                await self._runs.resume(db, run)

    async def _find_open(
        self, db: AsyncConnection, person: Caller, request_id: str
    ) -> tuple[Row[Any], Run]:
        """Returns an open request that the person may settle, and its run."""
        query = select(tables.requests).where(has_id(tables.requests, request_id))
        request = (await db.execute(query)).first()
        run_id = request.run_id if request else ""
        run = await self._visibility.find_work(db, person, tables.runs, run_id)
        assert request  # noqa: S101
        require_not_closed(person, run)
        if request.state != "open":
            raise Refusal(Reason.WRONG_STATE, f"That was {request.state} already.")
        return request, run

    async def _settle(
        self, db: AsyncConnection, person: Caller, request_id: str, state: str, what: str
    ) -> Run:
        """Closes a request, with a line in the timeline and a record. Returns its run."""
        request, run = await self._find_open(db, person, request_id)
        await runs.close_request(db, request, state)
        text = what if state == "refused" else f"{person.principal.name}: {what}"
        await runs.add_event(db, run.id, state, text)
        details = {"run": run.id, "of": run.agent, "request": request.kind, "state": state}
        await self._record(db, person, "request.settle", ("request", request.id), details)
        return run

    async def _record(
        self,
        db: AsyncConnection,
        person: Caller,
        action: str,
        resource: tuple[str, str],
        details: dict[str, Any] | None = None,
    ) -> None:
        await self._runs.trail.append(db, [person.record(action, resource, details or {})])


def _agent_for(person: Caller, order: Order) -> str:
    declared = person.policy.agents
    name = order.agent
    if not name and order.kind == "briefing":
        name = declared.briefings
    if name is None or name not in declared.agents or not manages(person, name):
        raise Refusal(Reason.NOT_FOUND, "You have no such agent.")
    return name


def _goal_and_steps(person: Caller, order: Order) -> dict[str, Any]:
    """Returns a new run's `goal` and, for a plan from a template, its `data`."""
    templates = person.policy.agents.plans
    prompt = (order.prompt or "").strip()
    goal = Masker(person.policy.fields).text(prompt)
    if order.template is not None:
        if order.kind != "plan" or order.template not in templates:
            hint = did_you_mean(order.template, templates) or "."
            raise conflict(f"template names no plan{hint}")
        steps = [step.model_dump() for step in templates[order.template]]
        return {"goal": goal or order.template.replace("_", " "), "data": {"steps": steps}}
    if order.kind == "briefing" and order.contact is None:
        raise Refusal(Reason.INVALID, "A briefing needs a contact.")
    if order.kind != "briefing" and not prompt:
        raise Refusal(Reason.INVALID, "Give a prompt, or for a plan a template.")
    if order.at:
        steps = [{"do": goal, "wait_hours": 0}]
        return {"goal": goal, "data": {"steps": steps, "approved": True}}
    return {"goal": goal}


async def _count_live_runs(db: AsyncConnection, person: Caller) -> int:
    query = select(func.count()).where(
        tables.runs.c.org_id == str(person.principal.org_id),
        tables.runs.c.started_by == str(person.principal.id),
        tables.runs.c.state.in_(LIVE),
    )
    return await db.scalar(query) or 0


def _chosen_option(request: Row[Any], position: int | None) -> dict[str, Any]:
    options: list[dict[str, Any]] = request.options
    if position is None and len(options) == 1:
        position = 0
    if position is None or not 0 <= position < len(options):
        raise conflict("option must be the position of one of its options.")
    return options[position]
