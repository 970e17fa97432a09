"""Keeps the labels and links of records. Both tables only help readers, and are not hashed."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, NamedTuple

from sqlalchemy import Table
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.ext.asyncio import AsyncConnection

from doorward.gateway.infra.storage.tables import audit_labels, audit_links


class LabelRow(NamedTuple):
    org_id: str
    resource_type: str
    resource_id: str
    text: str
    external_id: str
    fields: str


class LinkRow(NamedTuple):
    key: str
    record_id: str


@dataclass(frozen=True)
class SideRows:
    labels: Sequence[LabelRow]
    links: Sequence[LinkRow]

    async def insert(self, connection: AsyncConnection) -> None:
        """A label that is there already keeps its time. Sorting avoids a deadlock."""
        now = datetime.now(UTC)
        labels = [{**label._asdict(), "since": now} for label in sorted(self.labels)]
        await _insert(connection, audit_labels, labels)
        await _insert(connection, audit_links, [link._asdict() for link in self.links])


async def _insert(connection: AsyncConnection, table: Table, rows: list[dict[str, Any]]) -> None:
    if rows:
        dialect: Any = sqlite if connection.dialect.name == "sqlite" else postgresql
        await connection.execute(dialect.insert(table).on_conflict_do_nothing(), rows)
