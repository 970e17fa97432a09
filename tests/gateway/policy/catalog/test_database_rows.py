"""A pinned schema's row types, in rules, cases, proofs and SQL."""

import pytest
import sqlalchemy as sa

from doorward.gateway.backends.database.connections import ServiceDatabase
from doorward.gateway.policy.cases.defaults import principal_of
from doorward.gateway.policy.problems import PolicyError
from doorward.gateway.review.diff.compare import diff
from tests.support.outside import FIELDS, load
from tests.support.pinned import TOOLS, lock, pinned_folder, table

UUID = "0a000000-0000-0000-0000-00000000000b"
COLUMNS = {
    "org": {"id": "integer"},
    "doc": {"id": "integer", "org_id": "integer? -> org", "owner": "integer?", "token": "uuid?"},
    "page": {"id": "integer", "doc_id": "integer -> doc"},
    "mark": {"id": "integer", "page_id": "integer? -> page"},
    "country": {"id": "integer"},
}
TABLES = [table(name, columns) for name, columns in COLUMNS.items()]
SCRIPT = f"""
create table org (id integer);
create table doc (id integer, org_id integer, owner integer, token uuid);
create table page (id integer, doc_id integer);
create table mark (id integer, page_id integer);
create table country (id integer);
insert into org values (1), (2);
insert into doc values (1, 1, 7, '{UUID}'), (2, 2, 8, null), (3, null, null, null);
insert into page values (1, 1), (2, 2), (3, 3);
insert into mark values (1, 1), (2, 2), (3, null);
insert into country values (1);
"""
READ_ALL = 'allow(_actor, "read", _row);'
OWNER = 'allow(actor, "read", doc: Doc) if doc.owner = actor.id;'
APART = {"policies/organisations.yaml": "names: [orgId]"}


@pytest.fixture(scope="module")
async def database(new_shop_database):
    found = ServiceDatabase(await new_shop_database(SCRIPT), "its URL")
    yield found
    await found.close()


@pytest.fixture
def readable(database, tmp_path):
    """The ids of each table's rows that the row filter passes."""

    async def read(rules, files=None, **claims):
        schema = "main" if database.dialect == "sqlite" else "public"
        tables = [table(name, columns, schema=schema) for name, columns in COLUMNS.items()]
        policy = load(pinned_folder(tmp_path, tables, rules, dialect=database.dialect, files=files))
        actor = principal_of(policy.schema, {"kind": "user", **claims})
        found = {}
        async with database.reading("test", seconds=5, timezone="UTC") as connection:
            for name, row in policy.databases["shop"].rows.items():
                source = row.table.alias()
                query = sa.select(source.c.id).where(policy.row_filter(actor, "read", row, source))
                found[name] = set(await connection.scalars(query, policy.parameters(actor)))
        return found

    return read


def refusal(*arguments, **options):
    with pytest.raises(PolicyError) as raised:
        load(pinned_folder(*arguments, **options))
    return str(raised.value)


def cases(*lines, actor='id: "7", org_id: "1"'):
    listed = "".join(f"\n- {{name: a, principal: ann, action: read, {line}}}" for line in lines)
    return {
        "policies/tests/a.yaml": f"principals: {{ann: {{roles: [REP], {actor}}}}}\ncases:{listed}"
    }


@pytest.mark.parametrize(
    ("condition", "claims", "ids"),
    [
        ("doc.owner = actor.id", {"id": "7"}, {1}),
        ("doc.owner = actor.id", {"id": "007"}, set()),
        ("doc.owner = actor.id", {"id": "9" * 19}, set()),
        ("actor.id != doc.owner", {"id": "ann"}, {1, 2, 3}),
        ("doc.token = actor.id", {"id": UUID}, {1}),
        (f'doc.token = "{UUID}" or doc.owner = actor.id', {"id": "8"}, {1, 2}),
        ("doc.owner in actor.teams", {"teams": ["8", "red"]}, {2}),
        ("not doc.owner in actor.teams", {"teams": ["red"]}, {1, 2, 3}),
        ("page in doc.pages and page.id = actor.id", {"id": "2"}, {2}),
    ],
)
async def test_a_claim_equals_the_key_that_it_spells(readable, condition, claims, ids):
    found = await readable(f'allow(actor, "read", doc: Doc) if {condition};', **claims)
    assert found.pop("Doc") == ids
    assert not any(found.values())


