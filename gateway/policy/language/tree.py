"""The expression tree that every back end reads.

Helpers are inlined, and each rule is lowered once for every subject that it applies to, so tools,
actions, row types and field classes are gone from it. What remains is two-valued:

- `Not` wraps only an atom or an `Exists`.
- An atom other than `IsNil` is false when an operand is nil.
- Read from left to right, it never follows a path through nil.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import takewhile
from typing import Any, ClassVar, TypeAlias

from doorward.gateway.policy.language import addresses, claims
from doorward.gateway.policy.language.numbers import EXACT, exact, simplest
from doorward.gateway.policy.language.operators import OPERATORS
from doorward.gateway.policy.language.types import Kind, Type, plain
from doorward.gateway.policy.types import Location


@dataclass(frozen=True)
class Const:
    value: Any


@dataclass(frozen=True)
class Path:
    root: str
    """It is actor, row or call, or the variable of an enclosing `Exists`."""
    steps: tuple[str, ...]
    types: tuple[Type, ...] = field(compare=False, repr=False)
    """The type of the root, then of each step."""
    read_as: Kind | None = None
    """The kind as which an id, or each of a list, is read. It is nil if it spells none."""

    @property
    def type(self) -> Type:
        declared = self.types[-1]
        if self.read_as is None:
            return declared
        if declared.kind == "list":
            return Type("list", items=Type(self.read_as))
        return Type(self.read_as, nullable=True)

    @property
    def as_declared(self) -> "Path":
        return Path(self.root, self.steps, self.types)

    def then(self, step: str) -> "Path":
        return Path(self.root, (*self.steps, step), (*self.types, self.type.fields[step]))

    def __str__(self) -> str:
        return ".".join((self.root, *self.steps))


@dataclass(frozen=True)
class Sum:
    """A constant, plus some numeric fields each times a factor. It is nil if one of them is."""

    constant: Decimal
    terms: tuple[tuple[Decimal, Path], ...] = ()
    type: ClassVar[Type] = Type("number")

    @staticmethod
    def of(term: "Term") -> "Sum":
        if isinstance(term, Const):
            return Sum(exact(term.value))
        return Sum(Decimal(0), ((Decimal(1), term),)) if isinstance(term, Path) else term

    def plus(self, other: "Sum") -> "Sum":
        factors = {path: factor for factor, path in self.terms}
        for factor, path in other.terms:
            factors[path] = EXACT.add(factors.get(path, 0), factor)
        terms = tuple((factor, path) for path, factor in factors.items())
        return Sum(EXACT.add(self.constant, other.constant), terms)

    def times(self, by: Decimal) -> "Sum":
        terms = tuple((EXACT.multiply(factor, by), path) for factor, path in self.terms)
        return Sum(EXACT.multiply(self.constant, by), terms)

    def simplified(self) -> "Sum | Const":
        return self if self.terms else Const(simplest(self.constant))

    def written(self, name: Callable[[Path], str]) -> str:
        parts = [(factor, f" * {name(path)}") for factor, path in self.terms]
        if self.constant:
            parts.append((self.constant, ""))
        text = "".join(f" + {factor:f}{rest}" for factor, rest in parts)
        text = text.replace(" + 1 * ", " + ").removeprefix(" + ")
        return text.replace(" + -1 * ", " - ").replace(" + -", " - ")

    def __str__(self) -> str:
        return self.written(str)


Term: TypeAlias = Const | Path | Sum


@dataclass(frozen=True)
class Compare:
    operator: str
    """A key of `OPERATORS`."""
    left: Term
    right: Term


@dataclass(frozen=True)
class Address:
    """It holds if `addresses.read` gives this reading of the operands."""

    name: str
    operands: tuple[Term, ...]
    reading: addresses.Reading

    @property
    def place(self) -> str:
        """The domain, host or folder, which a rule writes out."""
        place = self.operands[1]
        assert isinstance(place, Const)  # noqa: S101
        return str(place.value)


@dataclass(frozen=True)
class IsNil:
    path: Path


@dataclass(frozen=True)
class OneOf:
    path: Path
    values: tuple[Any, ...]


@dataclass(frozen=True)
class Contains:
    collection: Path
    item: Term


@dataclass(frozen=True)
class Exists:
    variable: str
    collection: Path
    body: "Expr"


@dataclass(frozen=True)
class Not:
    part: Compare | Address | IsNil | OneOf | Contains | Exists


@dataclass(frozen=True)
class And:
    parts: tuple["Expr", ...]


@dataclass(frozen=True)
class Or:
    parts: tuple["Expr", ...]


Expr: TypeAlias = bool | Compare | Address | IsNil | OneOf | Contains | Exists | Not | And | Or


@dataclass(frozen=True)
class Rule:
    location: Location
    condition: Expr
    text: str
    """The rule as it is written, with its comment."""

    @property
    def title(self) -> str:
        """The comment above a rule, or else the rule itself. A grant is named by its cells."""
        lines = [line.strip() for line in self.text.split("\n")]
        if not self.location.file.endswith(".polar"):
            return lines[-1]
        comment = [line.lstrip("#") for line in takewhile(lambda x: x.startswith("#"), lines)]
        return " ".join(" ".join(comment or lines).split())


Subject: TypeAlias = tuple[str, ...]
"""An entry rule's name and what it is asked about: ("allow" or "forbid", row type, action),
("forbid_call" or "needs_confirmation", tool), ("needs_approval", tool, role) or
("reveal", field class)."""
Rules: TypeAlias = Mapping[Subject, Sequence[Rule]]


def all_of(parts: Iterable[Expr]) -> Expr:
    return _combine(And, parts, decisive=False)


def any_of(parts: Iterable[Expr]) -> Expr:
    return _combine(Or, parts, decisive=True)


def _combine(node: type[And] | type[Or], parts: Iterable[Expr], *, decisive: bool) -> Expr:
    """Flattens and simplifies. `decisive` is the constant that settles the whole."""
    kept: list[Expr] = []
    for part in parts:
        if part is decisive:
            return decisive
        if isinstance(part, node):
            kept += part.parts
        elif not isinstance(part, bool):
            kept.append(part)
    if not kept:
        return not decisive
    return kept[0] if len(kept) == 1 else node(tuple(kept))


def negate(expr: Expr) -> Expr:
    match expr:
        case bool():
            return not expr
        case Not(part):
            return part
        case And(parts):
            return any_of(map(negate, parts))
        case Or(parts):
            return all_of(map(negate, parts))
    return Not(expr)


def compare(name: str, left: Term, right: Term) -> Expr:
    if Const(None) in (left, right):
        return False
    if isinstance(left, Const) and isinstance(right, Const):
        return OPERATORS[name].python(left.value, right.value)
    if name == "=" and isinstance(left, Path) and isinstance(right, Const):
        return one_of(left, [right.value])
    if name == "=" and isinstance(left, Const) and isinstance(right, Path):
        return one_of(right, [left.value])
    return Compare(name, left, right)


def one_of(term: Term, values: Iterable[Any]) -> Expr:
    if isinstance(term, Const):
        return term.value is not None and term.value in values
    if isinstance(term, Sum):
        return any_of(compare("=", term, Const(value)) for value in values)
    known = term.type.values
    possible = tuple(v for v in values if v is not None and (known is None or v in known))
    return OneOf(term, possible) if possible else False


def exists(variable: str, collection: Path, body: Expr) -> Expr:
    return False if body is False else Exists(variable, collection, body)


def paths(expr: Expr) -> Iterator[Path]:
    """Everything that an expression reads."""
    match expr:
        case And(parts) | Or(parts):
            for part in parts:
                yield from paths(part)
        case Not(part):
            yield from paths(part)
        case Exists(_, collection, body):
            yield collection
            yield from paths(body)
        case IsNil(path) | OneOf(path):
            yield path
        case Compare(_, left, right) | Contains(left, right):
            yield from _read_by((left, right))
        case Address(_, operands):
            yield from _read_by(operands)


def _read_by(terms: Iterable[Term]) -> Iterator[Path]:
    for term in terms:
        if isinstance(term, Sum):
            yield from (path for _, path in term.terms)
        elif isinstance(term, Path):
            yield term


def present_if(expr: Expr) -> frozenset[Path]:
    """The paths that are not nil whenever the expression holds."""
    match expr:
        case And(parts):
            return frozenset().union(*map(present_if, parts))
        case Or(parts):
            return frozenset.intersection(*map(present_if, parts))
        case Not(IsNil(path)):
            return frozenset({path})
        case Compare() | Address() | OneOf() | Contains():
            return frozenset(paths(expr))
    return frozenset()


@dataclass(frozen=True)
class Unknown:
    """A value that partial evaluation is not given."""

    present: bool = False
    """It is known not to be nil."""


def partial_eval(expr: Expr, known: Mapping[str, Any]) -> Expr:
    """Gives what is left to decide. `known` has nested dictionaries and lists, by root."""
    match expr:
        case And(parts):
            return all_of(partial_eval(part, known) for part in parts)
        case Or(parts):
            return any_of(partial_eval(part, known) for part in parts)
        case Not(part):
            return negate(partial_eval(part, known))
        case Compare(name, left, right):
            return compare(name, _term(left, known), _term(right, known))
        case Address(name, operands, reading):
            terms = tuple(_term(operand, known) for operand in operands)
            given = [term.value for term in terms if isinstance(term, Const)]
            if None in given:
                return False
            if len(given) < len(terms):
                return Address(name, terms, reading)
            return addresses.read(name, given) == reading
        case OneOf(path, values):
            return one_of(_term(path, known), values)
        case IsNil(path):
            value = _look_up(path, known)
            return expr if value == Unknown() else value is None
        case Contains(collection, item):
            items = _look_up(collection, known)
            term = _term(item, known)
            if isinstance(items, Unknown):
                return False if term == Const(None) else Contains(collection, term)
            items = [_as_typed(one, collection.type.item) for one in items or ()]
            return expr if Unknown() in items else one_of(term, items)
        case Exists(variable, collection, body):
            items = _look_up(collection, known)
            if isinstance(items, Unknown):
                return exists(variable, collection, partial_eval(body, known))
            return any_of(partial_eval(body, {**known, variable: item}) for item in items or ())
    return expr


def _term(term: Term, known: Mapping[str, Any]) -> Term:
    if isinstance(term, Const):
        return term
    if isinstance(term, Sum):
        return _sum(term, known)
    value = _as_typed(_look_up(term, known), term.type)
    return term if isinstance(value, Unknown) else Const(value)


def _as_typed(value: Any, expected: Type) -> Any:
    """Reads a number or a date that came as text. The gate denies one that cannot be read."""
    if not (isinstance(value, str) and expected.may_be_text):
        return value
    try:
        return plain(value, expected)
    except TypeError:
        return Unknown()


def _sum(term: Sum, known: Mapping[str, Any]) -> Term:
    total = Sum(term.constant)
    try:
        for factor, path in term.terms:
            value = _term(path, known)
            if value == Const(None):
                return value
            total = total.plus(Sum.of(value).times(factor))
        return total.simplified()
    except ArithmeticError:  # The gate denies this. A prediction is left undecided.
        return term


def _look_up(path: Path, known: Mapping[str, Any]) -> Any:
    value: Any = known
    for step in (path.root, *path.steps):
        if value is None:
            return None
        if isinstance(value, Unknown) or step not in value:
            return Unknown()
        value = value[step]
    if path.read_as and not isinstance(value, Unknown):
        return claims.read_as(path.read_as, value)
    return value
