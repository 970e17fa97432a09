"""The audio route."""

import pytest

from tests.support.agents import LIMITS, edit, one_database
from tests.support.scripted import PROVIDER_TEXT, call, say
from tests.support.speech import VOICE
from tests.support.world import events

pytestmark = one_database
SSN = "219-09-9999"


async def speak(world, user="agent", audio=b"RIFF", kind="audio/webm;codecs=opus", **query):
    options = {"content": audio, "headers": {"Content-Type": kind}, "params": query}
    return await world.request(user, "POST", "/api/v1/chatbot/audio", **options)


@pytest.fixture
def new_listener(new_world, speech):
    return lambda policy=VOICE, **env: new_world(
        policy=policy, env={"DOORWARD_VOICE_URL": f"{speech.url}/v1", **env}
    )


async def test_no_audio_leaves_until_policy_grants_voice(new_listener, speech):
    shipped, granted = await new_listener(None), await new_listener()
    basic = await new_listener(VOICE | {LIMITS: edit(", voice]", "]")})
    for world, user in ((shipped, "owner"), (granted, "vendor"), (basic, "agent")):
        assert (await speak(world, user)).status_code == 403
    assert [record["outcome"] for record in await shipped.audit("voice.%")] == ["denied"]
    assert (await speak(granted, kind="text/plain")).status_code == 422
    assert (await speak(granted, audio=b"")).status_code == 422
    assert speech.received == []


async def test_plain_bytes_have_the_format_that_the_query_names(new_listener, speech):
    world = await new_listener()
    speech.answer = 200, {"text": "Hello"}
    for query in ({}, {"format": "mp4"}):
        assert (await speak(world, kind="application/octet-stream", **query)).status_code == 200
    assert [sent[3] for sent in speech.received] == ["speech.wav", "speech.m4a"]


async def test_speech_takes_the_same_turn_with_its_limits_and_records(new_listener, speech):
    world = await new_listener(VOICE | {LIMITS: edit("per_minute: 30", "per_minute: 3")})
    speech.answer = 200, {"text": f" Mark Oak Ave hot. His SSN is {SSN}."}
    change = call("update_lead_status", property_id="45 Oak Ave", status="hot_lead")
    world.model.script(call("get_all_personnel"), change, say("Shall I?"))
    asked = (await speak(world)).json()
    assert asked["transcript"] == "Mark Oak Ave hot. His SSN is ***-**-9999."
    assert [c["outcome"] for c in asked["calls"]] == ["denied", "pending"]
    sent = "/v1/audio/transcriptions", None, "whisper-large-v3-turbo", "speech.webm", b"RIFF"
    assert speech.received == [sent]  # With no key: Groq's goes to Groq alone.

    speech.answer = 200, {"text": "Yes."}
    first, *_, last = events(
        await speak(world, conversation_id=asked["conversation_id"], stream=True)
    )
    assert first == ("transcript", {"transcript": "Yes."})
    assert [c["reason"] for c in last[1]["calls"]] == ["confirmed"]
    assert (await world.send("agent", "Hello")).status_code == 200
    assert ((await speak(world)).status_code, len(speech.received)) == (429, 2)

    actions = [
        r["action"] for r in await world.audit() if r["action"].startswith(("voice", "chatbot"))
    ]
    assert actions[:4] == ["voice.transcribe", "chatbot.query"] * 2
    kept = [await world.audit(), await world.sql("select * from doorward_messages"), world.sent()]
    assert SSN not in str(kept)
    usage = (await world.request("owner", "GET", "/api/v1/console/usage")).json()["items"]
    assert {item["feature"]: item["calls"] for item in usage}["voice"] == 2


async def test_groq_is_the_default_and_each_failure_is_named(new_listener, speech):
    world = await new_listener(DOORWARD_VOICE_URL="", GROQ_BASE_URL=speech.url)
    error = {"error": {"message": PROVIDER_TEXT}}
    for speech.answer, status, words in (
        ((400, error), 422, "could not read this recording"),
        ((401, error), 502, "refused the gateway's key"),
        ((429, error), 503, "down or busy"),
        ((200, error), 502, "had no transcript"),
        ((200, ["text"]), 502, "had no transcript"),
        ((200, {"text": "a\0"}), 502, "had no transcript"),
        ((200, {"text": " ."}), 422, "No speech"),
        ((200, {"text": "word " * 200_001}), 413, "over 1000000 characters"),
    ):
        response = await speak(world)
        assert (response.status_code, words in response.text) == (status, True), speech.answer
        assert PROVIDER_TEXT not in response.text
    assert speech.received[0][:2] == ("/openai/v1/audio/transcriptions", "Bearer key")
    unset = await new_listener(DOORWARD_VOICE_URL="", GROQ_API_KEY="")
    assert "DOORWARD_VOICE_URL" in (await speak(unset)).text
