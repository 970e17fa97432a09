"""What an earlier release stored and wrote goes on working.

`release_0_1.json` holds the rows and a checkpoint that release 0.1 wrote, under the tests' keys.
Only the waiting proposal's expiry was moved. Never write it again with later code.
"""

import json
from datetime import UTC, date, datetime
from pathlib import Path

import pytest
from alembic import command
from sqlalchemy import Date, DateTime, MetaData, text
from sqlalchemy.ext.asyncio import AsyncSession

from doorward.gateway.agents import retention
from doorward.gateway.infra.audit.verify import Checkpoint
from doorward.gateway.infra.storage import migrate
from doorward.gateway.infra.storage.database import Database
from doorward.tools.lynkedup import tables
from tests.support.audit import verify
from tests.support.world import NO_LIMITS, copy_policy

EARLIER = {"doorward_version": "0004", "lynkedup_version": "lynkedup_0002"}
RELEASE = {"doorward_version": "0006", "lynkedup_version": "lynkedup_0004"}
STORED = json.loads(Path(__file__).with_name("release_0_1.json").read_text("utf-8"))
RULES = """
allow(actor: Principal, "read", user: User) if user.id = actor.id;
needs_confirmation(_actor: Principal, call: Call) if call.writes = true;
"""


async def migrate_to(versions, database, pack):
    upgrade = command.upgrade
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            command, "upgrade", lambda c, _: upgrade(c, versions[c.attributes["version_table"]])
        )
        await migrate.migrate(database, pack)


def typed(column, value):
    if isinstance(column.type, DateTime):
        return datetime.fromisoformat(value).replace(tzinfo=UTC)
    return date.fromisoformat(value) if isinstance(column.type, Date) else value


async def load_release(database):
    """Insert the release's rows, and return its tables."""
    released = MetaData()
    async with database.write() as db:
        await db.run_sync(released.reflect, only=list(STORED["tables"]))
        for name, rows in STORED["tables"].items():
            table = released.tables[name]
            values = [{key: typed(table.c[key], row[key]) for key in row} for row in rows]
            await db.execute(table.insert(), values)
        if not database.is_sqlite:
            await db.execute(text("select setval('doorward_messages_id_seq', 100)"))
    return released.sorted_tables


async def contents(database, of_tables):
    async with database.read() as db:
        return [
            (await db.execute(table.select().order_by(*table.primary_key))).all()
            for table in of_tables
        ]


async def test_the_releases_rows_checkpoint_and_waiting_proposal_open_whole(
    new_database, new_world, shipped_pack
):
    database = Database(url := await new_database())
    await migrate_to(RELEASE, database, shipped_pack)
    released = await load_release(database)
    before = await contents(database, released)
    await migrate.migrate(database, shipped_pack)
    assert await contents(database, released) == before
    await database.close()

    world = await new_world(env={"DOORWARD_DATABASE_URL": url})
    done, waiting = STORED["tables"]["doorward_proposals"]
    conversation = waiting["conversation_id"]
    shown = await world.request("owner", "GET", f"/api/v1/conversations/{conversation}")
    assert [message["content"] for message in shown.json()["messages"]] == [
        message["content"] for message in STORED["tables"]["doorward_messages"]
    ]
    assert (await world.settle("owner", done)).json()["receipt"] == "7 Elm St is now Contacted."
    answer = await world.chat("owner", "yes", conversation_id=conversation)
    assert answer["reply"] == "7 Elm St is now Hot Lead."
    saved = Checkpoint.model_validate_json(STORED["checkpoint"])
    assert (await verify(world.gateway.database, world.gateway.keys, saved)).seq > saved.seq


async def test_an_earlier_database_and_a_folder_without_agents_work(
    new_database, new_world, shipped_pack, tmp_path
):
    database = Database(url := await new_database())
    await migrate_to(EARLIER, database, shipped_pack)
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
    await migrate.migrate(database, shipped_pack)
    await database.close()

    files = {"policies.polar": RULES, "policies/grants.csv": "p, OWNER, get_my_profile\n"}
    folder = copy_policy(tmp_path, files | {"policies/limits.yaml": NO_LIMITS})
    (folder / "policies/agents.yaml").unlink()
    world = await new_world(folder=folder, env={"DOORWARD_DATABASE_URL": url})
    assert (await world.read("owner", "get_my_profile"))["name"] == "Ann"
    offered = (await world.request("owner", "GET", "/api/v1/tools")).json()
    assert [tool["name"] for tool in offered["tools"]] == ["get_my_profile"]
    for path in ("documents?title=x", "tools/query_knowledge"):
        assert (await world.request("owner", "POST", f"/api/v1/{path}")).status_code in (403, 404)
    assert not world.gateway.jobs.started
