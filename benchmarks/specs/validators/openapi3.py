"""Judges requests by an OpenAPI 3 document, with openapi-core.

That cannot read nested keys such as `a[b][0]`. So qs-codec decodes those, and
openapi-schema-validator judges them.
"""

import re
from urllib.parse import unquote, urlsplit

import qs_codec
from jsonschema.validators import extend
from judging import HOST, judge_each, pairs
from openapi_core import Config, OpenAPI
from openapi_core.testing import MockRequest
from openapi_schema_validator import OAS30Validator

_FORM = "application/x-www-form-urlencoded"
_AS_TEXT = {"integer": r"-?\d+", "number": r"-?\d+(\.\d+)?", "boolean": "true|false"}


def _type_in_form(validator, wanted, value, schema):
    """A form holds numbers and booleans as text."""
    if isinstance(value, str) and wanted in _AS_TEXT and re.fullmatch(_AS_TEXT[wanted], value):
        return ()
    return OAS30Validator.VALIDATORS["type"](validator, wanted, value, schema)


_FormValidator = extend(OAS30Validator, {"type": _type_in_form})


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


def _judge(document, request):
    operation = document["paths"][request["path"]][request["method"].lower()]
    _judge_and_remove_nested(document, operation, request)
    api = OpenAPI.from_dict(document, Config(spec_validator_cls=None))
    target = urlsplit(request["target"])
    mock = MockRequest(
        HOST,
        request["method"],
        unquote(target.path),
        args=pairs(target.query),
        headers=request["headers"],
        data=request["body"].encode(),
        content_type=request["headers"].get("Content-Type", ""),
    )
    api.validate_request(mock)


if __name__ == "__main__":
    judge_each(_judge)
