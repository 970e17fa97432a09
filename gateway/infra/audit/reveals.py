"""Who saw whose protected values, and when."""

from collections.abc import AsyncIterator
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import String, cast, func

from doorward.gateway.infra.audit.entries import ENTRIES, entry
from doorward.gateway.infra.audit.verify import records
from doorward.gateway.infra.storage.database import Database
from doorward.gateway.infra.storage.tables import audit_logs
from doorward.redaction import mask
from doorward.tools import Pack, RowType


@dataclass(frozen=True)
class Reveal:
    at: str
    viewer: str
    field_class: str
    row: str | None
    name: str | None
    """What the row is called now."""
    rule: str


async def reveals(
    database: Database, pack: Pack, since: datetime | None, viewer: str | None
) -> AsyncIterator[Reveal]:
    conditions = [audit_logs.c.action == "value.reveal"]
    if since:
        conditions.append(audit_logs.c.at >= since)
    if viewer:
        conditions.append(func.lower(audit_logs.c.actor) == viewer.lower())
    types = {row.name: row for row in pack.rows}
    names: dict[str | None, str | None] = {None: None}
    async for stored in records(database, *conditions, source=ENTRIES):
        record = entry(stored)
        row = f"{record.resource_type}:{record.resource_id}" if record.resource_type else None
        if row not in names:
            names[row] = await _name(
                database, types.get(record.resource_type or ""), record.resource_id
            )
        yield Reveal(
            at=record.at.isoformat(timespec="seconds") if record.at else "",
            viewer=record.actor or "",
            field_class=str(record.details.get("class", "")),
            row=row,
            name=names[row],
            rule="(damaged)" if record.damaged else record.details.get("rule", ""),
        )


async def _name(database: Database, row: RowType | None, row_id: str | None) -> str | None:
    if row is None or row.names is None:
        return None
    async with database.read() as db:
        found = (await db.execute(row.names.where(cast(row.key, String) == row_id))).first()
    return mask(str(found[1])) if found else None
