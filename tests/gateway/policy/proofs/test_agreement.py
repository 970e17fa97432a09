"""Z3 and the predicate agree on generated policies, with nulls and relations."""

from collections import Counter
from itertools import product
from random import Random

import pytest

from doorward.gateway.policy import Call, Origins, PolicyError
from doorward.gateway.policy.cases.defaults import principal_of
from doorward.gateway.policy.decision import admit, decide
from doorward.gateway.policy.decision_types import RequestedCall
from doorward.gateway.policy.language import tree
from doorward.gateway.policy.language.to_python import predicate
from doorward.gateway.policy.language.types import plain
from doorward.gateway.policy.proofs.access_formulas import Access, AccessFormulas
from doorward.gateway.policy.proofs.solver import Solver
from doorward.gateway.policy.proofs.to_smt import Encoding, both, either, known_items
from tests.gateway.policy import generated
from tests.gateway.policy.language.test_agreement import CHOSEN
from tests.gateway.policy.office import Doc, Line, Share, State, Team, pack, worker


@pytest.fixture(scope="module")
def rows():
    """With the keys that a flush would fill in."""
    made = generated.rows(Random(0))
    relations = {Team: ["parent"], Doc: ["team", "reviewers"], Share: ["doc"]}
    for row in made:
        for name in relations.get(type(row), ()):
            setattr(row, f"{name}_id", getattr(getattr(row, name), "id", None))
    return made


def meanings(revision, texts):
    for text, access in texts:
        try:
            yield text, AccessFormulas(revision(text)), access
        except PolicyError as error:
            assert all("never" in problem.message for problem in error.problems), text


def of_rows(random, count):
    for body in CHOSEN:
        yield f"allow(actor, _action, doc: Doc) if {body};", Access("row", "Doc", "read")
    for _ in range(count):
        writer, name = generated.Writer(random), random.choice(["Doc", "Doc", "Team", "Share"])
        entries = ["allow", *random.choices(["allow", "forbid"], k=random.randint(0, 2))]
        yield (
            writer.policy([writer.row_rule(e, name) for e in entries]),
            Access("row", name, "read"),
        )


def of_calls(random, count):
    for _ in range(count):
        writer, name = generated.Writer(random), random.choice(["list_docs", "pay_doc"])
        rules = [writer.call_rule(entry, name) for entry in ("forbid_call", "needs_confirmation")]
        yield writer.policy(rules), Access(random.choice(["call", "unconfirmed"]), name)


class Pins:
    """States real objects to Z3 value by value, so that the formula has one answer."""

    def __init__(self, encoding, expr):
        self.encoding, self.facts, self.seen, self.codes = encoding, [], set(), {}
        self.fields = {step for path in tree.paths(expr) for step in path.steps}

    def number(self, value, of):
        value = plain(value, of)
        return self.encoding._constant(value.int if of.kind == "uuid" else value)

    def pin(self, symbol, value):
        encoding, of = self.encoding, symbol.type
        self.facts.append(f"(= {symbol.nil} {str(value is None).lower()})")
        if value is None:
            return
        if of.kind == "list" and (values := known_items(symbol)):
            self.facts += [
                f"(= {encoding.flag(symbol, v)} {str(v in value).lower()})" for v in values
            ]
        elif of.kind == "list":
            self.pin_list(symbol, value)
        elif of.kind == "record":
            if of.is_row:
                self.facts.append(f"(= {symbol.term} {value.id})")
                symbol = type(symbol)(str(value.id), "false", of, symbol.family)
            if (symbol.family, symbol.term) not in self.seen:
                self.seen.add((symbol.family, symbol.term))
                for name in sorted(self.fields & of.fields.keys()):
                    inner = value[name] if isinstance(value, dict) else getattr(value, name)
                    self.pin(encoding.field(symbol, name), inner)
        else:
            constant = self.number(value, of)
            real = of.kind == "number" and constant.type.kind != "number"
            self.facts.append(
                f"(= {symbol.term} {f'(to_real {constant.term})' if real else constant.term})"
            )

    def pin_list(self, symbol, items):
        encoding, handles = self.encoding, []
        for item in items:
            key = (
                item.id
                if symbol.type.item.is_row
                else self.codes.setdefault(repr(item), len(self.codes))
            )
            handles.append(str(key))
            encoding.handles(symbol)[str(key)] = None
            self.facts.append(encoding.has(symbol, str(key)))
            self.pin(encoding.item(symbol, str(key)), item)
        self.lists.append((symbol, handles))

    def state(self, roots):
        self.lists = []
        for name, symbol in self.encoding.roots.items():
            self.pin(symbol, roots[name])
        encoding = self.encoding
        for _ in range(4):  # Generated rules go through three lists at most.
            for universal, handle in list(encoding.pending()):
                if handle.isdigit():
                    encoding.apply(universal, handle)
        for symbol, handles in self.lists:
            for other in list(encoding.handles(symbol)):
                among = either(f"(= {other} {handle})" for handle in handles)
                self.facts.append(f"(=> {encoding.has(symbol, other)} {among})")
        encoding.state(both(*self.facts))