def test_cases_and_oso_read_a_claim_as_sql_does(tmp_path):
    rules = f"""
    allow(actor, "read", doc: Doc) if doc.owner = actor.id and is_seven(actor.id);
    allow(actor, "read", page: Page) if page.id in actor.teams and actor.id.startswith("7");
    allow(actor, "read", mark: Mark) if actor.id != mark.id and actor.id in ["7"];
    allow(actor, "read", org: Org) if doc in org.docs and doc.token in actor.teams
        and doc.token = "{UUID.upper()}";
    is_seven("7");
    is_seven(id: String) if id = "seven";
    """
    files = cases(
        "row: {type: Doc, owner: 7}, expect: allowed, rule: owner",
        "row: {type: Doc, owner: 8}, expect: denied",
        "row: {type: Page, id: 3}, expect: allowed, rule: teams",
        "row: {type: Mark, id: 7}, expect: denied",
        "row: {type: Mark, id: 8}, expect: allowed, rule: mark",
        f"row: {{type: Org, docs: [{{token: {UUID}}}]}}, expect: allowed, rule: token",
        actor=f'id: "7", teams: ["3", red, {UUID}]',
    )
    assert load(pinned_folder(tmp_path, TABLES, rules, files=files)).cross_checked


def test_a_proof_ties_a_claim_to_its_key(tmp_path):
    def invariant(condition):
        return {"policies/invariants.polar": f'violation(actor, "read", doc: Doc) if {condition};'}

    load(pinned_folder(tmp_path, TABLES, OWNER, files=invariant("doc.owner != actor.id")))
    holds = invariant('actor.id = "ann" or (actor.id = "7" and doc.owner = 8)')
    load(pinned_folder(tmp_path, TABLES, OWNER, files=holds))
    broken = invariant("actor.id = actor.org_id and doc.owner = 41")
    assert 'actor.id = "41"' in refusal(tmp_path, TABLES, OWNER, files=broken)


async def test_organisations_are_kept_apart_along_foreign_keys(readable):
    found = await readable(READ_ALL, APART, org_id="1")
    assert found == {"Org": {1}, "Doc": {1}, "Page": {1}, "Mark": {1, 3}, "Country": {1}}
    assert not (await readable(READ_ALL, APART, org_id="acme"))["Doc"]


async def test_a_shared_table_is_not_kept_apart(readable):
    files = {"policies/organisations.yaml": "names: [org_id]\nshared: [Page]"}
    found = await readable(READ_ALL, files, org_id="2")
    assert (found["Doc"], found["Page"]) == ({2}, {1, 2, 3})


def test_cases_and_proofs_see_the_organisation(tmp_path):
    files = APART | cases(
        "row: {type: Doc}, expect: allowed, rule: allow",
        "row: {type: Page}, expect: allowed, rule: allow",
        "row: {type: Page, doc: {org_id: 2}}, expect: denied, rule: another organisation",
    )
    never = "violation(actor, _action, page: Page) if page.doc.org_id != actor.org_id;"
    files["policies/invariants.polar"] = never
    load(pinned_folder(tmp_path, TABLES, READ_ALL, files=files))


def test_a_row_whose_organisation_no_rule_can_read_is_closed(tmp_path):
    files = APART | cases("row: {type: Doc}, expect: denied, rule: shared")
    load(pinned_folder(tmp_path, [table("doc", {"org_id": "json"})], READ_ALL, files=files))


def test_a_required_key_decides_before_a_nearer_one_that_may_be_null(tmp_path):
    line = {"id": "integer", "page_id": "integer -> page", "doc_id": "integer? -> doc"}
    tables = [
        *TABLES,
        table("line", {**line, "reply_id": "integer? -> reply"}),
        table("reply", {"id": "integer", "line_id": "integer -> line"}),
    ]
    theirs = "{doc: null, page: {doc: {org_id: 2}}}"
    files = APART | cases(
        "row: {type: Reply}, expect: allowed, rule: allow",
        f"row: {{type: Reply, line: {theirs}}}, expect: denied, rule: another organisation",
    )
    load(pinned_folder(tmp_path, tables, READ_ALL, files=files))


@pytest.mark.parametrize("target", ["post", "reply"])
def test_a_ring_of_keys_is_no_way_round_an_organisation(tmp_path, target):
    post = {"id": "integer", "doc_id": "integer? -> doc", "up_id": f"integer? -> {target}"}
    reply = {"id": "integer", "post_id": "integer -> post"}
    tables = [*TABLES, table("post", post), table("reply", reply)]
    files = APART | cases(
        "row: {type: Post, doc: {org_id: 1}, up: {id: 1}}, expect: allowed, rule: allow",
        "row: {type: Post, doc: null, up: {id: 1}}, expect: denied, rule: another organisation",
    )
    load(pinned_folder(tmp_path, tables, READ_ALL, files=files))


