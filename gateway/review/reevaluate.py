"""Whether a call that one revision decided would go otherwise under another.

The call is decided under both revisions, and the two traces are compared. No tool runs, and rows
are read as they are now. Where that cannot settle it, the answer is "unknown", never a guess.

A call is unknown if:

- A rule reads an argument that the trail did not keep, or the call named a hidden row in words.
- The row has changed since, or the user is gone.
- The rules differ for a type that the tool may write, or that its rows refer to.
- The call went to a user's database, and a table's rules, pin or classes differ.
- An outside tool's pin, declaration or row rules differ.
- A page gains or loses the tool, and the call came from a chat.
- A class would be shown, and the record does not list the classes that its result held.
- The tool may start a pipeline, and the tier gains or loses `pipelines`.
- A rule reads a total that is new or redefined.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from sqlalchemy import func, select
from sqlalchemy.ext.asyncio import AsyncConnection

from doorward.gateway.gate.fixed_arguments import LACKS_CLAIM
from doorward.gateway.gate.rows.resolve import NO_SUCH_ROW
from doorward.gateway.gate.rows.scope import Row
from doorward.gateway.infra.errors import Reason
from doorward.gateway.policy import Location, Policy
from doorward.gateway.policy.catalog.database_rows import DatabaseRow
from doorward.gateway.policy.catalog.database_tool import DatabaseTool
from doorward.gateway.policy.catalog.external_tool import OutsideTool
from doorward.gateway.policy.decision import (
    admit,
    decide,
    decide_reveal,
    decide_row,
    decide_shown,
    row_checks,
)
from doorward.gateway.policy.decision_types import AnyTool, Check, Decision, RequestedCall, Step
from doorward.gateway.policy.language import to_sql, tree
from doorward.gateway.policy.types import TotalValues
from doorward.gateway.review import changed_rows, hidden_rows
from doorward.gateway.review.partial_caller import PartialCaller
from doorward.tools import Pack, RowType

_NOT_ADMITTED = {
    Check.TOOL: "not granted",
    Check.ALLOWLIST: "not on the allowlist",
    Check.SCOPE: "outside the tool's scope",
    Check.GRANT: "not granted",
    Check.TIER: "not in the tier",
    Check.NARROWING: "not on the page",
    Check.CLIENT: "not offered by the client",
}
_STATES = {
    Check.RULES: ("not forbidden", "forbidden"),
    Check.CONFIRMATION: ("runs at once", "waits for a yes"),
}
"""What to call a call that passes a check, and one that the check stops."""
_STOPPED = {
    Check.RULES: (Reason.FORBIDDEN,),
    Check.CONFIRMATION: (Reason.NEEDS_CONFIRMATION, Reason.CONFIRMED),
}
"""The recorded reasons which show that a check stopped a call."""


@dataclass(frozen=True, kw_only=True)
class RecordedCall:
    who: PartialCaller
    """The caller, under the revision that decided the call."""
    call: RequestedCall
    reason: str
    rows: Mapping[str, Row]
    """The stored row that each argument names."""
    approvers: Sequence[str]
    """The roles for whose approval it waited."""
    cause: str | None
    """What the trail says of a refusal, and the caller was not told."""
    page: str | None = None
    """The page that it came from, if that is known and both revisions have it."""
    tables: Sequence[str] = ()
    """The row types that a query read, if it ran."""
    may_be_narrowed: bool
    """Whether an unknown page or turn may have narrowed the caller's tools."""

    @property
    def unreadable(self) -> Row | None:
        """The row behind a 404."""
        return hidden_rows.unreadable(self.who.policy, self.cause)

    @property
    def refused_before_rules(self) -> bool:
        """Whether its arguments or its names failed. A tool can give the same reasons, later."""
        if self.reason == Reason.INVALID:
            return not self.call.arguments  # Only valid ones are recorded.
        if self.reason == Reason.NOT_FOUND:
            return self.cause == NO_SUCH_ROW or self.unreadable is not None
        return self.reason == Reason.AMBIGUOUS or self.cause == LACKS_CLAIM


