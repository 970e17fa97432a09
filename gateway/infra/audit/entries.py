"""A stored audit record as its readers get it. A damaged one is marked, and never raises."""

from datetime import UTC, datetime
from typing import Any

from pydantic import BaseModel
from pydantic_core import from_json
from sqlalchemy import Row, select, type_coerce
from sqlalchemy.types import NullType

from doorward.gateway.infra.audit.trail import GENESIS, link
from doorward.gateway.infra.storage.tables import audit_logs

_earlier = audit_logs.alias("earlier")
_previous_hash = select(_earlier.c.hash).where(_earlier.c.seq == audit_logs.c.seq - 1)
ENTRIES = select(
    *(column for column in audit_logs.c if column.name != "at"),
    type_coerce(audit_logs.c.at, NullType()).label("at"),  # SQLite stores any text as a time.
    _previous_hash.scalar_subquery().label("previous"),
)
"""The query whose rows `entry` reads."""


class Entry(BaseModel):
    seq: int
    id: str
    at: datetime | None
    """None only in a damaged record."""
    actor: str | None
    action: str
    outcome: str
    resource_type: str | None
    resource_id: str | None
    ip_address: str | None
    hash: str
    details: dict[str, Any]
    damaged: bool = False
    """Whether it cannot be read whole, or no longer matches its hash."""
    label: str | None = None
    """What the rows that it is about are called, for a reader who is granted labels."""


def entry(row: Row[*tuple[Any, ...]]) -> Entry:
    stored: dict[str, Any] = {name: _readable(value) for name, value in row._mapping.items()}
    stored["at"] = stored_time(stored["at"])
    details = _details(stored["new_value"])
    damaged = details is None or stored["at"] is None or not _matches_hash(stored)
    return Entry(**stored, details=details or {}, damaged=damaged)


def _matches_hash(stored: dict[str, Any]) -> bool:
    """A record whose predecessor has left the table is judged only by the check of the chain."""
    previous = GENESIS if stored["seq"] == 1 else stored["previous"]
    return previous is None or link(previous, stored) == stored["hash"]


def _readable(value: object) -> object:
    """SQLite stores bytes in a column of any type."""
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def stored_time(stored: Any) -> datetime | None:
    """A record's time in UTC, or None if it is damaged. SQLite takes any value as a time."""
    try:
        moment = stored if isinstance(stored, datetime) else datetime.fromisoformat(stored)
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (TypeError, ValueError, OverflowError):
        return None


def _details(stored: str) -> dict[str, Any] | None:
    try:
        details = from_json(stored)
    except (TypeError, ValueError):
        return None
    return details if isinstance(details, dict) else None
