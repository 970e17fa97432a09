"""Properties, and where each stands as a lead."""

from datetime import date
from typing import Annotated, Any, Literal, get_args

from pydantic import Field
from sqlalchemy import ColumnElement, func, select

from doorward.tools import Arguments, Item, Page, Ref, RefersTo, Result, tool
from doorward.tools.lynkedup.arguments import any_spelling
from doorward.tools.lynkedup.listing import (
    Paged,
    Query,
    Saved,
    fetch,
    name_of,
    page,
    select_for,
    total,
)
from doorward.tools.lynkedup.meetings import VISITS, Visit
from doorward.tools.lynkedup.notifications import notify
from doorward.tools.lynkedup.people import AN_AGENT, AgentRef, require_active_user
from doorward.tools.lynkedup.phrases import counted, titled
from doorward.tools.lynkedup.principal import Ctx
from doorward.tools.lynkedup.tables import Meeting, Property
from doorward.tools.lynkedup.vocabulary import LeadStatus

PropertyRef = Annotated[Ref, RefersTo(Property)]
Status = Annotated[
    LeadStatus,
    any_spelling(hot="hot_lead", won="closed_won", sold="closed_won", lost="not_interested"),
]

_OPEN_LEAD = Property.status.not_in(["closed_won", "not_interested"])
UNASSIGNED = Property.agent_id.is_(None) & _OPEN_LEAD

_RECENT_MEETINGS = 10
_ORDER: dict[str, ColumnElement[Any]] = {
    "newest": Property.added_on.desc(),
    "oldest": Property.added_on.asc(),
    "address": func.lower(Property.address),
    "value": Property.estimate_cents.desc().nulls_last(),
}


class Lead(Item):
    of = Property
    id: int
    address: str
    zip: str
    status: LeadStatus
    customer: str | None
    agent_id: int | None
    agent: str | None
    estimate_cents: int | None
    added_on: date


_PEOPLE = {"customer": name_of(Property.customer_id), "agent": name_of(Property.agent_id)}
LEADS = select_for(Lead, **_PEOPLE)


class Leads(Page[Lead]):
    by_status: dict[str, int]


class LeadFilters(Paged):
    status: Status | None = None
    zip: Annotated[str, Field(max_length=10)] | None = None
    sort: Annotated[Literal["newest", "oldest", "address", "value"], any_spelling()] = "newest"


@tool("read", target=Property)
async def get_assigned_properties(ctx: Ctx, args: LeadFilters) -> Leads:
    """Properties (leads) assigned to you."""
    return await _leads(ctx, args, LEADS.where(Property.agent_id == ctx.principal.id))


class TeamLeadFilters(LeadFilters):
    agent_id: Annotated[Ref | None, AN_AGENT] = None
    unassigned: bool = False


@tool("read", target=Property)
async def get_all_properties(ctx: Ctx, args: TeamLeadFilters) -> Leads:
    """All properties (leads), of any agent."""
    query = LEADS.where(UNASSIGNED) if args.unassigned else LEADS
    if args.agent_id is not None:
        query = query.where(Property.agent_id == args.agent_id)
    return await _leads(ctx, args, query)


async def _leads(ctx: Ctx, args: LeadFilters, query: Query) -> Leads:
    if args.status:
        query = query.where(Property.status == args.status)
    if args.zip:
        query = query.where(Property.zip == args.zip.strip())
    counts = query.with_only_columns(Property.status, func.count()).group_by(Property.status)
    by_status: dict[str, int] = dict((await ctx.db.execute(counts.order_by(Property.status))).all())
    ordered = query.order_by(_ORDER[args.sort], Property.id)
    paged = await page(ctx, args, Lead, ordered, total_count=sum(by_status.values()))
    return Leads(**paged, by_status=by_status)


class PropertyDetail(Lead):
    city: str
    customer_id: int | None
    roof_type: str | None
    roof_year: int | None
    condition: str | None
    notes: str | None
    recent_meetings: list[Visit]


