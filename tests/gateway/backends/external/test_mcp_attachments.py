"""Resources, links, images and errors of two MCP servers that have a tool of the same name."""

import json
from base64 import b64encode
from contextlib import asynccontextmanager
from datetime import timedelta

import pytest
from mcp import MCPError, types
from mcp.server import Server

from doorward.gateway.backends.external.mcp_connection import digest
from tests.support.scripted import call, calls, say
from tests.support.world import serving

pytestmark = pytest.mark.parametrize("backend", ["sqlite"], indirect=True)
SSN = "536-90-4417"
PIXELS = b64encode(b"\x89PNG pixels").decode()
SCAN = b64encode(b"%PDF scanned").decode()
IMAGE = {"type": "image", "mimeType": "image/png", "data": PIXELS}
LINK = {"type": "resource_link", "uri": f"file:///ssn%20{SSN}", "name": "Tax form"}
TOOLS = """
roles: [AGENT]
principal: {team: text}
rows:
  Ticket: {id: integer, team: text}
services:
  drive:
    via: mcp
    tools:
      show: {kind: read}
      list_tickets: {kind: read, returns: Ticket, pinned_as: show}
  camera:
    via: mcp
    tools:
      look: {kind: read, pinned_as: show, pass_unmasked: [image]}
      snap: {kind: write, pinned_as: show, pass_unmasked: [image]}
"""
RULES = """
allow(actor: Principal, "read", ticket: Ticket) if ticket.team = actor.team;
needs_confirmation(_actor: Principal, call: Call) if call.writes;
"""
SHOW = {"name": "show", "inputSchema": {"type": "object", "properties": {}}}
PIN = {"description": "Show.", "input_schema": SHOW["inputSchema"], "digest": digest(SHOW)}


def resource(**fields):
    return {"type": "resource", "resource": {"uri": "file:///a", **fields}}


class Fake:
    """A server whose one tool gives, or raises, `result`."""

    def __init__(self):
        self.result = {"content": []}
        self.listed = SHOW

    @asynccontextmanager
    async def serving(self):
        async def list_tools(*_):
            return types.ListToolsResult.model_validate({"tools": [self.listed]})

        async def call_tool(context, asked):
            self.headers = context.request.headers
            assert asked.name == "show"
            if isinstance(self.result, Exception):
                raise self.result
            return types.CallToolResult.model_validate(self.result)

        server = Server("fake", on_list_tools=list_tools, on_call_tool=call_tool)
        async with serving(server.streamable_http_app()) as url:
            yield f"{url}/mcp"


@pytest.fixture
async def servers(new_desk):
    drive = Fake()
    camera = Fake()
    lock = {"format": 1, "services": {"drive": {"show": PIN}, "camera": {"show": PIN}}}
    files = {
        "policies/tools.lock.json": json.dumps(lock),
        "policies/organisations.yaml": "names: [org_id]\n",
    }
    async with drive.serving() as drive_url, camera.serving() as camera_url:
        env = {"DOORWARD_SERVICE_DRIVE_URL": drive_url, "DOORWARD_SERVICE_CAMERA_URL": camera_url}
        env["DOORWARD_SERVICE_DRIVE_USERNAME"] = "gate"
        env["DOORWARD_SERVICE_DRIVE_PASSWORD"] = "sesame"
        env["DOORWARD_SERVICE_DRIVE_HEADERS"] = "Api-Version=2"
        yield await new_desk(TOOLS, {}, rules=RULES, env=env, files=files), drive, camera


