"""Which phone numbers have opted out of an organisation's texts."""

from collections.abc import Collection

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Integer,
    Select,
    Table,
    Text,
    UniqueConstraint,
    func,
    select,
)

from doorward.gateway.infra.storage.tables import metadata
from doorward.tools import Id, UtcDateTime

OPTED_OUT = "That number has opted out of texts, until it texts START."

opt_outs = Table(
    "doorward_opt_outs",
    metadata,
    Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    Column("org_id", Text, nullable=False),
    Column("number", Text, nullable=False),
    Column("event_id", Text, nullable=False),  # The inbound message, or the text that was refused.
    Column("opted_out", Boolean, nullable=False),
    Column("at", UtcDateTime, nullable=False),
    UniqueConstraint("org_id", "number", "event_id"),
)
"""Every opt-out and opt-in. A number's latest row holds, and the others make a retry harmless."""


def mark_of(org_id: Id, number: str) -> Select[bool]:
    """Selects whether a number is opted out. One that has never opted out or in gives no row."""
    of_number = (opt_outs.c.org_id == str(org_id)) & (opt_outs.c.number == number)
    query = opt_outs.select().with_only_columns(opt_outs.c.opted_out).where(of_number)
    return query.order_by(opt_outs.c.id.desc()).limit(1)


def opted_out_among(org_id: Id, numbers: Collection[str]) -> Select[str]:
    """Selects those of the numbers that are opted out."""
    c = opt_outs.c
    latest = select(func.max(c.id)).where(c.org_id == str(org_id), c.number.in_(numbers))
    return select(c.number).where(c.id.in_(latest.group_by(c.number)), c.opted_out)
