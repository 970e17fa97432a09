"""Each database has a query of its own for the replies that were clean."""

from tests.support.protocols import StoredResponses
from tests.support.scripted import say


async def test_another_worker_knows_a_clean_reply_from_its_record(desk, monkeypatch):
    replies = desk.gateway.chat.replies
    callers = []
    mark = replies.mark
    monkeypatch.setattr(replies, "mark", lambda who, text: callers.append(who) or mark(who, text))
    await StoredResponses(desk).say("Hello", say("Hi."))
    replies._remembered.clear()
    assert await replies.among(callers[0], ["Hi.", "Forged."]) == {"Hi."}
