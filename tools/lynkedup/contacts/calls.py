"""Calls with a contact: storing one, and reading them."""

from datetime import datetime
from typing import Annotated

from pydantic import AwareDatetime, Field
from sqlalchemy import select

from doorward.tools import Conflict, Item, Page, Ref, RefersTo, tool
from doorward.tools.lynkedup.arguments import FIRST_DAY, Title
from doorward.tools.lynkedup.contacts.finding import About, PagedAbout, add, contact, newest
from doorward.tools.lynkedup.contacts.tables import ContactCall
from doorward.tools.lynkedup.listing import Saved
from doorward.tools.lynkedup.principal import Ctx

CallRef = Annotated[Ref, RefersTo(ContactCall)]


class PastCall(Item):
    of = ContactCall
    id: int
    ended_at: datetime
    seconds: int
    transcript: str
    untrusted: bool


class WhichCalls(PagedAbout):
    call_id: Annotated[Ref | None, RefersTo(ContactCall)] = None


@tool("read", target=ContactCall)
async def get_contact_calls(ctx: Ctx, args: WhichCalls) -> Page[PastCall]:
    """Calls with a contact, and their transcripts."""
    if args.call_id is None:
        return await newest(ctx, args, PastCall)
    return await newest(ctx, args, PastCall, ContactCall.id == args.call_id)


class CallToRecord(About):
    external_id: Title
    ended_at: AwareDatetime | None = None
    seconds: Annotated[int, Field(ge=0, le=86_400)] = 0
    transcript: Annotated[str, Field(min_length=1, max_length=60_000)]


@tool("write", target=ContactCall, action="create")
async def record_call(ctx: Ctx, args: CallToRecord) -> Saved:
    """Store a call with a contact, once."""
    about = await contact(ctx, args)
    ended = min(args.ended_at or ctx.now, ctx.now)
    if ended.date() <= FIRST_DAY:
        raise Conflict(f"ended_at must be after {FIRST_DAY}.")
    values = args.model_dump(exclude={"contact_id"}) | {"ended_at": ended, "untrusted": True}
    known = select(ContactCall).where(ContactCall.external_id == args.external_id)
    row = await ctx.db.scalar(known) or await add(ctx, ContactCall, about, **values)
    return Saved(summary=f"Stored a call with {about.name}.", id=row.id, status="received")
