"""Writes PostgreSQL's reference to a whole row, as in `row_to_json(t)`."""

from sqlglot import exp

from doorward.gateway.backends.database.sql.scope import Relation, column_node, identifier

MASK = "[protected]"


def whole_row(relation: Relation, spare_alias: str) -> exp.Expr:
    """The row, with a fixed mask for each protected column, so that none can steer the answer."""
    is_plain_query = all(
        each.name == each.written_name and not each.protected_name and not each.reference
        for each in relation.fields
    )
    if is_plain_query:
        return _row_of(relation.alias)
    items = []
    visible = []
    for each in relation.fields:
        value: exp.Expr = exp.Literal.string(MASK)
        if not each.protected_name:
            value = each.value.copy()
            visible.append(each.value.copy())
        items.append(exp.Alias(this=value, alias=identifier(each.name)))
    # Where an outer join found no row, the whole row is null.
    is_missing = exp.Is(this=exp.Anonymous(this="row", expressions=visible), expression=exp.Null())
    masked = exp.Select(expressions=items, where=exp.Where(this=exp.Not(this=is_missing)))
    source = exp.Subquery(this=masked, alias=exp.TableAlias(this=identifier(spare_alias)))
    row = exp.Select(expressions=[_row_of(spare_alias)], from_=exp.From(this=source))
    return exp.Subquery(this=row)


def _row_of(alias: str) -> exp.Expr:
    """`coalesce("t".*)`: the alias alone could name a column, and `"t".*` alone is expanded."""
    star = column_node(alias, "")
    star.set("this", exp.Star())
    return exp.Anonymous(this="coalesce", expressions=[star])
