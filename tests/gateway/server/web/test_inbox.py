"""The inbox page, in Chromium."""

from playwright.async_api import expect

from tests.gateway.server.web.test_page import button, paste
from tests.support.agents import JOHN, one_database
from tests.support.scripted import call, say

DRAFTS = ["Yes, they are.", "Dear John,\n\n<img src=x> **see** [this](//x.example)", "Ring us."]


@one_database
async def test_a_person_chooses_a_reply_and_takes_a_plan_to_its_end(staff, page):
    world = staff.world

    async def open_tab(name):
        await page.get_by_role("link", name=name).click()

    def card(name):
        return page.get_by_role("article", name=name)

    await page.goto(world.url)
    await paste(page, world.token("owner"))
    await open_tab("Inbox")
    await expect(page.get_by_text("Nothing waits for you.")).to_be_visible()

    await staff.text("Are <b>gutters</b> included?", call("suggest_replies", replies=DRAFTS))
    choice = card("Choose a reply")
    await expect(choice).to_contain_text("Are <b>gutters</b> included?")
    assert await choice.locator(".letter p").all_inner_texts() == DRAFTS
    await button(choice, "Send this").nth(1).click()
    await expect(choice).to_contain_text("Queued the text to John Smith")
    await expect(button(choice, "Send this").first).to_be_disabled()
    await open_tab("Outbox")
    await expect(card("Text")).to_contain_text("Kept here")
    assert await card("Text").locator(".letter p").all_inner_texts() == [DRAFTS[1]]

    world.model.script(
        call("propose_plan", steps=[{"do": "Ask for a day, and mail him."}]),
        call("ask_user", question="Which day?"),
        call("send_email", contact_id=JOHN, subject="Visit", body="Friday?"),
        say("It waits."),
        say("Nothing was sent."),
    )
    await open_tab("Runs")
    await page.get_by_label("Kind").select_option("plan")
    await page.get_by_label("Contact").fill("Nobody")
    await page.get_by_label("What to do").fill("Arrange a visit.")
    await button(page, "Start").click()
    await expect(page.get_by_role("alert")).to_contain_text("No such person")
    await page.get_by_label("Contact").fill("John Smith")
    await button(page, "Start").click()
    await expect(card("Plan")).to_contain_text("Arrange a visit.")
    await open_tab("Waiting")
    await button(card("Approve this plan?"), "Approve").click()
    await page.get_by_label("Your answer").fill("Friday")
    await page.keyboard.press("Enter")
    await button(card("Approve this?"), "Decline").click()
    await staff.of("owner").until((await staff.items("runs"))[0]["id"], "done")
    await open_tab("Runs")
    await card("Plan").get_by_text("Timeline").click()
    await expect(card("Plan")).to_contain_text("Olivia Grant: Friday")
    await expect(card("Plan")).to_contain_text("Nothing was sent.")
    assert len(await staff.delivered()) == 1

    await open_tab("Console")
    await open_tab("Usage")
    await expect(page.get_by_role("heading", name="108 tokens today")).to_be_visible()
    await expect(page.get_by_role("row", name="Plans")).to_contain_text("55")


@one_database
async def test_a_person_assigns_a_text_from_a_shared_number(staff, page):
    world = staff.world
    await world.sql("update users set phone = '972.555.0110' where name = 'Linda Davis'")
    await staff.deliver("message", channel="sms", text="Is <b>Friday</b> fine?")
    await page.goto(world.url)
    await paste(page, world.token("agent"))
    await page.get_by_role("link", name="Inbox", exact=True).click()
    card = page.get_by_role("article", name="Who is this from?")
    await expect(card).to_contain_text("Is <b>Friday</b> fine?")

    await card.get_by_label("Contact").fill("Nobody")
    await page.keyboard.press("Enter")
    await expect(card.get_by_role("alert")).to_contain_text("No such person")
    world.model.script(call("suggest_replies", replies=DRAFTS))
    await button(card, "Assign to Linda Davis").click()
    await expect(card).to_contain_text("Assigned to Linda Davis.")
    await expect(page.get_by_role("article", name="Choose a reply")).to_contain_text("Linda Davis")
