"""Resolves a FROM clause: its tables, subqueries, functions and joins."""

from collections.abc import Callable
from dataclasses import replace

from sqlglot import exp

from doorward.gateway.backends.database.sql import refusals
from doorward.gateway.backends.database.sql.allowlist import TABLE_FUNCTIONS
from doorward.gateway.backends.database.sql.catalog import Catalog, CatalogTable
from doorward.gateway.backends.database.sql.checked_query import TableReference
from doorward.gateway.backends.database.sql.grammar import unsupported
from doorward.gateway.backends.database.sql.refusals import did_you_mean, invalid, shown
from doorward.gateway.backends.database.sql.scope import (
    Field,
    Relation,
    Scope,
    Sources,
    UniqueNames,
    column_node,
    folded,
    identifier,
    name_of,
)
from doorward.gateway.backends.database.sql.writer import is_comma

MAX_SOURCES = 200
MAX_SOURCE_COLUMNS = 10_000


class FromResolver:
    """Gives every source an alias that is unique in the statement, and notes the catalog tables.

    The three callbacks resolve a subquery, resolve an expression, and give a field's value.
    """

    def __init__(
        self,
        catalog: Catalog,
        query: Callable[[exp.Expr, Scope], list[Field]],
        expression: Callable[[exp.Expr, Scope, str], None],
        read: Callable[[Field], exp.Expr],
    ) -> None:
        self.references: list[TableReference] = []
        self.aliases = UniqueNames()
        self._catalog = catalog
        self._dialect = catalog.dialect
        self._query = query
        self._expression = expression
        self._read = read
        self._source_count = 0
        self._column_count = 0

    def resolve(self, select: exp.Select, outer: Scope) -> Sources:
        clause = select.args.get("from_")
        first = self._item(clause.this, outer, Sources()) if clause else Sources()
        return self._joins(select, first, outer, Sources())

    def _joins(self, node: exp.Expr, first: Sources, outer: Scope, before: Sources) -> Sources:
        """Joins `first` with each of the node's joins. LATERAL can also see `before`."""
        finished = Sources()
        left = first
        for join in node.args.get("joins") or []:
            right = self._item(join.this, outer, before + finished + left)
            if is_comma(join) and self._dialect == "postgresql":
                finished += left  # There, JOIN binds more tightly than a comma.
                left = right
            elif join.args.get("using") or join.method:
                left = self._join_by_name(join, left, right, outer)
            else:
                left += right
                if condition := join.args.get("on"):
                    self._expression(condition, outer.inner(left), "a join")
        return finished + left

    def _join_by_name(self, join: exp.Join, left: Sources, right: Sources, scope: Scope) -> Sources:
        """Turns USING or NATURAL into ON, so that the database matches no column by itself."""
        if join.args.get("on") or join.method not in ("", "NATURAL"):
            raise invalid(unsupported("that kind of join"))
        names = [name_of(name, self._dialect) for name in join.args.get("using") or []]
        if join.method:
            names = [each.name for each in left.fields]
            names = [name for name in names if scope.named(name, right.candidates(name))]
        merged: dict[Field, Field] = {}
        dropped = set()
        conditions: list[exp.Expr] = []
        for name in names:
            ours = scope.only(name, left.candidates(name))
            theirs = scope.only(name, right.candidates(name))
            if ours is None or theirs is None:
                raise invalid(f"USING needs the column {shown(name)} on both sides. Use ON.")
            if column := ours.protected_name or theirs.protected_name:
                raise refusals.protected(column, "a join")
            conditions.append(exp.EQ(this=self._read(ours), expression=self._read(theirs)))
            merged[ours] = self._merged(ours, theirs, join.side)
            dropped.add(theirs)
        join.set("using", None)
        join.set("method", None)
        join.set("on", exp.and_(*conditions, copy=False, wrap=False) if names else exp.true())
        if self._dialect == "sqlite":
            fields = [merged.get(each, each) for each in left.fields]
        else:
            fields = [*merged.values(), *(each for each in left.fields if each not in merged)]
        fields += [each for each in right.fields if each not in dropped]
        return Sources(left.relations + right.relations, fields)

    def _merged(self, left: Field, right: Field, side: str) -> Field:
        if side == "FULL":
            either = exp.Anonymous(
                this="coalesce", expressions=[self._read(left), self._read(right)]
            )
            return Field(left.name, either, origins=left.origins + right.origins)
        return right if side == "RIGHT" else left

    def _item(self, node: exp.Expr, outer: Scope, before: Sources) -> Sources:
        self._source_count += 1
        if self._source_count > MAX_SOURCES:
            raise refusals.too_complex(f"reads more than {MAX_SOURCES} tables and subqueries")
        if isinstance(node, exp.Values):
            node = _in_parentheses(node)
        if has_own_clauses(node):
            raise invalid(unsupported("a clause in that place"))
        if _is_joined_tables(node):
            if node.alias:
                raise invalid("Give an alias to each table of a join, and none to the whole join.")
            return self._joins(node, self._item(node.this, outer, before), outer, before)
        relation = self._relation(node, outer, before)
        return self._joins(node, Sources([relation], relation.fields), outer, before)

    def _relation(self, node: exp.Expr, outer: Scope, before: Sources) -> Relation:
        if not isinstance(node, (exp.Table, exp.Lateral, exp.Subquery)):
            raise invalid(unsupported(f"{node.key} in FROM"))
        node.meta["resolved"] = True
        if isinstance(node.this, exp.Anonymous) and not node.args.get("db"):
            return self._function(node, outer.inner(before))
        if isinstance(node, exp.Lateral):
            return self._aliased(node, "", self._query(node.this, outer.inner(before)))
        if isinstance(node, exp.Subquery):
            return self._aliased(node, "", self._query(node.this, outer))
        name = name_of(node.this, self._dialect)
        schema = name_of(node.args["db"], self._dialect) if node.args.get("db") else None
        if schema is None and (common := outer.common_table(name)):
            node.set("this", identifier(common.written_name))
            return self._aliased(node, name, common.fields)
        return self._catalog_table(node, self._find_table(name, schema))

    def _find_table(self, name: str, schema: str | None) -> CatalogTable:
        named = [
            table
            for table in self._catalog.tables
            if folded(table.name, self._dialect) == folded(name, self._dialect)
        ]
        wanted = folded(schema or self._default_schema, self._dialect)
        for table in named:
            if (table.schema or self._default_schema) == wanted:
                return table
        if schema is None and len(named) == 1:
            return named[0]
        if named:
            options = " or ".join(
                f"{shown(t.schema or self._default_schema)}.{shown(name)}" for t in named
            )
            raise invalid(f"Name the table with its schema: {options}.")
        if wanted in ("information_schema", "pg_catalog") or name.startswith(("pg_", "sqlite_")):
            raise invalid(
                "The database's own catalog cannot be read. "
                "Call describe_tables for the tables and their columns."
            )
        advice = did_you_mean(name, [table.name for table in self._catalog.tables])
        raise invalid(f"There is no table {shown(name)}.{advice} describe_tables lists the tables.")

    @property
    def _default_schema(self) -> str:
        return "main" if self._dialect == "sqlite" else "public"

    def _catalog_table(self, node: exp.Table, table: CatalogTable) -> Relation:
        fields = [
            Field(column.name, node, written_name=column.name, origins=((table, column),))
            for column in table.columns
        ]
        relation = self._aliased(node, table.name, fields)
        reference = TableReference(table=table, alias=relation.alias, node=node)
        self.references.append(reference)
        node.meta["is_in_catalog"] = True
        return replace(
            relation,
            fields=[replace(each, reference=reference) for each in relation.fields],
            schema=table.schema or self._default_schema,
        )

    def _function(self, node: exp.Expr, scope: Scope) -> Relation:
        function = node.this.name.lower()
        allowed = TABLE_FUNCTIONS[self._dialect]
        if function not in allowed:
            raise invalid(f"FROM can call only these functions: {', '.join(allowed)}.")
        self._expression(node.this, scope, "an expression")
        names = list(allowed[function])
        if function == "unnest" and len(node.this.expressions) > 1:
            names = [function] * len(node.this.expressions)
        if not names:
            names = [self._alias_name(node) or function]
        if node.args.get("ordinality"):
            names.append("ordinality")
        unique = UniqueNames()
        fields = [Field(name, node, written_name=unique.take(name)) for name in names]
        relation = self._aliased(node, function, fields)
        if self._dialect == "postgresql":
            # With the list written out, `f.name` cannot be read as the call `name(f)`.
            node.args["alias"].set("columns", [identifier(each.written_name) for each in fields])
        return relation

    def _alias_name(self, node: exp.Expr) -> str:
        alias = node.args.get("alias")
        return name_of(alias.this, self._dialect) if alias else ""

    def _aliased(self, node: exp.Expr, own_name: str, fields: list[Field]) -> Relation:
        self._column_count += len(fields)
        if self._column_count > MAX_SOURCE_COLUMNS:
            raise refusals.too_complex(f"reads tables with over {MAX_SOURCE_COLUMNS:,} columns")
        name = self._alias_name(node) or own_name
        alias = self.aliases.take(name)
        columns = [
            Field(each.name, column_node(alias, each.written_name), each.written_name, each.origins)
            for each in self.renamed(fields, node.args.get("alias"))
        ]
        node.set("alias", exp.TableAlias(this=identifier(alias)))
        return Relation(name=name, alias=alias, fields=columns)

    def renamed(self, fields: list[Field], alias: exp.TableAlias | None) -> list[Field]:
        """The fields under the names that an alias such as `t(a, b)` gives them."""
        names = [name_of(name, self._dialect) for name in alias.columns] if alias else []
        if len(names) > len(fields):
            raise invalid(f"An alias names {len(names)} columns, but its source has {len(fields)}.")
        changed = [replace(each, name=name) for each, name in zip(fields, names, strict=False)]
        return changed + fields[len(names) :]


def has_own_clauses(node: exp.Expr) -> bool:
    """Whether a subquery has clauses outside its parentheses, which an outer query could claim."""
    return any(node.args.get(name) for name in ("with_", "order", "limit", "offset"))


def _is_joined_tables(node: exp.Expr) -> bool:
    """Whether a FROM item is tables in parentheses, and not a query in them."""
    while isinstance(node, exp.Subquery):
        node = node.this
        if isinstance(node, exp.Table) or (isinstance(node, exp.Subquery) and node.alias):
            return True
    return False


def _in_parentheses(values: exp.Values) -> exp.Subquery:
    subquery = exp.Subquery()
    values.replace(subquery)
    for name in ("alias", "joins"):
        subquery.set(name, values.args.pop(name, None))
    subquery.set("this", values)
    return subquery
