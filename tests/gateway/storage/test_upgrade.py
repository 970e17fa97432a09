"""What was stored and written before there were agents or documents goes on working."""

from datetime import UTC, datetime

from alembic import command
from sqlalchemy.ext.asyncio import AsyncSession

from doorward.gateway.agents import retention
from doorward.gateway.storage import schema
from doorward.gateway.storage.database import Database
from doorward.tools.lynkedup import tables
from tests.support.world import NO_LIMITS, copy_policy

EARLIER = {"doorward_version": "0004", "lynkedup_version": "lynkedup_0002"}
RULES = """
allow(actor: Principal, "read", user: User) if user.id = actor.id;
needs_confirmation(_actor: Principal, call: Call) if call.writes = true;
"""


async def test_an_earlier_database_and_a_folder_without_agents_work(
    new_database, new_world, shipped_pack, tmp_path, monkeypatch
):
    database, upgrade = Database(url := await new_database()), command.upgrade
    with monkeypatch.context() as patch:
        patch.setattr(
            command, "upgrade", lambda c, _: upgrade(c, EARLIER[c.attributes["version_table"]])
        )
        await schema.migrate(database, shipped_pack)
    async with database.write() as db, AsyncSession(db, join_transaction_mode="rollback_only") as s:
        for row in (
            tables.Organisation(id=1, name="Old", timezone="UTC"),
            tables.User(id=1, org_id=1, name="Ann", email="owner@lynkedup.example"),
            tables.UserRole(org_id=1, user_id=1, role="OWNER"),
        ):
            s.add(row)
            await s.flush()
        await s.commit()
    assert await retention.prune(database, datetime.now(UTC)) == {}
    await schema.migrate(database, shipped_pack)
    await database.close()

    files = {"policies.polar": RULES, "policies/grants.csv": "p, OWNER, get_my_profile\n"}
    folder = copy_policy(tmp_path, files | {"policies/limits.yaml": NO_LIMITS})
    (folder / "policies/agents.yaml").unlink()
    world = await new_world(folder=folder, env={"DOORWARD_DATABASE_URL": url})
    assert (await world.read("owner", "get_my_profile"))["name"] == "Ann"
    assert world.gateway.policy.pack.tools == shipped_pack.tools
    for path in ("documents?title=x", "tools/query_knowledge"):
        assert (await world.request("owner", "POST", f"/api/v1/{path}")).status_code in (403, 404)
    assert not world.gateway.jobs.started
