"""Each table of a query becomes its filtered, masked and fenced subquery."""

from datetime import date
from functools import partial

import pytest

from doorward.gateway.backends.database.rewriting.rewrite import catalog_for, rewrite
from doorward.gateway.infra.errors import Refusal
from tests.gateway.backends.database.rewriting import Rewriting, member
from tests.support.shop import ROWS, SCHEMA

RULES = """
allow(actor: Principal, "read", row: Customer) if row.rep != nil and row.rep.login = actor.id;
allow(actor: Principal, "read", row: Invoice) if
    row.customer.rep != nil and row.customer.rep.login = actor.id;
allow(_actor: Principal, "read", row: BigInvoice) if row.customer_id = 1;
allow(_actor: Principal, "read", _row: Visit);
allow(actor: Principal, "read", _row: Payroll) if actor.team = "hr";
reveal(actor: Principal, "ssn") if actor.team = "hr";
reveal(actor: Principal, "contact") if actor.team = "hr";
"""
CLASSES = """\
  pay: {columns: [Payroll.salary], names: [salary], mask: "[pay]"}
  contact: {columns: [Customer.phone], mask: "[phone]", model_may_read: true}
"""


@pytest.fixture(scope="module")
async def shop(new_shop_database, tmp_path_factory):
    common_value = "insert into customer (id, name) values (5, 'Cobalt'); analyze;"
    url = await new_shop_database(SCHEMA + ROWS + common_value)
    rewriting = await Rewriting.of(url, tmp_path_factory.mktemp("policy"), CLASSES)
    yield rewriting
    await rewriting.database.close()


@pytest.fixture(scope="module")
def policy(shop):
    return shop.policy(RULES)


def text_of(policy, sql):
    return rewrite(sql, policy, member(policy), "shop").text


async def test_callers_share_a_statement_but_not_its_values(shop, policy):
    sql = "select name from customer order by id"
    assert await shop.rows(policy, sql) == [("Acme",), ("Birch",)]
    assert await shop.rows(policy, sql, id="bob") == [("Cobalt",)]
    assert await shop.rows(policy, sql, id="' or ''='") == []
    assert "'ann'" not in text_of(policy, sql)
    assert "ssn" not in text_of(policy, sql)


def test_the_catalog_has_only_tables_that_a_rule_could_open_to_this_caller(policy):
    def names(team):
        return {one.name for one in catalog_for(policy, member(policy, team=team), "shop").tables}

    assert names("sales") == {"customer", "invoice", "big_invoice", "visit"}
    assert names("hr") == names("sales") | {"payroll"}


async def test_a_mask_fits_any_type_and_does_not_show_a_null(shop, policy):
    assert await shop.rows(policy, "select salary from payroll", team="hr") == [("[pay]",)] * 2
    assert await shop.rows(policy, "select phone, ssn from customer order by id") == [
        ("[phone]", "***-**-4417"),
        ("[phone]", "***-**-"),
    ]


async def test_a_revealed_column_is_open_to_sql_only_if_the_model_may_read_it(shop, policy):
    sql = "select ssn from customer where phone = '555-0101'"
    assert await shop.rows(policy, sql, team="hr") == [("536-90-4417",)]
    hr = member(policy, team="hr")
    assert rewrite(sql, policy, hr, "shop").checked.outputs[0].data_class == "ssn"
    with pytest.raises(Refusal):
        await shop.rows(policy, sql, team="sales")
    with pytest.raises(Refusal):
        await shop.rows(policy, "select id from customer where ssn like '5%'", team="hr")


async def test_a_condition_that_raises_never_meets_a_hidden_row(shop):
    policy = shop.policy("""
        allow(_actor: Principal, "read", row: Invoice) if row.customer.rep_id = 1;
        allow(_actor: Principal, "read", _row: Visit);
    """)
    raises = "abs(case when total > 900 then -9223372036854775807 - 1 else 0 end) = 1"
    for sql in (
        f"select id from invoice where id = 4 and {raises}",
        f"select id from invoice where id = 4 group by id, total having {raises}",
        f"select id from (select id, {raises} as bad from invoice) i where id = 4 and bad",
        f"select i.id from invoice i join visit on i.id = 4 and {raises}",
    ):
        assert await shop.rows(policy, sql) == []


async def test_a_pattern_is_not_tried_on_the_statistics_of_hidden_rows(backend, shop, policy):
    escape = "" if backend == "postgresql" else " escape '\\'"
    sql = f"select id from customer where name like '%Cob\\'{escape}"
    assert await shop.rows(policy, sql) == []


def test_only_leakproof_queries_go_without_a_fence(policy):
    def is_fenced(sql):
        return "OFFSET 0" in text_of(policy, sql)

    assert not is_fenced("select sum(total * 2) from invoice where id > 1 or issued is null")
    assert not is_fenced("select 1 from invoice a join invoice b on a.id = b.customer_id")
    assert not is_fenced("select 1 from visit where length(page) = 1")
    assert is_fenced("select 1 from invoice where id + 1 = 2")
    assert is_fenced("select 1 from invoice where id = total")
    assert not is_fenced("select issued, sum(total) as t from invoice group by 1 order by t")
    assert is_fenced("select 1 / id as x from invoice order by x")
    assert is_fenced("select distinct 1 / id from invoice")
    assert is_fenced("select count(*) from invoice group by 1 / id")
    assert is_fenced("select 1 from invoice where id in (select 1 from visit)")
    assert is_fenced("select 1 from big_invoice where id = 1")


