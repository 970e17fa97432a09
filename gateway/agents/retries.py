"""Trying a run again, in a way that repeats none of its writes."""

from sqlalchemy.ext.asyncio import AsyncConnection

from doorward.gateway.agents import omissions, runs
from doorward.gateway.agents.runs import Run, RunKind, Runs, kind_of

_RETRIABLE = ("failed", "expired", "sleeping")


async def can_retry(db: AsyncConnection, run: Run) -> bool:
    """Whether the run has failed or waits out an outage, and another turn would repeat nothing.

    A pipeline knows which of its writes it has made. A model does not, so its step must have none.
    """
    if run.state not in _RETRIABLE or has_claimed_call(run):
        return False
    kinds: list[str] = [event.kind for event in await runs.timeline(db, run.id)]
    if run.state == "sleeping":
        return kinds[-1] == "paused"
    if kind_of(run) is RunKind.PIPELINE:
        return True
    for kind in reversed(kinds):
        if kind == "did":
            return False
        if kind == "step":
            return not run.data.get("finished")
    return True


async def lacked_a_model(db: AsyncConnection, run: Run) -> bool:
    failures = [event.text for event in await runs.timeline(db, run.id) if event.kind == "failed"]
    return failures[-1:] == [runs.NO_MODEL]


def has_claimed_call(run: Run) -> bool:
    return any(omission.state == "claimed" for omission in omissions.of(run))


async def requeue(db: AsyncConnection, store: Runs, run: Run, why: str) -> None:
    """Queues the run's present step afresh, and takes its failure out of the inbox."""
    await close_failure_notices(db, run)
    await runs.add_event(db, run.id, "started", why)
    earlier = [omission for omission in omissions.of(run) if omission.plan_step != run.step]
    data = omissions.with_omissions(run, earlier) | {"settled": False, "finished": False}
    await store.enqueue(db, run.id, "queued", turns=0, data=data)


async def close_failure_notices(db: AsyncConnection, run: Run) -> None:
    for request in await runs.open_requests(db, run.id):
        if request.kind == "escalation" and request.text.startswith(runs.STOPPED):
            await runs.close_request(db, request, "withdrawn")
