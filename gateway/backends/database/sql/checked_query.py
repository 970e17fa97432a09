"""A SELECT that passed the checker, with what it reads and what it returns."""

from collections.abc import Callable
from dataclasses import dataclass, field

from sqlglot import exp

from doorward.gateway.backends.database.sql.catalog import CatalogColumn, CatalogTable, Dialect
from doorward.gateway.backends.database.sql.writer import Writer

Origin = tuple[CatalogTable, CatalogColumn]


@dataclass(frozen=True, eq=False)
class TableReference:
    """One mention of a catalog table. Its alias is unique in the whole statement."""

    table: CatalogTable
    alias: str
    node: exp.Table
    columns: set[str] = field(default_factory=set)
    """The columns that the statement uses."""


@dataclass(frozen=True)
class OutputColumn:
    name: str
    """The name that the database would give it, which the written SQL may not have."""
    origins: tuple[Origin, ...] = ()
    """The columns that it selects bare. A set operation can have several, an expression none."""

    @property
    def data_class(self) -> str | None:
        return next((column.data_class for _, column in self.origins if column.data_class), None)

    @property
    def is_protected(self) -> bool:
        return any(column.is_protected for _, column in self.origins)


@dataclass(frozen=True)
class CheckedQuery:
    dialect: Dialect
    tree: exp.Expr
    """The resolved tree. Write it with `render`: sqlglot's own generator changes its meaning."""
    references: tuple[TableReference, ...]
    outputs: tuple[OutputColumn, ...]

    def render(
        self, table: Callable[[TableReference], str], parameter: Callable[[str], str]
    ) -> str:
        """The SQL to run. `table` gives the SELECT that stands for a table, and `parameter` the
        driver's marker for a `:name`. Both are called in the order of the text."""
        by_alias = {reference.alias: reference for reference in self.references}
        writer = Writer(self.dialect, lambda alias: f"({table(by_alias[alias])})", parameter)
        return writer.write(self.tree)

    @property
    def tables(self) -> tuple[str, ...]:
        """The row types that the statement reads."""
        return tuple(sorted({reference.table.row_type for reference in self.references}))

    @property
    def classed_columns(self) -> tuple[str, ...]:
        """The classed columns that the statement reads, each as `RowType.column`."""
        names = {
            f"{reference.table.row_type}.{column.name}"
            for reference in self.references
            for column in reference.table.columns
            if column.data_class and column.name in reference.columns
        }
        return tuple(sorted(names))
