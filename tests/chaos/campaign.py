"""Two daemons on one home, and the things that are done to them."""

import os
import random
import signal
import threading
import time
from collections import Counter
from contextlib import ExitStack
from datetime import timedelta
from functools import partial

from tests.chaos import daemon, evidence, load, storage
from tests.chaos.clock import SharedClock
from tests.chaos.witness import OutsideLog
from tests.chaos.world import Destination, Model
from tests.support.commands import PATIENCE

TRANSACTION = "write transaction"
_WITHOUT_SENDS = (TRANSACTION, "model call", "routine")
ACTIVITIES = (*_WITHOUT_SENDS, "send", "approval")

_EVENTS_PER_LIFE = 20
_LONGEST_WAIT_SECONDS = 2
_LONGEST_AIM_SECONDS = 20
_LONGEST_BACKOFF = timedelta(minutes=6)
_DRAINS = 12


class Stuck(Exception):
    """The daemons did not do what they must for the campaign to go on."""


class Campaign:
    def __init__(self, site, forks, disk, seed, *, sends=True, prelude=None):
        """`prelude` is called in each daemon before it opens its home."""
        self.counts = Counter()
        self._site, self._forks, self._disk = site, forks, disk
        self._seed, self._sends, self._prelude = seed, sends, prelude
        self._dice = random.Random(seed)
        self._daemons = []
        self._cut_short = False
        self._calm = threading.Event()
        self._exits = ExitStack()

    def __enter__(self):
        site = self._site
        site.home.mkdir(parents=True)
        site.workspace.mkdir()
        with ExitStack() as exits:
            self._log = OutsideLog(site)
            exits.callback(self._log.close)
            model = exits.enter_context(Model(self._log, self._seed, self._calm))
            self._receiver = exits.enter_context(Destination(self._log, self._seed, self._calm))
            exits.callback(self._dismiss)
            (site.home / "config.toml").write_text(load.configuration(model, self._receiver))
            self._clock = SharedClock.create(site.clock)
            self._latest = self._clock.now()
            self._run_to_its_end(daemon.set_up, sends=self._sends)
            self._exits = exits.pop_all()
        return self

    def __exit__(self, *exception):
        self._exits.close()

    def run(self, kills, progress=lambda: None):
        """Deal one fault of each kind, and then from a shuffled deck until there are `kills`."""
        aims = ACTIVITIES if self._sends else _WITHOUT_SENDS
        aimed = [partial(self.kill, aim) for aim in aims]
        common = [*aimed, self.kill_during_takeover, self.kill_both, self.freeze]
        rare = [self.jump_forward, self.jump_back, self.lock, self.fill_disk]
        for fault in self._shuffled(common + rare):
            fault()
        deck = [self.kill] * 30 + common * 2 + rare + [partial(self.freeze, anywhere=True)]
        while True:
            progress()
            for fault in self._shuffled(deck):
                if self.counts["kills"] >= kills or self._cut_short:
                    return
                fault()

    def cut_short(self):
        """Have `run` return early. Safe in a signal handler."""
        self._cut_short = True

    def _shuffled(self, faults):
        return self._dice.sample(faults, len(faults))

    # Faults

    def kill(self, aim=None):
        """Kill the holder of duty at a random moment, or at the first such moment inside `aim`."""
        holder = self._holder()
        self._let_it_work()
        self._kill(self._aim(aim) if aim else holder)
        self._outwait_leases()

    def kill_during_takeover(self):
        self.kill()
        heir = self._daemons[0]
        self._pause(0.1)
        self._kill(heir)
        self._outwait_leases()

    def kill_both(self):
        """With no connection left, the next daemon has to recover SQLite's log."""
        self._holder()
        self._let_it_work()
        for pid in self._daemons.copy():
            self._kill(pid)
        self.counts["times with no daemon left"] += 1
        self._outwait_leases()

    def freeze(self, *, anywhere=False):
        """Stop the holder for longer than its leases: between two transactions, or `anywhere`."""
        holder = self._holder(with_standby=True)
        self._let_it_work()
        if anywhere:
            self._forks.freeze(holder)
        else:
            with storage.locked(self._site):
                self._forks.freeze(holder)
        self._outwait_leases()
        if storage.writer(self._site) == holder:  # Nobody can take over, until it goes on.
            self._pause(1.5 * load.LOCK_TIMEOUT_SECONDS)
            self.counts["freezes with the write lock held"] += 1
        else:
            self._wait("a standby to take over", lambda: self._holder() != holder)
            self._pause(0.3)
            self.counts["freezes with a takeover"] += 1
        os.kill(holder, signal.SIGCONT)
        self._pause(0.2)

    def jump_forward(self):
        self._holder()
        self._pause(0.3)
        self._clock.jump(self._dice.choice([5, 90, 3600, 86400]))
        self.counts["clock jumps forward"] += 1

    def jump_back(self):
        """The schedules then wait for the clock to catch up, so most of that wait is cut short."""
        holder = self._holder()
        self._pause(0.3)
        self._latest = before = max(self._latest, self._clock.now())
        self._clock.jump(-self._dice.choice([2, 10, 3600, 86400]))
        self.counts["clock jumps back"] += 1
        self._perhaps_kill(holder)
        self._pause(0.5)
        self._clock.set(max(self._clock.now(), before - timedelta(seconds=1)))

    def lock(self):
        self._holder(with_standby=True)
        self._pause(0.3)
        with storage.locked(self._site):
            self._until_outage("locked")
        self.counts["locked databases"] += 1

    def fill_disk(self):
        holder = self._holder(with_standby=True)
        self._pause(0.3)
        with self._disk.full(self._daemons.copy(), self._dice.randrange(1, 128) * 4096):
            self._until_outage("disk")
            self._pause(0.3)
            self._perhaps_kill(holder)
        self.counts["full disks"] += 1

    # Ending

    def settle(self):
        """Stop the daemons, let time pass until nothing is left to do, and gather the evidence."""
        self._holder(with_standby=True)
        for pid in self._daemons:
            os.kill(pid, signal.SIGTERM)
        for pid in self._daemons.copy():
            if (code := self._await_exit(pid)) not in (0, daemon.LEDGER_UNAVAILABLE):
                self._log.saw("error", pid=pid, text=f"It met SIGTERM with the exit code {code}.")
        self._clock.set(max(self._latest, self._clock.now()))
        self._calm.set()
        for _ in range(_DRAINS):
            self._clock.jump(_LONGEST_BACKOFF.total_seconds())
            self._log.saw("draining", at=evidence.moment(self._clock.now()))
            self._run_to_its_end(daemon.drain)
            if evidence.is_at_rest(self._site):
                break
        self._calm.clear()
        self._log.catch_up()
        return evidence.gather(self._site)

    # Daemons

    def _start(self, function, **arguments):
        arguments |= {"receiver": self._receiver.address, "seed": self._dice.getrandbits(64)}
        self._daemons.append(self._forks.start(function, self._site, self._prelude, **arguments))
        return self._daemons[-1]

    def _holder(self, *, with_standby=False):
        enough = all if with_standby else any

        def look():
            living = [pid for pid in self._daemons.copy() if not self._has_died(pid)]
            for _ in range(2 - len(living)):
                self._start(daemon.serve, sends=self._sends)
            # The ledger is left alone until then, so that a daemon recovers SQLite's log.
            if not enough(pid in self._log.serving for pid in self._daemons):
                return None
            holder = storage.on_duty(self._site)
            return holder if holder in self._daemons else None

        return self._wait("a daemon to take duty", look)

    def _aim(self, activity):
        """A daemon that is stopped inside the activity or, if none gets there, the holder."""
        deadline = time.monotonic() + _LONGEST_AIM_SECONDS
        while time.monotonic() < deadline:
            for pid in self._daemons:
                if activity in self._activities(pid):
                    self._forks.freeze(pid)
                    if activity in self._activities(pid):
                        return pid
                    os.kill(pid, signal.SIGCONT)
            time.sleep(0.005)
        return self._holder()

    def _activities(self, pid):
        self._log.catch_up()
        in_transaction = {TRANSACTION} if storage.writer(self._site) == pid else set()
        return self._log.activities(pid) | in_transaction

    def _kill(self, pid):
        """It is stopped first and never runs again, so what is counted is where it died."""
        self._forks.freeze(pid)
        if self._has_died(pid):
            return
        inside = self._activities(pid)
        if pid not in self._log.serving:
            inside.add("start-up")
        self._remove(pid)
        self._log.saw("killed", pid=pid, inside=sorted(inside), at=self._clock.now())
        self.counts.update(["kills", *(f"kills inside: {each}" for each in inside)])

    def _perhaps_kill(self, pid):
        if self._dice.random() < 0.5:
            self._kill(pid)

    def _outwait_leases(self):
        """Sometimes by less than a lease, so that duty and the tasks lapse at different times."""
        self._clock.jump(self._dice.uniform(0.8, 1.2) * load.LEASE_SECONDS)

    def _until_outage(self, word):
        seen = len(self._log.events)

        def reported():
            news = self._log.events[seen:]
            return any(each["what"] == "outage" and word in each["text"] for each in news)

        self._wait(f"a daemon to report {word!r}", reported)

    def _run_to_its_end(self, function, **arguments):
        pid = self._start(function, **arguments)
        if code := self._await_exit(pid):
            raise Stuck(f"{function.__name__} exited with {code}.")

    def _await_exit(self, pid):
        self._wait("an exit", lambda: self._forks.exit_code(pid) is not None)
        code = self._forks.exit_code(pid)
        self._remove(pid)
        return code

    def _has_died(self, pid):
        """Ending by itself is a breach. The campaign goes on, to find any others."""
        code = self._forks.exit_code(pid)
        if code is None:
            return False
        if pid in self._log.serving or code != daemon.LEDGER_UNAVAILABLE:
            self._log.saw("error", pid=pid, text=f"It ended by itself, with {code}.")
        self._remove(pid)
        return True

    def _remove(self, pid):
        self._forks.kill(pid)
        self._daemons.remove(pid)
        self._log.saw("gone", pid=pid)
        self._log.catch_up()

    def _dismiss(self):
        for pid in self._daemons.copy():
            self._remove(pid)

    def _wait(self, what, condition):
        deadline = time.monotonic() + PATIENCE
        while not (found := condition()):
            if time.monotonic() > deadline:
                raise Stuck(f"Waited {PATIENCE} s for {what}.")
            time.sleep(0.01)
        return found

    def _let_it_work(self):
        """Counted in events, so that a slow machine gets as far into a life as a fast one."""
        goal = len(self._log.events) + self._dice.randrange(_EVENTS_PER_LIFE)
        deadline = time.monotonic() + _LONGEST_WAIT_SECONDS
        while len(self._log.events) < goal and time.monotonic() < deadline:
            time.sleep(0.005)
        self._pause(0.1)

    def _pause(self, longest):
        time.sleep(self._dice.uniform(0, longest))
