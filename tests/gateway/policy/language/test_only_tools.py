"""A rule is lowered only for the tools that it can be about."""

import pytest

from doorward.gateway.policy import PolicyError
from doorward.gateway.policy.language import parser, syntax
from tests.support.outside import helpdesk, load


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
    (clause,), _ = parser.parse(syntax.Source("", f"forbid_call(actor, c) if {body};"))
    assert syntax.only_tools(clause) == expected


def test_oso_notices_a_rule_that_the_compiler_wrongly_skips(tmp_path, monkeypatch):
    rules = 'forbid_call(_a, c: Call) if c.tool = "get_ticket" or c.writes;'
    cases = """
    principals: {ann: {roles: [AGENT]}}
    cases:
      - {name: close, principal: ann, call: {tool: close_ticket}, expect: allowed, rule: AGENT}
    """
    monkeypatch.setattr(syntax, "only_tools", lambda _: frozenset(["get_ticket"]))
    with pytest.raises(PolicyError, match="oso disagrees"):
        load(helpdesk(tmp_path, rules=rules, files={"policies/tests/close.yaml": cases}))
