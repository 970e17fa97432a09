"""The steps of a plan. Any other run is a plan of one step that needs no approval."""

from datetime import UTC, datetime, timedelta
from typing import Any

from sqlalchemy.ext.asyncio import AsyncConnection

from doorward.gateway.agents import runs
from doorward.gateway.agents.runs import Run, Runs
from doorward.gateway.policy import Policy


def needs_approval(run: Run) -> bool:
    return "steps" in run.data and not run.data.get("approved")


async def ask_for_approval(db: AsyncConnection, store: Runs, policy: Policy, run: Run) -> None:
    """Puts the plan in the inbox, and makes the run wait."""
    text = "\n".join(_describe(number, step) for number, step in enumerate(run.data["steps"], 1))
    await runs.add_request(db, run.id, "plan", text)
    await runs.add_event(db, run.id, "asked", f"To follow this plan:\n{text}")
    await store.wait(db, run, policy)


async def approve(db: AsyncConnection, store: Runs, run: Run) -> None:
    await runs.update(db, run.id, data=run.data | {"approved": True})
    await begin_step(db, store, run, 0)


async def begin_step(db: AsyncConnection, store: Runs, run: Run, index: int) -> None:
    """Queues a step, after its wait. Past the last step, the run ends."""
    steps = run.data.get("steps", ())
    if index >= len(steps):
        await store.finish(db, run, "Finished.")
        return
    await runs.add_event(db, run.id, "step", _describe(index + 1, steps[index]))
    wait = timedelta(hours=steps[index]["wait_hours"])
    if wait:
        await store.enqueue(db, run.id, "sleeping", datetime.now(UTC) + wait, step=index, turns=0)
    else:
        await store.enqueue(db, run.id, "queued", step=index, turns=0)


def _describe(number: int, step: dict[str, Any]) -> str:
    action = " ".join(step["do"].split())
    if step["wait_hours"]:
        return f"{number}. After {_duration(step['wait_hours'])}: {action}"
    return f"{number}. {action}"


def _duration(hours: float) -> str:
    if hours >= 48:
        return f"{hours / 24:g} days"
    return "1 hour" if hours == 1 else f"{hours:g} hours"
