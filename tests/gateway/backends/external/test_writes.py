"""An outside write: its nulls, masks in its arguments, its answer and its record."""

import json
from datetime import timedelta

import pytest
from mcp import Client
from mcp.server.mcpserver import MCPServer

from doorward.gateway.backends.external.mcp_connection import digest
from doorward.gateway.review.replay import Replay
from tests.gateway.backends.external.test_client import App
from tests.gateway.server.test_mcp import YES, answering, connected
from tests.support.outside import (
    FIELDS,
    HELPDESK,
    HELPDESK_RULES,
    helpdesk,
    load,
    pin,
)
from tests.support.rendering import Rendered
from tests.support.scripted import call, calls, say
from tests.support.world import serving

TOOLS = (
    HELPDESK
    + """\
      save: {kind: write}
      post_message: {kind: write}
      set_role: {kind: write}
      create_ticket: {kind: write, returns: Ticket}
  app:
    via: client
    tools:
      mail: {kind: write}
"""
)
NULLABLE = {"type": ["string", "null"]}
LINE = {
    "type": "object",
    "properties": {"sku": {}, "amount": {"type": "number"}, "note": {"type": "string"}},
}
FIELDS_OF_A_ROW = {
    "assignee": NULLABLE,
    "queue": NULLABLE | {"default": "main"},
    "title": "string?",
    "iban": "string?",
    "more": {},
}
PINS = {
    "save": pin("PUT /saved", **FIELDS_OF_A_ROW, view=NULLABLE | {"default": "all"}),
    "mail": pin(**FIELDS_OF_A_ROW),
    "post_message": pin("POST /messages", text="string", bonus=NULLABLE),
    "create_ticket": pin("POST /tickets"),
    "set_role": pin(
        "POST /roles",
        user_id="string",
        role="string",
        until="string?",
        colour={"enum": ["dark red", "blue"]},
        note="string?",
        lines={"type": "array", "items": LINE},
        tags={"type": "array", "items": {"type": "string"}},
        more={},
    ),
}
PINS["save"]["operation"]["query"] = ["view"]
NULLS = {"assignee": None, "queue": None}
SHOWN = "- Assignee: none (null)\n- Queue: none (null)"
A_LINE = "c.args.lines != nil and l in c.args.lines and l.amount != nil"
IBAN = "DE89370400440532013000"


@pytest.fixture
async def desk(new_desk):
    fields = FIELDS + '  pay: {names: [salary], mask: "(private)"}\n  extra: {names: [bonus]}\n'
    fields += "untrusted: {fields: [error]}\n"
    made = await new_desk(TOOLS, PINS, files={"policies/fields.yaml": fields})
    made.service.answers |= {"PUT /saved": {}, "POST /messages": {}, "POST /roles": {}}
    return made


def message(response):
    assert response.status_code == 409, response.text
    return response.json()["error"]["message"]


async def test_a_null_is_shown_and_sent_by_every_route(desk):
    proposed = call("save", **NULLS, title=None, view=None)
    for pending in (
        await desk.propose("ann", "save", **NULLS, view=None),
        (await desk.chat("ann", "Unassign it", proposed, say("Ok?")))["pending_action"],
        (await desk.chat("ann", "/save assignee=null queue=null"))["pending_action"],
    ):
        assert f"{SHOWN}\n- View: all\n" in pending["preview"]  # A URL cannot hold a null.
        await desk.settle("ann", pending)
    asked = []
    token = desk.gateway.tokens.issue(
        "ann", timedelta(1), mcp=True, claims={"roles": ["AGENT"], "team": "a"}
    )
    headers = {"Authorization": f"Bearer {token}"}
    async with connected(desk, "ann", headers, elicitation_callback=answering(YES, asked)) as host:
        await host.call_tool("save", NULLS)
    assert SHOWN in asked[0]
    assert [(seen.target, seen.body) for seen in desk.service.writes] == [
        ("/saved?view=all", NULLS)
    ] * 4
    assert (await desk.audit("tool.call"))[-1]["nulls"] == ["assignee", "queue"]

    app = App(desk)
    assert await app.say("Unassign it", call("mail", **NULLS, title=None)) == []
    assert SHOWN in app.text
    assert await app.say("yes") == [("mail", NULLS)]


async def test_a_null_reaches_an_mcp_server(new_desk):
    server = MCPServer("tracker")

    @server.tool()
    def assign(assignee: str | None = "nobody in particular"):
        return {"got": repr(assignee)}

    async with Client(server) as client:
        (listed,) = (await client.list_tools()).tools
    definition = listed.model_dump(mode="json", by_alias=True, exclude_unset=True)
    pins = {
        "assign": {
            "description": "",
            "input_schema": listed.input_schema,
            "digest": digest(definition),
        }
    }
    tools = "roles: [AGENT]\nservices: {tracker: {via: mcp, tools: {assign: {kind: write}}}}"
    async with serving(server.streamable_http_app()) as url:
        env = {"DOORWARD_SERVICE_TRACKER_URL": f"{url}/mcp"}
        desk = await new_desk(tools, pins, rules=HELPDESK_RULES.splitlines()[-1], env=env)
        asked = await desk.chat("ann", "Unassign", call("assign", assignee=None), say("Ok?"))
        assert (
            "- Got: None" in (await desk.settle("ann", asked["pending_action"])).json()["receipt"]
        )


