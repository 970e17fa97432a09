"""A memo saves a second scan of clean text, and changes no answer."""

from dataclasses import replace

import pytest

from doorward.gateway.gate.caller import Caller
from doorward.gateway.gate.masking import walker
from doorward.gateway.gate.masking.placeholders import Placeholders
from doorward.gateway.gate.masking.values import Masker
from doorward.gateway.gate.memo import Memo
from doorward.gateway.policy.files.fields import Fields
from doorward.tools import Principal
from tests.support.office import pack

SSN = {"names": ["ssn"], "detect": ["ssn"], "mask": "***-**-{last4}"}
FIELDS = Fields(classes={"ssn": SSN})


def test_clean_text_is_scanned_once_for_each_principal(monkeypatch):
    scanned = []
    monkeypatch.setattr(walker, "protected_parts", lambda text, *_: scanned.append(text))
    answers = {}
    for owner in ("ann", "ann", "ben", "ann"):
        assert Masker(FIELDS, memo=Memo(answers, owner)).text("Room 12") == "Room 12"
    assert scanned == ["Room 12", "Room 12"]


@pytest.mark.parametrize("show", [lambda secret: secret.mask, lambda secret: secret.value])
def test_text_with_a_protected_value_is_never_taken_for_clean(show):
    memo = Memo({}, "ann")
    text = "Her SSN is 274-83-1950."
    Masker(FIELDS, show=show, memo=memo).text(text)
    for _ in range(2):
        placeholders = Placeholders(FIELDS, memo)
        assert "1950" not in placeholders.conceal(text, typed=True)
        assert list(placeholders.typed) == ["274-83-1950"]


def test_a_memo_serves_one_principal_and_one_revision(policy_of):
    policy = policy_of(pack)
    ann = Principal(id=1, org_id=1, name="Ann", email="ann@example.com", assigned_roles=frozenset())
    Caller(ann, policy, "chat", None).memo.put("question", "text", ("answer",))

    def recalled(principal, revision):
        return Caller(principal, revision, "chat", None).memo.get("question", "text")

    assert recalled(ann, policy) == ("answer",)
    assert recalled(replace(ann, id=2), policy) is None
    assert recalled(replace(ann, org_id=2), policy) is None
    assert recalled(ann, replace(policy, fields=FIELDS)) is None


@pytest.mark.parametrize("text", ["Order 274831950", "It ends ***-**-1950", "See DW-BCDFGHJK"])
def test_text_that_only_a_model_may_not_read_is_concealed_every_time(text):
    memo = Memo({}, "ann")
    for _ in range(2):
        assert text[-4:] not in Placeholders(FIELDS, memo).conceal(text)
