"""Checks a gateway's audit trail, and damages it."""

from doorward.gateway.infra.audit import verify as chain


async def verify(database, keys, saved=None):
    """Checks every record, as `doorward audit verify` does, and returns the signed head."""
    known = []
    if saved:
        saved.require_signed(keys)
        known.append(saved.position)
    walk = await chain.verify_database(database, await chain.origin(database, keys), known)
    return chain.Checkpoint.sign(keys, walk.position)


async def tamper(world, statement):
    """Runs a statement past the trail's triggers, as the database's owner could."""
    if world.gateway.database.is_sqlite:
        for (name,) in await world.sql("select name from sqlite_master where type = 'trigger'"):
            await world.sql(f"drop trigger {name}")
    else:
        await world.sql("alter table audit_logs disable trigger user")
    await world.sql(statement)
