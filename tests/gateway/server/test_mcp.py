"""The real `mcp` client against a running gateway, and plain HTTP for what it would never send."""

import asyncio
import json
from contextlib import asynccontextmanager
from datetime import timedelta
from pathlib import Path

import httpx2
import pytest
from click.testing import CliRunner
from mcp import Client, MCPError, types
from mcp.client.streamable_http import streamable_http_client

from doorward.gateway.cli.token import token
from tests.support.issuer import issuing
from tests.support.office import ACCOUNT, FOLDER, SSNS
from tests.support.world import SECRETS, copy_policy

pytestmark = pytest.mark.parametrize("backend", ["sqlite"], indirect=True)
NOTE = {"folder_id": "ann taxes", "text": "Call back"}
YES = {"action": "accept", "content": {"confirm": True}}


def bearer(office, user):
    return {"Authorization": f"Bearer {office.gateway.tokens.issue(user, timedelta(1), mcp=True)}"}


@asynccontextmanager
async def connected(office, user, headers=None, **options):
    headers = headers or bearer(office, user)
    async with (
        httpx2.AsyncClient(headers=headers, verify=False, trust_env=False) as http,
        Client(streamable_http_client(f"{office.url}/mcp", http_client=http), **options) as client,
    ):
        yield client


def answering(answer, asked=None):
    async def elicit(_context, form):
        if asked is not None:
            asked.append(form.message)
        return types.ElicitResult(**answer)

    return elicit


async def post(office, user, body, **headers):
    """As an older client, which needs no more headers than these."""
    headers = bearer(office, user) | {"Accept": "application/json"} | headers
    return await office.http.post("/mcp", content=body, headers=headers)


async def add_note(office, user, arguments=NOTE, state=None, answer=None):
    """One round of a call, by a client that can ask its user."""
    meta = {
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {"elicitation": {}},
    }
    params = {"name": "add_note", "arguments": arguments, "_meta": meta}
    params |= {"requestState": state} if state else {}
    params |= {"inputResponses": {"confirm": answer}} if answer else {}
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
    headers = {"Mcp-Protocol-Version": "2026-07-28", "Mcp-Method": "tools/call"}
    return (await post(office, user, body, **headers, **{"Mcp-Name": "add_note"})).json()["result"]


async def added(office):
    return len(await office.sql("select id from notes where text like 'Call%'"))


async def waiting(office):
    return (await office.request("ann", "GET", "/api/v1/actions")).json()["pending_actions"]


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_each_user_has_their_own_tools_and_masked_results(office, mode):
    async with connected(office, "ann", mode=mode) as ann, connected(office, "eve") as eve:
        tools = {tool.name: tool.annotations for tool in (await ann.list_tools()).tools}
        assert {tool.name for tool in (await eve.list_tools()).tools} == {*tools, "total_budget"}
        assert "total_budget" not in tools
        hints = [tools[name] for name in ("list_notes", "add_note", "close_note")]
        hints = [(hint.read_only_hint, hint.destructive_hint) for hint in hints]
        assert hints == [(True, False), (False, False), (False, True)]

        notes = await ann.call_tool("list_notes")
        assert [note["id"] for note in notes.structured_content["items"]] == [1]
        assert json.loads(notes.content[0].text) == notes.structured_content
        people = await eve.call_tool("list_people", {"sensitive": True})
        assert people.structured_content["items"][0]["ssn"] == "***-**-4399"
        seen = notes.model_dump_json() + people.model_dump_json()
        assert not any(secret in seen for secret in (ACCOUNT, *SSNS.values()))
        assert SSNS["ann"] in str(await office.read("eve", "list_people", sensitive=True))

        for name, arguments, code in [
            ("total_budget", {}, "not_granted"),
            ("List_Notes", {}, "not_granted"),
            ("list_notes ", {}, "not_granted"),
            ("list_people", {"sensitive": True}, "forbidden"),
            ("close_note", {"note_id": 2}, "not_found"),
        ]:
            denied = await ann.call_tool(name, arguments)
            assert (denied.is_error, denied.structured_content["error"]["code"]) == (True, code)
            record = (await office.audit("tool.call"))[-1]
            assert (record["tool"], record["reason"], record["channel"]) == (name, code, "mcp")


async def test_only_the_users_yes_to_the_preview_saves_a_write(office):
    ticks = ({"confirm": False}, {"confirm": "true"}, {"confirm": 1}, {})
    others = [{"action": "accept", "content": content} for content in ticks]
    for answer in ({"action": "decline"}, YES | {"action": "cancel"}, *others):
        async with connected(office, "ann", elicitation_callback=answering(answer)) as ann:
            result = await ann.call_tool("add_note", NOTE)
        assert result.structured_content["outcome"] == "cancelled", answer
    assert (await added(office), await waiting(office)) == (0, [])

    asked = []
    async with connected(office, "ann", elicitation_callback=answering(YES, asked)) as ann:
        result = await ann.call_tool("add_note", NOTE)
    assert "- Folder: ann taxes\n- Text: Call back" in asked[0]
    assert (result.structured_content["summary"], await added(office)) == ("Added: Call back", 1)
    record = (await office.audit("tool.call"))[-1]
    assert (record["reason"], record["channel"]) == ("confirmed", "mcp")


