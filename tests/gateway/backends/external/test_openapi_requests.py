"""From an OpenAPI operation and a call to the request that is sent."""

import json
from email import message_from_bytes
from urllib.parse import parse_qsl, unquote

import pytest

from doorward.gateway.backends.external.openapi_request import build_request
from doorward.gateway.backends.external.pinning.openapi import from_openapi
from doorward.gateway.backends.external.settings import read_endpoint
from doorward.gateway.infra.errors import Refusal
from doorward.gateway.infra.settings import SetupError, load_settings
from doorward.gateway.policy.catalog.input_models import input_of
from doorward.gateway.policy.decision_facts import as_sent
from tests.support.desk import Service
from tests.support.outside import HELPDESK, HELPDESK_RULES, pin
from tests.support.world import serving

pytestmark = pytest.mark.repeats(backend="postgresql")

FORM = "application/x-www-form-urlencoded"
TEXT = {"type": "string"}
TEXTS = {"type": "array", "items": TEXT}
MAP = {"type": "object", "additionalProperties": True}
DEEP = {"style": "deepObject", "explode": True}
COLOUR = {"R": 1, "G": 2}


class Tool:
    """One pinned operation, with what tools.yaml may declare of it."""

    name = "it"
    service = "shop"

    def __init__(self, route="post /things", *, headers=None, segments=(), **operation):
        method, path = route.split()
        paths = {path: {method: operation | {"operationId": "it"}}}
        offers = from_openapi({"openapi": "3.1.0", "paths": paths})
        assert offers.skipped == {}
        self.left_out = offers.tools["it"].left_out
        self.pin = offers.tools["it"].pin
        self.headers = headers or {}
        self.segments = segments
        self.pin.input_schema["properties"] |= dict.fromkeys(self.headers, TEXT)

    def send(self, arguments, **settings):
        valid = input_of("it", self.pin.input_schema).model_validate_json(json.dumps(arguments))
        return build_request(self, endpoint(**settings), as_sent(valid))

    def sends_json(self, **arguments):
        return json.loads(self.send(arguments).body)


def endpoint(**settings):
    given = {"URL": "http://127.0.0.1:9"} | settings
    variables = {f"DOORWARD_SERVICE_SHOP_{ending}": value for ending, value in given.items()}
    return read_endpoint(load_settings(variables), "shop", "openapi")


def body(schema, media_type="application/json", required=True, **media):
    return {"required": required, "content": {media_type: {"schema": schema, **media}}}


