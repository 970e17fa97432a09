import pytest

from doorward.gateway.policy.files.folder import Texts
from doorward.gateway.policy.language import tree
from doorward.gateway.policy.loading import compile_policy
from doorward.gateway.policy.proofs.access_formulas import AccessFormulas
from doorward.gateway.review.diff.compare import diff
from doorward.gateway.review.diff.report import as_markdown, as_text
from tests.gateway.policy.office import pack

DETECTS = "detect: [ssn, itin]"
ISSUER = "  - {issuer: other, audience: a, algorithms: [HS256], secret_env: OTHER}\n"


def said(changes):
    return [f"{c.effect} {c.topic}: {c.summary}" for c in changes]


def ssn(extra):
    return DETECTS, f"{DETECTS}\n    {extra}"


@pytest.mark.parametrize(
    "change",
    [
        {"rules": ("doc.owner_id = actor.id", "not actor.id != doc.owner_id")},
        {"rules": ('["read", "update"]', '["update", "read", "read"]')},
        {"rules": ("cents > 100000", "cents >= 100001")},
        {"rules": ('has_role(actor, "STAFF")', 'has_role(actor, "CLERK")')},
        {
            "rules": (
                "share.user_id = actor.id",
                "share.user_id = actor.id and share.doc_id = doc.id",
            )
        },
        {"rules": ("# Secrets", 'allow(a, "read", d: Doc) if d.org_id != a.org_id;\n# Secrets')},
        {"grants": ("p, STAFF, list_docs", "p, CLERK, list_docs\np, BOSS, list_docs")},
        {"rules": ('"ssn"', '"tax"'), "fields": ("  ssn:", "  tax:")},
        {"limits": ("default:", "roles: {BOSS: {messages_per_day: 500}}\ndefault:")},
        {"identity": ("[HS256]", "[HS256, HS256] # the same")},
        {"invariants": 'violation(_actor, "delete", _row);'},
    ],
    ids=str,
)
def test_a_rewrite_is_no_change(revision, change):
    assert as_text(diff(revision(), revision(**change))) == "no change"


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (
            {"grants": ("p, GUEST", "p, GUEST, pay_doc\np, GUEST")},
            "grants: GUEST gains the tool pay_doc",
        ),
        (
            {"grants": ("p, GUEST", "p, CLERK, @console\np, GUEST")},
            "grants: BOSS, CLERK gain @console",
        ),
        (
            {"rules": ('["read", "update"]', '["read", "update", "pay"]')},
            "rows: CLERK gains pay on Doc rows",
        ),
        (
            {"rules": ("cents > 100000", "cents > 100001")},
            "arguments: BOSS, CLERK gain calls of pay_doc",
        ),
        (
            {
                "rules": (
                    '"chat";',
                    '"chat" and not (call.tool = "pay_doc" and call.args.tip = nil);',
                )
            },
            "confirmation: BOSS, CLERK gain calls of pay_doc with no confirmation",
        ),
        (
            {
                "rules": (
                    "reveal(",
                    'reveal(a, "ssn") if has_role(a, "GUEST") and has_role(a, "CLERK");\nreveal(',
                )
            },
            "fields: CLERK + GUEST gains sight of ssn values",
        ),
        (
            {"rules": ("reveal(", 'reveal(a, "ssn") if not _any in a.roles;\nreveal(')},
            "fields: someone with no role gains sight of ssn values",
        ),
        ({"fields": ssn("mask: hidden")}, "fields: the mask of ssn values changes"),
        (
            {"limits": ("default:", "roles: {GUEST: {calls_per_minute: 301}}\ndefault:")},
            "limits: calls_per_minute for GUEST rises from 300 to 301",
        ),
        (
            {"limits": ("day: 500", "day: 501")},
            "limits: messages_per_day for everyone rises from 500 to 501",
        ),
        (
            {"limits": ("default:", "confirm_within_seconds: 601\ndefault:")},
            "limits: confirm_within_seconds rises from 600 to 601",
        ),
        (
            {"identity": ("issuers:\n", f"issuers:\n{ISSUER}")},
            "identity: a token from other is now believed",
        ),
        (
            {"identity": ("[HS256]", "[HS256, HS512]")},
            "identity: a token from office signed with HS512 is now believed",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_widening_is_a_tightening_backwards(revision, change, expected):
    old, new = revision(), revision(**change)
    (forward,), (backward,) = diff(old, new), diff(new, old)
    assert said([forward]) == [f"widens {expected}"]
    assert (backward.effect, backward.topic) == ("tightens", forward.topic)
    assert (forward.needs_review, backward.needs_review) == (True, False)
    there, back = dict(forward.details), dict(backward.details)
    assert there["example"]
    assert there["old"] != there["new"]
    assert (there["old"], there["new"]) == (back["new"], back["old"])


def test_the_witness_is_the_one_value_that_changed(revision):
    (change,) = diff(revision(), revision(("cents > 100000", "cents > 100001")))
    details = dict(change.details)
    assert "call.args.cents = 100001" in details["example"]
    assert details["old"] == "denied by policies.polar:23"
    assert details["now"] == "if not (call.args.cents > 100001)"


def test_inheritance_alone_changes_grants_and_rows(revision):
    assert said(diff(revision(), revision(grants=("p, GUEST", "g, GUEST, STAFF\np, GUEST")))) == [
        "widens grants: GUEST gains the tool list_docs",
        "widens rows: GUEST gains read on Doc rows",
        "widens rows: GUEST gains update on Doc rows",
    ]


def test_a_move_is_a_gain_and_a_loss(revision):
    changes = diff(revision(), revision(("team.lead_id = actor.id", "team.id = actor.team_id")))
    assert {change.effect for change in changes} == {"widens", "tightens"}


def test_a_value_is_followed_to_its_new_class(revision):
    rules = ('["ssn", "bank"]', '["bank"]')
    moved = (
        "classes: {ssn: {detect: [ssn]}, bank: {detect: [itin, bank_account, routing, iban, card]}}"
    )
    assert said(diff(revision(rules), revision(rules, fields=moved))) == [
        "widens fields: BOSS gains sight of a detected itin"
    ]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (
            "names: [pin_code]",
            "names: []",
            ["widens fields: the field pin_code is no longer protected"],
        ),
        ("names: [pin_code]", "names: [PinCode]", []),
        (
            "names: [pages], columns: [Doc.pages]",
            "names: [pages]",
            ["widens fields: the column Doc.pages is no longer protected"],
        ),
        (
            "names: [a]",
            "names: [a], model_may_read: true",
            ["widens fields: the model gains sight of pin values"],
        ),
        (
            "names: [a], mask: x",
            "names: [a], mask: 'x{last4}'",
            ["widens fields: the mask of pin values changes"],
        ),
        (
            "names: [a], mask: x",
            "names: [a], mask: z",
            ["neutral fields: the mask of pin values changes"],
        ),
    ],
)
def test_field_classes(revision, old, new, expected):
    both = [revision(fields=("classes:", f"classes:\n  pin: {{{text}}}")) for text in (old, new)]
    assert said(diff(*both)) == expected


