"""What `doorward doctor` says of a service's database."""

from uuid import uuid4

import pytest

from doorward.gateway.cli.doctor.databases import findings
from doorward.gateway.infra.settings import load_settings
from tests.support.outside import FIELDS
from tests.support.shop import run_script, shop_policy

ONE_TABLE = "create table t (id integer primary key);"
NO_COLUMNS = {"policies/fields.yaml": FIELDS}
TOOLS = "roles: [REP]\nservices: {shop: {via: database, tools: {query: {kind: read}}}}"


async def examine(policy, url):
    settings = load_settings({"DOORWARD_SERVICE_SHOP_URL": url})
    return [f"{state} {text}" async for state, text in findings(settings, policy)]


@pytest.mark.parametrize("backend", ["postgresql"], indirect=True)
async def test_a_role_that_can_do_more_than_read_is_warned_of(new_shop_database, tmp_path):
    url = await new_shop_database(ONE_TABLE)
    policy = await shop_policy(tmp_path, url, tools=TOOLS, rules="", files=NO_COLUMNS)
    role = f"r{uuid4().hex}"
    as_role = url.replace("doorward@", f"{role}@")
    await run_script(url, f"create role {role} login; grant select on t to {role}")
    await run_script(url, "revoke create on schema public from public")
    assert await examine(policy, as_role) == ["ok shop: It answers, and is only read."]
    await run_script(url, f"grant update (id) on t to {role}")
    (warning,) = await examine(policy, as_role)
    assert warning.startswith("warn shop: Its role can do more than read: it can write to tables.")


@pytest.mark.parametrize("backend", ["postgresql"], indirect=True)
async def test_a_declared_write_excuses_no_superuser(new_shop_database, tmp_path):
    url = await new_shop_database(ONE_TABLE)
    tools = TOOLS.replace("query: {kind: read}", "drop_t: {kind: write, delete: T}")
    policy = await shop_policy(tmp_path, url, tools=tools, rules="", files=NO_COLUMNS)
    (warning,) = await examine(policy, url)
    assert "more than its tools need: it is a superuser" in warning
    assert "write to tables" not in warning


@pytest.mark.parametrize("backend", ["sqlite"], indirect=True)
async def test_the_gateways_own_database_is_warned_of(new_shop_database, tmp_path):
    url = await new_shop_database(ONE_TABLE)
    policy = await shop_policy(tmp_path, url, tools=TOOLS, rules="", files=NO_COLUMNS)
    await run_script(url, "create table doorward_version (version_num text)")
    assert "the gateway's own database" in (await examine(policy, url))[0]
    assert "there is no file" in (await examine(policy, url + "x"))[0]
    assert "pinned as sqlite" in (await examine(policy, "postgresql://127.0.0.1/x"))[0]
