import pytest
from playwright.async_api import expect

from tests.support.scripted import Pause, call, chunks, delta, say


@pytest.mark.parametrize("backend", ["sqlite"], indirect=True)
async def test_it_streams_confirms_cancels_and_shows_errors(site, new_office, page):
    limits = "default: {messages_per_minute: 7, messages_per_day: 500, calls_per_minute: 300}"
    office = await new_office(
        env={"DOORWARD_CORS_ORIGINS": site}, policy={"policies/limits.yaml": limits}
    )
    log, alert = page.get_by_role("log"), page.get_by_role("alert")

    async def open_as(token):
        await page.goto(site)
        await page.get_by_label("Gateway").fill(office.url)
        await page.get_by_label("Token").fill(token)
        await page.get_by_role("button", name="Open").click()

    async def send(message, *steps):
        office.model.script(*steps)
        await page.get_by_label("Message").fill(message)
        await page.get_by_role("button", name="Send").click()

    await open_as("not-a-token")
    await expect(alert).to_have_text("The token is not valid.")
    await open_as(office.token("ann"))
    await expect(page.get_by_role("heading")).to_have_text("Hello, ann")

    await send("/list_people")
    await expect(log.get_by_role("cell", name="***-**-1177")).to_be_visible()

    pause = Pause()
    unsafe = "![a](http://127.0.0.1:1/a) [b](http://127.0.0.1:1/b) <img src=x> The end."
    await send("Budget?", call("total_budget"), say("You may not. ", pause, unsafe))
    await expect(log).to_contain_text("You may not.")
    pause.release()
    await expect(log).to_contain_text("The end.")
    await expect(log.locator("img, a")).to_have_count(0)

    for button, reply in [("Cancel", "Cancelled."), ("Confirm", "Added: Hi")]:
        await send("Note it", call("add_note", folder_id="taxes", text="Hi"))
        await page.get_by_role("button", name=button).click()
        await expect(log).to_contain_text(reply)
    assert await office.sql("select count(*) from notes where text = 'Hi'") == [(1,)]

    await send("More", chunks(delta(content="So far "), cut=True))
    await expect(alert).to_contain_text("model")
    await send("Again")
    await expect(alert).to_contain_text("The limit is 7 messages per minute")
    await expect(page.get_by_label("Message")).to_have_value("Again")
