"""The approval flow for changing a project's scope and budget."""

from datetime import datetime
from typing import Annotated

from pydantic import Field
from sqlalchemy import select

from doorward.tools import Arguments, Item, Page, Ref, RefersTo, WrongState, tool
from doorward.tools.lynkedup.approvals import Flow, require_pending
from doorward.tools.lynkedup.arguments import MAX_CENTS, Reason, Title
from doorward.tools.lynkedup.health import BUDGET
from doorward.tools.lynkedup.listing import Paged, Saved, page, select_for
from doorward.tools.lynkedup.phrases import dollars
from doorward.tools.lynkedup.principal import Ctx
from doorward.tools.lynkedup.projects import A_PROJECT, require_active
from doorward.tools.lynkedup.tables import ChangeOrder, Project
from doorward.tools.lynkedup.vocabulary import RequestStatus

_FLOW = Flow("change_order", "OWNER")


class FiledChange(Item):
    of = ChangeOrder
    id: int
    title: str
    project: str | None
    cost_impact_cents: int
    status: RequestStatus
    requested_at: datetime
    description: str
    denial_reason: str | None


@tool("read", target=ChangeOrder)
async def get_my_change_orders(ctx: Ctx, args: Paged) -> Page[FiledChange]:
    """The change orders on your projects, latest first."""
    query = (
        select_for(FiledChange, project=Project.name)
        .join(Project, Project.id == ChangeOrder.project_id)
        .where(Project.contractor_id == ctx.principal.id)
        .order_by(ChangeOrder.requested_at.desc(), ChangeOrder.id.desc())
    )
    return Page[FiledChange](**await page(ctx, args, FiledChange, query))


class NewChange(Arguments):
    project_id: Annotated[Ref, A_PROJECT]
    title: Title
    description: Reason
    cost_impact_cents: Annotated[int, Field(ge=-MAX_CENTS, le=MAX_CENTS)]


@tool("request", target=ChangeOrder)
async def submit_change_order(ctx: Ctx, args: NewChange) -> Saved:
    """Submit a change order for the owner's approval."""
    project = await ctx.get(Project, args.project_id)
    require_active(project)
    change = ChangeOrder(**args.model_dump())
    return await _FLOW.file(ctx, change, _describe(change, project))


class OneChange(Arguments):
    change_order_id: Annotated[Ref, RefersTo(ChangeOrder, prefer=ChangeOrder.status == "pending")]


@tool("write", target=ChangeOrder, action="approve")
async def approve_change_order(ctx: Ctx, args: OneChange) -> Saved:
    """Approve a change order, which adds its cost to the project's budget."""
    change, project = await _pending(ctx, args)
    require_active(project)
    budget = await ctx.db.scalar(select(BUDGET).where(Project.id == project.id))
    if budget is not None and budget + change.cost_impact_cents < 0:
        raise WrongState("It would take the budget below zero, so it can only be denied.")
    saved = await _FLOW.approve(ctx, change, _describe(change, project))
    cents = change.cost_impact_cents
    if cents > 0:
        ctx.effect(f"Raise the budget by {dollars(cents)}")
    elif cents < 0:
        ctx.effect(f"Lower the budget by {dollars(-cents)}")
    return saved


class ChangeDenial(OneChange):
    reason: Reason


@tool("write", target=ChangeOrder, action="deny")
async def deny_change_order(ctx: Ctx, args: ChangeDenial) -> Saved:
    """Deny a change order."""
    change, project = await _pending(ctx, args)
    return await _FLOW.deny(ctx, change, _describe(change, project), args.reason)


async def _pending(ctx: Ctx, args: OneChange) -> tuple[ChangeOrder, Project]:
    change = await ctx.get(ChangeOrder, args.change_order_id)
    require_pending(change)
    return change, await ctx.get(Project, change.project_id)


def _describe(change: ChangeOrder, project: Project) -> str:
    return f'change order "{change.title}" ({dollars(change.cost_impact_cents)}) on {project.name}'
