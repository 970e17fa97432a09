"""A proposal outlasts a question, and only a yes that is meant for it confirms it."""

import pytest

from tests.gateway.gate.proposals.test_confirmation import ADD, added
from tests.support.scripted import call, fail, say

on_sqlite = pytest.mark.parametrize("backend", ["sqlite"], indirect=True)

PROPOSE = call("add_note", **ADD), say("Ready.")
ASKS_BACK = say("Only you. Shall I list your other notes?")


class Chat:
    """A client that points at its proposal in one way only."""

    def __init__(self, office, by):
        self.office = office
        self.by = by
        self.messages = []
        self.pointer = {}

    async def say(self, text, *steps):
        self.messages.append({"role": "user", "content": text})
        if self.by == "completions":
            self.office.model.script(*steps)
            body = {"model": "doorward", "messages": self.messages}
            response = await self.office.request("ann", "POST", "/v1/chat/completions", json=body)
            reply = response.json()["choices"][0]["message"]["content"]
        else:
            answer = await self.office.chat("ann", text, *steps, **self.pointer)
            reply = answer["reply"]
            self.pointer = {self.by: answer.get(self.by, self.messages)}
        self.messages.append({"role": "assistant", "content": reply})
        return reply


@on_sqlite
@pytest.mark.parametrize(
    "by", ["conversation_id", "pending_action", "conversation_history", "completions"]
)
async def test_a_proposal_outlasts_questions_and_a_yes_to_the_model_is_none_to_it(office, by):
    chat = Chat(office, by)
    preview = (await chat.say("Note it", *PROPOSE)).removeprefix("Ready.\n\n")
    assert "still waits" in await chat.say("Who will see it?", ASKS_BACK)
    assert "still waits" in await chat.say("yes", say("Which folder?"))
    assert await chat.say("yes", say("Here they are.")) == f"Here they are.\n\n{preview}"
    assert await added(office) == []
    assert await chat.say("Looks good") == "Added: Call back"

    old = (await chat.say("Note it", *PROPOSE))[-11:]
    changed = call("add_note", folder_id="taxes", text="Write"), say("Changed.")
    new = (await chat.say("Could it say Write?", *changed))[-11:]
    status = await office.request("ann", "GET", f"/api/v1/actions/{old}")
    assert status.json()["standing"] == "dropped"
    await chat.say("Who will see it?", ASKS_BACK)
    assert await chat.say(f"yes {new}") == "Added: Write"
    assert await added(office) == ["Call back", "Write"]


async def test_a_proposal_from_the_tool_route_is_guarded_once_a_chat_speaks_of_it(office):
    pending = await office.propose("ann", "add_note", **ADD)
    await office.chat("ann", "Hmm, that is short", ASKS_BACK, pending_action=pending)
    await office.chat("ann", "yes", say("Here."), pending_action=pending)
    assert await added(office) == []
    again = await office.chat("ann", "Read it back", *PROPOSE, pending_action=pending)
    assert again["pending_action"] == pending
    assert (await office.settle("ann", pending)).status_code == 200


async def test_a_started_conversation_is_listed_once_its_first_turn_has_ended(office):
    async def titles():
        listed = await office.request("ann", "GET", "/api/v1/conversations")
        return [item["title"] for item in listed.json()["items"]]

    started = (await office.request("ann", "POST", "/api/v1/conversations")).json()
    assert await titles() == []
    office.model.script(fail(401))
    await office.send("ann", "First", conversation_id=started["id"])
    await office.chat("ann", "Second", say("Hello."), conversation_id=started["id"])
    assert await titles() == ["First"]
