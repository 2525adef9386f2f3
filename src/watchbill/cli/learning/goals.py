"""Commands for goals, which wait for events."""

from pathlib import Path
from typing import Annotated

import typer

from watchbill.base.phrases import count
from watchbill.cli.output import Json, fields, local, one_line, say, show, table
from watchbill.cli.session import as_owner, assembled, opened, remind_of_daemon
from watchbill.learning.goals import events, owner
from watchbill.learning.goals.owner import GoalView
from watchbill.learning.states import GoalState

commands = typer.Typer()

GoalId = Annotated[str, typer.Argument(metavar="ID", help="A goal's id.")]


@commands.command()
def add(
    goal_id: GoalId,
    objective: Annotated[str, typer.Argument(metavar="OBJECTIVE", help="What you want, in words.")],
    deadline: Annotated[str, typer.Option(metavar="WHEN", help="Such as 7d or 2027-03-01.")],
    workspace: Annotated[
        Path, typer.Option(metavar="DIR", help="The one that rules see.")
    ] = Path(),
    deliver_to: Annotated[
        str, typer.Option(metavar="CHANNEL", help="For reminders and drafts.")
    ] = "inbox",
    as_json: Json = False,
) -> None:
    """Set a goal. It does nothing until an event comes."""
    with as_owner("set a goal") as assembly:
        found = owner.add(
            assembly.engine,
            goal_id,
            objective,
            deadline=deadline,
            workspace=workspace,
            deliver_to=deliver_to,
        )
    show(found, as_json, _print_goal)


@commands.command()
def notify(
    goal_id: GoalId,
    text: Annotated[str, typer.Argument(metavar="TEXT", help="What happened.")] = "",
    key: Annotated[
        str | None, typer.Option("--key", metavar="KEY", help="The same key again does nothing.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Report an event, which brings a reminder or, if you have set that up, one draft."""
    with as_owner("report an event") as assembly:
        accepted = events.notify(assembly.engine, goal_id, text, key)
    again = f"That event was reported before. Its response is {accepted.state}."
    noted = f"Noted. It will be answered from {local(accepted.due_at)}."
    show(accepted, as_json, again if accepted.replayed else noted)
    with opened() as watchbill:
        remind_of_daemon(watchbill)


@commands.command("list")
def list_goals(as_json: Json = False) -> None:
    """List the goals."""
    with assembled() as assembly, assembly.instance.ledger.read() as tx:
        show(owner.listed(tx), as_json, _print_goals)


@commands.command("show")
def show_goal(goal_id: GoalId, as_json: Json = False) -> None:
    """Show a goal, with its latest reminders and drafts."""
    with assembled() as assembly, assembly.instance.ledger.read() as tx:
        show(owner.show(tx, goal_id), as_json, _print_goal)


@commands.command()
def reject(goal_id: GoalId, as_json: Json = False) -> None:
    """Stop what is waiting or being drafted. The goal and its finished drafts stay."""
    with as_owner("reject a draft") as assembly, assembly.engine.write() as ctx:
        found = owner.reject(ctx, goal_id)
    show(found, as_json, _print_goal)


@commands.command()
def close(goal_id: GoalId, as_json: Json = False) -> None:
    """End a goal, so that it takes no more events."""
    with as_owner("close a goal") as assembly, assembly.engine.write() as ctx:
        found = owner.close(ctx, goal_id)
    show(found, as_json, _print_goal)


def _state(goal: GoalView) -> str:
    return "open" if goal.state is GoalState.PAUSED else goal.state


def _print_goals(found: list[GoalView]) -> None:
    rows = [
        (
            each.id,
            _state(each),
            local(each.deadline),
            each.responses[0].state if each.responses else "-",
            one_line(each.objective, 60),
        )
        for each in found
    ]
    empty = "There are no goals. `watchbill goal add` sets one."
    table(("GOAL", "STATE", "DEADLINE", "LATEST", "OBJECTIVE"), rows, empty=empty)


def _print_goal(found: GoalView) -> None:
    fields(
        [
            ("goal", f"{found.id} is {_state(found)}"),
            ("objective", found.objective),
            ("deadline", local(found.deadline)),
            ("answers to", found.deliver_to),
        ]
    )
    for response in found.responses:
        why = "" if response.code in (None, "ok", response.state) else f" ({response.code})"
        when = local(response.ended_at or response.due_at)
        say(f"\n--- {when}, {count(response.events, 'event')}: {response.state}{why}")
        if response.text:
            say(response.text)
