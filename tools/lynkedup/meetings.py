"""Meetings: the schedule, booking one, and logging how it went."""

from datetime import datetime, timedelta
from typing import Annotated

from pydantic import Field
from sqlalchemy import func, select

from doorward.tools import (
    Arguments,
    Conflict,
    InCents,
    InvalidArguments,
    Item,
    Page,
    Ref,
    RefersTo,
    WrongState,
    given,
    schema_rules,
    tool,
)
from doorward.tools.lynkedup.arguments import MAX_CENTS, Clock, Day, Notes, any_spelling
from doorward.tools.lynkedup.listing import Paged, Saved, name_of, page, select_for
from doorward.tools.lynkedup.notifications import notify
from doorward.tools.lynkedup.people import AN_AGENT, has_role, require_active_user
from doorward.tools.lynkedup.periods import Span, future_instant
from doorward.tools.lynkedup.phrases import dollars, titled, when, with_note
from doorward.tools.lynkedup.principal import Ctx
from doorward.tools.lynkedup.tables import Deal, Meeting, Property, User
from doorward.tools.lynkedup.vocabulary import LeadStatus, MeetingStatus, Outcome

OPEN = Meeting.status == "scheduled"
A_MEETING = RefersTo(Meeting, prefer=OPEN)

_MEETING_LENGTH = timedelta(hours=1)
_DUE_AHEAD = timedelta(minutes=15)
"""A visit that is logged this long before a booked meeting counts as that meeting."""
_LEAD_STATUS_AFTER: dict[Outcome, LeadStatus] = {
    "interested": "hot_lead",
    "follow_up": "contacted",
    "contract_sent": "pending_signature",
    "sold": "closed_won",
    "not_interested": "not_interested",
    "no_show": "contacted",
}


class Appointment(Item):
    """A meeting as both sides may see it, without the agent's notes."""

    of = Meeting
    id: int
    starts_at: datetime
    address: str
    property_id: int
    customer: str | None
    agent: str | None
    status: MeetingStatus


class Visit(Appointment):
    agent_id: int
    outcome: Outcome | None
    notes: str | None


_PEOPLE = {"customer": name_of(Meeting.customer_id), "agent": name_of(Meeting.agent_id)}
_APPOINTMENTS = select_for(Appointment, **_PEOPLE)
VISITS = select_for(Visit, **_PEOPLE)


class Upcoming(Paged):
    days: Annotated[int, Field(ge=0, le=366)] = 7


@tool("read", target=Meeting)
async def get_my_upcoming_meetings(ctx: Ctx, args: Upcoming) -> Page[Appointment]:
    """Your open meetings, today and in the next `days` days."""
    me = ctx.principal.id
    today = ctx.now.date()
    query = _APPOINTMENTS.where(
        (Meeting.agent_id == me) | (Meeting.customer_id == me),
        OPEN,
        Span(today, today + timedelta(args.days)).contains_instant(Meeting.starts_at, ctx.now),
    ).order_by(Meeting.starts_at, Meeting.id)
    return Page[Appointment](**await page(ctx, args, Appointment, query))


@tool("read", target=Meeting)
async def get_my_meetings(ctx: Ctx, args: Paged) -> Page[Appointment]:
    """All your appointments, past and upcoming, latest first."""
    query = _APPOINTMENTS.where(Meeting.customer_id == ctx.principal.id)
    query = query.order_by(Meeting.starts_at.desc(), Meeting.id)
    return Page[Appointment](**await page(ctx, args, Appointment, query))


class Schedule(Paged):
    date: Day | None = None
    agent_id: Annotated[Ref | None, AN_AGENT] = None
    status: (
        Annotated[
            MeetingStatus,
            any_spelling(
                open="scheduled", done="completed", complete="completed", canceled="cancelled"
            ),
        ]
        | None
    ) = None


