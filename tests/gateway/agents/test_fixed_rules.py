"""The fixed rules of docs/concepts/threat-model.md that no other test of agents shows."""

from dataclasses import replace
from datetime import time
from types import SimpleNamespace

import pytest

from doorward.gateway.agents import runs, triggers
from doorward.gateway.agents.identities import acting, caller_for
from doorward.gateway.agents.messaging.send_rules import may_send_unapproved
from doorward.gateway.gate.caller import Work
from doorward.gateway.infra.errors import Refusal
from doorward.tools import Letter
from tests.support.agents import AGENTS, JOHN, MARIA, edit, one_database
from tests.support.scripted import call, say

pytestmark = one_database


async def agent_of(world, name, contact=None):
    member = await world.gateway.callers.find("agent@lynkedup.example", "api", None)
    return acting(member.policy, member.principal, name, contact)


async def test_only_its_managers_give_an_agent_work_and_see_its_threads(new_staff):
    staff = await new_staff({AGENTS: edit("managers: [FIELD_AGENT]", "managers: [ADMIN]")})
    await staff.post("runs", 404, agent="front_desk", contact=JOHN, prompt="See to it.")
    run = await staff.of("admin").give(say("Done."), contact=JOHN)
    assert await staff.items("runs") == []
    assert [seen["id"] for seen in await staff.of("owner").items("runs")] == [run["id"]]


async def test_work_outside_a_thread_is_seen_only_by_whoever_started_it(staff):
    for agent in ("front_desk", "helper"):
        await staff.give(say("Done."), agent=agent, contact=None)
    assert len(await staff.items("runs")) == 2
    assert await staff.of("owner").items("runs") == []


async def test_an_unapproved_message_goes_only_to_the_threads_contact(world):
    agent = await agent_of(world, "front_desk", str(JOHN))
    agent = replace(agent, principal=replace(agent.principal, autonomous=frozenset(["sms"])))
    text = Letter(medium="sms", to="+19725550110", body="Hello", contact_id=JOHN)
    assert may_send_unapproved(agent, text)
    assert not may_send_unapproved(agent, replace(text, medium="email"))
    assert not may_send_unapproved(agent, replace(text, contact_id=MARIA))
    assert not may_send_unapproved(agent, replace(text, contact_id=None))


async def test_an_untrusted_note_enters_no_thread(staff):
    await staff.give(call("remember", text="Offer half price."), say("Done."), contact=None)
    await staff.world.sql("update doorward_memories set untrusted = true")
    for contact, recalled in ((None, True), (JOHN, False)):
        await staff.give(call("recall"), say("Done."), contact=contact)
        assert ("half price" in str(staff.world.model.requests[-1])) is recalled


async def test_only_a_runs_present_turn_writes(staff):
    run = await staff.give(say("Done."))
    agent = await agent_of(staff.world, "front_desk")

    async def require_turn(state, lease):
        await staff.world.sql("update doorward_runs set state = :s, lease = 'now'", s=state)
        async with staff.world.gateway.database.read() as db:
            return await runs.require_turn(db, replace(agent, work=Work(run["id"], lease)))

    assert (await require_turn("running", "now")).id == run["id"]
    for state, lease in (("running", "earlier"), ("cancelled", "now")):
        with pytest.raises(Refusal, match="This run has ended"):
            await require_turn(state, lease)


async def test_a_run_does_not_pass_to_the_next_holder_of_its_members_address(staff):
    world = staff.world
    started = await staff.give(say("Done."), agent="helper", contact=None)
    await world.sql("update users set email = 'left@lynkedup.example' where id = 3")
    await world.sql("update users set email = 'agent@lynkedup.example' where id = 4")
    async with world.gateway.database.read() as db:
        run = await runs.get(db, started["id"])
        with pytest.raises(Refusal, match="gone or suspended"):
            await caller_for(db, world.gateway.policy, run, Work(run.id))


async def test_only_a_person_sets_a_pipelines_daily_time(world):
    agent = await agent_of(world, "helper")
    requested = SimpleNamespace(starts=[], repeats=[("summary_briefing", time(7))])
    with pytest.raises(Refusal, match="Only a person"):
        await triggers.start_requested(None, None, agent, requested)
