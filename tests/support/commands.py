"""The `watchbill` command as a user runs it: in this process, or as a real one."""

import json
import os
import shlex
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

from tests.support.forked import Forked

PROGRAM = str(Path(sys.executable).with_name("watchbill"))
PATIENCE = 60


@dataclass(frozen=True)
class Printed:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


class InProcess:
    def __init__(self, capsys):
        self._capsys = capsys

    def __call__(self, line, *more, code=0):
        """Run a line, followed by arguments that need no quoting, and check its exit code."""
        from watchbill.cli.main import invoke

        self._capsys.readouterr()
        printed = Printed(invoke([*shlex.split(line), *map(str, more)]), *self._capsys.readouterr())
        assert printed.code == code, printed
        return printed

    def json(self, line, *more, code=0):
        return self(line, *more, "--json", code=code).json


class Process:
    def __init__(self, started, log):
        self._started = started
        self._log = log
        self.is_finished = False

    def __getattr__(self, name):
        return getattr(self._started, name)

    @property
    def log(self):
        return self._log.read_text()

    def wait_to_say(self, words):
        wait_until(lambda: words in self.log, lambda: self.log)

    def is_frozen(self):
        return psutil.Process(self.pid).status() == psutil.STATUS_STOPPED

    def finish(self, with_signal=None):
        if with_signal:
            self.send_signal(with_signal)
        out, _ = self.communicate(timeout=PATIENCE)
        self.is_finished = True
        return Printed(self.returncode, out, self.log)


class Processes:
    """Starts real commands, and kills any that a test leaves behind.

    Forking pays only where many are started. Otherwise it is the installed program that runs.
    """

    def __init__(self, folder, *, forks=True):
        self._folder = folder
        self._forks = forks
        self._started = []

    def start(self, line, *more, env=None, program=PROGRAM):
        arguments = [*shlex.split(line), *map(str, more)]
        if self._forks and program == PROGRAM:
            return self.call("watchbill.cli.main:main", *arguments, env=env)
        return self._keep(_spawned, program, arguments, env)

    def call(self, function, *arguments, env=None):
        return self._keep(Forked, function, list(map(str, arguments)), env)

    def serve(self, env=None):
        daemon = self.start("serve --no-web", env=env)
        daemon.wait_to_say("Scheduling.")
        return daemon

    def close(self):
        for process in self._started:
            if not process.is_finished:
                process.finish(signal.SIGKILL)

    def _keep(self, start, what, arguments, env):
        log = self._folder / f"process-{len(self._started)}.log"
        self._started.append(Process(start(what, arguments, log, os.environ | (env or {})), log))
        return self._started[-1]


def _spawned(program, arguments, log, env):
    with log.open("w") as errors:
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": errors}
        return subprocess.Popen([program, *arguments], text=True, env=env, **streams)


def wait_until(condition, explain=str, every=0.01):
    """Poll for what another thread or process does, and return it."""
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline, f"Waited in vain. {explain()}"
        time.sleep(every)
    return found
