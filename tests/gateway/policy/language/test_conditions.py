"""Text, addresses and arithmetic mean what the manual says, in every back end."""

from datetime import date
from decimal import Decimal
from uuid import UUID

import pytest
from sqlalchemy import select
from sqlalchemy.ext.asyncio import AsyncSession

from doorward.gateway.infra.storage.database import Database
from doorward.gateway.policy.decision import decide_row
from doorward.gateway.policy.language import tree
from doorward.gateway.policy.language.to_text import phrase
from doorward.gateway.policy.proofs.solver import Solver
from tests.gateway.policy.office import Base, Doc, State, Team, pack, worker

DEVICE = UUID(int=0xABC)
ACTOR = {"id": 7, "name": "ann", "device": DEVICE}

# Each condition has the titles of which it holds, those of which it does not, and the ambiguous.
TEXTS = {
    'doc.title.startswith("a_%")': (["a_%", "a_%b"], ["ab%", "a_b", "A_%", "a_", ""], []),
    'doc.title.endswith("É中")': (["É中", "%É中"], ["é中", "E中", "中", "É中\n"], []),
    "doc.title.endswith(actor.name)": (["ann", "to ann"], ["nn", "Ann"], []),
    'mail_domain(doc.title, "Acme.com")': (
        ["bob@acme.com", "o'Neil+x_y@ACME.COM", "josé@acme.com"],
        ["bob@evilacme.com", "bob@acme.com.evil.io", "bob@mail.acme.com", "bob@acmeXcom"],
        ["a@evil.io,b@acme.com", "a@evil.io b@acme.com", "a@evil.io@acme.com", "bob", "",
         "Bob <b@acme.com>", '"a@evil.io"@acme.com', "a%evil.io@acme.com", "b@acme.com\n",
         "b@acme.com.", "b@\u0430cme.com", "a\uff20evil.io\uff0cb@acme.com"],
    ),
    'url_host(doc.title, "docs.acme.com")': (
        ["https://docs.acme.com", "HTTP://Docs.Acme.com:8443/@é/%20?to=a@b.io#c"],
        ["https://docs.acme.com.evil.io", "https://evil.io/docs.acme.com", "http://10.0.0.1/"],
        ["https://docs.acme.com@evil.io", "https://evil.io\\@docs.acme.com", "docs.acme.com",
         "https://docs.acme.com\\.evil.io", "https://docs.acme.com/ https://evil.io",
         "https://docs.acme.com#@evil.io", "https://docs%2eacme.com", "https://docs.acme.com./",
         "javascript://docs.acme.com/", "http://0x7f.1/", "http://2130706433/", "http://[::1]/"],
    ),
    'path_under(doc.title, "/no_es", actor.id)': (
        ["/no_es/7", "/no_es/7/", "/no_es/7/é 100%.txt", "/no_es/7/a..b/.hidden"],
        ["/no_es", "/no_es/70/a", "/notes/7/a", "/NO_ES/7/a", "/"],
        ["/no_es/7/../8", "/no_es/7/..", "/no_es/./7", "/no_es//7", "no_es/7", "/no_es/7/a\\b",
         "/no_es/7/%2e%2e/8", "/no_es/7/..;/8", "/no_es/7/.. /8", "/no_es/7/a\nb", "",
         "/no_es/7/..?a", "/no_es/7/..#"],
    ),
    'actor.device != nil and path_under(doc.title, "/", actor.device)': (
        [f"/{DEVICE}/a"], [f"/{DEVICE.hex}/a"], ["a"]
    ),
    'path_under(actor.email, "/n", doc.title)': (["a"], ["b", ".."], ["a/b", ""]),
}  # fmt: skip
TITLES = list(dict.fromkeys(t for groups in TEXTS.values() for group in groups for t in group))


@pytest.fixture(scope="module")
async def session(new_database):
    """On the gateway's own connection, which gives SQLite its exact arithmetic."""
    engine = Database(await new_database()).engine
    async with engine.begin() as connection:
        await connection.run_sync(Base.metadata.create_all)
    team = Team(id=1, org_id=1, name="a")
    common = {"org_id": 1, "secret": False, "state": State.DRAFT, "team": team}
    common |= {"pages": 2**31 - 1, "price": Decimal("0.1"), "opened": date(2030, 1, 2)}
    async with AsyncSession(engine) as session:
        session.add_all(Doc(id=key, title=t, **common) for key, t in enumerate([None, *TITLES]))
        await session.commit()
        yield session
    await engine.dispose()


