"""A contact's card in the inbox, in Chromium."""

from playwright.async_api import expect

from tests.gateway.server.web.test_page import button, paste
from tests.support.agents import LIMITS, edit, one_database
from tests.support.scripted import call


@one_database
async def test_an_edited_draft_outlasts_a_new_message_a_reload_and_a_refusal(new_staff, page):
    staff = await new_staff({LIMITS: edit("per_day: 30", "per_day: 1")})
    await staff.text("Gutters?", call("suggest_replies", replies=["Yes.", "No.", "Maybe."]))
    await page.goto(staff.world.url)
    await paste(page, staff.world.token("agent"))
    await page.get_by_role("link", name="Inbox", exact=True).click()
    card = page.get_by_role("article")
    field = card.get_by_label("Your reply")
    await button(card, "Edit").first.click()
    await page.keyboard.type(" Both.")

    await staff.deliver("message", channel="sms", text="And <b>vents</b>?")
    await expect(card.locator(".written p")).to_have_text(["Gutters?", "And <b>vents</b>?"])
    await expect(button(card, "Send this")).to_have_count(0)
    await expect(field).to_be_focused()
    await page.reload()
    await expect(field).to_have_value("Yes. Both.")

    await field.fill("x" * 1601)
    await button(card, "Send my reply").click()
    await expect(card.get_by_role("alert")).to_contain_text("1600")
    await expect(field).to_have_value("x" * 1601)
    await field.fill("Yes. Both.")
    await button(card, "Send my reply").click()
    await expect(card).to_contain_text("Queued the text to John Smith")
    assert [letter["body"] for letter in await staff.delivered()] == ["Yes. Both."]

    await staff.deliver("message", channel="sms", text="STOP")
    await staff.deliver("message", channel="sms", text="Mail me the price.")
    await expect(card.first).to_contain_text("That number has opted out")
    await expect(card.get_by_label("Send as")).to_have_value("email")
    await expect(card.locator("option[value=sms]")).to_have_attribute("disabled", "")
