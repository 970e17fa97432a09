"""The one decision: may this principal make this call, on which rows, and what may it reveal?

The gate enforces what these functions return. Cases, explain, the matrix, replay and shadow call
the same functions, so a prediction cannot differ from what the gate does. Nothing here does I/O.

`decide` makes these checks in order, and the first denial ends it:

    alias, known tool, allowlist, scope, grant, tier, narrowing, client    (`admit`)
    fixed arguments, call rules, organisation, confirmation, approval      (these read arguments)

A call that passes may still name rows. `row_checks` tells a prediction what must be allowed on
them. `decide_row` judges a service's row for the gate, and the database judges a stored one by the
same rules. A protected value is shown only if a `reveal` rule holds of the principal, which the
gate reads as `Caller.reveals` and a prediction as `decide_reveal`, and if `decide_release` allows.

The gate knows every fact, and then a rule that cannot be evaluated denies. A reviewer's tool may
lack some facts. A check that turns on one comes back "undecided", with the condition that remains.

A further check is one `Check`, one function, and one line in `_admit` or in `_argument_checks`.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from doorward.gateway.policy import tenancy
from doorward.gateway.policy.catalog import builtin_tools
from doorward.gateway.policy.catalog.external_tool import OutsideTool, has_no_effect
from doorward.gateway.policy.decision_facts import (
    CallFacts,
    Identity,
    KnownArguments,
    UnknownArgument,
    WholeCall,
    call_facts,
    fixed_values,
    identity_of,
    known_as_sent,
    known_fields,
    match_rules,
    org_id_of,
    org_id_path,
    with_fixed_values,
)
from doorward.gateway.policy.decision_types import (
    AnyPrincipal,
    AnyTool,
    Check,
    Decision,
    Outcome,
    RequestedCall,
    RowCheck,
    Step,
)
from doorward.gateway.policy.engine import Policy, cached_by_policy
from doorward.gateway.policy.files.agents import in_scope
from doorward.gateway.policy.files.grants import FOR_PEOPLE
from doorward.gateway.policy.files.limits import Feature
from doorward.gateway.policy.language import tree
from doorward.gateway.policy.types import Location
from doorward.tools import Arguments, Principal

_PASSED = {check: Step(check, "allowed") for check in Check}
_DENIED = {check: Step(check, "denied", passes_if=False) for check in Check}
_GRAVITY: Mapping[Outcome, int] = {"allowed": 0, "pending": 1, "undecided": 2, "denied": 3}
_TIER_FEATURES: Mapping[AnyTool, Feature] = {
    builtin_tools.SCHEDULE: "schedules",
    builtin_tools.PROPOSE: "plans",
    builtin_tools.HAND_OFF: "tasks",
}
_CHANNELS_OF_PEOPLE = ("api", "chat")
"""On any other channel, a model reads the result as it is."""


# The call


def decide(policy: Policy, principal: AnyPrincipal, call: RequestedCall) -> Decision:
    """Decides whether a call is allowed, denied, or held for a confirmation or an approval."""
    admission = admit(policy, principal, call)
    tool = admission.tool
    if tool is None or admission.outcome == "denied":
        return admission
    checks = _argument_checks(policy, principal, tool, call)
    return _conclude(tool.name, tool, checks, admission)


def admit(policy: Policy, principal: AnyPrincipal, call: RequestedCall) -> Decision:
    """The first part of `decide`, which reads no argument. Passing it does not allow a call.

    The gate asks this first, so that it parses nothing for a caller who lacks the tool.
    """
    name = policy.pack.aliases.get(call.name, call.name)
    tool = policy.pack.tools_by_name.get(name)
    if tool is None:
        return _conclude(name, None, [_DENIED[Check.TOOL]])
    return _admit(policy, identity_of(policy, principal), tool, call.only, call.client_tools)


@cached_by_policy
def _admit(
    policy: Policy,
    identity: Identity,
    tool: AnyTool,
    only: frozenset[str] | None,
    client_tools: frozenset[str] | None,
) -> Decision:
    """Makes the checks of `admit`. Its result is cached, so it may read only its arguments."""
    checks = [
        _PASSED[Check.TOOL],
        # Whatever its roles, an agent or a service has only the tools that agents.yaml lists.
        _require(Check.ALLOWLIST, policy.agents.permits(identity.agent, tool.name)),
        # A tool's scope says which kinds of principal may call it: people, agents, or all.
        _require(Check.SCOPE, in_scope(identity.kind, tool)),
        _check_grant(policy, identity, tool.name),
        _check_tier(policy, identity, tool),
        # A page, or a kind of an agent's turn, may leave the caller fewer tools.
        _require(Check.NARROWING, only is None or tool.name in only),
        _check_client(tool, client_tools),
    ]
    return _conclude(tool.name, tool, checks)


def _argument_checks(
    policy: Policy, principal: AnyPrincipal, tool: AnyTool, call: RequestedCall
) -> Iterator[Step]:
    if tool.name in policy.fixed:
        yield _check_fixed(policy, principal, tool, call)
        if not isinstance(call.arguments, Arguments):  # Else the gate has filled them in.
            filled = with_fixed_values(policy, principal, tool.name, call.arguments or {})
            call = replace(call, arguments=filled)
    facts = call_facts(policy, principal, tool, call)
    yield _check_call_rules(policy, facts)
    if policy.organisations and isinstance(tool, OutsideTool):
        yield _check_organisation(policy, org_id_of(principal), tool, call)
    if call.confirmed or has_no_effect(tool):
        yield _PASSED[Check.CONFIRMATION]
    else:
        yield _check_confirmation(policy, facts)
    for role in policy.approvers.get(tool.name, ()):
        if role not in call.approved:
            yield _check_approval(policy, facts, role)._replace(role=role)


def _conclude(
    name: str, tool: AnyTool | None, checks: Iterable[Step], earlier: Decision | None = None
) -> Decision:
    """Takes the checks up to the first denial. The first step of the gravest outcome decides."""
    trace = list(earlier.trace) if earlier else []
    deciding = earlier.deciding if earlier else _PASSED[Check.TOOL]
    for step in checks:
        trace.append(step)
        # The grant stands for a call that nothing after it stops.
        if step.check is Check.GRANT or _GRAVITY[step.outcome] > _GRAVITY[deciding.outcome]:
            deciding = step
        if step.outcome == "denied":
            break
    return Decision(name=name, tool=tool, trace=tuple(trace), deciding=deciding)


def _require(check: Check, passes: bool) -> Step:
    return _PASSED[check] if passes else _DENIED[check]


def _check_grant(policy: Policy, identity: Identity, name: str) -> Step:
    """Some line of grants.csv must give the tool to one of the principal's roles."""
    lines = policy.grants.lines(identity.roles, name)
    if not lines:
        return _DENIED[Check.GRANT]
    return Step(Check.GRANT, "allowed", rules=tuple(line.location for line in lines))


