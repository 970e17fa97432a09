"""The queries that tools.yaml declares: their check, and the values of their parameters."""

import re
from collections.abc import Callable, Iterator, Mapping
from datetime import date, datetime
from typing import Any
from uuid import UUID

from doorward.gateway.infra.errors import Refusal
from doorward.gateway.policy import Policy
from doorward.gateway.policy.catalog.database_tool import DatabaseTool
from doorward.gateway.policy.decision_facts import as_sent
from doorward.gateway.policy.files.folder import TOOLS
from doorward.gateway.policy.files.tools import Declarations
from doorward.gateway.policy.files.yaml_reader import parse_yaml
from doorward.gateway.policy.problems import Problem
from doorward.tools import Arguments

_READERS: Mapping[str, Callable[[Any], Any]] = {
    "text": str,
    "integer": int,
    "number": float,
    "boolean": bool,
    "date": date.fromisoformat,
    "datetime": datetime.fromisoformat,
    "uuid": UUID,
}


def parameter_values(tool: DatabaseTool, arguments: Arguments) -> dict[str, Any]:
    """Each parameter as a value of its declared kind. One that was left out is NULL."""
    given = as_sent(arguments)
    return {
        name: _READERS[kind.rstrip("?")](given[name]) if name in given else None
        for name, kind in tool.parameters.items()
    }


def problems(policy: Policy) -> list[Problem]:
    """Gives a problem for each named query that no caller could run."""
    faults = [
        (("services", tool.service, "tools", tool.name, "sql"), f"{tool.name}: {message}")
        for tool in policy.pack.tools
        if isinstance(tool, DatabaseTool) and tool.sql is not None
        for message in _faults(policy, tool, tool.sql)
    ]
    if not faults:
        return []
    document = parse_yaml(TOOLS, policy.texts[TOOLS], Declarations)
    return [document.problem(path, message) for path, message in faults]


def _faults(policy: Policy, tool: DatabaseTool, sql: str) -> Iterator[str]:
    from doorward.gateway.backends.database.rewriting.rewrite import widest_catalog
    from doorward.gateway.backends.database.sql.checker import check

    try:
        check(sql, widest_catalog(policy, tool.service), tool.parameters)
    except Refusal as refusal:
        yield refusal.message
    for name in tool.parameters:
        if not re.search(rf"(?<!:):{name}\b", sql):
            yield f"its SQL does not use the parameter :{name}"
