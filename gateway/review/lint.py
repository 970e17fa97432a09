"""Warns of what is valid in a policy, but probably not what its author meant."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import TypeAlias

from doorward.gateway.policy import Location, Policy
from doorward.gateway.policy.catalog.database_tool import DatabaseTool
from doorward.gateway.policy.files import agents
from doorward.gateway.policy.files.folder import AGENTS, POLAR
from doorward.gateway.policy.language import tree
from doorward.gateway.policy.language.tree import Expr, Rule, Subject, all_of, any_of, negate
from doorward.gateway.policy.problems import Problem
from doorward.gateway.policy.proofs.access_formulas import Access, AccessFormulas, Kind
from doorward.gateway.policy.proofs.solver import SECONDS, Solver, Undecided
from doorward.gateway.policy.proofs.witnesses import witnesses
from doorward.gateway.review import affix_lint
from doorward.gateway.review.database_needs import row_needs
from doorward.gateway.review.diff import external_tools, organisations

_KINDS: dict[str, Kind] = {"allow": "row", "forbid": "row", "reveal": "reveal"}
_Warnings: TypeAlias = Iterator[tuple[Location, str]]
_SourceRule: TypeAlias = tuple[Location, str]
"""One rule of the file, which is lowered once for each of its subjects."""


def warnings(policy: Policy, seconds: float = SECONDS) -> list[Problem]:
    linter = _Linter(AccessFormulas(policy), Solver(seconds))
    found = []
    for check in (
        linter.useless_rules,
        linter.redundant_grants,
        linter.unreachable,
        linter.unconfirmed,
    ):
        try:
            for warning in check():
                found.append(warning)
        except Undecided as error:
            found.append((Location(POLAR, 1), f"some warnings may be missing: {error}"))
    found += affix_lint.doubts(policy)
    found += external_tools.doubts(policy)
    found += organisations.doubts(policy)
    problems = {Problem(at.file, at.line, 1, f"warning: {text}") for at, text in found}
    if AGENTS in policy.texts:
        problems |= set(agents.doubts(AGENTS, policy.texts[AGENTS]))
    return sorted(problems)


class _Linter:
    def __init__(self, formulas: AccessFormulas, solver: Solver) -> None:
        self._formulas = formulas
        self._solver = solver
        self._policy = formulas.policy
        self._reachable: dict[tuple[Access, Expr], bool] = {}

    def useless_rules(self) -> _Warnings:
        """Goes from last to first, so that all the rules that it names can be removed together."""
        rules: dict[_SourceRule, dict[Subject, Expr]] = defaultdict(dict)
        for subject, lowered in self._policy.rules.items():
            for rule in lowered:
                rules[rule.location, rule.text][subject] = self._formulas.expand(rule.condition)
        for source in sorted(rules, reverse=True):
            own = rules.pop(source)
            alike = [rule for subject in own for rule in self._policy.rules[subject]]
            sources = [(rule.location, rule.text) for rule in alike]
            others = {other: rules[other] for other in sources if other in rules}
            if self._adds(own, list(others.values())):
                rules[source] = own
            else:
                yield source[0], self._why_useless(own, others)

    def _adds(self, own: dict[Subject, Expr], others: Sequence[dict[Subject, Expr]]) -> bool:
        """Whether the rule ever holds, and counts, where none of the others holds."""
        for subject, condition in own.items():
            covered = [other.get(subject, False) for other in others]
            if subject[0] == "allow":
                covered.append(self._formulas.any_rule("forbid", *subject[1:]))
            if self._can_hold(subject, all_of([condition, negate(any_of(covered))])):
                return True
        return False

    def _why_useless(
        self, own: dict[Subject, Expr], others: dict[_SourceRule, dict[Subject, Expr]]
    ) -> str:
        if not any(self._can_hold(subject, condition) for subject, condition in own.items()):
            return "this rule never matches: its conditions cannot all hold"
        if not self._adds(own, []):
            return "this rule never allows anything: a forbid holds wherever it does"
        for key in sorted(others, reverse=True):
            if not self._adds(own, [found for other, found in others.items() if other != key]):
                del others[key]
        covering = " and ".join(str(location) for location, _ in sorted(others))
        return f"this rule is redundant: it adds nothing to {covering}"

    def _can_hold(self, subject: Subject, expr: Expr) -> bool:
        access = Access(_KINDS.get(subject[0], "call"), *subject[1:])
        return self._solver.is_possible(expr, self._formulas.roots(access))

    def redundant_grants(self) -> _Warnings:
        redundant: set[Rule] = set()
        for (line, name), roles in reversed(self._grants().items()):
            rest = [set(self._lines(role, name)) - redundant - {line} for role in roles]
            if all(rest):
                redundant.add(line)
                others = sorted({min(other.location for other in lines) for lines in rest})
                covering = " and ".join(map(str, others))
                yield line.location, f"this grant is redundant: it adds nothing to {covering}"

    def unreachable(self) -> _Warnings:
        """A grant to a group is a convenience, so it is enough that one of its roles has rows."""
        for (line, name), roles in self._grants().items():
            groups = self._policy.grants.table.keys() - self._policy.grants.implied.keys()
            to_group = any(line in self._policy.grants.table[g].get(name, ()) for g in groups)
            for what, accesses in self._needs(name).items():
                without = [
                    role
                    for role in roles
                    if not any(self._reaches(role, name, access) for access in accesses)
                ]
                if without and (without == roles or not to_group):
                    who = ", ".join(without)
                    yield line.location, f"{name} is granted to {who}, who can never {what}"

    def _needs(self, name: str) -> dict[str, list[Access]]:
        """Each thing that a tool needs, in words, with the accesses of which one is enough."""
        tool = self._policy.pack.tools_by_name.get(name)
        needed = []
        if isinstance(tool, DatabaseTool):
            if tool.operation == "query":
                reads = [Access("row", row, "read") for row in tool.database.rows]
                return {f"read a table of {tool.service}": reads}
            needed = [Access("row", row, action) for action, row in row_needs(self._policy, tool)]
        elif tool and tool.target:
            needed = [Access("row", tool.target.__name__, tool.action)]
        return {f"{access.action} a row of {access.name}": [access] for access in needed}

    def _reaches(self, role: str, tool: str, access: Access) -> bool:
        granted = self._formulas.allows(Access("grant", tool))
        reached = all_of([granted, self._formulas.allows(access)])
        alone = tree.partial_eval(reached, {"actor": {"assigned_roles": [role]}})
        if (access, alone) not in self._reachable:  # A role's tools mostly need the same rows.
            roots = self._formulas.roots(access)
            self._reachable[access, alone] = self._solver.is_possible(alone, roots)
        return self._reachable[access, alone]

    def unconfirmed(self) -> _Warnings:
        """Declared agents and services are meant to write unattended. Invariants say how far."""
        formulas = self._formulas
        undeclared: Expr = True
        if self._policy.pack.agency:
            undeclared = tree.IsNil(formulas.actor.then("agent"))
        for tool in self._policy.schema.pack.tools:
            if not tool.writes:
                continue
            access = Access("unconfirmed", tool.name)
            roles = self._policy.approvers.get(tool.name, ())
            unapproved = [formulas.allows(Access("unapproved", tool.name, role)) for role in roles]
            runs = all_of([formulas.allows(access), *unapproved, undeclared])
            if found := next(witnesses(self._solver, self._formulas, access, runs), None):
                line = self._policy.grants.lines(found.roles, tool.name)[0]
                yield line.location, f"{tool.name} writes with no confirmation when {found}"

    def _lines(self, role: str, name: str) -> list[Rule]:
        return self._policy.grants.lines([role], name)

    def _grants(self) -> dict[tuple[Rule, str], list[str]]:
        """Lists each line, what it grants, and the assignable roles that have it."""
        found: dict[tuple[Rule, str], list[str]] = defaultdict(list)
        for role in self._policy.schema.pack.roles:
            for name in self._policy.grants.table.get(role, ()):
                for line in self._lines(role, name):
                    found[line, name].append(role)
        return dict(sorted(found.items(), key=lambda item: item[0][0].location))
