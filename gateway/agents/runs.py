"""The stored state of runs: their timelines, what they wait for, and how they end.

A run is `queued`, `running`, `waiting` for a person or `sleeping`, and then one of `done`,
`failed`, `cancelled`, `expired` and `drained`. Until it ends, it has a `ticket`, and only the
one job that carries this ticket may advance it. A `lease` names the turn that is running.
Every function that writes needs a transaction that holds the organisation's lock.
"""

import secrets
import string
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from typing import Any

from sqlalchemy import Row, select
from sqlalchemy.ext.asyncio import AsyncConnection

from doorward.gateway.agents import omissions
from doorward.gateway.agents.jobs import Jobs
from doorward.gateway.gate.caller import Caller, Work
from doorward.gateway.gate.proposals.table import AWAITING_APPROVAL
from doorward.gateway.infra.audit.trail import Record, Trail
from doorward.gateway.infra.errors import Reason, Refusal
from doorward.gateway.infra.storage.agent_tables import events, requests, runs
from doorward.gateway.infra.storage.tables import proposals
from doorward.gateway.policy import Policy
from doorward.gateway.policy.files.agents import name_of

LIVE = ("queued", "running", "waiting", "sleeping")
ADVANCE = "advance"
STOPPED = "This work stopped."
"""How the inbox's notice of a failed run begins."""
NO_MODEL = "No language model is set."
Run = Row[Any]
_INHERITED = (
    "org_id",
    "agent",
    "member",
    "member_id",
    "contact",
    "started_by",
    "handed_to",
    "tools",
)


class RunKind(StrEnum):
    """What started a run. Each value is also the tier's feature that such runs need."""

    REPLY = "replies"
    BRIEFING = "briefings"
    TASK = "tasks"
    PLAN = "plans"
    SCHEDULE = "schedules"
    PIPELINE = "pipelines"


def kind_of(row: Row[Any]) -> RunKind:
    """Returns the kind of a run or a schedule, which is stored in its column `feature`."""
    return RunKind(row.feature)


def new_id() -> str:
    """Returns an id without digits, so that masking never takes it for an account number."""
    return "".join(secrets.choice(string.ascii_lowercase) for _ in range(20))


def lock_of(row: Row[Any]) -> str:
    return f"org/{row.org_id}"


def identity_columns(agent: Caller) -> dict[str, Any]:
    """Returns the columns from which `identities.caller_for` builds this caller again."""
    principal = agent.principal
    for_member = principal.on_behalf_of is not None
    return {
        "org_id": str(principal.org_id),
        "agent": name_of(principal),
        "member": principal.email if for_member else None,
        "member_id": str(principal.id) if for_member else None,
        "contact": agent.contact,
    }


def inherited(row: Row[Any]) -> dict[str, Any]:
    """Returns what a run or a schedule passes on to the work it starts: identity, thread, tools."""
    return {name: getattr(row, name) for name in _INHERITED}


async def get(db: AsyncConnection, run_id: str) -> Run | None:
    return (await db.execute(select(runs).where(runs.c.id == run_id))).first()


async def require_turn(db: AsyncConnection, caller: Caller) -> Run:
    """Returns the caller's run. Only its present turn, or a call a person approved, may write."""
    work = caller.work or Work("")
    run = await get(db, work.run_id)
    is_present_turn = run is not None and run.state == "running" and run.lease == work.lease
    if run is None or not (is_present_turn or work.approver):
        raise Refusal(Reason.CANCELLED, "This run has ended, so nothing was saved.")
    return run


async def update(db: AsyncConnection, run_id: str, **values: Any) -> None:
    await db.execute(runs.update().where(runs.c.id == run_id).values(values))


async def mark_written(db: AsyncConnection, run: Run, step: int) -> None:
    """Notes that one of a pipeline's writes was made, so that no later attempt repeats it."""
    written = [*run.data.get("written", ()), step]
    await update(db, run.id, data=run.data | {"written": written})


async def add_event(
    db: AsyncConnection, run_id: str, kind: str, text: str, lease: str | None = None
) -> None:
    """Adds a line to the run's timeline. With a `lease`, it marks that turn as having written."""
    now = datetime.now(UTC)
    await db.execute(
        events.insert().values(run_id=run_id, kind=kind, text=text, lease=lease, at=now)
    )


async def timeline(db: AsyncConnection, run_id: str) -> Sequence[Row[Any]]:
    query = select(events).where(events.c.run_id == run_id).order_by(events.c.id)
    return (await db.execute(query)).all()


