"""/mcp as an OAuth resource server. A request reaches the SDK only once it has passed here."""

import json
from contextlib import nullcontext, suppress
from functools import partial
from typing import Any
from urllib.parse import quote

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse

from doorward.gateway.gate.caller import Caller
from doorward.gateway.infra.errors import Reason, Refusal
from doorward.gateway.infra.offload import load_module, offload
from doorward.gateway.infra.strict_json import parse_object
from doorward.gateway.server.assembly import Gateway
from doorward.gateway.server.dependencies import Bearer, GatewayDep, identify, read_body
from doorward.gateway.server.disconnects import while_connected
from doorward.gateway.server.errors import describe

_METADATA = "/.well-known/oauth-protected-resource"

router = APIRouter(include_in_schema=False)


@router.get(_METADATA)
@router.get(f"{_METADATA}/mcp")
async def metadata(request: Request, gateway: GatewayDep) -> Response:
    """RFC 9728: where a client gets its token."""
    issuers = gateway.tokens.mcp_issuers
    document = {
        "resource": f"{_base(request, gateway)}/mcp",
        "resource_name": "Doorward",
        "bearer_methods_supported": ["header"],
        "authorization_servers": [issuer.issuer for issuer in issuers],
        "scopes_supported": sorted({scope for i in issuers for scope in i.scope.split()}),
    }
    return JSONResponse({name: value for name, value in document.items() if value})


@router.api_route("/mcp", methods=["GET", "POST", "DELETE"])
async def exchange(request: Request, bearer: Bearer, gateway: GatewayDep) -> Response:
    base = _base(request, gateway)
    state = request.app.state
    try:
        _check_origin(request, gateway)
        caller = await identify(request, bearer, "mcp")
        await gateway.limiter.charge_call(caller)
        if request.method != "POST":
            raise Refusal(Reason.WRONG_METHOD, "There are no sessions.", headers={"Allow": "POST"})
        message = await _read(await read_body(request), caller, gateway)
    except Refusal as refusal:
        return _refused(refusal, base)
    if not hasattr(state, "mcp"):  # The SDK is slow to import, so only its users pay for it.
        server = await load_module("doorward.gateway.server.mcp.server")
        state.mcp = server.McpServer(gateway)
    is_cancellable = gateway.gate.is_cancellable(caller, _tool_in(message) or "")
    async with while_connected(request.receive) if is_cancellable else nullcontext():
        response: Response = await state.mcp.answer(request, message, caller, base)
    return response


def _base(request: Request, gateway: Gateway) -> str:
    return gateway.settings.public_url or quote(str(request.base_url).rstrip("/"), ":/[]")


def _check_origin(request: Request, gateway: Gateway) -> None:
    origin = request.headers.get("origin")
    listed = gateway.settings.cors_origins
    if origin and "*" not in listed and origin.lower() not in listed:
        raise Refusal(Reason.FORBIDDEN, "This page's origin is not in DOORWARD_CORS_ORIGINS.")


async def _read(body: bytes, caller: Caller, gateway: Gateway) -> dict[str, Any]:
    """Parses a message strictly, and has the gate record a tool call that is malformed.

    The SDK's own parser would take the last of two keys, and record nothing.
    """
    try:
        return await offload(partial(parse_object, body), body)
    except Refusal as refusal:
        if refusal.reason is not Reason.TOO_LARGE:
            name = await offload(partial(_tool_called, body), body)
            if name is not None:
                await gateway.gate.call(caller, name, partial(parse_object, body))
        raise


def _tool_called(body: bytes) -> str | None:
    with suppress(ValueError, RecursionError):
        return _tool_in(json.loads(body))
    return None


def _tool_in(message: object) -> str | None:
    match message:
        case {"method": "tools/call", "params": {"name": str(name)}}:
            return name
    return None


def _refused(refusal: Refusal, base: str) -> Response:
    """Answers in JSON-RPC, since a client shows the message of no other body."""
    error, status, headers = describe(refusal)
    if refusal.reason is Reason.UNAUTHENTICATED:
        headers = {"WWW-Authenticate": f'Bearer resource_metadata="{base}{_METADATA}/mcp"'}
    if refusal.reason is Reason.INVALID:
        status = 400
    problem = {"code": status, "message": refusal.message, "data": {"code": error.error.code}}
    return JSONResponse({"jsonrpc": "2.0", "id": None, "error": problem}, status, headers)