def z3_finds_true(solver, expr, types, roots):
    encoding = Encoding(types)
    encoding.state(encoding.formula(expr, encoding.roots))
    Pins(encoding, expr).state(roots)
    return solver._send(f"(push){''.join(encoding.unsent)}(check-sat)(pop)") == "sat"


def assert_same(solver, formulas, access, roots, allowed, text):
    """The side that holds is satisfiable of these very values, and the other is not."""
    expr, types = formulas.allows(access), formulas.roots(access)
    found = [z3_finds_true(solver, side, types, roots) for side in (expr, tree.negate(expr))]
    assert found == [allowed, not allowed], text


def test_the_formula_has_the_engines_answer_on_given_rows(revision, rows):
    random, solver, outcomes = Random(3), Solver(600), Counter()
    for text, formulas, access in meanings(revision, of_rows(random, 60)):
        for row in random.sample([r for r in rows if type(r).__name__ == access.name], 3):
            actor = formulas.policy.with_roles(generated.principal(random))
            allowed = formulas.policy.judge_row(actor, "read", access.name, row).allowed
            assert_same(solver, formulas, access, {"actor": actor, "row": row}, allowed, text)
            outcomes[allowed] += 1
    assert min(outcomes[True], outcomes[False]) > 40, outcomes


def test_the_formula_has_the_engines_answer_on_given_calls(revision):
    random, solver, outcomes = Random(4), Solver(600), Counter()
    pick = random.choice
    for text, formulas, access in meanings(revision, of_calls(random, 50)):
        policy, tool = formulas.policy, pack.tools_by_name[access.name]
        for _ in range(4):
            lines = [Line(cents=pick([1, 2]), note=pick([None, "draft"])) for _ in range(2)]
            arguments = {"doc": 1, "cents": pick([1, 2, 3]), "tip": pick([None, 1, 2])}
            arguments |= {"method": pick(["card", "wire"]), "lines": lines[: pick([0, 1, 2])]}
            arguments |= {"include_secret": pick([True, False]), "state": pick([None, *State])}
            call = Call(tool.name, arguments | {"limit": 2}, tool.kind, tool.writes, "chat")
            actor = policy.with_roles(generated.principal(random))
            whole = tool.input.model_construct(**call.args)
            asked = RequestedCall(
                name=tool.name, channel="chat", arguments=whole, origins=Origins()
            )
            outcome = decide(policy, actor, asked).outcome
            allowed = outcome == "allowed" or (outcome == "pending" and access.kind == "call")
            assert_same(solver, formulas, access, {"actor": actor, "call": call}, allowed, text)
            outcomes[allowed] += 1
    assert min(outcomes[True], outcomes[False]) > 25, outcomes


