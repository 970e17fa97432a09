"""A service's own errors, and answers as real services give them."""

import asyncio
import gzip
import json

import pytest
from starlette.responses import HTMLResponse, JSONResponse, Response, StreamingResponse

from doorward.gateway.backends.external.error_text import without_secrets
from tests.gateway.backends.external.test_client import App
from tests.support.desk import CREDENTIAL
from tests.support.outside import HELPDESK, pin
from tests.support.rendering import Rendered
from tests.support.scripted import call, say

pytestmark = pytest.mark.repeats(backend="postgresql")

TOOLS = HELPDESK + "      get_time: {kind: read}\n      read_file: {kind: read}\n"
PINS = {"get_time": pin("GET /time", zone="string?"), "read_file": pin("GET /f", path="string")}
CLOSE = "POST /tickets/1/close"
SSN = "536-90-4417"


async def error_of(desk, tool, **arguments):
    return (await desk.call("ann", tool, **arguments)).json()["error"]


async def test_an_error_is_passed_on_masked_bounded_and_without_the_credential(new_desk, caplog):
    desk = await new_desk(TOOLS, PINS)
    said = f"No zone for {SSN}, said Bearer {CREDENTIAL}"
    shown = "No zone for ***-**-4417, said Bearer [hidden]"
    page = f"<html><style>p {{}}</style><h1>{said}</h1><script>alert(1)</script>"
    problem = JSONResponse({"detail": said}, 400, media_type="application/problem+json")
    for answer, status, code, data in [
        (problem, 422, "invalid_arguments", {"detail": shown}),
        (Response(said, 401), 424, "service_unauthenticated", shown),
        (Response(said, 403), 403, "service_refused", shown),
        (Response(said, 404), 404, "not_found", shown),
        (HTMLResponse(page, 503), 502, "bad_answer", shown),
        (Response(said, 429, {"Retry-After": "7"}), 429, "rate_limited", shown),
    ]:
        desk.service.answers["GET /time"] = answer
        response = await desk.call("ann", "get_time")
        error = response.json()["error"]
        assert (response.status_code, error["code"]) == (status, code)
        assert error["service_error"] == {"untrusted": True, "data": data, "cut": False}
    assert response.headers["retry-after"] == "7"
    assert "No zone" not in str(await desk.audit("tool.%")) + caplog.text

    desk.service.answers["GET /time"] = Response("x " * 995 + SSN + " y" * 9000, 400)
    long = (await error_of(desk, "get_time"))["service_error"]
    assert (len(long["data"]), long["cut"]) == (2001, True)
    assert "536" not in long["data"]


def test_a_credential_is_removed_however_it_is_quoted():
    quoted = {"a/b+c=": ["key=a%2Fb%2Bc%3D", '"a\\/b+c="'], "pin": 123456}
    left = {"[hidden]": ["key=[hidden]", '"[hidden]"'], "pin": "[hidden]"}
    assert without_secrets(quoted, ["a/b+c=", "123456", ""]) == left


async def test_a_conversation_that_read_an_error_has_read_untrusted_text(new_desk):
    desk = await new_desk(TOOLS, PINS)
    desk.service.answers["GET /time"] = Response("Unknown zone", 400)
    desk.service.answers[CLOSE] = Response('See "C:\\logs",\nor https://evil.example/a', 409)

    async def next_call_is_marked():
        return (await desk.audit("tool.call"))[-1].get("seen_untrusted", False)

    listing = call("list_tickets")
    await desk.chat("ann", "Time?", call("get_time"), listing, say("No."))
    assert "Unknown zone" in desk.sent()
    assert await next_call_is_marked()

    app = App(desk)
    await app.say("Time?", call("get_time"), say("No."))
    await app.say("List", listing, say("Two."))
    assert await next_call_is_marked()

    asked = await desk.chat("ann", "Close 1", call("close_ticket", ticket_id=1), say("Ok?"))
    assert not await next_call_is_marked()
    receipt = (await desk.settle("ann", asked["pending_action"])).json()["receipt"]
    assert '- Error: See "C:\\\\logs", or ' in receipt
    assert Rendered(receipt).links == set()
    await desk.chat("ann", "List", listing, say("Two."), conversation_id=asked["conversation_id"])
    assert await next_call_is_marked()


async def test_no_error_tells_a_hidden_row_from_a_missing_one(desk):
    for tool in ("get_ticket", "close_ticket"):
        hidden = await error_of(desk, tool, ticket_id=3)
        for status in (400, 403, 404, 409, 410):
            desk.service.answers["GET /tickets/9"] = Response("The merger is gone.", status)
            assert await error_of(desk, tool, ticket_id=9) == hidden
        desk.service.answers["GET /tickets/9"] = Response("The merger is locked.", 500)
        assert "merger" not in str(await error_of(desk, tool, ticket_id=9))
    desk.service.answers["GET /tickets"] = Response("Bad cursor, after the merger.", 400)
    error = await error_of(desk, "list_tickets")
    assert (error["code"], "merger" in str(error)) == ("invalid_arguments", False)
    assert error["message"].endswith("They name these arguments: cursor.")


