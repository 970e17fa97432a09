"""A pinned schema takes the values that its OpenAPI document means it to."""

import pytest

from doorward.gateway.backends.external.pinning.openapi import from_openapi
from doorward.gateway.backends.external.pinning.schemas import Inliner
from doorward.gateway.infra.errors import Refusal
from doorward.gateway.infra.strict_json import validate
from doorward.gateway.policy.catalog.input_models import input_of

TEXT = {"type": "string"}


def ref(name):
    return {"$ref": f"#/components/schemas/{name}"}


def record(*required, **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


SCHEMAS = {
    "Text": TEXT,
    "Id": TEXT | {"readOnly": True},
    "Stored": record(id={"allOf": [ref("Id")]}, name=TEXT),
    "Cat": record("kind", kind=TEXT, lives={"type": "integer"}),
    "Dog": record("kind", kind=TEXT, bark=TEXT),
}
PETS = [ref("Cat"), ref("Dog")]
BY_KIND = {"propertyName": "kind", "mapping": {"cat": "#/components/schemas/Cat"}}


def sent(schema, value):
    inline = Inliner({"openapi": "3.0.3", "paths": {}, "components": {"schemas": SCHEMAS}})
    model = input_of("tool", inline(record("a", a=schema)))
    return validate(model, {"a": value}).model_dump(mode="json")["a"]


CASES = {
    "nullable beside allOf": ({"nullable": True, "allOf": [ref("Text")]}, None, 1),
    "nullable inside allOf": ({"allOf": [ref("Text"), {"nullable": True}]}, None, 1),
    "nullable beside $ref": (ref("Cat") | {"nullable": True}, None, {}),
    "nullable enum": (TEXT | {"enum": ["x"], "nullable": True}, None, "y"),
    "nullable oneOf": ({"oneOf": [TEXT, {"type": "integer"}], "nullable": True}, None, []),
    "one nullable branch": ({"allOf": [TEXT, TEXT | {"nullable": True}]}, "x", None),
    "readOnly required elsewhere": (
        {"allOf": [ref("Stored"), record("id", "name")]},
        {"name": "x"},
        {"name": "x", "id": "1"},
    ),
    "discriminator's mapping": (
        {"oneOf": PETS, "discriminator": BY_KIND},
        {"kind": "cat", "lives": 9},
        {"kind": "cat", "lives": "nine"},
    ),
    "discriminator's names": (
        {"oneOf": PETS, "discriminator": BY_KIND},
        {"kind": "Dog"},
        {"kind": "Cow"},
    ),
    "overlapping objects": ({"oneOf": PETS}, {"kind": "any", "bark": "loud"}, {}),
    "overlapping numbers": ({"oneOf": [{"type": "number"}, {"type": "integer"}]}, 1, "x"),
    "exactly one of two": (
        {"oneOf": [record("x"), record("y")]},
        {"x": 1},
        {"x": 1, "y": 1},
    ),
    "an object or nothing": ({"anyOf": [ref("Cat"), TEXT | {"enum": [""]}]}, "", "x"),
    "required on the property": (record(x=TEXT | {"required": True}), {"x": "1"}, {}),
    "dependencies": (record(x=TEXT, y=TEXT) | {"dependencies": {"x": ["y"]}}, {}, {"x": "1"}),
    "a default that would need another property": (
        record(x=TEXT | {"default": "d"}, y=TEXT) | {"dependentRequired": {"x": ["y"]}},
        {},
        {"x": "d"},
    ),
}


@pytest.mark.parametrize(("schema", "good", "bad"), CASES.values(), ids=CASES)
def test_a_schema_means_what_its_document_says(schema, good, bad):
    assert sent(schema, good) == good
    with pytest.raises(Refusal):
        sent(schema, bad)


def test_plain_json_schema_keeps_its_exact_one_of():
    schema = {"oneOf": [{"type": "number"}, {"type": "integer"}]}
    assert Inliner(schema)(schema) == schema


@pytest.mark.parametrize(
    ("method", "path", "name", "is_filled"),
    [
        ("post", "/{id}/notes", "addNote", True),
        ("put", "/{id}", "replaceNote", True),
        ("put", "/{id}", "updateNote", False),
        ("post", "/{id}", "PostNote", False),
    ],
)
def test_a_default_is_not_filled_into_an_update(method, path, name, is_filled):
    operation = {
        "operationId": name,
        "parameters": [{"in": "path", "name": "id", "schema": TEXT}],
        "requestBody": {
            "content": {"application/json": {"schema": record(a=TEXT | {"default": "d"})}}
        },
    }
    offers = from_openapi({"openapi": "3.0.3", "paths": {path: {method: operation}}})
    model = input_of(name, offers.tools[name].pin.input_schema)
    assert ("a" in validate(model, {"id": "1"}).model_dump()) == is_filled
