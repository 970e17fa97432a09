"""Index the newest leads, and their counts by status."""

from alembic import op

revision = "lynkedup_0002"
down_revision = "lynkedup_0001"


def upgrade() -> None:
    op.create_index("ix_properties_newest", "properties", ["org_id", "added_on"])
    op.create_index("ix_properties_newest_of_agent", "properties", ["agent_id", "added_on"])
    op.create_index("ix_properties_by_status", "properties", ["org_id", "status"])
