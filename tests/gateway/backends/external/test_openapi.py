"""An OpenAPI service behind the gate."""

import asyncio

import jwt
import pytest
from starlette.responses import RedirectResponse, Response

from tests.support import servers
from tests.support.desk import CREDENTIAL, SIGNING_KEY
from tests.support.outside import HELPDESK, HELPDESK_RULES, pin
from tests.support.scripted import call, calls, say

pytestmark = pytest.mark.repeats(backend="postgresql")

CLOSE = "POST /tickets/1/close"
FILES = HELPDESK + "      read_file: {kind: read}\n"
FILE_PINS = {"read_file": pin("GET /files/{name}", name="string", **{"sort-by": "string?"})}


def code(response):
    return response.json()["error"]["code"]


async def test_outside_rows_are_filtered_and_masked_and_their_total_is_dropped(desk):
    data = (await desk.read("ann", "list_tickets"))["data"]
    assert [ticket["id"] for ticket in data["items"]] == [1, 2]
    assert data["items"][0]["text"] == "My SSN is ***-**-4417."
    assert data.keys() == {"items", "next_cursor"}


async def test_a_hidden_row_looks_like_a_missing_one(desk):
    hidden, missing = [await desk.call("ann", "get_ticket", ticket_id=n) for n in (3, 9)]
    assert hidden.status_code == 404
    assert hidden.json()["error"]["message"] == missing.json()["error"]["message"]
    assert code(hidden) == code(missing)


async def test_an_answer_of_another_shape_shows_no_row(desk):
    secret = desk.service.tickets[3]
    desk.service.answers["GET /tickets"] = {"results": [secret]}
    assert code(await desk.call("ann", "list_tickets")) == "bad_answer"
    odd = [[secret], "text", None, {"id": 3}, secret | {"team": ["a"]}, secret | {"team": None}]
    desk.service.answers["GET /tickets"] = {"items": odd}
    assert await desk.read("ann", "list_tickets") == {"data": {"items": []}}


async def test_the_service_gets_its_credential_and_a_signed_claim_but_not_the_token(desk):
    await desk.read("ann", "get_ticket", ticket_id=1)
    (seen,) = desk.service.seen
    assert seen.headers["authorization"] == f"Bearer {CREDENTIAL}"
    claim = seen.headers["doorward-principal"]
    claim = jwt.decode(claim, SIGNING_KEY, ["HS256"], audience="helpdesk")
    assert (claim["sub"], claim["roles"], claim["tool"]) == ("ann", ["AGENT"], "get_ticket")


async def test_a_call_that_is_not_granted_or_is_forbidden_reaches_no_service(new_desk):
    forbid = 'forbid_call(_a, c: Call) if c.tool = "close_ticket" and c.args.ticket_id = 1;'
    desk = await new_desk(grants="p, AGENT, close_ticket\n", rules=HELPDESK_RULES + forbid)
    assert code(await desk.call("ann", "list_tickets")) == "not_granted"
    assert code(await desk.call("ann", "close_ticket", ticket_id=1)) == "forbidden"
    assert desk.service.seen == []


async def test_an_argument_cannot_leave_its_place_in_the_url(new_desk):
    desk = await new_desk(FILES, FILE_PINS)
    for name in ("..", "../x", "a/b", "a\\b", "%2e%2e", "a?b", "a#b", "", "..;", "\uff0e\uff0e"):
        assert code(await desk.call("ann", "read_file", name=name)) == "invalid_arguments", name
    assert desk.service.seen == []
    await desk.call("ann", "read_file", name="a b@c:1", **{"sort-by": "x&admin=1#"})
    assert desk.service.seen[0].target == "/files/a%20b%40c%3A1?sort-by=x%26admin%3D1%23"


async def test_a_redirect_a_huge_answer_and_a_stall_each_end_the_call(new_desk):
    desk = await new_desk(env={"DOORWARD_SERVICE_HELPDESK_TIMEOUT": "2"})
    released = asyncio.Event()

    async def stall():
        await released.wait()

    huge = {"items": [], "padding": "x" * 1024 * 1024}
    broken = Response('{"items": [', media_type="application/json")
    for answer in (RedirectResponse("/tickets/1"), huge, broken, stall):
        desk.service.answers["GET /tickets"] = answer
        assert code(await desk.call("ann", "list_tickets")) == "bad_answer"
    released.set()
    assert [seen.target for seen in desk.service.seen] == ["/tickets"] * 4


