"""Mail and texts, to a contact and from one."""

from dataclasses import replace
from datetime import datetime
from typing import Annotated

from pydantic import Field
from sqlalchemy import Update, select, update

from doorward.tools import (
    Conflict,
    Item,
    Letter,
    LetterState,
    Medium,
    Page,
    Receipt,
    tool,
)
from doorward.tools.lynkedup.arguments import Title
from doorward.tools.lynkedup.contacts.finding import (
    PHONE,
    About,
    PagedAbout,
    add,
    contact,
    newest,
    to_e164,
)
from doorward.tools.lynkedup.contacts.tables import ContactMessage
from doorward.tools.lynkedup.listing import Saved
from doorward.tools.lynkedup.principal import Ctx
from doorward.tools.lynkedup.tables import User
from doorward.tools.lynkedup.vocabulary import Direction, MessageStatus

_Body = Annotated[str, Field(min_length=1, max_length=8000)]


class Said(Item):
    of = ContactMessage
    id: int
    at: datetime
    direction: Direction
    status: MessageStatus
    channel: Medium
    subject: str | None
    text: str
    untrusted: bool


@tool("read", target=ContactMessage)
async def read_conversation_history(ctx: Ctx, args: PagedAbout) -> Page[Said]:
    """Mail and texts with a contact, the newest first. A `failed` one never reached them."""
    return await newest(ctx, args, Said)


class Email(About):
    subject: Title
    body: _Body


class Sms(About):
    body: Annotated[str, Field(min_length=1, max_length=1600)]


async def _send(ctx: Ctx, to: User, letter: Letter) -> Saved:
    values = {"channel": letter.medium, "subject": letter.subject or None, "text": letter.body}
    opted_out = letter.medium == "sms" and await ctx.has_opted_out(letter.to)
    row = await add(
        ctx,
        ContactMessage,
        to,
        direction="outbound",
        status="queued",
        opted_out=opted_out,
        **values,
    )
    noun = "e-mail" if letter.medium == "email" else "text"
    what = f"the {noun} to {to.name} at {letter.to}"
    ctx.send(replace(letter, row_id=row.id))
    ctx.effect(f"Send {what}")
    return Saved(summary=f"Queued {what}.", id=row.id, status="queued")


def mark_letter(row_id: str, state: LetterState) -> Update:
    return update(ContactMessage).where(ContactMessage.id == int(row_id)).values(status=state)


@tool("write", target=ContactMessage, action="create", sends=True)
async def send_email(ctx: Ctx, args: Email) -> Saved:
    """Send a contact an e-mail, in plain text."""
    to = await contact(ctx, args)
    subject = " ".join(args.subject.split())
    letter = Letter(medium="email", to=to.email, subject=subject, body=args.body, contact_id=to.id)
    return await _send(ctx, to, letter)


@tool("write", target=ContactMessage, action="create", sends=True)
async def send_sms(ctx: Ctx, args: Sms) -> Saved:
    """Send a contact a text message."""
    to = await contact(ctx, args)
    phone = await ctx.db.scalar(select(PHONE).select_from(User).where(User.id == to.id))
    number = to_e164(phone)
    if number is None:
        raise Conflict(f"{to.name} has no phone number that can be dialled.")
    return await _send(ctx, to, Letter(medium="sms", to=number, body=args.body, contact_id=to.id))


@tool("write", target=User, action="read", sends=True)
async def draft_email(ctx: Ctx, args: Email) -> Receipt:
    """Mail a draft to the user's own mailbox, for them to edit. The contact gets nothing."""
    to = await contact(ctx, args)
    mailbox = ctx.principal.email
    subject = " ".join(f"Draft for {to.name} <{to.email}>: {args.subject}".split())
    ctx.send(Letter(medium="email", to=mailbox, subject=subject, body=args.body))
    ctx.effect(f"Mail this draft to {mailbox}, and nothing to {to.name}")
    return Receipt(summary=f"Queued the draft for {to.name}, to {mailbox}.")


class Inbound(About):
    external_id: Title
    channel: Medium
    text: Annotated[str, Field(max_length=60_000)]


@tool("write", target=ContactMessage, action="create")
async def record_message(ctx: Ctx, args: Inbound) -> Saved:
    """Store a message that a contact sent, once."""
    known = select(ContactMessage).where(ContactMessage.external_id == args.external_id)
    values = args.model_dump(exclude={"contact_id"})
    values |= {"direction": "inbound", "status": "received", "untrusted": True}
    about = await contact(ctx, args)
    row = await ctx.db.scalar(known) or await add(ctx, ContactMessage, about, **values)
    return Saved(summary=f"Stored a message from {about.name}.", id=row.id, status="received")
