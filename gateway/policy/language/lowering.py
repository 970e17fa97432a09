"""Lowers a clause to an expression, by running it on symbols, in Polar's order."""

from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

from doorward.gateway.policy.language import syntax, tree
from doorward.gateway.policy.language.addresses import ADDRESS_TESTS
from doorward.gateway.policy.language.operands import (
    UNSURE,
    Known,
    Listed,
    Operands,
    Value,
    literal,
)
from doorward.gateway.policy.language.syntax import (
    Clause,
    Goal,
    Logic,
    Refused,
    Source,
    Test,
    Use,
    Variable,
)
from doorward.gateway.policy.language.tree import Expr, Path
from doorward.gateway.policy.language.types import ROLE_FIELDS, Type
from doorward.gateway.policy.problems import did_you_mean

_MAX_STEPS = 2_000
_MAX_DEPTH = 40
_MAX_PATH = 8
_INDEXES = "ijklmn"
PLAIN_TYPES = {"String": "text", "Integer": "integer", "Boolean": "boolean"}
"""Polar's own types that a parameter may name, and the kind of value that each matches."""


class TooBig(Exception):
    """A rule is past a limit once its helpers are inlined."""


class _AlreadyReported(Exception):
    """Lowering cannot go on here, for a reason that the source already lists."""


class _Scope(NamedTuple):
    variables: Mapping[str, Value | None]
    """A variable whose definition was refused has None."""
    out_of_scope: frozenset[str] = frozenset()
    """Variables that were introduced inside an `or` or a `not` that has ended."""
    present: frozenset[Path] = frozenset()
    """The paths that are known not to be nil."""
    loops: int = 0
    depth: int = 0

    def bind(self, name: str, value: Value | None) -> "_Scope":
        return self if name == "_" else self._replace(variables={**self.variables, name: value})

    def given(self, condition: Expr) -> "_Scope":
        present = tree.present_if(condition)
        return self._replace(present=self.present | present) if present else self

    def is_new(self, term: syntax.Term | None) -> bool:
        if not isinstance(term, Variable) or term.steps:
            return False
        return term.name not in self.variables and term.name not in self.out_of_scope


