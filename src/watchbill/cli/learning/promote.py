"""Commands for turning a good run into a recurring automation."""

from typing import TYPE_CHECKING, Annotated

import typer

from watchbill.base.errors import BadInput
from watchbill.base.unattended import require_owner
from watchbill.cli.output import Json, print_json, say, show, table
from watchbill.cli.owner.decisions import show_filed
from watchbill.cli.session import RunId, assembled

if TYPE_CHECKING:
    from watchbill.learning.promotion.trials import Promotion

commands = typer.Typer()


@commands.command()
def promote(
    run_id: RunId,
    cron: Annotated[str | None, typer.Option(metavar="EXPR", help='Such as "0 8 * * *".')] = None,
    every: Annotated[str | None, typer.Option(metavar="DURATION", help="In place of cron.")] = None,
    tz: Annotated[str | None, typer.Option(metavar="ZONE", help="Default: the machine's.")] = None,
    automation_id: Annotated[
        str | None, typer.Option("--id", metavar="ID", help="The new automation's id.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Propose that a run which you judged achieved becomes a recurring automation."""
    from watchbill.learning.promotion import proposed

    require_owner("promote a run")
    if (cron is None) == (every is None):
        remedy = 'Give one of --cron "0 8 * * *" and --every 1h.'
        raise BadInput("invalid-input", "Say when it should run, in one way.", remedy)
    schedule = {"cron": cron, "every": every, "timezone": tz}
    with assembled() as assembly:
        with assembly.engine.write() as ctx:
            proposal = proposed.propose(ctx, run_id, schedule, automation_id)
        show_filed(assembly, proposal.id, as_json)


@commands.command()
def promotions(
    suggested: Annotated[
        bool, typer.Option("--suggested", help="List the work that is worth promoting instead.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Show how far each approved promotion has come."""
    from watchbill.learning.promotion import suggestions, trials

    with assembled() as assembly, assembly.instance.ledger.read() as tx:
        under_way, worthy = trials.listed(tx), suggestions.listed(tx)
    if not suggested:
        show(under_way, as_json, _print_promotions)
    elif as_json:
        print_json(worthy)
    elif not worthy:
        say("Nothing is suggested. That takes three manual runs that you judged achieved.")
    for each in [] if as_json else worthy:
        say(f"{each.automation_id} went well {each.good_runs} times by hand: {each.command}")


def _print_promotions(found: "list[Promotion]") -> None:
    rows = [(each.automation_id, each.state, each.source_run[:8], _next(each)) for each in found]
    table(("AUTOMATION", "STATE", "FROM RUN", "NOTE"), rows, empty="Nothing has been promoted.")


def _next(promotion: "Promotion") -> str:
    canary = (promotion.canary_run or "")[:8]
    notes = {
        "canary": f"When it has run, and if it is good: watchbill verdict {canary} achieved",
        "promoted": f"It stands on the verdict on {canary}.",
        "rolled-back": promotion.reason or "",
    }
    return notes.get(promotion.state, "The daemon previews it, and then runs it once.")
