import re
from random import Random

import pytest

from doorward.gateway.policy import PolicyError
from doorward.gateway.policy.language import oso_reference
from tests.gateway.policy.office import pack
from tests.support.policies import load_policy

ROW = 'allow(_actor: Principal, "read", _doc: Doc) if '
CALL = "forbid_call(_actor: Principal, call: Call) if "

# The place of each problem is marked with ^.
REFUSED = [
    (ROW + "_doc.^ownr_id = 1;", 'Doc has no field "ownr_id"; did you mean "owner_id"?'),
    (ROW + "not _doc.^secrte;", 'did you mean "secret"?'),
    (ROW + "_doc.^__class__ = 1;", 'no field "__class__"'),
    (ROW + "_doc.^extra = nil;", "a column type that rules cannot read"),
    (ROW + "s in _doc.^high_shares and s.level = 1;", 'no field "high_shares"'),
    (ROW + '_doc.state = ^"DRAFT";', 'no state "DRAFT"; did you mean "draft"?'),
    (ROW + '_doc.stage in ["draft", ^"final"];', 'no stage "final"; there are draft, review'),
    (ROW + '^"CLREK" in _actor.roles;', 'no role "CLREK"; did you mean "CLERK"?'),
    (ROW + '^"STAFF" in _actor.assigned_roles;', 'no assigned role "STAFF"'),
    (ROW + 'not is(_actor, ^"boss"); is(a, r) if r in a.roles;', 'did you mean "BOSS"?'),
    (ROW + '_actor.kind != ^"usr";', 'did you mean "user"?'),
    ('forbid(_actor, ^"raed", _row);', 'no action "raed"; did you mean "read"?'),
    ('forbid(_actor, action, _row) if action != ^"raed";', 'no action "raed"'),
    ('reveal(_actor, ^"snn");', 'no field class "snn"; did you mean "ssn"?'),
    ("allow(_actor, _action, _row: ^Docs);", 'no type "Docs"; did you mean "Doc"?'),
    ("forbid(_actor, _action, row: Row) if row.^pages = 1;", 'Team has no field "pages"'),
    (CALL + 'call.tool = ^"list_doc" and call.args.limit > 1;', 'did you mean "list_docs"?'),
    (CALL + "call.args.^limit > 1;", "name the tool first"),
    (CALL + 'call.tool in ["list_docs", "pay_doc"] and call.args.^cents > 1;', "no argument"),
    (CALL + 'call.tool != "pay_doc" or call.args.^cents > 1;', "no argument"),
    (CALL + 'call.tool = "pay_doc" and ^call.args.doc = "x";', "cannot be compared"),
    (CALL + 'call.tool = "pay_doc" and ^call.args.tip > 1;', "call.args.tip may be nil"),
    (CALL + 'call.tool = "pay_doc" and ^"x" in call.args.labels;', "may be nil"),
    (CALL + 'call.channel = ^"web";', "there are chat, api, mcp, snapshot"),
    (ROW + "^_doc.owner_id > 1;", 'put "row.owner_id != nil and" before this'),
    (ROW + "^_doc.owner_id > 1 and _doc.owner_id != nil;", "may be nil"),
    (ROW + "_doc.owner_id = nil or ^_doc.owner_id > 1;", "may be nil"),
    (ROW + "(_doc.owner_id != nil or _doc.secret) and ^_doc.owner_id > 1;", "may be nil"),
    (ROW + "_doc.owner_id != 3 and ^_doc.owner_id > 1;", "may be nil"),
    (ROW + "_doc.reviewers.^lead_id = 1;", "row.reviewers may be nil"),
    (ROW + "^_doc.signed;", "may be nil"),
    (ROW + "^_doc.owner_id = _actor.team_id;", "may both be nil"),
    (ROW + "^_doc.owner_id != _actor.team_id;", "may both be nil"),
    (ROW + "^_doc.owner_id in [1, _actor.team_id];", "may both be nil"),
    (
        ROW + "not (a in _doc.shares and a.user_id = nil) and "
        "b in _doc.team.children and ^b.lead_id > 1;",
        "may be nil",
    ),
    (ROW + "^_doc.pages > nil;", "nil can only be compared with = or !="),
    (ROW + "^_doc.secret == 1;", "row.secret (boolean) cannot be compared with 1 (integer)"),
    (ROW + '_doc.opened < ^"1/31/2030";', 'write a date as "2030-01-31"'),
    (ROW + '_doc.seen_at = ^"2030-01-01T09:00";', "write a datetime as"),
    (ROW + "^_doc.opened = _doc.seen_at;", "cannot be compared"),
    (ROW + '^_actor.name < "m";', "has no order"),
    (ROW + "^_doc.team = _doc.team;", "compare its id"),
    (ROW + '^_actor.roles = "BOSS";', 'use "in"'),
    (ROW + "^_doc.pages = [1];", 'a list can only come after "in"'),
    (ROW + '^"a" in _actor.name;', '"in" needs a list'),
    (ROW + "_doc.shares.^level = 1;", "go through the list"),
    (ROW + "^_doc.pages;", "is not a condition"),
    (ROW + "^x in _actor.watched and x > 1;", "whether a known value"),
    (ROW + "^x > 1 and x = _doc.pages;", '"x" has no value here'),
    (ROW + "(s in _doc.shares or _doc.secret) and ^s in _doc.shares;", "belongs to an earlier"),
    (ROW + "^BOSS in _actor.roles;", 'for text, write "BOSS"'),
    ("allow(^actor, _action, _row);", '"actor" appears only once'),
    ("^forbidd(_actor, _action, _row);", 'would never apply; did you mean "forbid"?'),
    ("^Forbid(_actor, _action, _row);", 'did you mean "forbid"?'),
    ("^forbid(_actor, _row);", "write it as forbid(actor, action, row)"),
    ("^forbid_call(_actor, _action, _call);", "write it as forbid_call(actor, call)"),
    ("forbid(_row: ^Doc, _action, _actor: Principal);", "the actor comes first"),
    ("^forbid_call(_actor, _call: Doc);", "never applies"),
    ("^" + CALL + 'call.tool = "whoami" and call.writes;', "can never hold"),
    (ROW + "_doc.secret or (false and ^_doc.nonsense);", "never reached"),
    (ROW + "h(_doc); h(_d: Doc); ^h(_t: Team);", "never applies"),
    (ROW + 'h("a") and not ^h("b"); h("a");', 'no "h" rule takes these arguments'),
    (ROW + "^owns(_doc);", 'no rule "owns"'),
    (ROW + "^h(_doc, 1); h(_d);", "takes 1 argument"),
    (ROW + "h(_doc); h(_d); ^h(_d, _e);", "takes 1 argument"),
    (ROW + "h(_doc.team); ^h(t: Team) if h(t.parent);", "rules cannot recurse: h uses h"),
    (ROW + '^allow(_actor, "update", _doc);', "share a helper instead"),
    (ROW + "has_permission(1); ^has_permission(_x);", "means something else"),
    (ROW + "_doc.secret and _doc.secret ^or _doc.secret;", "put parentheses"),
    (ROW + "_actor.name.^lower() = 1;", "cannot call a method"),
    (ROW + "_doc = ^new Doc();", '"new" is not part of the policy language'),
    (ROW + "^cut;", '"cut" is a word of Polar'),
    (ROW + "^print(_doc);", '"print" is a word of Polar'),
    (ROW + "_doc ^matches Doc;", '"matches" is not part of the policy language'),
    (ROW + "_doc.pages ^% 2 = 1;", "'%' is not part of the policy language"),
    (ROW + "^_doc.pages * _doc.id = 2;", "multiply by a number that is written out"),
    (ROW + "^_doc.owner_id + 1 = 2;", "may be nil"),
    (ROW + "^_doc.opened + 1 = _doc.opened;", "row.opened (date) is not a number"),
    (ROW + "^1" + " + 1" * 5000 + " = _doc.pages;", "64 of +, - and * at most"),
    (ROW + '^_doc.title.startswith("a");', "may be nil"),
    (ROW + '^_doc.pages.endswith("1");', "row.pages (integer) is not text"),
    (ROW + '_actor.name.^starts_with("a");', 'did you mean "startswith"?'),
    (ROW + '^_actor.name.startswith("a") = true;', "a condition, not a value"),
    (ROW + 'not ^mail_domain(_doc.title, "acme.com");', "may be nil"),
    (ROW + 'mail_domain(_actor.email, ^"@acme.com");', "is not a domain"),
    (ROW + "^mail_domain(_actor.email, _actor.name);", "write the second value out"),
    (ROW + '^mail_domain(_actor.email, ["a.com"]);', "takes no list"),
    (ROW + '^mail_domian(_actor.email, "a.com");', 'did you mean "mail_domain"?'),
    (ROW + 'url_host(_actor.name, ^"https://acme.com");', "with no scheme"),
    (ROW + 'path_under(_actor.name, ^"notes");', "is not an absolute path"),
    (ROW + 'path_under(_actor.name, "/notes", ^"..");', "is not one folder's name"),
    (ROW + "^path_under(_actor.name);", "write it as path_under("),
    (ROW + "_doc^.secret", 'does it lack its ";"?'),
    (ROW + "_doc.secret ^_doc.secret;", 'is an "and" or a ";" missing'),
    (ROW + "_actor.name = ^“a”;", "straight double quotes"),
    (ROW + '_actor.name = ^"a\\n";', "escape"),
    (ROW + "_doc.pages = ^9223372036854775808;", "too long"),
    (ROW + "_doc.pages in [^[1]];", "a list cannot hold a list"),
    ("# Shown as a rule:^\u2028forbid(_a, _b, _c);", "invisible character U+2028"),
    ("# ^\u202e", "invisible character U+202E"),
]


