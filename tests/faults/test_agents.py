"""Agents' work across kills and restarts of real processes, with a real SMTP server."""

import asyncio
import signal
import threading
from contextlib import AsyncExitStack
from datetime import UTC, datetime, timedelta

import pytest

from tests.faults.processes import remote
from tests.support.agents import JOHN, SCHEDULING, Staff, one_database, said
from tests.support.scripted import Pause, call, calls, say
from tests.support.world import eventually

TASK = "select status from contact_tasks where id = 1"


def mail(body):
    return call("send_email", contact_id=JOHN, subject="Your estimate", body=body)


@pytest.fixture
async def start(seeded, shipped_pack, scripted_model, mailbox, tmp_path_factory):
    """Each call starts one more server on the same database."""
    scripted_model.reset()
    url = await seeded(shipped_pack)

    async def another():
        folder, own = tmp_path_factory.mktemp("server"), (shipped_pack, SCHEDULING)
        started = remote(folder, scripted_model, url, of=own, **mailbox.env)
        server = await stack.enter_async_context(started)
        await server.ready()
        return Staff(server)

    async with AsyncExitStack() as stack:
        yield another


async def kill(staff):
    staff.world.process.send_signal(signal.SIGKILL)
    await asyncio.to_thread(staff.world.process.wait)


@pytest.mark.parametrize("backend", ["postgresql"], indirect=True)
async def test_follow_up_tomorrow_then_close_it_runs_once_across_a_restart_and_two_workers(
    start, mailbox, scripted_model
):
    first, pause = await start(), Pause()
    tomorrow = (datetime.now(UTC) + timedelta(1)).isoformat()
    order = "Follow up by e-mail, then close task #1."
    run = await first.give(call("create_schedule", at=tomorrow, instruction=order))
    assert run["state"] == "done"
    # This worker also dies within a turn that has done nothing yet, which another must take over.
    scripted_model.script(say(pause))
    cut = await first.post("runs", 201, agent="helper", prompt="Think.")
    await asyncio.to_thread(pause.reached.wait, 60)
    await kill(first)

    workers = await asyncio.gather(start(), start())
    one, other = workers
    assert (await one.until(cut["id"]))["state"] == "done"
    assert [run["feature"] for run in await one.items("runs")] == ["tasks", "tasks"]

    scripted_model.script(mail("Any questions?"), say("It waits."))
    a_day = 24 * 3600 * 1000
    await one.world.sql(
        "update dbos.workflow_status set delay_until_epoch_ms = delay_until_epoch_ms - :ms",
        ms=a_day,
    )
    (request,) = await eventually(other.items)
    scripted_model.script(call("close_task", contact_task_id="#1"), say("Closed."))
    path = f"/api/v1/inbox/{request['id']}/approve"
    answers = await asyncio.gather(*(w.world.request("agent", "POST", path) for w in workers))
    assert 200 in {answer.status_code for answer in answers} <= {200, 409}

    woken = await one.until(request["run_id"], "done")
    assert len(said(woken, "did")) == 2
    assert len(await one.delivered()) == 1
    assert mailbox.texts == [("customer@lynkedup.example", "Any questions?")]
    assert await one.world.sql(TASK) == [("closed",)]
    assert len(await one.items("runs")) == 3
    assert await one.items("schedules") == []
    assert await one.world.chain_length()


@one_database
async def test_a_killed_plan_resumes_and_sends_nothing_twice(start, mailbox, scripted_model):
    staff, taken, pause = await start(), threading.Event(), Pause()
    steps = [{"do": "Mail him."}, {"do": "Mail him again.", "wait_hours": 0.0002}]
    plan = await staff.give(call("propose_plan", steps=steps), kind="plan")
    await staff.settle("approve", mail("First"), say("It waits."))

    async def never_answer(_server):
        taken.set()
        await asyncio.sleep(3600)

    # At the kill the plan waits for a person, its first letter is on the wire, and another run is
    # within a turn that has acted.
    mailbox.answer = never_answer
    await staff.settle("approve", say("Sent."), mail("Second"), say("It waits."))
    await staff.until(plan["id"], "waiting")
    await asyncio.to_thread(taken.wait, 60)
    scripted_model.script(call("create_task", contact_id=JOHN, title="Once"), calls(say(pause)))
    cut = await staff.post("runs", 201, agent="helper", prompt="Add it.")
    await asyncio.to_thread(pause.reached.wait, 60)
    await kill(staff)

    mailbox.answer, asked = None, len(scripted_model.requests)
    staff = await start()
    assert "not repeated" in said(await staff.until(cut["id"]), "failed")[0]
    assert len(scripted_model.requests) == asked
    done = await staff.settle("approve", calls(mail("First"), mail("Second")), say("Sent."))
    assert (done["state"], len(said(done, "refused"))) == ("done", 2)
    assert [letter["state"] for letter in await staff.delivered()] == ["unknown", "sent"]
    assert [text for _, text in mailbox.texts] == ["First", "Second"]
    assert "may not have gone" in str(await staff.items())
