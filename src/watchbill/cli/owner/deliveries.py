"""`watchbill deliveries`: messages on their way out."""

from typing import Annotated

import typer

from watchbill.base import unattended
from watchbill.base.errors import BadInput, suggest
from watchbill.cli.output import Json, local, note, say, show, table
from watchbill.cli.session import Limit, instance_alone
from watchbill.delivery import review
from watchbill.delivery.courier import Courier
from watchbill.delivery.outbox import DeliveryState
from watchbill.delivery.review import Delivery
from watchbill.ledger import Tx

commands = typer.Typer()

Ids = Annotated[
    list[str] | None,
    typer.Argument(metavar="ID...", help="Each a delivery's id, or the start of it."),
]
States = Annotated[
    list[str] | None,
    typer.Option("--state", metavar="STATE", help="Those in this state, such as dead or unknown."),
]
OnChannel = Annotated[
    str | None, typer.Option("--channel", metavar="NAME", help="Only those to this channel.")
]


@commands.callback(invoke_without_command=True)
def list_deliveries(
    context: typer.Context,
    states: States = None,
    channel: OnChannel = None,
    limit: Limit = 50,
    as_json: Json = False,
) -> None:
    if context.invoked_subcommand is None:
        with instance_alone(forgiving=True) as instance, instance.ledger.read() as tx:
            found = review.listing(tx, states=_states(states), channel=channel, limit=limit)
        show(found, as_json, _print_deliveries)
    elif states or channel or as_json:
        message = f"An option stands before {context.invoked_subcommand!r}."
        raise BadInput("invalid-input", message, "Put the options after it.")


@commands.command()
def retry(
    ids: Ids = None, states: States = None, channel: OnChannel = None, as_json: Json = False
) -> None:
    """Send deliveries again now, to their channels as they are now."""
    unattended.require_owner("retry a delivery")
    moving = None if states else channel
    with instance_alone() as instance:
        config = instance.config.load()
        with instance.ledger.write() as tx:
            chosen = _choose(tx, ids, states, channel)
            if moving:
                queued = review.send_on(tx, config, moving)
            else:
                queued = review.retry_each(tx, config, chosen, skip_refused=not ids)
        if skipped := len(chosen) - len(queued):
            note(f"{skipped} cannot be retried. Retry one by its id to see why.")
        Courier(instance).flush({delivery.about for delivery in queued})
        with instance.ledger.read() as tx:
            after = [review.find(tx, delivery.id) for delivery in queued]
    if after or as_json or not moving:
        show(after, as_json, _print_deliveries)
    if moving:
        note(f"Messages to {moving} go to its present address from now on.")
    if any(each.state is DeliveryState.PENDING and not each.reason for each in after):
        note("Those that are pending wait for an earlier message to their channel.")
    if any(delivery.reason for delivery in after):
        raise typer.Exit(1)


@commands.command()
def cancel(
    ids: Ids = None, states: States = None, channel: OnChannel = None, as_json: Json = False
) -> None:
    """Give up on deliveries, so that they are not sent and no longer count as faults."""
    unattended.require_owner("cancel a delivery")
    with instance_alone() as instance:
        config = instance.config.load()
        with instance.ledger.write() as tx:
            chosen = _choose(tx, ids, states, channel)
            cancelled = [review.cancel(tx, config, delivery_id) for delivery_id in chosen]
    show(cancelled, as_json, _print_deliveries)


def _states(typed: list[str] | None) -> list[DeliveryState]:
    known = [state.value for state in DeliveryState]
    names = [name.strip().lower().replace("-", "_") for name in typed or []]
    for name in names:
        if name not in known:
            message = f"--state: {name[:40]!r} is not a delivery's state."
            raise BadInput("invalid-input", message, suggest(name, known))
    return [DeliveryState(name) for name in names]


def _choose(
    tx: Tx, ids: list[str] | None, states: list[str] | None, channel: str | None
) -> list[str]:
    if ids and not (states or channel):
        return list(dict.fromkeys(review.find(tx, typed).id for typed in ids))
    if states and not ids:
        return [found.id for found in review.listing(tx, states=_states(states), channel=channel)]
    if channel and not ids:
        return review.waiting_for(tx, channel)
    raise BadInput(
        "invalid-input",
        "Say which deliveries you mean, in one way.",
        "Give ids, or else --state (such as `--state dead`), --channel, or both.",
    )


def _print_deliveries(found: list[Delivery]) -> None:
    rows = [
        (
            one.id[:8],
            local(one.posted_at),
            one.channel,
            f"{one.state} ({one.reason})" if one.reason else one.state,
            one.attempts,
            one.title or f"{one.kind} from {one.sender}",
        )
        for one in found
    ]
    headings = ("DELIVERY", "POSTED", "CHANNEL", "STATE", "ATTEMPTS", "ABOUT")
    table(headings, rows, empty="There are no such deliveries.")
    for reason, remedy in dict.fromkeys((one.reason, one.remedy) for one in found if one.remedy):
        say(f"\n{reason}: {remedy}")