def _check_tier(policy: Policy, identity: Identity, tool: AnyTool) -> Step:
    """A tool that belongs to a feature needs that feature in the organisation's tier."""
    feature = _TIER_FEATURES.get(tool)
    if policy.library and tool.target is policy.library.document:
        feature = "documents"
    if feature is None:
        return _PASSED[Check.TIER]
    if identity.features is not None:
        return _require(Check.TIER, feature in identity.features)

    # The organisation is unknown, so what remains is which organisations have the feature.
    limits = policy.limits
    by_default = feature in limits.tier(None).features
    path = org_id_path(policy)
    exceptions = [
        int(org_id) if path.type.kind == "integer" and org_id.isdecimal() else org_id
        for org_id in limits.organisations
        if (feature in limits.tier(org_id).features) != by_default
    ]
    is_exception = tree.one_of(path, exceptions)
    return _residual(Check.TIER, tree.negate(is_exception) if by_default else is_exception)


def _check_client(tool: AnyTool, client_tools: frozenset[str] | None) -> Step:
    """A tool that the client runs needs a client that says it can run it."""
    if not isinstance(tool, OutsideTool) or tool.via != "client":
        return _PASSED[Check.CLIENT]
    if client_tools is None:
        return Step(Check.CLIENT, "undecided", missing="the client's list of tools")
    return _require(Check.CLIENT, tool.name in client_tools)


def _check_fixed(
    policy: Policy, principal: AnyPrincipal, tool: AnyTool, call: RequestedCall
) -> Step:
    """The principal must have each claim that an argument is fixed to, and no value may differ."""
    given = dict(call.arguments or {})
    arguments = policy.fixed[tool.name]
    known = set()
    for fixed, value in fixed_values(arguments, principal):
        known.add(fixed.name)
        is_comparable = isinstance(value, str | int)  # Validation may reshape other values.
        if value is None or (is_comparable and given.get(fixed.rule_name, value) != value):
            lines = (fixed.location,)
            return Step(Check.FIXED, "denied", lines, passes_if=False, argument=fixed.name)

    actor = tree.Path("actor", (), (policy.schema.principal,))
    unknown = [fixed for fixed in arguments if fixed.name not in known]
    conditions: list[tree.Expr] = []
    for fixed in unknown:
        claim = actor.then(str(fixed.claim))
        if isinstance(given.get(fixed.rule_name), str) and claim.type.kind == "text":
            conditions.append(tree.one_of(claim, [given[fixed.rule_name]]))
        elif claim.type.nullable:
            conditions.append(tree.negate(tree.IsNil(claim)))
    return _residual(Check.FIXED, tree.all_of(conditions), tuple(one.location for one in unknown))


