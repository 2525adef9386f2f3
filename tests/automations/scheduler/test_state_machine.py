"""Random owners, clocks and crashes, with two real coordinators on one ledger.

Everything happens on the test's thread: a coordinator ticks, and a routine returns, only when a
rule says so. What the test knows of the truth is kept apart from the ledger.
"""

import asyncio
import itertools
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta

import pytest
import sqlalchemy as sa

from tests.support.automations import routine
from tests.support.clock import at
from tests.support.walks import step, take_walks
from watchbill import RoutineRun, TransientFailure
from watchbill.automations import tables
from watchbill.automations.definitions import applied
from watchbill.automations.dispatch import requests
from watchbill.automations.scheduler.coordinator import Coordinator
from watchbill.base.errors import Refused
from watchbill.ledger.schema import metadata
from watchbill.policy.budgets import reservations

START = at("2027-03-01T06:00:00Z")
MINUTE = timedelta(minutes=1)
GRACE = MINUTE
RUNS_PER_HOUR = 2

RETRIES = {"max_retries": 1, "retry_backoff": "1s"}
TERMS = {
    "once": RETRIES,
    "repeatable": RETRIES | {"retry_safety": "idempotent"},
    "rationed": {"budget": {"runs": RUNS_PER_HOUR, "per": "1h"}},
}
IDS = list(TERMS)
SIDES = [0, 1]
EDITS = [
    {"minutes": minutes, "overlap": overlap, "misfire": misfire}
    for minutes in (1, 2)
    for overlap in ("skip", "queue-one", "cancel-previous")
    for misfire in ("latest", "skip", "bounded-replay")
]


class ManualPool:
    """An event loop that turns only when it is told to."""

    def __init__(self):
        self.loop = asyncio.new_event_loop()

    def send(self, coroutines):
        for coroutine in coroutines:
            self.loop.create_task(coroutine)

    def send_blocking(self, calls):
        assert not calls, "A thread would not wait for its turn."

    def turn(self):
        while self.loop._ready:
            self.loop.run_until_complete(asyncio.sleep(0))

    def abandon(self):
        self.turn()
        for task in asyncio.all_tasks(self.loop):
            task.cancel()
        self.turn()


@dataclass
class Call:
    run: RoutineRun
    coordinator: Coordinator
    outcome: asyncio.Future
    how: str | None = None

    @property
    def key(self):
        return self.run.run_id, self.run.attempt


class Rig:
    """What all walks share, because it is slow to make."""

    def __init__(self, wb, clock):
        self.wb, self.clock, self.ledger = wb, clock, wb._ledger
        self.pool = ManualPool()
        self.engine = replace(wb._engine, pool=self.pool)
        self.walk = None
        self.met = set()
        self._erase = _eraser(self.ledger)

        @wb.routine("work")
        async def work(run):
            return await self.walk.called(run)

    def reset(self, walk):
        self.walk = walk
        self.clock.jump_to(START.isoformat())
        self._erase()

    def rows(self, *wanted):
        with self.ledger.read() as tx:
            return [tx.rows(table.select()) for table in wanted]


def _eraser(ledger):
    """A function that takes the ledger back to how it is now, append-only tables and all."""
    with ledger.read() as tx:
        blank = {table: tx.rows(table.select()) for table in metadata.sorted_tables}
    ledger.close()
    image = ledger.file.read_bytes() if ledger.file else None

    def restore_the_file():
        ledger.close()
        ledger.file.write_bytes(image)

    def restore_the_rows():
        with ledger.write() as tx:
            tx.execute(sa.text("SET LOCAL session_replication_role = replica"))  # No triggers.
            for table, rows in blank.items():
                tx.execute(table.delete())
                tx.insert(table, [row._asdict() for row in rows])

    return restore_the_file if ledger.file else restore_the_rows


