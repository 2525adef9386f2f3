"""A fork server, so that a new daemon does not spend seconds on its imports."""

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
from pathlib import Path

from tests.chaos.places import Site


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

    def _ask(self, *request):
        print(json.dumps(request), file=self._server.stdin, flush=True)
        return json.loads(self._server.stdout.readline())


def _name(function):
    return function and f"{function.__module__}:{function.__name__}"


class _Server:
    def __init__(self):
        self._children = set()

    def serve(self):
        try:
            for line in sys.stdin:
                command, *arguments = json.loads(line)
                print(json.dumps(getattr(self, command)(*arguments)), flush=True)
        finally:
            for pid in self._children.copy():
                self.kill(pid)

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


def _rehearse():
    """Do a little of everything once, since libraries import and build much on first use."""
    from tests.chaos import daemon  # noqa: F401
    from tests.support.automations import agent, message, provider
    from tests.support.model_server import ModelServer
    from tests.support.receiver import Receiver
    from watchbill import Watchbill

    with tempfile.TemporaryDirectory() as folder, ModelServer() as model, Receiver() as receiver:
        home = Path(folder, "home")
        home.mkdir()
        channels = f'[channels]\nhook.webhook = "{receiver.url}"\nchat.apprise_env = "CHAT_URL"\n'
        (home / "config.toml").write_text(provider(model) + channels)
        os.environ["CHAT_URL"] = receiver.apprise_url
        with Watchbill(home) as wb:
            wb.apply(
                agent("agent", tools=["write_file"], deliver_to="hook", workspace=folder),
                message("message", deliver_to="chat", workspace=folder),
            )
            wb.drain()
    for thread in threading.enumerate():
        if thread is not threading.current_thread():
            thread.join(1)  # None may hold a lock when this process forks.
    gc.collect()
    gc.freeze()


if __name__ == "__main__":
    _rehearse()
    _Server().serve()
