from doorward.gateway.review.diff.compare import diff
from tests.gateway.review.diff.test_diff import DETECTS, said, ssn


def test_a_dropped_detector_is_a_widening(revision):
    with_email = revision(fields=(DETECTS, "detect: [ssn, itin, email]"))
    assert said(diff(with_email, revision())) == [
        "widens fields: a detected email is no longer protected"
    ]


def test_a_changed_pattern_is_a_loss_of_the_old_one(revision):
    old = revision(fields=ssn("patterns: ['A[0-9]{6,7}']"))
    new = revision(fields=ssn("patterns: ['A[0-9]{7}']"))
    assert said(diff(old, new)) == [
        "widens fields: a detected match of 'A[0-9]{6,7}' is no longer protected",
        "tightens fields: a detected match of 'A[0-9]{7}' is now protected",
    ]


def test_naming_secrets_in_a_class_that_is_revealed_is_a_widening(revision):
    named = revision(fields=(DETECTS, "detect: [ssn, itin, secret]"))
    assert "widens fields: BOSS gains sight of a detected secret" in said(diff(revision(), named))
