import pytest
import yaml

from doorward.gateway.policy import engine
from doorward.gateway.policy.language import oso_reference
from doorward.gateway.policy.language.operators import OPERATORS

PRINCIPALS = {
    "boss": {"id": 1, "org_id": 1, "roles": ["BOSS"]},
    "clerk": {"id": 2, "org_id": 1, "roles": ["CLERK"]},
    "nameless": {"org_id": 1, "roles": ["CLERK"]},
    "guest": {"id": 3, "org_id": 1, "roles": ["GUEST"]},
}


def cases(principal="clerk", expect="allowed", principals=PRINCIPALS, **case):
    case = {"name": "it", "principal": principal, "expect": expect, **case}
    return yaml.safe_dump({"cases": [case], "principals": principals})


def reads(action="read", **fields):
    return {"action": action, "row": {"type": "Doc", **fields}}


def calls(tool, channel="chat", **args):
    return {"call": {"tool": tool, "args": args, "channel": channel}}


@pytest.mark.parametrize(
    "case",
    [
        cases(**reads(owner_id=2), rule="policies.polar:7"),
        cases(**reads(owner_id=2), rule="Staff read and change"),
        cases(**reads(owner_id=2), rule='doc: Doc) if has_role(actor, "STAFF")'),
        cases("boss", **reads(owner_id=1), rule="A boss does anything"),
        cases("boss", **reads(owner_id=1), rule="their own documents"),
        cases(**reads(owner_id=2, due="2030-01-01", state="final", price=1), rule="their own"),
        cases(**reads(**{"Doc.owner_id": 2}), rule="their own"),
        cases(expect="denied", **reads("delete")),
        cases("guest", "denied", **calls("list_docs", include_secret=True)),
        cases(**calls("pay_doc", "api", cents=1), rule="p, CLERK, pay_doc"),
        cases(**calls("list_docs"), rule="Staff look"),
        cases(expect="denied", reveal="ssn"),
    ],
)
def test_passes(load, case):
    without = load().revision
    assert load(cases=case).revision != without


@pytest.mark.parametrize(
    ("case", "problem"),
    [
        (
            cases(expect="denied", **reads(owner_id=2)),
            "2:1: it: expected denied by no rule, but it is allowed by policies.polar:7",
        ),
        (cases(**reads(owner_id=2)), "but it is allowed by policies.polar:7"),
        (cases(**reads(owner_id=2), rule="policies.polar:70"), "allowed by policies.polar:7"),
        (cases(**reads(owner_id=2), rule="A team's lead"), "allowed by policies.polar:7"),
        (cases(expect="denied", **reads("delete", org_id=2)), "denied by policies.polar:4"),
        (cases(expect="denied", **reads("delete"), rule="another org"), "denied by no rule"),
        (cases(**calls("pay_doc", cents=1), rule="pay_doc"), "pending by policies.polar:26"),
        (cases("boss", "denied", reveal="ssn"), "allowed by policies.polar:28"),
        # Each of these would pass if what it omits were taken for nil, zero or empty.
        (cases(expect="denied", **reads("update")), "polar:7 reads row.owner_id, which the case"),
        (cases(expect="denied", **reads(owner_id=9, shares=[])), "reads row.team.lead_id"),
        (cases("guest", "denied", **reads(team={"lead_id": 9})), "reads row.shares"),
        (cases("guest", "denied", **reads(team={"lead_id": 9}, shares=[{}])), "[i].user_id"),
        (cases("nameless", "denied", **reads("update", owner_id=9)), "reads actor.id"),
        (cases(expect="pending", **calls("pay_doc"), rule="waits"), "reads call.args.cents"),
        (cases("clrek", reveal="ssn"), 'no principal "clrek"; did you mean "clerk"?'),
        (cases(reveal="snn"), 'no field class "snn"'),
        (cases(**reads("raed")), 'no action "raed"'),
        (cases(**reads(type="Docs")), 'no row type "Docs"'),
        (cases(action="read", row={}), "row type"),
        (cases(**reads(ownr_id=2)), 'called "ownr_id"; did you mean "owner_id"?'),
        (cases(**reads(owner_id="2")), "expected integer"),
        (cases(**reads(owner_id=True)), "expected integer"),
        (cases(**reads(pages=None)), "pages is never null"),
        (cases(**reads(team=3)), "expected record"),
        (cases(**reads(shares={"level": 1})), "expected list"),
        (cases(**reads(due="soon")), "expected date"),
        (cases(**reads(state="DRAFT")), 'did you mean "draft"?'),
        (cases(**calls("list_doc")), 'no tool "list_doc"'),
        (cases(**calls("list_docs", secret=True)), 'called "secret"'),
        (cases(**calls("pay_doc", doc="the lease")), "expected integer"),
        (cases(**calls("whoami"), reveal="ssn"), "a case has one of"),
        (cases(expect="pending", reveal="ssn"), "only a call can be pending"),
        (cases(reveal="ssn", rule=" "), "cases.0.rule: "),
        (cases(reveal="ssn", rule="#"), "cases.0.rule: "),
        (cases(reveal="ssn", principals={"clerk": {"id": 1}}), "needs `roles`"),
        (cases(reveal="ssn", principals={"clerk": {"roles": ["STAFF"]}}), "no assigned role"),
    ],
    ids=lambda value: value[-30:],
)
def test_refuses_the_revision(problems, case, problem):
    (found,) = problems(cases=case)
    assert found.startswith("policies/tests/office.yaml:")
    assert problem in found


def test_an_allowed_row_must_settle_every_forbid(problems):
    rules = "allow(_a, _b, _c);\nforbid(_a, _b, doc: Doc) if doc.secret;"
    (found,) = problems(rules, cases=cases(**reads(), rule="allow"))
    assert "policies.polar:2 reads row.secret" in found


@pytest.mark.parametrize("name", ["more.yml", "MORE.YAML", "deep/more.yaml"])
def test_no_case_file_is_overlooked(problems, folder, name):
    (folder / "policies/tests/deep").mkdir()
    (folder / "policies/tests" / name).write_text(cases(reveal="ssn"))
    assert problems()[0].startswith(f"policies/tests/{name}:")


@pytest.mark.skipif(not oso_reference.is_installed(), reason="oso has no build for this platform")
def test_a_disagreement_with_oso_refuses_the_revision(load, problems, monkeypatch):
    rules = 'allow(_actor, "read", doc: Doc) if doc.pages < 3;'
    case = cases(**reads(pages=3), rule="pages")
    monkeypatch.setitem(OPERATORS, "<", OPERATORS["<="])
    (found,) = problems(rules, cases=case)
    assert found.endswith("it: oso disagrees: it finds that no allow rule holds")

    monkeypatch.setattr(oso_reference, "is_installed", lambda: False)
    assert load(rules, cases=case).cross_checked is False


def test_cases_run_through_the_engine_that_enforces(problems, monkeypatch):
    monkeypatch.setattr(engine, "predicate", lambda condition: lambda roots: False)
    (found,) = problems(cases=cases(**reads(owner_id=2), rule="their own"))
    assert found.endswith("the rules say allowed, but the engine says denied")
