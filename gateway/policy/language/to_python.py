"""The back end that decides in Python. A value that is missing or of the wrong type raises."""

from collections.abc import Callable, Mapping
from typing import Any

from doorward.gateway.policy.language import addresses, claims, tree
from doorward.gateway.policy.language.numbers import number, weighted_sum
from doorward.gateway.policy.language.operators import OPERATORS
from doorward.gateway.policy.language.types import PYTHON_TYPES, plain

Roots = Mapping[str, Any]
Predicate = Callable[[Roots], bool]
_Reader = Callable[[Roots], Any]


def predicate(expr: tree.Expr) -> Predicate:
    match expr:
        case bool():
            return lambda _: expr
        case tree.And(parts):
            return _short_circuit(False, [predicate(part) for part in parts])
        case tree.Or(parts):
            return _short_circuit(True, [predicate(part) for part in parts])
        case tree.Not(part):
            holds = predicate(part)
            return lambda roots: not holds(roots)
        case tree.IsNil(path):
            read = _reader(path)
            return lambda roots: read(roots) is None
        case tree.OneOf(path, values):
            read = _reader(path)
            options = frozenset(values)
            return lambda roots: read(roots) in options
        case tree.Contains(collection, item):
            return _contains(_reader(collection), _reader(item))
        case tree.Exists(variable, collection, body):
            items = _reader(collection)
            holds = predicate(body)
            # Every item is tried, so that their order cannot decide whether an error is met.
            return lambda roots: True in [holds({**roots, variable: v}) for v in items(roots)]
        case tree.Compare(name, left, right):
            return _compare(OPERATORS[name].python, _reader(left), _reader(right))
        case tree.Address(name, operands, reading):
            return _address(name, [_reader(operand) for operand in operands], reading)


def _address(name: str, readers: list[_Reader], reading: addresses.Reading) -> Predicate:
    def holds(roots: Roots) -> bool:
        values = [read(roots) for read in readers]
        return None not in values and addresses.read(name, values) == reading

    return holds


def _compare(
    operator: Callable[[Any, Any], bool], read_left: _Reader, read_right: _Reader
) -> Predicate:
    def holds(roots: Roots) -> bool:
        left = read_left(roots)
        right = read_right(roots)
        return left is not None and right is not None and operator(left, right)

    return holds


def _contains(read_items: _Reader, read_item: _Reader) -> Predicate:
    def holds(roots: Roots) -> bool:
        item = read_item(roots)
        return item is not None and item in read_items(roots)

    return holds


def _short_circuit(decisive: bool, parts: list[Predicate]) -> Predicate:
    def holds(roots: Roots) -> bool:
        for part in parts:
            if part(roots) is decisive:
                return decisive
        return not decisive

    return holds


def _sum_reader(term: tree.Sum) -> _Reader:
    factors = [factor for factor, _ in term.terms]
    readers = [_reader(path) for _, path in term.terms]

    def read(roots: Roots) -> Any:
        values = [read_one(roots) for read_one in readers]
        if None in values:
            return None
        return number(weighted_sum(term.constant, zip(factors, values, strict=True)))

    return read


def _reader(term: tree.Term) -> _Reader:
    if isinstance(term, tree.Const):
        return lambda _: term.value
    if isinstance(term, tree.Sum):
        return _sum_reader(term)
    if kind := term.read_as:
        read_declared = _reader(term.as_declared)
        return lambda roots: claims.read_as(kind, read_declared(roots))
    root = term.root
    steps = term.steps
    expected = term.type
    needs_no_check = expected.values is None and expected.kind not in ("number", "datetime")
    unchecked_type = PYTHON_TYPES.get(expected.kind) if needs_no_check else None
    # Arguments are a mapping, and so may be what they hold. An outside row holds dictionaries.
    keyed = root.startswith("call")

    def read(roots: Roots) -> Any:
        value = roots[root]
        for step in steps:
            is_mapping = hasattr(value, "__getitem__") if keyed else type(value) is dict
            value = value[step] if is_mapping else getattr(value, step)
        return value if type(value) is unchecked_type else plain(value, expected)

    return read
