"""Resolves every name in a statement, and keeps protected columns from steering its answer.

The tree is changed in place. Afterwards each column is `"alias"."column"` with an alias that is
unique in the statement, so the database can only read a name as the resolver did.
"""

from collections.abc import Callable, Collection
from dataclasses import replace

from sqlglot import exp

from doorward.gateway.backends.database.sql import refusals
from doorward.gateway.backends.database.sql.catalog import Catalog
from doorward.gateway.backends.database.sql.from_clause import FromResolver, has_own_clauses
from doorward.gateway.backends.database.sql.grammar import unsupported
from doorward.gateway.backends.database.sql.grouping import (
    group_by_dependent_columns,
    grouping_keys,
    without_parentheses,
)
from doorward.gateway.backends.database.sql.output_names import output_name
from doorward.gateway.backends.database.sql.refusals import invalid, shown
from doorward.gateway.backends.database.sql.scope import (
    CommonTable,
    Field,
    Relation,
    Scope,
    UniqueNames,
    folded,
    identifier,
    name_of,
)
from doorward.gateway.backends.database.sql.whole_row import whole_row

MAX_COLUMNS = 1600
MAX_KEYS = 500
MAX_EXPANDED_NODES = 30_000

_QUERIES = (exp.Select, exp.SetOperation, exp.Subquery, exp.Values)
_CLAUSES = {"where": "a filter", "having": "a filter", "windows": "a window"}
_ENCLOSING = (exp.Subquery, exp.CTE, exp.Exists, exp.All)
_TAKE_TEXT = (exp.Predicate, exp.Escape, exp.If, exp.Case)

OnFirstBranch = Callable[[list[Field]], None]


