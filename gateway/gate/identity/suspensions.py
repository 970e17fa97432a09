"""With no pack there is no table of users, so the gateway keeps a list of the suspended ones."""

from dataclasses import dataclass
from datetime import UTC, datetime

from sqlalchemy import bindparam, func, inspect, select
from sqlalchemy.ext.asyncio import AsyncConnection

from doorward.gateway.gate.identity.claims import ONLY_ORG
from doorward.gateway.gate.identity.directory import Organisation
from doorward.gateway.gate.identity.emails import fold_address
from doorward.gateway.infra.audit.trail import Trail
from doorward.gateway.infra.settings import SetupError
from doorward.gateway.infra.storage.database import Database
from doorward.gateway.infra.storage.tables import audit_logs, suspensions
from doorward.tools import Principal

_EVERYWHERE = ""
_IS_SUSPENDED = select(suspensions.c.org_id).where(
    suspensions.c.user_id == bindparam("user"),
    (suspensions.c.org_id == _EVERYWHERE) | (suspensions.c.org_id == bindparam("org")),
)


@dataclass(frozen=True)
class Suspension:
    id: str
    organisation: str | None
    """None for every organisation."""
    since: datetime


async def is_suspended(database: Database, principal: Principal) -> bool:
    """Looks the user up by key. Nothing is cached, so every worker refuses the next request."""
    key = {"user": folded_id(str(principal.id)), "org": str(principal.org_id)}
    return (await database.execute(_IS_SUSPENDED, key)).first() is not None


async def keeps_suspensions(database: Database) -> bool:
    """Whether the table exists. `doorward token` migrates nothing, so it may not."""
    async with database.read() as db:
        return await db.run_sync(lambda sync: inspect(sync).has_table(suspensions.name))


class Suspensions:
    """Lists and changes suspensions for an operator. A change commits with its audit records."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._trail = Trail(database)

    async def listed(self, org: str | None) -> list[Suspension]:
        query = select(suspensions).order_by(suspensions.c.user_id, suspensions.c.org_id)
        if org is not None:
            query = query.where(suspensions.c.org_id.in_([org, _EVERYWHERE]))
        rows = await self._database.execute(query)
        return [Suspension(row.user_id, row.org_id or None, row.since) for row in rows]

    async def seen_in(self, user: str) -> list[str]:
        """The organisations in which the audit trail has this user as an actor."""
        actor = audit_logs.c.actor_id
        named = func.lower(actor) == func.lower(user) if "@" in user else actor == user
        query = select(audit_logs.c.org_id).where(named).distinct().order_by(audit_logs.c.org_id)
        return list((await self._database.execute(query)).scalars())

    async def set_suspended(self, user: str, org: str | None, suspended: bool) -> bool:
        """Returns whether that was a change. With no `org`, it applies to every organisation."""
        user = folded_id(user)
        org_ids = [org] if org else await self.seen_in(user)
        async with self._database.write("people") as db:
            change = _suspend if suspended else _restore
            if not await change(db, user, org):
                return False
            action = "user.suspend" if suspended else "user.restore"
            organisations = (
                Organisation(id=key, name=key, timezone="UTC") for key in org_ids or [ONLY_ORG]
            )
            records = [each.record(action, ("user", user), {}) for each in organisations]
            await self._trail.append(db, records)
        return True


async def _suspend(db: AsyncConnection, user: str, org: str | None) -> bool:
    org_id = org or _EVERYWHERE
    if (await db.execute(_IS_SUSPENDED, {"user": user, "org": org_id})).first():
        return False
    await db.execute(
        suspensions.insert().values(user_id=user, org_id=org_id, since=datetime.now(UTC))
    )
    return True


async def _restore(db: AsyncConnection, user: str, org: str | None) -> bool:
    delete = suspensions.delete().where(suspensions.c.user_id == user)
    if org is not None:
        if (await db.execute(_IS_SUSPENDED, {"user": user, "org": _EVERYWHERE})).first():
            raise SetupError("That user is suspended in every organisation. Leave out --org.")
        delete = delete.where(suspensions.c.org_id == org)
    return (await db.execute(delete)).rowcount > 0


def folded_id(user: str) -> str:
    """An address names one person in any letter case. Any other id is taken exactly."""
    return fold_address(user) if "@" in user else user
