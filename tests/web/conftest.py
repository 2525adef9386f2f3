import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest
from starlette.testclient import TestClient

from tests.support.commands import PATIENCE
from tests.web.browsing import DESKTOP
from tests.web.serving import chromium, serving, sign_in
from tests.web.work import Shop
from watchbill.web.credentials import Credentials, Role
from watchbill.web.site import build

ADDRESS = "http://127.0.0.1:8642"


class Callers:
    """Clients of one console, which is called in this process."""

    def __init__(self, wb):
        self._instance = wb._assembly.instance
        self._site = build(wb._assembly)

    @property
    def credentials(self):
        return Credentials.current(self._instance)

    def stranger(self, address=ADDRESS, **options):
        return TestClient(self._site, address, **options)

    def bearer(self, role="owner"):
        token = self.credentials.token(Role(role))
        return self.stranger(headers={"authorization": f"Bearer {token}"})

    def browser(self, address=ADDRESS):
        """Signed in, with the value that its pages' forms carry as `csrf`."""
        return sign_in(self.stranger(address), f"/sign-in?ticket={self.credentials.ticket()}")


@pytest.fixture
def callers(wb, workspace):
    return Callers(wb)


@pytest.fixture
def api(callers):
    client = callers.bearer()
    client.base_url = f"{ADDRESS}/api/v1"
    return client


@pytest.fixture(scope="session")
def one_chromium():
    """With the event loop that Playwright leaves running in this thread, for `visit` to lend.

    Were it left there, no later test could start a loop of its own.
    """
    with chromium() as browser:
        loop = asyncio.get_running_loop()
        asyncio._set_running_loop(None)
        yield browser, loop
        asyncio._set_running_loop(loop)


@pytest.fixture
def visit(wb, workspace, one_chromium):
    """Sign in and open a page. A script's error or a breach of the page's policy fails the test.

    After the first visit, run agents and checks through `aside`.
    """
    (browser, loop), complaints = one_chromium, []

    def hear(said):
        if "Content Security Policy" in said.text:
            complaints.append(said.text)

    def visit(path="/", viewport=DESKTOP, **options):
        asyncio._set_running_loop(loop)
        page = browser.new_page(base_url=address, viewport=viewport, **options)
        page.context.set_default_timeout(1000 * PATIENCE)
        page.on("pageerror", lambda error: complaints.append(error))
        page.on("console", hear)
        page.goto(f"/sign-in?ticket={Credentials.current(wb._assembly.instance).ticket()}")
        if path != "/":
            page.goto(path)
        return page

    with serving(wb) as (address, _):
        yield visit
        for context in browser.contexts:
            context.close()
        asyncio._set_running_loop(None)
    assert complaints == []


@pytest.fixture
def aside():
    """Call a function that needs an event loop, while Playwright has this thread's."""
    with ThreadPoolExecutor() as pool:
        yield lambda function, *args, **keys: pool.submit(function, *args, **keys).result()


@pytest.fixture
def shop(wb, model, workspace, configure, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    shop = Shop(wb, model, workspace)
    configure(shop.settings)
    return shop
