"""Who a contact is: details and notes."""

from datetime import datetime
from typing import Annotated, Self

from pydantic import Field, model_validator
from sqlalchemy import select

from doorward.tools import InvalidArguments, Item, Page, Receipt, given, schema_rules, tool
from doorward.tools.lynkedup import vocabulary as words
from doorward.tools.lynkedup.arguments import any_spelling
from doorward.tools.lynkedup.contacts.finding import (
    About,
    PagedAbout,
    add,
    contact,
    newest,
    to_e164,
)
from doorward.tools.lynkedup.contacts.tables import ContactNote, ContactProfile
from doorward.tools.lynkedup.listing import fetch, select_for
from doorward.tools.lynkedup.people import Contact
from doorward.tools.lynkedup.principal import Ctx
from doorward.tools.lynkedup.tables import Meeting, Property, User

_PROFILE_FIELDS = ("phone", "preferred_channel", "best_time", "language")


class Address(Item):
    of = Property
    id: int
    address: str
    city: str
    status: words.LeadStatus
    agent_id: int | None


class ComingVisit(Item):
    of = Meeting
    id: int
    address: str
    starts_at: datetime


class Details(Contact):
    """No outsider wrote any of it, so reading it leaves a turn trusted."""

    preferred_channel: words.Channel | None = None
    best_time: words.TimeOfDay | None = None
    language: words.Language | None = None
    opted_out_of_texts: bool
    properties: list[Address]
    meetings: list[ComingVisit]


async def _profile(ctx: Ctx, about: User) -> ContactProfile | None:
    return await ctx.db.scalar(select(ContactProfile).where(ContactProfile.contact_id == about.id))


@tool("read", target=User)
async def get_contact_details(ctx: Ctx, args: About) -> Details:
    """How to reach a contact, with their properties and coming meetings."""
    about = await contact(ctx, args)
    profile = await _profile(ctx, about)
    chosen = {name: getattr(profile, name, None) for name in _PROFILE_FIELDS}
    homes = select_for(Address).where(Property.customer_id == about.id).order_by(Property.id)
    coming = (Meeting.customer_id == about.id) & (Meeting.status == "scheduled")
    visits = select_for(ComingVisit).where(coming).order_by(Meeting.starts_at)
    number = to_e164(chosen["phone"] or about.phone)
    return Details(
        **dict(Contact.model_validate(about)) | {name: v for name, v in chosen.items() if v},
        opted_out_of_texts=number is not None and await ctx.has_opted_out(number),
        properties=await fetch(ctx, Address, homes.limit(20)),
        meetings=await fetch(ctx, ComingVisit, visits.limit(20)),
    )


_PHONE = r"^(\+[0-9]{8,15}|(\+?1[ .-]?)?\(?[0-9]{3}\)?[ .-]?[0-9]{3}[ .-]?[0-9]{4})$"


class Changes(About):
    model_config = schema_rules({"anyOf": [given(name) for name in _PROFILE_FIELDS]})

    phone: Annotated[str, Field(max_length=30, json_schema_extra={"pattern": _PHONE})] | None = None
    preferred_channel: Annotated[words.Channel, any_spelling(text="sms", phone="call")] | None = (
        None
    )
    best_time: Annotated[words.TimeOfDay, any_spelling()] | None = None
    language: Annotated[words.Language, any_spelling()] | None = None

    @model_validator(mode="after")
    def _changes_something(self) -> Self:
        if not any(getattr(self, name) for name in _PROFILE_FIELDS):
            raise ValueError("give something to change")
        return self


@tool("write", target=ContactProfile)
async def update_contact(ctx: Ctx, args: Changes) -> Receipt:
    """Change a contact's phone or preferences. Their e-mail signs them in, so it stays."""
    about = await contact(ctx, args)
    chosen = args.model_dump(include={*_PROFILE_FIELDS}, exclude_none=True)
    if args.phone is not None:
        chosen["phone"] = to_e164(args.phone)
        if chosen["phone"] is None:
            raise InvalidArguments("phone must be a whole number, such as (972) 555-0110.")
    profile = await _profile(ctx, about) or await add(ctx, ContactProfile, about, untrusted=False)
    if ctx.principal.kind == "service":  # It only fills blanks: a person may have chosen since.
        chosen = {name: value for name, value in chosen.items() if getattr(profile, name) is None}
    for name, value in chosen.items():
        setattr(profile, name, value)
    changed = (f"{name.replace('_', ' ')} is {value}" for name, value in chosen.items())
    return Receipt(summary=f"Updated {about.name}: {', '.join(changed) or 'nothing'}.")


class Note(Item):
    of = ContactNote
    id: int
    at: datetime
    text: str
    untrusted: bool


@tool("read", target=ContactNote)
async def read_contact_notes(ctx: Ctx, args: PagedAbout) -> Page[Note]:
    """Notes about a contact, the newest first."""
    return await newest(ctx, args, Note)


class NewNote(About):
    text: Annotated[str, Field(min_length=1, max_length=4000)]


@tool("write", target=ContactNote, action="create")
async def add_contact_note(ctx: Ctx, args: NewNote) -> Receipt:
    """Add a note about a contact."""
    about = await contact(ctx, args)
    await add(ctx, ContactNote, about, text=args.text)
    return Receipt(summary=f"Added a note about {about.name}.")
