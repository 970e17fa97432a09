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

from collections.abc import Iterable
from dataclasses import replace

from sqlalchemy.ext.asyncio import AsyncConnection

from doorward.gateway.infra.errors import Reason
from doorward.gateway.policy import Policy
from doorward.gateway.policy.catalog.database_tool import DatabaseTool
from doorward.gateway.policy.catalog.external_tool import OutsideTool
from doorward.gateway.policy.decision import admit, decide, decide_shown
from doorward.gateway.policy.decision_types import Check
from doorward.gateway.policy.types import TotalValues
from doorward.gateway.review.reevaluation import database_calls, outside_calls
from doorward.gateway.review.reevaluation.comparison import Comparison, Revision
from doorward.gateway.review.reevaluation.pack_calls import PackCall
from doorward.gateway.review.reevaluation.types import (
    REDECLARED,
    SAME,
    DecisionChange,
    RecordedCall,
    changed,
    unknown,
)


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
    old = Revision(before, decide(before.policy, before.principal, call))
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
    new = Revision(after, decide(policy, after.principal, call))
    comparison = Comparison(recorded=recorded, old=old, new=new, is_redeclared=is_redeclared)
    return await _first_difference(db, comparison)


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
            return unknown(f"the candidate has no class {field_class}")
        was = decide_shown(before.policy, before.principal, tool, call, field_class)
        now = decide_shown(policy, after.principal, tool, call, field_class)
        if (was.outcome, was.passes_if) == (now.outcome, now.passes_if):
            continue
        if "undecided" in (was.outcome, now.outcome):
            return unknown(f"{now.missing or was.missing} is not kept")
        way = "masked -> shown" if now.outcome == "allowed" else "shown -> masked"
        return changed(f"{field_class}: {way}", was, now)
    return SAME


async def _first_difference(db: AsyncConnection, comparison: Comparison) -> DecisionChange:
    """Compares the checks in the gate's order."""
    change = comparison.on_admission()
    tool = comparison.new.decision.tool
    if change or comparison.new.not_admitted or tool is None:
        return change or SAME
    if comparison.is_redeclared:
        return REDECLARED
    if name := comparison.redefined_total():
        return unknown(f"the total {name} differs, and its calls are not kept")
    if isinstance(tool, OutsideTool):
        change = outside_calls.compare(comparison, tool)
    elif isinstance(tool, DatabaseTool):
        change = database_calls.compare(comparison, tool)
    else:
        change = await PackCall(db, comparison).compare(tool)
    return change or comparison.on_narrowing() or SAME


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
