"""The routes accept what the OpenAPI document allows, and it allows what they accept."""

from typing import Annotated

import pytest
from jsonschema_rs import Draft202012Validator
from pydantic import Field

from doorward.gateway.gate.tool_schemas import input_schema
from doorward.tools import Arguments, Result, tool
from doorward.tools.lynkedup.arguments import Day, Period


async def validator(world, path):
    spec = (await world.http.get("/openapi.json")).json()
    schema = spec["paths"][path]["post"]["requestBody"]["content"]["application/json"]["schema"]
    return Draft202012Validator(schema | {"components": spec["components"]})


async def test_a_405_lists_every_method_of_its_path(office):
    for path, allowed in [
        ("/api/v1/conversations/1", "DELETE, GET"),
        ("/api/v1/tools", "GET"),
        ("/api/v1/tools/list_notes", "POST"),
    ]:
        response = await office.request("ann", "PUT", path)
        assert (response.status_code, response.headers["allow"]) == (405, allowed)


async def test_a_query_parameter_is_never_null_and_never_repeated(world):
    spec = (await world.http.get("/openapi.json")).json()
    declared = [
        (method, path, parameter)
        for path, operations in spec["paths"].items()
        for method, operation in operations.items()
        for parameter in operation.get("parameters", ())
        if parameter["in"] == "query"
    ]
    assert len(declared) > 20
    for method, path, parameter in declared:
        assert {"type": "null"} not in parameter["schema"].get("anyOf", ()), path
        query = [("title", "a"), (parameter["name"], "1"), (parameter["name"], "2")]
        response = await world.request("owner", method, path.replace("{id}", "1"), params=query)
        assert (response.status_code, "twice" in response.text) == (422, True), path


async def test_a_whole_number_is_an_integer_however_it_is_written(office):
    for number, status in [("1.0", 202), ("10e-1", 202), ("1.5", 422), ("9007199254740993.0", 422)]:
        body = f'{{"note_id": {number}}}'
        response = await office.request("ann", "POST", "/api/v1/tools/close_note", content=body)
        assert response.status_code == status, number


@pytest.mark.parametrize(
    ("path", "good", "bad"),
    [
        (
            "/api/v1/chatbot/message",
            [{"message": "Hi"}, {"content": "Hi"}, {"message": None, "content": "Hi"}],
            [{}, {"message": None}, {"message": None, "content": None}, {"message": "\x1c"}],
        ),
        (
            "/api/v1/tools/get_all_properties",
            [{"cursor": cursor} for cursor in (None, "", "20", "9" * 9)],
            [{"cursor": cursor} for cursor in ("abc", "-1", "9" * 10, "1\n")],
        ),
        (
            "/api/v1/tools/get_revenue_summary",
            [{"period": period} for period in ("YTD", "last month", "Q1 2026", "2024-02-29")],
            [{"period": period} for period in ("", "soon", "1999", "2026-02-29", "\0")],
        ),
    ],
    ids=["message", "cursor", "period"],
)
async def test_the_schema_and_the_route_agree_on_a_body(world, path, good, bad):
    schema = await validator(world, path)
    for body in good + bad:
        status = (await world.request("owner", "POST", path, json=body)).status_code
        assert (schema.is_valid(body), status) == ((True, 200) if body in good else (False, 422))


@pytest.mark.parametrize("backend", ["sqlite"], indirect=True)
async def test_no_schema_is_named_after_its_module(world):
    """Pydantic does that to two models of one name, and a generated client inherits it."""
    schemas = (await world.http.get("/openapi.json")).json()["components"]["schemas"]
    assert [name for name in schemas if "doorward__" in name] == []


def test_a_listed_schema_keeps_only_the_patterns_that_are_enforced():
    class Search(Arguments):
        code: Annotated[str, Field(pattern="^[A-Z]+$")]
        period: Period
        day: Day | None = None

    class Found(Result):
        pass

    @tool("read")
    async def search(ctx, args: Search) -> Found:
        """Search."""

    listed = Draft202012Validator(input_schema(search))
    assert listed.is_valid({"code": "A", "period": "Last Month"})
    assert not listed.is_valid({"code": "a", "period": "MTD"})
    assert "pattern" not in str(input_schema(search)["properties"]["day"])
    assert "pattern" in Search.model_json_schema()["properties"]["period"]
