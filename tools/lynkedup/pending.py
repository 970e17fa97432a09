"""Everything that waits for an admin or the owner."""

from datetime import datetime
from functools import partial

from doorward.tools import Item, Page, Result, tool
from doorward.tools.lynkedup.invoices import BILLS, UNPAID, Bill, lateness
from doorward.tools.lynkedup.leads import LEADS, UNASSIGNED, Lead
from doorward.tools.lynkedup.listing import Paged, name_of, page, select_for
from doorward.tools.lynkedup.principal import Ctx
from doorward.tools.lynkedup.tables import (
    ChangeOrder,
    Invoice,
    Meeting,
    Project,
    Property,
    RescheduleRequest,
)


class Reschedule(Item):
    of = RescheduleRequest
    id: int
    meeting_id: int
    address: str | None
    customer: str | None
    requested_by: str | None
    starts_at: datetime | None
    proposed_at: datetime
    reason: str


class Change(Item):
    of = ChangeOrder
    id: int
    project: str | None
    title: str
    description: str
    cost_impact_cents: int
    requested_by: str | None


class PendingActions(Result):
    unassigned_leads: Page[Lead]
    pending_signatures: Page[Lead]
    reschedule_requests: Page[Reschedule]
    change_orders: Page[Change]
    invoices: Page[Bill]


_UNASSIGNED = LEADS.where(UNASSIGNED).order_by(Property.added_on, Property.id)
_SIGNATURES = LEADS.where(Property.status == "pending_signature").order_by(Property.id)
_RESCHEDULES = (
    select_for(
        Reschedule,
        address=Meeting.address,
        customer=name_of(Meeting.customer_id),
        requested_by=name_of(RescheduleRequest.requested_by_id),
        starts_at=Meeting.starts_at,
    )
    .outerjoin(Meeting)
    .where(RescheduleRequest.status == "pending", Meeting.status == "scheduled")
    .order_by(RescheduleRequest.id)
)
_CHANGES = (
    select_for(Change, project=Project.name, requested_by=name_of(ChangeOrder.requested_by_id))
    .outerjoin(Project)
    .where(ChangeOrder.status == "pending")
    .order_by(ChangeOrder.id)
)
_INVOICES = BILLS.where(UNPAID).order_by(Invoice.due_on, Invoice.id)


@tool("read")
async def get_pending_actions(ctx: Ctx, args: Paged) -> PendingActions:
    """Unassigned leads, pending signatures, reschedule requests and, for the owner only, change
    orders and invoices that await approval."""
    listed = partial(page, ctx, args)
    return PendingActions(
        unassigned_leads=Page[Lead](**await listed(Lead, _UNASSIGNED)),
        pending_signatures=Page[Lead](**await listed(Lead, _SIGNATURES)),
        reschedule_requests=Page[Reschedule](**await listed(Reschedule, _RESCHEDULES)),
        change_orders=Page[Change](**await listed(Change, _CHANGES)),
        invoices=Page[Bill](**await listed(Bill, _INVOICES, partial(lateness, ctx))),
    )
