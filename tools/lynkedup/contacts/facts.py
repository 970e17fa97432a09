"""What is known of a contact. A fact that is contradicted is superseded, and never deleted."""

from datetime import date, datetime
from typing import Annotated

from pydantic import AfterValidator, Field, ValidationInfo
from sqlalchemy import select

from doorward.tools import Conflict, Item, Page, tool
from doorward.tools.lynkedup.arguments import Day, as_word
from doorward.tools.lynkedup.contacts.finding import About, PagedAbout, add, contact, newest
from doorward.tools.lynkedup.contacts.tables import ContactFact
from doorward.tools.lynkedup.listing import Saved
from doorward.tools.lynkedup.principal import Ctx

_LONGEST_TOPIC = 40
_LONGEST = 500


def _as_topic(text: str) -> str:
    topic = as_word(text)
    if not 0 < len(topic) <= _LONGEST_TOPIC:  # Lower case can be longer.
        raise Conflict(f"topic: it must have 1 to {_LONGEST_TOPIC} characters, and not be blank.")
    return topic


Topic = Annotated[
    str,
    Field(min_length=1, max_length=_LONGEST_TOPIC, description="Such as insurer"),
    AfterValidator(_as_topic),
]


def _labelled(value: str, info: ValidationInfo) -> str:
    """Puts the topic before a number, since masking knows an SSN or account by the words there."""
    label = info.data.get("topic", "").replace("_", " ")
    if sum(character.isdigit() for character in value) < 6 or value.startswith(label):
        return value
    if len(label + value) >= _LONGEST:
        raise Conflict(f"value: with its topic, it must be under {_LONGEST} characters.")
    return f"{label} {value}"


Value = Annotated[str, Field(min_length=1, max_length=_LONGEST), AfterValidator(_labelled)]


class Fact(Item):
    of = ContactFact
    id: int
    topic: str
    value: str
    true_from: date
    true_until: date | None
    at: datetime
    superseded_at: datetime | None
    untrusted: bool


class MemoryQuery(PagedAbout):
    include_superseded: bool = False


@tool("read", target=ContactFact)
async def get_contact_memory(ctx: Ctx, args: MemoryQuery) -> Page[Fact]:
    """Facts about a contact, with when each was true, and when (`at`) it was learned."""
    if args.include_superseded:
        return await newest(ctx, args, Fact)
    return await newest(ctx, args, Fact, ContactFact.superseded_at.is_(None))


class NewFact(About):
    topic: Topic
    value: Value
    true_from: Day | None = None


@tool("write", target=ContactFact, action="create")
async def update_contact_memory(ctx: Ctx, args: NewFact) -> Saved:
    """Keep a fact about a contact. It supersedes an earlier one on the same topic."""
    about = await contact(ctx, args)
    since = args.true_from or ctx.now.date()
    if since > ctx.now.date():
        raise Conflict("true_from is in the future.")
    same = (ContactFact.contact_id == about.id) & (ContactFact.topic == args.topic)
    query = select(ContactFact).where(same).order_by(ContactFact.true_from, ContactFact.id)
    known = (await ctx.db.scalars(query)).all()
    before = next((fact for fact in reversed(known) if fact.true_from <= since), None)
    after = next((fact for fact in known if fact.true_from > since), None)
    if before and before.value.casefold() == args.value.casefold():
        return Saved(summary=f"That was known of {about.name}.", id=before.id, status="known")
    if before:
        before.true_until = since
        before.superseded_at = before.superseded_at or ctx.now
        ctx.effect("Supersede what was known on this topic")
    ended = {"true_until": after.true_from, "superseded_at": ctx.now} if after else {}
    values = {"topic": args.topic, "value": args.value, "true_from": since}
    row = await add(ctx, ContactFact, about, **values, **ended)
    summary = f"Kept for {about.name}: {args.topic} is {args.value}."
    return Saved(summary=summary, id=row.id, status="past" if after else "current")