@dataclass(frozen=True)
class DecisionChange:
    result: Literal["same", "changed", "unknown"]
    how: str = ""
    rows: tuple[Row, ...] = ()
    """The rows whose verdict changes. Of a listing, only the first few."""
    old_rule: Location | None = None
    """The line that decided it, or decided the first of the rows. None for a default."""
    new_rule: Location | None = None


SAME = DecisionChange("same")
_REDECLARED = DecisionChange("unknown", "its pin or its declaration differs")


def _changed(how: str, was: Step | None, now: Step | None) -> DecisionChange:
    return DecisionChange(
        "changed", how, old_rule=was.rule if was else None, new_rule=now.rule if now else None
    )


def _unknown(why: str) -> DecisionChange:
    return DecisionChange("unknown", why)


def _approval_by(roles: Iterable[str]) -> str:
    return f"approval by {' and '.join(sorted(roles))}" if roles else "no approval"


async def reevaluate(db: AsyncConnection, recorded: RecordedCall, policy: Policy) -> DecisionChange:
    before = recorded.who
    after = before.under(policy)
    call = recorded.call
    admission = admit(before.policy, before.principal, call)
    was_not_admitted = recorded.reason == Reason.NOT_GRANTED and not call.arguments
    if was_not_admitted and admission.outcome != "denied":
        # The record does not keep the page, the turn or the client that left the tool out.
        call = replace(call, only=frozenset())
    elif admission.reason is Check.ALLOWLIST:
        call = replace(call, only=None)  # An agent's turn is narrowed from its old allowlist.
    old = _Revision(before, decide(before.policy, before.principal, call))
    if recorded.page is not None:
        call = replace(call, only=policy.pages[recorded.page])
    # The origins follow from the text that a revision marks as untrusted. Only a chat reads marks.
    if call.channel == "chat" and policy.fields.untrusted != before.policy.fields.untrusted:
        call = replace(call, origins=None)
    name = admission.name
    is_redeclared = _declaration(before.policy, name) != _declaration(policy, name)
    if is_redeclared:
        call = replace(call, arguments=None)  # They may not fit the tool as it is now declared.
    call = replace(call, totals=_carried_over(call.totals, before.policy, policy))
    new = _Revision(after, decide(policy, after.principal, call))
    comparison = _Comparison(
        db=db, recorded=recorded, old=old, new=new, is_redeclared=is_redeclared
    )
    return await comparison.run()


def reevaluate_fields(
    recorded: RecordedCall, classes: Iterable[str], policy: Policy
) -> DecisionChange:
    """Compares what the call's result shows of these classes of protected values."""
    before = recorded.who
    after = before.under(policy)
    call = replace(recorded.call, confirmed=recorded.reason in (Reason.CONFIRMED, Reason.APPROVED))
    for field_class in classes:
        tool = before.policy.pack.tools_by_name[call.name]
        if field_class not in policy.fields.with_default:
            return _unknown(f"the candidate has no class {field_class}")
        was = decide_shown(before.policy, before.principal, tool, call, field_class)
        now = decide_shown(policy, after.principal, tool, call, field_class)
        if (was.outcome, was.passes_if) == (now.outcome, now.passes_if):
            continue
        if "undecided" in (was.outcome, now.outcome):
            return _unknown(f"{now.missing or was.missing} is not kept")
        way = "masked -> shown" if now.outcome == "allowed" else "shown -> masked"
        return _changed(f"{field_class}: {way}", was, now)
    return SAME


def _carried_over(values: TotalValues, old: Policy, new: Policy) -> TotalValues:
    """The values that were judged, for each total of the new revision that means the same."""
    return {
        name: value
        for name, total in new.limits.totals.items()
        for old_name, value in values.items()
        if total.same_as(old.limits.totals[old_name])
    }


def _declaration(policy: Policy, name: str) -> object:
    """All that decides a call of an outside or a database's tool, other than the rules."""
    tool = policy.pack.tools_by_name.get(name)
    if isinstance(tool, DatabaseTool):
        write = tool.row and (tool.row.name, tool.action, tool.columns)
        return tool.service, tool.operation, tool.sql, tool.parameters, write
    if not isinstance(tool, OutsideTool):
        return None
    fetch = tool.fetch and (_declaration(policy, tool.fetch.tool.name), tool.fetch.arguments)
    kept_apart = policy.organisations and policy.organisations.for_tool(name)
    request = tool.service, tool.via, tool.pin, tool.fixed, tool.headers, tool.segments
    return request, tool.kind, tool.action, tool.rows, fetch, kept_apart


