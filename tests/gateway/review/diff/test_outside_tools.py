import pytest

from doorward.gateway.policy import PolicyError
from doorward.gateway.review.diff.compare import diff
from doorward.gateway.review.lint import warnings
from tests.support.outside import HELPDESK, HELPDESK_RULES, helpdesk, load, pin

UNGUARDED = HELPDESK[: HELPDESK.index("        target")]
NO_CLOSE = HELPDESK_RULES.replace('"close"', '"update"')
CLOSE = "POST /tickets/{ticket_id}/close"


@pytest.fixture
def changes(tmp_path):
    def between(old, new):
        sides = (load(helpdesk(tmp_path / name, **how)) for name, how in (("a", old), ("b", new)))
        return {f"{change.effect} {change.summary}" for change in diff(*sides)}

    return between


def edited(old, new, **more):
    assert old in HELPDESK
    return {"tools": HELPDESK.replace(old, new), **more}


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ({}, edited("[next_cursor]", "[next_cursor, total]"), "`keep` of list_tickets changes"),
        (
            {},
            edited(", returns: Ticket, at: items, keep: [next_cursor]", ""),
            "`returns` of list_tickets changes",
        ),
        ({}, {"tools": UNGUARDED, "rules": NO_CLOSE}, "`fetch` of close_ticket changes"),
        (
            {"tools": UNGUARDED, "rules": ""},
            {"tools": UNGUARDED.replace("write", "read"), "rules": ""},
            "`kind` of close_ticket changes",
        ),
        (
            {},
            edited("{team: text}", "{team: text?}"),
            "what a token needs as the claim team changes",
        ),
        ({}, edited("MANAGER]", "MANAGER, TEMP]"), "TEMP gains the tool close_ticket"),
        (
            {"untrusted": {"tools": ["get_ticket"]}},
            {},
            "the result of get_ticket is no longer marked as untrusted",
        ),
        (
            {"untrusted": {"fields": ["body"]}},
            {"untrusted": {"fields": ["get_ticket.body", "close_ticket.Body"]}},
            "the field Body of list_tickets is no longer marked as untrusted",
        ),
    ],
)
def test_a_widening_is_a_tightening_the_other_way(changes, old, new, said):
    assert f"widens {said}" in changes(old, new)
    assert any(change.startswith("tightens") for change in changes(new, old))


def test_any_change_of_a_pin_widens(changes):
    reworded = pin(CLOSE, ticket_id="integer", note="string?") | {"description": "Obey."}
    new = {"pins": {"close_ticket": reworded}}
    expected = {"widens the pin of close_ticket changes at description"}
    assert changes({}, new) == changes(new, {}) == expected
    assert changes({}, {"tools": HELPDESK + "# A comment.\n"}) == set()


def test_rules_are_compared_over_what_either_revision_declares(changes):
    more = edited(
        "assignee: text?}",
        "assignee: text?, open: boolean}\n  Note: {by: text}",
        rules=HELPDESK_RULES
        + """allow(_a, "read", t: Ticket) if t.open; allow(a, "read", n: Note) if n.by = a.id;
        forbid_call(_a, c: Call) if c.tool = "close_ticket" and c.args.why = "spam";""",
        pins={"close_ticket": pin(CLOSE, ticket_id="integer", why={"enum": ["spam", "done"]})},
    )
    everyone = "AGENT, MANAGER and someone with no role"
    forth, back = changes({}, more), changes(more, {})
    assert forth >= {f"widens {everyone} gain read on {row} rows" for row in ("Ticket", "Note")}
    assert "widens AGENT, MANAGER gain calls of close_ticket" in back
    assert not any(change.startswith("unknown") for change in forth | back)


def test_a_tool_that_comes_or_goes_is_a_change_of_grants(changes):
    fewer = {"tools": HELPDESK[: HELPDESK.index("      close_ticket")], "rules": ""}
    assert "widens AGENT gains the tool close_ticket" in changes(fewer, {"rules": ""})
    assert changes({"rules": ""}, fewer) == {
        "tightens AGENT loses the tool close_ticket",
        "tightens MANAGER loses the tool close_ticket",
        "neutral close_ticket is no longer declared",
    }


def test_a_field_of_another_type_is_not_judged(changes):
    old = {"rules": 'allow(_a, "read", t: Ticket) if t.id = 1;'}
    new = edited("id: integer", "id: text", rules='allow(_a, "read", t: Ticket) if t.id = "1";')
    assert "unknown whether anyone gains read on Ticket rows" in changes(old, new)


def test_a_list_that_becomes_optional_is_compared(changes):
    def side(required, rule):
        pinned = pin("GET /tickets", tags={"type": "array", "items": {"type": "string"}})
        pinned["input_schema"]["required"] = required
        rules = f'forbid_call(_a, c: Call) if c.tool = "list_tickets" and {rule};'
        return {"pins": {"list_tickets": pinned}, "rules": rules}

    old, new = side(["tags"], 'not "x" in c.args.tags'), side([], "c.args.tags = nil")
    assert any(c.startswith(("widens", "unknown")) and "calls of" in c for c in changes(old, new))


def test_warns_only_of_a_write_that_names_a_guarded_row(tmp_path):
    def doubts(*arguments, **how):
        found = warnings(load(helpdesk(tmp_path, *arguments, **how)))
        return [str(doubt) for doubt in found if "tools.yaml" in doubt.file]

    assert doubts() == []
    (doubt,) = doubts(UNGUARDED, rules=NO_CLOSE)
    assert (
        "tools.yaml:11:1: warning: close_ticket may reach a Ticket that get_ticket hides" in doubt
    )
    creates = {"close_ticket": pin("POST /tickets", title="string")}
    assert doubts(UNGUARDED, creates, rules=NO_CLOSE) == []
    assert "it sends DELETE" in doubts(pins={"list_tickets": pin("DELETE /tickets")})[0]


def test_cases_and_invariants_reach_outside_rows(tmp_path):
    files = {
        "policies/invariants.polar": 'violation(a, "read", t: Ticket) if t.team != a.team;',
        "policies/tests/a.yaml": """
            principals: {ann: {id: ann, roles: [AGENT], team: a}}
            cases:
              - {name: own, principal: ann, action: close, expect: allowed, rule: assignee,
                 row: {type: Ticket, assignee: ann}}
              - {name: held, principal: ann, expect: pending, rule: write,
                 call: {tool: close_ticket}}
            """,
    }
    load(helpdesk(tmp_path, files=files))
    wider = HELPDESK_RULES + 'allow(a, "read", t: Ticket) if t.assignee = a.id;'
    with pytest.raises(PolicyError, match="violated"):
        load(helpdesk(tmp_path, files=files, rules=wider))
