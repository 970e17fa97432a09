"""The microphone and the upload form, in Chromium."""

import re

from playwright.async_api import expect

from tests.gateway.server.web.test_page import button, paste
from tests.support.agents import one_database
from tests.support.pdfs import pdf
from tests.support.speech import VOICE


@one_database
async def test_an_owner_speaks_and_uploads_and_a_customer_can_do_neither(speech, new_world, page):
    world = await new_world(policy=VOICE, env={"DOORWARD_VOICE_URL": f"{speech.url}/v1"})
    await page.goto(world.url)
    await paste(page, world.token("owner"))
    await button(page, "Speak").click()
    await expect(button(page, "Speak")).to_have_attribute("aria-pressed", "true")
    await page.wait_for_timeout(500)  # Something to record.
    await button(page, "Speak").click()
    await expect(page.locator(".asked")).to_contain_text("Show my profile.")
    await expect(page.get_by_role("article", name="Reply")).to_contain_text("Done.")
    assert speech.received[0][4].startswith(b"\x1a\x45\xdf\xa3")  # WebM

    async def upload(content, name="Bond.pdf"):
        file = {"name": name, "mimeType": "application/pdf", "buffer": content}
        await form.get_by_label("A PDF or a text file").set_input_files(file)
        await button(form, "Upload").click()

    await button(page, "Upload a document").click()
    form = page.get_by_role("dialog")
    await form.get_by_label("Its name").fill("ABC Roofing")
    await upload(pdf(None))
    await expect(form.get_by_role("alert")).to_contain_text("probably a scan")
    await upload(pdf("The surety pays for damage to any skylight."))
    await button(page, "Confirm").click()
    await expect(page.get_by_role("main")).to_contain_text("Added document #6")
    await expect(page.locator(".tray")).to_be_hidden()
    await expect(page.locator(".thread")).to_contain_text("Added document #6")

    await button(page, "Sign out").click()
    await paste(page, world.token("vendor"))
    await button(page, "Upload a document").click()
    await expect(form.get_by_role("option")).to_have_text(["Vendor"])
    await expect(form.get_by_label("Its name")).to_have_value(re.compile("ABC Roofing"))
    await upload(pdf(None), "Scan.pdf")
    await expect(form.get_by_role("alert")).to_contain_text("probably a scan")
    await upload(pdf("The licence runs until May."), "Licence.pdf")
    await expect(page.locator(".tray")).to_contain_text("Licence")

    await button(page, "Sign out").click()
    await paste(page, world.token("customer"))
    await expect(button(page, "Send")).to_be_visible()
    await expect(page.locator(".extras button")).to_have_count(0)
