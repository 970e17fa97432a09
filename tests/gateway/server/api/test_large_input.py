"""A body of countless small values is refused before they are built."""

import json
import re
import weakref
from functools import partial

import pytest
from pydantic import BaseModel

from doorward.gateway.gate.proposals import store
from doorward.gateway.infra.errors import Reason, Refusal
from doorward.gateway.infra.strict_json import (
    MAX_CONTAINERS,
    MAX_KEYS,
    MAX_VALUES,
    parse_json,
    parse_object,
    validate,
)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize(("item", "most"), [([], MAX_CONTAINERS - 2), (0, MAX_VALUES - 1)])
def test_values_are_counted_before_any_is_built(monkeypatch, item, most, encoding):
    assert len(parse_object(json.dumps({"a": [item] * most}).encode(encoding))["a"]) == most
    monkeypatch.delattr(json.JSONDecoder, "decode")
    with pytest.raises(Refusal, match="over the limit of") as refused:
        parse_object(json.dumps({"a": [item] * (most + 1)}).encode(encoding))
    assert refused.value.reason is Reason.TOO_LARGE


def test_an_object_of_countless_keys_is_refused_in_a_request_alone():
    text = json.dumps(dict.fromkeys(range(MAX_KEYS + 1)))
    assert len(parse_json(text)) == MAX_KEYS + 1
    with pytest.raises(Refusal, match="keys in one object"):
        parse_object(text)


def test_brackets_and_commas_inside_a_text_are_no_values():
    body = {"a": '[{,"\\' * MAX_VALUES}
    assert parse_object(json.dumps(body)) == body


def test_an_answer_may_hold_more_than_a_request():
    assert len(parse_json(json.dumps([[1, 2]] * 40_000))) == 40_000
    with pytest.raises(Refusal, match="50,000 objects and lists"):
        parse_json(json.dumps([{}] * 50_000))
    with pytest.raises(Refusal, match="200,000 values"):
        parse_json(json.dumps([0] * 200_001))


def test_countless_faults_are_summed_up():
    class Numbers(BaseModel):
        numbers: list[int]

    with pytest.raises(Refusal, match="Over 1000 values are"):
        validate(Numbers, {"numbers": ["x"] * 1001})


async def test_every_route_refuses_a_body_of_countless_parts(desk):
    headers = {"Authorization": f"Bearer {desk.token('ann')}"}

    async def post(path, parts):
        body = {"messages": [{"role": "user", "content": parts}]}
        return await desk.http.post(path, json=body, headers=headers)

    for path in ("/v1/chat/completions", "/api/v1/chatbot/message", "/api/v1/tools/get_ticket"):
        assert (await post(path, [{}] * 340_000)).status_code == 413


async def test_a_refused_call_does_not_keep_its_input_in_memory(desk):
    class Given(dict):
        pass

    given = Given(ticket_id="one")
    alive = weakref.ref(given)
    caller = await desk.gateway.callers.of_token(desk.token("ann"), "api", None)
    result = await desk.gateway.gate.call(caller, "get_ticket", partial(lambda data: data, given))
    del given
    assert result.reason is Reason.INVALID
    assert alive() is None


async def test_a_typed_command_says_that_it_shows_only_the_start_of_a_huge_result(desk):
    rows = [{"id": number, "team": "a", "text": "word " * 200} for number in range(250)]
    desk.service.answers["GET /tickets"] = {"items": rows}
    response = await desk.request(
        "ann", "POST", "/api/v1/chatbot/message", json={"message": "/list_tickets"}
    )
    *_, last_row, _, note = response.json()["reply"].split("\n")
    assert re.search(r"word \| \d+ \|$", last_row)  # The row is whole: its id comes last.
    assert "its end is left out" in note


async def test_the_list_of_proposals_ends_where_their_previews_grow_too_long(desk, monkeypatch):
    monkeypatch.setattr(store, "_MOST_CHARACTERS_LISTED", 1500)
    made = []
    for letter in "abc":
        response = await desk.call("ann", "close_ticket", ticket_id=1, note=letter * 1000)
        made.append(response.json()["pending_action"]["id"])
    listed = (await desk.request("ann", "GET", "/api/v1/actions")).json()["pending_actions"]
    assert [one["id"] for one in listed] == [made[2], made[1]]