async def test_state_from_the_client_only_points_at_a_proposal_that_runs_once(office):
    question = await add_note(office, "ann")
    state, [pending] = question["requestState"], await waiting(office)
    assert pending["id"] not in str(question)
    assert pending["ref"] not in str(question)
    for user, arguments, sent in [
        ("eve", NOTE, state),
        ("ann", NOTE | {"text": "Call another"}, state),
        ("ann", NOTE, pending["id"]),
        ("ann", NOTE, "é"),
    ]:
        refused = await add_note(office, user, arguments, sent, YES)
        assert refused["structuredContent"]["error"]["code"] == "not_found"
    unasked = await add_note(office, "ann", answer=YES)
    assert unasked["resultType"] == "input_required"
    assert (await add_note(office, "ann", state=unasked["requestState"]))["isError"]
    assert await added(office) == 0

    results = await asyncio.gather(*(add_note(office, "ann", NOTE, state, YES) for _ in range(3)))
    assert {result["structuredContent"]["summary"] for result in results} == {"Added: Call back"}
    assert await added(office) == 1


async def test_where_the_host_cannot_ask_a_write_waits_for_the_chat_page(office):
    older = {"mode": "legacy", "elicitation_callback": answering(YES)}
    for before, options in enumerate([{}, older]):
        async with connected(office, "ann", **options) as ann:
            result = await ann.call_tool("add_note", NOTE)
        [pending] = await waiting(office)
        assert result.structured_content["outcome"] == "pending"
        assert not any(pending[key] in result.model_dump_json() for key in ("id", "ref"))

        for path in (f"actions/{pending['id']}/confirm", "chatbot/message", "tools/list_notes"):
            response = await office.http.post(f"/api/v1/{path}", headers=bearer(office, "ann"))
            assert response.status_code == 401
        assert await added(office) == before
        assert (await office.settle("ann", pending)).status_code == 200
        assert await added(office) == before + 1


async def test_a_401_points_to_the_metadata_which_names_the_issuer(new_office):
    async with issuing() as issuer:
        base = "https://gate.example"
        office = await new_office(
            policy=issuer.policy(mcp_audience=f"{base}/mcp"),
            env={"DOORWARD_PUBLIC_URL": f"{base}/"},
        )
        path = "/.well-known/oauth-protected-resource/mcp"
        for headers in ({}, office.headers("ann")):
            response = await office.http.post("/mcp", headers=headers)
            assert response.status_code == 401
            assert response.headers["www-authenticate"].endswith(f'metadata="{base}{path}"')
        document = (await office.http.get(path)).json()
        assert document["authorization_servers"] == [issuer.url]

        with pytest.RaisesGroup(
            pytest.RaisesExc(MCPError, match="needs an MCP token"), flatten_subgroups=True
        ):
            async with connected(office, "ann", office.headers("ann")):
                pass
        headers = {"Authorization": f"Bearer {issuer.mint('bob', aud=document['resource'])}"}
        async with connected(office, "bob", headers) as bob:
            assert (await bob.call_tool("list_notes")).structured_content["items"][0]["id"] == 2


async def test_calls_count_toward_the_rate_limit(new_office):
    limits = "default: {messages_per_minute: 1, messages_per_day: 1, calls_per_minute: 4}"
    office = await new_office(policy={"policies/limits.yaml": limits})
    async with connected(office, "ann") as ann:
        with pytest.raises(MCPError, match="4 calls per minute") as refused:
            for _ in range(5):
                await ann.call_tool("list_notes")
    assert refused.value.code == 429
    assert "retry-after" in (await post(office, "ann", "{}")).headers


async def test_a_malformed_call_is_refused_with_its_cause_and_recorded(office, caplog):
    call = '{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"close_note",%s}}'
    for arguments, cause in {
        '"arguments":{"note_id":2,"note_id":1}': "appears twice",
        '"arguments":{},"arguments":{"note_id":1}': "appears twice",
        '"arguments":{"note_id":NaN}': "NaN",
        '"arguments":{"note_id":"\\ud800"}': "lone surrogate",
        '"arguments":{"note_id":9223372036854775808}': "64 bits",
    }.items():
        response = await post(office, "ann", call % arguments)
        assert (response.status_code, cause in response.json()["error"]["message"]) == (400, True)
    assert [r["reason"] for r in await office.audit("tool.call")] == ["invalid_arguments"] * 5

    other = call % '"arguments":{"note_id":2}'
    response = await post(office, "ann", other, **{"Content-Type": "Application/JSON"})
    assert response.json()["result"]["structuredContent"]["error"]["code"] == "not_found"
    assert "error" in (await post(office, "ann", call % f'"arguments":"{SSNS["ann"]}"')).json()
    assert SSNS["ann"] not in caplog.text
    statuses = [
        (await post(office, "ann", f"[{other}]")).status_code,
        (await post(office, "ann", other, Origin="https://page.example")).status_code,
        (await post(office, "ann", other + " " * 2**20)).status_code,
        (await office.http.get("/mcp", headers=bearer(office, "ann"))).status_code,
    ]
    assert statuses == [400, 403, 413, 405]
    assert await waiting(office) == []


async def test_the_manuals_token_command_and_its_rule_against_writes(new_office, tmp_path):
    manual = (Path(__file__).parents[3] / "docs/guides/mcp.md").read_text()
    rule = manual.partition("```polar")[2].partition("```")[0]
    office = await new_office(policy={"policies.polar": lambda rules: rules + rule})
    env = SECRETS | {
        "DOORWARD_DATABASE_URL": office.database_url,
        "DOORWARD_PACK": "tests.support.office:pack",
        "DOORWARD_POLICY_DIR": str(copy_policy(tmp_path, own=FOLDER)),
    }
    printed = await asyncio.to_thread(CliRunner(env=env).invoke, token, ["ann", "--mcp"])
    async with connected(
        office, "ann", {"Authorization": f"Bearer {printed.stdout.strip()}"}
    ) as ann:
        result = await ann.call_tool("add_note", NOTE)
    assert result.structured_content["error"]["code"] == "forbidden"
    assert (await office.call("ann", "add_note", **NOTE)).status_code == 202