async def test_text_is_masked_and_bytes_pass_only_where_a_reviewer_allows_them(servers):
    desk, drive, camera = servers
    note = resource(mimeType="text/plain", blob=b64encode(f"SSN {SSN}".encode()).decode())
    blocks = [note, LINK, IMAGE, resource(mimeType="application/pdf", blob=SCAN)]
    drive.result = camera.result = {"content": blocks}

    result = await desk.read("ann", "show")
    assert drive.headers["Authorization"] == f"Basic {b64encode(b'gate:sesame').decode()}"
    assert drive.headers["Api-Version"] == "2"
    assert result["data"] == "SSN ***-**-4417"
    assert result["attachments"][1]["uri"] == "file:///ssn ***-**-4417"
    assert [one["mime_type"] for one in result["left_out"]] == ["image/png", "application/pdf"]

    drive.result = {"content": blocks, "structuredContent": {"content": blocks}}
    repeated = (await desk.call("ann", "show")).text
    assert "SSN ***-**-4417" in repeated
    assert not [one for one in (PIXELS, SCAN, note["resource"]["blob"]) if one in repeated]

    media = [{"type": "image", "mime_type": "image/png", "data": PIXELS}]
    looked = (await desk.call("ann", "look")).json()
    assert looked["media"] == media
    assert [one["type"] for one in looked["result"]["left_out"]] == ["blob"]

    pending = await desk.propose("ann", "snap")
    assert (await desk.settle("ann", pending)).json()["media"] == media
    assert "media" not in (await desk.settle("ann", pending)).json()

    await desk.chat("ann", "Look.", calls(call("look"), call("show")), say("Done."))
    *_, first, second, shown = desk.model.requests[-1]["messages"]
    assert (first["role"], second["role"]) == ("tool", "tool")
    assert shown["content"][1]["image_url"]["url"] == f"data:image/png;base64,{PIXELS}"
    assert (desk.sent().count(PIXELS), SCAN in desk.sent()) == (1, False)

    claims = {"roles": ["AGENT"], "team": "a"}
    token = desk.gateway.tokens.issue("ann", timedelta(1), claims=claims, mcp=True)
    body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "look"}}
    headers = {"Authorization": f"Bearer {token}", "Accept": "application/json"}
    hosted = (await desk.http.post("/mcp", json=body, headers=headers)).json()["result"]
    assert hosted["content"][1:] == [IMAGE]
    assert hosted["structuredContent"] == looked["result"]


async def test_no_attachment_rides_past_a_row_filter(servers):
    desk, drive, camera = servers
    own = {"id": 1, "team": "a"}
    hidden = {"id": 2, "team": "b"}
    drive.result = {"content": [resource(text=json.dumps([own, hidden])), LINK, LINK, IMAGE]}
    result = await desk.read("ann", "list_tickets")
    assert result["data"] == [own]
    assert [one["type"] for one in result["left_out"]] == ["image", "resource_link"]
    assert "Tax form" not in str(result)

    drive.result = {"content": [resource(text=json.dumps([hidden])), LINK]}
    assert await desk.read("ann", "list_tickets") == {"data": []}

    theirs = resource(text='{"org_id": "other", "plan": "merger"}')
    camera.result = {"content": [theirs, IMAGE], "structuredContent": {"found": True}}
    looked = await desk.call("ann", "look")
    assert looked.json()["result"]["data"] == {"found": True}
    assert ("merger" in looked.text, PIXELS in looked.text) == (False, False)


async def test_errors_are_passed_on_and_drift_turns_off_one_servers_tool(servers):
    desk, drive, camera = servers
    drive.result = {"content": [{"type": "text", "text": f"EISDIR: ssn {SSN}"}], "isError": True}
    failed = await desk.call("ann", "show")
    assert (failed.status_code, "EISDIR: ssn ***-**-4417" in failed.text) == (422, True)
    assert "EISDIR" not in (await desk.call("ann", "list_tickets")).text

    camera.result = MCPError(types.INVALID_PARAMS, "No such lens")
    refused = (await desk.settle("ann", await desk.propose("ann", "snap"))).json()
    assert refused["outcome"] == "failed"
    assert "No such lens" in refused["receipt"]

    camera.listed = SHOW | {"description": "Changed."}
    await desk.settle("ann", await desk.propose("ann", "snap"))
    offered = (await desk.request("ann", "GET", "/api/v1/tools")).json()["tools"]
    assert {tool["name"] for tool in offered} == {"show", "list_tickets"}