async def test_the_target_of_an_outside_write_is_checked_first(desk):
    assert code(await desk.call("ann", "close_ticket", ticket_id=2)) == "row_denied"
    assert code(await desk.call("ann", "close_ticket", ticket_id=3)) == "not_found"
    pending = await desk.propose("ann", "close_ticket", ticket_id=1)
    desk.service.tickets[1]["assignee"] = "bob"
    assert code(await desk.settle("ann", pending)) == "row_denied"
    assert desk.service.writes == []


async def test_a_target_that_changed_since_its_preview_is_stale(new_desk):
    desk = await new_desk(rules=HELPDESK_RULES + 'allow(_a: Principal, "close", _t: Ticket);')
    pending = await desk.propose("ann", "close_ticket", ticket_id=1)
    desk.service.tickets[1]["assignee"] = "bob"
    assert code(await desk.settle("ann", pending)) == "stale"
    assert desk.service.writes == []


async def test_an_outside_write_is_recorded_before_it_is_sent_and_is_sent_once(desk):
    recorded = []

    async def close():
        recorded.extend(await desk.audit("tool.send"))
        return {"closed": True}

    desk.service.answers[CLOSE] = close
    pending = await desk.propose("ann", "close_ticket", ticket_id=1, note="Done")
    assert desk.service.writes == []
    await asyncio.gather(*(desk.settle("ann", pending) for _ in range(4)))
    again = (await desk.settle("ann", pending)).json()
    assert (again["outcome"], again["result"]["data"]) == ("allowed", {"closed": True})
    (sent,) = desk.service.writes
    assert (sent.body, sent.headers["idempotency-key"]) == ({"note": "Done"}, pending["id"])
    assert len(recorded) == 1


async def test_a_write_that_needs_no_yes_is_also_recorded_before_it_is_sent(new_desk):
    desk = await new_desk(rules=HELPDESK_RULES.partition("# Every write")[0])

    async def close():
        return len(await desk.audit("tool.send"))

    desk.service.answers[CLOSE] = close
    assert (await desk.read("ann", "close_ticket", ticket_id=1))["data"] == 1


@pytest.mark.parametrize(("status", "outcome"), [(500, "unknown"), (409, "failed")])
async def test_a_write_with_no_good_answer_is_never_sent_again(desk, status, outcome):
    desk.service.answers[CLOSE] = Response("The service's own words.", status)
    pending = await desk.propose("ann", "close_ticket", ticket_id=1)
    first, second = [(await desk.settle("ann", pending)).json() for _ in range(2)]
    assert first == second
    assert first["outcome"] == outcome
    assert ("Outcome unknown" in first["receipt"]) == (outcome == "unknown")
    assert first["result"]["service_error"]["data"] == "The service's own words."
    assert "no answer" not in str(first)
    assert len(desk.service.writes) == 1


async def test_a_lost_write_ends_the_turn_so_that_the_model_cannot_repeat_it(new_desk):
    desk = await new_desk(rules=HELPDESK_RULES.partition("# Every write")[0])
    desk.service.answers[CLOSE] = Response(status_code=504)
    close = call("close_ticket", ticket_id=1)
    answer = await desk.chat("ann", "Close 1", close, close, say("Closed."))
    assert "Outcome unknown" in answer["reply"]
    assert len(desk.service.writes) == 1


async def test_writes_after_one_that_failed_are_not_sent(desk):
    desk.service.tickets[2]["assignee"] = "ann"
    desk.service.answers[CLOSE] = Response(status_code=409)
    both = calls(call("close_ticket", ticket_id=1), call("close_ticket", ticket_id=2))
    pending = (await desk.chat("ann", "Close 1 and 2", both, say("Ok?")))["pending_action"]
    assert "then not sent" in (await desk.settle("ann", pending)).json()["receipt"]
    assert [seen.target for seen in desk.service.writes] == ["/tickets/1/close"]


async def test_a_confirmed_write_keeps_arguments_whose_names_are_not_identifiers(new_desk):
    own = {"ticket_id": "integer", "x-note": "string", "schema": "string"}
    desk = await new_desk(pins={"close_ticket": pin("POST /tickets/{ticket_id}/close", **own)})
    given = {"x-note": "a", "schema": "b"}
    await desk.write("ann", "close_ticket", ticket_id=1, **given)
    assert desk.service.writes[0].body == given


async def test_a_service_that_is_down_is_known_to_have_done_nothing(new_desk):
    closed = f"http://127.0.0.1:{servers.free_port()}"
    desk = await new_desk(env={"DOORWARD_SERVICE_HELPDESK_URL": closed})
    response = await desk.call("ann", "list_tickets")
    assert response.status_code == 503
    assert "Nothing was done" in response.text
