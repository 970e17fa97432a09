"""Vendors: their orders, their documents, and what is spent with them."""

from datetime import date, timedelta
from typing import Annotated, Literal

from pydantic import Field
from sqlalchemy import ColumnElement, func, select

from doorward.tools import (
    Arguments,
    Conflict,
    Item,
    Page,
    Ref,
    RefersTo,
    Result,
    WrongState,
    tool,
)
from doorward.tools.lynkedup.arguments import FIRST_DAY, PERIOD, Day, Notes, Period
from doorward.tools.lynkedup.listing import (
    Paged,
    Query,
    Saved,
    Values,
    page,
    select_for,
    total,
    value_of,
)
from doorward.tools.lynkedup.periods import Span, parse_period
from doorward.tools.lynkedup.phrases import with_note
from doorward.tools.lynkedup.principal import Ctx
from doorward.tools.lynkedup.tables import ComplianceDocument, Invoice, Order, Vendor
from doorward.tools.lynkedup.vocabulary import DocumentKind, OrderStatus

_OPEN = Order.status == "open"
_EXPIRY_WARNING = timedelta(days=30)


def _mine(ctx: Ctx) -> ColumnElement[bool]:
    return Order.vendor_id.in_(select(Vendor.id).where(Vendor.user_id == ctx.principal.id))


class Purchase(Item):
    of = Order
    id: int
    external_id: str | None
    description: str
    amount_cents: int
    invoiced_cents: int
    status: OrderStatus
    ordered_on: date
    delivered_on: date | None
    notes: str | None


@tool("read", target=Order)
async def get_my_orders(ctx: Ctx, args: Paged) -> Page[Purchase]:
    """Your orders: open ones, then the latest."""
    invoiced = value_of(
        total(Invoice.amount_cents), Invoice.order_id == Order.id, Invoice.status != "denied"
    )
    query = select_for(Purchase, invoiced_cents=invoiced).where(_mine(ctx))
    query = query.order_by(_OPEN.desc(), Order.ordered_on.desc(), Order.id)
    return Page[Purchase](**await page(ctx, args, Purchase, query))


class Delivery(Arguments):
    order_id: Annotated[Ref, RefersTo(Order, prefer=_OPEN)]
    notes: Notes | None = None


@tool("write", target=Order)
async def acknowledge_delivery(ctx: Ctx, args: Delivery) -> Saved:
    """Confirm that an order was delivered."""
    order = await ctx.get(Order, args.order_id)
    if order.status != "open":
        raise WrongState(f"That order is already {order.status}.")
    ctx.effect(f'Mark "{order.description}" as delivered today')
    order.status = "delivered"
    order.delivered_on = ctx.now.date()
    order.notes = with_note(order.notes, args.notes)
    summary = f'"{order.description}" is marked as delivered.'
    return Saved(summary=summary, id=order.id, status=order.status)


class Document(Item):
    of = ComplianceDocument
    id: int
    vendor: str | None
    kind: DocumentKind
    status: Literal["valid", "expiring", "expired"]
    expires_on: date
    days_left: int
    notes: str | None


_DOCUMENTS = (
    select_for(Document, vendor=Vendor.name)
    .outerjoin(Vendor)
    .order_by(ComplianceDocument.expires_on, ComplianceDocument.id)
)


@tool("read", target=ComplianceDocument)
async def get_my_compliance_status(ctx: Ctx, args: Paged) -> Page[Document]:
    """Your compliance documents (COI, W9 and others), soonest to expire first."""
    return await _documents(ctx, args, _DOCUMENTS.where(Vendor.user_id == ctx.principal.id))


@tool("read", target=ComplianceDocument)
async def get_compliance_alerts(ctx: Ctx, args: Paged) -> Page[Document]:
    """Vendors' documents that have expired, or will within 30 days."""
    soon = ComplianceDocument.expires_on <= ctx.now.date() + _EXPIRY_WARNING
    return await _documents(ctx, args, _DOCUMENTS.where(soon))


async def _documents(ctx: Ctx, args: Paged, query: Query) -> Page[Document]:
    def expiry(document: Values) -> Values:
        days = (document["expires_on"] - ctx.now.date()).days
        if days < 0:
            status = "expired"
        elif days <= _EXPIRY_WARNING.days:
            status = "expiring"
        else:
            status = "valid"
        return {"days_left": days, "status": status}

    return Page[Document](**await page(ctx, args, Document, query, expiry))


class SpendSummary(Result):
    start_date: date
    end_date: date
    orders: int
    ordered_cents: int
    paid_cents: int
    awaiting_payout_cents: int


@tool("read", target=Order)
async def get_my_spend_summary(ctx: Ctx, args: Arguments) -> SpendSummary:
    """What was ordered from you and paid to you this year, and what awaits payout."""
    year = parse_period("YTD", ctx.now)
    ordered = select(func.count(), total(Order.amount_cents)).where(
        _mine(ctx), Order.status != "cancelled", year.contains(Order.ordered_on)
    )
    billed = select(total(Invoice.amount_cents)).join_from(Invoice, Order).where(_mine(ctx))
    paid = billed.where(Invoice.status == "paid", year.contains(Invoice.paid_on))
    awaiting = billed.where(Invoice.status == "pending")
    orders, ordered_cents = (await ctx.db.execute(ordered)).one()
    return SpendSummary(
        start_date=year.start,
        end_date=year.end,
        orders=orders,
        ordered_cents=ordered_cents,
        paid_cents=(await ctx.db.execute(paid)).scalar_one(),
        awaiting_payout_cents=(await ctx.db.execute(awaiting)).scalar_one(),
    )


class VendorSpend(Item):
    of = Vendor
    id: int
    name: str
    total_cents: int
    invoices: int


class Expenditure(Page[VendorSpend]):
    start_date: date
    end_date: date
    total_cents: int


class Spending(Paged):
    vendor_id: Annotated[Ref | None, RefersTo(Vendor)] = None
    start_date: Day | None = None
    end_date: Day | None = None
    period: Annotated[Period, Field(json_schema_extra={"pattern": f"^$|{PERIOD}"})] | None = None


@tool("read", target=Vendor)
async def get_vendor_expenditure(ctx: Ctx, args: Spending) -> Expenditure:
    """Invoices paid to one vendor or to each, between two dates or in a period."""
    span = _span(ctx, args)
    paid = (
        select(total(Invoice.amount_cents))
        .join_from(Invoice, Order)
        .where(Invoice.status == "paid", span.contains(Invoice.paid_on))
    )
    theirs = paid.where(Order.vendor_id == Vendor.id)
    cents = theirs.scalar_subquery()
    invoices = theirs.with_only_columns(func.count()).scalar_subquery()
    query = select_for(VendorSpend, total_cents=cents, invoices=invoices)
    if args.vendor_id is not None:
        query = query.where(Vendor.id == args.vendor_id)
        paid = paid.where(Order.vendor_id == args.vendor_id)
    return Expenditure(
        **await page(ctx, args, VendorSpend, query.order_by(cents.desc(), Vendor.id)),
        start_date=span.start,
        end_date=span.end,
        total_cents=(await ctx.db.execute(paid)).scalar_one(),
    )


def _span(ctx: Ctx, args: Spending) -> Span:
    if not args.period:
        start = args.start_date or FIRST_DAY
        return Span(start, args.end_date or max(start, ctx.now.date()))
    span = parse_period(args.period, ctx.now)
    if args.start_date not in (None, span.start) or args.end_date not in (None, span.end):
        raise Conflict("Give either period, or start_date and end_date.")
    return span
