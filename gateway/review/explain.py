"""Explains a call: the decision's trace in words, with the rows that it names. No tool runs."""

from collections.abc import AsyncIterator, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from pydantic import BaseModel
from sqlalchemy.ext.asyncio import AsyncConnection

from doorward.gateway.gate import tool_schemas
from doorward.gateway.gate.arguments import for_tool
from doorward.gateway.gate.caller import Caller
from doorward.gateway.gate.fixed_arguments import refuse_fixed, with_fixed
from doorward.gateway.gate.overwrites import refuse_masks
from doorward.gateway.gate.provenance.origins import at_worst
from doorward.gateway.gate.rows.hooks import RowScopes
from doorward.gateway.gate.rows.organisations import with_organisation
from doorward.gateway.gate.totals import Totals
from doorward.gateway.infra.errors import Reason, Refusal
from doorward.gateway.infra.offload import offload
from doorward.gateway.infra.strict_json import quotable, validate
from doorward.gateway.policy import Origins
from doorward.gateway.policy.catalog.database_tool import DatabaseTool
from doorward.gateway.policy.catalog.external_tool import OutsideTool, fixed_of
from doorward.gateway.policy.decision import admit, decide, decide_permission
from doorward.gateway.policy.decision_types import (
    AnyTool,
    Check,
    Decision,
    RequestedCall,
    assumed_client_tools,
)
from doorward.gateway.policy.files.grants import FEATURES
from doorward.gateway.policy.problems import did_you_mean
from doorward.gateway.policy.types import TotalValues
from doorward.gateway.review import explain_sql, findings
from doorward.gateway.review.explain_rows import StoredRows
from doorward.gateway.review.findings import Finding, Outcome, ok
from doorward.gateway.review.partial_caller import PartialCaller
from doorward.tools import Arguments

_WORST_FIRST: tuple[Outcome, ...] = ("denied", "failed", "unknown", "pending", "allowed")


class Explanation(BaseModel):
    outcome: Outcome
    revision: str
    layers: list[Finding]


async def explain(
    scopes: RowScopes,
    db: AsyncConnection,
    caller: Caller,
    name: str,
    given: Mapping[str, Any],
    *,
    by_name: bool,
    origins: Origins | None = None,
    totals: Totals | None = None,
) -> Explanation:
    async with scopes.open(db, caller, writable=False) as scope:
        stored = StoredRows(caller=caller, db=db, scope=scope, by_name=by_name)
        explainer = _Explainer(PartialCaller(caller), origins or Origins(), stored, totals)
        return await explainer.explain(name, given)


async def explain_without_pack(
    who: PartialCaller,
    name: str,
    given: Mapping[str, Any],
    origins: Origins | None = None,
    totals: Totals | None = None,
) -> Explanation:
    return await _Explainer(who, origins or Origins(), stored=None, totals=totals).explain(
        name, given
    )


