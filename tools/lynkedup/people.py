"""Profiles, the directory and crews."""

from collections import defaultdict
from typing import Annotated

from sqlalchemy import ColumnElement, select

from doorward.tools import (
    Arguments,
    Conflict,
    Item,
    NotFound,
    Page,
    Ref,
    RefersTo,
    tool,
)
from doorward.tools.lynkedup.listing import Paged, count_of, fetch, page, select_for
from doorward.tools.lynkedup.phrases import titled
from doorward.tools.lynkedup.principal import Ctx
from doorward.tools.lynkedup.tables import Task, User, UserRole
from doorward.tools.lynkedup.vocabulary import Role


def has_role(role: Role) -> ColumnElement[bool]:
    return User.id.in_(select(UserRole.user_id).where(UserRole.role == role))


AN_AGENT = RefersTo(User, prefer=has_role("FIELD_AGENT"))
AgentRef = Annotated[Ref, AN_AGENT]


def never(_args: Arguments) -> bool:
    """The `reveal_if` of a tool that masks protected values for everyone."""
    return False


async def require_active_user(ctx: Ctx, role: Role, user_id: int | str) -> User:
    """Returns a user who can be given work or an appointment: with the role, and not suspended."""
    user = await ctx.db.scalar(
        select(User).where(User.id == user_id, has_role(role), ~User.suspended)
    )
    if user is None:
        raise Conflict(f"That person is not an active {titled(role).lower()}.")
    return user


class Contact(Item):
    of = User
    id: int
    name: str
    email: str
    phone: str | None
    title: str | None


class Profile(Contact):
    external_id: str | None
    roles: list[str]
    ssn: str | None
    bank_account: str | None


@tool("read", target=User, reveal_if=never)
async def get_my_profile(ctx: Ctx, args: Arguments) -> Profile:
    """Your own profile."""
    query = select_for(Profile).where(User.id == ctx.principal.id)
    roles = sorted(ctx.principal.assigned_roles)
    profiles = await fetch(ctx, Profile, query, lambda _: {"roles": roles})
    if not profiles:
        raise NotFound("No such person.")
    return profiles[0]


class Person(Profile):
    suspended: bool
    notes: str | None


class Directory(Paged):
    include_sensitive: bool = False


@tool("read", target=User, reveal_if=lambda args: args.include_sensitive)
async def get_all_personnel(ctx: Ctx, args: Directory) -> Page[Person]:
    """The people directory. SSNs and bank accounts are masked unless include_sensitive."""
    query = select_for(Person).order_by(User.id)
    paged = await page(ctx, args, Person, query, lambda _: {"roles": []})
    listed = UserRole.user_id.in_([person.id for person in paged["items"]])
    roles = defaultdict(set)
    for user_id, role in await ctx.db.execute(
        select(UserRole.user_id, UserRole.role).where(listed)
    ):
        roles[user_id].add(role)
    people = [p.model_copy(update={"roles": sorted(roles[p.id])}) for p in paged["items"]]
    return Page[Person](**{**paged, "items": people})


class CrewMember(Contact):
    open_tasks: int


@tool("read", target=User)
async def get_my_crew(ctx: Ctx, args: Paged) -> Page[CrewMember]:
    """Your subcontractors."""
    open_tasks = count_of(Task, Task.assignee_id == User.id, Task.status != "done")
    query = select_for(CrewMember, open_tasks=open_tasks)
    query = query.where(User.contractor_id == ctx.principal.id).order_by(User.id)
    return Page[CrewMember](**await page(ctx, args, CrewMember, query))
