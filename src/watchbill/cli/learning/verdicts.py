"""Commands for saying whether work was good, and for seeing how each automation is doing."""

from functools import cache
from operator import itemgetter
from typing import TYPE_CHECKING, Annotated

import typer

from watchbill.base.errors import BadInput
from watchbill.cli.output import Json, fields, local, say, show, table
from watchbill.cli.session import OptionalAutomationId, RunId, opened, reading

if TYPE_CHECKING:
    from watchbill.learning.scorecards import Score, Scorecard
    from watchbill.learning.verdicts import Standing

commands = typer.Typer()

_verdicts = itemgetter("achieved", "partial", "not-achieved")


@commands.command()
def verdict(
    run_id: RunId,
    said: Annotated[
        str | None,
        typer.Argument(
            metavar="VERDICT",
            help="achieved, partial, not-achieved or withdraw. Leave it out to see what stands.",
        ),
    ] = None,
    comment: Annotated[
        str, typer.Option(metavar="TEXT", help="What was wrong. Advice is drafted from it.")
    ] = "",
    revision: Annotated[
        int | None,
        typer.Option(metavar="N", help="The revision that you saw. Later verdicts then stand too."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Say whether a run achieved what you wanted, or correct what you said."""
    if said is None and (comment or revision is not None):
        message = "--comment and --revision go with a verdict, so nothing was recorded."
        raise BadInput("invalid-verdict", message, "Add achieved, partial or not-achieved.")
    with opened() as watchbill:
        if said is None:
            standing = watchbill.standing(run_id)
        else:
            standing = watchbill.verdict(run_id, said, comment=comment, revision=revision)
    show(standing, as_json, _print_standing)


@commands.command()
def scorecard(
    automation: OptionalAutomationId = None,
    per: Annotated[str, typer.Option(metavar="PERIOD", help="day, week or month.")] = "week",
    periods: Annotated[int, typer.Option(metavar="N", help="How many to go back.")] = 4,
    as_json: Json = False,
) -> None:
    """Show each automation's results, verdicts, usage and cost over time."""
    with reading() as watchbill:
        cards = watchbill.scorecards(automation, per=per, periods=periods)
    show(cards, as_json, _print_cards)


def _print_standing(standing: "Standing") -> None:
    said = [
        f"{each.revision}. {local(each.at)}  {each.verdict}  {each.comment}".rstrip()
        for each in standing.verdicts
    ]
    fields(
        [
            ("run", f"{standing.run_id[:8]} of {standing.automation_id}"),
            ("execution", standing.execution),
            ("objective", standing.objective),
            ("delivery", standing.delivery),
            ("verdicts", "\n".join(said)),
        ]
    )
    for effect in standing.effects:
        say(f"\n{effect}")
    if standing.conflict:
        say("\nIndependent verdicts disagree. Give one more, which replaces them all.")
    if standing.verdicts and not standing.is_evidence:
        say(f"\nNothing is learnt from a run that ended {standing.execution}.")


def _print_cards(cards: "list[Scorecard]") -> None:
    day_of = cache(lambda start: str(start.astimezone().date()))
    rows = [
        (card.automation_id, day_of(score.start), *_cells(score))
        for card in cards
        for score in card.periods
        if score.runs
    ]
    verdicts = ("ACHIEVED", "PARTIAL", "NOT ACHIEVED")
    headings = ("AUTOMATION", "FROM", "RUNS", "SUCCEEDED", "FAILED", *verdicts, "TOKENS", "COST")
    table(headings, rows, empty="No production run ended in that time.")
    if any("+" in f"{row[-2]}{row[-1]}" for row in rows):
        say("\n+ marks a sum that leaves out runs whose usage or price is unknown.")


def _cells(score: "Score") -> tuple[object, ...]:
    return (
        score.runs,
        score.successes,
        score.failures,
        *_verdicts(score.verdicts),
        _sum(score.tokens, "{:,}", score.unknown_tokens),
        _sum(score.cost, "${:.4f}", score.unknown_cost),
    )


def _sum(known: float, form: str, unknown_runs: int) -> str:
    if not unknown_runs:
        return form.format(known)
    return f"{form.format(known)}+" if known else "unknown"
