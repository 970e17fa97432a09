"""The reviewer's tools on a pinned schema. No database is behind it."""

import pytest

from doorward.gateway.infra.settings import load_settings
from doorward.gateway.policy import PolicyError
from doorward.gateway.policy.catalog.database import ForeignKeyPin
from doorward.gateway.policy.decision_types import RequestedCall
from doorward.gateway.policy.files.folder import read_folder
from doorward.gateway.policy.loading import compile_policy
from doorward.gateway.policy.proofs.prove import prove
from doorward.gateway.review.diff.compare import diff
from doorward.gateway.review.explain import explain_without_pack
from doorward.gateway.review.lint import warnings
from doorward.gateway.review.matrix import matrix
from doorward.gateway.review.partial_caller import from_claims
from doorward.gateway.review.reevaluation.reevaluate import reevaluate
from doorward.gateway.review.reevaluation.types import RecordedCall
from tests.support.outside import FIELDS, NO_PACK, load
from tests.support.pinned import pinned_folder, table

CUSTOMER = {"id": "integer", "name": "text", "tax_code": "text?", "rep": "integer"}
OF_INVOICE = ForeignKeyPin(
    columns=["year", "number"],
    target_schema="main",
    target_table="invoice",
    target_columns=["year", "number"],
)
TABLES = {
    "customer": table("customer", CUSTOMER),
    "invoice": table(
        "invoice",
        {"year": "integer", "number": "integer", "rep": "integer", "total": "decimal"},
        key=["year", "number"],
    ),
    "line": table("line", {"year": "integer", "number": "integer"}).model_copy(
        update={"foreign_keys": (OF_INVOICE,)}
    ),
    "visit": table("visit", {"customer_id": "integer -> customer", "page": "text"}),
    "card": table("card", {"code": "text?"}).model_copy(
        update={"is_view": True, "sources": (("main", "customer"),)}
    ),
}
TOOLS = """
roles: [REP]
principal: {rep: integer}
services:
  shop:
    via: database
    tools:
      query: {kind: read}
      named: {kind: read, sql: "select id from customer where name = :n", parameters: {n: text}}
      edit: {kind: write, update: Customer, columns: [name]}
"""
RULES = """
allow(actor: Principal, "read", row: Customer) if row.rep = actor.rep;
allow(_actor, "update", _row: Customer);
needs_confirmation(_actor, call: Call) if call.writes = true;
"""
READ_VISITS = f'{RULES}allow(_actor, "read", _row: Visit);'


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    def shop(rules=RULES, *, tools=TOOLS, classed="Customer.tax_code", files=None, **tables):
        tax = f"  tax: {{columns: [{classed}], names: [tax_code_of], mask: '***'}}\n"
        files = {"policies/fields.yaml": FIELDS + tax, **(files or {})}
        folder = tmp_path_factory.mktemp("shop")
        pins = (TABLES | tables).values()
        pinned_folder(folder, list(pins), rules, tools=tools, files=files)
        return compile_policy(read_folder(folder), load_settings(NO_PACK).load_pack())

    return shop


@pytest.fixture(scope="module")
def policy(shop):
    return shop()


def rep(policy, **claims):
    return from_claims(policy, "ann", "acme", ["REP"], claims, "api")


async def sql_finding(who, tool, **arguments):
    found = await explain_without_pack(who, tool, arguments)
    return found.outcome, next(layer for layer in found.layers if layer.layer == "sql")


async def test_explain_shows_the_rewritten_sql_with_its_values(policy):
    outcome, finding = await sql_finding(rep(policy, rep=7), "named", n="O'Neil")
    assert outcome == "allowed"
    assert "rep" in finding.statement.partition("WHERE")[2]
    assert set(finding.values.values()) >= {"7", "'O''Neil'"}
    assert all(placeholder in finding.statement for placeholder in finding.values)


def test_a_column_that_only_one_revision_pins_was_never_shown_by_the_other(shop, policy):
    wider = shop(
        customer=table("customer", CUSTOMER | {"vat": "text?"}),
        classed="Customer.tax_code, Customer.vat",
    )
    assert [change.effect for change in diff(policy, wider)] == ["widens"]
    assert [change.effect for change in diff(wider, policy)] == ["tightens"]


async def test_explain_shows_why_sql_is_refused(policy):
    outcome, finding = await sql_finding(rep(policy), "query", sql="select * from visit")
    assert outcome == "denied"
    assert "visit" in finding.says


async def test_explain_passes_no_filler_off_as_a_claim(shop, policy):
    _, finding = await sql_finding(rep(policy), "query", sql="select id from customer")
    assert "actor.rep is not given" in finding.says
    assert finding.values is None
    one_rep = shop(f'{RULES}allow(a: Principal, "read", _row: Visit) if a.rep = nil or a.rep = 7;')
    outcome, _ = await sql_finding(rep(one_rep), "query", sql="select * from visit")
    assert outcome != "denied"