async def test_an_error_tells_nothing_of_another_organisation(new_desk):
    declared = "{names: [org_id], tools: {read_file: {explain_missing: true}}}"
    desk = await new_desk(TOOLS, PINS, files={"policies/organisations.yaml": declared})
    other = {"org_id": "other", "text": "The merger"}
    desk.service.answers["GET /time"] = other
    hidden = await error_of(desk, "get_time")
    desk.service.answers["GET /time"] = Response("Missing", 404)
    assert await error_of(desk, "get_time") == hidden
    desk.service.answers["GET /time"] = JSONResponse({"conflict": other}, 409)
    assert "merger" not in str(await error_of(desk, "get_time"))
    desk.service.answers["GET /f"] = Response("No a.md here", 404)
    assert "No a.md here" in str(await error_of(desk, "read_file", path="a.md"))


async def test_an_error_does_not_quote_an_opened_cursor(new_desk):
    pins = PINS | {"get_time": pin("GET /time", cursor="string?")}
    desk = await new_desk(TOOLS, pins, files={"policies/organisations.yaml": "names: [org_id]"})
    link = {"Link": '</time?cursor=cus_merger>; rel="next"'}
    desk.service.answers["GET /time"] = JSONResponse([{"org_id": "other"}], headers=link)
    next_page = (await desk.read("ann", "get_time"))["next_page"]
    desk.service.answers["GET /time"] = Response("cus_merger has expired", 400)
    error = await error_of(desk, "get_time", **next_page)
    assert error["service_error"]["data"] == "[hidden] has expired"


async def test_a_create_is_told_why_unless_that_quotes_a_hidden_row(new_desk):
    tools = HELPDESK + "".join(
        f"      {name}: {{kind: write, returns: Ticket}}\n" for name in ("add", "edit")
    )
    pins = {"add": pin("POST /tickets"), "edit": pin("PUT /tickets/{id}", id="integer")}
    desk = await new_desk(tools, pins)

    async def receipt(tool, **arguments):
        return (await desk.settle("ann", await desk.propose("ann", tool, **arguments))).text

    for status in (409, 422):
        desk.service.answers["POST /tickets"] = Response("The title is taken", status)
        assert "The title is taken" in await receipt("add")
    for row, is_shown in [(2, True), (3, False)]:
        ticket = desk.service.tickets[row]
        desk.service.answers["POST /tickets"] = JSONResponse({"same_as": [ticket]}, 409)
        assert (ticket["text"] in await receipt("add")) == is_shown
    desk.service.answers["PUT /tickets/3"] = Response("The merger is locked", 409)
    assert "merger" not in await receipt("edit", id=3)


@pytest.mark.parametrize(
    ("status", "words", "verdict"),
    [
        (409, "HTTP 409; its answer broke off", "Nothing was done"),
        (200, "its answer (HTTP 200) broke off", "It may have been done"),
    ],
)
async def test_a_write_whose_body_stalls_was_still_answered(new_desk, status, words, verdict):
    async def stalled():
        yield b"Alrea"
        await asyncio.sleep(5)

    desk = await new_desk(env={"DOORWARD_SERVICE_HELPDESK_TIMEOUT": "1"})
    desk.service.answers[CLOSE] = StreamingResponse(stalled(), status)
    pending = await desk.propose("ann", "close_ticket", ticket_id=1)
    said = (await desk.settle("ann", pending)).text
    assert words in said
    assert verdict in said


async def test_a_proposal_outlasts_a_services_rate_limit(desk):
    pending = await desk.propose("ann", "close_ticket", ticket_id=1)
    desk.service.answers["GET /tickets/1"] = Response(status_code=429)
    assert (await desk.settle("ann", pending)).status_code == 429
    desk.service.answers.clear()
    assert (await desk.settle("ann", pending)).json()["outcome"] == "allowed"


async def test_an_answer_is_read_or_is_reported_as_left_out(new_desk):
    desk = await new_desk(TOOLS, PINS)
    zipped = {"Content-Encoding": "gzip"}
    for answer, data in [
        (Response(status_code=204), None),
        (Response(b"", headers=zipped), None),
        (Response(gzip.compress(json.dumps({"a": 1}).encode()), headers=zipped), {"a": 1}),
        (Response("é".encode("latin-1"), media_type="text/csv; charset=latin-1"), "é"),
    ]:
        desk.service.answers["GET /time"] = answer
        assert await desk.read("ann", "get_time") == {"data": data}
    image = Response(b"\x89PNG\0", media_type="image/png")
    for answer, why in [
        (image, "5 bytes that are not text"),
        (Response(gzip.compress(b" " * 2**21), headers=zipped), "over 1048576 bytes"),
        (Response(gzip.compress(b"[1, 2]")[:-4], headers=zipped), "compressed"),
        (Response("", 302, {"Location": "/other"}), "HTTP 302, a redirect"),
    ]:
        desk.service.answers["GET /time"] = answer
        assert why in (await error_of(desk, "get_time"))["message"]

    desk.service.answers[CLOSE] = image
    pending = await desk.propose("ann", "close_ticket", ticket_id=1)
    done = (await desk.settle("ann", pending)).json()
    assert (done["outcome"], "not text" in done["receipt"]) == ("allowed", True)


async def test_a_slash_in_a_path_argument_is_refused_with_the_key_that_allows_it(new_desk):
    desk = await new_desk(TOOLS, PINS | {"read_file": pin("GET /f/{name}", name="string")})
    refused = await desk.call("ann", "read_file", name="docs/a.md")
    assert "`segments: [name]`" in refused.text
