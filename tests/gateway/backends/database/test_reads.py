"""`query`, `describe_tables` and named queries, through a running gateway."""

import asyncio
import json

import pytest

from doorward.gateway.backends.database import connections, named_queries, slots
from tests.support.scripted import call, say
from tests.support.shop import FIELDS, ROWS, RULES, SCHEMA, TOOLS, run_script, shop_policy
from tests.support.world import NO_LIMITS, eventually

ENDLESS = "with recursive n(i) as (select 1 union all select i + 1 from n) select count(*) from n"
NUMBERS = "with recursive n(i) as (select 1 union all select i + 1 from n) select {} from n"
LIMITS = NO_LIMITS + "queries: {seconds: 60, rows: 5, bytes: 1000}\n"
LOGIN = "  login: {columns: [Rep.login], mask: hidden, model_may_read: true}\n"
MORE_RULES = """
reveal(actor: Principal, "phone") if "BOSS" in actor.roles;
reveal(actor: Principal, "login") if "BOSS" in actor.roles;
allow(actor: Principal, "read", _row: Rep) if "BOSS" in actor.roles;
needs_confirmation(_actor: Principal, call: Call) if call.seen_untrusted and call.unsourced_address;
"""


def over_mcp(sql):
    params = {"name": "query", "arguments": {"sql": sql}}
    return {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}


