"""States what one revision allows as formulas for the solver, apart from the decision's code."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

from doorward.gateway.policy import Location, Policy
from doorward.gateway.policy.cases.defaults import principal_of, requested_call_of, row_of
from doorward.gateway.policy.catalog.external_tool import has_no_effect
from doorward.gateway.policy.catalog.fixed_arguments import FixedArgument
from doorward.gateway.policy.decision import (
    admit,
    decide,
    decide_permission,
    decide_reveal,
    decide_row,
)
from doorward.gateway.policy.decision_types import Check, Decision, RequestedCall, Step
from doorward.gateway.policy.files.agents import DERIVED
from doorward.gateway.policy.files.folder import AGENTS, LIMITS, PINS, TOOLS
from doorward.gateway.policy.files.grants import FEATURES
from doorward.gateway.policy.language import tree
from doorward.gateway.policy.language.tree import Expr, all_of, any_of, negate
from doorward.gateway.policy.language.types import Type
from doorward.gateway.policy.proofs.merge_types import merged, retyped
from doorward.tools import Principal

_FILES_WITH_TYPES = (TOOLS, PINS, AGENTS, LIMITS)
_KINDS_OF_CONSTANTS = {str: "text", int: "integer", bool: "boolean"}
Kind = Literal["row", "grant", "call", "unconfirmed", "unapproved", "reveal"]


@dataclass(frozen=True)
class Access:
    """Something that a policy can allow.

    By its kind, that is to act on a row, to be granted a tool or a permission, to make a call,
    to make it with no confirmation or with no approval by a role, or to see a class of values.
    """

    kind: Kind
    name: str
    action: str = ""
    """The action on a row, or the role that does not approve."""

    def __str__(self) -> str:
        return {
            "row": f"{self.action} on {self.name} rows",
            "grant": self.name if self.name in FEATURES else f"the tool {self.name}",
            "call": f"calls of {self.name}",
            "unconfirmed": f"calls of {self.name} with no confirmation",
            "unapproved": f"calls of {self.name} with no approval by {self.action}",
            "reveal": f"sight of {self.name} values",
        }[self.kind]


@dataclass(frozen=True)
class Answer:
    allowed: bool
    outcome: str
    rule: Location | None

    def __str__(self) -> str:
        return f"{self.outcome} by {self.rule}" if self.rule else f"{self.outcome} by default"


class AccessFormulas:
    """The formulas read `assigned_roles` and never `roles`, so two revisions can be compared."""

    def __init__(
        self,
        policy: Policy,
        other: Policy | None = None,
        other_names: Mapping[str, str] | None = None,
    ) -> None:
        """With `other`, the solver ranges over what either revision declares.

        `other_names` has what the other revision calls each tool that was renamed.
        """
        self._other_names = other_names or {}
        self.policy = policy
        self.schema = policy.schema
        self._schemas = [self.schema]
        if other and any(policy.texts.get(n) != other.texts.get(n) for n in _FILES_WITH_TYPES):
            self._schemas.append(other.schema)
        self.roles = list(dict.fromkeys(r for schema in self._schemas for r in schema.pack.roles))
        self.totals = {**(other.limits.totals if other else {}), **policy.limits.totals}
        self.actor = tree.Path("actor", (), (self.schema.principal,))
        self._allowed: dict[Access, Expr] = {}

    def roots(self, access: Access) -> Mapping[str, Type]:
        found = {"actor": [schema.principal for schema in self._schemas]}
        if access.kind == "row":
            found["row"] = [s.rows[access.name] for s in self._schemas if access.name in s.rows]
        elif access.kind in ("call", "unconfirmed", "unapproved"):
            names = access.name, self._other_names.get(access.name, access.name)
            sides = zip(self._schemas, names, strict=False)
            found["call"] = [schema.calls[name] for schema, name in sides if name in schema.calls]
        return {
            root: merged(of, others[0], root) if others else of
            for root, (of, *others) in found.items()
        }

    def with_merged_types(self, expr: Expr, roots: Mapping[str, Type]) -> Expr:
        return retyped(expr, roots) if len(self._schemas) > 1 else expr

    def allows(self, access: Access) -> Expr:
        if access not in self._allowed:
            self._allowed[access] = self._allows(access)
        return self._allowed[access]

    def _allows(self, access: Access) -> Expr:
        name = access.name
        match access.kind:
            case "row":
                about = name, access.action
                return all_of(
                    [self.any_rule("allow", *about), negate(self.any_rule("forbid", *about))]
                )
            case "grant":
                return all_of([self._granted(name), self._on_allowlist(name)])
            case "call":
                granted = self.allows(Access("grant", name))
                fixed = (self._is_filled(name, one) for one in self._unnarrowed.fixed.get(name, ()))
                return all_of([granted, *fixed, negate(self.any_rule("forbid_call", name))])
            case "unconfirmed":
                runs = self.allows(Access("call", name))
                if has_no_effect(self.policy.pack.tools_by_name.get(name)):
                    return runs
                return all_of([runs, negate(self.any_rule("needs_confirmation", name))])
            case "unapproved":
                waits = self.any_rule("needs_approval", name, access.action)
                return all_of([self.allows(Access("call", name)), negate(waits)])
        return self.any_rule("reveal", name)

    def answer(self, access: Access, given: Mapping[str, Any]) -> Answer:
        """Asks the decision itself, which shares nothing with `allows` but the rules."""
        policy = self.policy
        name = access.name
        actor = policy.with_roles(principal_of(self.schema, given["actor"]))
        if access.kind == "reveal":
            step = decide_reveal(policy, actor, name)
            shown = step.outcome == "allowed"
            return Answer(shown, "shown" if shown else "masked", step.rule)
        if access.kind == "grant":
            step = self._grant(actor, name)
        elif access.kind == "row" and name in self.schema.rows:
            row = row_of(self.schema, name, given["row"])
            step = decide_row(policy, actor, access.action, name, row)
        elif access.kind != "row" and name in self.schema.calls:
            call = requested_call_of(self.schema, name, given["call"])
            return _of_call(access, decide(self._unnarrowed, actor, call))
        else:  # Only the other revision declares it.
            return Answer(False, "denied", None)
        return Answer(step.outcome == "allowed", step.outcome, step.rule)

    @cached_property
    def _unnarrowed(self) -> Policy:
        """Proofs leave out tiers and organisations.yaml, which can only narrow what is allowed.

        So can a fixed argument that no formula states, such as a text claim sent as a number.
        """
        fixed = {
            tool: [one for one in arguments if self._can_state(tool, one)]
            for tool, arguments in self.policy.fixed.items()
        }
        return replace(self.policy.in_tier(None), organisations=None, fixed=fixed)

    def _can_state(self, tool: str, fixed: FixedArgument) -> bool:
        kind = self._argument(tool, fixed).type.kind
        if fixed.claim is None:
            return kind == _KINDS_OF_CONSTANTS.get(type(fixed.constant))
        return kind == self.actor.then(fixed.claim).type.kind and kind in ("text", "integer")

    def _is_filled(self, tool: str, fixed: FixedArgument) -> Expr:
        argument = self._argument(tool, fixed)
        if fixed.claim is None:
            return tree.one_of(argument, [fixed.constant])
        claim = self.actor.then(fixed.claim)
        is_null = claim.type.nullable and tree.IsNil(claim)
        is_empty = claim.type.kind == "text" and tree.one_of(claim, [""])
        return all_of([negate(is_null), negate(is_empty), tree.compare("=", argument, claim)])

    def _argument(self, tool: str, fixed: FixedArgument) -> tree.Path:
        return tree.Path("call", (), (self.schema.calls[tool],)).then("args").then(fixed.rule_name)

    def any_rule(self, *subject: str) -> Expr:
        return any_of(self.expand(rule.condition) for rule in self.policy.rules.get(subject, ()))

    def holds_any(self, roles: Iterable[str]) -> Expr:
        assigned = self.actor.then("assigned_roles")
        return any_of(tree.Contains(assigned, tree.Const(role)) for role in roles)

    def expand(self, expr: Expr) -> Expr:
        """Rewrites a condition so that it reads nothing that this revision derives.

        An inherited role becomes the assigned roles that lead to it. An agent's setting becomes
        the names of the agents that have it.
        """
        match expr:
            case tree.And(parts):
                return all_of(map(self.expand, parts))
            case tree.Or(parts):
                return any_of(map(self.expand, parts))
            case tree.Not(part):
                return negate(self.expand(part))
            case _ if self._is_derived(expr):
                return any_of(
                    all_of([named, self.expand(tree.partial_eval(expr, {"actor": derived}))])
                    for named, derived in self._by_derived
                )
            case tree.Contains(tree.Path("actor", ("roles",)), tree.Const(role)):
                return self._holders.get(role, False)
            case tree.Contains(tree.Path("actor", ("roles",)), item):
                return any_of(
                    all_of([held, tree.one_of(item, [role])])
                    for role, held in self._holders.items()
                )
            case tree.Exists(variable, tree.Path("actor", ("roles",)), body):
                return any_of(
                    all_of([held, self.expand(tree.partial_eval(body, {variable: role}))])
                    for role, held in self._holders.items()
                )
            case tree.Exists(variable, collection, body):
                return tree.exists(variable, collection, self.expand(body))
        return expr

    def _is_derived(self, expr: Expr) -> bool:
        read = (path.steps[0] for path in tree.paths(expr) if path.root == "actor")
        return bool(self.policy.agents.all) and any(name in DERIVED for name in read)

    @cached_property
    def _by_derived(self) -> Sequence[tuple[Expr, Mapping[str, Any]]]:
        agents = self.policy.agents
        name = self.actor.then("agent")
        plain = agents.derived(None)
        apart = [agent for agent in agents.agents if agents.derived(agent) != plain]
        cases = [(tree.one_of(name, [agent]), agents.derived(agent)) for agent in apart]
        return [*cases, (negate(tree.one_of(name, apart)), plain)]

    def _on_allowlist(self, tool: str) -> Expr:
        agents = self.policy.agents
        if not agents.all:
            return True
        name = self.actor.then("agent")
        listing = (agent for agent in agents.all if agents.permits(agent, tool))
        return any_of([tree.IsNil(name), tree.one_of(name, listing)])

    @cached_property
    def _holders(self) -> Mapping[str, Expr]:
        implied = self.policy.grants.implied
        return {
            role: self.holds_any(each for each in implied if role in implied[each])
            for role in sorted(frozenset().union(*implied.values()))
        }

    def _granted(self, name: str) -> Expr:
        """A tool's scope makes its grant depend on the kind of principal."""
        kinds: dict[Expr, list[str]] = {}
        for kind, actors in self._actors.items():
            roles = (
                role
                for role, actor in actors.items()
                if self._grant(actor, name).outcome == "allowed"
            )
            kinds.setdefault(self.holds_any(roles), []).append(kind)
        return any_of(
            all_of([held, len(kinds) == 1 or tree.one_of(self.actor.then("kind"), of_kinds)])
            for held, of_kinds in kinds.items()
        )

    def _grant(self, actor: Principal, name: str) -> Step:
        if name in FEATURES:
            return decide_permission(self.policy, actor, name)
        call = RequestedCall(name=name, channel=None, client_tools=frozenset([name]))
        return admit(self._unnarrowed, actor, call).deciding

    @cached_property
    def _actors(self) -> Mapping[str, Mapping[str, Any]]:
        return {
            kind: {
                role: self.policy.with_roles(
                    principal_of(self.schema, {"kind": kind, "assigned_roles": [role]})
                )
                for role in self.schema.pack.roles
            }
            for kind in self.schema.principal.fields["kind"].values or ()
        }


def _of_call(access: Access, decision: Decision) -> Answer:
    if decision.outcome != "pending":
        return Answer(decision.outcome == "allowed", decision.outcome, decision.rule)
    step = decision.deciding
    is_allowed = access.kind == "call" or step.check is not Check.CONFIRMATION
    if access.kind == "unapproved":
        is_allowed = access.action not in decision.approvals
        step = decision.approvals.get(access.action) or next(
            iter(decision.approvals.values()), step
        )
    return Answer(is_allowed, f"held for {step.role or 'a yes'}", step.rule)
