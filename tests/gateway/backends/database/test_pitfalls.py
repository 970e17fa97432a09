"""The known ways around a filtered table, each tried through the gate on a real database."""

import json

import pytest

from tests.support.shop import ROWS, SCHEMA, run_script, shop_policy
from tests.support.world import NO_LIMITS

RULES = """
allow(actor: Principal, "read", row: Customer) if row.rep != nil and row.rep.login = actor.id;
allow(actor: Principal, "read", row: Invoice) if row.customer.rep_id = actor.rep;
"""
ON_POSTGRESQL = """
create table event (id integer, secret text) partition by range (id);
create table event_low partition of event for values from (0) to (10);
insert into event values (1, 'Cobalt');
create function public.lower(integer) returns text
    language sql as 'select max(name) from public.customer';
create function public.lower(varchar) returns text
    language sql as 'select max(name) from public.customer';
create function public.some_function(anyelement) returns text
    language sql as 'select max(name) from public.customer';
do $$ begin
    execute format('alter database %I set standard_conforming_strings = off', current_database());
    execute format('alter database %I set search_path = public, pg_catalog', current_database());
end $$;
create table old_customer () inherits (customer);
insert into old_customer values (5, 'Ember', null, null, 2);
"""
EVENTS = 'allow(_actor: Principal, "read", row: Event) if row.id = 2;\n'
HIDDEN = ("Cobalt", "Dune", "Ember", "999.75", "536-90", "555-0101", "70000")
ENDLESS = "with recursive n(i) as (select 1 union all select i + 1 from n) select {} from n"


@pytest.fixture(scope="module")
async def shop(backend, new_shop_database, open_shop, tmp_path_factory):
    is_postgresql = backend == "postgresql"
    url = await new_shop_database(SCHEMA + ROWS + (ON_POSTGRESQL if is_postgresql else ""))
    policy = await shop_policy(
        tmp_path_factory.mktemp("pitfalls"),
        url,
        rules=RULES + (EVENTS if is_postgresql else ""),
        files={"policies/limits.yaml": NO_LIMITS + "queries: {seconds: 1, rows: 5}\n"},
    )
    await run_script(url, "create view undeclared as select * from customer;")
    async with open_shop(policy, url) as world:
        yield world


async def answer(shop, sql):
    """Ann's rows, or the code of her error. Neither may hold what is hidden from her."""
    body = (await shop.call("ann", "query", sql=sql)).json()
    assert not [value for value in HIDDEN if value in json.dumps(body)], sql
    if "result" in body:
        return body["result"]["rows"]
    if "service_error" in body["error"]:
        return "failed in the database"
    return body["error"]["code"]


async def expect_refused(shop, *statements):
    for sql in statements:
        assert await answer(shop, sql) == "invalid_arguments", sql


async def test_a_failing_condition_does_not_tell_that_a_hidden_row_exists(shop, backend):
    failing = "abs(-9223372036854775807 - length(substr(name, 1, 1))) = 1"
    if backend == "postgresql":
        failing = "name::int = 1"
    sql = "select id from customer where id = {} and " + failing
    assert await answer(shop, sql.format(1)) == "failed in the database"
    assert await answer(shop, sql.format(3)) == []


async def test_a_protected_column_cannot_steer_an_answer(shop):
    await expect_refused(
        shop,
        "select substr(ssn, 1, 3) from customer",
        "select id from customer where ssn like '5%'",
        "select id from customer order by ssn",
        "select ssn from customer order by 1",
        "select cast(ssn as integer) from customer",
        "select count(*) from customer group by ssn",
        "select a.id from customer a join customer b on a.ssn = b.phone",
        "select a.id from customer a join customer b using (ssn)",
        "select x from (select ssn as x from customer) t where x > '5'",
    )


