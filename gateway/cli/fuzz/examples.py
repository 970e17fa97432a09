"""Adds to the served schema the requests that reach a scratch database, which chance would miss."""

from collections.abc import Iterator
from copy import deepcopy
from typing import Any

from doorward.gateway.cli.fuzz.planted import SAMPLES
from doorward.gateway.cli.fuzz.scratch_database import quoted
from doorward.gateway.policy import Policy
from doorward.gateway.policy.catalog.database_tool import DatabaseTool


def with_examples(served: dict[str, Any], policy: Policy) -> dict[str, Any]:
    schema = deepcopy(served)
    for tool in policy.pack.tools:
        if isinstance(tool, DatabaseTool):
            body = schema["paths"][f"/api/v1/tools/{tool.name}"]["post"]["requestBody"]
            examples = {str(at): {"value": one} for at, one in enumerate(_arguments(tool))}
            body["content"]["application/json"]["examples"] = examples
    return schema


def _arguments(tool: DatabaseTool) -> Iterator[dict[str, object]]:
    if tool.operation == "query":
        for row in tool.database.rows.values():
            yield {"sql": f"select * from {quoted(row.pin.name)}"}  # noqa: S608 - it is quoted
    elif tool.operation == "named_query":
        yield {name: SAMPLES[kind.rstrip("?")] for name, kind in tool.parameters.items()}