@dataclass(frozen=True)
class _Revision:
    """One side of a comparison."""

    who: PartialCaller
    decision: Decision

    @property
    def not_admitted(self) -> Check | None:
        """The check that denies the caller the tool, if one does."""
        decision = self.decision
        if decision.outcome == "denied" and decision.reason in _NOT_ADMITTED:
            return decision.reason
        return None

    def allowed_rows(self, type_name: str, action: str) -> tree.Expr:
        return decide_row(self.who.policy, self.who.principal, action, type_name).passes_if

    def typed_rows(self, type_name: str, action: str) -> object:
        """`allowed_rows` with the types that it reads, since a value of another type denies."""
        condition = self.allowed_rows(type_name, action)
        return condition, [(path.type.kind, path.type.nullable) for path in tree.paths(condition)]

    def tables(self, service: str) -> Mapping[str, DatabaseRow]:
        return self.who.policy.databases[service].rows

    def readable(self, service: str, type_name: str) -> object:
        """All that decides what the caller can read of a database's table. None if nothing."""
        policy = self.who.policy
        row = self.tables(service).get(type_name)
        if row is None or self.allowed_rows(type_name, "read") is False:
            return None
        columns = []
        for column in row.table.c:
            if name := policy.fields.by_column.get(f"{type_name}.{column.key}"):
                field_class = policy.fields.classes[name]
                reveal = decide_reveal(policy, self.who.principal, name)
                usable_if = field_class.model_may_read and reveal.passes_if
                columns.append((column.key, name, field_class.mask, usable_if))
        return row.pin, self.typed_rows(type_name, "read"), columns

    def narrowings(self) -> set[str]:
        """The pages, or for an agent the agents that it may hand work to, that have the tool."""
        policy = self.who.policy
        tool = self.decision.name
        if self.who.caller.principal.kind == "user":
            return {page for page, tools in policy.pages.items() if tool in tools}
        return {name for name in policy.agents.agents if policy.agents.permits(name, tool)}

    def has_pipelines(self) -> bool:
        return "pipelines" in self.who.policy.limits.tier(self.who.caller.principal.org_id).features


