"""Work that a run left undone, and what a person can do about it."""

import asyncio
from datetime import UTC, datetime, timedelta

from tests.support.agents import AGENTS, JOHN, edit, one_database, said
from tests.support.scripted import call, say

NO_TASKS = {AGENTS: edit("update_contact_memory, create_task,", "update_contact_memory,")}


async def test_a_refused_call_is_made_once_by_a_person_with_their_own_rights(new_staff):
    staff = await new_staff(NO_TASKS)
    at = f"{datetime.now(UTC).date() + timedelta(days=3)}T09:00"
    run = await staff.give(
        call("create_task", contact_id=JOHN, title="Ring John"),
        call("create_schedule", instruction="Ask about the estimate.", at=at),
        say("All is arranged."),
    )
    task, schedule = run["not_done"]
    assert (run["state"], task["what"]) == ("failed", "Create task")
    assert task["details"] == {"Title": "Ring John"}
    assert "at 9:00 AM (Chicago time)" in schedule["details"]["If you approve"]
    (notice,) = await staff.items()
    assert "Create schedule" in notice["text"]

    await staff.of("agent2").post(task["action"], 404)
    held = await staff.post(task["action"])
    assert "Ring John" in held["preview"]
    await staff.post(task["action"], 409, proposal="another")
    await staff.post(task["action"], proposal=held["proposal"])
    await staff.post(task["action"], 409)
    await staff.post(f"runs/{run['id']}/retry", 409)
    assert len(await staff.world.sql("select 1 from contact_tasks where title = 'Ring John'")) == 1
    assert (await staff.world.audit("tool.call"))[-1].get("agent") is None

    assert "Front desk will do it on" in (await staff.post(schedule["action"]))["receipt"]
    later, first = await staff.items("runs")
    assert (later["state"], later["goal"]) == ("sleeping", "Ask about the estimate.")
    assert (first["state"], first["not_done"], await staff.items()) == ("done", [], [])


@one_database
async def test_a_corrected_call_is_done_and_a_stale_one_is_not(staff):
    wrong = call("get_contact_tasks", contact_id=JOHN, colour="red")
    run = await staff.give(wrong, call("get_contact_tasks", contact_id=JOHN), say("None."))
    assert (run["state"], len(said(run, "refused"))) == ("done", 1)

    await staff.give(call("send_sms", contact_id=JOHN, body="Friday?"), say("It waits."))
    await staff.world.sql("update users set phone = '972.555.0199' where id = :id", id=JOHN)
    run = await staff.settle("approve", say("Sent."), status=410)
    (text,) = run["not_done"]
    assert (run["state"], text["details"]) == ("failed", {"Body": "Friday?"})
    assert "0199" in (await staff.post(text["action"]))["preview"]


@one_database
async def test_only_a_message_that_certainly_failed_is_sent_again_and_only_once(staff):
    world = staff.world
    for state in ("failed", "unknown"):
        await world.write("agent", "send_email", contact_id=JOHN, subject="Visit", body=state)
    await staff.delivered()
    await world.sql("update doorward_outbox set state = body")
    failed, unknown = await staff.delivered()
    assert (failed["can_retry"], unknown["can_retry"]) == (True, False)
    await staff.post(f"outbox/{unknown['id']}/retry", 409)
    await staff.of("agent2").post(f"outbox/{failed['id']}/retry", 404)

    path = f"/api/v1/outbox/{failed['id']}/retry"
    answers = await asyncio.gather(*(world.request("agent", "POST", path) for _ in range(2)))
    assert sorted(answer.status_code for answer in answers) == [200, 409]
    assert [(one["subject"], one["body"], one["state"]) for one in await staff.delivered()] == [
        ("Visit", "failed", "retried"),
        ("Visit", "unknown", "unknown"),
        ("Visit", "failed", "local"),
    ]


@one_database
async def test_a_call_that_is_reviewed_twice_is_made_once(new_staff):
    staff = await new_staff(NO_TASKS)
    run = await staff.give(call("create_task", contact_id=JOHN, title="Ring John"), say("Done."))
    action = run["not_done"][0]["action"]
    first = await staff.post(action)
    second = await staff.post(action)
    await staff.post(f"actions/{first['proposal']}/confirm", 410)
    await staff.post(f"actions/{second['proposal']}/confirm")
    await staff.post(f"runs/{run['id']}/retry", 409)
    assert (await staff.post(action))["proposal"] is None
    assert (await staff.get(f"runs/{run['id']}"))["state"] == "done"
    assert len(await staff.world.sql("select 1 from contact_tasks where title = 'Ring John'")) == 1