class Resolver:
    def __init__(self, catalog: Catalog, parameters: Collection[str]) -> None:
        self._dialect = catalog.dialect
        self._parameters = parameters
        self._expanded_nodes = 0
        self._key_count = 0
        self.sources = FromResolver(catalog, self.query, self._expression, self._read)

    def query(
        self, node: exp.Expr, outer: Scope, on_first_branch: OnFirstBranch | None = None
    ) -> list[Field]:
        """Resolves a query of any kind, and gives its columns.

        `on_first_branch` gets the columns of a UNION's first branch before the others are read.
        """
        if not isinstance(node, _QUERIES) or node.args.get("alias"):
            raise invalid(unsupported(f"{node.key} in place of a SELECT"))
        if isinstance(node, exp.Subquery):
            is_enclosed = node.parent is None or isinstance(node.parent, _ENCLOSING)
            if node.args.get("joins") or (has_own_clauses(node) and not is_enclosed):
                raise invalid(unsupported("a clause in that place"))
        scope = self._common_tables(node, outer)
        if isinstance(node, exp.SetOperation):
            fields = self._set_operation(node, scope, on_first_branch)
        elif isinstance(node, exp.Subquery):
            fields = self.query(node.this, scope, on_first_branch)
        else:
            if isinstance(node, exp.Select):
                fields = self._select(node, scope)
            else:
                fields = self._values(node, scope)
            if on_first_branch:
                on_first_branch(fields)
        if not isinstance(node, exp.Select):
            self._order_by_outputs(node, fields, scope)
        for name in ("limit", "offset"):
            if clause := node.args.get(name):
                self._expression(clause, scope, "a limit")
        return fields

    def _common_tables(self, node: exp.Expr, outer: Scope) -> Scope:
        clause = node.args.get("with_")
        if not clause:
            return outer
        scope = outer.inner()
        for definition in clause.expressions:
            self._common_table(definition, scope, clause.recursive or self._dialect == "sqlite")
        return scope

    def _common_table(self, definition: exp.CTE, scope: Scope, may_recur: bool) -> None:
        alias = definition.args["alias"]
        name = folded(name_of(alias.this, self._dialect), self._dialect)
        if name in scope.common_tables:
            raise invalid(f"WITH defines {shown(name)} twice. Give each its own name.")
        # Under this name it cannot stand in for a table that the policy's own SQL reads.
        written_name = "with " + self.sources.aliases.take(f"{name}_query")

        def define(fields: list[Field]) -> None:
            scope.common_tables[name] = CommonTable(
                written_name, self.sources.renamed(fields, alias)
            )

        define(self.query(definition.this, scope, define if may_recur else None))
        definition.set("alias", exp.TableAlias(this=identifier(written_name)))

    def _set_operation(
        self, node: exp.SetOperation, scope: Scope, on_first_branch: OnFirstBranch | None
    ) -> list[Field]:
        left = self.query(node.this, scope, on_first_branch)
        right = self.query(node.expression, scope)
        operation = node.key.upper()
        if len(left) != len(right):
            raise invalid(f"The sides of {operation} have {len(left)} and {len(right)} columns.")
        if node.args.get("distinct") or not isinstance(node, exp.Union):
            _refuse_protected(
                left + right, f"{operation}, which compares rows (UNION ALL does not)"
            )
        fields = []
        for ours, theirs in zip(left, right, strict=True):
            is_alike = ours.output.data_class == theirs.output.data_class
            if not (is_alike and ours.protected_name and theirs.protected_name):
                _refuse_protected([ours, theirs], "a UNION ALL with values of another class")
            origins = {
                (table.row_type, column.name): (table, column)
                for table, column in ours.origins + theirs.origins
            }
            fields.append(replace(ours, origins=tuple(origins.values())))
        return fields

    def _values(self, node: exp.Expr, scope: Scope) -> list[Field]:
        for row in node.expressions:
            self._expression(row, scope, "VALUES")
        names = [f"column{index + 1}" for index in range(len(node.expressions[0].expressions))]
        return [Field(name, node, written_name=name) for name in names]

    def _select(self, node: exp.Select, outer: Scope) -> list[Field]:
        scope = outer.inner(self.sources.resolve(node, outer))
        scope.outputs.extend(self._select_list(node, scope))
        for name, use in _CLAUSES.items():
            clauses = node.args.get(name) or []
            if not isinstance(clauses, list):
                clauses = [clauses]
            for clause in clauses:
                self._expression(clause, scope, use)
        if distinct := node.args.get("distinct"):
            if distinct.args.get("on"):
                for key in list(distinct.args["on"].expressions):
                    self._key(key, scope, "DISTINCT ON")
            else:
                _refuse_protected(scope.outputs, "SELECT DISTINCT")
        if order := node.args.get("order"):
            for ordered in order.expressions:
                self._key(ordered.this, scope, "a sort")
        if group := node.args.get("group"):
            for key in list(grouping_keys(group.expressions)):
                self._key(key, scope, "a grouping", prefers_source=True)
            if self._dialect == "postgresql":
                aliases = {relation.alias for relation in scope.sources.relations}
                own = [each for each in self.sources.references if each.alias in aliases]
                group_by_dependent_columns(node, own)
        return scope.outputs

    def _select_list(self, node: exp.Select, scope: Scope) -> list[Field]:
        if not node.expressions and isinstance(node.parent, exp.Exists):
            node.append("expressions", exp.Literal.number(1))
        fields: list[Field] = []
        for item in list(node.expressions):
            bare = without_parentheses(item)
            if isinstance(item, exp.Star):
                fields += [self._selected(each) for each in scope.sources.fields]
            elif isinstance(bare, exp.Column) and bare.is_star:
                fields += [self._selected(each) for each in scope.qualifier(bare).fields]
            else:
                fields.append(self._select_item(item, scope))
            if len(fields) > MAX_COLUMNS:
                raise refusals.too_complex(f"selects more than {MAX_COLUMNS:,} columns")
        if not fields:
            raise invalid("A SELECT needs at least one column, and * needs a FROM.")
        unique = UniqueNames()
        fields = [replace(each, written_name=unique.take(each.name)) for each in fields]
        items = [exp.Alias(this=each.value, alias=identifier(each.written_name)) for each in fields]
        node.set("expressions", items)
        return fields

    def _selected(self, source: Field) -> Field:
        return Field(source.name, self._read(source), origins=source.origins)

    def _select_item(self, item: exp.Expr, scope: Scope) -> Field:
        """Resolves one item of a select list. Only here can a protected column be named."""
        name = output_name(item, self._dialect)
        value = item.this if isinstance(item, exp.Alias) else item
        bare = without_parentheses(value)
        if isinstance(bare, exp.Column) and not bare.is_star and (source := scope.find(bare)):
            selected = self._selected(source)
            return replace(selected, name=name) if isinstance(item, exp.Alias) else selected
        if isinstance(bare, exp.Subquery):
            columns = self.query(bare, scope)
            if len(columns) != 1:
                raise invalid("A subquery in a select list must give one column.")
            return Field(name, bare, origins=columns[0].origins)
        holder = exp.Paren(this=value)
        self._expression(holder, scope, "an expression")
        return Field(name, holder.this)

    def _key(self, key: exp.Expr, scope: Scope, use: str, *, prefers_source: bool = False) -> None:
        """Resolves a key to sort or group by, which may be an output's name or position."""
        self._count_key()
        is_source = prefers_source and _names_a_source_column(key, scope)
        if not is_source and (position := _position(key, scope.outputs, scope)):
            _refuse_protected([scope.outputs[position - 1]], use)
            _replace(key, _position_node(position))
            return
        holder = exp.Paren()
        _replace(key, holder)
        holder.set("this", key)
        self._expression(holder, scope, use)
        if not holder.find(exp.Column, exp.Anonymous, exp.Select):
            # The database may fold a constant such as `- -2` into a position.
            _refuse_protected(scope.outputs, f"{use} by a constant")
        _replace(holder, holder.this)

    def _order_by_outputs(self, node: exp.Expr, fields: list[Field], scope: Scope) -> None:
        """Resolves the ORDER BY of a set operation, which can name only its output columns."""
        order = node.args.get("order")
        if not order:
            return
        for ordered in order.expressions:
            self._count_key()
            key = ordered.this
            if isinstance(key, exp.Collate):
                self._collation(key)
                key = key.this
            if isinstance(key, exp.Column) and self._dialect == "sqlite":
                key.set("table", None)
            position = _position(key, fields, scope)
            if not position:
                raise invalid("After a set operation, ORDER BY takes an output's name or position.")
            _refuse_protected([fields[position - 1]], "a sort")
            _replace(key, _position_node(position))

    def _count_key(self) -> None:
        self._key_count += 1
        if self._key_count > MAX_KEYS:
            raise refusals.too_complex(f"sorts and groups by more than {MAX_KEYS} keys")

    def _expression(self, root: exp.Expr, scope: Scope, use: str) -> None:
        """Resolves an expression, in which no protected column may appear."""
        pending = [root]
        while pending:
            node = pending.pop()
            match node:
                case exp.Column():
                    self._column(node, scope, use)
                case exp.Exists():
                    self.query(node.this, scope)  # EXISTS ignores the columns' values.
                case exp.Select() | exp.SetOperation() | exp.Subquery() | exp.Values():
                    _refuse_protected(self.query(node, scope), use)
                case exp.Collate():
                    self._collation(node)
                    pending.append(node.this)
                case exp.Placeholder():
                    self._parameter(node)
                case exp.Identifier() if _names_a_window_or_argument(node):
                    node.set("this", name_of(node, self._dialect))
                case exp.Star() if _is_count_star(node):
                    pass
                case exp.Identifier() | exp.Star() | exp.Alias() | exp.Table():
                    raise invalid(unsupported(f"{node.key} inside an expression"))
                case exp.DataType():
                    pass
                case _:
                    pending.extend(node.iter_expressions(reverse=True))

    def _column(self, node: exp.Column, scope: Scope, use: str) -> None:
        source = None if node.is_star else scope.find(node)
        if source:
            _refuse_protected([source], use)
            value = self._read(source)
            _replace(node, value if isinstance(value, exp.Column) else exp.Paren(this=value))
        elif self._dialect == "postgresql" and (relation := _whole_row_named(node, scope)):
            for each in relation.fields:
                if not each.protected_name:
                    self._read(each)
            _replace(node, whole_row(relation, self.sources.aliases.take("row")))
        elif self._dialect == "sqlite" and _is_double_quoted_string(node):
            _replace(node, exp.Literal.string(node.name))
        else:
            raise invalid(scope.unknown_column(node))

    def _read(self, source: Field) -> exp.Expr:
        """A copy of a field's value. Its table's reference notes that the column is used."""
        if source.reference:
            source.reference.columns.add(source.written_name)
        self._expanded_nodes += sum(1 for _ in source.value.walk())
        if self._expanded_nodes > MAX_EXPANDED_NODES:
            raise refusals.too_complex("is too large once each * and alias is written out")
        return source.value.copy()

    def _collation(self, node: exp.Collate) -> None:
        name = node.expression
        if not isinstance(name, (exp.Identifier, exp.Var)):
            raise invalid("COLLATE takes the name of a collation.")
        node.set("expression", identifier(name.name))

    def _parameter(self, node: exp.Placeholder) -> None:
        if not self._parameters:
            raise invalid(unsupported("parameter"))
        if node.name not in self._parameters:
            known = ", ".join(f":{name}" for name in self._parameters)
            raise invalid(f"The parameter :{node.name[:63]} is not declared. Those are: {known}.")