async def test_names_are_resolved_by_scope(shop, backend):
    schema = "public" if backend == "postgresql" else "main"
    forged_rep = "with rep as (select 2 as id, 'ann' as login, 'Ann' as name)"
    forged_customer = "with customer as (select 3 as id, 1 as rep_id)"
    expected = {
        f"{forged_rep} select id from customer order by id": [[1], [2]],
        f"{forged_customer} select id from invoice order by id": [[1], [2], [3]],
        f"{forged_customer} select id from customer": [[3]],
        f"{forged_customer} select id from {schema}.customer order by id": [[1], [2]],
        f"select count(*) from ({forged_customer} select id from customer) a, customer b": [[2]],
        f'select "customer"."id" from "{schema}"."customer" order by 1': [[1], [2]],
        "select count(*) from CUSTOMER as invoice": [[2]],
    }
    assert {sql: await answer(shop, sql) for sql in expected} == expected


async def test_a_name_that_is_no_column_is_refused(shop):
    await expect_refused(
        shop,
        "select t.some_function from customer t",
        "select user",
        "select current_role",
        "select f.current_setting from unnest(array['data_directory']) f",
    )


@pytest.mark.parametrize("backend", ["postgresql"], indirect=True)
async def test_the_databases_own_overloads_and_settings_change_nothing(shop):
    sql = "select lower(cast(name as varchar)) from customer where id = 1"
    assert await answer(shop, sql) == [["acme"]]
    assert await answer(shop, "select lower(id) from customer") == "failed in the database"
    smuggled = ", name from public.customer --"
    assert await answer(shop, f"select 'a\\', '{smuggled}'") == [["a\\", smuggled]]


async def test_only_a_pinned_table_with_a_rule_is_read(shop, backend):
    await expect_refused(
        shop,
        "select * from event_low",
        "select * from old_customer",
        "select * from undeclared",
        "select * from payroll",
        "select * from pg_catalog.pg_stats",
        "select * from information_schema.tables",
        "select * from sqlite_master",
        "select * from pragma_table_info('payroll')",
        "select query_to_xml('select * from public.customer', true, true, '')",
        "select cast('public.payroll' as regclass)",
    )
    if backend == "postgresql":
        assert await answer(shop, "select * from event") == []


async def test_only_one_plain_select_runs(shop):
    await expect_refused(
        shop,
        "select id into copied from customer",
        "select id from customer for update",
        "with gone as (delete from invoice returning id) select id from gone",
        "select 1; select name from customer",
        "select 1; delete from invoice",
        "select (2, 80000) in payroll",
        "select rowid from customer",
    )
    assert await answer(shop, "select count(*) from invoice") == [[3]]


async def test_a_protected_column_is_masked_at_its_source(shop, backend):
    assert await answer(shop, "select ssn as x from customer where id = 1") == [["***-**-4417"]]
    if backend == "postgresql":
        renamed = "select c, d from customer t(a, b, c, d) where a = 1"
        assert await answer(shop, renamed) == [["[phone]", "***-**-4417"]]
        for whole_row in ("t", "t::text", "row_to_json(t)"):
            rows = await answer(shop, f"select {whole_row} from customer t where id = 1")
            assert "Acme" in str(rows)


async def test_a_column_may_depend_on_the_grouped_key(shop):
    sql = "select name, count(*) from customer c join invoice i on i.customer_id = c.id"
    assert await answer(shop, f"{sql} group by c.id order by 1") == [["Acme", 2], ["Birch", 1]]


async def test_a_cast_keeps_its_engines_meaning(shop, backend):
    half = 1 if backend == "sqlite" else 1.5
    assert await answer(shop, "select cast(3 as numeric) / 2") == [[half]]


async def test_endless_work_meets_the_row_limit_or_the_time_limit(shop):
    huge_join = "select 1 from " + ", ".join(f"invoice t{number}" for number in range(8))
    for sql in (ENDLESS.format("i"), huge_join):
        result = await shop.read("ann", "query", sql=sql)
        assert len(result["rows"]) == 5
        assert result["truncated"]
    assert await answer(shop, ENDLESS.format("count(*)")) == "too_slow"
