"""The tables and columns that exist for one caller's SQL."""

from dataclasses import dataclass
from typing import Literal

Dialect = Literal["postgresql", "sqlite"]


@dataclass(frozen=True)
class CatalogColumn:
    name: str
    type: str = ""
    is_enum: bool = False
    data_class: str | None = None
    is_protected: bool = False
    """Whether the model may not see its values. Such a column can only be selected bare."""


@dataclass(frozen=True)
class CatalogTable:
    row_type: str
    schema: str | None
    name: str
    columns: tuple[CatalogColumn, ...]
    key: tuple[str, ...] = ()


@dataclass(frozen=True)
class Catalog:
    """Holds only the tables that the caller can reach, so that no refusal can tell of another."""

    dialect: Dialect
    tables: tuple[CatalogTable, ...]
