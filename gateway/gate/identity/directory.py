"""Reads and changes organisations and users. A change commits with its audit record."""

import getpass
from collections import defaultdict
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from uuid import uuid4

from sqlalchemy import Column, ColumnElement, Row, bindparam, func, null, select
from sqlalchemy.ext.asyncio import AsyncConnection

from doorward.gateway.gate.identity.emails import fold_address
from doorward.gateway.infra.audit.trail import Record, Trail
from doorward.gateway.infra.settings import SetupError
from doorward.gateway.infra.storage.database import Database
from doorward.gateway.policy.problems import did_you_mean
from doorward.tools import Id, Pack, People, Principal, RowType


@dataclass(frozen=True)
class Organisation:
    id: Id
    name: str
    timezone: str

    @property
    def lock(self) -> str:
        """The lock that its users' writes take, so that none runs amid an operator's change."""
        return f"org/{self.id}"

    def record(
        self,
        action: str,
        resource: tuple[str, Id | None],
        details: Mapping[str, object],
        outcome: str = "allowed",
    ) -> Record:
        """A record of what an operator did in this organisation."""
        resource_type, resource_id = resource
        return Record(
            action=action,
            actor=self._operator,
            address=None,
            resource_type=resource_type,
            resource_id=None if resource_id is None else str(resource_id),
            details=details,
            outcome=outcome,
            id=uuid4().hex,
        )

    @cached_property
    def _operator(self) -> Principal:
        """An actor of this organisation, so that its auditors see the record."""
        try:
            name = f"operator:{getpass.getuser()}"
        except (KeyError, OSError):  # A container's user may have no name.
            name = "operator"
        return Principal(
            id="operator",
            org_id=self.id,
            name=name,
            email=name,
            assigned_roles=frozenset(),
            kind="service",
        )


@dataclass(frozen=True)
class User:
    id: Id
    external_id: str | None
    email: str
    name: str
    organisation: str
    roles: list[str]
    suspended: bool


def people_of(pack: Pack) -> People:
    if pack.people is None:
        raise SetupError(f"The pack {pack.name} declares no `people`, so Doorward cannot add any.")
    return pack.people


async def find_user(database: Database, pack: Pack, email: str) -> tuple[Principal, bool] | None:
    """The user of this address, without their roles, and whether they are suspended."""
    c = pack.rows_by_model[people_of(pack).user].table.c
    query = select(c.id, c.org_id, c.name, c.email, c.suspended)
    found = await database.execute(query.where(c.email == fold_address(email)))
    row = found.first()
    if row is None:
        return None
    user = Principal(
        id=row.id, org_id=row.org_id, name=row.name, email=row.email, assigned_roles=frozenset()
    )
    return user, bool(row.suspended)