def _check_call_rules(policy: Policy, facts: CallFacts) -> Step:
    """No `forbid_call` rule may hold."""
    if isinstance(facts, WholeCall):
        return _stopped_by(Check.RULES, "denied", policy.forbidding(facts.principal, facts.call))
    forbids = match_rules(policy, ("forbid_call", facts.tool), facts.known)
    return _residual(Check.RULES, tree.negate(forbids.condition), forbids.rules)


def _check_organisation(
    policy: Policy, org_id: str | None, tool: OutsideTool, call: RequestedCall
) -> Step:
    """No argument of an outside tool may name another organisation than the principal's."""
    assert policy.organisations is not None  # noqa: S101
    rules = (policy.organisations.location,)
    arguments = known_as_sent(tool, call.arguments)
    for argument, named in tenancy.named_by_arguments(policy.organisations, tool.name, arguments):
        if org_id is None:
            return Step(Check.ORGANISATION, "undecided", rules, missing="actor.org_id")
        if not tenancy.is_own(named, org_id):
            return Step(Check.ORGANISATION, "denied", rules, passes_if=False, argument=argument)
    return _PASSED[Check.ORGANISATION]


def _check_confirmation(policy: Policy, facts: CallFacts) -> Step:
    """The call waits for a person's yes if a `needs_confirmation` rule holds."""
    if isinstance(facts, WholeCall):
        rule = policy.confirming(facts.principal, facts.call)
        return _stopped_by(Check.CONFIRMATION, "pending", rule)
    holds = match_rules(policy, ("needs_confirmation", facts.tool), facts.known)
    return _residual(Check.CONFIRMATION, tree.negate(holds.condition), holds.rules, "pending")


def _check_approval(policy: Policy, facts: CallFacts, role: str) -> Step:
    """The call waits for a second person with this role if a `needs_approval` rule names it."""
    if isinstance(facts, WholeCall):
        rule = policy.approving(facts.principal, facts.call, role)
        return _stopped_by(Check.APPROVAL, "pending", rule)
    holds = match_rules(policy, ("needs_approval", facts.tool, role), facts.known)
    return _residual(Check.APPROVAL, tree.negate(holds.condition), holds.rules, "pending")


def _stopped_by(check: Check, outcome: Outcome, rule: Location | None) -> Step:
    if rule is None:
        return _PASSED[check]
    return Step(check, outcome, rules=(rule,), passes_if=False)


def _residual(
    check: Check,
    passes_if: tree.Expr,
    rules: tuple[Location, ...] = (),
    otherwise: Outcome = "denied",
) -> Step:
    """The step of a check that passes under this condition, which may already be settled."""
    if passes_if is True:
        return Step(check, "allowed", rules)
    if passes_if is False:
        return Step(check, otherwise, rules, passes_if=False)
    return Step(check, "undecided", rules, passes_if, missing=str(next(tree.paths(passes_if))))


# The tools that a caller has, and the parts of the gateway that are granted as a tool is


def admitted_tools(
    policy: Policy,
    principal: AnyPrincipal,
    *,
    only: frozenset[str] | None = None,
    client_tools: frozenset[str] | None = None,
) -> list[AnyTool]:
    """The tools that `admit` does not deny."""
    return list(_admitted_tools(policy, identity_of(policy, principal), only, client_tools))


@cached_by_policy
def _admitted_tools(
    policy: Policy,
    identity: Identity,
    only: frozenset[str] | None,
    client_tools: frozenset[str] | None,
) -> tuple[AnyTool, ...]:
    return tuple(
        tool
        for tool in policy.pack.tools
        if _admit(policy, identity, tool, only, client_tools).outcome != "denied"
    )


def offered_tools(
    policy: Policy,
    principal: Principal,
    *,
    only: frozenset[str] | None,
    client_tools: frozenset[str],
) -> list[AnyTool]:
    """The tools to list for a model or a client.

    The tool that files an upload is left out, since only the upload route has the file.
    """
    admitted = admitted_tools(policy, principal, only=only, client_tools=client_tools)
    upload = policy.library.add if policy.library else None
    return [tool for tool in admitted if tool is not upload]


