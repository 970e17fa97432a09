"""One revision of the policy, and the questions that the gateway asks of it."""

import logging
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import attrgetter
from typing import Any, TypeVar, TypeVarTuple

from sqlalchemy import ColumnElement, FromClause

from doorward.gateway.policy import clock
from doorward.gateway.policy.bounded_cache import BoundedCache
from doorward.gateway.policy.catalog.database_rows import Database
from doorward.gateway.policy.catalog.external_tool import OutsideTool
from doorward.gateway.policy.catalog.fixed_arguments import FixedArgument
from doorward.gateway.policy.files.agents import Agents, name_of
from doorward.gateway.policy.files.fields import Fields, field_names
from doorward.gateway.policy.files.folder import AGENTS, POLAR, Texts
from doorward.gateway.policy.files.grants import ATTACHMENTS, Grants
from doorward.gateway.policy.files.identity import Identity
from doorward.gateway.policy.files.limits import Limits
from doorward.gateway.policy.files.organisations import Organisations
from doorward.gateway.policy.files.pages import Pages
from doorward.gateway.policy.language import claims, to_sql, tree
from doorward.gateway.policy.language.to_python import Predicate, Roots, predicate
from doorward.gateway.policy.language.types import ROLE_FIELDS, Kind, Schema, Type, plain
from doorward.gateway.policy.totals import Total
from doorward.gateway.policy.types import Call, Location, RowRule, Verdict
from doorward.tools import Library, Pack, Principal, RowType

_DENIED = Verdict(False, None)
_UNDECIDABLE = Location(POLAR, 0)
"""Stops a call whose tool or principal is not what the pack declared."""
_SHAPE_FIELDS = (*ROLE_FIELDS, "kind")
"""The actor's fields whose values are part of its shape. Of the others, only the type is."""
_MAX_SHAPES = 1024
_MAX_RESULTS = 8192

P = TypeVar("P", bound=Principal)
Ts = TypeVarTuple("Ts")
R = TypeVar("R")


@dataclass(frozen=True)
class _ShapedRule:
    """A rule, partially evaluated for actors of one shape."""

    location: Location
    condition: tree.Expr
    holds: Predicate
    verdict: Verdict


class _ShapedRules(dict[tree.Subject, Sequence[_ShapedRule]]):
    """The rules that can hold for one shape of actor, each subject evaluated on first use."""

    def __init__(self, rules: tree.Rules, actor: Mapping[str, object]) -> None:
        self._rules = rules
        self._known = {"actor": actor}

    def __missing__(self, subject: tree.Subject) -> Sequence[_ShapedRule]:
        found: dict[tree.Expr, _ShapedRule] = {}
        for rule in self._rules.get(subject, ()):
            residual = tree.partial_eval(rule.condition, self._known)
            if residual is not False and residual not in found:
                verdict = Verdict(subject[0] == "allow", rule.location)
                found[residual] = _ShapedRule(
                    location=rule.location,
                    condition=residual,
                    holds=predicate(residual),
                    verdict=verdict,
                )
        self[subject] = tuple(found.values())
        return self[subject]


