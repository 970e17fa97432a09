import subprocess
import sys

import pytest

from doorward.gateway.infra.settings import packaged_policy
from doorward.gateway.policy import PolicyError, vetting
from doorward.gateway.policy.files.folder import GRANTS, INVARIANTS, POLAR, Texts, read_folder
from doorward.gateway.policy.loading import compile_policy
from doorward.gateway.policy.proofs.prove import prove
from doorward.gateway.policy.vetting import vet
from doorward.gateway.server.reload.validate import vet_in_subprocess
from tests.gateway.policy.conftest import FOLDER
from tests.gateway.policy.office import pack

ONE_ORGANISATION = "violation(actor, _action, row: Row) if row.org_id != actor.org_id;"
NO_DELETES = '# Nobody deletes.\nviolation(_actor, "delete", _row);'
PACK = "tests.gateway.policy.office:pack"


@pytest.mark.parametrize(
    ("invariant", "counterexample"),
    [
        (ONE_ORGANISATION, None),
        (NO_DELETES, "BOSS gets delete on Doc rows, allowed by policies.polar:16"),
        ('violation(a, "update", d: Doc) if d.owner_id = nil and not "BOSS" in a.roles;', None),
        (
            'violation(a, "read", d: Doc) if d.owner_id = nil and not "BOSS" in a.roles;',
            "row.owner_id = nil",
        ),
        ('violation_call(_a, c: Call) if c.tool = "pay_doc" and c.args.cents > 100000;', None),
        (
            'violation_call(_a, c: Call) if c.tool = "pay_doc" and c.args.cents >= 100000;',
            "cents = 100000",
        ),
        ('violation_unconfirmed(_a, c: Call) if c.writes and c.channel = "chat";', None),
        (
            'violation_unconfirmed(_a, c: Call) if c.writes and c.channel = "mcp";',
            'channel = "mcp"',
        ),
        ('violation_reveal(a, "ssn") if not "BOSS" in a.assigned_roles;', None),
        ('violation_reveal(a, "ssn") if a.kind = "agent";', 'actor.kind = "agent"'),
        ('violation_feature(_a, "@console");', None),
    ],
)
def test_proves_or_gives_a_counterexample(revision, invariant, counterexample):
    (proof,) = prove(revision(invariants=invariant))
    assert proof.status == ("violated" if counterexample else "proved")
    assert (counterexample or "") in " ".join(proof.detail)


def test_a_time_out_is_unknown_and_refuses_the_revision(revision, texts, monkeypatch):
    (proof,) = prove(revision(invariants=ONE_ORGANISATION), seconds=0)
    assert proof.status == "unknown"
    monkeypatch.setattr(vetting, "prove", lambda policy: prove(policy, seconds=0))
    with pytest.raises(PolicyError, match=r"unknown: .* no answer within 0 s"):
        vet(Texts(texts | {INVARIANTS: ONE_ORGANISATION}), pack)


def test_a_group_that_runs_out_of_time_is_proved_member_by_member(revision, monkeypatch):
    monkeypatch.setattr("doorward.gateway.policy.proofs.prove._SCREENING_SHARE", 0)
    proofs = prove(revision(invariants=f"{ONE_ORGANISATION}\n{NO_DELETES}"))
    assert [proof.status for proof in proofs] == ["proved", "violated"]


def test_z3s_own_unknown_is_not_a_proof(revision, monkeypatch):
    import z3

    true = z3.Z3_eval_smtlib2_string
    monkeypatch.setattr(
        z3, "Z3_eval_smtlib2_string", lambda *a: true(*a).replace("unsat", "unknown")
    )
    assert [proof.status for proof in prove(revision(invariants=ONE_ORGANISATION))] == ["unknown"]


def test_an_invariant_that_nothing_could_violate_fails(revision):
    (proof,) = prove(
        revision(invariants="violation(_a, _b, d: Doc) if d.pages > 2 and d.pages < 1;")
    )
    assert proof.status == "vacuous"


@pytest.mark.parametrize(
    ("invariant", "problem"),
    [
        ('violation(a, _b, _c) if has_role(a, "BOSS");', 'no rule "has_role"'),
        ('violaton(_a, "delete", _c);', 'did you mean "violation"?'),
        ("violation(_a, _b);", "write it as violation(actor, action, row)"),
        ("violation(_a, _b, d: Doc) if d.ownr_id = 1;", 'did you mean "owner_id"?'),
        ("allow(_a, _b, _c);", 'nothing uses "allow"'),
        (NO_DELETES, 'violated: "Nobody deletes."'),
    ],
)
def test_refuses_the_revision(texts, invariant, problem):
    with pytest.raises(PolicyError) as refused:
        vet(Texts(texts | {INVARIANTS: invariant}), pack)
    assert problem in str(refused.value)
    assert {found.file for found in refused.value.problems} == {INVARIANTS}


def test_start_up_and_reload_prove_them(texts):
    with pytest.raises(PolicyError, match="Nobody deletes"):
        vet_in_subprocess(Texts(texts | {INVARIANTS: NO_DELETES}), PACK)


def test_z3_is_loaded_only_to_prove():
    script = f"""
import pathlib, sys
from doorward.gateway.policy import loading, vetting
from doorward.gateway.policy.files import folder
from tests.gateway.policy.office import pack
texts = folder.read_folder(pathlib.Path({str(FOLDER)!r}))
vetting.vet(texts, pack)
texts[folder.INVARIANTS] = {ONE_ORGANISATION!r}
loading.compile_policy(texts, pack)
assert "z3" not in sys.modules
vetting.vet(texts, pack)
assert "z3" in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("file", "old", "new", "violated"),
    [
        (POLAR, '"OWNER") and actor.kind', '"ADMIN") and actor.kind', "sees SSN or bank data"),
        (POLAR, "_action, row: Row) if", '"read", row: Row) if', "another organisation"),
        (
            POLAR,
            '"CUSTOMER") and meeting.customer_id',
            '"MEMBER") and meeting.customer_id',
            "own meetings",
        ),
        (POLAR, "call.writes = true", 'call.kind = "write"', "Every write is confirmed"),
        (POLAR, " or user_id = actor.on_behalf_of", "", "their own request"),
        (GRANTS, "g, VENDOR, MEMBER", "g, VENDOR, OWNER", "sees SSN or bank data"),
    ],
)
def test_the_shipped_promises_notice_a_breach(shipped_pack, file, old, new, violated):
    texts = read_folder(packaged_policy())
    assert old in texts[file]
    texts[file] = texts[file].replace(old, new)
    proofs = prove(compile_policy(texts, shipped_pack))
    assert [p.status for p in proofs if violated in p.invariant.name] == ["violated"]
