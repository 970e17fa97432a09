"""Compares, with the solver, what the rules and grants of two revisions allow."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from doorward.gateway.policy import Policy, PolicyError
from doorward.gateway.policy.files.folder import INVARIANTS
from doorward.gateway.policy.files.grants import FEATURES
from doorward.gateway.policy.language import tree
from doorward.gateway.policy.language.to_text import phrase
from doorward.gateway.policy.language.tree import Expr, all_of, any_of, negate
from doorward.gateway.policy.proofs.access_formulas import Access, AccessFormulas, Kind
from doorward.gateway.policy.proofs.prove import Invariant, invariants
from doorward.gateway.policy.proofs.solver import Solver, Undecided
from doorward.gateway.policy.proofs.witnesses import Witness, witnesses
from doorward.gateway.review.diff.changes import Effect, PolicyChange, example
from doorward.gateway.review.diff.fields import protected_by_both
from doorward.gateway.review.diff.renames import NewNames

_TOPICS = {
    "grant": "grants",
    "row": "rows",
    "call": "arguments",
    "unconfirmed": "confirmation",
    "unapproved": "approval",
    "reveal": "fields",
}
_EARLIER_CHECK: dict[Kind, Kind] = {"call": "grant", "unconfirmed": "call", "unapproved": "call"}
"""A change is reported once, at the first check that it affects."""


class _Difference(NamedTuple):
    """How an access changed for some roles."""

    old_condition: str
    new_condition: str
    old_answer: str
    new_answer: str


class AccessComparison:
    def __init__(self, old: Policy, new: Policy, solver: Solver, new_names: NewNames) -> None:
        self._new_names = new_names
        self._old_names = {now: was for was, now in new_names.items()}
        self._old = AccessFormulas(old, new, new_names)
        self._new = AccessFormulas(new, old, self._old_names)
        self._solver = solver

    def changes(self) -> Iterator[PolicyChange]:
        for access in self._accesses():
            yield from self._compare(_named(access, self._old_names), access, str(access))
        # Values are followed from class to class, so renaming a class changes nothing.
        protected = protected_by_both(self._old.policy.fields, self._new.policy.fields)
        for (old_class, new_class), values in protected.items():
            was = Access("reveal", old_class)
            now = Access("reveal", new_class)
            what = str(now) if was == now else f"sight of {', '.join(values)}"
            yield from self._compare(was, now, what)

    def weakened_invariants(self) -> Iterator[PolicyChange]:
        """Dropping an invariant allows nothing by itself, but a reviewer should hear of it."""
        old = self._old.policy
        new = self._new.policy
        if old.texts.get(INVARIANTS) == new.texts.get(INVARIANTS):
            return
        try:
            guarded: dict[Access, list[Expr]] = defaultdict(list)
            for invariant in invariants(new):
                for access, condition in invariant.violations:
                    guarded[_named(access, self._old_names)].append(self._new.expand(condition))
            for invariant in invariants(old):
                if case := self._unguarded_case(invariant, guarded):
                    summary = f'"{invariant.name}" is dropped or weakened'
                    yield PolicyChange("neutral", "invariants", summary, [("example", case)])
        except (PolicyError, Undecided) as error:
            details = [("cause", str(error).partition("\n")[0])]
            yield PolicyChange("unknown", "invariants", "they cannot be compared", details)

    def _accesses(self) -> Iterator[Access]:
        old = self._old.schema
        new = self._new.schema
        tools = [name for name in new.calls | old.calls if name not in self._new_names]
        for name in [*tools, *FEATURES]:
            yield Access("grant", name)
        for name in new.rows | old.rows:
            for action in sorted(new.pack.actions | old.pack.actions):
                yield Access("row", name, action)
        for kind in ("call", "unconfirmed"):
            for name in tools:
                yield Access(kind, name)
        for name in tools:
            before = self._old.policy.approvers.get(self._old_names.get(name, name), ())
            for role in sorted({*before, *self._new.policy.approvers.get(name, ())}):
                yield Access("unapproved", name, role)

    def _compare(self, was: Access, now: Access, what: str) -> Iterator[PolicyChange]:
        before = self._old.allows(was)
        after = self._new.allows(now)
        if before == after:
            return
        passes_earlier = []
        if now.kind in _EARLIER_CHECK:
            earlier = _EARLIER_CHECK[now.kind]
            passes_earlier = [
                self._old.allows(Access(earlier, was.name)),
                self._new.allows(Access(earlier, now.name)),
            ]
        differences: dict[Effect, Expr] = {
            "widens": all_of([*passes_earlier, after, negate(before)]),
            "tightens": all_of([*passes_earlier, before, negate(after)]),
        }
        for effect, difference in differences.items():
            try:
                found = list(witnesses(self._solver, self._new, now, difference))
                yield from self._describe(effect, was, now, what, found)
            except Undecided as error:
                verb = "gains" if effect == "widens" else "loses"
                summary = f"whether anyone {verb} {what}"
                yield PolicyChange("unknown", _TOPICS[now.kind], summary, [("cause", str(error))])

    def _describe(
        self, effect: Effect, was: Access, now: Access, what: str, found: Sequence[Witness]
    ) -> Iterator[PolicyChange]:
        """Gives one entry for all roles whose condition changed in the same way."""
        groups: dict[_Difference, list[Witness]] = defaultdict(list)
        for witness in found:
            old = self._old.answer(was, witness.given)
            new = self._new.answer(now, witness.given)
            if old.allowed != (effect == "tightens") or new.allowed != (effect == "widens"):
                raise Undecided("the engine does not bear out Z3's example")
            difference = _Difference(
                old_condition=_condition_for(witness.roles, self._old.allows(was)),
                new_condition=_condition_for(witness.roles, self._new.allows(now)),
                old_answer=str(old),
                new_answer=str(new),
            )
            groups[difference].append(witness)
        for difference, group in groups.items():
            verb = "gain" if effect == "widens" else "lose"
            if len(group) == 1:
                verb += "s"
            who = ", ".join(witness.who for witness in group if witness.roles)
            roleless = [witness.who for witness in group if not witness.roles]
            summary = f"{' and '.join(filter(None, [who, *roleless]))} {verb} {what}"
            details: list[tuple[str, str]] = []
            if {difference.old_condition, difference.new_condition} != {"always", "never"}:
                details += [("was", difference.old_condition), ("now", difference.new_condition)]
            details += example(str(group[0]), old=difference.old_answer, new=difference.new_answer)
            yield PolicyChange(effect, _TOPICS[now.kind], summary, details)

    def _unguarded_case(
        self, invariant: Invariant, guarded: dict[Access, list[Expr]]
    ) -> str | None:
        """Finds a case that an old invariant rules out, and that no new one does."""
        for access, condition in invariant.violations:
            gap = all_of([self._old.expand(condition), negate(any_of(guarded[access]))])
            if witness := next(witnesses(self._solver, self._old, access, gap), None):
                return f"{access}, when {witness}"
        return None


def _named(access: Access, names: Mapping[str, str]) -> Access:
    """The same access under the name that the other revision has for its tool."""
    if access.kind in ("row", "reveal"):
        return access
    return replace(access, name=names.get(access.name, access.name))


def _condition_for(roles: Sequence[str], allows: Expr) -> str:
    condition = tree.partial_eval(allows, {"actor": {"assigned_roles": roles}})
    if isinstance(condition, bool):
        return "always" if condition else "never"
    return f"if {phrase(_without_repeats(condition))}"


def _without_repeats(expr: Expr) -> Expr:
    """Drops the repeated parts that inherited roles and inlined helpers leave."""
    if not isinstance(expr, tree.And | tree.Or):
        return expr
    parts = dict.fromkeys(_without_repeats(part) for part in expr.parts)
    return all_of(parts) if isinstance(expr, tree.And) else any_of(parts)
