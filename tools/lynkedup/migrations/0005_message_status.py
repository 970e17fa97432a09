"""What became of each message. For those that are stored already, the gateway's outbox knows."""

import sqlalchemy as sa
from alembic import op

revision = "lynkedup_0005"
down_revision = "lynkedup_0004"

# An organisation's writes take turns, so a letter's row is the last that was stored before it.
_LINK_LETTERS = """
    UPDATE doorward_outbox SET row_id = (
        SELECT CAST(id AS TEXT) FROM contact_messages
        WHERE contact_id = CAST(doorward_outbox.contact AS INTEGER)
            AND direction = 'outbound'
            AND channel = doorward_outbox.medium
            AND at <= doorward_outbox.created_at
        ORDER BY at DESC, id DESC LIMIT 1
    )
    WHERE contact IS NOT NULL
"""
_COPY_STATES = """
    UPDATE contact_messages
    SET status = CASE letter.state WHEN 'sending' THEN 'queued' ELSE letter.state END
    FROM doorward_outbox AS letter
    WHERE contact_messages.id = CAST(letter.row_id AS INTEGER)
"""


def upgrade() -> None:
    status = sa.Column("status", sa.String(24), nullable=False, server_default="sent")
    op.add_column("contact_messages", status)
    op.execute("UPDATE contact_messages SET status = 'received' WHERE direction = 'inbound'")
    op.execute(_LINK_LETTERS)
    op.execute(_COPY_STATES)
