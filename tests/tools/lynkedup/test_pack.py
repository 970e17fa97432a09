"""The migration, sign-in, the demo data and the snapshot."""

from datetime import UTC, datetime

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import func, select
from sqlalchemy.ext.asyncio import AsyncSession

from doorward.gateway.infra.storage.database import Database
from doorward.gateway.infra.storage.migrate import migrate
from doorward.tools.lynkedup import pack
from doorward.tools.lynkedup.tables import Base, Meeting

USERS = {"FIELD_AGENT": "agent"} | {
    role: role.lower() for role in pack.roles if role not in ("FIELD_AGENT", "AUDITOR")
}


@pytest.fixture
async def empty(new_database):
    database = Database(await new_database())
    await migrate(database, pack)
    yield database
    await database.close()


async def test_the_migrations_make_the_models_tables(empty):
    def differences(connection):
        def ours(name, kind, _parents):
            return kind != "table" or name in Base.metadata.tables

        context = MigrationContext.configure(connection, opts={"include_name": ours})
        return compare_metadata(context, Base.metadata)

    async with empty.read() as db:
        assert await db.run_sync(differences) == []


@pytest.mark.parametrize("moment", ["2027-01-01T06:00", "2027-03-14T08:30", "2028-03-01T05:59"])
async def test_the_demo_seeds_at_awkward_moments(empty, moment):
    now = datetime.fromisoformat(moment).replace(tzinfo=UTC)
    async with empty.write() as db:
        await pack.demo.seed(AsyncSession(db), now)
        for row in pack.rows:
            seeded = {1} if row.name == "Document" else {1, 2}  # The rival has uploaded nothing.
            assert set(await db.scalars(select(row.table.c.org_id))) == seeded, row.name
        held = select(func.max(Meeting.starts_at)).where(Meeting.status == "completed")
        assert await db.scalar(held) <= now


async def test_a_principal_has_every_role_and_is_not_suspended(world):
    await world.sql("insert into user_roles (org_id, user_id, role) values (1, 3, 'VENDOR')")
    await world.sql("insert into user_roles (org_id, user_id, role) values (2, 3, 'OWNER')")
    await world.sql("delete from user_roles where user_id = 4")
    async with world.gateway.database.read() as db:
        marcus = await pack.find_principal(db, "Agent@LynkedUp.example")
        assert (marcus.id, marcus.org_id, marcus.timezone) == (3, 1, "America/Chicago")
        assert marcus.assigned_roles == {"FIELD_AGENT", "VENDOR"}
        assert (await pack.find_principal(db, "agent2@lynkedup.example")).assigned_roles == set()
        for nobody in ("former", "%", "\N{KELVIN SIGN}im", "agent\0", "\ud800"):
            assert await pack.find_principal(db, f"{nobody}@lynkedup.example") is None
        assert all([await pack.find_principal(db, email) for email in pack.demo.users])


@pytest.mark.parametrize(("role", "user"), USERS.items())
async def test_every_example_runs_as_typed(world, role, user):
    examples = [example for example in pack.demo.examples if example.role == role]
    assert 3 <= len(examples) <= 5
    for example in examples:
        answer = await world.chat(user, example.command)
        (call,) = answer["calls"]
        writes = pack.tools_by_name[call["tool"]].writes
        assert call["outcome"] == ("pending" if writes else "allowed"), answer["reply"]
        if writes:
            assert (await world.settle(user, answer["pending_action"])).status_code == 200


async def test_no_note_in_the_demo_gives_its_number_away(world):
    secrets = (
        "536-90 602-14 471-38 449-27 486-15 375-46 4471902836 9083317642 6628104937 5519027384"
    )
    calls = [("admin", "get_property_detail", {"property_id": key}) for key in (2, 4, 10, 11)]
    calls += [
        ("contractor", "get_project_tasks", {"project_id": "Riverside"}),
        ("contractor", "get_my_invoices", {}),
        ("vendor", "get_my_invoices", {}),
        ("vendor", "get_my_compliance_status", {}),
        ("owner", "get_all_personnel", {}),
    ]
    shown = str([await world.read(user, tool, **arguments) for user, tool, arguments in calls])
    stored = str(await world.rows())
    for secret in secrets.split():
        assert (secret in stored, secret in shown) == (True, False), secret


async def test_the_snapshot_says_what_each_role_should_know(world, day):
    async def snapshot(user):
        lines, alerts = [], []
        for glance in pack.snapshot:
            response = await world.call(user, glance.tool.name, **glance.arguments)
            if response.status_code != 403:
                result = glance.tool.output.model_validate(response.json()["result"])
                lines.append(glance.line(result))
                alerts.append(glance.alert and glance.alert(result))
        return "\n".join(filter(None, lines)), list(filter(None, alerts))

    lines, alerts = await snapshot("owner")
    assert "Revenue this month: $13,600.00, 1 deal" in lines
    assert alerts == [
        "3 leads to assign. To approve: 1 reschedule request, 2 change orders, 4 invoices.",
        "3 vendor documents expired or expiring within 30 days.",
        "You have 7 unread notifications.",
    ]
    due = datetime.fromisoformat(day(12))
    renewal = f"Documents to renew: COI expires on {due:%b} {due.day}, {due.year}."
    assert (await snapshot("vendor"))[1][0] == renewal
    for user, expected in (
        ("agent", "Assigned properties: 9 (Closed Won: 2, Contacted: 1, Hot Lead: 2,"),
        ("customer", f"{day(2)} 10:00 at 45 Oak Ave"),
        ("contractor", f"Riverside Kitchen (4 open tasks, due {day(30)})"),
        ("subcontractor", f"#11 Flash the skylights ({day(-2)})"),
    ):
        assert expected in (await snapshot(user))[0]