async def test_explain_gives_the_conditions_of_a_write(policy):
    found = await explain_without_pack(rep(policy, rep=7), "edit", {"id": 1, "name": "A"})
    assert [layer.says for layer in found.layers if layer.layer == "rows"] == [
        "may read the Customer to be written if row.rep = 7",
        "may update any Customer",
    ]


def test_the_matrix_lists_the_tables_and_columns_of_a_query(shop, policy):
    query, _, edit = matrix(policy)
    assert query.rows == "read Customer if row.rep = actor.rep"
    assert query.visible == ["Customer.id", "Customer.name", "Customer.rep"]
    assert query.masked == ["Customer.tax_code"]
    assert edit.rows == f"{query.rows}; update Customer: all"
    query, named, edit = matrix(shop('allow(_actor, "update", _row: Customer);'))
    assert (query.rows, named.refused, edit.refused) == ("no table", "always", "always")


@pytest.mark.parametrize(
    ("changed", "said"),
    [
        ({"note": table("note", {"id": "integer"})}, "Note is newly pinned"),
        (
            {"customer": table("customer", CUSTOMER | {"notes": "text"})},
            "the column Customer.notes is newly pinned",
        ),
        (
            {"card": TABLES["card"].model_copy(update={"definition": "0f"})},
            "the view Card has another definition",
        ),
        ({"tools": TOOLS.replace("name = :n", "name <> :n")}, "what named does changes"),
        ({"tools": TOOLS.replace("[name]", "[name, rep]")}, "edit may now set rep"),
        ({"classed": ""}, "the column Customer.tax_code is no longer protected"),
        ({"rules": READ_VISITS}, "REP and someone with no role gain read on Visit rows"),
    ],
)
def test_diff_reports_what_widens(shop, policy, changed, said):
    found = diff(policy, shop(**changed))
    assert [(change.effect, change.summary) for change in found] == [("widens", said)]


def test_check_warns_of_a_query_with_no_table(shop, policy):
    assert warnings(policy) == []
    said = "\n".join(map(str, warnings(shop(""))))
    assert "query is granted to REP, who can never read a table of shop" in said
    assert "named is granted to REP, who can never read a row of Customer" in said


@pytest.mark.parametrize(
    ("row", "rule", "violation", "status"),
    [
        # A composite key leads back to the same row.
        ("Invoice", "x in row.lines and x.invoice.rep = 1", "row.rep != 1", "proved"),
        # A part of it does not, and rows with no key may differ.
        ("Invoice", "x in row.lines and x.year = 1", "row.rep != 1", "violated"),
        ("Visit", 'x in row.customer.visits and x.page = "a"', 'row.page != "a"', "violated"),
        ("Visit", 'row.page = "a"', 'not (x in row.customer.visits and x.page = "a")', "proved"),
        ("Invoice", "row.total + 0.1 <= 0.3", "row.total > 0.2", "proved"),
    ],
)
def test_a_proof_follows_keys_and_relations(shop, row, rule, violation, status):
    files = {"policies/invariants.polar": f"violation(_a, _action, row: {row}) if {violation};"}
    (proof,) = prove(shop(f'allow(_actor, "read", row: {row}) if {rule};', files=files))
    assert proof.status == status


@pytest.mark.parametrize("total", ["100.000000000000000001", '"100.000000000000000001"'])
def test_a_case_keeps_every_digit_of_a_number(tmp_path, total):
    cases = f"""
    principals: {{ann: {{roles: [REP]}}}}
    cases:
      - {{name: over, principal: ann, action: read, row: {{type: Invoice, total: {total}}},
          expect: allowed, rule: allow}}
    """
    rules = 'allow(_actor, "read", row: Invoice) if row.total <= 100;'
    with pytest.raises(PolicyError, match=r"over: expected allowed .* but it is denied"):
        load(
            pinned_folder(
                tmp_path, [TABLES["invoice"]], rules, files={"policies/tests/a.yaml": cases}
            )
        )


@pytest.mark.parametrize(
    ("tool", "tables", "changed", "result"),
    [
        ("query", ["Customer"], {"rules": READ_VISITS}, "same"),
        ("query", [], {"rules": READ_VISITS}, "unknown"),
        ("query", ["Customer"], {"rules": RULES.replace("rep =", "rep >")}, "unknown"),
        ("query", ["Customer"], {"classed": ""}, "unknown"),
        ("named", ["Customer"], {"tools": TOOLS.replace("name = :n", "name <> :n")}, "unknown"),
        ("edit", [], {"rules": RULES.replace('"update"', '"delete"')}, "unknown"),
    ],
)
async def test_replay_is_unsure_where_only_the_database_could_tell(
    shop, policy, tool, tables, changed, result
):
    recorded = RecordedCall(
        who=rep(policy),
        call=RequestedCall(name=tool, channel="api", arguments={}),
        reason="ok" if tables else "invalid_arguments",
        rows={},
        approvers=(),
        cause=None,
        tables=tables,
        may_be_narrowed=False,
    )
    assert (await reevaluate(None, recorded, shop(**changed))).result == result