@tool("read", target=Meeting)
async def get_all_meetings(ctx: Ctx, args: Schedule) -> Page[Visit]:
    """The whole team's meetings, latest first."""
    query = VISITS.order_by(Meeting.starts_at.desc(), Meeting.id)
    if args.date:
        query = query.where(Span(args.date, args.date).contains_instant(Meeting.starts_at, ctx.now))
    if args.agent_id is not None:
        query = query.where(Meeting.agent_id == args.agent_id)
    if args.status:
        query = query.where(Meeting.status == args.status)
    return Page[Visit](**await page(ctx, args, Visit, query))


class Booking(Arguments):
    property_id: Annotated[Ref, RefersTo(Property)]
    customer_id: Annotated[Ref | None, RefersTo(User, prefer=has_role("CUSTOMER"))] = None
    agent_id: Annotated[Ref | None, AN_AGENT] = None
    date: Day
    time: Clock
    notes: Notes | None = None


@tool("write", target=Meeting, action="create")
async def schedule_meeting(ctx: Ctx, args: Booking) -> Saved:
    """Book a meeting. The customer and agent default to the property's."""
    starts_at = future_instant(args.date, args.time, ctx.now)
    lead = await ctx.get(Property, args.property_id)
    agent_id = args.agent_id or lead.agent_id
    customer_id = args.customer_id or lead.customer_id
    if agent_id is None:
        raise Conflict(f"{lead.address} has no agent yet, so give agent_id.")
    if lead.customer_id not in (None, customer_id):
        raise Conflict(f"That person is not the customer at {lead.address}.")
    agent = await require_active_user(ctx, "FIELD_AGENT", agent_id)
    customer = await require_active_user(ctx, "CUSTOMER", customer_id) if customer_id else None

    who = f"{agent.name} and {customer.name}" if customer else agent.name
    what = f"{who} at {lead.address} on {when(starts_at, ctx.now)}"
    ctx.effect(f"Book {what}, and notify them")
    await state_double_booking(ctx, agent.id, starts_at)
    if lead.agent_id is None:
        ctx.effect(f"Assign {lead.address} to {agent.name}")
        lead.agent_id = agent.id
    if lead.status in ("new", "contacted"):
        _move_lead(ctx, lead, "scheduled")
    meeting = _new_meeting(lead, agent.id, starts_at)
    meeting.customer_id = customer.id if customer else None
    meeting.notes = args.notes
    ctx.db.add(meeting)
    await ctx.db.flush()
    for person in (meeting.agent_id, meeting.customer_id):
        notify(ctx, person, "meeting", meeting.id, f"New meeting: {what}.")
    return Saved(summary=f"Booked {what}.", id=meeting.id, status=meeting.status)


class Report(Arguments):
    model_config = schema_rules(
        {"anyOf": [given("meeting_id"), given("property_id")]},
        {
            "if": given("outcome", const="sold"),
            "then": given("deal_value", type="integer", minimum=1, maximum=MAX_CENTS),
        },
    )

    meeting_id: Annotated[Ref | None, A_MEETING] = None
    property_id: Annotated[Ref | None, RefersTo(Property)] = None
    outcome: Annotated[
        Outcome,
        any_spelling(won="sold", closed_won="sold", signed="sold", followup="follow_up"),
    ]
    notes: Notes
    deal_value: Annotated[int | None, Field(ge=0, le=MAX_CENTS, description="Cents"), InCents()] = (
        None
    )


