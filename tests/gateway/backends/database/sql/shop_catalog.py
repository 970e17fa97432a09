"""The shop as the checker sees it: `payroll` is out of reach, and `ssn` is protected."""

import pytest

from doorward.gateway.backends.database.sql.catalog import Catalog, CatalogColumn, CatalogTable
from doorward.gateway.backends.database.sql.checker import check
from doorward.gateway.infra.errors import Refusal

TABLES = {
    "rep": ("id name login", "id"),
    "customer": ("id name phone ssn rep_id", "id"),
    "invoice": ("id customer_id issued total", "id"),
    "invoice_line": ("invoice_id line product quantity", "invoice_id line"),
    "note": ("id customer_id body", "id"),
    "visit": ("customer_id page", ""),
}
CLASSED = {
    "ssn": CatalogColumn("ssn", "text", data_class="ssn", is_protected=True),
    "phone": CatalogColumn("phone", "text", data_class="phone"),
}


def catalog(dialect):
    tables = [
        CatalogTable(
            row_type=name.title().replace("_", ""),
            schema="main" if dialect == "sqlite" else "public",
            name=name,
            columns=tuple(CLASSED.get(column, CatalogColumn(column)) for column in columns.split()),
            key=tuple(key.split()),
        )
        for name, (columns, key) in TABLES.items()
    ]
    return Catalog(dialect, tuple(tables))


def written(checked):
    """The SQL to run, with each table as a subquery of just the columns that it uses."""

    def subquery(reference):
        columns = ", ".join(sorted(reference.columns)) or "1"
        return f"SELECT {columns} FROM {reference.table.schema}.{reference.table.name}"

    return checked.render(table=subquery, parameter=":{}".format)


def refusal(sql, dialect="postgresql", parameters=()):
    with pytest.raises(Refusal) as raised:
        check(sql, catalog(dialect), parameters)
    assert raised.value.status == 422
    return raised.value.message


def lines(text):
    return text.strip().splitlines()
