"""What the model and the client are told when a provider refuses."""

import pytest

from tests.support.protocols import PROTOCOLS
from tests.support.scripted import fail, raw_call, say

pytestmark = pytest.mark.repeats(backend="postgresql")


async def test_the_model_alone_is_told_why_its_call_was_rejected(office, caplog):
    reason = "/note_id: expected integer, but got SSN 536-90-4417. " + "More. " * 5000
    answer = await office.chat("ann", "Close it", fail(400, "tool_use_failed", reason), say("No."))
    notice = office.model.requests[1]["messages"][-1]["content"]
    assert "/note_id: expected integer" in notice
    assert "4417" not in office.sent_but_placeholders()
    assert len(notice) < 1000
    assert "expected integer" not in f"{answer} {await office.audit()} {caplog.text}"


async def test_the_model_is_told_where_its_json_broke(office):
    await office.chat("eve", "Close it", raw_call("close_note", '{"note_id": 2,}'), say("No."))
    assert "at character" in office.model.requests[1]["messages"][-1]["content"]


@pytest.mark.parametrize("stream", [False, True])
async def test_a_client_is_told_of_a_refused_setting_and_of_a_long_wait(office, stream):
    for number, protocol in enumerate(PROTOCOLS):
        client = protocol(office, stream=stream)
        refusal = fail(400, message="Unsupported value: 'temperature'")
        reply = await client.say("Hello", refusal, say("Hi."), temperature=number / 10)
        assert (reply.text, reply.account["ignored"]) == ("Hi.", ["temperature"])
        client.add("user", "Again")
        response = await client.post(*[fail(429, headers={"retry-after": "120"})] * 2)
        assert (response.status_code, response.headers["retry-after"]) == (503, "120")
