"""SQL cannot get a protected value out in pieces, or under another name."""

import json
import re

import pytest

from doorward.gateway.backends.database.schema.reflection import reflect
from tests.support.scripted import call, say
from tests.support.shop import ROWS, RULES, SCHEMA, shop_policy

MORE = """
insert into note values (3, 1, 'Refund to account no. 88123456, card 4111 1111 1111 1111.');
create view card as select id, ssn as code, 'x' || substr(ssn, 1, 6) as part, name from customer;
create view deck as with c as (select * from card) select code as tag, upper(name) as who from c;
"""
CITEXT = """
create extension citext;
alter table customer add login citext default 'Ann@X';
"""


@pytest.fixture(scope="module")
async def shop(open_shop, new_shop_database, tmp_path_factory, backend):
    url = await new_shop_database(SCHEMA + ROWS + MORE + CITEXT * (backend == "postgresql"))
    rules = RULES + 'allow(_actor: Principal, "read", _row: Deck);'
    policy = await shop_policy(tmp_path_factory.mktemp("shop"), url, rules=rules)
    async with open_shop(policy, url) as world:
        yield world


async def test_a_number_in_free_text_is_not_cut_out(shop, backend):
    queries = [
        "select replace(replace(body, '-', 'x'), '1', '1x') from note",
        "select substr(b, 14, 6) from (select body as b from note) n",
        "select substr((select max(body) from note), 14, 6)",
    ]
    if backend == "postgresql":
        queries.append("select replace(cast(n as text), '-', 'x') from note n")
    for sql in queries:
        assert not re.search("536|881|41x1", json.dumps(await shop.query("ann", sql))), sql
    assert await shop.query("ann", "select id from note where body like '%is 5%'") == []


async def test_ordinary_questions_about_text_are_answered(shop):
    assert await shop.query("ann", "select id from note where body like '%Refund%'") == [[3]]
    grouped = "select upper(name), count(*) from customer where name = 'Acme' group by name"
    assert await shop.query("ann", grouped) == [["ACME", 1]]
    lowered = await shop.query("ann", "select lower(body) from note where id = 1")
    assert lowered == [["their ssn is [protected]."]]


async def test_a_model_can_only_match_a_value_that_the_user_typed(shop):
    async def outcome(sql, typed="536-90-4417"):
        def ask(body):
            token = re.search(r"\{\{(ssn|number):[a-z]{8}\}\}", body["messages"][-1]["content"])[0]
            return call("query", sql=sql.replace("?", token))

        shop.model.reset()
        answer = await shop.chat("ann", f"Look up {typed}", ask, say("Done."))
        return answer["calls"][0]["outcome"]

    assert await outcome("select id from customer where lower(name) = lower('?')") == "allowed"
    assert await outcome("select id from invoice where id = ?", "536904417") == "allowed"
    assert await outcome("select ? / 1000", "536904417") != "allowed"
    assert await outcome("select substr('?', 1, 6)") != "allowed"
    assert await outcome("select id from invoice where id = ?") != "allowed"


async def test_a_view_keeps_the_class_of_what_it_renames_or_computes(shop):
    refused = await shop.call("ann", "query", sql="select substr(tag, 1, 3) from deck")
    assert "protected" in refused.json()["error"]["message"]
    assert await shop.query("ann", "select min(who) from deck") == [["ACME"]]


@pytest.mark.parametrize("backend", ["sqlite"], indirect=True)
async def test_a_view_that_cannot_be_followed_may_hold_any_column(new_shop_database):
    script = "create table t (a text); create view v as select value from t, json_each(a);"
    (column,) = (await reflect(await new_shop_database(script))).tables["V"].columns
    assert column.origins == (("main", "t", "a"),)


@pytest.mark.parametrize("backend", ["postgresql"], indirect=True)
async def test_citext_ignores_case(shop):
    for test in ("= 'ann@x'", "in ('ANN@X')", "like 'aNN%'"):
        assert await shop.query("ann", f"select count(*) from customer where login {test}") == [[2]]
