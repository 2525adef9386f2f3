"""The folder, the ports and the time at which every stored home was made, and is opened again.

Definitions and routes hold their workspace and their addresses under a digest. A home that was
moved would have to be sealed again by today's code, and would then prove nothing.
"""

import fcntl
import os
import select
import shutil
import socket
import threading
from contextlib import contextmanager, suppress
from pathlib import Path
from socketserver import BaseRequestHandler, ThreadingTCPServer
from urllib.parse import urlsplit

from tests.support.model_server import ModelServer
from tests.support.receiver import Receiver
from tests.upgrade.scripted import answer

ROOT = Path("/tmp/watchbill-upgrade")
HOME = ROOT / "home"
BACKUP = ROOT / "backup.db"
OFFICE = ROOT / "office"
"""The workspace of most automations, of the brief and of the forge."""
MANUAL = ROOT / "manual"
"""A repository, which an agent changes in worktrees."""
SHOP = ROOT / "shop"
"""The runbook's repository."""
SITE = ROOT / "site"
"""Where the package is installed."""

# Below the range from which systems hand out ports, so that no other test is given one.
MODEL_PORT = 24817
WEBHOOK_PORT = 24818

LEFT_AT = "2025-01-06T12:00:00Z"
"""When the release last read its home. It is a Monday, and each story ends that morning."""


@contextmanager
def occupied():
    """Wait for the place, and have it empty, with a model and a receiver at their ports."""
    with (
        _locked(ROOT.with_suffix(".lock")),
        _temporary(ROOT),
        ModelServer().script(answer) as model,
        Receiver() as receiver,
        _forwarded(MODEL_PORT, model.url),
        _forwarded(WEBHOOK_PORT, receiver.url),
    ):
        yield model, receiver


@contextmanager
def _locked(folder):
    """The lock is a folder, because every user can open one that another has made."""
    folder.mkdir(exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


@contextmanager
def _temporary(folder):
    with suppress(FileNotFoundError):  # A test that was killed leaves it behind.
        shutil.rmtree(folder)
    folder.mkdir()
    try:
        yield
    finally:
        shutil.rmtree(folder)


@contextmanager
def _forwarded(port, url):
    with _Forwarder(("127.0.0.1", port), _Connection) as server:
        server.target = ("127.0.0.1", urlsplit(url).port)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()


class _Forwarder(ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True


class _Connection(BaseRequestHandler):
    def handle(self):
        with suppress(ConnectionError), socket.create_connection(self.server.target) as target:
            other_end = {self.request: target, target: self.request}
            while True:
                ready = select.select(list(other_end), [], [])[0][0]
                if not (data := ready.recv(65536)):
                    return
                other_end[ready].sendall(data)
