"""Proves policies/invariants.polar: nothing that the policy allows may be a violation."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

from doorward.gateway.policy import Location, Policy
from doorward.gateway.policy.cases.defaults import Filled
from doorward.gateway.policy.catalog.external_tool import has_no_effect
from doorward.gateway.policy.files.folder import AGENTS, INVARIANTS
from doorward.gateway.policy.language import tree
from doorward.gateway.policy.language.checker import compile_rules
from doorward.gateway.policy.language.to_python import predicate
from doorward.gateway.policy.language.types import Type
from doorward.gateway.policy.problems import Problem
from doorward.gateway.policy.proofs.access_formulas import Access, AccessFormulas, Kind
from doorward.gateway.policy.proofs.agent_invariants import agent_invariants
from doorward.gateway.policy.proofs.solver import SECONDS, Given, Solver, Undecided
from doorward.gateway.policy.proofs.witnesses import witnesses

_SCREENING_SHARE = 0.15
"""Questions about groups get this share of the time, so a hard one leaves time for its members."""
_ENTRIES: Mapping[str, tuple[Kind, str]] = {
    "violation": ("row", "actor, action, row"),
    "violation_call": ("call", "actor, call"),
    "violation_unconfirmed": ("unconfirmed", "actor, call"),
    "violation_unapproved": ("unapproved", "actor, call, role"),
    "violation_reveal": ("reveal", "actor, field_class"),
    "violation_feature": ("grant", "actor, feature"),
}


@dataclass(frozen=True)
class Invariant:
    location: Location
    name: str
    violations: list[tuple[Access, tree.Expr]] = field(default_factory=list)


@dataclass(frozen=True, eq=False, kw_only=True)
class _Violation:
    access: Access
    condition: tree.Expr
    formula: tree.Expr
    """It holds where the condition does and the policy allows the access."""


@dataclass(frozen=True)
class Proof:
    invariant: Invariant
    status: Literal["proved", "violated", "vacuous", "unknown"]
    detail: Sequence[str] = ()
    """The counterexample, or why there is no answer."""

    @property
    def problem(self) -> Problem:
        place = self.invariant.location
        detail = "; ".join(self.detail)
        message = f'{self.status}: "{self.invariant.name}": {detail}'
        return Problem(place.file, place.line, 1, message)


def invariants(policy: Policy) -> list[Invariant]:
    """Compiles the file alone, so that no helper in policies.polar can change what it means."""
    entries = {name: parameters for name, (_, parameters) in _ENTRIES.items()}
    rules = compile_rules(INVARIANTS, policy.texts.get(INVARIANTS, ""), policy.schema, entries)
    found: dict[tuple[Location, str], Invariant] = {}
    for (entry, *about), clauses in rules.items():
        for rule in clauses:
            new = Invariant(rule.location, rule.title)
            invariant = found.setdefault((rule.location, rule.text), new)
            invariant.violations.append((Access(_ENTRIES[entry][0], *about), rule.condition))
    return [found[key] for key in sorted(found)]


def prove(policy: Policy, seconds: float = SECONDS) -> list[Proof]:
    """Raises `PolicyError` if the invariants do not compile."""
    formulas = AccessFormulas(policy)
    stated = invariants(policy)
    for name, violations in agent_invariants(formulas):
        stated.append(Invariant(Location(AGENTS, 1), name, violations))
    if not stated:
        return []
    solver = Solver(seconds)
    screening = Solver(seconds * _SCREENING_SHARE)
    return [_prove(solver, screening, formulas, invariant) for invariant in stated]


def _violates(formulas: AccessFormulas, access: Access, condition: tree.Expr, given: Given) -> bool:
    """Checks Z3's example in Python, with the roles that the grants imply."""
    implied = formulas.policy.grants.implied
    agents = formulas.policy.agents
    roles = sorted({role for each in given["actor"]["assigned_roles"] for role in implied[each]})
    derived = agents.derived(given["actor"].get("agent")) if agents.all else {}
    given = given | {"actor": given["actor"] | {"roles": roles} | derived}
    roots = {name: Filled(given[name], of) for name, of in formulas.roots(access).items()}
    return predicate(condition)(roots)


def _given(formulas: AccessFormulas, access: Access) -> tree.Expr:
    """The arguments of a tool of no effect are guarded as a reply, so they have no new address."""
    tool = formulas.policy.pack.tools_by_name.get(access.name)
    if access.kind != "unconfirmed" or not has_no_effect(tool):
        return True
    call = tree.Path("call", (), (formulas.schema.calls[access.name],))
    return tree.one_of(call.then("unsourced_address"), [False])


def _violation(formulas: AccessFormulas, access: Access, condition: tree.Expr) -> _Violation:
    allowed = formulas.allows(access)
    formula: tree.Expr = False
    if allowed is not False:
        formula = tree.all_of([formulas.expand(condition), allowed, _given(formulas, access)])
    return _Violation(access=access, condition=condition, formula=formula)


def _not_ruled_out(
    screening: Solver, formulas: AccessFormulas, violations: Sequence[_Violation]
) -> list[_Violation]:
    """Drops each group of violations that one question shows to be impossible.

    A group is all that are about one row type or one tool, or all that read only the actor.
    """
    groups: dict[Type | None, list[_Violation]] = defaultdict(list)
    for violation in violations:
        roots = formulas.roots(violation.access)
        reads_more = any(path.root in ("row", "call") for path in tree.paths(violation.formula))
        target = roots.get("row") or roots.get("call")
        groups[target if reads_more else None].append(violation)
    ruled_out: set[_Violation] = set()
    for target, group in groups.items():
        roots = formulas.roots(group[0].access) if target else {"actor": formulas.schema.principal}
        any_of_them = tree.any_of(dict.fromkeys(violation.formula for violation in group))
        with suppress(Undecided):
            if len(group) > 1 and not screening.is_possible(any_of_them, roots):
                ruled_out.update(group)
    return [violation for violation in violations if violation not in ruled_out]


def _prove(
    solver: Solver, screening: Solver, formulas: AccessFormulas, invariant: Invariant
) -> Proof:
    undecided = None
    violations = [_violation(formulas, *stated) for stated in invariant.violations]
    for violation in _not_ruled_out(screening, formulas, violations):
        access = violation.access
        try:
            if witness := next(witnesses(solver, formulas, access, violation.formula), None):
                answer = formulas.answer(access, witness.given)
                violates = _violates(formulas, access, violation.condition, witness.given)
                if not (answer.allowed and violates):
                    raise Undecided("the engine does not bear out Z3's example")
                detail = f"{witness.who} gets {access}, {answer}", f"when {witness}"
                return Proof(invariant, "violated", detail)
        except Undecided as error:
            undecided = undecided or f"{access}: {error}"
    try:
        if not any(solver.is_possible(c, formulas.roots(a)) for a, c in invariant.violations):
            return Proof(invariant, "vacuous", ["its conditions cannot all hold, under any policy"])
    except Undecided as error:
        undecided = undecided or str(error)
    if undecided:
        return Proof(invariant, "unknown", [undecided])
    return Proof(invariant, "proved")