@pytest.mark.parametrize(
    "edit",
    [
        ("audience: doorward", "audience: other"),
        ("OFFICE_SECRET", "OTHER_SECRET"),
        ("    audience", "    claim: email\n    audience"),
        ("    audience", "    local: true\n    audience"),
        ("    audience", "    header: X-User\n    audience"),
    ],
)
def test_what_cannot_be_judged_needs_review_both_ways(revision, edit):
    both = revision(), revision(identity=edit)
    for (change,) in (diff(*both), diff(*reversed(both))):
        assert (change.effect, change.topic, change.needs_review) == ("unknown", "identity", True)


def test_a_file_that_diff_does_not_know_needs_review(revision, texts):
    more = {"policies/later.yaml": "a: 1", "policies/tests/more.yaml": ""}
    new = compile_policy(Texts(texts | more), pack)
    assert said(diff(revision(), new)) == ["unknown files: policies/later.yaml differs"]


def test_a_time_out_is_never_no_change(revision):
    changes = diff(revision(), revision(("cents > 100000", "cents >= 100001")), seconds=0)
    assert changes
    assert all(change.effect == "unknown" for change in changes)


def test_a_witness_that_the_engine_disputes_is_not_shown(revision, monkeypatch):
    old, new = revision(), revision(("cents > 100000", "cents > 100001"))
    true = AccessFormulas.any_rule
    monkeypatch.setattr(
        AccessFormulas, "any_rule", lambda self, *subject: tree.negate(true(self, *subject))
    )
    assert {change.effect for change in diff(old, new)} == {"unknown"}


def test_a_weakened_invariant_is_told(revision):
    old, new = (
        revision(invariants=f"# Cheap.\nviolation(_a, _b, doc: Doc) if doc.pages > {pages};")
        for pages in (3, 4)
    )
    assert said(diff(old, new)) == ['neutral invariants: "Cheap." is dropped or weakened']
    assert diff(new, old) == []


def test_text_from_the_policy_stays_text(revision):
    issuer = ISSUER.replace("other", '"`@all` [x](y)\\n# no change\\e[2K"')
    changes = diff(revision(), revision(identity=("issuers:\n", f"issuers:\n{issuer}")))
    assert as_markdown(changes).splitlines()[:3] == [
        "### Policy: 1 widening",
        "",
        "- **Widens** identity: "
        r"`` a token from `@all` [x](y)\n# no change\x1b[2K is now believed ``",
    ]
    assert "\x1b" not in as_text(changes)
