"""Warns of a view that lets a classed column's values out under no class."""

from collections.abc import Iterator

from doorward.gateway.policy import Location, Policy
from doorward.gateway.policy.catalog.database_rows import Database, DatabaseRow


def doubts(policy: Policy) -> Iterator[tuple[Location, str]]:
    """Which column of a view comes from where is not pinned, so classes are compared."""
    for database in policy.databases.values():
        for view in database.rows.values():
            rules = policy.rules.get(("allow", view.name, "read"))
            if not (rules and view.pin.is_view):
                continue
            own = set(_classes(policy, view).values())
            exposed = sorted(
                column
                for source in _sources(database, view)
                for column, field_class in _classes(policy, source).items()
                if field_class not in own
            )
            if exposed:
                text = f"the view {view.name} may show {', '.join(exposed)} unmasked"
                yield rules[0].location, f"{text}: class each of its columns that holds one"


def _classes(policy: Policy, row: DatabaseRow) -> dict[str, str]:
    """The class of each of its columns that has one."""
    by_column = policy.fields.by_column
    columns = (f"{row.name}.{column.key}" for column in row.table.c)
    return {column: by_column[column] for column in columns if column in by_column}


def _sources(database: Database, view: DatabaseRow) -> set[DatabaseRow]:
    """The pinned tables and views that a view reads, directly or through other views."""
    by_place = {(row.pin.schema_name, row.pin.name): row for row in database.rows.values()}
    found = set()
    waiting = list(view.pin.sources)
    while waiting:
        source = by_place.get(waiting.pop())
        if source and source not in found:
            found.add(source)
            waiting += source.pin.sources
    return found
