"""The tables and columns of a database that a principal can reach."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from doorward.gateway.backends.database.sql.catalog import Catalog, CatalogColumn, CatalogTable
from doorward.gateway.gate.rows.filtered_tables import FilteredTables
from doorward.gateway.policy import Policy
from doorward.gateway.policy.catalog.database_rows import Database, DatabaseRow
from doorward.gateway.policy.files.fields import Fields
from doorward.gateway.policy.language import tree
from doorward.gateway.policy.language.to_python import Predicate, predicate
from doorward.tools import Principal


class _Condition(NamedTuple):
    """What the rules ask of a table's rows, for one shape of principal."""

    always_holds: bool
    may_hold: Predicate
    """Whether a principal meets what they ask of it alone."""


class Reach:
    """One database, for principals of one shape who reach the same tables and classes."""

    def __init__(
        self, policy: Policy, principal: Principal, service: str, reached: Mapping[str, _Condition]
    ) -> None:
        self._reached = reached
        self.database = policy.databases[service]
        self.tables = FilteredTables(policy, principal)
        self.catalog = catalog_of(self.database, reached, policy.fields, policy.reveals(principal))

    def hides_rows(self, row: DatabaseRow) -> bool:
        """A view may hide rows by a condition of its own."""
        return row.pin.is_view or not self._reached[row.name].always_holds


def catalog_of(
    database: Database, row_types: Iterable[str], fields: Fields, revealed: Iterable[str]
) -> Catalog:
    """A classed column is protected, unless it is revealed and the model may read its class."""
    open_classes = {None, *(name for name in revealed if fields.classes[name].model_may_read)}
    tables = []
    for row in (database.rows[name] for name in row_types):
        columns = []
        for pin in row.pin.columns:
            class_name = fields.by_column.get(f"{row.name}.{row.columns[pin.name].key}")
            column = CatalogColumn(
                name=pin.name,
                type=pin.type,
                is_enum=pin.kind == "enum",
                data_class=class_name,
                is_protected=class_name not in open_classes,
            )
            columns.append(column)
        table = CatalogTable(
            row_type=row.name,
            schema=row.pin.schema_name,
            name=row.pin.name,
            columns=tuple(columns),
            key=row.pin.key,
        )
        tables.append(table)
    return Catalog(dialect=database.dialect, tables=tuple(tables))


def reach_of(policy: Policy, principal: Principal, service: str) -> Reach:
    """What a principal can reach: each table of which some rule could let them read a row."""
    roots = {"actor": principal}
    conditions = _conditions(policy, principal, service)
    reached = {name: one for name, one in conditions.items() if one.may_hold(roots)}
    revealed = frozenset(policy.reveals(principal))
    key = Reach, service, policy.shape(principal), revealed, tuple(reached)
    reach: Reach | None = policy.results.get(key)
    if reach is None:
        reach = Reach(policy, principal, service, reached)
        policy.results[key] = reach
    return reach


def _conditions(policy: Policy, principal: Principal, service: str) -> Mapping[str, _Condition]:
    key = _Condition, service, policy.shape(principal)
    found: dict[str, _Condition] | None = policy.results.get(key)
    if found is None:
        found = {}
        for name, row in policy.databases[service].rows.items():
            condition = policy.row_condition(principal, "read", row)
            if condition is not False:
                found[name] = _Condition(
                    always_holds=condition is True,
                    may_hold=predicate(_about_actor(condition)),
                )
        policy.results[key] = found
    return found


def _about_actor(condition: tree.Expr) -> tree.Expr:
    """The condition, with each test of the row taken to hold."""
    match condition:
        case tree.And(parts):
            return tree.all_of(map(_about_actor, parts))
        case tree.Or(parts):
            return tree.any_of(map(_about_actor, parts))
    return True if any(path.root == "row" for path in tree.paths(condition)) else condition
