"""How a database's schema differs from its pin."""

import logging
from collections.abc import Iterator, Set

from doorward.gateway.backends.database.connections import ServiceDatabase, ServiceDatabases
from doorward.gateway.backends.database.schema.found import FoundSchema, qualified_name
from doorward.gateway.backends.database.schema.reflection import read_schema
from doorward.gateway.backends.database.schema.selection import matches
from doorward.gateway.backends.external.pinning.lock import Difference, visible
from doorward.gateway.infra.settings import SetupError
from doorward.gateway.policy import Policy
from doorward.gateway.policy.catalog.database import ColumnPin, DatabasePin, ForeignKeyPin, TablePin

_SHOWN = 8


class TableChange(Difference[TablePin]):
    """A table that differs from its pin. Its name includes its schema's."""

    @property
    def new_columns(self) -> list[str]:
        if self.new is None:
            return []
        earlier = self.old.columns_by_name if self.old else {}
        return [name for name in self.new.columns_by_name if name not in earlier]

    def lines(self) -> list[str]:
        """Each difference, after `+`, `-` or `~`. A table that is gone has none."""
        if self.new is None:
            return []
        if self.old is None:
            return [f"+ column {one.name}: {_described(one)}" for one in self.new.columns]
        return [*_column_lines(self.old, self.new), *_table_lines(self.old, self.new)]


def changes(pin: DatabasePin, found: FoundSchema) -> list[TableChange]:
    """What a reviewer left out is no change, and neither is the order of columns."""
    require_dialect(pin, found)
    left_out = set(pin.left_out)
    pinned = {(table.schema_name, table.name): table for table in pin.tables.values()}
    found_changes = []
    for table in found.tables:
        name = qualified_name(table)
        old = pinned.pop((table.schema_name, table.name), None)
        if old is None and (name in left_out or matches(table, pin.exclude)):
            continue
        change = TableChange(name=name, old=old, new=without_left_out(table, left_out))
        if change.lines():
            found_changes.append(change)
    for old in pinned.values():
        found_changes.append(TableChange(name=qualified_name(old), old=old, new=None))
    return sorted(found_changes, key=lambda change: change.name)


def require_dialect(pin: DatabasePin, found: FoundSchema) -> None:
    if found.dialect != pin.dialect:
        raise SetupError(
            f"The pin is of a {pin.dialect} database, but the URL is of a {found.dialect} one. "
            "Mend the URL, or remove the service and add it again."
        )


def without_left_out(table: TablePin, left_out: Set[str]) -> TablePin:
    """A table without the columns that a reviewer left out, nor a key that has one."""
    name = qualified_name(table)
    columns = tuple(one for one in table.columns if f"{name}.{one.name}" not in left_out)
    key = table.key if {one.name for one in columns} >= set(table.key) else ()
    return TablePin.model_validate(table.model_dump() | {"columns": columns, "key": key})


async def drift_report(database: ServiceDatabase, pin: DatabasePin) -> str | None:
    """One line for `doctor` and the log, or None if the schema is as pinned."""
    found = changes(pin, await read_schema(database))
    if not found:
        return None
    shown = [_summary(change) for change in found[:_SHOWN]]
    if len(found) > _SHOWN:
        shown.append(f"{len(found) - _SHOWN} more tables")
    return visible(
        f"Its schema has drifted from its pin: {'; '.join(shown)}. What is new stays hidden. "
        "Review it with `doorward tools status` and `doorward tools accept`."
    )


async def log_drift(databases: ServiceDatabases, policy: Policy) -> None:
    """Warns at start-up. A database that cannot be read does not stop the gateway."""
    log = logging.getLogger("doorward")
    for service, declared in policy.databases.items():
        try:
            if report := await drift_report(databases.get(service), declared.pin):
                log.warning("%s: %s", service, report)
        except Exception as error:  # noqa: BLE001 - a driver's text may quote the URL
            cause = error if isinstance(error, SetupError) else type(error).__name__
            log.warning("%s: Its schema was not compared with its pin. %s", service, cause)


def _summary(change: TableChange) -> str:
    if change.kind != "changed":
        return f"{change.name} is {change.kind}"
    parts = [line.partition(": ")[0] for line in change.lines()]
    return f"{change.name} ({', '.join(parts)})"


def _column_lines(old: TablePin, new: TablePin) -> Iterator[str]:
    for column in new.columns:
        earlier = old.columns_by_name.get(column.name)
        if earlier is None:
            yield f"+ column {column.name}: {_described(column)}"
        elif earlier != column:
            yield f"~ column {column.name}: was {_described(earlier)}, is {_described(column)}"
    for column in old.columns:
        if column.name not in new.columns_by_name:
            yield f"- column {column.name}: {_described(column)}"


def _table_lines(old: TablePin, new: TablePin) -> Iterator[str]:
    if old.is_view != new.is_view:
        yield f"~ kind: it is now a {'view' if new.is_view else 'table'}"
    elif old.definition != new.definition:
        yield "~ definition: the view's SQL has changed, so it may show other rows or values"
    if old.key != new.key:
        yield f"~ key: was ({', '.join(old.key)}), is ({', '.join(new.key)})"
    yield from (f"+ {_reference(key)}" for key in new.foreign_keys if key not in old.foreign_keys)
    yield from (f"- {_reference(key)}" for key in old.foreign_keys if key not in new.foreign_keys)


def _described(column: ColumnPin) -> str:
    words = [column.type or "untyped"]
    if column.values:
        words.append(f"({', '.join(column.values)})")
    if column.collation:
        words.append(f"collate {column.collation}")
    if column.origins:
        words.append(f"from {', '.join('.'.join(origin[1:]) for origin in column.origins)}")
    if not column.nullable:
        words.append("not null")
    if column.generated:
        words.append("generated")
    elif column.has_default:
        words.append("with a default")
    return " ".join(words)


def _reference(key: ForeignKeyPin) -> str:
    target = f"{key.target_schema}.{key.target_table} ({', '.join(key.target_columns)})"
    return f"foreign key: ({', '.join(key.columns)}) to {target}"
