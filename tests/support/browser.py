"""The system's Chromium, driven by Playwright. It can resolve no name but loopback's."""

import shutil

import pytest

from tests.support import servers

_OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
]
_MICROPHONE = ["--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"]


@pytest.fixture(scope="session")
async def browser():
    from playwright.async_api import async_playwright, expect  # The wheel's tests run without it.

    expect.set_options(timeout=20_000)
    chromium = shutil.which("chromium") or servers.missing("chromium")
    async with async_playwright() as playwright:
        launched = await playwright.chromium.launch(
            executable_path=chromium, args=_OFFLINE + _MICROPHONE
        )
        yield launched
        await launched.close()


@pytest.fixture
async def page(browser):
    """A tab with storage of its own. An uncaught error in a script fails the test.

    Ask for it after a server's fixture, so that it closes its connections first.
    """
    errors = []
    async with await browser.new_context() as context:
        context.on("weberror", lambda raised: errors.append(raised.error))
        yield await context.new_page()
    assert errors == []
