"""Messages with no text, and long mail."""

import pytest

from tests.support.agents import JOHN, one_database
from tests.support.scripted import call

SUGGEST = call("suggest_replies", replies=["One", "Two", "Three"])
THREAD = "> An earlier line of the thread.\n" * 1500


@one_database
@pytest.mark.parametrize(
    ("channel", "text"), [("sms", ""), ("email", THREAD)], ids=["a picture", "a thread"]
)
async def test_it_is_stored_whole_and_answered(staff, channel, text):
    run = await staff.text(text, SUGGEST, channel=channel)
    assert run["state"] == "waiting"
    stored = "select contact_id from contact_messages where text = :text"
    assert await staff.world.sql(stored, text=text) == [(JOHN,)]

    strangers = await staff.deliver("message", contact="+19725550999", channel=channel, text=text)
    assert strangers.status_code == 202
    assert "unassigned" in [item["kind"] for item in await staff.of("admin").items()]
