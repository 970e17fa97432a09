"""A number that opts out of texts gets none, until it opts in."""

from runpy import run_path

import pytest
from alembic.migration import MigrationContext
from alembic.operations import Operations

from doorward.gateway.agents.messaging.events import InboundMessage
from doorward.gateway.agents.messaging.opt_outs import is_opt_out
from doorward.gateway.agents.messaging.transports import DeliveryOutcome, MessageTransports
from doorward.tools.lynkedup import pack
from tests.support.agents import JOHN, MARIA, PHONES, edit, one_database, said
from tests.support.scripted import call, say

THE_RULE = """forbid(_actor: Principal, "create", message: ContactMessage) if
    message.direction = "outbound" and message.channel = "sms" and message.opted_out;"""
WITHOUT_THE_RULE = {"policies.polar": edit(THE_RULE, "")}


async def receive(staff, text, **fields):
    response = await staff.deliver("message", text=text, **{"channel": "sms", **fields})
    assert response.status_code == 202, response.text
    for run_id in response.json()["runs"]:
        await staff.of("owner").until(run_id)
    return response.json()["runs"]


async def is_marked(staff, contact=JOHN):
    response = await staff.world.call("owner", "get_contact_details", contact_id=contact)
    return response.json()["result"]["opted_out_of_texts"]


async def refusal_of_a_text(staff, contact=JOHN):
    response = await staff.world.call("owner", "send_sms", contact_id=contact, body="Hi")
    assert response.status_code == 403, response.text
    return response.text


@pytest.mark.parametrize(
    ("text", "channel", "expected"),
    [
        *((text, "sms", True) for text in ("STOP", " stop.\n", "Stop all!", "Opt-out", "“Quit”")),
        *((text, "sms", False) for text in ("Stop by at 3", "stop 3", "Don't stop", "", "START")),
        ("STOP", "email", False),
    ],
)
def test_only_a_whole_text_of_one_keyword_opts_out(text, channel, expected):
    message = InboundMessage(id="1", organisation=1, contact="x", channel=channel, text=text)
    assert is_opt_out(message) is expected


async def test_stop_withdraws_what_waits_and_start_lifts_the_mark(staff):
    world = staff.world
    await world.write("agent", "send_sms", contact_id=JOHN, body="Queued")
    await staff.delivered()
    await world.sql("update doorward_outbox set state = 'queued'")
    drafts = await staff.text("When?", call("suggest_replies", replies=["Today", "Soon", "Now"]))
    proposal = await world.propose("agent", "send_sms", contact_id=JOHN, body="Hi")
    mail = await world.propose("agent", "send_email", contact_id=JOHN, subject="S", body="B")

    assert await receive(staff, "Stop.", id="stop", contact="(972) 555-0110") == []
    assert await is_marked(staff)
    assert not await is_marked(staff, MARIA)
    (notice,) = [item for item in await staff.items() if item["kind"] == "escalation"]
    assert "has opted out of texts" in notice["text"]
    (thread,) = [item for item in await staff.items() if item["messages"]]
    assert "opted out" in thread["cannot_text"]
    assert "opted out" in said(await staff.until(drafts["id"], "cancelled"), "cancelled")[0]
    assert "opted out" in (await staff.get(f"actions/{proposal['id']}"))["message"]
    (letter,) = await staff.items("outbox")
    assert (letter["state"], letter["cause"]) == ("withdrawn", "the number has opted out of texts")
    assert "opted out" in await refusal_of_a_text(staff)
    assert (await world.audit("tool.call"))[-1]["reason"] == "row_denied"
    assert (await world.settle("agent", mail)).status_code == 200

    await staff.delivered()
    await world.sql("update doorward_outbox set state = 'queued' where medium = 'sms'")
    await world.gateway.outbox.deliver(letter["id"])
    assert [letter["state"] for letter in await staff.delivered()] == ["withdrawn", "local"]

    await receive(staff, "yes", id="yes")
    await receive(staff, "Stop.", id="stop")  # The sender's retry.
    assert not await is_marked(staff)
    await receive(staff, "Yes")
    assert [item["cannot_text"] for item in await staff.items() if item["messages"]] == [None]
    assert [record["action"] for record in await world.audit("sms.%")] == [
        "sms.opt_out",
        "sms.opt_in",
    ]
    await world.write("agent", "send_sms", contact_id=JOHN, body="Welcome back")


@one_database
async def test_a_withdrawn_text_is_neither_done_nor_an_answer(staff):
    world = staff.world
    await staff.text("When?", call("suggest_replies", replies=["Today", "Soon", "Now"]))
    await world.write("agent", "send_sms", contact_id=JOHN, body="Today")
    await staff.delivered()
    await world.sql("update doorward_outbox set state = 'queued'")
    run = await staff.give(call("send_sms", contact_id=JOHN, body="Friday?"), say("It waits."))
    world.model.script(say("All is done."))
    await receive(staff, "STOP")
    (text,) = (await staff.until(run["id"], "failed"))["not_done"]
    assert "opted out" in text["why"]
    assert text["action"] is None
    shown = [one["text"] for item in await staff.items() for one in item["messages"]]
    assert shown == ["When?", "STOP"]


@one_database
async def test_a_policy_without_the_rule_texts_nobody_who_opted_out(new_staff):
    staff = await new_staff(policy=WITHOUT_THE_RULE)
    await receive(staff, "UNSUBSCRIBE", contact="+12145550199")
    (unknown,) = await staff.of("owner").items()
    assert "opted out" in unknown["goal"]
    for contact in (JOHN, MARIA):
        await staff.world.write("owner", "update_contact", contact_id=contact, phone="214 555 0199")
        assert "opted out" in await refusal_of_a_text(staff, contact)


@one_database
async def test_the_carriers_error_sets_the_mark_unless_a_later_opt_in_overrules_it(
    staff, monkeypatch
):
    outcomes = [
        DeliveryOutcome("sent", carrier_id="early"),
        DeliveryOutcome("failed", "refused", code=21610),
        DeliveryOutcome("sent", carrier_id="late"),
    ]

    async def send(*_):
        return outcomes.pop(0)

    async def text():
        await staff.world.write("agent", "send_sms", contact_id=JOHN, body="Hi")
        await staff.delivered()

    monkeypatch.setattr(MessageTransports, "send", send)
    await text()
    await text()
    assert await is_marked(staff)
    await receive(staff, "START")
    await staff.deliver("message-status", id="early", status="failed", code=21610)
    assert not await is_marked(staff)
    await text()
    await staff.deliver("message-status", id="late", status="undelivered", code="21610")
    assert await is_marked(staff)


async def test_the_migration_marks_the_numbers_whose_last_keyword_was_stop(staff):
    world = staff.world
    await receive(staff, "stop!")
    await receive(staff, "STOP", contact=PHONES[MARIA])
    await receive(staff, "Start", contact=PHONES[MARIA])
    await receive(staff, "Quit", contact="214-555-0199")
    marks = "select org_id, number, event_id, opted_out from doorward_opt_outs order by id"
    expected = await world.sql(marks)
    assert len(expected) == 4
    await world.sql("delete from doorward_opt_outs")
    async with world.gateway.database.write() as db:
        await db.run_sync(run_migration)
    assert await world.sql(marks) == expected


def run_migration(connection):
    connection.exec_driver_sql("alter table contact_messages drop column opted_out")
    with Operations.context(MigrationContext.configure(connection)):
        run_path(str(next(pack.migrations.glob("*_opt_outs.py"))))["upgrade"]()
