"""Appends records to the audit trail's hash chain."""

import asyncio
import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any
from uuid import uuid4

from pydantic_core import to_json
from sqlalchemy import bindparam, func, select
from sqlalchemy.ext.asyncio import AsyncConnection

from doorward.gateway.infra.audit.labels import Label
from doorward.gateway.infra.audit.links import link_keys
from doorward.gateway.infra.audit.side_tables import LabelRow, LinkRow, SideRows
from doorward.gateway.infra.storage.database import Database, lock_key
from doorward.gateway.infra.storage.tables import audit_logs
from doorward.gateway.policy.bounded_cache import BoundedCache
from doorward.tools import Principal

GENESIS = "0" * 64

# Stored chains depend on this list and its order. It cannot change without a new format.
HASHED = (
    "seq",
    "id",
    "at",
    "org_id",
    "actor_id",
    "actor",
    "action",
    "outcome",
    "resource_type",
    "resource_id",
    "old_value",
    "new_value",
    "ip_address",
)
_LOCK = "audit"
_APPEND = select(func.audit_logs_append(bindparam("lock"), bindparam("records")))
_HEAD = select(audit_logs.c.seq, audit_logs.c.hash).order_by(audit_logs.c.seq.desc()).limit(1)


@dataclass(frozen=True)
class Record:
    action: str
    actor: Principal | None
    address: str | None
    resource_type: str | None
    resource_id: str | None
    details: Mapping[str, object]
    """Stored as `new_value`. It never holds a message, an argument's free text or a result."""
    outcome: str
    id: str
    clean_reply: str | None = None
    """See `chat.trusted_replies`. It is not part of the chain."""
    org_id: str | None = None
    """For a record that has no actor, and is about one organisation."""
    label: Label | None = None
    """What the resource is called, masked. It is not part of the chain."""

    @staticmethod
    def of_gateway(
        action: str,
        resource: tuple[str, str | None],
        details: Mapping[str, object],
        outcome: str = "allowed",
    ) -> "Record":
        """A record of what the gateway or its operator does, which has no actor."""
        resource_type, resource_id = resource
        return Record(
            action=action,
            actor=None,
            address=None,
            resource_type=resource_type,
            resource_id=resource_id,
            details=details,
            outcome=outcome,
            id=uuid4().hex,
        )


def link(previous: str, row: Mapping[Any, Any]) -> str:
    """The hash of a row, which covers the hash of the row before it."""
    return hashlib.sha256(json.dumps([previous, *_hashed(row)]).encode()).hexdigest()


def _hashed(row: Mapping[Any, Any]) -> list[object]:
    return [row[name].isoformat() if name == "at" else row[name] for name in HASHED]


def unlinked(records: Sequence[Record]) -> dict[str, object]:
    """The arguments of PostgreSQL's `audit_logs_append`, which finishes `link` under the lock."""
    now = datetime.now(UTC)
    rows = [_row(record, 0, now) for record in records]
    for row in rows:
        row["hash"] = json.dumps(_hashed(row)[1:]).removeprefix("[")
    return {"lock": lock_key(_LOCK), "records": to_json(rows).decode()}


class Trail:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._waiting: list[Record] = []
        self._next_batch: asyncio.Task[None] | None = None
        self._one_batch = asyncio.Lock()
        self._stored_labels: BoundedCache[LabelRow, bool] = BoundedCache(10_000)

    async def append(self, connection: AsyncConnection, records: Sequence[Record]) -> None:
        """Adds records to an open write, so that they commit with it or not at all."""
        await self._database.lock(connection, _LOCK)
        seq, previous = (await connection.execute(_HEAD)).first() or (0, GENESIS)
        await self._side_rows(records).insert(connection)
        now = datetime.now(UTC)
        rows = []
        for position, record in enumerate(records, seq + 1):
            row = _row(record, position, now)
            previous = link(previous, row)
            row["hash"] = previous
            rows.append(row)
        await connection.execute(audit_logs.insert(), rows)

    async def record(self, *records: Record) -> None:
        """Returns once the records are durable. Those that wait at the same time share a commit.

        The caller must hold no connection. If it is cancelled, the records are still written.
        """
        self._waiting += records
        if self._next_batch is None:
            self._next_batch = asyncio.create_task(self._write_batch())
        await asyncio.shield(self._next_batch)

    async def _write_batch(self) -> None:
        async with self._one_batch:
            records = self._waiting
            self._waiting = []
            self._next_batch = None
            side_rows = self._side_rows(records)
            if self._database.is_sqlite:
                async with self._database.write() as connection:
                    await self.append(connection, records)
            else:
                if side_rows.labels or side_rows.links:
                    async with self._database.write() as connection:
                        await side_rows.insert(connection)
                await self._database.execute(_APPEND, unlinked(records))
            for label in side_rows.labels:
                self._stored_labels[label] = True

    def _side_rows(self, records: Sequence[Record]) -> SideRows:
        """Leaves out the labels that are known to be stored, so that most reads add no query."""
        labels = {label for label in map(_label_row, records) if label}
        links = [
            LinkRow(key=key, record_id=record.id)
            for record in records
            for key in link_keys(record.resource_type, record.resource_id, record.details)
        ]
        return SideRows([label for label in labels if label not in self._stored_labels], links)


def _label_row(record: Record) -> LabelRow | None:
    if not (record.label and record.actor and record.resource_type and record.resource_id):
        return None
    return LabelRow(
        org_id=str(record.actor.org_id),
        resource_type=record.resource_type,
        resource_id=record.resource_id,
        text=record.label.text,
        external_id=record.label.external_id,
        fields=" ".join(record.label.fields),
    )


def _row(record: Record, seq: int, at: datetime) -> dict[str, Any]:
    actor = record.actor
    return {
        "seq": seq,
        "id": record.id,
        "at": at,
        "org_id": str(actor.org_id) if actor else record.org_id,
        "actor_id": str(actor.id) if actor else None,
        "actor": actor.email if actor else None,
        "action": record.action,
        "outcome": record.outcome,
        "resource_type": record.resource_type,
        "resource_id": record.resource_id,
        "old_value": None,
        "new_value": json.dumps(record.details, separators=(",", ":"), default=str),
        "ip_address": record.address,
        "clean_reply": record.clean_reply,
    }
