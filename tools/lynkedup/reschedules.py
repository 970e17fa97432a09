"""The approval flow for moving a meeting."""

from typing import Annotated

from sqlalchemy import select

from doorward.tools import Arguments, Conflict, Ref, RefersTo, WrongState, tool
from doorward.tools.lynkedup.approvals import Flow, require_pending
from doorward.tools.lynkedup.arguments import Clock, Day, Reason
from doorward.tools.lynkedup.listing import Saved
from doorward.tools.lynkedup.meetings import A_MEETING, require_open, state_double_booking
from doorward.tools.lynkedup.notifications import notify
from doorward.tools.lynkedup.periods import future_instant
from doorward.tools.lynkedup.phrases import when
from doorward.tools.lynkedup.principal import Ctx
from doorward.tools.lynkedup.tables import Meeting, RescheduleRequest

_FLOW = Flow("reschedule", "ADMIN")
_PENDING = RescheduleRequest.status == "pending"


class NewTime(Arguments):
    meeting_id: Annotated[Ref, A_MEETING]
    proposed_date: Day
    proposed_time: Clock
    reason: Reason


@tool("request", target=RescheduleRequest)
async def request_meeting_reschedule(ctx: Ctx, args: NewTime) -> Saved:
    """Ask an admin to move a meeting. It stays put until they approve."""
    proposed_at = future_instant(args.proposed_date, args.proposed_time, ctx.now)
    meeting = await ctx.get(Meeting, args.meeting_id)
    require_open(meeting)
    if proposed_at == meeting.starts_at:
        raise Conflict("The meeting is already at that time.")
    waiting = select(RescheduleRequest.id).where(
        RescheduleRequest.meeting_id == meeting.id, _PENDING
    )
    if await ctx.db.scalar(waiting.limit(1)):
        raise WrongState("A request to move that meeting already awaits approval.")
    request = RescheduleRequest(meeting_id=meeting.id, proposed_at=proposed_at, reason=args.reason)
    saved = await _FLOW.file(ctx, request, _describe(ctx, request, meeting))
    ctx.effect(f"Keep the meeting on {when(meeting.starts_at, ctx.now)} until then")
    return saved


class OneRequest(Arguments):
    request_id: Annotated[Ref, RefersTo(RescheduleRequest, prefer=_PENDING)]


@tool("write", target=RescheduleRequest, action="approve")
async def approve_reschedule_request(ctx: Ctx, args: OneRequest) -> Saved:
    """Approve a reschedule request, which moves the meeting."""
    request, meeting = await _pending(ctx, args)
    require_open(meeting)
    if request.proposed_at <= ctx.now:
        raise WrongState("The proposed time has passed, so the request can only be denied.")
    saved = await _FLOW.approve(ctx, request, _describe(ctx, request, meeting))
    old = when(meeting.starts_at, ctx.now)
    new = when(request.proposed_at, ctx.now)
    ctx.effect(f"Move the meeting from {old}, and notify those who attend")
    await state_double_booking(ctx, meeting.agent_id, request.proposed_at, moving=meeting.id)
    meeting.starts_at = request.proposed_at
    for person in (meeting.agent_id, meeting.customer_id):
        if person != request.requested_by_id:
            message = f"Your meeting at {meeting.address} moved to {new}."
            notify(ctx, person, "meeting", meeting.id, message)
    return saved


class Denial(OneRequest):
    reason: Reason


@tool("write", target=RescheduleRequest, action="deny")
async def deny_reschedule_request(ctx: Ctx, args: Denial) -> Saved:
    """Deny a reschedule request."""
    request, meeting = await _pending(ctx, args)
    return await _FLOW.deny(ctx, request, _describe(ctx, request, meeting), args.reason)


async def _pending(ctx: Ctx, args: OneRequest) -> tuple[RescheduleRequest, Meeting]:
    request = await ctx.get(RescheduleRequest, args.request_id)
    require_pending(request)
    return request, await ctx.get(Meeting, request.meeting_id)


def _describe(ctx: Ctx, request: RescheduleRequest, meeting: Meeting) -> str:
    new = when(request.proposed_at, ctx.now)
    return f"request to move the meeting at {meeting.address} to {new}"