async def readable(session, policy):
    """The titles that SQL lists. The predicate and partial evaluation must agree on each row."""
    actor = policy.with_roles(worker(email="/n/a/b", **ACTOR))
    source = pack.rows[0].table.alias()
    allowed = policy.row_filter(actor, "read", pack.rows[0], source)
    query = select(source.c.heading).where(allowed)
    listed = set(await session.scalars(query, policy.parameters(actor)))
    for row in await session.scalars(select(Doc)):
        known = {"title": row.title, "pages": row.pages, "price": 0.1, "opened": row.opened}
        partly = decide_row(policy, actor, "read", "Doc", known).outcome == "allowed"
        assert partly == policy.judge_row(actor, "read", "Doc", row).allowed, row.title
        assert partly == (row.title in listed), row.title
    return listed


def rule(entry, condition):
    body = f"actor.id = 7 and doc.title != nil and {condition}"
    return f'{entry}(actor, "read", doc: Doc) if {body};'


@pytest.mark.parametrize("condition", TEXTS)
async def test_an_ambiguous_text_is_denied_whichever_way_a_rule_reads_it(session, load, condition):
    inside, outside, ambiguous = map(set, TEXTS[condition])
    guard, _, test = condition.rpartition(" and ")
    negated = f"{guard or 'true'} and not {test}"
    everything = 'allow(_actor, "read", doc: Doc) if doc.title != nil;'
    for rules, expected in (
        (rule("allow", condition), inside),
        (rule("allow", negated), outside),
        (everything + rule("forbid", condition), outside),
        (everything + rule("forbid", negated), inside),
    ):
        listed = await readable(session, load(rules))
        assert listed & (inside | outside | ambiguous) == expected, rules


@pytest.mark.parametrize("condition", TEXTS)
def test_z3_reads_each_text_as_the_manual_says(load, condition):
    inside, outside, ambiguous = TEXTS[condition]
    solver = Solver(600)
    for entry, expected in (("allow", inside), ("forbid", inside + ambiguous)):
        policy = load(rule(entry, condition))
        (lowered,) = policy.rules[entry, "Doc", "read"]
        holds = tree.partial_eval(lowered.condition, {"actor": {**ACTOR, "email": "/n/a/b"}})
        roots = {"row": policy.schema.rows["Doc"]}
        title = tree.Path("row", (), (roots["row"],)).then("title")
        others = [text for text in inside + outside + ambiguous if text not in expected]
        for side, texts in ((holds, others), (tree.negate(holds), expected)):
            assert solver.solve(tree.all_of([side, tree.one_of(title, texts)]), roots) is None


@pytest.mark.parametrize(
    ("condition", "holds"),
    [
        ("doc.price + 0.2 = 0.3", True),
        ("doc.price * 3 > 0.3", False),
        ("doc.price < 0.10000000000000000001", True),
        ("doc.pages + doc.pages > doc.pages", True),
        (f"doc.pages * {2**62} + 1 > doc.pages * {2**62}", True),
        ("10 - doc.price * 2 - actor.id = 2.8", True),
        ("actor.id * 2 in [13, 14]", True),
        ('doc.opened > "2030-01-01" and not doc.opened in ["2030-01-03"]', True),
    ],
)
async def test_numbers_are_exact_and_never_overflow(session, load, condition, holds):
    case = {"type": "Doc", "title": "a", "price": 0.1, "pages": 2**31 - 1, "opened": "2030-01-02"}
    outcome = "allowed, rule: allow" if holds else "denied"
    cases = "principals: {a: {id: 7, roles: []}}\n"  # oso is asked each case.
    cases += f"cases: [{{name: a, principal: a, action: read, row: {case}, expect: {outcome}}}]"
    policy = load(rule("allow", f"doc.price != nil and {condition}"), cases=cases)
    assert bool(await readable(session, policy)) is holds


@pytest.mark.parametrize(
    "condition",
    [
        'actor.name.startswith("é")',
        "2 * row.pages - row.id - 0.5 > actor.id",
        "-1 * row.pages + 3 = 0",
        'path_under(actor.name, "/notes", actor.id)',
    ],
)
def test_a_condition_is_shown_as_it_was_written(load, condition):
    policy = load(f'allow(actor, "read", row: Doc) if _r = row and _a = actor and {condition};')
    (lowered,) = policy.rules["allow", "Doc", "read"]
    assert phrase(lowered.condition) == condition
