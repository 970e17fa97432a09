"""A proposal's card, in Chromium."""

import pytest
from playwright.async_api import expect

from tests.gateway.server.web.test_page import button, paste, type_in
from tests.support.previews import alike, preview, similar_calls
from tests.support.scripted import Pause, fail, say

pytestmark = pytest.mark.parametrize("backend", ["sqlite"], indirect=True)

SHOWN = """async (texts) => {
    const { markdown } = await import("/web/static/markdown.js");
    return texts.map((text) => {
        const card = document.body.appendChild(markdown(text, { exact: true }));
        const shown = card.innerText;
        card.remove();
        return shown;
    });
}"""


async def test_no_two_cards_look_alike(office, page):
    await page.goto(office.url)
    calls = similar_calls(1000)
    assert alike(calls, await page.evaluate(SHOWN, [preview(call) for call in calls])) == []
    (shown,) = await page.evaluate(SHOWN, [preview({"a": "`*`eve@evil.example, a_b\n"})])
    assert shown.endswith(r'A: "`*`eve@evil.example, a_b\n"')


async def test_a_typed_yes_answers_only_the_card_that_is_shown(office, page):
    async def in_another_tab(text):
        conversation = page.url.partition("#")[2]
        command = f"/add_note folder_id=taxes text={text}"
        await office.chat("ann", command, conversation_id=conversation)

    async def saved():
        return [text for (text,) in await office.sql("select text from notes where id > 4")]

    reply = page.get_by_role("article").last
    await page.goto(office.url)
    await paste(page, office.token("ann"))
    await type_in(page, "/add_note folder_id=taxes text=First")
    await expect(button(reply, "Confirm")).to_be_visible()
    await in_another_tab("Second")
    await type_in(page, "yes")
    await expect(reply).to_contain_text("That proposal has expired")

    await in_another_tab("Third")  # Now the conversation ends in no card.
    office.model.script(say("Yes to what?"))
    await type_in(page, "yes")
    await expect(reply).to_contain_text("Yes to what?")
    assert await saved() == []

    await type_in(page, "/add_note folder_id=taxes text=Fourth")
    await expect(button(reply, "Confirm")).to_be_visible()
    await page.reload()
    await expect(button(reply, "Confirm")).to_be_visible()
    await type_in(page, "yes")
    await expect(reply).to_contain_text("Added: Fourth")
    assert await saved() == ["Fourth"]


async def test_cards_and_conversations_tell_the_truth_after_a_loss_and_a_reload(office, page):
    async def propose(text):
        await type_in(page, f"/add_note folder_id=taxes text={text}")
        await expect(cards.last).to_contain_text(f"Text: {text}")

    async def lose_the_answer(route):
        await route.fetch()
        await route.abort()

    reply = page.get_by_role("article").last
    cards = page.get_by_role("region", name="Proposal")
    why = page.get_by_label("Why", exact=True)
    past = page.get_by_role("navigation", name="Conversations").get_by_role("listitem")
    await page.goto(office.url)
    await paste(page, office.token("ann"))
    office.model.script(fail(401))
    await type_in(page, "Hello")
    await expect(reply.get_by_role("alert")).to_be_visible()
    await expect(why).to_contain_text("not all that it did is known")

    await propose("Saved")
    office.model.script(say("Only you. Shall I list the others?"), say("Here they are."))
    await type_in(page, "Who will see it?")
    await expect(reply).to_contain_text("still waits")
    await type_in(page, "yes")
    await expect(button(reply, "Confirm")).to_be_visible()
    await page.route("**/chatbot/message", lose_the_answer, times=1)
    await type_in(page, "Yes, that is right")
    await expect(reply).to_contain_text("Added: Saved")
    await expect(why).to_contain_text("confirmed")

    await propose("Clicked")
    await page.route("**/confirm", lose_the_answer, times=1)
    await button(cards, "Confirm").click()
    await expect(reply).to_contain_text("Added: Clicked")
    await propose("Old")
    await propose("New")
    await type_in(page, "no")
    await propose("Refused")
    await office.sql("update folders set budget_cents = 7")
    await button(cards, "Confirm").click()
    await expect(cards.last).to_contain_text("Failed")
    await propose("Late")
    await office.sql("update doorward_proposals set expires_at = '2001-01-01 00:00:00'")
    await page.reload()
    headings = ["Confirmed", "Confirmed", "Dropped", "Cancelled", "Failed", "Expired"]
    await expect(cards.locator("header strong")).to_have_text(headings)
    await expect(past).to_have_count(1)

    await button(page, "New chat").click()
    office.model.script(say(Pause()))
    await type_in(page, "Slowly")
    await page.wait_for_url("**/#*")
    await button(page, "Stop").click()
    office.model.script(say("Quickly."))
    await type_in(page, "Again")
    await expect(reply).to_contain_text("Quickly.")
    await expect(past).to_have_count(2)

    page.once("dialog", lambda dialog: dialog.accept())
    await button(past, "Delete Hello").click()
    await expect(past).to_have_count(1)
    await page.go_back()
    await expect(page.get_by_role("alert")).to_contain_text("no longer exists")
    await expect(page.get_by_role("heading", name="Hello")).to_be_visible()
