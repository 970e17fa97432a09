"""Metering, tiers and budgets."""

from tests.support.agents import LIMITS, edit, one_database, said
from tests.support.scripted import DONE, call, chunks, delta, say

SMALL = {LIMITS: edit("20000000", "50", "organisations: {}", "organisations: {2: basic}")}


async def spent(staff, user):
    items = (await staff.of(user).get("console/usage"))["items"]
    return {u["feature"]: (u["calls"], u["prompt_tokens"], u["completion_tokens"]) for u in items}


async def test_each_call_is_counted_for_its_organisation_and_feature(new_staff, new_world):
    staff = await new_staff(SMALL)
    world = staff.world
    await world.chat("agent", "Hi", call("get_my_profile"), say("Hello."))
    await staff.give(kind="briefing", agent=None)
    await world.chat("owner@rival.example", "Hi")
    assert await spent(staff, "auditor") == {"chat": (2, 22, 14), "briefings": (1, 11, 7)}
    assert await spent(staff, "owner@rival.example") == {"chat": (1, 11, 7)}
    await staff.get("console/usage", 403)

    asked = len(world.model.requests)
    for worker in (world, await new_world(like=world, policy=SMALL)):
        refused = await worker.send("admin", "Hi")
        assert (refused.status_code, refused.headers["x-should-retry"]) == (429, "false")
    assert "50 tokens" in said(await staff.give(), "failed")[0]
    assert (await staff.give(kind="plan"))["state"] == "sleeping"
    assert len(world.model.requests) == asked
    assert (await world.chat("admin", "/get_my_profile"))["calls"][0]["outcome"] == "allowed"

    await world.chat("owner@rival.example", "Hi")
    await staff.of("owner@rival.example").post("runs", 403, agent="helper", prompt="x")


@one_database
async def test_a_reply_that_its_provider_does_not_count_is_estimated(staff):
    await staff.world.chat(
        "agent", "Hi", chunks(delta(content="x" * 300), delta("stop"), DONE), stream=True
    )
    calls, read, written = (await spent(staff, "owner"))["chat"]
    assert (calls, read > 500, written) == (1, True, 104)
