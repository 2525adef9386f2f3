"""A real process that is forked from one which has already spent seconds on Watchbill's imports."""

import multiprocessing
import os
import pkgutil
import sys
import time
from contextlib import suppress

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    [
        "watchbill.cli.main",
        "watchbill.app.public",
        "watchbill.agents.builtin.conversation",
        "watchbill.agents.builtin.openai_api",
        "psutil",
    ]
)


class Forked:
    """As much of `subprocess.Popen` as the tests use. `function` is as in "module:name"."""

    def __init__(self, function, arguments, log, env):
        self._out = log.with_suffix(".out")
        for file in (log, self._out):
            file.write_text("")
        setting = (arguments, env, os.getcwd(), self._out, log)  # noqa: PTH109
        self._process = _CONTEXT.Process(target=_become, args=(function, *setting))
        self._process.start()
        self.pid = self._process.pid

    @property
    def returncode(self):
        return self._process.exitcode

    def poll(self):
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def communicate(self, timeout):
        self._process.join(timeout)
        assert self.returncode is not None, "It has not ended."
        return self._out.read_text(), None


def _become(function, arguments, env, folder, out, log):
    os.environ.clear()
    os.environ.update(env)
    time.tzset()
    os.chdir(folder)
    for descriptor, file in enumerate((os.devnull, out, log)):
        os.dup2(os.open(file, os.O_RDWR | os.O_APPEND), descriptor)
    sys.argv[1:] = arguments
    pkgutil.resolve_name(function)()
