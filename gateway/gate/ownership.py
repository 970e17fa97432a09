"""Who reaches a stored conversation, response or proposal: its owner, with the roles of that time.

Each has those roles in its `roles` column, as a JSON list.

A closed proposal outside a conversation is no longer listed, and confirming it gets a new decision.
"""

import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Literal

from sqlalchemy import select

from doorward.gateway.gate.caller import Caller
from doorward.gateway.infra.audit.trail import Record, Trail
from doorward.gateway.infra.errors import Reason, Refusal
from doorward.gateway.infra.storage.database import Database
from doorward.gateway.infra.storage.tables import conversations, is_id, proposals, responses

CLOSED_CONVERSATION = (
    "That conversation was made under a role that you no longer hold. "
    "You can delete it, but not read or continue it."
)
MISSING = "there is none with this id"
OF_ANOTHER_ORGANISATION = "it is another organisation's"
_OF_ANOTHER_USER = "it is another user's"
_TABLES = {"chatbot_session": conversations, "proposal": proposals, "response": responses}
_Stored = Literal["chatbot_session", "proposal", "response"]


def roles_of(caller: Caller, earlier: str = "[]") -> str:
    """The `roles` of what the caller makes, or of what they add to.

    Inherited roles count. Groups do not, so a policy can rename or regroup them and close nothing.
    """
    held = caller.principal.roles.intersection(caller.policy.pack.roles)
    return json.dumps(sorted(held.union(json.loads(earlier))))


def lost_roles(caller: Caller, roles: str | None) -> list[str]:
    """A role that the caller now has through another one, as after a promotion, is not lost."""
    held = caller.principal.roles | caller.principal.assigned_roles
    return sorted(set(json.loads(roles or "[]")) - held)


def require_roles(caller: Caller, roles: str | None, message: str) -> None:
    lost = lost_roles(caller, roles)
    if lost:
        raise Refusal(Reason.FORBIDDEN, message, cause=f"made under {', '.join(lost)}")


@asynccontextmanager
async def recording_refusals(
    database: Database, trail: Trail, caller: Caller, action: str, resource_type: _Stored, key: str
) -> AsyncIterator[None]:
    """Records a refusal from the block. The block must have closed its connection by then."""
    try:
        yield
    except Refusal as refusal:
        if refusal.reason is not Reason.UNAVAILABLE:
            record = await refused_attempt(database, caller, action, resource_type, key, refusal)
            await trail.record(record)
        raise


async def refused_attempt(
    database: Database,
    caller: Caller,
    action: str,
    resource_type: _Stored,
    key: str,
    refusal: Refusal,
    by: Literal["id", "ref"] = "id",
) -> Record:
    """The record of a refused attempt on a conversation, a response or a proposal.

    Only this record tells someone else's from a missing one. Both cost the same work.
    """
    resource_id = key if is_id(key) else None
    cause = refusal.cause
    if refusal.reason is Reason.NOT_FOUND:
        table = _TABLES[resource_type]
        query = select(table.c.owner).where(table.c[by] == key).limit(1)
        could_exist = by == "ref" or resource_id is not None
        owner = (await database.execute(query)).scalar() if could_exist else None
        cause = MISSING if owner is None else _whose(owner, caller)
    details: dict[str, str] = {"reason": refusal.reason, "channel": caller.channel}
    if cause:
        details["cause"] = cause
    return caller.record(action, (resource_type, resource_id), details, "denied")


def _whose(owner: str, caller: Caller) -> str | None:
    """An owner is `KIND/ORGANISATION/ID`."""
    if owner == caller.owner:
        return None
    if owner.split("/")[1] == caller.owner.split("/")[1]:
        return _OF_ANOTHER_USER
    return OF_ANOTHER_ORGANISATION
