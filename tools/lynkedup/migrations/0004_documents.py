"""Uploaded documents."""

import sqlalchemy as sa
from alembic import op

revision = "lynkedup_0004"
down_revision = "lynkedup_0003"


def upgrade() -> None:
    places = {
        "vendor_id": "vendors.id",
        "project_id": "projects.id",
        "property_id": "properties.id",
    }
    op.create_table(
        "documents",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("org_id", sa.Integer, sa.ForeignKey("organisations.id"), nullable=False),
        sa.Column("external_id", sa.Text),
        sa.Column("title", sa.Text, nullable=False),
        *(
            sa.Column(name, sa.Integer, sa.ForeignKey(to), index=True)
            for name, to in places.items()
        ),
        sa.Column("added_by_id", sa.Integer, sa.ForeignKey("users.id"), nullable=False, index=True),
        sa.Column("added_at", sa.DateTime(timezone=True), nullable=False),
        sa.UniqueConstraint("org_id", "external_id"),
    )
