"""Makes PostgreSQL's `citext` ignore case, although its operators are off the search path."""

from sqlglot import exp

from doorward.gateway.backends.database.sql.checked_query import CheckedQuery

_TESTS = (
    exp.EQ, exp.NEQ, exp.LT, exp.LTE, exp.GT, exp.GTE, exp.In, exp.Between, exp.Like, exp.ILike,
)  # fmt: skip


def ignore_case(query: CheckedQuery) -> None:
    """Lowers both sides of each test among such columns and constants, as the extension does."""
    columns = {
        (reference.alias, column.name)
        for reference in query.references
        for column in reference.table.columns
        if column.type.rpartition(".")[2] == "citext"
    }
    if query.dialect != "postgresql" or not columns:
        return

    def is_citext(node: exp.Expr) -> bool:
        return isinstance(node, exp.Column) and (node.table, node.name) in columns

    for test in list(query.tree.find_all(*_TESTS)):
        operands = list(test.iter_expressions())
        others = [operand for operand in operands if not is_citext(operand)]
        are_constants = all(one.is_string or isinstance(one, exp.Placeholder) for one in others)
        if len(others) < len(operands) and are_constants:
            for operand in operands:
                operand.replace(exp.Anonymous(this="lower", expressions=[operand.copy()]))