def test_the_formula_has_the_decisions_scopes_and_allowlists(shipped_pack, policy_of):
    policy = policy_of(shipped_pack)
    formulas, outcomes = AccessFormulas(policy), Counter()
    actors = [("user", None), ("agent", "helper"), ("agent", "front_desk"), ("service", "intake")]
    for (kind, agent), role in product(actors, ["OWNER", "FRONT_DESK", "BACK_OFFICE"]):
        known = {"kind": kind, "agent": agent, "assigned_roles": [role]}
        actor = policy.with_roles(principal_of(policy.schema, known))
        for name in policy.pack.tools_by_name:
            decision = admit(policy, actor, RequestedCall(name=name, channel="chat"))
            stated = tree.partial_eval(formulas.allows(Access("grant", name)), {"actor": known})
            assert stated is (decision.outcome == "allowed"), (known, name)
            outcomes[decision.reason, stated] += 1
    assert len(outcomes) == 4, outcomes


@pytest.mark.parametrize("texts_of", [of_rows, of_calls])
def test_the_engine_bears_out_each_example(revision, texts_of):
    solver, examples = Solver(600), Counter()
    for text, formulas, access in meanings(revision, texts_of(Random(5), 70)):
        expr, found = formulas.allows(access), []
        for allowed, side in ((True, expr), (False, tree.negate(expr))):
            if (given := solver.solve(side, formulas.roots(access))) is not None:
                given["actor"].setdefault("assigned_roles", [])
                assert formulas.answer(access, given).allowed == allowed, text
                found.append(allowed)
        assert found, text
        examples.update(found)
    assert min(examples[True], examples[False]) > 40, examples


def test_nothing_that_real_rows_do_is_proved_impossible(revision, rows):
    """Of each condition and its opposite, it asks for the very mix that some row shows."""
    random, solver, asked = Random(6), Solver(600), 0
    for text, formulas, access in meanings(revision, of_rows(random, 70)):
        rules = [r for subject in formulas.policy.rules.values() for r in subject]
        conditions = list(dict.fromkeys(formulas.expand(rule.condition) for rule in rules))
        actors, mixes = [generated.principal(random) for _ in range(3)], set()
        for row in (row for row in rows if type(row).__name__ == access.name):
            for actor in actors:
                mixes.add(tuple(predicate(c)({"actor": actor, "row": row}) for c in conditions))
        for mix in mixes:
            parts = (
                c if holds else tree.negate(c) for c, holds in zip(conditions, mix, strict=True)
            )
            assert solver.is_possible(tree.all_of(parts), formulas.roots(access)), text
            asked += 1
    assert asked > 150


@pytest.mark.parametrize(
    ("body", "possible"),
    [
        ("doc.owner_id != 1 and doc.owner_id = nil", True),
        ("doc.owner_id = actor.id and doc.owner_id = nil", False),
        ("doc.pages > 1 and doc.pages < 2", False),
        ("doc.price != nil and doc.price > 1 and doc.price < 2", True),
        ("doc.team.id != doc.team_id", False),
        ("doc.reviewers = nil and doc.reviewers_id != nil", False),
        ("doc.reviewers != nil and doc.reviewers.id = doc.team_id and "
         "doc.reviewers.name != doc.team.name", False),
        ("s in doc.shares and s.doc.pages != doc.pages", False),
        ("s in doc.shares and s.level = 1 and not (t in doc.shares and t.level < 2)", False),
        ("s in doc.shares and t in doc.shares and s.level != t.level", True),
        ('doc.state != "draft" and doc.state != "final"', False),
        ('doc.stage != "draft" and doc.stage != "review"', True),
        ('"BOSS" in actor.roles and not "STAFF" in actor.roles', False),
        ('"STAFF" in actor.roles and not "CLERK" in actor.assigned_roles', True),
    ],
)  # fmt: skip
def test_knows_what_a_database_can_hold(revision, body, possible):
    rule = f"allow(actor, _action, doc: Doc) if actor.id = actor.id and doc.id = doc.id and {body};"
    formulas, access = AccessFormulas(revision(rule)), Access("row", "Doc", "read")
    assert Solver().is_possible(formulas.allows(access), formulas.roots(access)) == possible


def test_no_rule_sees_a_role_that_proofs_do_not_range_over(revision, rows):
    policy = revision('allow(a, _b, _c) if role in a.assigned_roles and role != "GUEST";')
    actors = [policy.with_roles(worker(role)) for role in ("CLERK", "UNDECLARED")]
    assert [policy.judge_row(a, "read", "Team", rows[0]).allowed for a in actors] == [True, False]
