"""A seeded sample of what `make mutants` runs."""

from random import Random

import pytest

from doorward.gateway.policy.files.folder import POLAR, Texts
from doorward.gateway.policy.language import oso_reference, parser, syntax
from doorward.gateway.policy.vetting import vet
from doorward.gateway.review.diff.compare import diff
from tests.mutants import Bench
from tests.mutants.operators import written

OPERATORS = "swap and/or", "drop a condition", "change a role", "add a grant", "remove a forbid"
pytestmark = pytest.mark.skipif(not oso_reference.is_installed(), reason="oso has no build here")


@pytest.fixture(scope="module")
def bench(shipped_pack):
    return Bench(shipped_pack)


@pytest.mark.repeats(operator="swap and/or")  # oso takes ten times as long to judge this one.
@pytest.mark.parametrize("operator", OPERATORS)
def test_diff_is_right_and_a_widening_is_caught(bench, operator):
    mutants = [mutant for mutant in bench.mutants if mutant.operator == operator]
    Random(0).shuffle(mutants)
    for trial in filter(None, map(bench.run, mutants)):
        assert trial.fault is None, trial.mutant
        if "widens" in trial.judged:
            return
    pytest.fail("no mutant widens access")


def test_rewriting_a_rule_is_not_what_gets_a_mutant_caught(bench):
    text = bench.texts[POLAR]
    for clause in reversed(parser.parse(syntax.Source(POLAR, text))[0]):
        text = text[: clause.at] + written(clause) + text[text.index(";", clause.at) + 1 :]
    assert diff(bench.policy, vet(Texts(bench.texts | {POLAR: text}), bench.pack)) == []


def test_the_judge_reads_a_total(bench):
    capped = [one for one in bench.mutants if "call.totals" in one.old and one.new == ""]
    trial = bench.run(capped[0])
    assert (trial.judged, trial.fault) == ({"widens"}, None)