async def add_request(
    db: AsyncConnection,
    run_id: str,
    kind: str,
    text: str,
    options: Sequence[Mapping[str, Any]] = (),
    state: str = "open",
) -> None:
    """Puts an `open` request in the inbox. Each option names a proposal."""
    insert = requests.insert().values(
        id=new_id(),
        run_id=run_id,
        kind=kind,
        text=text,
        options=options,
        state=state,
        created_at=datetime.now(UTC),
    )
    await db.execute(insert)


async def open_requests(db: AsyncConnection, run_id: str) -> Sequence[Row[Any]]:
    """Those that wait for the run's own people, and those passed on to a second person."""
    is_open = requests.c.state.in_(["open", AWAITING_APPROVAL])
    query = select(requests).where(requests.c.run_id == run_id, is_open)
    return (await db.execute(query)).all()


async def close_request(db: AsyncConnection, request: Row[Any], state: str) -> None:
    """Closes a request and cancels its proposals. One that is being confirmed is claimed later."""
    await db.execute(requests.update().where(requests.c.id == request.id).values(state=state))
    held = proposals.c.id.in_([option["proposal"] for option in request.options])
    waits_as = "pending" if request.state == "open" else AWAITING_APPROVAL
    waiting = proposals.update().where(held, proposals.c.state == waits_as)
    await db.execute(waiting.values(state="cancelled", sealed=None))


@dataclass(frozen=True)
class Runs:
    """Moves runs from state to state, and queues the jobs that advance them."""

    jobs: Jobs
    trail: Trail

    async def start(self, db: AsyncConnection, values: Mapping[str, Any], why: str) -> str:
        """Stores and queues a run, and returns its id. If that `id` exists, nothing happens."""
        run_id = values.get("id") or new_id()
        if await get(db, run_id) is None:
            defaults = {"data": {}, "untrusted": False, "step": 0, "turns": 0, "state": "queued"}
            now = datetime.now(UTC)
            await db.execute(runs.insert(), {**defaults, **values, "id": run_id, "created_at": now})
            await add_event(db, run_id, "started", why)
            await self.enqueue(db, run_id, "queued")
        return run_id

    async def enqueue(
        self, db: AsyncConnection, run_id: str, state: str, at: datetime | None = None, **more: Any
    ) -> None:
        """Sets the state, and queues a job with a new ticket. A `waiting` run expires at `at`."""
        ticket = new_id()
        await update(db, run_id, state=state, ticket=ticket, lease=None, due_at=at, **more)
        await self.jobs.add(db, ADVANCE, run_id, ticket, at=at)

    async def wait(self, db: AsyncConnection, run: Run, policy: Policy, **more: Any) -> None:
        timeout = timedelta(seconds=policy.limits.agents.wait_for_a_person_seconds)
        await self.enqueue(db, run.id, "waiting", datetime.now(UTC) + timeout, **more)

    async def resume(self, db: AsyncConnection, run: Run) -> None:
        """Queues a waiting run, unless one of its requests still needs an answer."""
        unanswered = any(
            request.kind != "escalation" for request in await open_requests(db, run.id)
        )
        if run.state == "waiting" and not unanswered:
            await self.enqueue(db, run.id, "queued")

    async def finish(self, db: AsyncConnection, run: Run, why: str) -> None:
        """Ends a run that has no step left. If it has left a call undone, it has failed."""
        undone = omissions.outstanding(run)
        if not undone:
            await self.end(db, run, "done", why)
            return
        await update(db, run.id, data=run.data | {"finished": True})
        lines = [omission.in_words() for omission in undone]
        await self.end(db, run, "failed", "\n".join(["Not done:", *lines]))

    async def end(self, db: AsyncConnection, run: Run, state: str, why: str) -> None:
        """Ends a run and withdraws its requests. A failure goes to the inbox, so none is unseen."""
        for request in await open_requests(db, run.id):
            if request.kind != "escalation":
                await close_request(db, request, "withdrawn")
        await update(db, run.id, state=state, ticket=None, lease=None, due_at=None)
        await add_event(db, run.id, state, why)
        if state == "failed":
            await add_request(db, run.id, "escalation", f"{STOPPED} {why}")
        details = {"agent": run.agent, "feature": run.feature, "state": state}
        outcome = "allowed" if state == "done" else "failed"
        record = Record.of_gateway("run.end", ("run", run.id), details, outcome)
        await self.trail.append(db, [replace(record, org_id=run.org_id)])
