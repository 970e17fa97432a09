"""A message or a call from an address that no one contact has."""

import asyncio
from datetime import UTC, datetime, timedelta

from doorward.gateway.agents import retention
from doorward.gateway.agents.inbox import views
from doorward.gateway.agents.messaging import unassigned
from tests.support.agents import AGENTS, JOHN, MARIA, PHONES, edit, one_database
from tests.support.scripted import call

STRANGER = "+19725550999"
TEXT = "New phone. My SSN is 219-09-9999."
SUGGEST = call("suggest_replies", replies=["One", "Two", "Three"])


async def arrives(staff, status=202, **fields):
    message = {"contact": STRANGER, "channel": "sms", "text": TEXT, **fields}
    response = await staff.deliver("message", **message)
    assert response.status_code == status, response.text


async def stored(world):
    return await world.sql("select contact_id from contact_messages where text = :t", t=TEXT)


async def test_a_strangers_text_waits_until_a_person_assigns_it(staff):
    world, admin = staff.world, staff.of("admin")
    await asyncio.gather(arrives(staff, id="m1"), arrives(staff, id="m1"))
    (item,) = await admin.items()
    assert (item["kind"], item["text"]) == ("unassigned", "New phone. My SSN is ***-**-9999.")
    assert item["origin"] == {"channel": "sms", "address": STRANGER, "candidates": []}
    assert "219-09" not in str(await world.sql("select * from doorward_unassigned"))
    assert (await stored(world), world.model.requests) == ([], [])

    assign = f"inbox/{item['id']}/assign"
    for other in (staff, staff.of("owner@rival.example")):
        assert await other.items() == []
        await other.post(assign, 404, contact=JOHN)
        await other.post(f"inbox/{item['id']}/decline", 404)
    await admin.post(assign, 404, contact="Marcus Johnson")

    world.model.script(SUGGEST)
    assert await admin.post(assign, contact="John Smith") == {"receipt": "Assigned to John Smith."}
    await staff.until((await staff.items("runs"))[0]["id"])
    await admin.post(assign, 409, contact=MARIA)
    await world.sql("update users set phone = :p where id = 12", p=STRANGER)
    await arrives(staff, id="m1")
    assert await stored(world) == [(JOHN,)]
    assert [request["kind"] for request in await admin.items()] == ["suggestions"]

    records = await world.audit("inbound.%")
    assert {record["resource_id"] for record in records} == {item["id"]}
    assert [(r["action"], r["outcome"], r["org_id"]) for r in records] == [
        ("inbound.keep", "pending", "1"),
        ("inbound.assign", "denied", "1"),
        ("inbound.dismiss", "denied", "1"),
        ("inbound.assign", "denied", "2"),
        ("inbound.dismiss", "denied", "2"),
        ("inbound.assign", "allowed", "1"),
    ]


async def test_a_shared_number_is_shown_to_whoever_looks_after_all_who_have_it(staff):
    world = staff.world
    await world.sql("update users set phone = '972.555.0110' where name = 'Linda Davis'")
    await arrives(staff, contact=PHONES[JOHN])
    await world.sql("update users set phone = '972.555.0110' where id = :id", id=MARIA)
    await arrives(staff, contact=PHONES[JOHN], text="May be Maria's")

    (item,) = await staff.items()
    assert [one["name"] for one in item["origin"]["candidates"]] == ["John Smith", "Linda Davis"]
    assert await staff.of("agent2").items() == []
    assert len(await staff.of("admin").items()) == 2
    await staff.post(f"inbox/{item['id']}/assign", 404, contact=MARIA)

    world.model.script(SUGGEST)
    path = f"/api/v1/inbox/{item['id']}/assign"
    answers = await asyncio.gather(
        *(world.request("admin", "POST", path, json={"contact": one}) for one in (JOHN, MARIA))
    )
    assert sorted(answer.status_code for answer in answers) == [200, 409]
    assert len(await stored(world)) == 1


@one_database
async def test_a_strangers_call_keeps_its_time_and_starts_the_pipelines(new_staff):
    """The policy names no managers here, so those who have the console stand in."""
    staff = await new_staff({AGENTS: edit("managers: [ADMIN]", "")}, {"GROQ_API_KEY": ""})
    ended = {"transcript": "Hello " * 2000, "seconds": 40, "ended_at": "2026-03-01T10:00:00Z"}
    assert (await staff.deliver("call-ended", contact=STRANGER, **ended)).status_code == 202
    assert await staff.of("admin").items() == []
    (item,) = await staff.of("owner").items()
    assert item["text"] == f"{ended['transcript'][:8000]}…"

    await staff.of("owner").post(f"inbox/{item['id']}/assign", contact=MARIA)
    (kept,) = (await staff.world.read("agent2", "get_contact_calls", contact_id=MARIA))["items"]
    assert (kept["transcript"].split(), kept["seconds"]) == (["Hello"] * 2000, 40)
    assert kept["ended_at"] == "2026-03-01T04:00:00-06:00"
    assert len(await staff.of("agent2").items("runs")) == 4


@one_database
async def test_a_message_that_policy_refuses_to_store_goes_on_waiting(new_staff):
    staff = await new_staff({AGENTS: edit("[record_message, record_call]", "[record_call]")})
    await arrives(staff)
    (item,) = await staff.of("admin").items()
    for contact in (JOHN, MARIA):
        await staff.of("admin").post(f"inbox/{item['id']}/assign", 403, contact=contact)
    assert await staff.of("admin").items() == [item]


@one_database
async def test_a_flood_is_bounded_and_buries_no_request(staff, monkeypatch):
    monkeypatch.setattr(unassigned, "MAX_WAITING", 3)
    monkeypatch.setattr(unassigned, "MAX_WAITING_FROM_ONE_ADDRESS", 2)
    monkeypatch.setattr(views, "_PAGE", 2)
    admin = staff.of("admin")
    await staff.text("Gutters?", SUGGEST)
    for text, status in (("A", 202), ("B", 202), ("C", 429)):
        await arrives(staff, status, id=text, text=text)
    await arrives(staff, contact="agent@lynkedup.example", channel="email", text="D")
    await arrives(staff, 429, contact="+449725550110")

    first, second = await admin.get("inbox"), await admin.get("inbox?cursor=2")
    assert [item["text"] for item in first["items"] + second["items"]] == ["", "D", "B", "A"]
    assert (first["total"], first["next_cursor"], second["next_cursor"]) == (4, "2", None)

    await admin.post(f"inbox/{second['items'][1]['id']}/decline")
    await arrives(staff, id="A", text="A")
    await arrives(staff, id="C", text="C")
    database = staff.world.gateway.database
    pruned = await retention.prune(database, datetime.now(UTC) + timedelta(1))
    assert pruned == {"assigned or dismissed messages": 1}
    left = await staff.world.sql("select text from doorward_unassigned order by text")
    assert left == [("B",), ("C",), ("D",)]
