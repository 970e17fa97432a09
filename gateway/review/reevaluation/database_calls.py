"""Compares two revisions on a call to a user's database."""

from collections.abc import Mapping

from doorward.gateway.infra.errors import Reason
from doorward.gateway.policy.catalog.database_rows import DatabaseRow
from doorward.gateway.policy.catalog.database_tool import DatabaseTool
from doorward.gateway.policy.decision import decide_reveal
from doorward.gateway.policy.decision_types import Check
from doorward.gateway.review.reevaluation.comparison import Comparison, Revision
from doorward.gateway.review.reevaluation.types import DecisionChange, unknown


def compare(comparison: Comparison, tool: DatabaseTool) -> DecisionChange | None:
    """The database is not asked, so a table that differs leaves the answer unknown."""
    recorded = comparison.recorded
    old = comparison.old
    new = comparison.new
    if not recorded.refused_before_rules:
        change = comparison.on_check(Check.RULES)
        if change or recorded.reason == Reason.FORBIDDEN:
            return change
        was_refused = recorded.reason in (Reason.NOT_FOUND, Reason.ROW_DENIED)
        if not was_refused and (change := comparison.on_holds()):
            return change
    pinned = {name for side in (old, new) for name in _tables(side, tool.service)}
    for name in sorted(recorded.tables or pinned):
        if _readable(old, tool.service, name) != _readable(new, tool.service, name):
            what = f"the rules, pin or classes of {name} differ"
            return unknown(f"{what}, and its rows are not kept")
    if tool.row:
        name = tool.row.name
        if old.typed_rows(name, tool.action) != new.typed_rows(name, tool.action):
            return unknown(f"{name} rules differ, and its rows are not kept")
    return None


def _tables(side: Revision, service: str) -> Mapping[str, DatabaseRow]:
    return side.who.policy.databases[service].rows


def _readable(side: Revision, service: str, type_name: str) -> object:
    """All that decides what the caller can read of a database's table. None if nothing."""
    policy = side.who.policy
    row = _tables(side, service).get(type_name)
    if row is None or side.allowed_rows(type_name, "read") is False:
        return None
    columns = []
    for column in row.table.c:
        if name := policy.fields.by_column.get(f"{type_name}.{column.key}"):
            field_class = policy.fields.classes[name]
            reveal = decide_reveal(policy, side.who.principal, name)
            usable_if = field_class.model_may_read and reveal.passes_if
            columns.append((column.key, name, field_class.mask, usable_if))
    return row.pin, side.typed_rows(type_name, "read"), columns
