"""The one inbox: calls that wait for a second person, and what agents wait for.

The first needs only a role that a rule names. The second needs the grant `@inbox`.
"""

from typing import Annotated, Any

from fastapi import APIRouter, Request
from pydantic import Field
from sqlalchemy import Row

from doorward.gateway.agents.inbox import models
from doorward.gateway.agents.inbox.visibility import not_yours
from doorward.gateway.agents.messaging import unassigned
from doorward.gateway.gate.caller import Caller
from doorward.gateway.gate.proposals.approver_view import ApprovalRequest
from doorward.gateway.policy.decision import decide_permission
from doorward.gateway.policy.files.folder import AGENTS
from doorward.gateway.policy.files.grants import INBOX
from doorward.gateway.server.api.agents import Body, Settled, agents_caller
from doorward.gateway.server.assembly import Gateway
from doorward.gateway.server.dependencies import (
    ApiCaller,
    Cursor,
    GatewayDep,
    read_model,
    takes,
)
from doorward.tools import Page

router = APIRouter(prefix="/api/v1", tags=["inbox"])
Item = ApprovalRequest | models.Request
_OPTIONAL_BODY = {"requestBody": {"required": False}}


class Choice(Body):
    option: Annotated[int, Field(ge=0)] | None = None
    """Counted from 0. It is needed where an agent offers several."""


class Refusing(Body):
    reason: Annotated[str, Field(max_length=1000)] | None = None
    """It is told, masked, to whoever asked for your approval."""


@router.get("/inbox")
async def list_requests(caller: ApiCaller, gateway: GatewayDep, cursor: Cursor = 0) -> Page[Item]:
    """Calls for you to approve, agents' requests, contacts who wait, then what has no contact."""
    approvals = await gateway.approver_view.page(caller, cursor)
    items: list[Item] = list(approvals.items)
    if not _has_agents(caller):
        if not (approvals.total or caller.policy.approvers):
            await agents_caller(caller, gateway)  # It refuses, and says why.
        return Page(items=items, total=approvals.total, next_cursor=approvals.next_cursor)
    others = await gateway.views.requests(caller, max(cursor - approvals.total, 0))
    next_cursor = approvals.next_cursor
    if next_cursor is None:
        items += others.items
        next_cursor = others.next_cursor and str(approvals.total + int(others.next_cursor))
    return Page(items=items, total=approvals.total + others.total, next_cursor=next_cursor)


@router.post("/inbox/{id}/approve", openapi_extra=takes(Choice) | _OPTIONAL_BODY)
async def approve_request(
    id: str, request: Request, caller: ApiCaller, gateway: GatewayDep
) -> Settled:
    """Approve a colleague's call or an agent's request.

    The `receipt` of an approval says whether the call ran, and never holds its result. Your own
    request gets 403, and one that is not for you 404. One that is settled, or needs a different
    person, gets 409. One that has expired, or may no longer run, gets 410.
    """
    found = await _find_approval(caller, gateway, id)
    option = (await read_model(request, Choice)).option
    if found:
        return Settled(receipt=await gateway.approvals.approve(caller, found))
    return Settled(receipt=await gateway.inbox.approve(caller, id, option))


@router.post("/inbox/{id}/decline", openapi_extra=takes(Refusing) | _OPTIONAL_BODY)
async def decline_request(
    id: str, request: Request, caller: ApiCaller, gateway: GatewayDep
) -> Settled:
    """Decline a request, or dismiss a contact's message.

    The requester of an approval is told the `reason`. An unassigned message's text is deleted.
    """
    found = await _find_approval(caller, gateway, id)
    reason = (await read_model(request, Refusing)).reason
    if found:
        await gateway.approvals.decline(caller, found, reason or "")
    elif await gateway.replies.is_message(id):
        await gateway.replies.dismiss(caller, id)
    elif unassigned.is_id(id):
        await gateway.assigning.dismiss(caller, id)
    else:
        await gateway.inbox.decline(caller, id)
    return Settled()


def _has_agents(caller: Caller) -> bool:
    """Whether agents' requests can be in this caller's inbox."""
    policy = caller.policy
    is_granted = decide_permission(policy, caller.principal, INBOX).outcome == "allowed"
    return is_granted and AGENTS in policy.texts


async def _find_approval(caller: Caller, gateway: Gateway, request_id: str) -> Row[Any] | None:
    """None if the id can only be of an agent's request, which the caller must then have access to.

    Where approvals are in use, everyone has an inbox, so an unknown id is only not found.
    """
    if found := await gateway.approvals.find(caller, request_id):
        return found
    if caller.policy.approvers and not _has_agents(caller):
        details = {"reason": "not_found"}
        await gateway.trail.record(caller.record("request.settle", None, details, "denied"))
        raise not_yours()
    await agents_caller(caller, gateway)
    return None
