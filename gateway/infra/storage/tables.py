"""The gateway's own tables. A pack's ids are opaque here, and stored as text."""

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Date,
    ForeignKey,
    Index,
    Integer,
    MetaData,
    Table,
    Text,
    select,
    text,
    true,
)
from sqlalchemy.ext.asyncio import AsyncConnection

from doorward.tools import UtcDateTime

metadata = MetaData()
_HAS_REPLY = text("clean_reply IS NOT NULL")
_IS_HELD = text("outcome = 'pending'")
_HAS_RESOURCE = text("resource_id IS NOT NULL")


def is_id(given: str) -> bool:
    """Whether it could name a conversation or a proposal. PostgreSQL refuses some other text."""
    return len(given) == 32 and given.isascii() and given.isalnum()


facts = Table(
    "doorward_facts",
    metadata,
    Column("name", Text, primary_key=True),
    Column("value", Text, nullable=False),
)

audit_logs = Table(
    "audit_logs",
    metadata,
    Column("seq", BigInteger, primary_key=True, autoincrement=False),
    Column("id", Text, nullable=False),
    Column("at", UtcDateTime, nullable=False),
    Column("org_id", Text),
    Column("actor_id", Text),
    Column("actor", Text),
    Column("action", Text, nullable=False),
    Column("outcome", Text, nullable=False),
    Column("resource_type", Text),
    Column("resource_id", Text),
    Column("old_value", Text),
    Column("new_value", Text, nullable=False),
    Column("ip_address", Text),
    Column("hash", Text, nullable=False),
    Column("clean_reply", Text),
    Index(
        "ix_audit_logs_reply", "clean_reply", postgresql_where=_HAS_REPLY, sqlite_where=_HAS_REPLY
    ),
    Index("ix_audit_logs_id", "id"),
    Index(
        "ix_audit_logs_resource",
        *("resource_type", "resource_id", "seq"),
        postgresql_where=_HAS_RESOURCE,
        sqlite_where=_HAS_RESOURCE,
    ),
    Index(
        "ix_audit_logs_held",
        *("resource_type", "resource_id", "seq"),
        postgresql_where=_IS_HELD,
        sqlite_where=_IS_HELD,
    ),
    Index("ix_audit_logs_org", "org_id", "seq"),
    Index("ix_audit_logs_action", "action", "seq"),
)

# Each label that a recorded row has had. See `audit.side_tables`.
audit_labels = Table(
    "doorward_audit_labels",
    metadata,
    Column("org_id", Text, primary_key=True),
    Column("resource_type", Text, primary_key=True),
    Column("resource_id", Text, primary_key=True),
    Column("text", Text, primary_key=True),
    Column("external_id", Text, primary_key=True),
    Column("fields", Text, nullable=False),
    Column("since", UtcDateTime, nullable=False),
)

audit_links = Table(
    "doorward_audit_links",
    metadata,
    Column("key", Text, primary_key=True),
    Column("record_id", Text, primary_key=True),
)

proposals = Table(
    "doorward_proposals",
    metadata,
    Column("id", Text, primary_key=True),
    Column("ref", Text, nullable=False),
    Column("owner", Text, nullable=False),
    Column("conversation_id", Text),
    Column("state", Text, nullable=False),
    Column("sealed", Text),
    Column("preview", Text, nullable=False),
    Column("outcome", Text),
    Column("expires_at", UtcDateTime, nullable=False),
    Column("roles", Text, nullable=False, server_default="[]"),  # See `gate.ownership`.
    Column("task", Text),  # See `chat.task`.
    Column("calls", Text),  # Masked. They outlast `sealed`.
    # These three are set once it asks for approval. See `gate.proposals.approval`.
    Column("org_id", Text),
    Column("approval", Text),
    Column("alert_at", UtcDateTime),
    Index("ix_doorward_proposals_task", "task"),
    Index("ix_doorward_proposals_ref", "owner", "ref", unique=True),
    Index("ix_doorward_proposals_waiting", "state", "expires_at"),
    Index("ix_doorward_proposals_conversation", "conversation_id"),
)

conversations = Table(
    "doorward_conversations",
    metadata,
    Column("id", Text, primary_key=True),
    Column("owner", Text, nullable=False),
    Column("title", Text, nullable=False),
    Column("created_at", UtcDateTime, nullable=False),
    Column("updated_at", UtcDateTime, nullable=False),
    Column("roles", Text, nullable=False, server_default="[]"),  # See `gate.ownership`.
    Index("ix_doorward_conversations_owner", "owner", "updated_at"),
)

messages = Table(
    "doorward_messages",
    metadata,
    Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    Column("conversation_id", ForeignKey(conversations.c.id, ondelete="CASCADE"), nullable=False),
    Column("role", Text, nullable=False),
    Column("content", Text, nullable=False),
    Column("calls", JSON, nullable=False),
    Column("interrupted", Boolean, nullable=False),
    Column("untrusted", Boolean, nullable=False, server_default=true()),
    Column("created_at", UtcDateTime, nullable=False),
    Index("ix_doorward_messages_conversation", "conversation_id", "id"),
)

attached_tools = Table(
    "doorward_attached_tools",
    metadata,
    Column("name", Text, primary_key=True),
    Column("definition", Text, nullable=False),
    Column("owner", Text, nullable=False),
    Column("seen_at", UtcDateTime, nullable=False),
)

responses = Table(
    "doorward_responses",
    metadata,
    Column("id", Text, primary_key=True),
    Column("owner", Text, nullable=False),
    Column("roles", Text, nullable=False),  # See `gate.ownership`.
    Column("previous_id", Text),
    Column("first_id", Text, nullable=False),  # The response that began its conversation.
    Column("input", Text, nullable=False),
    Column("output", Text, nullable=False),
    Column("created_at", BigInteger, nullable=False),  # Unix time, which the fast path can write.
)

reasoning = Table(
    "doorward_reasoning",
    metadata,
    Column("id", Text, primary_key=True),  # A keyed hash of the call's id and its owner.
    Column("sealed", Text, nullable=False),
    Column("expires_at", BigInteger, nullable=False),  # Unix time
    Index("ix_doorward_reasoning_expiry", "expires_at"),
)

suspensions = Table(
    "doorward_suspensions",
    metadata,
    Column("user_id", Text, primary_key=True),
    Column("org_id", Text, primary_key=True),  # Empty for every organisation.
    Column("since", UtcDateTime, nullable=False),
)

revisions = Table(
    "doorward_revisions",
    metadata,
    Column("revision", Text, primary_key=True),
    Column("texts", JSON, nullable=False),
)

workers = Table(
    "doorward_workers",
    metadata,
    Column("name", Text, primary_key=True),
    Column("seen_at", UtcDateTime, nullable=False),
    Column("state", Text, nullable=False),
)

usage = Table(
    "doorward_usage",
    metadata,
    Column("org_id", Text, primary_key=True),
    Column("day", Date, primary_key=True),
    Column("feature", Text, primary_key=True),
    Column("calls", BigInteger, nullable=False),
    Column("prompt_tokens", BigInteger, nullable=False),
    Column("completion_tokens", BigInteger, nullable=False),
)


async def holds_demo_data(connection: AsyncConnection) -> bool:
    return await connection.scalar(select(facts.c.value).where(facts.c.name == "demo")) is not None
