"""What contacts wrote, until it is answered. Threads that are still in the inbox are filled in."""

import sqlalchemy as sa
from alembic import op

revision = "0019"
down_revision = "0018"

_FROM_REPLY_RUNS = """
insert into doorward_inbound (id, org_id, contact, channel, text, state, created_at)
select run.id, run.org_id, run.contact,
    case when cast(run.data as text) like '%"email"%' then 'email' else 'sms' end,
    case when run.goal like 'The contact wrote: %' then substr(run.goal, 20) else '' end,
    'waiting', run.created_at
from doorward_runs run
where run.feature = 'replies'
and exists (
    select 1 from doorward_runs other
    where other.org_id = run.org_id and other.contact = run.contact and other.feature = 'replies'
    and (
        other.state in ('queued', 'running', 'waiting', 'sleeping')
        or other.id in (select run_id from doorward_requests where state = 'open')
    )
)
and not exists (
    select 1 from doorward_outbox letter
    where letter.org_id = run.org_id and letter.contact = run.contact
    and letter.created_at > run.created_at and letter.state <> 'failed'
)
"""


def upgrade() -> None:
    op.create_table(
        "doorward_inbound",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("org_id", sa.Text, nullable=False),
        sa.Column("contact", sa.Text, nullable=False),
        sa.Column("channel", sa.Text, nullable=False),
        sa.Column("text", sa.Text, nullable=False),
        sa.Column("row_id", sa.Text),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("proposal_id", sa.Text),
        sa.Column("letter_id", sa.Text, index=True),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
    )
    op.create_index("ix_doorward_inbound_org", "doorward_inbound", ["org_id", "state", "contact"])
    op.execute(_FROM_REPLY_RUNS)
