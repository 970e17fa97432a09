"""Which tools each consumer gets, and whose rights an agent has."""

from dataclasses import replace

from doorward.gateway.agents.identities import acting
from doorward.gateway.gate.caller import Caller
from doorward.gateway.infra.errors import Refusal
from doorward.gateway.policy.decision import decide_permission
from tests.support.agents import AGENTS, EVERY_OPT_IN, JOHN, MARIA, edit, one_database, said
from tests.support.scripted import call, calls, say
from tests.support.world import eventually

READS = """get_contact_details read_conversation_history read_contact_notes get_contact_calls
    get_contact_tasks get_contact_memory"""
OWN = "remember recall forget escalate hand_off ask_user propose_plan"
SETS = {
    "researcher": READS,
    "front_desk": f"""{READS} {OWN} send_email send_sms update_contact update_contact_memory
        create_task close_task notify_user suggest_replies cancel_schedule list_my_schedules""",
    "helper": f"""{OWN} get_my_upcoming_meetings get_assigned_properties get_property_detail
        update_lead_status get_contact_details read_conversation_history read_contact_notes
        get_contact_tasks search_documents draft_email create_task close_task notify_user""",
    "intake": "record_message record_call",
    "call_analysis": "get_contact_calls add_contact_note",
    "task_extraction": "get_contact_calls get_contact_tasks create_task",
    "fact_extraction": "get_contact_calls get_contact_memory update_contact_memory",
    "contact_enrichment": "get_contact_calls get_contact_details update_contact",
    "summary_briefing": """get_my_upcoming_meetings get_assigned_properties get_pending_actions
        get_revenue_summary get_compliance_alerts notify_user""",  # Of an owner.
    "daily_report": "get_dashboard_kpis notify_user",
}


@one_database
async def test_each_consumer_has_exactly_its_tools(world):
    owner = await world.gateway.callers.find("owner@lynkedup.example", "chat", None)
    policy = owner.policy

    def names(caller):
        return {tool.name for tool in caller.admitted_tools()}

    found = {name: names(acting(policy, owner.principal, name, None)) for name in policy.agents.all}
    assert found == {name: set(tools.split()) for name, tools in SETS.items()}

    def scopes(kind):
        caller = Caller(replace(owner.principal, kind=kind), policy, "chat", None)
        return {tool.scope for tool in caller.admitted_tools()}

    assert scopes("user") == {"shared", "assistant"}
    assert scopes("agent") == {"shared", "agent"}
    assert scopes("service") == {"shared"}
    assert (await world.call("owner", "remember", text="x")).status_code == 403


@one_database
async def test_a_page_narrows_the_assistant_and_never_widens_it(staff):
    world = staff.world
    change = call("update_lead_status", property_id="45 Oak Ave", status="hot_lead")
    steps = calls(call("get_my_profile"), call("get_all_properties"), change), say("Well?")
    asked = await world.chat("agent", "Go", *steps, page="leads")
    assert staff.offered() == {
        "get_assigned_properties",
        "get_property_detail",
        "update_lead_status",
    }
    assert [c["outcome"] for c in asked["calls"]] == ["denied", "denied", "pending"]
    done = await world.chat(
        "agent", "yes", conversation_id=asked["conversation_id"], page="settings"
    )
    assert [c["reason"] for c in done["calls"]] == ["confirmed"]
    unknown = await world.send("agent", "Hi", page="nowhere")
    assert (unknown.status_code, "leads" in unknown.text) == (409, True)


async def test_a_members_wishes_reach_their_own_prompt_alone(world):
    async def prompt(user):
        await world.chat(user, "Hello")
        return world.model.requests[-1]["messages"][0]["content"]

    await prompt("agent")
    await world.write("agent", "set_member_personalization", instructions="Answer in Spanish.")
    assert ["in Spanish" in await prompt(user) for user in ("agent", "agent2")] == [True, False]
    await world.write("agent", "set_member_personalization", instructions="")
    assert "in Spanish" not in await prompt("agent")


