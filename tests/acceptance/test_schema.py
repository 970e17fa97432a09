"""schemathesis against the running gateway, over every operation in its own /openapi.json.

`doorward fuzz` runs on SQLite. Two tests give its runner a real row for each tool, on PostgreSQL
if it has pgvector, since that is the stricter about values. `make fuzz` runs longer.
"""

import asyncio
import json
import re
import sqlite3
from contextlib import closing

import pytest
from click.testing import CliRunner

from doorward.gateway.cli import main
from doorward.gateway.cli.fuzz import runner
from doorward.gateway.infra.settings import packaged_policy
from tests.acceptance import walk
from tests.acceptance.added import ADDED
from tests.acceptance.expected import USERS, email
from tests.fuzz.effort import SCALE, SEED
from tests.support import servers
from tests.support.world import NO_LIMITS

# All checks run, but two stay idle:
# max_response_time, which would measure the machine, and object_level_authorization, which needs
# a file of peer logins. `test_walk.py` tries each user on the rows of the others instead.
CONFIG = f"""
seed = {SEED}
checks.enabled = true
"""
# The coverage phase sends thousands of boundary values, so only `make fuzz` runs it.
OF_A_ROLE = f"""
generation.max-examples = {2 * SCALE}
phases.coverage.enabled = {str(SCALE > 1).lower()}
"""
OF_ALL = f"""
generation.max-examples = {5 * SCALE}
phases.coverage.enabled = {str(SCALE > 1).lower()}
phases.stateful.generation.max-examples = {40 * SCALE}
"""
ROLES = {role: user for user, (role, _) in reversed(USERS.items())}
TOOLS = "/api/v1/tools"
# The users with the fewest tools have no colleague or document in the examples, no daily report
# and no unread notification.
BY_THE_OWNER = "notify_user", "delete_document", "set_daily_briefing", "mark_notifications_read"
RAN = {"granted", "needs_confirmation"}  # A held write has run its handler too, as a rehearsal.
CALLS = "select actor, new_value from audit_logs where action = 'tool.call'"
CONSOLE_OUTCOMES = "select outcome from audit_logs where action like 'console.%'"

STRICTEST = "pgvector" if servers.find_pgvector() else "sqlite"
on_strictest = pytest.mark.parametrize("backend", [STRICTEST], indirect=True)


@pytest.fixture
async def world(new_world):
    return await new_world(policy={"policies/limits.yaml": NO_LIMITS})


async def tools_of(world, user):
    return [tool["name"] for tool in (await world.request(user, "GET", TOOLS)).json()["tools"]]


async def callers(world):
    """For each tool, the user with the fewest tools who is granted it: its rows are theirs."""
    granted = {user: await tools_of(world, user) for user in USERS}
    return {
        tool: min((user for user in USERS if tool in granted[user]), key=lambda u: len(granted[u]))
        for tool in sorted(set().union(*granted.values()))
    }


async def with_examples(world, users):
    """The served document, plus what chance would not find: real rows and waiting proposals."""
    named = await walk.prepare(world)
    spec = (await world.http.get("/openapi.json")).json()
    for user in dict.fromkeys(users.values()):
        for cell in walk.cells(world.gateway.pack, user, named):
            if (
                users.get(cell.tool) == user
                and cell.place in (None, "first")
                and cell.by != "words"
            ):
                body = spec["paths"][f"{TOOLS}/{cell.tool}"]["post"]["requestBody"]
                examples = body["content"]["application/json"].setdefault("examples", {})
                examples[str(cell)] = {"value": cell.arguments}
    for tool in users.keys() & ADDED.keys():
        body = spec["paths"][f"{TOOLS}/{tool}"]["post"]["requestBody"]
        body["content"]["application/json"]["example"] = ADDED[tool]
    body = spec["paths"]["/api/v1/console/explain"]["post"]["requestBody"]["content"]
    body["application/json"]["example"] = {"user": email("agent"), "tool": "get_all_personnel"}
    change = {"property_id": named["property_id", "second"]["id"], "status": "hot_lead"}
    for how in ("confirm", "cancel"):
        pending = await world.propose("owner", "update_lead_status", **change)
        (parameter,) = spec["paths"][f"/api/v1/actions/{{id_or_reference}}/{how}"]["post"][
            "parameters"
        ]
        parameter["example"] = pending["id"]
    return spec


async def fuzz(world, folder, spec, settings, user, users):
    """The records of a run that passed. `users` has who calls a tool, if it is not `user`."""
    bearers = {name: f"Bearer {world.token(name)}" for name in {user, *users.values()}}
    config = f'{CONFIG}{settings}\nheaders.Authorization = "{bearers[user]}"\n'
    for tool, name in users.items():
        config += f'[[operations]]\ninclude-operation-id = "{tool}"\n'
        config += f'headers.Authorization = "{bearers[name]}"\n'
    rows = await world.rows()
    ours, rivals = walk.protected(rows, 1), walk.protected(rows, 2)
    hidden = {runner.ANYONE_ELSE: ours | rivals, bearers.get("owner", "nobody"): rivals - ours}
    earlier = len(await world.audit("tool.call"))

    arguments = ["--url", world.url]
    outcome = await runner.run(folder, spec, arguments, config=config, hidden=hidden)
    assert outcome.passed, outcome.report
    return (await world.audit("tool.call"))[earlier:]


