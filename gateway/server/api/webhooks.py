"""Events from outside. They carry a signature, and no token."""

from typing import TypeVar

from fastapi import APIRouter, Request
from pydantic import BaseModel

from doorward.gateway.agents.messaging.events import EndedCall, InboundMessage
from doorward.gateway.agents.messaging.outbox import StatusReport
from doorward.gateway.agents.messaging.webhooks import Received, verify
from doorward.gateway.server.assembly import Gateway
from doorward.gateway.server.dependencies import GatewayDep, as_model, read_body, takes

router = APIRouter(prefix="/api/v1/webhooks", tags=["webhooks"])
D = TypeVar("D", bound=BaseModel)


async def _signed(request: Request, gateway: Gateway, model: type[D]) -> D:
    body = await read_body(request)
    verify(gateway.webhook_key, request.headers, body)
    return await as_model(body, model)


@router.post("/message", status_code=202, openapi_extra=takes(InboundMessage))
async def receive_message(request: Request, gateway: GatewayDep) -> Received:
    """Store a contact's message, and wake the agent that drafts replies.

    `contact` is a mail address or a phone number. A text may have 8,000 characters, and a mail
    60,000. A repeated `id` changes nothing. Sign by the Standard Webhooks scheme, where a secret
    that starts with `whsec_` is read as Base64.

    A message that no single contact can have sent waits in the inbox, and never expires. An
    organisation may have 5,000 of those, and 200 from one address. Past that, the answer is 429.
    """
    message = await _signed(request, gateway, InboundMessage)
    return await gateway.webhooks.receive(gateway.policy, message)


@router.post("/call-ended", status_code=202, openapi_extra=takes(EndedCall))
async def receive_call(request: Request, gateway: GatewayDep) -> Received:
    """Store a call's transcript, and start the pipelines that read it."""
    call = await _signed(request, gateway, EndedCall)
    return await gateway.webhooks.receive(gateway.policy, call)


@router.post("/message-status", status_code=204, openapi_extra=takes(StatusReport))
async def receive_status(request: Request, gateway: GatewayDep) -> None:
    """Mark a mail or a text as failed, if its carrier reports that it did not arrive.

    `id` is Twilio's `MessageSid` or the mail's `Message-ID`. The statuses `failed`, `undelivered`,
    `canceled`, `rejected`, `bounced` and `dropped` count as failures. An unknown `id` gets 404.
    Retry that once, since a report can arrive early.
    """
    await gateway.outbox.report(await _signed(request, gateway, StatusReport))
