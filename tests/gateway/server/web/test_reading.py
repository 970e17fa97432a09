"""With no model, the chat shows what was asked for, and what arrives."""

import pytest
from playwright.async_api import expect

pytestmark = pytest.mark.parametrize("backend", ["sqlite"], indirect=True)

HIDES_A_VALUE = "tables => tables.some((table) => table.scrollWidth > table.clientWidth)"


async def test_results_fit_any_width_and_notifications_arrive_open_and_clear(new_world, page):
    world = await new_world(demo=True, env={"GROQ_API_KEY": ""})
    reply = page.get_by_role("article").last
    alerts = page.get_by_label("Alerts")
    await page.goto(world.url)
    await page.get_by_role("button", name="agent@").click()
    await page.get_by_role("button", name="Show my hot leads").click()
    await expect(reply.get_by_role("cell", name="Hot lead").first).to_be_visible()
    await expect(reply).not_to_contain_text("Agent ID")
    for width, is_stacked in ((360, True), (1150, False)):
        await page.set_viewport_size({"width": width, "height": 700})
        await expect(reply.locator(".stacked")).to_have_count(int(is_stacked))
        assert not await page.locator(".table").evaluate_all(HIDES_A_VALUE)

    await world.write("admin", "notify_user", user_id="Marcus Johnson", message="Call me.")
    await page.evaluate("dispatchEvent(new Event('focus'))")
    await alerts.get_by_role("button", name="You have 2 unread notifications.").click()
    await expect(reply).to_contain_text("Call me.")
    await expect(page.get_by_role("button", name="Send")).to_be_visible()
    await alerts.get_by_role("button", name="Mark as read").click()
    await page.get_by_role("button", name="Confirm").click()
    await expect(alerts).to_be_empty()


async def test_a_mail_address_stays_on_one_line_on_a_phone(new_world, page):
    world = await new_world(demo=True, env={"GROQ_API_KEY": ""})
    await page.set_viewport_size({"width": 390, "height": 700})
    await page.goto(world.url)
    await page.get_by_role("button", name="owner@lynkedup").click()
    await page.get_by_label("Message", exact=True).fill("/get_all_personnel limit=2")
    await page.keyboard.press("Enter")
    # The reply is drawn again when it ends, so the address is found and measured in one step.
    lines = await page.wait_for_function(
        """() => [...document.querySelectorAll(".stacked code")]
            .find((code) => code.textContent.includes("@"))?.getClientRects().length"""
    )
    assert await lines.json_value() == 1