def test_a_key_is_looked_up_inside_the_fence_but_not_inside_a_view(policy):
    for table, copies in (("invoice", 2), ("big_invoice", 1)):
        sql = f"select 1 from {table} where id in (777, 8) and id + 555 > 0"
        assert text_of(policy, sql).count("777") == copies
        assert text_of(policy, sql).count("555") == 1


@pytest.mark.parametrize(
    ("rest", "expected"),
    [
        ("left join invoice i on i.customer_id = c.id and c.id = 1 where {}", [1, 1, 2]),
        ("left join invoice i on i.customer_id = c.id and i.id = 1 where {}", [1, 2]),
        ("left join invoice i on i.customer_id = c.id where {} and i.id is null", []),
        ("left join invoice i on i.customer_id = c.id where {} and i.id = 3", [2]),
        ("left join invoice i on i.customer_id = c.id where {} and i.id not in (1, 3)", [1]),
        ("right join invoice i on i.customer_id = c.id and i.id = 3 where {}", [0, 0, 2]),
        ("join invoice i on i.customer_id = c.id where {} and (i.id = 1 or c.id = 2)", [1, 2]),
    ],
)
async def test_a_copied_condition_changes_no_answer(shop, policy, rest, expected):
    sql = f"select coalesce(c.id, 0) from customer c {rest.format('abs(1) = 1')} order by 1"
    assert [row[0] for row in await shop.rows(policy, sql)] == expected


async def test_parameters_are_bound_and_a_literal_cannot_pose_as_one(shop, policy):
    sql = """select id, '%(doorward_actor_id)s $1 :day' from invoice
        where issued >= :day and (:least is null or total > :least) order by id"""
    given = {"day": date(2025, 1, 15), "least": None}
    assert [row[0] for row in await shop.rows(policy, sql, given)] == [2, 3]
    assert await shop.rows(policy, sql, given | {"least": 10.5}) == [
        (2, "%(doorward_actor_id)s $1 :day")
    ]


ODD_TABLES = """
create table owner (id integer primary key, login text not null);
insert into owner values (1, 'ann'), (2, 'bob');
create table item (id integer primary key, owner_id integer not null references owner, doc {json});
insert into item values (1, 1, '{{}}'), (2, 2, {hidden}), (3, 2, {hidden});
create table payroll (id integer primary key, name text, bio text, salary integer unique);
insert into payroll values (1, 'a', '', 20), (2, 'b', '', 30), (3, 'c', '', 10);
create table customer (name text, phone text, ssn text, bio text, unique (phone, name));
insert into customer values ('a', '2', '', ''), ('b', '1', '', '');
"""
ODD_POSTGRESQL = (
    ODD_TABLES.format(json="jsonb", hidden="""'{"s": "x"}'""")
    + """
create type "Mood" as enum ('ok', 'sad');
alter table item add column mood "Mood" default 'ok', add column label name;
update item set label = case when id = 1 then 'a' else 'x1' end;
analyze;
"""
)
ODD_SQLITE = (
    ODD_TABLES.format(json="text", hidden="'not JSON'")
    + "alter table item add column size integer as (json_extract(doc, '$.size'));"
)


@pytest.fixture(scope="module")
async def odd_rows(backend, new_shop_database, tmp_path_factory):
    """Runs a query on a database with rarer columns and indexes, in which item 1 is visible."""
    url = await new_shop_database(ODD_SQLITE if backend == "sqlite" else ODD_POSTGRESQL)
    odd = await Rewriting.of(url, tmp_path_factory.mktemp("policy"), CLASSES)
    policy = odd.policy("""
        allow(_actor: Principal, "read", row: Item) if row.owner.login = "ann";
        allow(_actor: Principal, "read", _row: Payroll);
        allow(_actor: Principal, "read", _row: Customer);
    """)
    yield partial(odd.rows, policy)
    await odd.database.close()


async def test_no_kind_of_column_raises_for_a_hidden_value(backend, odd_rows):
    raises = '"2020-01-01".datetime() < "2020-01-01 00:00:00+01".datetime()'
    conditions = {
        "postgresql": [f"""doc @? '$ ? (@.s == "x" && {raises})'""", "label like '%x\\'"],
        "sqlite": ["id = 2 and size = 1"],
    }
    for condition in conditions[backend]:
        assert await odd_rows(f"select id from item where {condition}") == []


async def test_an_index_on_a_protected_column_does_not_sort_the_answer(odd_rows):
    assert await odd_rows("select id from payroll") == [(1,), (2,), (3,)]
    assert await odd_rows("select name from customer") == [("a",), ("b",)]


async def test_a_cast_may_name_the_enum_of_a_column(backend, odd_rows):
    if backend == "sqlite":
        pytest.skip("SQLite has no enums")
    sql = """select cast('sad' as public."Mood") from item
        where mood = 'ok'::"Mood" and mood = any('{ok}'::"Mood"[])"""
    assert await odd_rows(sql) == [("sad",)]
    with pytest.raises(Refusal):
        await odd_rows("""select 'ok'::other."Mood" """)
