import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest
from sqlalchemy import inspect, text
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

from doorward.gateway.infra.settings import SetupError
from doorward.gateway.infra.storage.database import Database
from doorward.gateway.infra.storage.migrate import migrate
from doorward.tools import RowType
from tests.support.office import pack

OWN_SCHEMA = "?options=-csearch_path%3Ddoorward,public"
only_postgresql = pytest.mark.parametrize("backend", ["postgresql"], indirect=True)


async def run(url, *statements):
    """Runs the statements, and returns the names of the tables."""
    database = Database(url)
    async with database.write() as db:
        for statement in statements:
            await db.execute(text(statement))
        tables = await db.run_sync(lambda sync: inspect(sync).get_table_names())
    await database.close()
    return tables


async def start(url, with_pack=pack):
    database = Database(url)
    try:
        await migrate(database, with_pack)
    finally:
        await database.close()


def pack_with_audit_logs(schema):
    class Base(DeclarativeBase):
        pass

    class Log(Base):
        __tablename__ = "audit_logs"
        __table_args__ = ({"schema": schema},)
        id: Mapped[int] = mapped_column(primary_key=True)

    return replace(pack, rows=[*pack.rows, RowType(Log, "log")])


@pytest.mark.parametrize("name", ["audit_logs", "doorward_runs", "properties"])
async def test_a_taken_name_gets_one_line_and_nothing_is_created(new_database, shipped_pack, name):
    url = await new_database()
    await run(url, f"create table {name} (id integer)")
    with pytest.raises(SetupError, match=rf"^Check DOORWARD_DATABASE_URL: .*{name}.*\.$"):
        await start(url, shipped_pack)
    assert await run(url) == [name]


async def test_a_refused_sqlite_file_is_left_as_it_was(tmp_path):
    file = tmp_path / "shop.db"
    with closing(sqlite3.connect(file)) as db:
        db.execute("create table Audit_Logs (id integer)")
    before = file.read_bytes()
    with pytest.raises(SetupError, match="already has Audit_Logs"):
        await start(f"sqlite:///{file}")
    assert file.read_bytes() == before


async def test_a_packs_table_cannot_have_a_name_of_the_gateways(new_database):
    with pytest.raises(SetupError, match="pack's table audit_logs"):
        await start(await new_database(), pack_with_audit_logs(None))


@only_postgresql
async def test_a_role_that_can_only_read_gets_one_line(new_database):
    url = await new_database()
    await run(url, "create role preflight_reader in role pg_read_all_data")
    reader = f"{url}?options=-crole%3Dpreflight_reader"
    with pytest.raises(SetupError, match="may not create tables in the schema public"):
        await start(reader)
    await start(url)
    with pytest.raises(SetupError, match="URL: permission denied for table audit_logs"):
        await start(reader)


@only_postgresql
async def test_a_schema_keeps_the_gateways_tables_apart(new_database):
    url = await new_database()
    await run(url, "create table audit_logs (id integer)")
    with pytest.raises(SetupError, match="the schema doorward is missing"):
        await start(f"{url}{OWN_SCHEMA}")
    await run(url, "create schema doorward")
    await start(f"{url}{OWN_SCHEMA}", pack_with_audit_logs("public"))
    assert await run(f"{url}?options=-csearch_path%3Dpublic") == ["audit_logs"]
