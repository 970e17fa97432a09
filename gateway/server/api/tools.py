"""Calling a tool directly, and settling a proposal by its id."""

from contextlib import nullcontext
from functools import partial
from typing import Any, Literal

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel

from doorward.gateway.gate import tool_schemas
from doorward.gateway.gate.media import MediaList
from doorward.gateway.gate.proposals.answers import Confirmed
from doorward.gateway.gate.proposals.store import ActionStatus, PendingAction
from doorward.gateway.gate.results import CallResult
from doorward.gateway.infra.errors import Refusal
from doorward.gateway.infra.strict_json import parse_object
from doorward.gateway.server.assembly import Gateway
from doorward.gateway.server.dependencies import ApiCaller, GatewayDep, PollingCaller, read_body
from doorward.gateway.server.disconnects import while_connected
from doorward.gateway.server.errors import as_json, describe

router = APIRouter(prefix="/api/v1", tags=["tools"])


class Listed(BaseModel):
    name: str
    description: str
    kind: str
    scope: str
    input_schema: dict[str, Any]


class Listing(BaseModel):
    tools: list[Listed]


class Returned(BaseModel):
    result: dict[str, Any]
    media: MediaList = []


class Proposed(BaseModel):
    pending_action: PendingAction


class Waiting(BaseModel):
    pending_actions: list[PendingAction]


class Cancelled(BaseModel):
    outcome: Literal["cancelled"] = "cancelled"


@router.get("/tools")
async def list_tools(caller: ApiCaller, gateway: GatewayDep) -> Listing:
    """The tools that you are granted."""
    tools = gateway.gate.offered(caller)
    return Listing(
        tools=[Listed(**vars(t), input_schema=tool_schemas.input_schema(t)) for t in tools]
    )


# The schema has an operation for each tool. One route serves them, and names that are no tool.
@router.post("/tools/{name:path}", include_in_schema=False)
async def call_tool(
    name: str, request: Request, caller: ApiCaller, gateway: GatewayDep
) -> Response:
    read_arguments = partial(parse_object, await read_body(request))
    is_cancellable = gateway.gate.is_cancellable(caller, name)
    async with while_connected(request.receive) if is_cancellable else nullcontext():
        result = await gateway.gate.call(caller, name, read_arguments)
    return await answer(gateway, result)


async def answer(gateway: Gateway, result: CallResult) -> Response:
    decision = {"X-Decision-Id": result.id}
    if result.refusal:
        error, status, headers = describe(result.refusal)
        return as_json(error, status, {**headers, **decision})
    if result.held:
        pending = await gateway.proposals.propose(result.caller, [result.held])
        return as_json(Proposed(pending_action=pending), 202, decision)
    return as_json(Returned(result=result.data, media=list(result.media)), 200, decision)


@router.get("/actions")
async def list_actions(caller: PollingCaller, gateway: GatewayDep) -> Waiting:
    """Your newest proposals that wait for a yes or an approval, from any client."""
    return Waiting(pending_actions=await gateway.proposals.waiting(caller))


@router.get("/actions/{id}")
async def read_action(id: str, caller: ApiCaller, gateway: GatewayDep) -> ActionStatus:
    """Where a proposal of yours stands, by its id or its reference. It runs nothing."""
    return await gateway.proposals.status(caller, await gateway.proposals.id_of(caller, id))


# Under the name `id`, schemathesis would send any id that it once saw listed. A proposal that has
# ended since answers 410, which it counts as a failure. It follows the schema's link instead.
@router.post("/actions/{id_or_reference}/confirm")
async def confirm_action(id_or_reference: str, caller: ApiCaller, gateway: GatewayDep) -> Confirmed:
    """Run a proposal of yours, by its id or its reference. A repeat returns the same outcome."""
    proposal_id = await gateway.proposals.id_of(caller, id_or_reference)
    answer = (await gateway.confirmations.confirm(caller, proposal_id)).answer
    if isinstance(answer, Refusal):
        raise answer
    gateway.snapshots.forget(caller)
    return answer


@router.post("/actions/{id_or_reference}/cancel")
async def cancel_action(id_or_reference: str, caller: ApiCaller, gateway: GatewayDep) -> Cancelled:
    await gateway.proposals.cancel(caller, await gateway.proposals.id_of(caller, id_or_reference))
    return Cancelled()