def _refuse_protected(fields: list[Field], use: str) -> None:
    for each in fields:
        if each.protected_name:
            raise refusals.protected(each.protected_name, use)


def _replace(node: exp.Expr, new: exp.Expr) -> None:
    """As sqlglot's `replace`, which visits every sibling and so is quadratic over a long list."""
    if node.parent is None or node.arg_key is None or node.index is None:
        node.replace(new)
        return
    node.parent.args[node.arg_key][node.index] = new
    new.parent = node.parent
    new.arg_key = node.arg_key
    new.index = node.index


def _bare_name(node: exp.Expr, scope: Scope) -> str | None:
    if isinstance(node, exp.Column) and not node.args.get("table"):
        return name_of(node.this, scope.dialect)
    return None


def _names_a_source_column(key: exp.Expr, scope: Scope) -> bool:
    name = _bare_name(key, scope)
    return name is not None and bool(scope.named(name, scope.sources.candidates(name)))


def _position(key: exp.Expr, outputs: list[Field], scope: Scope) -> int | None:
    """The position, from 1, of the output that a key names or numbers."""
    key = without_parentheses(key)
    if isinstance(key, exp.Literal) and key.is_number and key.name.isdecimal():
        if not 1 <= int(key.name) <= len(outputs):
            raise invalid(f"A position to sort or group by must be from 1 to {len(outputs)}.")
        return int(key.name)
    name = _bare_name(key, scope)
    named = scope.named(name, outputs) if name else []
    if not named:
        return None
    if scope.dialect == "postgresql" and any(each.value != named[0].value for each in named[1:]):
        scope.only(named[0].name, named)
    return outputs.index(named[0]) + 1


