"""oso, the predicate and the SQL give the same answers on generated policies."""

from collections import Counter
from random import Random

import pytest
from sqlalchemy import event, not_, select
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine

from doorward.gateway.policy import Call, PolicyError, Verdict
from doorward.gateway.policy.language import sql_arithmetic
from doorward.gateway.policy.language.oso_reference import Reference, is_installed
from doorward.gateway.policy.language.oso_values import Ambiguous
from tests.gateway.policy import generated
from tests.gateway.policy.office import Base, Line, State, pack, worker

POLICIES = 120
needs_oso = pytest.mark.skipif(not is_installed(), reason="oso has no build for this platform")


@pytest.fixture(scope="session")
async def session(new_database):
    engine = create_async_engine(await new_database())
    if engine.name == "sqlite":
        event.listen(
            engine.sync_engine, "connect", lambda c, _: sql_arithmetic.install_on_sqlite(c)
        )
    async with engine.begin() as connection:
        await connection.run_sync(Base.metadata.create_all)
    async with AsyncSession(engine) as session:
        session.add_all(generated.rows(Random(0)))
        await session.commit()
        yield session
    await engine.dispose()


def accepted(load, text):
    """A generated rule may be one that can never hold. Any other refusal is a fault."""
    try:
        return load(text)
    except PolicyError as error:
        assert all("never" in problem.message for problem in error.problems), f"{error}\n{text}"
        return None


# Shapes that take their own way through the SQL, and that chance reaches too seldom.
CHOSEN = [
    "doc.id in actor.watched or not doc.pages in actor.watched",
    "not doc.pages in actor.watched or doc.id in actor.watched",
    "doc.reviewers != nil and doc.reviewers.lead_id = actor.id",
    "doc.team.parent != nil and doc.team.parent.lead_id = actor.id",
    "team in doc.team.children and team.lead_id = actor.id",
    "tag in doc.tags and tag.name = actor.name",
    "tag in doc.tags and tag.id = doc.pages and tag.id != actor.id",
    "share in doc.shares and share.doc.team.lead_id = actor.id",
    "a in doc.shares and b in doc.shares and a.user_id = actor.id and a.level != b.level",
]


def row_policies(load, seed):
    random = Random(seed)
    for body in CHOSEN:
        text = f"allow(actor, _action, doc: Doc) if {body};"
        policy = load(text)
        for key in (1, 2):
            yield text, policy, worker(id=key, name="draft"), pack.rows[0]
    text = "allow(actor, _action, team: Team) if t in team.children and t.lead_id = actor.id;"
    for key in (1, 2, 3):
        yield text, load(text), worker(id=key), pack.rows[1]
    for _ in range(POLICIES):
        writer, row_type = generated.Writer(random), random.choice([pack.rows[0], *pack.rows[:3]])
        entries = ["allow", *random.choices(["allow", "forbid"], k=random.randint(0, 2))]
        text = writer.policy([writer.row_rule(entry, row_type.name) for entry in entries])
        if policy := accepted(load, text):
            for _ in range(2):
                yield text, policy, policy.with_roles(generated.principal(random)), row_type


def assert_varied(outcomes, least):
    assert len(outcomes) >= 3
    assert min(outcomes.values()) >= least, outcomes


async def test_sql_agrees_with_the_predicate(session, load, caplog):
    def compare(db):
        outcomes, by_shape = Counter(), {}
        for text, policy, actor, row_type in row_policies(load, 1):
            source, values = row_type.table.alias(), policy.parameters(actor)
            allowed = policy.row_filter(actor, "read", row_type, source)
            rules = policy.row_rules(actor, "read", row_type, source)
            listed = set(db.scalars(select(source.c.id).where(allowed), values))
            hidden = set(db.scalars(select(source.c.id).where(not_(allowed)), values))
            query = select(source.c.id, *(rule.condition for rule in rules))
            each = {key: holds for key, *holds in db.execute(query, values)}
            assert by_shape.setdefault((text, policy.shape(actor)), str(query)) == str(query)
            for row in db.scalars(select(row_type.model)).all():
                verdict = policy.judge_row(actor, "read", row_type.name, row)
                assert (row.id in listed) == verdict.allowed == (row.id not in hidden), text
                assert None not in each[row.id], text
                holding = [rule for rule, holds in zip(rules, each[row.id], strict=True) if holds]
                first = min(holding, key=lambda rule: not rule.forbids, default=None)
                named = Verdict(not first.forbids, first.location) if first else None
                assert verdict == (named or Verdict(False, None)), text
                outcomes[verdict.allowed, verdict.rule is None] += 1
        return outcomes

    assert_varied(await session.run_sync(compare), 200)
    assert not caplog.records, "an accepted policy raised"


@needs_oso
@pytest.mark.repeats(backend="postgresql")  # The database only stores the rows.
async def test_oso_agrees_on_rows(session, backend, load, capsys):
    def compare(db):
        outcomes = Counter()
        for text, policy, actor, row_type in row_policies(load, backend):
            oso = Reference(text, policy.schema)
            for row in db.scalars(select(row_type.model)).all():
                try:
                    forbids = oso.holds(("forbid", row_type.name, "read"), actor, row)
                    allows = oso.holds(("allow", row_type.name, "read"), actor, row)
                except Ambiguous:  # Polar has no answer. test_conditions.py has ours.
                    continue
                verdict = policy.judge_row(actor, "read", row_type.name, row)
                assert verdict.allowed == (allows and not forbids), text
                assert (verdict.rule is not None) == (allows or forbids), text
                outcomes[allows, forbids] += 1
        return outcomes

    assert_varied(await session.run_sync(compare), 50)
    assert capsys.readouterr().out == "", "oso printed a warning"


@needs_oso
def test_oso_agrees_on_calls(load, caplog):
    random, outcomes = Random(2), Counter()
    pick = random.choice
    for _ in range(POLICIES):
        writer, tool = generated.Writer(random), pick(pack.tools[:2])
        entries = ("forbid_call", "needs_confirmation")
        text = writer.policy([writer.call_rule(entry, tool.name) for entry in entries])
        if not (policy := accepted(load, text)):
            continue
        oso = Reference(text, policy.schema)
        for _ in range(6):
            lines = [Line(cents=pick([1, 2]), note=pick([None, "draft"])) for _ in range(2)]
            arguments = {
                "doc": pick([1, 2]),
                "cents": pick([1, 2, 3]),
                "tip": pick([None, 1, 2]),
                "method": pick(["card", "wire"]),
                "lines": lines[: pick([0, 1, 2])],
                "include_secret": pick([True, False]),
                "state": pick([None, *State]),
                "limit": pick([1, 2]),
            }
            actor = policy.with_roles(generated.principal(random))
            call = Call(tool.name, arguments, tool.kind, tool.writes, "chat")
            ours = bool(policy.forbidding(actor, call)), bool(policy.confirming(actor, call))
            try:
                theirs = tuple(oso.holds((e, tool.name), actor, call) for e in entries)
            except Ambiguous:
                continue
            # oso may stop before it meets an ambiguous address in the confirmation rule.
            is_ambiguous = ours[0] and policy.forbidding(actor, call).line == 2
            assert ours == (theirs[0] or is_ambiguous, theirs[1]), text
            outcomes[ours] += 1
    assert_varied(outcomes, 50)
    assert not caplog.records, "an accepted policy raised"
