"""What reading a schema finds."""

import hashlib
from dataclasses import dataclass, field

from doorward.gateway.policy.catalog.database import Dialect, TablePin


@dataclass
class FoundSchema:
    dialect: Dialect
    tables: list[TablePin] = field(default_factory=list)
    unsupported: dict[str, str] = field(default_factory=dict)
    """Why a table or a column cannot be pinned, by its qualified name."""
    definitions: dict[tuple[str, str], str] = field(default_factory=dict)
    """Each view's SQL, by its schema and its name."""


def qualified_name(table: TablePin) -> str:
    return f"{table.schema_name}.{table.name}"


def digest(definition: str | None) -> str | None:
    """A view's SQL may hold values, so the lock keeps only its hash."""
    if definition is None:
        return None
    return hashlib.sha256(definition.encode()).hexdigest()[:32]
