"""The routes by which a person sees to work that was not done. They need the grant `@inbox`."""

from typing import Annotated

from fastapi import APIRouter, Request
from pydantic import Field

from doorward.gateway.agents.inbox import models
from doorward.gateway.agents.inbox.follow_ups import FollowUp
from doorward.gateway.server.api.agents import Body, InboxCaller
from doorward.gateway.server.dependencies import GatewayDep, read_model, takes

router = APIRouter(prefix="/api/v1", tags=["agents"])


class TakeOver(Body):
    proposal: Annotated[str, Field(min_length=1, max_length=64)] | None = None
    """The `proposal` of an earlier answer, whose preview you confirm."""


@router.post("/runs/{id}/retry")
async def retry_run(id: str, caller: InboxCaller, gateway: GatewayDep) -> models.RunDetail:
    """Try a run again that has failed or waits out an outage. None of its writes is repeated.

    It works where `can_retry` is true, which is not so once the agent has written in that step.
    """
    await gateway.limiter.charge_message(caller)
    await gateway.follow_ups.retry(caller, id)
    return await gateway.views.run(caller, id)


@router.post(
    "/runs/{id}/not-done/{item}",
    openapi_extra=takes(TakeOver) | {"requestBody": {"required": False}},
)
async def take_over_call(
    id: str, item: str, request: Request, caller: InboxCaller, gateway: GatewayDep
) -> FollowUp:
    """Make a call that a run could not make, as yourself.

    `item` is from the run's `not_done`. If the answer has a `proposal`, post that here to confirm
    it.
    """
    proposal = (await read_model(request, TakeOver)).proposal
    return await gateway.follow_ups.take_over(caller, id, item, proposal)


@router.post("/outbox/{id}/retry")
async def retry_letter(id: str, caller: InboxCaller, gateway: GatewayDep) -> FollowUp:
    """Send a failed message again, as yourself. One that may have arrived is refused."""
    await gateway.limiter.charge_message(caller)
    return await gateway.follow_ups.resend(caller, id)
