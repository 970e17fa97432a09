"""Reads and changes the row of a proposal. Only an open one holds its calls, encrypted."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any, Literal

from cryptography.fernet import InvalidToken
from pydantic import TypeAdapter
from sqlalchemy import ColumnElement, Row, select
from sqlalchemy.ext.asyncio import AsyncConnection

from doorward.gateway.gate.caller import Caller
from doorward.gateway.gate.calls import CallRequest
from doorward.gateway.gate.classed_columns import masks_for_arguments
from doorward.gateway.gate.held_call import HeldCall, KeptCall, call_digest
from doorward.gateway.gate.ownership import CLOSED_CONVERSATION, require_roles
from doorward.gateway.infra.errors import Reason, Refusal
from doorward.gateway.infra.keys import Keys
from doorward.gateway.infra.storage.database import Database
from doorward.gateway.infra.storage.tables import conversations, is_id, proposals

AWAITING_CLIENT = "awaiting_client"
"""The state of a proposal that has its yes, and runs once a client can be handed its calls."""
AWAITING_APPROVAL = "awaiting_approval"
"""The state of a proposal that needs no more from its user, and waits for a second person."""
DROPPED = "That proposal has expired: a later message dropped it, and nothing was saved. Ask again."
"""The outcome of a proposal that its chat ended early. Its state is `expired`."""
OPEN = ("pending", AWAITING_APPROVAL, AWAITING_CLIENT)
IS_AWAITING_APPROVAL = proposals.c.state == AWAITING_APPROVAL
IS_PENDING = proposals.c.state == "pending"
IS_OPEN = proposals.c.state.in_(OPEN)
WITH_CONVERSATION_ROLES = select(
    proposals,
    select(conversations.c.roles)
    .where(conversations.c.id == proposals.c.conversation_id)
    .label("conversation_roles"),
)
_CALLS = TypeAdapter(list[HeldCall])
_KEPT_CALLS = TypeAdapter(list[KeptCall])
_WHY_CLOSED = {
    Reason.EXPIRED: "That proposal has expired, and nothing was saved. Ask again.",
    Reason.CANCELLED: "That proposal was cancelled, and nothing was saved.",
    Reason.STALE: "That proposal no longer applies, and nothing was saved. Ask again.",
}


async def find(
    database: Database, caller: Caller, by: Literal["id", "ref"], value: str
) -> Row[Any] | None:
    """The caller's own proposal. It is refused if its conversation is closed to them."""
    if by == "id" and not is_id(value):
        return None
    query = WITH_CONVERSATION_ROLES.where(
        proposals.c.owner == caller.owner, proposals.c[by] == value
    )
    row = (await database.execute(query)).first()
    if row is not None:
        require_roles(caller, row.conversation_roles, CLOSED_CONVERSATION)
    return row


async def lock(db: AsyncConnection, caller: Caller, proposal_id: str) -> Row[Any]:
    """The caller's own proposal, which nobody else can change until the transaction ends."""
    if not is_id(proposal_id):
        raise missing()
    query = select(proposals).where(
        proposals.c.id == proposal_id, proposals.c.owner == caller.owner
    )
    row = (await db.execute(query.with_for_update())).first()
    if row is None:
        raise missing()
    return row


async def close(
    db: AsyncConnection, state: str, *which: ColumnElement[bool], outcome: str | None = None
) -> None:
    update = proposals.update().where(*which)
    await db.execute(update.values(state=state, sealed=None, outcome=outcome))


def missing() -> Refusal:
    return Refusal(Reason.NOT_FOUND, "You have no such proposal. Nothing was saved.")


def state_of(row: Row[Any]) -> str:
    """A proposal is expired from the moment that its time is up, whatever is stored."""
    if row.state in OPEN and row.expires_at <= datetime.now(UTC):
        return Reason.EXPIRED.value
    return str(row.state)


def why_closed(row: Row[Any]) -> str:
    """Says why a proposal ended without running. A request for approval stores its own words."""
    return row.outcome or _WHY_CLOSED[Reason(state_of(row))]


def require_open(row: Row[Any]) -> None:
    state = state_of(row)
    if state not in OPEN:
        raise Refusal(Reason(state), why_closed(row))


def seal(keys: Keys, calls: Sequence[HeldCall]) -> str:
    return keys.proposals.encrypt(_CALLS.dump_json(list(calls))).decode()


def unseal(keys: Keys, sealed: str) -> list[HeldCall]:
    try:
        return _CALLS.validate_json(keys.proposals.decrypt(sealed))
    except InvalidToken:  # The secret key was changed meanwhile.
        raise Refusal(Reason.STALE, _WHY_CLOSED[Reason.STALE]) from None


def keep(keys: Keys, caller: Caller, calls: Sequence[HeldCall]) -> str:
    """The text of the `calls` column. It is masked as the preview is."""
    kept = [
        KeptCall(
            tool=call.tool,
            arguments=_masked_arguments(caller, call),
            digest=call_digest(keys, call.tool, call.arguments),
            seen_untrusted=call.origins.seen_untrusted,
        )
        for call in calls
    ]
    return _KEPT_CALLS.dump_json(kept).decode()


def _masked_arguments(caller: Caller, call: HeldCall) -> dict[str, Any]:
    masked: dict[str, Any] = CallRequest.confirming(caller, call).conceal(call.arguments)
    if tool := caller.policy.pack.tools_by_name.get(call.tool):
        masked |= masks_for_arguments(caller.policy.fields, tool, call.arguments)
    return masked


def kept_calls(row: Row[Any]) -> list[KeptCall]:
    return _KEPT_CALLS.validate_json(row.calls or "[]")
