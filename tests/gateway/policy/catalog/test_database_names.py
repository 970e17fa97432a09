import pytest

from doorward.gateway.policy.catalog.database import ForeignKeyPin
from doorward.gateway.policy.catalog.database_names import field_names, name_tables, relations
from tests.support.outside import load
from tests.support.pinned import pinned_folder, table

ID = {"id": "integer"}


def named(tables, **options):
    return {f"{t.schema_name}.{t.name}": name for name, t in name_tables(tables, **options).items()}


def related(*tables):
    found = relations(name_tables(tables))
    return {f"{r.source}.{r.name}": f"{r.target}.{r.reverse_name}" for r in found}


@pytest.mark.parametrize(
    ("name", "row_type"),
    [
        ("invoice_line", "InvoiceLine"),
        ("InvoiceLine", "InvoiceLine"),
        ("INVOICE_LINE", "InvoiceLine"),
        ("Order Details", "OrderDetails"),
        ("call", "CallRow"),
        ("row", "RowRow"),
        ("Straßen", "Straßen"),
        ("año", "Año"),
        ("2024_sales", "Table2024Sales"),
        ("顧客", "顧客"),
    ],
)
def test_a_table_is_named_in_camel_case(name, row_type):
    assert named([table(name, ID)]) == {f"main.{name}": row_type}


def test_clashing_tables_take_their_schema_or_service():
    tables = [table("order", ID, schema=schema) for schema in ("sales", "public")]
    tables += [table("user", ID, schema="public"), table("item", ID, schema="sales")]
    assert named(tables, service="crm", taken={"User"}) == {
        "public.order": "Order",
        "sales.order": "SalesOrder",
        "public.user": "CrmUser",
        "sales.item": "Item",
    }


def test_a_new_table_takes_no_name_from_an_earlier_one():
    old = table("order", ID, schema="sales")
    found = named([old, table("order", ID, schema="public")], earlier=name_tables([old]))
    assert found == {"sales.order": "Order", "public.order": "Order_2"}


def test_a_rule_and_oso_can_read_any_column(tmp_path):
    names = ["Unit Price", "Unit_Price", "CustomerId", "in", "new", "isa", "type", "matches", "2fa"]
    names += ["größe", "名前", "%", "_id", "__class__", "count", "keys"]
    odd = table("顧客", dict.fromkeys(names, "integer"))
    fields = field_names(odd)
    assert [fields[name] for name in names[:4]] == [
        "Unit_Price_2",
        "Unit_Price",
        "CustomerId",
        "in_",
    ]
    (name,) = name_tables([odd])
    tests = " and ".join(f"row.{field} = 1" for field in fields.values())
    given = ", ".join(f"{name}.{field}: 1" for field in fields.values())
    cases = f"""
    principals: {{ann: {{roles: [REP]}}}}
    cases:
      - {{name: a, principal: ann, action: read, row: {{type: {name}, {given}}},
          expect: allowed, rule: allow}}
    """
    rules = f'allow(_actor, "read", row: {name}) if {tests};'
    policy = load(pinned_folder(tmp_path, [odd], rules, files={"policies/tests/a.yaml": cases}))
    assert len(policy.schema.rows[name].fields) == len(names)


def test_a_foreign_key_is_named_both_ways():
    assert related(
        table("employee", {**ID, "reports_to": "integer? -> employee"}),
        table("addresses", ID),
        table("Customer", {**ID, "SupportRepId": "integer? -> employee"}),
        table("delivery", {"from_id": "integer -> addresses", "to_id": "integer -> addresses"}),
        table("notes", {"customer": "integer -> Customer"}),
        table("profile", {"id": "integer -> addresses"}),
    ) == {
        "Employee.reports_to_employee": "Employee.employees_by_reports_to",
        "Customer.support_rep": "Employee.customers",
        "Delivery.from": "Addresses.deliveries_by_from",
        "Delivery.to": "Addresses.deliveries_by_to",
        "Notes.customer_row": "Customer.notes",
        "Profile.address": "Addresses.profiles",
    }


def test_a_composite_foreign_key_is_named_for_what_sets_it_apart():
    def key(*columns, to=("org_id", "id")):
        return ForeignKeyPin(
            columns=columns, target_schema="main", target_table="users", target_columns=to
        )

    users = table("users", dict.fromkeys(["org_id", "id", "no"], "integer"))
    doc = table("doc", dict.fromkeys(["org_id", "owner_id", "editor_id", "no"], "integer"))
    keys = (
        key("org_id", "owner_id"),
        key("org_id", "editor_id"),
        key("org_id", "no", to=["org_id", "no"]),
    )
    found = related(users, doc.model_copy(update={"foreign_keys": keys}))
    assert found.keys() == {"Doc.owner", "Doc.editor", "Doc.user"}


def test_a_key_to_an_unpinned_table_is_no_relation():
    assert related(table("note", {"customer_id": "integer -> customer"})) == {}
