"""Derives from organisations.yaml the `forbid` rules that keep a database's rows apart.

They join the rules of policies.polar, so the row filter, cases, explain and proofs all have them.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from doorward.gateway.policy.catalog.database_rows import Database, DatabaseRow
from doorward.gateway.policy.files.folder import ORGANISATIONS
from doorward.gateway.policy.files.organisations import Organisations
from doorward.gateway.policy.language import claims, tree
from doorward.gateway.policy.language.types import Kind, Schema, Type

_Routes = Sequence[tuple[str, ...]]
"""The steps from a row to each column that says whose it is. With none, it is no one's."""
_MAX_STEPS = 24
_APART = "A row of another organisation, or of none, is closed."
_UNKNOWN = "No rule can read whose row this is, so it is closed: list its type under `shared`."


def organisation_rules(
    organisations: Organisations, databases: Mapping[str, Database], schema: Schema
) -> tree.Rules:
    org_id = tree.Path("actor", (), (schema.principal,)).then("org_id")
    rules = {}
    for database in databases.values():
        for name, routes in _routes(organisations, database).items():
            row = tree.Path("row", (), (database.rows[name].type,))
            is_own = bool(routes) and tree.all_of(_is_own(row, steps, org_id) for steps in routes)
            text = _UNKNOWN if is_own is False else _APART
            rule = tree.Rule(organisations.location, tree.negate(is_own), text)
            rules |= {("forbid", name, action): [rule] for action in schema.pack.actions}
    return rules


def in_own_organisation(
    rules: Sequence[tree.Rule], row: dict[str, Any], org_id: object
) -> dict[str, Any]:
    """A case's row, which is its principal's organisation's unless the case says otherwise."""
    for rule in rules:
        if rule.location.file == ORGANISATIONS and org_id is not None:
            for path in tree.paths(rule.condition):
                if path.root == "row" and path.type.column is not None:
                    own = claims.read_as(_id_kind(path.type), org_id)
                    row = _with_default(row, path.steps, own)
    return row


def _with_default(given: Any, steps: Sequence[str], value: object) -> Any:
    if given is None or value is None:
        return given
    step, *rest = steps
    if not rest:
        return {step: value, **given}
    return {**given, step: _with_default(given.get(step, {}), rest, value)}


def _routes(organisations: Organisations, database: Database) -> dict[str, _Routes]:
    """Finds the tables that name an organisation, then those that refer to them, and so on.

    A view of such a table has no foreign key, so it needs an organisation column of its own.
    """
    rows = database.rows
    shared = organisations.shared
    found: dict[str, _Routes] = {}
    for name, row in rows.items():
        if columns := organisations.columns_of(row):
            found[name] = [(column.key,) for column in columns]
    for name, key in list(_organisation_tables(organisations, rows)):
        if name not in shared:
            found.setdefault(name, [(key,)])
    level = list(found)
    while level:
        children = {
            of.item.name for name in level for of in rows[name].fields.values() if of.kind == "list"
        }
        children |= {view.name for name in level for view in rows[name].views}
        level = sorted(name for name in children if name not in found and name not in shared)
        found |= {name: _through_parents(rows[name], found) for name in level}
    return found


def _organisation_tables(
    organisations: Organisations, rows: Mapping[str, DatabaseRow]
) -> Iterator[tuple[str, str]]:
    """Each table that an organisation column refers to, with the key that it refers to."""
    for row in rows.values():
        naming = {column.key for column in organisations.columns_of(row)}
        for parent in row.parents.values():
            (near, far), *others = parent.joins[0].pairs
            if near.key in naming and not others:
                yield parent.name, far.key


def _through_parents(row: DatabaseRow, found: Mapping[str, _Routes]) -> _Routes:
    """One parent that every row has says whose it is. Failing that, each one that is set does."""
    parents = {step: of for step, of in row.parents.items() if of.name in found}
    required = [step for step, of in parents.items() if not of.nullable]
    routes: list[tuple[str, ...]] = []
    for step in required[:1] or parents:
        onward = found[parents[step].name]
        if not onward:
            return []
        routes += [(step, *steps) for steps in onward]
    return routes if sum(map(len, routes)) <= _MAX_STEPS else []


def _is_own(start: tree.Path, steps: Sequence[str], org_id: tree.Path) -> tree.Expr:
    path = start.then(steps[0])
    if steps[1:]:
        is_unset = path.type.nullable and tree.IsNil(path)
        return tree.any_of([is_unset, _is_own(path, steps[1:], org_id)])
    kind = _id_kind(path.type)
    if kind not in claims.ID_KINDS:
        return False
    if kind != org_id.type.kind:
        org_id = replace(org_id, read_as=kind)
    return tree.compare("=", path, org_id)


def _id_kind(column: Type) -> Kind:
    return "integer" if column.kind == "number" else column.kind
