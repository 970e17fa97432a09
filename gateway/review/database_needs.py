"""Which tables a database's tool needs, and which of them a principal may read."""

from doorward.gateway.infra.errors import Refusal
from doorward.gateway.policy import Policy
from doorward.gateway.policy.catalog.database_tool import DatabaseTool
from doorward.gateway.policy.decision import decide_row
from doorward.gateway.policy.decision_types import AnyPrincipal


def row_needs(policy: Policy, tool: DatabaseTool) -> list[tuple[str, str]]:
    """Each action and row type that every call of a write or a named query needs."""
    if tool.row:
        actions = [tool.action] if tool.operation == "create" else ["read", tool.action]
        return [(action, tool.row.name) for action in actions]
    if tool.sql is None:
        return []
    from doorward.gateway.backends.database.rewriting.rewrite import widest_catalog
    from doorward.gateway.backends.database.sql.checker import check

    try:
        checked = check(tool.sql, widest_catalog(policy, tool.service), tool.parameters)
    except Refusal:  # `policy check` reports it.
        return []
    return [("read", table) for table in checked.tables]


def readable_tables(policy: Policy, principal: AnyPrincipal, tool: DatabaseTool) -> list[str]:
    """The row types of a tool's database of which the principal may be able to read a row."""
    steps = {name: decide_row(policy, principal, "read", name) for name in tool.database.rows}
    return [name for name, step in steps.items() if step.outcome != "denied"]
