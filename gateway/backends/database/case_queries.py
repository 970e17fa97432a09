"""Checks the SQL of a test case's call, as the gate would for that case's principal."""

from collections.abc import Mapping
from typing import Any

from doorward.gateway.infra.errors import Refusal
from doorward.gateway.policy import Policy
from doorward.gateway.policy.catalog.database_tool import DatabaseTool
from doorward.gateway.policy.decision import decide_reveal, decide_row
from doorward.gateway.policy.decision_types import PartialPrincipal


def refusal(policy: Policy, principal: PartialPrincipal, call: Mapping[str, Any]) -> str | None:
    """Why the SQL is refused, whatever the claims that the case omits. None if it may run."""
    tool = policy.pack.tools_by_name[call["tool"]]
    if not isinstance(tool, DatabaseTool) or tool.writes:
        return None
    sql = tool.sql or call["args"].get("sql")
    if sql is None:
        return None

    from doorward.gateway.backends.database.reach import catalog_of
    from doorward.gateway.backends.database.sql.checker import check

    readable = [
        name
        for name in tool.database.rows
        if decide_row(policy, principal, "read", name).outcome != "denied"
    ]
    revealed = [
        name
        for name in policy.fields.classes
        if decide_reveal(policy, principal, name).outcome != "denied"
    ]
    catalog = catalog_of(tool.database, readable, policy.fields, revealed=revealed)
    try:
        check(sql, catalog, tuple(tool.parameters) if tool.sql else ())
    except Refusal as refused:
        return refused.message
    return None
