"""The routes for agents' work. They need the grant `@inbox`, which only a person can have."""

from typing import Annotated

from fastapi import APIRouter, Depends, Request
from pydantic import BaseModel, ConfigDict, Field

from doorward.gateway.agents.identities import agency_of
from doorward.gateway.agents.inbox import models, views
from doorward.gateway.agents.inbox.actions import Kind, Order
from doorward.gateway.agents.inbox.replies import Replied
from doorward.gateway.gate.caller import Caller
from doorward.gateway.policy.files.grants import INBOX
from doorward.gateway.server.api.request_schemas import NOT_BLANK
from doorward.gateway.server.dependencies import (
    ApiCaller,
    Cursor,
    GatewayDep,
    read_model,
    require_permission,
    takes,
)
from doorward.tools import Medium, Page, Ref, given, schema_rules

router = APIRouter(prefix="/api/v1", tags=["agents"])
_Name = Annotated[str, Field(max_length=64)]


async def agents_caller(caller: ApiCaller, gateway: GatewayDep) -> Caller:
    await require_permission(gateway, caller, INBOX)
    agency_of(caller.policy)  # It refuses if the policy has no agents.
    return caller


InboxCaller = Annotated[Caller, Depends(agents_caller)]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid")


class NewRun(Body):
    model_config = schema_rules(
        {
            "if": given("kind", const="briefing"),
            "then": given("contact"),
            "else": {
                "anyOf": [given("template"), given("prompt", type="string", pattern=NOT_BLANK)]
            },
        }
    )

    kind: Kind = "task"
    agent: _Name | None = None
    prompt: Annotated[str, Field(max_length=2000)] | None = None
    template: _Name | None = None
    contact: Ref | None = None


class Reply(Body):
    text: Annotated[str, Field(min_length=1, max_length=2000)]


class OwnReply(Body):
    text: Annotated[str, Field(max_length=60_000, pattern=NOT_BLANK)]
    channel: Medium | None = None
    """By default, the one by which the contact wrote last."""


class Assignment(Body):
    contact: Ref


class Settled(BaseModel):
    receipt: str | None = None


@router.get("/agents")
async def list_agents(caller: InboxCaller) -> models.Staff:
    """The agents to which you can give work, and the plan templates."""
    return views.staff(caller)


@router.post("/runs", status_code=201, openapi_extra=takes(NewRun))
async def start_run(request: Request, caller: InboxCaller, gateway: GatewayDep) -> models.RunDetail:
    """Give an agent a task, a plan to draw up or follow, or a briefing to write."""
    order = Order(**dict(await read_model(request, NewRun)))
    await gateway.limiter.charge_message(caller)
    return await gateway.views.run(caller, await gateway.inbox.start(caller, order))


@router.get("/runs")
async def list_runs(
    caller: InboxCaller, gateway: GatewayDep, cursor: Cursor = 0
) -> Page[models.RunHeading]:
    """List the runs that you may see."""
    return await gateway.views.runs(caller, cursor)


@router.get("/runs/{id}")
async def read_run(id: str, caller: InboxCaller, gateway: GatewayDep) -> models.RunDetail:
    """Show a run, with its timeline and what it left `not_done`."""
    return await gateway.views.run(caller, id)


@router.post("/runs/{id}/cancel")
async def cancel_run(id: str, caller: InboxCaller, gateway: GatewayDep) -> models.RunDetail:
    """Stop a run."""
    await gateway.inbox.cancel(caller, id)
    return await gateway.views.run(caller, id)


@router.post("/inbox/{id}/assign", openapi_extra=takes(Assignment))
async def assign_request(
    id: str, request: Request, caller: InboxCaller, gateway: GatewayDep
) -> Settled:
    """Put a message or a call that has no contact in the thread of one whom you look after.

    It is then handled as if that contact had just sent it. Replies go to the contact's own address.
    """
    contact = (await read_model(request, Assignment)).contact
    return Settled(receipt=await gateway.assigning.assign(caller, id, contact))


@router.post("/inbox/{id}/answer", openapi_extra=takes(Reply))
async def answer_request(
    id: str, request: Request, caller: InboxCaller, gateway: GatewayDep
) -> Settled:
    """Answer an agent's question."""
    await gateway.inbox.answer(caller, id, (await read_model(request, Reply)).text)
    return Settled()


@router.post("/inbox/{id}/reply", openapi_extra=takes(OwnReply))
async def reply_to_contact(
    id: str, request: Request, caller: InboxCaller, gateway: GatewayDep
) -> Replied:
    """Send your own text, as your own call. `id` is of an item with `messages`, or of the last.

    If the contact has written again since, the answer is 409.
    """
    reply = await read_model(request, OwnReply)
    return await gateway.replies.send(caller, id, reply.text, reply.channel)


@router.get("/schedules")
async def list_schedules(
    caller: InboxCaller, gateway: GatewayDep, cursor: Cursor = 0
) -> Page[models.Schedule]:
    """List the schedules that you may see."""
    return await gateway.views.schedules(caller, cursor)


@router.post("/schedules/{id}/cancel")
async def stop_schedule(id: str, caller: InboxCaller, gateway: GatewayDep) -> Settled:
    """Stop a schedule."""
    await gateway.inbox.unschedule(caller, id)
    return Settled()


@router.get("/outbox")
async def list_letters(
    caller: InboxCaller, gateway: GatewayDep, cursor: Cursor = 0
) -> Page[models.Sent]:
    """List outgoing messages. Each reading is recorded in the audit trail."""
    return await gateway.views.outbox(caller, cursor)
