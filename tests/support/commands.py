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


class Process(subprocess.Popen):
    def __init__(self, arguments, log, env):
        self._log = log
        with log.open("w") as errors:
            super().__init__(
                arguments,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=errors,
                text=True,
                env=os.environ | env,
            )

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
        return Printed(self.returncode, out, self.log)


class Processes:
    """Starts real commands, and kills any that a test leaves behind."""

    def __init__(self, folder):
        self._folder = folder
        self._started = []

    def start(self, line, *more, env=None, program=PROGRAM):
        log = self._folder / f"process-{len(self._started)}.log"
        process = Process([program, *shlex.split(line), *map(str, more)], log, env or {})
        self._started.append(process)
        return process

    def serve(self, env=None):
        daemon = self.start("serve --no-web", env=env)
        daemon.wait_to_say("Scheduling.")
        return daemon

    def close(self):
        for process in self._started:
            if not process.stdout.closed:
                process.finish(signal.SIGKILL)


def wait_until(condition, explain=str, every=0.01):
    """Poll for what another thread or process does, and return it."""
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline, f"Waited in vain. {explain()}"
        time.sleep(every)
    return found
