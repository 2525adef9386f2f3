"""Two daemons on one home, seen from outside: keeping them there, aiming at them, killing them."""

import itertools
import json
import os
import signal
import socket
import time
from contextlib import suppress
from pathlib import Path

from tests.chaos import daemon, owner, storage
from tests.support.commands import PATIENCE

TRANSACTION = "write transaction"

_LOOKS, _LOOKS_BEFORE_PROMPTING = 1000, 100
_CAUSES = {
    "model call": ("queue", {"job": "browse"}),
    "tool call": ("queue", {"job": "browse"}),
    "send": ("queue", {"job": "greet"}),
    "approval": ("settle_a_proposal", {}),
    "backup": ("back_up", {}),
    "event": ("send_an_event", {}),
}
"""The errand that leads to each activity, so that nobody waits for it to come by itself."""
_CHILDREN = {"sandbox/supervisor": "sandboxed shell", "supervisor.py": "command", "git\0": "git"}
"""The activity that each of a daemon's child processes stands for, by its command line."""


class Stuck(Exception):
    """The daemons did not do what they must for the campaign to go on."""


def wait(what, condition, pause=0.03):
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        if time.monotonic() > deadline:
            raise Stuck(f"Waited {PATIENCE} s for {what}.")
        time.sleep(pause)
    return found


class Daemons:
    def __init__(self, site, forks, log, counts, start):
        """`start(function)` forks a process, and returns its id."""
        self.living = []
        self._site, self._forks, self._log = site, forks, log
        self._counts, self._start = counts, start
        self._errand_numbers = itertools.count(1)

    def holder(self, *, with_standby=False):
        """The one on duty. Those that are missing are replaced first."""
        enough = all if with_standby else any

        def look():
            seen = len(self._log.events)
            for pid in self.living.copy():
                self._has_died(pid)
            while len(self.living) < 2:
                self.living.append(self._start(daemon.serve))
            on_duty = self._log.on_duty
            if enough(pid in self._log.serving for pid in self.living) and on_duty:
                return on_duty[-1]
            self._log.wait_for_length(seen + 1, 0.2)
            return None

        return wait("a daemon to take duty", look, pause=0)

    def others_on_duty(self, pid):
        self.holder()
        return set(self._log.on_duty) - {pid}

    def aim(self, activity, clock):
        """A daemon that is stopped inside the activity or, if none gets there, the holder."""

        def is_inside(pid):
            if activity == TRANSACTION:
                return storage.writer(self._site) == pid
            return activity in self._log.activities(pid)

        for look in range(_LOOKS):
            if look % _LOOKS_BEFORE_PROMPTING == 0:
                self._bring_about(activity, clock)
            for pid in filter(is_inside, self.living):
                self._forks.freeze(pid)
                self._log.catch_up()
                if is_inside(pid):
                    return pid
                os.kill(pid, signal.SIGCONT)
            time.sleep(0.008)
        return self.holder()

    def kill(self, pid):
        """It is stopped first and never runs again, so what is counted is where it died."""
        if pid not in self.living:
            return
        self._forks.freeze(pid)
        if self._has_died(pid):
            return
        self._log.catch_up()
        inside = self._log.activities(pid) | _activities_of_children(pid)
        if storage.writer(self._site) == pid:
            inside.add(TRANSACTION)
        if pid not in self._log.serving:
            inside.add("start-up")
        if {"landing", "sandboxed shell"} <= inside:
            inside.add("held call")
        self.remove(pid)
        self._log.saw("killed", pid=pid, inside=sorted(inside))
        self._counts.update(["kills", *(f"kills inside: {each}" for each in inside)])

    def ask(self, errand, until=lambda event: False, **arguments):
        """Have the owner in the holder do something, and wait for its end or for an event.

        Returns that daemon and the last event.
        """
        pid, seen = self.holder(), len(self._log.events)
        number = self._send(pid, errand, arguments)
        for event in self._log.follow(seen):
            if event.get("errand") == number or until(event):
                return pid, event
        raise Stuck(f"Waited {PATIENCE} s for the owner to {errand}.")

    def insist(self, errand, **arguments):
        """Ask again for as long as the ledger is busy, and return the answer."""

        def answered():
            _, event = self.ask(errand, **arguments)
            return event if event["answer"] != owner.BUSY else None

        return wait(f"the ledger, to {errand}", answered)["answer"]

    def stop(self):
        for pid in self.living:
            os.kill(pid, signal.SIGTERM)
        for pid in self.living.copy():
            if (code := self.await_exit(pid)) not in (0, daemon.LEDGER_UNAVAILABLE):
                self._log.saw("error", pid=pid, text=f"It met SIGTERM with the exit code {code}.")

    def run_to_its_end(self, function, **arguments):
        self.living.append(pid := self._start(function, **arguments))
        if code := self.await_exit(pid):
            raise Stuck(f"{function.__name__} exited with {code}.")

    def await_exit(self, pid):
        wait("an exit", lambda: self._forks.exit_code(pid) is not None)
        code = self._forks.exit_code(pid)
        self.remove(pid)
        return code

    def await_orphans(self):
        """What a killed daemon had started must end by itself. Whatever does not is a breach."""
        with suppress(Stuck):
            wait("orphans to end", lambda: not self._forks.orphans())
        self._log.saw("orphans", left=list(self._forks.orphans().values()))
        self._forks.kill_orphans()

    def remove(self, pid):
        self._forks.kill(pid)
        self.living.remove(pid)
        self._log.saw("gone", pid=pid)
        self._log.catch_up()

    def dismiss(self):
        for pid in self.living.copy():
            self.remove(pid)

    def _bring_about(self, activity, clock):
        if activity in _CAUSES:
            self._send(self.holder(), *_CAUSES[activity])
        if activity in ("routine", "send"):  # A send that was killed holds its channel for a while.
            clock.jump(2)

    def _send(self, pid, errand, arguments):
        number = next(self._errand_numbers)
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as line:
            line.sendto(json.dumps([number, errand, arguments]).encode(), owner.address(pid))
        return number

    def _has_died(self, pid):
        """Ending by itself is a breach. The campaign goes on, to find any others."""
        code = self._forks.exit_code(pid)
        if code is None:
            return False
        self._log.catch_up()
        if pid in self._log.serving or code not in daemon.COULD_NOT_START:
            self._log.saw("error", pid=pid, text=f"It ended by itself, with {code}.")
        self.remove(pid)
        return True


def _activities_of_children(pid):
    found = set()
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(OSError):
            for child in listing.read_text().split():
                command = Path(f"/proc/{child}/cmdline").read_text()
                found.add(next((name for mark, name in _CHILDREN.items() if mark in command), None))
    return found - {None}
