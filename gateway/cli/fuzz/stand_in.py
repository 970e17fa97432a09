"""Stand-ins for the models, the speech provider, and every OpenAPI service and MCP server."""

import json
from collections.abc import Sequence
from typing import Any, cast

import jwt
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from doorward.gateway.backends.documents.embedding import DIMENSIONS, Embedder
from doorward.gateway.backends.external.settings import PRINCIPAL_HEADER
from doorward.gateway.cli.fuzz.planted import NAME, NOTE, canary, sample
from doorward.gateway.policy import Policy
from doorward.gateway.policy.catalog.external_tool import OutsideTool, Pin
from doorward.gateway.policy.files.folder import PINS
from doorward.gateway.policy.files.tools_lock import parse_pins

_METHODS = ["GET", "QUERY", "POST", "PUT", "PATCH", "DELETE"]
_MCP_SERVER = {
    "protocolVersion": "2025-06-18",
    "capabilities": {"tools": {}},
    "serverInfo": {"name": "stand-in", "version": "1"},
}


def _answer(policy: Policy, tool: OutsideTool, org_id: str) -> object:
    """One row of the tool's type, with a field for each name that fields.yaml protects."""
    row: dict[str, object] = {"fuzz_note": NOTE}
    for class_name, field_class in policy.fields.classes.items():
        row |= dict.fromkeys(field_class.names, canary(class_name))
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


class StandInEmbedder(Embedder):
    """Gives every text the same vector, so that no model is loaded and every passage matches."""

    async def embed(self, texts: Sequence[str]) -> list[Any]:
        import numpy as np

        return [np.full(DIMENSIONS, DIMENSIONS**-0.5, "<f4") for _ in texts]


def mcp_definition(name: str, pin: Pin) -> dict[str, Any]:
    """How the stand-in lists a pinned tool."""
    return {"name": pin.remote_name or name, "inputSchema": pin.input_schema}


def stand_in(policy: Policy) -> Starlette:
    pins = parse_pins(PINS, policy.texts[PINS]).services if PINS in policy.texts else {}

    def answer_to(token: str) -> object:
        """The gateway's token says which tool is calling."""
        claim = jwt.decode(token, options={"verify_signature": False})
        tool = cast(OutsideTool, policy.pack.tools_by_name[claim["tool"]])
        return _answer(policy, tool, claim["org_id"])

    async def serve_openapi(request: Request) -> Response:
        await request.body()
        return JSONResponse(answer_to(request.headers[PRINCIPAL_HEADER]))

    async def serve_mcp(request: Request) -> Response:
        message = await request.json()
        if "id" not in message:  # It is a notification.
            return Response(status_code=202)
        reply = {"jsonrpc": "2.0", "id": message["id"]}
        match message["method"]:
            case "initialize":
                reply["result"] = _MCP_SERVER
            case "tools/list":
                listed = pins[request.path_params["service"]].items()
                reply["result"] = {"tools": [mcp_definition(name, pin) for name, pin in listed]}
            case "tools/call":
                answer = answer_to(message["params"]["_meta"]["doorward/principal"])
                reply["result"] = {"content": [{"type": "text", "text": json.dumps(answer)}]}
            case _:
                reply["error"] = {"code": -32601, "message": "Method not found"}
        return JSONResponse(reply)

    return Starlette(
        routes=[
            Route("/model/chat/completions", _complete, methods=["POST"]),
            Route("/model/audio/transcriptions", _transcribe, methods=["POST"]),
            Route("/service{path:path}", serve_openapi, methods=_METHODS),
            Route("/mcp/{service}", serve_mcp, methods=["POST"]),
        ]
    )
