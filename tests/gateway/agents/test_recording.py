"""What the trail keeps of a person's use of the inbox."""

from tests.support.agents import JOHN, SCHEDULING, one_database
from tests.support.scripted import call


@one_database
async def test_reading_the_outbox_is_recorded_with_what_it_showed(staff):
    await staff.world.write("agent", "send_sms", contact_id=JOHN, body="Private words")
    (letter,) = await staff.items("outbox")
    (record,) = await staff.world.audit("outbox.read")
    assert (record["actor"], record["messages"]) == ("agent@lynkedup.example", [letter["id"]])
    assert "Private" not in str(record)


async def test_each_attempt_on_anothers_work_is_recorded(new_staff):
    staff = await new_staff(SCHEDULING)
    schedule = call("create_schedule", cron="0 9 * * *", instruction="Look again.")
    run = (await staff.give(schedule, call("ask_user", question="When?")))["id"]
    request = (await staff.items())[0]["id"]
    schedule = (await staff.items("schedules"))[0]["id"]

    other = staff.of("agent2")
    await other.get(f"runs/{run}", 404)
    await other.get("runs/219-09-9999", 404)
    await other.post(f"runs/{run}/cancel", 404)
    await other.post(f"schedules/{schedule}/cancel", 404)
    await other.post(f"inbox/{request}/approve", 404)
    await other.post(f"inbox/{request}/decline", 404)
    await other.post(f"inbox/{request}/answer", 404, text="Now")
    records = [r for r in await staff.world.audit() if r["actor"] == "agent2@lynkedup.example"]
    assert {record["outcome"] for record in records} == {"denied"}
    assert [(record["action"], record["resource_id"]) for record in records] == [
        ("run.read", run),
        ("run.read", None),
        ("run.cancel", run),
        ("schedule.cancel", schedule),
        *[("request.settle", request)] * 3,
    ]
