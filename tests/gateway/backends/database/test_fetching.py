"""What stands behind the checker: SQLite's authorizer, and the time limit."""

from types import SimpleNamespace

import pytest

from doorward.gateway.backends.database.connections import driver_of
from doorward.gateway.backends.database.reads.fetching import fetch
from doorward.gateway.backends.database.schema.reflection import reflect
from doorward.gateway.infra.errors import Reason, Refusal
from doorward.gateway.policy.files.limits import QueryLimits


@pytest.fixture(scope="module")
async def run(shop_database, shop_url):
    """Runs SQL of one column that no checker has seen. Only `customer` and a view are pinned."""
    whole = await reflect(shop_url)
    tables = {name: whole.tables[name] for name in ("Customer", "BigInvoice")}
    pin = whole.model_copy(update={"tables": tables})

    async def unchecked(sql, seconds=30):
        query = SimpleNamespace(text=sql, values=(), checked=SimpleNamespace(outputs=[None]))
        async with shop_database.reading(seconds=seconds) as db:
            return (await fetch(driver_of(db), query, pin, QueryLimits())).rows

    return unchecked


@pytest.mark.parametrize("backend", ["sqlite"], indirect=True)
async def test_sqlite_reads_only_what_is_pinned(run):
    assert await run("select max(total) from big_invoice") == [[999.75]]
    assert await run("select value from json_each('[7]')") == [[7]]
    for sql in ("select total from invoice", "select sql from sqlite_master", "pragma page_size"):
        with pytest.raises(Refusal) as refused:
            await run(sql)
        assert refused.value.reason is Reason.BAD_ANSWER


async def test_an_endless_query_is_refused_at_its_time_limit(run):
    sql = "with recursive n(i) as (select 1 union all select i + 1 from n) select count(*) from n"
    with pytest.raises(Refusal, match="time limit"):
        await run(sql, seconds=0.05)
