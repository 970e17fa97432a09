"""Deletes agents' work that has ended."""

import asyncio
from datetime import UTC, datetime

from sqlalchemy import exists, inspect

from doorward.gateway.agents import jobs, runs, schedules, threads
from doorward.gateway.agents.messaging import outbox, unassigned
from doorward.gateway.gate.proposals.table import IS_OPEN
from doorward.gateway.infra.audit.trail import Record, Trail
from doorward.gateway.infra.storage import agent_tables as tables
from doorward.gateway.infra.storage.database import Database
from doorward.gateway.infra.storage.document_tables import uploads
from doorward.gateway.infra.storage.tables import proposals


async def prune(database: Database, before: datetime) -> dict[str, int]:
    """Deletes what ended before a time, and returns the counts that are not zero, by kind."""
    run = tables.runs.c
    events = tables.events.c
    recent = exists().where(events.run_id == run.id, events.at >= before)
    # A proposal is encrypted, so every upload of an owner who has an open one is kept.
    may_be_needed = exists().where(
        proposals.c.owner == uploads.c.owner, IS_OPEN, proposals.c.expires_at > datetime.now(UTC)
    )
    ended = {
        "runs": (tables.runs, run.state.not_in(runs.LIVE) & ~recent),
        "schedules": (tables.schedules, ~schedules.ACTIVE),
        "letters": (tables.outbox, ~outbox.UNSETTLED),
        "contacts' settled messages": (tables.inbound, ~threads.WAITING),
        "assigned or dismissed messages": (tables.unassigned, ~unassigned.WAITING),
        "unconfirmed uploads": (uploads, uploads.c.document.is_(None) & ~may_be_needed),
    }
    counts = {}
    async with database.write() as db:
        migrated = await db.run_sync(lambda sync: inspect(sync).get_table_names())
        for what, (table, has_ended) in ended.items():
            if table.name not in migrated:
                continue
            result = await db.execute(table.delete().where(has_ended, table.c.created_at < before))
            if result.rowcount:
                counts[what] = result.rowcount
        if counts:
            record = Record.of_gateway("data.prune", ("data", None), {"before": before, **counts})
            await Trail(database).append(db, [record])
    if counts.keys() & {"runs", "schedules", "letters"}:
        await asyncio.to_thread(jobs.delete_finished, database, before)
    return counts