@pytest.fixture(scope="module")
async def policy(shop_url, tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    fields = FIELDS.replace("names: [phone], ", "") + LOGIN  # Only its column classes a phone.
    files = {"policies/limits.yaml": LIMITS, "policies/fields.yaml": fields}
    return await shop_policy(folder, shop_url, rules=RULES + MORE_RULES, files=files)


@pytest.fixture(scope="module")
async def shop(open_shop, policy, shop_url):
    async with open_shop(policy, shop_url) as world:
        yield world


async def refusal(shop, sql):
    return (await shop.call("ann", "query", sql=sql)).json()["error"]


async def test_each_user_gets_their_own_rows(shop):
    sql = "select c.name, sum(total) as name from customer c join invoice on customer_id = c.id"
    sql += " group by c.name order by 2 desc"
    assert await shop.read("ann", "query", sql=sql) == {
        "columns": ["name", "name"],
        "rows": [["Acme", 150.75], ["Birch", 10]],
        "truncated": False,
    }
    assert await shop.query("bob", sql) == [["Cobalt", 999.75]]
    assert await shop.query("ann", "select count(*), max(total) from big_invoice") == [[2, 999.75]]


async def test_values_are_exact(shop, backend):
    expected = {"9007199254740993": "9007199254740993", "0.1": 0.1, "null": None}
    if backend == "sqlite":
        expected |= {"cast('a' as blob)": "\\x61", "1e999": "Infinity"}
    else:
        expected |= {
            "1234567890.1234567891": "1234567890.1234567891",
            "cast('NaN' as numeric)": "NaN",
            "cast(0.1 as real)": 0.1,
            "cast('a' as bytea)": "\\x61",
            "interval '1 month 2 days'": "1 mon 2 days",
            "date '2024-02-29'": "2024-02-29",
            "cast('infinity' as date)": "infinity",
            "cast('2024-01-01 01:00+01' as timestamptz)": "2024-01-01T00:00:00+00:00",
            "array[1, null]": [1, None],
        }
    assert await shop.query("ann", f"select {', '.join(expected)}") == [list(expected.values())]


@pytest.mark.parametrize("backend", ["postgresql"], indirect=True)
async def test_deep_json_is_sent_or_refused_with_advice(shop):
    assert await shop.query("ann", f"select cast('{'[' * 190}{']' * 190}' as json)")
    for text in ("[" * 300 + "]" * 300, '"\\ud800"'):
        error = await refusal(shop, f"select cast('{text}' as json)")
        assert "Cast it to text" in error["message"]


async def test_a_result_ends_at_the_limit_on_rows_or_bytes(shop):
    by_rows = await shop.read("ann", "query", sql=NUMBERS.format("i"))
    assert by_rows == {"columns": ["i"], "rows": [[1], [2], [3], [4], [5]], "truncated": True}
    by_bytes = await shop.read("ann", "query", sql=NUMBERS.format(f"'{'x' * 400}'"))
    assert (len(by_bytes["rows"]), by_bytes["truncated"]) == (2, True)
    whole = await shop.read("ann", "query", sql=NUMBERS.format("i") + " limit 5")
    assert not whole["truncated"]


@pytest.mark.parametrize("times", [20, 100])
async def test_one_huge_cell_is_refused(shop, times):
    error = await refusal(shop, f"select replace('{'x' * times}', 'x', '{'y' * 100}')")
    assert error["code"] == "too_large"


async def test_a_column_is_masked_by_its_class_whatever_its_alias(shop):
    sql = "select phone as a, ssn as b, id as ssn from customer where id = 1"
    assert await shop.query("ann", sql) == [["[phone]", "***-**-4417", 1]]
    assert await shop.query("boss", sql) == [["555-0101", "***-**-4417", 1]]
    assert json.loads((await shop.audit("value.reveal"))[-1]["new_value"])["class"] == "phone"
    assert await shop.query("ann", "select body from note") == [["Their SSN is ***-**-4417."]]
    counted = await shop.query("ann", "select 'iban' as kind, count(*) as iban from note")
    assert counted == [["iban", 1]]


async def test_a_model_gets_placeholders_and_a_column_is_no_address(shop):
    shop.model.reset()
    first = call("query", sql="select phone as a, ssn as b from customer")
    second = call("query", sql="select p.name from customer p")
    answer = await shop.chat("boss", "Who are they?", first, second, say("Done."))
    assert [one["outcome"] for one in answer["calls"]] == ["allowed", "allowed"]
    assert "{{phone:" in shop.sent()
    assert "555-0101" not in shop.sent()
    assert "4417" not in shop.sent()
    assert (await shop.audit("tool.call"))[-1]["seen_untrusted"]


async def test_a_union_with_a_readable_column_shows_a_model_no_protected_one(shop):
    async def told(sql):
        return (await shop.post("boss", "/mcp", over_mcp(sql))).text

    assert "bob" in await told("select login from rep")
    assert (await shop.audit("value.reveal"))[-1]["class"] == "login"
    union = "select login from rep union all select phone from customer"
    assert "555-0101" not in await told(union)


async def test_a_result_is_shown_as_a_table(shop):
    sql = "select id, name, null as name from customer where id = 1"
    table = "| id | name | name |\n| --- | --- | --- |\n| 1 | Acme | NULL |"
    assert (await shop.chat("ann", f'/query sql="{sql}"'))["reply"] == table
    response = await shop.post("ann", "/mcp", over_mcp(sql))
    result = response.json()["result"]
    assert result["structuredContent"]["rows"] == [[1, "Acme", None]]
    assert result["content"][1]["text"] == table


async def test_an_error_names_its_cause_and_quotes_no_value(shop, backend):
    bad = "cast(name as integer)" if backend == "postgresql" else "json_extract('1', name)"
    error = await refusal(shop, f"select {bad} from customer")
    assert error["code"] == "invalid_arguments"
    assert any(word in error["service_error"]["data"] for word in ("integer", "JSON path"))
    assert "cme" not in json.dumps(error)


async def test_the_trail_keeps_the_statement_without_its_literals(shop):
    await shop.query("ann", "select ssn from customer c where c.name = 'Acme' and id = 71 -- Acme")
    await refusal(shop, 'delete from payroll where name = "Acme" or salary = 71')
    await refusal(shop, "select 'Acme")
    allowed, refused, unclosed = (await shop.audit("tool.call"))[-3:]
    assert allowed["statement"] == "select ssn from customer c where c.name = ? and id = ?"
    assert (allowed["tables"], allowed["classed_columns"]) == (["Customer"], ["Customer.ssn"])
    assert refused["statement"] == "delete from payroll where name = ? or salary = ?"
    assert "Acme" not in unclosed["new_value"]


async def test_only_reachable_tables_are_described(shop, backend):
    described = await shop.read("ann", "describe_tables")
    tables = {table["name"]: table for table in described["tables"]}
    assert described["dialect"] == backend
    assert tables.keys() == {"big_invoice", "customer", "invoice", "note"}
    assert tables["customer"]["protected"] == ["phone", "ssn"]
    assert "references" not in tables["customer"]
    assert tables["note"]["references"] == ["(customer_id) -> customer(id)"]
    found = await shop.read("ann", "describe_tables", search="Invoice, body payroll")
    assert [table["name"] for table in found["tables"]] == ["invoice", "note"]


async def test_a_named_query_binds_typed_parameters(shop):
    assert (await shop.read("ann", "invoices_since", day="2025-01-01"))["rows"] == [[2], [3]]
    assert (await shop.read("ann", "invoices_since", day="2025-01-01", least=20.5))["rows"] == [[2]]
    assert (await shop.call("ann", "invoices_since", day="' or 1=1")).status_code == 422


@pytest.mark.parametrize("backend", ["sqlite"], indirect=True)
async def test_a_named_query_is_checked_with_the_policy(policy, shop_url, tmp_path):
    assert not named_queries.problems(policy)
    tools = TOOLS.replace("select id", "select idd").replace(":day", "'2025'")
    misspelt, unused = named_queries.problems(await shop_policy(tmp_path, shop_url, tools=tools))
    assert "tools.yaml:11:" in str(misspelt)
    assert "idd" in misspelt.message
    assert ":day" in unused.message


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/api/v1/tools/query", {"sql": ENDLESS}),
        ("/mcp", over_mcp(ENDLESS)),
        ("/api/v1/chatbot/message", {"message": f'/query sql="{ENDLESS}"'}),
    ],
)
async def test_a_query_is_cancelled_when_its_client_leaves(shop, monkeypatch, path, body):
    started = asyncio.Event()
    ended = asyncio.Event()
    take = slots.Slots.take

    async def watched(pool, caller):
        free = await take(pool, caller)
        asyncio.get_running_loop().call_later(0.05, started.set)
        return lambda: (free(), ended.set())

    async def is_recorded():
        return len(await shop.audit("tool.call")) > before

    monkeypatch.setattr(slots.Slots, "take", watched)
    monkeypatch.setattr(connections, "_RELEASE_SECONDS", 60)
    before = len(await shop.audit("tool.call"))
    asking = asyncio.create_task(shop.post("ann", path, body))
    async with asyncio.timeout(20):
        await started.wait()
        asking.cancel()
        await ended.wait()
    await eventually(is_recorded)
    assert (await shop.audit("tool.call"))[-1]["reason"] == "too_slow"
    assert await shop.query("ann", "select 1") == [[1]]


async def test_a_missing_column_is_named_to_no_caller(open_shop, policy, new_shop_database):
    url = await new_shop_database(SCHEMA + ROWS)
    await run_script(url, "alter table customer rename column rep_id to owner")
    async with open_shop(policy, url) as shop:
        error = await refusal(shop, "select id from invoice")
    assert error["code"] == "bad_answer"
    assert "rep_id" not in json.dumps(error)


async def test_the_gateway_serves_while_the_database_is_down(open_shop, policy, shop_url):
    async with open_shop(policy, shop_url + "_missing") as shop:
        assert (await refusal(shop, "select 1"))["code"] == "unavailable"
        assert (await shop.read("ann", "describe_tables"))["tables"]
