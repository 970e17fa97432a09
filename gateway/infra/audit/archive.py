"""Moves the oldest records out of the database, once a verified file holds them."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import datetime

from sqlalchemy import func, select
from sqlalchemy.ext.asyncio import AsyncConnection

from doorward.gateway.infra.audit import verify
from doorward.gateway.infra.audit.export import appending, export_to
from doorward.gateway.infra.audit.export_file import ExportFile, extents, verify_files
from doorward.gateway.infra.audit.trail import Record, Trail
from doorward.gateway.infra.audit.verify import ARCHIVE_ACTION, Checkpoint, Position
from doorward.gateway.infra.keys import Keys
from doorward.gateway.infra.settings import SetupError
from doorward.gateway.infra.storage.database import Database
from doorward.gateway.infra.storage.tables import audit_logs

_BATCH = 5000
"""The most records that leave in one transaction, for which every call waits."""
_PAUSE_SECONDS = 0.15
"""A writer that waits for SQLite tries again every 0.1 s."""


async def archive_to(
    database: Database, keys: Keys, file: ExportFile, before: datetime, known: list[Position]
) -> range:
    """Moves the records from before a time to the file, and returns their numbers.

    The chain must hold the `known` positions. After a crash at any step, every record is in the
    database or durably in the file, and the same command finishes the work.
    """
    through = await _last_before(database, before)
    with appending(file) as stream:
        await export_to(database, keys, file, stream, through)
        if file.extent() is None:
            return range(0)
        files = extents([file])
        end = verify_files(files, known)
        origin = await verify.origin(database, keys, [end])
        await verify.verify_database(database, origin, [*known, end])
        if files[file].start.seq > origin.seq:
            raise SetupError(f"{file.path} lacks the database's oldest records. Name a new file.")
        verify.require_compared(files[file].start.seq, known)

        archived = await verify.last_archived(database)
        if archived and not archived.is_signed(keys, ARCHIVE_ACTION):  # The key was changed.
            await _remove(database, keys, file, origin, origin)
        removed = origin
        for _, record in file.records():
            seq = record["seq"]
            if removed.seq < seq <= through and seq in (through, removed.seq + _BATCH):
                last = Position(seq, record["hash"])
                await _remove(database, keys, file, removed, last)
                removed = last
                if seq < through:
                    await asyncio.sleep(_PAUSE_SECONDS)
    return range(origin.seq + 1, removed.seq + 1)


async def _last_before(database: Database, before: datetime) -> int:
    """Clocks differ between servers, so this stops at the first record that is not old enough."""
    newest = await verify.newest_seq(database)
    kept = select(func.min(audit_logs.c.seq)).where(audit_logs.c.at >= before)
    first_kept = (await database.execute(kept)).scalar()
    return newest if first_kept is None else first_kept - 1


async def _remove(
    database: Database, keys: Keys, file: ExportFile, after: Position, last: Position
) -> None:
    """Deletes the records up to `last`, in one transaction with the signed record that says so."""
    details = Checkpoint.sign(keys, last, ARCHIVE_ACTION).model_dump()
    details |= {"records": last.seq - after.seq, "file": file.path.name}
    record = Record.of_gateway(ARCHIVE_ACTION, ("audit", None), details)
    async with database.write() as connection:
        await Trail(database).append(connection, [record])  # It takes the chain's lock.
        if await connection.scalar(select(func.min(audit_logs.c.seq))) != after.seq + 1:
            raise verify.ArchivedMeanwhile
        async with _deleting_allowed(connection):
            await connection.execute(audit_logs.delete().where(audit_logs.c.seq <= last.seq))


@asynccontextmanager
async def _deleting_allowed(connection: AsyncConnection) -> AsyncIterator[None]:
    """Lifts the append-only trigger inside a transaction, so that no other connection sees that."""
    run = connection.exec_driver_sql
    if connection.dialect.name == "sqlite":
        found = await run("SELECT sql FROM sqlite_master WHERE name = 'audit_logs_no_delete'")
        definition = found.scalar()
        if definition is None:
            raise SetupError("The trigger audit_logs_no_delete was removed. Nothing was deleted.")
        await run("DROP TRIGGER audit_logs_no_delete")
        yield
        await run(definition)
    else:
        await run("SET LOCAL lock_timeout = '5s'")
        await run("ALTER TABLE audit_logs DISABLE TRIGGER audit_logs_append_only")
        yield
        await run("ALTER TABLE audit_logs ENABLE TRIGGER audit_logs_append_only")
