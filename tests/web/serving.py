"""The console on a real socket, in a thread of this process so that it shares the test's clock."""

import shutil
import socket
import threading
from contextlib import contextmanager

import uvicorn

from watchbill.web.credentials import Credentials
from watchbill.web.site import build


@contextmanager
def serving(wb):
    """Yields the address, and a link that signs in."""
    server = uvicorn.Server(uvicorn.Config(build(wb._assembly), log_config=None, lifespan="off"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        try:
            ticket = Credentials.current(wb._assembly.instance).ticket()
            yield address, f"{address}/sign-in?ticket={ticket}"
        finally:
            server.should_exit = True
            thread.join()


def sign_in(client, link):
    """Do for an HTTP client what the console's script does for a browser."""
    client.csrf = client.headers["x-csrf-token"] = client.post(link).raise_for_status().text
    return client


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))
