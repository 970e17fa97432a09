"""Gives oso what Polar lacks: exact decimals, dates and ids as text, and the tests of addresses."""

import json
import re
from collections.abc import Collection
from datetime import date, datetime
from decimal import Decimal
from functools import total_ordering
from typing import Any
from uuid import UUID

from doorward.gateway.policy.language import addresses, claims, numbers, parser, syntax
from doorward.gateway.policy.language.types import FROM_TEXT, Type

BUILTINS = "Doorward__"
_LITERAL = re.compile(r"[0-9]+\.[0-9]+")
_ARITHMETIC = {"+": numbers.EXACT.add, "-": numbers.EXACT.subtract, "*": numbers.EXACT.multiply}


class Ambiguous(Exception):
    """A rule met an ambiguous address. Polar has no way to say that this denies."""


class Builtins:
    decimal = numbers.LongDecimal

    @staticmethod
    def arithmetic(left: numbers.Number, symbol: str, right: numbers.Number) -> Any:
        result = _ARITHMETIC[symbol](numbers.exact(left), numbers.exact(right))
        return numbers.simplest(result)

    @staticmethod
    def is_inside(name: str, operands: list[Any]) -> bool:
        reading = addresses.read(name, operands)
        if reading == "ambiguous":
            raise Ambiguous
        return reading == "inside"


@total_ordering
class _Moment:
    """A date or an instant, which also compares with one that a rule writes as text."""

    def __init__(self, value: date) -> None:
        self._value = value

    def _read(self, other: Any) -> Any:
        if isinstance(other, str):
            return FROM_TEXT["datetime" if isinstance(self._value, datetime) else "date"](other)
        return other._value if isinstance(other, _Moment) else other

    def __eq__(self, other: object) -> bool:
        return bool(self._value == self._read(other))

    def __lt__(self, other: object) -> bool:
        return bool(self._value < self._read(other))

    def __hash__(self) -> int:
        return hash(self._value)


class _Claim(str):
    """A token's text, which also equals the integer or the UUID that it spells."""

    def __eq__(self, other: object) -> bool:
        if isinstance(other, int | float | Decimal):
            return bool(claims.read_as("integer", self) == other)
        return str(self) == str(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__


class _Uuid(UUID):
    """A UUID, which also equals one that a rule writes as text."""

    def __eq__(self, other: object) -> bool:
        if isinstance(other, _Claim):
            return other == self
        return super().__eq__(UUID(other) if isinstance(other, str) else other)

    __hash__ = UUID.__hash__


def shown(value: Any, of: Type) -> Any:
    """A plain value as oso can take it. Its integers have 64 bits."""
    if of.is_claim and value is not None:
        return _Claim(value)
    if isinstance(value, UUID):
        return _Uuid(int=value.int)
    if isinstance(value, int) and abs(value) >= 2**63:
        return numbers.LongDecimal(Decimal(value))
    return _Moment(value) if isinstance(value, date) else value


def _index_key(clause: syntax.Clause) -> str:
    """The tool of a rule that begins `call.tool = "NAME" and`, or else a variable for any tool.

    It shares no code with the compiler's `only_tools`, so that oso still checks that step.
    """
    first = clause.body
    if isinstance(first, syntax.Logic) and first.operator == "and" and first.parts:
        first = first.parts[0]
    match clause.parameters[1].term, first:
        case (
            syntax.Variable(name=call),
            syntax.Test(_, syntax.Variable(_, name, ((_, "tool"),)), "=", syntax.Literal() as tool),
        ) if name == call:
            return json.dumps(tool.value)
    return "_"


def with_builtins(text: str, by_tool: Collection[str]) -> str:
    """The file with calls of `Builtins` for its exact numbers, and the tests of addresses.

    The rules named in `by_tool` take the tool's name first. oso indexes rules by it, and so does
    not try each tool's rules on every call.
    """
    clauses, _ = parser.parse(syntax.Source("", text))
    characters = [*text]
    terms = [term for clause in clauses for term in syntax.terms(clause.body)]
    for term in terms:
        if isinstance(term, syntax.Literal) and isinstance(term.value, Decimal):
            end = _LITERAL.search(text, term.at).end()  # type: ignore[union-attr]
            characters[term.at : end] = [""] * (end - term.at)
            characters[term.at] = f'{BUILTINS}.decimal("{term.value}")'
    for term in terms:
        if isinstance(term, syntax.Arithmetic):
            characters[term.at] = f"{BUILTINS}.arithmetic({characters[term.at]}"
            characters[term.operator_at] = f', "{term.operator}", '
            characters[term.end - 1] += ")"
    # Inside forall, oso calls a helper before it has read the fields that are its arguments.
    for name_at, comma, end in (marks for clause in clauses for marks in clause.foralls):
        characters[name_at : name_at + len("forall")] = " (not("
        characters[comma] = ") and not ("
        characters[end] = ")))"
    for clause in clauses:
        if clause.name in by_tool:
            start = clause.parameters[0].term.at
            characters[start] = f"{_index_key(clause)}, {characters[start]}"
    for name in addresses.ADDRESS_TESTS.keys() - {clause.name for clause in clauses}:
        for count in range(2, 3 + addresses.MAX_SEGMENTS):
            values = ", ".join(f"v{index}" for index in range(count))
            characters.append(f'\n{name}({values}) if {BUILTINS}.is_inside("{name}", [{values}]);')
    return "".join(characters)