class OneProperty(Arguments):
    property_id: PropertyRef


@tool("read", target=Property)
async def get_property_detail(ctx: Ctx, args: OneProperty) -> PropertyDetail:
    """One property in full, with notes and recent meetings."""
    at_property = VISITS.where(Meeting.property_id == args.property_id)
    latest = at_property.order_by(Meeting.starts_at.desc(), Meeting.id).limit(_RECENT_MEETINGS)
    meetings = await fetch(ctx, Visit, latest)
    query = select_for(PropertyDetail, **_PEOPLE).where(Property.id == args.property_id)
    (detail,) = await fetch(ctx, PropertyDetail, query, lambda _: {"recent_meetings": meetings})
    return detail


class Home(Item):
    """A property as its customer sees it, without the sales team's status and notes."""

    of = Property
    id: int
    address: str
    city: str
    zip: str
    roof_type: str | None
    roof_year: int | None
    condition: str | None
    agent: str | None


@tool("read", target=Property)
async def get_my_property(ctx: Ctx, args: Paged) -> Page[Home]:
    """Your property and its condition."""
    query = select_for(Home, agent=_PEOPLE["agent"]).where(Property.customer_id == ctx.principal.id)
    return Page[Home](**await page(ctx, args, Home, query.order_by(Property.id)))


class Stage(Result):
    count: int
    estimate_cents: int


class Pipeline(Result):
    total: int
    unassigned: int
    by_status: dict[str, Stage]


@tool("read", target=Property)
async def get_pipeline_summary(ctx: Ctx, args: Arguments) -> Pipeline:
    """Count and estimated value of properties by status, across all agents."""
    query = select(
        Property.status,
        func.count(),
        total(Property.estimate_cents),
        func.count().filter(UNASSIGNED),
    ).group_by(Property.status)
    stages = dict.fromkeys(get_args(LeadStatus), Stage(count=0, estimate_cents=0))
    unassigned = 0
    for status, count, cents, without_agent in await ctx.db.execute(query):
        stages[status] = Stage(count=count, estimate_cents=cents)
        unassigned += without_agent
    count = sum(stage.count for stage in stages.values())
    return Pipeline(total=count, unassigned=unassigned, by_status=stages)


class StatusChange(OneProperty):
    status: Status


@tool("write", target=Property)
async def update_lead_status(ctx: Ctx, args: StatusChange) -> Saved:
    """Change a property's lead status."""
    lead = await ctx.get(Property, args.property_id)
    ctx.effect(f"Move {lead.address} from {titled(lead.status)} to {titled(args.status)}")
    lead.status = args.status
    summary = f"{lead.address} is now {titled(lead.status)}."
    return Saved(summary=summary, id=lead.id, status=lead.status)


class AgentAssignment(OneProperty):
    agent_id: AgentRef


@tool("write", target=Property, action="assign")
async def assign_property_to_agent(ctx: Ctx, args: AgentAssignment) -> Saved:
    """Assign or reassign a property, with its open meetings."""
    lead = await ctx.get(Property, args.property_id)
    agent = await require_active_user(ctx, "FIELD_AGENT", args.agent_id)
    ctx.effect(f"Assign {lead.address} to {agent.name}")
    if lead.agent_id != agent.id:
        notify(ctx, lead.agent_id, "assignment", lead.id, f"{lead.address} was reassigned.")
        notify(ctx, agent.id, "assignment", lead.id, f"{lead.address} was assigned to you.")
        lead.agent_id = agent.id
    of_other_agents = select(Meeting).where(
        Meeting.property_id == lead.id, Meeting.status == "scheduled", Meeting.agent_id != agent.id
    )
    meetings = (await ctx.db.scalars(of_other_agents)).all()
    if meetings:
        ctx.effect(f"Hand {counted(len(meetings), 'open meeting')} there to {agent.name}")
        for meeting in meetings:
            meeting.agent_id = agent.id
    summary = f"{lead.address} is assigned to {agent.name}."
    return Saved(summary=summary, id=lead.id, status=lead.status)