@tool("write", target=Meeting)
async def log_meeting_outcome(ctx: Ctx, args: Report) -> Saved:
    """Complete a meeting and move its lead. For a visit to an address give property_id instead
    of meeting_id. `sold` needs deal_value."""
    if args.outcome == "sold" and not args.deal_value:
        raise InvalidArguments("A sale needs deal_value, in cents.")
    meeting = await _meeting_to_log(ctx, args)
    meeting.status = "completed"
    meeting.outcome = args.outcome
    meeting.notes = with_note(meeting.notes, args.notes)
    if meeting.starts_at > ctx.now:
        ctx.effect("Date it today, since it took place ahead of time")
        meeting.starts_at = ctx.now
    ctx.db.add(meeting)
    await ctx.db.flush()

    summary = f"Logged the meeting at {meeting.address} as {titled(args.outcome)}."
    lead = await ctx.db.get(Property, meeting.property_id)
    if lead is not None:
        if lead.status != "closed_won":
            _move_lead(ctx, lead, _LEAD_STATUS_AFTER[args.outcome])
        summary += f" The lead is now {titled(lead.status)}."
        if args.deal_value:
            ctx.effect(f"Set the property's estimate to {dollars(args.deal_value)}")
            lead.estimate_cents = args.deal_value
    else:
        ctx.effect("Leave the lead as it is, since it is not assigned to you")
    if args.outcome == "sold" and args.deal_value:
        ctx.effect(f"Record a sale of {dollars(args.deal_value)}")
        ctx.db.add(
            Deal(
                org_id=meeting.org_id,
                meeting_id=meeting.id,
                agent_id=meeting.agent_id,
                amount_cents=args.deal_value,
                closed_on=ctx.now.date(),
            )
        )
    return Saved(summary=summary, id=meeting.id, status=meeting.status)


async def _meeting_to_log(ctx: Ctx, args: Report) -> Meeting:
    if args.meeting_id is not None:
        meeting = await ctx.get(Meeting, args.meeting_id)
        if args.property_id not in (None, meeting.property_id):
            raise Conflict("That meeting is at another property.")
        require_open(meeting)
    elif args.property_id is not None:
        lead = await ctx.get(Property, args.property_id)
        due = await ctx.db.scalar(
            select(Meeting)
            .where(Meeting.property_id == lead.id, OPEN, Meeting.starts_at <= ctx.now + _DUE_AHEAD)
            .order_by(Meeting.starts_at.desc(), Meeting.id)
            .limit(1)
        )
        if due is None:
            return await _unbooked_visit(ctx, lead, args.outcome)
        meeting = due
    else:
        raise InvalidArguments("Give meeting_id or property_id.")
    ctx.effect(f"Complete the meeting at {meeting.address} on {when(meeting.starts_at, ctx.now)}")
    return meeting


async def _unbooked_visit(ctx: Ctx, lead: Property, outcome: Outcome) -> Meeting:
    """Returns a new meeting for a visit that was not booked. Later meetings stay as they are."""
    if outcome == "sold" and lead.status == "closed_won":
        raise WrongState(
            "That lead is already won. For a further sale, give meeting_id or reopen the lead."
        )
    ctx.effect(f"Record a completed visit to {lead.address}")
    next_start = select(func.min(Meeting.starts_at)).where(Meeting.property_id == lead.id, OPEN)
    booked = await ctx.db.scalar(next_start)
    if booked is not None:
        ctx.effect(f"Keep the meeting that is booked for {when(booked, ctx.now)}")
    return _new_meeting(lead, ctx.principal.id, ctx.now)


def require_open(meeting: Meeting) -> None:
    if meeting.status != "scheduled":
        raise WrongState(f"That meeting is already {meeting.status}.")


async def state_double_booking(
    ctx: Ctx, agent_id: int, starts_at: datetime, moving: int | None = None
) -> None:
    """States a clash in the preview. Double-booking is allowed, but the person should know."""
    clashes = select(Meeting.id).where(
        Meeting.agent_id == agent_id,
        Meeting.id != moving,
        OPEN,
        Meeting.starts_at > starts_at - _MEETING_LENGTH,
        Meeting.starts_at < starts_at + _MEETING_LENGTH,
    )
    if await ctx.db.scalar(clashes.limit(1)):
        ctx.effect("Double-book the agent, who has another meeting within the hour")


def _new_meeting(lead: Property, agent_id: int, starts_at: datetime) -> Meeting:
    return Meeting(
        org_id=lead.org_id,
        property_id=lead.id,
        address=lead.address,
        agent_id=agent_id,
        customer_id=lead.customer_id,
        starts_at=starts_at,
        status="scheduled",
    )


def _move_lead(ctx: Ctx, lead: Property, status: LeadStatus) -> None:
    if lead.status != status:
        ctx.effect(f"Move the lead from {titled(lead.status)} to {titled(status)}")
        lead.status = status
