"""Two databases that differ only in what is hidden give the same answers and the same errors."""

import random
from collections import Counter
from datetime import timedelta

from tests.fuzz.effort import SCALE, SEED
from tests.gateway.backends.database import prying, twins
from tests.support.outside import FIELDS
from tests.support.shop import run_script, shop_policy

POLICIES = 3 * SCALE
QUERIES = 22
TOOLS = """
roles: [{roles}]
services:
  shop: {{via: database, tools: {{query: {{kind: read}}}}}}
"""
CLASSES = FIELDS + "  pay: {names: [salary], mask: '[pay]'}\n"


async def outcome(shop, role, sql):
    """All that the caller learns. Rows are sorted, as SQL leaves their order open."""
    token = shop.gateway.tokens.issue(twins.USER, timedelta(hours=1), claims={"roles": [role]})
    headers = {"Authorization": f"Bearer {token}"}
    response = await shop.http.post("/api/v1/tools/query", json={"sql": sql}, headers=headers)
    body = response.json()
    if response.is_success:
        body["result"]["rows"].sort(key=repr)
    return body


async def test_hidden_rows_and_columns_change_no_answer_and_no_error(
    new_shop_database, open_shop, tmp_path
):
    seeded = random.Random(SEED)
    policies = {f"ROLE_{number}": twins.draw_policy(seeded) for number in range(POLICIES)}
    url = await new_shop_database(twins.SCHEMA)
    compiled = await shop_policy(
        tmp_path,
        url,
        tools=TOOLS.format(roles=", ".join(policies)),
        rules="".join(policy.polar(role) for role, policy in policies.items()),
        files={"policies/fields.yaml": CLASSES},
    )
    kinds = Counter()
    async with open_shop(compiled, url) as shop:
        for role, policy in policies.items():
            first, second = twins.draw_twins(seeded, policy)
            queries = [prying.draw_query(seeded) for _ in range(QUERIES)]

            await run_script(url, twins.script(first))
            for table, rows in policy.view(first).items():
                shown = await outcome(shop, role, f"select id from {table}")
                assert "result" in shown, shown
                assert shown["result"]["rows"] == [[row["id"]] for row in rows], policy.polar(role)
            expected = [await outcome(shop, role, sql) for sql in queries]

            await run_script(url, twins.script(second))
            for sql, answer in zip(queries, expected, strict=True):
                assert await outcome(shop, role, sql) == answer, f"{sql}\n{policy.polar(role)}"
                kinds["rows" if answer.get("result", {}).get("rows") else "other"] += 1
    assert kinds["rows"] > kinds["other"] > 0, "Most queries must have an answer, and some none."
