"""One read of a service's database, from its arguments to its unmasked result."""

import asyncio
from collections.abc import Sequence
from typing import Any

from doorward.gateway.backends.database import named_queries
from doorward.gateway.backends.database.connections import ServiceDatabases, driver_of
from doorward.gateway.backends.database.reads import descriptions, typed_values
from doorward.gateway.backends.database.reads.fetching import fetch
from doorward.gateway.backends.database.reads.recorded_sql import without_literals
from doorward.gateway.backends.database.rewriting.rewrite import catalog_for, rewrite
from doorward.gateway.backends.database.sql.checked_query import OutputColumn
from doorward.gateway.gate.calls import ValidCall
from doorward.gateway.gate.executor import Output
from doorward.gateway.gate.masking.table import ColumnSource
from doorward.gateway.policy.catalog.database_tool import DatabaseTool, QueryResult
from doorward.gateway.policy.decision_facts import as_sent

_LONGEST_RECORDED = 16_000
_NO_LABEL = "result"


def note_statement(call: ValidCall) -> None:
    """An alias may spell a protected value, so the statement is masked too."""
    tool = _tool(call)
    if tool.operation != "describe_tables":
        statement = without_literals(_sql(call), tool.database.pin)
        call.trace.details["statement"] = call.request.conceal(statement)[:_LONGEST_RECORDED]


async def run(databases: ServiceDatabases, call: ValidCall) -> Output:
    tool = _tool(call)
    if tool.operation == "describe_tables":
        return await asyncio.to_thread(_describe, call)
    policy = call.caller.policy
    principal = call.caller.principal
    limits = policy.limits.queries
    parameters = named_queries.parameter_values(tool, call.arguments)
    if tool.sql is None and (concealed := _concealed_values(call)):
        await asyncio.to_thread(_require_only_matched, call, concealed)
    query = await asyncio.to_thread(
        rewrite, _sql(call), policy, principal, tool.service, parameters
    )
    call.trace.details["tables"] = sorted(query.checked.tables)
    call.trace.details["classed_columns"] = sorted(query.checked.classed_columns)

    database = databases.get(tool.service)
    reading = database.reading(
        call.caller.owner, seconds=limits.seconds, timezone=principal.timezone
    )
    async with reading as connection:
        rows, truncated = await fetch(driver_of(connection), query, tool.database.pin, limits)
    outputs = query.checked.outputs
    result = QueryResult.model_construct(
        columns=[output.name for output in outputs], rows=rows, truncated=truncated
    )
    sources = [_source(output, [row[at] for row in rows]) for at, output in enumerate(outputs)]
    return Output(result=result, sources=sources)


def _concealed_values(call: ValidCall) -> list[str]:
    """The values that may have been filled into the SQL for a model's placeholders."""
    placeholders = call.request.placeholders
    return [*call.request.typed, *(placeholders.numbers.concealed if placeholders else ())]


def _require_only_matched(call: ValidCall, values: Sequence[str]) -> None:
    catalog = catalog_for(call.caller.policy, call.caller.principal, _tool(call).service)
    typed_values.require_only_matched(_sql(call), values, catalog)


def _describe(call: ValidCall) -> Output:
    tool = _tool(call)
    catalog = catalog_for(call.caller.policy, call.caller.principal, tool.service)
    search = as_sent(call.arguments).get("search")
    result = descriptions.describe(catalog, tool.database.pin, search)
    return Output(result=result, is_from_policy=True)


def _source(output: OutputColumn, cells: Sequence[Any]) -> ColumnSource:
    """An alias neither hides a column's name from detection, nor makes a count look protected."""
    if output.origins:
        columns = [column for _table, column in output.origins]  # A union has several.
        strictest = max(columns, key=lambda one: (one.is_protected, one.data_class is not None))
        return ColumnSource(label=strictest.name, field_class=strictest.data_class)
    has_text = any(isinstance(cell, str | list | dict) for cell in cells)
    return ColumnSource(label=output.name if has_text else _NO_LABEL)


def _tool(call: ValidCall) -> DatabaseTool:
    assert isinstance(call.tool, DatabaseTool)  # noqa: S101
    return call.tool


def _sql(call: ValidCall) -> str:
    return _tool(call).sql or as_sent(call.arguments)["sql"]
