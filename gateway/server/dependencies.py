"""What every route needs of a request: who sent it, and its body within bounds."""

import asyncio
from typing import Annotated, Any, TypeVar

from fastapi import Depends, Query, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from pydantic import BaseModel
from starlette.requests import ClientDisconnect

from doorward.gateway.chat import attachments
from doorward.gateway.gate.caller import Caller
from doorward.gateway.gate.identity.tokens import unauthenticated
from doorward.gateway.infra.bounded_body import BodyTooLargeError, read_bounded
from doorward.gateway.infra.errors import Reason, Refusal
from doorward.gateway.infra.offload import offload
from doorward.gateway.infra.strict_json import parse_object, validate
from doorward.gateway.policy import Channel
from doorward.gateway.policy.decision import decide_permission
from doorward.gateway.server.assembly import Gateway
from doorward.gateway.server.errors import speaks_anthropic

MAX_BODY = 1024 * 1024
MAX_CONVERSATION = 16 * 1024 * 1024
"""It holds a context of a million tokens, also where JSON escapes every character."""
MAX_BODY_WITH_ATTACHMENTS = 32 * 1024 * 1024
_BODY_SECONDS = 30
_FILE_SECONDS = 120

M = TypeVar("M", bound=BaseModel)
Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


async def _gateway(request: Request) -> Gateway:
    gateway: Gateway = request.app.state.gateway
    return gateway


async def identify(request: Request, bearer: Bearer, channel: Channel) -> Caller:
    """Authenticate the request.

    A signed header wins over the bearer token, since a frontend that signs one sends the same
    bearer token for all its users.
    """
    gateway = await _gateway(request)
    address = request.client.host if request.client else None
    if channel != "mcp":
        for header in gateway.tokens.headers:
            values = request.headers.getlist(header)
            if values:  # Two of them join into a token that is not valid.
                return await gateway.callers.of_token(",".join(values), channel, address, header)
    if bearer is None and speaks_anthropic(request):
        key = request.headers.get("x-api-key")
        if not key:
            raise unauthenticated("Send a token, as `x-api-key: TOKEN`.")
        return await gateway.callers.of_token(key, channel, address)
    if bearer is None:
        raise unauthenticated("Send a token, as `Authorization: Bearer TOKEN`.")
    return await gateway.callers.of_token(bearer.credentials, channel, address)


async def _api_caller(request: Request, bearer: Bearer) -> Caller:
    gateway = await _gateway(request)
    caller = await identify(request, bearer, "api")
    await gateway.limiter.charge_call(caller)
    return caller


async def _polling_caller(request: Request, bearer: Bearer) -> Caller:
    gateway = await _gateway(request)
    caller = await identify(request, bearer, "api")
    await gateway.limiter.charge_poll(caller)
    return caller


async def _chat_caller(request: Request, bearer: Bearer) -> Caller:
    gateway = await _gateway(request)
    caller = await identify(request, bearer, "chat")
    await gateway.limiter.charge_message(caller)
    return caller


async def _client_caller(request: Request, bearer: Bearer) -> Caller:
    """`Chat.respond` charges the message, since only the body tells whether it is one."""
    gateway = await _gateway(request)
    caller = await identify(request, bearer, "chat")
    await gateway.limiter.charge_request(caller)
    return caller


GatewayDep = Annotated[Gateway, Depends(_gateway)]
ApiCaller = Annotated[Caller, Depends(_api_caller)]
PollingCaller = Annotated[Caller, Depends(_polling_caller)]
ChatCaller = Annotated[Caller, Depends(_chat_caller)]
ClientCaller = Annotated[Caller, Depends(_client_caller)]
Cursor = Annotated[int, Query(ge=0, le=2**63 - 1000)]


async def refuse_repeated_parameters(request: Request) -> None:
    """The framework would keep only the last value, and so drop a filter in silence."""
    query = request.query_params
    if len(query.multi_items()) > len(query):
        raise Refusal(Reason.INVALID, "A query parameter is given twice.")


async def require_permission(gateway: Gateway, caller: Caller, permission: str) -> None:
    """Refuses, and records that, unless the caller has a permission such as `@console`."""
    if decide_permission(caller.policy, caller.principal, permission).outcome != "allowed":
        name = permission.removeprefix("@")
        await gateway.trail.record(caller.record(f"{name}.open", None, {}, "denied"))
        raise Refusal(Reason.NOT_GRANTED, f"You are not granted the {name}.")


async def read_body(request: Request, limit: int = MAX_BODY) -> bytes:
    """Reads the body within limits of size and time, whatever its Content-Type says."""
    too_large = Refusal(Reason.TOO_LARGE, f"The body is over the limit of {limit} bytes.")
    declared = request.headers.get("content-length", "")
    if declared.isdecimal() and int(declared) > limit:
        raise too_large
    seconds = _BODY_SECONDS if limit == MAX_BODY else _FILE_SECONDS
    try:
        async with asyncio.timeout(seconds):
            return await read_bounded(request.stream(), limit)
    except BodyTooLargeError:
        raise too_large from None
    except (TimeoutError, ClientDisconnect):
        message = f"The whole body did not arrive within {seconds} s."
        raise Refusal(Reason.TOO_SLOW, message) from None


async def read_model(request: Request, model: type[M]) -> M:
    return await as_model(await read_body(request), model)


async def read_conversation(request: Request, model: type[M], caller: Caller) -> M:
    """Reads a body that holds a whole conversation. A grant of images and files allows more."""
    limit = MAX_BODY_WITH_ATTACHMENTS if attachments.are_granted(caller) else MAX_CONVERSATION
    try:
        body = await read_body(request, limit)
    except Refusal as refusal:
        if refusal.reason is Reason.TOO_LARGE:
            message = f"{refusal.message} Send fewer earlier messages, or smaller ones."
            raise Refusal(Reason.TOO_LARGE, message) from None
        raise
    return await as_model(body, model)


async def as_model(body: bytes, model: type[M]) -> M:
    return await offload(lambda: validate(model, parse_object(body)), body)


def takes(model: type[BaseModel]) -> dict[str, Any]:
    """Describes a body that `read_model` reads. The schema's builder puts the reference in."""
    return {"x-body": f"{model.__module__}:{model.__name__}"}


def takes_a_file(*media_types: str) -> dict[str, Any]:
    binary = {"schema": {"type": "string", "format": "binary"}}
    return {"requestBody": {"required": True, "content": dict.fromkeys(media_types, binary)}}
