"""Create the tables of LynkedUp Pro."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "lynkedup_0001"
down_revision = None

_INSTANT = sa.DateTime(timezone=True)
_CHOICE = sa.String(24)


def _required(name: str, kind: Any = sa.Text, *more: Any, **options: Any) -> sa.Column[Any]:
    return sa.Column(name, kind, *more, nullable=False, **options)


def _optional(name: str, kind: Any = sa.Text) -> sa.Column[Any]:
    return sa.Column(name, kind)


def _key(name: str, table: str, *, nullable: bool = False, index: bool = True) -> sa.Column[Any]:
    return sa.Column(name, sa.Integer, sa.ForeignKey(f"{table}.id"), nullable=nullable, index=index)


def _records(name: str, *columns: sa.Column[Any]) -> None:
    op.create_table(
        name,
        sa.Column("id", sa.Integer, primary_key=True),
        _key("org_id", "organisations", index=False),
        _optional("external_id"),
        *columns,
        sa.UniqueConstraint("org_id", "external_id"),
    )


def _requests(name: str, *columns: sa.Column[Any]) -> None:
    _records(
        name,
        *columns,
        _required("status", _CHOICE),
        _key("requested_by_id", "users"),
        _required("requested_at", _INSTANT),
        _key("decided_by_id", "users", nullable=True, index=False),
        _optional("decided_at", _INSTANT),
        _optional("denial_reason"),
    )


def upgrade() -> None:
    op.create_table(
        "organisations",
        sa.Column("id", sa.Integer, primary_key=True),
        _required("name"),
        _required("timezone"),
    )
    _records(
        "users",
        _required("name"),
        _required("email", sa.Text, sa.CheckConstraint("email = lower(email)"), unique=True),
        _optional("phone"),
        _optional("title"),
        _required("suspended", sa.Boolean),
        _key("contractor_id", "users", nullable=True),
        _optional("monthly_quota_cents", sa.BigInteger),
        _optional("ssn"),
        _optional("bank_account"),
        _optional("notes"),
    )
    _records("user_roles", _key("user_id", "users"), _required("role", _CHOICE))
    _records(
        "properties",
        _required("address"),
        _required("city"),
        _required("zip"),
        _required("status", _CHOICE),
        _key("agent_id", "users", nullable=True),
        _key("customer_id", "users", nullable=True),
        _optional("roof_type"),
        _optional("roof_year", sa.Integer),
        _optional("condition"),
        _optional("estimate_cents", sa.BigInteger),
        _optional("notes"),
        _required("added_on", sa.Date),
    )
    _records(
        "meetings",
        _key("property_id", "properties"),
        _required("address"),
        _key("agent_id", "users"),
        _key("customer_id", "users", nullable=True),
        _required("starts_at", _INSTANT, index=True),
        _required("status", _CHOICE),
        _optional("outcome", _CHOICE),
        _optional("notes"),
    )
    _requests(
        "reschedule_requests",
        _key("meeting_id", "meetings"),
        _required("proposed_at", _INSTANT),
        _required("reason"),
    )
    _records(
        "deals",
        _required("meeting_id", sa.Integer, sa.ForeignKey("meetings.id"), unique=True),
        _key("agent_id", "users"),
        _required("amount_cents", sa.BigInteger),
        _required("closed_on", sa.Date, index=True),
    )
    _records(
        "projects",
        _required("name"),
        _required("description"),
        _key("property_id", "properties"),
        _required("address"),
        _key("contractor_id", "users"),
        _required("status", _CHOICE),
        _required("budget_cents", sa.BigInteger),
        _required("starts_on", sa.Date),
        _required("due_on", sa.Date),
        _optional("completed_on", sa.Date),
    )
    _records(
        "project_tasks",
        _key("project_id", "projects"),
        _required("title"),
        _key("assignee_id", "users", nullable=True),
        _required("status", _CHOICE),
        _required("milestone", sa.Boolean),
        _required("due_on", sa.Date),
        _optional("completed_on", sa.Date),
        _optional("notes"),
    )
    _requests(
        "change_orders",
        _key("project_id", "projects"),
        _required("title"),
        _required("description"),
        _required("cost_impact_cents", sa.BigInteger),
    )
    _records("vendors", _required("name"), _key("user_id", "users"))
    _records(
        "compliance_documents",
        _key("vendor_id", "vendors"),
        _required("kind", _CHOICE),
        _required("expires_on", sa.Date),
        _optional("notes"),
    )
    _records(
        "orders",
        _key("vendor_id", "vendors"),
        _key("project_id", "projects", nullable=True),
        _required("description"),
        _required("amount_cents", sa.BigInteger),
        _required("status", _CHOICE),
        _required("ordered_on", sa.Date),
        _optional("delivered_on", sa.Date),
        _optional("notes"),
    )
    _requests(
        "invoices",
        _key("project_id", "projects", nullable=True),
        _key("order_id", "orders", nullable=True),
        _required("amount_cents", sa.BigInteger),
        _required("line_items", sa.JSON),
        _required("due_on", sa.Date),
        _optional("paid_on", sa.Date),
        _optional("notes"),
    )
    _records(
        "notifications",
        _key("sender_id", "users", index=False),
        _key("user_id", "users", nullable=True),
        _optional("audience", _CHOICE),
        _required("topic", _CHOICE),
        _required("subject_id", sa.Integer),
        _required("message"),
        _required("sent_at", _INSTANT),
        _required("unread", sa.Boolean),
    )
