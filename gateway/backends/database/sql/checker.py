"""Checks one SELECT that a model wrote, or that a named query declares."""

from collections.abc import Collection

from doorward.gateway.backends.database.sql.catalog import Catalog
from doorward.gateway.backends.database.sql.checked_query import CheckedQuery
from doorward.gateway.backends.database.sql.grammar import check_syntax
from doorward.gateway.backends.database.sql.parsing import parse
from doorward.gateway.backends.database.sql.refusals import invalid, too_complex
from doorward.gateway.backends.database.sql.resolver import Resolver
from doorward.gateway.backends.database.sql.scope import Scope
from doorward.gateway.infra.errors import Refusal


def check(sql: str, catalog: Catalog, parameters: Collection[str] = ()) -> CheckedQuery:
    """Parses and resolves `sql`, which may use each of `parameters` as `:name`.

    It raises nothing but a `Refusal`, whose message says how to correct the SQL.
    """
    try:
        return _check(sql, catalog, parameters)
    except Refusal:
        raise
    except RecursionError:
        raise too_complex("nests too deeply") from None
    except Exception as error:
        # On malformed input sqlglot can raise anything, or build a tree with parts missing.
        refusal = invalid(f"The query is not valid {catalog.dialect} SQL. Check its syntax.")
        refusal.cause = type(error).__name__
        raise refusal from error


def _check(sql: str, catalog: Catalog, parameters: Collection[str]) -> CheckedQuery:
    tree = parse(sql, catalog.dialect)
    check_syntax(tree, catalog)
    resolver = Resolver(catalog, parameters)
    fields = resolver.query(tree, Scope(catalog.dialect))
    checked = CheckedQuery(
        dialect=catalog.dialect,
        tree=tree,
        references=tuple(resolver.sources.references),
        outputs=tuple(each.output for each in fields),
    )
    # The writer refuses what it cannot write, and that must happen here and not later.
    checked.render(table=lambda reference: "", parameter=str)
    return checked
