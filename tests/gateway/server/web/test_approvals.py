"""A request for approval in the requester's chat and in the approver's inbox, in Chromium."""

from playwright.async_api import expect

from tests.gateway.gate.proposals.test_approval import new_team, team  # noqa: F401
from tests.gateway.server.web.test_page import button, paste, type_in
from tests.support.agents import one_database


@one_database
async def test_a_manager_approves_one_call_and_declines_another(team, page):  # noqa: F811
    await page.goto(team.url)
    await paste(page, team.token("ann"))
    cards = page.get_by_role("region", name="Proposal")
    await type_in(page, "/close_ticket ticket_id=1")
    await button(cards, "Confirm").click()
    await expect(cards).to_contain_text("Waits for approval")
    await type_in(page, "/pay amount=600")
    await expect(cards.nth(1)).to_contain_text("Waits for approval")
    await page.reload()
    await expect(button(page, "Withdraw")).to_have_count(2)
    await expect(cards).to_have_count(2)

    inbox = await page.context.new_page()
    await inbox.goto(team.url)
    await paste(inbox, team.token("max"))
    await inbox.get_by_role("link", name="Inbox", exact=True).click()
    requests = inbox.get_by_role("article", name="Approve this call?")
    await expect(requests).to_have_count(2)
    payment = requests.filter(has_text="600")
    await payment.get_by_label("Reason for declining").fill("<b>Too much</b>")
    await button(payment, "Decline").click()
    await expect(payment).to_contain_text("Declined")
    closing = requests.filter(has_text="close_ticket")
    await button(closing, "Approve").click()
    await expect(closing).to_contain_text("It ran as its requester")

    await page.evaluate("dispatchEvent(new Event('focus'))")
    await expect(page.get_by_role("main")).to_contain_text("Their reason: <b>Too much</b>")
    await expect(page.get_by_role("main")).to_contain_text("Approved by max.")
    assert len(team.service.writes) == 1
