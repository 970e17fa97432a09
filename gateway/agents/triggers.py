"""Starts a pipeline: for a webhook, at a handler's request, or daily."""

import json
from datetime import time
from typing import Any
from uuid import NAMESPACE_OID, uuid5

from sqlalchemy import select
from sqlalchemy.ext.asyncio import AsyncConnection

from doorward.gateway.agents import retries, runs, schedules
from doorward.gateway.agents.identities import acting, pipeline_of
from doorward.gateway.agents.omissions import tool_in_words
from doorward.gateway.agents.runs import RunKind, Runs
from doorward.gateway.chat.metering import require
from doorward.gateway.gate.caller import Caller
from doorward.gateway.gate.rows.scope import RowScope
from doorward.gateway.infra.errors import Reason, Refusal
from doorward.gateway.infra.storage import agent_tables as tables
from doorward.gateway.policy.files.agents import name_of
from doorward.tools import Id


async def start(
    db: AsyncConnection, store: Runs, caller: Caller, name: str, contact: Id, row: Id
) -> tuple[str, runs.Run | None]:
    """Starts a pipeline on a row, unless it has been started on that row before.

    Returns the run's id, which follows from the pipeline and the row, and the earlier run if any.
    """
    given = {"contact_id": contact, "id": row}
    values = _run_values(_service(caller, name, contact)) | {"data": {"given": given}}
    work = json.dumps([values["org_id"], name, given])
    run_id = uuid5(NAMESPACE_OID, work).hex
    earlier = await runs.get(db, run_id)
    starter = name_of(caller.principal) or caller.principal.name
    await store.start(db, values | {"id": run_id}, f"Started by {starter}.")
    return run_id, earlier


async def start_requested(
    db: AsyncConnection, store: Runs, caller: Caller, scope: RowScope
) -> None:
    """Starts and schedules the pipelines that a handler asked for, in the handler's transaction."""
    for name, contact, row in scope.starts:
        _, earlier = await start(db, store, caller, name, contact, row)
        if earlier is None or earlier.state in ("queued", "running"):
            continue
        if earlier.state in ("waiting", "done") or retries.has_claimed_call(earlier):
            message = f"{tool_in_words(name)} has been run on that already."
            raise Refusal(Reason.WRONG_STATE, message)
        await retries.requeue(db, store, earlier, "Tried again.")
    for name, at in scope.repeats:
        await _set_daily_time(db, store, caller, name, at)


async def _set_daily_time(
    db: AsyncConnection, store: Runs, caller: Caller, name: str, at: time | None
) -> None:
    """Replaces the member's schedule for a pipeline. With no time, it only cancels the old one."""
    if caller.principal.kind != "user":
        raise Refusal(Reason.FORBIDDEN, "Only a person sets a pipeline's time.")
    service = _service(caller, name, None)
    values = _run_values(service)
    table = tables.schedules
    same_service = [table.c[key] == values[key] for key in ("org_id", "agent", "member_id")]
    for old in (await db.execute(select(table).where(schedules.ACTIVE, *same_service))).all():
        await schedules.end(db, store.jobs, old, "cancelled")
    if at is None:
        return
    reads = [tool for tool, _ in pipeline_of(service.policy, name).reads({})]
    if set(service.admitted_tools()).isdisjoint(reads):
        raise Refusal(Reason.NOT_GRANTED, f"You are granted nothing that {name} reads.")
    values["cron"] = f"{at.minute} {at.hour} * * *"
    await schedules.add(db, store.jobs, values, timezone=caller.principal.timezone)


def _service(caller: Caller, name: str, contact: Id | None) -> Caller:
    """Returns the service that the pipeline runs as: a member's, or one in a contact's thread."""
    require(caller.policy, caller.principal.org_id, RunKind.PIPELINE)
    if pipeline_of(caller.policy, name).of_member != (contact is None):
        raise Refusal(Reason.WRONG_STATE, f"{name} cannot be started in this way.")
    return acting(caller.policy, caller.principal, name, None if contact is None else str(contact))


def _run_values(service: Caller) -> dict[str, Any]:
    return runs.identity_columns(service) | {
        "feature": RunKind.PIPELINE,
        "goal": "",
        "untrusted": True,
    }
