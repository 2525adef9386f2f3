"""A browser's session, beside another server on loopback to which it sends the same cookie."""

import httpx2
import pytest
from playwright.sync_api import expect

from tests.support.automations import message
from tests.support.commands import PATIENCE
from tests.support.receiver import Answer, Receiver
from tests.web.browsing import press

pytestmark = pytest.mark.slow


def test_another_server_on_loopback_gets_the_cookie_and_can_do_nothing_with_it(wb, console):
    wb.run(message(message="The private result"))
    page = console("/inbox#main", apart=True)
    expect(page.get_by_text("The private result")).to_be_visible()
    address = page.url.removesuffix("/inbox#main")

    with Receiver() as other:
        other.script(Answer(200, {"Content-Type": "text/html"}, b"<p>Another program"))
        page.goto(other.url)
        assert page.evaluate("localStorage.length") == 0
    sent = {name: text for name, text in other.requests[0].headers.items() if name != "host"}
    assert "watchbill-" in sent["cookie"]

    with httpx2.Client(base_url=address, timeout=PATIENCE, trust_env=False) as replay:
        only_cookie = {"cookie": sent["cookie"]}
        for path in ("/", "/inbox", "/api/v1/inbox", "/metrics"):
            assert replay.get(path, headers=only_cookie).status_code == 401
            as_the_browser = replay.get(path, headers=sent).text
            assert as_the_browser.count("\n") < 10
            assert "enter.js" in as_the_browser
        for path in ("/halt", "/api/v1/halt", "/sign-out"):
            assert replay.post(path, headers=sent).status_code == 403

    page.go_back()
    expect(page.get_by_text("The private result")).to_be_visible()
    press(page, "Sign out")
    expect(page.get_by_role("heading")).to_have_text("You are not signed in.")
    assert "halt" not in {entry.action for entry in wb.audit()}
