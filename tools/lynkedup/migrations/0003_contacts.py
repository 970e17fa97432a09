"""What is said to contacts, and kept about them."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "lynkedup_0003"
down_revision = "lynkedup_0002"

_INSTANT = sa.DateTime(timezone=True)
_CHOICE = sa.String(24)


def _of_contact(name: str, required: dict[str, Any], **optional: Any) -> None:
    required = {"at": _INSTANT, "untrusted": sa.Boolean, **required}
    op.create_table(
        f"contact_{name}",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("org_id", sa.Integer, sa.ForeignKey("organisations.id"), nullable=False),
        sa.Column("external_id", sa.Text),
        sa.Column("contact_id", sa.Integer, sa.ForeignKey("users.id"), nullable=False, index=True),
        *(sa.Column(column, kind, nullable=False) for column, kind in required.items()),
        *(sa.Column(column, kind) for column, kind in optional.items()),
        sa.UniqueConstraint("org_id", "external_id"),
    )


def upgrade() -> None:
    said = {"direction": _CHOICE, "channel": _CHOICE, "text": sa.Text}
    _of_contact("messages", said, subject=sa.Text)
    _of_contact("calls", {"ended_at": _INSTANT, "seconds": sa.Integer, "transcript": sa.Text})
    _of_contact("notes", {"text": sa.Text})
    _of_contact("tasks", {"title": sa.Text, "status": _CHOICE}, due_on=sa.Date, closed_at=_INSTANT)
    known = {"topic": sa.Text, "value": sa.Text, "true_from": sa.Date}
    _of_contact("facts", known, true_until=sa.Date, superseded_at=_INSTANT)
    choices = dict.fromkeys(["preferred_channel", "best_time", "language"], _CHOICE)
    _of_contact("profiles", {}, phone=sa.Text, **choices)
