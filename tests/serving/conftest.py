"""The fixture that opens the live page."""

import pytest
from playwright.sync_api import expect

expect.set_options(timeout=60_000)


@pytest.fixture
def visit(browser, serve):
    """Opens a server's page, which must raise no error and ask nothing of any other host."""
    page, errors, asked, own = browser.new_page(), [], [], []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda request: asked.append(request.url))

    def go(client, width=1200, clock=False):
        if clock:
            page.clock.install()
        own.append(client.url)
        page.set_viewport_size({"width": width, "height": 800})
        page.goto(client.url)
        return page

    yield go
    page.close()
    assert not errors
    assert not [url for url in asked if not url.startswith((*own, "data:"))]
