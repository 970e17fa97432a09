"""Why a call would be allowed, held or denied, layer by layer. It reads rows and runs nothing."""

from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel
from sqlalchemy import case, select
from sqlalchemy.ext.asyncio import AsyncConnection

from doorward.gateway import catalog
from doorward.gateway.caller import Caller
from doorward.gateway.parsing import quotable, validate
from doorward.gateway.policy import Call, Location, sql, tree
from doorward.gateway.policy.documents import did_you_mean
from doorward.gateway.policy.grants import FEATURES
from doorward.gateway.refusals import Reason, Refusal, cite
from doorward.gateway.review.phrasing import facts, phrase
from doorward.gateway.rows.guard import Scopes
from doorward.gateway.rows.names import as_key, resolve
from doorward.gateway.rows.scope import Row, Scope
from doorward.tools import Pack, RowType, Tool

Outcome = Literal["allowed", "denied", "pending", "failed"]


class Nearest(BaseModel):
    rule: str
    failed: list[str]
    """Its conditions that do not hold."""


class Finding(BaseModel):
    layer: str
    outcome: Outcome
    says: str
    rule: str | None = None
    nearest: Nearest | None = None
    sql: str | None = None


class Explanation(BaseModel):
    outcome: Outcome
    revision: str
    layers: list[Finding]


async def explain(
    scopes: Scopes,
    db: AsyncConnection,
    caller: Caller,
    name: str,
    given: Mapping[str, Any],
    *,
    by_name: bool,
) -> Explanation:
    """Without `by_name` rows are given by id, so that the answer tells nothing of their text."""
    layers: list[Finding] = []
    async with scopes.open(db, caller, writable=False) as scope:
        walk = _Walk(caller.policy.schema.pack, caller, db, scope, by_name)
        async for finding in walk.layers(name, given):
            layers.append(finding)
            if finding.outcome in ("denied", "failed"):
                break
    outcomes: list[Outcome] = [f.outcome for f in layers if f.outcome != "allowed"]
    outcome = outcomes[-1] if outcomes else "allowed"
    return Explanation(outcome=outcome, revision=caller.policy.revision, layers=layers)


