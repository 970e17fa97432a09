"""What a reviewer accepted of a database's schema. Only what is pinned exists for rules and SQL."""

from functools import cached_property
from typing import Annotated, Literal

from pydantic import BaseModel, Field

Dialect = Literal["postgresql", "sqlite"]
ColumnKind = Literal[
    "boolean", "integer", "float", "decimal", "text", "char", "citext", "enum", "uuid",
    "date", "time", "timestamp", "timestamptz", "json", "array", "binary", "other",
]  # fmt: skip
_Name = Annotated[str, Field(min_length=1)]


class _Pin(BaseModel, frozen=True, extra="forbid"):
    pass


class ColumnPin(_Pin, frozen=True):
    name: _Name
    type: str
    """The type as the database writes it, such as `numeric(10,2)`. A domain has its base type's."""
    kind: ColumnKind
    """`char` is PostgreSQL's blank-padded `char(n)`."""
    nullable: bool = True
    collation: str | None = None
    """It is None for the database's default."""
    values: tuple[str, ...] = ()
    """An enum's labels."""
    has_default: bool = False
    """Whether an insert may leave it out, as it may a serial key."""
    generated: bool = False
    """Whether only the database may set it."""
    origins: tuple[tuple[str, str, str], ...] = ()
    """The schema, the table and the name of each column from which a view's column is made."""


class ForeignKeyPin(_Pin, frozen=True):
    columns: tuple[str, ...] = Field(min_length=1)
    target_schema: _Name
    target_table: _Name
    target_columns: tuple[str, ...] = Field(min_length=1)


class TablePin(_Pin, frozen=True, validate_by_name=True, serialize_by_alias=True):
    schema_name: _Name = Field(alias="schema")
    """It is `main` on SQLite."""
    name: _Name
    is_view: bool = False
    definition: str | None = None
    """A digest of a view's SQL."""
    sources: tuple[tuple[str, str], ...] = ()
    """The schema and the name of each table or view that a view reads."""
    columns: tuple[ColumnPin, ...] = Field(min_length=1)
    key: tuple[str, ...] = ()
    """The primary key's columns. A view or a keyless table has none."""
    foreign_keys: tuple[ForeignKeyPin, ...] = ()

    @cached_property
    def columns_by_name(self) -> dict[str, ColumnPin]:
        return {column.name: column for column in self.columns}


class DatabasePin(_Pin, frozen=True):
    dialect: Dialect
    tables: dict[str, TablePin]
    """Each table and view, by the name of its row type."""
    left_out: tuple[str, ...] = ()
    """The qualified names of the tables and columns that a reviewer did not take."""
    exclude: tuple[str, ...] = ()
    """The patterns of `--exclude`. A new table that matches one is no drift."""
