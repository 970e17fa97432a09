"""What an open chat page polls for. While nothing is new, it leaves no record."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel

from doorward.gateway.chat.snapshot import Notice
from doorward.gateway.gate.caller import Caller
from doorward.gateway.policy.decision import decide_permission
from doorward.gateway.policy.files.folder import AGENTS
from doorward.gateway.policy.files.grants import INBOX
from doorward.gateway.server.assembly import Gateway
from doorward.gateway.server.dependencies import GatewayDep, PollingCaller

router = APIRouter(prefix="/api/v1", tags=["chat"])

_PAST_THE_END = 2**31 - 1
"""A cursor at which a page has its total and no items."""


class News(BaseModel):
    version: str
    notices: list[Notice] | None
    """Null while `version` is the one that you gave."""
    inbox: int
    """How many requests wait in your inbox."""


@router.get("/chatbot/news")
async def read_news(
    caller: PollingCaller, gateway: GatewayDep, version: Annotated[str, Query(max_length=64)] = ""
) -> News:
    """What has arrived for you. Give the `version` of the greeting, or of the last answer."""
    inbox = await _count_requests(caller, gateway)
    if version == await gateway.snapshots.version(caller):
        return News(version=version, notices=None, inbox=inbox)
    snapshot = await gateway.snapshots.take(caller)
    return News(version=snapshot.version, notices=snapshot.notices, inbox=inbox)


async def _count_requests(caller: Caller, gateway: Gateway) -> int:
    policy = caller.policy
    count = 0
    if policy.approvers:
        count += (await gateway.approver_view.page(caller, _PAST_THE_END)).total
    has_inbox = decide_permission(policy, caller.principal, INBOX).outcome == "allowed"
    if has_inbox and AGENTS in policy.texts:
        count += (await gateway.views.requests(caller, _PAST_THE_END)).total
    return count
