"""Compares two revisions on a call that a service or the client ran."""

from doorward.gateway.infra.errors import Reason
from doorward.gateway.policy.catalog.external_tool import OutsideTool
from doorward.gateway.policy.decision_types import Check
from doorward.gateway.review.reevaluation.comparison import Comparison
from doorward.gateway.review.reevaluation.types import DecisionChange, unknown


def compare(comparison: Comparison, tool: OutsideTool) -> DecisionChange | None:
    """The call rules come before the rows, which only the service has."""
    reason = comparison.recorded.reason
    if comparison.recorded.refused_before_rules:
        return None
    change = comparison.on_check(Check.RULES)
    if change or reason == Reason.FORBIDDEN:
        return change
    judges_rows_first = tool.fetch or comparison.new.who.policy.organisations
    refused_first = judges_rows_first and reason in (Reason.NOT_FOUND, Reason.ROW_DENIED)
    if not refused_first and (change := comparison.on_holds()):
        return change
    checks = [(tool.rows.type_name, "read")] if tool.rows else []
    if tool.target:
        checks += [(tool.target.__name__, action) for action in ("read", tool.action)]
    for name, action in checks:
        if comparison.old.typed_rows(name, action) != comparison.new.typed_rows(name, action):
            return unknown(f"{name} rules differ, and its rows are not kept")
    return None