class Automations:
    def __init__(self, rig):
        rig.reset(self)
        self.rig, self.wb, self.clock = rig, rig.wb, rig.clock
        self.coordinators = [Coordinator(rig.engine), Coordinator(rig.engine)]
        self.ticking = None
        self.calls = []
        self.minutes = {}
        """Between the slots of each automation that exists."""
        self.paused = set()
        self.halted = False
        self.latest = START
        self.owed = set()
        """Each automation and slot that came while it was active."""
        self.ended = {}
        self.operations = itertools.count()

    def end(self):
        self.rig.pool.abandon()

    async def called(self, run):
        assert not self.halted, "Work began during a halt."
        assert run.automation_id in self.minutes.keys() - self.paused or self.is_probe(run)
        call = Call(run, self.ticking, self.rig.pool.loop.create_future())
        self.calls.append(call)
        return await call.outcome

    def is_probe(self, run):
        return run.run_id in {row.run_id for row in self.rig.rows(tables.probe_operations)[0]}

    def open_calls(self):
        return [
            c for c in self.calls if not c.outcome.done() and c.coordinator in self.coordinators
        ]

    # The owner

    @step(edits=list(itertools.product(EDITS, repeat=3)), claims_first=[False, True])
    def begin(self, edits, claims_first):
        # As for an agent, a claim may be committed one tick before its start.
        self.rig.engine.wiring.executors["routine"].needs_preparing = lambda _: claims_first
        for id, edit in zip(TERMS, edits, strict=True):
            self.apply(id, edit)
        self.tick(0)

    @step(id=IDS, edit=EDITS)
    def apply(self, id, edit):
        minutes = edit["minutes"]
        schedule = {"every": f"{minutes}m", "anchor": START.isoformat(), "timezone": "UTC"}
        policies = {"overlap": edit["overlap"], "misfire": edit["misfire"]}
        self.wb.apply(routine(id, schedule=schedule, **policies, **TERMS[id]))
        if self.minutes.get(id, minutes) != minutes:
            self.forgive(id, since=self.clock.now() - GRACE)  # The new schedule answers for these.
        self.minutes[id] = minutes

    @step(id=IDS)
    def pause_or_resume(self, id):
        if id in self.paused:
            self.wb.resume(id)
            self.paused.remove(id)
        elif id in self.minutes:
            self.wb.pause(id)
            self.paused.add(id)
            self.forgive(id, since=self.clock.now())

    @step(id=IDS)
    def delete(self, id):
        if self.minutes.pop(id, None):
            self.wb.delete(id)
            self.paused.discard(id)
            self.forgive(id, since=self.clock.now())

    def forgive(self, id, since):
        self.owed -= {(name, slot) for name, slot in self.owed if name == id and slot >= since}

    @step(id=IDS)
    def cancel(self, id):
        (tasks,) = self.rig.rows(tables.tasks)
        if own := [task for task in tasks if task.automation_id == id]:
            self.wb.cancel(min(own, key=lambda task: task.seq).id)

    @step(briefly=[False, True])
    def halt_or_unhalt(self, briefly):
        if not self.halted:
            self.wb.halt()
        self.halted = not (self.halted or briefly)
        if not self.halted:
            self.wb.unhalt()

    @step(lambda self: "rationed" in self.minutes)
    def probe(self):
        with suppress(Refused), self.rig.engine.write() as ctx:  # Unless its circuit is open.
            automation, operation = applied.find(ctx.tx, "rationed"), str(next(self.operations))
            requests.arm_probe(ctx, automation, operation_id=operation, actor="owner")
            self.rig.met.add("probe")

    # The daemons and their work

    @step(side=SIDES)
    def tick(self, side):
        self.ticking = self.coordinators[side]
        self.ticking.tick()
        self.rig.pool.turn()
        if self.ticking.on_duty:
            self.no_slot_is_unaccounted_for()

    @step(
        open_calls,
        weight=3,
        which=[0, 1, -1],
        how=["finish", "finish", "fail", "fail for now"],
        then_tick=[False, True],
    )
    def end_a_call(self, which, how, then_tick):
        waiting = self.open_calls()
        call = waiting[which % len(waiting)]
        call.how = how
        if how == "finish":
            call.outcome.set_result(f"Attempt {call.run.attempt}.")
        else:
            call.outcome.set_exception(ValueError() if how == "fail" else TransientFailure())
        self.rig.pool.turn()
        if then_tick:
            self.tick(self.coordinators.index(call.coordinator))

    @step(side=SIDES, seconds=[1, 16, 31, 60])
    def run_while_the_other_is_frozen(self, side, seconds):
        for ctx in (seconds, 6, 2):
            self.move_the_clock(ctx)
            self.tick(side)

    @step(side=SIDES, minutes=[1, 3])
    def work_undisturbed(self, side, minutes):
        for _ in range(minutes):
            self.move_the_clock(60)
            self.tick(side)
            while self.open_calls():
                self.end_a_call(0, "finish", then_tick=True)

    @step(side=SIDES)
    def crash(self, side):
        self.coordinators[side] = Coordinator(self.rig.engine)

    @step(seconds=[1, 31, 60, 200, 3600, -40, -200])
    def move_the_clock(self, seconds):
        now = self.clock.now() + timedelta(seconds=seconds)
        self.clock.jump_to(now.isoformat())
        for number in range((self.latest - START) // MINUTE + 1, (now - START) // MINUTE + 1):
            for id in self.minutes.keys() - self.paused:
                if number % self.minutes[id] == 0:
                    self.owed.add((id, START + number * MINUTE))
        self.latest = max(self.latest, now)

    # The promises

    def no_slot_is_unaccounted_for(self):
        (occurrences,) = self.rig.rows(tables.occurrences)
        for row in occurrences:
            interval = (row.last_slot - row.scheduled_at) / max(row.slots - 1, 1)
            slots = (row.scheduled_at + number * interval for number in range(row.slots))
            if row.trigger == "schedule":
                self.owed -= {(row.automation_id, slot) for slot in slots}
        assert not {(id, slot) for id, slot in self.owed if slot <= self.clock.now()}

    def check(self):
        self.the_ledger_tells_the_truth()
        self.nothing_is_repeated_or_over_budget()

    def the_ledger_tells_the_truth(self):
        occurrences, tasks, runs, attempts, held = self.rig.rows(
            tables.occurrences, tables.tasks, tables.runs, tables.attempts, reservations
        )
        fates = [row.id for row in (*tasks, *runs, *(o for o in occurrences if o.skip_reason))]
        assert sorted(fates) == sorted(row.id for row in occurrences)

        assert self.ended.items() <= {run.id: run.status for run in runs}.items()
        self.ended = {run.id: run.status for run in runs}

        calls = {call.key: call for call in self.calls}
        running = {(task.id, task.attempts + 1) for task in tasks if task.state == "running"}
        statuses = {(row.run_id, row.number): row.status for row in attempts}
        assert len(calls) == len(self.calls), "One attempt was begun twice."
        assert running <= calls.keys() <= running | statuses.keys()
        for key, status in statuses.items():
            assert status != "succeeded" or calls[key].how == "finish"
        for run in runs:
            assert run.status != "succeeded" or statuses[run.id, run.attempts] == "succeeded"

        reserved = {row.key for row in held if row.state == "reserved"}
        assert reserved == {task.reservation for task in tasks} - {None}

        self.rig.met |= {*self.ended.values(), *("retry" for _, number in calls if number > 1)}

    def nothing_is_repeated_or_over_budget(self):
        acting = [call.run for call in self.calls if call.how != "fail for now"]
        slots = [run.scheduled_at for run in acting if run.automation_id == "once"]
        assert len(slots) == len(set(slots))
        rationed = (call.run for call in self.calls if call.run.automation_id == "rationed")
        hours = Counter(f"{run.scheduled_at:%d %H}" for run in rationed)
        assert max(hours.values(), default=0) <= RUNS_PER_HOUR


@pytest.fixture
def rig(wb, clock, configure):
    configure("[scheduler]\nmax_concurrency = 3")
    rig = Rig(wb, clock)
    yield rig
    rig.pool.loop.close()


def test_no_order_of_events_makes_the_ledger_lose_repeat_or_invent_anything(rig, pytestconfig):
    seed = pytestconfig.getoption("walk_seed")
    take_walks(lambda: Automations(rig), seed=seed, walks=15, steps=30)

    assert rig.met >= {"succeeded", "failed", "cancelled", "unknown", "retry", "probe"}
