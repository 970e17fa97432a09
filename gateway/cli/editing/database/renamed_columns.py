"""Keeps a class on values whose column or table may have been renamed.

A schema does not say what was renamed, so each column that could hold the values is classed.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from doorward.gateway.backends.database.schema.drift import TableChange
from doorward.gateway.backends.database.schema.found import qualified_name
from doorward.gateway.policy.catalog.database import TablePin
from doorward.gateway.policy.catalog.database_names import field_names
from doorward.gateway.policy.files.fields import Fields, normalize_name

UNREVIEWED = "unreviewed"
"""The class of a column that could be any of several, which different people may see."""


def lost_classes(
    fields: Fields, pinned: Mapping[str, TablePin], change: TableChange
) -> dict[str, str]:
    """The class of each classed column that this table no longer has."""
    if change.old is None:
        return {}
    classes = {}
    for row_type, table in pinned.items():
        if table == change.old:
            classes.update(_classes(fields, row_type, table))
        elif change.old.is_view:  # A view's column has the class of a table's of that name.
            classes = _classes(fields, row_type, table) | classes
    now = list(change.new.columns_by_name) if change.new else []
    new = set(change.new_columns)
    gone = [
        name
        for place, name in enumerate(change.old.columns_by_name)
        # A renamed column keeps its place, and a later column may have taken its old name.
        if name not in now or (now.index(name) > place and now[place] in new)
    ]
    return {name: classes[name] for name in gone if name in classes}


def carried_classes(
    fields: Fields,
    earlier: Mapping[str, TablePin],
    tables: Mapping[str, TablePin],
    changes: Sequence[TableChange],
) -> dict[str, list[str]]:
    """The columns of `tables` to class, as `Customer.ssn`, by class."""
    candidates: dict[tuple[str, str], set[str]] = defaultdict(set)
    for change in changes:
        lost = lost_classes(fields, earlier, change)
        if not lost:
            continue
        for table_name, column, field_class in _heirs(change, lost, changes):
            candidates[table_name, column].add(field_class)
        for view in (table for table in tables.values() if table.is_view):
            # A view keeps the old name of a column that was renamed under it.
            for column in lost.keys() & view.columns_by_name.keys():
                candidates[qualified_name(view), column].add(lost[column])

    carried: dict[str, list[str]] = {}
    for row_type, table in tables.items():
        classed = _classes(fields, row_type, table)
        for column, field in field_names(table).items():
            classes = candidates.get((qualified_name(table), column))
            if classes and column not in classed:
                field_class = min(classes) if len(classes) == 1 else UNREVIEWED
                carried.setdefault(field_class, []).append(f"{row_type}.{field}")
    return carried


def _heirs(
    change: TableChange, lost: Mapping[str, str], changes: Sequence[TableChange]
) -> Iterator[tuple[str, str, str]]:
    """The table, the column and the class of each new column that may hold lost values."""
    known = change.old.columns_by_name.keys() if change.old else set()
    for other in changes:
        new = set(other.new_columns)
        for column in new & lost.keys():
            yield other.name, column, lost[column]
        is_renamed_table = change.new is None and 2 * len(new & known) >= len(known)
        if other is change or is_renamed_table:
            for gone in lost.keys() - new:
                yield from ((other.name, column, lost[gone]) for column in new - known)


def _classes(fields: Fields, row_type: str, table: TablePin) -> dict[str, str]:
    classes = {}
    for column, field in field_names(table).items():
        field_class = fields.by_column.get(f"{row_type}.{field}")
        if field_class := field_class or fields.by_name.get(normalize_name(column)):
            classes[column] = field_class
    return classes
