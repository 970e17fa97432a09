import pytest

from doorward.gateway.review.lint import warnings

RULES = """\
allow(actor, _action, doc: Doc) if "STAFF" in actor.roles and doc.pages < 10;
forbid(_actor, _action, doc: Doc) if doc.secret;
needs_confirmation(_actor, call: Call) if call.writes;
"""
GRANTS = "g, BOSS, CLERK\ng, CLERK, STAFF\np, STAFF, list_docs\np, CLERK, pay_doc\n"


@pytest.fixture
def warned(revision):
    def warned(rules="", grants="", base=RULES):
        found = warnings(revision(base + rules, grants=GRANTS + grants))
        return [f"{w.file}:{w.line}: {w.message.removeprefix('warning: ')}" for w in found]

    return warned


@pytest.mark.parametrize(
    ("rule", "warning"),
    [
        ("", None),
        ('allow(_a, "read", d: Doc) if d.pages > 3 and d.pages < 4;', "never matches"),
        (
            'allow(a, "read", _d: Doc) if "BOSS" in a.roles and not "CLERK" in a.roles;',
            "never matches",
        ),
        ('forbid_call(_a, c: Call) if c.channel = "api" and c.channel = "mcp";', "never matches"),
        ('allow(_a, "read", d: Doc) if d.secret and d.pages = 20;', "never allows anything"),
        (
            'allow(a, "read", d: Doc) if "BOSS" in a.roles and d.pages < 5;',
            "adds nothing to policies.polar:1",
        ),
        ('allow(a, "read", d: Doc) if "BOSS" in a.roles and d.pages < 11;', None),
        (
            'forbid(_a, "read", d: Doc) if d.secret and d.pages = 1;',
            "adds nothing to policies.polar:2",
        ),
        ('forbid(_a, "read", t: Team) if t.name = "a defence in depth";', None),
        (
            "needs_confirmation(_actor, call: Call) if call.writes;",
            "adds nothing to policies.polar:3",
        ),
    ],
)
def test_rules(warned, rule, warning):
    found = warned(rule)
    assert [warning in w and w.startswith("policies.polar:4:") for w in found] == [True] * bool(
        warning
    )


def test_a_rule_that_two_others_cover_together(warned):
    rules = (
        f'allow(_a, "read", s: Share) if s.level {test};\n'
        for test in ("< 3", "> 2", "= 9 or s.level = 1")
    )
    assert warned("".join(rules)) == [
        "policies.polar:6: this rule is redundant: "
        "it adds nothing to policies.polar:4 and policies.polar:5"
    ]


@pytest.mark.parametrize(
    ("grant", "warning"),
    [
        ("p, BOSS, pay_doc", "this grant is redundant: it adds nothing to policies/grants.csv:4"),
        ("p, CLERK, pay_doc", "this grant is redundant: it adds nothing to policies/grants.csv:4"),
        ("p, GUEST, pay_doc", "pay_doc is granted to GUEST, who can never pay a row of Doc"),
        ("p, GUEST, whoami", None),
    ],
)
def test_grants(warned, grant, warning):
    assert warned(grants=grant) == [f"policies/grants.csv:5: {warning}"] * bool(warning)


def test_a_group_needs_only_one_role_that_reaches_rows(warned):
    assert warned('forbid(a, "read", _d: Doc) if "BOSS" in a.roles;') == []
    assert warned('forbid(a, "read", _d: Doc) if "CLERK" in a.roles;') == [
        "policies/grants.csv:3: list_docs is granted to BOSS, CLERK, "
        "who can never read a row of Doc"
    ]


def test_a_write_with_no_confirmation(warned):
    (found,) = warned(base=RULES.replace("call.writes", 'call.writes and call.channel != "mcp"'))
    assert found.startswith("policies/grants.csv:4: pay_doc writes with no confirmation when")
    assert found.endswith('call.channel = "mcp"')


def test_a_time_out_is_said(revision):
    assert "some warnings may be missing" in warnings(revision(), seconds=0)[0].message
