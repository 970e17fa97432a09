"""The steps of a plan. Any other run is a plan of one step that needs no approval."""

from datetime import UTC, datetime, timedelta
from typing import Any

from sqlalchemy.ext.asyncio import AsyncConnection

from doorward.gateway.agents import runs
from doorward.gateway.agents.runs import Run, Runs
from doorward.gateway.policy import Policy


def _worded(number: int, step: dict[str, Any]) -> str:
    hours = step["wait_hours"]
    span = f"{hours / 24:g} days" if hours >= 48 else f"{hours:g} hour{'s' * (hours != 1)}"
    return f"{number}. {f'After {span}: ' if hours else ''}{' '.join(step['do'].split())}"


async def presented(db: AsyncConnection, store: Runs, policy: Policy, run: Run) -> bool:
    """Put steps that nobody has approved to a person. False if there are none."""
    if "steps" not in run.data or run.data.get("approved"):
        return False
    text = "\n".join(_worded(*numbered) for numbered in enumerate(run.data["steps"], 1))
    await runs.ask(db, run.id, "plan", text)
    await runs.note(db, run.id, "asked", f"To follow this plan:\n{text}")
    await store.wait(db, run, policy)
    return True


async def approve(db: AsyncConnection, store: Runs, run: Run) -> None:
    await runs.change(db, run.id, data=run.data | {"approved": True})
    await begin_step(db, store, run, 0)


async def begin_step(db: AsyncConnection, store: Runs, run: Run, index: int) -> None:
    steps = run.data.get("steps", ())
    if index >= len(steps):
        await store.end(db, run, "done", "Finished.")
        return
    await runs.note(db, run.id, "step", _worded(index + 1, steps[index]))
    wait = timedelta(hours=steps[index]["wait_hours"])
    state, at = ("sleeping", datetime.now(UTC) + wait) if wait else ("queued", None)
    await store.later(db, run.id, state, at, step=index, turns=0)