@dataclass(frozen=True)
class _Walk:
    pack: Pack
    caller: Caller
    db: AsyncConnection
    scope: Scope
    by_name: bool

    async def layers(self, name: str, given: Mapping[str, Any]) -> AsyncIterator[Finding]:
        """In the gate's order. It is not read past a refusal."""
        principal, policy = self.caller.principal, self.caller.policy
        roles = ", ".join(sorted(principal.assigned_roles)) or "no role"
        inherited = ", ".join(sorted(principal.roles - principal.assigned_roles))
        inherits = f", and inherits {inherited}" if inherited else ""
        yield _ok("identity", f"{principal.email} has {roles}{inherits}")
        tool = self.pack.tools_by_name.get(name)
        yield self._grant(name, tool)
        if tool is None:  # A feature has only a grant.
            return

        rows: dict[str, Row] = {}
        try:
            arguments = validate(tool.input, given, strict=False)
            yield _ok("arguments", "they are valid")
            for argument, ref in tool.refs.items():
                if (said := getattr(arguments, argument)) is not None:
                    rows[argument] = await self._row(tool, argument, said)
                    yield await self._on_row("read", rows[argument])
                    if ref.model is tool.target and tool.action != "read":
                        yield await self._on_row(tool.action, rows[argument])
        except Refusal as refusal:
            found = refusal.reason is not Reason.NOT_FOUND
            says = " ".join([refusal.message, *(f"#{c.id}" for c in refusal.candidates)])
            layer = "arguments" if refusal.reason is Reason.INVALID else "rows"
            yield Finding(layer=layer, outcome="failed" if found else "denied", says=says)
        if tool.target:
            yield self._filter(tool, self.pack.rows_by_model[tool.target])

        values = dict(arguments) | {argument: row.id for argument, row in rows.items()}
        call = Call(name, values, tool.kind, tool.writes, self.caller.channel)
        if forbid := policy.forbidding(principal, call):
            says = f"forbidden, since {self._condition(('forbid_call', name), forbid)}"
            yield Finding(layer="rules", outcome="denied", says=says, rule=str(forbid))
        yield _ok("rules", "no forbid_call holds")
        if holds := policy.confirming(principal, call):
            says = "it waits for the user's yes"
            yield Finding(layer="confirmation", outcome="pending", says=says, rule=str(holds))
        for field_class in policy.fields.classes:
            rule = self.caller.reveals.get(field_class)
            yield _ok("fields", f"{field_class} {'may be shown' if rule else 'is masked'}", rule)

    def _grant(self, name: str, tool: Tool[Any, Any] | None) -> Finding:
        policy, principal = self.caller.policy, self.caller.principal
        feature = name in FEATURES
        verdict = (
            policy.grant(principal, name) if feature else catalog.grant(policy, principal, tool)
        )
        if verdict.allowed:
            return _ok("grant", f"{name} is granted", verdict.rule)
        denial = Finding(layer="grant", outcome="denied", says=f"no role of theirs has {name}")
        if tool is None and not feature:
            hint = did_you_mean(name, [*self.pack.tools_by_name, *FEATURES])
            denial.says = f'there is no tool "{quotable(name)}"{hint}'
        elif tool and not catalog.in_scope(principal.kind, tool):
            denial.says = f"a tool of the scope {tool.scope} is not for a {principal.kind}"
        elif lines := policy.grants.lines(policy.grants.table, name):
            holders = [role for role, tools in policy.grants.table.items() if name in tools]
            failed = [f"the role {' or '.join(holders)}"]
            denial.nearest = Nearest(rule=str(lines[0].location), failed=failed)
        return denial

    async def _row(self, tool: Tool[Any, Any], argument: str, said: int | str) -> Row:
        """The row that is meant, even if it is unreadable."""
        row_type = self.pack.rows_by_model[tool.refs[argument].model]
        missing = Refusal(Reason.NOT_FOUND, f"No {row_type.noun} in scope matches {argument}.")
        if self.by_name:
            try:
                ref = tool.refs[argument]
                return (await resolve(self.scope, self.pack, argument, ref, said))[0]
            except Refusal as refusal:
                if refusal.reason is not Reason.NOT_FOUND:
                    raise
        key = as_key(row_type, str(said).strip().removeprefix("#"))
        if key is None and self.by_name:
            raise Refusal(
                Reason.NOT_FOUND, f"{missing.message} Give its id to see which rule fails."
            )
        if key is None:
            raise Refusal(Reason.INVALID, f"{argument}: give an id.")
        row = Row(row_type, key)
        own: tree.Expr = True
        if not self.by_name and "org_id" in (of := self._root(row_type)).type.fields:
            own = tree.one_of(of.then("org_id"), [self.caller.principal.org_id])
        if await self._evaluate(row, [own]) != [True]:
            raise missing
        return row

    async def _on_row(self, action: str, row: Row) -> Finding:
        verdict = await self.scope.judge(action, row)
        if verdict and verdict.allowed:
            return _ok("rows", f"may {action} {row}", verdict.rule)
        denial = Finding(layer="rows", outcome="denied", says=f"no rule lets them {action} {row}")
        if verdict and verdict.rule:
            condition = self._condition(("forbid", row.type.name, action), verdict.rule)
            denial.says = f"forbidden to {action} {row}, since {condition}"
            denial.rule = str(verdict.rule)
        else:
            denial.nearest = await self._nearest(action, row)
        return denial

    async def _nearest(self, action: str, row: Row) -> Nearest | None:
        """A rule that is meant for this principal comes before one that is for another role."""
        known, tried = facts(self.caller.policy, self.caller.principal), []
        for rule in self.caller.policy.rules.get(("allow", row.type.name, action), ()):
            parts = _conjuncts(rule.condition)
            folded = [tree.fold(part, known) for part in parts]
            held = await self._evaluate(row, folded)
            failed = [phrase(part) for part, holds in zip(parts, held, strict=False) if not holds]
            tried.append((folded.count(False), len(failed), -len(parts), rule.location, failed))
        return Nearest(rule=str(min(tried)[3]), failed=min(tried)[4]) if tried else None

    async def _evaluate(self, row: Row, conditions: list[tree.Expr]) -> list[bool]:
        """Nothing if there is no such row."""
        source = row.type.table.alias()
        each = (sql.where(condition, {"row": source}, listing=False) for condition in conditions)
        query = select(*(case((one, 1), else_=0) for one in each)).select_from(source)
        found = await self.scope.unfiltered(query.where(row.is_in(source)))
        return [*map(bool, found or ())]

    def _filter(self, tool: Tool[Any, Any], row: RowType) -> Finding:
        policy, principal = self.caller.policy, self.caller.principal
        source = row.table.alias(row.table.name)
        condition = policy.row_filter(principal, tool.action, row, source)
        query = select(source.c[row.key.key]).where(condition).params(policy.parameters(principal))
        text = query.compile(dialect=self.db.dialect, compile_kwargs={"literal_binds": True})
        rules = self.scope.allowing(tool.action, row.model)
        reached = f"only those that pass this filter, by {', '.join(map(str, rules))}"
        finding = _ok("rows", f"{tool.action} {row.name}: {reached if rules else 'none'}")
        finding.sql = " ".join(str(text).partition("WHERE")[2].split())
        return finding

    def _root(self, row: RowType) -> tree.Path:
        return tree.Path("row", (), (self.caller.policy.schema.rows[row.name],))

    def _condition(self, subject: tree.Subject, at: Location) -> str:
        rules = self.caller.policy.rules.get(subject, ())
        return next((phrase(r.condition) for r in rules if r.location == at), "a rule failed")


def _conjuncts(expr: tree.Expr) -> list[tree.Expr]:
    """All that follows `x in list` is in its body. What does not read `x` can fail by itself."""
    match expr:
        case tree.And(parts):
            return [one for part in parts for one in _conjuncts(part)]
        case tree.Exists(variable, collection, body):
            each = _conjuncts(body)
            bound = [one for one in each if any(p.root == variable for p in tree.paths(one))]
            free = [one for one in each if one not in bound]
            return [tree.Exists(variable, collection, tree.all_of(bound)), *free]
    return [expr]


def _ok(layer: str, says: str, rule: Location | None = None) -> Finding:
    return Finding(layer=layer, outcome="allowed", says=says, rule=cite(rule))
