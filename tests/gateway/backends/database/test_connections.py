"""Transactions on a user's own database."""

import asyncio
from contextlib import AsyncExitStack

import pytest
from sqlalchemy import exc

from doorward.gateway.backends.database import slots
from doorward.gateway.backends.database.connections import ServiceDatabase, Unreachable
from doorward.gateway.infra.errors import Refusal

ENDLESS = "with recursive n(i) as (select 1 union all select i + 1 from n) select count(*) from n"


def table(database, name):
    return f"public.{name}" if database.dialect == "postgresql" else name


async def test_a_read_cannot_write(shop_database):
    async with shop_database.reading() as db:
        with pytest.raises(exc.DBAPIError, match=r"read-?only"):
            await db.exec_driver_sql(f"delete from {table(shop_database, 'visit')}")


async def test_a_write_that_is_not_committed_is_rolled_back(shop_database):
    async with shop_database.writing() as db:
        await db.exec_driver_sql("delete from visit")
    async with shop_database.reading() as db:
        left = await db.exec_driver_sql(f"select count(*) from {table(shop_database, 'visit')}")
    assert left.scalar() == 3


async def test_the_database_ends_a_slow_statement(shop_database):
    async with asyncio.timeout(30), shop_database.reading(seconds=0.05) as db:
        with pytest.raises(exc.DBAPIError, match=r"interrupted|statement timeout"):
            await db.exec_driver_sql(ENDLESS)


async def test_one_caller_cannot_take_the_pool_and_a_full_pool_refuses(monkeypatch):
    monkeypatch.setattr(slots, "WAIT_SECONDS", 0.01)
    pool = slots.Slots()
    async with AsyncExitStack() as stack:
        for _ in range(slots.PER_CALLER):
            stack.callback(await pool.take("ann"))
        with pytest.raises(Refusal, match="running already"):
            await pool.take("ann")
        for other in range(slots.POOL_SIZE - slots.PER_CALLER):
            stack.callback(await pool.take(other))
        with pytest.raises(Refusal, match="busy"):
            await pool.take("bob")
    for caller in ["ann", "bob"] * slots.PER_CALLER:
        await pool.take(caller)


async def test_a_missing_file_is_named_and_not_created(tmp_path):
    database = ServiceDatabase(f"sqlite:///{tmp_path}/shop.db", "URL")
    with pytest.raises(Unreachable) as refused:
        async with database.writing():
            pass
    assert "there is no file" in refused.value.problem
    assert not list(tmp_path.iterdir())
