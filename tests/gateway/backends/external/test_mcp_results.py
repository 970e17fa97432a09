"""What the `mcp` SDK's own server sends for crashes, missing rows and lists."""

from types import SimpleNamespace

import pytest
from mcp import Client
from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

from doorward.gateway.backends.external import mcp_results
from doorward.gateway.backends.external.mcp_connection import digest
from doorward.gateway.backends.external.pinning.discovered import from_mcp
from doorward.gateway.backends.external.responses import NoUsableAnswer
from doorward.gateway.policy import PolicyError
from doorward.gateway.policy.catalog.external_tool import Rows
from tests.support.outside import HELPDESK, helpdesk, load
from tests.support.world import serving

TICKETS = [{"id": 1, "team": "a"}, {"id": 2, "team": "a"}, {"id": 3, "team": "b"}]
TOOLS = """
roles: [AGENT]
principal: {team: text}
rows:
  Ticket: {id: integer, team: text}
services:
  tracker:
    via: mcp
    tools:
      list_tickets: {kind: read, returns: Ticket}
      typed_tickets: {kind: read, returns: Ticket}
      search: {kind: read}
      backlog: {kind: read, many: true}
      get_ticket: {kind: read, returns: Ticket}
      find_ticket: {kind: read, returns: Ticket}
      typed_ticket: {kind: read, returns: Ticket, at: result}
"""
RULES = 'allow(actor: Principal, "read", ticket: Ticket) if ticket.team = actor.team;'
LISTS = ("list_tickets", "typed_tickets", "search", "backlog")
LOOKUPS = ("get_ticket", "find_ticket", "typed_ticket")


def first(number: int):
    if number < 0:
        raise RuntimeError("The password is hunter2.")
    return TICKETS[:number]


def typed_first(number: int) -> list[dict]:
    return first(number)


def or_none(number: int):
    return next((ticket for ticket in first(number) if ticket["id"] == number), None)


def typed_or_none(number: int) -> dict[str, int | str] | None:
    return or_none(number)


def or_error(number: int):
    if ticket := or_none(number):
        return ticket
    raise ToolError("Ticket introuvable.")


async def test_crashes_missing_rows_and_lists_of_the_sdks_server_are_told_apart(new_desk):
    server = MCPServer("tracker", log_level="CRITICAL")
    functions = (first, typed_first, first, first, or_error, or_none, typed_or_none)
    for name, function in zip(LISTS + LOOKUPS, functions, strict=True):
        server.add_tool(function, name=name)
    async with serving(server.streamable_http_app()) as url:
        async with Client(f"{url}/mcp") as client:
            listed = (await client.list_tools()).tools
        pins = {
            tool.name: {
                "description": "A tool.",
                "input_schema": tool.input_schema,
                "digest": digest(tool.model_dump(mode="json", by_alias=True, exclude_unset=True)),
            }
            for tool in listed
        }
        env = {"DOORWARD_SERVICE_TRACKER_URL": f"{url}/mcp"}
        desk = await new_desk(TOOLS, pins, rules=RULES, env=env)

        for tool in LISTS:
            for count in (0, 1, 2):
                answer = await desk.read("ann", tool, number=count)
                assert answer == {"data": TICKETS[:count]}, tool
        assert await desk.read("ann", "list_tickets", number=3) == {"data": TICKETS[:2]}

        assert await desk.read("ann", "get_ticket", number=1) == {"data": TICKETS[0]}
        for tool in LOOKUPS:
            for hidden_or_missing in (3, 9):
                response = await desk.call("ann", tool, number=hidden_or_missing)
                assert response.status_code == 404, tool
                assert response.json()["error"]["message"] == "No such row."

        for tool in LISTS + LOOKUPS:
            crashed = await desk.call("ann", tool, number=-1)
            assert (crashed.status_code, crashed.json()["error"]["code"]) == (502, "bad_answer")
            assert "hunter2" not in crashed.text


def tool(name, *required, returns=None, description=""):
    return SimpleNamespace(
        name=name,
        service="tracker",
        writes=False,
        many=None,
        rows=returns and Rows(returns, (), ()),
        pin=SimpleNamespace(input_schema={"required": required}, description=description),
    )