class Lowering:
    def __init__(
        self, source: Source, helpers: Mapping[str, Sequence[Clause]], rows: Mapping[str, Type]
    ) -> None:
        self._source = source
        self._rows = rows
        self._takes_any_row = False
        self._helpers = helpers
        self._fixed: Mapping[str, object] = {}
        self._steps = 0
        self._introduced: list[str] = []
        self._literals: dict[syntax.Literal, Known] = {}
        self._inlined: dict[Hashable, tuple[Expr, int]] = {}
        """Each use of a helper that is the same for every subject, and the steps that it took."""
        self.reached: set[Clause | Goal] = set()
        self.possible: set[Clause | Use] = set()
        """Entry rules that can hold, and uses of a helper that matched one of its clauses."""

    def entry(
        self, clause: Clause, arguments: Sequence[Value], fixed: Mapping[str, object]
    ) -> Expr:
        """Lowers an entry rule for one subject. `fixed` has the paths that the subject settles."""
        self._fixed = fixed
        self._steps = 0
        named = clause.parameters[-1].type
        self._takes_any_row = named is None or named.name == "Row"
        condition = self._clause(clause, arguments, _Scope({})) or False
        if condition is not False:
            self.possible.add(clause)
        return condition

    def _clause(self, clause: Clause, arguments: Sequence[Value], outer: _Scope) -> Expr | None:
        """Gives None if the parameters do not match."""
        scope = _Scope({}, present=outer.present, loops=outer.loops, depth=outer.depth)
        pairs = list(zip(clause.parameters, arguments, strict=True))
        if not all(p.type is None or _is_a(value, p.type.name) for p, value in pairs):
            return None
        conditions = []
        for parameter, value in pairs:
            term = parameter.term
            condition = self._typed(parameter, value)
            if isinstance(term, Variable) and scope.is_new(term):
                scope = scope.bind(term.name, value)
            else:
                try:
                    operands = Operands(self._source, term.at, scope.present)
                    condition = operands.equal(value, self._value(term, scope))
                except Refused as refused:
                    self._source.report(refused.at, refused.message)
                    condition = UNSURE
            if condition is False:
                return None
            conditions.append(condition)
            scope = scope.given(condition)
        self.reached.add(clause)
        introduced = self._introduced
        self._introduced = []
        body = self._all([clause.body], scope)
        self._introduced = introduced
        return tree.all_of([*conditions, body])

    @staticmethod
    def _typed(parameter: syntax.Parameter, value: Value) -> Expr:
        """A typed parameter does not match nil."""
        if parameter.type and isinstance(value, Path) and value.type.nullable:
            return tree.Not(tree.IsNil(value))
        return True

    def _all(self, goals: Sequence[Goal], scope: _Scope) -> Expr:
        if len(goals) == 1:
            goals = _conjuncts(goals[0])
        if scope.depth >= _MAX_DEPTH:
            raise TooBig(f"with its helpers written out, this rule nests over {_MAX_DEPTH} deep")
        scope = scope._replace(depth=scope.depth + 1)
        parts = []
        for index, goal in enumerate(goals):
            self._count(1)
            self.reached.add(goal)
            before = len(self._introduced)
            new = _introduces(goal, scope)
            if isinstance(goal, Test) and new:
                name, term = new
                parts.append(self._introduce(goal, name, term, goals[index + 1 :], scope))
                break
            try:
                part = self._goal(goal, scope)
            except Refused as refused:
                self._source.report(refused.at, refused.message)
                part = UNSURE
            except _AlreadyReported:
                part = UNSURE
            parts.append(part)
            if part is False:
                break
            if out_of_scope := self._introduced[before:]:
                scope = scope._replace(out_of_scope=scope.out_of_scope.union(out_of_scope))
            scope = scope.given(part)
        return tree.all_of(parts)

    def _count(self, steps: int) -> None:
        self._steps += steps
        if self._steps > _MAX_STEPS:
            raise TooBig(f"with its helpers written out, this rule has over {_MAX_STEPS} parts")

    def _introduce(
        self, test: Test, name: str, term: syntax.Term, rest: Sequence[Goal], scope: _Scope
    ) -> Expr:
        """Lowers `name = term` or `name in term`, with all the goals that follow it."""
        if name != "_":
            self._introduced.append(name)
        try:
            value = self._value(term, scope)
            if test.operator == "=":
                return self._all(rest, scope.bind(name, value))
            if isinstance(value, Listed):
                return tree.any_of([self._all(rest, scope.bind(name, v)) for v in value.items])
            path = Operands(self._source, test.at, scope.present).collection(value)
            if path.root == "actor" and path.steps[0] not in ROLE_FIELDS:
                raise Refused(test.at, f'{path} can only be asked whether a known value is "in" it')
            if scope.loops == len(_INDEXES):
                raise Refused(test.at, f"a rule can go through {len(_INDEXES)} lists at most")
        except Refused as refused:
            self._source.report(refused.at, refused.message)
        except _AlreadyReported:
            pass
        else:
            item = Path(f"{path}[{_INDEXES[scope.loops]}]", (), (path.type.item,))
            inner = scope.bind(name, item)._replace(loops=scope.loops + 1)
            return tree.exists(item.root, path, self._all(rest, inner))
        return tree.all_of([UNSURE, self._all(rest, scope.bind(name, None))])

    def _goal(self, goal: Goal, scope: _Scope) -> Expr:
        if isinstance(goal, Logic) and goal.operator == "forall":
            chosen, claim = goal.parts
            exception = [*_conjuncts(chosen), Logic("not", (claim,))]
            return tree.negate(self._all(exception, scope))
        if isinstance(goal, Logic):
            # One side of an `or` guards nothing on the other: Polar backtracks into both.
            either = tree.any_of([self._all([part], scope) for part in goal.parts])
            return tree.negate(either) if goal.operator == "not" else either
        if isinstance(goal, Use):
            return self._use(goal, scope)
        operands = Operands(self._source, goal.at, scope.present)
        if goal.right is None:
            return operands.truth(self._value(goal.left, scope))
        left, right = self._values((goal.left, goal.right), scope)
        match goal.operator:
            case "=" | "==":
                return operands.equal(left, right)
            case "!=":
                return tree.negate(operands.equal(left, right))
            case "in":
                return operands.member(left, right)
        return operands.apply(str(goal.operator), left, right)

    def _use(self, use: Use, scope: _Scope) -> Expr:
        arguments = self._values(use.arguments, scope)
        clauses = self._helpers.get(use.name)
        if clauses is None and use.name in ADDRESS_TESTS:
            self.possible.add(use)
            return Operands(self._source, use.at, scope.present).address(use.name, arguments)
        if clauses is None or len(clauses[0].parameters) != len(arguments):
            raise _AlreadyReported
        if not all(map(_is_same_for_all_rows_and_tools, arguments)):
            return self._inline(use, arguments, scope)
        key = (use, *arguments, scope.present, scope.loops, scope.depth)
        if key not in self._inlined:
            before = self._steps
            self._inlined[key] = self._inline(use, arguments, scope), self._steps - before
        else:
            self._count(self._inlined[key][1])
        return self._inlined[key][0]

    def _inline(self, use: Use, arguments: Sequence[Value], scope: _Scope) -> Expr:
        results = [self._clause(clause, arguments, scope) for clause in self._helpers[use.name]]
        if matched := [result for result in results if result is not None]:
            self.possible.add(use)
        return tree.any_of(matched)

    def _values(self, terms: Sequence[syntax.Term], scope: _Scope) -> list[Value]:
        values = []
        for term in terms:
            try:
                values.append(self._value(term, scope))
            except Refused as refused:
                self._source.report(refused.at, refused.message)
        if len(values) < len(terms):
            raise _AlreadyReported
        return values

    def _value(self, term: syntax.Term, scope: _Scope) -> Value:
        if isinstance(term, syntax.Literal):
            if term not in self._literals:
                self._literals[term] = literal(term.value, term.at)
            return self._literals[term]
        if isinstance(term, syntax.Arithmetic):
            left, right = self._values((term.left, term.right), scope)
            operands = Operands(self._source, term.at, scope.present)
            return operands.arithmetic(term.operator, left, right)
        if isinstance(term, syntax.Items):
            values = self._values(term.items, scope)
            items = tuple(value for value in values if not isinstance(value, Listed))
            if len(items) < len(values):
                raise Refused(term.at, "a list cannot hold a list")
            return Listed(items)
        if term.name in scope.out_of_scope:
            raise Refused(term.at, f'"{term.name}" belongs to an earlier "or" or "not": rename it')
        if term.name not in scope.variables:
            hint = did_you_mean(term.name, scope.variables)
            raise Refused(term.at, f'"{term.name}" has no value here{hint}')
        value = scope.variables[term.name]
        if value is None:
            raise _AlreadyReported
        for at, step in term.steps:
            value = self._step(value, at, step, scope)
        return value

    def _step(self, value: Value, at: int, step: str, scope: _Scope) -> Value:
        if not isinstance(value, Path) or value.type.kind != "record":
            hint = ""
            if isinstance(value, Path) and value.type.kind == "list":
                hint = f': go through the list with "item in {value} and item.{step}"'
            raise Refused(at, f'what comes before ".{step}" has no fields{hint}')
        Operands(self._source, at, scope.present).require(value)
        if step not in value.type.fields:
            hint = did_you_mean(step, value.type.fields)
            if str(value) == "row" and self._takes_any_row:
                owners = [name for name, row in self._rows.items() if step in row.fields]
                if owners:
                    raise Refused(at, _needs_a_type(step, value.type.name, owners))
            if str(value) == "call.totals":
                hint = hint or "; limits.yaml declares it, and the tool needs its `by` arguments"
                tool = self._fixed["call.tool"]
                raise Refused(at, f'a call of {tool} has no total "{step}"{hint}')
            if str(value) != "call.args":
                raise Refused(at, f'{value.type.name} has no field "{step}"{hint}')
            hint = hint or '; name the tool first, with call.tool = "..." and'
            raise Refused(at, f'the tool {value.type.name} has no argument "{step}"{hint}')
        path = value.then(step)
        if len(path.steps) > _MAX_PATH:
            raise Refused(at, f"a path can have {_MAX_PATH} steps at most")
        if path.type.kind == "opaque" and path.type.column is not None:
            raise Refused(at, f"{path} is of a column type that rules cannot read")
        return Known(self._fixed[str(path)], path.type) if str(path) in self._fixed else path


