"""A rule is lowered, and shown to oso, only for the tools that it can be about."""

import pytest

from doorward.gateway.policy.language import syntax


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ('c.tool = "a" and c.hour < 8', {"a"}),
        ('c.tool in ["a", "b"]', {"a", "b"}),
        ('(c.tool = "a" and c.writes) or c.tool == "b"', {"a", "b"}),
        ('c.tool = "a" or c.writes', None),
        ('not c.tool = "a"', None),
        ('c.tool != "a"', None),
        ('c.tool in ["a", actor.id]', None),
        ('c.args.tool = "a"', None),
        ('actor.tool = "a"', None),
    ],
)
def test_only_a_first_condition_that_names_tools_limits_a_rule(body, expected):
    (clause,), _ = syntax.parse(syntax.Source("", f"forbid_call(actor, c) if {body};"))
    assert syntax.only_tools(clause) == expected
