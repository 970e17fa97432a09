"""A contact's card: all that they wrote, outdated drafts, and a reply in a person's own words."""

import asyncio
from pathlib import Path
from runpy import run_path

import pytest
from alembic.migration import MigrationContext
from alembic.operations import Operations

from doorward.gateway.agents import threads
from doorward.gateway.agents.inbox import thread_views
from doorward.gateway.infra.storage import migrate
from tests.support.agents import JOHN, LIMITS, edit, one_database, said
from tests.support.scripted import call

SUGGEST = call("suggest_replies", replies=["One", "Two", "Three"])
NO_REPLIES = {LIMITS: edit("default_tier: full", "default_tier: basic")}
RULES = """
unattended(actor: Principal, call: Call) if
    actor.kind = "user" and call.tool = "send_sms" and call.args.body = "At once";
forbid_call(_actor: Principal, call: Call) if call.tool = "send_sms" and call.args.body = "Free";
needs_approval(_actor: Principal, call: Call, "OWNER") if
    call.tool = "send_sms" and call.args.body = "Half price";
forbid(actor: Principal, "read", message: ContactMessage) if
    has_role(actor, "FIELD_AGENT") and not has_role(actor, "ADMIN") and message.channel = "email";
"""
STRICT = NO_REPLIES | {"policies.polar": lambda text: text + RULES}


async def writes(staff, text, **fields):
    """Delivers a message that starts no run, and returns the path of the contact's card."""
    response = await staff.deliver("message", text=text, **{"channel": "sms", **fields})
    assert response.json() == {"runs": []}
    return f"inbox/{(await staff.items())[0]['id']}"


async def cards(staff):
    return [[message["text"] for message in item["messages"]] for item in await staff.items()]


async def sent(staff):
    return [body for (body,) in await staff.world.sql("select body from doorward_outbox")]


async def test_drafts_are_withdrawn_by_a_newer_message_and_by_any_reply(staff):
    world = staff.world
    await staff.text("A", SUGGEST)
    (first,) = await staff.items()
    await staff.text("B, SSN 219-09-9999", SUGGEST, id="b")
    await staff.deliver("message", channel="sms", text="B, SSN 219-09-9999", id="b")
    (second,) = await staff.items()
    assert (second["kind"], await cards(staff)) == ("suggestions", [["A", "B, SSN ***-**-9999"]])
    await staff.post(f"inbox/{first['id']}/approve", 409, option=0)
    await staff.post(f"inbox/{first['id']}/reply", 409, text="Late")
    for stranger in (staff.of("agent2"), staff.of("owner@rival.example")):
        assert await stranger.items() == []
        await stranger.post(f"inbox/{second['id']}/reply", 404, text="Hi")
        await stranger.post(f"inbox/{second['messages'][-1]['id']}/decline", 404)

    await staff.post(f"inbox/{second['id']}/reply", text="Two, for 219-09-9999")
    record = (await world.audit("tool.call"))[-1]
    assert (record["tool"], record["reason"], record["kind"]) == ("send_sms", "confirmed", "user")
    await staff.post(f"inbox/{second['id']}/approve", 409, option=0)

    run = await staff.text("C", SUGGEST)
    (third,) = await staff.items()
    assert await cards(staff) == [["C"]]
    held = await world.call("agent", "send_sms", contact_id=JOHN, body="By hand")
    await staff.post(f"actions/{held.json()['pending_action']['id']}/confirm")
    await staff.post(f"inbox/{third['id']}/approve", 409, option=0)
    assert said(await staff.until(run["id"]), "cancelled") == ["Marcus Johnson has answered."]
    assert await staff.items() == []
    assert [(one["sender"], one["body"]) for one in await staff.delivered()] == [
        ("Marcus Johnson", "Two, for ***-**-9999"),
        ("Marcus Johnson", "By hand"),
    ]

    await staff.text("D", SUGGEST)
    path = f"/api/v1/inbox/{(await staff.items())[0]['id']}"
    answers = await asyncio.gather(
        world.request("agent", "POST", f"{path}/reply", json={"text": "Mine"}),
        world.request("admin", "POST", f"{path}/reply", json={"text": "No, mine"}),
        world.request("owner", "POST", f"{path}/approve", json={"option": 0}),
    )
    assert sorted(answer.status_code for answer in answers) == [200, 409, 409]
    assert len(await sent(staff)) == 3


@one_database
async def test_a_card_needs_no_drafts_and_a_reply_is_judged_as_the_persons(new_staff, monkeypatch):
    staff = await new_staff(STRICT)
    owner = staff.of("owner")
    await staff.post(f"{await writes(staff, 'A')}/decline")
    assert await staff.items() == []
    card = await writes(staff, "B")
    assert await cards(staff) == [["A", "B"]]
    await staff.post(f"{card}/reply", 403, text="Free")
    await staff.post(f"{card}/reply", 422, text=" ")

    assert (await staff.post(f"{card}/reply", text="Half price"))["outcome"] == "awaiting_approval"
    approval = (await owner.items())[0]
    card = await writes(staff, "C")
    await owner.post(f"inbox/{approval['id']}/approve", 409)

    racing = [
        staff.world.request(user, "POST", f"/api/v1/{card}/reply", json={"text": "At once"})
        for user in ("agent", "admin")
    ]
    assert sorted(answer.status_code for answer in await asyncio.gather(*racing)) == [200, 409]
    assert (await sent(staff), await staff.items()) == (["At once"], [])

    await staff.delivered()
    ((letter_id,),) = await staff.world.sql("select id from doorward_outbox")
    async with staff.world.gateway.database.write() as db:
        await threads.follow_delivery(db, letter_id, "failed")
    await writes(staff, "For admins", channel="email")
    assert await cards(staff) == [["A", "B", "C"]]
    monkeypatch.setattr(thread_views, "_MOST_MESSAGES", 2)
    assert await cards(owner) == [["C", "For admins"]]
    assert (await owner.items())[0]["earlier_messages"] == 2


@one_database
@pytest.mark.parametrize(
    "change",
    [
        {"policies/agents.yaml": edit("managers: [FIELD_AGENT]", "managers: [ADMIN]")},
        {
            "policies/grants.csv": edit(
                "p, CONTACT_WORK, read_conversation_history", "p, ADMIN, read_conversation_history"
            )
        },
    ],
    ids=["no manager", "no grant"],
)
async def test_a_card_is_only_for_those_who_may_read_it(new_staff, change):
    staff = await new_staff(NO_REPLIES | change)
    card = await writes(staff.of("admin"), "A")
    assert await staff.items() == []
    await staff.post(f"{card}/reply", 404, text="Hi")


async def test_the_migration_keeps_what_was_waiting(staff):
    await staff.text("Answered", SUGGEST)
    await staff.settle("approve", option=0)
    await staff.text("A", SUGGEST)
    await staff.text("B", SUGGEST, channel="email")
    (path,) = Path(migrate.__file__).with_name("migrations").glob("versions/*_inbound.py")

    def upgrade(connection):
        with Operations.context(MigrationContext.configure(connection)):
            run_path(str(path))["upgrade"]()

    await staff.world.sql("drop table doorward_inbound")
    async with staff.world.gateway.database.write() as db:
        await db.run_sync(upgrade)
    (item,) = await staff.items()
    assert [(one["channel"], one["text"]) for one in item["messages"]] == [
        ("sms", "A"),
        ("email", "B"),
    ]
    await staff.post(f"inbox/{item['id']}/reply", text="Yes")
