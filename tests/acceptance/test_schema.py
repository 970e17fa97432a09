"""schemathesis against the running gateway, over every operation in its own /openapi.json."""

import asyncio
import json
import os
import sys
from pathlib import Path

import pytest

from tests.acceptance import walk
from tests.acceptance.expected import USERS
from tests.support.world import NO_LIMITS

# All checks run, and `schema_hooks.py` narrows positive_data_acceptance. Two stay idle:
# max_response_time, which would measure the machine, and object_level_authorization, which needs
# a file of peer logins. `test_walk.py` tries each user on the rows of the others instead.
CONFIG = """
seed = 1
continue-on-failure = true
checks.enabled = true
request-timeout = 120
suppress-health-check = ["too_slow"]
generation.max-examples = 5
generation.no-shrink = true
generation.database = "none"
# A NUL is refused in any string, by design. `test_bad_input.py` holds that.
generation.allow-x00 = false
"""
TOOLS = "/api/v1/tools"
RAN = {"granted", "needs_confirmation"}  # A held write has run its handler too, as a rehearsal.


async def callers(world):
    """For each tool, the user with the fewest tools who is granted it: its rows are theirs."""
    granted = {}
    for user in USERS:
        listing = (await world.request(user, "GET", TOOLS)).json()
        granted[user] = [tool["name"] for tool in listing["tools"]]
    return {
        tool: min((user for user in USERS if tool in granted[user]), key=lambda u: len(granted[u]))
        for tool in world.gateway.pack.tools_by_name
    }


async def with_examples(world, users):
    """The served document, plus what chance would not find: real rows and waiting proposals."""
    named = await walk.prepare(world)
    spec = (await world.http.get("/openapi.json")).json()
    for user in dict.fromkeys(users.values()):
        for cell in walk.cells(world.gateway.pack, user, named):
            if users[cell.tool] == user and cell.place in (None, "first") and cell.by != "words":
                body = spec["paths"][f"{TOOLS}/{cell.tool}"]["post"]["requestBody"]
                examples = body["content"]["application/json"].setdefault("examples", {})
                examples[str(cell)] = {"value": cell.arguments}
    change = {"property_id": named["property_id", "second"]["id"], "status": "hot_lead"}
    for how in ("confirm", "cancel"):
        pending = await world.propose("owner", "update_lead_status", **change)
        (parameter,) = spec["paths"][f"/api/v1/actions/{{id}}/{how}"]["post"]["parameters"]
        parameter["example"] = pending["id"]
    return spec


def configuration(world, users):
    def signed(user):
        return f'headers.Authorization = "Bearer {world.token(user)}"\n'

    operations = (
        f'[[operations]]\ninclude-operation-id = "{tool}"\n{signed(user)}'
        for tool, user in users.items()
    )
    return CONFIG + signed("owner") + "".join(operations)


# One kind of database keeps this under a minute. PostgreSQL is the stricter about values.
@pytest.mark.parametrize("backend", ["postgresql"], indirect=True)
async def test_the_gateway_keeps_to_its_schema(new_world, tmp_path):
    world = await new_world(policy={"policies/limits.yaml": NO_LIMITS})
    users = await callers(world)
    (tmp_path / "openapi.json").write_text(json.dumps(await with_examples(world, users)))
    (tmp_path / "schemathesis.toml").write_text(configuration(world, users))
    earlier = len(await world.audit("tool.call"))

    hooks = str(Path(__file__).with_name("schema_hooks.py"))
    run = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "schemathesis.cli", "run", "openapi.json", "--url", world.url),
        cwd=tmp_path,
        env=os.environ | {"SCHEMATHESIS_HOOKS": hooks, "no_proxy": "127.0.0.1", "PYTHONUTF8": "1"},
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
    )
    report = (await run.communicate())[0].decode()
    (tmp_path / "report.txt").write_text(report)
    assert run.returncode == 0, report

    records = (await world.audit("tool.call"))[earlier:]
    direct = [record for record in records if record["channel"] == "api"]
    assert {record["tool"] for record in direct if record["reason"] in RAN} == users.keys()
    reasons = {record["reason"] for record in direct}
    assert reasons >= {"confirmed", "invalid_arguments", "not_found"}
    assert not reasons & {"not_granted", "internal_error"}
    assert await world.audit("proposal.cancel")
    assert await world.audit("chatbot.query")