def block(text):
    return {"content": [{"type": "text", "text": text}]}


@pytest.mark.parametrize(
    ("called", "text", "is_list"),
    [
        (tool("getTicketsByTeam", "team", returns="Ticket"), '{"id": 1}', True),
        (tool("get_comments", "ticket_id", returns="Comment"), '{"id": 1}', True),
        (tool("inbox", "limit", returns="Ticket"), '{"id": 1}', True),
        (tool("list_cities"), '{"name": "Oslo"}', True),
        (tool("staff", "n"), '{"name": "Ann"}', True),
        (tool("staff", "n", returns="Staff"), '{"id": 1}', True),
        (tool("crew", "team", description="Return a list of people."), '{"name": "Ann"}', True),
        (tool("crew", "team", description="Get the list price."), '{"name": "Ann"}', False),
        (tool("get_ticket_notes", "ticketId", returns="Ticket"), '{"id": 1}', False),
        (tool("get_user_details", "email", returns="User"), '{"id": 1}', False),
        (tool("get_todo_list", "name", returns="TodoList"), '{"id": 1}', False),
        (tool("lookup", "email", returns="User"), '{"id": 1}', False),
        (tool("get_rates"), '{"USD": 1}', False),
        (tool("search_issues"), '{"total": 0, "items": []}', False),
        (tool("search_docs"), "Nothing matches.", False),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_one_block_is_a_list_only_for_a_tool_that_lists(called, text, is_list):
    assert isinstance(mcp_results.answer(called, block(text)).data, list) == is_list


@pytest.mark.parametrize(
    ("text", "of_a_lookup", "of_a_list"),
    [
        ("Error executing tool a: Error executing tool b", 502, 502),
        ("Error executing tool a: division by zero", 502, 502),
        ("connect ECONNREFUSED 127.0.0.1:5432", 502, 502),
        ("Cannot read properties of undefined (reading 'id')", 502, 502),
        ("Error executing tool a: 1 validation error for aArguments", 422, 422),
        ("Error executing tool a: Give a later date.", 404, 422),
        ("Error executing tool a: 'dict' object has no attribute 'team'", 502, 502),
        ("Error executing tool a: database unavailable", 502, 502),
        ("rows.map is not a function", 502, 502),
        ("Request failed with status code 503", 502, 502),
        ("Ticket 503 not found", 404, 404),
        ("Project 9 not found", 404, 404),
        ("MCP error -32602: Tool a not found", 422, 422),
        ("Kein Ticket", 404, 422),
    ],
)
def test_an_error_of_any_server_is_read_by_its_words(text, of_a_lookup, of_a_list):
    def meaning(name):
        error = mcp_results.failure(tool(name, returns="Ticket"), block(text))
        return error.reason.status

    assert meaning("get_ticket") == of_a_lookup
    assert meaning("list_tickets") == of_a_list


def test_a_wrong_name_in_a_query_is_no_missing_row():
    called = tool("execute_query")
    called.pin.input_schema["properties"] = {"sql": {}}
    error = mcp_results.failure(called, block('Referenced column "nope" not found'))
    assert error.reason.status == 422


def test_rows_are_found_in_json_text_that_the_sdk_wrapped():
    called = tool("search")
    called.rows = Rows("Ticket", ("items",), ())
    result = {"structuredContent": {"result": '{"items": [{"id": 1}]}'}}
    assert mcp_results.answer(called, result).data == {"items": [{"id": 1}]}


def test_a_tool_that_runs_only_as_a_task_is_skipped_with_its_reason():
    task = {"name": "study", "inputSchema": {}, "execution": {"taskSupport": "required"}}
    assert "only as an MCP task" in from_mcp([task]).skipped["study"]


def test_a_result_of_countless_blocks_is_no_answer():
    with pytest.raises(NoUsableAnswer, match="over 10000 blocks"):
        mcp_results.answer(tool("search"), {"content": block("1")["content"] * 10_001})


def test_only_an_mcp_tool_may_say_that_it_gives_many(tmp_path):
    tools = HELPDESK.replace("returns: Ticket}", "returns: Ticket, many: true}")
    with pytest.raises(PolicyError, match="only an MCP tool has `many`"):
        load(helpdesk(tmp_path, tools))
