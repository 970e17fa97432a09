"""An operator is one entry in one table."""

import pytest
import sqlalchemy as sa

from doorward.gateway.policy import PolicyError
from doorward.gateway.policy.files.folder import POLAR, Texts, read_folder
from doorward.gateway.policy.language import parser, tree
from doorward.gateway.policy.language.operators import OPERATORS, Operator
from doorward.gateway.policy.language.to_text import phrase
from doorward.gateway.policy.loading import compile_policy
from doorward.gateway.policy.proofs.solver import Solver
from tests.gateway.policy.office import pack, worker

ONE_BELOW = Operator(
    kinds=("integer",),
    wrong_kind="is not whole",
    python=lambda left, right: left + 1 == right,
    sql=lambda left, right: left + 1 == right,
    smt="(= (+ {left} 1) {right})",
    text="{left} ~ {right}",
)


@pytest.fixture
def compile_rule(monkeypatch, folder):
    monkeypatch.setitem(OPERATORS, "~", ONE_BELOW)
    monkeypatch.setattr(parser, "_parser", parser._parser.__wrapped__)

    def compile_rule(body):
        rules = {POLAR: f'allow(_actor, "read", doc: Doc) if {body};'}
        return compile_policy(Texts(read_folder(folder) | rules), pack)

    return compile_rule


def test_a_new_entry_reaches_every_back_end(compile_rule):
    policy = compile_rule("doc.pages ~ 3")
    (rule,) = policy.rules["allow", "Doc", "read"]
    assert phrase(rule.condition) == "row.pages ~ 3"

    actor = policy.with_roles(worker("CLERK"))
    doc_type = pack.rows[0]
    rows = sa.union_all(*(sa.select(sa.literal(n).label("pages")) for n in (1, 2, 3))).subquery()
    query = sa.select(rows.c.pages).where(policy.row_filter(actor, "read", doc_type, rows))
    engine = sa.create_engine("sqlite://")
    with engine.connect() as db:
        assert db.scalars(query).all() == [2]
    engine.dispose()

    path = rule.condition.left
    roots = {"row": policy.schema.rows["Doc"]}
    for pages, holds in ((1, False), (2, True), (3, False)):
        assert policy.judge_row(actor, "read", "Doc", doc_type.model(pages=pages)).allowed is holds
        assert tree.partial_eval(rule.condition, {"row": {"pages": pages}}) is holds
        pinned = tree.all_of([rule.condition, tree.one_of(path, [pages])])
        assert Solver().is_possible(pinned, roots) is holds


def test_the_checker_refuses_an_operand_that_the_entry_does_not_take(compile_rule):
    with pytest.raises(PolicyError, match=r"row.secret \(boolean\) is not whole"):
        compile_rule("doc.secret ~ 3")
