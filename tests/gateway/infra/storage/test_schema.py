import asyncio
import sys

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import text

from doorward.gateway.cli.demo_data import seed_once
from doorward.gateway.infra.settings import SetupError
from doorward.gateway.infra.storage.database import Database
from doorward.gateway.infra.storage.migrate import migrate
from doorward.gateway.infra.storage.tables import metadata
from tests.support.office import pack


async def test_the_migrations_make_the_declared_tables(office):
    def differences(connection):
        own = {"include_name": lambda name, kind, _: kind != "table" or name in metadata.tables}
        return compare_metadata(MigrationContext.configure(connection, opts=own), metadata)

    async with office.gateway.database.read() as db:
        assert await db.run_sync(differences) == []


async def test_starts_at_once_migrate_and_seed_once(new_database):
    url = await new_database()

    async def start():
        database = Database(url)
        await migrate(database, pack)
        await seed_once(database, pack)
        async with database.read() as db:
            people = await db.scalar(text("select count(*) from people"))
        await database.close()
        return people

    assert await asyncio.gather(start(), start(), start()) == [4, 4, 4]


async def test_the_demo_refuses_real_data(office):
    await office.sql("delete from doorward_facts")
    with pytest.raises(SetupError, match="holds real data"):
        await seed_once(office.gateway.database, pack)


async def test_only_current_tables_need_no_alembic(office, monkeypatch):
    monkeypatch.setitem(sys.modules, "alembic", None)
    await migrate(office.gateway.database, pack)
    await office.sql("update doorward_version set version_num = '0018'")
    with pytest.raises(ImportError):
        await migrate(office.gateway.database, pack)


async def test_tables_from_a_newer_release_are_refused(office):
    await office.sql("update doorward_version set version_num = '9999'")
    with pytest.raises(SetupError, match="newer release"):
        await migrate(office.gateway.database, pack)
