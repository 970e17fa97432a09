"""The part of an explanation that is about a user's database, which is never contacted."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Any

from doorward.gateway.backends.database.named_queries import parameter_values
from doorward.gateway.infra.errors import Refusal
from doorward.gateway.policy.catalog.database_tool import DatabaseTool
from doorward.gateway.policy.decision import decide_reveal, decide_row
from doorward.gateway.policy.decision_facts import as_sent
from doorward.gateway.policy.language import tree
from doorward.gateway.review import findings
from doorward.gateway.review.database_needs import readable_tables, row_needs
from doorward.gateway.review.findings import Finding, ok
from doorward.gateway.review.partial_caller import PartialCaller
from doorward.tools import Arguments


def of_database(who: PartialCaller, tool: DatabaseTool, arguments: Arguments) -> Iterator[Finding]:
    if tool.row:
        for action, name in row_needs(who.policy, tool):
            yield findings.of_unread_row(who, action, name, "to be written")
    elif tool.operation == "describe_tables":
        readable = readable_tables(who.policy, who.principal, tool)
        yield ok("rows", f"it lists {', '.join(readable) or 'no table'}")
    else:
        yield from _of_query(who, tool, arguments)


def _of_query(who: PartialCaller, tool: DatabaseTool, arguments: Arguments) -> Iterator[Finding]:
    from doorward.gateway.backends.database.rewriting.rewrite import catalog_for, rewrite

    policy = who.policy
    principal = who.caller.principal
    sql = tool.sql or as_sent(arguments)["sql"]
    parameters = parameter_values(tool, arguments)
    try:
        rewritten = rewrite(sql, policy, principal, tool.service, parameters)
    except Refusal as refusal:
        reached = {table.row_type for table in catalog_for(policy, principal, tool.service).tables}
        maybe = set(readable_tables(policy, who.principal, tool)) - reached
        if missing := _missing_claims(who, maybe):
            says = f"{missing} is not given. Without it: {refusal.message}"
            yield Finding(layer="sql", outcome="unknown", says=says)
        else:
            yield Finding(layer="sql", outcome="denied", says=refusal.message)
        return
    tables = rewritten.checked.tables
    for table in tables:
        yield findings.of_readable_rows(who, table)
    finding = ok("sql", "the database is sent this statement")
    finding.statement = rewritten.text
    if missing := _missing_claims(who, tables):
        finding.says = f"{missing} is not given, so this statement is for an empty one"
    else:
        finding.values = _placeholders(rewritten.values)
    yield finding


def _missing_claims(who: PartialCaller, tables: Iterable[str]) -> str:
    """The unknown claims that decide which of these tables' rows are read, or what is masked."""
    policy = who.policy
    steps = [decide_row(policy, who.principal, "read", table) for table in tables]
    for name, field_class in policy.fields.classes.items():
        if field_class.model_may_read:
            steps.append(decide_reveal(policy, who.principal, name))
    paths = (path for step in steps for path in tree.paths(step.passes_if))
    return " or ".join(sorted({f"actor.{path.steps[0]}" for path in paths if path.root == "actor"}))


def _placeholders(values: Sequence[Any] | Mapping[str, Any]) -> dict[str, str]:
    if isinstance(values, Mapping):
        return {f":{name}": _as_sql(value) for name, value in values.items()}
    return {f"${number}": _as_sql(value) for number, value in enumerate(values, start=1)}


def _as_sql(value: object) -> str:
    if value is None:
        return "NULL"
    if isinstance(value, int | float | Decimal):
        return str(value)
    return "'" + str(value).replace("'", "''") + "'"
