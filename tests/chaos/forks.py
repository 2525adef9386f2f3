"""A fork server, so that a new daemon does not spend seconds on its imports.

It adopts whatever a killed daemon leaves, however deep, so no process can go unnoticed.
"""

import ctypes
import gc
import json
import os
import pkgutil
import signal
import subprocess
import sys
import tempfile
import threading
import traceback
from contextlib import suppress
from pathlib import Path

import psutil

from tests.chaos.places import Site

_PR_SET_CHILD_SUBREAPER = 36


class Forks:
    """A child stays a zombie until it is reaped, so its id never comes to mean another process."""

    def __init__(self):
        self._server = subprocess.Popen(
            [sys.executable, "-m", __name__],
            cwd=Path(__file__).parents[2],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._server.communicate()

    def start(self, function, site, prelude=None, **arguments):
        """Call `prelude()` and then `function(site, ...)` in a new process, and return its id."""
        return self._ask("start", _name(function), str(site.folder), _name(prelude), arguments)

    def freeze(self, pid):
        """Returns once every thread has stopped."""
        self._ask("freeze", pid)

    def exit_code(self, pid):
        """None while it lives."""
        return self._ask("exit_code", pid)

    def kill(self, pid):
        self._ask("kill", pid)

    def orphans(self):
        """The command line of each that still runs, by its id."""
        return self._ask("orphans")

    def kill_orphans(self):
        self._ask("kill_orphans")

    def _ask(self, *request):
        print(json.dumps(request), file=self._server.stdin, flush=True)
        return json.loads(self._server.stdout.readline())


def _name(function):
    return function and f"{function.__module__}:{function.__name__}"


class _Server:
    def __init__(self):
        self._children = set()
        assert ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0

    def serve(self):
        try:
            for line in sys.stdin:
                command, *arguments = json.loads(line)
                print(json.dumps(getattr(self, command)(*arguments)), flush=True)
        finally:
            for pid in self._children.copy():
                self.kill(pid)
            self.kill_orphans()

    def start(self, function, folder, prelude, arguments):
        function, prelude = (name and pkgutil.resolve_name(name) for name in (function, prelude))
        if pid := os.fork():
            self._children.add(pid)
            return pid
        try:
            os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
            if prelude:
                prelude()
            function(Site(Path(folder)), **arguments)
            os._exit(0)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)

    def freeze(self, pid):
        os.kill(pid, signal.SIGSTOP)
        os.waitid(os.P_PID, pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)

    def exit_code(self, pid):
        ended = os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        return ended and ended.si_status

    def kill(self, pid):
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)
        self._children.remove(pid)
        self.orphans()

    def orphans(self):
        """Those that have ended are reaped."""
        listed = Path(f"/proc/self/task/{os.getpid()}/children").read_text()
        running = {}
        for pid in set(map(int, listed.split())) - self._children:
            if not os.waitpid(pid, os.WNOHANG)[0]:
                running[pid] = "one that is ending"
                with suppress(psutil.Error):
                    running[pid] = " ".join(psutil.Process(pid).cmdline())[:300]
        return running

    def kill_orphans(self):
        while running := self.orphans():
            for pid in running:
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)


def _rehearse():
    """Do a little of everything once, since libraries import and build much on first use."""
    from tests.chaos import daemon  # noqa: F401
    from tests.support.automations import agent, message, provider
    from tests.support.model_server import ModelServer, call, say
    from tests.support.receiver import Receiver
    from watchbill import Watchbill
    from watchbill.base.records import Record

    with tempfile.TemporaryDirectory() as folder, ModelServer() as model, Receiver() as receiver:
        home, workspace = Path(folder, "home"), Path(folder, "workspace")
        home.mkdir()
        workspace.mkdir()
        channels = f'[channels]\nhook.webhook = "{receiver.url}"\nchat.apprise_env = "CHAT_URL"\n'
        (home / "config.toml").write_text(provider(model) + channels)
        os.environ["CHAT_URL"] = receiver.apprise_url
        with Watchbill(home) as wb:
            calls = ("shell", {"command": "true"}), ("fetch_url", {"url": receiver.url})
            model.script(call(*calls), say("Done."))
            keys = {"tools": ["shell", "fetch_url"], "fetch_hosts": [receiver.address]}
            wb.apply(
                agent("agent", **keys, deliver_to="hook", workspace=str(workspace)),
                message("message", deliver_to="chat", workspace=str(workspace)),
            )
            wb.drain()
    records = [Record]
    while records:  # Each would build its validator on first use.
        records += (record := records.pop()).__subclasses__()
        record.model_rebuild(raise_errors=False)
    for thread in threading.enumerate():
        if thread is not threading.current_thread():
            thread.join(1)  # None may hold a lock when this process forks.
    gc.collect()
    gc.freeze()


if __name__ == "__main__":
    _rehearse()
    _Server().serve()
