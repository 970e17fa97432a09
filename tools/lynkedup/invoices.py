"""Invoices, and the approval flow for paying them."""

from datetime import date, timedelta
from typing import Annotated

from pydantic import Field
from sqlalchemy import case, func, select

from doorward.tools import (
    Arguments,
    Conflict,
    InvalidArguments,
    Item,
    Page,
    Ref,
    RefersTo,
    Result,
    WrongState,
    given,
    schema_rules,
    tool,
)
from doorward.tools.lynkedup.approvals import Flow, require_pending
from doorward.tools.lynkedup.arguments import Cents, Notes, Reason, Title
from doorward.tools.lynkedup.listing import (
    Paged,
    Saved,
    Values,
    fetch,
    name_of,
    page,
    select_for,
    total,
)
from doorward.tools.lynkedup.phrases import dollars
from doorward.tools.lynkedup.principal import Ctx
from doorward.tools.lynkedup.projects import A_PROJECT
from doorward.tools.lynkedup.tables import Invoice, Order, Project, Vendor
from doorward.tools.lynkedup.vocabulary import InvoiceStatus

UNPAID = Invoice.status == "pending"

_FLOW = Flow("invoice", "OWNER")
_PAYMENT_TERMS = timedelta(days=30)


class Line(Result):
    description: str
    amount_cents: int


class Bill(Item):
    of = Invoice
    id: int
    external_id: str | None
    payee: str | None
    subject: str | None
    amount_cents: int
    line_items: list[Line]
    status: InvoiceStatus
    due_on: date
    days_overdue: int
    paid_on: date | None
    denial_reason: str | None
    notes: str | None


BILLS = (
    select_for(
        Bill,
        payee=func.coalesce(Vendor.name, name_of(Invoice.requested_by_id)),
        subject=func.coalesce(Project.name, Order.description),
    )
    .outerjoin(Project, Project.id == Invoice.project_id)
    .outerjoin(Order, Order.id == Invoice.order_id)
    .outerjoin(Vendor, Vendor.id == Order.vendor_id)
)


def lateness(ctx: Ctx, bill: Values) -> Values:
    days = (ctx.now.date() - bill["due_on"]).days if bill["status"] == "pending" else 0
    return {"days_overdue": max(0, days)}


@tool("read", target=Invoice)
async def get_my_invoices(ctx: Ctx, args: Paged) -> Page[Bill]:
    """Your invoices and their payout status, latest first."""
    me = ctx.principal.id
    query = BILLS.where((Invoice.requested_by_id == me) | (Vendor.user_id == me))
    query = query.order_by(Invoice.requested_at.desc(), Invoice.id.desc())
    return Page[Bill](**await page(ctx, args, Bill, query, lambda row: lateness(ctx, row)))


class Unpaid(Page[Bill]):
    unpaid_cents: int
    overdue_invoices: int
    overdue_cents: int


@tool("read", target=Invoice)
async def get_overdue_invoices(ctx: Ctx, args: Paged) -> Unpaid:
    """All unpaid invoices, the most overdue first."""
    late = Invoice.due_on < ctx.now.date()
    sums = select(
        total(Invoice.amount_cents),
        func.count().filter(late),
        total(case((late, Invoice.amount_cents))),
    ).where(UNPAID)
    unpaid, count, overdue = (await ctx.db.execute(sums)).one()
    query = BILLS.where(UNPAID).order_by(Invoice.due_on, Invoice.id)
    paged = await page(ctx, args, Bill, query, lambda row: lateness(ctx, row))
    return Unpaid(**paged, unpaid_cents=unpaid, overdue_invoices=count, overdue_cents=overdue)


class LineItem(Arguments):
    description: Title
    amount_cents: Cents


class NewInvoice(Arguments):
    model_config = schema_rules({"oneOf": [given("project_id"), given("order_id")]})

    project_id: Annotated[Ref | None, A_PROJECT] = None
    order_id: Annotated[Ref | None, RefersTo(Order, prefer=Order.status != "cancelled")] = None
    amount_cents: Cents
    line_items: Annotated[list[LineItem], Field(min_length=1, max_length=30)]
    notes: Notes | None = None


@tool("request", target=Invoice)
async def submit_invoice(ctx: Ctx, args: NewInvoice) -> Saved:
    """Submit an invoice for the owner's approval. Contractors give project_id, vendors order_id."""
    lines_cents = sum(line.amount_cents for line in args.line_items)
    if lines_cents != args.amount_cents:
        raise Conflict(
            f"The line items come to {dollars(lines_cents)}, not {dollars(args.amount_cents)}."
        )
    if args.project_id is not None and args.order_id is None:
        subject = (await ctx.get(Project, args.project_id)).name
    elif args.order_id is not None and args.project_id is None:
        order = await ctx.get(Order, args.order_id)
        await _require_billable(ctx, order, args.amount_cents)
        subject = order.description
    else:
        raise InvalidArguments("Give either project_id or order_id.")
    invoice = Invoice(**args.model_dump(), due_on=ctx.now.date() + _PAYMENT_TERMS)
    return await _FLOW.file(ctx, invoice, f"invoice of {dollars(args.amount_cents)} for {subject}")


async def _require_billable(ctx: Ctx, order: Order, cents: int) -> None:
    if order.status == "cancelled":
        raise WrongState("That order was cancelled.")
    billed = select(total(Invoice.amount_cents)).where(
        Invoice.order_id == order.id, Invoice.status != "denied"
    )
    left = order.amount_cents - (await ctx.db.execute(billed)).scalar_one()
    if cents > left:
        raise WrongState(f"Only {dollars(max(0, left))} of that order is left to invoice.")


class OneInvoice(Arguments):
    invoice_id: Annotated[Ref, RefersTo(Invoice, prefer=UNPAID)]


@tool("write", target=Invoice, action="approve")
async def approve_invoice_payout(ctx: Ctx, args: OneInvoice) -> Saved:
    """Approve an invoice and release its payout."""
    invoice, bill = await _pending(ctx, args)
    ctx.effect(f"Release {dollars(bill.amount_cents)} to {bill.payee or 'the payee'}")
    return await _FLOW.approve(ctx, invoice, _describe(bill))


class InvoiceDenial(OneInvoice):
    reason: Reason


@tool("write", target=Invoice, action="deny")
async def deny_invoice_payout(ctx: Ctx, args: InvoiceDenial) -> Saved:
    """Deny an invoice."""
    invoice, bill = await _pending(ctx, args)
    return await _FLOW.deny(ctx, invoice, _describe(bill), args.reason)


async def _pending(ctx: Ctx, args: OneInvoice) -> tuple[Invoice, Bill]:
    invoice = await ctx.get(Invoice, args.invoice_id)
    require_pending(invoice)
    query = BILLS.where(Invoice.id == invoice.id)
    (bill,) = await fetch(ctx, Bill, query, lambda row: lateness(ctx, row))
    return invoice, bill


def _describe(bill: Bill) -> str:
    return f"invoice of {dollars(bill.amount_cents)} for {bill.subject or 'work done'}"
