"""Compares two revisions on a call of a pack's tool, whose rows are read as they are now."""

from collections.abc import Sequence

from sqlalchemy import func, select
from sqlalchemy.ext.asyncio import AsyncConnection

from doorward.gateway.gate.rows.scope import Row
from doorward.gateway.infra.errors import Reason
from doorward.gateway.policy.decision import row_checks
from doorward.gateway.policy.decision_types import AnyTool, Check
from doorward.gateway.policy.language import to_sql, tree
from doorward.gateway.review.reevaluation import changed_rows
from doorward.gateway.review.reevaluation.comparison import Comparison
from doorward.gateway.review.reevaluation.types import DecisionChange, unknown
from doorward.tools import RowType


class PackCall:
    def __init__(self, db: AsyncConnection, comparison: Comparison) -> None:
        self._db = db
        self._comparison = comparison
        self._recorded = comparison.recorded
        self._old = comparison.old
        self._new = comparison.new
        self._pack = comparison.new.who.policy.pack

    async def compare(self, tool: AnyTool) -> DecisionChange | None:
        """The gate resolves names, applies the call rules, and then judges the tool's action."""
        recorded = self._recorded
        reads = [recorded.unreadable] if recorded.unreadable else list(recorded.rows.values())
        for row in reads:
            if change := await self._on_row("read", row):
                return change
        if recorded.refused_before_rules:
            named = (self._pack.rows_by_model[ref.model] for ref in tool.refs.values())
            if not recorded.unreadable and any(self._differs(row, "read") for row in named):
                return unknown("the words that named a row are not kept")
            return None
        change = self._comparison.on_check(Check.RULES)
        if change or recorded.reason == Reason.FORBIDDEN:
            return change

        checked = [
            (action, recorded.rows[argument])
            for action, _, argument in row_checks(tool)
            if argument is not None and argument in recorded.rows
        ]
        for action, row in checked:
            if action != "read" and (change := await self._on_row(action, row)):
                return change
        if recorded.reason != Reason.ROW_DENIED and (change := self._comparison.on_holds()):
            return change
        if tool.writes:
            return self._on_writes(tool, checked)
        return await self._on_reads(tool, checked)

    def _differs(self, row_type: RowType, action: str) -> bool:
        name = row_type.name
        return self._old.allowed_rows(name, action) != self._new.allowed_rows(name, action)

    async def _on_row(self, action: str, row: Row) -> DecisionChange | None:
        if not self._differs(row.type, action):
            return None
        source = row.type.table.alias()
        conditions = [side.allowed_rows(row.type.name, action) for side in (self._old, self._new)]
        query = select(*(to_sql.where(one, {"row": source}, listing=False) for one in conditions))
        found = (await self._db.execute(query.select_from(source).where(row.is_in(source)))).first()
        if action == "read":
            was_allowed = row != self._recorded.unreadable
        else:
            was_allowed = self._recorded.reason != Reason.ROW_DENIED
        if found is None or bool(found[0]) != was_allowed:
            return unknown("its rows have changed since")
        if bool(found[1]) == was_allowed:
            return None
        verdicts = "allowed -> denied" if was_allowed else "denied -> allowed"
        return await self._changed_rows(f"{action} {row.type.name}: {verdicts}", action, [row])

    async def _changed_rows(self, how: str, action: str, rows: Sequence[Row]) -> DecisionChange:
        if not rows:
            return DecisionChange("changed", how)
        return DecisionChange(
            "changed",
            how,
            rows=tuple(rows),
            old_rule=await changed_rows.deciding_rule(self._db, self._old.who, action, rows[0]),
            new_rule=await changed_rows.deciding_rule(self._db, self._new.who, action, rows[0]),
        )

    def _on_writes(self, tool: AnyTool, checked: list[tuple[str, Row]]) -> DecisionChange | None:
        settled = {(action, row.type) for action, row in checked}
        for row_type in self._pack.database_rows:
            for action in ("create", "update", "delete", tool.action):
                if (action, row_type) not in settled and self._differs(row_type, action):
                    return unknown(f"what it wrote is not kept, and {row_type.name} rules differ")
        if tool.sends and self._old.has_pipelines() != self._new.has_pipelines():
            return unknown("it may start a pipeline, and the tier differs")
        return None

    async def _on_reads(
        self, tool: AnyTool, checked: list[tuple[str, Row]]
    ) -> DecisionChange | None:
        """A read that names no row lists them, so any that comes or goes may change its result."""
        target = self._pack.rows_by_model[tool.target] if tool.target else None
        row_types = self._parents(target) if target else list(self._pack.database_rows)
        if target and not any(row.type is target for _, row in checked):
            row_types.insert(0, target)
        for row_type in row_types:
            if not self._differs(row_type, "read"):
                continue
            was = self._old.allowed_rows(row_type.name, "read")
            now = self._new.allowed_rows(row_type.name, "read")
            lost = await self._count(row_type, inside=was, outside=now)
            gained = await self._count(row_type, inside=now, outside=was)
            if (lost or gained) and row_type is target:
                rows = await changed_rows.first_few(self._db, self._old.who, row_type, was, now)
                how = f"{row_type.name} rows in scope: -{lost}, +{gained}"
                return await self._changed_rows(how, "read", rows)
            if lost or gained:
                return unknown(f"it may read {row_type.name} rows, whose scope differs")
        return None

    def _parents(self, row_type: RowType) -> list[RowType]:
        """The types that it refers to. A hidden one is absent from a join, and takes rows along."""
        tables = {key.column.table for key in row_type.table.foreign_keys}
        others = (other for other in self._pack.database_rows if other is not row_type)
        return [other for other in others if other.table in tables]

    async def _count(self, row_type: RowType, inside: tree.Expr, outside: tree.Expr) -> int:
        source = row_type.table.alias()
        condition = tree.all_of([inside, tree.negate(outside)])
        only = to_sql.where(condition, {"row": source}, listing=True)
        return await self._db.scalar(select(func.count()).select_from(source).where(only)) or 0
