"""Commands for oversight: the emergency stop, the audit, and the check-up."""

from typing import TYPE_CHECKING, Annotated

import typer

from watchbill.base.unattended import require_owner
from watchbill.cli.output import Json, local, note, say, show, table
from watchbill.cli.session import Limit, assembled, opened, reading

if TYPE_CHECKING:
    from watchbill.app.health import Health
    from watchbill.policy.audit import AuditEntry

commands = typer.Typer()


@commands.command()
def halt(
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Kept in the audit.")] = "",
    as_json: Json = False,
) -> None:
    """Cancel running work, and stop new runs and outside sends until `unhalt`."""
    from watchbill.automations.operations import halting
    from watchbill.base.errors import WatchbillError
    from watchbill.base.home import Home

    require_owner("halt Watchbill")
    try:
        opening = assembled(forgiving=True)
    except WatchbillError as error:
        raise halting.halt_unopened(Home.find(), error) from error
    with opening as assembly:
        stop = halting.halt(assembly.engine, reason)
    if stop.unrecorded:
        note(f"{stop.unrecorded}\nThe halt holds all the same, and is recorded once that is over.")
    now = f"Halted since {local(stop.since)}. Running work is being cancelled."
    then = "Nothing runs and nothing is sent until `watchbill unhalt`."
    show({"halted": True, **vars(stop)}, as_json, f"{now}\n{then}")


@commands.command()
def unhalt(as_json: Json = False) -> None:
    """Lift the halt. Slots that passed during it stay skipped."""
    with opened() as watchbill:
        lifted = watchbill.unhalt()
    said = "The halt is lifted." if lifted else "Watchbill was not halted."
    show({"halted": False, "changed": lifted}, as_json, said)


@commands.command()
def audit(limit: Limit = 100, as_json: Json = False) -> None:
    """List each decision that granted, denied or changed authority, newest first."""
    with reading(forgiving=True) as watchbill:
        show(watchbill.audit(limit=limit), as_json, _print_audit)


@commands.command()
def doctor(as_json: Json = False) -> None:
    """Check the daemon, keys, automations, deliveries and set-up, and name each remedy."""
    from watchbill.app.doctor import examine_home

    _conclude(examine_home(), as_json)


@commands.command()
def health(as_json: Json = False) -> None:
    """The part of `doctor` that holds no path or content, for a monitor."""
    with opened() as watchbill:
        _conclude(watchbill.health(), as_json)


def _conclude(report: "Health", as_json: bool) -> None:
    show(report, as_json, _print_health)
    if not report.ready:
        raise typer.Exit(1)


def _print_health(report: "Health") -> None:
    for finding in report.findings:
        say(f"{'Problem' if finding.needs_owner else 'Note'} [{finding.code}]: {finding.message}")
        say(f"  {finding.remedy}\n")
    scheduler = report.scheduler
    if scheduler.daemon_alive:
        due = f" Next slot: {local(scheduler.next_due_at)}." if scheduler.next_due_at else ""
        say(f"The daemon is alive: {scheduler.active} running, {scheduler.queued} queued.{due}")
    if ledger := report.ledger:
        daily = ledger.bytes_a_day
        growth = f", and has grown by {daily / 1e6:,.2f} MB a day on average" if daily else ""
        say(f"The ledger takes {ledger.size_bytes / 1e6:,.1f} MB{growth}.")
    if (sqlite := report.sqlite) and sqlite.has_wal_reset_bug:
        say(
            f"SQLite {sqlite.version} has the WAL-reset bug (fixed in 3.51.3), which Watchbill"
            " avoids: it checkpoints only under the write lock."
        )
    elif sqlite:
        say(f"SQLite {sqlite.version} does not have the WAL-reset bug.")
    say("Nothing needs you." if report.ready else "Something needs you.")


def _print_audit(entries: "list[AuditEntry]") -> None:
    rows = [(local(e.at), e.actor, e.action, e.target, e.outcome, e.detail) for e in entries]
    headings = ("WHEN", "WHO", "ACTION", "TARGET", "OUTCOME", "DETAIL")
    table(headings, rows, empty="Nothing has been decided yet.")