def test_a_view_is_no_way_round_an_organisation_or_a_class(tmp_path):
    view = table("owners", {"owner": "integer?"})
    view = view.model_copy(update={"is_view": True, "sources": (("main", "doc"),)})
    files = APART | cases("row: {type: Owners}, expect: denied, rule: shared")
    files["policies/fields.yaml"] = FIELDS + "  private: {columns: [Doc.owner]}"
    policy = load(pinned_folder(tmp_path, [*TABLES, view], READ_ALL, files=files))
    assert policy.fields.by_column["Owners.owner"] == "private"


def test_a_diff_reads_a_long_chain_of_tables_and_reports_what_is_shared(tmp_path):
    chain = [table(f"t{n}", {"id": "integer", "up_id": f"integer -> t{n + 1}"}) for n in range(400)]
    tables = [*chain, table("t400", {"id": "integer", "doc_id": "integer -> doc"}), *TABLES]
    old = load(pinned_folder(tmp_path, tables, OWNER, files=APART))
    files = {"policies/organisations.yaml": "names: [org_id]\nshared: [Doc]"}
    new = load(pinned_folder(tmp_path, tables, OWNER, files=files))
    widened = [change.summary for change in diff(old, new) if change.effect == "widens"]
    assert "Doc is now shared" in widened
    assert any("gain read on Doc rows" in summary for summary in widened)


def test_a_class_holds_columns_by_name_and_through_foreign_keys(tmp_path):
    tables = [
        table("person", {"id": "text", "S.S.N.": "integer", "pay": "decimal"}),
        table("job", {"holder": "text -> person", "pay": "decimal"}),
    ]
    fields = FIELDS + '  private: {columns: [Person.id, Person.pay], mask: "***"}'
    policy = load(pinned_folder(tmp_path, tables, files={"policies/fields.yaml": fields}))
    assert policy.fields.by_column == {
        "Person.S_S_N": "ssn",
        "Person.id": "private",
        "Person.pay": "private",
        "Job.holder": "private",
    }


def test_results_are_untrusted_unless_excepted(tmp_path):
    assert load(pinned_folder(tmp_path, TABLES)).fields.untrusted.tools == ("query",)
    files = {"policies/fields.yaml": FIELDS + "untrusted: {except_tools: [query]}"}
    assert not load(pinned_folder(tmp_path, TABLES, files=files)).fields.untrusted.tools


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ('row.state = "opne"', 'no state "opne"; did you mean "open"'),
        ('row.extra = "a"', "rules cannot read"),
        ("row.id < actor.id", "declare a claim as `integer`"),
        ("row.id = actor.email", "cannot be compared"),
    ],
)
def test_a_rule_is_checked_against_the_columns(tmp_path, condition, message):
    tables = [table("doc", {"id": "integer", "state": ("open", "shut"), "extra": "json"})]
    assert message in refusal(tmp_path, tables, f'allow(actor, "read", row: Doc) if {condition};')


@pytest.mark.parametrize(
    ("tool", "message"),
    [
        ("qeury: {kind: read}", 'did you mean "query"'),
        ("a: {kind: read, update: Doc}", "write `kind: write`"),
        ("a: {kind: write, update: Dok}", 'did you mean "Doc"'),
        ("a: {kind: write, update: Doc, columns: [id]}", "part of the key"),
        ("a: {kind: write, delete: Doc, create: Doc}", "a tool does one thing"),
        ("a: {kind: write, create: Page, columns: [id]}", 'needs "doc_id"'),
        ("a: {kind: write, delete: Log}", "has no primary key"),
        ("a: {kind: read, sql: select 1, returns: Doc}", "has no `returns`"),
    ],
)
def test_a_mistaken_tool_is_refused(tmp_path, tool, message):
    tables = [*TABLES, table("log", {"line": "text"})]
    assert message in refusal(tmp_path, tables, tools=f"{TOOLS}      {tool}")


def test_two_databases_may_have_the_same_table(tmp_path):
    tools = TOOLS + "  crm: {via: database, tools: {crm_query: {kind: read, pinned_as: query}}}"
    files = {"policies/tools.lock.json": lock(shop=TABLES, crm=TABLES)}
    policy = load(pinned_folder(tmp_path, TABLES, OWNER, tools=tools, files=files))
    assert policy.pack.tools_by_name["crm_query"].database.rows["CrmDoc"].service == "crm"
    assert "doc" in policy.schema.rows["CrmPage"].fields
    assert ("allow", "CrmDoc", "read") not in policy.rules
