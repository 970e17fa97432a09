import pytest

from doorward.gateway.policy.problems import did_you_mean


@pytest.mark.parametrize("typo", ["gte_order_0500", "get_order_0500s"])
def test_a_typo_at_either_end_is_recognised_among_many_names(typo):
    names = [f"get_order_{number:04}" for number in range(1200)]
    assert did_you_mean(typo, names) == '; did you mean "get_order_0500"?'
