"""Whether a call that one revision judged would go otherwise under another.

No handler runs, and rows are read as they are now. Where that cannot settle it, the answer is
"unknown", never a guess.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

from sqlalchemy import func, select
from sqlalchemy.ext.asyncio import AsyncConnection

from doorward.gateway import catalog
from doorward.gateway.caller import Caller
from doorward.gateway.policy import Policy, sql, tree
from doorward.gateway.refusals import Reason
from doorward.gateway.review.phrasing import facts, left, reach
from doorward.gateway.rows.scope import Row
from doorward.tools import Pack, RowType, Tool

_BEFORE_RULES = (Reason.INVALID, Reason.AMBIGUOUS, Reason.NOT_FOUND)
_STALE = "its rows have changed since"


@dataclass(frozen=True)
class Judged:
    caller: Caller
    tool: str
    reason: str
    arguments: Mapping[str, Any]
    """Those that are known, as rules see them."""
    rows: Mapping[str, Row]
    """By argument. A 404's unreadable row is under ""."""


@dataclass(frozen=True)
class Change:
    result: Literal["same", "changed", "unknown"]
    how: str = ""


SAME = Change("same")


async def rejudge(db: AsyncConnection, call: Judged, policy: Policy) -> Change:
    before = call.caller
    after = replace(before, policy=policy, principal=policy.with_roles(before.principal))
    pack = policy.schema.pack
    tool = pack.tools_by_name.get(call.tool)
    granted = catalog.grant(policy, after.principal, tool).allowed
    if granted == (call.reason == Reason.NOT_GRANTED):
        return Change("changed", "not granted -> granted" if granted else "granted -> not granted")
    if tool is None or not granted:
        return SAME
    return await _Comparison(db, pack, call, tool, _Side(before), _Side(after)).run()


class _Side:
    def __init__(self, caller: Caller) -> None:
        self.caller, self.known = caller, facts(caller.policy, caller.principal)

    def reach(self, row: RowType, action: str) -> tree.Expr:
        return reach(self.caller.policy, row.name, action, self.known)

    def holds(self, entry: str, call: Judged) -> tree.Expr:
        given = {"args": call.arguments, "channel": self.caller.channel}
        return left(self.caller.policy, (entry, call.tool), self.known | {"call": given})


@dataclass(frozen=True)
class _Comparison:
    db: AsyncConnection
    pack: Pack
    call: Judged
    tool: Tool[Any, Any]
    old: _Side
    new: _Side

    async def run(self) -> Change:
        call, tool = self.call, self.tool
        checks = [("read", row) for row in call.rows.values()]
        if call.reason not in _BEFORE_RULES:
            checks += [(tool.action, r) for r in call.rows.values() if r.type.model is tool.target]
        for action, row in dict.fromkeys(checks):
            if self._differs(row.type, action) and (change := await self._on_row(action, row)):
                return change
        if call.reason in _BEFORE_RULES:
            named = (self.pack.rows_by_model[ref.model] for ref in tool.refs.values())
            if "" not in call.rows and any(self._differs(row, "read") for row in named):
                return Change("unknown", "the words that named a row are not kept")
            return SAME
        if change := self._on_call("forbid_call", "not forbidden", "forbidden"):
            return change
        if call.reason == Reason.FORBIDDEN:
            return SAME
        return (
            self._on_call("needs_confirmation", "runs at once", "waits for a yes")
            or (self._on_writes(checks) if tool.writes else await self._on_reads(checks))
            or SAME
        )

    def _differs(self, row: RowType, action: str) -> bool:
        return self.old.reach(row, action) != self.new.reach(row, action)

    async def _on_row(self, action: str, row: Row) -> Change | None:
        source = row.type.table.alias()
        sides = (side.reach(row.type, action) for side in (self.old, self.new))
        query = select(*(sql.where(one, {"row": source}, listing=False) for one in sides))
        found = (await self.db.execute(query.select_from(source).where(row.is_in(source)))).first()
        hidden = self.call.rows.get("") == row
        refused = self.call.reason == Reason.ROW_DENIED and action != "read"
        if found is None or bool(found[0]) == (hidden or refused):
            return Change("unknown", _STALE)
        if found[0] == found[1]:
            return None
        verdicts = "denied -> allowed" if found[1] else "allowed -> denied"
        return Change("changed", f"{action} {row.type.name}: {verdicts}")

    def _on_call(self, entry: str, *states: str) -> Change | None:
        was, now = self.old.holds(entry, self.call), self.new.holds(entry, self.call)
        if was == now:
            return None
        if not isinstance(was, bool):  # The record says how it came out.
            held = (Reason.NEEDS_CONFIRMATION, Reason.CONFIRMED)
            was = self.call.reason in (held if entry != "forbid_call" else [Reason.FORBIDDEN])
        if not isinstance(now, bool):
            return Change("unknown", f"{next(tree.paths(now))} is not kept")
        return None if was == now else Change("changed", f"{states[was]} -> {states[now]}")

    def _on_writes(self, checked: list[tuple[str, Row]]) -> Change | None:
        settled = {(action, row.type) for action, row in checked}
        actions = {"create", "update", "delete", self.tool.action}
        for row in self.pack.rows:
            if any(self._differs(row, a) for a in actions if (a, row) not in settled):
                return Change("unknown", f"what it wrote is not kept, and {row.name} rules differ")
        return None

    async def _on_reads(self, checked: list[tuple[str, Row]]) -> Change | None:
        """A read of no one row lists them, so any that comes or goes may change its result."""
        target = self.pack.rows_by_model[self.tool.target] if self.tool.target else None
        listed = [] if target is None or any(r.type is target for _, r in checked) else [target]
        for row in [*listed, *(self._parents(target) if target else self.pack.rows)]:
            if self._differs(row, "read"):
                was, now = self.old.reach(row, "read"), self.new.reach(row, "read")
                lost, gained = await self._count(row, was, now), await self._count(row, now, was)
                if (lost or gained) and row is not target:
                    return Change("unknown", f"it may read {row.name} rows, whose scope differs")
                if lost or gained:
                    return Change("changed", f"{row.name} rows in scope: -{lost}, +{gained}")
        return None

    def _parents(self, row: RowType) -> list[RowType]:
        """The types that it refers to. A hidden one is absent from a join, and takes rows along."""
        tables = {key.column.table for key in row.table.foreign_keys}
        return [other for other in self.pack.rows if other.table in tables and other is not row]

    async def _count(self, row: RowType, inside: tree.Expr, outside: tree.Expr) -> int:
        source = row.table.alias()
        only = sql.where(tree.all_of([inside, tree.negate(outside)]), {"row": source}, listing=True)
        return await self.db.scalar(select(func.count()).select_from(source).where(only)) or 0
