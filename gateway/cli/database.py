"""Opens the database of a gateway that has run, for a command."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import click
from sqlalchemy import func, inspect, select

from doorward.gateway.gate.identity.directory import Directory, people_of
from doorward.gateway.infra.settings import Settings, SetupError, load_settings
from doorward.gateway.infra.storage.database import Database, open_database
from doorward.gateway.infra.storage.preflight import require_room
from doorward.gateway.infra.storage.tables import audit_logs, facts, holds_demo_data

org_option = click.option("--org", help="The organisation's name or id, if there are several.")


class NoDataError(SetupError):
    """No gateway has run with these settings."""


@asynccontextmanager
async def stored(settings: Settings) -> AsyncIterator[tuple[Database, bool]]:
    """Gives the database, and whether it is the demo's. Nothing is created or migrated."""
    where = "at DOORWARD_DATABASE_URL" if settings.database_url else f"in {settings.data_dir}"
    empty = NoDataError(f"There is no data {where}. Run `doorward demo` or `doorward serve` first.")
    if not (settings.database_url or settings.sqlite_file.is_file()):
        raise empty
    database = open_database(settings)
    try:
        await require_room(database)
        async with database.read() as db:
            if not await db.run_sync(lambda sync: inspect(sync).has_table(facts.name)):
                raise empty
            demo = await holds_demo_data(db)
        yield database, demo
    finally:
        await database.close()


async def note_archived(database: Database) -> None:
    """Tells the user of a command that reads the audit trail if it cannot read all of it."""
    oldest = (await database.execute(select(func.min(audit_logs.c.seq)))).scalar() or 1
    if oldest > 1:
        click.echo(f"Records before {oldest} have left the database, and are not read.", err=True)


@asynccontextmanager
async def open_directory(*, real_data: bool = False) -> AsyncIterator[Directory]:
    settings = load_settings()
    pack = settings.load_pack()
    people_of(pack)
    async with stored(settings) as (database, demo):
        if demo and real_data:
            raise SetupError(
                "This database is the demo's, where anyone can sign in. Give your own data its own "
                "DOORWARD_DATA_DIR or DOORWARD_DATABASE_URL."
            )
        yield Directory(database, pack)
