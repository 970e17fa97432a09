"""What became of a letter, as the history, the figures and the trail have it."""

from urllib.parse import parse_qs

from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route

from doorward.gateway.infra.storage import migrate
from tests.support.agents import JOHN, one_database, signed
from tests.support.scripted import call, say
from tests.support.world import serving

ANSWERS = {
    "Taken": (201, {"sid": "SM1", "status": "queued", "error_code": None}),
    "Filtered later": (201, {"sid": "SM2", "status": "queued", "error_code": None}),
    "Failed at once": (201, {"sid": "SM3", "status": "failed", "error_code": 30001}),
    "Lost": (500, {"code": 20500, "message": "Internal Server Error", "status": 500}),
    # This one is last, since no text goes to the number after it.
    "Unsubscribed": (400, {"code": 21610, "message": "Unsubscribed recipient", "status": 400}),
}


async def statuses(world):
    history = await world.read("agent", "read_conversation_history", contact_id=JOHN)
    return [message["status"] for message in reversed(history["items"])]


async def report(world, **body):
    return (await world.http.post("/api/v1/webhooks/message-status", **signed(body))).status_code


async def test_only_a_text_that_went_counts_as_sent(new_staff):
    async def provider(request):
        form = parse_qs((await request.body()).decode())
        assert form["StatusCallback"] == ["https://relay.example/status"]
        status, body = ANSWERS[form["Body"][0]]
        return JSONResponse(body, status)

    async with serving(Starlette(routes=[Route("/", provider, methods=["POST"])])) as url:
        env = {"DOORWARD_SMS_URL": url, "DOORWARD_SMS_FROM": "+1555"}
        env["DOORWARD_SMS_CALLBACK_URL"] = "https://relay.example/status"
        staff = await new_staff(env=env)
        world = staff.world
        for body in ANSWERS:
            await world.write("agent", "send_sms", contact_id=JOHN, body=body)
        await staff.delivered()

    unsigned = {"id": "SM1", "status": "failed"}
    response = await world.http.post("/api/v1/webhooks/message-status", json=unsigned)
    assert response.status_code == 401
    assert await report(world, id="SM9", status="failed") == 404
    assert await report(world, id="SM1", status="delivered") == 204
    for status in ("undelivered", "undelivered", "sent"):
        assert await report(world, id="SM2", status=status, code="30007") == 204

    assert (await statuses(world))[2:] == ["sent", "failed", "failed", "unknown", "failed"]
    assert [letter["cause"] for letter in await staff.delivered()] == [
        None,
        "the carrier reported it undelivered (error 30007)",
        "the provider said failed (error 30001)",
        "the provider answered 500 (error 20500)",
        "the provider answered 400 (error 21610)",
    ]
    kpis = await world.read("agent", "get_dashboard_kpis", period="today")
    assert [kpis[f"messages_{what}"] for what in ("out", "failed", "unconfirmed")] == [1, 3, 1]
    assert len(await world.audit("message.outcome")) == 6


@one_database
async def test_an_agents_mail_that_bounces_goes_to_the_inbox(new_staff, mailbox):
    staff = await new_staff(env=mailbox.env)
    await staff.give(call("send_email", contact_id=JOHN, subject="S", body="B"), say("It waits."))
    await staff.settle("approve", say("Done."))
    await staff.delivered()
    assert (
        await report(staff.world, id=mailbox.received[0][1]["Message-ID"], status="bounced") == 204
    )
    assert (await statuses(staff.world))[-1] == "failed"
    (request,) = await staff.items()
    assert "was not sent: the carrier reported it bounced" in request["text"]


async def test_an_upgrade_marks_the_messages_that_had_failed(staff, shipped_pack):
    world = staff.world
    for body in ("failed", "sent", "sending", "unknown"):
        await world.write("agent", "send_sms", contact_id=JOHN, body=body)
    await staff.delivered()
    await world.sql("update doorward_outbox set state = body, row_id = null")
    await world.sql("alter table contact_messages drop column status")
    await world.sql("alter table contact_messages drop column opted_out")
    await world.sql("update lynkedup_version set version_num = 'lynkedup_0004'")
    await migrate.migrate(world.gateway.database, shipped_pack)
    assert await statuses(world) == ["sent", "received", "failed", "sent", "queued", "unknown"]
