"""The console on a real socket, in a thread of this process so that it shares the test's clock."""

import shutil
import socket
import threading
from contextlib import contextmanager

import uvicorn

from watchbill.web.credentials import Credentials
from watchbill.web.site import build


class Server:
    """One address, for one home after another."""

    def __enter__(self):
        config = uvicorn.Config(self._answer, interface="asgi3", log_config=None, lifespan="off")
        listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=[[listener]])
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._server.should_exit = True
        self._thread.join()

    def show(self, wb):
        self._instance, self._site = wb._assembly.instance, build(wb._assembly)

    def link(self):
        """One that signs in."""
        return f"{self.address}/sign-in?ticket={Credentials.current(self._instance).ticket()}"

    async def _answer(self, scope, receive, send):
        await self._site(scope, receive, send)


def sign_in(client, link):
    """Do for an HTTP client what the console's script does for a browser."""
    client.csrf = client.headers["x-csrf-token"] = client.post(link).raise_for_status().text
    return client


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium-headless-shell"))
