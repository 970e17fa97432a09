"""Derives from organisations.yaml the `forbid` rules that keep a database's rows apart.

They join the rules of policies.polar, so the row filter, cases, explain and proofs all have them.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import Any, NamedTuple

from doorward.gateway.policy.catalog.database_rows import Database, DatabaseRow
from doorward.gateway.policy.files.folder import ORGANISATIONS
from doorward.gateway.policy.files.organisations import Organisations
from doorward.gateway.policy.language import claims, tree
from doorward.gateway.policy.language.types import Kind, Schema, Type


class _Route(NamedTuple):
    steps: tuple[str, ...]
    unless: tuple[tuple[str, ...], ...] = ()
    """If given, the steps end in a key of a ring, which cannot be followed to its end.

    That key must be null, unless one of these steps from the same row leads to an organisation.
    """


_Routes = Sequence[_Route]
"""The steps from a row to each column that says whose it is. With none, it is no one's."""
_MAX_STEPS = 24
_APART = "A row of another organisation, or of none, is closed."
_UNKNOWN = "No rule can read whose row this is, so it is closed: list its type under `shared`."


def organisation_rules(
    organisations: Organisations, databases: Mapping[str, Database], schema: Schema
) -> tree.Rules:
    org_id = tree.Path("actor", (), (schema.principal,)).then("org_id")
    rules: dict[tree.Subject, list[tree.Rule]] = {}
    for database in databases.values():
        for name, routes in _routes(organisations, database).items():
            row = tree.Path("row", (), (database.rows[name].type,))
            is_own = bool(routes) and tree.all_of(_is_own(row, route, org_id) for route in routes)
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
            found[name] = [_Route((column.key,)) for column in columns]
    for name, key in list(_organisation_tables(organisations, rows)):
        if name not in shared:
            found.setdefault(name, [_Route((key,))])
    dependants = _dependants(rows, found, shared)
    waiting = set(dependants)
    for name in dependants:
        found[name] = _through_parents(rows[name], found, waiting)
        waiting.remove(name)
    return found


def _dependants(
    rows: Mapping[str, DatabaseRow], owners: Collection[str], shared: Collection[str]
) -> list[str]:
    """The tables and views that lead to `owners`, each after its parents, except in a ring."""
    parents: dict[str, set[str]] = {}
    reached = list(owners)
    for name in reached:
        children = [of.item.name for of in rows[name].fields.values() if of.kind == "list"]
        for child in (*children, *(view.name for view in rows[name].views)):
            if child == name or child in owners or child in shared:
                continue
            if child not in parents:
                reached.append(child)
            waits_for = parents.setdefault(child, set())
            if name not in owners:
                waits_for.add(name)
    distance = {name: index for index, name in enumerate(reached)}
    while True:
        try:
            return list(TopologicalSorter(parents).static_order())
        except CycleError as error:
            parent, child = min(pairwise(error.args[1]), key=lambda link: distance[link[1]])
            parents[child].remove(parent)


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


def _through_parents(
    row: DatabaseRow, found: Mapping[str, _Routes], waiting: Collection[str]
) -> _Routes:
    """A parent that always has an organisation decides. With none, each that is set does."""
    by_parent = [
        [route._replace(steps=(step, *route.steps)) for route in found[parent.name]]
        for step, parent in row.parents.items()
        if parent.name in found
    ]
    certain = [routes for routes in by_parent if routes and _is_required(row.type, routes[0].steps)]
    if certain:
        by_parent = [min(certain, key=_length)]
    chosen = [route for routes in by_parent for route in routes]
    if not (chosen and all(by_parent)) or _length(chosen) > _MAX_STEPS:
        return []
    if certain:
        return chosen
    followed = tuple(route.steps for route in chosen if not route.unless)
    in_ring = [step for step, parent in row.parents.items() if parent.name in waiting]
    return [*chosen, *(_Route((step,), unless=followed) for step in in_ring)]


def _is_required(of: Type, steps: Sequence[str]) -> bool:
    for step in steps[:-1]:
        of = of.fields[step]
        if of.nullable:
            return False
    return True


def _length(routes: _Routes) -> int:
    return sum(len(route.steps) for route in routes)


def _is_unset(path: tree.Path) -> tree.Expr:
    return path.type.nullable and tree.IsNil(path)


def _leads_on(start: tree.Path, steps: Sequence[str]) -> tree.Expr:
    """Whether each relation among the steps is set."""
    if not steps[1:]:
        return True
    path = start.then(steps[0])
    return tree.all_of([tree.negate(_is_unset(path)), _leads_on(path, steps[1:])])


def _is_own(start: tree.Path, route: _Route, org_id: tree.Path) -> tree.Expr:
    path = start.then(route.steps[0])
    if rest := route.steps[1:]:
        return tree.any_of([_is_unset(path), _is_own(path, route._replace(steps=rest), org_id)])
    if route.unless:
        return tree.any_of([_is_unset(path), *(_leads_on(start, steps) for steps in route.unless)])
    kind = _id_kind(path.type)
    if kind not in claims.ID_KINDS:
        return False
    if kind != org_id.type.kind:
        org_id = replace(org_id, read_as=kind)
    return tree.compare("=", path, org_id)


def _id_kind(column: Type) -> Kind:
    return "integer" if column.kind == "number" else column.kind
