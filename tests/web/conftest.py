import asyncio
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from starlette.testclient import TestClient

from tests.web.browsing import SCREENS, Browser
from tests.web.serving import Server, chromium, sign_in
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


@pytest.fixture(scope="package")
def _browser():
    """With the event loop that Playwright leaves running in this thread, for `console` to lend.

    Were it left there, no other test could start a loop of its own.
    """
    with chromium() as launched, Server() as server:
        loop = asyncio.get_running_loop()
        asyncio._set_running_loop(None)
        yield Browser(launched, server), loop
        asyncio._set_running_loop(loop)


@pytest.fixture
def console(wb, workspace, _browser):
    """Open a page, signed in. A script's error or a breach of the page's policy fails the test.

    After the first visit, run agents and checks through `aside`.
    """
    browser, loop = _browser
    browser.server.show(wb)

    def visit(path="/", **how):
        asyncio._set_running_loop(loop)
        return browser.visit(path, **how)

    yield visit
    asyncio._set_running_loop(loop)
    complaints = browser.leave()
    asyncio._set_running_loop(None)
    assert complaints == []


@pytest.fixture(params=SCREENS)
def visit(request, console):
    """The whole test, once at a desk and once on a phone."""
    return partial(console, screen=request.param)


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