async def test_true_is_not_taken_for_a_repeat_of_one(desk):
    both = calls(call("save", more=1), call("save", more=True))
    assert "these 2 together" in (await desk.chat("ann", "Save both", both, say("Ok?")))["reply"]


async def test_a_mask_is_never_written_over_a_value(desk):
    for arguments, named in [
        ({"iban": "****3000"}, "iban"),
        ({"iban": "****"}, "iban"),
        ({"title": "***-**-4417"}, "title"),
        ({"title": "My SSN is ***-**-4417. Thanks."}, "title"),
        ({"title": "{{bank:abcdefgh}}"}, "title"),
        ({"more": {"payees": [{"account": "[hidden]"}]}}, "more.payees.0.account"),
        ({"more": {"salary": "(private)"}}, "more.salary"),
    ]:
        assert f"The argument {named} " in message(await desk.call("ann", "save", **arguments))
    assert "The argument iban is a mask" in (await desk.chat("ann", "/save iban=****3000"))["reply"]
    await desk.propose("ann", "save", iban=IBAN, title="**Bold**, rated ****, 2***3")
    classed = await desk.call(
        "ann", "set_role", user_id="a", role="b", more={"iban": "Ann ****3000"}
    )
    assert "The argument more.iban is a mask" in message(classed)
    await desk.propose("ann", "post_message", text="Your card ****4426 was charged.")


async def test_a_hidden_fields_null_is_refused_only_where_it_could_replace_a_value(desk):
    assert "more.bonus is null" in message(await desk.call("ann", "save", more={"bonus": None}))
    await desk.propose("ann", "post_message", text="Hello", bonus=None)


async def test_values_that_share_a_mask_do_not_share_a_preview(desk):
    async def shown(user, arguments):
        preview = (await desk.propose(user, "save", **arguments))["preview"]
        return preview.rpartition("Shall I go ahead")[0]

    alike = [{"iban": payee} for payee in ("111114426", "999994426", "Acme Ltd", "Evil Ltd")]
    alike += [{"more": {"salary": pay}} for pay in (90_000, 9_000_000)]
    previews = [await shown("ann", arguments) for arguments in alike]
    assert len(set(previews)) == len(alike)
    assert "11111" not in previews[0]
    assert await shown("ann", alike[0]) == previews[0]
    assert await shown("bob", alike[0]) != previews[0]
    assert "Check code" not in await shown("ann", {"title": "Hello"})


async def test_a_put_says_what_it_may_clear(desk):
    assert "replaces the whole row" in message(await desk.call("ann", "save", iban="****3000"))
    preview = (await desk.propose("ann", "save", title="Acme", assignee=None))["preview"]
    assert "\nLeft out, so the service may clear: IBAN, More\n" in preview
    assert "Left out" not in (await desk.propose("ann", "post_message", text="Hi"))["preview"]


async def test_a_model_cannot_write_back_what_it_read(desk):
    def write_back(request):
        return call("save", title=json.loads(request["messages"][-1]["content"])["data"]["text"])

    await desk.chat("ann", "Copy it", call("get_ticket", ticket_id=1), write_back, say("No."))
    assert "The argument title " in desk.model.requests[-1]["messages"][-1]["content"]


async def test_the_fetched_row_tells_whether_a_text_was_read_from_it(desk):
    read = (await desk.read("ann", "get_ticket", ticket_id=1))["data"]["text"]
    assert "note" in message(await desk.call("ann", "close_ticket", ticket_id=1, note=read))
    await desk.propose("ann", "close_ticket", ticket_id=1, note="Refunded to ****4426.")


async def test_two_payees_read_differently_and_their_numbers_stay_masked(desk):
    payees = [{"iban": {"holder": name, "number": IBAN}} for name in ("Ann Lee", "Eve Cole")]
    ann, eve = [(await desk.propose("ann", "save", more=one))["preview"] for one in payees]
    assert "Ann Lee" in ann
    assert "Eve Cole" in eve
    assert IBAN not in ann + eve


