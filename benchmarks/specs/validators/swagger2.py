"""Judges requests by a Swagger 2 document, with bravado-core."""

import json
from types import SimpleNamespace
from urllib.parse import unquote, urlsplit

import bravado_core.request
import bravado_core.spec
from judging import judge_each, pairs


def _judge(document, request):
    config = {"validate_swagger_spec": False, "use_models": False}
    spec = bravado_core.spec.Spec.from_dict(document | {"basePath": "/"}, config=config)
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
    return {name: many if many[1:] else many[0] for name, many in pairs(encoded).lists()}


if __name__ == "__main__":
    judge_each(_judge)
