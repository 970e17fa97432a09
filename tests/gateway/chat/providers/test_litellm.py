"""Other providers, through the real litellm, against the scripted server. It is an extra."""

import asyncio
import copy
import logging
import os
import traceback
from contextlib import aclosing
from dataclasses import replace
from types import MappingProxyType

import pytest

from doorward.gateway.chat.messages import AssistantMessage, ToolResultMessage
from doorward.gateway.chat.model_request import ModelRequest, ModelSettings
from doorward.gateway.chat.providers import Text, Usage
from tests.gateway.chat.providers.asking import (
    FIND,
    KEY,
    QUESTION,
    configured,
    events,
    failure,
    finished,
    piece,
    proposed,
    request,
    text,
)
from tests.support.scripted import (
    PROVIDER_TEXT,
    REASONING,
    Pause,
    call,
    calls,
    chunks,
    delta,
    fail,
    raw_call,
    say,
    stall,
)
from tests.support.strict_providers import DeepSeek, OpenRouter

# Otherwise importing it fetches a price list and loads `.env`.
os.environ.update(LITELLM_LOCAL_MODEL_COST_MAP="True", LITELLM_MODE="PRODUCTION")
pytest.importorskip("litellm", reason="litellm is an extra: pip install '.[litellm]'")
pytestmark = pytest.mark.filterwarnings(
    "ignore::pydantic.PydanticDeprecationWarning", "ignore:.*`ReadOnly` qualifier"
)


@pytest.fixture(params=["openai", "hosted_vllm"])
def vendor(request, server, monkeypatch):
    """litellm reaches the first through OpenAI's SDK, and the second through its own client."""
    for variable in ("OPENAI_BASE_URL", "OPENAI_API_BASE", "HOSTED_VLLM_API_BASE"):
        monkeypatch.setenv(variable, f"{server.url}/v1")
    return request.param


@pytest.fixture
async def model(vendor):
    async with aclosing(configured(model=f"{vendor}/first", key=KEY)) as model:
        yield model


async def test_text_and_usage_come_without_reasoning(server, model, stream):
    server.script(say("Hello."))
    assert await events(model, stream) == [Text("Hello."), Usage(model.name, 11, 7)]
    assert server.headers[0]["authorization"] == f"Bearer {KEY}"
    assert server.requests[0]["model"] == "first"


async def test_tools_are_sent_and_the_callers_own_are_left_alone(server, model):
    parameters = copy.deepcopy(FIND.parameters) | {"additionalProperties": False}
    before = copy.deepcopy(parameters)
    await events(model, tools=[replace(FIND, parameters=MappingProxyType(parameters))])
    assert server.requests[0]["tools"][0]["function"]["name"] == "find"
    assert parameters == before


async def test_calls_come_whole_and_unrepaired(server, model, stream):
    server.script(calls(raw_call("find", '{"id"', ':1,"id', '":2}'), call("erase"), raw_call("f")))
    expected = [("find", '{"id":1,"id":2}'), ("erase", "{}"), ("f", "{}")]
    assert await proposed(model, stream) == expected


@pytest.mark.parametrize("index", [{}, {"index": 0}], ids=["no index", "both at 0"])
async def test_two_calls_stay_two(server, model, index):
    server.script(finished(*(piece("find", f'{{"id":{n}}}', id=n, **index) for n in "12")))
    assert await proposed(model) == [("find", '{"id":1}'), ("find", '{"id":2}')]


WHOLE = piece("find", "{}", index=0, id="a")


@pytest.mark.parametrize(
    "step",
    [
        chunks(WHOLE),
        chunks(WHOLE, cut=True),
        chunks(WHOLE, delta("length")),
        chunks(),
        say(),
    ],
    ids=["unfinished", "cut", "length", "empty stream", "empty reply"],
)
async def test_a_reply_that_is_not_whole_is_an_error(server, model, step):
    server.script(step)
    assert (await failure(model)).status in (502, 503)


@pytest.mark.parametrize("vendor", ["openai"], indirect=True)
async def test_a_malformed_chunk_is_an_error_where_litellm_does_not_hide_it(server, model):
    """Its own client skips such a chunk in silence, which docs/guides/models.md says."""
    server.script(finished(WHOLE, '{"choices": ['))
    assert (await failure(model)).code == "model_unavailable"


async def test_errors_have_their_codes_and_no_text_leaks(server, model, stream, caplog, capfd):
    caplog.set_level(logging.DEBUG)
    for step, code in (
        (fail(401), "model_unauthorized"),
        (fail(404), "model_not_found"),
        (fail(429), "model_rate_limited"),
        (fail(500), "model_unavailable"),
        (fail(400), "model_rejected"),
        (fail(400, message="This model's maximum context length is 8 tokens"), "model_context"),
    ):
        server.reset()
        server.script(step)
        error = await failure(model, stream)
        assert (error.code, len(server.requests)) == (code, 1)
        assert PROVIDER_TEXT not in "".join(traceback.format_exception(error))
    await text(model, stream)
    written = caplog.text + "".join(capfd.readouterr())
    for private in (PROVIDER_TEXT, REASONING, KEY, QUESTION.text):
        assert private not in written


async def test_groq_falls_back_to_another_vendor_with_its_own_key(server, vendor):
    server.script(fail(498))
    settings = {"key": KEY, "groq_key": "groq-key", "groq_url": server.url}
    async with aclosing(configured(model=f"groq/a,{vendor}/b", **settings)) as model:
        assert (await events(model))[-1].model == f"{vendor}/b"
    assert [h["authorization"] for h in server.headers] == ["Bearer groq-key", f"Bearer {KEY}"]


async def test_a_stall_is_a_timeout(server, vendor):
    server.script(stall())
    async with aclosing(configured(model=f"{vendor}/first", key=KEY, timeout=1)) as model:
        assert (await failure(model)).code == "model_timeout"
    assert await asyncio.to_thread(server.closed_early.wait, 10)


async def test_leaving_early_closes_upstream(server, model):
    server.script(say("Half a", Pause()))
    async with aclosing(model.complete(request(tools=[]))) as reply:
        assert await anext(reply) == Text("Half a")
    assert await asyncio.to_thread(server.closed_early.wait, 5)


def test_a_name_that_litellm_cannot_place_is_refused_at_the_start():
    with pytest.raises(ValueError, match="DOORWARD_MODEL names nobody/first, whose provider"):
        configured(model="nobody/first")


@pytest.mark.parametrize(
    ("vendor", "provider"), [("deepseek", DeepSeek), ("openrouter", OpenRouter)]
)
async def test_reasoning_goes_back_through_litellm(server, monkeypatch, stream, vendor, provider):
    monkeypatch.setenv(f"{vendor.upper()}_API_BASE", f"{server.url}/v1")
    server.default = strict = provider(call("find"))
    async with aclosing(configured(model=f"{vendor}/first", key=KEY)) as model:
        found = (await events(model, stream))[0]
        reply = AssistantMessage("", tool_calls=(found,))
        await events(model, stream, [QUESTION, reply, ToolResultMessage("[]", call_id=found.id)])
    assert (strict.refusals, "Private" in str(server.requests[-1])) == ([], True)


async def test_a_short_retry_after_and_a_refused_setting_are_overcome(server, model):
    refusal = fail(400, message="Unsupported parameter: 'seed'")
    server.script(fail(429, headers={"retry-after": "0"}), refusal)
    request = ModelRequest(messages=[QUESTION], settings=ModelSettings(seed=1))
    assert [event async for event in model.complete(request)][-1].unsent == ("seed",)
