"""The labels of recorded rows, and the links between records, also those already stored."""

import json
from contextlib import suppress
from typing import Any

import sqlalchemy as sa
from alembic import op

from doorward.gateway.infra.audit.links import link_keys

revision = "0016"
down_revision = "0015"

_LINKED = sa.text(
    "SELECT seq, id, resource_type, resource_id, new_value FROM audit_logs WHERE seq > :seq AND ("
    "resource_type IN ('proposal', 'run') OR new_value LIKE '%\"decision_id%' "
    "OR new_value LIKE '%\"confirms\"%' OR new_value LIKE '%\"run\"%') ORDER BY seq LIMIT 5000"
)
_INSERT = sa.text(
    "INSERT INTO doorward_audit_links VALUES (:key, :record_id) ON CONFLICT DO NOTHING"
)


def upgrade() -> None:
    op.create_table(
        "doorward_audit_labels",
        sa.Column("org_id", sa.Text, primary_key=True),
        sa.Column("resource_type", sa.Text, primary_key=True),
        sa.Column("resource_id", sa.Text, primary_key=True),
        sa.Column("text", sa.Text, primary_key=True),
        sa.Column("external_id", sa.Text, primary_key=True),
        sa.Column("fields", sa.Text, nullable=False),
        sa.Column("since", sa.DateTime(timezone=True), nullable=False),
    )
    op.create_table(
        "doorward_audit_links",
        sa.Column("key", sa.Text, primary_key=True),
        sa.Column("record_id", sa.Text, primary_key=True),
    )
    op.create_index("ix_audit_logs_id", "audit_logs", ["id"])
    connection = op.get_bind()
    seq = 0
    while records := connection.execute(_LINKED, {"seq": seq}).all():
        links = [
            {"key": key, "record_id": record.id} for record in records for key in _keys(record)
        ]
        if links:
            connection.execute(_INSERT, links)
        seq = records[-1].seq


def _keys(record: sa.Row[Any]) -> set[str]:
    with suppress(ValueError, AttributeError):  # A damaged record must not stop the upgrade.
        return link_keys(record.resource_type, record.resource_id, json.loads(record.new_value))
    return set()
