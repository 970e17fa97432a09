"""Finds values that make an expression true, or shows that there are none."""

import re
import time
from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta
from decimal import Decimal
from fractions import Fraction
from typing import Any
from uuid import UUID

from doorward.gateway.policy.language import numbers, tree
from doorward.gateway.policy.language.to_python import predicate
from doorward.gateway.policy.language.types import Type
from doorward.gateway.policy.proofs.smt_strings import unquoted
from doorward.gateway.policy.proofs.to_smt import (
    ID_CODES,
    NOON,
    Encoding,
    Symbol,
    both,
    either,
    known_items,
)

SECONDS = 30.0
_MAX_ROUNDS = 200
_SIMPLE_ROUNDS = 2
"""After these, Z3 is asked for small ids, which keep the lists of an example short."""
_MAX_PENDING = 5_000
_VALUES: Mapping[str, Callable[[Any], object]] = {
    "boolean": bool,
    "integer": int,
    "number": lambda n: numbers.number(Decimal(n.numerator) / n.denominator),
    "date": lambda n: NOON.date() + timedelta(days=int(n)),
    "datetime": lambda n: NOON + timedelta(seconds=int(n)),
    "time": lambda n: (NOON + timedelta(seconds=int(n))).time(),
    "uuid": lambda n: UUID(int=int(n) % 2**128),
    "opaque": lambda _: "anything",
}

Given = dict[str, Any]
"""Nested dictionaries and lists by root, as in a case. What is left out does not matter."""


class Undecided(Exception):
    """The solver found neither an example nor a proof. This must never pass for either."""


class _Unstated(Exception):
    """The example reached a value about which Z3 has not been told."""