@pytest.mark.parametrize(("marked", "message"), REFUSED, ids=lambda text: text[-60:])
def test_refuses(problems, marked, message):
    (problem,) = problems(marked.replace("^", ""))
    assert problem.startswith(f"policies.polar:1:{marked.index('^') + 1}: ")
    assert message in problem


@pytest.mark.parametrize(
    "body",
    [
        "_doc.owner_id != nil and _doc.owner_id > 1",
        "not _doc.owner_id = nil and _doc.owner_id = _actor.team_id",
        "_doc.owner_id = _actor.id and _doc.owner_id > 1",
        "_doc.owner_id in [1, 2] and _doc.owner_id > 1",
        "not (_doc.reviewers != nil and _doc.reviewers.lead_id = 1)",
        "reviewed(_doc) and _doc.reviewers.id = 1; reviewed(d) if d.reviewers != nil",
        "leads(_actor, _doc.reviewers); leads(a, team: Team) if team.lead_id = a.id",
        'any(_actor, ["BOSS", "STAFF"]); any(a, roles) if r in roles and r in a.roles',
        'role in _actor.roles and role != "GUEST"',
        "team = _doc.team and team.lead_id = 1",
        "not _ in _doc.shares",
        '_doc.opened < "2030-01-01" and _doc.seen_at != "2030-01-01T09:00:00+02:00"',
        "(_doc.pages -1) * 2 - -3 > 0.5 * (_doc.id + 1)",
        "forall(s in _doc.shares and s.level > 1, s.user_id = _actor.id)",
        'mail_domain(_actor.email, 1); mail_domain(text, 1) if text.endswith("@acme.com")',
        "(s in _doc.shares and s.level = 1) or (s in _doc.tags and s.id = 1)",
        '_actor.name = "a;#\\"b" # a comment; with "marks\n',
    ],
)
def test_accepts_and_so_does_oso(load, body, capsys):
    policy = load(f"{ROW}{body};")
    assert len(policy.rules["allow", "Doc", "read"]) == 1
    assert policy.cross_checked == oso_reference.is_installed()
    assert capsys.readouterr().out == ""


