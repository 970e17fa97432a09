"""The tables of agents' work. Their text is masked before it is stored."""

from typing import Any

from sqlalchemy import JSON, BigInteger, Boolean, Column, ForeignKey, Index, Integer, Table, Text

from doorward.gateway.infra.storage.tables import metadata
from doorward.tools import UtcDateTime


def _work_columns() -> list[Column[Any]]:
    """The columns that runs and schedules share.

    `member` is the address of a personal agent's member. `tools` narrows a hand-off.
    """
    return [
        Column("id", Text, primary_key=True),
        Column("org_id", Text, nullable=False),
        Column("agent", Text, nullable=False),
        Column("member", Text),
        Column("member_id", Text),
        Column("contact", Text),
        Column("started_by", Text),
        Column("handed_to", Text),
        Column("tools", JSON(none_as_null=True)),
        Column("feature", Text, nullable=False),
        Column("goal", Text, nullable=False),
        Column("untrusted", Boolean, nullable=False),
        Column("state", Text, nullable=False),
        Column("created_at", UtcDateTime, nullable=False),
    ]


def _run_id() -> Column[Any]:
    return Column("run_id", ForeignKey(runs.c.id, ondelete="CASCADE"), nullable=False, index=True)


runs = Table(
    "doorward_runs",
    metadata,
    *_work_columns(),
    Column("data", JSON, nullable=False),
    Column("roles", Text, nullable=False, server_default="[]"),  # Its member's, as a JSON list.
    Column("step", Integer, nullable=False),
    Column("turns", Integer, nullable=False),
    Column("ticket", Text),
    Column("lease", Text),
    Column("due_at", UtcDateTime),
    Index("ix_doorward_runs_org", "org_id", "created_at"),
    Index("ix_doorward_runs_contact", "org_id", "contact", "created_at"),
    Index("ix_doorward_runs_state", "state"),
)

events = Table(
    "doorward_events",
    metadata,
    Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    _run_id(),
    Column("lease", Text),
    Column("kind", Text, nullable=False),
    Column("text", Text, nullable=False),
    Column("at", UtcDateTime, nullable=False),
)

requests = Table(
    "doorward_requests",
    metadata,
    Column("id", Text, primary_key=True),
    _run_id(),
    Column("kind", Text, nullable=False),
    Column("text", Text, nullable=False),
    Column("options", JSON, nullable=False),
    Column("state", Text, nullable=False, index=True),
    Column("created_at", UtcDateTime, nullable=False),
)

schedules = Table(
    "doorward_schedules",
    metadata,
    *_work_columns(),
    Column("due_at", UtcDateTime),
    Column("cron", Text),
    Column("timezone", Text, nullable=False),
    Index("ix_doorward_schedules_org", "org_id", "state"),
)

memories = Table(
    "doorward_memories",
    metadata,
    Column("id", Text, primary_key=True),
    Column("owner", Text, nullable=False, index=True),
    Column("contact", Text),
    Column("text", Text, nullable=False),
    Column("untrusted", Boolean, nullable=False),
    Column("created_at", UtcDateTime, nullable=False),
)

outbox = Table(
    "doorward_outbox",
    metadata,
    Column("id", Text, primary_key=True),
    Column("org_id", Text, nullable=False),
    Column("contact", Text),
    Column("sender_id", Text, nullable=False),
    Column("sender", Text, nullable=False),
    Column("run_id", Text, index=True),
    Column("lease", Text),
    Column("decision_id", Text, nullable=False),
    Column("medium", Text, nullable=False),
    Column("recipient", Text, nullable=False),
    Column("subject", Text, nullable=False),
    Column("body", Text, nullable=False),
    Column("state", Text, nullable=False),
    Column("cause", Text),
    Column("created_at", UtcDateTime, nullable=False),
    Column("row_id", Text),  # The pack's own record of the message.
    Column("carrier_id", Text, index=True),
    Index("ix_doorward_outbox_org", "org_id", "created_at"),
)

inbound = Table(
    "doorward_inbound",
    metadata,
    Column("id", Text, primary_key=True),
    Column("org_id", Text, nullable=False),
    Column("contact", Text, nullable=False),
    Column("channel", Text, nullable=False),
    Column("text", Text, nullable=False),
    Column("row_id", Text),  # The pack's own record of the message.
    Column("state", Text, nullable=False),  # `waiting`, `answered` or `dismissed`.
    Column("proposal_id", Text),  # A person's reply that waits for approval.
    Column("letter_id", Text, index=True),  # The answer, in the outbox.
    Column("created_at", UtcDateTime, nullable=False),
    Index("ix_doorward_inbound_org", "org_id", "state", "contact"),
)

unassigned = Table(
    "doorward_unassigned",
    metadata,
    Column("id", Text, primary_key=True),
    Column("org_id", Text, nullable=False),
    Column("channel", Text, nullable=False),  # `sms`, `email` or `call`.
    Column("address", Text, nullable=False),
    Column("candidates", Text, nullable=False),  # A JSON list of the contacts who share it.
    Column("text", Text, nullable=False),
    Column("sealed", Text),  # The text as it came, encrypted.
    Column("details", JSON, nullable=False),  # The webhook's other fields.
    Column("state", Text, nullable=False),  # `waiting`, `assigned` or `dismissed`.
    Column("contact", Text),
    Column("created_at", UtcDateTime, nullable=False),
    Index("ix_doorward_unassigned_org", "org_id", "state", "created_at"),
)
