"""Merges the types of two revisions, so that the solver ranges over the values of both."""

from collections.abc import Iterator, Mapping
from dataclasses import is_dataclass, replace
from functools import reduce
from typing import Any, cast

from doorward.gateway.policy.language import tree
from doorward.gateway.policy.language.types import Type
from doorward.gateway.policy.proofs.solver import Undecided


def merged(new: Type, old: Type, name: str) -> Type:
    """Gives a type that holds every value of both."""
    if new.kind != old.kind:
        raise Undecided(f"{name} was {old.kind}, and is now {new.kind}")
    values = None
    if new.values is not None and old.values is not None:
        values = tuple(dict.fromkeys((*new.values, *old.values)))
    items = new.items and merged(new.items, old.item, f"an item of {name}")
    fields = _MergedFields(new.fields, old.fields, name)
    nullable = new.nullable or old.nullable
    return replace(new, nullable=nullable, values=values, items=items, fields=fields)


class _MergedFields(Mapping[str, Type]):
    """Merges a field when it is first read. Relations may lead through a whole schema, and back."""

    def __init__(self, new: Mapping[str, Type], old: Mapping[str, Type], name: str) -> None:
        self._fields = {**old, **new}
        self._unmerged = {key: old[key] for key in new.keys() & old.keys()}
        self._name = name

    def __getitem__(self, key: str) -> Type:
        if key in self._unmerged:
            name = f"{self._name}.{key}"
            self._fields[key] = merged(self._fields[key], self._unmerged[key], name)
            del self._unmerged[key]
        return self._fields[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __len__(self) -> int:
        return len(self._fields)


def retyped(expr: tree.Expr, roots: Mapping[str, Type]) -> tree.Expr:
    """Gives each path the merged types. With its own, it would refuse the other's values."""

    def retype(part: Any) -> Any:
        if isinstance(part, tree.Path):
            path = reduce(tree.Path.then, part.steps, tree.Path(part.root, (), (roots[part.root],)))
            return replace(path, read_as=part.read_as)
        if isinstance(part, tree.Exists):
            items = retype(part.collection)
            body = retyped(part.body, {**roots, part.variable: items.type.item})
            return tree.Exists(part.variable, items, body)
        if isinstance(part, tuple):
            return tuple(map(retype, part))
        if is_dataclass(part) and not isinstance(part, type):
            return type(part)(*map(retype, vars(part).values()))
        return part

    return cast(tree.Expr, retype(expr))