class Solver:
    def __init__(self, seconds: float = SECONDS) -> None:
        """`seconds` is the time limit for all questions together."""
        import z3

        self._z3 = z3
        self._context = z3.Context()
        self._seconds = seconds
        self._deadline = time.monotonic() + seconds

    def solve(
        self, expr: tree.Expr, roots: Mapping[str, Type], prefer: tree.Expr | None = True
    ) -> Given | None:
        """Finds values for which `expr` holds, checked in Python. None proves that none exist.

        It looks for readable values that meet `prefer`. With None, any values will do.
        """
        if expr is False:
            return None
        encoding = Encoding(roots)
        encoding.state(encoding.formula(expr, encoding.roots))
        preferred = None if prefer is None else encoding.formula(prefer, encoding.roots)
        for universal, handle in list(encoding.pending()):
            encoding.apply(universal, handle)
        if encoding.strings:  # What Z3 keeps of earlier strings slows it down.
            self._context = self._z3.Context()
        self._send("(push)")
        try:
            return self._refine(expr, encoding, preferred)
        finally:
            self._send("(pop)")

    def is_possible(self, expr: tree.Expr, roots: Mapping[str, Type]) -> bool:
        return expr if isinstance(expr, bool) else self.solve(expr, roots, None) is not None

    def _refine(self, expr: tree.Expr, encoding: Encoding, preferred: str | None) -> Given | None:
        for round_number in range(_MAX_ROUNDS):
            pending = [(u, h, encoding.concerns(u, h)) for u, h in encoding.pending()]
            if len(pending) > _MAX_PENDING:
                break
            guesses = encoding.guesses()
            self._send("".join(encoding.unsent))
            encoding.unsent.clear()
            if not self._is_satisfiable(guesses, encoding.path_ties):
                return None
            is_simple = round_number < _SIMPLE_ROUNDS and not pending and not encoding.strings
            if preferred is None and is_simple:
                try:
                    if (found := self._checked(expr, encoding)) is not None:
                        return found
                except _Unstated:
                    continue
            broken = [(u, h) for u, h, concerns in pending if self._is_true(concerns)]
            # A solution is real if no list has an item that its universals have not met.
            closed = both(
                *(f"(=> {c} {either(f'(= {h} {a})' for a in u.applied)})" for u, h, c in pending)
            )
            # Nor may it rest on an integer whose digits Z3 has not been told.
            in_paths = encoding.strings.get("integer", {})
            told = encoding.spelled_integers
            closed = both(closed, *(either(f"(= {t} {n})" for n in told) for t in in_paths))
            untold = [int(self._number(term)) for term in in_paths]
            untold += [int(self._text(string)) for string in in_paths.values()]
            small = both(*(f"(<= 1 {term} 99)" for term in encoding.integers))
            positive = both(*(f"(<= 1 {term})" for term in encoding.integers))
            try:
                for preference in (
                    both(preferred or "true", small),
                    both(preferred or "true", positive),
                    small,
                    "true",
                ):
                    found = self._example(expr, encoding, both(closed, preference), guesses)
                    if found is not None:
                        return found
            except _Unstated:
                continue
            for universal, handle in broken:
                encoding.apply(universal, handle)
            for value in untold:
                encoding.spell_integer(value)
        raise Undecided("its lists depend on each other too deeply")

    def _example(
        self, expr: tree.Expr, encoding: Encoding, assumed: str, guesses: Sequence[str]
    ) -> Given | None:
        self._send(f"(push)(assert {assumed})")
        try:
            if not self._is_satisfiable(guesses, encoding.path_ties):
                return None
            if (found := self._checked(expr, encoding)) is not None:
                return found
        finally:
            self._send("(pop)")
        raise Undecided("Z3's example does not hold when it is evaluated")

    def _checked(self, expr: tree.Expr, encoding: Encoding) -> Given | None:
        """Z3's last solution, if `expr` holds for it in Python."""
        try:
            read = {name: self.read(encoding, root) for name, root in encoding.roots.items()}
            if predicate(expr)({name: value for name, (value, _) in read.items()}):
                return {name: given for name, (_, given) in read.items()}
        except (OverflowError, TypeError, AttributeError):  # A nil that only one revision has.
            pass
        return None

    def read(self, encoding: Encoding, symbol: Symbol) -> tuple[Any, Any]:
        """Gives a symbol's value, and a copy that keeps only the fields which are then read."""
        if encoding.unsent:
            raise _Unstated
        if symbol.nil != "false" and self._is_true(symbol.nil):
            return None, None
        if symbol.type.kind == "record":
            given: Given = {}
            return _Record(self, encoding, symbol, given), given
        if symbol.type.kind == "list":
            items = self._items(encoding, symbol)
            return [value for value, _ in items], [seen for _, seen in items]
        number = self._number(symbol.term)
        for term, string in encoding.strings.get(symbol.type.kind, {}).items():
            if symbol.type.kind != "integer" and self._number(term) == number:
                spelled = self._text(string)
                value: Any = UUID(spelled) if symbol.type.kind == "uuid" else spelled
                return value, value
        if symbol.type.kind != "text":
            value = _VALUES[symbol.type.kind](number)
            return value, value
        for kind, (offset, ids) in ID_CODES.items():
            if int(number) - offset in ids:
                spelled = str(_VALUES[kind](number - offset))
                return spelled, spelled
        text = next((text for text, code in encoding.texts.items() if code == number), None)
        if text is None:
            text = f"text {number}"
            while text in encoding.texts:
                text += "'"
        return text, text

    def _items(self, encoding: Encoding, collection: Symbol) -> list[tuple[Any, Any]]:
        values = known_items(collection)
        handles = list(encoding.handles(collection))
        tests = {handle: encoding.has(collection, handle) for handle in handles}
        flags = {value: encoding.flag(collection, value) for value in values or ()}
        if encoding.unsent:
            raise _Unstated
        if values is not None:
            return [(value, value) for value, flag in flags.items() if self._is_true(flag)]
        distinct = {self._number(h): h for h in reversed(handles) if self._is_true(tests[h])}
        return [self.read(encoding, encoding.item(collection, h)) for h in distinct.values()]

    def _is_satisfiable(self, guesses: Sequence[str], ties: Sequence[str] = ()) -> bool:
        """The `ties` are facts that a proof can mostly do without, and an example cannot."""
        if any(self._check(f"(check-sat-assuming ({guess}))") == "sat" for guess in guesses):
            return True
        answer = self._check("(check-sat)")
        if answer == "sat" and ties:
            answer = self._check(f"(assert {both(*ties)})(check-sat)")
        if answer not in ("sat", "unsat"):
            raise Undecided(f"Z3 gave no answer within {self._seconds:g} s")
        return answer == "sat"

    def _check(self, command: str) -> str:
        left = min(int((self._deadline - time.monotonic()) * 1000), 2**31)
        return self._send(f"(set-option :timeout {left}){command}") if left > 0 else "unknown"

    def _is_true(self, formula: str) -> bool:
        return self._send(f"(eval {formula} :completion true)") == "true"

    def _text(self, string: str) -> str:
        return unquoted(self._send(f"(eval {string} :completion true)"))

    def _number(self, term: str) -> Fraction:
        written = self._send(f"(eval {term} :completion true)")  # Such as 3, or (- (/ 1.0 2.0)).
        size, *divisor = map(Fraction, re.findall(r"[\d.]+", written))
        if divisor:
            size /= divisor[0]
        return -size if "-" in written else size

    def _send(self, commands: str) -> str:
        """Runs SMT-LIB text, which is far cheaper than building terms with Z3's Python classes."""
        try:
            return str(self._z3.Z3_eval_smtlib2_string(self._context.ref(), commands)).strip()
        except self._z3.Z3Exception as error:
            self._context = self._z3.Context()  # The state of the old one is not known.
            self._deadline = 0
            self._z3.Z3_eval_smtlib2_string(self._context.ref(), "(push)(push)")
            raise Undecided(f"Z3 failed: {error}") from None


class _Record:
    """Reads a field from Z3's solution when it is first asked for, and notes it in `given`."""

    def __init__(self, solver: Solver, encoding: Encoding, symbol: Symbol, given: Given) -> None:
        self.__parts = solver, encoding, symbol, given

    def __getattr__(self, name: str) -> Any:
        solver, encoding, symbol, given = self.__parts
        if name not in symbol.type.fields:
            raise AttributeError(name)
        value, given[name] = solver.read(encoding, encoding.field(symbol, name))
        setattr(self, name, value)
        return value
