"""What waits for a person's approval, with only as much of each preview as policy lets them see."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from typing import Any, Literal

from pydantic import BaseModel
from sqlalchemy import select

from doorward.gateway.gate import previews
from doorward.gateway.gate.caller import Caller
from doorward.gateway.gate.calls import CallRequest
from doorward.gateway.gate.classed_columns import masks_for_arguments
from doorward.gateway.gate.gate import Gate
from doorward.gateway.gate.held_call import HeldCall
from doorward.gateway.gate.proposals import table
from doorward.gateway.gate.proposals.approval import Approval, Approver
from doorward.gateway.gate.rows.hooks import RowScopes
from doorward.gateway.gate.rows.resolve import as_key
from doorward.gateway.gate.rows.scope import Row
from doorward.gateway.infra.errors import Refusal
from doorward.gateway.infra.keys import Keys
from doorward.gateway.infra.offload import offload
from doorward.gateway.infra.storage.database import Database
from doorward.gateway.infra.storage.tables import proposals
from doorward.tools import Page

_PAGE = 50
_MOST_CHARACTERS = 2_000_000
_PARTLY_HIDDEN = (
    "Left out: rows and values that policy hides from you, and effects that may quote them."
)


class ApprovalRequest(BaseModel):
    """A call that waits for your approval. Its id is that of its proposal."""

    id: str
    kind: Literal["second_approval"] = "second_approval"
    requester: str
    """The address of who asked. For an agent, that of its member, or else its own name."""
    requester_name: str
    agent: str | None
    tools: list[str]
    preview: str
    waits_for: list[str]
    """The roles that have no approver yet."""
    approved_by: dict[str, str]
    untrusted: bool
    """Whether the call was made after reading text that an outsider wrote."""
    created_at: datetime
    expires_at: datetime


@dataclass(frozen=True)
class ApproverView:
    _database: Database
    _keys: Keys
    _scopes: RowScopes
    _gate: Gate

    async def page(self, person: Caller, cursor: int) -> Page[ApprovalRequest]:
        """The newest first. A page ends early if its previews are long."""
        query = select(proposals.c.id, proposals.c.approval).where(
            table.IS_AWAITING_APPROVAL,
            proposals.c.expires_at > datetime.now(UTC),
            proposals.c.org_id == str(person.principal.org_id),
        )
        query = query.order_by(proposals.c.expires_at.desc(), proposals.c.id)
        stored = {row.id: row.approval for row in await self._database.execute(query)}
        waiting = await offload(partial(_waiting_for, person, stored), stored)
        items: list[ApprovalRequest] = []
        end = cursor
        for proposal_id in waiting[cursor : cursor + _PAGE]:
            if sum(len(item.preview) for item in items) > _MOST_CHARACTERS:
                break
            end += 1
            if item := await self._request(person, proposal_id):
                items.append(item)
        next_cursor = str(end) if end < len(waiting) else None
        return Page(items=items, total=len(waiting), next_cursor=next_cursor)

    async def _request(self, person: Caller, proposal_id: str) -> ApprovalRequest | None:
        """The request for approval, or None if it was settled meanwhile or can no longer run."""
        query = select(proposals).where(proposals.c.id == proposal_id, table.IS_AWAITING_APPROVAL)
        row = (await self._database.execute(query)).first()
        if row is None:
            return None
        try:
            calls = await offload(partial(table.unseal, self._keys, row.sealed), row.sealed)
        except Refusal:
            return None
        if any(call.tool not in person.policy.pack.tools_by_name for call in calls):
            return None
        approval = Approval.of(row)
        return ApprovalRequest(
            id=row.id,
            requester=approval.requester.email,
            requester_name=approval.requester.name,
            agent=approval.run.agent if approval.run else None,
            tools=approval.tools,
            preview="\n\n".join([await self._preview(person, call) for call in calls]),
            waits_for=approval.missing(),
            approved_by=approval.given(),
            untrusted=any(call.origins.seen_untrusted for call in calls),
            created_at=approval.asked_at,
            expires_at=row.expires_at,
        )

    async def _preview(self, person: Caller, call: HeldCall) -> str:
        rows = _named_rows(person, call)
        readable = []
        if rows:
            async with (
                self._database.read() as db,
                self._scopes.open(db, person, writable=False) as scope,
            ):
                for name, row in rows.items():
                    verdict = await scope.judge("read", row)
                    if verdict and verdict.allowed:
                        readable.append(name)
        shows_effects = await self._gate.shows_effects_to(person, call)
        as_seen = partial(_as_seen_by, person, call, readable, shows_effects=shows_effects)
        return await offload(as_seen, call.arguments)


def _waiting_for(person: Caller, stored: Mapping[str, str]) -> Sequence[str]:
    """The requests that the person can advance. One that has all its approvals has yet to run."""
    approver = Approver.of(person)
    approvals = {key: Approval.model_validate_json(text) for key, text in stored.items()}
    return [
        key
        for key, approval in approvals.items()
        if approval.is_for(person.principal)
        and (approval.gains_by(approver) or not approval.missing())
    ]


def _named_rows(person: Caller, call: HeldCall) -> dict[str, Row]:
    pack = person.policy.pack
    rows = {}
    for name, ref in pack.tools_by_name[call.tool].refs.items():
        row_type = pack.rows_by_model[ref.model]
        if name in call.labels and (key := as_key(row_type, str(call.arguments[name]))) is not None:
            rows[name] = Row(row_type, key)
    return rows


def _as_seen_by(
    person: Caller, call: HeldCall, readable: Collection[str], *, shows_effects: bool
) -> str:
    """The requester's own preview, unless it could show something that is hidden from the person.

    Then a row that they may not read has only its id, and a value that they may not see is masked.
    The effects are left out, since they are sentences about those rows and values.
    """
    fields = person.policy.fields
    in_previews = {name for name, declared in fields.classes.items() if declared.model_may_read}
    hidden = in_previews - person.reveals.keys()
    if shows_effects and not hidden and len(readable) == len(call.labels):
        return call.preview
    labels = {
        name: label if name in readable else f"#{call.arguments[name]}"
        for name, label in call.labels.items()
    }
    conceal = CallRequest.confirming(person, call).conceal
    exact = conceal({"arguments": {**call.arguments, **call.labels}, "do": call.effects})
    shown: dict[str, Any] = conceal(
        {"arguments": {**call.arguments, **labels}, "do": call.effects}, hiding=hidden
    )
    tool = person.policy.pack.tools_by_name[call.tool]
    exact["arguments"] |= masks_for_arguments(fields, tool, call.arguments)
    shown["arguments"] |= masks_for_arguments(fields, tool, call.arguments, hidden)
    may_quote_hidden = bool(call.effects) and not hidden.isdisjoint(call.reveals)
    if shows_effects and shown == exact and not may_quote_hidden:
        return call.preview
    ids = {name: call.arguments[name] for name in readable}
    described = previews.describe(tool, shown["arguments"], effects=(), ids=ids, doubted=())
    return f"{described}\n\n{_PARTLY_HIDDEN}"
