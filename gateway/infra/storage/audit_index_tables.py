"""What keeps the console's searches quick. Triggers derive all of it from `audit_logs`.

None of it is part of the chain. An empty text stands for a missing organisation, actor or topic.
"""

from sqlalchemy import BigInteger, Column, Index, Integer, Table, Text

from doorward.gateway.infra.storage.tables import metadata

series = Table(  # One row for each combination that a record has had.
    "doorward_audit_series",
    metadata,
    Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    Column("org_id", Text, nullable=False),
    Column("actor", Text, nullable=False),  # In lower case, as the topic is.
    Column("topic", Text, nullable=False),  # "tool:NAME" or "class:NAME".
    Column("action", Text, nullable=False),
    Column("outcome", Text, nullable=False),
    Index(
        "ix_doorward_audit_series_actor",
        "org_id",
        "actor",
        "topic",
        "action",
        "outcome",
        unique=True,
    ),
    Index("ix_doorward_audit_series_action", "org_id", "action", "outcome", "topic"),
)

members = Table(
    "doorward_audit_members",
    metadata,
    Column("series_id", BigInteger, primary_key=True),
    Column("seq", BigInteger, primary_key=True),
)

periods = Table(
    "doorward_audit_periods",
    metadata,
    Column("org_id", Text, primary_key=True),
    Column("actor", Text, primary_key=True),  # Empty for the whole organisation.
    Column("seconds", Integer, primary_key=True),
    Column("start", BigInteger, primary_key=True),  # Unix time
    Column("calls", BigInteger, nullable=False),
    Column("denied", BigInteger, nullable=False),
    Column("first_seq", BigInteger, nullable=False),
    Column("last_seq", BigInteger, nullable=False),
)