def _position_node(position: int) -> exp.Expr:
    node = exp.Literal.number(position)
    node.meta["position"] = True
    return node


def _whole_row_named(node: exp.Column, scope: Scope) -> Relation | None:
    if node.is_star:
        return scope.qualifier(node)
    name = _bare_name(node, scope)
    return scope.relation(name) if name else None


def _is_double_quoted_string(node: exp.Column) -> bool:
    """Whether this is text, as in `name = "Ann"` or `strftime("%Y", day)`.

    SQLite reads any unknown name in double quotes as text, so `sum("totl")` would silently be 0.
    """
    if node.args.get("table") or not node.this.meta.get("in_double_quotes"):
        return False
    is_value = isinstance(node.parent, _TAKE_TEXT) and node.arg_key != "this"
    return is_value or not node.name[:1].isalpha()


def _names_a_window_or_argument(node: exp.Identifier) -> bool:
    parent = node.parent
    if isinstance(parent, exp.Window):
        return node.arg_key == "alias" or (node.arg_key == "this" and parent.arg_key == "windows")
    return isinstance(parent, exp.Kwarg) and node.arg_key == "this"


def _is_count_star(node: exp.Star) -> bool:
    return isinstance(node.parent, exp.Anonymous) and node.parent.name.lower() == "count"