class Directory:
    def __init__(self, database: Database, pack: Pack) -> None:
        people = people_of(pack)
        self.database = database
        self.pack = pack
        self.trail = Trail(database)
        self.user = pack.rows_by_model[people.user]
        self._organisation = RowType(people.organisation, "organisation")
        self._users = self.user.table
        self._roles = RowType(people.role, "role").table

    async def organisations(self) -> dict[Organisation, int]:
        """Every organisation, with the number of its active users."""
        c = self._organisation.table.c
        users = self._users.c
        active = select(func.count()).where(users.org_id == c.id, ~users.suspended)
        query = select(c.id, c.name, c.timezone, active.scalar_subquery()).order_by(c.id)
        async with self.database.read() as db:
            rows = await db.execute(query)
        return {
            Organisation(id=key, name=name, timezone=timezone): count
            for key, name, timezone, count in rows
        }

    async def organisation(self, given: str | None) -> Organisation:
        """Finds an organisation by its name or id. Neither is needed while there is only one."""
        known = list(await self.organisations())
        if not known:
            raise SetupError("There is no organisation yet. Run `doorward org add`.")
        found = [o for o in known if given is None or _is_named(given, o.id, o.name)]
        if len(found) == 1:
            return found[0]
        hint = did_you_mean(given or "", (o.name for o in known)) or ". See `doorward org list`."
        problem = "There are several organisations" if found else "There is no such organisation"
        raise SetupError(f"{problem}. Give --org the name or id of one{hint}")

    async def add_organisation(self, name: str, timezone: str) -> Organisation:
        table = self._organisation.table
        async with self.database.write("people") as db:
            known = await db.execute(select(table.c.id, table.c.name))
            if name.isdecimal() or any(_is_named(name, *other) for other in known):
                raise SetupError("That name is taken, or could be an organisation's id.")
            insert = table.insert().values(name=name, timezone=timezone).returning(table.c.id)
            added = Organisation((await db.execute(insert)).scalar_one(), name, timezone)
            details = {"name": name, "timezone": timezone}
            record = added.record("org.add", (self._organisation.name, added.id), details)
            await self.trail.append(db, [record])
        return added

    async def users(self, only: Organisation | None) -> list[User]:
        c = self._users.c
        orgs = self._organisation.table
        external = c[self.user.external_id] if self.user.external_id else null()
        query = select(c.id, external, c.email, c.name, orgs.c.name, c.suspended)
        query = query.join_from(self._users, orgs, orgs.c.id == c.org_id).order_by(c.org_id, c.id)
        conditions = [c.org_id == only.id] if only else []
        async with self.database.read() as db:
            roles = await self.roles(db, *conditions)
            rows = await db.execute(query.where(*conditions))
        return [
            User(
                id=key,
                external_id=external_id,
                email=email,
                name=name,
                organisation=organisation,
                roles=sorted(roles[key]),
                suspended=suspended,
            )
            for key, external_id, email, name, organisation, suspended in rows
        ]

    async def add_user(
        self, to: Organisation, email: str, name: str, roles: frozenset[str], external: str | None
    ) -> None:
        c = self._users.c
        values = {"org_id": to.id, "email": email, "name": name}
        async with self.database.write(to.lock) as db:
            await self.database.lock(db, "people")
            if await db.scalar(select(c.id).where(c.email == email)) is not None:
                raise SetupError("A user has that address already. See `doorward user list`.")
            if external is not None:
                column = _external_id(self.user)
                taken = select(c.id).where(c.org_id == to.id, column == external)
                if await db.scalar(taken) is not None:
                    raise SetupError("A user has that external id already.")
                values[column.key] = external
            insert = self._users.insert().values(suspended=False, **values).returning(c.id)
            key = (await db.execute(insert)).scalar_one()
            await self.assign(db, to, {key: roles})
            details = {"email": email, "roles": sorted(roles)}
            await self.trail.append(db, [to.record("user.add", (self.user.name, key), details)])

    async def set_roles(self, email: str, roles: frozenset[str]) -> frozenset[str]:
        """Returns the roles that were held before."""
        async with self._changing(email) as (db, org, user):
            before = (await self.roles(db, self._users.c.id == user.id))[user.id]
            if before != roles:
                await self.assign(db, org, {user.id: roles})
                details = {"roles": sorted(roles), "before": sorted(before)}
                await self._record(db, org, "user.role", user, details)
        return before

    async def set_suspended(self, email: str, suspended: bool) -> bool:
        """Returns whether that was a change."""
        async with self._changing(email) as (db, org, user):
            changed = bool(user.suspended != suspended)
            if changed:
                update = self._users.update().where(self._users.c.id == user.id)
                await db.execute(update.values(suspended=suspended))
                await self._record(db, org, "user.suspend" if suspended else "user.restore", user)
        return changed

    async def link(self, email: str, row: RowType, column: Column[Any], external: str) -> None:
        """Makes a column of one row, in the user's own organisation, refer to the user."""
        async with self._changing(email) as (db, org, user):
            named = (row.table.c.org_id == org.id) & (_external_id(row) == external)
            found = (await db.execute(select(row.key, column).where(named))).first()
            if found is None:
                raise SetupError(f"No {row.noun} of {org.name} has that external id.")
            key, before = found
            if before != user.id:
                update = row.table.update().where(row.key == key)
                await db.execute(update.values({column: user.id}))
                details = {"row": f"{row.name}:{key}", "column": column.key, "before": before}
                await self._record(db, org, "user.link", user, details)

    async def roles(
        self, db: AsyncConnection, *of_users: ColumnElement[bool]
    ) -> Mapping[Id, frozenset[str]]:
        c = self._roles.c
        users = self._users.c
        query = select(c.user_id, c.role).where(c.user_id == users.id, c.org_id == users.org_id)
        held: dict[Id, frozenset[str]] = defaultdict(frozenset)
        for key, role in await db.execute(query.where(*of_users)):
            held[key] |= {role}
        return held

    async def assign(
        self, db: AsyncConnection, org: Organisation, roles: Mapping[Id, frozenset[str]]
    ) -> None:
        """Gives each of these users exactly these roles."""
        c = self._roles.c
        theirs = c.user_id.in_(bindparam("users", expanding=True))
        await db.execute(self._roles.delete().where(theirs), {"users": list(roles)})
        rows = [
            {"org_id": org.id, "user_id": key, "role": role}
            for key, held in roles.items()
            for role in sorted(held)
        ]
        if rows:
            await db.execute(self._roles.insert(), rows)

    @asynccontextmanager
    async def _changing(
        self, email: str
    ) -> AsyncIterator[tuple[AsyncConnection, Organisation, Row[Any, Any, Any]]]:
        """Opens a write that holds the lock of the user's organisation."""
        c = self._users.c
        orgs = self._organisation.table.c
        home = select(orgs.id, orgs.name, orgs.timezone).where(orgs.id == c.org_id)
        async with self.database.write() as db:
            found = (await db.execute(home.where(c.email == email))).first()
            if found:
                org = Organisation(*found)
                await self.database.lock(db, org.lock)
                query = select(c.id, c.email, c.suspended).where(c.org_id == org.id)
                found = (await db.execute(query.where(c.email == email))).first()
            if found is None:
                raise SetupError("No user has that address. See `doorward user list`.")
            yield db, org, found

    async def _record(
        self,
        db: AsyncConnection,
        org: Organisation,
        action: str,
        user: Row[Any, Any, Any],
        details: Mapping[str, object] | None = None,
    ) -> None:
        about = {"email": user.email, **(details or {})}
        await self.trail.append(db, [org.record(action, (self.user.name, user.id), about)])


def _is_named(given: str, key: Id, name: str) -> bool:
    return given.strip().casefold() in (str(key), name.casefold())


def _external_id(row: RowType) -> Column[Any]:
    if row.external_id is None:
        raise SetupError(f"A {row.noun} of this pack has no external id.")
    return row.table.c[row.external_id]
