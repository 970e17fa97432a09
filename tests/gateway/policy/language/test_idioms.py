"""Idioms of oso's documentation. Each loads, or gets one message that says what to write."""

import pytest

READ = 'allow(actor: Principal, "read", doc: Doc) if actor.id = doc.id and '
BLOCK = """
resource Doc {
  permissions = ["read", "update"];
  roles = ["reader", "owner"];
  relations = { parent: Team };
  "read" if "reader";
  "reader" if "owner" on "parent";
}
allow(actor, action, resource) if has_permission(actor, action, resource);
"""
REFUSED = {
    BLOCK: "there are no resource blocks: grant tools to roles in policies/grants.csv",
    "actor User {}\nallow(_a, _b, _c);": "remove this block: the actor is always a Principal",
    'global { roles = ["admin"]; }': "there are no resource blocks",
    'test "reads" { setup { a(1); } assert allow(1, 2, 3); }': "write a case in policies/tests/",
    '?= allow("alice", "read", "doc");': "write a case in policies/tests/",
    "type has_role(actor: Actor, role: String, resource: Resource);": "remove this rule type",
    'allow(actor: User, "read", doc: Doc) if actor.id = doc.id;': "its type is Principal",
    'allow(actor: Team, "read", doc: Doc) if actor.id = doc.id;': "its type is Principal",
    'allow(_actor: Actor, "read", _doc: Doc);': "its type is Principal",
    'allow("alice", "read", _doc: Doc);': "write actor, and then `if actor.email =",
    'allow(_actor, "read", _row: Resource);': "write Row for any row",
    READ + "owns(actor, doc); owns(user: User, d: Doc) if d.id = user.id;": "write Principal",
    'allow(actor, "read", d) if d.owner_id = actor.id;': "its type, such as `: Doc`",
    'allow(_actor, "read", _doc: Doc{secret: false});': "and then `if row.field = value`",
    READ + "doc matches Doc;": "give a parameter the type",
    READ + "doc matches {secret: false};": "compare fields with =",
    READ + 'doc.title = {name: "a"};': "compare each field",
    'has_relation(team: Team, "parent", doc: Doc) if doc.team_id = team.id;': "follow the relation",
    READ + 'has_relation(doc.team, "parent", doc);': "follow the relation in the allow rule",
    READ + 'has_role(actor, "owner", doc);': 'test a role with "ROLE" in actor.roles',
    READ + 'has_permission(actor, "read", doc);': "write allow(actor, action, row) itself",
    'has_permission(user: User, "read", doc: Doc) if doc.id = user.id;': "write allow(",
    'allow_field(user: User, "read", doc: Doc, field) if field = "x";': "policies/fields.yaml",
    'allow_request(_, request) if request.path = "/";': "grant the tool in policies/grants.csv",
    READ + 'allow(actor, "update", doc);': "share a helper instead",
    READ + "up(doc.team); up(t: Team) if up(t.parent);": "write out each level",
    READ + "doc.secret and cut;": "write a forbid rule",
    READ + "debug();": "`doorward explain` shows",
    READ + "doc.seen_at < new Datetime();": "compare fields, or actor.now",
    READ + "actor.is_admin();": 'read a field, test a list with "in"',
    READ + 'actor.name.lower().startswith("a");': 'other than text.startswith("x")',
    READ + '"a" in actor.name;': "test a text with startswith or endswith",
    READ + "[_first, *_rest] = actor.roles;": 'write "item in list"',
    READ + "doc.pages / 2 > 1;": "multiply the other side",
    READ + "doc.pages mod 2 = 0;": "list the values",
    READ + "doc.(actor.name) = 1;": "write a rule for each field",
    READ + "doc.secret && doc.signed;": 'write "and", "or" and "not" as words',
    READ + 'actor.name.startswith("/notes/" + actor.email);': "write path_under(",
}
ACCEPTED = [
    'allow(_actor: Principal, action: String, _doc: Doc) if action in ["read"];',
    READ + 'is(actor, "BOSS"); is(a: Principal, name: String) if name in a.roles;',
    READ + "owner(actor, doc.owner_id); owner(a, id: Integer) if a.id = id;",
    READ + "forall(share in doc.shares, share.level > 0);",
    READ + 'actor.email.endswith("@office.example");',
    READ + "doc.pages + 1 < 2 * doc.id + 5;",
]
CASE = """
principals: {a: {id: 1, email: a@office.example, roles: [BOSS]}}
cases:
  - name: a
    principal: a
    action: read
    row: {type: Doc, id: 1, owner_id: 1, pages: 1, shares: [{level: 1}]}
    expect: allowed
    rule: allow
"""


@pytest.mark.parametrize("rules", REFUSED, ids=lambda rules: rules[-50:])
def test_one_message_says_what_to_write(problems, rules):
    (problem,) = problems(rules)
    assert REFUSED[rules] in problem


@pytest.mark.parametrize("rules", ACCEPTED, ids=lambda rules: rules[-50:])
def test_an_accepted_idiom_means_the_same_to_oso(load, rules):
    """Loading runs the case through the decision and through oso."""
    assert len(load(rules, cases=CASE).rules["allow", "Doc", "read"]) == 1
