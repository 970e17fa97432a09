"""Published documents of every version and shape, and choosing tools from them."""

import json

import pytest
from jsonschema import Draft202012Validator

from doorward.gateway.backends.external.pinning.discovered import MAX_PIN
from doorward.gateway.backends.external.pinning.lock import changes, lock_text
from doorward.gateway.backends.external.pinning.openapi import from_openapi
from doorward.gateway.backends.external.pinning.parsing import parse
from doorward.gateway.backends.external.pinning.schemas import Inliner
from doorward.gateway.backends.external.pinning.selection import Selection
from doorward.gateway.backends.external.pinning.sources import offered
from doorward.gateway.infra.settings import SetupError, load_settings
from doorward.gateway.policy.files.folder import PINS, read_folder
from doorward.gateway.policy.files.tools_lock import parse_pins

FORM = "application/x-www-form-urlencoded"
TEXT = {"type": "string"}
TEXTS = {"type": "array", "items": TEXT}


def document(paths, **components):
    return {"openapi": "3.2.0", "paths": paths, "components": components}


def ref(name):
    return {"$ref": f"#/components/schemas/{name}"}


def posting(schema, kind="application/json"):
    return {"post": {"operationId": "add", "requestBody": {"content": {kind: {"schema": schema}}}}}


def pins(offers):
    assert not offers.skipped
    return {name: offer.pin for name, offer in offers.tools.items()}


SHOP = document({
    "/orders": {
        "get": {"operationId": "orders/list", "tags": ["Orders"], "summary": "List orders"},
        "post": {"operationId": "orders/add", "tags": ["Orders"]},
    },
    "/users": {"get": {"operationId": "listUsers", "tags": ["Users"]}},
})  # fmt: skip


@pytest.mark.parametrize(
    ("selection", "taken"),
    [
        (Selection(["ORDERS_*"]), {"orders_list", "orders_add"}),
        (Selection(["orders/add", "tag:users"]), {"orders_add", "listUsers"}),
        (Selection(["tag:Orders"], ["Method:post"]), {"orders_list"}),
        (Selection(["*users"]), {"listUsers"}),
        (Selection(["gone", "listUsers"], strict=False), {"listUsers"}),
    ],
)
def test_tools_are_chosen_by_name_tag_or_method(selection, taken):
    assert from_openapi(SHOP, selection).tools.keys() == taken


def test_a_pattern_that_matches_nothing_is_refused_with_a_suggestion():
    with pytest.raises(SetupError, match='did you mean "tag:Orders"'):
        from_openapi(SHOP, Selection(exclude=["tag:order"]))


def test_a_pin_is_not_changed_by_being_passed_over_or_by_gaining_a_summary():
    old = {n: p.model_copy(update={"summary": None}) for n, p in pins(from_openapi(SHOP)).items()}
    assert changes(old, from_openapi(SHOP, Selection(["method:GET"]))) == []


def test_swagger_2_gives_the_pins_of_the_same_service_in_openapi_3():
    pet = {"type": "object", "properties": {"name": {"type": "string", "x-nullable": True}}}
    body = {"in": "body", "name": "pet", "schema": {"$ref": "#/definitions/Pet"}}
    listing = [
        {"in": "query", "name": "csv", **TEXTS},
        {"in": "query", "name": "multi", "collectionFormat": "multi", **TEXTS},
        {"in": "query", "name": "pipes", "collectionFormat": "pipes", **TEXTS},
    ]
    answer = {"200": {"schema": {"$ref": "#/definitions/Pet"}}}
    field = {"in": "formData", "name": "name", "required": True, **TEXT}
    old = from_openapi({
        "swagger": "2.0", "host": "pets.test", "basePath": "/v1", "schemes": ["http", "https"],
        "definitions": {"Pet": pet},
        "paths": {
            "/a": {"get": {"parameters": listing, "responses": answer}},
            "/b": {"parameters": [body], "post": {"operationId": "add"}},
            "/c": {"post": {"operationId": "add", "parameters": [field]}},
        },
    })  # fmt: skip
    styles = [
        {"in": "query", "name": "csv", "explode": False, "schema": TEXTS},
        {"in": "query", "name": "multi", "schema": TEXTS},
        {"in": "query", "name": "pipes", "style": "pipeDelimited", "schema": TEXTS},
    ]
    new = document({
        "/a": {"get": {"parameters": styles}},
        "/b": posting({"type": "object", "properties": {"name": {"type": ["string", "null"]}}}),
        "/c": posting({"type": "object", "properties": {"name": TEXT}, "required": ["name"]}, FORM),
    })  # fmt: skip
    assert pins(old) == pins(from_openapi(new))
    assert old.tools.keys() == {"get_a", "add_post_b", "add_post_c"}
    assert old.url == "https://pets.test/v1"
    assert old.tools["get_a"].result["title"] == "Pet"


def test_openapi_3_2_has_query_operations_querystrings_and_shared_media_types():
    shared = {"$ref": "#/components/mediaTypes/Search"}
    whole = {"in": "querystring", "name": "all", "content": {FORM: shared}}
    item = {
        "get": {"parameters": [whole]},
        "query": {"requestBody": {"content": {"application/json": shared}}},
        "additionalOperations": {"LINK": {}},
    }
    search = {"schema": {"type": "object", "properties": {"q": TEXT}, "required": ["q"]}}
    offers = from_openapi(document({"/a": item}, mediaTypes={"Search": search}))
    assert offers.tools["get_a"].pin.operation.query == ("q",)
    assert offers.tools["query_a"].pin.input_schema["required"] == ["q"]
    assert offers.skipped == {"link_a": "LINK is not sent"}


