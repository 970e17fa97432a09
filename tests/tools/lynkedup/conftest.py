from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest


@pytest.fixture
async def today(world):
    """The day of seeding, in the company's time zone."""
    ((seeded,),) = await world.sql("select value from doorward_facts where name = 'demo'")
    return datetime.fromisoformat(seeded).astimezone(ZoneInfo("America/Chicago")).date()


@pytest.fixture
def day(today):
    return lambda offset: (today + timedelta(offset)).isoformat()


@pytest.fixture
def refused(world):
    """Asserts that a call gets this status, gives its message, and checks that nothing changed."""

    async def check(status, user, tool, /, **arguments):
        before = await world.rows()
        response = await world.call(user, tool, **arguments)
        assert response.status_code == status, response.text
        assert await world.rows() == before
        return response.json()["error"]["message"]

    return check


@pytest.fixture
def listed(world):
    """One field of each item, or a tuple of several, from a list that fits on one page."""

    async def read(user, tool, /, *fields, **arguments):
        page = await world.read(user, tool, **arguments)
        assert (page["total"], page["next_cursor"]) == (len(page["items"]), None)
        rows = [tuple(item[field] for field in fields) for item in page["items"]]
        return rows if len(fields) > 1 else [value for (value,) in rows]

    return read


@pytest.fixture
def inbox(listed):
    return lambda user: listed(user, "get_my_notifications", "message")