def _is_same_for_all_rows_and_tools(value: Value) -> bool:
    """A path from the row or the call is not, since its types change with the subject."""
    if isinstance(value, Listed):
        return all(map(_is_same_for_all_rows_and_tools, value.items))
    return isinstance(value, Known) or (isinstance(value, Path) and value.root == "actor")


def _conjuncts(goal: Goal) -> Sequence[Goal]:
    return goal.parts if isinstance(goal, Logic) and goal.operator == "and" else (goal,)


def _introduces(goal: Goal, scope: _Scope) -> tuple[str, syntax.Term] | None:
    """The variable that a goal binds for the first time, and the term that gives its value."""
    if not isinstance(goal, Test) or goal.right is None:
        return None
    if goal.operator in ("=", "in") and isinstance(goal.left, Variable) and scope.is_new(goal.left):
        return goal.left.name, goal.right
    if goal.operator == "=" and isinstance(goal.right, Variable) and scope.is_new(goal.right):
        return goal.right.name, goal.left
    return None


def _needs_a_type(step: str, lacking: str, owners: Sequence[str]) -> str:
    types = " or ".join(f"`: {name}`" for name in owners[:3])
    return (
        f"give the rule's row its type, such as {types}. As written, the rule is about every "
        f'row, and {lacking} has no field "{step}"'
    )


def _is_a(value: Value, name: str) -> bool:
    if name in PLAIN_TYPES and not isinstance(value, Listed):
        return value.type.kind == PLAIN_TYPES[name]
    if not isinstance(value, Path) or value.type.kind != "record":
        return False
    if value.type.is_row:
        return name in ("Row", value.type.name)
    return (str(value), name) in (("actor", "Principal"), ("call", "Call"))