async def test_a_personal_agent_has_the_rights_that_its_member_has_at_that_moment(staff):
    world = staff.world
    reads = calls(*(call("read_contact_notes", contact_id=who) for who in (JOHN, MARIA)))
    change = call("update_lead_status", property_id="45 Oak Ave", status="hot_lead")
    run = await staff.give(reads, change, say("Waiting."), agent="helper", contact=None)
    assert [reason for _, reason in await staff.calls(run)] == [
        "granted",
        "not_found",
        "needs_confirmation",
    ]
    record = (await world.audit("tool.call"))[-1]
    assert (record["agent"], record["on_behalf_of"]) == ("helper", "agent@lynkedup.example")
    assert await staff.of("owner").items() == []

    await world.sql("update properties set agent_id = 4 where address = '45 Oak Ave'")
    before = await world.rows()
    run = await staff.settle("approve", call("ask_user", question="Now what?"), status=410)
    assert await world.rows() == before
    assert run["state"] == "waiting"

    await world.sql("update users set suspended = true where id = 3")
    ((ticket,),) = await world.sql("select ticket from doorward_runs")
    await world.gateway.jobs.handlers["advance"](run["id"], ticket)
    assert await world.sql("select state from doorward_runs") == [("drained",)]


@one_database
async def test_no_agent_sees_a_protected_value_or_approves(staff):
    owner, world = staff.of("owner"), staff.world
    read = call("get_property_detail", property_id="45 Oak Ave")
    send = call("draft_email", contact_id=JOHN, subject="S", body="B")
    echo = lambda request: say(request["messages"][-3]["content"].replace('"', " "))  # noqa: E731
    run = await owner.give(read, send, echo, agent="helper", prompt="Mine is 219-09-9999.")
    assert "***-**-4417" in said(run, "said")[0]
    assert not [value for value in ("536-90", "219-09") if value in world.sent() + str(run)]
    assert await world.audit("value.reveal") == []

    person = await world.gateway.callers.find("owner@lynkedup.example", "api", None)
    agent = acting(person.policy, person.principal, "helper", str(JOHN))
    ((proposal,),) = await world.sql("select id from doorward_proposals")
    attempt = await world.gateway.confirmations.confirm(agent, proposal)
    assert isinstance(attempt.answer, Refusal)
    assert attempt.answer.message == "Only a person can confirm."
    assert decide_permission(agent.policy, agent.principal, "@inbox").outcome == "denied"
    assert (await world.settle("owner", {"id": proposal})).status_code == 404


@one_database
async def test_the_organisations_agent_has_one_memory_and_learns_nothing_in_a_thread(staff):
    await staff.give(call("remember", text="We close on Sundays."), say("Ok."), contact=None)
    await staff.give(call("remember", text="I am private."), agent="helper", contact=None)
    run = await staff.of("agent2").give(call("remember", text="Likes tea."), contact=MARIA)
    assert (await staff.calls(run))[-1] == ("remember", "forbidden")
    prompt = staff.world.model.requests[-1]["messages"][0]["content"]
    assert ("Sundays" in prompt, "private" in prompt) == (True, False)
    for other, agent in (("owner@rival.example", "front_desk"), ("agent2", "helper")):
        await staff.of(other).give(call("recall"), agent=agent, contact=None)
        assert staff.world.model.requests[-1]["messages"][-1]["content"] == '{"memories":[]}'


@one_database
async def test_a_hand_off_gains_no_tool_no_row_and_no_trust(new_staff):
    staff = await new_staff(EVERY_OPT_IN)
    admin, model = staff.of("admin"), staff.world.model

    def step(request):
        if len(request["messages"]) > 4:
            return say("Done.")
        if "You brief" in request["messages"][0]["content"]:
            return calls(
                call("read_contact_notes", contact_id=MARIA),
                call("get_contact_calls", contact_id=JOHN),
                call("create_task", contact_id=JOHN, title="x"),
                call("read_contact_notes", contact_id=JOHN),
            )
        return calls(
            call("read_conversation_history", contact_id=JOHN),
            call("hand_off", agent="front_desk", task="Text him."),
            call("hand_off", agent="researcher", task="Look it up."),
        )

    model.default = step
    parent = await admin.give(agent="helper")
    assert [reason for _, reason in await admin.calls(parent)][-2:] == ["forbidden", "granted"]
    (child,) = [run for run in await admin.items("runs") if run["handed_to"]]
    assert (child["agent"], child["untrusted"]) == ("helper", True)
    await admin.until(child["id"])
    assert [reason for _, reason in await admin.calls(child)][1:] == [
        "not_found",
        "not_granted",  # The researcher has it, and the helper does not.
        "not_granted",  # The other way round.
        "granted",
    ]
    record = (await staff.world.audit("tool.call"))[-1]
    assert (record["handed_to"], record["seen_untrusted"]) == ("researcher", True)


