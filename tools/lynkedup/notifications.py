"""Notifications: reading them, marking them as read, and sending one."""

from datetime import datetime

from sqlalchemy import ColumnElement, and_, exists, func, or_, select
from sqlalchemy.orm import aliased

from doorward.tools import Arguments, Item, Page, Receipt, WrongState, tool
from doorward.tools.lynkedup.listing import Paged, Query, page, select_for
from doorward.tools.lynkedup.phrases import counted
from doorward.tools.lynkedup.principal import Ctx, Member
from doorward.tools.lynkedup.tables import Meeting, Notification, RescheduleRequest
from doorward.tools.lynkedup.vocabulary import Approver, Topic


class Notice(Item):
    of = Notification
    id: int
    topic: Topic
    message: str
    sent_at: datetime


_other = aliased(Notification)
_move = aliased(RescheduleRequest)
_SAME_SUBJECT = and_(
    _other.topic == Notification.topic, _other.subject_id == Notification.subject_id
)
_MOVED_SINCE = (
    exists()
    .where(_move.meeting_id == Meeting.id, _move.status == "approved")
    .where(_move.decided_at > Notification.sent_at)
    .correlate(Meeting, Notification)
)
_STILL_AHEAD = and_(Meeting.status == "scheduled", ~_MOVED_SINCE)
# A customer sees no reschedule request, and learns of a move from a later notification.
_TOLD_AGAIN = exists().where(
    _SAME_SUBJECT, _other.user_id == Notification.user_id, _other.id > Notification.id
)
_STILL_HOLDS = or_(
    Notification.topic.not_in(["meeting", "reschedule"]),
    and_(
        Notification.topic == "meeting",
        exists().where(Meeting.id == Notification.subject_id, _STILL_AHEAD),
        ~_TOLD_AGAIN,
    ),
    and_(
        Notification.topic == "reschedule",
        exists().where(
            RescheduleRequest.id == Notification.subject_id,
            Meeting.id == RescheduleRequest.meeting_id,
            _STILL_AHEAD,
        ),
    ),
)
"""A notification about a meeting ends when the meeting is completed, cancelled or moved."""


def _unread_by(user_id: int) -> ColumnElement[bool]:
    """A notification to a role is shared, so whoever has read it has a read copy of their own."""
    has_copy = exists().where(
        _SAME_SUBJECT, _other.user_id == user_id, _other.sent_at == Notification.sent_at
    )
    to_my_role = and_(Notification.audience.is_not(None), ~has_copy)
    return and_(Notification.unread, or_(Notification.user_id == user_id, to_my_role), _STILL_HOLDS)


def count_and_newest(member: Member) -> Query:
    """Selects what changes whenever the member's unread notifications do."""
    return select(func.count(), func.max(Notification.id)).where(_unread_by(member.id))


@tool("read", target=Notification)
async def get_my_notifications(ctx: Ctx, args: Paged) -> Page[Notice]:
    """Your unread notifications."""
    query = select_for(Notice).where(_unread_by(ctx.principal.id))
    query = query.order_by(Notification.sent_at.desc(), Notification.id.desc())
    return Page[Notice](**await page(ctx, args, Notice, query))


@tool("write", target=Notification)
async def mark_notifications_read(ctx: Ctx, _args: Arguments) -> Receipt:
    """Mark all your notifications as read."""
    me = ctx.principal.id
    unread = (await ctx.db.scalars(select(Notification).where(_unread_by(me)))).all()
    if not unread:
        raise WrongState("You have no unread notifications.")
    for notification in unread:
        if notification.audience is None:
            notification.unread = False
        else:
            ctx.db.add(_read_copy(notification, me))
    count = counted(len(unread), "notification")
    ctx.effect(f"Mark {count} as read, for you alone")
    return Receipt(summary=f"Marked {count} as read.")


def _read_copy(shared: Notification, user_id: int) -> Notification:
    return Notification(
        org_id=shared.org_id,
        sender_id=user_id,
        user_id=user_id,
        topic=shared.topic,
        subject_id=shared.subject_id,
        message=shared.message,
        sent_at=shared.sent_at,
        unread=False,
    )


def notify(
    ctx: Ctx, to: int | Approver | None, topic: Topic, subject_id: int, message: str
) -> None:
    """Notifies a user, or everyone with a role. Nobody is told of what they did themselves."""
    if to is None or to == ctx.principal.id:
        return
    ctx.db.add(
        Notification(
            org_id=ctx.principal.org_id,
            sender_id=ctx.principal.id,
            user_id=to if isinstance(to, int) else None,
            audience=None if isinstance(to, int) else to,
            topic=topic,
            subject_id=subject_id,
            message=message,
            sent_at=ctx.now,
        )
    )
