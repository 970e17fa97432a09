"""A caller with more tools than the budget holds."""

import json

import pytest

from doorward.gateway.chat.compact_json import compact
from doorward.gateway.chat.context_window import tokens
from doorward.gateway.chat.tool_definitions import _compact
from doorward.gateway.chat.tool_offer import MAX_TOOLS
from tests.support.outside import pin
from tests.support.scripted import call, say

pytestmark = pytest.mark.repeats(backend="postgresql")

THINGS = ["parcel", "ticket", "recipe", "vehicle", "survey", "coupon", "webinar", "badge", "exam"]
VERBS = ["count", "archive", "export", "merge", "copy", "share", "audit", "restore", "tag", "print"]
GRANTED = [f"{verb}_{thing}{end}" for thing in THINGS for verb in VERBS for end in ("", "_draft")]


@pytest.fixture
def new_client(new_desk):
    async def make(granted=GRANTED):
        names = [*granted, "open_vault"]
        tools = {name: {"kind": "read"} for name in names}
        tools["copy_coupon_draft"] = {"kind": "no_effect"}
        declared = {"roles": ["AGENT", "MANAGER"], "principal": {"team": "text"}}
        declared["services"] = {"app": {"via": "client", "tools": tools}}
        grants = "".join(f"p, AGENT, {name}\n" for name in granted) + "p, MANAGER, open_vault\n"
        pins = {name: pin(id="string?") for name in names}
        desk = await new_desk(json.dumps(declared), pins, grants=grants, rules="")

        async def ask(*texts, steps=(), **more):
            """The reply, and for each request to the model its tools by name."""
            desk.model.reset()
            desk.model.script(*steps, say("Done."))
            messages = []
            for text in texts:
                messages += [
                    {"role": "user", "content": text},
                    {"role": "assistant", "content": "."},
                ]
            attached = [{"type": "function", "function": {"name": name}} for name in names]
            body = {"messages": messages[:-1], "tools": attached, **more}
            response = await desk.request("ann", "POST", "/v1/chat/completions", json=body)
            offers = [
                {tool["function"]["name"]: tool for tool in request.get("tools", ())}
                for request in desk.model.requests
            ]
            return response.json()["choices"][0]["message"], offers

        ask.desk = desk
        return ask

    return make


async def test_the_likeliest_tools_are_offered_within_the_budget_and_stay_put(new_client):
    ask = await new_client()
    _, (first,) = await ask("Print the badges")
    assert {"print_badge", "copy_coupon_draft"} <= first.keys()
    assert (
        tokens(compact([tool for name, tool in first.items() if name != "copy_coupon_draft"]))
        <= 2500
    )
    assert all(name in compact(first) for name in GRANTED)
    for later in ([], ["and the second one?"], ["Print another badge", "thanks"]):
        _, (offer,) = await ask("Print the badges", *later)
        assert compact(offer) == compact(first)

    _, (moved,) = await ask("Print the badges", "Merge the recipes", "and the second one?")
    assert {"merge_recipe", "print_badge"} <= moved.keys()
    choice = {"type": "function", "function": {"name": "archive_webinar_draft"}}
    _, (chosen,) = await ask(
        "Print the badges", steps=[call("archive_webinar_draft")], tool_choice=choice
    )
    assert list(chosen) == ["archive_webinar_draft"]


async def test_a_search_loads_granted_tools_only_and_what_is_not_offered_still_runs(new_client):
    ask = await new_client()
    queries = ("restore_vehicle_draft", "open_vault the vault")
    searches = [call("find_tools", query=query) for query in queries]
    reply, (before, after, last) = await ask("Hello", steps=[*searches, call("tag_survey_draft")])
    assert list(after) == [*before, "restore_vehicle_draft"]
    assert "vault" not in compact(last) + ask.desk.model.requests[-1]["messages"][-1]["content"]
    assert "tag_survey_draft" not in last
    assert reply["tool_calls"][0]["function"]["name"] == "tag_survey_draft"

    _, offers = await ask("Hello", steps=[call("find_tools", query="parcels")] * 20)
    assert len(offers) == 6 + 3  # The turn's model calls, and the searches that are free.


async def test_the_search_gives_way_to_a_tool_of_its_name(new_client):
    ask = await new_client([*GRANTED, "find_tools"])
    reply, (offer,) = await ask("Hello", steps=[call("find_tools")])
    assert "find_tools_2" in offer
    assert reply["tool_calls"][0]["function"]["name"] == "find_tools"


async def test_no_budget_lets_more_tools_through_than_a_provider_takes(new_client, monkeypatch):
    monkeypatch.setattr("doorward.gateway.chat.tool_offer.cost", lambda tool: 0)
    _, (offer,) = await (await new_client())("Print the badges")
    assert 100 < len(offer) <= MAX_TOOLS
    assert {"find_tools", "print_badge"} <= offer.keys()


async def test_a_stored_conversation_keeps_the_tools_that_it_called(world):
    def offered():
        return {tool["function"]["name"] for tool in world.model.requests[-1]["tools"]}

    answer = await world.chat("owner", "Approve it", call("get_team_performance"), say("No."))
    assert "get_team_performance" in offered()
    await world.chat("owner", "And now?", conversation_id=answer["conversation_id"])
    assert "get_team_performance" in offered()
    await world.chat("owner", "Approve it")
    assert "get_team_performance" not in offered()


def test_a_compact_schema_keeps_all_that_decides_a_call():
    text = {"type": "string", "pattern": "^a", "description": "Its code."}
    choice = {"anyOf": [{"type": "string", "enum": ["a"]}, {"type": "null"}]}
    data = {"default": {"title": "Dr"}, "examples": [{"x-a": None}]}
    properties = {
        "title": {"title": "Title", "anyOf": [text, {"type": "null"}], "default": None},
        "x-ttl": {"title": "Seconds to live", "type": "integer", "minimum": 0, "x-go-name": "T"},
        "choice": choice,
        "data": data,
    }
    assert _compact({"title": "Args", "properties": properties, "required": []}) == {
        "properties": {
            "title": text | {"type": ["string", "null"]},
            "x-ttl": {"description": "Seconds to live", "type": "integer", "minimum": 0},
            "choice": choice,
            "data": data,
        }
    }
