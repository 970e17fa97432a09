"""Answers on loopback in place of the model, the speech provider and every OpenAPI service."""

import json
from typing import Any

import jwt
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from doorward.gateway.backends.external.settings import PRINCIPAL_HEADER
from doorward.gateway.policy import Policy
from doorward.gateway.policy.catalog.external_tool import OutsideTool
from doorward.gateway.policy.language.types import Type

NAME = "fuzz"
"""The user's id, and every text in a claim or a row, so that rules which compare them hold."""
_SAMPLES: dict[str, object] = {
    "text": NAME,
    "integer": 1,
    "number": 1,
    "boolean": False,
    "date": "2030-01-02",
    "datetime": "2030-01-02T03:04:05Z",
}
_SSN = "536-90-4417"
_METHODS = ["GET", "QUERY", "POST", "PUT", "PATCH", "DELETE"]


def sample(of: Type) -> Any:
    """A value of a declared type, as JSON holds it."""
    if of.kind == "record":
        return {name: sample(field) for name, field in of.fields.items()}
    if of.kind == "list":
        return [sample(of.item)]
    return _SAMPLES.get(of.kind)


def planted(policy: Policy) -> dict[str, str]:
    """The protected values that a service's answer holds, each with its class."""
    values = {_canary(name): name for name in policy.fields.classes}
    values[_SSN] = policy.fields.by_kind["ssn"]
    return values


def _canary(field_class: str) -> str:
    return f"protected-{field_class}-value"


def _answer(policy: Policy, tool: OutsideTool, org_id: str) -> object:
    """One row of the tool's type, with a field for each name that fields.yaml protects."""
    row: dict[str, object] = {"fuzz_note": f"The SSN is {_SSN}."}
    for class_name, field_class in policy.fields.classes.items():
        row |= dict.fromkeys(field_class.names, _canary(class_name))
    if tool.rows is None:
        return row
    for name, of in policy.schema.rows[tool.rows.type_name].fields.items():
        if of.kind != "text":
            row[name] = sample(of)
        elif name == "org_id":
            row[name] = org_id
        else:
            row.setdefault(name, NAME)
    answer: object = row
    for key in reversed(tool.rows.at):
        answer = {key: answer}
    return answer


async def _complete(request: Request) -> Response:
    message = {"role": "assistant", "content": "Hello."}
    choice = {"index": 0, "finish_reason": "stop"}
    if not (await request.json()).get("stream"):
        return JSONResponse({"choices": [choice | {"message": message}]})
    chunk = json.dumps({"choices": [choice | {"delta": message}]})
    return Response(f"data: {chunk}\n\ndata: [DONE]\n\n", media_type="text/event-stream")


async def _transcribe(request: Request) -> Response:
    await request.body()
    return JSONResponse({"text": "Hello."})


def stand_in(policy: Policy) -> Starlette:
    async def serve(request: Request) -> Response:
        await request.body()
        # The gateway's claim says which tool is calling.
        claim = jwt.decode(request.headers[PRINCIPAL_HEADER], options={"verify_signature": False})
        tool = policy.pack.tools_by_name.get(claim["tool"])
        if not isinstance(tool, OutsideTool) or tool.via != "openapi":
            return Response(status_code=404)
        return JSONResponse(_answer(policy, tool, claim["org_id"]))

    return Starlette(
        routes=[
            Route("/model/chat/completions", _complete, methods=["POST"]),
            Route("/model/audio/transcriptions", _transcribe, methods=["POST"]),
            Route("/service{path:path}", serve, methods=_METHODS),
        ]
    )