def test_a_paths_fragment_is_not_sent_and_its_query_is_required():
    pin = pins(from_openapi(document({"/a?beta=true#other": {"get": {"operationId": "a"}}})))["a"]
    assert pin.operation.path == "/a"
    assert pin.input_schema["properties"] == {"beta": {"type": "string", "enum": ["true"]}}
    assert pin.input_schema["required"] == ["beta"]


def test_names_that_would_clash_are_distinct_in_any_order():
    paths = {f"/{n}": {"get": {"operationId": "x" * 70 + n}} for n in "ab"}
    paths |= {"/c/d": {"get": {}}, "/c-d": {"get": {}}}
    forwards = pins(from_openapi(document(paths)))
    assert len(forwards) == 4
    assert all(len(name) <= 64 for name in forwards)
    assert forwards == pins(from_openapi(document(dict(reversed(paths.items())))))


@pytest.mark.parametrize(
    ("child", "wrap"),
    [
        (ref("Tree"), lambda tree: tree),
        ({"type": "array", "items": ref("Tree")}, lambda tree: [tree]),
        ({"anyOf": [TEXT, ref("Tree")]}, lambda tree: tree),
        ({"type": "object", "additionalProperties": ref("Tree")}, lambda tree: {"a": tree}),
    ],
)
def test_a_recursive_schema_is_kept_three_deep_and_refuses_what_is_deeper(child, wrap):
    tree = {"type": "object", "properties": {"child": child}}
    offer = from_openapi(document({"/t": posting(ref("Tree"))}, schemas={"Tree": tree})).tools[
        "add"
    ]
    validator = Draft202012Validator(offer.pin.input_schema)
    three = {"child": wrap({"child": wrap({})})}
    assert validator.is_valid(three)
    assert not validator.is_valid({"child": wrap(three)})
    assert "3 deep" in offer.left_out["child.child.child"]


def test_a_schema_is_never_cut_under_a_not():
    tree = {"properties": {"child": {"not": {"anyOf": [TEXT, ref("Tree")]}}}}
    offers = from_openapi(document({"/t": posting(ref("Tree"))}, schemas={"Tree": tree}))
    assert "`not`" in offers.skipped["add"]


def test_schemas_that_all_hold_each_other_are_kept_less_deep():
    every = {name: ref(name) for name in "ABCDEFGHIJ"}
    schemas = {name: {"type": "object", "properties": every | {"id": TEXT}} for name in every}
    inline = Inliner(document({}, schemas=schemas))
    assert inline(ref("A"))["properties"]["B"]["properties"]["id"] == TEXT
    assert any("so large that 3 levels" in reason for reason in inline.left_out.values())
    assert len(inline.left_out) == 21


def test_references_lead_to_files_in_the_documents_folder_and_nowhere_else(tmp_path):
    folder = tmp_path / "api"
    (folder / "parts").mkdir(parents=True)
    named = {"type": "object", "properties": {"name": TEXT}}
    for path in (tmp_path / "outside.json", folder / ".hidden.json", folder / "notes.txt"):
        path.write_text(json.dumps(named))
    (folder / "link.json").symlink_to(tmp_path / "outside.json")
    (folder / "parts/pet.yaml").write_text("Pet: {$ref: '#/Named'}\nNamed: " + json.dumps(named))
    (folder / "parts/item.json").write_text(json.dumps(posting({"$ref": "pet.yaml#/Pet"})))
    causes = {
        "../outside.json": "outside",
        "link.json": "outside the document's folder",
        ".hidden.json": "is hidden",
        "notes.txt": "not a .json",
        "http://127.0.0.1:9/pet.json": "no reference is fetched",
    }
    paths = {f"/{n}": {"$ref": target} for n, target in enumerate(causes)}
    main = folder / "main.json"
    main.write_text(json.dumps(document(paths | {"/pets": {"$ref": "parts/item.json"}})))
    offers = offered(load_settings({}), "pets", "openapi", str(main))
    assert offers.tools["add"].pin.input_schema["properties"] == {"name": TEXT}
    assert all(cause in offers.skipped[f"/{n}"] for n, cause in enumerate(causes.values()))


def test_a_large_pin_loses_the_ends_of_its_descriptions_and_no_constraint():
    fields = {"description": {"const": "x" * 300, "description": "y" * MAX_PIN}}
    offer = from_openapi(document({"/t": posting({"properties": fields})})).tools["add"]
    shortened = {"const": "x" * 300, "description": "y" * 199 + "…"}
    assert offer.pin.input_schema["properties"] == {"description": shortened}
    assert "the ends of long descriptions" in offer.left_out


def test_a_lock_larger_than_other_files_loads_and_places_its_problems(tmp_path):
    pin = pins(from_openapi(SHOP))["listUsers"].model_copy(update={"description": "x" * 60_000})
    (tmp_path / "policies").mkdir()
    (tmp_path / PINS).write_text(lock_text({"shop": {f"t{n}": pin for n in range(40)}}, {}))
    text = read_folder(tmp_path)[PINS]
    problem = parse_pins(PINS, text).problem(("services", "shop", "t7", "missing"), "wrong")
    assert text.splitlines()[problem.line - 1][problem.column - 1 :] == '"t7": {'


def test_yaml_is_read_as_version_1_2():
    text = b"a: &x {200: no, n: 1e3, q: '1', d: 2026-01-01}\nb: {<<: *x, n: ~}\nc: &x 012\nd: *x"
    first = {"200": "no", "n": 1000.0, "q": "1", "d": "2026-01-01"}
    assert parse(text) == {"a": first, "b": first | {"n": None}, "c": "012", "d": "012"}
