"""Which meeting a visit to an address completes."""

from datetime import UTC, datetime, timedelta

from doorward.tools.lynkedup.tables import Meeting

VISIT = {"property_id": "123 Main St", "outcome": "interested", "notes": "Dropped by."}


async def book(world, **from_now):
    meeting = Meeting.__table__.insert().values(
        org_id=1,
        property_id=1,
        address="123 Main St",
        agent_id=3,
        starts_at=datetime.now(UTC) + timedelta(**from_now),
        status="scheduled",
    )
    async with world.gateway.database.write() as db:
        return (await db.execute(meeting)).inserted_primary_key.id


async def test_a_drop_in_visit_leaves_later_meetings_as_they_are(world):
    await book(world, hours=1)
    await book(world, days=9)
    before = (await world.rows())["meetings"]
    pending = await world.propose("agent", "log_meeting_outcome", **VISIT)
    assert "Keep the meeting that is booked for" in pending["preview"]
    await world.settle("agent", pending)
    *others, visit = (await world.rows())["meetings"]
    assert others == before
    assert (visit.status, visit.notes) == ("completed", "Dropped by.")


async def test_a_visit_completes_the_latest_meeting_that_is_due(world):
    forgotten = await book(world, days=-40)
    begun = await book(world, minutes=-50)
    about_to_begin = await book(world, minutes=10)
    await book(world, days=2)
    for expected in (about_to_begin, begun, forgotten):
        assert (await world.write("agent", "log_meeting_outcome", **VISIT))["id"] == expected
