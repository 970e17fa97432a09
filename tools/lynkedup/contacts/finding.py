"""Finding a contact, and what every tool about one shares."""

import re
from typing import Annotated, Any, TypeVar

from sqlalchemy import ColumnElement, func, select

from doorward.tools import Arguments, Id, Item, NotFound, Page, Reader, Ref, RefersTo
from doorward.tools.lynkedup.contacts.tables import ContactProfile, OfContact
from doorward.tools.lynkedup.listing import Paged, page, select_for, value_of
from doorward.tools.lynkedup.principal import Ctx
from doorward.tools.lynkedup.tables import Property, User

IS_CONTACT = User.id.in_(select(Property.customer_id))
ContactRef = Annotated[Ref, RefersTo(User, prefer=IS_CONTACT)]
PHONE = func.coalesce(
    value_of(ContactProfile.phone, ContactProfile.contact_id == User.id), User.phone
)
R = TypeVar("R", bound=OfContact)


class About(Arguments):
    contact_id: ContactRef


class PagedAbout(Paged, About):
    pass


async def contact(ctx: Ctx, args: About) -> User:
    found = await ctx.db.scalar(select(User).where(User.id == args.contact_id, IS_CONTACT))
    if found is None:
        raise NotFound("That person is not the customer of a property of yours.")
    return found


async def add(ctx: Ctx, model: type[R], about: User, **values: Any) -> R:
    values = {"untrusted": ctx.untrusted, **values}
    ctx.db.add(row := model(org_id=about.org_id, contact_id=about.id, at=ctx.now, **values))
    await ctx.db.flush()
    return row


async def newest(
    ctx: Ctx, args: PagedAbout, item: type[Item], *conditions: ColumnElement[bool]
) -> Page[Any]:
    row: Any = item.of
    query = select_for(item).where(row.contact_id == (await contact(ctx, args)).id, *conditions)
    query = query.order_by(row.at.desc(), row.id.desc())
    return Page[item](**await page(ctx, args, item, query))  # type: ignore[valid-type]


def dialled(phone: str | None) -> str | None:
    """As +19725550110. A number with no country is taken to be in the United States."""
    found = re.fullmatch(r"(\+?)([0-9]{8,15})", re.sub(r"[ ().-]", "", phone or ""))
    if found and found[1]:
        return found[0]
    return f"+1{found[2][-10:]}" if found and re.fullmatch(r"1?\d{10}", found[2]) else None


async def find_contact(db: Reader, org_id: Id, address: str) -> int | None:
    found = await find_candidates(db, org_id, address)
    return found[0] if len(found) == 1 else None


async def find_candidates(db: Reader, org_id: Id, address: str) -> list[int]:
    query = select(User.id, PHONE).where(User.org_id == org_id, ~User.suspended, IS_CONTACT)
    if number := dialled(address):
        digits: Any = PHONE
        for mark in " ().-":
            digits = func.replace(digits, mark, "")
        alike = await db.execute(query.where(digits.endswith(number[-7:])))
        return [key for key, phone in alike if dialled(phone) == number]
    email = address.strip().encode().lower().decode()
    return [key for key, _ in await db.execute(query.where(User.email == email))]
