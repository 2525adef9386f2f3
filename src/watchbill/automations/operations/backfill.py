"""Making up for past slots that have no successful run, oldest first, in this process.

The runs are charged to the budget's present period. Were each charged to its own, a long stretch
could spend a year's budget in an hour.
"""

from collections.abc import Callable
from datetime import datetime
from functools import partial

from watchbill.automations.definitions import applied
from watchbill.automations.definitions.applied import Automation
from watchbill.automations.dispatch import occurrences, requests
from watchbill.automations.dispatch.occurrences import Gap
from watchbill.automations.engine import Engine
from watchbill.automations.runs import charges, previous, tasks
from watchbill.automations.runs.history import FullRun, Run
from watchbill.automations.runs.tasks import Claim
from watchbill.automations.scheduler.coordinator import Coordinator
from watchbill.automations.states import Mode, RunStatus, Skip, Trigger
from watchbill.automations.write_context import WriteContext
from watchbill.base.errors import BadInput, Refused
from watchbill.base.failures import Failed
from watchbill.base.records import Record
from watchbill.ledger import Tx
from watchbill.schedule import Missed, Timetable
from watchbill.schedule.times import parse_time

MAX_SLOTS = 10_000

Time = str | datetime


class BackfillPlan(Record):
    automation_id: str
    slots: tuple[datetime, ...]
    """Those that are to be run."""
    already_done: int


class Backfilled(BackfillPlan):
    runs: tuple[Run, ...]
    stopped: str | None
    """Why some slots are left, with the remedy."""

    @property
    def is_complete(self) -> bool:
        return sum(run.status is RunStatus.SUCCEEDED for run in self.runs) == len(self.slots)


def plan(tx: Tx, typed: str, first: Time, last: Time) -> BackfillPlan:
    """Times are read in the schedule's zone, and both are included."""
    automation = applied.find(tx, typed)
    definition = automation.readable_definition()
    if not (schedule := definition.schedule):
        message = f"{automation.id} has no schedule, so it has no slots."
        raise BadInput("no-schedule", message, f"To run it once: watchbill run {automation.id}")
    try:
        start = parse_time(first, schedule.zone)
        end = parse_time(last, schedule.zone, end_of_day=True)
    except ValueError as error:
        raise BadInput("invalid-input", str(error), "Nothing was run.") from None
    if start > min(end, tx.now):
        message = "The stretch begins after it ends, or in the future."
        raise BadInput("invalid-input", message, "Give the earlier time first.")
    anchor = automation.anchor
    if schedule.every and start < anchor:  # Its rhythm goes back past the day that it was applied.
        anchor -= (anchor - start) // schedule.every * schedule.every
    found = Timetable(schedule, automation.id, anchor).between(start, min(end, tx.now))
    if len(found) > MAX_SLOTS:
        message = f"That is {len(found):,} slots, and the limit is {MAX_SLOTS:,}."
        raise BadInput("too-many-slots", message, "Take a shorter stretch.")
    done = previous.slots_done(tx, definition, start, end)
    slots = tuple(found[place] for place in range(len(found)) if found[place] not in done)
    return BackfillPlan(
        automation_id=automation.id, slots=slots, already_done=len(found) - len(slots)
    )


class Backfill:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._coordinator = Coordinator(engine)
        self._is_stopped = False

    def stop(self) -> None:
        """Safe in a signal handler."""
        self._is_stopped = True
        self._coordinator.stop()

    def run(self, plan: BackfillPlan, after_each: Callable[[FullRun], Run]) -> Backfilled:
        """A run that fails stops nothing. One that is refused or cancelled stops the rest."""
        runs: list[Run] = []
        stopped, taken = None, set()
        for slot in plan.slots:
            self._coordinator = Coordinator(self._engine)
            if self._is_stopped or (runs and runs[-1].status is RunStatus.CANCELLED):
                stopped = "It was told to stop."
                break
            try:
                submit = partial(_submit, plan.automation_id, slot)
                run = self._coordinator.run_in_foreground(plan.automation_id, submit)
            except _Taken:
                taken.add(slot)
            except Refused as refusal:
                stopped = str(refusal)
                break
            else:
                runs.append(after_each(run))
        return Backfilled(
            automation_id=plan.automation_id,
            slots=tuple(slot for slot in plan.slots if slot not in taken),
            already_done=plan.already_done + len(taken),
            runs=tuple(runs),
            stopped=stopped,
        )


class _Taken(Exception):
    """Another process has the slot in hand, or has run it since the plan was made."""


def _submit(automation_id: str, slot: datetime, ctx: WriteContext, requester: str) -> str:
    tx = ctx.tx
    automation = applied.find(tx, automation_id)
    definition, digest = automation.readable_definition(), automation.digest
    live = {task.scheduled_at for task in tasks.of_automations(tx, [automation_id])}
    if slot in live | previous.slots_done(tx, definition, slot, slot):
        raise _Taken
    run_id = requests.submit(
        ctx,
        definition,
        digest,
        trigger=Trigger.BACKFILL,
        mode=Mode.PRODUCTION,
        requester=requester,
        slot=slot,
    )
    _require_budget(ctx, Claim(tasks.by_id(tx, [run_id])[run_id], definition, digest))
    _take_from_schedule(tx, automation, slot)
    return run_id


def _require_budget(ctx: WriteContext, claim: Claim) -> None:
    """Admission would fail the run, and open the circuit for the schedule too."""
    try:
        charge = charges.unaffordable(ctx.tx, claim, ctx.config)
    except Failed as unusable:
        failure = unusable.failure
        raise Refused(failure.code, failure.message, failure.remedy) from None
    if charge:
        message = f"The budget of {charge.budget} is spent."
        raise Refused(charges.BUDGET_SPENT, message, charges.spent(charge).remedy)


def _take_from_schedule(tx: Tx, automation: Automation, slot: datetime) -> None:
    """A daemon that was away still owes this slot, and would run it a second time."""
    if automation.next_slot and slot >= automation.next_slot:
        occurrences.record_gaps(tx, [Gap(automation.id, Missed(slot, slot, 1), Skip.BACKFILLED)])