@dataclass(frozen=True, eq=False, kw_only=True)
class Policy:
    """One compiled revision of a policy folder.

    Where several rules hold, the first in the file is named. No outcome depends on their order.
    """

    revision: str
    texts: Texts
    pack: Pack
    """The pack as it was loaded, with its agency's rows and tools, and all that the folder adds."""
    databases: Mapping[str, Database]
    """The services with `via: database`. Their row types and tools are in `pack` too."""
    agents: Agents
    identity: Identity
    limits: Limits
    pages: Pages
    fields: Fields
    organisations: Organisations | None
    cross_checked: bool
    """Whether oso was installed to replay the test cases."""
    schema: Schema
    grants: Grants
    rules: tree.Rules
    fixed: Mapping[str, Sequence[FixedArgument]]
    """The fixed arguments of each tool that has any."""

    @property
    def library(self) -> Library | None:
        return self.pack.library

    @cached_property
    def memos(self) -> BoundedCache[bytes, tuple[str, ...]]:
        """The entries of each principal's `Memo`. They end with this revision."""
        return BoundedCache(20_000)

    @cached_property
    def expects_untrusted_text(self) -> bool:
        """Whether any conversation can come to hold text that an outsider wrote."""
        if self.fields.untrusted.marks_any or AGENTS in self.texts:
            return True
        if self.grants.lines(self.pack.roles, ATTACHMENTS):
            return True
        return any(
            "untrusted" in field_names(tool.output)
            or (isinstance(tool, OutsideTool) and tool.via != "client")  # A service's error is.
            for tool in self.pack.tools
            if self.grants.lines(self.pack.roles, tool.name)
        )

    @cached_property
    def totals_read(self) -> Mapping[str, Mapping[str, Total]]:
        """The totals that a tool's rules read, for each tool that has such a rule."""
        found: dict[str, dict[str, Total]] = {}
        for subject, path in self._paths:
            match path:
                case tree.Path("call", ("totals", name)):
                    found.setdefault(subject[1], {})[name] = self.limits.totals[name]
        return found

    @cached_property
    def arguments_read(self) -> Mapping[str, set[str]]:
        """The arguments that a tool's rules read, for each tool that has such a rule."""
        found: dict[str, set[str]] = {}
        for subject, path in self._paths:
            match path:
                case tree.Path("call", ("args", name, *_)):
                    found.setdefault(subject[1], set()).add(name)
        return found

    @cached_property
    def totals_listing(self) -> Mapping[str, Sequence[Total]]:
        """The totals that count a tool's calls, for each tool that has one."""
        found: dict[str, list[Total]] = {}
        for total in self.limits.totals.values():
            for tool in total.tools:
                found.setdefault(tool, []).append(total)
        return found

    @cached_property
    def reads_clock(self) -> bool:
        names = {"actor": clock.ACTOR_FIELDS, "call": clock.CALL_FIELDS}
        return any(path.steps[0] in names[path.root] for _, path in self._paths)

    @cached_property
    def _paths(self) -> Sequence[tuple[tree.Subject, tree.Path]]:
        """What the rules of each subject read of the actor and of the call."""
        return [
            (subject, path)
            for subject, rules in self.rules.items()
            for rule in rules
            for path in tree.paths(rule.condition)
            if path.root in ("actor", "call")
        ]

    def with_roles(self, principal: P) -> P:
        """Whatever its roles, an agent has only its allowlist, and no feature for people.

        A principal that has no time yet gets the present.
        """
        implied = (self.grants.implied.get(role, ()) for role in principal.assigned_roles)
        agent = name_of(principal)
        derived = self.agents.derived(agent) if agent else {}
        time = {} if principal.now else clock.of_actor(principal.timezone)
        return replace(principal, roles=frozenset().union(*implied), **derived, **time)

    def in_tier(self, tier: str | None) -> "Policy":
        """This policy as it is for an organisation of one tier. With None, no feature is off."""
        return _in_tier(self, tier)

    def forbidding(self, actor: Principal, call: Call) -> Location | None:
        """The rule that refuses a call, if any."""
        shaped = self._shaped(actor)
        roots = {"actor": actor, "call": call}
        if shaped is None or call.tool not in self.schema.calls:
            return _UNDECIDABLE
        rule = _stopping(shaped["forbid_call", call.tool], roots)
        if rule is None:
            # A yes must not let through a call on which a confirmation rule fails.
            _, rule = _try_all(shaped["needs_confirmation", call.tool], roots)
        for role in self.approvers.get(call.tool, ()):  # Nor must an approval.
            rule = rule or _try_all(shaped["needs_approval", call.tool, role], roots)[1]
        return rule.location if rule else None

    def confirming(self, actor: Principal, call: Call) -> Location | None:
        """The rule that holds a call for confirmation, if any."""
        shaped = self._shaped(actor)
        roots = {"actor": actor, "call": call}
        if shaped is None or call.tool not in self.schema.calls:
            return _UNDECIDABLE
        rule = _stopping(shaped["needs_confirmation", call.tool], roots)
        return rule.location if rule else None

    def approving(self, actor: Principal, call: Call, role: str) -> Location | None:
        """The rule that holds a call for the approval of someone with this role, if any."""
        shaped = self._shaped(actor)
        if shaped is None:
            return _UNDECIDABLE
        rule = _stopping(shaped["needs_approval", call.tool, role], {"actor": actor, "call": call})
        return rule.location if rule else None

    @cached_property
    def approvers(self) -> Mapping[str, Sequence[str]]:
        """The roles that `needs_approval` rules name, for each tool that has such a rule."""
        found: dict[str, list[str]] = {}
        for entry, *about in sorted(self.rules):
            if entry == "needs_approval":
                tool, role = about
                found.setdefault(tool, []).append(role)
        return found

    def reveals(self, actor: Principal) -> Mapping[str, Location]:
        """The classes of protected values that the actor may see, each with its rule."""
        shaped = self._shaped(actor)
        roots = {"actor": actor}
        found = {}
        if shaped is not None:
            for name in self.fields.classes:
                rule, _ = _try_all(shaped["reveal", name], roots)
                if rule:
                    found[name] = rule.location
        return found

    def judge_row(self, actor: Principal, action: str, type_name: str, row: object) -> Verdict:
        shaped = self._shaped(actor)
        roots = {"actor": actor, "row": row}
        if shaped is None or ("allow", type_name, action) not in self._row_subjects:
            return _DENIED
        rule = _stopping(shaped["forbid", type_name, action], roots)
        if rule is None:
            rule, _ = _try_all(shaped["allow", type_name, action], roots)
        return rule.verdict if rule else _DENIED

    def row_filter(
        self, actor: Principal, action: str, row_type: RowType, source: FromClause
    ) -> ColumnElement[bool]:
        """SQL that some allow holds and no forbid does. `source` is an alias of the table."""
        condition = self.row_condition(actor, action, row_type)
        return to_sql.where(condition, {"row": source}, listing=True)

    def row_condition(self, actor: Principal, action: str, row_type: RowType) -> tree.Expr:
        allows = _any_holds(self._on_rows("allow", actor, action, row_type))
        forbids = _any_holds(self._on_rows("forbid", actor, action, row_type))
        allowed = tree.all_of([allows, tree.negate(forbids)])
        if isinstance(allowed, tree.And):  # A rule often repeats what organisations.yaml says.
            return tree.all_of(dict.fromkeys(allowed.parts))
        return allowed

    def row_rules(
        self, actor: Principal, action: str, row_type: RowType, source: FromClause
    ) -> Sequence[RowRule]:
        condition_of = partial(to_sql.where, sources={"row": source}, listing=False)
        return [
            RowRule(
                forbids=entry == "forbid",
                location=rule.location,
                condition=condition_of(rule.condition, denies=entry == "forbid"),
            )
            for entry in ("forbid", "allow")
            for rule in self._on_rows(entry, actor, action, row_type)
        ]

    def shape(self, actor: Principal) -> Hashable:
        """Actors of one shape get the same SQL, and differ only in their `parameters`."""
        values = self._read_actor(actor)
        count = len(_SHAPE_FIELDS)
        return values[:count], tuple(map(type, values[count:]))

    def parameters(self, actor: Principal) -> dict[str, Any]:
        """The actor's own values, to bind to the SQL of its shape."""
        try:
            values = {name: plain(getattr(actor, name), of) for name, of in self._variable.items()}
        except TypeError:
            if self._shaped(actor) is not None:
                raise  # Others of this shape share its SQL, which must not run on these values.
            return {}
        for name, value in values.items():
            if isinstance(value, list):
                # A nil in a list equals nothing, and would make IN give NULL.
                values[name] = [item for item in value if item is not None]
        bound = {to_sql.PARAMETER + name: value for name, value in values.items()}
        for path, kind in self._read_as_ids.items():
            bound[to_sql.parameter_name(path)] = claims.read_as(kind, values[path.steps[0]])
        return bound

    def _on_rows(
        self, entry: str, actor: Principal, action: str, row: RowType
    ) -> Sequence[_ShapedRule]:
        shaped = self._shaped(actor)
        return () if shaped is None else shaped[entry, row.name, action]

    def _shaped(self, actor: Principal) -> _ShapedRules | None:
        """Gives None for an actor whose fields are not of their declared types."""
        try:
            shape = self.shape(actor)
            shaped = self._shapes.get(shape)
            if shaped is None:
                shaped = _ShapedRules(self.rules, self._known(actor))
                self._shapes[shape] = shaped
        except (AttributeError, TypeError) as error:
            _log(error, "The principal is not what the pack declares")
            return None
        return shaped

    def _known(self, actor: Principal) -> Mapping[str, object]:
        known = {
            name: None if plain(getattr(actor, name), of) is None else tree.Unknown(present=True)
            for name, of in self._variable.items()
        }
        kind = plain(actor.kind, self.schema.principal.fields["kind"])
        # Proofs range over the declared roles, so no rule may see another.
        assigned = sorted(role for role in actor.assigned_roles if role in self.grants.implied)
        return {**known, "kind": kind, "roles": sorted(actor.roles), "assigned_roles": assigned}

    @cached_property
    def _variable(self) -> Mapping[str, Type]:
        """The actor's fields that rules read, other than the `_SHAPE_FIELDS`."""
        conditions = (rule.condition for rules in self.rules.values() for rule in rules)
        read = {p.steps[0] for c in conditions for p in tree.paths(c) if p.root == "actor"}
        names = sorted(read - set(_SHAPE_FIELDS))
        return {name: self.schema.principal.fields[name] for name in names}

    @cached_property
    def _read_as_ids(self) -> Mapping[tree.Path, Kind]:
        """The actor's fields that rules read as another kind of id."""
        return {path: path.read_as for _, path in self._paths if path.read_as}

    @cached_property
    def _read_actor(self) -> Callable[[Principal], tuple[Any, ...]]:
        return attrgetter(*_SHAPE_FIELDS, *self._variable)

    @cached_property
    def _row_subjects(self) -> frozenset[tree.Subject]:
        actions = self.pack.actions
        return frozenset(("allow", row, action) for row in self.schema.rows for action in actions)

    @cached_property
    def results(self) -> BoundedCache[Hashable, Any]:
        """The store of `cached_by_policy`."""
        return BoundedCache(_MAX_RESULTS)

    @cached_property
    def _shapes(self) -> BoundedCache[Hashable, _ShapedRules]:
        return BoundedCache(_MAX_SHAPES)


