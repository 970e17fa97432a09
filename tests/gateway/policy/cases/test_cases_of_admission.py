"""A call case is asked of the gate's own decision, with its scopes, aliases, tiers and pages."""

import pytest
import yaml

from doorward.gateway.policy.cases.reader import parse_cases
from doorward.gateway.policy.cases.runner import replay
from tests.support.agents import edit

PRINCIPALS = {
    "owner": {"id": 1, "org_id": 1, "roles": ["OWNER"]},
    "researcher": {
        "id": 1,
        "org_id": 1,
        "roles": ["OWNER"],
        "kind": "agent",
        "agent": "researcher",
    },
}
CHANGES = {
    "policies/grants.csv": lambda text: f"{text}\np, OWNER, recall\n",
    "policies/limits.yaml": edit("default_tier: full", "default_tier: basic"),
}
BUT = 'expected allowed by "p, ", but it is denied by '


@pytest.mark.parametrize(
    ("case", "failure"),
    [
        ({"call": {"tool": "recall"}}, BUT + "the tool's scope"),
        ({"call": {"tool": "query_knowledge"}}, None),
        ({"call": {"tool": "list_documents"}}, None),
        ({"call": {"tool": "list_documents"}, "tier": "full"}, None),
        ({"call": {"tool": "list_documents"}, "tier": "basic"}, BUT + "the tier"),
        (
            {"call": {"tool": "list_documents"}, "tier": "basik"},
            'no tier "basik"; did you mean "basic"?',
        ),
        ({"call": {"tool": "list_documents", "page": "documents"}}, None),
        ({"call": {"tool": "list_documents", "page": "leads"}}, BUT + "the page"),
        (
            {"call": {"tool": "list_documents", "page": "lead"}},
            'no page "lead"; did you mean "leads"?',
        ),
        (
            {"call": {"tool": "list_documents"}, "principal": "researcher"},
            BUT + "the allowlist in agents.yaml",
        ),
    ],
)
def test_a_case_that_expects_allowed_fails_where_the_gate_refuses(
    shipped_pack, policy_of, case, failure
):
    policy = policy_of(shipped_pack, CHANGES)
    case = {"name": "it", "principal": "owner", "expect": "allowed", "rule": "p, ", **case}
    text = yaml.safe_dump({"principals": PRINCIPALS, "cases": [case]})
    (parsed,) = parse_cases("it.yaml", text, policy.schema)
    assert replay(policy, parsed, None).failure == failure
