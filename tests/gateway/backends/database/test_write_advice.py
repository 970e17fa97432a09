"""What a user is told of a write that cannot be made."""

from uuid import uuid4

import pytest
from sqlalchemy import exc

from doorward.gateway.backends.database.writes.errors import refusal_of
from doorward.gateway.policy.catalog.database_names import noun_of
from tests.gateway.backends.database.test_doctor import NO_COLUMNS, examine
from tests.support.shop import run_script, shop_policy

TOOLS = """
roles: [REP]
services:
  shop:
    via: database
    tools: {edit: {kind: write, update: T, columns: [a]}, erase: {kind: write, delete: T}}
"""
RULES = "needs_confirmation(_actor, call: Call) if call.writes = true;"


class NoPrivilege(Exception):
    sqlstate = "42501"


@pytest.mark.parametrize("backend", ["postgresql"], indirect=True)
async def test_a_missing_right_is_named(new_shop_database, tmp_path):
    url = await new_shop_database("create table t (id integer primary key, a text, b text);")
    policy = await shop_policy(tmp_path, url, tools=TOOLS, rules=RULES, files=NO_COLUMNS)
    role = f"r{uuid4().hex}"
    as_role = url.replace("doorward@", f"{role}@")
    await run_script(url, f"create role {role} login; grant select, update (b) on t to {role}")
    said = "".join(await examine(policy, as_role))
    assert "UPDATE right on public.t, which edit needs" in said
    assert "DELETE right on public.t, which erase needs" in said
    await run_script(url, f"grant update (a), delete on t to {role}")
    assert "lacks" not in "".join(await examine(policy, as_role))

    error = exc.DBAPIError(None, None, NoPrivilege())
    row = policy.databases["shop"].rows["T"]
    assert "UPDATE right on t" in refusal_of(error, row, "update").message


def test_one_row_of_a_table_with_a_plural_name_reads_as_one():
    assert noun_of("OrderDetails") == "order details row"
    assert noun_of("Address") == "address"