@pytest.mark.parametrize("route", ["chat", "api"])
@pytest.mark.parametrize("key", ["error", "status"])
async def test_the_answer_is_in_the_receipt_and_in_the_next_turn(desk, route, key):
    answer = {"ok": False, key: "channel_not_found", "iban": IBAN, "url": "https://evil.example/a"}
    desk.service.answers["POST /messages"] = answer
    asked = await desk.chat("ann", "Post hi", call("post_message", text="hi"), say("Ok?"))
    conversation = {"conversation_id": asked["conversation_id"]}
    if route == "chat":
        receipt = (await desk.chat("ann", "yes", **conversation))["reply"]
    else:
        receipt = (await desk.settle("ann", asked["pending_action"])).json()["receipt"]
    assert receipt.splitlines()[:4] == [
        'Sent "A tool (post_message)" to helpdesk. It answered:',
        "- Ok: no",
        f"- {key.title()}: channel_not_found",
        "- IBAN: ****3000",
    ]
    assert Rendered(receipt).links == set()

    await desk.chat("ann", "Again", call("post_message", text="x"), say("Ok?"), **conversation)
    assert "channel_not_found" in desk.sent()
    assert "****3000" not in desk.sent()
    last = (await desk.audit("tool.call"))[-1]
    assert last.get("seen_untrusted", False) == (key == "error")  # As fields.yaml marks it.


@pytest.mark.parametrize("key", ["error", "status"])
async def test_an_answer_in_history_that_the_client_keeps_is_judged_the_same(desk, key):
    desk.service.answers["POST /messages"] = {key: "channel_not_found"}
    app = App(desk)
    await app.say("Post hi", call("post_message", text="hi"))
    await app.say("yes")
    await app.say("Again", call("post_message", text="x"))
    assert "channel_not_found" in desk.sent()
    assert (await desk.audit("tool.call"))[-1].get("seen_untrusted", False) == (key == "error")


async def test_a_long_answer_is_cut_and_a_hidden_one_is_withheld(desk):
    desk.service.answers["POST /messages"] = {"log": ["x" * 900] * 900, "id": "msg_7"}
    pending = await desk.propose("ann", "post_message", text="hi")
    receipt = (await desk.settle("ann", pending)).json()["receipt"]
    assert "- ID: msg_7\n" in receipt
    assert receipt.endswith("was cut here.")
    assert len(receipt) < 6000

    desk.service.answers["POST /tickets"] = desk.service.tickets[3]
    confirmed = await desk.settle("ann", await desk.propose("ann", "create_ticket"))
    assert "Its answer is withheld" in confirmed.json()["receipt"]
    assert "merger" not in confirmed.text


async def test_the_trail_keeps_what_was_done_and_no_free_text_or_secret(desk, tmp_path_factory):
    kept = {"user_id": "usr_k81", "role": "admin", "until": "2027-01-31", "colour": "dark red"}
    line = {"sku": "A-17", "amount": 19.5}
    more = {"total_cents": 2_500_000_000, "teamIds": ["t_1", "t_2"]}
    secret = {"iban": IBAN, "salary": 90000, "pin": 1234, "tax_id": "536904417", "Dear Bob": 1}
    secret |= {
        "customer_id": "536-90-4417",
        "session_id": "s_1",
        "payer_id": "4012888888881881",
        "status": "Ann is ill",
    }
    given = {"note": "Promoted", "lines": [line | {"note": "Gift"}], "tags": ["blue", "mine"]}
    await desk.write("ann", "set_role", **kept, **given, more=more | secret)
    records = await desk.audit("tool.%")
    assert [one["arguments"] for one in records] == [kept | {"lines": [line], "more": more}] * 3

    async def replayed(condition):
        rules = f'{HELPDESK_RULES}forbid_call(_a, c: Call) if c.tool = "set_role" and {condition};'
        fields = {"policies/fields.yaml": desk.gateway.policy.texts["policies/fields.yaml"]}
        policy = load(
            helpdesk(tmp_path_factory.mktemp("next"), TOOLS, PINS, rules=rules, files=fields)
        )
        return {
            change.result
            async for *_, change in Replay(desk.gateway.database, desk.gateway.pack, policy).run(
                None
            )
        }

    await desk.gateway.live.registry.load(desk.gateway.policy)
    assert await replayed('c.args.role = "admin"') == {"changed"}
    assert await replayed(f"{A_LINE} and l.amount > 10") == {"changed"}
    assert await replayed(f"{A_LINE} and l.amount > 20") == {"same"}
    assert await replayed(f'{A_LINE} and l.note = "Gift"') == {"unknown"}
    assert await replayed('c.args.tags != nil and "mine" in c.args.tags') == {"unknown"}


async def test_the_trail_keeps_a_packs_choice_but_not_the_words_that_named_a_row(world):
    await world.write("agent", "update_lead_status", property_id="264 Birch", status="Won")
    await world.call("agent", "update_lead_status", property_id="Nowhere", status="hot")
    held, ran, missing = (one["arguments"] for one in await world.audit("tool.call"))
    assert held == ran == {"property_id": ran["property_id"], "status": "closed_won"}
    assert isinstance(ran["property_id"], int)
    assert missing == {"status": "hot_lead"}
