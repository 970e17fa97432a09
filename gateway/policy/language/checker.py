"""Compiles Polar text to rules: it checks the names, then lowers each rule for every subject."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import takewhile

from doorward.gateway.policy.language import idioms, parser, syntax
from doorward.gateway.policy.language.addresses import ADDRESS_TESTS
from doorward.gateway.policy.language.ambiguity import denying_ambiguity
from doorward.gateway.policy.language.lowering import PLAIN_TYPES, Lowering, TooBig
from doorward.gateway.policy.language.operands import Known, Value
from doorward.gateway.policy.language.syntax import Clause, Source
from doorward.gateway.policy.language.tree import Path, Rule, Rules, Subject
from doorward.gateway.policy.language.types import Schema
from doorward.gateway.policy.problems import PolicyError, did_you_mean
from doorward.gateway.policy.types import Location

ENTRIES = {
    "allow": "actor, action, row",
    "forbid": "actor, action, row",
    "forbid_call": "actor, call",
    "needs_confirmation": "actor, call",
    "needs_approval": "actor, call, role",
    "reveal": "actor, field_class",
}
_OF_CALLS = ("call", "role")
"""The last parameter of each entry that is asked about a call."""
CALL_ENTRIES = frozenset(name for name, takes in ENTRIES.items() if takes.endswith(_OF_CALLS))


def compile_rules(
    name: str, text: str, schema: Schema, entries: Mapping[str, str] = ENTRIES
) -> Rules:
    """`entries` are the rules that are asked, with their parameters. Any other is a helper."""
    source = Source(name, text)
    clauses, unparsed = parser.parse(source)
    by_name: dict[str, list[Clause]] = defaultdict(list)
    for clause in clauses:
        by_name[clause.name].append(clause)
        _check_head(source, clause, schema, entries)
        if clause.name not in idioms.RESERVED_RULES:
            _check_variables(source, clause)
    inlinable = _check_uses(source, by_name, unparsed, entries)

    lowering = Lowering(source, inlinable, schema.rows)
    rules: dict[Subject, list[Rule]] = defaultdict(list)
    for clause in clauses:
        if clause.name not in entries or not _fits(clause, entries):
            continue
        about = entries[clause.name].rpartition(" ")[2]
        location = Location(name, source.line(clause.at))
        try:
            for subject, arguments in _subjects(clause, about, schema):
                fixed = _fixed(subject[1], schema) if about in _OF_CALLS else {}
                condition = lowering.entry(clause, arguments, fixed)
                if condition is not False:
                    rules[subject].append(Rule(location, condition, clause.text))
            if about in _OF_CALLS and clause not in lowering.possible:
                _try_absent_kinds(clause, about, schema, lowering)
        except TooBig as error:
            source.report(clause.at, str(error))
    if not source.problems:
        # Until a folder has its first tool, its rules about calls have nothing to apply to.
        _check_reach(source, clauses if schema.calls else (), lowering, entries)
    if source.problems:
        raise PolicyError(sorted(source.problems.values()))
    return denying_ambiguity(rules)


def _fits(clause: Clause, entries: Mapping[str, str]) -> bool:
    return len(clause.parameters) == entries[clause.name].count(",") + 1


def _subjects(
    clause: Clause, about: str, schema: Schema
) -> Iterator[tuple[Subject, Sequence[Value]]]:
    """Gives each subject that a rule may apply to, with the arguments that stand for it."""
    actor = Path("actor", (), (schema.principal,))
    if about == "field_class":
        for name in schema.field_class.values or ():
            yield (clause.name, name), (actor, Known(name, schema.field_class))
        if schema.field_class.values is None:
            yield (clause.name, ""), (actor, Path("field_class", (), (schema.field_class,)))
    elif about == "feature":
        for name in schema.feature.values or ():
            yield (clause.name, name), (actor, Known(name, schema.feature))
    elif about == "row":
        named = clause.parameters[2].type
        names: Collection[str] = schema.rows
        if named is not None and named.name != "Row":
            names = schema.rows.keys() & {named.name}
        for name in names:
            row = Path("row", (), (schema.rows[name],))
            for action in schema.action.values or ():
                yield (clause.name, name, action), (actor, Known(action, schema.action), row)
    elif about == "role":
        role = schema.principal.fields["roles"].item
        for subject, of_call in _subjects(clause, "call", schema):
            for name in role.values or schema.pack.roles:
                yield (*subject, name), (*of_call, Known(name, role))
    else:
        for name in _tools_to_try(clause, schema):
            yield (clause.name, name), (actor, Path("call", (), (schema.calls[name],)))


def _tools_to_try(clause: Clause, schema: Schema) -> Collection[str]:
    """Skips the tools that a rule's first condition excludes, or each rule would cost every tool.

    The first tool is always tried, so that a misspelt name is reported.
    """
    named = syntax.only_tools(clause)
    if named is None:
        return schema.calls
    return [name for at, name in enumerate(schema.calls) if at == 0 or name in named]


def _fixed(name: str, schema: Schema) -> Mapping[str, object]:
    """The fields of a call that its tool settles."""
    tool = schema.pack.tools_by_name[name]
    return {"call.tool": tool.name, "call.kind": tool.kind, "call.writes": tool.writes}


def _try_absent_kinds(clause: Clause, about: str, schema: Schema, lowering: Lowering) -> None:
    """A rule about every write is sound where there is no write yet, and so is one about reads."""
    present = {tool.writes for tool in schema.pack.tools}
    first_tool = next(iter(schema.calls), None)
    subjects = _subjects(clause, about, schema)
    for _subject, arguments in takewhile(lambda found: found[0][1] == first_tool, subjects):
        for kind, writes in (("read", False), ("write", True)):
            if writes not in present:
                fixed = {"call.tool": "", "call.kind": kind, "call.writes": writes}
                lowering.entry(clause, arguments, fixed)


def _uses(clause: Clause) -> list[syntax.Use]:
    return [leaf for leaf in syntax.leaves(clause.body) if isinstance(leaf, syntax.Use)]


def _check_head(source: Source, clause: Clause, schema: Schema, entries: Mapping[str, str]) -> None:
    if clause.name in entries and not _fits(clause, entries):
        source.report(clause.at, f"write it as {clause.name}({entries[clause.name]})")
    if advice := idioms.RESERVED_RULES.get(clause.name):
        source.report(clause.at, f'"{clause.name}" means something else in Polar: {advice}')
        return
    if clause.name in entries and _fits(clause, entries):
        actor = clause.parameters[0]
        if isinstance(actor.term, syntax.Literal):
            message = 'the actor is a Principal: write actor, and then `if actor.email = "..."`'
            source.report(actor.term.at, message)
        elif actor.type and actor.type.name != "Principal":
            source.report(actor.type.at, "the actor comes first, and its type is Principal")
    known = {"Principal", "Call", "Row", *PLAIN_TYPES}
    for parameter in clause.parameters:
        named = parameter.type
        if named and named.name not in known and named.name not in schema.rows:
            advice = idioms.OTHER_TYPES.get(named.name)
            hint = f": {advice}" if advice else did_you_mean(named.name, [*known, *schema.rows])
            source.report(named.at, f'no type "{named.name}"{hint}')


def _check_variables(source: Source, clause: Clause) -> None:
    terms = [*(parameter.term for parameter in clause.parameters), *syntax.terms(clause.body)]
    variables = [term for term in terms if isinstance(term, syntax.Variable)]
    counts = Counter(variable.name for variable in variables)
    for variable in variables:
        name = variable.name
        if name[0].isupper():
            source.report(variable.at, f'a variable starts in lower case; for text, write "{name}"')
        elif counts[name] == 1 and name[0] != "_":
            hint = did_you_mean(name, counts.keys() - {name})
            hint = hint or f"; if that is meant, write _{name}"
            source.report(variable.at, f'"{name}" appears only once in this rule{hint}')


def _check_uses(
    source: Source,
    by_name: Mapping[str, Sequence[Clause]],
    unparsed: Collection[str],
    entries: Collection[str],
) -> Mapping[str, Sequence[Clause]]:
    """Checks each use of a helper, and gives the helpers that can be inlined."""
    helpers = {name: found for name, found in by_name.items() if name not in entries}
    uses = {name: [u for c in found for u in _uses(c)] for name, found in by_name.items()}
    used = {use.name for found in uses.values() for use in found}
    inlinable = {name: found for name, found in helpers.items() if name not in unparsed}
    for name, (first, *others) in helpers.items():
        if name not in used and name not in unparsed:
            hint = _advice(name) or did_you_mean(name, [*entries, *used])
            source.report(first.at, f'nothing uses "{name}", so it would never apply{hint}')
        for other in others:
            if len(other.parameters) != len(first.parameters):
                source.report(other.at, _takes(first))
                inlinable.pop(name, None)
    for use in (use for found in uses.values() for use in found):
        if use.name in entries:
            source.report(use.at, f'only the gateway asks "{use.name}": share a helper instead')
        elif not any(use.name in names for names in (helpers, unparsed, ADDRESS_TESTS)):
            hint = _advice(use.name) or did_you_mean(use.name, [*helpers, *ADDRESS_TESTS])
            source.report(use.at, f'no rule "{use.name}"{hint}')
        elif use.name in inlinable and len(use.arguments) != len(inlinable[use.name][0].parameters):
            source.report(use.at, _takes(inlinable[use.name][0]))
    while True:
        try:
            TopologicalSorter(
                {name: [use.name for use in uses[name]] for name in inlinable}
            ).prepare()
        except CycleError as error:
            cycle = error.args[1][::-1]
            advice = "write out each level, as in row.parent.parent.owner_id"
            message = f"rules cannot recurse: {' uses '.join(cycle)}; {advice}"
            source.report(inlinable[cycle[0]][0].at, message)
            inlinable = {name: found for name, found in inlinable.items() if name not in cycle}
        else:
            return inlinable


def _advice(name: str) -> str:
    advice = idioms.MISSING_RULES.get(name)
    return f": {advice}" if advice else ""


def _takes(clause: Clause) -> str:
    return f'"{clause.name}" takes {len(clause.parameters)} argument(s) where it is first defined'


def _check_reach(
    source: Source, clauses: Sequence[Clause], lowering: Lowering, entries: Collection[str]
) -> None:
    """What is never reached was never checked, and a forbid that cannot hold protects nothing."""
    for clause in clauses:
        unreached = [leaf for leaf in syntax.leaves(clause.body) if leaf not in lowering.reached]
        if clause not in lowering.reached:
            source.report(clause.at, "this rule never applies: nothing matches its parameters")
        elif clause.name in entries and clause not in lowering.possible:
            source.report(clause.at, "this rule can never hold")
        elif unreached:
            message = "this is never reached: a condition before it cannot hold"
            source.report(unreached[0].at, message)
        for use in _uses(clause):
            if use in lowering.reached and use not in lowering.possible:
                source.report(use.at, f'no "{use.name}" rule takes these arguments')
