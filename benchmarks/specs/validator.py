"""Judges recorded requests by their document. It runs in the peers' venv.

openapi-core judges OpenAPI 3, and bravado-core judges Swagger 2. openapi-core cannot read nested
keys such as `a[b][0]`, so qs-codec decodes those, and openapi-schema-validator judges them.
The document and the requests come as JSON on standard input, and the fault of each refused request
goes to standard output.
"""

import json
import re
import sys
from types import SimpleNamespace
from urllib.parse import parse_qsl, unquote, urlsplit

import bravado_core.request
import bravado_core.spec
import qs_codec
from jsonschema.validators import extend
from openapi_core import Config, OpenAPI
from openapi_core.testing import MockRequest
from openapi_schema_validator import OAS30Validator
from werkzeug.datastructures import MultiDict

_HOST = "http://127.0.0.1"
_FORM = "application/x-www-form-urlencoded"
_AS_TEXT = {"integer": r"-?\d+", "number": r"-?\d+(\.\d+)?", "boolean": "true|false"}


def _type_in_form(validator, wanted, value, schema):
    """A form holds numbers and booleans as text."""
    if isinstance(value, str) and wanted in _AS_TEXT and re.fullmatch(_AS_TEXT[wanted], value):
        return ()
    return OAS30Validator.VALIDATORS["type"](validator, wanted, value, schema)


_FormValidator = extend(OAS30Validator, {"type": _type_in_form})


def _pairs(encoded):
    return MultiDict(parse_qsl(encoded, keep_blank_values=True))


def _alone(document, request):
    """The document with only this operation, on loopback, with no credential or answer."""
    item = document["paths"][request["path"]]
    method = request["method"].lower()
    operation = item[method] | {"security": [], "responses": {}}
    operation.pop("servers", None)
    paths = {request["path"]: {"parameters": item.get("parameters", []), method: operation}}
    return document | {"paths": paths, "servers": [{"url": _HOST}], "security": []}


def _judge_nested(document, schema, encoded):
    options = qs_codec.DecodeOptions(depth=20, parameter_limit=10_000)
    schema = schema | {"components": document["components"]}
    _FormValidator(schema).validate(qs_codec.decode(encoded, options))


def _judge_and_remove_nested(document, operation, request):
    """Judges the parts of an operation that use `deepObject`, and leaves the rest in it."""
    parameters = operation.get("parameters", [])
    nested = [one for one in parameters if one.get("style") == "deepObject"]
    if nested:
        schema = {"properties": {one["name"]: one["schema"] for one in nested}}
        if required := [one["name"] for one in nested if one.get("required")]:
            schema["required"] = required
        _judge_nested(document, schema, urlsplit(request["target"]).query)
        operation["parameters"] = [one for one in parameters if one not in nested]
    form = operation.get("requestBody", {}).get("content", {}).get(_FORM, {})
    if any(one.get("style") == "deepObject" for one in form.get("encoding", {}).values()):
        if request["body"] and request["headers"]["Content-Type"] != _FORM:
            raise ValueError("the body is not sent as a form")
        _judge_nested(document, form["schema"], request["body"])
        del operation["requestBody"]


def _judge_openapi(document, request):
    alone = _alone(document, request)
    operation = alone["paths"][request["path"]][request["method"].lower()]
    _judge_and_remove_nested(document, operation, request)
    api = OpenAPI.from_dict(alone, Config(spec_validator_cls=None))
    target = urlsplit(request["target"])
    mock = MockRequest(
        _HOST,
        request["method"],
        unquote(target.path),
        args=_pairs(target.query),
        headers=request["headers"],
        data=request["body"].encode(),
        content_type=request["headers"].get("Content-Type", ""),
    )
    api.validate_request(mock)


def _judge_swagger(document, request):
    config = {"validate_swagger_spec": False, "use_models": False}
    alone = _alone(document, request) | {"basePath": "/"}
    spec = bravado_core.spec.Spec.from_dict(alone, config=config)
    target = urlsplit(request["target"])
    slots = zip(request["path"].split("/"), target.path.split("/"), strict=True)
    incoming = SimpleNamespace(
        path={slot.strip("{}"): unquote(value) for slot, value in slots},
        query=_values(target.query),
        form=_values(request["body"]),
        files={},
        headers=request["headers"],
        json=lambda: json.loads(request["body"] or "null"),
    )
    operation = spec.get_op_for_request(request["method"], request["path"])
    bravado_core.request.unmarshal_request(incoming, operation)


def _values(encoded):
    return {name: many if many[1:] else many[0] for name, many in _pairs(encoded).lists()}


def main():
    document, requests = json.load(sys.stdin)
    judge = _judge_swagger if "swagger" in document else _judge_openapi
    faults = {}
    for request in requests:
        try:
            judge(document, request)
        except Exception as error:  # noqa: BLE001 - whatever a validator raises is a refusal
            faults[request["tool"]] = f"{error!s:.200}: {error.__cause__!s:.300}"
    json.dump(faults, sys.stdout)


if __name__ == "__main__":
    main()