@dataclass(frozen=True)
class _Explainer:
    who: PartialCaller
    origins: Origins
    stored: StoredRows | None
    totals: Totals | None

    async def explain(self, name: str, given: Mapping[str, Any]) -> Explanation:
        layers = [findings.of_identity(self.who)]
        try:
            async for finding in self._findings(name, given):
                layers.append(finding)
                if finding.outcome in ("denied", "failed"):
                    break
        except Refusal as refusal:
            layers.append(findings.of_refusal(refusal))
        outcome = min((finding.outcome for finding in layers), key=_WORST_FIRST.index)
        return Explanation(outcome=outcome, revision=self.who.policy.revision, layers=layers)

    async def _findings(self, name: str, given: Mapping[str, Any]) -> AsyncIterator[Finding]:
        """The findings in the gate's order. The caller stops reading at a denial."""
        who = self.who
        if name in FEATURES:
            yield findings.of_admission(
                who, name, decide_permission(who.policy, who.principal, name)
            )
            return
        caller = who.caller
        client_tools = assumed_client_tools(name, caller.channel)
        call = replace(caller.requested(name), client_tools=client_tools)
        admission = admit(who.policy, who.principal, call)
        yield findings.of_admission(who, admission.name, admission.deciding)
        tool = admission.tool
        assert tool is not None  # noqa: S101 - an unknown tool is denied

        given = tool_schemas.without_empty_nulls(tool, given, from_model=caller.channel == "chat")
        refuse_fixed(tool, given)
        fixed = [findings.of_fixed(who, argument) for argument in fixed_of(tool)]
        for finding in fixed:
            yield finding
        if any(finding.outcome == "unknown" for finding in fixed):
            return  # Without that value, the arguments cannot be validated.
        arguments, origins = await offload(partial(self._validate, tool, given), given)
        yield ok("arguments", "they are valid")
        stored = None if isinstance(tool, OutsideTool | DatabaseTool) else self.stored
        rows = {}
        if stored:
            async for argument, row in stored.named(tool, arguments):
                rows[argument] = row
                yield await stored.on_row("read", row)
            arguments = arguments.model_copy(update={name: row.id for name, row in rows.items()})

        totals = await self._present_totals(tool, arguments)
        for total, value in totals.items():
            yield findings.of_total(who.policy, total, value)
        call = replace(call, arguments=arguments, origins=origins, totals=totals)
        decision = await offload(partial(decide, who.policy, who.principal, call), given)
        if stored and decision.outcome != "denied":
            async for finding in stored.on_target(tool, rows):
                yield finding
        rest = self._after_stored_rows(tool, call, decision)
        for finding in await offload(partial(list, rest), given):
            yield finding

    async def _present_totals(self, tool: AnyTool, arguments: Arguments) -> TotalValues:
        """They are unknown without a database, or if it is not known whose they are."""
        who = self.who
        if self.totals is None or tool.name not in who.policy.totals_read:
            return {}
        if not who.unknown.isdisjoint(("id", "org_id")):
            return {}
        db = self.stored.db if self.stored else None
        return (await self.totals.read(db, who.caller, tool, arguments)).values()

    def _after_stored_rows(
        self, tool: AnyTool, call: RequestedCall, decision: Decision
    ) -> Iterator[Finding]:
        who = self.who
        steps = {step.check: step for step in decision.trace}
        if decision.reason is Check.FIXED:
            says = f"{decision.deciding.argument} cannot hold its fixed value"
            yield Finding(layer="arguments", outcome="denied", says=says)
        yield findings.of_call_rules(who, tool, call, steps[Check.RULES])
        if Check.ORGANISATION in steps:
            yield from findings.of_organisation(who, tool, steps[Check.ORGANISATION])
        if isinstance(tool, OutsideTool):
            yield from findings.of_outside_rows(who, tool)
        if decision.outcome == "denied":
            return
        if isinstance(tool, DatabaseTool):
            assert isinstance(call.arguments, Arguments)  # noqa: S101
            yield from explain_sql.of_database(who, tool, call.arguments)
        confirmation = steps[Check.CONFIRMATION]
        if confirmation.outcome != "allowed":
            yield findings.of_confirmation(confirmation)
        yield from map(findings.of_approval, decision.approvals.values())
        # A held call has a result only once it is confirmed or approved.
        call = replace(call, confirmed=any(step.outcome == "pending" for step in decision.trace))
        for field_class in who.policy.fields.classes:
            yield findings.of_field_class(who, tool, call, field_class)

    def _validate(self, tool: AnyTool, given: Mapping[str, Any]) -> tuple[Arguments, Origins]:
        caller = self.who.caller
        refuse_masks(caller, tool, given)
        filled = with_organisation(caller, tool, with_fixed(caller, tool, given))
        arguments = validate(tool.input, filled, strict=False)
        names = tool.input.model_fields
        for name in self.origins.unsourced:
            if name not in names:
                message = f'there is no argument "{quotable(name)}"{did_you_mean(name, names)}'
                raise Refusal(Reason.INVALID, message)
        if caller.channel == "mcp":
            return arguments, for_tool(tool, at_worst(tool_schemas.given(tool, given)))
        return arguments, self.origins
