import pytest

from doorward.gateway.server.dependencies import MAX_BODY

CHAT, TOOL = "/api/v1/chatbot/message", "/api/v1/tools/close_note"
BAD_JSON = {
    '{"note_id":1,"note_id":2}': '"note_id" appears twice',
    '{"note_id":NaN}': "note_id is NaN",
    '{"note_id":1e999}': "note_id is NaN or infinite",
    '{"note_id":"\\ud800"}': "lone surrogate",
    '{"note_id":"a\\u0000"}': "NUL",
    "\f": "Expected a JSON object",
    f'{{"note_id":{2**63}}}': "64 bits",
    f'{{"note_id":{"9" * 5000}}}': "64 bits",
    "[" * 100_000: "nested over 32",
    '{"a":' * 40 + "1" + "}" * 40: "nested over 32",
    "[]": "Expected a JSON object",
    "{": "at character 1",
    b'{"a":"\xff"}': "not UTF-8",
}


@pytest.mark.parametrize("path", [CHAT, TOOL])
async def test_json_that_parsers_disagree_on_is_refused_with_its_cause(office, path):
    for body, cause in BAD_JSON.items():
        response = await office.request("ann", "POST", path, content=body)
        assert (response.status_code, cause in response.json()["error"]["message"]) == (422, True)


async def test_a_wrong_field_is_named_and_its_value_is_not_echoed(office):
    for path, body, cause in [
        (CHAT, {}, "message: it is missing or blank"),
        (CHAT, {"message": " \n"}, "message: it is missing or blank"),
        (CHAT, {"message": "secret" * 170_000}, "message: String should have at most 1000000"),
        (CHAT, {"message": "secret", "content": "other"}, "message and content differ"),
        (CHAT, {"message": "a", "strem": "secret"}, "strem: unknown field"),
        (CHAT, {"message": "a", "conversation_history": ["secret"]}, "conversation_history.0:"),
        (TOOL, {"note_id": ["secret"]}, "note_id: Input should be"),
        (TOOL, {"note_id": True}, "note_id: Input should be"),
    ]:
        response = await office.request("ann", "POST", path, json=body)
        message = response.json()["error"]["message"]
        status = 409 if cause.endswith("differ") else 422
        assert (response.status_code, message[: len(cause)]) == (status, cause)
        assert "secret" not in message


async def test_content_is_another_name_for_message(office):
    response = await office.request("ann", "POST", CHAT, json={"content": "Hello"})
    assert response.json()["reply"] == "Done."


async def test_an_oversized_body_is_refused_whether_or_not_it_declares_its_length(office):
    async def chunked():
        yield b" " * MAX_BODY
        yield b"{}"

    for content in (b" " * (MAX_BODY + 1), chunked()):
        response = await office.request("ann", "POST", TOOL, content=content)
        assert (response.status_code, str(MAX_BODY) in response.text) == (413, True)


async def test_every_error_has_one_shape_and_cors_headers(new_office):
    origin = "https://app.example.com"
    office = await new_office(env={"DOORWARD_CORS_ORIGINS": f"{origin}/, http://localhost:5173"})
    for method, path, status in [
        ("GET", "/nowhere", 404),
        ("GET", CHAT, 405),
        ("GET", "/api/v1/conversations?cursor=x", 422),
        ("POST", "/api/v1/tools/total_budget", 403),
    ]:
        response = await office.request("ann", method, path, headers={"Origin": origin})
        assert response.status_code == status
        assert response.json()["error"].keys() >= {"message", "type", "code"}
        assert response.headers["access-control-allow-origin"] == origin
    foreign = await office.http.get("/healthz", headers={"Origin": "https://other.example.com"})
    assert "access-control-allow-origin" not in foreign.headers


async def test_the_schema_has_a_typed_operation_for_each_tool(office):
    spec = (await office.http.get("/openapi.json")).json()
    tools = {path.rpartition("/")[2] for path in spec["paths"] if "/tools/" in path}
    assert tools == office.gateway.pack.tools_by_name.keys()
    body = spec["paths"][TOOL]["post"]["requestBody"]["content"]["application/json"]["schema"]
    assert spec["components"]["schemas"][body["$ref"].rpartition("/")[2]]["required"] == ["note_id"]