def run_command(role, only, tmp_path, arguments):
    """Runs `doorward fuzz` on the shipped policy, and gives the folder that it kept."""
    kept = tmp_path / "kept"
    command = ["fuzz", str(packaged_policy()), f"--role={role}", f"--keep={kept}", f"--seed={SEED}"]
    command += [f"--only={text}" for text in only]
    result = CliRunner().invoke(main, [*command, *arguments], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return kept / role


# The run over all tools calls each one as the role with the fewest, so these two roles stand for
# the others: one has tools and no console, and the other has the console and no tools.
ALWAYS_FUZZED = ("FIELD_AGENT", "AUDITOR")


@pytest.mark.parametrize("backend", ["sqlite"], indirect=True)
@pytest.mark.parametrize(
    "role",
    [
        pytest.param(role, marks=() if role in ALWAYS_FUZZED else pytest.mark.repeats)
        for role in sorted(ROLES)
    ],
)
async def test_the_command_passes_on_the_shipped_policy(world, tmp_path, role):
    user = ROLES[role]
    pack = world.gateway.policy.pack
    granted = await tools_of(world, user)
    refused = [tool for tool in pack.tools_by_name if tool not in granted]
    tools = {*granted, *refused[:SCALE]}
    paths = (await world.http.get("/openapi.json")).json()["paths"]
    routes = [path for path in paths if not path.startswith(TOOLS)]
    if not granted and SCALE == 1:  # The models' protocols take longest, and offer it no tool.
        routes = [path for path in routes if not path.startswith("/v1/")]
    only = [f"GET {TOOLS}", *routes, *(f"{TOOLS}/{tool}" for tool in tools)]
    kept = await asyncio.to_thread(run_command, role, only, tmp_path, [f"--examples={SCALE}"])

    with closing(sqlite3.connect(kept / "doorward.db")) as database:
        calls = database.execute(CALLS).fetchall()
        opened = {outcome for (outcome,) in database.execute(CONSOLE_OUTCOMES)}
    assert {actor for actor, _ in calls} == {email(user)}
    assert {json.loads(record)["tool"] for _, record in calls} >= tools
    assert opened == {"allowed" if role in ("OWNER", "AUDITOR") else "denied"}


@on_strictest
@pytest.mark.repeats
@pytest.mark.parametrize("role", sorted(ROLES))
async def test_a_role_gets_no_5xx_and_no_value_that_is_hidden_from_it(world, tmp_path, role):
    user = ROLES[role]
    granted = await tools_of(world, user)
    spec = await with_examples(world, dict.fromkeys(granted, user))
    refused = [tool for tool in world.gateway.policy.pack.tools_by_name if tool not in granted]
    for tool in refused[SCALE:]:  # They are all refused alike, before a body is read.
        del spec["paths"][f"{TOOLS}/{tool}"]
    records = await fuzz(world, tmp_path, spec, OF_A_ROLE, user, {})

    assert {record["actor"] for record in records} == {email(user)}
    assert {record["tool"] for record in records} >= {*granted, *refused[:SCALE]}
    opened = {record["outcome"] for record in await world.audit("console.%")}
    assert opened == {"allowed" if role in ("OWNER", "AUDITOR") else "denied"}


@on_strictest
async def test_the_gateway_keeps_to_its_schema(world, tmp_path):
    users = await callers(world) | dict.fromkeys(BY_THE_OWNER, "owner")
    spec = await with_examples(world, users)
    for tool in world.gateway.policy.pack.tools_by_name.keys() - users.keys():
        del spec["paths"][f"{TOOLS}/{tool}"]  # No person is offered it.
    records = await fuzz(world, tmp_path, spec, OF_ALL, "owner", users)

    direct = [record for record in records if record["channel"] == "api"]
    assert {record["tool"] for record in direct if record["reason"] in RAN} == users.keys()
    reasons = {record["reason"] for record in direct}
    assert reasons >= {"confirmed", "invalid_arguments", "not_found"}
    assert not [each for each in direct if each["reason"] in ("not_granted", "internal_error")]
    assert await world.audit("proposal.cancel")
    assert await world.audit("chatbot.query")
    assert await world.audit("console.explain")


def test_the_schemas_links_can_be_followed(tmp_path):
    """Among all operations, chance seldom starts at one whose answer has a link to follow."""
    linked = ("/chatbot/message", "/conversations/", "/actions/", "/set_member_personalization")
    arguments = ["--strict", "--phase=stateful", f"--examples={10 * SCALE}"]
    kept = run_command("OWNER", linked, tmp_path, arguments)
    assert re.search(r"API Links: +[1-9]\d* covered", (kept / "report.txt").read_text())
