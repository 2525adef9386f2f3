"""`run ID --from TIME --to TIME`."""

from typing import TYPE_CHECKING

import typer

from watchbill.base.errors import BadInput
from watchbill.base.interrupts import stopping_on_signals
from watchbill.base.phrases import count
from watchbill.cli.output import local, note, one_line, print_json, say
from watchbill.cli.session import opened

if TYPE_CHECKING:
    from watchbill.automations.operations.backfill import BackfillPlan
    from watchbill.automations.runs.history import Run


def backfill(
    automation: str, first: str | None, last: str | None, *, is_alone: bool, as_json: bool
) -> None:
    if first is None or last is None or not is_alone:
        message = "--from and --to go together, and with no other way of running."
        raise BadInput("invalid-input", message, "Use: watchbill run ID --from TIME --to TIME")
    write = note if as_json else say

    def print_plan(plan: "BackfillPlan") -> None:
        span = f", from {local(plan.slots[0])} to {local(plan.slots[-1])}" if plan.slots else ""
        done = f" Already done: {plan.already_done:,}." if plan.already_done else ""
        write(f"{plan.automation_id} has {count(len(plan.slots), 'slot')} to run{span}.{done}")

    def print_run(run: "Run") -> None:
        outcome = one_line((run.diagnostic and run.diagnostic.message) or run.preview, 80)
        write(f"{run.run_id[:8]}  {local(run.scheduled_at)}  {run.status}  {outcome}".rstrip())

    with opened() as watchbill, stopping_on_signals(watchbill.stop, pass_on=False):
        done = watchbill.backfill(automation, first, last, on_plan=print_plan, on_run=print_run)
    if done.stopped:
        left = count(len(done.slots) - len(done.runs), "slot")
        write(f"{left} left. {done.stopped} The same command goes on from here.")
    if as_json:
        print_json(done)
    if not done.is_complete:
        raise typer.Exit(1)