def record(*required, **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def styled(place, style, explode, value):
    schema = {str: TEXT, list: TEXTS, dict: MAP}[type(value)]
    parameter = {"name": "c", "in": place, "style": style, "explode": explode, "schema": schema}
    owner = {"name": "owner_id", "in": "query", "schema": TEXT}
    tool = Tool("get /x/{c}" if place == "path" else "get /x", parameters=[parameter, owner])
    return tool.send({"c": value}).target


@pytest.mark.parametrize(
    ("place", "style", "explode", "value", "expected"),
    [
        ("query", "form", True, ["a", "b,c"], "?c=a&c=b,c"),
        ("query", "form", True, COLOUR, "?R=1&G=2"),
        ("query", "form", False, ["a", "b"], "?c=a,b"),
        ("query", "form", False, [], ""),
        ("query", "form", False, COLOUR, "?c=R,1,G,2"),
        ("query", "pipeDelimited", False, ["a", "b,c"], "?c=a|b,c"),
        ("query", "spaceDelimited", False, ["a", "b"], "?c=a b"),
        ("query", "tabDelimited", False, ["a", "b"], "?c=a\tb"),
        ("query", "deepObject", True, {"a": [{"b": True}]}, "?c[a][0][b]=true"),
        ("path", "simple", False, ["a", "b"], "/a,b"),
        ("path", "simple", True, COLOUR, "/R=1,G=2"),
        ("path", "label", False, "a", "/.a"),
        ("path", "label", True, ["a", "b"], "/.a.b"),
        ("path", "matrix", False, COLOUR, "/;c=R,1,G,2"),
        ("path", "matrix", True, ["a", "b"], "/;c=a;c=b"),
    ],
)
def test_a_parameter_is_written_in_its_style(place, style, explode, value, expected):
    assert unquote(styled(place, style, explode, value)) == f"/x{expected}"


@pytest.mark.parametrize(
    "case",
    [
        ("query", "form", False, ["a,b"]),
        ("query", "form", False, {"a": "1,b,2"}),
        ("query", "pipeDelimited", False, ["a|b"]),
        ("query", "spaceDelimited", False, ["a b"]),
        ("query", "deepObject", True, {"a][b": 1}),
        ("query", "deepObject", True, {"": 1}),
        ("query", "form", True, {"Owner.ID": "bob"}),
        ("query", "form", True, {"_method": "DELETE"}),
        ("query", "form", True, {"a[b]": "bob"}),
        ("path", "simple", False, ["a,b"]),
        ("path", "simple", False, ["a/b"]),
        ("path", "simple", False, []),
        ("path", "simple", True, {"a": "1=2"}),
        ("path", "label", False, "."),
        ("path", "label", True, ["a.b"]),
        ("path", "matrix", False, "a;admin=1"),
    ],
)
def test_a_value_cannot_become_other_items_or_keys(case):
    with pytest.raises(Refusal, match=r"^c: "):
        styled(*case)


def test_an_exploded_object_cannot_set_the_keys_of_another():
    schemas = {"filter": record(owner=TEXT), "extra": MAP}
    tool = Tool(parameters=[{"name": n, "in": "query", "schema": schemas[n]} for n in schemas])
    assert tool.send({"filter": {"owner": "ann"}}).target == "/things?owner=ann"
    with pytest.raises(Refusal, match="another parameter"):
        tool.send({"extra": {"owner": "bob"}})


def test_a_default_neither_overwrites_in_an_update_nor_counts_in_a_constraint():
    schema = record(a=TEXT | {"default": "x"}, b=TEXT)
    assert Tool(requestBody=body(schema), summary="Add credit").sends_json() == {"a": "x"}
    assert Tool(requestBody=body(schema), summary="Edit it").sends_json() == {}
    assert Tool(requestBody=body(schema | {"maxProperties": 1})).sends_json(b="y") == {"b": "y"}


def test_a_content_parameter_is_json():
    parameter = {"name": "q", "in": "query", "content": {"application/json": {"schema": MAP}}}
    target = Tool("get /x", parameters=[parameter]).send({"q": {"a": [1]}}).target
    assert unquote(target) == '/x?q={"a":[1]}'


def test_several_segments_stay_under_their_place():
    tool = Tool("get /files/{path}", segments={"path"})
    assert tool.send({"path": "docs/a b.md"}).target == "/files/docs/a%20b.md"
    for path in ("../a", "a/../..", "/a", "a//b", "a/", "a/%2e%2e", "a\\b", "a/..;/b", "a\uff0fb"):
        with pytest.raises(Refusal, match="between slashes"):
            tool.send({"path": path})


def test_a_form_nests_repeats_or_writes_json_as_its_encoding_says():
    schema = record(items={"type": "array", "items": MAP}, To=TEXTS, meta=MAP, **{"Sent<": TEXT})
    tool = Tool(requestBody=body(schema, FORM, encoding={"items": DEEP}))
    given = {"items": [{"a": {"b": 1}}], "To": ["+1", "&b=2"], "meta": {"k": 1}, "Sent<": "x"}
    request = tool.send(given)
    assert request.headers["Content-Type"] == FORM
    assert parse_qsl(request.body.decode()) == [
        ("items[0][a][b]", "1"),
        ("To", "+1"),
        ("To", "&b=2"),
        ("meta", '{"k":1}'),
        ("Sent<", "x"),
    ]
    with pytest.raises(Refusal, match="a key cannot"):
        Tool(requestBody=body(MAP, FORM)).send({"body": {"a[b]": 1}})


def test_multipart_has_a_part_for_each_field():
    schema = record(note=TEXT, file={"type": "string", "format": "binary"})
    request = Tool(requestBody=body(schema, "multipart/form-data")).send({"note": "é", "file": "a"})
    head = f"Content-Type: {request.headers['Content-Type']}\r\n\r\n".encode()
    parts = message_from_bytes(head + request.body).get_payload()
    sent = [(part.get_filename(), part.get_payload(decode=True)) for part in parts]
    assert sent == [(None, "é".encode()), ("file", b"a")]


@pytest.mark.parametrize(
    ("listed", "schema", "value", "media_type", "content"),
    [
        ("application/json-patch+json", TEXTS, ["a"], "application/json-patch+json", b'["a"]'),
        ("*/*", MAP, {"a": None}, "application/json", b'{"a": null}'),
        ("application/json", {"type": "integer"}, 0, "application/json", b"0"),
        ("application/json", {"oneOf": [record(a=TEXT), TEXTS]}, [], "application/json", b"[]"),
        ("text/plain", TEXT, "é", "text/plain; charset=utf-8", "é".encode()),
    ],
)
def test_a_body_with_no_named_fields_is_one_argument(listed, schema, value, media_type, content):
    request = Tool("delete /x", requestBody=body(schema, listed)).send({"body": value})
    assert (request.headers["Content-Type"], request.body) == (media_type, content)


def test_an_empty_body_is_sent_only_where_it_is_required():
    assert Tool(requestBody=body(record())).send({}).body == b"{}"
    assert Tool(requestBody=body(record(), required=False)).send({}).body is None
    assert Tool(requestBody=body(TEXTS, required=False)).send({}).body is None
    assert Tool("get /x", requestBody=body(record(), FORM)).send({}).body is None


def test_a_body_cannot_name_another_row_than_the_path_does():
    tool = Tool("put /x/{id}", requestBody=body(record("id", id=TEXT)))
    assert tool.sends_json(id="1") == {"id": "1"}
    assert tool.pin.input_schema["properties"].keys() == {"id"}
    tool = Tool("post /x/{owner}", requestBody=body(record(owner=TEXT)))
    assert tool.sends_json(owner="ann") == {"owner": "ann"}
    tool = Tool("put /x/{id}", requestBody=body(record(id={"type": "integer"}, note=TEXT)))
    assert tool.sends_json(id="1", note="a") == {"note": "a"}
    assert tool.left_out.keys() == {"id"}


def test_any_other_name_that_is_taken_begins_with_its_place():
    query = [{"name": "name", "in": "query", "schema": TEXT}]
    schema = record(name=TEXT) | {"minProperties": 1}
    tool = Tool("patch /x/{name}", parameters=query, requestBody=body(schema))
    request = tool.send({"name": "a", "query_name": "b", "body_name": "c"})
    assert (request.target, request.body) == ("/x/a?name=b", b'{"name": "c"}')
    with pytest.raises(ValueError, match="body_name"):
        tool.send({"name": "a"})


@pytest.mark.parametrize(
    ("constraint", "good", "bad"),
    [
        ({"minProperties": 1}, "a", ""),
        ({"maxProperties": 1}, "a", "ab"),
        ({"dependentRequired": {"a": ["b"]}}, "ab", "a"),
        ({"oneOf": [{"required": ["a"]}, {"required": ["b"]}]}, "b", "ab"),
        (
            {"anyOf": [record(**{n: TEXT}) | {"additionalProperties": False} for n in "ab"]},
            "a",
            "ab",
        ),
    ],
)
def test_a_constraint_on_the_body_holds_of_its_fields_alone(constraint, good, bad):
    tool = Tool("post /x/{id}", requestBody=body(record(a=TEXT, b=TEXT) | constraint))
    assert tool.sends_json(id="1", **dict.fromkeys(good, "x")) == dict.fromkeys(good, "x")
    with pytest.raises(ValueError, match="must meet"):
        tool.sends_json(id="1", **dict.fromkeys(bad, "x"))


def test_a_required_header_comes_from_the_settings_or_a_declared_argument():
    parameters = [{"name": "Version", "in": "header", "required": True}]
    tool = Tool(parameters=parameters)
    assert "required header" in tool.left_out["Version"]
    assert tool.send({}, HEADERS="version=2 'Accept: a/b'").headers == {
        "version": "2",
        "Accept": "a/b",
    }
    with pytest.raises(Refusal):
        tool.send({})
    request = Tool(parameters=parameters, headers={"v": "Version"}).send({"v": "3"})
    assert (request.headers["Version"], request.body) == ("3", None)


def test_a_setting_takes_any_name_that_a_header_may_have():
    found = endpoint(HEADERS="X.Tenant=7", CREDENTIAL="hush", CREDENTIAL_HEADER="api.key")
    assert found.headers == {"X.Tenant": "7", "api.key": "hush"}


def test_a_header_argument_adds_no_line_and_replaces_no_setting():
    tool = Tool(headers={"key": "X_Api_Key"})
    for value in ("a\r\nHost: b", "a\n", " a", "", "é"):
        with pytest.raises(Refusal, match="one line"):
            tool.send({"key": value})
    with pytest.raises(Refusal, match="the settings fix"):
        tool.send({"key": "mine"}, CREDENTIAL="secret", CREDENTIAL_HEADER="x-api-key")


def test_credentials_come_from_the_settings():
    basic = endpoint(USERNAME="Aladdin", PASSWORD="open sesame")
    assert basic.headers == {"Authorization": "Basic QWxhZGRpbjpvcGVuIHNlc2FtZQ=="}
    assert basic.secrets == ("open sesame", "QWxhZGRpbjpvcGVuIHNlc2FtZQ==")
    tool = Tool(parameters=[{"name": "key", "in": "query", "schema": TEXT}])
    request = tool.send({"key": "mine"}, CREDENTIAL="a&b", CREDENTIAL_QUERY="key")
    assert request.target == "/things?key=a%26b"
    assert "Authorization" not in request.headers


@pytest.mark.parametrize(
    "settings",
    [
        {"HEADERS": "Version: hush"},
        {"HEADERS": "Host=hush"},
        {"HEADERS": "'A=hush\r\nB: c'"},
        {"HEADERS": "authorization=hush", "CREDENTIAL": "hush"},
        {"USERNAME": "hush", "CREDENTIAL": "hush"},
        {"USERNAME": "hush:hush"},
        {"CREDENTIAL_QUERY": "key"},
    ],
)
def test_a_wrong_setting_is_named_and_its_value_is_not(settings):
    with pytest.raises(SetupError, match="DOORWARD_SERVICE_SHOP_") as raised:
        endpoint(**settings)
    assert "hush" not in str(raised.value)


def test_a_server_is_pinned_unless_it_repeats_the_services():
    paths = {
        f"/{host}": {"servers": [{"url": f"https://{host}.test"}], "get": {"operationId": host}}
        for host in ("api", "files")
    }
    for servers in ([], [{"url": "https://api.test/", "description": "Live"}]):
        offers = from_openapi({"openapi": "3.0.0", "servers": servers, "paths": paths})
        assert offers.tools["api"].pin.operation.server is None
        assert offers.tools["files"].pin.operation.server == "https://files.test"
        assert "SERVERS" in offers.tools["files"].left_out["https://files.test"]


async def test_an_operations_own_server_is_called_only_where_a_setting_puts_it(new_desk):
    other = Service()
    async with serving(other) as url:
        pins = {name: pin("GET /files") for name in ("moved", "unlisted")}
        pins["moved"]["operation"]["server"] = "/v1"
        pins["unlisted"]["operation"]["server"] = url
        declared = "      moved: {kind: read}\n      unlisted: {kind: read}\n"
        env = {"DOORWARD_SERVICE_HELPDESK_SERVERS": f"/v1/={url}/up"}
        desk = await new_desk(HELPDESK + declared, pins, env=env)
        await desk.call("ann", "list_tickets")
        assert (await desk.call("ann", "unlisted")).status_code == 503
        await desk.call("ann", "moved")
    assert [sent.target for sent in other.seen] == ["/up/files"]
    assert [sent.target for sent in desk.service.seen] == ["/tickets"]


@pytest.mark.parametrize(
    ("route", "schema", "other", "same"),
    [
        ("put /x/{id}", MAP, {"body": {"ID": 2}}, {"body": {"id": 1}}),
        ("put /x/{id}", record("id", id={"type": "integer"}), {"body_id": 2}, {"body_id": 1}),
        ("put /x/{petId}", record(pet_id=TEXT), {"pet_id": "2"}, {"pet_id": "1"}),
        ("put /x/{org}", {"type": "array"}, {"body": [{"org": "2"}]}, {"body": [{"org": "1"}]}),
    ],
)
def test_a_body_cannot_name_another_row_than_the_path(route, schema, other, same):
    tool = Tool(route, requestBody=body(schema))
    row = {route.partition("{")[2][:-1]: "1"}
    assert tool.send(row | same).target == "/x/1"
    with pytest.raises(Refusal, match="another value"):
        tool.send(row | other)


@pytest.mark.parametrize("key", ["id", "name"])
def test_what_is_added_to_a_row_has_an_id_and_a_name_of_its_own(key):
    tool = Tool(f"post /teams/{{{key}}}/members", requestBody=body(record(key, **{key: TEXT})))
    assert tool.sends_json(**{key: "red", f"body_{key}": "ann"}) == {key: "ann"}
    assert f"body_{key}" in tool.pin.input_schema["required"]


def test_a_path_argument_cannot_reach_into_its_neighbour():
    tool = Tool("get /x/{base}...{head}")
    assert tool.send({"base": "v1.0", "head": "b"}).target == "/x/v1.0...b"
    with pytest.raises(Refusal, match="parts base from head"):
        tool.send({"base": "a...secret", "head": "b"})


@pytest.mark.parametrize("more", [{"required": True}, {"schema": TEXTS | {"default": ["all"]}}])
def test_an_empty_list_does_not_become_the_services_default(more):
    tool = Tool("get /x", parameters=[{"name": "teams", "in": "query", "schema": TEXTS} | more])
    with pytest.raises(Refusal, match="empty list"):
        tool.send({"teams": []})


async def test_declared_headers_and_segments_are_sent_and_checked_before_the_yes(new_desk):
    declared = "      put_file: {kind: write, segments: [path], headers: {version: If-Match}}\n"
    pins = {"put_file": pin("PUT /files/{path}", path="string", text="string")}
    desk = await new_desk(HELPDESK + declared, pins)
    for wrong in ({"path": "a/../b"}, {"path": "a", "version": "1\nHost: b"}):
        refused = await desk.call("ann", "put_file", text="x", **wrong)
        assert refused.json()["error"]["code"] == "invalid_arguments"
    await desk.write("ann", "put_file", path="docs/a.md", text="x", version='"7"')
    (sent,) = desk.service.writes
    assert sent.target == "/files/docs/a.md"
    assert (sent.headers["if-match"], sent.body) == ('"7"', {"text": "x"})


async def test_a_reads_default_is_sent_only_if_a_rule_reads_it(new_desk):
    defaulted = {"type": ["string", "null"], "default": "all"}
    pins = {"find": pin("GET /found", state=defaulted, kind=defaulted)}
    rule = 'forbid_call(_a, c: Call) if c.tool = "find" and c.args.state = "secret";'
    declared = HELPDESK + "      find: {kind: read}\n"
    desk = await new_desk(declared, pins, rules=HELPDESK_RULES + rule)
    await desk.call("ann", "find")
    await desk.call("ann", "find", kind="all")
    await desk.call("ann", "find", state=None, kind=None)
    targets = [sent.target for sent in desk.service.seen]
    assert targets == ["/found?state=all", "/found?state=all&kind=all", "/found?state=all"]
