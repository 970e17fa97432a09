"""Approval of a pack's tools: stored rows, present roles, agents and MCP."""

import asyncio
import json
from dataclasses import replace

import pytest

from doorward.gateway.infra.storage.document_tables import uploads
from tests.gateway.backends.documents.test_search import upload, with_vectors
from tests.gateway.gate.proposals.test_approval import inbox, settle, status
from tests.gateway.server import test_mcp
from tests.gateway.server.api.test_console_labels import records, story
from tests.support import office
from tests.support.agents import JOHN, one_database, said
from tests.support.scripted import call, say
from tests.support.world import eventually

RULES = """
needs_approval(_actor: Principal, call: Call, "ADMIN") if
    call.tool in ["create_task", "send_sms"];
needs_approval(_actor: Principal, call: Call, "VENDOR") if call.tool = "send_email";
"""
APPROVALS = {"policies.polar": lambda text: text + RULES}
TASK = {"contact_id": JOHN, "title": "Ring back"}


@pytest.fixture
async def staff(new_staff):
    return await new_staff(APPROVALS)


async def confirmed(world, user, tool, **arguments):
    pending = await world.propose(user, tool, **arguments)
    assert (await world.settle(user, pending)).json()["outcome"] == "awaiting_approval"
    return pending


async def tasks(world):
    return len(await world.sql("select 1 from contact_tasks where title = 'Ring back'"))


async def test_approvers_on_two_workers_save_a_write_once(staff, new_world):
    world = staff.world
    other = await new_world(like=world, policy=APPROVALS)
    pending = await confirmed(world, "agent", "create_task", **TASK)
    assert await tasks(world) == 0
    (item,) = await inbox(world, "admin")
    assert item["preview"] in pending["preview"]
    answers = await asyncio.gather(settle(world, "admin", item), settle(other, "owner", item))
    assert sorted(answer.status_code for answer in answers) in ([200, 409], [200, 200])
    assert await tasks(world) == 1
    assert (await status(world, pending, "agent"))["state"] == "done"


@one_database
@pytest.mark.parametrize(
    "change",
    [
        "delete from user_roles where user_id = (select id from users where email like 'agent@l%')",
        "update users set suspended = true where email like 'agent@l%'",
        f"update users set name = 'Another' where id = {JOHN}",
    ],
)
async def test_lost_roles_a_suspension_or_a_changed_row_stop_it(staff, change):
    pending = await confirmed(staff.world, "agent", "create_task", **TASK)
    await staff.world.sql(change)
    assert (await settle(staff.world, "admin", pending)).status_code == 410
    assert await tasks(staff.world) == 0


@one_database
async def test_an_approver_sees_no_row_that_policy_hides_from_them(staff):
    world = staff.world
    pending = await confirmed(
        world, "agent", "send_email", contact_id=JOHN, subject="S", body="Acme"
    )
    (item,) = await inbox(world, "vendor")
    assert "Smith" in pending["preview"]
    assert "Smith" not in json.dumps(item)
    assert "Acme" in item["preview"]


@one_database
async def test_an_agent_s_call_needs_someone_other_than_its_own_people(staff):
    world = staff.world
    admin = staff.of("admin")
    run = await admin.give(call("send_sms", contact_id=JOHN, body="Hi"), say("It waits."))
    (request,) = await admin.items()
    assert "waits for approval" in (await admin.post(f"inbox/{request['id']}/approve"))["receipt"]
    assert await admin.items() == []
    (item,) = await inbox(world, "owner")
    assert item["agent"] == "front_desk"
    assert (await settle(world, "admin", item)).status_code == 403
    assert await world.sql("select 1 from doorward_outbox") == []
    world.model.script(say("Sent."))
    assert (await settle(world, "owner", item)).status_code == 200
    run = await admin.until(run["id"], "done")
    assert "Approved by `owner@" in said(run, "answered")[0]
    assert len(await world.sql("select 1 from doorward_outbox")) == 1

    await eventually(lambda: world.audit("message.outcome"))
    found = await records(world, label="John Smith")
    steps = {"tool.call", "approval.request", "approval.approve", "message.send"}
    assert {record["action"] for record in found} >= steps
    assert all("John Smith" in record["label"] for record in found)
    whole = await story(world, found[0])
    assert {record["action"] for record in whole} >= {*steps, "run.start", "run.end"}
    assert await story(world, whole[0]) == whole


@one_database
@pytest.mark.parametrize("end", ["decline", "cancel"])
async def test_an_unattended_call_goes_straight_to_its_approvers(staff, end):
    world = staff.world
    admin = staff.of("admin")
    run = await admin.give(call("create_task", **TASK), say("It waits."), agent="helper")
    assert run["state"] == "waiting"
    assert await admin.items() == []
    (item,) = await inbox(world, "owner")
    assert (await settle(world, "admin", item)).status_code == 403
    if end == "decline":
        world.model.script(say("Declined."))
        await settle(world, "owner", item, "decline", reason="Not now")
        assert "Not now" in said(await admin.until(run["id"], "done"), "answered")[0]
    else:
        await admin.post(f"runs/{run['id']}/cancel")
    assert (await settle(world, "owner", item)).status_code == 409
    assert await tasks(world) == 0


@one_database
async def test_a_call_over_mcp_waits_after_its_user_s_yes(staff):
    world = staff.world
    asking = test_mcp.answering(test_mcp.YES)
    async with test_mcp.connected(
        world, "agent@lynkedup.example", elicitation_callback=asking
    ) as client:
        waiting = (await client.call_tool("create_task", TASK)).structured_content
    assert (waiting["outcome"], waiting["state"]) == ("pending", "awaiting_approval")
    assert await tasks(world) == 0
    assert (await settle(world, "admin", waiting)).status_code == 200
    assert await tasks(world) == 1


@with_vectors
async def test_an_upload_is_kept_for_as_long_as_it_waits_for_approval(new_world):
    rule = 'needs_approval(_a, call: Call, "ADMIN") if call.tool = "add_document";'
    world = await new_world(policy={"policies.polar": lambda text: text + rule})
    pending = (await upload(world, "owner", b"The bond.")).json()["pending_action"]
    assert "Upload:" not in pending["preview"]
    assert "Check code for what is not shown" in pending["preview"]
    await world.settle("owner", pending)
    await upload(world, "vendor", b"A file that nobody confirms.")
    await world.sql(f"update {uploads.name} set created_at = '2020-01-01 00:00:00.000000'")
    await upload(world, "vendor", b"Another file.")
    assert len(await world.sql(f"select 1 from {uploads.name} where document is null")) == 2
    assert (await settle(world, "admin", pending)).status_code == 200


@one_database
async def test_a_pack_may_know_its_users_by_something_else_than_their_address(new_world):
    async def by_login(db, subject):
        if not subject.startswith("login:"):
            return None
        return await office.pack.find_principal(db, subject.removeprefix("login:"))

    rule = 'needs_approval(_a, call: Call, "BOSS") if call.tool = "careless_write";'
    pack = replace(office.pack, find_principal=by_login)
    world = await new_world(pack=pack, policy={"policies.polar": lambda text: text + rule})
    plain = world.token
    world.token = lambda user: plain(f"login:{user}")
    pending = await world.propose("ann", "careless_write")
    assert (await settle(world, "eve", pending)).status_code == 200
    assert (await status(world, pending))["state"] == "done"
