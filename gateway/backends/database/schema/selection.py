"""Which tables the patterns of `--include` and `--exclude` name."""

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from doorward.gateway.backends.database.schema.found import FoundSchema, qualified_name
from doorward.gateway.infra.settings import SetupError
from doorward.gateway.policy.catalog.database import TablePin
from doorward.gateway.policy.problems import did_you_mean


def matches(table: TablePin, patterns: Iterable[str]) -> bool:
    """A pattern is `TABLE`, `SCHEMA.TABLE` or `schema:SCHEMA`, in any letter case, with `*`.

    The whole name of a schema, with no `*`, also stands for its tables.
    """
    return any(_matches(table, pattern.strip().casefold()) for pattern in patterns)


def choose(found: FoundSchema, include: Sequence[str], exclude: Sequence[str]) -> list[TablePin]:
    """A pattern that matches nothing is an error, since it is most likely misspelt."""
    for pattern in (*include, *exclude):
        if not any(matches(table, [pattern]) for table in found.tables):
            raise SetupError(_no_match(found, pattern))
    included = [table for table in found.tables if not include or matches(table, include)]
    return [table for table in included if not matches(table, exclude)]


def _matches(table: TablePin, pattern: str) -> bool:
    name = table.name.casefold()
    schema = table.schema_name.casefold()
    if pattern in (name, schema, f"{schema}.{name}"):
        return True
    if pattern.startswith("schema:"):
        return fnmatchcase(schema, pattern.removeprefix("schema:"))
    if "." in pattern:
        return fnmatchcase(f"{schema}.{name}", pattern)
    return fnmatchcase(name, pattern.removeprefix("table:"))


def _no_match(found: FoundSchema, pattern: str) -> str:
    for name, reason in found.unsupported.items():
        if fnmatchcase(name, pattern) or fnmatchcase(name.partition(".")[2], pattern):
            return f"{name} is always left out: {reason}."
    known = {
        name
        for table in found.tables
        for name in (table.name, table.schema_name, qualified_name(table))
    }
    hint = did_you_mean(pattern, known) or ". Give TABLE, SCHEMA.TABLE or schema:SCHEMA."
    return f'No table matches "{pattern}"{hint}'