@dataclass(frozen=True, kw_only=True)
class _Comparison:
    db: AsyncConnection
    recorded: RecordedCall
    old: _Revision
    new: _Revision
    is_redeclared: bool

    @property
    def pack(self) -> Pack:
        return self.new.who.policy.pack

    async def run(self) -> DecisionChange:
        """Reports the first difference, in the gate's order."""
        change = self._on_admission()
        tool = self.new.decision.tool
        if change or self.new.not_admitted or tool is None:
            return change or SAME
        if self.is_redeclared:
            return _REDECLARED
        if name := self._redefined_total():
            return _unknown(f"the total {name} differs, and its calls are not kept")
        if isinstance(tool, OutsideTool):
            change = self._on_outside_call(tool)
        elif isinstance(tool, DatabaseTool):
            change = self._on_database_call(tool)
        else:
            change = await self._on_stored_call(tool)
        return change or self._on_narrowing() or SAME

    def _redefined_total(self) -> str | None:
        """A total on which the new decision turns, and whose name had another meaning."""
        before = self.old.who.policy.limits.totals
        after = self.new.who.policy.limits.totals
        for step in self.new.decision.remainder:
            for path in tree.paths(step.passes_if):
                match path:
                    case tree.Path("call", ("totals", name)) if name in before:
                        if not before[name].same_as(after[name]):
                            return name
        return None

    def _on_admission(self) -> DecisionChange | None:
        was = self.old.not_admitted
        now = self.new.not_admitted
        if was is Check.NARROWING and now is Check.NARROWING:
            return _REDECLARED if self.is_redeclared else self._on_narrowing()
        grants = (self.old.decision.step(Check.GRANT), self.new.decision.step(Check.GRANT))
        if was and not now:
            return _changed(f"{_NOT_ADMITTED[was]} -> granted", *grants)
        if now and not was:
            return _changed(
                f"granted -> {_NOT_ADMITTED[now]}", grants[0], self.new.decision.deciding
            )
        return None

    def _on_narrowing(self) -> DecisionChange | None:
        was = self.old.narrowings()
        now = self.new.narrowings()
        could_flip = now - was if self.old.not_admitted else was - now
        if self.recorded.may_be_narrowed and could_flip:
            return _unknown("its page or turn is not kept, and the tools of one differ")
        return None

    async def _on_stored_call(self, tool: AnyTool) -> DecisionChange | None:
        """The gate resolves names, applies the call rules, and then judges the tool's action."""
        recorded = self.recorded
        reads = [recorded.unreadable] if recorded.unreadable else list(recorded.rows.values())
        for row in reads:
            if change := await self._on_row("read", row):
                return change
        if recorded.refused_before_rules:
            named = (self.pack.rows_by_model[ref.model] for ref in tool.refs.values())
            if not recorded.unreadable and any(self._differs(row, "read") for row in named):
                return _unknown("the words that named a row are not kept")
            return None
        change = self._on_check(Check.RULES)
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
        if recorded.reason != Reason.ROW_DENIED and (change := self._on_holds()):
            return change
        if tool.writes:
            return self._on_writes(tool, checked)
        return await self._on_reads(tool, checked)

    def _on_outside_call(self, tool: OutsideTool) -> DecisionChange | None:
        """The call rules come before the rows, which only the service has."""
        reason = self.recorded.reason
        if self.recorded.refused_before_rules:
            return None
        change = self._on_check(Check.RULES)
        if change or reason == Reason.FORBIDDEN:
            return change
        judges_rows_first = tool.fetch or self.new.who.policy.organisations
        refused_first = judges_rows_first and reason in (Reason.NOT_FOUND, Reason.ROW_DENIED)
        if not refused_first and (change := self._on_holds()):
            return change
        checks = [(tool.rows.type_name, "read")] if tool.rows else []
        if tool.target:
            checks += [(tool.target.__name__, action) for action in ("read", tool.action)]
        for name, action in checks:
            if self.old.typed_rows(name, action) != self.new.typed_rows(name, action):
                return _unknown(f"{name} rules differ, and its rows are not kept")
        return None

    def _on_database_call(self, tool: DatabaseTool) -> DecisionChange | None:
        """The database is not asked, so a table that differs leaves the answer unknown."""
        recorded = self.recorded
        if not recorded.refused_before_rules:
            change = self._on_check(Check.RULES)
            if change or recorded.reason == Reason.FORBIDDEN:
                return change
            was_refused = recorded.reason in (Reason.NOT_FOUND, Reason.ROW_DENIED)
            if not was_refused and (change := self._on_holds()):
                return change
        pinned = {name for side in (self.old, self.new) for name in side.tables(tool.service)}
        for name in sorted(recorded.tables or pinned):
            if self.old.readable(tool.service, name) != self.new.readable(tool.service, name):
                what = f"the rules, pin or classes of {name} differ"
                return _unknown(f"{what}, and its rows are not kept")
        if tool.row:
            name = tool.row.name
            if self.old.typed_rows(name, tool.action) != self.new.typed_rows(name, tool.action):
                return _unknown(f"{name} rules differ, and its rows are not kept")
        return None

    def _on_check(self, check: Check) -> DecisionChange | None:
        was = self.old.decision.step(check)
        now = self.new.decision.step(check)
        if was is None or now is None or was.passes_if == now.passes_if:
            return None
        if now.outcome == "undecided":
            return _unknown(f"{now.missing} is not kept")
        is_stopped = now.outcome != "allowed"
        was_stopped = was.outcome != "allowed"
        if was.outcome == "undecided":  # The record says how it came out.
            was_stopped = self.recorded.reason in _STOPPED[check]
        if was_stopped == is_stopped:
            return None
        passes, stopped = _STATES[check]
        how = f"{passes} -> {stopped}" if is_stopped else f"{stopped} -> {passes}"
        return _changed(how, was, now)

    def _on_holds(self) -> DecisionChange | None:
        return self._on_check(Check.CONFIRMATION) or self._on_approvals()

    def _on_approvals(self) -> DecisionChange | None:
        if "denied" in (self.old.decision.outcome, self.new.decision.outcome):
            return None
        old = self.old.decision.approvals
        new = self.new.decision.approvals
        was = {
            role
            for role, step in old.items()
            if step.outcome == "pending" or role in self.recorded.approvers
        }
        now = set()
        for role, step in new.items():
            is_unchanged = role in old and old[role].passes_if == step.passes_if
            if step.outcome == "undecided" and not is_unchanged:
                return _unknown(f"{step.missing} is not kept")
            if step.outcome == "pending" or role in was:
                now.add(role)
        if was == now:
            return None
        role = min(was ^ now)
        how = f"{_approval_by(was)} -> {_approval_by(now)}"
        return _changed(how, old.get(role), new.get(role))

    def _differs(self, row_type: RowType, action: str) -> bool:
        name = row_type.name
        return self.old.allowed_rows(name, action) != self.new.allowed_rows(name, action)

    async def _on_row(self, action: str, row: Row) -> DecisionChange | None:
        if not self._differs(row.type, action):
            return None
        source = row.type.table.alias()
        conditions = [side.allowed_rows(row.type.name, action) for side in (self.old, self.new)]
        query = select(*(to_sql.where(one, {"row": source}, listing=False) for one in conditions))
        found = (await self.db.execute(query.select_from(source).where(row.is_in(source)))).first()
        if action == "read":
            was_allowed = row != self.recorded.unreadable
        else:
            was_allowed = self.recorded.reason != Reason.ROW_DENIED
        if found is None or bool(found[0]) != was_allowed:
            return _unknown("its rows have changed since")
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
            old_rule=await changed_rows.deciding_rule(self.db, self.old.who, action, rows[0]),
            new_rule=await changed_rows.deciding_rule(self.db, self.new.who, action, rows[0]),
        )

    def _on_writes(self, tool: AnyTool, checked: list[tuple[str, Row]]) -> DecisionChange | None:
        settled = {(action, row.type) for action, row in checked}
        for row_type in self.pack.database_rows:
            for action in ("create", "update", "delete", tool.action):
                if (action, row_type) not in settled and self._differs(row_type, action):
                    return _unknown(f"what it wrote is not kept, and {row_type.name} rules differ")
        if tool.sends and self.old.has_pipelines() != self.new.has_pipelines():
            return _unknown("it may start a pipeline, and the tier differs")
        return None

    async def _on_reads(
        self, tool: AnyTool, checked: list[tuple[str, Row]]
    ) -> DecisionChange | None:
        """A read that names no row lists them, so any that comes or goes may change its result."""
        target = self.pack.rows_by_model[tool.target] if tool.target else None
        row_types = self._parents(target) if target else list(self.pack.database_rows)
        if target and not any(row.type is target for _, row in checked):
            row_types.insert(0, target)
        for row_type in row_types:
            if not self._differs(row_type, "read"):
                continue
            was = self.old.allowed_rows(row_type.name, "read")
            now = self.new.allowed_rows(row_type.name, "read")
            lost = await self._count(row_type, inside=was, outside=now)
            gained = await self._count(row_type, inside=now, outside=was)
            if (lost or gained) and row_type is target:
                rows = await changed_rows.first_few(self.db, self.old.who, row_type, was, now)
                how = f"{row_type.name} rows in scope: -{lost}, +{gained}"
                return await self._changed_rows(how, "read", rows)
            if lost or gained:
                return _unknown(f"it may read {row_type.name} rows, whose scope differs")
        return None

    def _parents(self, row_type: RowType) -> list[RowType]:
        """The types that it refers to. A hidden one is absent from a join, and takes rows along."""
        tables = {key.column.table for key in row_type.table.foreign_keys}
        others = (other for other in self.pack.database_rows if other is not row_type)
        return [other for other in others if other.table in tables]

    async def _count(self, row_type: RowType, inside: tree.Expr, outside: tree.Expr) -> int:
        source = row_type.table.alias()
        condition = tree.all_of([inside, tree.negate(outside)])
        only = to_sql.where(condition, {"row": source}, listing=True)
        return await self.db.scalar(select(func.count()).select_from(source).where(only)) or 0
