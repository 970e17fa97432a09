"""The row types, and the words by which people name each row."""

from typing import Any

from sqlalchemy import ColumnElement, SQLColumnExpression, String, cast, func, literal, select
from sqlalchemy.orm import aliased

from doorward.tools import RowType
from doorward.tools.lynkedup import tables as t
from doorward.tools.lynkedup.imported import VALIDATORS

SYNONYMS = {
    "avenue": "ave",
    "boulevard": "blvd",
    "court": "ct",
    "drive": "dr",
    "lane": "ln",
    "road": "rd",
    "street": "st",
    "trail": "trl",
    "appointment": "meeting",
    "visit": "meeting",
}


def _prefixed(prefix: str, text: SQLColumnExpression[Any]) -> ColumnElement[str]:
    """Selects the prefix and the text, or an empty string when the text is hidden or NULL."""
    return func.coalesce(literal(prefix) + cast(text, String), "")


_customer = aliased(t.User)
_agent = aliased(t.User)
_meeting_label = t.Meeting.address + _prefixed(" with ", _customer.name)
_of_project = _prefixed(" project ", t.Project.name)
_invoice_number = func.coalesce(t.Invoice.external_id, _prefixed("#", t.Invoice.id))

_USERS = select(t.User.id, t.User.name, t.User.email)
_PROPERTIES = select(
    t.Property.id,
    t.Property.address,
    "lead " + t.Property.city + " " + t.Property.zip + _prefixed(" ", _customer.name),
).outerjoin(_customer, _customer.id == t.Property.customer_id)
_MEETINGS = (
    select(t.Meeting.id, _meeting_label, _agent.name)
    .select_from(t.Meeting)
    .outerjoin(_customer, _customer.id == t.Meeting.customer_id)
    .outerjoin(_agent, _agent.id == t.Meeting.agent_id)
)
_RESCHEDULES = (
    select(t.RescheduleRequest.id, _meeting_label, "meeting" + _prefixed(" ", _agent.name))
    .outerjoin_from(t.RescheduleRequest, t.Meeting)
    .outerjoin(_customer, _customer.id == t.Meeting.customer_id)
    .outerjoin(_agent, _agent.id == t.RescheduleRequest.requested_by_id)
)
_PROJECTS = select(t.Project.id, t.Project.name, t.Project.address)
_TASKS = select(
    t.Task.id,
    t.Task.title + _prefixed(" on ", t.Project.name),
    _prefixed("project ", t.Task.id),
).outerjoin_from(t.Task, t.Project)
_CHANGE_ORDERS = (
    select(
        t.ChangeOrder.id,
        t.ChangeOrder.title + _prefixed(" on ", t.Project.name),
        _prefixed("project ", t.ChangeOrder.id) + _prefixed(" ", t.User.name),
    )
    .outerjoin_from(t.ChangeOrder, t.Project)
    .outerjoin(t.User, t.User.id == t.ChangeOrder.requested_by_id)
)
_ORDERS = select(
    t.Order.id, t.Order.description, _prefixed("", t.Order.id) + _prefixed(" ", t.Order.external_id)
)
_INVOICES = (
    select(
        t.Invoice.id,
        _prefixed("Invoice ", _invoice_number)
        + _prefixed(" from ", func.coalesce(t.Vendor.name, t.User.name)),
        _prefixed("", t.Invoice.id) + _of_project + _prefixed(" vendor ", t.Order.description),
    )
    .select_from(t.Invoice)
    .outerjoin(t.Project, t.Project.id == t.Invoice.project_id)
    .outerjoin(t.Order, t.Order.id == t.Invoice.order_id)
    .outerjoin(t.Vendor, t.Vendor.id == t.Order.vendor_id)
    .outerjoin(t.User, t.User.id == t.Invoice.requested_by_id)
)
_DOCUMENTS = select(t.Document.id, "Document #" + cast(t.Document.id, String), t.Document.title)


_DETAILS: dict[type, tuple[SQLColumnExpression[Any], ...]] = {
    t.User: (t.User.title, t.User.email),
    t.Property: (t.Property.city, t.Property.zip),
    t.Meeting: (t.Meeting.starts_at, t.Meeting.status),
    t.RescheduleRequest: (t.RescheduleRequest.proposed_at, t.RescheduleRequest.status),
    t.Project: (t.Project.address, t.Project.due_on, t.Project.status),
    t.Task: (t.Task.due_on, t.Task.status),
    t.ChangeOrder: (
        t.ChangeOrder.cost_impact_cents,
        t.ChangeOrder.requested_at,
        t.ChangeOrder.status,
    ),
    t.Vendor: (t.Vendor.external_id,),
    t.Order: (t.Order.external_id, t.Order.amount_cents, t.Order.ordered_on, t.Order.status),
    t.Invoice: (t.Invoice.external_id, t.Invoice.amount_cents, t.Invoice.due_on, t.Invoice.status),
}


def _importable(model: type, noun: str, names: Any = None) -> RowType:
    return RowType(
        model,
        noun,
        names,
        external_id="external_id",
        vet=VALIDATORS.get(model),
        details=_DETAILS.get(model, ()),
    )


ROWS = (
    _importable(t.User, "person", _USERS),
    RowType(t.UserRole, "role"),
    _importable(t.Property, "property", _PROPERTIES),
    _importable(t.Meeting, "meeting", _MEETINGS),
    _importable(t.RescheduleRequest, "reschedule request", _RESCHEDULES),
    _importable(t.Deal, "deal"),
    _importable(t.Project, "project", _PROJECTS),
    _importable(t.Task, "task", _TASKS),
    _importable(t.ChangeOrder, "change order", _CHANGE_ORDERS),
    _importable(t.Vendor, "vendor", select(t.Vendor.id, t.Vendor.name)),
    _importable(t.ComplianceDocument, "compliance document"),
    _importable(t.Order, "order", _ORDERS),
    _importable(t.Invoice, "invoice", _INVOICES),
    # Never imported: its `subject_id` is no foreign key, so it could name anyone's row.
    RowType(t.Notification, "notification"),
    RowType(t.Document, "document", _DOCUMENTS, details=(t.Document.added_at,)),
)
