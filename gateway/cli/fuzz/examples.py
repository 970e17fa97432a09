"""Adds to the served schema the requests that reach a scratch database, which chance would miss."""

from collections.abc import Iterator
from copy import deepcopy
from typing import Any

from doorward.gateway.cli.fuzz.planted import SAMPLES
from doorward.gateway.cli.fuzz.scratch_database import quoted
from doorward.gateway.policy import Policy
from doorward.gateway.policy.catalog.database_tool import DatabaseTool

_ON_A_PROTECTED_COLUMN = (
    "select {column} as other from {table}",
    "select substr({column}, 1, 99) from {table}",
    "select max({column}) from {table}",
    "with inside as (select {column} as other from {table}) select other || '' from inside",
    "select 'x' union all select {column} from {table}",
)
"""Ways to read a column that hide its name from the result."""


def with_examples(served: dict[str, Any], policy: Policy) -> dict[str, Any]:
    schema = deepcopy(served)
    for tool in policy.pack.tools:
        if isinstance(tool, DatabaseTool):
            body = schema["paths"][f"/api/v1/tools/{tool.name}"]["post"]["requestBody"]
            arguments = enumerate(_arguments(policy, tool))
            examples = {str(at): {"value": one} for at, one in arguments}
            body["content"]["application/json"]["examples"] = examples
    return schema


def _arguments(policy: Policy, tool: DatabaseTool) -> Iterator[dict[str, object]]:
    if tool.operation == "query":
        for row in tool.database.rows.values():
            table = quoted(row.pin.name)
            yield {"sql": f"select * from {table}"}  # noqa: S608 - it is quoted
            for name, column in row.columns.items():
                if f"{row.name}.{column.key}" in policy.fields.by_column:
                    for sql in _ON_A_PROTECTED_COLUMN:
                        yield {"sql": sql.format(column=quoted(name), table=table)}
    elif tool.operation == "named_query":
        yield {name: SAMPLES[kind.rstrip("?")] for name, kind in tool.parameters.items()}
