"""The faults that strike a daemon at any work, the order in which all are dealt, and the end."""

import os
import random
import signal
import threading
import time
from collections import Counter
from contextlib import ExitStack
from datetime import timedelta
from functools import partial

from tests.chaos import coding, daemon, evidence, load, mishaps, repository, storage
from tests.chaos.clock import SharedClock
from tests.chaos.daemons import TRANSACTION, Daemons, wait
from tests.chaos.witness import OutsideLog
from tests.chaos.world import Destination, Model

ACTIVITIES = (TRANSACTION, "model call", "tool call", "routine", "event", "send", "approval")

_EVENTS_PER_LIFE = 5
_LONGEST_WAIT_SECONDS = 0.3
_LONGEST_BACKOFF = timedelta(minutes=6)
_DRAINS = 12


class Campaign:
    def __init__(self, site, forks, disk, seed, *, prelude=None):
        """`prelude` is called in each daemon before it opens its home."""
        self.counts = Counter()
        self.site, self.forks, self.dice = site, forks, random.Random(seed)
        self._disk, self._seed, self._prelude = disk, seed, prelude
        self._cut_short = False
        self._calm = threading.Event()
        self._exits = ExitStack()

    def __enter__(self):
        site = self.site
        for folder in (site.home, site.workspace, site.pipe.parent, site.backup.parent):
            folder.mkdir(parents=True)
        repository.create(site)
        with ExitStack() as exits:
            self.log = OutsideLog(site)
            exits.callback(self.log.close)
            self.receiver = exits.enter_context(Destination(self.log, self._seed, self._calm))
            model = Model(self.log, self._seed, self._calm, site, self.receiver.address)
            exits.enter_context(model)
            self.daemons = Daemons(site, self.forks, self.log, self.counts, self._start)
            exits.callback(self.daemons.dismiss)
            site.config.write_text(load.configuration(model, self.receiver))
            self.clock = SharedClock.create(site.clock)
            self._latest = self.clock.now()
            self.daemons.run_to_its_end(daemon.set_up)
            self._exits = exits.pop_all()
        return self

    def __exit__(self, *exception):
        self._exits.close()

    def run(self, kills, progress=lambda: None):
        """Deal one fault of each kind, and then from a shuffled deck until there are `kills`."""
        common = [partial(self.kill, aim) for aim in ACTIVITIES]
        common += [self.kill_during_takeover, self.kill_both, self.freeze]
        rare = [self.jump_forward, self.jump_back, self.lock, self.fill_disk]
        rare += [partial(fault, self) for fault in (*coding.FAULTS, *mishaps.FAULTS)]
        for fault in self._shuffled(common + rare):
            fault()
        deck = [self.kill] * 240 + common * 4 + rare + [partial(self.freeze, anywhere=True)]
        deck += [partial(coding.kill_landing, self)]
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
        return self.dice.sample(faults, len(faults))

    # Faults

    def kill(self, aim=None):
        """Kill the holder of duty at a random moment, or at the first such moment inside `aim`."""
        holder = self.daemons.holder()
        self.let_it_work()
        self.strike(self.daemons.aim(aim, self.clock) if aim else holder)

    def kill_during_takeover(self):
        self.kill()
        self.pause(0.1)
        self.strike(self.daemons.living[0])

    def kill_both(self):
        """With no connection left, the next daemon has to recover SQLite's log."""
        self.daemons.holder()
        self.let_it_work()
        self.strike(*self.daemons.living)
        self.counts["times with no daemon left"] += 1

    def freeze(self, *, anywhere=False):
        """Stop the holder for longer than its leases: between two transactions, or `anywhere`."""
        holder = self.daemons.holder(with_standby=True)
        self.let_it_work()
        if anywhere:
            self.forks.freeze(holder)
        else:
            self.freeze_between_transactions(holder)
        self.thaw_after_takeover(holder)

    def thaw_after_takeover(self, holder):
        self.outwait_leases()
        if storage.writer(self.site) == holder:  # Nobody can take over, until it goes on.
            self.pause(1.5 * load.LOCK_TIMEOUT_SECONDS)
            self.counts["freezes with the write lock held"] += 1
        else:
            wait("a standby to take over", lambda: self.daemons.others_on_duty(holder))
            self.pause(0.3)
            self.counts["freezes with a takeover"] += 1
        os.kill(holder, signal.SIGCONT)
        self.pause(0.2)

    def jump_forward(self):
        self.daemons.holder()
        self.pause(0.3)
        self.clock.jump(self.dice.choice([5, 90, 3600, 86400]))
        self.counts["clock jumps forward"] += 1

    def jump_back(self):
        """The schedules then wait for the clock to catch up, so most of that wait is cut short."""
        holder = self.daemons.holder()
        self.pause(0.3)
        self._latest = before = max(self._latest, self.clock.now())
        self.log.saw("clock set back")
        self.clock.jump(-self.dice.choice([2, 10, 3600, 86400]))
        self.counts["clock jumps back"] += 1
        self._perhaps_kill(holder)
        self.pause(0.5)
        self.clock.set(max(self.clock.now(), before - timedelta(seconds=1)))

    def lock(self):
        self.daemons.holder(with_standby=True)
        self.pause(0.3)
        with storage.locked(self.site):
            self._until_outage("locked")
        self.counts["locked databases"] += 1

    def fill_disk(self):
        holder = self.daemons.holder(with_standby=True)
        self.pause(0.3)
        with self._disk.full(self.daemons.living.copy(), self.dice.randrange(1, 128) * 4096):
            self._until_outage("disk")
            self.pause(0.3)
            self._perhaps_kill(holder)
        self.counts["full disks"] += 1

    # What faults are made of

    def strike(self, *pids):
        for pid in pids:
            self.daemons.kill(pid)
        self.outwait_leases()

    def freeze_between_transactions(self, pid):
        with storage.locked(self.site):
            self.forks.freeze(pid)

    def outwait_leases(self):
        """Sometimes by less than a lease, so that duty and the tasks lapse at different times."""
        self.clock.jump(self.dice.uniform(0.95, 1.2) * load.LEASE_SECONDS)

    def let_it_work(self):
        """Counted in events, so that a slow machine gets as far into a life as a fast one."""
        goal = len(self.log.events) + self.dice.randrange(_EVENTS_PER_LIFE)
        self.log.wait_for_length(goal, _LONGEST_WAIT_SECONDS)
        self.pause(0.04)

    def pause(self, longest):
        time.sleep(self.dice.uniform(0, longest))

    def _perhaps_kill(self, pid):
        if self.dice.random() < 0.5:
            self.daemons.kill(pid)

    def _until_outage(self, word):
        seen = len(self.log.events)

        def reported():
            news = self.log.events[seen:]
            return any(each["what"] == "outage" and word in each["text"] for each in news)

        wait(f"a daemon to report {word!r}", reported)

    def _start(self, function, **arguments):
        seed = self.dice.getrandbits(64)
        arguments |= {"receiver": self.receiver.address, "seed": seed}
        return self.forks.start(function, self.site, self._prelude, **arguments)

    # Ending

    def settle(self):
        """Stop the daemons, let time pass until nothing is left to do, and gather the evidence."""
        self.daemons.holder(with_standby=True)
        self.daemons.stop()
        self.clock.set(max(self._latest, self.clock.now()))
        self._calm.set()
        for _ in range(_DRAINS):
            self.clock.jump(_LONGEST_BACKOFF.total_seconds())
            self.log.saw("draining", at=evidence.moment(self.clock.now()))
            self.daemons.run_to_its_end(daemon.drain)
            if evidence.is_at_rest(self.site):
                break
        self._calm.clear()
        self.daemons.await_orphans()
        self.daemons.run_to_its_end(daemon.restore_backups)
        self.log.saw("checkout", **repository.look_at_checkout(self.site))
        self.log.catch_up()
        return evidence.gather(self.site)
