"""The facts that the decision's checks read, whether all of them are known or only some."""

from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from enum import Enum
from typing import Any, NamedTuple

from pydantic import BaseModel

from doorward.gateway.policy import clock
from doorward.gateway.policy.catalog.fixed_arguments import FixedArgument
from doorward.gateway.policy.decision_types import (
    AnyPrincipal,
    AnyTool,
    PartialPrincipal,
    RequestedCall,
)
from doorward.gateway.policy.engine import Policy
from doorward.gateway.policy.files.agents import name_of
from doorward.gateway.policy.files.limits import Feature
from doorward.gateway.policy.language import tree
from doorward.gateway.policy.language.numbers import number
from doorward.gateway.policy.types import Call, Location
from doorward.tools import Arguments, Principal


class Identity(NamedTuple):
    """All that admission reads of a principal."""

    kind: str
    agent: str | None
    roles: frozenset[str]
    features: frozenset[Feature] | None
    """The features of the organisation's tier. None if the organisation is unknown."""


def identity_of(policy: Policy, principal: AnyPrincipal) -> Identity:
    org_id = org_id_of(principal)
    features = None if org_id is None else policy.limits.tier(org_id).features
    if isinstance(principal, Principal):
        agent = name_of(principal)
        return Identity(kind=principal.kind, agent=agent, roles=principal.roles, features=features)
    known = principal.known
    roles = frozenset(known["roles"])
    return Identity(kind=known["kind"], agent=known.get("agent"), roles=roles, features=features)


def org_id_of(principal: AnyPrincipal) -> str | None:
    """The principal's organisation, or None if it is unknown."""
    if isinstance(principal, Principal):
        return str(principal.org_id)
    return str(principal.known["org_id"]) if "org_id" in principal.known else None


def known_fields(policy: Policy, principal: AnyPrincipal) -> Mapping[str, Any]:
    if isinstance(principal, Principal):
        return PartialPrincipal.of(policy, principal).known
    return principal.known


def org_id_path(policy: Policy) -> tree.Path:
    return tree.Path("actor", (), (policy.schema.principal,)).then("org_id")


def fixed_values(
    arguments: Iterable[FixedArgument], principal: AnyPrincipal
) -> Iterator[tuple[FixedArgument, Any]]:
    """Each fixed argument whose value is known. The value is None if its claim is missing."""
    for fixed in arguments:
        if fixed.claim is None:
            yield fixed, fixed.constant
        elif isinstance(principal, Principal):
            yield fixed, fixed.from_claim(getattr(principal, fixed.claim))
        elif fixed.claim in principal.known:
            yield fixed, fixed.from_claim(principal.known[fixed.claim])


def with_fixed_values(
    policy: Policy, principal: AnyPrincipal, tool: str, arguments: Mapping[str, Any]
) -> dict[str, Any]:
    """The known arguments of a call, with those that the gate would fill in."""
    values = fixed_values(policy.fixed.get(tool, ()), principal)
    return {**arguments, **{fixed.rule_name: value for fixed, value in values}}


class WholeCall(NamedTuple):
    """Every fact is known, so the compiled rules decide."""

    principal: Principal
    call: Call


class PartialCall(NamedTuple):
    """Some facts are unknown, so the rules are evaluated as far as `known` goes."""

    tool: str
    known: Mapping[str, Any]


CallFacts = WholeCall | PartialCall


def call_facts(
    policy: Policy, principal: AnyPrincipal, tool: AnyTool, call: RequestedCall
) -> CallFacts:
    """The `actor` and the `call` that rules read."""
    arguments = call.arguments
    origins = call.origins
    channel = call.channel
    totals = policy.totals_read.get(tool.name)
    if (
        isinstance(principal, Principal)
        and isinstance(arguments, Arguments)
        and channel
        and origins
        and (totals is None or totals.keys() <= call.totals.keys())
    ):
        time = {**clock.of_call(principal.now), **call.clock} if policy.reads_clock else {}
        whole = Call(
            tool.name,
            dict(arguments),
            tool.kind,
            tool.writes,
            channel,
            *origins,
            call.totals,
            **time,
        )
        return WholeCall(principal=principal, call=whole)

    known: dict[str, Any] = {"tool": tool.name, "kind": tool.kind, "writes": tool.writes}
    known["args"] = by_rule_names(arguments or {})
    if channel:
        known["channel"] = channel
    if origins:
        known |= origins._asdict()
    known["totals"] = {name: by_rule_names(value) for name, value in call.totals.items()}
    actor = known_fields(policy, principal)
    known |= {**clock.of_call(actor.get("now")), **call.clock}
    return PartialCall(tool.name, {"actor": actor, "call": known})


def by_rule_names(value: Any) -> Any:
    """Arguments as plain data. Unlike a model's dump, it has the names that rules use."""
    if isinstance(value, BaseModel):
        return {name: by_rule_names(item) for name, item in value}
    if isinstance(value, list | tuple | set | frozenset):
        return [by_rule_names(item) for item in value]
    if isinstance(value, Enum):
        return value.value
    return number(value) if isinstance(value, Decimal) else value


def as_sent(arguments: Arguments) -> dict[str, Any]:
    """What a service or a client gets, which is also what organisations.yaml judges."""
    return arguments.model_dump(mode="json", exclude_none=True, warnings=False)


def known_as_sent(tool: AnyTool, arguments: Arguments | Mapping[str, Any] | None) -> dict[str, Any]:
    """The known arguments, under the names that the service gets."""
    if isinstance(arguments, Arguments):
        return as_sent(arguments)
    fields = tool.input.model_fields
    known = arguments or {}
    return {field.alias or name: known[name] for name, field in fields.items() if name in known}


class UnknownArgument(Exception):
    """A tool's `reveal_if` read an argument that is not known."""


class KnownArguments:
    """Stands in for a tool's arguments, to learn whether `reveal_if` needs an unknown one."""

    def __init__(self, known: Mapping[str, Any]) -> None:
        vars(self).update(known)

    def __getattr__(self, name: str) -> Any:
        raise UnknownArgument(name)


class RuleMatch(NamedTuple):
    """What the known facts make of the rules of one subject."""

    condition: tree.Expr
    """What must still be true for one of the rules to hold."""
    rules: tuple[Location, ...]
    """The rules that hold, or else those that still could."""


def match_rules(policy: Policy, subject: tree.Subject, known: Mapping[str, Any]) -> RuleMatch:
    """Evaluates the rules of one subject as far as the known facts go."""
    rules = policy.rules.get(subject, ())
    remaining = [(rule.location, tree.partial_eval(rule.condition, known)) for rule in rules]
    holding = tuple(location for location, rest in remaining if rest is True)
    possible = tuple(location for location, rest in remaining if rest is not False)
    condition = tree.any_of(dict.fromkeys(rest for _, rest in remaining))
    return RuleMatch(condition=condition, rules=holding or possible)