def test_reports_every_problem_of_every_file_at_once(problems, folder):
    (folder / "policies/limits.yaml").write_text("default: 3")
    (folder / "policies/fields.yaml").unlink()
    found = problems(
        f"{ROW}_doc.a = _doc.b and\n  _doc.c = 1;\n{ROW}) (;\n"
        'reveal(actor, "ssn") if "BOS" in actor.roles;',
        grants="p, CLERK, nothing",
        cases="principals: {}\ncases: [{name: a, principal: b, reveal: ssn, expect: denied}]",
    )
    assert [problem.partition(": ")[0] for problem in found] == [
        "policies.polar:1:53",
        "policies.polar:1:62",
        "policies.polar:2:8",
        "policies.polar:3:48",
        "policies.polar:4:25",
        "policies/fields.yaml:1:1",
        "policies/grants.csv:1:11",
        "policies/limits.yaml:1:1",
        "policies/tests/office.yaml:2:19",
    ]


def chain(count, body):
    helpers = "".join(f"h{n}(d) if {body.format(f'h{n + 1}(d)')};" for n in range(count))
    return f"{ROW}h0(_doc);{helpers}h{count}(d) if d.secret;"


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        (ROW + "(" * 5000 + "_doc.secret" + ")" * 5000 + ";", "nest over 16 deep"),
        (ROW + "_doc.pages in " + "[" * 5000 + "]" * 5000 + ";", "cannot hold a list"),
        (chain(30, "{0} and {0}"), "over 2000 parts"),
        (chain(2000, "{0}"), "nests over 40 deep"),
        (ROW + " and ".join(f"_v{n} in [1, 2]" for n in range(30)) + ";", "over 2000 parts"),
        (ROW + " and ".join(f"_v{n} in _doc.shares" for n in range(7)) + ";", "6 lists at most"),
        ("#" * 3_000_000, "at most 2 MiB"),
    ],
    ids=lambda value: value[-24:],
)
def test_refuses_what_would_grow_without_bound(problems, rules, message):
    assert message in problems(rules)[0]


def test_a_damaged_file_is_refused_or_means_the_same_to_oso(folder, capsys):
    random, path, accepted = Random(0), folder / "policies.polar", 0
    text = path.read_text()
    found = re.finditer(r'#.*|"[^"]*"|\.?\w+|[!<>=]+|\S', text)
    tokens = [token for token in found if token[0][0] != "#"]
    extra = ["", "nil", "not", "or", "_", "[]", "1.5", "false", "==", "<=", ".team", ".reviewers"]
    for _ in range(300):
        token = random.choice(tokens)
        new = random.choice([random.choice(tokens)[0], random.choice(extra)])
        damaged = f"{text[: token.start()]} {new} {text[random.choice(token.span()) :]}"
        path.write_text(damaged)
        try:
            load_policy(folder, pack)
            accepted += 1
        except PolicyError as error:
            assert not re.search("oso|the engine", str(error)), damaged
    assert 0 < accepted < 100
    assert capsys.readouterr().out == ""