def cached_by_policy(function: Callable[[Policy, *Ts], R]) -> Callable[[Policy, *Ts], R]:
    """Caches a pure function of a policy and of hashable arguments, for that policy's lifetime."""

    def cached(policy: Policy, *arguments: *Ts) -> R:
        key = (function, arguments)
        result: R | None = policy.results.get(key)
        if result is None:
            result = function(policy, *arguments)
            policy.results[key] = result
        return result

    return cached


@cached_by_policy
def _in_tier(policy: Policy, tier: str | None) -> Policy:
    """The copy is kept, so that all the cases of a tier share what it derives from the rules."""
    limits = policy.limits.model_copy(update={"default_tier": tier, "organisations": {}})
    return replace(policy, limits=limits)


def _any_holds(rules: Sequence[_ShapedRule]) -> tree.Expr:
    return tree.any_of(rule.condition for rule in rules)


def _stopping(rules: Sequence[_ShapedRule], roots: Roots) -> _ShapedRule | None:
    """The first rule that holds. These rules refuse, so one that raises counts as holding."""
    for rule in rules:
        try:
            if rule.holds(roots):
                return rule
        except Exception as error:  # noqa: BLE001
            _log(error, f"{rule.location} could not be evaluated")
            return rule
    return None


def _try_all(
    rules: Sequence[_ShapedRule], roots: Roots
) -> tuple[_ShapedRule | None, _ShapedRule | None]:
    """Gives the first rule that holds, and one that raises. If any raises, none holds."""
    first = None
    for rule in rules:
        try:
            if rule.holds(roots) and first is None:
                first = rule
        except Exception as error:  # noqa: BLE001
            _log(error, f"{rule.location} could not be evaluated")
            return None, rule
    return first, None


def _log(error: Exception, what: str) -> None:
    """Leaves out the error's text, which may hold a value."""
    logging.getLogger("doorward").error("%s (%s), so policy refuses.", what, type(error).__name__)