def decide_permission(policy: Policy, principal: AnyPrincipal, permission: str) -> Step:
    """Decides `@console`, `@inbox` or `@voice`."""
    identity = identity_of(policy, principal)
    if not policy.agents.permits(identity.agent, permission):
        return _DENIED[Check.ALLOWLIST]
    if permission in FOR_PEOPLE and identity.kind != "user":
        return _DENIED[Check.SCOPE]
    return _check_grant(policy, identity, permission)


# Rows


def row_checks(tool: AnyTool) -> list[RowCheck]:
    """What must be allowed on each row that a call names, before the tool runs.

    Every named row must be readable, and the tool's target must also be open to its action.
    Whatever else a tool reads or writes is judged row by row as it runs.
    """
    named: list[tuple[str | None, type]] = [(name, ref.model) for name, ref in tool.refs.items()]
    if isinstance(tool, OutsideTool) and tool.fetch and tool.target:
        named.append((None, tool.target))
    checks = []
    for argument, model in named:
        checks.append(RowCheck(action="read", type_name=model.__name__, argument=argument))
        if model is tool.target and tool.action != "read":
            checks.append(RowCheck(action=tool.action, type_name=model.__name__, argument=argument))
    return checks


def decide_row(
    policy: Policy, principal: AnyPrincipal, action: str, type_name: str, row: object = None
) -> Step:
    """Some `allow` rule must hold of the row, and no `forbid` rule may.

    `row` is an object with every field, a mapping of the known fields, or None if it is not
    fetched. For a stored row, the database evaluates the same rules: see `Policy.row_filter`.
    """
    if isinstance(principal, Principal) and row is not None and not isinstance(row, Mapping):
        verdict = policy.judge_row(principal, action, type_name, row)
        rules = (verdict.rule,) if verdict.rule else ()
        return _residual(Check.ROW, verdict.allowed, rules)

    known = {"actor": known_fields(policy, principal), "row": row or {}}
    forbids = match_rules(policy, ("forbid", type_name, action), known)
    allows = match_rules(policy, ("allow", type_name, action), known)
    passes_if = tree.all_of([allows.condition, tree.negate(forbids.condition)])
    if forbids.condition is True or (allows.condition is True and forbids.rules):
        return _residual(Check.ROW, passes_if, forbids.rules)
    return _residual(Check.ROW, passes_if, allows.rules)


# Protected values


def decide_reveal(policy: Policy, principal: AnyPrincipal, field_class: str) -> Step:
    """Some `reveal` rule must hold for a principal ever to see the values of a class."""
    if isinstance(principal, Principal):
        rule = policy.reveals(principal).get(field_class)
        return _residual(Check.REVEAL, rule is not None, (rule,) if rule else ())
    reveals = match_rules(policy, ("reveal", field_class), {"actor": principal.known})
    return _residual(Check.REVEAL, reveals.condition, reveals.rules)


def decide_release(tool: AnyTool, call: RequestedCall) -> Step:
    """Whether this call's result shows the values that `decide_reveal` lets its principal see.

    It does only if a person reads it, if it is not the result of a call that was held, and if the
    tool's own `reveal_if` holds of the arguments. The gate always knows the channel. For the
    matrix, which does not, this says whether a call on any channel could show them.
    """
    if call.confirmed or call.approved:
        return _DENIED[Check.REVEAL]
    if call.channel is not None and call.channel not in _CHANNELS_OF_PEOPLE:
        return _DENIED[Check.REVEAL]
    if tool.reveal_if is None:
        return _PASSED[Check.REVEAL]
    if isinstance(call.arguments, Arguments):
        return _require(Check.REVEAL, tool.reveal_if(call.arguments))
    try:
        return _require(Check.REVEAL, tool.reveal_if(KnownArguments(call.arguments or {})))
    except UnknownArgument as unknown:
        name = str(unknown)
        return Step(Check.REVEAL, "undecided", missing=f"call.args.{name}", argument=name)


def decide_shown(
    policy: Policy, principal: AnyPrincipal, tool: AnyTool, call: RequestedCall, field_class: str
) -> Step:
    """Whether the values of a class are in clear in this call's result."""
    reveal = decide_reveal(policy, principal, field_class)
    # A class that the model may read is never masked for a principal who may see it.
    if reveal.outcome == "denied" or policy.fields.classes[field_class].model_may_read:
        return reveal
    release = decide_release(tool, call)
    if release.outcome == "undecided":
        return release._replace(rules=reveal.rules, passes_if=reveal.passes_if)
    return reveal if release.outcome == "allowed" else release
