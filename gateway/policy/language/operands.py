"""The type rules of comparisons. They are why an accepted policy cannot raise."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any, TypeAlias

from doorward.gateway.policy.language import tree
from doorward.gateway.policy.language.addresses import ADDRESS_TESTS, MAX_SEGMENTS, read
from doorward.gateway.policy.language.operators import OPERATORS
from doorward.gateway.policy.language.syntax import Refused, Source
from doorward.gateway.policy.language.tree import Const, Expr, Path, Sum
from doorward.gateway.policy.language.types import FROM_TEXT, Kind, Type, choice
from doorward.gateway.policy.problems import did_you_mean

_MAX_LISTED = 12
_EXAMPLES = {
    "date": "2030-01-31",
    "datetime": "2030-01-31T09:00:00Z",
    "uuid": "123e4567-e89b-12d3-a456-426614174000",
}
_CLAIM_KINDS: Mapping[Kind, Kind] = {"integer": "integer", "number": "integer", "uuid": "uuid"}
"""What a claim is read as, by the kind of the value that it is compared with."""
_AS_NUMBER = ": declare a claim as `integer` or `number`, under `principal` in tools.yaml"
UNSURE = tree.IsNil(Path("?", (), (Type("opaque"),)))
"""Stands in for a condition that was refused, so that the rest of its rule is still checked."""


@dataclass(frozen=True)
class Known:
    """A literal, or the part of a subject that a rule is being lowered for, such as the action."""

    value: Any
    type: Type
    at: int | None = None
    """Where a literal is written."""


Single: TypeAlias = Known | Path | Sum


@dataclass(frozen=True)
class Listed:
    items: tuple[Single, ...]


Value: TypeAlias = Single | Listed


def literal(value: object, at: int) -> Known:
    return Known(value, Type(choice("", [value]).kind, nullable=value is None), at)


@dataclass(frozen=True)
class Operands:
    """Lowers one comparison, at a place where the paths in `present` are known not to be nil."""

    source: Source
    at: int
    present: Collection[Path]

    def may_be_nil(self, value: Single) -> bool:
        return value.type.nullable and value not in self.present

    def require(self, value: Single) -> None:
        """Refuses a value that may be nil."""
        if isinstance(value, Known) and value.value is None:
            raise Refused(self.at, "nil can only be compared with = or !=")
        if self.may_be_nil(value):
            raise Refused(self.at, f'{value} may be nil: put "{value} != nil and" before this')

    def truth(self, value: Value) -> Expr:
        if isinstance(value, Listed) or value.type.kind != "boolean":
            raise Refused(self.at, f"{_describe(value)} is not a condition")
        self.require(value)
        return tree.one_of(_term(value), [True])

    def equal(self, first: Value, second: Value) -> Expr:
        left, right = self._pair(first, second)
        for value, other in ((left, right), (right, left)):
            if isinstance(other, Known) and other.value is None:
                if isinstance(value, Known):
                    return value.value is None
                return isinstance(value, Path) and value.type.nullable and tree.IsNil(value)
        if not self._check_alike(left, right, takes_claims=True):
            # What follows a misspelt tool is not checked against every other tool's arguments.
            return False if "tool" in (left.type.name, right.type.name) else UNSURE
        return tree.compare("=", _term_beside(left, right), _term_beside(right, left))

    def apply(self, symbol: str, first: Value, second: Value) -> Expr:
        """Lowers any operator but `=`. Only `=` takes nil, and an enumeration has no order."""
        operator = OPERATORS[symbol]
        left, right = self._pair(first, second)
        for value in (left, right):
            self.require(value)
            is_unordered = value.type.values is not None and not operator.reads_characters
            if value.type.kind not in operator.kinds or is_unordered:
                hint = _AS_NUMBER if value.type.is_claim else ""
                raise Refused(self.at, f"{_describe(value)} {operator.wrong_kind}{hint}")
        if not operator.reads_characters:
            self._check_alike(left, right)
        return tree.any_of(
            tree.all_of([if_left, if_right, tree.compare(symbol, left_term, right_term)])
            for if_left, left_term in _cases(left)
            for if_right, right_term in _cases(right)
        )

    def arithmetic(self, symbol: str, first: Value, second: Value) -> Single:
        left = self._addend(first)
        right = self._addend(second)
        if symbol == "*" and left.terms and right.terms:
            raise Refused(self.at, "multiply by a number that is written out, so that proofs end")
        try:
            if symbol == "*":
                total = left.times(right.constant) if left.terms else right.times(left.constant)
            else:
                total = left.plus(right.times(Decimal(1 if symbol == "+" else -1)))
            term = total.simplified()
        except ArithmeticError:
            raise Refused(self.at, "this number is too long") from None
        return literal(term.value, self.at) if isinstance(term, Const) else term

    def _addend(self, operand: Value) -> Sum:
        value = self._single(operand)
        self.require(value)
        if value.type.kind not in ("integer", "number"):
            hint = ""
            if value.type.kind == "text":
                hint = ': for a folder of the actor, write path_under(text, "/notes", actor.id)'
            raise Refused(self.at, f"{_describe(value)} is not a number{hint}")
        return Sum.of(_term(value))

    def address(self, name: str, arguments: Sequence[Value]) -> Expr:
        """Lowers `mail_domain`, `url_host` or `path_under`."""
        test = ADDRESS_TESTS[name]
        most = 2 if test.around_host else 2 + MAX_SEGMENTS
        if not 2 <= len(arguments) <= most:
            raise Refused(self.at, f"write it as {test.usage}")
        if any(isinstance(value, Listed) for value in arguments):
            hint = f'write place in ["a", "b"] and {name}(text, place)'
            raise Refused(self.at, f"{name} takes no list: {hint}")
        text, place, *segments = map(self._single, arguments)
        if not isinstance(text, Path) or text.type.kind != "text":
            raise Refused(self.at, f"{_describe(text)} is not a field of text: write {test.usage}")
        if not isinstance(place, Known) or not isinstance(place.value, str):
            raise Refused(self.at, f"write the second value out, in quotes: {test.usage}")
        if not test.is_place(place.value):
            raise Refused(place.at or self.at, f'"{place.value}" is not {test.place}')
        for value in (text, *segments):
            self.require(value)
            is_enum_column = value.type.column is not None and value.type.values is not None
            if is_enum_column or value.type.kind not in ("text", "integer", "uuid"):
                raise Refused(self.at, f"{_describe(value)} is not free text or an id")
            if (
                isinstance(value, Known)
                and read(name, [f"/{value.value}", "/", value.value]) != "inside"
            ):
                raise Refused(value.at or self.at, f"{_describe(value)} is not one folder's name")
        return tree.Address(name, tuple(map(_term, (text, place, *segments))), "inside")

    def member(self, value: Value, collection: Value) -> Expr:
        item = self._single(value)
        if isinstance(collection, Listed):
            constants: list[Any] = []
            others = []
            for option in collection.items:
                condition = self.equal(item, option)
                if isinstance(condition, tree.OneOf) and condition.path == item:
                    constants += condition.values
                else:
                    others.append(condition)
            return tree.any_of([tree.one_of(_term(item), dict.fromkeys(constants)), *others])
        path = self.collection(collection)
        if isinstance(item, Sum):
            raise Refused(self.at, f"go through the list: x in {path} and x = {item}")
        if isinstance(item, Known):
            self.require(item)
        listed = Path(f"an item of {path}", (), (path.type.item,))
        self._check_alike(item, listed, takes_claims=True)
        path = replace(path, read_as=_claim_kind(listed, item))
        return tree.Contains(path, _term_beside(item, listed))

    def collection(self, value: Single) -> Path:
        if not isinstance(value, Path) or value.type.kind != "list":
            hint = ": test a text with startswith or endswith" if value.type.kind == "text" else ""
            raise Refused(self.at, f'"in" needs a list, not {_describe(value)}{hint}')
        self.require(value)
        return value

    def _single(self, value: Value) -> Single:
        if isinstance(value, Listed):
            raise Refused(self.at, 'a list can only come after "in"')
        return value

    def _pair(self, first: Value, second: Value) -> tuple[Single, Single]:
        left = self._single(first)
        right = self._single(second)
        return self._beside(left, right), self._beside(right, left)

    def _beside(self, value: Single, other: Single) -> Single:
        """A text that is written beside a date, an instant or a UUID is one too."""
        kind = other.type.kind
        if kind not in _EXAMPLES or not isinstance(value, Known) or value.type.kind != "text":
            return value
        try:
            read = FROM_TEXT[kind](value.value)
        except ValueError:
            message = f'write a {kind} as "{_EXAMPLES[kind]}"'
            raise Refused(value.at or self.at, message) from None
        return Known(read, Type(kind), value.at)

    def _check_alike(self, left: Single, right: Single, *, takes_claims: bool = False) -> bool:
        """Refuses operands that cannot be compared. It reports a misspelling, and gives False."""
        equality = OPERATORS["="]
        for value in (left, right):
            if value.type.kind not in equality.kinds:
                hints = {"record": ": compare its id", "list": ': use "in"'}
                hint = hints.get(value.type.kind, ": the pack does not give it one plain type")
                raise Refused(self.at, f"{_describe(value)} {equality.wrong_kind}{hint}")
        kinds = {left.type.kind, right.type.kind}
        reads_a_claim = takes_claims and (_claim_kind(left, right) or _claim_kind(right, left))
        if len(kinds) > 1 and kinds != {"integer", "number"} and not reads_a_claim:
            raise Refused(self.at, f"{_describe(left)} cannot be compared with {_describe(right)}")
        if self.may_be_nil(left) and self.may_be_nil(right):
            raise Refused(
                self.at,
                f"{left} and {right} may both be nil, and nil equals nil: "
                f'put "{left} != nil and" before this',
            )
        for written, other in ((left, right), (right, left)):
            known = other.type.values
            if isinstance(written, Known) and written.at is not None and known is not None:
                if written.value in known:
                    continue
                names = [str(value) for value in known]
                hint = did_you_mean(str(written.value), names)
                if not hint and len(names) <= _MAX_LISTED:
                    hint = f"; there are {', '.join(names)}"
                self.source.report(written.at, f'no {other.type.name} "{written.value}"{hint}')
                return False
        return True


def _term(value: Single) -> tree.Term:
    return Const(value.value) if isinstance(value, Known) else value


def _claim_kind(value: Single, other: Single) -> Kind | None:
    """What a claim is read as beside a field of another kind. Beside a literal, it stays text."""
    if value.type.is_claim and isinstance(other, Path):
        return _CLAIM_KINDS.get(other.type.kind)
    return None


def _term_beside(value: Single, other: Single) -> tree.Term:
    if isinstance(value, Path):
        return Path(value.root, value.steps, value.types, _claim_kind(value, other))
    return _term(value)


def _cases(value: Single) -> list[tuple[Expr, tree.Term]]:
    """Each value of an enumeration, with its condition. A column may store other words for them."""
    if isinstance(value, Path) and value.type.values is not None:
        return [(tree.one_of(value, [one]), Const(one)) for one in value.type.values]
    return [(True, _term(value))]


def _describe(value: Value) -> str:
    if isinstance(value, Listed):
        return "a list"
    if isinstance(value, Path | Sum):
        kind = value.type.name if value.type.kind == "record" else value.type.kind
        return f"{value} ({kind})"
    if value.at is None:
        return f"the {value.type.name or 'value'} ({value.type.kind})"
    if isinstance(value.value, str):
        return f'"{value.value}" (text)'
    return "nil" if value.value is None else f"{str(value.value).lower()} ({value.type.kind})"