@one_database
async def test_a_hand_off_gains_no_tool_back_that_an_earlier_one_lost(new_staff):
    last = "get_contact_memory,\n    ]\n"
    back = "get_contact_memory, hand_off,\n    ]\n    hands_to: [helper]\n"
    staff = await new_staff({AGENTS: edit(last, back)})
    admin = staff.of("admin")
    steps = {
        "First": call("hand_off", agent="researcher", task="Second"),
        "Second": call("hand_off", agent="helper", task="Third"),
        "Third": call("create_task", contact_id=JOHN, title="x"),
    }

    def step(request):
        _, goal, *rest = request["messages"]
        return say("Done.") if len(rest) > 2 else steps[goal["content"]]

    staff.world.model.default = step
    await admin.give(agent="helper", prompt="First")

    async def handed_back():
        return await staff.world.sql("select id from doorward_runs where handed_to = 'helper'")

    ((third,),) = await eventually(handed_back)
    assert (await admin.calls(await admin.until(third)))[1:] == [("create_task", "not_granted")]


@one_database
async def test_a_briefing_reads_one_contact_and_writes_nothing(staff):
    steps = call("get_contact_calls", contact_id=JOHN), say("He wants photos.")
    run = await staff.give(*steps, kind="briefing", agent=None, contact="John Smith", prompt=None)
    assert (run["state"], said(run, "said")) == ("done", ["He wants photos."])
    assert staff.offered() == set(READS.split())
    await staff.give(kind="briefing", agent="front_desk")
    assert staff.offered() == {*READS.split(), "recall", "list_my_schedules"}


@one_database
async def test_an_order_that_cannot_be_followed_starts_nothing(staff):
    await staff.post("runs", 404, agent="intake", prompt="x")
    await staff.post("runs", 404, agent="helper", prompt="x", contact=MARIA)
    await staff.post("runs", 422, agent="helper", prompt=" ")
    await staff.post("runs", 409, agent="helper", kind="plan", template="estimate_followup")
    await staff.post("runs", 422, kind="briefing")
    await staff.of("vendor").post("runs", 403, agent="helper", prompt="x")
    assert await staff.world.sql("select * from doorward_runs") == []


@one_database
async def test_an_agent_who_only_met_a_contact_has_no_part_in_their_thread(staff):
    await staff.text("Hello?", call("suggest_replies", replies=["A", "B", "C"]))
    (request,) = await staff.items()
    await staff.world.sql("update properties set agent_id = 4 where customer_id = :id", id=JOHN)
    assert (
        await staff.world.call("agent", "notify_user", user_id=JOHN, message="x")
    ).status_code == 403
    assert [await staff.items(listed) for listed in ("inbox", "runs")] == [[], []]
    await staff.post(f"inbox/{request['id']}/approve", 404, option=0)
    await staff.post("runs", 404, agent="front_desk", contact=JOHN, prompt="Read me his calls.")
    assert len(await staff.of("agent2").items()) == 1


@one_database
async def test_a_notification_is_no_way_to_write_to_a_contact_unapproved(staff):
    both = calls(*(call("notify_user", user_id=who, message="Half price") for who in (3, JOHN)))
    run = await staff.give(both)
    assert [reason for _, reason in await staff.calls(run)][1:] == ["granted", "row_denied"]
    admin = staff.of("admin")
    run = await admin.give(both, agent="helper", contact=None)
    assert [reason for _, reason in await admin.calls(run)] == ["needs_confirmation"] * 2
