"""The syntax tree of a Polar file. Each node's `at` is its offset in the file."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias

from doorward.gateway.policy.language.numbers import Number
from doorward.gateway.policy.problems import Problem


@dataclass(frozen=True, eq=False)
class Literal:
    at: int
    value: bool | Number | str | None


@dataclass(frozen=True, eq=False)
class Variable:
    at: int
    name: str
    steps: tuple[tuple[int, str], ...] = ()


@dataclass(frozen=True, eq=False)
class Items:
    at: int
    items: tuple["Term", ...]


@dataclass(frozen=True, eq=False)
class Arithmetic:
    at: int
    left: "Term"
    operator: str
    right: "Term"
    operator_at: int
    end: int


@dataclass(frozen=True, eq=False)
class Test:
    """A comparison, a method such as `startswith`, or a lone value that must be true."""

    at: int
    left: "Term"
    operator: str | None = None
    right: "Term | None" = None


@dataclass(frozen=True, eq=False)
class Use:
    """A call of a helper rule, or of a test of addresses such as `mail_domain`."""

    at: int
    name: str
    arguments: tuple["Term", ...]


@dataclass(frozen=True, eq=False)
class Logic:
    operator: str
    """It is "and", "or", "not", or "forall" with a condition and what must then hold."""
    parts: tuple["Goal", ...]


Term: TypeAlias = Literal | Variable | Items | Arithmetic
Goal: TypeAlias = Test | Use | Logic


@dataclass(frozen=True, eq=False)
class Parameter:
    term: Literal | Variable
    type: Variable | None = None


@dataclass(frozen=True, eq=False)
class Clause:
    at: int
    name: str
    parameters: tuple[Parameter, ...]
    body: Goal
    text: str
    """The clause as written, with the comment just above it and any on its last line."""
    foralls: tuple[tuple[int, int, int], ...]
    """Where each `forall` has its name, its comma and its closing parenthesis."""


def leaves(goal: Goal) -> Iterator[Test | Use]:
    if isinstance(goal, Logic):
        for part in goal.parts:
            yield from leaves(part)
    else:
        yield goal


def only_tools(clause: Clause) -> frozenset[str] | None:
    """The tools to which a rule about calls limits itself in its first condition, if it does."""
    call = clause.parameters[1].term
    return _tools_in(clause.body, call.name) if isinstance(call, Variable) else None


def _tools_in(goal: Goal, call: str) -> frozenset[str] | None:
    match goal:
        case Logic("and", (first, *_)):
            return _tools_in(first, call)
        case Logic("or", parts):
            sides = [_tools_in(part, call) for part in parts]
            return None if None in sides else frozenset().union(*filter(None, sides))
        case Test(_, Variable(_, name, ((_, "tool"),)), operator, right) if name == call:
            if operator in ("=", "==") and isinstance(right, Literal):
                return frozenset([str(right.value)])
            if operator == "in" and isinstance(right, Items):
                listed = [str(item.value) for item in right.items if isinstance(item, Literal)]
                return frozenset(listed) if len(listed) == len(right.items) else None
    return None


def terms(goal: Goal) -> Iterator[Term]:
    """Every term of a goal, with those inside lists and arithmetic."""
    for leaf in leaves(goal):
        if isinstance(leaf, Use):
            for argument in leaf.arguments:
                yield from _within(argument)
        else:
            yield from _within(leaf.left)
            yield from _within(leaf.right)


def _within(term: Term | None) -> Iterator[Term]:
    if term is not None:
        yield term
    if isinstance(term, Items):
        for item in term.items:
            yield from _within(item)
    elif isinstance(term, Arithmetic):
        yield from _within(term.left)
        yield from _within(term.right)


class Refused(Exception):
    """A problem at one offset of the file."""

    def __init__(self, at: int, message: str) -> None:
        self.at = at
        self.message = message


class Source:
    """A Polar file, and the problems found in it so far: the first one at each place."""

    def __init__(self, name: str, text: str) -> None:
        self.name = name
        self.text = text
        self.problems: dict[int, Problem] = {}
        self._lines = [0, *(found.end() for found in re.finditer("\n", text))]

    def line(self, at: int) -> int:
        return bisect_right(self._lines, at)

    def report(self, at: int, message: str) -> None:
        line = self.line(at)
        column = at - self._lines[line - 1] + 1
        self.problems.setdefault(at, Problem(self.name, line, column, message))
